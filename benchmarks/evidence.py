"""Is what a fit states true? Awkward pools, rounds of suggestions, certificates and novelty."""

import numpy as np
import pandas as pd
import torch
from common import DATA, asked_parts, hide, print_header, print_row, spread
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from tasks import load

import wcp
from wcp.uncertainty.certificate import certificate
from wcp.uncertainty.novelty import NOVEL

SEEDS = range(3)
DRAWS = 10
POOL = 3000
AUDITS = 200
AUDITED = 200
PRECISION = 0.95


def fit(X, y, pool=None, seed=0, **choices):
    return wcp.WCPClassifier(random_state=seed, **choices).fit(X, y, pool)


def stated(model):
    error = model.evidence_.error
    interval = model.evidence_.interval
    return "unknown" if error is None else "{:.1%} ({:.1%} to {:.1%})".format(error, *interval)


def real(name, rows=POOL):
    """X and y, in an order of their own."""
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        X = pd.DataFrame(X)
    elif name in ("banking", "flowers"):
        X, y = load("banking77" if name == "banking" else name)[:2]
        kept = np.isin(y, np.unique(y)[2::4][:16] if name == "banking" else y)
        X = X[kept]
        y = y[kept]
    elif (path := DATA / "suite" / f"{name}.parquet").exists():
        X = pd.read_parquet(path)
        y = X.pop("label").to_numpy()
    else:
        X, y = load(name)[:2]
    order = np.random.default_rng(1).permutation(len(y))[:rows]
    return X.iloc[order].reset_index(drop=True), np.asarray(y, object)[order]


def situations(seed):
    """Each with its labeled rows and labels, its pool, and rows on which the model is scored."""
    rng = np.random.default_rng(seed)
    (X, y) = load_digits(return_X_y=True)
    given = pd.notna(hide(y, 50, seed))
    labeled = (X[given], y[given])
    rest = X[~given]
    truth = y[~given]
    junk = 8 + 8 * rng.random(rest.shape)
    half = rng.random((len(rest), 1)) < 0.5
    yield "a brighter pool", labeled, rest + 12, (rest + 12, truth)
    yield "a pool of something else", labeled, junk, (rest, truth)
    yield "half of it something else", labeled, np.where(half, junk, rest), (rest, truth)
    classes = (rng.random(3060) < 0.15).astype(int)
    X = rng.normal(size=(3060, 10)) + 0.2 * classes[:, None]
    rows = 60 + np.minimum(rng.zipf(1.5, 3000), 2999)
    yield "a weak signal, and repeats", (X[:60], classes[:60]), X[rows], (X[60:], classes[60:])
    X = rng.normal(size=(1030, 20))
    classes = rng.integers(2, size=1030)
    repeats = np.repeat(X[:30], 5, 0), np.repeat(classes[:30], 5)
    yield "random labels, five times each", repeats, X[30:], (X[30:], classes[30:])


def pools():
    print_header("situation", "seed", "stated", "true", "with no pool", "logistic regression")
    for seed in SEEDS:
        for title, labeled, pool, scored in situations(seed):
            models = fit(*labeled, pool, seed), fit(*labeled, None, seed)
            rival = LogisticRegression(max_iter=1000).fit(*labeled)
            errors = (f"{1 - model.score(*scored):.1%}" for model in (*models, rival))
            print_row(title, seed, stated(models[0]), *errors)


def draws():
    """The suite's tables, with labels in proportion and, where classes are skewed, equally many."""
    print_header("task", "draw", "wcp", "logistic regression", "worst gap", "interval holds")
    index = pd.read_csv(DATA / "suite" / "index.csv").query(
        "target == 'classes' & input == 'table'"
    )
    for name, labels in zip(index.name, index.labels, strict=True):
        X, y = real(name)
        numbers = X.select_dtypes("number")
        pool = len(y) * 7 // 10
        scaled = (numbers.fillna(numbers.median()) - numbers.mean()) / numbers.std().replace(0, 1)
        plain = pd.get_dummies(X.assign(**scaled))
        counts = pd.Series(y).value_counts()
        for equally in (False, True)[: 1 + (counts.max() > 3 * counts.min())]:
            found = []
            for seed in range(DRAWS):
                few = hide(y[:pool], labels, seed, equally)
                model = fit(X[:pool], few, seed=seed)
                given = pd.notna(few)
                rival = LogisticRegression(max_iter=300).fit(
                    plain[:pool][given], few[given].astype(str)
                )
                errors = (
                    1 - model.score(X[pool:], y[pool:]),
                    1 - rival.score(plain[pool:], y[pool:].astype(str)),
                )
                low, high = model.evidence_.interval
                found.append(
                    [*errors, low <= 1 - model.score(X[:pool][~given], y[:pool][~given]) <= high]
                )
            ours, theirs, holds = np.array(found).T
            figures = (
                spread(100 * ours),
                spread(100 * theirs),
                f"{100 * (ours - theirs).max():+.1f}",
            )
            print_row(
                name, "equal" if equally else "in proportion", *figures, f"{holds.mean():.0%}"
            )


def rounds():
    print_header("16 banking intents", "labels", "stated", "true", "rows above 0.9")
    X, y = real("banking")
    for seed in SEEDS:
        few = np.full(len(y), None)
        model = wcp.WCPClassifier(random_state=seed)
        for _ in range(3):
            picks = model.suggest(X, few, 32)
            few[picks] = y[picks]
            blank = pd.isna(few)
            chances = model.fit(X, few).predict_proba(X[blank])
            true = np.mean(model.decide(chances) != y[blank])
            sure = np.mean(chances.max(1) > 0.9)
            print_row(
                f"seed {seed}", pd.notna(few).sum(), stated(model), f"{true:.1%}", f"{sure:.0%}"
            )


def certificates():
    print_header("task", "error", "hindsight accepts", "promise kept", "accepted ÷ hindsight")
    tasks = {"digits": 50, "pendigits": 50, "dry_bean": 70, "spam": 40, "banking": 80}
    for name, labels in tasks.items():
        X, y = real(name)
        few = hide(y, labels, 0, equally=False)
        rng = np.random.default_rng(0)
        model = fit(X, few)
        blank = pd.isna(few)
        chances, novelty = model.run_.assess_examples(X[blank], torch.device("cpu"))
        confidence = chances.max(1)
        wrong = model.decide(chances) != y[blank]
        novel = novelty >= NOVEL
        errors = wrong[np.argsort(-confidence)].cumsum() / np.arange(1, len(wrong) + 1)
        best = 1 + np.flatnonzero(errors <= 1 - PRECISION).max()
        kept = []
        shares = []
        for _ in range(AUDITS):
            rows = rng.choice(len(wrong), AUDITED, replace=False)
            found = certificate(confidence[rows], wrong[rows], novel[rows], PRECISION)
            accepted = (confidence >= found.threshold) & ~novel
            kept.append(wrong[accepted].sum() <= (1 - PRECISION) * accepted.sum())
            shares.append(accepted.sum() / best)
        figures = wrong.mean(), best / len(wrong), np.mean(kept), np.mean(shares)
        print_row(name, *(f"{figure:.1%}" for figure in figures))


def novelties():
    """Five labels for each class but one, which is each of three in turn."""
    print_header(
        "AUROC", "novelty", "1 − confidence", "nearest label", "new marked", "others marked"
    )
    for name in ("digits", "pendigits", "dry_bean", "letter", "segment", "banking", "flowers"):
        (X, y) = real(name, 2000)
        found = []
        for seed, missing in enumerate(np.random.default_rng(1).permutation(np.unique(y))[:3]):
            few = np.where(y == missing, None, hide(y, 5 * len(set(y)), seed))
            model = fit(X, few, seed=seed, steps=150)
            blank = pd.isna(few)
            inputs = model.run_.modality.encode(X, torch.device("cpu"))[0].numpy()
            distance = NearestNeighbors(n_neighbors=1).fit(inputs[~blank]).kneighbors(inputs)[0]
            novelty = model.novelty(X)
            new = y == missing
            signs = novelty, -model.predict_proba(X).max(1), distance[:, 0]
            marked = (np.mean(novelty[rows & blank] >= NOVEL) for rows in (new, ~new))
            found.append([*(roc_auc_score(new[blank], sign[blank]) for sign in signs), *marked])
        print_row(name, *(f"{figure:.2f}" for figure in np.mean(found, 0)))


def numbers():
    print_header("task", "stated ÷ true error", "interval holds", "90% intervals hold")
    for name in ("ames", "concrete", "power_plant", "cpu_activity"):
        (X, y) = real(name, 1500)
        found = []
        for seed in range(DRAWS):
            blank = np.random.default_rng(seed).permutation(len(y)) >= 60
            model = wcp.WCPRegressor(random_state=seed).fit(X, np.where(blank, np.nan, y))
            scores = model.evaluate(X[blank], y[blank])
            (low, high) = model.evidence_.interval
            true = scores["error"]
            found.append([model.evidence_.error / true, low <= true <= high, scores["coverage"]])
        ratios, holds, coverage = np.array(found).T
        print_row(name, spread(ratios, 2), f"{holds.mean():.0%}", f"{coverage.mean():.0%}")


if __name__ == "__main__":
    for part in asked_parts(__doc__, pools, draws, rounds, certificates, novelties, numbers):
        part()

"""Class names, long texts, fine-tuning and small photos, at the estimator's defaults."""

import os
import tempfile
from unittest import mock

import numpy as np
import pandas as pd
from common import DATA, asked_parts, hide, image_set, print_header, print_row, spread, timed

import wcp


def suite(name, rows=None):
    table = pd.read_parquet(DATA / "suite" / f"{name}.parquet")[:rows]
    return table.text.to_numpy(object), table.label.to_numpy(object)


def banking():
    table = pd.read_csv(DATA / "banking77" / "test.csv")
    return table.text.to_numpy(object), table.label.to_numpy(object)


def error(model, X, y):
    return 100 * (1 - model.score(X, y))


def names():
    """On the pool's own unlabeled texts, 3,080 of each."""
    print_header("error", "names alone", "one label a class", "the same, classes as numbers")
    for title, (X, y) in {"banking77": banking(), "clinc": suite("clinc", 3080)}.items():
        classes, codes = np.unique(y, return_inverse=True)
        found = []
        for seed in range(2):
            few = hide(y, len(classes), seed)
            model = wcp.WCPClassifier(random_state=seed)
            blank = pd.isna(few)
            named = error(model.fit(X, few), X[blank], y[blank])
            numbered = error(model.fit(X, np.where(blank, -1, codes)), X[blank], codes[blank])
            alone = error(model.set_params(classes=classes).fit(X, [None] * len(y)), X, y)
            found.append([alone, named, numbered])
        print_row(title, *map(spread, zip(*found, strict=True)))


def long_texts():
    """Eight banking intents, five labels each; every question follows the same 300 words."""
    (X, y) = banking()
    reviews = suite("food_reviews")[0]
    kept = np.isin(y, np.unique(y)[2::10])
    preamble = " ".join(" ".join(reviews).split()[:300])
    print_header("texts", "error")
    for title, start in (("the questions", ""), ("after the preamble", preamble + " ")):
        texts = start + X[kept]
        truth = y[kept]
        fits = (wcp.WCPClassifier(random_state=s).fit(texts, hide(truth, 40, s)) for s in range(3))
        print_row(title, spread(error(model, texts, truth) for model in fits))


def fine_tuning():
    print_header("task", "seed", "frozen", "`finetune=True`", "kept", "seconds")
    X, y = banking()
    kept = np.isin(y, [name for name in np.unique(y) if "card" in name][:16])
    tasks = [
        ("trec", *suite("trec", 2000), 60, 3),
        ("16 intents about cards", X[kept], y[kept], 80, 1),
    ]
    for title, X, y, labels, seeds in tasks:
        for seed in range(seeds):
            few = hide(y, labels, seed, equally=False)
            blank = pd.isna(few)
            tuned = wcp.WCPClassifier(finetune=True, random_state=seed)
            frozen = wcp.WCPClassifier(random_state=seed).fit(X, few)
            seconds = timed(lambda: tuned.fit(X, few))[1]  # noqa: B023
            errors = (f"{error(model, X[blank], y[blank]):.1f}" for model in (frozen, tuned))
            print_row(title, seed, *errors, tuned.run_.modality.kind == "text", f"{seconds:.0f}")


def small_photos():
    """CIFAR-10 with 40 labels and nothing cached at first, on 2,000 test images."""
    X, y, X_test, y_test = (part.numpy() for part in image_set("cifar10"))
    print_header("seed", "error", "seconds")
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, WCP_CACHE=empty):
        for seed in range(3):
            model = wcp.WCPClassifier(random_state=seed)
            few = hide(y, 40, seed)
            seconds = timed(lambda: model.fit(X, few))[1]  # noqa: B023
            print_row(seed, f"{error(model, X_test[:2000], y_test[:2000]):.1f}", f"{seconds:.0f}")


if __name__ == "__main__":
    for part in asked_parts(__doc__, names, long_texts, fine_tuning, small_photos):
        part()

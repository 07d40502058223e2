"""`WCPClassifier()` beside six peers, on the same label draws. Needs the `benchmarks` extra."""

import argparse
import warnings
from functools import cache

import graphlearning
import numpy as np
import pandas as pd
from common import hide, print_hardware, print_header, print_row, spread
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC
from tasks import LABELS, for_peers, load

from wcp import WCPClassifier

LABELS_ONLY = ["logistic", "forest", "SVM"]
PEERS = [*LABELS_ONLY, "LabelSpreading", "SelfTraining", "Poisson"]


@cache
def neighbours(name):
    """Poisson learning is transductive, so its graph has the test rows too."""
    train, test = for_peers(name)
    both = np.vstack([train, test])
    search = NearestNeighbors(n_neighbors=10).fit(train)
    distances, places = NearestNeighbors(n_neighbors=11).fit(both).kneighbors(both)
    # Identical rows would give a bandwidth of zero.
    weights = graphlearning.weightmatrix.knn(None, 10, knn_data=(places, distances + 1e-6))
    return search.kneighbors_graph(train), search.kneighbors_graph(test), weights


def peer_predictions(name, codes, seed):
    (X, X_test) = for_peers(name)
    known = np.flatnonzero(codes >= 0)
    among_train, to_train, weights = neighbours(name)
    logistic = LogisticRegression(max_iter=1000)
    for model in (logistic, RandomForestClassifier(300, random_state=seed), SVC(C=10)):
        yield model.fit(X[known], codes[known]).predict(X_test)
    spreading = LabelSpreading(lambda *_: among_train.copy(), alpha=0.9, max_iter=100).fit(X, codes)
    yield (to_train @ spreading.label_distributions_).argmax(1)
    yield SelfTrainingClassifier(logistic).fit(X, codes).predict(X_test)
    poisson = graphlearning.ssl.poisson(weights, solver="gradient_descent", max_iter=300)
    yield poisson.fit_predict(known, codes[known])[len(X) :]


def one_draw(name, equally, seed):
    X, y, X_test, y_test = load(name)
    few = hide(y, LABELS[name], seed, equally)
    classes = pd.Index(np.unique(y))
    model = WCPClassifier(random_state=seed).fit(X, few)
    scores = model.evaluate(X_test, y_test)
    guesses = peer_predictions(name, classes.get_indexer(few), seed)
    errors = {
        peer: 100 * np.mean(classes[g] != y_test) for peer, g in zip(PEERS, guesses, strict=True)
    }
    return {"wcp": 100 * scores["error"], **errors, "ECE": scores["calibration_error"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(LABELS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_hardware()
    print_header("task, labels", "draw", "wcp", *PEERS, "÷ best peer", "− best labels-only", "ECE")
    ratios = []
    calibration = []
    for name in options.tasks:
        for equally in (False, True):
            draws = pd.DataFrame([one_draw(name, equally, seed) for seed in range(options.seeds)])
            means = draws.mean()
            gaps = draws.wcp - draws[means[LABELS_ONLY].idxmin()]
            ratios.append(means.wcp / means[PEERS].min())
            calibration.append(means.ECE)
            print_row(
                f"{name}, {LABELS[name]}",
                "equal" if equally else "in proportion",
                spread(draws.wcp),
                *(f"{means[peer]:.1f}" for peer in PEERS),
                f"{ratios[-1]:.2f}",
                f"{gaps.mean():+.1f} ± {gaps.sem():.1f}",
                f"{means.ECE:.3f}",
            )
    print(f"\nGeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")
    print(f"Mean expected calibration error: {np.mean(calibration):.3f}")

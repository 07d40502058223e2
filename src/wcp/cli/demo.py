"""wcp demo"""

from wcp.cli.terminal import Seed, print_line

LABELS = 50
# The digits' pixels run from 0 to this.
_BRIGHTEST = 16


def demo(seed: Seed = 0) -> None:
    """Learn handwritten digits from 50 labels. Needs no download."""
    print_line(f"scikit-learn's digits: {LABELS} labels, the rest unlabeled, a quarter to test on.")
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split

    from wcp import WCPClassifier
    from wcp.targets import draw_labels

    pixels, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        pixels / _BRIGHTEST, digits, stratify=digits, random_state=seed
    )
    labeled = draw_labels(y, LABELS, seed)
    y_partial = np.full(len(y), -1)
    y_partial[labeled] = y[labeled]

    logistic = LogisticRegression(alpha=0.1)
    supervised = WCPClassifier(method="supervised", safeguard=False, random_state=seed)
    semi_supervised = WCPClassifier(random_state=seed)
    models = {
        "logistic regression, labels only": logistic.fit(X[labeled], y[labeled]),
        "the same network, labels only": supervised.fit(X, y_partial),
        "WCP, with the unlabeled digits": semi_supervised.fit(X, y_partial),
    }
    for name, model in models.items():
        print_line(f"{name:>36}: {1 - model.score(X_test, y_test):5.1%} error")

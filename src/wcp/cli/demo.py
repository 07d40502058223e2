"""wcp demo"""

from wcp.cli.terminal import Seed, print_line

LABELS = 50


def demo(seed: Seed = 0) -> None:
    """Learn handwritten digits from 50 labels. Needs no download."""
    print_line(f"scikit-learn's digits: {LABELS} labels, the rest unlabeled, a quarter to test on.")
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split

    from wcp import WCPClassifier
    from wcp.targets import draw_labels

    digits, numbers = load_digits(return_X_y=True)
    split = train_test_split(digits / 16, numbers, stratify=numbers, random_state=seed)
    X, X_test, y, y_test = split
    kept = draw_labels(y, LABELS, seed)
    few = np.full(len(y), -1)
    few[kept] = y[kept]
    alone = WCPClassifier(method="supervised", safeguard=False, random_state=seed)
    models = {
        "logistic regression, labels only": LogisticRegression(alpha=0.1).fit(X[kept], y[kept]),
        "the same network, labels only": alone.fit(X, few),
        "WCP, with the unlabeled digits": WCPClassifier(random_state=seed).fit(X, few),
    }
    for name, model in models.items():
        print_line(f"{name:>36}: {1 - model.score(X_test, y_test):5.1%} error")

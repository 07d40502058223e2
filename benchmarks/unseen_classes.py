"""A pool with classes that have no label at all. Scored on the test rows of the labeled classes."""

import numpy as np
from common import hide, print_hardware, print_header, print_row, spread
from sklearn.svm import SVC
from tasks import for_peers, load

from wcp import WCPClassifier

if __name__ == "__main__":
    print_hardware()
    print_header("task", "classes without labels", "wcp", "SVM, labels only")
    for name, unseen in (("pendigits", 3), ("dry_bean", 2)):
        (X, y, X_test, y_test) = load(name)
        (plain, plain_test) = for_peers(name)
        ours = []
        theirs = []
        for seed in range(3):
            known = np.random.default_rng(seed).permutation(np.unique(y))[unseen:]
            few = hide(np.where(np.isin(y, known), y, None), 5 * len(known), seed)
            labeled = np.isin(few, known)
            scored = np.isin(y_test, known)
            model = WCPClassifier(random_state=seed).fit(X, few)
            ours.append(100 * (1 - model.score(X_test[scored], y_test[scored])))
            svm = SVC(C=10).fit(plain[labeled], y[labeled])
            theirs.append(100 * (1 - svm.score(plain_test[scored], y_test[scored])))
        print_row(name, unseen, spread(ours), spread(theirs))

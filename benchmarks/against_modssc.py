"""Time to equal error against ModSSC's VAT, on MNIST with 100 labels. Needs `pip install modssc`.

Both get the same 87 components. ModSSC gets the best of three radii, chosen on training rows
held aside, and its error after a long run is the goal.
"""

import numpy as np
import torch
from common import hide, image_set, print_hardware, print_header, print_row, spread, timed
from modssc.inductive.deep.types import TorchModelBundle
from modssc.inductive.methods.vat import VATMethod, VATSpec
from modssc.inductive.types import DeviceSpec, InductiveDataset

from wcp import WCPClassifier
from wcp.models.mlp import mlp
from wcp.models.projection import Projection

POOL, SEEDS = 20_000, range(3)


def modssc(X, few, epsilon, epochs, seed):
    torch.manual_seed(seed)
    labeled, network = (
        np.flatnonzero([label is not None for label in few]),
        mlp(X.shape[1], (256, 128), 10),
    )
    bundle = TorchModelBundle(network, torch.optim.Adam(network.parameters(), 0.002))
    method = VATMethod(VATSpec(bundle, xi=0.01, eps=epsilon, batch_size=100, max_epochs=epochs))
    data = InductiveDataset(X[labeled], torch.tensor(few[labeled].astype(int)), X)
    method.fit(data, device=DeviceSpec("cpu"), seed=seed)
    return lambda rows: network.eval()(rows).argmax(1).numpy()


def row(title, fit, X_test, y_test):
    runs = [timed(lambda seed=seed: fit(seed)) for seed in SEEDS]
    errors = [100 * np.mean(predict(X_test) != y_test) for predict, _ in runs]
    print_row(title, spread(errors), spread(seconds for _, seconds in runs))


if __name__ == "__main__":
    torch.manual_seed(0)
    print_hardware()
    data = image_set("mnist")
    project = Projection.fit(data.train_images[:POOL].flatten(1).float())
    X, X_aside, X_test = (
        project(images.flatten(1).float())
        for images in (data.train_images[:POOL], data.train_images[-5000:], data.test_images)
    )
    y, y_aside, y_test = (
        labels.numpy()
        for labels in (data.train_labels[:POOL], data.train_labels[-5000:], data.test_labels)
    )
    epsilon = min(
        (1.5, 3.0, 4.5),
        key=lambda e: np.mean(modssc(X, hide(y, 100, 9), e, 10, 9)(X_aside) != y_aside),
    )
    print_header("what", "test error, %", "seconds")
    for epochs in (10, 30):
        row(
            f"ModSSC's VAT, ε = {epsilon}, {epochs} epochs",
            lambda s, n=epochs: modssc(X, hide(y, 100, s), epsilon, n, s),
            X_test,
            y_test,
        )
    for steps in (100, 300):
        row(
            f"wcp, {steps} steps",
            lambda s, n=steps: (
                WCPClassifier(steps=n, random_state=s).fit(X, hide(y, 100, s)).predict
            ),
            X_test,
            y_test,
        )

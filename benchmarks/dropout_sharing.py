"""Should the passes share their dropout masks? Scored on training rows held aside."""

import torch
from common import hide, image_set, print_hardware, print_header, print_row, spread
from torch import nn

from wcp import WCPClassifier
from wcp.geometry.projection import Projection


def network(shape, classes):
    layers = []
    for before, after in ((shape[0], 256), (256, 128)):
        layers += [nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(0.2)]
    return nn.Sequential(*layers, nn.Linear(128, classes))


if __name__ == "__main__":
    torch.manual_seed(0)
    print_hardware()
    data = image_set("mnist")
    pixels = data.train_images.flatten(1).float()
    y = data.train_labels.numpy()
    X = Projection.fit(pixels[:50_000])(pixels).numpy()
    print_header("dropout masks", "validation error, %, 5 draws")
    for shared in (False, True):
        errors = []
        for seed in range(5):
            settings = {"share_dropout": shared}
            model = WCPClassifier(
                model=network, settings=settings, steps=1000, safeguard=False, random_state=seed
            )
            model.fit(X[:50_000], hide(y[:50_000], 100, seed))
            errors.append(100 * (1 - model.score(X[50_000:], y[50_000:])))
        print_row("shared" if shared else "fresh", spread(errors))

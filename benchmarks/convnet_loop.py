"""`WCPLoss()` against `VATLoss()` in a plain loop: a small convnet, CIFAR-10, 1,000 labels."""

import argparse

import torch
import torch.nn.functional as F
from common import image_set, print_hardware, print_header, print_row, spread, standard_error
from torch import nn

from wcp import VATLoss, WCPLoss
from wcp.modalities.augment import ImageViews
from wcp.nn.convnet import channels_last
from wcp.targets import draw_labels
from wcp.training.batches import apply
from wcp.training.memory import keep_freed_memory
from wcp.training.runtime import Runtime

LABELS = 1000
BATCH = 64
RATE = 0.004
VIEW = ImageViews(shift=2, flip=True)
RUNTIME = Runtime.pick("cpu")
LOSSES = {"`VATLoss()`": VATLoss, "`WCPLoss()`": WCPLoss, "labels only": None}


def unit(before, after, kernel=3, stride=1):
    convolution = nn.Conv2d(before, after, kernel, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def network():
    layers = [unit(3, 16, kernel=4, stride=2), unit(16, 32, stride=2), unit(32, 32)]
    layers += [unit(32, 64, stride=2), unit(64, 64)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return channels_last(nn.Sequential(*layers))


def error(data, make_loss, steps, seed):
    torch.manual_seed(seed)
    known = torch.from_numpy(draw_labels(data.train_labels.numpy(), LABELS, seed))
    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    regularizer = make_loss() if make_loss else None
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = RATE * min(1, 2 * (1 - step / steps))
        labeled = known[torch.randint(LABELS, (BATCH,))]
        unlabeled = torch.randint(len(data.train_images), (BATCH,))
        inputs = VIEW(data.train_images[labeled], "weak")
        pool = VIEW(data.train_images[unlabeled], "weak")
        with RUNTIME.autocast():
            loss = F.cross_entropy(model(inputs).float(), data.train_labels[labeled])
            if regularizer is not None:
                loss = loss + regularizer(model, pool)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    predictions = apply(model.eval(), data.test_images, VIEW, RUNTIME.device).argmax(1)
    return 100 * (predictions != data.test_labels).double().mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 18))
    asked = parser.parse_args()
    keep_freed_memory()
    data = image_set("cifar10")
    print_hardware()
    print_header("loss", "test error", "− `VATLoss()`", "worst seed")
    first = None
    for title, make_loss in LOSSES.items():
        errors = torch.stack([error(data, make_loss, asked.steps, seed) for seed in asked.seeds])
        first = errors if first is None else first
        gaps = errors - first
        print_row(title, spread(errors), standard_error(gaps, digits=2), f"{gaps.max():+.1f}")

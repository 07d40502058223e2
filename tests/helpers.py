"""Small models and data that several test files use."""

import io
import socket
from collections import OrderedDict
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.func import functional_call


def small_mlp(norm=False, dropout=0.0, sizes=(5, 8, 6, 3), activation=nn.Tanh):
    layers = []
    for before, after in pairwise(sizes[:-1]):
        layers.append(nn.Linear(before, after))
        layers += [nn.BatchNorm1d(after)] * norm + [activation()]
        layers += [nn.Dropout(dropout)] * bool(dropout)
    return nn.Sequential(*layers, nn.Linear(*sizes[-2:]))


def small_convnet(width=4, norm=True):
    """For inputs of shape (2, 6, 6), and three classes."""
    layers = []
    for before, after in pairwise((2, width, width)):
        layers += [nn.Conv2d(before, after, 3), *[nn.BatchNorm2d(after)] * norm, nn.Tanh()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4 * width, 3))


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def kl(clean, perturbed):
    log_p = clean.log_softmax(-1)
    log_q = perturbed.log_softmax(-1)
    return F.kl_div(log_q, log_p, log_target=True, reduction="batchmean")


def call_with(model, changed, x):
    """The model's output under other weights, by torch's own means and with its buffers spared."""
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    return functional_call(model, {**buffers, **changed}, x)


def perturbed_output(model, x, worst):
    weights = {
        name: (weight + worst.weights.get(name, 0)) * worst.keep.get(name, 1)
        for name, weight in model.named_parameters()
    }
    return call_with(model, weights, x if worst.inputs is None else x + worst.inputs)


def mask_hessian(model, x, name):
    """The dense Q of the WCP paper's equation 4."""
    weight = model.get_parameter(name).detach()
    clean = call_with(model, {}, x).detach()

    def divergence(alpha):
        return kl(clean, call_with(model, {name: weight * (1 - alpha.view_as(weight))}, x))

    return torch.autograd.functional.hessian(divergence, weight.new_zeros(weight.numel()))


def blobs(rows=300, classes=3, labels=4, seed=0, columns=4):
    """X, y with `labels` per class and −1 elsewhere, and the whole truth."""
    rng = np.random.default_rng(seed)
    truth = np.arange(rows) % classes
    X = rng.normal(size=(rows, columns)) + 6 * np.eye(classes, columns)[truth]
    return X, np.where(np.arange(rows) < labels * classes, truth, -1), truth


def pool_of(X, y, groups=None):
    """A pool of the rows as they are. −1 is unlabeled."""
    from wcp.ensemble.pool import make_pool
    from wcp.targets.classes import Classes
    from wcp.training.batches import as_stored

    inputs = torch.as_tensor(X).float()
    labels = torch.as_tensor(y)
    target = Classes(None, np.arange(int(max(y)) + 1))
    return make_pool(inputs=inputs, view=as_stored, labels=labels, target=target, groups=groups)


def stripes(count, side=16, channels=3, seed=0):
    """Noisy images with a bar across (class 0) or down (class 1)."""
    rng = np.random.default_rng(seed)
    truth = np.arange(count) % 2
    images = rng.integers(0, 60, (count, side, side, channels), dtype=np.uint8)
    for image, kind in zip(images, truth, strict=True):
        start = rng.integers(side // 4, side // 2)
        (image if kind == 0 else image.swapaxes(0, 1))[start : start + side // 4] = 230
    return images, truth


def png(pixels):
    encoded = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(encoded, "PNG")
    return encoded.getvalue()


def write_shards(folder, column="img", channels=3):
    """Train and test shards laid out like the Hub's."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed, split in enumerate(("train", "test")):
        images, truth = stripes(60, channels=channels, seed=seed)
        cells = [{"bytes": png(image), "path": None} for image in images]
        shard = folder / f"{split}-00000-of-00001.parquet"
        pd.DataFrame({column: cells, "label": truth}).to_parquet(shard)
    return folder


def tiny_convnet(shape, classes):
    """Has CNN-13's layer names, at a thousandth of its cost."""
    layers = OrderedDict()
    channels = shape[0]
    for place in (f"{block}_{position}" for block in "123" for position in "123"):
        layers[f"conv{place}"] = nn.Conv2d(channels, 4, 3, 2 if place[-1] == "1" else 1, 1)
        layers[f"act{place}"] = nn.Tanh()
        channels = 4
    layers |= {"drop": nn.Dropout(), "pool": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten()}
    return nn.Sequential(OrderedDict(layers, out=nn.Linear(4, classes)))


def own_network(shape, classes):
    return nn.Sequential(nn.Flatten(), small_mlp(sizes=(int(np.prod(shape)), 16, classes)))


def pets(rows=120, labels=6, seed=0):
    """A mixed table whose first rows have a label, and the whole truth."""
    rng = np.random.default_rng(seed)
    truth = np.array(["cat", "dog"])[np.arange(rows) % 2]
    table = pd.DataFrame(
        {
            "id": np.arange(rows) + 100,
            "weight": (rng.normal(4, 0.5, rows) + 20 * (truth == "dog")).round(2),
            "sound": np.where(truth == "dog", "bark", "purr"),
            "born": pd.Timestamp("2020-01-15") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "label": np.where(np.arange(rows) < labels, truth, None),
        }
    )
    return table, truth


def reviews(count=40):
    truth = np.arange(count) % 2
    words = [("good", "fine", "great"), ("bad", "poor", "awful")]
    texts = [f"it was {' '.join([words[t][i % 3]] * (2 + i % 5))}" for i, t in enumerate(truth)]
    return texts, truth


def houses(rows=300, labels=50, seed=0):
    """A table whose first rows have a price, and all the prices."""
    rng = np.random.default_rng(seed)
    area = rng.uniform(50, 250, rows)
    age = rng.integers(80, size=rows)
    town = rng.integers(2, size=rows)
    prices = (900 * area - 400 * age + 30_000 * town + rng.normal(50_000, 5000, rows)).round(-1)
    table = pd.DataFrame(
        {"area": area.round(1), "age": age, "town": np.array(["Ely", "Rye"])[town]}
    )
    return table.assign(price=np.where(np.arange(rows) < labels, prices, np.nan)), prices


def tagged(rows=300, labels=80, seed=0):
    """A table with a tag for each column that is positive; its labels, and all the tags."""
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)), columns=list("abc"))
    X += np.sign(X)
    truth = [[f"big {name}" for name in X if row[name] > 0] for _, row in X.iterrows()]
    return X, truth[:labels] + [None] * (rows - labels), truth


def topics():
    subjects = {
        "food": ["pasta", "a curry", "fresh bread", "tomato soup", "roast chicken", "apple pie"],
        "sport": ["football", "tennis", "the marathon", "basketball", "ice hockey", "rugby"],
        "weather": ["the rain", "a snowstorm", "the heat wave", "thick fog", "thunder", "frost"],
    }
    starts = ["We talked about", "I read an article on", "Any news about", "She asked me about"]
    rows = [(f"{a} {b}", name) for name, some in subjects.items() for b in some for a in starts]
    return [text for text, _ in rows], np.array([name for _, name in rows], object)

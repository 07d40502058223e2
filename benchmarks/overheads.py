"""Every feature, on a small and a ten times larger input, beside a floor."""

import argparse
import copy
import os
import shutil
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
import torch.nn.functional as F
from common import (
    DATA,
    command,
    hide,
    print_hardware,
    print_header,
    print_row,
    synthetic_table,
    timed,
)
from floors import both_sizes, command_cells, in_new_process, passes_of
from PIL import Image, ImageOps
from sklearn.manifold import TSNE

import wcp
from wcp.data.formats.tables import write_table
from wcp.data.images.decoding import decode_all
from wcp.encoders import EncoderName, inference_encoder
from wcp.ensemble.blend import NETWORK
from wcp.methods import METHODS
from wcp.modalities.augment import ImageViews, noisy_rows
from wcp.modalities.defaults import ENCODERS
from wcp.nn.committee import Committee
from wcp.reproduce.networks import mlp
from wcp.storage.files import write_file
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime

CPU = torch.device("cpu")
COLUMNS = 40
ROWS = (10_000, 100_000)
LIBRARIES = "import gc, pandas, sklearn.base, torch; gc.freeze()"


def losses():
    """The floor is the passes that the algorithm cannot do without, as plain supervised ones."""
    model = mlp(300, (512, 512), 7)
    choices = {
        "WCPLoss": (wcp.WCPLoss(), 2),
        "WCPLoss, plain": (wcp.WCPLoss(steer=False), 2),
        "WCPLoss, power search": (wcp.WCPLoss(search="power"), 3),
        "WCPLoss, spectral mask": (wcp.WCPLoss(mask="spectral"), 3),
        "WCPLoss, released, random mask": (wcp.WCPLoss(search="released", mask="random"), 3),
        "VATLoss": (wcp.VATLoss(), 2),
        "AdversarialLoss": (wcp.AdversarialLoss(), 2),
    }
    for title, (loss, passes) in choices.items():

        def make(size, loss=loss, passes=passes):
            x = torch.randn(size, 300)
            y = torch.randint(7, (size,))
            return lambda: loss(model, x).backward(), lambda: [
                F.cross_entropy(model(x), y).backward() for _ in range(passes)
            ]

        both_sizes(title, f"{passes} passes each way", make, (200, 2000), 25)


def methods():
    X, y = map(torch.tensor, synthetic_table(5000, 300))
    data = TrainingSet(X.float(), y, [torch.arange(500)], torch.full((10,), 0.1), noisy_rows)
    for name in METHODS:

        def make(size, name=name):
            recipe = Recipe(Schedule(100, 1e-3), size, size, name)
            trainer = Trainer(mlp(300, (512, 512), 10), data, recipe, Runtime(CPU, False), 0)
            bare = mlp(300, (512, 512), 10)
            return trainer.step, passes_of(trainer.step, bare, torch.nn.Sequential)

        both_sizes(f"a step of {name}", "its bare passes", make, (200, 2000), 5)


@cache
def table(rows):
    X, y = synthetic_table(rows, COLUMNS)
    return pd.DataFrame(X.round(4)).add_prefix("x"), hide(y, 100, 0)


def table_file(folder, rows, suffix):
    path = folder / f"{rows}{suffix}"
    if not path.exists():
        X, y = table(rows)
        write_table(X.assign(label=y), path)
    return path


def readers(folder):
    bare = {
        ".csv": (pd.read_csv, 20_000),
        ".parquet": (pd.read_parquet, 20_000),
        ".jsonl": (lambda path: pd.read_json(path, lines=True), 5000),
        ".xlsx": (lambda path: pd.read_excel(path, engine="calamine"), 1000),
    }
    for suffix, (read, rows) in bare.items():

        def make(size, suffix=suffix, read=read):
            path = table_file(folder, size, suffix)
            return lambda: wcp.read(path), lambda: read(path)

        both_sizes(f"read {suffix}, {rows:,} rows", "pandas", make, (rows, 10 * rows), 5)

    def make(size):
        paths = flowers()[:size]
        return lambda: decode_all(paths, (224, 224, 3)), lambda: [
            ImageOps.fit(Image.open(path), (224, 224)) for path in paths
        ]

    both_sizes("read 100 photos", "Pillow, decoding and scaling", make, (100, 1000))


def flowers():
    return np.random.default_rng(0).permutation(sorted(DATA.glob("flowers/*/*/*.jpg"))).tolist()


def estimator(folder):
    @cache
    def fitted(size):
        return wcp.WCPClassifier(random_state=0).fit(*table(size))

    def network_passes(size, rows, whole=True):
        blend = fitted(size).run_.blend
        network = blend if whole else blend.experts[NETWORK]
        batches = torch.randn(rows, COLUMNS).split(1024)
        return torch.no_grad()(lambda: list(map(network, batches)))

    def fit(size):
        def work():
            wcp.WCPClassifier(random_state=0).fit(*table(size))

        return work, passes_of(work, copy.deepcopy(committee(fitted(size))), Committee)

    def predict(size):
        return lambda: fitted(size).predict(table(size)[0]), network_passes(size, size)

    def one_row(size):
        fitted(size).export(folder / "one.onnx")
        session = onnxruntime.InferenceSession(folder / "one.onnx")
        row = table(size)[0][:1]
        return lambda: fitted(size).predict(pd.DataFrame(row)), lambda: session.run(
            None, {"numbers": pd.DataFrame(row).to_numpy(float)}
        )

    def score(size):
        return lambda: fitted(size).score(*table(size)), network_passes(size, size)

    def suggest(size):
        # It looks at 4,000 rows: one pass for their places, and three to find how fragile they are.
        passes = network_passes(size, 4 * 4000, False)
        points = torch.randn(4000, COLUMNS)
        return lambda: fitted(size).suggest(*table(size)), lambda: (
            passes(),
            torch.cdist(points, points),
        )

    def report(size):
        points = table(size)[0][:600]
        return lambda: fitted(size).report(folder / "r.html", *table(size)), lambda: TSNE().fit(
            points
        )

    def save_and_load(size):
        def work():
            fitted(size).save(folder / "run", overwrite=True)
            wcp.load(folder / "run")

        def floor():
            torch.save(fitted(size).run_.blend, folder / "pickle")
            write_file(folder / "synced", (folder / "pickle").read_bytes())
            torch.load(folder / "synced", weights_only=False)

        return work, floor

    def export(size):
        blend = fitted(size).run_.blend
        example = torch.zeros(2, COLUMNS)
        free = ({0: torch.export.Dim.DYNAMIC},)
        return lambda: fitted(size).export(folder / "m.onnx"), lambda: torch.onnx.export(
            blend,
            (example,),
            folder / "bare.onnx",
            dynamic_shapes=free,
            optimize=False,
            verbose=False,
        )

    both_sizes(f"fit, {ROWS[0]:,} rows", "its training passes", fit, ROWS, 1)
    both_sizes("predict", "the blend's passes", predict, ROWS)
    both_sizes("predict one row", "ONNX Runtime and pandas", one_row, ROWS, 25)
    both_sizes("score", "the blend's passes", score, ROWS)
    both_sizes("suggest", "its passes and distances", suggest, ROWS)
    both_sizes("report", "scikit-learn's t-SNE", report, ROWS)
    both_sizes("save and load", "torch.save and torch.load", save_and_load, ROWS, 9)
    both_sizes("export", "torch.onnx.export", export, ROWS)


def committee(model):
    return next(module for module in model.run_.blend.modules() if isinstance(module, Committee))


def forget_embeddings(folder):
    shutil.rmtree(folder / "cache", ignore_errors=True)
    os.environ["WCP_CACHE"] = str(folder / "cache")


def encoders(folder):
    texts = pd.read_csv(DATA / "banking77" / "test.csv").sample(frac=1, random_state=0)
    examples = {"text": (texts.text.tolist(), (300, 3000)), "image": (flowers(), (40, 400))}
    for kind, (items, sizes) in examples.items():
        encoder = inference_encoder(EncoderName.resolve(ENCODERS[kind]), Runtime.pick("cpu"))

        def make(size, encoder=encoder, kind=kind, items=items):
            X = items[:size]
            if kind == "text":
                ordered = sorted(X, key=len)
                batches = [encoder.tokenize(ordered[i : i + 32]).long() for i in range(0, size, 32)]
            else:
                pixels = torch.from_numpy(decode_all(X, encoder.shape)[0])
                batches = [ImageViews()(batch, "plain") for batch in pixels.split(4)]
            model = wcp.WCPClassifier(steps=20, random_state=0).fit(X[:40], np.arange(40) % 2)

            def work():
                forget_embeddings(folder)
                model.predict(X)

            return work, torch.inference_mode()(lambda: list(map(encoder, batches)))

        both_sizes(f"predict {sizes[0]} {kind}s", "the encoder's passes", make, sizes, 1)


def commands(folder):
    print_row("wcp --help", "", f"{command('--help')[1]:.2f} s", *[""] * 5)
    slip = "import contextlib, runpy\nwith contextlib.suppress(SystemExit): runpy.run_module('wcp')"
    seconds, _ = in_new_process(slip, "train", "nothing.csv", "--out", folder / "no")
    print_row("a missing file", "", f"{seconds:.2f} s", *[""] * 5)

    read = f"{LIBRARIES}; table = pandas.read_csv(sys.argv[1])"
    written = f"{read}; table.to_csv(sys.argv[1] + '.copy')"
    exporter = f"{LIBRARIES}; torch.onnx.export(torch.nn.Linear(1, 1), (torch.ones(1),))"
    lines = {
        "train": ("{data} --out {run}", "imports, pandas and the fit", read),
        "predict": ("{run} {data} --out {run}.csv", "imports and pandas", written),
        "predict --fill": ("{run} {data} --out {run}.txt", "imports and pandas", written),
        "evaluate": ("{run} {data}", "imports and pandas", read),
        "suggest": ("{run} {data} --out {run}.tsv", "imports and pandas", read),
        "export": ("{run} --out {run}.onnx", "exporting one weight", exporter),
    }
    for name, (line, floor_title, floor_code) in lines.items():
        cells = []
        for size in ROWS:
            paths = {"data": table_file(folder, size, ".csv"), "run": folder / f"run-{size}"}
            floor, _ = in_new_process(floor_code, paths["data"])
            if name == "train":
                floor += timed(partial(wcp.WCPClassifier(random_state=0).fit, *table(size)))[1]
            arguments = [word.format(**paths) for word in f"{name} {line}".split()]
            cells += command_cells(arguments, floor)
        print_row(f"wcp {name}", floor_title, *cells)


if __name__ == "__main__":
    groups = {"losses": lambda _: losses(), "methods": lambda _: methods()}
    groups |= {group.__name__: group for group in (readers, estimator, encoders, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), help=", ".join(groups))
    torch.manual_seed(0)
    warnings.simplefilter("ignore")
    print_hardware()
    print_header("what", "floor", "small", "÷ floor", "MiB", "10×", "÷ floor", "MiB")
    with tempfile.TemporaryDirectory() as scratch:
        for group in parser.parse_args().groups:
            groups[group](Path(scratch))

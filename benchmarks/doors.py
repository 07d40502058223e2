"""Every feature, on a small and a ten times larger input, beside a floor. Linux only."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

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
    take_turns,
    timed,
)
from PIL import Image

import wcp
from wcp.data.augment import ImageViews, noisy_rows
from wcp.data.images import decode_all
from wcp.data.preparation import Preparation
from wcp.data.tables import write_table
from wcp.methods import METHODS
from wcp.models.blend import NETWORK
from wcp.models.encoders import EncoderName, load_encoder
from wcp.models.mlp import mlp
from wcp.recipes import Recipe, Schedule
from wcp.recipes.defaults import ENCODERS
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.runtime import Runtime

CPU = torch.device("cpu")
COLUMNS = 40


def measured(work, floor, rounds=1):
    """Seconds, the ratio to the floor's seconds, and the growth of resident memory at its peak."""

    def resident(field):
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    before = resident("VmRSS:")
    seconds = [
        statistics.median(s) for s in take_turns([work, *[floor] * bool(floor)], rounds, rounds > 1)
    ]
    ratio = f"{seconds[0] / seconds[1]:.1f}×" if floor else ""
    return (
        f"{seconds[0]:.2g} s" if seconds[0] < 10 else f"{seconds[0]:.0f} s",
        ratio,
        f"{resident('VmHWM:') - before:.0f}",
    )


def both_sizes(title, floor_title, make, sizes, rounds=1):
    print_row(
        title, floor_title, *(cell for size in sizes for cell in measured(*make(size), rounds))
    )


def losses():
    """The floor is the passes that the algorithm cannot do without, as plain supervised ones."""
    model = mlp(300, (512, 512), 7)
    choices = {
        "WCPLoss": (wcp.WCPLoss(), 2),
        "WCPLoss, power search": (wcp.WCPLoss(search="power"), 3),
        "WCPLoss, spectral mask": (wcp.WCPLoss(mask="spectral"), 3),
        "WCPLoss, released, random mask": (wcp.WCPLoss(search="released", mask="random"), 3),
        "VATLoss": (wcp.VATLoss(), 2),
        "AdversarialLoss": (wcp.AdversarialLoss(), 2),
    }
    for title, (loss, passes) in choices.items():

        def make(size, loss=loss, passes=passes):
            x, y = torch.randn(size, 300), torch.randint(7, (size,))
            return lambda: loss(model, x).backward(), lambda: [
                F.cross_entropy(model(x), y).backward() for _ in range(passes)
            ]

        both_sizes(title, f"{passes} passes each way", make, (200, 2000), 9)


def methods():
    X, y = map(torch.tensor, synthetic_table(5000, 300))
    data = TrainingSet(X.float(), y, [torch.arange(500)], torch.full((10,), 0.1), noisy_rows)
    for name in METHODS:

        def make(size, name=name):
            recipe = Recipe(Schedule(100, 1e-3), size, size, name)
            trainer = Trainer(mlp(300, (512, 512), 10), data, recipe, Runtime(CPU, False), 0)
            bare, batches = mlp(300, (512, 512), 10), []
            with torch.nn.modules.module.register_module_forward_hook(
                lambda module, args, out: (
                    batches.append((args[0].detach(), out.requires_grad))
                    if isinstance(module, torch.nn.Sequential)
                    else None
                )
            ):
                trainer.step()

            def passes():
                for x, learns in batches:
                    with torch.set_grad_enabled(learns):
                        out = bare(x).sum()
                    if learns:
                        out.backward()

            return trainer.step, passes

        both_sizes(f"a step of {name}", "its bare passes", make, (200, 2000), 5)


def table_file(folder, rows, suffix):
    path = folder / f"{rows}{suffix}"
    if not path.exists():
        X, y = synthetic_table(rows, COLUMNS)
        write_table(pd.DataFrame(X.round(4)).add_prefix("x").assign(label=hide(y, 100, 0)), path)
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

        both_sizes(f"read {suffix}, {rows:,} rows", "pandas", make, (rows, 10 * rows), 3)

    def make(size):
        paths = sorted((DATA / "flowers").glob("*/*/*.jpg"))[:size]
        return lambda: decode_all(paths, (224, 224, 3)), lambda: [
            Image.open(p).load() for p in paths
        ]

    both_sizes("decode and scale 100 photos", "decoding alone", make, (100, 1000), 3)


def encoders(folder):
    texts = pd.read_csv(DATA / "banking77" / "test.csv")[["text"]].sample(frac=1, random_state=0)
    encoder = load_encoder(EncoderName.resolve(ENCODERS["text"]))

    def make(size):
        os.environ["WCP_CACHE"] = str(folder / f"texts-{size}")
        preparation, ordered = Preparation.plan(texts[:size]), sorted(texts.text[:size], key=len)
        batches = [encoder.tokenize(ordered[i : i + 32]).long() for i in range(0, size, 32)]
        return lambda: preparation(texts[:size], CPU), torch.no_grad()(
            lambda: list(map(encoder, batches))
        )

    both_sizes("embed 200 texts", "the encoder's passes", make, (200, 2000))


def estimator(folder):
    sizes, fitted = (3000, 30_000), {}

    def fit(size):
        X, y = synthetic_table(size, COLUMNS)
        fitted[size] = wcp.WCPClassifier(random_state=0), X, hide(y, 100, 0)
        return lambda: fitted[size][0].fit(*fitted[size][1:]), None

    def predict(size):
        model, X, _ = fitted[size]
        network, rows = model.blend_.experts[NETWORK], torch.tensor(X).float().split(1024)
        return lambda: model.predict(X), torch.no_grad()(lambda: list(map(network, rows)))

    def plain(use):
        return lambda size: (lambda: use(*fitted[size]), None)

    both_sizes("fit, 3,000 rows", "", fit, sizes)
    both_sizes("predict", "the network's passes", predict, sizes, 3)
    both_sizes("suggest", "", plain(lambda model, X, y: model.suggest(X, y)), sizes)
    both_sizes(
        "report", "", plain(lambda model, X, y: model.report(folder / "r.html", X, y)), sizes
    )
    both_sizes(
        "save and load",
        "",
        plain(lambda model, *_: (model.save(folder / "m", True), wcp.load(folder / "m"))),
        sizes,
    )
    both_sizes("export", "", plain(lambda model, *_: model.export(folder / "m.onnx")), sizes)


def commands(folder):
    _, start_up = timed(
        lambda: subprocess.run([sys.executable, "-c", "import torch, pandas, sklearn.base"])
    )
    print_row("wcp --help", "", f"{command('--help')[1]:.2f} s", *[""] * 5)
    for name, out in (
        ("train", "run"),
        ("predict", "p.csv"),
        ("evaluate", None),
        ("suggest", "s.csv"),
    ):
        cells = []
        for size in (3000, 30_000):
            run = [] if name == "train" else [folder / f"{size}-run"]
            written = ["--out", folder / f"{size}-{out}"] if out else []
            _, seconds = command(name, *run, table_file(folder, size, ".csv"), *written)
            cells += [f"{seconds:.1f} s", f"{seconds / start_up:.1f}×", ""]
        print_row(f"wcp {name}, 3,000 rows", "importing its libraries", *cells)


def photos(folder):
    os.environ["WCP_CACHE"] = str(folder / "photos")
    train = "train", DATA / "flowers", "--labels", 15, "--overwrite", "--out", folder / "flowers"
    first, second = (command(*train)[1] for _ in range(2))
    encoder = load_encoder(EncoderName.resolve(ENCODERS["image"]))
    pixels, _ = decode_all(sorted((DATA / "flowers" / "train").glob("*/*.jpg")), encoder.shape)
    with torch.inference_mode():
        _, bare = timed(
            lambda: [encoder(ImageViews()(b, "plain")) for b in torch.from_numpy(pixels).split(8)]
        )
    print(f"\nwcp train on the flowers: {first:.1f} s, then {second:.1f} s from the cache.")
    print(f"The difference is {(first - second) / bare:.2f}× the encoder's passes, {bare:.1f} s.")


if __name__ == "__main__":
    groups = {"losses": lambda _: losses(), "methods": lambda _: methods()}
    groups |= {group.__name__: group for group in (readers, encoders, estimator, commands, photos)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), help=", ".join(groups))
    torch.manual_seed(0)
    print_hardware()
    print_header("what", "floor", "small", "÷ floor", "MiB", "10×", "÷ floor", "MiB")
    with tempfile.TemporaryDirectory() as scratch:
        for group in parser.parse_args().groups:
            groups[group](Path(scratch))

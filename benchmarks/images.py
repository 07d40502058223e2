"""Images from scratch: every row that this machine can measure. With a GPU, the GPU rows."""

import argparse
import json
import statistics
import tempfile
from dataclasses import replace
from functools import partial

import torch
from common import (
    DATA,
    command,
    image_set,
    print_hardware,
    print_header,
    print_row,
    published,
    spread,
    take_turns,
    timed,
)

from wcp import Method
from wcp.modalities import defaults
from wcp.modalities.augment import ImageViews
from wcp.nn.convnet import channels_last, whitened_convnet
from wcp.reproduce import papers
from wcp.reproduce.networks import cnn13, layers_at
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.runtime import Runtime

BURST = 10


class Published(Method):
    """The baseline's WCP loss, on the same loop."""

    def __init__(self, task):
        super().__init__(task)
        self.loss = published()[1]
        self.dropped = [f"{layer}.weight" for layer in layers_at(2)]

    def regularizer(self, model, batch):
        return self.loss(model, batch.views[0], 8.0, self.dropped)


def cifar_trainer(model, recipe, runtime):
    data = image_set("cifar10")
    labeled = TrainingSet(
        *data[:2], [torch.arange(4000)], torch.full((10,), 0.1), ImageViews(3, True)
    )
    return Trainer(model, labeled, recipe, runtime, 0)


def steps(trainer, count):
    for _ in range(count):
        trainer.step()


def step_speed(runtime, rounds):
    ours = papers.cifar10("wcp", "paper").recipe.using(search="shared", mask="shared")
    theirs = ours.using(f"{__name__}:Published")
    trainers = [
        cifar_trainer(cnn13(3, 10), *pair)
        for pair in ((theirs, replace(runtime, bfloat16=False)), (theirs, runtime), (ours, runtime))
    ]
    for trainer in trainers[1:]:
        channels_last(trainer.model)
    trainers[0].model.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    _, compiling = timed(trainers[2].compile)
    trainers[1].compile()
    # Several steps go between two waits, so that the host may run ahead as it does in training.
    bursts = [partial(steps, trainer, BURST) for trainer in trainers]
    seconds = take_turns(bursts, rounds)
    plain, tuned, fast = (statistics.median(taken) / BURST for taken in seconds)
    print_row(
        "WCP step on CNN-13, 32 + 128", f"{fast * 1e3:.1f} ms, after {compiling:.0f} s of compiling"
    )
    print_row("against the published step", f"{plain / fast:.1f}× as fast")
    print_row(
        "against that in bfloat16, channels-last and compiled", f"{tuned / fast:.1f}× as fast"
    )


def overhead(runtime):
    recipe = replace(defaults.pixels(grey=False, on_gpu=False), warm_start_epochs=0)
    trainer = cifar_trainer(
        whitened_convnet(channels=3, side=32, classes=10, width=32, mirrors=True), recipe, runtime
    )
    batch = trainer.batches.at(0, 0.5)
    steps, passes = take_turns([trainer.step, lambda: trainer.passes(batch)], 60, warm_up=5)
    share = 1 - statistics.median(passes) / statistics.median(steps)
    print_row(
        "share of a CIFAR-10 step outside the passes",
        f"{share:.1%} of {statistics.median(steps) * 1e3:.0f} ms",
    )


def accuracy(name, labels, budget, title, *options, seeds=1, processes=1):
    errors = []
    seconds = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as run:
            train = "train", DATA / name, "--labels", labels, *budget.split(), "--seed", seed
            output, took = command(*train, "--out", run, *options, processes=processes)
            scores, _ = command("evaluate", run, DATA / name, "--json")
        errors.append(100 * json.loads(scores.splitlines()[-1])["error"])
        seconds.append(took)
    steps = output.split("Trained ")[-1].split()[0]
    print_row(
        f"{name}, {labels} labels, {budget}, {title}",
        f"{spread(errors, 2)}% error; {max(seconds):.0f} s in all, {steps} steps",
    )


def cifar(budget, method=None, seeds=1):
    options = ["--flip", "--encoder", "none"]
    if method is not None:
        options += ["--no-safeguard", "--method", method]
    accuracy("cifar10", 4000, f"--time {budget}", method or "the default", *options, seeds=seeds)


def ranks():
    for count in (1, 2):
        title = f"{count} process(es)"
        accuracy("mnist", 100, "--steps 500", title, "--no-safeguard", seeds=2, processes=count)


def wcp_share(budget):
    """The default for photos goes without WCP; this gives it the share that grey images get."""
    options = "--flip", "--encoder", "none", "--set", "share=0.125"
    accuracy("cifar10", 4000, f"--time {budget}", "with WCP", *options)


CPU_ROWS = {
    "overhead": lambda: overhead(Runtime.pick()),
    "ranks": ranks,
    "mnist": lambda: accuracy("mnist", 100, "--time 1m", "the default", seeds=3),
    "1m": lambda: cifar("1m", seeds=3),
    "1m-labels": lambda: cifar("1m", "supervised", seeds=3),
    "10m": lambda: cifar("10m"),
    "10m-labels": lambda: cifar("10m", "supervised"),
    "10m-wcp": lambda: wcp_share("10m"),
    "25m": lambda: cifar("25m"),
    "150m": lambda: cifar("150m"),
}
GPU_ROWS = {
    "step": lambda: step_speed(Runtime.pick(), rounds=10),
    "2m": lambda: cifar("2m"),
    "8m": lambda: cifar("8m"),
    "2m-wcp": lambda: wcp_share("2m"),
    **{name: partial(cifar, "2m", name) for name in ("supervised", "fixmatch", "softmatch")},
}

if __name__ == "__main__":
    rows = GPU_ROWS if torch.cuda.is_available() else CPU_ROWS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(rows), help=", ".join(rows))
    print_hardware()
    print_header("what", "measured")
    for row in parser.parse_args().rows:
        rows[row]()

"""One training step against the published algorithm: time, FLOPs and peak memory."""

import argparse
import statistics
from itertools import accumulate

import torch
import torch.nn.functional as F
from common import print_hardware, print_header, print_row, published, spread, take_turns
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

from wcp.perturb import Relative, VATLoss, WCPLoss
from wcp.reproduce.networks import cnn13, layers_at, mlp

EPSILON = 8.0


def training_step(model, regularizer, shape, labeled, unlabeled):
    x = torch.randn(labeled, *shape)
    y = torch.randint(10, (labeled,))
    pool = torch.randn(unlabeled, *shape)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def step():
        (F.cross_entropy(model(x), y) + regularizer(model, pool)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def gigaflops(step):
    # The counter's per-module hooks cannot follow autograd.grad, and are not needed for a total.
    counter = FlopCounterMode(display=False)
    with counter:
        counter.mod_tracker.__exit__()
        step()
    return counter.get_total_flops() / 1e9


def peak_megabytes(step):
    """The most that the step holds at once, beyond the model and the optimiser."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as run:
        step()
    events = [event for event in run.profiler.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events)) / 2**20


def compare(name, build, shape, batch, dropped, rounds):
    vat_loss, wcp_loss = published()

    def theirs(model, x):
        return wcp_loss(model, x, EPSILON, dropped)

    def ours(**searches):
        sizes = {"weight_epsilon": EPSILON, "drop_ratio": 0.2, "drop_layers": dropped}
        return WCPLoss(EPSILON, entropy=1.0, **sizes, **searches)

    def their_vat(model, x):
        return vat_loss(model, x, EPSILON)

    parts = {"weight_epsilon": Relative(0.01), "drop_ratio": 0.01}
    contests = {
        "`WCPLoss()`": (theirs, WCPLoss()),
        "all parts, steered": (theirs, WCPLoss(**parts)),
        "`VATLoss()`": (their_vat, VATLoss()),
        "WCP, the paper's settings": (theirs, ours()),
        "VAT + entropy, likewise": (their_vat, VATLoss(EPSILON, entropy=1.0)),
        "WCP, power and spectral": (theirs, ours(search="power", mask="spectral")),
    }
    for loss, pair in contests.items():
        torch.manual_seed(0)
        steps = [training_step(build(), regularizer, shape, *batch) for regularizer in pair]
        slow, fast = take_turns(steps, rounds)
        flops = [gigaflops(s) for s in steps]
        peaks = [peak_megabytes(s) for s in steps]
        print_row(
            f"{name}, {batch[0]} + {batch[1]}",
            loss,
            f"{statistics.median(slow) * 1e3:.0f} → {statistics.median(fast) * 1e3:.0f}",
            spread([a / b for a, b in zip(slow, fast, strict=True)], 2),
            f"{flops[0]:.1f} → {flops[1]:.1f}",
            f"{peaks[0]:.1f} → {peaks[1]:.1f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--batch", type=int, nargs=2, default=(8, 32), help="for CNN-13")
    options = parser.parse_args()
    print_hardware()
    print_header("model, batch", "loss", "ms, published → wcp", "speed-up", "GFLOP", "peak MiB")
    wide = lambda: mlp(784, (1200, 1200), 10)  # noqa: E731
    compare("MLP", wide, (784,), (100, 250), ["4.weight"], 5 * options.rounds)
    second = [f"{layer}.weight" for layer in layers_at(2)]
    compare("CNN-13", lambda: cnn13(3, 10), (3, 32, 32), options.batch, second, options.rounds)

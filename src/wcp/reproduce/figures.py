"""The two pictures: the sigmoid example, and a boundary moving between two moons."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

from wcp.common import log
from wcp.perturb import PowerSearch, WCPLoss
from wcp.reproduce.networks import mlp
from wcp.reproduce.protocol import Conditions
from wcp.reproduce.runner import write_results
from wcp.storage.files import replacing, together
from wcp.targets import draw_labels
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime

# The paper does not give its points; these yield its minima.
SIGMOID_POINTS = torch.tensor([[2, 1], [2, -1], [-2, 1], [-2, -1]], dtype=torch.float64)

_SETTINGS = {name: {"epsilon": 0.15, "ramp": 0.2} for name in ("vat", "wcp")}
_MOONS = Recipe(Schedule(steps=600, rate=0.01), 32, 256, "wcp", _SETTINGS)
_MOMENTS = (0.02, 0.15, 0.4, 1.0)


def sigmoid_wcp(angle: float) -> float:
    """The additive regulariser, ε = 10⁻³, of a sigmoid unit with weights (cos φ, sin φ)."""
    unit = nn.Linear(2, 1, bias=False, dtype=torch.float64)
    unit.weight.data = SIGMOID_POINTS.new_tensor([[math.cos(angle), math.sin(angle)]])
    search = PowerSearch(20)
    loss = WCPLoss(0, weight_epsilon=1e-3, drop_ratio=0, divergence="squared", search=search)
    return loss(nn.Sequential(unit, nn.Sigmoid()), SIGMOID_POINTS).item()


def figure1(conditions: Conditions) -> str:
    log.info("This takes a few seconds.")
    degrees = np.arange(-180, 181, 3)
    with Runtime.pick("cpu").seeded(0):
        values = np.array([sigmoid_wcp(math.radians(angle)) for angle in degrees])
    around = np.concatenate([values[-2:-1], values, values[1:2]])  # the curve is periodic
    minima = degrees[(values < around[:-2]) & (values < around[2:])].tolist()

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    points, curve = figure.subplots(1, 2, width_ratios=(1, 2))
    points.scatter(*SIGMOID_POINTS.T)
    points.axvline(0, color="C1", label="φ = 0")
    points.axhline(0, color="C2", linestyle="--", label="φ = ±π/2")
    points.set(xlim=(-3, 3), ylim=(-3, 3), xlabel="x₁", ylabel="x₂")
    points.set_title("(a) four points, two boundaries")
    points.legend()
    curve.plot(degrees, values)
    curve.set_xticks(range(-180, 181, 90), ["−π", "−π/2", "0", "π/2", "π"])
    curve.set(xlabel="φ", ylabel="WCP", title="(b) the regulariser")
    results = {"degrees": degrees.tolist(), "wcp": values.tolist(), "minima": minima}
    row = "minima, in degrees", "0, ±180; local: ±90", ", ".join(map(str, minima))
    return _write(conditions.out / "figure1", figure, results, [("what", "paper", "measured"), row])


def moons(conditions: Conditions) -> str:
    from sklearn.datasets import make_moons

    recipe = _MOONS.lasting(conditions.steps or _MOONS.schedule.steps)
    runtime = Runtime(torch.device("cpu"), False)
    titles = {"supervised": "labels only", "vat": "VAT", "wcp": "WCP"}
    log.info(f"To do: {len(titles) * conditions.seeds} runs of a second or two each.")
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(len(titles), len(_MOMENTS), subplot_kw={"xticks": [], "yticks": []})
    grid = torch.cartesian_prod(torch.linspace(-1.5, 2.5, 120), torch.linspace(-1, 1.5, 80))
    axes = grid.T.reshape(2, 120, 80)
    errors: dict[str, list[float]] = {title: [] for title in titles.values()}
    for seed in range(conditions.seeds):
        X, y = map(torch.tensor, make_moons(2000, noise=0.08, random_state=seed))
        (X, X_test), (y, y_test) = X.float().chunk(2), y.chunk(2)
        kept = torch.from_numpy(draw_labels(y.numpy(), 8, seed))
        data = TrainingSet(X, y, [kept], torch.full((2,), 0.5))
        for row, (method, title) in zip(panels, titles.items(), strict=True):
            with runtime.seeded(seed):
                trainer = Trainer(mlp(2, (64, 64), 2), data, recipe.using(method), runtime, seed)
            for panel, moment in zip(row, _MOMENTS, strict=True):
                trainer.run(until=moment)
                model = trainer.result().requires_grad_(False)
                if seed == 0:
                    chances = model(grid).softmax(1)[:, 1].view(120, 80)
                    panel.contourf(*axes, chances, np.linspace(0, 1, 11), cmap="RdBu", alpha=0.6)
                    panel.scatter(*X.T, s=2, c="0.3")
                    panel.scatter(*X[kept].T, s=60, c=y[kept], cmap="RdBu", edgecolors="white")
                    panel.set_title(f"{title}, step {trainer.done}", fontsize=10)
            errors[title].append(100 * (model(X_test).argmax(1) != y_test).double().mean().item())
    rows = [("method", "test error, %", "seeds")]
    for title, found in errors.items():
        deviation = np.std(found, ddof=min(1, len(found) - 1))
        rows.append((title, f"{np.mean(found):.1f} ± {deviation:.1f}", str(len(found))))
    results = {"steps": recipe.schedule.steps, "error_percent": errors}
    return _write(conditions.out / "moons", figure, results, rows)


def _write(stem: Path, figure: Figure, results: dict[str, Any], rows: list) -> str:
    with together():
        with replacing(stem.with_suffix(".png")) as draft:
            figure.savefig(draft, dpi=110)
        return write_results(stem, results, f"![{stem.name}]({stem.name}.png)", rows)


FIGURES = {"figure1": figure1, "moons": moons}

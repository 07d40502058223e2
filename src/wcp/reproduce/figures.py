"""The two pictures: the sigmoid example, and a boundary moving between two moons."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor, nn

from wcp.common import log
from wcp.perturb import PowerSearch, WCPLoss
from wcp.reproduce.networks import mlp
from wcp.reproduce.protocol import Conditions
from wcp.reproduce.results import write_results
from wcp.storage.files import replacing, transaction
from wcp.targets import draw_labels
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime

# The paper does not give its points. These yield its minima.
SIGMOID_POINTS = torch.tensor([[2, 1], [2, -1], [-2, 1], [-2, -1]], dtype=torch.float64)

_MOONS_RECIPE = Recipe(
    schedule=Schedule(steps=600, rate=0.01),
    labeled_batch=32,
    unlabeled_batch=256,
    method="wcp",
    settings={method: {"epsilon": 0.15, "ramp": 0.2} for method in ("vat", "wcp")},
)
_MOONS_TITLES = {"supervised": "labels only", "vat": "VAT", "wcp": "WCP"}
_MOONS_LABELS = 8
# The boundary is drawn after these shares of the training.
_SNAPSHOTS = (0.02, 0.15, 0.4, 1.0)


class _Moons(NamedTuple):
    training: TrainingSet
    test_inputs: Tensor
    test_labels: Tensor


def sigmoid_wcp(angle: float) -> float:
    """Compute the additive regulariser, at ε = 10⁻³, of a sigmoid with weights (cos φ, sin φ)."""
    unit = nn.Linear(2, 1, bias=False, dtype=torch.float64)
    unit.weight.data = SIGMOID_POINTS.new_tensor([[math.cos(angle), math.sin(angle)]])
    loss = WCPLoss(
        epsilon=0, weight_epsilon=1e-3, drop_ratio=0, divergence="squared", search=PowerSearch(20)
    )
    return loss(nn.Sequential(unit, nn.Sigmoid()), SIGMOID_POINTS).item()


def figure1(conditions: Conditions) -> str:
    """Reproduce the WCP paper's Figure 1, and give its Markdown."""
    log.info("This takes a few seconds.")
    degrees = np.arange(-180, 181, 3)
    with Runtime.pick("cpu").seeded(0):
        values = np.array([sigmoid_wcp(math.radians(angle)) for angle in degrees])
    # The curve is periodic, and its two ends are one point.
    wrapped = np.concatenate([values[-2:-1], values, values[1:2]])
    minima = degrees[(values < wrapped[:-2]) & (values < wrapped[2:])].tolist()
    return _write_figure(
        conditions.out / "figure1",
        _draw_figure1(degrees, values),
        results={"degrees": degrees.tolist(), "wcp": values.tolist(), "minima": minima},
        header=("what", "paper", "measured"),
        lines=[("minima, in degrees", "0, ±180; local: ±90", ", ".join(map(str, minima)))],
    )


def _draw_figure1(degrees: np.ndarray, values: np.ndarray) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    points, curve = figure.subplots(1, 2, width_ratios=(1, 2))
    points.scatter(SIGMOID_POINTS[:, 0], SIGMOID_POINTS[:, 1])
    points.axvline(0, color="C1", label="φ = 0")
    points.axhline(0, color="C2", linestyle="--", label="φ = ±π/2")
    points.set(xlim=(-3, 3), ylim=(-3, 3), xlabel="x₁", ylabel="x₂")
    points.set_title("(a) four points, two boundaries")
    points.legend()
    curve.plot(degrees, values)
    curve.set_xticks(range(-180, 181, 90), ["−π", "−π/2", "0", "π/2", "π"])
    curve.set(xlabel="φ", ylabel="WCP", title="(b) the regulariser")
    return figure


def moons(conditions: Conditions) -> str:
    """Train three methods on two moons, draw the first seed's boundaries, and give the Markdown."""
    recipe = _MOONS_RECIPE.lasting(conditions.steps or _MOONS_RECIPE.schedule.steps)
    runtime = Runtime(torch.device("cpu"), bfloat16=False)
    log.info(f"To do: {len(_MOONS_TITLES) * conditions.seeds} runs of a second or two each.")
    figure = Figure(figsize=(11, 6), layout="constrained")
    panel_rows = figure.subplots(
        len(_MOONS_TITLES), len(_SNAPSHOTS), subplot_kw={"xticks": [], "yticks": []}
    )
    errors: dict[str, list[float]] = {title: [] for title in _MOONS_TITLES.values()}
    for seed in range(conditions.seeds):
        training, test_inputs, test_labels = _make_moons(seed)
        for panels, (method, title) in zip(panel_rows, _MOONS_TITLES.items(), strict=True):
            with runtime.seeded(seed):
                network = mlp(inputs=2, hidden=(64, 64), classes=2)
                trainer = Trainer(network, training, recipe.using(method), runtime, seed)
            for panel, progress in zip(panels, _SNAPSHOTS, strict=True):
                trainer.run(until=progress)
                model = trainer.result().requires_grad_(False)
                if seed == 0:
                    _draw_boundary(panel, model, training)
                    panel.set_title(f"{title}, step {trainer.done}", fontsize=10)
            wrong = model(test_inputs).argmax(dim=1) != test_labels
            errors[title].append(100 * wrong.double().mean().item())
    return _write_figure(
        conditions.out / "moons",
        figure,
        results={"steps": recipe.schedule.steps, "error_percent": errors},
        header=("method", "test error, %", "seeds"),
        lines=[(title, _mean_and_deviation(runs), len(runs)) for title, runs in errors.items()],
    )


def _make_moons(seed: int) -> _Moons:
    from sklearn.datasets import make_moons

    points, classes = make_moons(2000, noise=0.08, random_state=seed)
    inputs, test_inputs = torch.tensor(points).float().chunk(2)
    labels, test_labels = torch.tensor(classes).chunk(2)
    labeled = torch.from_numpy(draw_labels(labels.numpy(), _MOONS_LABELS, seed))
    training = TrainingSet(inputs, labels, labeled=[labeled], class_prior=torch.full((2,), 0.5))
    return _Moons(training, test_inputs, test_labels)


def _draw_boundary(panel: Axes, model: nn.Module, data: TrainingSet) -> None:
    across = torch.linspace(-1.5, 2.5, 120)
    upwards = torch.linspace(-1, 1.5, 80)
    logits = model(torch.cartesian_prod(across, upwards))
    probabilities = logits.softmax(dim=1)[:, 1].view(len(across), len(upwards))
    levels = np.linspace(0, 1, 11)
    grid_x, grid_y = torch.meshgrid(across, upwards, indexing="ij")
    panel.contourf(grid_x, grid_y, probabilities, levels=levels, cmap="RdBu", alpha=0.6)
    x, y = data.inputs.T
    (labeled,) = data.labeled
    panel.scatter(x, y, s=2, c="0.3")
    panel.scatter(
        x[labeled], y[labeled], s=60, c=data.codes[labeled], cmap="RdBu", edgecolors="white"
    )


def _mean_and_deviation(values: Sequence[float]) -> str:
    deviation = np.std(values, ddof=1) if len(values) > 1 else 0.0
    return f"{np.mean(values):.1f} ± {deviation:.1f}"


def _write_figure(
    stem: Path,
    figure: Figure,
    *,
    results: dict[str, Any],
    header: Sequence[str],
    lines: Sequence[Sequence[object]],
) -> str:
    with transaction():
        with replacing(stem.with_suffix(".png")) as draft:
            figure.savefig(draft, dpi=110)
        picture = f"![{stem.name}]({stem.name}.png)"
        return write_results(stem, results, heading=picture, header=header, lines=lines)


FIGURES = {"figure1": figure1, "moons": moons}

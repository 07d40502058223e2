"""The cells of each table, with the figures that the papers give for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wcp.perturb import PowerSearch, Relative
from wcp.perturb.losses import PLAIN_SIZES
from wcp.reproduce import papers
from wcp.reproduce.networks import layers_at
from wcp.reproduce.papers import ALL, Setup

Settings = Mapping[str, Any]
_Setups = Callable[[str, str, int], Setup]  # of the method, the variant and the labels


@dataclass(frozen=True)
class Row:
    """One method. Of its `candidates`, validation picks one; the first is its authors' own."""

    title: str
    method: str | None  # None for a row that is only quoted
    quoted: Mapping[int, str] = field(default_factory=dict)  # by the number of labels
    settings: Settings = field(default_factory=dict)
    candidates: Sequence[Settings] = ({},)
    only_with: int | None = None  # the one number of labels that a sweep is for


@dataclass(frozen=True)
class Table:
    title: str
    setup: _Setups
    labels: Sequence[int]
    rows: Sequence[Row]
    reference: str  # the row that the others are paired with
    note: str = ""  # how its recipe departs from the papers'


def _around(name: str, value: float, factor: float = 2) -> list[Settings]:
    return [{name: value}, {name: value / factor}, {name: value * factor}]


def _comparison(
    title: str, setup: _Setups, labels: list[int], epsilon: float, quoted: dict
) -> Table:
    radii = _around("epsilon", epsilon)
    methods: dict[str, tuple[str | None, list[Settings]]] = {
        "GAN": (None, [{}]),
        "Labels only": ("supervised", [{}]),
        "Π model": ("pi", _around("weight", 100, 3)),
        "Temporal Ensembling": ("temporal_ensembling", _around("weight", 30, 3)),
        "Mean Teacher": ("mean_teacher", _around("weight", 100, 3)),
        "Adversarial training": ("adversarial", _around("epsilon", epsilon / 4, 4)),
        "Random directions": ("random", _around("epsilon", 2 * epsilon)),
        "VAT": ("vat", radii),
        "VAT + entropy": ("vat_entropy", radii),
        "WCP": ("wcp", [{**s, "weight_epsilon": s["epsilon"]} for s in radii]),
    }
    rows = []
    for name, (method, candidates) in methods.items():
        figures = dict(zip(labels, quoted.get(name, ()), strict=False))
        rows.append(Row(name, method, figures, candidates=candidates))
    return Table(title, setup, labels, rows, "WCP")


def _wcp_study(title: str, reference: str, rows: Mapping[str, tuple[str, Settings]]) -> Table:
    cells = [Row(name, "wcp", {4000: figure}, changes) for name, (figure, changes) in rows.items()]
    return Table(title, papers.cifar10, [4000], cells, reference)


def _vat_mnist() -> Table:
    rows = [
        Row("Labels only", "supervised"),
        Row("Adversarial training", "adversarial"),
        Row("Random directions", "random"),
        Row("VAT", "vat", {100: "2.33", ALL: "0.64"}),
        Row("WCP", "wcp"),
    ]
    for labels, sizes in ((100, (0.1, 1.0, 3.0)), (ALL, (0.5, 1.0, 4.0))):
        rows += [Row(f"VAT, ε = {e}", "vat", {}, {"epsilon": e}, only_with=labels) for e in sizes]
    rows += [Row(f"VAT, {n} power steps", "vat", {}, {"search": PowerSearch(n)}) for n in (2, 4)]
    return Table("VAT on MNIST", papers.vat_mnist, [100, ALL], rows, "VAT")


def _part_by_part(epsilon: float) -> list[Row]:
    """The searched sizes were chosen on validation data; docs/reproduce.md has the sweep."""
    inputs = {"epsilon": epsilon, "search": "shared"}
    swept = {"epsilon": epsilon, "weight_epsilon": Relative(0.01), "drop_ratio": 0.01}
    rows = [
        Row("Labels only", "supervised"),
        Row("VAT", "vat", settings=inputs),
        Row("VAT + entropy", "vat_entropy", settings=inputs),
    ]
    for variant, searches in papers.VARIANTS.items():
        # The released program's masks are random, so it keeps the far larger sizes of its paper.
        sizes = {} if variant == "released" else swept
        for part, (_, changes) in _PARTS.items():
            settings = {**searches, **sizes, **changes}
            rows.append(Row(f"WCP, {variant}: {part}", "wcp", settings=settings))
    return rows


def _small_cifar() -> Table:
    note = (
        "The recipe is cut down from the paper's: CNN-13 at an eighth of its width and dropout, in "
        "bfloat16 where the hardware has it, with batches of 32 + 32 and a rate of 0.006. The "
        "first 80 passes over the labels use no unlabeled data. Each WCP row names its variant."
    )
    title = "Tables 1 and 3 on a CPU: CIFAR-10"
    rows = _part_by_part(epsilon=2.0)
    return Table(title, papers.small_cifar, [1000], rows, "VAT + entropy", note)


def _short_cifar() -> Table:
    note = (
        "The network and batches are the paper's, but the schedule is far shorter, in bfloat16 "
        "where the hardware has it. The first 40 passes over the labels use no unlabeled data. "
        "Each WCP row names its variant."
    )
    title = "Tables 1 and 3 in minutes on a GPU: CIFAR-10"
    rows = _part_by_part(epsilon=8.0)
    return Table(title, papers.short_cifar, [4000], rows, "VAT + entropy", note)


def _ablation() -> Table:
    """Every method gets four candidates."""

    def radii(*shares: float) -> list[Settings]:
        return [{"epsilon": Relative(share)} for share in shares]

    def noises(*weights: float) -> list[Settings]:
        return [{"noise": noise, "weight": weight} for noise in (0.6, 1.0) for weight in weights]

    searched, steered = radii(0.3, 0.1, 0.2, 0.45), {"steer": True, "ramp": 0.7}
    whole = "WCP: all of it, steered"
    parts: dict[str, Settings] = {
        "WCP: inputs + weights": {"drop_ratio": 0.0, "entropy": 0.0},
        "WCP: + DropConnect": {"entropy": 0.0},
        "WCP: + entropy": {},
        "WCP, spectral mask": {"mask": "spectral"},
        "WCP, random mask": {"mask": "random"},
        "WCP, power search and spectral mask": {"search": "power", "mask": "spectral"},
        "WCP + class balance": {"balance": 1.0},
        "WCP: inputs, steered": steered,
        whole: {
            **steered,
            "weight_epsilon": PLAIN_SIZES.weight_epsilon,
            "drop_ratio": PLAIN_SIZES.drop_ratio,
        },
    }
    rows = [
        Row("Labels only", "supervised"),
        Row("Π model", "pi", candidates=noises(5, 15)),
        Row("Temporal Ensembling", "temporal_ensembling", candidates=noises(30, 100)),
        Row("Mean Teacher", "mean_teacher", candidates=noises(30, 100)),
        Row("Adversarial training", "adversarial", candidates=searched),
        Row("Random directions", "random", candidates=radii(0.6, 0.3, 1.0, 1.5)),
        Row("VAT (WCP: inputs)", "vat", candidates=searched),
        Row("VAT + entropy", "vat_entropy", candidates=searched),
        *(Row(name, "wcp", {}, settings, searched) for name, settings in parts.items()),
    ]
    return Table("Ablation on MNIST", papers.small_mnist, [100], rows, whole)


# The WCP paper quotes the Π model twice; these are the figures that cover every column.
_CIFAR10 = {
    "GAN": (None, None, "18.63 ± 2.32"),
    "Labels only": ("46.43 ± 1.21", "33.94 ± 0.73", "20.66 ± 0.57"),
    "Π model": ("27.36 ± 1.20", "18.02 ± 0.60", "13.20 ± 0.27"),
    "Temporal Ensembling": (None, None, "12.16 ± 0.31"),
    "Mean Teacher": ("21.55 ± 1.48", "15.73 ± 0.31", "12.31 ± 0.28"),
    "VAT": (None, None, "11.36"),
    "VAT + entropy": (None, None, "10.55"),
    "WCP": ("17.62 ± 1.52", "11.93 ± 0.39", "9.72 ± 0.31"),
}
_SVHN = {
    "GAN": (None, "18.44 ± 4.8", "8.11 ± 11.3"),
    "Labels only": ("27.77 ± 3.18", "16.88 ± 1.30", "12.32 ± 0.95"),
    "Π model": ("9.69 ± 0.92", "6.83 ± 0.66", "4.95 ± 0.26"),
    "Temporal Ensembling": (None, "5.12 ± 0.13", "4.42 ± 0.16"),
    "Mean Teacher": ("4.35 ± 0.50", "4.18 ± 0.27", "3.95 ± 0.19"),
    "VAT": (None, None, "5.42"),
    "VAT + entropy": (None, None, "3.86"),
    "WCP": ("4.29 ± 0.10", "3.75 ± 0.11", "3.58 ± 0.186"),
}
_PARTS = {
    "Additive": ("10.15", {"drop_ratio": 0.0, "entropy": 0.0}),
    "+ DropConnect": ("9.85", {"entropy": 0.0}),
    "+ entropy": ("9.51", {}),
}
_BY_LAYER = {1: "9.77", 2: "9.51", 3: "10.08"}
_BY_RATIO = {0.1: "9.81", 0.2: "9.51", 0.3: "9.66", 0.4: "9.78", 0.5: "9.92", 0.7: "10.26"}
_LAYERS = {f"Layer {n}": (error, {"drop_layers": layers_at(n)}) for n, error in _BY_LAYER.items()}
_RATIOS = {f"σ = {ratio}": (error, {"drop_ratio": ratio}) for ratio, error in _BY_RATIO.items()}

TABLES = {
    "table1": _comparison("Table 1: CIFAR-10", papers.cifar10, [1000, 2000, 4000], 8.0, _CIFAR10),
    "table2": _comparison("Table 2: SVHN", papers.svhn, [250, 500, 1000], 3.5, _SVHN),
    "table3": _wcp_study("Table 3: the parts of WCP, on CIFAR-10", "+ entropy", _PARTS),
    "table4": _wcp_study("Table 4: which layer of a block drops connections", "Layer 2", _LAYERS),
    "table5": _wcp_study("Table 5: the DropConnect ratio", "σ = 0.2", _RATIOS),
    "vat-mnist": _vat_mnist(),
    "small-cifar": _small_cifar(),
    "short-cifar": _short_cifar(),
    "ablation": _ablation(),
}

"""The rows of each table, with the figures that the papers give for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wcp.perturb import PowerSearch, Relative
from wcp.perturb.losses import PLAIN_SIZES
from wcp.reproduce import papers
from wcp.reproduce.networks import layers_at
from wcp.reproduce.papers import ALL_LABELS, Setup

Settings = Mapping[str, Any]
_SetupMaker = Callable[[str, str, int], Setup]

# These are the WCP paper's test errors in percent, by row and then by the number of labels. It
# quotes the Π model twice, and these are the figures that cover every column.
_CIFAR10_ERRORS = {
    "GAN": {4000: "18.63 ± 2.32"},
    "Labels only": {1000: "46.43 ± 1.21", 2000: "33.94 ± 0.73", 4000: "20.66 ± 0.57"},
    "Π model": {1000: "27.36 ± 1.20", 2000: "18.02 ± 0.60", 4000: "13.20 ± 0.27"},
    "Temporal Ensembling": {4000: "12.16 ± 0.31"},
    "Mean Teacher": {1000: "21.55 ± 1.48", 2000: "15.73 ± 0.31", 4000: "12.31 ± 0.28"},
    "VAT": {4000: "11.36"},
    "VAT + entropy": {4000: "10.55"},
    "WCP": {1000: "17.62 ± 1.52", 2000: "11.93 ± 0.39", 4000: "9.72 ± 0.31"},
}
_SVHN_ERRORS = {
    "GAN": {500: "18.44 ± 4.8", 1000: "8.11 ± 11.3"},
    "Labels only": {250: "27.77 ± 3.18", 500: "16.88 ± 1.30", 1000: "12.32 ± 0.95"},
    "Π model": {250: "9.69 ± 0.92", 500: "6.83 ± 0.66", 1000: "4.95 ± 0.26"},
    "Temporal Ensembling": {500: "5.12 ± 0.13", 1000: "4.42 ± 0.16"},
    "Mean Teacher": {250: "4.35 ± 0.50", 500: "4.18 ± 0.27", 1000: "3.95 ± 0.19"},
    "VAT": {1000: "5.42"},
    "VAT + entropy": {1000: "3.86"},
    "WCP": {250: "4.29 ± 0.10", 500: "3.75 ± 0.11", 1000: "3.58 ± 0.186"},
}
# Its Tables 3 to 5 each vary one thing, on CIFAR-10 with this many labels.
_STUDY_LABELS = 4000
_ERROR_BY_PART = {"Additive": "10.15", "+ DropConnect": "9.85", "+ entropy": "9.51"}
_ERROR_BY_LAYER = {1: "9.77", 2: "9.51", 3: "10.08"}
_ERROR_BY_RATIO = {0.1: "9.81", 0.2: "9.51", 0.3: "9.66", 0.4: "9.78", 0.5: "9.92", 0.7: "10.26"}

# These settings build WCP up part by part.
_PARTS: Mapping[str, Settings] = {
    "Additive": {"drop_ratio": 0.0, "entropy": 0.0},
    "+ DropConnect": {"entropy": 0.0},
    "+ entropy": {},
}


@dataclass(frozen=True)
class Row:
    """One method in a table.

    Parameters
    ----------
    title : str
        What the table and `--row` call it.
    method : str or None
        A key of `METHODS`, or None for a row that is only quoted.
    quoted : mapping of int to str
        The paper's error for each number of labels.
    settings : mapping
        Changes to the method's settings in the table's recipe.
    candidates : sequence of mappings
        Further changes, of which validation picks one. The first is the authors' own.
    only_with : int or None, default=None
        The one number of labels that the row is for, if it is part of a sweep.
    """

    title: str
    method: str | None
    quoted: Mapping[int, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    candidates: Sequence[Settings] = ({},)
    only_with: int | None = None


@dataclass(frozen=True)
class Table:
    """An experiment, with a cell for each row and each number of labels.

    Parameters
    ----------
    title : str
        Its heading.
    setup : callable
        It makes a cell's `Setup` from the method, the variant of WCP and the number of labels.
    labels : sequence of int
        The numbers of labels.
    rows : sequence of Row
        The methods.
    reference : str
        The title of the row that the others are paired with.
    note : str, default=""
        How its recipe departs from the papers'.
    """

    title: str
    setup: _SetupMaker
    labels: Sequence[int]
    rows: Sequence[Row]
    reference: str
    note: str = ""


def _around(name: str, value: float, factor: float = 2) -> list[Settings]:
    """Give three candidates for a setting: `value`, and that divided and multiplied by `factor`."""
    return [{name: value}, {name: value / factor}, {name: value * factor}]


def _comparison(
    title: str,
    setup: _SetupMaker,
    labels: list[int],
    epsilon: float,
    quoted: Mapping[str, Mapping[int, str]],
) -> Table:
    """Make a table that sets WCP beside every baseline."""

    def row(title: str, method: str | None, candidates: Sequence[Settings] = ({},)) -> Row:
        return Row(title, method, quoted=quoted.get(title, {}), candidates=candidates)

    radii = _around("epsilon", epsilon)
    rows = [
        row("GAN", method=None),
        row("Labels only", "supervised"),
        row("Π model", "pi", _around("weight", 100, factor=3)),
        row("Temporal Ensembling", "temporal_ensembling", _around("weight", 30, factor=3)),
        row("Mean Teacher", "mean_teacher", _around("weight", 100, factor=3)),
        row("Adversarial training", "adversarial", _around("epsilon", epsilon / 4, factor=4)),
        row("Random directions", "random", _around("epsilon", 2 * epsilon)),
        row("VAT", "vat", radii),
        row("VAT + entropy", "vat_entropy", radii),
        row("WCP", "wcp", [{**radius, "weight_epsilon": radius["epsilon"]} for radius in radii]),
    ]
    return Table(title, setup, labels, rows, reference="WCP")


def _study(title: str, rows: list[Row], reference: str) -> Table:
    return Table(title, papers.cifar10, [_STUDY_LABELS], rows, reference)


def _study_row(title: str, error: str, settings: Settings) -> Row:
    return Row(title, "wcp", quoted={_STUDY_LABELS: error}, settings=settings)


def _table3() -> Table:
    rows = [_study_row(part, error, _PARTS[part]) for part, error in _ERROR_BY_PART.items()]
    return _study("Table 3: the parts of WCP, on CIFAR-10", rows, reference="+ entropy")


def _table4() -> Table:
    rows = [
        _study_row(f"Layer {position}", error, {"drop_layers": layers_at(position)})
        for position, error in _ERROR_BY_LAYER.items()
    ]
    return _study("Table 4: which layer of a block drops connections", rows, reference="Layer 2")


def _table5() -> Table:
    rows = [
        _study_row(f"σ = {ratio}", error, {"drop_ratio": ratio})
        for ratio, error in _ERROR_BY_RATIO.items()
    ]
    return _study("Table 5: the DropConnect ratio", rows, reference="σ = 0.2")


def _vat_mnist() -> Table:
    rows = [
        Row("Labels only", "supervised"),
        Row("Adversarial training", "adversarial"),
        Row("Random directions", "random"),
        Row("VAT", "vat", quoted={100: "2.33", ALL_LABELS: "0.64"}),
        Row("WCP", "wcp"),
    ]
    radii_by_labels = {100: (0.1, 1.0, 3.0), ALL_LABELS: (0.5, 1.0, 4.0)}
    for labels, radii in radii_by_labels.items():
        rows += [
            Row(f"VAT, ε = {epsilon}", "vat", settings={"epsilon": epsilon}, only_with=labels)
            for epsilon in radii
        ]
    for steps in (2, 4):
        search = PowerSearch(steps)
        rows.append(Row(f"VAT, {steps} power steps", "vat", settings={"search": search}))
    return Table("VAT on MNIST", papers.vat_mnist, [100, ALL_LABELS], rows, reference="VAT")


def _part_by_part(epsilon: float) -> list[Row]:
    """Make the rows of the baselines, and of each part of WCP in each variant."""
    vat_settings = {"epsilon": epsilon, "search": "shared"}
    # These were chosen on validation data. docs/reproduce.md has the sweep.
    tuned_sizes = {"epsilon": epsilon, "weight_epsilon": Relative(0.01), "drop_ratio": 0.01}
    rows = [
        Row("Labels only", "supervised"),
        Row("VAT", "vat", settings=vat_settings),
        Row("VAT + entropy", "vat_entropy", settings=vat_settings),
    ]
    for variant, searches in papers.VARIANTS.items():
        # The released program's masks are random, so it keeps the far larger sizes of its paper.
        sizes = {} if variant == "released" else tuned_sizes
        for part, changes in _PARTS.items():
            settings = {**searches, **sizes, **changes}
            rows.append(Row(f"WCP, {variant}: {part}", "wcp", settings=settings))
    return rows


def _small_cifar() -> Table:
    return Table(
        title="Tables 1 and 3 on a CPU: CIFAR-10",
        setup=papers.small_cifar,
        labels=[1000],
        rows=_part_by_part(epsilon=2.0),
        reference="VAT + entropy",
        note=(
            "The recipe is cut down from the paper's: CNN-13 at an eighth of its width and "
            "dropout, in bfloat16 where the hardware has it, with batches of 32 + 32 and a rate of "
            "0.006. The first 80 passes over the labels use no unlabeled data. Each WCP row names "
            "its variant."
        ),
    )


def _short_cifar() -> Table:
    return Table(
        title="Tables 1 and 3 in minutes on a GPU: CIFAR-10",
        setup=papers.short_cifar,
        labels=[4000],
        rows=_part_by_part(epsilon=8.0),
        reference="VAT + entropy",
        note=(
            "The network and batches are the paper's, but the schedule is far shorter, in bfloat16 "
            "where the hardware has it. The first 40 passes over the labels use no unlabeled data. "
            "Each WCP row names its variant."
        ),
    )


def _ablation() -> Table:
    """Make the table in which every method that has a setting gets four candidates for it."""

    def radii(*shares: float) -> list[Settings]:
        return [{"epsilon": Relative(share)} for share in shares]

    def noises(*weights: float) -> list[Settings]:
        return [{"noise": noise, "weight": weight} for noise in (0.6, 1.0) for weight in weights]

    searched_radii = radii(0.3, 0.1, 0.2, 0.45)
    steered = {"steer": True, "ramp": 0.7}
    reference = "WCP: all of it, steered"
    wcp_settings: dict[str, Settings] = {
        "WCP: inputs + weights": {"drop_ratio": 0.0, "entropy": 0.0},
        "WCP: + DropConnect": {"entropy": 0.0},
        "WCP: + entropy": {},
        "WCP, spectral mask": {"mask": "spectral"},
        "WCP, random mask": {"mask": "random"},
        "WCP, power search and spectral mask": {"search": "power", "mask": "spectral"},
        "WCP + class balance": {"balance": 1.0},
        "WCP: inputs, steered": steered,
        reference: {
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
        Row("Adversarial training", "adversarial", candidates=searched_radii),
        Row("Random directions", "random", candidates=radii(0.6, 0.3, 1.0, 1.5)),
        Row("VAT (WCP: inputs)", "vat", candidates=searched_radii),
        Row("VAT + entropy", "vat_entropy", candidates=searched_radii),
    ]
    for title, settings in wcp_settings.items():
        rows.append(Row(title, "wcp", settings=settings, candidates=searched_radii))
    return Table("Ablation on MNIST", papers.small_mnist, [100], rows, reference)


TABLES = {
    "table1": _comparison(
        title="Table 1: CIFAR-10",
        setup=papers.cifar10,
        labels=[1000, 2000, 4000],
        epsilon=8.0,
        quoted=_CIFAR10_ERRORS,
    ),
    "table2": _comparison(
        title="Table 2: SVHN",
        setup=papers.svhn,
        labels=[250, 500, 1000],
        epsilon=3.5,
        quoted=_SVHN_ERRORS,
    ),
    "table3": _table3(),
    "table4": _table4(),
    "table5": _table5(),
    "vat-mnist": _vat_mnist(),
    "small-cifar": _small_cifar(),
    "short-cifar": _short_cifar(),
    "ablation": _ablation(),
}

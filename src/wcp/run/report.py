"""What the pages say. The templates escape every value, so users' text stays text."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
import torch

from wcp.common.errors import InputError
from wcp.io.cells import spell
from wcp.io.delimited import escaped
from wcp.io.examples import Examples, as_examples, take
from wcp.io.files import write_file
from wcp.io.images import decode_all
from wcp.io.labels import UNLABELED, as_labels, codes_of
from wcp.networks.encoders import ImageEncoder, load_encoder
from wcp.networks.expert import NETWORK, Network
from wcp.run import pictures
from wcp.run.suggestions import Pool
from wcp.targets.scoring import score
from wcp.training.batches import apply
from wcp.training.runtime import Runtime

if TYPE_CHECKING:
    from wcp.estimators import WCPClassifier

_SAMPLE = 1000
_COSTLY_SAMPLE = 100  # where each row is a pass through a fine-tuned encoder
_MAP_POINTS = 600
_SHOWN = 8
_MOST_CLASSES_IN_MATRIX = 30


def _render(template: str, path: Path, **values: Any) -> None:
    loader = jinja2.PackageLoader("wcp.run")
    pages = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    pages.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    write_file(path, pages.get_template(template).render(colour=pictures.colour, **values))


def write_report(
    classifier: "WCPClassifier", path: Path, X: Any, y: Any, test: tuple[Any, Any] | None
) -> dict[str, Any] | None:
    """Write the page, and return the scores that it shows."""
    examples, classes, mark = as_examples(X), classifier.classes_, classifier.unlabeled
    labels = as_labels(y, len(examples))
    codes, names = codes_of(labels, classes, mark), [spell(name) for name in classes]
    table = pd.DataFrame(index=range(len(codes)))
    if classifier.preparation_.kind != "raw":
        table = classifier.preparation_.table(examples)
    held_out = getattr(classifier, "held_out_", pd.DataFrame())  # a loaded run has none
    scores = None
    if test is not None:
        scores = score(classifier.predict_proba(test[0]), test[1], classes, mark)
    elif len(held_out):
        scores = score(held_out.to_numpy(), labels[held_out.index], classes, mark)

    known = codes[codes != UNLABELED]
    if len(known) == 0 or known.max() == len(classes):
        raise InputError("A report needs the X and y that the model was fitted on.")
    _render(
        "report.html",
        path,
        evidence=classifier.evidence_,
        names=names,
        labeled=len(known),
        unlabeled=classifier.n_unlabeled_,
        steps=classifier.n_iter_,
        scores=scores,
        tested=test is not None,
        mistakes=scores and _commonest_mistakes(scores),
        curves={key: _curve(classifier.history_, key) for key in ("loss", "rate")},
        label_mix=np.bincount(known, minlength=len(classes)) / len(known),
        doubted=_doubted_labels(table, held_out, codes, names),
        **_survey(classifier, examples, table, codes, names),
    )
    return scores


def _survey(
    classifier: "WCPClassifier",
    examples: Examples,
    table: pd.DataFrame,
    codes: np.ndarray,
    names: list[str],
) -> dict[str, Any]:
    """What the model makes of a sample: the predicted mix, the map and the fragile examples."""
    preparation, runtime = classifier.preparation_, Runtime.pick(classifier.device)
    blend = classifier.blend_.to(runtime.device)
    with runtime.seeded("report"):
        rows = _sample(
            codes, _COSTLY_SAMPLE if classifier.design_["kind"] == "finetuned" else _SAMPLE
        )
        inputs, readable = preparation(take(examples, rows), runtime.device)
        rows, pool = (
            rows[readable],
            Pool(inputs[readable], preparation.view(), runtime.device, blend),
        )
        confidence, guesses = apply(blend, pool.inputs, pool.view, runtime.device).max(1)
        given = codes[rows] != UNLABELED
        unlabeled = np.flatnonzero(~given | given.all())
        fragile = unlabeled[pool.fragility(unlabeled).argsort(descending=True)[:_SHOWN].tolist()]
        places = pictures.flat_map(pool.coordinates(np.arange(len(rows))[:_MAP_POINTS]).numpy())
    colours = np.where(given, codes[rows], guesses)
    return {
        "predicted_mix": np.bincount(guesses[unlabeled], minlength=len(names)) / len(unlabeled),
        "sampled": len(unlabeled),
        # Labeled points come last, so that they are drawn on top.
        "points": list(zip(*places.T, colours, given, strict=False))[::-1],
        "fragile": [
            {**preview, "says": f"{names[guesses[i]]}, {confidence[i]:.0%}"}
            for i, preview in zip(fragile, pictures.previews(table, rows[fragile]), strict=True)
        ],
        "perturbed": _perturbed_image(classifier, table, rows[fragile[0]]),
    }


def _sample(codes: np.ndarray, size: int) -> np.ndarray:
    """Some labeled rows, then unlabeled ones."""
    shuffled = torch.randperm(len(codes)).numpy()
    unlabeled = shuffled[codes[shuffled] == UNLABELED][:size]
    labeled = shuffled[codes[shuffled] != UNLABELED][: max(size // 5, size - len(unlabeled))]
    return np.concatenate([labeled, unlabeled])


def _curve(history: list[dict[str, float]], key: str) -> dict[str, Any]:
    steps, values = np.array([(point["step"], point[key]) for point in history]).T
    top = values.max() if values.max() > 0 else 1.0
    return {"top": top, "points": zip(steps / steps[-1], values / top, strict=True)}


def _commonest_mistakes(scores: dict[str, Any]) -> list[tuple[str, str, int]] | None:
    """What stands in for a confusion matrix that is too large to read."""
    if len(scores["classes"]) <= _MOST_CLASSES_IN_MATRIX:
        return None
    counts, names = np.array(scores["confusion"]), [item["class"] for item in scores["classes"]]
    np.fill_diagonal(counts, 0)
    given, guessed = np.unravel_index(np.argsort(-counts, axis=None)[:15], counts.shape)
    return [
        (names[a], names[b], counts[a, b])
        for a, b in zip(given, guessed, strict=True)
        if counts[a, b]
    ]


def _doubted_labels(
    table: pd.DataFrame, held_out: pd.DataFrame, codes: np.ndarray, names: list[str]
) -> list[dict[str, Any]]:
    """Labels that a model which never saw them finds far less likely than another class."""
    if held_out.empty:
        return []
    probabilities, rows = held_out.to_numpy(), held_out.index.to_numpy()
    odds = probabilities[np.arange(len(rows)), codes[rows]] / probabilities.max(1)
    worst = [place for place in odds.argsort()[:_SHOWN] if odds[place] < 0.25]
    return [
        {
            **preview,
            "says": f"labeled {names[codes[rows[place]]]}; looks like "
            f"{names[probabilities[place].argmax()]}, {probabilities[place].max():.0%}",
        }
        for place, preview in zip(worst, pictures.previews(table, rows[worst]), strict=True)
    ]


def _perturbed_image(
    classifier: "WCPClassifier", table: pd.DataFrame, row: int
) -> list[tuple[str, str]]:
    """An image, its worst-case change magnified, and their sum, each with a caption."""
    preparation, network = classifier.preparation_, classifier.blend_.experts[NETWORK]
    assert isinstance(network, Network)
    if [column.kind for column in preparation.columns] != ["image"]:
        return []
    column, device = preparation.columns[0], classifier.blend_.weights.device
    body, shape = network.body, tuple(preparation.shape)
    if preparation.kind == "features":
        encoder = load_encoder(column.encoder)
        assert isinstance(encoder, ImageEncoder)
        body, shape = torch.nn.Sequential(encoder.to(device), network.prepare, body), encoder.shape
    pixels, _ = decode_all([table[column.name][row]], shape, quiet=True)
    image = torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2) / 255
    change = Pool.worst_case(body, image)
    with torch.no_grad():
        before, after = (
            f"{spell(classifier.classes_[p.argmax()])}, {p.max():.0%}"
            for p in body(torch.cat([image, image + change])).softmax(1).cpu().numpy()
        )
    magnified = 0.5 + change / (6 * change.std()).clamp_min(1e-12)
    panels = (image, before), (magnified, "the change, magnified"), (image + change, after)
    return [(pictures.tensor_uri(panel[0]), caption) for panel, caption in panels]


def write_labeling_page(
    path: Path, sheet: pd.DataFrame, examples: pd.DataFrame, classes: Sequence[Any], file_name: str
) -> None:
    """Thumbnails of a suggestion sheet's `examples`, on which to fill in its first column."""
    cells = sheet.apply(escaped).fillna("")
    header = escaped(pd.Series(sheet.columns)).tolist()
    _render(
        "labeling.html",
        path,
        previews=pictures.previews(examples, range(len(examples))),
        classes=[spell(name) for name in classes],
        sheet={"name": file_name, "rows": [header, *cells.to_numpy().tolist()]},
    )

"""A picture of the worst-case change to an image."""

from typing import NamedTuple

import pandas as pd
import torch

from wcp.active.strategy import QueryStrategy, vat_probe
from wcp.data.images.decoding import decode_all
from wcp.modalities.augment import ImageViews
from wcp.nn import copy_on
from wcp.report import pages
from wcp.run.model import Run

# The magnified change spans so many standard deviations from black to white.
_DEVIATIONS_SHOWN = 6


class Panel(NamedTuple):
    """A picture as a data URI, and its caption."""

    picture: str
    caption: str


def perturbation_panels(run: Run, strategy: QueryStrategy, row: pd.Series) -> list[Panel]:
    """Show an image, its worst-case change magnified, and their sum.

    There is nothing to show unless that image is all that the model reads of the `row`.
    """
    columns = run.modality.columns
    if len(columns) != 1 or not columns[0].shows_perturbations:
        return []
    (column,) = columns
    (port,) = run.modality.ports()
    shape = port.example.shape[1:]
    model = torch.nn.Sequential(
        copy_on(strategy.device, port.stage), strategy.network.prepare, strategy.network.body
    )
    pixels, _ = decode_all([row[column.name]], shape, column.decoding, quiet=True)
    image = ImageViews()(torch.from_numpy(pixels).to(strategy.device), "plain")
    change = vat_probe(run.target).perturbation(model, image).inputs
    assert change is not None
    perturbed = image + change
    with torch.no_grad():
        predictions = run.target.predictions(model(torch.cat([image, perturbed])))
    before, after = run.target.captions(predictions.cpu().numpy())
    magnified = 0.5 + change / (_DEVIATIONS_SHOWN * change.std()).clamp_min(1e-12)
    return [
        Panel(_picture(image), before),
        Panel(_picture(magnified), "the change, magnified"),
        Panel(_picture(perturbed), after),
    ]


def _picture(batch: torch.Tensor) -> str:
    """Encode the only image of a batch, whose values run from 0 to 1."""
    pixels = (255 * batch[0].clamp(0, 1)).round().byte()
    return pages.data_uri(pixels.permute(1, 2, 0).cpu().numpy())

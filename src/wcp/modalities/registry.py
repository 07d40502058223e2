"""The list of the modalities, and the choice among them."""

from wcp.modalities.arrays import Arrays
from wcp.modalities.base import Modality
from wcp.modalities.features import Features
from wcp.modalities.finetuned import Photos, Texts
from wcp.modalities.pixels import Pixels
from wcp.modalities.request import Request

# A stored run names its modality by one of these keys.
MODALITIES: dict[str, type[Modality]] = {
    modality.kind: modality for modality in (Arrays, Pixels, Photos, Texts, Features)
}


def fit_modality(request: Request) -> Modality:
    """Fit the first of `MODALITIES` that takes the request. The last takes any."""
    attempts = (modality.fit(request) for modality in MODALITIES.values())
    return next(fitted for fitted in attempts if fitted is not None)

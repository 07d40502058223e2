"""Kinds of input, one file each."""

from wcp.modalities.arrays import Arrays
from wcp.modalities.base import Modality, Port, Request
from wcp.modalities.blocks import FeatureBlocks, NameEmbeddings, NameFeatures, width_of
from wcp.modalities.features import Columns
from wcp.modalities.finetuned import Photos, Texts
from wcp.modalities.pixels import Pixels

MODALITIES = {modality.kind: modality for modality in (Arrays, Pixels, Photos, Texts, Columns)}


def fit_modality(request: Request) -> Modality:
    """The first of them that takes the request. The last takes any."""
    return next(filter(None, (modality.fit(request) for modality in MODALITIES.values())))

from .base import Modality as Modality
from .blocks import (
    FeatureBlocks as FeatureBlocks,
    NameEmbeddings as NameEmbeddings,
    NameFeatures as NameFeatures,
    width_of as width_of,
)
from .port import Port as Port
from .registry import MODALITIES as MODALITIES, fit_modality as fit_modality
from .request import Request as Request

"""The kinds of column. Each is one class behind `Column`, and none of them imports torch."""

from wcp.modalities.columns.base import Column, FitContext
from wcp.modalities.columns.category import CategoryColumn
from wcp.modalities.columns.coded import CodedColumn
from wcp.modalities.columns.date import DateColumn
from wcp.modalities.columns.duration import DurationColumn
from wcp.modalities.columns.embedded import EmbeddedColumn
from wcp.modalities.columns.image import ImageColumn
from wcp.modalities.columns.number import NumberColumn
from wcp.modalities.columns.numeric import NumericColumn
from wcp.modalities.columns.profile import ColumnProfile
from wcp.modalities.columns.registry import COLUMNS
from wcp.modalities.columns.text import TextColumn
from wcp.modalities.columns.vector import VectorColumn

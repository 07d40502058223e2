"""Self-contained pages, and the previews of rows on them. Templates escape every value."""

import base64
import io
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from wcp.common.colours import class_colour
from wcp.data.formats.guards import require_replaceable
from wcp.data.images.decoding import Decoding, decode_all, is_image
from wcp.data.parsing.cells import format_cell
from wcp.storage.files import write_file
from wcp.storage.run_files import REPORT

_THUMBNAIL_SHAPE = (160, 160, 3)
# A preview looks for an image in so many columns, and has the text of fewer.
_SEARCHED_COLUMNS = 200
_SHOWN_COLUMNS = 6
# A cell that stands alone gets more letters than one among others.
_LONE_CELL_LENGTH = 300
_CELL_LENGTH = 120


class Preview(NamedTuple):
    """A row as a card shows it. Its number counts from 1, and its picture is a data URI."""

    row: int
    picture: str | None
    text: str
    caption: str | None


def environment(*loaders: jinja2.BaseLoader) -> jinja2.Environment:
    """Set Jinja up with this package's templates, and with those of any further `loaders`."""
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader("wcp.report"), *loaders]),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["percent"] = _percent
    templates.globals["colour"] = class_colour
    return templates


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def render(template: str, path: Path, **values: Any) -> None:
    """Fill a template with `values`, and write the page to `path`."""
    require_replaceable(path, may_be=REPORT)
    write_file(path, environment().get_template(template).render(values))


def data_uri(pixels: np.ndarray) -> str:
    """Encode bytes of shape (height, width, channels) as a JPEG that a page can hold."""
    is_grey = pixels.shape[2] == 1
    image = Image.fromarray(pixels[..., 0] if is_grey else pixels[..., :3])
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def previews(table: pd.DataFrame, rows: np.ndarray, captions: Sequence[str] = ()) -> list[Preview]:
    """Give each row a thumbnail if it has an image, and its first cells as text."""
    all_cells = table.iloc[rows, :_SEARCHED_COLUMNS].to_numpy().ravel()
    decoding = Decoding.fit([cell for cell in all_cells if is_image(cell)])
    cards = []
    for row, caption in zip_longest(rows, captions):
        cells = table.iloc[row, :_SEARCHED_COLUMNS]
        images = [cell for cell in cells if is_image(cell)]
        file_names = ["/".join(path.split("/")[-2:]) for path in images if isinstance(path, str)]
        card = Preview(
            row=int(row) + 1,
            picture=_thumbnail(images[0], decoding) if images else None,
            text=" · ".join(file_names + _cell_texts(cells)),
            caption=caption,
        )
        cards.append(card)
    return cards


def _thumbnail(image: Any, decoding: Decoding) -> str | None:
    pixels, unreadable = decode_all([image], _THUMBNAIL_SHAPE, decoding, quiet=True)
    return None if unreadable else data_uri(pixels[0])


def _cell_texts(cells: pd.Series) -> list[str]:
    texts = []
    for name, cell in cells.iloc[:_SHOWN_COLUMNS].items():
        if is_image(cell) or np.ndim(cell) > 0 or pd.isna(cell):
            continue
        if len(cells) == 1:
            texts.append(format_cell(cell)[:_LONE_CELL_LENGTH])
        elif isinstance(cell, float | np.floating):
            texts.append(f"{name}: {cell:.4g}")
        else:
            texts.append(f"{name}: {format_cell(cell)[:_CELL_LENGTH]}")
    return texts

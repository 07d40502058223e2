"""Self-contained pages, and the examples and charts on them. Templates escape every value."""

import base64
import io
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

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

_THUMBNAIL = 160


def render(template: str, path: Path, **values: Any) -> None:
    require_replaceable(path, may_be=REPORT)
    write_file(path, rendered(template, **values))


def rendered(template: str, **values: Any) -> str:
    loader = jinja2.ChoiceLoader(
        [
            jinja2.PackageLoader("wcp.report"),
            jinja2.PackageLoader("wcp.app"),
            jinja2.PackageLoader("wcp.app", "static"),
        ]
    )
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    pages.undefined = jinja2.StrictUndefined
    pages.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    return pages.get_template(template).render(colour=class_colour, **values)


def data_uri(pixels: np.ndarray) -> str:
    encoded = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3])
    image.save(encoded, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def previews(table: pd.DataFrame, rows: np.ndarray, captions: Sequence[str] = ()) -> list[dict]:
    """For each row: its number, a thumbnail if it has an image, and its first cells as text."""
    shown, every = [], table.iloc[rows, :200].to_numpy().ravel()
    decoding = Decoding.fit([cell for cell in every if is_image(cell)])
    for row, caption in zip_longest(rows, captions):
        cells = table.iloc[row, :200]
        pictures = [cell for cell in cells if is_image(cell)]
        words = [
            format_cell(cell)[:300] if len(cells) == 1 else f"{name}: {_brief(cell)}"
            for name, cell in cells.iloc[:6].items()
            if not is_image(cell) and np.ndim(cell) == 0 and pd.notna(cell)
        ]
        names = ["/".join(cell.split("/")[-2:]) for cell in pictures if isinstance(cell, str)]
        pixels, unreadable = decode_all(pictures[:1], (_THUMBNAIL, _THUMBNAIL, 3), decoding, True)
        picture = data_uri(pixels[0]) if pictures and not unreadable else None
        text = " · ".join(names + words)
        shown.append({"row": int(row) + 1, "picture": picture, "text": text, "says": caption})
    return shown


def _brief(cell: Any) -> str:
    return f"{cell:.4g}" if isinstance(cell, float | np.floating) else format_cell(cell)[:120]


def flat_map(points: np.ndarray) -> np.ndarray:
    """Two dimensions, from 0 to 1, in which neighbours stay neighbours."""
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import minmax_scale

    if len(points) < 10 or points.shape[1] <= 2 or not np.ptp(points, axis=0).any():
        flat = np.pad(points, ((0, 0), (0, 1)))[:, :2]
    else:
        tsne = TSNE(perplexity=min(30, len(points) // 4), max_iter=350, angle=0.8, random_state=0)
        flat = tsne.fit_transform(points)
    return minmax_scale(flat)

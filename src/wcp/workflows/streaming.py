"""Predictions for a table that is larger than memory."""

from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from wcp.data.formats.chunks import read_pieces, write_pieces
from wcp.estimators import Estimator, PathLike
from wcp.sources.source import Source
from wcp.storage.guards import require_free
from wcp.training import ranks
from wcp.workflows.predict import Predictions


def stream_predictions(
    model: Estimator,
    path: PathLike,
    out: PathLike,
    min_confidence: float = 0,
    probabilities: bool = False,
    overwrite: bool = False,
    encoding: str | None = None,
) -> Counter[str]:
    """As `Predictions.write`, a piece at a time. Counts the "rows", the "blank" and the "novel"."""
    path, out, counts = Path(path), Path(out), Counter[str]()
    require_free(out, overwrite, [path])

    def tables() -> Iterator[pd.DataFrame]:
        for file in read_pieces(path, encoding):
            found = Predictions(model, Source(path, file, path.parent), min_confidence)
            blank, novel = int(found.guesses.isna().sum()), int(found.novel.sum())
            counts.update(rows=len(found.guesses), blank=blank, novel=novel)
            yield found.table(out, probabilities)

    if ranks.writes():
        write_pieces(tables(), out)
    else:
        deque(tables(), 0)  # for this rank's share of the encoding
    return counts

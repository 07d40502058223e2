"""Predictions for a table that is larger than memory."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from wcp.data.formats.chunks import read_chunks, write_chunks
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
    """Write predictions as `Predictions.write` does, with one chunk of the table in memory.

    Parameters
    ----------
    model : WCPClassifier, WCPRegressor or WCPTagger
        A fitted estimator.
    path : path-like
        A table in delimited text, JSON Lines or Parquet.
    out : path-like
        A .csv, .tsv, .jsonl or .parquet file.
    min_confidence : float, default 0
        Rows below this confidence are left blank. Above 0, novel rows are left blank too.
    probabilities : bool, default False
        Whether to add each class's probability.
    overwrite : bool, default False
        Whether to replace a file at `out`. An input is never replaced.
    encoding : str, optional
        The encoding of a text file, as in `wcp.read`.

    Returns
    -------
    collections.Counter
        The number of "rows", and of those that are "blank" and "novel".

    Examples
    --------
    >>> import pandas as pd
    >>> import wcp
    >>> pets = pd.DataFrame({"weight": [3, 24, 4, 25], "label": ["cat", "dog", None, None]})
    >>> pets.to_csv("pets.csv", index=False)
    >>> model = wcp.WCPClassifier(steps=5, random_state=0).fit(*wcp.read("pets.csv"))
    >>> wcp.stream_predictions(model, "pets.csv", "predictions.csv")["rows"]
    4
    """
    path = Path(path)
    out = Path(out)
    require_free(out, overwrite, inputs=[path])
    counts: Counter[str] = Counter()

    def predicted_chunks() -> Iterator[pd.DataFrame]:
        for chunk in read_chunks(path, encoding):
            predictions = Predictions(model, Source(path, chunk, root=path.parent), min_confidence)
            counts["rows"] += len(predictions.guesses)
            counts["blank"] += int(predictions.guesses.isna().sum())
            counts["novel"] += int(predictions.novel.sum())
            yield predictions.table(out, probabilities)

    if ranks.writes():
        write_chunks(predicted_chunks(), out)
    else:
        # This rank writes nothing, but must do its share of the encoding.
        for _ in predicted_chunks():
            pass
    return counts

"""The check on a file that is about to be written from some data and a model."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from wcp.estimators import Estimator
from wcp.sources.source import Source
from wcp.storage.guards import code_files, require_free


def require_output(
    path: Path, overwrite: bool, sources: Sequence[Source], model: Estimator
) -> None:
    """Refuse a `path` that is an input, or that exists and may not be overwritten."""
    data_files = chain.from_iterable(source.files() for source in sources)
    require_free(path, overwrite, inputs=chain(data_files, code_files(model.encoder, model.model)))

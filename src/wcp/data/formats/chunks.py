"""A table that may be larger than memory, read and written a piece at a time."""

import codecs
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wcp.data.formats import tables, workbooks
from wcp.data.formats.delimited import DelimitedFile, records
from wcp.data.formats.layout import SAMPLE_ROWS
from wcp.data.formats.tables import Records, TableFile
from wcp.data.formats.text_files import read_text
from wcp.storage.files import replacing

LARGE, PIECE = 256 << 20, 32 << 20  # bytes
_WHOLE = (".json", *workbooks.SUFFIXES)


def comes_in_pieces(path: Path, out: Path) -> bool:
    if not path.is_file() or {path.suffix.lower(), out.suffix.lower()} & set(_WHOLE):
        return False
    if path.suffix.lower() == ".parquet":
        return _unpacked(pq.ParquetFile(path)) > LARGE
    with path.open("rb") as file:
        wide = b"\0" in (start := file.read(100)) or start.startswith(codecs.BOM_UTF16)
    return path.stat().st_size > LARGE and not wide


def read_pieces(path: Path, encoding: str | None) -> Iterator[TableFile]:
    if path.suffix.lower() == ".parquet":
        stored = pq.ParquetFile(path)
        for batch in stored.iter_batches(1 + stored.metadata.num_rows * PIECE // _unpacked(stored)):
            yield tables.of_arrow(pa.Table.from_batches([batch], stored.schema_arrow))
    elif path.suffix.lower() in tables.JSON:
        columns = pd.Index([])
        with path.open("rb") as file:
            while lines := b"".join(file.readlines(PIECE)):
                table = tables.of_json(path, read_text(path, encoding, lines).strip()).table
                columns = columns.union(table.columns, sort=False)
                yield Records(table.reindex(columns=columns))
    else:
        yield from _delimited(path, encoding)


def _unpacked(stored: pq.ParquetFile) -> int:
    groups = map(stored.metadata.row_group, range(stored.num_row_groups))
    return max(
        sum(g.total_byte_size for g in groups), 8 * stored.metadata.num_rows * len(stored.schema)
    )


def _delimited(path: Path, encoding: str | None) -> Iterator[DelimitedFile]:
    # Latin-1 leaves the bytes as they are, and those that part the cells are the same in all.
    with path.open(encoding="latin-1", newline="") as file:
        lines = list(islice(file, SAMPLE_ROWS))
        separator, header = DelimitedFile.outline(read_text(path, encoding, _raw(lines)), path)
        rows = records(chain(lines, file), separator)
        top, first = list(islice(rows, header + 1)), True
        size = max(SAMPLE_ROWS, PIECE * len(lines) // sum(map(len, lines)))
        piece = list(islice(rows, size))
        while piece:
            later = list(islice(rows, size))
            if len(later) < size:  # a last few lines may be all blank
                piece, later = piece + later, []
            yield DelimitedFile.read(path, encoding, _raw(top + piece), (first, not later))
            piece, first = later, False


def _raw(lines: list[str]) -> bytes:
    return "".join(lines).encode("latin-1")


def write_pieces(pieces: Iterable[pd.DataFrame], path: Path) -> None:
    """All take the columns of the first."""
    first = next(pieces := iter(pieces))
    every = chain([first], (piece.reindex(columns=first.columns) for piece in pieces))
    with replacing(path) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        parts: list[Path] = []
        for piece in every:
            parts.append(Path(scratch, f"{len(parts)}{path.suffix}"))
            tables.write_as(piece, parts[-1], path.suffix, header=len(parts) == 1)
        if path.suffix.lower() != ".parquet":
            with draft.open("wb") as whole:
                for part in parts:
                    with part.open("rb") as file:
                        shutil.copyfileobj(file, whole)
                    part.unlink()
            return
        # A column may be all blank in one piece, which says nothing of its type.
        schema = pa.unify_schemas(list(map(pq.read_schema, parts)), promote_options="permissive")
        with pq.ParquetWriter(draft, schema) as writer:
            for part in parts:
                writer.write_table(pq.read_table(part).cast(schema))

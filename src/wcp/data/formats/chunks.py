"""A table that may be larger than memory, read and written a chunk at a time."""

import codecs
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wcp.data.formats import csv_parsing, json_tables, parquet_tables, workbooks
from wcp.data.formats.delimited import DelimitedFile
from wcp.data.formats.errors import reading, writing
from wcp.data.formats.layout import SAMPLE_ROWS, Ends
from wcp.data.formats.tables import Records, TableFile, write_as
from wcp.data.formats.text_files import read_text
from wcp.storage.files import replacing

# A smaller table is read whole.
LARGE_BYTES = 256 << 20
CHUNK_BYTES = 32 << 20
# These formats can only be read and written whole.
_WHOLE_SUFFIXES = (".json", *workbooks.SUFFIXES)


def should_stream(path: Path, out: Path) -> bool:
    """Tell whether the table at `path` is large, and can be streamed from there to `out`."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix in _WHOLE_SUFFIXES or out.suffix.lower() in _WHOLE_SUFFIXES:
        return False
    with reading(path):
        if suffix == parquet_tables.SUFFIX:
            return _uncompressed_bytes(pq.ParquetFile(path)) > LARGE_BYTES
        return path.stat().st_size > LARGE_BYTES and not _has_wide_characters(path)


def _has_wide_characters(path: Path) -> bool:
    """Tell whether the file is UTF-16 or UTF-32, whose lines cannot be split as bytes."""
    with path.open("rb") as file:
        start = file.read(100)
    return b"\0" in start or start.startswith(codecs.BOM_UTF16)


def _uncompressed_bytes(file: pq.ParquetFile) -> int:
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    stated = sum(group.total_byte_size for group in groups)
    # The stated size is that of dictionary codes, while in memory a cell takes about 8 bytes.
    return max(stated, 8 * file.metadata.num_rows * len(file.schema))


def read_chunks(path: Path, encoding: str | None) -> Iterator[TableFile]:
    """Yield the table at `path` in chunks of about `CHUNK_BYTES`."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix == parquet_tables.SUFFIX:
            yield from _parquet_chunks(path)
        elif suffix in json_tables.SUFFIXES:
            yield from _json_chunks(path, encoding)
        else:
            yield from _delimited_chunks(path, encoding)


def _parquet_chunks(path: Path) -> Iterator[Records]:
    file = pq.ParquetFile(path)
    chunk_rows = 1 + file.metadata.num_rows * CHUNK_BYTES // _uncompressed_bytes(file)
    for batch in file.iter_batches(batch_size=chunk_rows):
        stored = pa.Table.from_batches([batch], schema=file.schema_arrow)
        yield Records(parquet_tables.from_arrow(stored))


def _json_chunks(path: Path, encoding: str | None) -> Iterator[Records]:
    columns = pd.Index([])
    with path.open("rb") as file:
        while content := b"".join(file.readlines(CHUNK_BYTES)):
            table = json_tables.parse_json(read_text(path, encoding, content), path)
            columns = columns.union(table.columns, sort=False)
            yield Records(table.reindex(columns=columns))


def _delimited_chunks(path: Path, encoding: str | None) -> Iterator[DelimitedFile]:
    # Latin-1 leaves the bytes as they are, and those that part the cells are the same in all.
    with path.open(encoding="latin-1", newline="") as file:
        lines = list(islice(file, SAMPLE_ROWS))
        start = read_text(path, encoding, _as_bytes(lines))
        separator, header_row = csv_parsing.find_outline(start, path)
        chunk_rows = max(SAMPLE_ROWS, CHUNK_BYTES * len(lines) // sum(map(len, lines)))

        rows = csv_parsing.raw_rows(chain(lines, file), separator)
        top_rows = list(islice(rows, header_row + 1))
        chunk = list(islice(rows, chunk_rows))
        is_first = True
        while chunk:
            next_chunk = list(islice(rows, chunk_rows))
            # A short last chunk joins this one, since its lines may all be blank.
            if len(next_chunk) < chunk_rows:
                chunk += next_chunk
                next_chunk = []
            ends = Ends(has_start=is_first, has_end=not next_chunk)
            yield DelimitedFile.read(path, encoding, _as_bytes(top_rows + chunk), ends)
            chunk = next_chunk
            is_first = False


def _as_bytes(lines: list[str]) -> bytes:
    return "".join(lines).encode("latin-1")


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    """Write chunks of a table as one file, atomically. All take the columns of the first."""
    remaining = iter(chunks)
    first = next(remaining)
    aligned = (chunk.reindex(columns=first.columns) for chunk in remaining)
    with replacing(path) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        parts = []
        for index, chunk in enumerate(chain([first], aligned)):
            part = Path(scratch, f"{index}{path.suffix}")
            with writing(path):
                write_as(chunk, part, path.suffix, header=index == 0)
            parts.append(part)
        if path.suffix.lower() == parquet_tables.SUFFIX:
            with writing(path):
                _join_parquet_files(parts, draft)
        else:
            _join_text_files(parts, draft)


def _join_text_files(parts: list[Path], path: Path) -> None:
    with path.open("wb") as whole:
        for part in parts:
            with part.open("rb") as file:
                shutil.copyfileobj(file, whole)
            part.unlink()


def _join_parquet_files(parts: list[Path], path: Path) -> None:
    # A column may be all blank in one part, which says nothing of its type.
    schemas = [pq.read_schema(part) for part in parts]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    with pq.ParquetWriter(path, schema) as writer:
        for part in parts:
            writer.write_table(pq.read_table(part).cast(schema))

"""Parquet files, read by pyarrow into typed columns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from genens.data.cells import TextColumn
from genens.errors import InputError
from genens.files.table import (
    CELL_BYTES,
    PART_CHARACTERS,
    NoRowsError,
    TextTable,
    TypedColumn,
    check_width,
    part_rows,
    tidy,
)
from genens.files.text import Content, check_size, explaining_damage

# What pandas calls an index that has no name.
_UNNAMED_INDEX = "__index_level_"
_BUFFER = 2**16
_DAMAGE = (pa.ArrowException, OSError, ValueError, KeyError)
_opened = partial(pq.ParquetFile, page_checksum_verification=True)
_explaining_damage = partial(explaining_damage, state="a Parquet file, but damaged", errors=_DAMAGE)


def read_parquet(path: Path, content: bytes) -> TextTable:
    with _explaining_damage(path):
        table = _table(path, content)
        return _as_text_table(path, table, 0, table.num_rows)


def has_parts(content: Content, most_rows: int) -> bool:
    with _explaining_damage(content.path):
        metadata = _metadata(content.path, content.stream)
        return bool(metadata.num_columns) and metadata.num_rows > _part_rows(metadata, most_rows)


def read_parts(content: Content, most_rows: int) -> Iterator[TextTable]:
    n_rows = 0
    with _explaining_damage(content.path):
        # Without a buffer of its own, pyarrow reads a whole group of rows at once.
        file = _opened(content.stream, buffer_size=_BUFFER, pre_buffer=False)
        for batch in file.iter_batches(_part_rows(file.metadata, most_rows), use_threads=False):
            if batch.num_rows:
                table = pa.Table.from_batches([batch])
                yield _as_text_table(content.path, table, n_rows, file.metadata.num_rows)
                n_rows += batch.num_rows


def _part_rows(metadata: Any, most_rows: int) -> int:
    size = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    fitting = PART_CHARACTERS * metadata.num_rows // max(size, 1)
    return part_rows(min(most_rows, fitting), metadata.num_columns)


def _as_text_table(path: Path, table: Any, rows_before: int, n_rows: int) -> TextTable:
    """Return a part of a file of ``n_rows``. pandas stores its index last, but shows it first."""
    described = table.schema.pandas_metadata
    index = list((described.get("index_columns") if isinstance(described, dict) else None) or ())
    for at, one in enumerate(index):
        # Of a range, pandas stores only the ends, which a filter on the rows makes wrong.
        if isinstance(one, dict) and one["name"] is not None:
            ids, index[at] = range(one["start"], one["stop"], one["step"]), str(one["name"])
            if len(ids) == n_rows and index[at] not in table.column_names:
                table = table.append_column(index[at], pa.array(ids[rows_before:][: len(table)]))
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    names = table.column_names
    kept = [at for at, name in enumerate(names) if not name.startswith(_UNNAMED_INDEX)]
    order = sorted(kept, key=lambda at: names[at] not in index)
    columns = [_column(path, names[at], table.column(at)) for at in order]
    headings, rows = [tidy(names[at]) for at in order], np.arange(1, table.num_rows + 1)
    return TextTable(path, headings, columns, rows_before + rows, "row", (), rows_before)


def _metadata(path: Path, source: Any) -> Any:
    # Only once pandas has made a period does pyarrow know the type.
    pa.array(pd.PeriodIndex([], freq="D").array)
    metadata = pq.read_metadata(source)
    check_width(str(path), metadata.num_columns)
    return metadata


def _table(path: Path, content: bytes) -> Any:
    """Read the file, having measured it first by its metadata and then by its dictionaries."""
    metadata = _metadata(path, pa.BufferReader(content))
    # The metadata of single columns are left alone: if they are damaged, pyarrow ends the process.
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    check_size(path, CELL_BYTES * metadata.num_columns * sum(group.num_rows for group in groups))
    check_size(path, sum(group.total_byte_size for group in groups))
    try:
        table = _read(content, read_dictionary=list(range(metadata.num_columns)))
    except (OSError, pa.ArrowNotImplementedError):
        # Text in a delta encoding cannot be read as a dictionary.
        table = _read(content, read_dictionary=None)
    if not table.num_rows or not table.num_columns:
        raise NoRowsError(f"{path} is empty.")
    check_size(path, sum(_size(chunk) for column in table.columns for chunk in column.chunks))
    return table


def _read(content: bytes, read_dictionary: list[int] | None) -> Any:
    with _opened(pa.BufferReader(content), read_dictionary=read_dictionary) as file:
        return file.read(use_threads=False)


def _size(chunk: Any) -> int:
    if pa.types.is_dictionary(chunk.type):
        return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    return chunk.nbytes


def _column(path: Path, name: str, values: Any) -> TextColumn:
    kind = values.type
    if pa.types.is_time64(kind):
        values = values.cast(pa.time64("us"), safe=False)  # Python's times have no nanoseconds.
    elif "binary" in str(kind):
        try:
            values = values.cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f"{path}: the column {name!r} holds {str(kind)[:60]}, but a cell must be a number, "
                "a date, text or a list of those. Remove the column."
            ) from None
    values.validate(full=True)
    if str(kind) == "extension<arrow.uuid>":
        return TypedColumn(pd.Series(values.to_pylist()))
    cells = values.to_pandas(integer_object_nulls=True)
    # A dictionary is how the file saves space, and declares no categories.
    return TypedColumn(cells.astype(object) if cells.dtype == "category" else cells)

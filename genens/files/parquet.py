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
    ReadParts,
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


def read_parquet(content: Content, most_rows: int | None) -> TextTable | ReadParts:
    """Return the table; or if it has over ``most_rows``, a function that reads it in parts."""
    # Parquet is read out of order, which a compressed stream cannot offer.
    path, in_parts = content.path, most_rows and not content.is_packed
    source = content.stream if in_parts else pa.BufferReader(content.whole())
    with _explaining_damage(path):
        # Only once pandas has made a period does pyarrow know the type.
        pa.array(pd.PeriodIndex([], freq="D").array)
        metadata = pq.read_metadata(source)
        check_width(str(path), width := metadata.num_columns)
        # The metadata of single columns are left alone: if damaged, they end the process.
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        size = sum(group.total_byte_size for group in groups)
        fitting = min(most_rows or 0, PART_CHARACTERS * metadata.num_rows // max(size, 1))
        if in_parts and width and metadata.num_rows > (n_rows := part_rows(fitting, width)):
            return lambda _: _parts(content, n_rows)
        check_size(path, max(size, CELL_BYTES * width * sum(group.num_rows for group in groups)))
        table = _whole(path, pa.BufferReader(content.whole()) if in_parts else source, width)
        return _as_text_table(path, table, 0, table.num_rows)


def _parts(content: Content, most_rows: int) -> Iterator[TextTable]:
    n_rows = 0
    with _explaining_damage(content.path):
        # Without a buffer of its own, pyarrow reads a whole group of rows at once.
        file = _opened(content.stream, buffer_size=_BUFFER, pre_buffer=False)
        for batch in file.iter_batches(most_rows, use_threads=False):
            if batch.num_rows:
                table = pa.Table.from_batches([batch])
                yield _as_text_table(content.path, table, n_rows, file.metadata.num_rows)
                n_rows += batch.num_rows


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


def _whole(path: Path, source: Any, width: int) -> Any:
    """Read the file with its text in dictionaries, which are measured before they unfold."""
    try:
        table = _opened(source, read_dictionary=list(range(width))).read(use_threads=False)
    except (OSError, pa.ArrowNotImplementedError):
        # Text in a delta encoding cannot be read as a dictionary.
        table = _opened(source).read(use_threads=False)
    if not table.num_rows or not table.num_columns:
        raise NoRowsError(f"{path} is empty.")
    check_size(path, sum(_size(chunk) for column in table.columns for chunk in column.chunks))
    return table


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

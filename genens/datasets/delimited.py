"""CSV files and their relatives, as a table of text."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from genens.datasets.dialect import Dialect, detect_dialect
from genens.datasets.layout import count_title_rows, ends_in_total, has_header, is_units_row
from genens.datasets.opening import read_text
from genens.datasets.table import FileOptions, TextTable, listed, tidy
from genens.errors import InputError

NumberedRows = Iterator[tuple[int, list[str]]]

_SAMPLE_ROWS = 200
# Rows are packed into arrays in batches, since Python strings take four times the memory.
_BATCH_ROWS = 1000


def read_delimited(path: Path, options: FileOptions, notes: list[str]) -> TextTable:
    lines = read_text(path, options.encoding, notes).split("\n")
    dialect = detect_dialect(lines, options.separator)
    rows = _filled_rows(path, lines, dialect)
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{path} is empty.")
    headings, start = _headings(path, sample, options.header, notes)
    body = _even_rows(path, chain(sample[start:], rows), headings, notes)
    numbers, columns = _pack(path, body)
    if ends_in_total(columns):
        notes.append(f"Line {numbers[-1]} was skipped as a row of totals.")
        numbers, columns = numbers[:-1], [column[:-1] for column in columns]
    # A stray separator at the end of every line makes a column with no name and no cells.
    kept = [at for at, column in enumerate(columns) if headings[at] or (column != "").any()]
    # Semicolons are what spreadsheets write where 1.234 means more than a thousand.
    decimal = None if dialect.separator == ";" and len(kept) > 1 else "."
    return TextTable(
        path, [headings[at] for at in kept], [columns[at] for at in kept], numbers, decimal
    )


def _filled_rows(path: Path, lines: list[str], dialect: Dialect) -> NumberedRows:
    reader = dialect.reader(lines)
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quoted cell is cut off or not closed ({error}). "
            f"Close it, and write any quote inside a cell twice."
        ) from None


def _headings(
    path: Path, sample: list[tuple[int, list[str]]], header: bool | None, notes: list[str]
) -> tuple[list[str], int]:
    """Return the headings, empty if the file has none, and the position of the first data row."""
    rows = [[tidy(cell) for cell in row] for _, row in sample]
    start = count_title_rows(rows)
    if start:
        titles = [" ".join(filter(None, row)) for row in rows[:start]]
        notes.append(f"Text above the table was skipped: {listed(titles)}.")
    if header is None:
        header = has_header(path, rows[start:])
        if not header:
            notes.append(
                "The first row looks like data, so the columns are named column_0, column_1 and "
                "so on; --header reads it as names."
            )
    if not header:
        return [""] * len(rows[start]), start
    if len(rows) > start + 1 and is_units_row(rows[start + 1], rows[start + 2 :]):
        notes.append(f"Line {sample[start + 1][0]} was skipped as units or a second header.")
        return rows[start], start + 2
    return rows[start], start + 1


def _even_rows(
    path: Path, rows: NumberedRows, headings: list[str], notes: list[str]
) -> NumberedRows:
    """Yield the data rows, each with one cell for every heading."""
    width = len(headings)
    needed = max((at + 1 for at, heading in enumerate(headings) if heading), default=width)
    skipped = []
    for line, row in rows:
        if len(row) != width:
            if row[0].startswith("# ") or (len(row) == 1 and row[0].startswith("#")):
                skipped.append(line)
                continue
            if len(row) < needed or any(map(str.strip, row[width:])):
                raise InputError(_uneven_message(path, line, len(row), needed))
            row = (row + [""] * width)[:width]
        if row[0].strip() == headings[0] and [tidy(cell) for cell in row] == headings:
            skipped.append(line)
        else:
            yield line, row
    if skipped:
        notes.append(
            f"Comments or repeats of the header were skipped: {len(skipped)} in all, "
            f"the first on line {skipped[0]}."
        )


def _uneven_message(path: Path, line: int, found: int, expected: int) -> str:
    advice = (
        "If it is cut off or is no part of the table, complete it or delete it."
        if found < expected
        else "Put quotes around a cell that holds the separator, or pass --separator."
    )
    cells = "1 cell" if found == 1 else f"{found} cells"
    return f"{path}, line {line}: the row has {cells}, but the table has {expected}. {advice}"


def _pack(path: Path, rows: NumberedRows) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the line numbers ``(rows,)`` and the columns."""
    numbers: list[int] = []
    batches = []
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines, cells = zip(*batch, strict=True)
        numbers += lines
        batches.append(np.array(cells, dtype=np.dtypes.StringDType()))
    if not batches:
        raise InputError(f"{path} has a header but no rows. If that is data, pass --no-header.")
    columns = zip(*(cells.T for cells in batches), strict=True)
    return np.array(numbers), [np.concatenate(parts) for parts in columns]

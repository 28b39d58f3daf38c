"""CSV files and their relatives, as a table of text."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from genens.datasets.dialect import Dialect, detect_dialect
from genens.datasets.grid import NumberedRows, table_of
from genens.datasets.opening import lines_of
from genens.datasets.table import FileOptions, TextTable
from genens.errors import InputError


def read_delimited(path: Path, text: str, options: FileOptions, notes: list[str]) -> TextTable:
    dialect = detect_dialect(lines_of(path, text), options.separator)
    rows = _filled_rows(path, lines_of(path, text), dialect)
    table = table_of(path, rows, options.header, notes, "line")
    # Semicolons are what spreadsheets write where 1.234 means more than a thousand.
    doubtful = dialect.separator == ";" and len(table.columns) > 1
    return replace(table, decimal=None) if doubtful else table


def _filled_rows(path: Path, lines: Iterator[str], dialect: Dialect) -> NumberedRows:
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

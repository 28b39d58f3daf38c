"""The file of rows to label: writing it, and finding its rows in the table again."""

import codecs
import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.cells import MISSING, readings
from genens.errors import InputError
from genens.files.arff.table import ArffTable
from genens.files.column import TextColumn
from genens.files.formats import read_table
from genens.files.paths import as_path
from genens.files.table import FileOptions, TextTable, listed, tidy
from genens.recipes.files import explaining_options
from genens.storage.spreadsheets import as_csv, unescaped

Source = TextTable | ArffTable

# Spreadsheets rewrite dates and times in too many ways to compare them.
_DATE_OR_TIME = re.compile(r"\d+[-/:]\d+|\d+\.\d+\.\d+|\d+[- ][^\W\d]{3,9}[- ]\d+")
# Spreadsheets keep 15 digits, and pad a longer whole number with zeros.
_RELATIVE_ERROR = Decimal("1e-14")
_ADVICE = "Use the table that the rows were suggested from, with its rows in the same order."


def blank_labels_file(table: Source, rows: np.ndarray, targets: list[str]) -> bytes:
    """Return CSV with the numbers of ``rows`` from 1, empty targets, and the rows' other cells."""
    cells = _cells(table, rows, targets)
    if isinstance(table, ArffTable) and sparse.issparse(table.cells):
        # A spreadsheet cannot show a whole vocabulary.
        cells = cells.loc[:, ~cells.isin(["0", "0.0"]).all()]
    front = pd.DataFrame(
        {_number_heading(table): table.row_numbers[rows], **dict.fromkeys(targets, "")}
    )
    content = as_csv(pd.concat([front, cells], axis=1))
    # Without the mark, Excel garbles UTF-8, and saves what is typed in another encoding.
    return content if content.isascii() else codecs.BOM_UTF8 + content


def read_labels_file(
    path: Path, table: Source, targets: list[str], notes: list[str]
) -> tuple[np.ndarray, TextTable]:
    """Return the positions in ``table`` of the file's rows, and the file's target columns."""
    with explaining_options("Those options apply only to DATA: save this file as CSV, in UTF-8."):
        file = read_table(as_path(path), FileOptions(header=True), [])
    file = replace(file, headings=[_heading(name, table) for name in file.headings])
    numbers, *answers = (_position(file, name) for name in (_number_heading(table), *targets))
    file = _without_remarks(file, [numbers, *answers])
    counted = _row_numbers(file, numbers, table)
    if len(file.names) > 1 + len(answers):
        rows = _checked_rows(file, counted, targets, table)
    else:
        rows = np.searchsorted(table.row_numbers, counted)
        if (rows != counted - 1).any() or (table.row_numbers[rows] != counted).any():
            raise InputError(
                f"{table.path} has empty rows, and {path} does not show whether its row numbers "
                "count them. Keep in it one of the table's other columns, to check the rows by."
            )
        notes.append(f"{path} holds only row numbers and labels, so its rows were not checked.")
    return rows, replace(file, headings=targets, columns=[file.columns[at] for at in answers])


def _heading(written: str, table: Source) -> str:
    return written if written in table.names else unescaped(written)


def _number_heading(table: Source) -> str:
    heading = "row"
    while table.matches(heading):
        heading = f"table_{heading}"
    return heading


def _cells(table: Source, rows: np.ndarray, targets: list[str]) -> pd.DataFrame:
    """Return as text the cells of ``rows`` outside the target columns."""
    kept = table.besides([at for name in targets for at in table.matches(name)])
    if isinstance(table, TextTable):
        return pd.DataFrame({table.names[at]: table.columns[at][rows].tolist() for at in kept})
    block = table.cells[rows]
    dense = block if isinstance(block, np.ndarray) else block.toarray()
    frame = replace(table, cells=dense, lines=table.lines[rows]).features(kept, [])
    return frame.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell))


def _position(file: TextTable, name: str) -> int:
    if len(found := file.matches(name)) != 1:
        raise InputError(
            f"{file.path} needs one column called {name!r}, as in the files that genens suggest "
            f"writes. Its columns are {listed(file.names)}."
        )
    return found[0]


def _without_remarks(file: TextTable, columns: list[int]) -> TextTable:
    """Drop the lines that are blank in all of ``columns``, such as a total under the table."""
    lines = zip(*(file.columns[at] for at in columns), strict=True)
    used = np.array([bool(tidy("".join(cells))) for cells in lines], dtype=bool)
    if not used.any():
        return file
    kept = [TextColumn.of(cells[used]) for cells in file.columns]
    return replace(file, columns=kept, lines=file.lines[used])


def _checked_rows(
    file: TextTable, counted: np.ndarray, targets: list[str], table: Source
) -> np.ndarray:
    """Return the positions of the rows numbered ``counted``, whose cells the file must repeat."""
    rows = np.searchsorted(table.row_numbers, counted)
    try:
        _check_cells(file, rows, _cells(table, rows, targets), table)
    except InputError as error:
        # The files of the first release do not count empty rows.
        if (rows == counted - 1).all() or counted.max() > len(table.lines):
            raise
        rows = counted - 1
        try:
            _check_cells(file, rows, _cells(table, rows, targets), table)
        except InputError:
            raise error from None
    return rows


def _row_numbers(file: TextTable, column: int, table: Source) -> np.ndarray:
    """Return the row numbers, under one decimal mark for all of them."""
    cells = [tidy(cell) for cell in file.columns[column]]
    numbers = np.array(
        [[float(readings(cell).get(mark, "nan")) for cell in cells] for mark in ".,"]
    )
    last = table.row_numbers[-1]
    valid = (numbers == numbers.round()) & (numbers >= 1) & (numbers <= last)
    if not valid.all(axis=1).any():
        at = int(valid[valid.sum(axis=1).argmax()].argmin())
        raise InputError(
            f"{file.place(at, column)}: {cells[at]!r} is no row of {table.path}, whose rows are 1 "
            f"to {last}. {_ADVICE}"
        )
    # If both fit, the larger counts: 1.000 is a thousand more often than it is one.
    return numbers[valid.all(axis=1)].max(axis=0).astype(int)


def _check_cells(file: TextTable, rows: np.ndarray, cells: pd.DataFrame, table: Source) -> None:
    source, own = table.path, {*table.names, _number_heading(table)}
    # A heading in another case counts, unless it is the exact name of another column.
    found = ((file.matches(name), name) for name in cells)
    shared = [
        (at[0], name)
        for at, name in found
        if len(at) == 1 and (file.names[at[0]] == name or file.names[at[0]] not in own)
    ]
    if not shared:
        raise InputError(f"{file.path} has none of the other columns of {source}. {_ADVICE}")
    for column, name in shared:
        for at, (copy, original) in enumerate(zip(file.columns[column], cells[name], strict=True)):
            if not _same_cell(copy, original):
                raise InputError(
                    f"{file.place(at, column)}: row {table.row_numbers[rows[at]]} holds "
                    f"{copy[:60]!r} here, but {original[:60]!r} in {source}. {_ADVICE} If a "
                    "spreadsheet changed the column, delete it from the labels file."
                )


def _same_cell(copy: str, original: str) -> bool:
    copy, original = (tidy(unescaped(cell)) for cell in (copy, original))
    if copy.casefold() == original.casefold() or {copy, original} <= MISSING:
        return True
    if not (numbers := readings(original).values()):
        return bool(_DATE_OR_TIME.match(original))
    return any(
        _rounds_to(Decimal(number), Decimal(shown))
        for number in numbers
        for shown in readings(copy).values()
    )


def _rounds_to(number: Decimal, shown: Decimal) -> bool:
    if not (number.is_finite() and shown.is_finite()):
        return number == shown
    half_a_digit = Decimal("0.5").scaleb(int(shown.as_tuple().exponent))
    return abs(number - shown) <= half_a_digit + _RELATIVE_ERROR * abs(number)

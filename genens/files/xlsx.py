"""One sheet of an Excel workbook, laid out as its CSV export would be, in typed columns."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import load_workbook
from openpyxl.cell.read_only import EMPTY_CELL

from genens.data.wording import TableNote, listed
from genens.errors import InputError, nearest
from genens.files.grid import Grid, NumberedRows
from genens.files.table import CELL_BYTES, FileOptions, TextTable, TypedColumn, spelling, tidy
from genens.files.text import check_size
from genens.notes import Note

# The value of each filled cell, by the number of its row and then of its column.
Rows = dict[int, dict[int, Any]]

_LAST_ROW = 1_048_576


def read_xlsx(path: Path, content: bytes, options: FileOptions, notes: list[Note]) -> TextTable:
    try:
        # openpyxl warns of styles and extensions that it would lose on saving.
        with warnings.catch_warnings(action="ignore"):
            with _open(content, data_only=True) as book:
                sheet = _chosen_sheet(path, book, options, notes)
                rows, valueless = _filled_cells(path, sheet)
            if valueless:
                with _open(content, data_only=False) as book:
                    _refuse_formulas(path, book[sheet.title], valueless)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise.
        raise InputError(
            f"{path} is a workbook, but damaged. Open it in a spreadsheet and save it again."
        ) from error
    used = sorted({column for row in rows.values() for column in row})
    check_size(path, CELL_BYTES * len(rows) * len(used))

    def cells(number: int) -> list[str]:
        return [spelling(rows[number].get(at, "")) for at in used] if number in rows else ["", ""]

    def grid() -> NumberedRows:
        return ((number, cells(number)) for number in range(1, max(rows, default=0) + 1))

    (table,) = Grid(path, grid, "row", notes).parts(options.remembered("header"))
    return _with_values(table, [rows[number] for number in table.lines])


def _open(content: bytes, data_only: bool) -> Any:
    book = load_workbook(BytesIO(content), read_only=True, data_only=data_only, keep_links=False)
    return closing(book)


def _chosen_sheet(path: Path, book: Any, options: FileOptions, notes: list[Note]) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if (name := options.remembered("sheet")) is not None:
        for title, sheet in sheets.items():
            if tidy(title).casefold() == tidy(name).casefold():
                return sheet
    if (name := options.sheet) is not None:
        hint = nearest(name, sheets) or f" Its sheets are {listed(list(sheets))}."
        raise InputError(f"{path} has no sheet {name!r}.{hint}")
    ranks = {title: _rank(path, sheet) for title, sheet in sheets.items()}
    best = max(ranks.values())
    chosen = [title for title in sheets if ranks[title] == best]
    if len(chosen) > 1 and any(best):
        raise InputError(
            f"{path} has the sheets {listed(chosen)}. Name one with --sheet, or save it as a file "
            f"of its own."
        )
    if others := [title for title in sheets if title != chosen[0] and any(ranks[title])]:
        notes.append(TableNote.SHEET_CHOSEN(sheet=chosen[0], others=listed(others)))
    return sheets[chosen[0]]


def _rank(path: Path, sheet: Any) -> tuple[bool, bool, bool]:
    """Return whether a sheet holds a table, whether it shows anything, and whether it is filled.

    A table has two rows of two cells. Less than that is taken for a title page or a remark.
    """
    filled = wide = 0
    for row in _rows(path, sheet):
        count = sum(_is_filled(cell.value) for cell in row)
        filled, wide = filled + count, wide + (count > 1)
        if wide > 1:
            break
    return wide > 1, filled > 0 and sheet.sheet_state == "visible", filled > 0


def _rows(path: Path, sheet: Any) -> Iterator[list[Any]]:
    """Yield the cells that the file holds, row by row."""
    # The size that a sheet claims is often wrong, and openpyxl would pad or cut it to that.
    sheet.reset_dimensions()
    size = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _LAST_ROW:
            raise ValueError(f"A sheet has no row {number}.")
        cells = [cell for cell in row if cell is not EMPTY_CELL]
        size += CELL_BYTES * len(row)
        size += sum(len(cell.value) for cell in cells if isinstance(cell.value, str))
        check_size(path, size)
        yield cells


def _filled_cells(path: Path, sheet: Any) -> tuple[Rows, set[tuple[int, int]]]:
    """Return the values, and the places of cells that are only styled or else are formulas."""
    rows: Rows = {}
    valueless = set()
    for cell in (cell for row in _rows(path, sheet) for cell in row):
        if _is_filled(cell.value):
            rows.setdefault(cell.row, {})[cell.column] = _clean(cell.value)
        elif cell.data_type == "n":
            valueless.add((cell.row, cell.column))
    return rows, valueless


def _refuse_formulas(path: Path, sheet: Any, valueless: set[tuple[int, int]]) -> None:
    for cell in (cell for row in _rows(path, sheet) for cell in row):
        if cell.data_type == "f" and (cell.row, cell.column) in valueless:
            raise InputError(
                f"{path}, cell {cell.coordinate}: the formula has never been calculated. Open the "
                f"workbook in a spreadsheet and save it again."
            )


def _with_values(table: TextTable, body: list[dict[int, Any]]) -> TextTable:
    filled = sorted({at for row in body for at in row})
    # The table may have lost empty columns, so the others are matched in their order.
    positions = [at for at, column in enumerate(table.columns) if not column.is_empty()]
    columns = list(table.columns)
    for position, at in zip(positions, filled, strict=True):
        columns[position] = TypedColumn(pd.Series([row.get(at) for row in body], dtype=object))
    # A workbook does not say in which country's way its text writes numbers.
    return replace(table, columns=columns, doubtful=",")


def _is_filled(value: object) -> bool:
    return bool(_clean(value).strip()) if isinstance(value, str) else value is not None


def _clean(value: Any) -> Any:
    """Remove carriage returns, which Excel stores as _x000D_."""
    return value.replace("_x000D_", "") if isinstance(value, str) else value

"""Text that a spreadsheet shows as it is, and does not run as a formula."""

import re

import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
# Numbers, and classes such as "+" and "--", compute nothing.
_HARMLESS = re.compile(r"[+-]+|[+-](\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def escaped(cell: object) -> object:
    """Put an apostrophe before text that looks like a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def spreadsheet_csv(frame: pd.DataFrame) -> bytes:
    """Return a table as CSV, with its text escaped."""
    guarded = frame.apply(lambda cells: cells.map(escaped) if cells.dtype.kind == "O" else cells)
    return guarded.to_csv(index=False, lineterminator="\r\n").encode()

"""From columns of text to columns of numbers or of clean text."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from genens.datasets.column import BREAK
from genens.datasets.numerals import BARE_NUMBER, CURRENCIES, MISSING, plain_number, readings
from genens.datasets.table import TextTable, listed
from genens.errors import InputError

# Beside numbers these mean "no value"; beside words they may well be categories.
_DASHES = frozenset({"-", "--", "–", "—", "."})
_LEADING_ZERO = re.compile(rf"{BREAK}0[0-9]+{BREAK}")
_FRACTION = re.compile(r"[.,][0-9]")
_EITHER_MARK = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_LARGEST_EXACT = 2**53
_SAMPLE_CELLS = 1000


class CellReader:
    """Gives the columns of one table their types. ``decimal`` is the user's mark, if given."""

    def __init__(self, table: TextTable, decimal: str | None) -> None:
        self._table = table
        self._decimal = decimal
        self._noted: dict[str, list[str]] = {}

    def frame(self, positions: Iterable[int], notes: list[str]) -> pd.DataFrame:
        columns = {self._table.names[position]: self._column(position) for position in positions}
        notes += [f"{what}: {listed(names)}." for what, names in self._noted.items()]
        return pd.DataFrame(columns)

    def _column(self, position: int) -> np.ndarray:
        column = self._table.columns[position]
        # Looking at every cell is slow, and needless in a column of bare numbers.
        if _holds_only_digits(column.text, ".,"):
            cells, text = column.tolist(), column.text
        else:
            cells = ["" if cell in MISSING else cell for cell in self._cells(position)]
            text = BREAK.join(cells)
        known = list(filter(None, cells))
        if not _FRACTION.search(text) and _LEADING_ZERO.search(BREAK + text + BREAK):
            return _spread(cells, {cell: cell for cell in known})
        numbers = self._plain_numbers(position, known, text)
        if numbers is None:
            return self._mixed_column(position, cells, known)
        return _numeric_column(cells, known, numbers, not column.has_floats and _is_whole(text))

    def _cells(self, position: int) -> list[str]:
        return list(map(str.strip, self._table.columns[position].tolist()))

    def _plain_numbers(self, position: int, known: list[str], text: str) -> np.ndarray | None:
        """Convert at once the usual column: digits with signs, exponents and one decimal mark."""
        mark = "," if "," in text else "."
        if not _holds_only_digits(text, mark):
            return None
        try:
            spelt = known if mark == "." else filter(None, text.replace(",", ".").split(BREAK))
            numbers = np.fromiter(map(float, spelt), float, len(known))
        except ValueError:
            return None
        certain = mark not in text or (mark == "." and self._table.columns[position].has_floats)
        return numbers if certain or self._mark(position, known) == mark else None

    def _mixed_column(self, position: int, cells: list[str], known: list[str]) -> np.ndarray:
        """Read each distinct cell on its own: words, dressed numbers or both."""
        distinct = dict.fromkeys(known)
        has_floats = self._table.columns[position].has_floats
        floats = set(filter(BARE_NUMBER.fullmatch, distinct if has_floats else ()))
        options = {
            cell: {".": cell} if cell in floats else self._readings(cell) for cell in distinct
        }
        words = {cell: unicodedata.normalize("NFC", cell) for cell in options if not options[cell]}
        stray = sum(map((words.keys() - _DASHES).__contains__, known))
        currencies = set(CURRENCIES) & set("".join(cell for cell in options if options[cell]))
        if len(words) == len(options) or 2 * stray > len(known) or len(currencies) > 1:
            return _spread(cells, {cell: words.get(cell, cell) for cell in options})
        mark = self._mark(position, [cell for cell in distinct if cell not in floats])
        plain = {
            cell: found.get(mark) or next(iter(found.values()))
            for cell, found in options.items()
            if found
        }
        if any(cell.endswith("%") for cell in plain):
            self._note("Percentages were read as fractions in", position)
        if words.keys() & _DASHES:
            self._note("A dash or a lone point was read as missing in", position)
        if stray:
            return _spread(cells, plain | {cell: words[cell] for cell in words.keys() - _DASHES})
        cells = [plain.get(cell, "") for cell in cells]
        known = list(filter(None, cells))
        return _numeric_column(cells, known, np.array(known, float), _is_whole("".join(known)))

    def _readings(self, cell: str) -> dict[str, str]:
        if self._decimal is None:
            return readings(cell)
        number = plain_number(cell, self._decimal)
        return {} if number is None else {self._decimal: number}

    def _mark(self, position: int, known: list[str]) -> str:
        """Return a column's decimal mark, from its own numbers or else from the other columns."""
        if self._decimal:
            return self._decimal
        mark = _shown_mark(known)
        if mark is None:
            doubtful = next((cell for cell in known if len(set(readings(cell).values())) > 1), None)
            if doubtful is None:
                return "."
            mark = self._mark_elsewhere or (None if "," in doubtful else self._table.decimal)
            if mark is None:
                row = self._cells(position).index(doubtful)
                raise InputError(
                    f"{self._table.place(row, position)}: {doubtful!r} may be a fraction or "
                    f"thousands. Name the decimal mark with --decimal . or --decimal ,"
                )
            if mark not in doubtful:
                self._note("Digits were read as grouped in thousands in", position)
        if mark == ",":
            self._note("The comma was read as the decimal mark in", position)
        return mark

    @cached_property
    def _mark_elsewhere(self) -> str | None:
        samples = (each.head(_SAMPLE_CELLS) for each in self._table.columns if not each.has_floats)
        marks = {_shown_mark(map(str.strip, sample)) for sample in samples} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _note(self, what: str, position: int) -> None:
        names = self._noted.setdefault(what, [])
        if self._table.names[position] not in names[-1:]:
            names.append(self._table.names[position])


def _holds_only_digits(text: str, marks: str) -> bool:
    return not text.encode().translate(None, f"0123456789eE+-{BREAK}{marks}".encode())


def _is_whole(text: str) -> bool:
    return not any(sign in text for sign in ".,eEiI")


def _shown_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the first number that can be read in one way only."""
    for cell in cells:
        marked = ("." in cell or "," in cell) and not _EITHER_MARK.fullmatch(cell)
        if marked and len(found := readings(cell)) == 1:
            return next(iter(found))
    return None


def _numeric_column(
    cells: list[str], known: list[str], numbers: np.ndarray, whole: bool
) -> np.ndarray:
    """Place ``numbers``, the values of the ``known`` cells, among the empty ones."""
    if whole and (np.abs(numbers) >= _LARGEST_EXACT).any():
        return _spread(cells, {cell: cell for cell in known})
    if len(known) == len(cells):
        return numbers.astype(np.int64) if whole else numbers
    column = np.full(len(cells), np.nan)
    column[np.fromiter(map(bool, cells), bool, len(cells))] = numbers
    return column


def _spread(cells: list[str], meanings: dict[str, str]) -> np.ndarray:
    """Return a column of text, missing wherever a cell has no meaning."""
    return np.array([meanings.get(cell, np.nan) for cell in cells], dtype=object)

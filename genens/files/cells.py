"""From columns of text to columns of numbers or of clean text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from genens.data import cells as quantities
from genens.data.cells import (
    BARE_NUMBER,
    CURRENCIES,
    DASHES,
    LARGEST_EXACT,
    MISSING,
    readings,
    shown_mark,
    without_unit,
)
from genens.errors import InputError
from genens.files.column import BREAK, TextColumn, TypedColumn
from genens.files.notation import Notation
from genens.files.table import TextTable, listed

LEADING_ZERO = re.compile(rf"{BREAK}0[0-9]+{BREAK}")
FRACTION = re.compile(r"[.,][0-9]")
_REAL_KINDS = ("floating", "mixed-integer-float", "decimal")
SAMPLE_CELLS = 1000


class CellReader:
    """The converter of one table's columns. ``decimal`` is the user's decimal mark, if given.

    A column is read as ``known`` says, by position, or else as its cells suggest. ``notations``
    then holds what was found, by name.
    """

    def __init__(
        self, table: TextTable, decimal: str | None, known: Mapping[int, Notation]
    ) -> None:
        self._table = table
        self._decimal = decimal
        self._known = known
        self._noted: dict[str, list[str]] = {}
        self._strays: list[str] = []
        self._found: dict[int, Notation] = {}
        self._marks: dict[int, str] = {}

    def frame(self, positions: Iterable[int], notes: list[str]) -> pd.DataFrame:
        columns = {self._table.names[position]: self._column(position) for position in positions}
        notes += [f"{what}: {listed(names)}." for what, names in self._noted.items()]
        notes += self._strays
        return pd.DataFrame(columns)

    @property
    def notations(self) -> dict[str, Notation]:
        marks: set[str | None] = set(self._marks.values()) or {self._table.decimal}
        usual = self._decimal or (marks.pop() if len(marks) == 1 else None)
        return {
            self._table.names[at]: replace(found, decimal=self._marks.get(at, usual))
            for at, found in self._found.items()
        }

    def _column(self, position: int) -> np.ndarray | pd.Series:
        column, known = self._table.columns[position], self._known.get(position)
        self._found[position] = known or Notation("numbers", unit="")
        if isinstance(column, TypedColumn) and is_stored_number(column):
            stored = column.values.to_numpy(np.float64, na_value=np.nan)
            return _whole(column, stored) if column.kind == "integer" else stored
        if isinstance(column, TypedColumn) and column.kind == "timedelta":
            # As text, those under a day would look like times of day.
            return column.values
        # Looking at every cell is slow, and needless in a column of bare numbers.
        if not column.holds_only_digits(".,"):
            column = self._without_missing(position, column)
        if known.kind == "text" if known else _has_leading_zeros(column):
            return self._text(position, column)
        if known and known.kind == "mixed" and _has_leading_zeros(column):
            return _spread(column, {})
        has_floats = _has_floats(self._table.columns[position])
        numbers = None if has_floats else self._plain_numbers(position, column)
        if numbers is None:
            return self._mixed_column(position, column, has_floats, known)
        return _typed(column, numbers)

    def _without_missing(self, position: int, column: TextColumn) -> TextColumn:
        cells = list(map(str.strip, column))
        if position not in self._known and (kept := _codes_like_na(cells)):
            self._found[position] = Notation(kept=kept)
            self._note(f"{listed(list(kept))} was read as a code like the others in", position)
        missing = MISSING.difference(self._found[position].kept)
        return TextColumn.of(["" if cell in missing else cell for cell in cells])

    def _text(self, position: int, column: TextColumn) -> np.ndarray:
        self._found[position] = Notation("text", kept=self._found[position].kept)
        if position not in self._known and not self._found[position].kept:
            written = BREAK + self._table.columns[position].text + BREAK
            if f"{BREAK}NA{BREAK}" in written:
                self._note("'NA' was read as missing in", position)
        return _spread(column, {cell: unicodedata.normalize("NFC", cell) for cell in set(column)})

    def _plain_numbers(self, position: int, column: TextColumn) -> np.ndarray | None:
        """Convert at once the usual column: digits with signs, exponents and one decimal mark."""
        mark = "," if "," in column.text else "."
        if mark == "," and "." in column.text:
            return None
        numbers = TextColumn(column.text.replace(",", ".")).floats()
        if numbers is None or mark not in column.text:
            return numbers
        return numbers if self._mark(position, column) == mark else None

    def _mixed_column(
        self, position: int, column: TextColumn, has_floats: bool, known: Notation | None
    ) -> np.ndarray:
        """Read each distinct cell on its own: words, dressed numbers or both."""
        distinct = Counter(filter(None, column))
        kind, unit = (known.kind, known.unit) if known else (None, None)
        if not known and not quantities.may_be_numbers(distinct):
            return self._text(position, column)
        if unit is None and kind != "mixed":
            unit = quantities.common_unit(distinct)
            if unit is None and not known:
                return self._text(position, column)
        unit = unit or ""
        floats = set(filter(BARE_NUMBER.fullmatch, distinct if has_floats else ()))
        marks = self._decimal or ".,"
        options = {
            cell: {".": cell} if cell in floats else readings(without_unit(cell, unit), marks)
            for cell in distinct
        }
        words = [cell for cell in options if not options[cell] and cell not in DASHES]
        currencies = set(CURRENCIES) & set("".join(cell for cell in options if options[cell]))
        n_words, n_filled = sum(map(distinct.__getitem__, words)), distinct.total()
        if totals := self._table.totals:
            n_words, n_filled = totals.words[position], totals.filled[position]
        few_numbers = 2 * n_words > n_filled
        if len(currencies) > 1 or (
            kind != "numbers" and (few_numbers or not any(options.values()))
        ):
            return self._text(position, column)
        mark = self._mark(position, [cell for cell in distinct if cell not in floats], unit)
        plain = {
            cell: found.get(mark) or next(iter(found.values()))
            for cell, found in options.items()
            if found
        }
        values = {cell: float(number) for cell, number in plain.items()}
        filled = {cell: count for cell, count in distinct.items() if cell not in DASHES}
        if words and not known and not quantities.words_are_strays(values, filled):
            return self._mixed_column(position, column, has_floats, Notation("mixed"))
        if kind != "mixed":
            self._check_numbers(position, values, words, n_words, unit)
        if any(cell.endswith("%") for cell in plain):
            self._note("Percentages were read as fractions in", position)
        if distinct.keys() & DASHES:
            self._note("A dash or a lone point was read as missing in", position)
        self._found[position] = Notation(kind or "numbers", unit=unit)
        if words and kind == "mixed":
            respelt = {cell: unicodedata.normalize("NFC", cell) for cell in words}
            return _spread(column, respelt | plain | dict.fromkeys(DASHES, ""))
        column = TextColumn.of(plain.get(cell, "") for cell in column)
        numbers = np.array([float(cell or "nan") for cell in column])
        return numbers if has_floats else _typed(column, numbers)

    def _check_numbers(
        self, position: int, values: dict[str, float], words: list[str], count: int, unit: str
    ) -> None:
        """Refuse what cannot be one column of numbers, and note its unit and its words."""
        if mix := quantities.percent_mix(values):
            raise InputError(f"{self._place(position, mix[0])}: {mix[1]}")
        if unit and unit not in CURRENCIES:
            self._note(f"Numbers were read without their unit, {unit}, in", position)
        if not words:
            return
        first = words[0]
        what = f"number in {unit}" if unit else "number"
        fault = f"{self._place(position, first)}: {first[:60]!r} is no {what}"
        if not values and quantities.are_all_words(words):
            raise InputError(
                f"{fault}, nor is any other cell. Check that it is the right column, written as "
                "the model expects."
            )
        more = f", like {count - 1:,} more of its cells" if count > 1 else ""
        self._strays.append(f"{fault}, and was read as missing{more}.")

    def _place(self, position: int, cell: str) -> str:
        row = list(map(str.strip, self._table.columns[position])).index(cell)
        return self._table.place(row, position)

    def _mark(self, position: int, cells: Iterable[str], unit: str = "") -> str:
        """Return a column's decimal mark: by its numbers, the training file or other columns."""
        if self._decimal:
            return self._decimal
        mark = shown_mark(without_unit(cell, unit) for cell in cells)
        if mark is None:
            doubtful = next(
                (cell for cell in cells if _is_doubtful(without_unit(cell, unit))), None
            )
            if doubtful is None:
                return "."
            mark = self._mark_at_fit(position) or self._mark_elsewhere
            mark = mark or (None if "," in doubtful else self._table.decimal)
            if mark is None:
                raise InputError(
                    f"{self._place(position, doubtful)}: {doubtful!r} may be a fraction or "
                    f"thousands. Name the decimal mark with --decimal . or --decimal ,"
                )
            if mark not in doubtful:
                self._note("Digits were read as grouped in thousands in", position)
        if mark == ",":
            self._note("The comma was read as the decimal mark in", position)
        self._marks[position] = mark
        return mark

    def _mark_at_fit(self, position: int) -> str | None:
        """Return the training file's mark, unless a column shows that this file has another."""
        at_fit = {at: known.decimal for at, known in self._known.items() if known.decimal}
        if position in at_fit and all(
            at_fit.get(at, mark) == mark for at, mark in self._shown_marks.items()
        ):
            return at_fit[position]
        return None

    @cached_property
    def _shown_marks(self) -> dict[int, str]:
        return totals.shown_marks if (totals := self._table.totals) else shown_marks(self._table)

    @property
    def _mark_elsewhere(self) -> str | None:
        marks = set(self._shown_marks.values())
        return marks.pop() if len(marks) == 1 else None

    def _note(self, what: str, position: int) -> None:
        names = self._noted.setdefault(what, [])
        if self._table.names[position] not in names[-1:]:
            names.append(self._table.names[position])


def shown_marks(table: TextTable) -> dict[int, str]:
    """Return the decimal marks that the first rows show, by column."""
    marks = {
        at: shown_mark(map(str.strip, islice(each, SAMPLE_CELLS)))
        for at, each in enumerate(table.columns)
        if not _has_floats(each)
    }
    return {at: mark for at, mark in marks.items() if mark}


def is_stored_number(column: TextColumn) -> bool:
    return isinstance(column, TypedColumn) and column.kind in ("integer", *_REAL_KINDS)


def _is_doubtful(cell: str) -> bool:
    return len(set(readings(cell).values())) > 1


def _has_leading_zeros(column: TextColumn) -> bool:
    padded = BREAK + column.text + BREAK
    return not FRACTION.search(padded) and bool(LEADING_ZERO.search(padded))


def _codes_like_na(cells: list[str]) -> tuple[str, ...]:
    """Return NA if it stands among codes of its own form, as North America or sodium does."""
    counts = Counter(cells)
    others = counts.keys() - MISSING
    for na, form in (("NA", str.isupper), ("Na", str.istitle), ("na", str.islower)):
        if na not in counts:
            continue
        codes = [cell for cell in others if len(cell) <= 5 and cell.isalpha() and form(cell)]
        most = sum(map(counts.__getitem__, codes)) >= 0.9 * sum(map(counts.__getitem__, others))
        answers = {cell.casefold() for cell in codes} <= {"yes", "no"}
        if most and not answers and 2 in map(len, codes):
            return (na,)
    return ()


def _has_floats(column: TextColumn) -> bool:
    """Whether the file stored fractions as numbers, so that their point is a decimal one."""
    return isinstance(column, TypedColumn) and (
        column.kind in _REAL_KINDS
        or ("mixed" in column.kind and any(isinstance(value, float) for value in column.values))
    )


def _typed(column: TextColumn, numbers: np.ndarray) -> np.ndarray:
    return numbers if any(sign in column.text for sign in ".,eEiI") else _whole(column, numbers)


def _whole(column: TextColumn, numbers: np.ndarray) -> np.ndarray:
    """Return whole numbers as integers, as floats if some are missing, or as text if too large."""
    if (np.abs(numbers) >= LARGEST_EXACT).any():
        return _spread(column, {})
    return numbers if np.isnan(numbers).any() else numbers.astype(np.int64)


def _spread(column: TextColumn, respelt: dict[str, str]) -> np.ndarray:
    """Return a column of text, with NaN for empty cells. Equal cells share one string."""
    texts = {cell: respelt.get(cell, cell) or np.nan for cell in set(column)}
    return np.array(list(map(texts.__getitem__, column)), dtype=object)

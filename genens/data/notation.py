"""The cells of a column, from a file or a frame, and the notation by which they are read.

Every container gives ``RawCells``. A ``Notation`` is inferred from them once, is stored in the
model's ``Column``, and reads the cells of every later table.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import compress
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from pandas.api import types

from genens.data import cells as rules
from genens.data.cells import BREAK, DASHES, MISSING, TextColumn, spellings_of
from genens.data.dates import holds_durations
from genens.data.hashes import Lookup
from genens.data.parts import judge, row_name
from genens.data.wording import TableNote
from genens.errors import InputError
from genens.notes import Note
from genens.stored import stored_dataclass

Key = TypeVar("Key")
# How the cells of a declared kind of column are read.
Reads = Literal["numbers", "text"]

_MARKS = ".,"
_STORED_NUMBERS = ("integer", "integer-na", "floating", "mixed-integer-float", "decimal")
_LEADING_ZERO = re.compile(f"{BREAK}0[0-9]+{BREAK}")
_COMMA_IN_NUMBER = re.compile(",[0-9]")
_LEAST_CODE = 10**15
_MISSING_WORDS = tuple(sorted(rules.MISSING_WORDS))


@dataclass(frozen=True, eq=False)
class _Bare:
    """Numbers that are just digits, signs, exponents and one decimal ``mark``, or none."""

    cells: TextColumn
    mark: str
    values: np.ndarray


@dataclass(eq=False)
class RawCells:
    """One column as its container holds it: text as written, or stored values.

    ``decimal`` is the mark that the user named. ``locate`` gives a row's place in its file.
    """

    name: str
    given: pd.Series | TextColumn
    decimal: str | None = None
    locate: Callable[[int], str] | None = None
    _readings: dict[str, np.ndarray] = field(default_factory=dict)

    def place(self, row: int) -> str:
        return self.locate(row) if self.locate else f"X, row {row_name(row)}, column {self.name!r}"

    @cached_property
    def series(self) -> pd.Series:
        given = self.given
        return given if isinstance(given, pd.Series) else pd.Series(given.tolist(), dtype=object)

    @cached_property
    def type(self) -> str:
        """What pandas infers the values to be, such as "string" or "mixed"; or else "lists"."""
        found = types.infer_dtype(self.given) if isinstance(self.given, pd.Series) else "string"
        return "lists" if found.startswith("mixed") and rules.holds_lists(self.series) else found

    @cached_property
    def multiplied(self) -> "RawCells":
        """The column with each 1.2k as 1.2e3."""
        given = self.series.astype(object).map(rules.multiplied)
        return replace(self, given=given, _readings={})

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's position among the spellings. The last of them is "", for missing values."""
        given = self.given
        values = given if isinstance(given, pd.Series) else np.array(given.tolist(), dtype=object)
        position, spellings = spellings_of(values)
        return position, [*spellings, ""]

    def spelling(self, row: int) -> str:
        if isinstance(self.given, TextColumn):
            return self.given.text.split(BREAK, row + 1)[row].strip()
        return self.distinct[1][self.distinct[0][row]]

    def counts(self) -> Counter[str]:
        position, spellings = self.distinct
        counts: Counter[str] = Counter()
        for cell, count in zip(spellings, np.bincount(position + 1)[1:].tolist(), strict=False):
            counts[cell] += count
        return counts

    @cached_property
    def stored_numbers(self) -> np.ndarray | None:
        """The floats, if the container stored every cell as a number or as a duration."""
        if not isinstance(given := self.given, pd.Series):
            return None
        if types.is_complex_dtype(given):
            raise InputError(f"Complex data not supported, as in column {self.name!r}.")
        if types.is_numeric_dtype(given) or self.type in _STORED_NUMBERS:
            return given.to_numpy(np.float64, na_value=np.nan)
        if given.dtype.kind == "m" or self.type == "timedelta":
            seconds = (given if given.dtype.kind == "m" else pd.to_timedelta(given)).dt
            return seconds.total_seconds().to_numpy(np.float64, na_value=np.nan)
        return None

    @cached_property
    def bare(self) -> _Bare | None:
        """The usual column of numbers in text, which is converted at once."""
        if self.type != "string":
            return None
        given = self.given
        cells = given if isinstance(given, TextColumn) else TextColumn.of(self.distinct[1])
        if not cells.holds_only_digits(_MARKS):
            cells = TextColumn.of(["" if one in MISSING else one for one in map(str.strip, cells)])
        marks = [mark for mark in _MARKS if mark in cells.text]
        # Commas that only end their cells, as in "1,", are no decimal marks.
        if marks == [","] and self.decimal != "," and not _COMMA_IN_NUMBER.search(cells.text):
            return None
        values = TextColumn(cells.text.replace(",", ".")).floats() if len(marks) < 2 else None
        if values is None:
            return None
        if not isinstance(given, TextColumn):
            values = values[self.distinct[0]]
        return _Bare(cells, "".join(marks), values)

    @cached_property
    def named_mark(self) -> str | None:
        """The user's mark, unless most of the column's numbers can only have the other."""
        if not self.decimal or not self.bare or self.bare.mark in ("", self.decimal):
            return self.decimal
        unread = np.isnan(self.readings("")[_MARKS.index(self.decimal)])[self.distinct[0]]
        is_filled = ~np.isnan(self.bare.values)
        return None if unread[is_filled].mean() > 0.5 else self.decimal

    def readings(self, unit: str) -> np.ndarray:
        """Return ``(2, spellings)``: the values with a point and with a comma as the mark."""
        if unit not in self._readings:
            # The point of a stored fraction is a decimal one, whatever the text beside it uses.
            others = () if self.type == "string" else self.series.dropna().unique()
            exact = {
                rules.spelt(one): (float(one),) * 2
                for one in others
                if isinstance(one, float | np.floating | Decimal)
            }
            pairs = [exact.get(one) or rules.values_of(one, unit) for one in self.distinct[1]]
            self._readings[unit] = np.array(pairs).T
        return self._readings[unit]


@stored_dataclass("notation", eq=True)
class Notation:
    """How a column writes its cells."""

    # Whether it holds numbers, among which any word is missing. Otherwise every cell is text.
    numbers: bool = False
    # The mark for a number such as 1,234, which can be read in two ways. None refuses it.
    decimal: str | None = None
    unit: str = ""
    # Those that stood among the numbers at the fit.
    words: tuple[str, ...] = ()
    # Cells such as NA that are text here, and not missing.
    kept: tuple[str, ...] = ()
    # Whether k, M and bn after a number multiply it.
    multipliers: bool = False
    # For `columns_`, on numbers that were just inferred.
    note: Note | None = field(default=None, compare=False, metadata={"saved": False})
    # Whether some of the `words` looked like numbers before they were hashed.
    hides_numbers: bool = False

    @classmethod
    def of(cls, cells: RawCells, reads: Reads | None = None) -> "Notation":
        """Infer the notation of one column. Its mark is None unless its own cells show one."""
        if cells.type == "lists" and reads != "numbers":
            return cls()
        own = _may_have_multipliers(cells, reads) and cls._of(cells.multiplied, reads)
        return replace(own, multipliers=True) if own and own.numbers else cls._of(cells, reads)

    @classmethod
    def _of(cls, cells: RawCells, reads: Reads | None) -> "Notation":
        if reads != "numbers" and cells.type == "categorical":
            return cls(kept=("?", *_MISSING_WORDS))
        if reads == "text":
            return cls(kept=_MISSING_WORDS)
        if reads is None and cells.type == "empty":
            return cls(numbers=True)
        is_bare = cells.bare is not None
        if reads == "numbers" and (is_bare or not holds_durations(cells.series)):
            has_text = not is_bare and cells.stored_numbers is None
            unit = rules.common_unit(_filled_counts(cells)) if has_text else ""
        else:
            unit = _unit_if_numbers(cells)
            # 17.jpg is no amount.
            if unit is None or f".{unit.lower()}" in rules.IMAGE_SUFFIXES:
                is_text = cells.type == "string"
                return cls(kept=rules.codes_like_na(cells.counts()) if is_text else ())
        found = cls(True, unit=unit or "")
        found = replace(found, decimal=found.shown_mark(cells))
        rows = np.flatnonzero(replace(found, decimal=found.decimal or ".").parse(cells)[1])
        if not len(rows):
            return replace(found, note=TableNote.NUMBERS())
        first = f"{cells.spelling(rows[0])[:60]!r} in row {rows[0]} (counting from 0)"
        wording = TableNote.NUMBERS_BUT_SOME if len(rows) > 1 else TableNote.NUMBERS_BUT_ONE
        words = tuple(sorted(_spellings_in(cells, rows)))
        return replace(found, words=words, note=wording(first=first, n=len(rows)))

    def shown_mark(self, cells: RawCells) -> str | None:
        """Return the user's mark, or that of the first number which can be read in one way only."""
        if not self.numbers or cells.stored_numbers is not None:
            return None
        if (cells := self._plain(cells)).named_mark:
            return cells.named_mark
        if bare := self._bare(cells):
            return rules.shown_mark(bare.cells) if bare.mark else None
        fits = ~np.isnan(self._readings(cells))
        telling = np.flatnonzero(fits[0] != fits[1])
        return _MARKS[int(fits[1, telling[0]])] if len(telling) else None

    def _plain(self, cells: RawCells) -> RawCells:
        return cells.multiplied if self.multipliers and cells.stored_numbers is None else cells

    def _bare(self, cells: RawCells) -> _Bare | None:
        return None if self.hides_numbers or any(map(rules.is_number, self.words)) else cells.bare

    def _readings(self, cells: RawCells) -> np.ndarray:
        """Return the readings, in which a word of the fit stays one: 1.5 under --decimal , does."""
        words, readings = Lookup.of(self.words), cells.readings(self.unit)
        return np.where([words[one] for one in cells.distinct[1]], np.nan, readings)

    def parse(self, cells: RawCells) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells as floats, and which of them hold a word."""
        bare = self._bare(cells := self._plain(cells))
        fitting = bare.values if bare and bare.mark in ("", self.decimal) else cells.stored_numbers
        if fitting is not None:
            return fitting, np.zeros(len(fitting), dtype=bool)
        (position, spellings), readings = cells.distinct, self._readings(cells)
        own, other = readings[::-1] if self.decimal == "," else readings
        if self.decimal is None and (doubtful := ((own < other) | (own > other))[position]).any():
            row = int(doubtful.argmax())
            raise InputError(
                f"{cells.place(row)}: {cells.spelling(row)!r} may be a fraction or thousands. Name "
                "the decimal mark with --decimal . or --decimal ,"
            )
        values = own if cells.named_mark else np.where(np.isnan(own), other, own)
        is_word = np.isnan(values)
        is_word[is_word] = [not rules.is_no_number(spellings[at]) for at in np.flatnonzero(is_word)]
        return values[position], is_word[position]

    def floats(self, cells: RawCells) -> np.ndarray:
        """Return the numbers, with NaN for words. Report those, and refuse what cannot be right."""
        values, is_word = self.parse(cells)
        if cells.stored_numbers is not None:
            return values
        _check_percentages(cells, values)
        rows, fault = np.flatnonzero(is_word), ""
        words = _spellings_in(cells, rows) if len(rows) else set()
        if words:
            what = f"number in {self.unit}" if self.unit else "number"
            fault = f"{cells.place(rows[0])}: {cells.spelling(rows[0])[:60]!r} is no {what}"
        # In Python, columns_ has told of the words of the fit.
        known = Lookup.of(() if cells.locate else self.words)
        news = sum(not known[word] for word in words)
        counts = {"news": news, "count": len(rows), "numbers": np.sum(~np.isnan(values))}
        judge(cells.name, "words", _about_words, fault=fault, words=words, **counts)
        return values

    def text(self, cells: RawCells) -> pd.Series:
        """Return text without its surrounding blanks, and NaN where it is missing."""
        (position, spellings), missing = cells.distinct, MISSING.difference(self.kept)
        texts = np.array([np.nan if one in missing else one for one in spellings], dtype=object)
        return pd.Series(texts[position], dtype=object, name=cells.name)

    def values(self, cells: RawCells) -> pd.Series:
        """Return the ``text``, unless the container stored values of another type."""
        is_text = cells.type in ("string", "mixed", "mixed-integer", "lists")
        return self.text(cells) if is_text else cells.series.rename(cells.name)

    def read(self, cells: RawCells) -> Any:
        """Return a file's column as a DataFrame holds it: as numbers, or else as text."""
        if not self.numbers:
            has_dicts = cells.type == "mixed" and not all(map(types.is_hashable, cells.series))
            if has_dicts or cells.type in ("categorical", "timedelta", "lists"):
                return cells.series.array
            if cells.type == "period":
                cells = RawCells(cells.name, cells.series.dt.start_time)
            return self.text(cells).to_numpy()
        values = self.floats(cells)
        if cells.stored_numbers is not None:
            is_whole = cells.type == "integer"
        elif cells.bare and cells.bare.mark in ("", self.decimal):
            is_whole = not any(sign in cells.bare.cells.text for sign in ".,eE")
        else:
            is_whole = np.array_equal(values, values.round(), equal_nan=True)
            is_whole = is_whole and not (np.abs(values) >= rules.LARGEST_EXACT).any()
        if is_whole and (np.abs(values) >= rules.LARGEST_EXACT).any():
            return self.text(cells).to_numpy()  # A float would lose their last digits.
        return values.astype(np.int64) if is_whole and not np.isnan(values).any() else values

    def remarks(self, cells: RawCells) -> list[TableNote]:
        """Return what reading these numbers decides, which the user may want to know."""
        if not self.numbers or cells.stored_numbers is not None:
            return []
        if (bare := self._bare(cells := self._plain(cells))) and bare.mark in ("", self.decimal):
            return [TableNote.DECIMAL_COMMA] if bare.mark == "," and not cells.named_mark else []
        readings, spellings = self._readings(cells), cells.distinct[1]
        own, other = readings[::-1] if self.decimal == "," else readings
        is_marked = not np.array_equal(own, other, equal_nan=True)
        found = {
            TableNote.DECIMAL_COMMA: self.decimal == "," and is_marked and not cells.named_mark,
            TableNote.THOUSANDS: (np.abs(own) > np.abs(other)).any(),
            TableNote.UNIT_REMOVED: self.unit not in rules.CURRENCIES,
            TableNote.PERCENTAGES: any(
                map(rules.is_percentage, compress(spellings, ~np.isnan(own)))
            ),
            TableNote.DASHES: not DASHES.isdisjoint(spellings),
        }
        return [remark for remark, holds in found.items() if holds]


class ReadFrame(pd.DataFrame):
    """Columns that their ``notations`` have read, by name. ``fit`` infers those no second time."""

    _metadata = ["notations"]  # noqa: RUF012 (pandas' own declaration)
    notations: Mapping[str, Notation]


def infer_notations(
    columns: list[RawCells], reads: Mapping[str, Reads | None], usual: str | None = "."
) -> dict[str, Notation]:
    """Return the notation of each column of a table, by name."""
    found = {cells.name: Notation.of(cells, reads.get(cells.name)) for cells in columns}
    return with_marks(found, {name: own.decimal for name, own in found.items()}, usual)


def with_marks(
    notations: Mapping[Key, Notation], shown: Mapping[Key, str | None], usual: str | None = "."
) -> dict[Key, Notation]:
    """Settle the decimal marks for a table whose columns have ``shown`` some.

    A column that shows none keeps that of the fit, unless another column shows that this table is
    written differently. Then it follows the others, or else the ``usual`` mark of its container.
    """
    shown = {key: mark for key, mark in shown.items() if mark}
    is_alike = all(notations[key].decimal in (None, mark) for key, mark in shown.items())
    elsewhere = next(iter(shown.values())) if len(set(shown.values())) == 1 else usual
    settled = dict(notations)
    for key, own in notations.items():
        mark = shown.get(key) or (own.decimal if is_alike else None) or elsewhere
        if own.numbers and mark != own.decimal:
            settled[key] = replace(own, decimal=mark)
    return settled


def numbers_in(name: str, values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return a column that must hold numbers as floats, and which of its cells hold a word."""
    cells = RawCells(name, values)
    numbers, is_word = infer_notations([cells], {name: "numbers"})[name].parse(cells)
    _check_percentages(cells, numbers)
    return numbers, is_word


def mixes_units(cells: RawCells) -> bool:
    is_plain = cells.stored_numbers is not None or cells.bare is not None
    cells = cells.multiplied if _may_have_multipliers(cells, "numbers") else cells
    return not is_plain and rules.common_unit(_filled_counts(cells)) is None


def _may_have_multipliers(cells: RawCells, reads: Reads | None) -> bool:
    is_text = cells.type in ("string", "mixed", "mixed-integer") and not cells.bare
    return reads != "text" and is_text and rules.has_multipliers(cells.distinct[1])


def _unit_if_numbers(cells: RawCells) -> str | None:
    """Return the unit of a column of quantities, which may be ""; None for any other column."""
    if cells.type == "timedelta" or (cells.type != "string" and cells.series.dtype.kind in "bmM"):
        return None
    if (values := cells.stored_numbers) is not None:
        are_long = np.abs(values[~np.isnan(values)]) >= _LEAST_CODE
        return None if cells.type == "integer" and 2 * are_long.sum() >= len(are_long) > 0 else ""
    if bare := cells.bare:
        is_padded = not bare.mark and _LEADING_ZERO.search(BREAK + bare.cells.text + BREAK)
        may_be_codes = is_padded or (np.abs(bare.values) >= _LEAST_CODE).any()
        return None if may_be_codes and rules.are_codes(_filled_counts(cells)) else ""
    counts = _filled_counts(cells)
    if not rules.may_be_numbers(counts) or rules.are_codes(counts):
        return None
    if (unit := rules.common_unit(counts)) is None:
        return None
    point, comma = cells.readings(unit)
    by_mark = {None: np.where(np.isnan(point), comma, point), ".": point, ",": comma}
    pairs = zip(cells.distinct[1], by_mark[cells.named_mark].tolist(), strict=True)
    numbers = {cell: value for cell, value in pairs if not np.isnan(value)}
    is_all = numbers.keys() >= counts.keys()
    return unit if is_all or rules.words_are_strays(numbers, counts) else None


def _filled_counts(cells: RawCells) -> dict[str, int]:
    return {cell: count for cell, count in cells.counts().items() if not rules.is_no_number(cell)}


def _spellings_in(cells: RawCells, rows: np.ndarray) -> set[str]:
    position, spellings = cells.distinct
    return {spellings[at] for at in np.unique(position[rows])}


def _check_percentages(cells: RawCells, values: np.ndarray) -> None:
    """Refuse 71 beside 57%, which may mean 71% or 7,100%."""
    if cells.stored_numbers is not None:
        return
    is_signed, signed, bare = np.zeros(len(values), dtype=bool), "", ""
    if not cells.bare:
        position, spellings = cells.distinct
        is_signed = np.array(list(map(rules.is_percentage, spellings)))[position]
    if (among := is_signed & ~np.isnan(values)).any():
        row = int(among.argmax())
        signed = f"{cells.spelling(row)!r} has, which is read as {values[row]:g}"
    if (among := ~is_signed & (np.abs(values) > 1)).any():
        row = int(among.argmax())
        bare = f"{cells.place(row)}: {cells.spelling(row)!r}"
    judge(cells.name, "percentages", _about_percentages, signed=signed, bare=bare)


def _about_percentages(signed: str, bare: str) -> None:
    if signed and bare:
        raise InputError(
            f"{bare} has no percent sign, but {signed}. Write the sign in every cell of the "
            "column, or in none."
        )


def _about_words(fault: str, words: set[str], news: int, count: int, numbers: int) -> Note | None:
    if not numbers and len(words) > rules.FEW_WORDS:
        raise InputError(
            f"{fault}, nor is any other cell. Check that it is the right column, written as the "
            "model expects."
        )
    wording = TableNote.WORDS if count > 1 else TableNote.WORD
    return wording(fault=fault, more=count - 1) if news else None

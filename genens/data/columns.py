"""A column of the input as a model knows it, and the encoding of its cells."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import pandas as pd

from genens.data.cells import (
    are_all_words,
    common_unit,
    counts_of,
    loosely,
    number_in,
    parse_numbers,
    spellings_of,
)
from genens.data.dates import duration_seconds
from genens.data.parts import judge, row_name
from genens.errors import InputError
from genens.stored import stored

Kind = Literal["numeric", "categorical", "identifier", "text", "date", "empty", "ignore"]

# Sums of squares overflow not far above this; such a value is a code for something else.
LARGEST_NUMBER = 1e100
AND_SPELLING = ", and the spelling of all as text"


class Encoder(Protocol):
    """The fitted encoding of a column into one of a table's other blocks."""

    block: ClassVar[str]

    def names(self, column: str) -> list[str]:
        """Return a name for each column of the result."""
        ...

    def encode(self, cells: pd.Series) -> np.ndarray:
        """Return ``(rows, len(names))``."""
        ...


@stored("text-encoder")
@dataclass(frozen=True)
class TextEncoder:
    """Keeps the first ``length`` characters of each cell. A missing cell is empty."""

    length: int

    block: ClassVar[str] = "texts"

    def names(self, column: str) -> list[str]:
        return [column]

    def encode(self, cells: pd.Series) -> np.ndarray:
        position, spellings = spellings_of(cells)
        return np.array([*(text[: self.length] for text in spellings), ""], object)[position, None]


@stored("column")
@dataclass(frozen=True)
class Column:
    """One column of the input: its kind, a note on what is done with it, and how to encode it.

    ``words`` are those that stood among its numbers at the fit. With None, a word is an error.
    ``decimal`` and ``unit`` say how numbers in text are written. With no mark, they must be bare.
    """

    name: str
    kind: Kind
    note: str
    categories: tuple[str, ...] = ()
    encoder: Encoder | None = None
    words: tuple[str, ...] | None = None
    durations: bool = False
    decimal: str | None = None
    unit: str = ""

    def unread(self) -> "Column":
        """Return the column as it is for a model that does not read its text or its dates."""
        if self.encoder is None:
            return self
        if self.kind == "categorical":
            return replace(self, encoder=None, note=self.note.partition(AND_SPELLING)[0])
        if self.categories:
            note = f"used as {len(self.categories)} categories"
            return replace(self, kind="categorical", encoder=None, note=note)
        what = "free text" if self.kind == "text" else "dates"
        return replace(self, encoder=None, note=f"left out: {what}, unless column_kinds names it")

    def numbers(self, cells: pd.Series) -> np.ndarray:
        """Return float64 values with NaN for missing cells and for words."""
        if self.durations:
            return duration_seconds(cells)
        values, is_word = parse_numbers(cells, self.decimal, self.unit)
        if self.words is not None:
            new = set(counts_of(cells[is_word]).index) if is_word.any() else set()
            tallies = {"new": new.difference(self.words), "numbers": np.sum(~np.isnan(values))}
            judge(self.name, "words", self._about_words, **tallies, **_words(cells, is_word))
            is_word = np.zeros_like(is_word)
        faulty = np.flatnonzero(is_word | (np.abs(values) > LARGEST_NUMBER))
        if len(faulty):
            row = faulty[0]
            where = f"row {row_name(row)}, column {self.name!r}"
            if not is_word[row]:
                what = "an infinite value" if np.isinf(values[row]) else "a value too large to use"
                raise InputError(f"X holds {what} in {where}. Correct or empty it.")
            raise InputError(
                f"X holds {cells.iloc[row]!r} in {where}, which is otherwise numeric. "
                "Correct or empty that cell."
            )
        return values

    def _about_words(self, new: set[str], numbers: int, first: str, count: int) -> str | None:
        what = f"numbers in {self.unit}" if self.unit else "numbers"
        if not numbers and are_all_words(new):
            raise InputError(
                f"The column {self.name!r} held {what} at the fit, but X has only cells such as "
                f"{min(new)[:60]!r} there. Check that it is the same column, written in the same "
                "way."
            )
        return f"{self.name!r} holds {what}, so {_missing(first, count)}." if new else None

    def codes(self, cells: pd.Series) -> np.ndarray:
        """Number the categories from 1; a missing cell or an unseen category is 0."""
        position, spellings = spellings_of(cells)
        exact = {category: code for code, category in enumerate(self.categories, start=1)}
        loose = {loosely(category): code for category, code in reversed(exact.items())}
        if cells.dtype.kind in "if" and (unit := common_unit(dict.fromkeys(exact, 1))):
            # The reader of files takes the unit off "6 kg".
            loose = {repr(number_in(one, ".", unit)): code for one, code in exact.items()} | loose
        codes = [exact.get(word) or loose.get(loosely(word), 0) for word in spellings]
        return np.array([*codes, 0], dtype=np.int64)[position]


def words_note(cells: pd.Series, is_word: np.ndarray) -> str:
    return _missing(**_words(cells, is_word))


def _words(cells: pd.Series, is_word: np.ndarray) -> dict[str, Any]:
    row, count = is_word.argmax(), int(is_word.sum())
    first = f"{str(cells.iloc[row])[:60]!r} in row {row_name(row)}" if count else ""
    return {"first": first, "count": count}


def _missing(first: str, count: int) -> str:
    return f"{first} is missing" if count == 1 else f"{count:,} cells are missing, first {first}"

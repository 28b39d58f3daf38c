"""The choice of what a column holds: numbers, categories, text, dates or nothing of use."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from genens.data import cells as quantities
from genens.data.cells import (
    LARGEST_EXACT,
    MISSING_NUMBERS,
    counts_of,
    number_in,
    parse_numbers,
    spellings_of,
)
from genens.data.columns import AND_SPELLING, Column, TextEncoder, words_note
from genens.data.dates import DATE_KINDS, fit_dates, holds_durations
from genens.errors import InputError, check_choice
from genens.limits import TEXT_LENGTH

_DECLARED_KINDS = ("numeric", "categorical", "text", *DATE_KINDS, "identifier", "ignore")

# Rarer values of a column with more categories than this count as missing.
MAX_CATEGORIES = 100
# Under this many rows, values that all differ may still be categories.
_FEW_ROWS = 20
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][^\W\d]{3,9}\.?[- ]\d{2,4}|[^\W\d]{3,9}\.? \d\d?, \d{4})([ T]\d\d?:\d\d.*)?"
)
_CODE = re.compile(r"(?=.*[\d@])[!-~]+")
# Such as "INV 2024 0001" and "+44 (20) 7946 0958".
_SPACED_CODE = re.compile(r"(?=(?:\D*\d){3})(?:[^\W\d]+\d*\W* )?[\d ()+./#-]+")
_TOKEN = re.compile(r"[A-Za-z\d_-]{6,}")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|row)$|^id[\W_]"
    r"|(account|acct|application|booking|card|case|claim|client|contract|cust|customer|emp"
    r"|employee|invoice|loan|member|order|patient|phone|policy|record|ref|reference|serial|student"
    r"|ticket|transaction|user)[\W_]*(id|no|nr|num|number|code|ref|#)\.?$)|[a-z](Id|ID)$"
)
_POSTCODE_NAME = re.compile(r"(?i)zip|post(al)?[\W_]*code|plz")


def infer_column(name: str, cells: pd.Series, *, named: bool) -> Column:
    """Decide what ``cells`` hold. Only a ``named`` column of numbers can be an identifier."""
    if cells.isna().all():
        return Column(name, "empty", "left out: it has no values")
    if column := _of_time(name, cells):
        return column
    if types.is_bool_dtype(cells):
        return _categorical(name, counts_of(cells))
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    if not declared and (column := _as_numbers(name, cells, named)):
        return column
    counts = counts_of(cells)
    column = _not_categories(name, counts, declared) or _categorical(name, counts, not declared)
    if len(column.categories) == MAX_CATEGORIES < len(counts):
        return replace(column, note=column.note + AND_SPELLING, encoder=TextEncoder(TEXT_LENGTH))
    return column


def declared_column(name: str, cells: pd.Series, kind: object) -> Column:
    """Return the column that the user says ``cells`` are."""
    check_choice(f"The kind of the column {name!r}", kind, _DECLARED_KINDS)
    if kind == "ignore":
        return Column(name, "ignore", "left out, as asked")
    if kind == "identifier":
        return Column(name, "identifier", "left out: it identifies rows")
    if kind in DATE_KINDS or (kind == "numeric" and holds_durations(cells)):
        return _of_time(name, cells, str(kind)) or infer_column(name, cells, named=False)
    if kind == "numeric":
        return _numeric(name, cells, *notation_of(name, cells))
    if (counts := counts_of(cells)).empty:
        return Column(name, "empty", "left out: it has no values")
    return _text(name, counts) if kind == "text" else _categorical(name, counts)


def _of_time(name: str, cells: pd.Series, kind: str | None = None) -> Column | None:
    """Return the column if it holds durations, dates or times of day."""
    if holds_durations(cells):
        return Column(name, "numeric", "used as durations, in seconds", durations=True)
    found = fit_dates(cells.rename(name), kind)
    if found is None:
        return None
    column = Column(name, "date", found[0], encoder=found[1])
    if kind is not None or types.infer_dtype(cells) not in ("string", "categorical"):
        return column
    # To an agent that reads no dates, a few months or times of day are categories.
    counts = counts_of(cells)
    if _not_categories(name, counts, isinstance(cells.dtype, pd.CategoricalDtype)):
        return column
    plain = _categorical(name, counts)
    if column.encoder is None:
        return replace(plain, note=column.note.replace("left out", "taken for categories", 1))
    return replace(column, categories=plain.categories)


def _as_numbers(name: str, cells: pd.Series, named: bool) -> Column | None:
    """Return a column of quantities or of row numbers, unless the cells are something else."""
    decimal, unit = ".", ""
    if cells.dtype.kind in "iu" and (np.abs(cells.dropna()) >= LARGEST_EXACT).all():
        return None
    values, is_word = parse_numbers(cells)
    if cells.dtype.kind not in "iufm":
        counts = _filled_counts(cells)
        if _are_codes(counts) or (is_word.any() and not quantities.may_be_numbers(counts)):
            return None
        if is_word.any():
            if quantities.common_unit(counts) is None:
                return None
            decimal, unit = notation_of(name, cells)
            found = _values(counts, decimal, unit)
            if not quantities.words_are_strays(found, counts):
                return None
            values = parse_numbers(cells, decimal, unit)[0]
    # Without a single number, "none" is a category like any other.
    if np.isnan(values).all():
        return None
    if named and not unit and _numbers_identify_rows(name, values):
        return Column(name, "identifier", "left out: it identifies rows")
    return _numeric(name, cells, decimal, unit)


def _filled_counts(cells: pd.Series) -> dict[str, int]:
    blanks = MISSING_NUMBERS | quantities.DASHES
    position, spellings = spellings_of(cells)
    counts: Counter[str] = Counter()
    for cell, count in zip(spellings, np.bincount(position + 1)[1:].tolist(), strict=True):
        if cell.casefold() not in blanks:
            counts[cell] += count
    return counts


def _are_codes(counts: dict[str, int]) -> bool:
    """Whether the cells have leading zeros, or more digits than a float holds."""
    long = sum(n for cell, n in counts.items() if len(cell) > 15 and cell.isdecimal())
    return 2 * long > sum(counts.values()) or quantities.are_padded_codes(counts)


def notation_of(name: str, cells: pd.Series) -> tuple[str, str]:
    """Return the decimal mark and the unit of a column of numbers."""
    if cells.dtype.kind in "iufm":
        return ".", ""
    counts = _filled_counts(cells)
    unit = quantities.common_unit(counts) or ""
    decimal = quantities.shown_mark(quantities.without_unit(cell, unit) for cell in counts) or "."
    if mix := quantities.percent_mix(_values(counts, decimal, unit)):
        raise InputError(f"X, column {name!r}: {mix[1]}")
    return decimal, unit


def _values(counts: dict[str, int], decimal: str, unit: str) -> dict[str, float]:
    values = {cell: number_in(cell, decimal, unit) for cell in counts}
    return {cell: value for cell, value in values.items() if not np.isnan(value)}


def _numbers_identify_rows(name: str, values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    if len(known) <= _FEW_ROWS or not np.array_equal(known, known.round()):
        return False
    if _IDENTIFIER_NAME.search(name):
        return len(np.unique(known)) > 0.9 * len(known)
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _not_categories(name: str, counts: pd.Series, declared: bool) -> Column | None:
    sample = counts.index[:: len(counts) // 200 + 1]
    if not declared and np.mean([bool(_DATE.fullmatch(word)) for word in sample]) > 0.9:
        return Column(name, "date", "left out: dates in a spelling that is not known")
    if counts.sum() <= _FEW_ROWS or len(counts) <= counts.sum() / 2:
        return None
    if _POSTCODE_NAME.search(name):
        return None
    if len(counts) > 0.9 * counts.sum() and _look_like_identifiers(name, list(sample)):
        return Column(name, "identifier", "left out: it identifies rows")
    # The digits of a code are no words, but the commonest codes are of use.
    return None if all(word.isdecimal() for word in sample) else _text(name, counts)


def _look_like_identifiers(name: str, sample: list[str]) -> bool:
    """Tell codes from names, sentences and amounts, among values that nearly all differ."""
    if _IDENTIFIER_NAME.search(name):
        return sum(word.count(" ") for word in sample) < 2 * len(sample)
    if _mostly(sample, quantities.has_unit):
        return False
    if len(set(map(len, sample))) == 1 and _mostly(sample, _TOKEN.fullmatch):
        return True
    return _mostly(sample, lambda word: _CODE.fullmatch(word) or _SPACED_CODE.fullmatch(word))


def _mostly(words: list[str], test: Callable[[str], object]) -> bool:
    return sum(bool(test(word)) for word in words) > 0.9 * len(words)


def _numeric(name: str, cells: pd.Series, decimal: str, unit: str) -> Column:
    is_word = parse_numbers(cells, decimal, unit)[1]
    note, words = "used as numbers", ()
    if is_word.any():
        note = f"its numbers are used, and {words_note(cells, is_word)}"
        words = tuple(counts_of(cells[is_word]).index)
    return Column(name, "numeric", note, words=words, decimal=decimal, unit=unit)


def _text(name: str, counts: pd.Series) -> Column:
    note = "used as text"
    if n_long := counts[counts.index.map(len) > TEXT_LENGTH].sum():
        note = (
            f"its text is used, with {n_long:,} cells cut to their first {TEXT_LENGTH:,} characters"
        )
    return Column(name, "text", note, encoder=TextEncoder(TEXT_LENGTH))


def _categorical(name: str, counts: pd.Series, merge_case: bool = False) -> Column:
    note = f"used as {len(counts)} categories"
    if merge_case and (folded := counts.index.map(str.casefold)).has_duplicates:
        # Each keeps its commonest spelling, by which Column.codes finds the others.
        alike = counts.groupby(folded.to_numpy())
        counts = alike.sum().set_axis(alike.idxmax().to_list())
        note = (
            f"its values are {len(counts)} categories whatever their case; naming it categorical "
            "keeps the cases apart"
        )
    if len(counts) > MAX_CATEGORIES:
        note = f"its {MAX_CATEGORIES} commonest of {len(counts)} categories are used"
        counts = counts.nlargest(MAX_CATEGORIES)
    return Column(name, "categorical", note, tuple(sorted(counts.index)))

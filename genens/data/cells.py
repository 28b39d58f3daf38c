"""The cells of a column: how they say that they are missing, and how they write a number.

Files and frames share these rules. A column is given as the count of each distinct cell.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api import types

from genens.errors import InputError

BLANKS = frozenset({"", "?"})
_WORDS = ("NA", "N/A", "NaN", "null", "#N/A")

# In a file, which may also be an export from pandas or a database.
MISSING_WORDS = frozenset(
    spelling
    for word in (*_WORDS, "<NA>", "\\N")
    for spelling in (word, word.lower(), word.upper(), word.title())
)
# Case-folded. Programs write these, so they are never the name of a class.
ERROR_VALUES = frozenset(
    {"#n/a", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!", "<na>", "\\n"}
)
MISSING = BLANKS | MISSING_WORDS
# Case-folded, in a column of numbers. Among words, "none" is a category.
MISSING_NUMBERS = BLANKS | {word.casefold() for word in (*_WORDS, "None")}
CURRENCIES = "$€£¥₹"
BARE_NUMBER = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?(?:e[+-]?[0-9]{1,3})?")

_LONGEST_NUMBER = 400
_TO_ASCII = str.maketrans("−－＋．，％０１２３４５６７８９", "--+.,%0123456789")
_GAPS = " '’\u00a0\u2009\u202f"
_DRESSED = re.compile(
    rf"([+-]?)(?:[{CURRENCIES}]\s?)?([+-]?)([0-9.,](?:[0-9.,{_GAPS}]*[0-9.])?)([eE][+-]?[0-9]+)?"
    rf"\s?([%{CURRENCIES}]?)"
)
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE)
LARGEST_EXACT = 2**53
# Beside numbers these mean "no value"; beside words they may well be categories.
DASHES = frozenset({"-", "--", "–", "—", "."})

_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KES "
    "KRW MXN MYR NGN NOK NZD PEN PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
_CURRENCY = (
    rf"{_CODES.replace(' ', '|')}|(?:US|AU|CA|HK|NZ|NT|[ACRS])\$|Rs\.?|Rp|RM|kr\.?|zł|Kč"
    rf"|[{CURRENCIES}₩₽₺₪₫₱₦₴฿￥]"
)
_IS_CURRENCY = re.compile(_CURRENCY, re.IGNORECASE)
_BEFORE = re.compile(rf"([(+−-]?)\s*({_CURRENCY})\s*(.+)", re.IGNORECASE)
_UNIT = r"(?:[^\W\d_]|[°℃℉])(?:[^\W\d_]|[./²³]| (?=[^\W\d_]{1,2}\.?$)){0,11}(?:(?<=m)[23])?"
_AFTER = re.compile(rf"(.*[\d.)])(\s*)({_CURRENCY}|{_UNIT})(\)?)")
# Without a blank, any other letter is more likely part of a code, as in the seat 12A.
_LETTER_UNITS = frozenset("ghkKlLmMstVW")
# A bare number beside these is on another scale.
_MULTIPLIERS = frozenset("k m b mn bn cr lakh crore thousand million billion 万 亿".split())  # noqa: SIM905
_EITHER_MARK = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_BOUND = re.compile(r"[<>≤≥~].*\d|.*\d\+$")
_FRACTION = re.compile(r"[.,][0-9]")
_DIGIT = re.compile(r"\d|^[+-]?inf(?:inity)?$", re.IGNORECASE)
_LONGEST_QUANTITY = 60
# Whole numbers of this many kinds beside a word ("2", "3", "5more") are categories.
_FEW_NUMBERS = 12
_FEW_WORDS = 5
_STRAY_SHARE = 0.05


def _digits_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    # Groups are of three digits, or of two before the last as in India's 1,00,000.
    gap = f"[{grouping}{_GAPS}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:,\d\d)+{gap}\d{{3}}"
    return re.compile(rf"({grouped}|\d*)(?:[{decimal}](\d*))?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}


def plain_number(cell: str, decimal: str) -> str | None:
    """Return ``cell`` as ``float`` reads it, or ``None`` if it is no number with this mark."""
    if len(cell) > _LONGEST_NUMBER:
        return None
    cell = cell.translate(_TO_ASCII)
    if _INFINITY.fullmatch(cell):
        return cell
    # Accounts write a negative amount as (1.5) or 1.5-.
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    elif cell.endswith("-") and decimal in cell:
        cell = "-" + cell[:-1]
    dressed = _DRESSED.fullmatch(cell)
    if not dressed:
        return None
    outer_sign, inner_sign, body, exponent, unit = dressed.groups("")
    digits = _DIGITS[decimal].fullmatch(body)
    if not digits or not any(digits.groups()) or (outer_sign and inner_sign):
        return None
    if unit == "%":
        exponent = f"e{int(exponent[1:] or 0) - 2}"
    fraction = "" if digits[2] is None else "." + digits[2]
    return outer_sign + inner_sign + re.sub(r"\D", "", digits[1]) + fraction + exponent


def readings(cell: str, marks: str = ".,") -> dict[str, str]:
    """Return the plain number that ``cell`` is under each of the decimal ``marks`` that fits."""
    return {mark: number for mark in marks if (number := plain_number(cell, mark)) is not None}


def is_number(cell: str) -> bool:
    return bool(BARE_NUMBER.fullmatch(cell) or readings(cell))


def parse_numbers(
    cells: pd.Series, decimal: str | None = None, unit: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells as floats, and which of them hold something else.

    With a ``decimal`` mark, numbers may be written as in files, and may carry the ``unit``.
    """
    if types.is_complex_dtype(cells):
        raise InputError(f"Complex data not supported, as in column {cells.name!r}.")
    if cells.dtype == object and types.infer_dtype(cells) == "timedelta":
        cells = pd.to_timedelta(cells)
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if types.is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan), np.zeros(len(cells), dtype=bool)
    position, spellings = spellings_of(cells)
    values = np.array([*(number_in(word, decimal, unit) for word in spellings), np.nan])
    blank = np.array([*(word.casefold() in MISSING_NUMBERS for word in spellings), True])
    values, is_word = values[position], (np.isnan(values) & ~blank)[position]
    if decimal == "," and cells.dtype == object:
        # The point of a float is a decimal one, whatever the text beside it uses.
        floats = np.array([isinstance(cell, float) for cell in cells], dtype=bool)
        values[floats] = cells[floats]
    return values, is_word


def number_in(word: str, decimal: str | None = None, unit: str = "") -> float:
    """Return the value of ``word``, or NaN."""
    if decimal and (decimal == "," or np.isnan(number_in(word))):
        word = plain_number(without_unit(word, unit), decimal) or word
    try:
        return np.nan if "_" in word else float(word)
    except ValueError:
        return np.nan


def spellings_of(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's position among the distinct values (-1 if missing), and their text."""
    try:
        position, distinct = pd.factorize(cells)
    except TypeError as error:
        raise TypeError(
            f"Column {cells.name!r}: each argument must be a string or a number ({error})."
        ) from None
    return position, [_spell(value) for value in distinct]


def _spell(value: object) -> str:
    if isinstance(value, Real) and not isinstance(value, bool | int):
        return repr(float(value)).removesuffix(".0")
    return str(value).strip()


def loosely(word: str) -> str:
    """Another file may give a category in another case, "07" as the number 7, or True as 1."""
    number = {"false": 0.0, "true": 1.0}.get(word.casefold(), number_in(word))
    # A float would take two long codes for the same.
    return word.casefold() if not abs(number) < LARGEST_EXACT else repr(number)


def counts_of(cells: pd.Series) -> pd.Series:
    position, spellings = spellings_of(cells)
    counts = np.bincount(position[position >= 0], minlength=len(spellings))
    return pd.Series(counts, index=spellings).groupby(level=0).sum().drop("", errors="ignore")


def may_be_numbers(counts: Mapping[str, int]) -> bool:
    """Rule out quickly a column in which most cells have no digit, or are long."""
    short = (cell for cell in counts if len(cell) <= _LONGEST_QUANTITY and _DIGIT.search(cell))
    filled = sum(count for cell, count in counts.items() if cell not in DASHES)
    return 2 * sum(counts[cell] for cell in short) > filled


def common_unit(counts: Mapping[str, int]) -> str | None:
    """Return the currency or unit of a column: "" if it has none, and None if it has several."""
    units: Counter[str] = Counter()
    numbers, others = set(), []
    for cell, count in counts.items():
        number, unit = split_unit(cell)
        if unit:
            units[unit] += count
            numbers.add(number)
        elif cell != "0":
            others.append(cell)
    if not units:
        return ""
    bare = sum(counts[cell] for cell in others if is_number(cell))
    unit, count = units.most_common(1)[0]
    is_currency = bool(_IS_CURRENCY.fullmatch(unit))
    if not is_currency and (count <= bare or len(numbers) < 3):
        return ""
    if units.total() - count > _STRAY_SHARE * count or (bare and unit in _MULTIPLIERS):
        currencies = sum(bool(_IS_CURRENCY.fullmatch(one)) for one in units)
        return unit if currencies == 1 and is_currency else None
    return unit


def has_unit(cell: str) -> bool:
    return bool(split_unit(cell)[1])


def without_unit(cell: str, unit: str) -> str:
    """Return a cell less the column's ``unit``, or "" if it is in another."""
    if not unit:
        return cell
    number, own = split_unit(cell)
    return number if own in ("", unit) else ""


def split_unit(cell: str) -> tuple[str, str]:
    """Return a cell's number and its unit, in one spelling; or else the cell and ""."""
    if len(cell) > _LONGEST_QUANTITY:
        return cell, ""
    if found := _BEFORE.fullmatch(cell):
        # The accounting format of spreadsheets writes zero as "$ -".
        number, unit = "0" if found[3] in DASHES else found[1] + found[3], found[2]
    elif found := _AFTER.fullmatch(cell):
        number, unit = found[1] + found[4], found[3]
        if not found[2] and re.fullmatch("[A-Za-z]", unit) and unit not in _LETTER_UNITS:
            return cell, ""
    # "3 days" is how pandas writes a duration.
    if not found or unit in ("day", "days") or not is_number(number):
        return cell, ""
    if _IS_CURRENCY.fullmatch(unit):
        return number, unit.upper().rstrip(".")
    unit = unit.casefold().rstrip(".")
    return number, unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit


def shown_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the first number that can be read in one way only."""
    for cell in cells:
        marked = ("." in cell or "," in cell) and not _EITHER_MARK.fullmatch(cell)
        if marked and len(found := readings(cell)) == 1:
            return next(iter(found))
    return None


def words_are_strays(values: Mapping[str, float], counts: Mapping[str, int]) -> bool:
    """Whether the cells that have no value are slips among numbers, and no categories or codes."""
    words = {cell: count for cell, count in counts.items() if cell not in values}
    n_words, n_numbers = sum(words.values()), sum(counts[cell] for cell in values)
    if n_numbers <= n_words:
        return False
    others = [count for cell, count in words.items() if not _BOUND.match(cell)]
    if len(others) > _FEW_WORDS and sum(others) > _STRAY_SHARE * n_numbers:
        return False
    distinct = set(values.values())
    return n_words <= 1 or len(distinct) > _FEW_NUMBERS or any(value % 1 for value in distinct)


def are_all_words(words: Collection[str]) -> bool:
    """Whether a column without a single number is plainly not the one of the fit."""
    return len(words) > _FEW_WORDS


def are_padded_codes(counts: Mapping[str, int]) -> bool:
    """Whether the cells are codes with leading zeros, which a quantity does not have."""
    digits = {cell: count for cell, count in counts.items() if cell.isdecimal()}
    padded = [cell for cell in digits if len(cell) > 1 and cell[0] == "0"]
    if not padded or any(map(_FRACTION.search, counts)):
        return False
    as_wide = sum(count for cell, count in digits.items() if len(cell) == len(padded[0]))
    total = sum(digits.values())
    # Old formats fill quantities up with zeros, and many of those are 0; a code hardly ever is.
    if sum(count for cell, count in digits.items() if not cell.strip("0")) > 0.1 * total:
        return False
    return as_wide > 0.9 * total or sum(map(digits.__getitem__, padded)) > _STRAY_SHARE * total


def percent_mix(values: Mapping[str, float]) -> tuple[str, str] | None:
    """Return a bare number that may be a percentage, and what to say, if others have the sign."""
    signed = next((cell for cell in values if cell.rstrip(")").endswith(("%", "％"))), None)
    if signed is None:
        return None
    for cell, value in values.items():
        if abs(value) > 1 and not cell.rstrip(")").endswith(("%", "％")):
            return cell, (
                f"{cell!r} has no percent sign, but {signed!r} has, which is read as "
                f"{values[signed]:g}. Write the sign in every cell of the column, or in none."
            )
    return None

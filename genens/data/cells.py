"""The cells of a column: how they say that they are missing, and how they write a number.

Files and frames share these rules. A column is given as the count of each distinct cell.
"""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from io import BytesIO
from itertools import chain
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # The commands check a file's names before they import pandas.
    import pandas as pd

# What stands between two cells of a TextColumn. No cell holds it.
BREAK = "\0"
BLANKS = frozenset({"", "?"})
_WORDS = ("NA", "N/A", "NaN", "null", "#N/A")

# A table may also be an export from pandas or a database.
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

_LISTS = frozenset({list, set, np.ndarray})
_LONGEST_NUMBER = 400
_TO_ASCII = str.maketrans("−－＋．，％０１２３４５６７８９", "--+.,%0123456789")
_GAPS = " '’\u00a0\u2009\u202f"
_DRESSED = re.compile(
    rf"([+-]?)(?:[{CURRENCIES}]\s?)?([+-]?)([0-9.,](?:[0-9.,{_GAPS}]*[0-9.])?)([eE][+-]?[0-9]+)?"
    rf"\s?([%{CURRENCIES}]?)"
)
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE)
LARGEST_EXACT = 2**53
IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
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
# The power of ten that each stands for.
_MULTIPLIERS = {
    "k": 3, "thousand": 3, "万": 4, "lakh": 5, "m": 6, "mm": 6, "mn": 6, "mio": 6, "million": 6,
    "cr": 7, "crore": 7, "亿": 8, "b": 9, "bn": 9, "mrd": 9, "billion": 9, "t": 12, "tn": 12,
    "trillion": 12,
}  # fmt: skip
_MULTIPLIED = re.compile(
    rf"(.*\d)(\s?({'|'.join(_MULTIPLIERS)})\.?)(\s?(?:{_CURRENCY})?\)?)", re.IGNORECASE
)
# These may as well be metres, tonnes, kelvins, moles or seats.
_MAYBE_UNIT = re.compile(r"\s?(?:m|mm|[bBtT]|(?i:cr))\.?|\s[KM]")
_EITHER_MARK = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_BOUND = re.compile(r"[<>≤≥~].*\d|.*\d\+$")
_FRACTION = re.compile(r"[.,][0-9]")
_DIGIT = re.compile(r"\d|^[+-]?inf(?:inity)?$", re.IGNORECASE)
_LONGEST_QUANTITY = 60
# Whole numbers of this many kinds beside a word ("2", "3", "5more") are categories.
_FEW_NUMBERS = 12
FEW_WORDS = 5
_SAMPLED = 400
_STRAY_SHARE = 0.05
_SPLIT_AT_ONCE = 2**14
# pandas converts numbers five times as fast as Python does, but takes longer to start.
_LONG_TEXT = 20_000


class TextColumn:
    """A column of one or more cells, joined into one string that is small and quick to search."""

    def __init__(self, text: str) -> None:
        self.text = text

    @staticmethod
    def of(cells: Iterable[str]) -> "TextColumn":
        return TextColumn(BREAK.join(cells))

    def tolist(self) -> list[str]:
        return self.text.split(BREAK)

    def holds_only_digits(self, besides: str) -> bool:
        """Whether there is nothing but digits, signs, exponents and the characters ``besides``."""
        return not self.text.encode().translate(None, f"0123456789eE+-{BREAK}{besides}".encode())

    def floats(self, blank: str = "") -> np.ndarray | None:
        """Return the numbers ``(rows,)``, if each cell is a bare one or else ``blank``, for NaN."""
        if not self.holds_only_digits("." + blank):
            return None
        try:
            if len(self.text) < _LONG_TEXT:
                return np.array(
                    [np.nan if cell == blank else float(cell) for cell in self.tolist()]
                )
            import pandas as pd  # A header is read without it.

            # Before 3.1 its default rounds the last digit wrongly.
            is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
            lines = BytesIO((self.text + BREAK).replace(BREAK, "\n").encode())
            frame = pd.read_csv(
                lines,
                names=[0],
                dtype=float,
                na_values=[blank],
                keep_default_na=False,
                skip_blank_lines=False,
                **({} if is_exact else {"float_precision": "round_trip"}),
            )
        except ValueError:
            return None
        return frame[0].to_numpy()

    def last(self) -> str:
        return self.text[self.text.rfind(BREAK) + 1 :]

    def without_last(self) -> "TextColumn":
        return TextColumn(self.text.rpartition(BREAK)[0])

    def is_empty(self) -> bool:
        return not self.text.strip(BREAK + " ")

    def __len__(self) -> int:
        return self.text.count(BREAK) + 1

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(split_in_parts(self.text, BREAK))


def split_in_parts(text: str, separator: str) -> Iterator[list[str]]:
    """Yield what ``text.split(separator)`` holds. Only the last item of a part can be long."""
    start = 0
    while start <= len(text):
        end = text.find(separator, start + _SPLIT_AT_ONCE)
        end = len(text) if end < 0 else end
        yield text[start:end].split(separator)
        start = end + 1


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
    return bool(BARE_NUMBER.fullmatch(cell) or plain_number(cell, ".") or plain_number(cell, ","))


def is_no_number(cell: str) -> bool:
    """Whether a cell among numbers says that it has no value."""
    return cell in MISSING or cell in DASHES or cell.casefold() in MISSING_NUMBERS


def is_percentage(cell: str) -> bool:
    return cell.rstrip(")").endswith(("%", "％"))


def values_of(cell: str, unit: str = "") -> tuple[float, float]:
    """Return a cell's value if the decimal mark is a point, and if it is a comma; or else NaN."""
    if BARE_NUMBER.fullmatch(cell) and not _EITHER_MARK.fullmatch(cell):
        return float(cell), np.nan if "." in cell else float(cell)
    if found := readings(without_unit(cell, unit)):
        return float(found.get(".", "nan")), float(found.get(",", "nan"))
    return (_float(cell),) * 2  # Such as the digits of other scripts.


def _float(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell)
    except ValueError:
        return np.nan


def holds_lists(cells: "pd.Series | np.ndarray") -> bool:
    return cells.dtype == object and not _LISTS.isdisjoint(map(type, cells))


def spellings_of(cells: "pd.Series | np.ndarray") -> tuple[np.ndarray, list[str]]:
    """Return each cell's position among the distinct values (-1 if missing), and their text."""
    import pandas as pd

    if holds_lists(cells):
        cells = pd.Series(cells).map(spelt, na_action="ignore")
    try:
        position, distinct = pd.factorize(cells)
    except TypeError as error:
        name = getattr(cells, "name", None)
        raise TypeError(
            f"Column {name!r}: each argument must be a string or a number ({error})."
        ) from None
    return position, list(map(spelt, distinct.tolist()))


def spelt(value: Any) -> str:
    """Return a value as an export would write it, trimmed, with one spelling for each accent."""
    if type(value) in _LISTS and getattr(value, "ndim", True):
        items = sorted(value, key=str) if isinstance(value, set) else value
        text = ", ".join(map(spelt, items))
        return text if all(isinstance(one, str) for one in items) else f"[{text}]"
    if not isinstance(value, str):
        if isinstance(value, Real) and not isinstance(value, Integral):
            return repr(float(value)).removesuffix(".0")
        if isinstance(value, datetime):
            return value.isoformat(" ").removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", str(value).strip().replace(BREAK, "\ufffd"))


def loosely(word: str) -> str:
    """Another file may give a category in another case, "07" as the number 7, or True as 1."""
    word = spelt(word).casefold().removesuffix(" 00:00:00")
    number = {"false": 0.0, "true": 1.0}.get(word, _float(word))
    # A float would take two long codes for the same.
    return word if not abs(number) < LARGEST_EXACT else repr(number)


def may_be_numbers(counts: Mapping[str, int]) -> bool:
    """Rule out quickly a column in which most cells have no digit, or are long."""
    if len(counts) > 5 * _SAMPLED:
        # Numbers fill over half of such a column, so a sample without a quarter settles it.
        sample = random.Random(0).choices(list(counts), list(counts.values()), k=_SAMPLED)
        return 4 * sum(is_number(split_unit(cell)[0]) for cell in sample) > _SAMPLED
    short = (cell for cell in counts if len(cell) <= _LONGEST_QUANTITY and _DIGIT.search(cell))
    filled = sum(count for cell, count in counts.items() if cell not in DASHES)
    return 2 * sum(counts[cell] for cell in short) > filled


def has_multipliers(cells: Iterable[str]) -> bool:
    """Whether a column writes its numbers as 1.2k or $56.7M."""
    short = (cell for cell in cells if len(cell) <= _LONGEST_QUANTITY)
    found = [one for one in map(_MULTIPLIED.fullmatch, short) if one]
    powers = {_MULTIPLIERS.get(one[3].casefold()) for one in found}
    return len(powers) > 1 or any(
        not _MAYBE_UNIT.fullmatch(one[2]) or _IS_CURRENCY.search(one[1] + one[4]) for one in found
    )


def multiplied(cell: Any) -> Any:
    """Return $56.7M as $56.7e6, and any other cell as it is."""
    is_short = isinstance(cell, str) and len(cell) <= _LONGEST_QUANTITY
    found = is_short and _MULTIPLIED.fullmatch(cell.strip())
    power = found and _MULTIPLIERS.get(found[3].casefold())
    number = f"{found[1]}e{power}{found[4]}" if found and power else ""
    return number if is_number(split_unit(number)[0]) else cell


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
    if units.total() - count > _STRAY_SHARE * count or (
        bare and unit in _MULTIPLIERS.keys() - {"mm", "t"}
    ):
        currencies = sum(bool(_IS_CURRENCY.fullmatch(one)) for one in units)
        return unit if currencies == 1 and is_currency else None
    return unit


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
    if len(others) > FEW_WORDS and sum(others) > _STRAY_SHARE * n_numbers:
        return False
    distinct = set(values.values())
    return n_words <= 1 or len(distinct) > _FEW_NUMBERS or any(value % 1 for value in distinct)


def are_codes(counts: Mapping[str, int]) -> bool:
    """Whether the cells have leading zeros, or more digits than a float holds."""
    long = sum(n for cell, n in counts.items() if len(cell) > 15 and cell.isdecimal())
    return 2 * long >= sum(counts.values()) > 0 or are_padded_codes(counts)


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
    # One 07 may be a slip, but nobody slips into 007.
    if any(len(cell) > 2 and cell.strip("0") for cell in padded):
        return True
    return as_wide > 0.9 * total or sum(map(digits.__getitem__, padded)) > _STRAY_SHARE * total


def codes_like_na(counts: Mapping[str, int]) -> tuple[str, ...]:
    """Return NA if it stands among codes of its own form, as North America or sodium does."""
    for na, form in (("NA", str.isupper), ("Na", str.istitle), ("na", str.islower)):
        if na not in counts:
            continue
        others = counts.keys() - MISSING
        codes = [cell for cell in others if len(cell) <= 5 and cell.isalpha() and form(cell)]
        most = sum(map(counts.__getitem__, codes)) >= 0.9 * sum(map(counts.__getitem__, others))
        answers = {cell.casefold() for cell in codes} <= {"yes", "no"}
        if most and not answers and 2 in map(len, codes):
            return (na,)
    return ()

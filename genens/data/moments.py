"""How dates, times of day, zones and durations are spelt, and the seconds that they stand for."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache, cached_property
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

DAY = 86_400
# A day is known by its shape: Y is a year of four digits, M a month's name, and n one or two
# digits. Each shape names its parts; y is a year of two digits.
_CLEAR_SHAPES = {
    "Ynn": "Ymd", "Yn": "Ym", "nMY": "dmY", "MnY": "mdY", "YMn": "Ymd", "nMn": "dmy", "Mnn": "mdy",
    "MY": "mY",
}  # fmt: skip
# The orders of day, month and year. Only dates that are all digits depend on one.
ORDERS = {
    "dmy": {"nnY": "dmY", "nnn": "dmy"},
    "mdy": {"nnY": "mdY", "nnn": "mdy"},
    "ymd": {"nnn": "ymd"},
}
# The first of the 100 years in which POSIX puts a year of two digits.
POSIX_YEAR = 1969
# Croatian is absent: its names are those of other months in Polish and Czech.
_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs sk ro hu tr id ru uk bg el"
_PARTS = re.compile(
    r"\[?(?P<day>.*?)(?:(?:^|,? (?:at |à |um )?|(?<=\d)T|(?<=/\d{4}):)"
    r"(?P<hour>\d\d?)(?::|(?<=[ T]\d\d)\.|(?<= \d)\.|(?<=T\d\d))(?P<minute>\d\d)"
    r"(?:[:.]?(?P<second>[0-6]\d(?:\.\d+)?))?(?: ?(?P<half>[ap])\.?m\.?)?"
    r"(?P<zone> ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)"
    # A zone's name says no more than that the time is local.
    r"(?: (?-i:[A-Z]{1,4}T|MSK|Uhr)|[ \[][a-z]+/[a-z_/-]+| \([a-z ]+\))?(?P<year> \d{4})?\]?)?",
    re.IGNORECASE,
)
# Each spelling of a day is first brought to words with a blank between them.
_RESPELT = (
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
    (r"^(\d{4})-?q([1-4])$", lambda found: f"{found[1]} {3 * int(found[2]) - 2}"),
    (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"),  # A week, as pandas writes it.
    (r"^(\d{4})[./]\d\d?$|^\d([.-])\d\d?\2\d\d$|^\d\d([.-])\d\3\d\d$", ""),  # Numbers and versions.
    (r"^([^\W\d]+)(?:\.?[-/]| ?')(\d\d)$", r"1 \1 \2"),  # A month, as spreadsheets write it.
    (
        r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|er)\b| (del?|of)\b|-feira| г\.$",
        "",
    ),
    (r"[-/., 年月日년월일]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)", " "),
)
_CLOCK_DURATION = re.compile(
    r"(?:(-?\d+) days?,? ?\+?|(-))?(?:(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?"
)
_ISO_DURATION = re.compile(
    r"(-)?P(?=.*\d[WDHMS]$)(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"
)
_LONGEST = 80
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, eq=False)
class Moments:
    """Distinct cells, each split into a day and a time."""

    # The day as written; empty beside a time of day.
    days: pd.Series
    # Seconds since midnight. NaN if the time cannot be read.
    clock: np.ndarray
    # Seconds ahead of UTC. NaN without a zone.
    offset: np.ndarray

    @classmethod
    def of(cls, spellings: list[str]) -> "Moments":
        days, clock, offset = zip(*map(_split, spellings), strict=True) if spellings else [()] * 3
        return cls(pd.Series(days, dtype=object), np.array(clock, float), np.array(offset, float))

    def times_of_day(self) -> np.ndarray:
        return np.where(self.days == "", self.clock, np.nan)

    def seconds(self, order: str | None, first_year: int = POSIX_YEAR) -> np.ndarray:
        """Return the time since 1970 on each cell's own clock; NaN for what is no such date."""
        position, days = self._parts(order)
        return np.array([_midnight(day, first_year) for day in days], float)[position] + self.clock

    def short_years(self, order: str | None) -> np.ndarray:
        """Return each cell's year if it has two digits, and else NaN."""
        position, days = self._parts(order)
        return np.array([day.get("y", np.nan) for day in days], float)[position]

    def _parts(self, order: str | None) -> tuple[np.ndarray, list[dict[str, int]]]:
        (position, days), names = self._shapes, _CLEAR_SHAPES | ORDERS.get(order or "", {})
        found = (zip(names.get(shape, ""), words, strict=False) for shape, words in days)
        return position, [{k: int(v) for k, v in day if k != "y" or len(v) == 2} for day in found]

    @cached_property
    def _shapes(self) -> tuple[np.ndarray, list[tuple[str, list[str]]]]:
        position, distinct = pd.factorize(self.days)
        return position, list(map(_shape, distinct))


def _split(spelling: str) -> tuple[str, float, float]:
    found = _PARTS.fullmatch(spelling) if len(spelling) <= _LONGEST else None
    if found is None or not spelling:
        return "", np.nan, np.nan
    if not found["hour"]:
        return spelling, 0.0, np.nan
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] in "pP")
    clock = _total([str(hour), found["minute"], found["second"]])
    if int(found["minute"]) > 59 or clock > DAY:
        clock = np.nan
    offset = _total([found["hours"], found["minutes"], None], found["sign"] == "-")
    return found["day"] + (found["year"] or ""), clock, offset if found["zone"].strip() else np.nan


def _shape(day: str) -> tuple[str, list[str]]:
    """Return the shape of a day, and its parts as digits."""
    day = _folded(day)
    for pattern, replacement in _RESPELT:
        day = re.sub(pattern, replacement, day)
    words, shape = day.split(), ""
    if not 1 < len(words) < 5 or not any(map(str.isdecimal, words)):
        return "", []
    if len(words) == 4 and words[0].isalpha() and _looked_up(words[0], "days"):
        del words[0]
    for at, word in enumerate(words):
        if word.isdecimal():
            shape += {1: "n", 2: "n", 4: "Y"}.get(len(word), "?")
        else:
            month = _looked_up(word, "months")
            shape, words[at] = shape + ("M" if month else "?"), month
    return shape, words


def _looked_up(word: str, table: str) -> str:
    """Return the number of a month or of a weekday, by the first language that has the name."""
    return next(filter(None, (_names(one, table).get(word) for one in _LANGUAGES.split())), "")


@cache
def _names(language: str, table: str) -> dict[str, str]:
    from babel import Locale  # Most tables do without it, and start sooner.

    names = {"mrz": "3"} if (language, table) == ("de", "months") else {}  # As Excel has it.
    for by_width in getattr(Locale(language), table).values():
        for width in ("wide", "abbreviated"):
            for number, name in by_width[width].items():
                names[_folded(name).partition("-")[0].rstrip(".")] = str(number)
    return names


def _folded(text: str) -> str:
    """Return text in lower case, without accents."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))
    return unicodedata.normalize("NFC", bare)


def _midnight(day: dict[str, int], first_year: int) -> float:
    with suppress(KeyError, ValueError):
        year = day["Y"] if "Y" in day else first_year + (day["y"] - first_year) % 100
        return (date(year, day["m"], day.get("d", 1)) - _EPOCH.date()).total_seconds()
    return np.nan


def first_of_100_years(short_years: np.ndarray) -> int:
    """Return the start of the run that keeps these years together, and out of the far future."""
    soon = date.today().year + 10
    starts = np.arange(soon - 109, soon - 59)[:, None]
    years = starts + (short_years[:: len(short_years) // 5000 + 1] - starts) % 100
    costs = years.std(1) + (years.max(1) - soon).clip(0)
    # The middle one of equal runs leaves later tables room on both sides.
    best = starts[np.isclose(costs, costs.min()), 0]
    return int(best[len(best) // 2])


def zone_with(instants: np.ndarray, offsets: np.ndarray) -> str | None:
    """Return a time zone whose clocks have these ``offsets`` at these seconds since 1970."""
    step = len(instants) // 2000 + 1
    pairs = list(zip(instants[::step].tolist(), offsets[::step].tolist(), strict=True))
    zones = (name for name in sorted(available_timezones()) if "/" in name)
    fits = (name for name in zones if all(offsets_in(name, [at]) == [own] for at, own in pairs))
    return next(fits, None)


def offsets_in(zone: str, instants: Sequence[float]) -> list[float]:
    """Return how many seconds a zone's clocks are ahead of UTC, at these seconds since 1970."""
    # Python's calendar ends at the years 1 and 9999.
    moments = (_EPOCH + timedelta(seconds=min(max(at, -6e10), 2e11)) for at in instants)
    clocks = ZoneInfo(zone)
    return [(one.astimezone(clocks).utcoffset() or timedelta()).total_seconds() for one in moments]


def duration(spelling: str) -> float:
    """Return the seconds in "1 days 02:30:00", "26:30" or "P1DT2H30M"; else NaN."""
    if ":" in spelling or "day" in spelling:
        if found := _CLOCK_DURATION.fullmatch(spelling):
            days, minus, *clock = found.groups()
            return _total([days, *clock], minus)
    elif found := _ISO_DURATION.fullmatch(spelling):
        minus, *counts = found.groups()
        return _total(counts, minus)
    return np.nan


def _total(counts: list[str | None], minus: object = None) -> float:
    """Add up counts of units, of which the last is the second."""
    units = (1, 60, 3600, DAY, 7 * DAY)
    total = sum(float(count or 0) * unit for count, unit in zip(counts[::-1], units, strict=False))
    return -total if minus else total

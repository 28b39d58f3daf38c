"""Columns of dates, times of day and durations, and the features that they give."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from genens.data import moments
from genens.data.cells import MISSING_NUMBERS
from genens.data.hashes import Lookup
from genens.data.moments import DAY, ORDERS, POSIX_YEAR, Moments, offsets_in
from genens.data.parts import date_orders, judge, row_name
from genens.data.wording import TableNote
from genens.errors import InputError
from genens.notes import Note
from genens.stored import stored_dataclass

DATE_KINDS = ("date", *(f"date-{order}" for order in ORDERS))

_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_NO_DATE = MISSING_NUMBERS | {"nat", "0000-00-00", "0000-00-00 00:00:00"}
# A column is one of dates or of durations if this share of its cells can be read so.
_MOST = 0.9
# Up to this share of the dates that show an order may be slips in another one.
_SLIPS = 0.05
# So many cells without a time did not all fall on midnight.
_MANY_MIDNIGHTS = 20
_SUMMER_TIME = 3600
# Every date, time and duration has this, and it spares other columns the parsing.
_OF_TIME = re.compile(r"(?i)\d\D{1,20}\d|^[^\W\d]{3,12}\W{0,2}\d{2,4}$|day|^-?P[T\d]")


class UnclearDatesError(InputError):
    """Dates whose order of day and month cannot be told."""


@stored_dataclass("date-encoder", eq=True)
class DateEncoder:
    """Turns dates or times of day into numbers."""

    # Those that varied in the fit.
    features: tuple[str, ...]
    # The second since 1970 from which time elapses. None for times of day.
    origin: float | None
    # That of day, month and year, if the fit had dates that depend on one.
    order: str | None = None
    # The commonest clock of the fit, in seconds ahead of UTC. If the fit had no zones it is None,
    # and each time is read on its own clock.
    offset: float | None = None
    # The cells of the fit that could not be read. They are missing without a further word.
    strays: tuple[str, ...] = ()
    # Those of times that are read on their own clock. Others are converted to `zone`, if the fit
    # showed one by a change of the clocks, and else to `offset`.
    local_offsets: tuple[float, ...] = ()
    zone: str | None = None
    # The start of the 100 years in which a year of two digits falls.
    first_year: int = POSIX_YEAR

    block: ClassVar[str] = "dates"

    def names(self, column: str) -> list[str]:
        return [f"{column}: {feature}" for feature in self.features]

    def encode(self, cells: pd.Series) -> np.ndarray:
        read = _Cells(cells, self.strays)
        seconds = self._seconds(read)
        read.report_unread(seconds, "a time of day" if self.origin is None else "a date")
        known = seconds[~np.isnan(seconds)]
        if "hour" in self.features:
            tallies = {"dates": len(known), "times": np.count_nonzero(known % DAY)}
            judge(read.name, "times", partial(_about_midnights, read.name), **tallies)
        features = _features(seconds, self.origin)
        return read.spread(np.column_stack([features[name] for name in self.features]))

    def _seconds(self, read: "_Cells") -> np.ndarray:
        if self.origin is None:
            seconds = read.moments.times_of_day()
        else:
            shown = date_orders()
            order = self.order or (shown[read.name] if read.name in shown else read.order())
            seconds = read.in_order(order, self.first_year)
        if self.offset is None:
            return seconds
        instants = seconds - read.moments.offset
        foreign = ~np.isnan(instants) & ~np.isin(read.moments.offset, self.local_offsets)
        ahead = offsets_in(self.zone, instants[foreign].tolist()) if self.zone else self.offset
        seconds[foreign] = instants[foreign] + ahead
        return seconds

    def on_clocks_of(self, read: "_Cells") -> "DateEncoder":
        """Return the encoder that reads the hour as the zones of these cells have it."""
        seconds, offsets = self._seconds(read), read.moments.offset
        if not (zoned := ~np.isnan(seconds - offsets)).any():
            return self
        usual, seen = float(pd.Series(read.spread(offsets)).mode()[0]), set(offsets[zoned].tolist())
        changes = self.origin is not None and 0 < max(seen) - min(seen) <= _SUMMER_TIME
        zone = moments.zone_with((seconds - offsets)[zoned], offsets[zoned]) if changes else None
        # A time in UTC says nothing of the local hour.
        local = seen.union([usual - _SUMMER_TIME, usual + _SUMMER_TIME]) - {0} if usual else ()
        return replace(self, offset=usual, local_offsets=tuple(sorted(local)), zone=zone)


def fit_dates(cells: pd.Series, kind: str | None = None) -> tuple[Note, DateEncoder | None] | None:
    """Return the note and the encoder of a column of dates, or None if it holds something else.

    ``kind`` is one of ``DATE_KINDS`` if the user declared it. Without an encoder it is left out.
    """
    if kind is None and not ((sample := _Cells.sample(cells)) and sample.may_be_dates()):
        return None
    read = _Cells(cells)
    times = read.share(read.moments.times_of_day()) > 0.5
    try:
        if not (order := (kind or "").partition("-")[2] or None):
            read.in_order(order := read.order())
    except UnclearDatesError as error:
        if kind is not None:
            raise
        return TableNote.UNUSABLE_DATES(reason=str(error).removesuffix(".")), None
    what = ("times of day" if times else "dates") + (f", {_ORDER_NAMES[order]}" if order else "")
    years, first_year = read.spread(read.moments.short_years(order)), POSIX_YEAR
    if len(years := years[~np.isnan(years)]):
        first_year = moments.first_of_100_years(years)
        what += f", with two-digit years from {first_year} to {first_year + 99}"
    encoder = DateEncoder((), None if times else 0.0, order, first_year=first_year)
    encoder = encoder.on_clocks_of(read)
    seconds = encoder._seconds(read)
    if kind is None and read.share(seconds) < _MOST:
        return None
    if kind is not None and read.share(seconds) < 0.5:
        read.report_unread(seconds, "a date")
    known = seconds[~np.isnan(seconds)]
    origin = None if times or not len(known) else float(np.quantile(known, 0.5, method="lower"))
    varied = [name for name, values in _features(known, origin).items() if len(set(values)) > 1]
    if not varied:
        return TableNote.UNUSABLE_DATES(reason="it holds one date or time at most"), None
    note = TableNote.DATES(what=what)
    if (unread := read.unread(seconds)).any():
        count = read.counts[unread].sum().item()
        note = TableNote.DATES_BUT_SOME(what=what, n=count, first=read.first(unread))
    strays = tuple(compress(read.spellings, unread))
    return note, replace(encoder, features=tuple(varied), origin=origin, strays=strays)


def days_in(cells: pd.Series) -> Counter[str]:
    """Count the days as they are written, leaving out those that start with their year."""
    read = _Cells(cells[~cells.str.match(r"\s*\d{4}-")])
    days: Counter[str] = Counter()
    for day, count in zip(read.moments.days, read.counts.tolist(), strict=True):
        days[day] += count
    return days


def order_shown(name: str, days: Counter[str]) -> str | None:
    """Return the order of day, month and year in a column with these ``days_in`` it."""
    read = _Cells(pd.Series(list(days), name=name, dtype=object))
    read.counts = np.array(list(days.values()), dtype=int)
    return read.order()


def holds_durations(cells: pd.Series) -> bool:
    """Whether the cells are lengths of time. Text that could be times of day is taken for those."""
    if cells.dtype.kind in "biufcMm":
        return cells.dtype.kind == "m"
    if pd.api.types.infer_dtype(cells) == "timedelta":
        return True
    sample = _Cells.sample(cells)
    if sample is None or sample.share(sample.durations()) < _MOST:
        return False
    read = _Cells(cells)
    return read.share(read.moments.times_of_day()) < read.share(read.durations())


def duration_seconds(cells: pd.Series) -> np.ndarray:
    """Return each duration in seconds. A column of plain numbers has no unit, and is refused."""
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    read = _Cells(cells)
    seconds = read.durations()
    read.report_unread(seconds, "a duration")
    return read.spread(seconds)


def _features(seconds: np.ndarray, origin: float | None) -> dict[str, np.ndarray]:
    hour = seconds % DAY / 3600
    # On a circle, the last hour of a day is next to the first.
    angle = 2 * np.pi * hour / 24
    features = {"hour": hour, "hour, sine": np.sin(angle), "hour, cosine": np.cos(angle)}
    if origin is None:
        return features
    days = np.floor(seconds / DAY)
    weekday = (days + 3) % 7  # 1970 began on a Thursday.
    new_year = days.astype("M8[D]").astype("M8[Y]").astype("M8[D]").astype(float)
    return {
        "days elapsed": (seconds - origin) / DAY,
        **features,
        "weekday": weekday,
        "weekend": weekday // 5,
        "day of the year": days - new_year + 1,
    }


class _Cells:
    """The distinct values of a column. The arrays that its methods take have one entry for each."""

    def __init__(self, cells: pd.Series, blanks: tuple[str, ...] = ()) -> None:
        self.name = cells.name
        self.position, distinct = pd.factorize(cells)
        self.spellings = [_spell(value) for value in distinct]
        self.counts = np.bincount(self.position[self.position >= 0], minlength=len(distinct))
        empty = Lookup.of([*_NO_DATE, *map(str.casefold, blanks)])
        self.counts[[empty[word.casefold()] > 0 for word in self.spellings]] = 0

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.spellings)

    @classmethod
    def sample(cls, cells: pd.Series) -> "_Cells | None":
        """Return some of the cells, or None if they plainly have nothing to do with time."""
        if cells.dtype.kind in "biufc":
            return None
        known = cells.dropna()
        words = [_spell(value) for value in known.iloc[:: len(known) // 200 + 1]]
        return cls(pd.Series(words, dtype=object)) if any(map(_OF_TIME.search, words)) else None

    def spread(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[self.position]

    def unread(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) & (self.counts > 0)

    def share(self, values: np.ndarray) -> float:
        """Return the share of the filled cells that have one of ``values``."""
        return float(self.counts[~np.isnan(values)].sum() / max(self.counts.sum(), 1))

    def durations(self) -> np.ndarray:
        return np.array([moments.duration(word) for word in self.spellings], dtype=float)

    def may_be_dates(self) -> bool:
        # Unless the user says so, eight digits are a number.
        if self.counts[list(map(str.isdigit, self.spellings))].sum() > self.counts.sum() / 2:
            return False
        # Codes such as SET-12 and PRO-2031 start like a month in some language.
        stems = {re.sub(r"-\d+$", "", word) for word in self.spellings}
        if len(stems) == 1 < len(self.spellings) and stems.pop().isalpha():
            return False
        readings = [self.moments.times_of_day(), *map(self.moments.seconds, ORDERS)]
        return self.share(np.fmax.reduce(readings)) > 0.8

    def order(self) -> str | None:
        """Return the order of day, month and year that the cells show; None if they need none."""
        needs = np.isnan(self.moments.seconds(None))
        readings = {order: np.where(needs, self.moments.seconds(order), np.nan) for order in ORDERS}
        # Most dates with short years can be read from either end; years are what varies least.
        if _n_years(readings["ymd"]) >= _n_years(readings["dmy"], readings["mdy"]) > 0:
            del readings["ymd"]
        shares = {order: self.share(seconds) for order, seconds in readings.items()}
        best, *others = sorted(shares, key=shares.__getitem__, reverse=True)
        if not shares[best]:
            return None
        for other in others:
            differ = np.flatnonzero(np.abs(readings[best] - readings[other]) > 0)
            if shares[other] == shares[best] and len(differ):
                raise UnclearDatesError(
                    f"{self.spellings[differ[0]]!r} may be {_ORDER_NAMES[best]} or "
                    f"{_ORDER_NAMES[other]}, and no other date in column {self.name!r} tells. Fit "
                    f"with its kind set to 'date-{best}' or 'date-{other}', in column_kinds or "
                    "--column."
                )
        return best

    def in_order(self, order: str | None, first_year: int = POSIX_YEAR) -> np.ndarray:
        """Return the seconds since 1970, unless the cells show that they are in another order."""
        own = self.moments.seconds(order, first_year)
        for other in ("dmy", "mdy") if order else ():
            theirs = self.moments.seconds(other, first_year)
            against, backing = np.isnan(own) & ~np.isnan(theirs), np.isnan(theirs) & ~np.isnan(own)
            verdict = partial(_about_order, self.name, str(order), other)
            judge(self.name, other, verdict, **self._tally(against, backing))
        return own

    def report_unread(self, values: np.ndarray, what: str) -> None:
        """Warn of stray cells that count as missing, and refuse a column that has little else."""
        tallies = self._tally(self.unread(values), ~np.isnan(values))
        judge(self.name, "unread", partial(_about_unread, self.name, what), **tallies)

    def _tally(self, odd: np.ndarray, usual: np.ndarray) -> dict[str, Any]:
        first = self.first(odd) if odd.any() else ""
        return {"first": first, "odd": self.counts[odd].sum(), "usual": self.counts[usual].sum()}

    def first(self, among: np.ndarray) -> str:
        at = int(among.argmax())
        return f"{self.spellings[at][:60]!r} in row {row_name((self.position == at).argmax())}"


def _about_order(name: str, order: str, other: str, first: str, odd: int, usual: int) -> None:
    if odd > _SLIPS * usual:
        raise UnclearDatesError(
            f"The dates in column {name!r} are read {_ORDER_NAMES[order]}, but {first} is "
            f"{_ORDER_NAMES[other]}. Write them all in one order, or as 2024-12-31."
        )


def _about_unread(name: str, what: str, first: str, odd: int, usual: int) -> Note | None:
    found = f"Column {name!r} holds {first}, which is not {what}"
    if odd > usual:
        raise InputError(f"{found}. Write such cells as {_EXAMPLES[what]}, or empty them.")
    return TableNote.UNREADABLE_TIMES(fault=found, n=odd) if odd else None


def _about_midnights(name: str, dates: int, times: int) -> Note | None:
    return None if times or dates < _MANY_MIDNIGHTS else TableNote.MIDNIGHTS(name=name)


_EXAMPLES = {"a date": "2024-12-31 18:15", "a time of day": "18:15", "a duration": "26:30:00"}


def _spell(value: object) -> str:
    if isinstance(value, pd.Period):
        value = value.asfreq("s", "start")
    return str(value).strip().removesuffix(".0")


def _n_years(*readings: np.ndarray) -> int:
    """Return how many years the fullest of these readings spans."""
    seconds = min(readings, key=lambda one: np.isnan(one).sum())
    return len(np.unique(seconds[~np.isnan(seconds)].astype("M8[s]").astype("M8[Y]")))

"""A table that is encoded in parts, with the warnings and errors of the whole.

What is said of a column depends on all its cells: a few unreadable dates are a warning, and mostly
unreadable ones an error. So an encoder hands ``judge`` its tallies, and the rule that reads them.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from genens.notes import Note

# Takes the tallies, and returns a warning or None. It may raise an InputError.
Verdict = Callable[..., Note | None]
Cases = dict[tuple[Any, str], tuple[Verdict, dict[str, Any]]]

_EXAMPLES_KEPT = 20


@dataclass
class Parts:
    """The tallies of the ``n_rows`` rows so far.

    ``date_orders`` holds the order of day and month that the whole table shows, by column.
    """

    date_orders: dict[Any, str | None] = field(default_factory=dict)
    n_rows: int = 0
    _totals: Cases = field(default_factory=dict)
    _latest: Cases = field(default_factory=dict)

    @contextmanager
    def encoding(self, n_rows: int) -> Iterator[None]:
        """Take what is encoded in the block for the next ``n_rows`` rows."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
        for key, (verdict, tallies) in self._latest.items():
            if earlier := self._totals.get(key):
                tallies = {name: _added(earlier[1][name], own) for name, own in tallies.items()}
            self._totals[key] = verdict, tallies
        self._latest, self.n_rows = {}, self.n_rows + n_rows

    def verdicts(self) -> list[Note]:
        """Return the warnings about all rows, or raise their error."""
        return [said for verdict, tallies in self._totals.values() if (said := verdict(**tallies))]


_current: ContextVar[Parts | None] = ContextVar("parts", default=None)
_row_names: ContextVar[Callable[[int], str] | None] = ContextVar("row_names", default=None)


def judge(column: Any, topic: str, verdict: Verdict, **tallies: Any) -> None:
    """Apply ``verdict`` now, or to the sums once all parts are in.

    A tally is a count, a set of examples, or the place of a first cell, which is "" without one.
    """
    if (parts := _current.get()) is not None:
        # A part that is encoded twice counts once.
        parts._latest[column, topic] = verdict, tallies
    elif message := verdict(**tallies):
        warnings.warn(message, stacklevel=3)


@contextmanager
def naming_rows(name: Callable[[int], str]) -> Iterator[None]:
    """Let the messages on what is encoded in the block ``name`` rows as their file does."""
    token = _row_names.set(name)
    try:
        yield
    finally:
        _row_names.reset(token)


def row_name(row: Any) -> str:
    """Name a row of the current part by its place in its file, or else in the whole table."""
    if name := _row_names.get():
        return name(row)
    return f"{row + (parts.n_rows if (parts := _current.get()) else 0)} (counting from 0)"


def date_orders() -> dict[Any, str | None]:
    return parts.date_orders if (parts := _current.get()) else {}


def _added(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, set):
        return set(sorted(earlier | later)[:_EXAMPLES_KEPT])
    return earlier or later if isinstance(earlier, str) else earlier + later

"""Progress of long work: the library reports it, and whoever listens shows it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# Called with a description of the work, the parts done, and the parts in all.
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send progress to ``listener`` inside the block; ``None`` silences it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(description: str, parts: Sequence[T]) -> Iterator[T]:
    """Iterate over ``parts`` and report each. Work nested in a part stays silent."""
    listener = _listener.get()
    if listener is None:
        yield from parts
        return
    _listener.set(None)
    try:
        for done, part in enumerate(parts):
            listener(description, done, len(parts))
            yield part
    finally:
        _listener.set(listener)
        listener(description, len(parts), len(parts))

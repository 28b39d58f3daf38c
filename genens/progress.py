"""Progress of long work: the library reports it, and whoever listens shows it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

# Called with a description of the work, the parts done, and the parts in all.
Listener = Callable[[str, int, int], None]


@dataclass
class _Channel:
    listener: Listener
    busy: bool = False


_channel: ContextVar[_Channel | None] = ContextVar("channel", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send progress to ``listener`` inside the block; ``None`` silences it."""
    token = _channel.set(None if listener is None else _Channel(listener))
    try:
        yield
    finally:
        _channel.reset(token)


def track(description: str, parts: Sequence[T]) -> Iterator[T]:
    """Iterate over ``parts`` and report each. Work nested in a part stays silent."""
    channel = _channel.get()
    if channel is None or channel.busy:
        yield from parts
        return
    channel.busy = True
    try:
        for done, part in enumerate(parts):
            channel.listener(description, done, len(parts))
            yield part
        channel.listener(description, len(parts), len(parts))
    finally:
        channel.busy = False

"""A kind of value is taken apart into simpler ones, and put together again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Kind:
    """``build(*split(value))`` equals ``value``. The name and the parts are in the file format."""

    name: str
    accepts: Callable[[Any], bool]
    split: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]


def exactly(cls: type) -> Callable[[Any], bool]:
    # A subclass, such as a named tuple, would come back as something else.
    return lambda value: type(value) is cls


def any_kind_of(cls: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, cls)


def as_text(name: str, cls: type, parse: Callable[[str], Any]) -> Kind:
    return Kind(name, exactly(cls), lambda value: [str(value)], parse)


def required(cls: type, part: Any) -> Any:
    """Refuse a part of another kind. A range in its place could unfold to any size."""
    if not isinstance(part, cls):
        raise TypeError(f"a {type(part).__name__} is out of place")
    return part

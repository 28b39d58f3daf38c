"""The classes that a saved model may hold, under names that outlive any move or renaming."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

CLASS_BY_NAME: dict[str, type] = {}
NAME_BY_CLASS: dict[type, str] = {}


def stored(name: str) -> Callable[[T], T]:
    """Let a dataclass or an estimator be saved as ``name``.

    The name and the class's fields are part of the file format: changing either needs a
    migration in ``genens.storage``.
    """

    def register(cls: T) -> T:
        CLASS_BY_NAME[name] = cls
        NAME_BY_CLASS[cls] = name
        return cls

    return register

"""The classes that a saved model may hold, under names that outlive any move or renaming."""

from collections.abc import Callable
from dataclasses import Field, dataclass, field
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T", bound=type)

CLASS_BY_NAME: dict[str, Callable[..., Any]] = {}
NAME_BY_CLASS: dict[type, str] = {}


def stored(name: str, build: Callable[..., Any] | None = None) -> Callable[[T], T]:
    """Let a dataclass or an estimator be saved as ``name``.

    The name and the class's fields are part of the file format: changing either needs a
    migration in ``genens.storage``. Classes that share a name are loaded by ``build``.
    """

    def register(cls: T) -> T:
        CLASS_BY_NAME[name] = build or cls
        NAME_BY_CLASS[cls] = name
        return cls

    return register


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def stored_dataclass(name: str, build: Any = None, *, eq: bool = False) -> Callable[[T], T]:
    """Make a frozen dataclass that is ``stored``. Most hold tensors, and compare by identity."""
    freeze: Any = dataclass(frozen=True, eq=eq)
    return lambda cls: stored(name, build)(freeze(cls))


def is_saved(field: Field[Any]) -> bool:
    """Whether a file holds this field of a dataclass; ``metadata={"saved": False}`` says no."""
    return field.init and field.metadata.get("saved", True)


def saved_state(estimator: Any) -> dict[str, Any]:
    """Return what an estimator saves besides its parameters: its other public attributes."""
    parameters, state = estimator.get_params(deep=False), vars(estimator).items()
    return {name: value for name, value in state if name[0] != "_" and name not in parameters}

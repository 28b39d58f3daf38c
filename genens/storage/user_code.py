"""A user's functions and classes: a file holds their names, and the user hands them back."""

from collections.abc import Callable, Iterable
from typing import Any

from genens.errors import InputError

Code = dict[str, Callable[..., Any]]


def check_named(name: str) -> None:
    if not name.isidentifier():
        raise InputError(
            f"Cannot save the function {name}: functions are saved by name, so define it with def."
        )


def by_name(functions: Iterable[Callable[..., Any]], needed: Iterable[str]) -> Code:
    """Index ``functions`` by name, and require each of ``needed`` among them.

    The module is left out of the name: a function from a script is in ``__main__`` when the model
    is saved, and in another module when it is loaded.
    """
    given = list(functions) if isinstance(functions, Iterable) else [functions]
    if not all(callable(function) and hasattr(function, "__name__") for function in given):
        raise InputError(f"functions must be a list of functions and classes, not {functions!r}.")
    code = {function.__name__: function for function in given}
    missing = ", ".join(sorted(set(needed) - set(code)))
    if missing:
        raise InputError(
            f"This model needs code that its file does not hold: {missing}. "
            f"Pass functions=[{missing}] to load_model, or --code FILE.py on the command line."
        )
    return code

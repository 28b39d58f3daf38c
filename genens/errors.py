"""The error for bad input, and the checks on settings that raise it."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import partial
from importlib.util import find_spec
from inspect import get_annotations
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Literal, Union, get_args, get_origin


class InputError(ValueError):
    """Data, a file or a setting that genens cannot use. The message names the cause."""


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Refuse a ``feature`` that lacks any of its optional ``modules``, and say how to get them."""
    if not all(map(find_spec, modules)):
        raise InputError(f'{feature} needs an extra. Run: pip install "genens-ssl[{extra}]"')


def nearest(word: object, options: Iterable[object], cutoff: float = 0.6) -> str:
    """Return " Did you mean ...?" for the option closest to ``word``, or "" if none is close."""
    by_spelling = {str(option).casefold(): option for option in options}
    close = get_close_matches(str(word).casefold(), by_spelling, 1, cutoff)
    return f" Did you mean {by_spelling[close[0]]!r}?" if close else ""


def check_choice(name: str, value: object, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(repr(option) for option in options)
        raise InputError(f"{name} must be one of {listed}, not {value!r}.")


def check_integer(name: str, value: object, low: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}.")


def check_number(
    name: str, value: object, low: float = 0, high: float = math.inf, *, positive: bool = False
) -> None:
    """Require a finite number from ``low`` to ``high``; with ``positive``, above ``low``."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and low <= number <= high) or (positive and number == low):
        start = f"above {low:g}" if positive else f"of at least {low:g}"
        end = f" and at most {high:g}" if math.isfinite(high) else ""
        wanted = f"number {start}{end}" if math.isfinite(low) else f"finite number{end}"
        raise InputError(f"{name} must be a {wanted}, not {value!r}.")


# The annotations of settings, each with the check that ``check_settings`` applies.
Count = Annotated[int, partial(check_integer, low=1)]
Whole = Annotated[int, partial(check_integer, low=0)]
Positive = Annotated[float, partial(check_number, positive=True)]
NonNegative = Annotated[float, check_number]
Share = Annotated[float, partial(check_number, high=1)]


def check_settings(owner: object) -> None:
    """Check each setting that a class of ours annotates with a range or with ``Literal`` words."""
    ours = (cls for cls in type(owner).__mro__ if cls.__module__.startswith("genens."))
    for name, kind in (pair for cls in ours for pair in get_annotations(cls).items()):
        kinds = get_args(kind) if get_origin(kind) is Union else [kind]
        if name not in vars(owner) or ((value := vars(owner)[name]) is None and NoneType in kinds):
            continue
        words = [word for one in kinds if get_origin(one) is Literal for word in get_args(one)]
        checks = [get_args(one)[1] for one in kinds if get_origin(one) is Annotated]
        takes_numbers = checks or float in kinds or int in kinds
        if words and (isinstance(value, str) or not takes_numbers):
            check_choice(f"{name}, unless it is a number," if takes_numbers else name, value, words)
        elif checks:
            checks[0](name, value)

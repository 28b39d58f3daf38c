"""The error for bad input, and the checks on settings that raise it."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral, Real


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

"""The columns that options name: the target, the votes, a group. A wrong name gets near ones."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import numpy as np

from genens.data.wording import listed
from genens.errors import InputError, nearest
from genens.files.table import Columns
from genens.limits import SOURCES

Target = str | int | Sequence[str | int]


def find_columns(table: Columns, target: Target) -> list[int]:
    """Return the positions of the columns that ``target`` names."""
    wanted = target if isinstance(target, Iterable) and not isinstance(target, str) else [target]
    positions = [at for one in wanted for at in _globbed(table, one) or [find_column(table, one)]]
    if not positions or len(set(positions)) < len(positions):
        raise InputError(f"target must name at least one column, each once, not {target!r}.")
    return positions


def _globbed(table: Columns, pattern: str | int) -> list[int]:
    """Return the columns that a pattern such as tag_* matches, unless it is itself a name."""
    if not isinstance(pattern, str) or not re.search(r"[*?\[]", pattern) or table.matches(pattern):
        return []
    return [at for at, name in enumerate(table.names) if fnmatchcase(name, pattern)]


def find_column(table: Columns, target: str | int) -> int:
    """Return the position of a column given by name or, from 0, by position."""
    if isinstance(target, bool) or not isinstance(target, str | Integral):
        raise InputError(f"A target is a column's name or position, not {target!r}.")
    found = table.matches(target) if isinstance(target, str) else []
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{table.path} has {len(found)} columns called {target!r}, at the positions {found}. "
            f"Rename one, or give the target's position."
        )
    width = len(table.names)
    # The command line gives positions as text.
    if not re.fullmatch(r"-?[0-9]+", str(target)):
        hint = nearest(target, table.names) or f" Its columns are {listed(table.names)}."
        raise InputError(f"{table.path} has no column {target!r}.{hint}")
    if not -width <= int(target) < width:
        raise InputError(f"{table.path} has no column {target}: positions are 0 to {width - 1}.")
    return int(target) % width


def split_at_commas(table: Columns, target: Any) -> Target | None:
    """Split each name at its commas, unless the table has a column of that very name."""
    if target is None:
        return None
    names: list[Any] = []
    for one in target if np.iterable(target) and not isinstance(target, str) else [target]:
        is_list = isinstance(one, str) and "," in one and not table.matches(one)
        names += map(str.strip, one.split(",")) if is_list else [one]
    return names


def new_targets(table: Columns, target: Target, votes: Any) -> list[str]:
    """Return the target's names if the table has none of them, and so gets them as new columns."""
    names = list(map(str, target)) if isinstance(target, Sequence) else []
    # Positions and patterns name columns that are there.
    if any(re.search(r"^-?\d+$|[*?[]", name) or table.matches(name) for name in names):
        return []
    others = set(table.names) - {table.names[at] for at in vote_inputs(votes, table.names)}
    for name in names:
        # A misspelt target would turn the true labels into a feature.
        if hint := nearest(name, others, cutoff=0.8):
            raise InputError(f"{table.path} lacks the target {name!r}.{hint} Or add it, empty.")
    return names


def vote_inputs(setting: Any, names: Sequence[str]) -> tuple[int, ...]:
    """Return the positions that ``vote_columns`` stands for: names, patterns or positions."""
    found: list[int] = []
    for key in [] if setting is None else setting if np.ndim(setting) else [setting]:
        if np.issubdtype(type(key), np.integer) and -len(names) <= key < len(names):
            own = [int(key) % len(names)]
        else:
            own = [at for at, name in enumerate(names) if name == key]
            own = own or [at for at, name in enumerate(names) if fnmatchcase(name, str(key))]
        if not own:
            raise InputError(f"vote_columns names {key!r}, which X lacks." + nearest(key, names))
        found += own
    SOURCES.check(len(set(found)), "X", "Leave out those with the fewest votes.")
    return tuple(dict.fromkeys(found))

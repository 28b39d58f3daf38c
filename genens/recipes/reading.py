"""Read a recipe, together with the recipes that it builds on."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from genens.errors import InputError
from genens.limits import NESTING, TABLES
from genens.recipes.building import FUNCTION, MEMBER_KEYS, NONE, build
from genens.recipes.files import beside, locate, read_toml, recipe_names


def recipe(source: str | os.PathLike[str]) -> Any:
    """Return the unfitted estimator that a recipe describes.

    A recipe that names a function, as in ``family = "mine.py:student"``, runs that Python file.

    Parameters
    ----------
    source : str or path
        The name of a recipe that comes with genens, such as "aode", or a TOML file.

    Raises
    ------
    InputError
        If there is no such recipe, or it holds a mistake. The message names the file and the key.
    """
    path = locate(source)
    return build(expanded(read_toml(path), path), str(path), path.parent)


def expanded(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return a table of the file ``path``, with what it takes from other recipes written out."""
    return _Expander((path,), Budget(str(path)), cache(read_toml)).table(table)


class Budget:
    """Limits the tables of one model, which can double with each recipe that it refers to."""

    def __init__(self, subject: str) -> None:
        self._subject, self._spent = subject, count(1)

    def spend(self, depth: int) -> None:
        """Count one table, which was reached through ``depth`` references."""
        NESTING.check(depth, self._subject)
        TABLES.check(next(self._spent), self._subject)


@dataclass(frozen=True)
class _Expander:
    """Writes out the recipes that one refers to. ``files`` is the chain that led to it."""

    files: tuple[Path, ...]
    budget: Budget
    read: Callable[[Path], dict[str, Any]]

    def table(self, table: dict[str, Any]) -> dict[str, Any]:
        self.budget.spend(len(self.files))
        own = {key: self._value(key, value) for key, value in table.items() if key != "extends"}
        return merged(self._other("extends", table["extends"]), own) if "extends" in table else own

    def _value(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return self.table(value)
        if isinstance(value, list):
            return [self._value("", item) for item in value]
        if key in MEMBER_KEYS and isinstance(value, str) and value != NONE:
            return self._members(key, value)
        if len(self.files) > 1 and isinstance(value, str) and (match := FUNCTION.fullmatch(value)):
            # The file is relative to the recipe that names it, not to the one that extends that.
            file = beside(self.files[-1].absolute().parent, match["file"])
            return f"{file}:{match['name']}"
        return value

    def _members(self, key: str, source: str) -> Any:
        other = self._other(key, source)
        for listed_under in MEMBER_KEYS:
            if listed_under in other:
                return other[listed_under]
        raise self._error(key, f"the recipe {source!r} lists no agents or candidates.")

    def _other(self, key: str, source: Any) -> dict[str, Any]:
        if not isinstance(source, str):
            raise self._error(key, f"expected a recipe's name or file in quotes, not {source!r}.")
        try:
            file = beside(self.files[-1].parent, source)
            is_file = source not in recipe_names() and (file.is_file() or file.suffix)
            path = locate(file if is_file else source)
            table = self.read(path)
        except InputError as error:
            raise self._error(key, str(error)) from error
        if any(file.exists() and path.samefile(file) for file in self.files):
            raise self._error(key, f"the recipe {source!r} builds on itself.")
        return replace(self, files=(*self.files, path)).table(table)

    def _error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.files[-1]}, key {key}: {problem}")


def merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Lay a recipe's own values over inherited ones. A table without ``type`` only amends."""
    result = base | own
    for key, value in own.items():
        if isinstance(value, dict) and "type" not in value and isinstance(base.get(key), dict):
            result[key] = merged(base[key], value)
    return result

"""Build one estimator for each point of a model's grid."""

import hashlib
import io
import json
import pickle
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle
from sklearn.base import clone, is_regressor

from genens.agents.scikit import unmarked
from genens.agents.start import check_agent
from genens.errors import InputError, nearest
from genens.recipes.building import ESTIMATOR_KEYS, FUNCTION, MEMBER_KEYS, NONE, build
from genens.recipes.files import beside, recipe_names
from genens.recipes.reading import Budget, expanded, merged

Recipes = Mapping[str, dict[str, Any]]

_LIBRARY_FOLDERS: tuple[str | Path, ...] = (
    Path(__file__).parents[1],
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


@dataclass(frozen=True, eq=False)
class Variant:
    """A model at one point of its grid. ``pickled`` gives each cell an estimator of its own."""

    params: dict[str, Any]
    pickled: bytes
    fingerprint: str
    predicts_number: bool

    @property
    def description(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.params.items())

    @property
    def columns(self) -> dict[str, Any]:
        """The grid's values, as the results name them."""
        return {f"param_{key}": value for key, value in self.params.items()}


Variants = Mapping[str, list[Variant]]


def variants_of(name: str, grid: dict[str, Any], recipes: Recipes, path: Path) -> list[Variant]:
    where = f"{path}, models.{name}"

    def written_out(table: dict[str, Any]) -> dict[str, Any]:
        return expanded(_Linker(recipes, where, Budget(where), (name,)).value("", table), path)

    base, axes = written_out(recipes[name]), axes_of(grid, where)
    variants = []
    for point in product(*axes.values()):
        table, params = base, dict(zip(axes, point, strict=True))
        for key, value in params.items():
            table = written_out(_with(table, key.split("."), value, f"{where}, grid.{key}"))
        estimator = build(table, where, path.parent)
        shown = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in params.items()}
        content = json.dumps(_with_code(table, path.parent), sort_keys=True, default=str)
        fingerprint = hashlib.sha256(content.encode()).hexdigest()
        pickled = cloudpickle.dumps(estimator)
        variants.append(Variant(shown, pickled, fingerprint, _predicts_number(estimator)))
    return variants


def variant_of(estimator: Any, where: str) -> Variant:
    """Return the variant for a model that was made in Python."""
    try:
        check_agent(estimator, None)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    pickler = _Pickler(buffer := io.BytesIO())
    try:
        pickler.dump(clone(estimator))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{where}: each cell needs a copy of the model, but {error}.") from error
    code = b"".join(file.read_bytes() for file in sorted(pickler.files))
    fingerprint = hashlib.sha256(buffer.getvalue() + code).hexdigest()
    return Variant({}, buffer.getvalue(), fingerprint, _predicts_number(estimator))


def _predicts_number(estimator: Any) -> bool:
    estimator = unmarked(estimator)
    return hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)


class _Pickler(cloudpickle.Pickler):
    """Notes the files of the user's own modules, whose code a pickle holds only by name."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: set[Path] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__ != "__main__":
            file = Path(getattr(sys.modules.get(value.__module__), "__file__", None) or "")
            if file.is_file() and not any(map(file.is_relative_to, _LIBRARY_FOLDERS)):
                self.files.add(file)
        return super().reducer_override(value)


def axes_of(grid: dict[str, Any], where: str, prefix: str = "") -> dict[str, list[Any]]:
    """Return the values to try for each dotted key."""
    axes: dict[str, list[Any]] = {}
    for key, values in grid.items():
        if isinstance(values, dict):
            axes |= axes_of(values, where, f"{prefix}{key}.")
        elif isinstance(values, list) and 0 < len(values) == len(set(map(repr, values))):
            axes[prefix + key] = values
        else:
            raise InputError(
                f"{where}, grid.{prefix}{key}: expected a list of different values, not {values!r}."
            )
    return axes


def _with(table: dict[str, Any], keys: list[str], value: Any, where: str) -> dict[str, Any]:
    key, *deeper = keys
    if deeper and not isinstance(table.get(key), dict):
        raise InputError(f"{where}: the model must give {key!r} as a table or a model's name.")
    return table | {key: _with(table[key], deeper, value, where) if deeper else value}


@dataclass(frozen=True)
class _Linker:
    """Writes out the study's other models wherever a value names them."""

    recipes: Recipes
    where: str
    budget: Budget
    trail: tuple[str, ...]

    def value(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            self.budget.spend(len(self.trail))
            table = {key: self.value(key, part) for key, part in value.items()}
            parent = table.get("extends")
            if isinstance(parent, str) and parent in self.recipes and parent not in recipe_names():
                del table["extends"]
                return merged(self._model(parent), table)
            return table
        if isinstance(value, list):
            return [
                self._model(item) | {"name": item}
                if key in MEMBER_KEYS and _is_name(item)
                else self.value(key, item)
                for item in value
            ]
        if key in ESTIMATOR_KEYS and _is_name(value) and value != NONE:
            return self._model(value)
        return value

    def _model(self, name: str) -> Any:
        if name not in self.recipes:
            hint = nearest(name, self.recipes)
            raise InputError(f"{self.where}: there is no model {name!r}.{hint}")
        if name in self.trail:
            raise InputError(f"{self.where}: the model {name!r} contains itself.")
        return replace(self, trail=(*self.trail, name)).value("", self.recipes[name])


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and not FUNCTION.fullmatch(value)


def _with_code(value: Any, folder: Path) -> Any:
    """Replace each path to a user's code by its hash, so that only an edit reruns its cells."""
    if isinstance(value, dict):
        return {key: _with_code(part, folder) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_code(item, folder) for item in value]
    if isinstance(value, str) and (match := FUNCTION.fullmatch(value)):
        code = beside(folder, match["file"]).read_bytes()
        return f"{hashlib.sha256(code).hexdigest()}:{match['name']}"
    return value

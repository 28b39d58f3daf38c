"""Read a recipe with those that it builds on, check its settings, and build its estimator."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from inspect import Parameter, signature
from itertools import count
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import all_estimators

from genens.agents.start import check_agent
from genens.agents.views import ColumnView
from genens.errors import InputError, nearest
from genens.limits import NESTING, TABLES
from genens.recipes.files import beside, defined_in, locate, read_toml, recipe_names
from genens.training.members import Member

# Strict, so that "3" is no number and 1 is no switch.
_CONFIG = ConfigDict(strict=True, arbitrary_types_allowed=True)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_OWN_MODULES = ("genens", "genens.consensus")
_OTHER_PACKAGES = ("sklearn", "sslearn")
Table = Mapping[str, Any]

NONE = "None"
FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)", re.DOTALL)
# What these keys hold is more than their annotations say.
_FUNCTION_KEYS = ("family", "make_module", "make_model")
ESTIMATOR_KEYS = ("estimator", "base_estimator")
MEMBER_KEYS = ("agents", "candidates", "extra_agents")
# The keys of a member's table that are not its agent's.
_PLACE_KEYS: dict[str, Any] = {
    "name": str,
    "columns": list[str | int],
    "view": ColumnView,
    "agrees": bool,
    "exchanges": int,
    "fitted_once": bool,
}
_SETTINGS_KEYS = ("consensus", "inference", "schedule")


def parameters_of(cls: Any) -> dict[str, Parameter]:
    """Return what ``cls`` takes. Only genens's own annotations are kept, as only they bind."""
    is_ours = isinstance(cls, type) and cls.__module__.startswith("genens.")
    hints = get_type_hints(cls.__init__) if is_ours else {}
    return {
        name: parameter.replace(annotation=hints.get(name, Any))
        for name, parameter in signature(cls).parameters.items()
        if parameter.kind not in _VARIADIC
    }


def check_keys(
    owner: str, keys: Collection[str], parameters: Mapping[str, Parameter], extra: Collection[str]
) -> None:
    """Require each needed parameter, and refuse a key that is no parameter nor in ``extra``."""
    valid = [*parameters, *extra]
    for key in keys:
        if key not in valid:
            hint = nearest(key, valid) or f" Its keys are {', '.join(valid)}."
            raise InputError(f"{owner} has no key {key!r}.{hint}")
    for name, parameter in parameters.items():
        if parameter.default is Parameter.empty and name not in keys:
            raise InputError(f"{owner} needs the key {name!r}.")


def checked(value: Any, annotation: Any) -> Any:
    """Return ``value`` if it suits the annotation; an array becomes a tuple where it must."""
    # Inside a list, because pydantic takes no configuration for a dataclass on its own.
    adapter = TypeAdapter(list[annotation], config=_CONFIG)
    try:
        adapter.validate_python([value])
    except ValidationError as error:
        problems = error.errors()
        if isinstance(value, list) and any(each["type"] == "tuple_type" for each in problems):
            return checked(tuple(value), annotation)
        wanted = dict.fromkeys(each["msg"].removeprefix("Input should be ") for each in problems)
        raise InputError(f"expected {' or '.join(wanted)}, not {problems[0]['input']!r}.") from None
    return value


def own_classes() -> dict[str, type]:
    """Return the public estimators and settings objects, by name."""
    modules = map(import_module, _OWN_MODULES)
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    return {
        name: value
        for name, value in public.items()
        if inspect.isclass(value)
        and not issubclass(value, Exception)
        and not inspect.isabstract(value)
    }


def find_class(name: Any) -> type:
    if not isinstance(name, str):
        raise InputError(f'expected a name in quotes, such as "NaiveBayes", not {name!r}.')
    if "." in name:
        return _other_class(name)
    own = own_classes()
    if name in own:
        return own[name]
    hint = _scikit_hint(name) or nearest(name, own)
    raise InputError(f"there is no type {name!r}.{hint} The types are {', '.join(sorted(own))}.")


def _other_class(name: str) -> type:
    module_name, _, class_name = name.rpartition(".")
    parts = name.split(".")
    if parts[0] not in _OTHER_PACKAGES or any(part.startswith("_") for part in parts):
        raise InputError(
            f"a dotted name must be a public estimator of sklearn or sslearn, not {name!r}."
            + (nearest(class_name, own_classes()) if parts[0] == "genens" else "")
        )
    if find_spec(parts[0]) is None:
        raise InputError(f"{name} needs a package that is missing: pip install {parts[0]}")
    try:
        module = import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"cannot import {module_name}: {error}.{_scikit_hint(class_name)}"
        ) from error
    estimators = {
        key: value
        for key, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, BaseEstimator)
    }
    if class_name not in estimators:
        hint = _scikit_hint(class_name) or nearest(class_name, estimators)
        raise InputError(f"{module_name} has no estimator {class_name!r}.{hint}")
    return estimators[class_name]


def _scikit_hint(class_name: str) -> str:
    """Suggest the dotted name of the scikit-learn estimator with exactly this name."""
    found = dict(all_estimators()).get(class_name)
    if found is None:
        return ""
    return f" Did you mean '{found.__module__.partition('._')[0]}.{class_name}'?"


def build(table: Table, where: str, base_dir: Path) -> Any:
    """Return the unfitted estimator that ``table`` describes: a ``type``, and its arguments.

    Errors name the table as ``where``, such as "study.toml, models.rsm". The file in
    "file.py:function" is relative to ``base_dir``. The table is left unchanged.
    """
    # Each file runs once: a saved model cannot hold two functions of one name.
    return _Reader(where, base_dir, cache(defined_in)).estimator(table)


def _estimator_type(maker: Any) -> str | None:
    if not isinstance(maker, type):
        return None
    return "regressor" if issubclass(maker, RegressorMixin) else "classifier"


def is_name(value: Any) -> bool:
    """Whether ``value`` is a text other than "file.py:function"."""
    return isinstance(value, str) and not FUNCTION.fullmatch(value)


@dataclass(frozen=True)
class _Reader:
    """Builds the object for one value of a recipe, and names its file and ``key`` in errors.

    ``wanted`` is the type of estimator that the ensemble around it takes, if there is one.
    """

    where: str
    base_dir: Path
    run_file: Callable[[Path], Mapping[str, Any]]
    key: str = ""
    wanted: str | None = None

    def estimator(self, value: Any, extra_keys: tuple[str, ...] = ()) -> Any:
        built = self._object(value, extra_keys)
        try:
            check_agent(built, self.wanted)
            suits = not type(built).__module__.startswith("genens.consensus")
        except InputError:
            suits = False
        if not suits:
            wanted = self.wanted or "classifier or regressor"
            raise self._error(f"a {wanted} is needed here, and {type(built).__name__} is none.")
        return built

    def _object(self, table: Any, extra_keys: tuple[str, ...] = ()) -> Any:
        if isinstance(table, str) and FUNCTION.fullmatch(table):
            table = {"type": table}
        if not isinstance(table, Mapping):
            raise self._error(f'expected a table such as {{type = "NaiveBayes"}}, not {table!r}.')
        if "type" not in table:
            typo = "".join(f" Is {key!r} meant for it?" for key in table if nearest(key, ["type"]))
            raise self._error(f"the key 'type' is missing; it names the class to build.{typo}")
        cls = self._at("type")._maker(table["type"])
        parameters = parameters_of(cls)
        with self._blamed():
            check_keys(cls.__name__, table, parameters, ("type", *extra_keys))
        inner = replace(self, wanted=_estimator_type(cls))
        arguments = {
            name: inner._at(name)._argument(parameter, table[name])
            for name, parameter in parameters.items()
            if name in table
        }
        with self._blamed():
            built = cls(**arguments)
            # scikit-learn keeps its rules here, and would apply them only in fit.
            if hasattr(type(built), "_parameter_constraints"):
                built._validate_params()
        return built

    def _maker(self, name: Any) -> Any:
        """Return the class that a ``type`` names, or the user's function that makes the object."""
        if isinstance(name, str) and FUNCTION.fullmatch(name):
            return self._function(name)
        with self._blamed():
            return find_class(name)

    def _argument(self, parameter: Parameter, value: Any) -> Any:
        name = parameter.name
        if name in _FUNCTION_KEYS:
            return self._function(value)
        if value == NONE:
            value = None
        elif name == "column_kinds":
            # Its keys are the user's columns, of which one may be called "type".
            with self._blamed():
                return checked(value, dict[str, str])
        elif name in MEMBER_KEYS:
            return self._members(value)
        elif name in ESTIMATOR_KEYS and isinstance(value, list):
            value = self._value(value)
        elif name in ESTIMATOR_KEYS or (name in _SETTINGS_KEYS and not is_name(value)):
            value = self._object(value)
        else:
            value = self._value(value)
        if isinstance(value, list) and isinstance(parameter.default, tuple):
            value = tuple(value)
        with self._blamed():
            return checked(value, parameter.annotation)

    def _value(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            if "type" in value:
                return self._object(value)
            return {key: self._at(key)._value(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self._item(at)._value(part) for at, part in enumerate(value)]
        if isinstance(value, str) and FUNCTION.fullmatch(value):
            return self._function(value)
        return None if value == NONE else value

    def _members(self, entries: Any) -> list[Any]:
        if not isinstance(entries, list) or not entries:
            raise self._error(f"expected one or more tables, each under [[{self.key}]].")
        return [self._item(at)._member(entry) for at, entry in enumerate(entries)]

    def _member(self, entry: Any) -> Any:
        if isinstance(entry, str):
            return self.estimator(entry)
        agent, place = self.estimator(entry, extra_keys=tuple(_PLACE_KEYS)), {}
        for key in _PLACE_KEYS.keys() & entry.keys():
            reader, value = self._at(key), entry[key]
            if key == "view":
                value = reader._object({"type": value} if isinstance(value, str) else value)
            with reader._blamed():
                place[key] = checked(value, _PLACE_KEYS[key])
        # With an empty name, the ensemble names the agent after its class.
        name = place.pop("name", "")
        if place.keys() <= {"columns"}:
            return (name, agent, *place.values()) if name or place else agent
        with self._blamed():
            return Member(name, agent, **place)

    def _function(self, value: Any) -> Any:
        match = FUNCTION.fullmatch(value) if isinstance(value, str) else None
        if match is None:
            raise self._error(f'expected "file.py:function", not {value!r}.')
        with self._blamed():
            path, name = beside(self.base_dir, match["file"]).resolve(), match["name"]
        if not path.is_file():
            hint = nearest(path.name, (file.name for file in path.parent.glob("*.py")))
            raise self._error(f"the file {path} does not exist.{hint}")
        with self._blamed():
            functions = self.run_file(path)
        if name not in functions:
            raise self._error(f"{path} defines no function {name!r}.{nearest(name, functions)}")
        return functions[name]

    def _at(self, key: str) -> "_Reader":
        return replace(self, key=f"{self.key}.{key}" if self.key else key)

    def _item(self, position: int) -> "_Reader":
        return replace(self, key=f"{self.key}[{position}]")

    def _error(self, problem: str) -> InputError:
        place = f"{self.where}, key {self.key}" if self.key else self.where
        return InputError(f"{place}: {problem}")

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Add the file and the key to an objection from a check or a constructor."""
        try:
            yield
        except (ValueError, TypeError) as error:
            raise self._error(str(error)) from error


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

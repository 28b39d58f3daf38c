"""Read a recipe with those that it builds on, check its settings, and build its estimator."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from inspect import Parameter, isabstract, isclass, signature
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

_NONE = "None"
FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)", re.DOTALL)
# What these keys hold is more than their annotations say.
_FUNCTION_KEYS = ("family", "make_module", "make_model")
_ESTIMATOR_KEYS = ("estimator", "base_estimator")
_MEMBER_KEYS = ("agents", "candidates", "extra_agents")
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
    classes = {name: one for name, one in public.items() if isclass(one) and not isabstract(one)}
    return {name: one for name, one in classes.items() if not issubclass(one, Exception)}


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
        hint = _scikit_hint(class_name)
        raise InputError(f"cannot import {module_name}: {error}.{hint}") from error
    classes = {key: one for key, one in vars(module).items() if isclass(one)}
    estimators = {key: one for key, one in classes.items() if issubclass(one, BaseEstimator)}
    if class_name not in estimators:
        hint = _scikit_hint(class_name) or nearest(class_name, estimators)
        raise InputError(f"{module_name} has no estimator {class_name!r}.{hint}")
    return estimators[class_name]


def _scikit_hint(class_name: str) -> str:
    """Suggest the dotted name of the scikit-learn estimator with exactly this name."""
    found = dict(all_estimators()).get(class_name)
    return f" Did you mean '{found.__module__.partition('._')[0]}.{class_name}'?" if found else ""


def build(table: Table, where: str, base_dir: Path) -> Any:
    """Return the unfitted estimator that ``table`` describes: a ``type``, and its arguments.

    Errors name the table as ``where``, such as "study.toml, models.rsm". The file in
    "file.py:function" is relative to ``base_dir``. The table is left unchanged.
    """
    # Each file runs once: a saved model cannot hold two functions of one name.
    return _Reader(where, base_dir, cache(defined_in)).estimator(table)


def _is_function(value: Any) -> bool:
    return isinstance(value, str) and bool(FUNCTION.fullmatch(value))


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and value != _NONE and not _is_function(value)


@dataclass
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
        table = {"type": table} if _is_function(table) else table
        if not isinstance(table, Mapping):
            raise self._error(f'expected a table such as {{type = "NaiveBayes"}}, not {table!r}.')
        if "type" not in table:
            typo = "".join(f" Is {key!r} meant for it?" for key in table if nearest(key, ["type"]))
            raise self._error(f"the key 'type' is missing; it names the class to build.{typo}")
        cls = self._at("type")._maker(table["type"])
        parameters = parameters_of(cls)
        valid = [*parameters, "type", *extra_keys]
        for key in (key for key in table if key not in valid):
            hint = nearest(key, valid) or f" Its keys are {', '.join(valid)}."
            raise self._error(f"{cls.__name__} has no key {key!r}.{hint}")
        for name, parameter in parameters.items():
            if parameter.default is Parameter.empty and name not in table:
                raise self._error(f"{cls.__name__} needs the key {name!r}.")
        inner = replace(self, wanted=None)
        if isinstance(cls, type):
            inner.wanted = "regressor" if issubclass(cls, RegressorMixin) else "classifier"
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
        if _is_function(name):
            return self._function(name)
        with self._blamed():
            return find_class(name)

    def _argument(self, parameter: Parameter, value: Any) -> Any:
        name, annotation = parameter.name, parameter.annotation
        if name in _FUNCTION_KEYS:
            return self._function(value)
        if value == _NONE:
            value = None
        elif name == "column_kinds":
            # Its keys are the user's columns, of which one may be called "type".
            annotation = dict[str, str]
        elif name in _MEMBER_KEYS:
            if not isinstance(value, list) or not value:
                raise self._error(f"expected one or more tables, each under [[{self.key}]].")
            return [self._at(at)._member(entry) for at, entry in enumerate(value)]
        elif name in _ESTIMATOR_KEYS and not isinstance(value, list):
            value = self._object(value)
        else:
            is_table = name in _SETTINGS_KEYS and not _is_name(value)
            value = self._object(value) if is_table else self._value(value)
        if isinstance(value, list) and isinstance(parameter.default, tuple):
            value = tuple(value)
        with self._blamed():
            return checked(value, annotation)

    def _value(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            if "type" in value:
                return self._object(value)
            return {key: self._at(key)._value(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self._at(at)._value(part) for at, part in enumerate(value)]
        return self._function(value) if _is_function(value) else None if value == _NONE else value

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
        if not _is_function(value):
            raise self._error(f'expected "file.py:function", not {value!r}.')
        with self._blamed():
            file, _, name = value.rpartition(":")
            if not (path := beside(self.base_dir, file).resolve()).is_file():
                hint = nearest(path.name, (file.name for file in path.parent.glob("*.py")))
                raise InputError(f"the file {path} does not exist.{hint}")
            if name not in (functions := self.run_file(path)):
                raise InputError(f"{path} defines no function {name!r}.{nearest(name, functions)}")
        return functions[name]

    def _at(self, step: str | int) -> "_Reader":
        key = f"{self.key}[{step}]" if isinstance(step, int) else f"{self.key}.{step}"
        return replace(self, key=key.removeprefix("."))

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
    """
    path = locate(source)
    return build(Expander((path,), str(path)).table(read_toml(path)), str(path), path.parent)


@dataclass(frozen=True)
class Expander:
    """Writes out the recipes that a table refers to, and in a study the other ``models``.

    ``files`` and ``names`` are the recipes and the models that led to the table.
    """

    files: tuple[Path, ...]
    where: str
    models: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    read: Callable[[Path], dict[str, Any]] = field(default_factory=lambda: cache(read_toml))
    n_tables: Iterator[int] = field(default_factory=lambda: count(1))

    def table(self, table: dict[str, Any]) -> dict[str, Any]:
        NESTING.check(len(self.files) + len(self.names), self.where)
        # The tables can double with each reference.
        TABLES.check(next(self.n_tables), self.where)
        own = {key: self._value(key, value) for key, value in table.items() if key != "extends"}
        if (parent := table.get("extends")) is None:
            return own
        is_model = parent in list(self.models) and parent not in recipe_names()
        return merged(self.model(parent) if is_model else self._other("extends", parent), own)

    def model(self, name: str) -> dict[str, Any]:
        if name not in self.models:
            hint = nearest(name, self.models)
            raise InputError(f"{self.where}: there is no model {name!r}.{hint}")
        if name in self.names:
            raise InputError(f"{self.where}: the model {name!r} contains itself.")
        return replace(self, names=(*self.names, name)).table(self.models[name])

    def _value(self, key: str, value: Any, is_listed: bool = False) -> Any:
        if isinstance(value, dict):
            return self.table(value)
        if isinstance(value, list):
            return [self._value(key, item, is_listed=True) for item in value]
        if key in _MEMBER_KEYS and _is_name(value) and not is_listed:
            other = self._other(key, value)
            for members in (other[under] for under in _MEMBER_KEYS if under in other):
                return members
            raise self._error(key, f"the recipe {value!r} lists no agents or candidates.")
        if key in (*_MEMBER_KEYS, *_ESTIMATOR_KEYS) and _is_name(value) and self.models:
            return self.model(value) | ({"name": value} if key in _MEMBER_KEYS else {})
        if len(self.files) > 1 and _is_function(value):
            # The file is relative to the recipe that names it, not to the one that extends that.
            file, _, name = value.rpartition(":")
            return f"{beside(self.files[-1].absolute().parent, file)}:{name}"
        return value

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
        return replace(self, files=(*self.files, path), models={}).table(table)

    def _error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.files[-1]}, key {key}: {problem}")


def merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Lay a recipe's own values over inherited ones. A table without ``type`` only amends."""
    result = base | own
    for key, value in own.items():
        if isinstance(value, dict) and "type" not in value and isinstance(base.get(key), dict):
            result[key] = merged(base[key], value)
    return result

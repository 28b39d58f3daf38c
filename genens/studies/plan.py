"""A study's plan: an estimator for each point of a grid, and the cells with their stored keys."""

import hashlib
import io
import json
import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, is_dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor

from genens.agents.scikit import unmarked
from genens.agents.start import check_agent
from genens.errors import InputError, nearest
from genens.limits import STUDY_CELLS
from genens.recipes import building
from genens.recipes.building import ESTIMATOR_KEYS, FUNCTION, MEMBER_KEYS, NONE, Budget, is_name
from genens.recipes.files import beside, recipe_names
from genens.studies.metrics import OF_INFORMATION, OF_VOTES
from genens.studies.sets import StudySet
from genens.studies.settings import Settings
from genens.studies.splits import Draw
from genens.studies.store import FORMAT_VERSION
from genens.training.schedules import Steps

Recipes = Mapping[str, dict[str, Any]]

_LIBRARY_FOLDERS: tuple[str | Path, ...] = (
    Path(__file__).parents[1],
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)
_SHORTEN = "Shorten its grids, lists or repeats, or split it into several files."
_MOST_WHEN_QUICK = {"max_iter": 20, "max_steps": 20, "n_draws": 20, "n_warmup": 20}


@dataclass(frozen=True, eq=False)
class Variant:
    """A model at one point of its grid. ``pickled`` gives each cell an estimator of its own."""

    params: dict[str, Any]
    pickled: bytes
    fingerprint: str
    predicts_number: bool
    calibrates: bool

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
        linker = _Linker(recipes, where, Budget(where), (name,))
        return building.expanded(linker.value("", table), path)

    base, axes = written_out(recipes[name]), axes_of(grid, where)
    variants = []
    for point in product(*axes.values()):
        table, params = base, dict(zip(axes, point, strict=True))
        for key, value in params.items():
            table = written_out(_with(table, key.split("."), value, f"{where}, grid.{key}"))
        estimator = building.build(table, where, path.parent)
        shown = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in params.items()}
        content = json.dumps(_with_code(table, path.parent), sort_keys=True, default=str)
        fingerprint = hashlib.sha256(content.encode()).hexdigest()
        pickled = cloudpickle.dumps(estimator)
        variants.append(Variant(shown, pickled, fingerprint, *_kind_of(estimator)))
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
    return Variant({}, buffer.getvalue(), fingerprint, *_kind_of(estimator))


def _kind_of(estimator: Any) -> tuple[bool, bool]:
    estimator = unmarked(estimator)
    predicts_number = hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)
    return predicts_number, getattr(estimator, "has_folds", False) and not predicts_number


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
                return building.merged(self._model(parent), table)
            return table
        if isinstance(value, list):
            return [
                self._model(item) | {"name": item}
                if key in MEMBER_KEYS and is_name(item)
                else self.value(key, item)
                for item in value
            ]
        if key in ESTIMATOR_KEYS and is_name(value) and value != NONE:
            return self._model(value)
        return value

    def _model(self, name: str) -> Any:
        if name not in self.recipes:
            hint = nearest(name, self.recipes)
            raise InputError(f"{self.where}: there is no model {name!r}.{hint}")
        if name in self.trail:
            raise InputError(f"{self.where}: the model {name!r} contains itself.")
        return replace(self, trail=(*self.trail, name)).value("", self.recipes[name])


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


@dataclass(frozen=True, eq=False)
class Cell:
    """One model on one draw of a data set's rows, and the ``key`` that stores its result."""

    key: str
    data: str
    label: str
    variant: Variant
    draw: Draw
    labeled_only: bool

    @property
    def place(self) -> dict[str, Any]:
        """The columns that tell this cell from the others in the results."""
        return {
            "data": self.data,
            "model": self.label,
            "params": self.variant.description,
            "labeled": str(self.draw.labeled),
            "unlabeled": str(self.draw.unlabeled),
            "repeat": self.draw.repeat,
            "fold": self.draw.fold,
        }


def check_size(settings: Settings, path: Path) -> None:
    """Refuse a study with too many cells, before any is made."""
    protocol = settings.protocol
    draws = len(protocol.labeled) * len(protocol.unlabeled) * protocol.runs_per_repeat
    cells = 0
    for name in settings.labels:
        role = settings.models[name]
        points = prod(map(len, axes_of(role.grid, f"{path}, models.{name}").values()))
        # A grid is built even if it runs on no data set.
        repeats = sum(map(settings.repeats_on, filter(role.runs_on, settings.data)))
        cells += points * draws * (repeats or protocol.repeats)
    STUDY_CELLS.check(cells, f"The study {path}", _SHORTEN)


def plan(
    name: str, data: StudySet, settings: Settings, variants: Variants, quick: bool
) -> Iterator[Cell]:
    """Yield the set's cells in the file's order. An impossible draw is refused before any runs."""
    draws = _draws(name, data, settings, quick)
    STUDY_CELLS.check(len(draws) * sum(map(len, variants.values())), "The study", _SHORTEN)
    for draw in draws:
        if draw.repeat == 0 or draw.split == "file":
            data.rows(draw)
    content, needs_sources = data.fingerprint(), not all(draw.labeled for draw in draws)
    told = {
        variant
        for model in (settings.labels if needs_sources else ())
        for variant in variants[model]
        if settings.models[model].runs_on(name) and data.give_sources(pickle.loads(variant.pickled))
    }
    if needs_sources and not told:
        raise InputError("labeled cannot be 0, unless a model has vote_columns, rules or classes.")
    for model, label in settings.labels.items():
        if not (role := settings.models[model]).runs_on(name):
            continue
        chosen = _quick_variants(variants[model]) if quick else variants[model]
        for variant, draw in product(chosen, draws):
            if not draw.labeled and (role.labeled_only or variant not in told):
                continue
            # Stored cells are found by this: any change to it needs a new FORMAT_VERSION.
            identity = (FORMAT_VERSION, content, variant.fingerprint, *vars(draw).values())
            # Cells without the second mark hold these metrics in another meaning.
            revised = (OF_VOTES if variant.calibrates else OF_INFORMATION).keys() & settings.metrics
            marks = ("labeled only",) * role.labeled_only + ("own votes",) * bool(revised)
            key = hashlib.sha256(repr(identity + marks).encode()).hexdigest()
            yield Cell(key, name, label, variant, draw, role.labeled_only)


def _draws(name: str, data: StudySet, settings: Settings, quick: bool) -> list[Draw]:
    protocol, bias = settings.protocol, settings.bias_on(name)
    has_classes = not data.multilabel and data.numbers is None
    sampling = protocol.sampling or ("stratified" if has_classes and not bias else "random")
    if data.numbers is not None and sampling == "per-class":
        raise InputError('a number has no classes. Use sampling = "random" or "stratified".')
    if (data.multilabel or (bias and bias.by == "class")) and sampling != "random":
        what = "a multi-label set" if data.multilabel else "a bias by class"
        raise InputError(f'{what} needs sampling = "random", not "{sampling}".')
    split = protocol.split.replace("k-", f"{protocol.folds}-")
    runs = product(range(settings.repeats_on(name)), range(protocol.runs_per_repeat))
    amounts = product(
        protocol.labeled, protocol.unlabeled, data.listed if split == "file" else runs
    )
    draws = [
        Draw(split, sampling, labeled, unlabeled, settings.seed, repeat, fold, quick)
        for labeled, unlabeled, (repeat, fold) in amounts
    ]
    return _quick_draws(draws, data) if quick else draws


def _quick_variants(variants: list[Variant]) -> list[Variant]:
    """Keep every combination of each grid key's first and last value."""
    first, last = variants[0].params, variants[-1].params
    return [v for v in variants if all(v.params[key] in (first[key], last[key]) for key in first)]


def _quick_draws(draws: list[Draw], data: StudySet) -> list[Draw]:
    """Keep one repeat of the first and last amounts, lowered to what the small set can give."""
    first, last = draws[0], draws[-1]
    kept = [
        draw
        for draw in draws
        if draw.repeat == first.repeat
        and str(draw.labeled) in (str(first.labeled), str(last.labeled))
        and str(draw.unlabeled) in (str(first.unlabeled), str(last.unlabeled))
    ]
    # Amounts are compared as text, because in Python the count 1 equals the share 1.0.
    labeled = {str(draw.labeled): draw.labeled for draw in kept}
    unlabeled = {str(draw.unlabeled): draw.unlabeled for draw in kept}
    for draw in kept:
        rows = data.rows(draw)
        if isinstance(count := labeled[str(draw.labeled)], int):
            given = len(rows.labeled)
            if draw.sampling == "per-class" and given:
                given = int(np.unique(data.y[rows.labeled], return_counts=True)[1].min())
            labeled[str(draw.labeled)] = min(count, given)
        if isinstance(draw.unlabeled, int) and len(rows.unlabeled) < draw.unlabeled:
            unlabeled[str(draw.unlabeled)] = "all"
    lowered = (
        replace(draw, labeled=labeled[str(draw.labeled)], unlabeled=unlabeled[str(draw.unlabeled)])
        for draw in kept
    )
    return list({repr(draw): draw for draw in lowered}.values())


def shortened(value: Any, key: str = "") -> Any:
    """Return an estimator, or any setting of one, with its counts of iterations capped."""
    if key in _MOST_WHEN_QUICK and isinstance(value, int):
        return min(value, _MOST_WHEN_QUICK[key])
    if key == "schedule" and value == "steps":
        return shortened(Steps())
    if isinstance(value, list | tuple):
        return type(value)(map(shortened, value))
    if isinstance(value, BaseEstimator):
        # The solvers of other libraries are quick, and warn when they are stopped early.
        if not type(value).__module__.startswith("genens."):
            return value
        settings = value.get_params(deep=False)
        return value.set_params(**{key: shortened(each, key) for key, each in settings.items()})
    if is_dataclass(value) and not isinstance(value, type):
        # A member or a schedule. `replace` could not call the constructor of a user's subclass.
        value = copy(value)
        vars(value).update({name: shortened(each, name) for name, each in vars(value).items()})
    return value

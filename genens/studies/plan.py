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
from functools import partial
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
from genens.errors import InputError
from genens.limits import STUDY_CELLS
from genens.recipes.building import FUNCTION, Expander, build
from genens.recipes.files import beside
from genens.studies.metrics import OF_INFORMATION, OF_VOTES
from genens.studies.sets import StudySet
from genens.studies.settings import Settings
from genens.studies.splits import Draw
from genens.studies.store import FORMAT_VERSION
from genens.training.schedules import Steps

Recipes = Mapping[str, dict[str, Any]]

_LIBRARY_FOLDERS = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
_LIBRARY_FOLDERS.append(str(Path(__file__).parents[1]))
_SHORTEN = "Shorten its grids, lists or repeats, or split it into several files."
_MOST_WHEN_QUICK = {"max_iter": 20, "max_steps": 20, "n_draws": 20, "n_warmup": 20}


class Variant:
    """A model at one point of its grid. Its ``fingerprint`` is a hash of the ``identity``."""

    def __init__(self, estimator: Any, params: dict[str, Any], identity: bytes) -> None:
        # Each cell gets an estimator of its own from this.
        self.pickled = cloudpickle.dumps(estimator)
        self.params, self.fingerprint = params, hashlib.sha256(identity).hexdigest()
        self.description = ", ".join(f"{name}={value}" for name, value in params.items())
        self.columns = {f"param_{key}": value for key, value in params.items()}
        inner = unmarked(estimator)
        self.predicts_number = hasattr(inner, "__sklearn_tags__") and is_regressor(inner)
        self.calibrates = getattr(inner, "has_folds", False) and not self.predicts_number


Variants = Mapping[str, list[Variant]]


def variants_of(name: str, grid: dict[str, Any], recipes: Recipes, path: Path) -> Iterator[Variant]:
    where = f"{path}, models.{name}"
    expander = partial(Expander, (path,), where, recipes, (name,))
    base, axes = expander().table(recipes[name]), axes_of(grid, where)
    for point in product(*axes.values()):
        table, params = base, dict(zip(axes, point, strict=True))
        for key, value in params.items():
            table = expander().table(_with(table, key.split("."), value, f"{where}, grid.{key}"))
        estimator = build(table, where, path.parent)
        shown = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in params.items()}
        identity = json.dumps(_with_code(table, path.parent), sort_keys=True, default=str)
        yield Variant(estimator, shown, identity.encode())


def variant_of(estimator: Any, where: str) -> Variant:
    """Return the variant for a model that was made in Python."""
    files = set()

    class Pickler(cloudpickle.Pickler):
        """Notes the files of the user's own modules, whose code a pickle holds only by name."""

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type | FunctionType) and value.__module__ != "__main__":
                file = Path(getattr(sys.modules.get(value.__module__), "__file__", None) or "")
                if file.is_file() and not any(map(file.is_relative_to, _LIBRARY_FOLDERS)):
                    files.add(file)
            return super().reducer_override(value)

    try:
        check_agent(estimator, None)
        Pickler(buffer := io.BytesIO()).dump(estimator := clone(estimator))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{where}: each cell needs a copy of the model, but {error}.") from error
    code = b"".join(file.read_bytes() for file in sorted(files))
    return Variant(estimator, {}, buffer.getvalue() + code)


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
        model = {"data": self.data, "model": self.label, "params": self.variant.description}
        amounts = {"labeled": str(self.draw.labeled), "unlabeled": str(self.draw.unlabeled)}
        return model | amounts | {"repeat": self.draw.repeat, "fold": self.draw.fold}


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
    running = [
        (label, settings.models[model], variant)
        for model, label in settings.labels.items()
        for variant in (_ends_of_grid(variants[model]) if quick else variants[model])
        if settings.models[model].runs_on(name)
    ]
    content, asked = data.fingerprint(), [] if all(draw.labeled for draw in draws) else running
    told = {one for _, _, one in asked if data.give_sources(pickle.loads(one.pickled))}
    if asked and not told:
        raise InputError("labeled cannot be 0, unless a model has vote_columns, rules or classes.")
    for (label, role, variant), draw in product(running, draws):
        if draw.labeled or (variant in told and not role.labeled_only):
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


def _ends_of_grid(variants: list[Variant]) -> list[Variant]:
    """Keep every combination of each grid key's first and last value."""
    first, last = variants[0].params, variants[-1].params
    return [v for v in variants if all(v.params[key] in (first[key], last[key]) for key in first)]


def _quick_draws(draws: list[Draw], data: StudySet) -> list[Draw]:
    """Keep one repeat of the first and last amounts, lowered to what the small set can give."""
    # Amounts are compared as text, because in Python the count 1 equals the share 1.0.
    labeled = {str(draw.labeled): draw.labeled for draw in (draws[0], draws[-1])}
    unlabeled = {str(draw.unlabeled): draw.unlabeled for draw in (draws[0], draws[-1])}
    kept = [one for one in draws if one.repeat == draws[0].repeat]
    kept = [one for one in kept if str(one.labeled) in labeled and str(one.unlabeled) in unlabeled]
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

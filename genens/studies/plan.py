"""A study's plan: an estimator for each point of a grid, and the cells with their stored keys."""

import hashlib
import json
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, is_dataclass, replace
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor

from genens.agents.scikit import unmarked
from genens.agents.start import check_agent
from genens.errors import InputError
from genens.limits import STUDY_CELLS
from genens.parallel import constants_in
from genens.recipes.building import FUNCTION, Expander, build
from genens.recipes.files import beside
from genens.studies.metrics import OF_INFORMATION, OF_VOTES
from genens.studies.sets import StudySet
from genens.studies.settings import ModelRole, Settings
from genens.studies.splits import Draw
from genens.studies.store import FORMAT_VERSION
from genens.training.schedules import Steps

_LIBRARY_FOLDERS = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
_LIBRARY_FOLDERS.append(str(Path(__file__).parents[1]))
_SHORTEN = "Shorten its grids, lists or repeats, or split it into several files."
_MOST_WHEN_QUICK = {"max_iter": 20, "max_steps": 20, "n_draws": 20, "n_warmup": 20}


class Variant:
    """The model ``name`` at one point of its grid. ``fingerprint`` is a hash of ``identity``."""

    def __init__(
        self, name: str, role: ModelRole, params: dict[str, Any], estimator: Any, identity: bytes
    ) -> None:
        self.name, self.role, self.label = name, role, role.label or name
        # Each cell gets an estimator of its own from this.
        self.pickled = cloudpickle.dumps(estimator)
        self.fingerprint = hashlib.sha256(identity).hexdigest()
        ends = {key: (values[0], values[-1]) for key, values in role.grid.items()}
        self.is_at_ends = all(value in ends[key] for key, value in params.items())
        shown = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in params.items()}
        self.description = ", ".join(f"{key}={value}" for key, value in shown.items())
        self.columns = {f"param_{key}": value for key, value in shown.items()}
        inner = unmarked(estimator)
        self.predicts_number = hasattr(inner, "__sklearn_tags__") and is_regressor(inner)
        self.calibrates = getattr(inner, "has_folds", False) and not self.predicts_number


def variants_of(settings: Settings, objects: dict[str, Any], path: Path) -> Iterator[Variant]:
    """Yield the variants of the models that run. Those in ``objects`` were made in Python."""
    written = ((name, role) for name, role in settings.models.items() if name not in objects)
    recipes = {name: role.model_extra or {} for name, role in written}
    for name in settings.labels:
        role, where = settings.models[name], f"{path}, models.{name}"
        if name in objects:
            yield Variant(name, role, {}, *_copy_with_identity(objects[name], where))
            continue
        expander = partial(Expander, (path,), where, recipes, (name,))
        base = expander().table(recipes[name])
        for point in product(*role.grid.values()):
            table, params = base, dict(zip(role.grid, point, strict=True))
            for key, value in params.items():
                table = _with(table, key.split("."), value, f"{where}, grid.{key}")
                table = expander().table(table)
            estimator = build(table, where, path.parent)
            identity = json.dumps(_with_code(table, path.parent), sort_keys=True, default=str)
            yield Variant(name, role, params, estimator, identity.encode())


def _copy_with_identity(estimator: Any, where: str) -> tuple[Any, bytes]:
    try:
        check_agent(estimator, None)
        pickled = cloudpickle.dumps(estimator := clone(estimator))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{where}: each cell needs a copy of the model, but {error}.") from error
    # A pickle holds the code of the user's own modules only by name.
    modules = {part.__module__ for part in constants_in(estimator)} - {"__main__"}
    files = {Path(getattr(sys.modules.get(name), "__file__", None) or "") for name in modules}
    own = (file for file in sorted(files) if not any(map(file.is_relative_to, _LIBRARY_FOLDERS)))
    return estimator, pickled + b"".join(file.read_bytes() for file in own if file.is_file())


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
    variant: Variant
    draw: Draw

    @property
    def place(self) -> dict[str, Any]:
        """The columns that tell this cell from the others in the results."""
        variant, draw = self.variant, self.draw
        model = {"data": self.data, "model": variant.label, "params": variant.description}
        amounts = {"labeled": str(draw.labeled), "unlabeled": str(draw.unlabeled)}
        return model | amounts | {"repeat": draw.repeat, "fold": draw.fold}


def check_size(settings: Settings, path: Path) -> None:
    """Refuse a study with too many cells, before any is made."""
    protocol = settings.protocol
    draws = len(protocol.labeled) * len(protocol.unlabeled) * protocol.runs_per_repeat
    cells = 0
    for role in (role for role in settings.models.values() if role.run):
        # A grid is built even if it runs on no data set.
        repeats = sum(map(settings.repeats_on, filter(role.runs_on, settings.data)))
        cells += prod(map(len, role.grid.values())) * draws * (repeats or protocol.repeats)
    STUDY_CELLS.check(cells, f"The study {path}", _SHORTEN)


def plan(
    name: str, data: StudySet, settings: Settings, variants: list[Variant], quick: bool
) -> Iterator[Cell]:
    """Yield the set's cells in the file's order. An impossible draw is refused before any runs."""
    draws = _draws(name, data, settings, quick)
    STUDY_CELLS.check(len(draws) * len(variants), "The study", _SHORTEN)
    for draw in draws:
        if draw.repeat == 0 or draw.split == "file":
            data.rows(draw)
    # A quick study keeps every combination of each grid key's first and last value.
    running = [one for one in variants if one.role.runs_on(name) and (one.is_at_ends or not quick)]
    content, asked = data.fingerprint(), [] if all(draw.labeled for draw in draws) else running
    told = {one for one in asked if data.give_sources(pickle.loads(one.pickled))}
    if asked and not told:
        raise InputError("labeled cannot be 0, unless a model has vote_columns, rules or classes.")
    for variant, draw in product(running, draws):
        if draw.labeled or (variant in told and not variant.role.labeled_only):
            # Stored cells are found by this: any change to it needs a new FORMAT_VERSION.
            identity = (FORMAT_VERSION, content, variant.fingerprint, *vars(draw).values())
            # Cells without the second mark hold these metrics in another meaning.
            revised = (OF_VOTES if variant.calibrates else OF_INFORMATION).keys() & settings.metrics
            marks = ("labeled only",) * variant.role.labeled_only + ("own votes",) * bool(revised)
            key = hashlib.sha256(repr(identity + marks).encode()).hexdigest()
            yield Cell(key, name, variant, draw)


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

"""The cells of a study, each with the key that it is stored under, and those of a quick study."""

import hashlib
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, is_dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from genens.errors import InputError
from genens.limits import STUDY_CELLS
from genens.studies.sets import Draw, StudySet, draw_rows
from genens.studies.settings import Settings
from genens.studies.store import FORMAT_VERSION
from genens.studies.variants import Variant, Variants, axes_of
from genens.training.schedules import Steps

_MOST_WHEN_QUICK = {"max_iter": 20, "max_steps": 20, "n_draws": 20, "n_warmup": 20}


@dataclass(frozen=True, eq=False)
class Cell:
    """One model on one draw of a data set's rows, and the ``key`` that stores its result."""

    key: str
    data: str
    label: str
    variant: Variant
    draw: Draw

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
    draws = len(protocol.labeled) * len(protocol.unlabeled) * protocol.folds
    cells = 0
    for name in settings.labels:
        role = settings.models[name]
        points = prod(map(len, axes_of(role.grid, f"{path}, models.{name}").values()))
        # A grid is built even if it runs on no data set.
        repeats = sum(map(settings.repeats_on, filter(role.runs_on, settings.data)))
        cells += points * draws * (repeats or protocol.repeats)
    advice = "Shorten its grids, lists or repeats, or split it into several files."
    STUDY_CELLS.check(cells, f"The study {path}", advice)


def plan(
    name: str, data: StudySet, settings: Settings, variants: Variants, quick: bool
) -> Iterator[Cell]:
    """Yield the set's cells in the file's order. An impossible draw is refused before any runs."""
    draws = _draws(data, settings, settings.repeats_on(name), quick)
    for draw in draws:
        if draw.repeat == 0:
            draw_rows(data.y, data.n_train, draw, data.groups)
    content = data.fingerprint()
    for model, label in settings.labels.items():
        if not settings.models[model].runs_on(name):
            continue
        chosen = _quick_variants(variants[model]) if quick else variants[model]
        for variant, draw in product(chosen, draws):
            # Stored cells are found by this: any change to it needs a new FORMAT_VERSION.
            identity = (FORMAT_VERSION, content, variant.fingerprint, *vars(draw).values())
            key = hashlib.sha256(repr(identity).encode()).hexdigest()
            yield Cell(key, name, label, variant, draw)


def _draws(data: StudySet, settings: Settings, repeats: int, quick: bool) -> list[Draw]:
    protocol = settings.protocol
    has_classes = not data.multilabel and data.numbers is None
    sampling = protocol.sampling or ("stratified" if has_classes else "random")
    if data.numbers is not None and sampling == "per-class":
        raise InputError('a number has no classes. Use sampling = "random" or "stratified".')
    if data.multilabel and sampling != "random":
        raise InputError(f'a multi-label set needs sampling = "random", not "{sampling}".')
    draws = [
        Draw(protocol.split, sampling, labeled, unlabeled, settings.seed, repeat, fold, quick)
        for labeled in protocol.labeled
        for unlabeled in protocol.unlabeled
        for repeat in range(repeats)
        for fold in range(protocol.folds)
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
        if draw.repeat == 0
        and str(draw.labeled) in (str(first.labeled), str(last.labeled))
        and str(draw.unlabeled) in (str(first.unlabeled), str(last.unlabeled))
    ]
    # Amounts are compared as text, because in Python the count 1 equals the share 1.0.
    labeled = {str(draw.labeled): draw.labeled for draw in kept}
    unlabeled = {str(draw.unlabeled): draw.unlabeled for draw in kept}
    for draw in kept:
        rows = draw_rows(data.y, data.n_train, draw, data.groups)
        if isinstance(count := labeled[str(draw.labeled)], int):
            given = len(rows.labeled)
            if draw.sampling == "per-class":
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

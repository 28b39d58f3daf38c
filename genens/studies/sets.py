"""A study's data sets, read and made ready for its protocol."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from genens.agents.scikit import inputs_of
from genens.data.containers import as_rows
from genens.data.devices import CPU
from genens.data.groups import each_in_a_group, read_groups
from genens.data.images import image_paths, names_images
from genens.data.notation import RawCells
from genens.data.number_task import Number, read_numbers
from genens.data.pretrained import file_digest
from genens.data.schema import Schema
from genens.data.sparse_views import column_view
from genens.data.targets import read_cells
from genens.data.tasks import Task, classification_task
from genens.datasets import Dataset, load
from genens.datasets.reader import read_alike, take_groups
from genens.ensembles.agreement import AgreementEnsemble
from genens.ensembles.sources import has_sources
from genens.errors import InputError, nearest
from genens.evaluation.repairs import read_time
from genens.files.photos import CLASS, holds_photos
from genens.recipes.files import beside, explaining_options
from genens.studies import splits
from genens.studies.settings import Bias, DataSettings, Settings, Split
from genens.studies.splits import Draw, Rows, Splits, draw_rows, priority
from genens.workflow.sources import source_settings

_QUICK_ROWS, _QUICK_LABELS = 400, 10
_OPTIONS_ARE_KEYS = (
    "In a study, options are keys of the data set, such as decimal or image_encoder."
)


@dataclass(frozen=True, eq=False)
class StudySet:
    """One data set of a study. Its first ``n_train`` rows came from the training file.

    ``y`` is ``(rows,)`` of class positions or ``(rows, labels)`` of 0 and 1, and -1 where unknown.
    ``column_kinds`` and the encoders go to each model that takes them.
    ``groups`` numbers each row's group, if the set has any. ``task`` names the classes.
    A set for regressors has ``numbers``, NaN where unknown; ``y`` is then the tenth of them that
    each lies in, by which rows are split. ``listed`` has any splits that are not random, and
    ``odds`` each row's odds of a label. ``sources`` are settings for the ensembles that take votes.
    """

    X: Any
    y: np.ndarray
    n_train: int
    standardize: bool
    column_kinds: dict[str, str]
    text_encoder: str | None
    image_encoder: str | None
    task: Task
    groups: np.ndarray | None
    numbers: np.ndarray | None
    sources: dict[str, Any]
    listed: Splits = field(default_factory=dict)
    odds: np.ndarray | None = None

    @property
    def multilabel(self) -> bool:
        return self.y.ndim == 2

    def rows(self, draw: Draw) -> Rows:
        roles = self.listed.get((draw.repeat if draw.split == "file" else 0, draw.fold))
        return draw_rows(self.y, self.n_train, draw, self.groups, roles, self.odds)

    def schema(self, X: Any) -> Schema:
        return Schema.fit(X, [self.column_kinds], image_encoder=self.image_encoder)

    def give_sources(self, model: Any) -> bool:
        """Fill in the sources that ``model`` leaves unset, and return whether it then has any."""
        if not isinstance(model, AgreementEnsemble):
            return False
        unset = (name for name in self.sources if getattr(model, name) is None)
        return has_sources(model.set_params(**{name: self.sources[name] for name in unset}))

    def shares_test_rows(self, draw: Draw) -> bool:
        """Whether the runs are scored on mostly the same rows."""
        if draw.split != "file":
            return draw.split in ("given", "transductive")
        tests = [splits.masks(roles, len(self.y))[2] for roles in [*self.listed.values()][:2]]
        return bool(tests[0][tests[-1]].mean() > 0.5)

    def features(self, rows: np.ndarray, pool: np.ndarray) -> Any:
        """Return ``rows``, in the units of the training rows ``pool`` if the set is scaled."""
        if sparse.issparse(self.X):
            return self.X[rows]
        chosen = self.X.iloc[rows].reset_index(drop=True)
        if not self.standardize:
            return chosen
        words = [name for name, kind in self.column_kinds.items() if kind != "numeric"]
        numbers = self.X.drop(columns=words).select_dtypes("number").iloc[pool].astype(float)
        spread = numbers.std(ddof=0)
        scaled = (chosen[numbers.columns] - numbers.mean()) / spread.where(spread > 0, 1.0)
        return pd.concat([scaled, chosen.drop(columns=numbers.columns)], axis=1)[chosen.columns]

    def fingerprint(self) -> str:
        if sparse.issparse(self.X):
            names, parts = [], [self.X.data, self.X.indices, self.X.indptr]
            parts = [part.astype(float) for part in parts]
        else:
            names, X = list(map(str, self.X.columns)), self.X
            if self.image_encoder:
                # An image counts by its content, wherever its folder lies.
                X = _with_images(X, self.column_kinds, _content_of)
                names.append(self.image_encoder)
            parts = [pd.util.hash_pandas_object(X, index=False).to_numpy()]
        shape = (self.X.shape, self.y.shape, self.n_train, self.standardize, names)
        digest = hashlib.sha256(repr(shape).encode())
        # Left out when unset, so that the keys of cells stored without these settings still match.
        if self.column_kinds or self.text_encoder:
            digest.update(repr((sorted(self.column_kinds.items()), self.text_encoder)).encode())
        if self.sources:
            digest.update(repr(self.sources).encode())
        for run, roles in self.listed.items():
            parts += [np.bytes_(repr((run, {role: len(roles[role]) for role in roles})))]
            parts += roles.values()
        for part in (*parts, self.y, self.groups, self.numbers, self.odds):
            digest.update(b"" if part is None else part.tobytes())
        return digest.hexdigest()

    def capped(self, n_rows: int, seed: int) -> "StudySet":
        if n_rows >= len(self.y):
            return self
        order = np.random.default_rng(seed).permutation(len(self.y))
        first = priority(self.y[order], "random" if self.multilabel else "stratified")[:n_rows]
        rows = np.sort(order[first])
        X = self.X[rows] if sparse.issparse(self.X) else self.X.iloc[rows]
        groups, numbers = (one if one is None else one[rows] for one in (self.groups, self.numbers))
        n_train = int((rows < self.n_train).sum())
        return replace(self, X=X, y=self.y[rows], n_train=n_train, groups=groups, numbers=numbers)


def load_set(
    name: str, study: Settings, folder: Path, table: Any, of_numbers: bool, quick: bool
) -> StudySet:
    """Read the set that the study calls ``name``, unless Python gave its ``table``."""
    settings, split = study.data[name], study.protocol.split
    if split == "given" and settings.test is None:
        raise InputError('split = "given" needs the two files train and test.')
    if table is None:
        parts, groups = _read(name, settings, folder, of_numbers), None
    else:
        parts, groups = _given(table, None if of_numbers else -1)
    if parts[0].y is None:
        raise InputError("say which column holds the labels, with the key target.")
    kinds = {key: kind for key, kind in settings.column_kinds.items() if key != settings.group}
    if settings.group is not None:
        parts, groups = _take_groups(parts, settings.group, split)
    if settings.image_encoder:
        # Each file's paths start from its own folder.
        parts = [replace(one, X=_with_images(one.X, kinds, os.path.abspath)) for one in parts]
    X, y = _joined(parts)
    if sparse.issparse(X) and settings.scale == "standard":
        raise InputError('scale = "standard" would fill a sparse table. Use "none".')
    task: Task = Number.read(y, None) if of_numbers else classification_task(y, None)
    numbers = read_numbers(y, None) if of_numbers else None
    if numbers is None:
        codes = task.codes(task.truth(*task.encode(y, None)))
    else:
        codes, known = np.full(len(numbers), -1), ~np.isnan(numbers)
        codes[known] = task.strata(numbers[known, None])[0]
    groups = None if groups is None else each_in_a_group(groups)
    n_train, scaled = parts[0].X.shape[0], settings.scale == "standard"
    reading = (scaled, kinds, settings.text_encoder, settings.image_encoder)
    data = StudySet(X, codes, n_train, *reading, task, groups, numbers, _sources(settings, folder))
    if settings.splits is not None:
        data = replace(data, listed=splits.read_splits(beside(folder, settings.splits), len(codes)))
    else:
        data = data.capped(settings.rows or len(codes), study.seed)
        data = data.capped(_QUICK_ROWS, study.seed) if quick else data
        if quick and data.multilabel:
            commonest = np.argsort(-(data.y == 1).sum(axis=0), kind="stable")[:_QUICK_LABELS]
            data = replace(data, y=data.y[:, np.sort(commonest)])
    with explaining_options(_OPTIONS_ARE_KEYS):
        # Fitting a schema refuses a table that no model could learn from.
        data.schema(data.X)
    if settings.time is not None:
        time = read_time(_column(data, "time", settings.time), len(data.y))
        data = replace(data, listed=splits.forward_splits(np.asarray(time), study.protocol.folds))
    if bias := study.bias_on(name):
        data = replace(data, odds=splits.odds_of(_biased_by(data, bias, study.seed), bias.odds))
    return data


def _with_images(X: Any, kinds: dict[str, str], change: Callable[[Path], str]) -> Any:
    """Return ``X`` with what ``change`` makes of the path of each image."""
    X = X.copy()
    for name in X if isinstance(X, pd.DataFrame) else ():
        if names_images(cells := RawCells(str(name), X[name])) or kinds.get(cells.name) == "image":
            X[name] = [path and change(path) for path in image_paths(cells)]
    return X


def _content_of(image: Path) -> str:
    return file_digest(image).hex() if image.is_file() and os.access(image, os.R_OK) else ""


def _sources(settings: DataSettings, folder: Path) -> dict[str, Any]:
    given = (settings.rules, settings.classes)
    rules, classes = (beside(folder, one) if isinstance(one, str) else one for one in given)
    found = source_settings(settings.vote_columns, rules, classes)[0]
    return {name: setting for name, setting in found.items() if setting is not None}


def _column(data: StudySet, key: str, name: str) -> pd.Series:
    if sparse.issparse(data.X):
        raise InputError(f"{key} cannot name a column of a sparse table.")
    columns = pd.DataFrame(data.X).rename(columns=str)
    if name not in columns:
        raise InputError(f"{key}: there is no column {name!r}.{nearest(name, columns)}")
    return columns[name]


def _biased_by(data: StudySet, bias: Bias, seed: int) -> pd.Series:
    """Return the values that decide each row's odds of a label."""
    known = data.y.reshape(len(data.y), -1).max(axis=1) >= 0
    if bias.by == "ease":
        table = (schema := data.schema(data.X)).encode(data.X, CPU)
        table = schema.flattened(table, as_words=True)[1]
        x = inputs_of(table, column_view(table, standardize=False))[known]
        truth = data.y[known].clip(0) if data.multilabel else pd.get_dummies(data.y[known]).values
        truth = truth if data.numbers is None else data.numbers[known]
        forest = RandomForestRegressor(50, max_features="sqrt", oob_score=True, random_state=seed)
        errors = np.square(forest.fit(x, truth).oob_prediction_ - truth).reshape(len(truth), -1)
        return pd.Series(-errors.sum(1), np.flatnonzero(known)).reindex(range(len(known)))
    if bias.by != "class":
        return _column(data, "bias.by", bias.by)
    if data.multilabel:
        raise InputError("a multi-label row has no one class to be drawn by.")
    if data.numbers is not None:
        return pd.Series(data.numbers)
    if isinstance(bias.odds, dict):
        return pd.Series(data.task.classes[data.y]).where(known)
    return -pd.Series(data.y).where(known).groupby(data.y).transform("count").where(known)


def _given(table: Any, marker: int | None) -> tuple[list[Dataset], np.ndarray | None]:
    if isinstance(table, Dataset):
        return [table], None
    if not isinstance(table, tuple | list) or len(table) not in (2, 3) or table[1] is None:
        raise InputError(
            f"expected (X, y), (X, y, groups), a Dataset or a dict, not a {type(table).__name__}."
        )
    X, (cells, unknown) = as_rows(table[0]), read_cells(table[1], marker)
    if len(cells) != X.shape[0]:
        raise InputError(f"X has {X.shape[0]} rows, but y has {len(cells)}.")
    targets = pd.DataFrame(cells.astype(object)).mask(unknown)
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    dataset = Dataset(X, targets[0] if cells.shape[1] == 1 else targets.astype(float))
    return [dataset], read_groups((*table, None)[2], len(cells))


def _read(name: str, settings: DataSettings, folder: Path, of_numbers: bool) -> list[Dataset]:
    paths = [beside(folder, file) for file in settings.files]
    if absent := [str(path) for path in paths if not path.exists()]:
        raise InputError(f"there is no file {' or '.join(absent)}. {settings.missing}".strip())
    if paths:
        with explaining_options(_OPTIONS_ARE_KEYS):
            options: dict[str, Any] = {"task": "regression"} if of_numbers else {}
            options |= {"target": CLASS} if holds_photos(paths[0]) else {}
            return read_alike(paths, settings.column_kinds, **options | settings.reader_options)
    try:
        return [load(settings.load or name)]
    except InputError as error:
        raise InputError(f"{error} {settings.missing}".strip()) from error


def _take_groups(parts: list[Dataset], name: str, split: Split) -> tuple[list[Dataset], np.ndarray]:
    others, columns = zip(*(take_groups(part, name) for part in parts), strict=True)
    values = np.concatenate(columns)
    groups, n_train = cast(np.ndarray, read_groups(values, len(values))), len(columns[0])
    shared = np.isin(groups[n_train:], groups[:n_train]) & (groups[n_train:] >= 0)
    if split == "given" and shared.any():
        raise InputError(
            f"the group {values[n_train:][shared][0]!r} is in both train and test. Use "
            'split = "5x2", which pools them and splits by group.'
        )
    return list(others), groups


def _joined(parts: list[Dataset]) -> tuple[Any, Any]:
    if len(parts) == 1:
        return parts[0].X, parts[0].y
    train, test = parts
    if sorted(train.feature_names) != sorted(test.feature_names):
        odd = sorted(set(train.feature_names) ^ set(test.feature_names))
        raise InputError(f"train and test must have the same columns, but only one has {odd[0]!r}.")
    targets: list[Any] = [train.y, test.y]
    if any(pd.api.types.is_string_dtype(y) for y in targets if y.ndim == 1):
        targets = [y.astype("string") for y in targets]
    y = pd.concat(targets, ignore_index=True)
    if sparse.issparse(train.X) or sparse.issparse(test.X):
        if train.feature_names != test.feature_names:
            raise InputError("sparse train and test files must list their columns in one order.")
        return sparse.vstack([sparse.csr_array(part.X) for part in parts], format="csr"), y
    numeric = [set(part.X.select_dtypes("number")) for part in parts]
    for column in sorted(numeric[0] ^ numeric[1]):
        if all(part.X[column].notna().any() for part in parts):
            raise InputError(f"the column {column!r} holds numbers in only one of train and test.")
    return pd.concat([train.X, test.X], ignore_index=True), y

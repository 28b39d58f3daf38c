"""A study's data sets, and the rows of them that a cell trains on and is scored on."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.containers import as_pandas, as_rows
from genens.data.groups import each_in_a_group, read_groups
from genens.data.number_task import Number, read_numbers
from genens.data.problem import deal
from genens.data.schema import Schema
from genens.data.targets import known_cells
from genens.data.tasks import Task, classification_task
from genens.datasets import Dataset, load
from genens.datasets.reader import read_alike, take_groups
from genens.errors import InputError
from genens.files.target import TaskName
from genens.recipes.files import beside, explaining_options
from genens.studies.settings import Amount, DataSettings, Sampling, Settings, Split

_QUICK_ROWS, _QUICK_LABELS = 400, 10
_OPTIONS_ARE_KEYS = (
    'In a study, options are keys of the data set, as in decimal = "," or header = false.'
)


@dataclass(frozen=True)
class Draw:
    """The settings that decide a cell's rows. The model is not one, so all see the same rows."""

    split: Split
    sampling: Sampling
    labeled: Amount
    unlabeled: Amount
    seed: int
    repeat: int
    fold: int
    # A quick study has fewer rows than its counts may ask for, and takes what there is.
    quick: bool


@dataclass(frozen=True, eq=False)
class Rows:
    """Positions in a data set. ``pool`` holds every row that training could have taken."""

    pool: np.ndarray
    labeled: np.ndarray
    unlabeled: np.ndarray
    test: np.ndarray


def draw_rows(y: np.ndarray, n_train: int, draw: Draw, groups: np.ndarray | None = None) -> Rows:
    """Split the rows of ``y``, which is -1 where unknown; ``n_train`` come from a training file.

    With ``groups``, each group is labelled, and falls in a half, as a whole.
    """
    order = np.random.default_rng(draw.seed + draw.repeat).permutation(len(y))
    has_label = y.reshape(len(y), -1).max(axis=1) >= 0
    if groups is not None:
        # Large and small groups are as likely to come first.
        places = np.random.default_rng(draw.seed + draw.repeat).permutation(groups.max() + 1)
        groups = places[groups]
        order = order[np.argsort(groups[order], kind="stable")]
    if draw.split == "5x2":
        in_test = _parts(y, order, groups, 2) != draw.fold
    elif draw.split == "80/20":
        in_test = _parts(y, order, groups, 5) == 4
    else:
        in_test = (np.arange(len(y)) >= n_train) & (draw.split == "given")
    pool = order[~in_test[order]]
    candidates = pool[has_label[pool]]
    n_labeled = _n_labeled(y[candidates], draw)
    if groups is None:
        chosen = priority(y[candidates], draw.sampling)[:n_labeled]
    else:
        chosen = _whole_groups(y[candidates], groups[candidates], draw.sampling, n_labeled)
    labeled = candidates[np.sort(chosen)]
    rest = pool[~np.isin(pool, labeled)]
    # From the far end, so that a larger labelled set leaves the unlabelled one as it was.
    unlabeled = rest[len(rest) - _count("unlabeled", draw.unlabeled, len(rest), draw.quick) :]
    test = rest if draw.split == "transductive" else np.flatnonzero(in_test)
    if not has_label[test].any():
        raise InputError(f"labeled = {draw.labeled!r} leaves no row with a label to score.")
    return Rows(pool, labeled, unlabeled, test[has_label[test]])


def priority(y: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Order shuffled rows so that the first n are a sample of that kind, whatever n is."""
    if sampling == "random":
        return np.arange(len(y))
    _, classes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    rank = pd.Series(classes).groupby(classes).cumcount().to_numpy()
    if sampling == "stratified":
        # Each class gets one row; after that, rows come in proportion.
        rank = np.where(rank == 0, 0, (rank + 0.5) / sizes[classes])
    return np.argsort(rank, kind="stable")


def _whole_groups(y: np.ndarray, groups: np.ndarray, sampling: Sampling, n: int) -> np.ndarray:
    """Return the rows of the first groups, in a sample of that kind, that hold ``n`` rows."""
    classes, groups = _by_group(y, groups)
    ranked = priority(classes, sampling)
    n_groups = 1 + int(np.searchsorted(np.bincount(groups)[ranked].cumsum(), n))
    if sampling != "random":
        n_groups = max(n_groups, len(np.unique(classes)))
    return np.flatnonzero(np.isin(groups, ranked[:n_groups]))


def _by_group(y: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's commonest class, and each row's position among the groups."""
    groups = np.unique(groups, return_inverse=True)[1]
    counts = pd.DataFrame({"group": groups, "y": y if y.ndim == 1 else 0}).groupby(["group", "y"])
    ranked = counts.size().sort_values(ascending=False, kind="stable").reset_index()
    return ranked.drop_duplicates("group").sort_values("group")["y"].to_numpy(), groups


def _parts(y: np.ndarray, order: np.ndarray, groups: np.ndarray | None, n: int) -> np.ndarray:
    """Deal the shuffled rows, or groups, into ``n`` parts, class by class."""
    if groups is not None:
        classes, groups = _by_group(y, groups)
        if len(classes) < 2:
            raise InputError("all rows are in one group, which cannot be split in two.")
        if len(classes) < n:
            raise InputError(f"{len(classes)} groups are too few to hold out one in {n}.")
        return deal(classes, n, np.arange(len(classes)))[groups]
    return deal(y if y.ndim == 1 else np.zeros(len(y)), n, np.argsort(order))


def _n_labeled(y: np.ndarray, draw: Draw) -> int:
    amount = draw.labeled
    sizes = np.unique(y, return_counts=True)[1] if draw.sampling != "random" else np.array([0])
    if draw.sampling == "per-class" and isinstance(amount, int):
        if amount > sizes.min() and not draw.quick:
            raise InputError(
                f"labeled = {amount} per class, but a class has only {sizes.min()} training rows."
            )
        amount *= len(sizes)
    if isinstance(amount, int) and amount < len(sizes):
        raise InputError(f"labeled = {amount} cannot give each of {len(sizes)} classes a label.")
    if draw.quick and isinstance(amount, int):
        amount = min(amount, len(y) // 2)
    return max(_count("labeled", amount, len(y), draw.quick), len(sizes))


def _count(key: str, amount: Amount, available: int, clip: bool) -> int:
    if isinstance(amount, str):
        return available
    if isinstance(amount, float):
        # Rounded down, though not by the error in a product such as 0.29 * 100.
        return int(amount * available + 1e-9)
    if amount > available and not clip:
        raise InputError(
            f'{key} = {amount}, but only {available} training rows are left for it. Use "all".'
        )
    return min(amount, available)


@dataclass(frozen=True, eq=False)
class StudySet:
    """One data set of a study. Its first ``n_train`` rows came from the training file.

    ``y`` is ``(rows,)`` of class positions or ``(rows, labels)`` of 0 and 1, and -1 where unknown.
    ``column_kinds`` and ``text_encoder`` go to each model that takes them.
    ``groups`` numbers each row's group, if the set has any. ``task`` names the classes.
    A set for regressors has ``numbers``, NaN where unknown; ``y`` is then the tenth of them that
    each lies in, by which rows are split.
    """

    X: Any
    y: np.ndarray
    n_train: int
    standardize: bool
    column_kinds: dict[str, str]
    text_encoder: str | None
    task: Task
    groups: np.ndarray | None
    numbers: np.ndarray | None

    @property
    def multilabel(self) -> bool:
        return self.y.ndim == 2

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
            names = list(map(str, self.X.columns))
            parts = [pd.util.hash_pandas_object(self.X, index=False).to_numpy()]
        shape = (self.X.shape, self.y.shape, self.n_train, self.standardize, names)
        digest = hashlib.sha256(repr(shape).encode())
        # Left out when unset, so that the keys of cells stored without these settings still match.
        if self.column_kinds or self.text_encoder:
            digest.update(repr((sorted(self.column_kinds.items()), self.text_encoder)).encode())
        for part in (*parts, self.y, self.groups, self.numbers):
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

    def shrunk(self, seed: int) -> "StudySet":
        """Return a few rows, and the commonest labels, for a quick study."""
        small = self.capped(_QUICK_ROWS, seed)
        if not self.multilabel:
            return small
        commonest = np.argsort(-(small.y == 1).sum(axis=0), kind="stable")[:_QUICK_LABELS]
        return replace(small, y=small.y[:, np.sort(commonest)])


def load_set(name: str, study: Settings, folder: Path, table: Any, of_numbers: bool) -> StudySet:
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
    X, y = _joined(parts)
    if sparse.issparse(X) and settings.scale == "standard":
        raise InputError('scale = "standard" would fill a sparse table. Use "none".')
    # Fitting a schema refuses a table that no model could learn from.
    Schema.fit(X, [kinds])
    task: Task = Number.read(y, None) if of_numbers else classification_task(y, None)
    numbers = read_numbers(y, None) if of_numbers else None
    if numbers is None:
        codes = task.codes(task.truth(*task.encode(y, None)))
    else:
        codes, known = np.full(len(numbers), -1), ~np.isnan(numbers)
        codes[known] = task.strata(numbers[known, None])[0]
    n_train, scaled = parts[0].X.shape[0], settings.scale == "standard"
    whole = StudySet(X, codes, n_train, scaled, kinds, settings.text_encoder, task, groups, numbers)
    return whole if settings.rows is None else whole.capped(settings.rows, study.seed)


def _given(table: Any, marker: int | None) -> tuple[list[Dataset], np.ndarray | None]:
    if isinstance(table, Dataset):
        return [table], None
    if not isinstance(table, tuple | list) or len(table) not in (2, 3) or table[1] is None:
        raise InputError(
            f"expected (X, y), (X, y, groups), a Dataset or a dict, not a {type(table).__name__}."
        )
    X, y, groups = as_rows(table[0]), as_pandas(table[1]), (*table, None)[2]
    known = known_cells(y, marker)
    if len(known) != X.shape[0]:
        raise InputError(f"X has {X.shape[0]} rows, but y has {len(known)}.")
    cells = y.toarray() if sparse.issparse(y) else y
    targets = pd.DataFrame(np.array(cells, dtype=object).reshape(known.shape)).where(known)
    numbered = read_groups(groups, len(known))
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    dataset = Dataset(X, targets[0] if known.shape[1] == 1 else targets.astype(float))
    return [dataset], None if numbered is None else each_in_a_group(numbered)


def _read(name: str, settings: DataSettings, folder: Path, of_numbers: bool) -> list[Dataset]:
    paths = [beside(folder, file) for file in settings.files]
    if absent := [str(path) for path in paths if not path.exists()]:
        raise InputError(f"there is no file {' or '.join(absent)}. {settings.missing}".strip())
    if paths:
        with explaining_options(_OPTIONS_ARE_KEYS):
            task: TaskName | None = "regression" if of_numbers else None
            return read_alike(paths, settings.column_kinds, task=task, **settings.reader_options)
    try:
        return [load(settings.load or name)]
    except InputError as error:
        raise InputError(f"{error} {settings.missing}".strip()) from error


def _take_groups(parts: list[Dataset], name: str, split: Split) -> tuple[list[Dataset], np.ndarray]:
    others, columns = zip(*(take_groups(part, name) for part in parts), strict=True)
    values = np.concatenate(columns)
    numbered = read_groups(values, len(values))
    assert numbered is not None
    groups, n_train = each_in_a_group(numbered), len(columns[0])
    if split == "given" and (shared := np.isin(groups[n_train:], groups[:n_train])).any():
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

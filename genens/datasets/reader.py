"""Data sets as features and a target: read from a file, found by name, or generated."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from genens.data.notation import Notation, mixes_units
from genens.data.wording import TableNote
from genens.datasets.task_choice import choose_task
from genens.errors import InputError, check_choice, check_integer, nearest
from genens.files.names import Target
from genens.files.parsed import ParsedFile
from genens.files.paths import as_path
from genens.files.table import FileOptions
from genens.files.target import TaskName, checked_numbers
from genens.notes import Note

_N_COLUMNS = 20
# Puts the centres of the two classes 2 apart.
_SHIFT = 2 / math.sqrt(_N_COLUMNS)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table, ready for ``fit``.

    Attributes
    ----------
    X : DataFrame or CSR array of shape (rows, features)
        Columns of numbers are numeric and the others are text. Missing cells are NaN.
        The nominal attributes of ARFF and KEEL are categorical, and sparse rows stay sparse.
    y : Series of shape (rows,), DataFrame of shape (rows, labels), or None
        The classes, missing where a row is unlabelled: nullable integers if all are whole
        numbers, else strings. A number comes as floats, with NaN. Several targets come as columns
        of 0, 1 and NaN.
    notes : tuple of str
        What the reader decided, a sentence each. Each also has a ``code`` and a ``severity``.
    feature_names : tuple of str
        The names of the columns of ``X``, even if it is sparse.
    """

    X: pd.DataFrame | sparse.csr_array
    y: pd.Series | pd.DataFrame | None
    notes: tuple[Note, ...] = ()
    feature_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.X, pd.DataFrame):
            object.__setattr__(self, "feature_names", tuple(self.X.columns))


def read(
    path: str | os.PathLike[str],
    target: str | int | Sequence[str | int] | None = None,
    *,
    unlabeled_marker: str | float | None = "auto",
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    keep_case: bool = False,
    column_kinds: Mapping[Any, str] | None = None,
    task: TaskName | None = None,
) -> Dataset:
    """Read a CSV, ARFF, KEEL, Parquet or xlsx file as ``X``, ``y`` and ``notes`` on each decision.

    Parameters
    ----------
    path : str or path
        The file, which may be compressed with gzip, bzip2, xz or zip. Parquet needs pyarrow, and
        xlsx needs openpyxl.
    target : str, int, list of them, or None
        The column to predict, by name or by position from 0. Two or more columns are a
        multi-label target, and a name may be a pattern such as ``tag_*``. With ``None``, a Mulan,
        MEKA or KEEL file gives the labels that it declares, any other ARFF file gives its last
        attribute, and in the other formats every column is a feature.
    unlabeled_marker : "auto", None or a value
        What marks an unlabelled row, besides an empty cell and ``?``. ``"auto"`` decides what
        ``NA`` and -1 mean from the other cells; with ``None`` both are classes.
    separator : str, optional
        One character, ``"tab"`` or ``"space"``. Detected by default, like the next three.
    decimal : {".", ","}, optional
        The decimal mark.
    encoding : str, optional
        The name of a Python codec.
    header : bool, optional
        Whether the table's first row names the columns.
    sheet : str, optional
        The name of a workbook's sheet. Needed only if several sheets hold a table.
    keep_case : bool
        Whether classes that differ only in case, such as ``hid`` and ``hId``, stay apart.
    column_kinds : dict, optional
        As for the estimator. A column that is named as anything but numeric keeps its words.
    task : {"classification", "regression"}, optional
        Whether the target is classes or a number. By default it is a number if it holds fractions
        or too many different values for classes, and a note then says so.
    """
    options = FileOptions(separator, decimal, encoding, header, sheet, keep_case)
    check_reading(task, column_kinds)
    file, kinds = ParsedFile.parse(as_path(path), options), column_kinds or {}
    if task is None and (why := choose_task(file, target, unlabeled_marker, kinds).why_number):
        file.notes.append(TableNote.TARGET_IS_NUMBER(why=why))
        task = "regression"
    return _plain(dataset_of(replace(file, task=task), target, unlabeled_marker, kinds)[0])


def check_reading(task: object, column_kinds: object) -> None:
    if task is not None:
        check_choice("task", task, get_args(TaskName))
    if not isinstance(column_kinds, Mapping | None):
        raise InputError(f"column_kinds must be a dict or None, not {column_kinds!r}.")


def read_alike(
    paths: Sequence[Path],
    column_kinds: Mapping[Any, str] | None,
    target: Target | None = None,
    unlabeled_marker: object = "auto",
    task: TaskName | None = None,
    **options: Any,
) -> list[Dataset]:
    """Read the parts of one table, each column in the unit and notation of its first values."""
    parts, known = [], dict[str, Notation]()
    for path in paths:
        file = replace(ParsedFile.parse(path, FileOptions(**options)), task=task)
        part, found = dataset_of(file, target, unlabeled_marker, column_kinds or {}, known)
        parts.append(_plain(part))
        empty = {name for name in found.keys() & part.feature_names if part.X[name].isna().all()}
        known = {name: own for name, own in found.items() if name not in empty}
    return parts


def _plain(dataset: Dataset) -> Dataset:
    """The user may change the columns, after which their notations would be wrong."""
    if sparse.issparse(dataset.X):
        return dataset
    X = pd.DataFrame(dataset.X)
    X.attrs = dataset.X.attrs
    return replace(dataset, X=X)


def dataset_of(
    file: ParsedFile,
    target: Target | None,
    marker: object,
    kinds: Mapping[Any, str],
    known: Mapping[str, Notation] = {},
) -> tuple[Dataset, Mapping[str, Notation]]:
    """Return the features and the target, and how each column is written if not as ``known``."""
    positions, kept = file.split(target)
    is_number = file.task == "regression" and bool(positions)
    y = file.classes(positions, marker) if positions and not is_number else None
    columns, reads = file.cells(kept), file.declared(kept, kinds)
    if is_number:
        # It is read with the features, since any column may show the table's decimal mark.
        columns.append(cells := file.number_cells(positions, marker))
        reads[cells.name] = "numbers"
        if not known and mixes_units(cells):
            raise InputError(
                f"{file.table.path}: {cells.name!r} mixes currencies or units. Write every label "
                "in the same one."
            )
    known = {file.table.names[at]: own for name, own in known.items() for at in file.named([name])}
    read = file.read(columns, known, reads)
    if is_number:
        y = checked_numbers(cells, read.pop(cells.name), marker, file.notes)
    X, names = file.features(kept, read), tuple(file.table.names[at] for at in kept)
    return Dataset(X, y, tuple(file.notes), names), read.notations


def take_groups(dataset: Dataset, name: str) -> tuple[Dataset, np.ndarray]:
    """Return the data set without the column ``name``, and that column's values."""
    names = dataset.feature_names
    if name not in names:
        raise InputError(
            f"The group {name!r} must be a column besides the target.{nearest(name, names)}"
        )
    if isinstance(dataset.X, pd.DataFrame):
        return replace(dataset, X=dataset.X.drop(columns=name)), dataset.X[name].to_numpy(object)
    at = names.index(name)
    X, groups = dataset.X[:, np.delete(np.arange(len(names)), at)], dataset.X[:, [at]].toarray()
    return replace(dataset, X=X, feature_names=names[:at] + names[at + 1 :]), groups[:, 0]


@dataclass(frozen=True)
class _TwoNormals:
    """Equally likely classes: 0 is ``N(0, _scale² I)``, and 1 is ``N(shift · 1, I)``."""

    _scale: float

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(2)

    def _draw(self, n_rows: int, random_state: Any) -> Dataset:
        """Return rows in random order, half of them from each class."""
        # That module loads torch, which reading a file should not wait for.
        from genens.data.problem import resolve_seed

        check_integer("n_rows", n_rows, 2)
        rng = np.random.default_rng(resolve_seed(random_state))
        y = rng.permutation(n_rows) % 2
        noise = rng.normal(size=(n_rows, _N_COLUMNS))
        X = np.where(y[:, None] == 1, noise + _SHIFT, noise * self._scale)
        names = [f"x{at + 1}" for at in range(_N_COLUMNS)]
        return Dataset(pd.DataFrame(X, columns=names), pd.Series(y, name="class", dtype="Int64"))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the true posterior ``(rows, 2)``. Missing cells are summed out."""
        wanted = f"X must hold rows of {_N_COLUMNS} numbers"
        try:
            x = np.asarray(X, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{wanted}: {error}") from error
        if x.ndim != 2 or x.shape[1] != _N_COLUMNS:
            raise InputError(f"{wanted}, but its shape is {x.shape}.")
        if np.isinf(x).any():
            raise InputError(f"{wanted}, but one is infinite. Write NaN for a missing cell.")
        per_cell = ((x / self._scale) ** 2 - (x - _SHIFT) ** 2) / 2 + math.log(self._scale)
        log_odds = np.nansum(per_cell, axis=1)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: Any) -> np.ndarray:
        """Return the likelier class ``(rows,)``."""
        return self.predict_proba(X).argmax(axis=1)


_TRUTHS = {"ringnorm": _TwoNormals(2.0), "uniringnorm": _TwoNormals(1.0)}


def ringnorm(n_rows: int = 7400, *, random_state: Any = None) -> Dataset:
    """Draw Breiman's ringnorm in its DELVE form: ``N(0, 4I)`` against ``N(2/√20 · 1, I)``.

    It has 20 columns. Half of ``y`` is 0 and half is 1.

    Parameters
    ----------
    n_rows : int
        The number of rows, at least 2.
    random_state : int, generator or None
        An integer gives the same rows every time.
    """
    return _TRUTHS["ringnorm"]._draw(n_rows, random_state)


def uniringnorm(n_rows: int = 1000, *, random_state: Any = None) -> Dataset:
    """Draw ``N(0, I)`` against ``N(2/√20 · 1, I)``: as ``ringnorm``, but with equal variances."""
    return _TRUTHS["uniringnorm"]._draw(n_rows, random_state)


def bayes_optimal(name: str) -> _TwoNormals:
    """Return the classifier with the least possible error on a generated problem.

    It has ``predict``, ``predict_proba`` and ``classes_``, and needs no fitting.

    Parameters
    ----------
    name : {"ringnorm", "uniringnorm"}
        The problem.
    """
    check_choice("name", name, _TRUTHS)
    return _TRUTHS[name]


_GENERATORS = {"ringnorm": ringnorm, "uniringnorm": uniringnorm}
# Each kind of stored set: its subfolder, its suffix and how to read its target.
_SHELVES: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("tables", ".csv.xz", {"target": "class", "task": "classification"}),
    *(("multilabel", f".arff{packing}", {}) for packing in ("", ".gz", ".bz2", ".xz")),
    ("regression", ".csv.xz", {"target": "target", "task": "regression"}),
    ("scenes", ".csv.xz", {"target": "target", "task": "classification"}),
)


def load(name: str, *, random_state: Any = 0) -> Dataset:
    """Return a data set by name. Nothing is downloaded.

    Parameters
    ----------
    name : str
        ``"ringnorm"`` and ``"uniringnorm"`` are generated. Any other is the file
        ``tables/<name>.csv.xz``, whose target is ``class``; ``multilabel/<name>.arff``, plain or
        compressed; ``regression/<name>.csv.xz``, whose target is the number ``target``; or
        ``scenes/<name>.csv.xz``, whose target is the class ``target``. They are looked for in that
        order, in the folder that the environment variable ``GENENS_DATA`` names. A name with its
        subfolder, such as ``"tables/ringnorm"``, always means that file.
    random_state : int, generator or None
        The draw of a generated set. The default gives the same rows every time.
    """
    if not isinstance(name, str):
        raise InputError(f"name must be a string, not {name!r}. For a file, use datasets.read.")
    if name in _GENERATORS:
        return _GENERATORS[name](random_state=random_state)
    folder, names = os.environ.get("GENENS_DATA", ""), []
    for shelf, suffix, options in _SHELVES if folder else ():
        for path in sorted(as_path(folder).glob(f"{shelf}/*{suffix}")):
            if name in (short := path.name.removesuffix(suffix), f"{shelf}/{short}"):
                return read(path, **options)
            names.append(f"{shelf}/{short}" if short in _GENERATORS else short)
    patterns = "tables/<name>.csv.xz, multilabel/<name>.arff or regression/<name>.csv.xz"
    if names:
        stored = f"In {folder}: {', '.join(names)}."
    elif folder:
        stored = f"GENENS_DATA is {folder}, which holds no {patterns}."
    else:
        stored = f"For others, set GENENS_DATA to a folder that holds {patterns}."
    raise InputError(
        f"There is no data set {name!r}.{nearest(name, [*_GENERATORS, *names])} "
        f"Generated: {', '.join(_GENERATORS)}. {stored}"
    )

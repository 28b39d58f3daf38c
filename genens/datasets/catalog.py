"""Data sets by name: generated with their Bayes-optimal classifiers, or found under GENENS_DATA."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from genens.datasets.reader import Dataset, read
from genens.errors import InputError, check_choice, check_integer, nearest

_N_COLUMNS = 20
# Puts the centres of the two classes 2 apart.
_SHIFT = 2 / math.sqrt(_N_COLUMNS)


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
        x = _numbers(X)
        per_cell = ((x / self._scale) ** 2 - (x - _SHIFT) ** 2) / 2 + math.log(self._scale)
        log_odds = np.nansum(per_cell, axis=1)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: Any) -> np.ndarray:
        """Return the likelier class ``(rows,)``."""
        return self.predict_proba(X).argmax(axis=1)


_TRUTHS = {"ringnorm": _TwoNormals(2.0), "uniringnorm": _TwoNormals(1.0)}


def ringnorm(n_rows: int = 7400, *, random_state: Any = None) -> Dataset:
    """Draw Breiman's ringnorm in its DELVE form: ``N(0, 4I)`` against ``N(2/√20 · 1, I)``.

    Parameters
    ----------
    n_rows : int
        The number of rows, at least 2.
    random_state : int, generator or None
        An integer gives the same rows every time.

    Returns
    -------
    Dataset
        ``X`` is ``(n_rows, 20)``. Half of ``y`` is 0 and half is 1.
    """
    return _TRUTHS["ringnorm"]._draw(n_rows, random_state)


def uniringnorm(n_rows: int = 1000, *, random_state: Any = None) -> Dataset:
    """Draw ``N(0, I)`` against ``N(2/√20 · 1, I)``: as ``ringnorm``, but with equal variances."""
    return _TRUTHS["uniringnorm"]._draw(n_rows, random_state)


def bayes_optimal(name: str) -> _TwoNormals:
    """Return the classifier with the least possible error on a generated problem.

    Parameters
    ----------
    name : {"ringnorm", "uniringnorm"}
        The problem.

    Returns
    -------
    object
        With ``predict``, ``predict_proba`` and ``classes_``. It needs no fitting.
    """
    check_choice("name", name, _TRUTHS)
    return _TRUTHS[name]


def _numbers(X: Any) -> np.ndarray:
    wanted = f"X must hold rows of {_N_COLUMNS} numbers"
    try:
        x = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}") from error
    if x.ndim != 2 or x.shape[1] != _N_COLUMNS:
        raise InputError(f"{wanted}, but its shape is {x.shape}.")
    if np.isinf(x).any():
        raise InputError(f"{wanted}, but one is infinite. Write NaN for a missing cell.")
    return x


_GENERATORS = {"ringnorm": ringnorm, "uniringnorm": uniringnorm}
# Each kind of stored set: its subfolder, its suffix and how to read its target.
_SHELVES: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("tables", ".csv.xz", {"target": "class", "task": "classification"}),
    *(("multilabel", f".arff{packing}", {}) for packing in ("", ".gz", ".bz2", ".xz")),
    ("regression", ".csv.xz", {"target": "target", "task": "regression"}),
)


def load(name: str, *, random_state: Any = 0) -> Dataset:
    """Return a data set by name. Nothing is downloaded.

    Parameters
    ----------
    name : str
        ``"ringnorm"`` and ``"uniringnorm"`` are generated. Any other is the file
        ``tables/<name>.csv.xz``, whose target is ``class``; ``multilabel/<name>.arff``, plain or
        compressed; or ``regression/<name>.csv.xz``, whose target is the number ``target``. They
        are looked for in that order, in the folder that the environment variable ``GENENS_DATA``
        names. A name with its subfolder, such as ``"tables/ringnorm"``, always means that file.
    random_state : int, generator or None
        The draw of a generated set. The default gives the same rows every time.

    Raises
    ------
    InputError
        If there is no such set. The message lists those that there are.
    """
    if not isinstance(name, str):
        raise InputError(f"name must be a string, not {name!r}. For a file, use datasets.read.")
    if name in _GENERATORS:
        return _GENERATORS[name](random_state=random_state)
    folder = os.environ.get("GENENS_DATA")
    files = _files(Path(folder).expanduser()) if folder else {}
    for known, (path, options) in files.items():
        if name in (known, known.partition("/")[2]):
            return read(path, **options)
    raise InputError(_not_found(name, folder, list(files)))


def _files(folder: Path) -> dict[str, tuple[Path, Any]]:
    return {
        f"{shelf}/{path.name.removesuffix(suffix)}": (path, options)
        for shelf, suffix, options in _SHELVES
        for path in sorted((folder / shelf).glob(f"*{suffix}"))
    }


def _not_found(name: str, folder: str | None, files: list[str]) -> str:
    short = (known.partition("/")[2] for known in files)
    names = [
        own if own not in _GENERATORS else full for own, full in zip(short, files, strict=True)
    ]
    patterns = "tables/<name>.csv.xz, multilabel/<name>.arff or regression/<name>.csv.xz"
    if names:
        stored = f"In {folder}: {', '.join(names)}."
    elif folder:
        stored = f"GENENS_DATA is {folder}, which holds no {patterns}."
    else:
        stored = f"For others, set GENENS_DATA to a folder that holds {patterns}."
    return (
        f"There is no data set {name!r}.{nearest(name, [*_GENERATORS, *names])} "
        f"Generated: {', '.join(_GENERATORS)}. {stored}"
    )

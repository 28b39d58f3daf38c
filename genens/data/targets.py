"""Reading ``y`` as users give it: its cells, which of them are unknown, and its classes."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from genens.data.cells import BLANKS, ERROR_VALUES
from genens.data.containers import as_pandas
from genens.errors import InputError
from genens.limits import CLASSES, LABELS, require_memory

# Up to this many labelled rows may all differ and still be classes with one label each.
_MOST_ALL_DISTINCT = 20
# A float32 target, with a float64 probability and score to decide by.
_BYTES_PER_CELL = 20
_FOR_A_NUMBER = "To predict a number, use AgreementRegressor."
_FEWER_LABELS = "It needs a row for each row of X; leave out the rarest labels."


def two_or_more_classes(cells: np.ndarray, unknown: np.ndarray, marker: Any) -> np.ndarray:
    """Return the sorted classes of one column of cells, or say why it is no class column."""
    if len(classes := find_classes(cells[~unknown])) == 1:
        hint = f" {marker!r} marks unlabelled rows: if it is a class, pass unlabeled_marker=None."
        raise InputError(
            f"The labelled rows hold only one class, {classes.tolist()[0]!r}; two are needed. To "
            "learn from positives only, list both in an AgreementEnsemble's classes (--classes)."
            + (hint if _is_marker(cells[unknown], marker).any() else "")
        )
    CLASSES.check(len(classes), "y", "Check that it is a class column, or merge rare classes.")
    _refuse_mangled_marker(classes, cells.dtype, marker)
    return classes


def encode_classes(y: Any, marker: Any, classes: np.ndarray) -> Tensor:
    """Return one-hot ``(rows, 1, classes)``, with zeros for an unknown cell or a foreign class."""
    cells, unknown = read_cells(y, marker, 1)
    position = pd.Index(classes.astype(object)).get_indexer(cells[:, 0].astype(object))
    _require_memory(len(cells), len(classes), "classes")
    one_hot = (position[:, None] == np.arange(len(classes))) & ~unknown
    return torch.from_numpy(one_hot[:, None, :].astype(np.float32))


def encode_labels(y: Any, marker: Any, names: tuple[str, ...]) -> Tensor:
    """Return one-hot ``(rows, labels, 2)`` in the order of ``names``, with zeros where unknown."""
    cells, unknown = read_cells(y, marker, len(names))
    given = names_of(y, len(names))
    if given != names and sorted(given) == sorted(names):
        order = [given.index(name) for name in names]
        cells, unknown = cells[:, order], unknown[:, order]
    absent, present = (_is_marker(cells, value) & ~unknown for value in (0, 1))
    for row, column in np.argwhere(~(absent | present | unknown)):
        raise InputError(
            f"A target of several columns may hold only 0, 1 and unknown, but row {row}, "
            f"column {column} holds {cells[row].tolist()[column]!r}."
        )
    return torch.from_numpy(np.stack([absent, present], axis=-1)).float()


def known_cells(y: Any, marker: Any) -> np.ndarray:
    """Return which cells of ``y`` hold a label, as ``(rows, labels)``."""
    return ~read_cells(y, marker)[1]


def read_cells(y: Any, marker: Any, n_labels: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return ``y`` as ``(rows, labels)``, and which of its cells are unknown."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    y = as_pandas(y)
    if len(getattr(y, "shape", ())) == 2:
        # Before a sparse y is made dense.
        LABELS.check(y.shape[1], "y", _FEWER_LABELS)
    if sparse.issparse(y):
        _require_memory(y.shape[0], y.shape[-1], "labels")
        y = y.toarray()
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(getattr(y, "dtype", None), pd.api.extensions.ExtensionDtype):
        # NumPy would turn integer classes beside a missing cell into floats.
        y = y.tolist()
    # NumPy would turn the NaN in a list of strings into the word "nan".
    cells = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if cells.ndim not in (1, 2) or cells.size == 0:
        raise InputError(f"y must have one or two dimensions and some rows, not {cells.shape}.")
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported in y.")
    cells = cells.reshape(len(cells), -1)
    LABELS.check(cells.shape[1], "y", _FEWER_LABELS)
    if n_labels not in (0, cells.shape[1]):
        raise InputError(f"y has {cells.shape[1]} columns, but {n_labels} are expected.")
    missing = pd.isna(cells)
    if cells.dtype.kind in "US" and marker is not None:
        # Beside strings, NumPy stores NaN as "nan".
        missing |= cells == np.array("nan", cells.dtype.kind)
    if cells.dtype == object:
        # pandas' NA would refuse the comparison with the marker.
        cells = np.where(missing, np.array(None), cells)
    if cells.dtype.kind in "OSUT":
        blanks: set[Any] = {""} if marker is None else {*BLANKS, *ERROR_VALUES}
        blanks |= {blank.encode() for blank in blanks}
        found = (
            isinstance(one, str | bytes) and one.strip().lower() in blanks for one in cells.flat
        )
        missing |= np.fromiter(found, bool, cells.size).reshape(cells.shape)
    return cells, missing | _is_marker(cells, marker)


def _require_memory(n_rows: int, n_columns: int, what: str) -> None:
    subject = f"A target of {n_rows:,} rows and {n_columns:,} {what}"
    advice = "Fit on a sample of the rows, and predict the others in parts."
    require_memory(_BYTES_PER_CELL * n_rows * n_columns, subject, advice)


def _is_marker(cells: np.ndarray, marker: Any) -> np.ndarray:
    if marker is None:
        return np.zeros(cells.shape, dtype=bool)
    # Beside strings, NumPy and pandas store the marker -1 as "-1" or "-1.0".
    spellings = [marker, str(marker)]
    if isinstance(marker, Real):
        spellings.append(str(float(marker)))
    if cells.dtype.kind in "OS":
        spellings += [spelling.encode() for spelling in spellings[1:]]
    return np.logical_or.reduce([cells == spelling for spelling in spellings])


def names_of(y: Any, count: int) -> tuple[str, ...]:
    y = as_pandas(y)
    if isinstance(y, pd.DataFrame):
        return tuple(str(name) for name in y.columns)
    if isinstance(y, pd.Series) and y.name is not None:
        return (str(y.name),)
    return ("y",) if count == 1 else tuple(f"y{position}" for position in range(count))


def find_classes(labels: np.ndarray) -> np.ndarray:
    if labels.dtype == object:
        kind = pd.api.types.infer_dtype(labels)
        if kind in ("integer", "floating", "mixed-integer-float", "boolean", "bytes"):
            labels = np.array(labels.tolist())
        elif kind != "string":
            raise InputError(
                f"Unknown label type: y holds {kind} values. Use all numbers or all strings."
            )
    if labels.dtype.kind == "f":
        whole = np.isfinite(labels) & (labels == np.round(labels))
        if not whole.all():
            raise InputError(
                f"Unknown label type: continuous. The target holds real numbers such as "
                f"{labels[~whole][0]:g}, so it is no class column. {_FOR_A_NUMBER}"
            )
    classes = np.unique(labels)
    if len(classes) == len(labels) > _MOST_ALL_DISTINCT:
        raise InputError(
            f"All {len(labels)} labelled rows have different targets, so this is no class column. "
            + _FOR_A_NUMBER
        )
    return classes


def _refuse_mangled_marker(classes: np.ndarray, dtype: np.dtype, marker: Any) -> None:
    """NumPy stores -1 as 255 among bytes, and as "-" among single letters, without a word."""
    if not isinstance(marker, Integral) or int(marker) >= 0 or len(classes) < 3:
        return
    letters = dtype == np.dtype("U1") and "+" not in classes
    if dtype.kind == "u" or letters:
        mangled = np.array(marker).astype(dtype).item()
        if mangled in classes:
            raise InputError(
                f"y holds {mangled!r}, which is what the marker {marker} becomes in an array of "
                f"{dtype}. Pass unlabeled_marker={mangled!r} if those rows are unlabelled, or "
                "unlabeled_marker=None if it is a class."
            )

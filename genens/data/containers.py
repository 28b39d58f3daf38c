"""The forms in which users hold rows, reduced to two: a DataFrame and a sparse matrix."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from genens.data.columns import LARGEST_NUMBER
from genens.errors import InputError, nearest


def as_pandas(data: Any) -> Any:
    """Return a frame or a column of polars or Arrow as pandas, and an array without its mask.

    Anything else is returned as it is.
    """
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, np.ndarray | list | tuple):
        return _unmasked(data)
    found = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.DataFrame) and found.implementation.is_polars():
        # Column by column, since polars' own conversion needs pyarrow.
        return pd.DataFrame({column.name: _column(column) for column in found.iter_columns()})
    if isinstance(found, nw.Series):
        return _column(found)
    if isinstance(found, nw.DataFrame):
        return found.to_pandas()
    # Arrow's record batches and plain arrays, which narwhals does not take.
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def _column(column: Any) -> pd.Series:
    kind, name = column.dtype, column.name or None
    if kind.is_float() or (kind.is_integer() and not column.null_count()):
        return pd.Series(column.to_numpy(), name=name)
    if kind.is_integer():
        return pd.Series(pd.array(column.to_list()), name=name)
    is_category = kind in (nw.Categorical, nw.Enum)
    return pd.Series(column.to_list(), name=name, dtype="category" if is_category else None)


def _unmasked(data: Any) -> Any:
    if isinstance(data, list | tuple):
        if not any(isinstance(item, np.ma.MaskedArray) for item in data):
            return data
        return [item.tolist() if isinstance(item, np.ma.MaskedArray) else item for item in data]
    if data.dtype.kind == "T":
        return data.astype(object)
    if not np.ma.is_masked(data):
        return data
    floats = data.dtype.kind == "f"
    return np.where(data.mask, np.nan, data.data if floats else data.data.astype(object))


def as_rows(X: Any) -> Any:
    """Return a DataFrame or a sparse matrix with at least one row and column."""
    X = as_pandas(X)
    if not sparse.issparse(X) and not isinstance(X, pd.DataFrame):
        X = _as_frame(X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    return X


def _as_frame(X: Any) -> pd.DataFrame:
    if hasattr(X, "columns") and hasattr(X, "to_numpy"):
        return pd.DataFrame(X.to_numpy(), columns=list(X.columns))
    try:
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            # NumPy would turn the numbers and the NaN beside a word into words.
            X = np.array(X, dtype=object)
        array = check_array(X, dtype=None, ensure_all_finite=False, ensure_2d=False)
    except (TypeError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"X must be a table with rows of one length: {reason}") from None
    if array.ndim == 1:
        raise InputError(
            "X has one dimension, but needs rows and columns. Reshape your data with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    return pd.DataFrame(array, copy=False)


def holds_sparse_rows(X: Any) -> bool:
    return sparse.issparse(X) or all(
        isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in X.dtypes
    )


def names_of(X: Any) -> tuple[str, ...]:
    """Return the columns' names as text; none if the columns are only counted from 0."""
    if sparse.issparse(X) or X.columns.equals(pd.RangeIndex(X.shape[1])):
        return ()
    names = pd.Index([str(name) for name in X.columns], dtype=object)
    if names.has_duplicates:
        raise InputError(f"X has two columns named {names[names.duplicated()][0]!r}.")
    return tuple(names)


def find_columns(wanted: list[str], names: tuple[str, ...]) -> list[int]:
    """Return the position of each wanted name, which may differ in case or blanks around it."""
    exact = {name: at for at, name in enumerate(names)}
    loose: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        loose.setdefault(name.strip().casefold(), []).append(at)
    # A column that has another wanted name exactly cannot stand in for this one.
    taken = {exact[name] for name in wanted if name in exact}
    found = []
    for name in wanted:
        alike = [at for at in loose.get(name.strip().casefold(), ()) if at not in taken]
        if name not in exact and len(alike) != 1:
            raise InputError(
                f"The column {name!r}, which the model was fitted on, is missing."
                + nearest(name, [other for at, other in enumerate(names) if at not in taken])
            )
        found.append(exact[name] if name in exact else alike[0])
    return found


def sparse_block(X: Any) -> sparse.csr_array:
    """Return a float64 copy of ``X`` with sorted indices and no repeated ones."""
    if not sparse.issparse(X):
        try:
            X = X.sparse.to_coo() if holds_sparse_rows(X) else sparse.csr_array(X.to_numpy(float))
        except (TypeError, ValueError):
            raise InputError("A model of sparse rows takes only numbers in X.") from None
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported in X.")
    # Without the copy, SciPy's cast would sort and sum the user's own arrays.
    block = sparse.csr_array(X.tocsr(copy=True).astype(np.float64, copy=False))
    block.sum_duplicates()
    faulty = np.flatnonzero(~(np.abs(block.data) <= LARGEST_NUMBER))
    if len(faulty):
        row = np.searchsorted(block.indptr, faulty[0], side="right") - 1
        raise InputError(
            f"Sparse X holds NaN, or a huge or infinite value, in row {row} (counting from 0), "
            f"column {block.indices[faulty[0]]}. Only dense input may have missing values."
        )
    return block

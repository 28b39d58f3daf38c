"""The door: a user's array, DataFrame or sparse matrix becomes a ``Table``."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.utils import check_array

from genens.data.columns import LARGEST_NUMBER, Column, infer_column
from genens.data.table import Layout, Table
from genens.errors import InputError, nearest
from genens.stored import stored


@stored("schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that a model was fitted on. Sparse input has only their number."""

    n_columns: int
    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def fit(cls, X: Any) -> "Schema":
        X = _validated(X)
        if sparse.issparse(X):
            return cls(X.shape[1], (), named=False)
        named = _has_names(X)
        names = list(X.columns) if named else [f"x{position}" for position in range(X.shape[1])]
        columns = [infer_column(name, X.iloc[:, at], named=named) for at, name in enumerate(names)]
        schema = cls(len(columns), tuple(columns), named)
        if not schema.layout.sources:
            reasons = "; ".join(f"{column.name!r} is {column.note}" for column in columns[:5])
            raise InputError(f"X has no column to learn from: {reasons}.")
        return schema

    @property
    def is_sparse(self) -> bool:
        return not self.columns

    @cached_property
    def layout(self) -> Layout:
        if self.is_sparse:
            return Layout(tuple(range(self.n_columns)), (), (), self.n_columns)
        numeric, categorical = (
            [at for at, column in enumerate(self.columns) if column.kind == kind]
            for kind in ("numeric", "categorical")
        )
        return Layout(
            sources=(*numeric, *categorical),
            categories=tuple(self.columns[at].categories for at in categorical),
            input_names=tuple(column.name for column in self.columns),
            n_inputs=self.n_columns,
        )

    def encode(self, X: Any, device: torch.device, owner: str = "this model") -> Table:
        X = _validated(X)
        by_name = self.named and not sparse.issparse(X) and _has_names(X)
        if not by_name and X.shape[1] != self.n_columns:
            raise InputError(
                f"X has {X.shape[1]} features, but {owner} is expecting {self.n_columns} "
                "features as input."
            )
        if self.is_sparse:
            no_codes = np.empty((X.shape[0], 0), dtype=np.int64)
            return Table(_sparse_block(X), no_codes, self.layout, device)
        if sparse.issparse(X):
            raise InputError("This model was fitted on dense rows, not sparse: pass X.toarray().")
        n_numeric = self.layout.n_numeric
        numeric = np.empty((len(X), n_numeric), order="F")
        codes = np.empty((len(X), len(self.layout.levels)), dtype=np.int64, order="F")
        for at, source in enumerate(self.layout.sources):
            column = self.columns[source]
            cells = _find(X, column.name) if by_name else X.iloc[:, source]
            if at < n_numeric:
                numeric[:, at] = column.numbers(cells)
            else:
                codes[:, at - n_numeric] = column.codes(cells)
        return Table(numeric, codes, self.layout, device)

    def decode(self, table: Table) -> Any:
        """Return the used columns: a DataFrame, or an array where the input was one of numbers."""
        layout = self.layout
        if not self.named and layout.n_numeric == self.n_columns:
            return table.numeric
        cells: list[Any] = list(table.numeric.T)
        for codes, categories in zip(table.codes.T, layout.categories, strict=True):
            cells.append(pd.Categorical.from_codes(codes - 1, list(categories)))
        frame = pd.DataFrame(dict(zip(layout.sources, cells, strict=True))).sort_index(axis=1)
        if self.named:
            return frame.rename(columns=dict(enumerate(layout.input_names)))
        return frame.reindex(columns=range(self.n_columns))

    def describe(self) -> pd.DataFrame:
        """Return what was done with each column."""
        return pd.DataFrame(
            [(column.name, column.kind, column.note) for column in self.columns],
            columns=["column", "kind", "note"],
        ).set_index("column")


def _validated(X: Any) -> Any:
    """Return a DataFrame or a sparse matrix with at least one row and column."""
    if sparse.issparse(X):
        if X.ndim != 2 or 0 in X.shape:
            raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
        return X
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "columns") and hasattr(X, "to_numpy"):
            return _validated(pd.DataFrame(X.to_numpy(), columns=list(X.columns)))
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, dtype=object)
        return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False), copy=False)
    if 0 in X.shape:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in X.dtypes):
        return X.sparse.to_coo()
    if X.columns.has_duplicates:
        raise InputError(f"X has two columns named {X.columns[X.columns.duplicated()][0]!r}.")
    return X


def _has_names(frame: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in frame.columns)


def _find(frame: pd.DataFrame, name: str) -> pd.Series:
    if name in frame.columns:
        return frame[name]
    alike = [other for other in frame.columns if other.strip().casefold() == name.casefold()]
    if len(alike) != 1:
        raise InputError(
            f"The column {name!r}, which the model was fitted on, is missing."
            + nearest(name, frame.columns)
        )
    return frame[alike[0]]


def _sparse_block(X: Any) -> sparse.csr_array:
    block = sparse.csr_array(X if sparse.issparse(X) else X.to_numpy(np.float64))
    if block.dtype.kind == "c":
        raise InputError("Complex data not supported in X.")
    block = block.astype(np.float64, copy=True)
    block.sum_duplicates()
    faulty = np.flatnonzero(~(np.abs(block.data) <= LARGEST_NUMBER))
    if len(faulty):
        row = np.searchsorted(block.indptr, faulty[0], side="right") - 1
        raise InputError(
            f"Sparse X holds NaN, or a huge or infinite value, in row {row} (counting from 0), "
            f"column {block.indices[faulty[0]]}. Only dense input may have missing values."
        )
    return block

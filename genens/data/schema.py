"""The door: a user's array, DataFrame or sparse matrix becomes a ``Table``."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from genens.data.columns import Column, infer_column
from genens.data.containers import (
    as_rows,
    find_columns,
    holds_sparse_rows,
    names_of,
    sparse_block,
)
from genens.data.table import Layout, Table
from genens.errors import InputError
from genens.limits import CATEGORIES, COLUMNS, SPARSE_COLUMNS
from genens.stored import stored

# Past this many sparse columns, as from hashing, parameters for the empty ones would fill memory.
_MANY_SPARSE_COLUMNS = 100_000


@stored("schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that a model was fitted on.

    Attributes
    ----------
    names
        Empty if the input had none.
    columns
        What each column of dense input holds. Empty for sparse input.
    sparse_used
        The positions of the sparse columns that are used, or None for all.
    """

    n_columns: int
    names: tuple[str, ...]
    columns: tuple[Column, ...]
    sparse_used: np.ndarray | None = None

    @classmethod
    def fit(cls, X: Any) -> "Schema":
        X = as_rows(X)
        if holds_sparse_rows(X):
            return cls._fit_sparse(X)
        COLUMNS.check(X.shape[1], "X", "If most cells are 0, pass a sparse matrix.")
        names = names_of(X)
        columns = [
            infer_column(names[at] if names else f"x{at}", cells, named=bool(names))
            for at, (_, cells) in enumerate(X.items())
        ]
        schema = cls(len(columns), names, tuple(columns))
        if not schema.layout.sources:
            reasons = "; ".join(f"{column.name!r} is {column.note}" for column in columns[:5])
            raise InputError(f"X has no column to learn from: {reasons}.")
        CATEGORIES.check(sum(schema.layout.levels), "X", "Pass a sparse matrix of indicators.")
        return schema

    @classmethod
    def _fit_sparse(cls, X: Any) -> "Schema":
        SPARSE_COLUMNS.check(X.shape[1], "X", "Leave out the empty columns, or hash into fewer.")
        used = None
        if X.shape[1] > _MANY_SPARSE_COLUMNS:
            block = sparse_block(X)
            # A table needs a column, even if it holds no value at all.
            used = np.union1d(block.indices[block.data != 0], [0])
        return cls(X.shape[1], names_of(X), (), used)

    @property
    def is_sparse(self) -> bool:
        return not self.columns

    @cached_property
    def layout(self) -> Layout:
        if self.is_sparse:
            used = range(self.n_columns) if self.sparse_used is None else self.sparse_used.tolist()
            return Layout(tuple(used), (), self.names, self.n_columns)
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
        X, layout = as_rows(X), self.layout
        positions = self._positions(X, owner)
        if self.is_sparse:
            if not sparse.issparse(X):
                block = sparse_block(X.iloc[:, positions])
            else:
                block = sparse_block(X)
                block = block if self.sparse_used is None else block[:, self.sparse_used]
            return Table(block, np.empty((X.shape[0], 0), dtype=np.int64), layout, device)
        if sparse.issparse(X):
            raise InputError("This model was fitted on dense rows, not sparse: pass X.toarray().")
        numeric = np.empty((len(X), layout.n_numeric), order="F")
        codes = np.empty((len(X), len(layout.levels)), dtype=np.int64, order="F")
        for at, (source, position) in enumerate(zip(layout.sources, positions, strict=True)):
            column, cells = self.columns[source], X.iloc[:, position]
            if at < layout.n_numeric:
                numeric[:, at] = column.numbers(cells)
            else:
                codes[:, at - layout.n_numeric] = column.codes(cells)
        return Table(numeric, codes, layout, device)

    def _positions(self, X: Any, owner: str) -> list[int]:
        """Return where each of the layout's columns is in ``X``."""
        names, sources = names_of(X), self.layout.sources
        if self.names and names:
            return find_columns([self.names[source] for source in sources], names)
        if X.shape[1] != self.n_columns:
            raise InputError(
                f"X has {X.shape[1]} features, but {owner} is expecting {self.n_columns} "
                "features as input."
            )
        if names and X.columns.isin(range(self.n_columns)).all():
            raise InputError(
                "The columns of X are numbered out of order, and the model knows them by position. "
                "Pass X.sort_index(axis=1), or X.to_numpy() if this order is right."
            )
        return list(sources)

    def decode(self, table: Table) -> Any:
        """Return the used columns: a DataFrame, or an array where the input was one of numbers."""
        layout = self.layout
        if not self.names and layout.n_numeric == self.n_columns:
            return table.numeric
        cells: list[Any] = list(table.numeric.T)
        for codes, categories in zip(table.codes.T, layout.categories, strict=True):
            cells.append(pd.Categorical.from_codes(codes - 1, list(categories)))
        frame = pd.DataFrame(dict(zip(layout.sources, cells, strict=True))).sort_index(axis=1)
        if self.names:
            return frame.rename(columns=dict(enumerate(layout.input_names)))
        return frame.reindex(columns=range(self.n_columns))

    def describe(self) -> pd.DataFrame:
        """Return what was done with each column."""
        return pd.DataFrame(
            [(column.name, column.kind, column.note) for column in self.columns],
            columns=["column", "kind", "note"],
        ).set_index("column")

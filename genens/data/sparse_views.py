"""Sparse rows, their views, which keep them sparse, and the choice between those and dense ones."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn import functional

from genens.data.table import Table
from genens.data.views import Filled, OwnUnits, Principal
from genens.stored import stored_dataclass

_LATENT_DIMENSIONS = 100


class SparseRows:
    """A CSR matrix that agents can index, count and multiply much like a tensor of rows."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self.matrix, self.device = matrix, device
        self.shape = matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "SparseRows":
        if isinstance(rows, slice) and range(len(self))[rows] == range(len(self)):
            return self
        rows = rows.cpu().numpy() if isinstance(rows, Tensor) else rows
        return SparseRows(self.matrix[rows], self.device)

    def to(self, dtype: torch.dtype) -> "SparseRows":
        """A product takes the type of its dense side, so there is nothing to convert."""
        return self

    @cached_property
    def T(self) -> "SparseRows":
        return SparseRows(self.matrix.T.tocsr(), self.device)

    @cached_property
    def _parts(self) -> tuple[Tensor, ...]:
        matrix = self.matrix
        parts = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)
        return tuple(torch.from_numpy(part).to(self.device) for part in parts)

    def times(self, dense: Tensor, rows: slice = slice(None)) -> Tensor:
        """Return ``self[rows] @ dense``; ``embedding_bag`` is torch's fastest kernel for it."""
        if len(dense) != self.shape[1]:
            raise ValueError(f"{self.shape[1]} sparse columns meet {len(dense)} rows of weights")
        start, stop, _ = rows.indices(len(self))
        first, last = self.matrix.indptr[[start, stop]].tolist()
        offsets, columns, values = self._parts
        return functional.embedding_bag(
            columns[first:last],
            dense.contiguous(),
            offsets[start : stop + 1] - first,
            mode="sum",
            per_sample_weights=values[first:last].to(dense.dtype),
            include_last_offset=True,
        )

    def dense(self) -> Tensor:
        return torch.from_numpy(self.matrix.toarray()).to(self.device)

    def as_undirected_graph(self) -> "SparseRows":
        """Return a square matrix as symmetric, normalized edges, without a node's own."""
        matrix = self.matrix + self.matrix.T
        matrix = matrix - sparse.diags_array(matrix.diagonal())
        scale = sparse.diags_array(np.maximum(matrix.sum(1), 1e-12) ** -0.5)
        return SparseRows((scale @ matrix @ scale).tocsr(), self.device)


@stored_dataclass("counts-view")
class Counts(OwnUnits):
    """The values as they were given."""

    @classmethod
    def fit(cls, table: Table) -> "Counts":
        return cls()

    def transform(self, table: Table) -> SparseRows:
        return SparseRows(table.numeric, table.device)


@stored_dataclass("tfidf-view")
class TfIdf:
    """Counts damped by a logarithm and weighted by their column's rarity, in rows of length 1."""

    rarity: np.ndarray

    @classmethod
    def fit(cls, table: Table) -> "TfIdf":
        matrix = table.numeric
        if table.layout.n_scaled:
            return cls(np.ones(matrix.shape[1]))
        rows_with = np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1])
        return cls(1 + np.log((1 + len(table)) / (1 + rows_with)))

    def transform(self, table: Table) -> SparseRows:
        matrix = table.numeric.copy()
        size = np.abs(matrix.data)
        # Values under 1 are weights already, and stay as they are.
        damped = np.where(size > 1, 1 + np.log(np.maximum(size, 1)), size)
        matrix.data = np.copysign(damped, matrix.data) * self.rarity[matrix.indices]
        return SparseRows(normalize(matrix, copy=False), table.device)


@stored_dataclass("latent-view")
class Latent(OwnUnits):
    """The truncated SVD of tf-idf in rows of one length, centred, with a mean variance of 1."""

    base: TfIdf
    axes: Tensor
    mean: Tensor
    scale: float

    @classmethod
    def fit(cls, table: Table, n_components: int) -> "Latent":
        base = table.shared(TfIdf.fit)
        rows = table.view(base)
        rank = min(n_components, *rows.shape)
        matrix = rows.matrix.astype(np.float32)
        axes = table.tensor(randomized_svd(matrix, rank, n_iter=4, random_state=0)[2].T)
        unit = _unit_rows(rows, axes)
        mean = unit.mean(0)
        return cls(base, axes, mean, float((unit - mean).square().mean().sqrt()) or 1.0)

    def transform(self, table: Table) -> Tensor:
        return (_unit_rows(table.view(self.base), self.axes) - self.mean) / self.scale


def _unit_rows(rows: SparseRows, axes: Tensor) -> Tensor:
    return functional.normalize(rows.times(axes).double(), dim=1)


def column_view(table: Table, standardize: bool) -> Filled | TfIdf | Counts:
    """Return all columns without missing cells, sparse if the table is."""
    if table.is_sparse:
        return table.shared(TfIdf.fit) if standardize else table.shared(Counts.fit)
    return table.shared(Filled.fit, bool(standardize))


def dense_view(table: Table, n_dimensions: int | None) -> Filled | Principal | Latent:
    """Return standardized columns or their leading components; a sparse table has only those."""
    if table.is_sparse:
        return table.shared(Latent.fit, n_dimensions or _LATENT_DIMENSIONS)
    if n_dimensions is None:
        return table.shared(Filled.fit, True)
    return table.shared(Principal.fit, n_dimensions)

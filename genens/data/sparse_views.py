"""Views of a sparse table, which keep it sparse, and the choice between them and the dense ones."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from genens.data.sparse_rows import SparseRows
from genens.data.table import Table
from genens.data.views import Filled, Principal
from genens.errors import check_integer
from genens.stored import stored

_LATENT_DIMENSIONS = 100


class _OwnUnits:
    """A density in this view is not converted to other units."""

    def log_jacobian(self, x: Tensor) -> Tensor:
        return torch.zeros(len(x), dtype=torch.float64, device=x.device)


@stored("counts-view")
@dataclass(frozen=True, eq=False)
class Counts(_OwnUnits):
    """The values as they were given."""

    @classmethod
    def fit(cls, table: Table) -> "Counts":
        return cls()

    def transform(self, table: Table) -> SparseRows:
        return SparseRows(table.numeric, table.device)


@stored("tfidf-view")
@dataclass(frozen=True, eq=False)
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


@stored("latent-view")
@dataclass(frozen=True, eq=False)
class Latent(_OwnUnits):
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
    return torch.nn.functional.normalize(rows.times(axes).double(), dim=1)


def column_view(table: Table, standardize: bool) -> Filled | TfIdf | Counts:
    """Return all columns without missing cells, sparse if the table is."""
    if table.is_sparse:
        return table.shared(TfIdf.fit) if standardize else table.shared(Counts.fit)
    return table.shared(Filled.fit, bool(standardize))


def dense_view(table: Table, n_dimensions: int | None) -> Filled | Principal | Latent:
    """Return standardized columns or their leading components; a sparse table has only those."""
    if n_dimensions is not None:
        check_integer("n_dimensions", n_dimensions, 1)
    if table.is_sparse:
        return table.shared(Latent.fit, n_dimensions or _LATENT_DIMENSIONS)
    if n_dimensions is None:
        return table.shared(Filled.fit, True)
    return table.shared(Principal.fit, n_dimensions)

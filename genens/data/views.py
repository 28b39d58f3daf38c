"""Views of a dense table, fitted on all of its rows, labelled or not."""

from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from scipy.special import ndtri
from scipy.stats import rankdata
from torch import Tensor

from genens.data.hashes import pooled_quantiles
from genens.data.table import Layout, Table, View, chunks
from genens.limits import require_memory
from genens.stored import stored_dataclass

# Filling holds about three float64 copies at once.
_BYTES_PER_FILLED_CELL = 24
# One decomposition of a wide table serves all agents that ask for up to this many axes.
_SHARED_AXES = 100
_SPARE_AXES, _ITERATIONS = 10, 5
# A gap is inferred as if the cells had noise of this variance at least, in so many steps.
_LEAST_NOISE, _GAP_STEPS = 0.1, 8
_SHARES = np.linspace(0.005, 0.995, 100)
# Ranks that are this closely correlated with their column tell nothing new.
_ALIKE = 0.99


class ModelledView(View, Protocol):
    """A view that a generative model describes."""

    def log_jacobian(self, x: Tensor) -> Tensor:
        """Return what turns each row's log density into one in the user's units."""


class InvertibleView(ModelledView, Protocol):
    """A view of a dense table, which has a way back to the user's columns."""

    def inverse(self, x: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """Return the numeric block and the codes of rows in this view."""

    def names(self, layout: Layout) -> list[str]: ...


class OwnUnits:
    """A view, such as a projection, whose density is not converted to the user's units."""

    def log_jacobian(self, x: Tensor) -> Tensor:
        return torch.zeros(len(x), dtype=torch.float64, device=x.device)


def one_hot(codes: Tensor, levels: tuple[int, ...]) -> Tensor:
    """Return the indicators ``(rows, sum(levels))``; a missing code sets none of its column's."""
    sizes = torch.tensor(levels, dtype=torch.int64, device=codes.device)
    slots = torch.where(codes > 0, codes + sizes.cumsum(0) - sizes, 0)
    indicators = codes.new_zeros((len(codes), 1 + sum(levels)), dtype=torch.float64)
    return indicators.scatter_(1, slots, 1.0)[:, 1:]


def level_columns(levels: tuple[int, ...], device: torch.device) -> Tensor:
    """Return the categorical column that each indicator of ``one_hot`` belongs to."""
    return torch.repeat_interleave(torch.tensor(levels, dtype=torch.int64, device=device))


@stored_dataclass("cells-view")
class Cells:
    """One value per column, NaN where missing: rescaled numbers, then categories from 0."""

    mean: Tensor
    scale: Tensor
    varies: Tensor

    @classmethod
    def fit(cls, table: Table, rescale: bool) -> "Cells":
        numeric = table.tensor(table.numeric)
        mean = numeric.nanmean(0).nan_to_num()
        distance = (numeric - mean).abs_()
        # Tiny squares would vanish. Dividing by a power of two first changes no digit.
        unit = torch.frexp(distance.nansum(0)).exponent.double().exp2()
        spread = distance.div_(unit).square_().nanmean(0).sqrt() * unit
        # Rounding in the mean leaves a constant column a trace of spread.
        varies = spread > 1e-12 * mean.abs()
        spread[len(spread) - table.layout.n_scaled :] = 1.0
        return cls(mean, torch.where(varies & rescale, spread, 1.0), varies)

    def transform(self, table: Table) -> Tensor:
        numbers = (table.tensor(table.numeric) - self.mean).div_(self.scale)
        if not table.layout.levels:
            return numbers
        codes = table.tensor(table.codes).double()
        return torch.cat([numbers, torch.where(codes > 0, codes - 1, torch.nan)], dim=1)

    def inverse(self, x: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        numbers, codes = x.tensor_split([layout.n_numeric], dim=1)
        numbers = torch.where(self.varies, numbers * self.scale, 0.0) + self.mean
        return numbers, (codes + 1).nan_to_num().long()

    def log_jacobian(self, x: Tensor) -> Tensor:
        return -(~x[:, : len(self.scale)].isnan() * self.scale.log()).sum(1)

    def names(self, layout: Layout) -> list[str]:
        return [layout.name(column) for column in range(len(layout.sources))]


@stored_dataclass("filled-view")
class Filled:
    """Numbers and one-hot categories with missing cells at the mean, without constant columns.

    ``mean`` covers all numbers and indicators; ``shift`` and ``scale`` only the ``kept`` ones.
    """

    mean: Tensor
    shift: Tensor
    scale: Tensor
    kept: Tensor

    @classmethod
    def fit(cls, table: Table, standardize: bool) -> "Filled":
        _require_room(table, table.n_columns)
        cells = table.shared(Cells.fit, True)
        counts = table.tensor(_sparse_one_hot(table).sum(0))
        observed = table.tensor((table.codes > 0).sum(0)).clamp_min(1)
        shares = counts / observed[level_columns(table.layout.levels, table.device)]
        mean = torch.cat([cells.mean, shares])
        scale = torch.cat([cells.scale, torch.ones_like(shares)])
        varies = torch.cat([cells.varies, (shares > 0) & (shares < 1)])
        kept = (varies if varies.any() else ~varies).nonzero()[:, 0]
        shift, scale = (mean, scale) if standardize else (0 * mean, torch.ones_like(mean))
        return cls(mean, shift[kept], scale[kept], kept)

    def columns(self, table: Table) -> Tensor:
        """Return the table column behind each column of the view."""
        n_numeric = table.layout.n_numeric
        categorical = n_numeric + level_columns(table.layout.levels, table.device)
        return torch.cat([torch.arange(n_numeric, device=table.device), categorical])[self.kept]

    def transform(self, table: Table) -> Tensor:
        _require_room(table, table.layout.width)
        values = table.tensor(table.numeric)
        if table.layout.levels:
            codes, levels = table.tensor(table.codes), table.layout.levels
            missing = (codes == 0)[:, level_columns(levels, table.device)]
            values = torch.cat([values, one_hot(codes, levels).masked_fill(missing, np.nan)], dim=1)
        if len(self.kept) < values.shape[1]:
            values = values[:, self.kept]
        filled = torch.where(values.isnan(), self.mean[self.kept], values)
        return filled.sub_(self.shift).div_(self.scale)

    def as_operator(self, table: Table) -> LinearOperator:
        """Return the standardized view as a matrix to multiply by, whose indicators stay sparse.

        A centred category is its indicators less their shares, and 0 where it is missing.
        """
        mean, scale, kept = (part.cpu().numpy() for part in (self.mean, self.scale, self.kept))
        n_numeric, columns = table.layout.n_numeric, self.columns(table).cpu().numpy()
        dense = np.hstack([table.numeric - mean[:n_numeric], table.codes > 0])
        dense[np.isnan(dense)] = 0
        factors = np.where(kept < n_numeric, 1 / scale, -mean[kept])
        places = (columns, np.arange(len(kept)))
        spread = sparse.csr_array((factors, places), (table.n_columns, len(kept)))
        blocks = [sparse.csr_array((len(table), n_numeric)), _sparse_one_hot(table)]
        indicators = sparse.hstack(blocks, format="csr")[:, kept]
        return aslinearoperator(dense) @ aslinearoperator(spread) + aslinearoperator(indicators)

    def inverse(self, x: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        values = self.mean.repeat(len(x), 1)
        values[:, self.kept] = x * self.scale + self.shift
        numbers, *indicators = values.split([layout.n_numeric, *layout.levels], dim=1)
        codes = [1 + column.argmax(1, keepdim=True) for column in indicators]
        return numbers, torch.cat([self.kept.new_empty(len(x), 0), *codes], dim=1)

    def log_jacobian(self, x: Tensor) -> Tensor:
        return -(~x.isnan() * self.scale.log()).sum(1)

    def names(self, layout: Layout) -> list[str]:
        names = [*map(layout.name, range(layout.n_numeric)), *layout.level_names()]
        return [names[at] for at in self.kept.tolist()]


def _require_room(table: Table, n_dense: int) -> None:
    require_memory(
        _BYTES_PER_FILLED_CELL * len(table) * n_dense,
        f"A table of {len(table):,} rows and {table.layout.width:,} numbers and categories",
        "Use NaiveBayes, fewer rows, or a sparse matrix of indicators.",
    )


def _sparse_one_hot(table: Table) -> sparse.csr_array:
    levels, (rows, columns) = np.array(table.layout.levels, dtype=int), table.codes.nonzero()
    slots = (levels.cumsum() - levels)[columns] + table.codes[rows, columns] - 1
    return sparse.csr_array((np.ones(len(rows)), (rows, slots)), (len(table), levels.sum()))


@stored_dataclass("principal-view")
class Principal(OwnUnits):
    """The leading principal components of the standardized view.

    A row with missing cells gets their expectation given its other cells, as in probabilistic PCA.
    ``signal`` is the share of each component's variance that is not noise.
    """

    base: Filled
    axes: Tensor
    signal: Tensor | None = None

    @classmethod
    def fit(cls, table: Table, n_components: int) -> "Principal":
        if table.layout.is_wide:
            squares, axes = table.shared(_leading_axes, max(n_components, _SHARED_AXES))
        else:
            squares, axes = table.shared(_principal_axes)
        size = min(n_components, max(1, int((squares > 1e-9 * squares[0]).sum())))
        base, variances = table.shared(Filled.fit, True), squares[:size] / len(table)
        is_number = base.kept < table.layout.n_numeric
        total = torch.where(is_number, 1.0, (base.mean * (1 - base.mean))[base.kept]).sum()
        noise = max(_LEAST_NOISE, float(total - variances.sum()) / max(1, len(axes) - size))
        return cls(base, axes[:, :size].clone(), variances / (variances + noise))

    def transform(self, table: Table) -> Tensor:
        if table.layout.is_wide and table.layout.levels:
            x = table.tensor(self.base.as_operator(table) @ self.axes.cpu().numpy())
        else:
            x = table.view(self.base) @ self.axes
        gaps = np.hstack([np.isnan(table.numeric), table.codes == 0])
        if self.signal is None or not gaps.any():
            return x
        rows, columns = np.flatnonzero(gaps.any(1)), self.base.columns(table).cpu().numpy()
        places = np.flatnonzero(np.isin(columns, np.flatnonzero(gaps.any(0))))
        axes = self.axes[places]
        for part in chunks(len(rows), max(axes.shape)):
            own, missing = rows[part], table.tensor(gaps[np.ix_(rows[part], columns[places])])
            x[own] += _expected_cells(x[own], missing, axes, self.signal) @ axes
        return x

    def inverse(self, x: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        return self.base.inverse(x @ self.axes.T, layout)

    def names(self, layout: Layout) -> list[str]:
        return [f"pc{at + 1}" for at in range(self.axes.shape[1])]


def _expected_cells(components: Tensor, missing: Tensor, axes: Tensor, signal: Tensor) -> Tensor:
    """Return the cells that their completed rows' signal reproduces, by conjugate gradients."""
    weighted = signal[:, None] * axes.T
    direction = residual = (components @ weighted) * missing
    cells, size = torch.zeros_like(residual), residual.square().sum(1, keepdim=True)
    for _ in range(min(_GAP_STEPS, int(missing.sum(1).max()))):
        moved = direction - (direction @ axes @ weighted) * missing
        step = size / (direction * moved).sum(1, keepdim=True).clamp_min(1e-300)
        cells, residual = cells + step * direction, residual - step * moved
        size, before = residual.square().sum(1, keepdim=True), size.clamp_min(1e-300)
        direction = residual + size / before * direction
    return cells


def _principal_axes(table: Table) -> tuple[Tensor, Tensor]:
    x = table.view(table.shared(Filled.fit, True))
    if len(x) < x.shape[1]:
        _, spread, rows = torch.linalg.svd(x, full_matrices=False)
        return spread.square(), rows.T
    variances, axes = torch.linalg.eigh(x.T @ x)
    return variances.flip(0), axes.flip(1)


def _leading_axes(table: Table, n_axes: int) -> tuple[Tensor, Tensor]:
    """Find only the first axes, by subspace iteration from a random start (Halko et al., 2011)."""
    x = table.shared(Filled.fit, True).as_operator(table)
    size = min(n_axes + _SPARE_AXES, *x.shape)
    axes = np.random.default_rng(0).normal(size=(x.shape[1], size))
    for _ in range(_ITERATIONS):
        axes = x.T @ np.linalg.qr(x @ axes)[0]
    axes, spread, _ = np.linalg.svd(axes, full_matrices=False)
    return table.tensor(spread**2), table.tensor(axes)


@stored_dataclass("ranks-view")
class Ranks:
    """Each numeric column's ``quantiles``, and the ``scores`` that they map to."""

    quantiles: np.ndarray
    scores: np.ndarray

    @classmethod
    def fit(cls, table: Table) -> "Ranks":
        found = [pooled_quantiles(column, _SHARES) for column in table.numeric.T]
        quantiles = np.nan_to_num(found).reshape(-1, len(_SHARES))
        # Equal quantiles share the score of their middle.
        return cls(quantiles, ndtri((rankdata(quantiles, axis=1) - 0.5) / len(_SHARES)))

    def transform(self, table: Table) -> Table:
        numeric = np.empty(table.numeric.shape, order="F")
        for at, column in enumerate(table.numeric.T):
            numeric[:, at] = np.interp(column, self.quantiles[at], self.scores[at])
        return replace(table, numeric=numeric)


@stored_dataclass("with-ranks-view")
class WithRanks:
    """The standardized columns, and after them the standardized ranks of some numeric ones."""

    base: Filled
    ranks: Ranks
    of_ranks: Filled

    @classmethod
    def fit(cls, table: Table) -> "WithRanks":
        base, ranks, layout = table.shared(Filled.fit, True), table.shared(Ranks.fit), table.layout
        ranked = table.view(ranks)
        every = ranked.shared(Filled.fit, True)
        shared = torch.isin(every.kept, base.kept)
        own, other = table.view(base)[:, torch.isin(base.kept, every.kept)], ranked.view(every)
        is_new = every.kept < layout.n_numeric - layout.n_scaled
        is_new[shared] &= torch.cosine_similarity(own, other[:, shared], dim=0) < _ALIKE
        parts = (part[is_new] for part in (every.shift, every.scale, every.kept))
        return cls(base, ranks, Filled(every.mean, *parts))

    def transform(self, table: Table) -> Tensor:
        return torch.cat([table.view(self.base), table.view(self.ranks).view(self.of_ranks)], 1)

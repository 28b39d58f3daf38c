"""A SPODE: given the class, every column depends on one other column, the super-parent."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn import functional

from genens.agents.generative.families import priors
from genens.agents.generative.families.naive import IndependentCells, NaiveFamily
from genens.agents.generative.families.priors import MEAN_PSEUDO_ROWS
from genens.agents.protocol import PerReplica, Replicated
from genens.inference.em import ExponentialFamily, Named
from genens.inference.program import Params, RowDistribution
from genens.stored import stored_dataclass


def discretize(cells: Tensor, edges: Tensor) -> Tensor:
    """Return each cell's bin or category ``(..., columns)``, counted from 1; 0 is missing."""
    numbers, codes = cells.tensor_split([len(edges)], dim=-1)
    bins = (numbers[..., None] > edges).sum(-1)
    return torch.where(cells.isnan(), 0, 1 + torch.cat([bins, codes.nan_to_num().long()], dim=-1))


@stored_dataclass("super-parent-family")
class SuperParentFamily(Replicated, ExponentialFamily):
    """Features are those of naive Bayes times each of ``[1, parent, parent², gates]``.

    The gates indicate the parent's category or bin. Parameters that depend on the parent have an
    axis of ``1 + n_gates`` terms. For a ``slope``, term 0 multiplies a numeric parent and the rest
    a categorical parent's gates. For a table, term 0 is the parent's own. Terms that a model does
    not use stay at their prior's mode.
    """

    # The model without a parent, with a row of `used` for each model of the batch.
    naive: PerReplica[NaiveFamily]
    # (batch,)
    parents: PerReplica[Tensor]
    n_gates: int
    # (numeric columns, bins - 1)
    edges: Tensor
    # (batch, classes, levels): the probabilities that tables shrink toward.
    naive_tables: PerReplica[Tensor]
    pseudo_rows: float

    peak_copies = 16
    advice = "Use NaiveBayes, a lower max_parents, or parents with fewer categories."

    def __call__(self, n_classes: int, n_features: int) -> "SuperParentCells":
        naive, terms = self.naive, 1 + self.n_gates
        loc, scale = naive.sample_normals(n_classes)
        slope = torch.zeros(n_classes, terms, naive.n_numeric)
        log_tables = torch.zeros(n_classes, terms, 0)
        if naive.n_numeric:
            # In units of the child's deviation, a slope's prior leaves the variance's mode alone.
            prior = dist.Normal(0.0, self.pseudo_rows**-0.5).expand(slope.shape)
            slope = pyro.sample("slope", prior.to_event(3)) * scale[:, None] * self.slopes_used[0]
        if naive.levels:
            log_tables = priors.sample_levels(self._pseudo_counts[0], naive.level_columns)
            log_tables = log_tables * self.tables_used[0]
        return SuperParentCells(self, loc, scale, slope, log_tables)

    @property
    def width(self) -> int:
        return self.naive.width + self.naive_tables.shape[:2].numel() * (3 + self.n_gates)

    def n_coefficients(self, n_classes: int, n_features: int) -> int:
        return (3 + self.n_gates) * self.naive.n_coefficients(n_classes, n_features)

    @property
    def tolerates_rounding(self) -> bool:
        return self.naive.tolerates_rounding and self.pseudo_rows >= 1

    @cached_property
    def slopes_used(self) -> Tensor:
        """``(batch, 1, terms, numeric columns)``"""
        columns = torch.arange(self.naive.n_numeric, device=self.parents.device)
        children = self.naive.masks[0] * (columns != self.parents[:, None, None])
        numeric_parent = self.parents[:, None, None] < self.naive.n_numeric
        return (children * (self._first_term == numeric_parent))[:, None]

    @cached_property
    def tables_used(self) -> Tensor:
        """``(batch, 1, terms, levels)``"""
        own = self.naive.level_columns + self.naive.n_numeric == self.parents[:, None, None]
        return (self.naive.masks[1] * (self._first_term == own))[:, None]

    @property
    def _first_term(self) -> Tensor:
        return torch.arange(1 + self.n_gates, device=self.parents.device)[:, None] == 0

    @cached_property
    def _pseudo_counts(self) -> Tensor:
        n_levels = self.naive_tables.new_tensor(self.naive.levels)[self.naive.level_columns]
        toward_naive = self.pseudo_rows * n_levels * self.naive_tables[:, :, None]
        return torch.where(self._first_term, self.naive.level_pseudo_count, toward_naive)

    def parent_terms(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return each model's parent ``(..., batch)`` and its gates ``(..., batch, gates)``."""
        parent = x[..., self.parents].nan_to_num()
        if not self.n_gates:
            return parent, x.new_zeros((*parent.shape, 0))
        states = discretize(x, self.edges)[..., self.parents]
        return parent, functional.one_hot(states, 1 + self.n_gates)[..., 1:].to(x)

    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        parent, gates = self.parent_terms(x)
        powers = torch.stack([torch.ones_like(parent), parent, parent.square()], dim=2)
        basis = torch.cat([powers, gates], dim=2).permute(1, 2, 0).contiguous()
        return self.naive.features(x), basis[:, None]

    def scores(self, coefficients: Tensor, features: tuple[Tensor, Tensor]) -> Tensor:
        naive, basis = features
        terms = (coefficients.flatten(0, 2) @ naive.T).unflatten(0, coefficients.shape[:3])
        return terms.mul_(basis).sum(2)

    def statistics(self, weights: Tensor, features: tuple[Tensor, Tensor]) -> Tensor:
        naive, basis = features
        gated = weights[:, :, None] * basis
        return (gated.flatten(0, 2) @ naive).unflatten(0, gated.shape[:3])

    def coefficients(self, params: Params) -> Tensor:
        naive = self.naive
        shape = (*self.naive_tables.shape[:2], 3 + self.n_gates)
        parts = [self.naive_tables.new_zeros(*shape, size) for size in naive.sizes]
        linear, square, constant, tables = parts
        if naive.n_numeric:
            linear[:, :, 0], square[:, :, 0], constant[:, :, 0] = naive.normal_terms(params)
            loc, precision = params["loc"][:, :, None], params["precision"][:, :, None]
            slope = params["slope"] * precision.rsqrt() * self.slopes_used
            cross = naive.per_observed(-precision * slope * loc)
            curve = naive.per_observed(-0.5 * precision * slope.square())
            linear[:, :, self._terms(1)] = precision * slope
            constant[:, :, self._terms(1)] = cross
            constant[:, :, self._terms(2)] += curve
        if naive.levels:
            log_tables = priors.log_levels(params, naive.level_columns)
            tables[:, :, self._terms(0)] = log_tables * self.tables_used
        return torch.cat(parts, dim=3)

    def _terms(self, power: int) -> list[int]:
        """The positions in the basis of the parent to this power, then of the gates."""
        return [power, *range(3, 3 + self.n_gates)]

    def maximize(self, statistics: Tensor, shared: Tensor | None) -> Params:
        sums, squares, counts, level_counts = statistics.split(self.naive.sizes, dim=3)
        params = self._regress(sums, squares, counts) if self.naive.n_numeric else {}
        if self.naive.levels:
            counts = level_counts[:, :, self._terms(0)] * self.tables_used
            params |= priors.level_mode(counts, self._pseudo_counts, self.naive.level_columns)
        return params

    def _regress(self, sums: Tensor, squares: Tensor, counts: Tensor) -> Params:
        """Ridge regression. A row has at most one non-zero term, so no matrix is inverted."""
        total, square, count = (p[:, :, 0] * self.naive.masks[0] for p in (sums, squares, counts))
        term_child = sums[:, :, self._terms(1)] * self.slopes_used
        term_sum = counts[:, :, self._terms(1)] * self.slopes_used
        term_square = counts[:, :, self._terms(2)] + self.pseudo_rows
        share = term_sum / term_square
        n_rows = count + MEAN_PSEUDO_ROWS - (share * term_sum).sum(2)
        loc = (total - (share * term_child).sum(2)) / n_rows
        slope = (term_child - loc[:, :, None] * term_sum) / term_square
        scatter = square - loc * total - (slope * term_child).sum(2)
        prior_rows = self.naive.variance_pseudo_rows
        precision = (count + prior_rows) / (scatter + prior_rows)
        return {"loc": loc, "precision": precision, "slope": slope * precision.sqrt()[:, :, None]}

    def log_prior(self, params: Params) -> Tensor:
        total: Any = 0.0
        if self.naive.n_numeric:
            slope = params["slope"]
            total += self.naive.normals_log_prior(params)
            total += priors.normal_log_density(slope, slope.new_tensor(self.pseudo_rows))
        if self.naive.levels:
            total += priors.gamma_log_density(params["level_weight"], 1 + self._pseudo_counts, 1.0)
        return total

    def for_new_rows(self) -> "SuperParentFamily":
        return replace(self, naive=self.naive.for_new_rows())

    def in_units(self, params: Params, view: Any) -> Named:
        """A child's mean is its intercept plus its slope times the parent, or times its gate."""
        naive = self.naive
        named = naive.in_units(params, view)
        if naive.levels:
            shares = named["probability"][0].masked_fill(self.tables_used == 0, torch.nan)
            named["probability"] = (shares, ("class", "parent_term", "level"))
        if naive.n_numeric:
            slope = params["slope"] * params["precision"].rsqrt()[:, :, None] * view.scale
            slope = slope * self.slopes_used
            parents = self.parents.clamp_max(naive.n_numeric - 1)[:, None, None]
            slope[:, :, 0] /= view.scale[parents]
            mean, dims = named.pop("mean")
            named["intercept"] = (mean - slope[:, :, 0] * view.mean[parents], dims)
            named["slope"] = (slope, ("class", "parent_term", "numeric_feature"))
        return named

    def dims(self) -> dict[str, tuple[str, ...]]:
        return {
            **self.naive.dims(),
            "slope": ("class", "parent_term", "numeric_feature"),
            "level_weight": ("class", "parent_term", "level"),
        }


class SuperParentCells(RowDistribution):
    """Cells that are independent once the class and the parent's cell are known."""

    def __init__(
        self, family: SuperParentFamily, loc: Tensor, scale: Tensor, slope: Tensor, tables: Tensor
    ) -> None:
        self.family, self.loc, self.scale = family, loc, scale
        self.slope, self.log_tables = slope, tables
        super().__init__(loc.shape[:1], family.naive.used.shape[1:])

    def _given(self, cells: Tensor) -> IndependentCells:
        parent, gates = self.family.parent_terms(cells)
        regressors = torch.cat([parent[..., None], gates], dim=-1)
        indicators = torch.cat([torch.ones_like(parent)[..., None], gates], dim=-1)
        loc = self.loc + (regressors @ self.slope)[..., 0, :]
        log_levels = (indicators @ self.log_tables)[..., 0, :]
        naive = self.family.naive
        return IndependentCells(loc, self.scale, log_levels, naive.levels, naive.used[0])

    def log_prob(self, value: Tensor) -> Tensor:
        return self._given(value).log_prob(value)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape, *self.event_shape)
        first = self._given(self.loc.new_full(shape, torch.nan)).sample()
        cells = self._given(first).sample()
        cells[..., self.family.parents] = first[..., self.family.parents]
        return cells

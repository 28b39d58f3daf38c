"""A Bayesian network: given the class, each column depends on a few others."""

from dataclasses import replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn import functional

from genens.agents.generative.families import priors
from genens.agents.generative.families.priors import LOG_2PI, MEAN_PSEUDO_ROWS
from genens.agents.generative.families.super_parent import discretize
from genens.agents.protocol import PerReplica, Replicated
from genens.data.views import level_columns
from genens.inference.em import ExponentialFamily, Named
from genens.inference.program import Params, RowDistribution
from genens.stored import stored_dataclass

NO_PARENT = -1


@stored_dataclass("graphs")
class Graphs(Replicated):
    """An acyclic graph over the columns for each model of a batch.

    A number is regressed on ``terms``: its numeric parents, and the indicators of its categorical
    ones. A categorical column has a table for each state of its parents, with numbers in bins.
    State 0 stands for no parent, or a missing one.
    """

    parents: PerReplica[Tensor]  # (batch, columns, most parents), padded with NO_PARENT
    regressors: PerReplica[Tensor]  # (batch, numeric columns, most regressors): terms, padded alike
    n_states: int
    levels: tuple[int, ...]
    edges: Tensor  # (numeric columns, bins - 1)

    @classmethod
    def of(cls, parents: Tensor, levels: tuple[int, ...], edges: Tensor) -> "Graphs":
        graphs = cls(parents, parents, 0, levels, edges)
        of_numbers, of_tables = parents.tensor_split([len(edges)], dim=1)
        wanted = (of_numbers[..., None] == graphs._term_columns[:-1]).any(2)
        width = max(1, int(wanted.sum(2).max())) if len(edges) else 1
        found, at = wanted.char().sort(dim=2, descending=True, stable=True)
        regressors = torch.where(found > 0, at, NO_PARENT)[..., :width]
        n_states = 1 + int(graphs._sizes[of_tables].prod(2).max()) if levels else 0
        return replace(graphs, regressors=regressors, n_states=n_states)

    @property
    def n_numeric(self) -> int:
        return len(self.edges)

    def listed(self) -> dict[int, list[int]]:
        """Return each column's parents in the first graph."""
        rows = enumerate(self.parents[0].tolist())
        return {child: [at for at in own if at != NO_PARENT] for child, own in rows}

    def order(self) -> list[int]:
        """Return the columns of the first graph, each after its parents."""
        return list(TopologicalSorter(self.listed()).static_order())

    def terms(self, cells: Tensor, which: Tensor | slice = slice(None)) -> Tensor:
        """Return some of: the numbers, the indicators, and a last term of 0. NaN is missing."""
        columns, levels = self._term_columns[which], self._term_levels[which]
        values = cells[..., columns]
        values = torch.where((levels < 0) | values.isnan(), values, (values == levels).to(values))
        return values.masked_fill_(columns == NO_PARENT, 0.0)

    def states(self, cells: Tensor, parents: Tensor) -> Tensor:
        """Return the state ``(..., children)`` of ``parents``, which is ``(children, parents)``."""
        own = discretize(cells, self.edges)[..., parents].masked_fill(parents == NO_PARENT, 1)
        sizes = self._sizes[parents]
        states = 1 + ((own - 1) * (sizes.cumprod(1) // sizes)).sum(-1)
        return states * ((own > 0).all(-1) & (parents != NO_PARENT).any(1))

    def by_term(self, slopes: Tensor) -> Tensor:
        """Spread ``(batch, classes, numeric columns, regressors)`` over all terms but the last."""
        spread = slopes.new_zeros(*slopes.shape[:3], self.n_numeric + sum(self.levels))
        at = self.regressors[:, None].clamp_min(0).expand_as(slopes)
        return spread.scatter_add(3, at, slopes)

    @property
    def has_state(self) -> Tensor:
        """Whether a level's column can be in each state, as ``(batch, states, levels)``."""
        parents = self.parents[:, self.n_numeric + self.level_columns]
        last = self._sizes[parents].prod(2) * (parents != NO_PARENT).any(2)
        return torch.arange(self.n_states, device=last.device)[:, None] <= last[:, None]

    @cached_property
    def level_columns(self) -> Tensor:
        return level_columns(self.levels, self.parents.device)

    @cached_property
    def regressions(self) -> tuple[Tensor, Tensor]:
        """The batch's distinct ``[regressors, child]``, and the one of each model's numbers."""
        return _distinct(self.regressors)

    @cached_property
    def tables(self) -> tuple[Tensor, Tensor, Tensor]:
        """The batch's distinct ``[parents, child]``, and two positions among all their levels.

        These are where each one starts, and where each model's levels are ``(batch, levels)``.
        """
        distinct, own = _distinct(self.parents[:, self.n_numeric :])
        sizes = self._sizes[self.n_numeric + distinct[:, -1]]
        starts = functional.pad(sizes.cumsum(0), (1, 0))
        within = self._term_levels[self.n_numeric : -1]
        return distinct, starts, starts[own[:, self.level_columns]] + within

    @cached_property
    def _sizes(self) -> Tensor:
        bins = [1 + self.edges.shape[1]] * self.n_numeric
        return self.parents.new_tensor([*bins, *self.levels, 1])

    @cached_property
    def _term_columns(self) -> Tensor:
        categorical = (self.n_numeric + self.level_columns).tolist()
        return self.parents.new_tensor([*range(self.n_numeric), *categorical, NO_PARENT])

    @cached_property
    def _term_levels(self) -> Tensor:
        levels = [level for size in self.levels for level in range(size)]
        return self.parents.new_tensor([-1] * self.n_numeric + levels + [-1])


def with_child(parents: Tensor) -> Tensor:
    """Append to each row of ``(batch, children, parents)`` the position of its child."""
    children = torch.arange(parents.shape[1], device=parents.device).expand(len(parents), -1)
    return torch.cat([parents, children[..., None]], dim=2)


def _distinct(parents: Tensor) -> tuple[Tensor, Tensor]:
    distinct, own = with_child(parents).flatten(0, 1).unique(dim=0, return_inverse=True)
    return distinct, own.view(parents.shape[:2])


@stored_dataclass("network-family")
class NetworkFamily(Replicated, ExponentialFamily):
    """Features are each regression's products of ``[1, regressors, child]``, then tables' cells.

    Models that give a column the same parents share its features. The site ``slope`` is in units
    of its prior. A number with a missing parent follows naive Bayes, which is fixed.
    """

    graphs: PerReplica[Graphs]
    used: Tensor  # (1, columns)
    # The covariance of [regressors, child] that each class's regression shrinks toward.
    pooled: PerReplica[Tensor]  # (batch, numeric columns, 1 + regressors, 1 + regressors)
    naive_loc: PerReplica[Tensor]  # (batch, classes, numeric columns)
    naive_precision: PerReplica[Tensor]
    naive_tables: PerReplica[Tensor]  # (batch, classes, levels): what the tables shrink toward
    parent_pseudo_rows: float
    variance_pseudo_rows: float
    level_pseudo_count: float

    peak_copies = 16
    advice = "Use NaiveBayes, a lower max_parents, or fewer columns."

    def __call__(self, n_classes: int, n_features: int) -> "NetworkCells":
        graphs, shape = self.graphs, (n_classes, self.graphs.n_numeric)
        loc, precision = torch.zeros(shape), torch.ones(shape)
        slope = torch.zeros(*shape, graphs.regressors.shape[2])
        log_tables = torch.zeros(n_classes, 0, 0)
        if graphs.n_numeric:
            concentration, rate = priors.precision_prior(self.variance_pseudo_rows)
            prior = dist.Gamma(concentration, rate * self._pooled_variance[0])
            precision = pyro.sample("precision", prior.expand(shape).to_event(2))
            prior = dist.Normal(0.0, (MEAN_PSEUDO_ROWS * precision).rsqrt())
            loc = pyro.sample("loc", prior.to_event(2))
            slope = pyro.sample("slope", dist.Normal(0.0, 1.0).expand(slope.shape).to_event(3))
            slope = self.slopes({"slope": slope[None], "precision": precision[None]})[0]
        if graphs.levels:
            log_tables = priors.sample_levels(self._pseudo_counts[0], graphs.level_columns)
        return NetworkCells(self, loc, precision.rsqrt(), slope, log_tables)

    def slopes(self, params: Params) -> Tensor:
        """Return the regressors' slopes ``(batch, classes, numeric columns, regressors)``."""
        steps = (self._root.inverse() @ params["slope"][..., None])[..., 0]
        slopes = self._pooled_slope + steps * params["precision"].rsqrt()[..., None]
        return slopes * (self.graphs.regressors != NO_PARENT)[:, None]

    @cached_property
    def _root(self) -> Tensor:
        """The upper Cholesky factor of the slopes' prior precision, with an axis for classes."""
        return torch.linalg.cholesky(self.parent_pseudo_rows * self.pooled[:, None, :, :-1, :-1]).mT

    @cached_property
    def _pooled_slope(self) -> Tensor:
        pooled = self.pooled[:, None]
        return torch.linalg.solve(pooled[..., :-1, :-1], pooled[..., :-1, -1:])[..., 0]

    @cached_property
    def _pooled_variance(self) -> Tensor:
        child = self.pooled[:, None, :, -1]
        return child[..., -1] - (self._pooled_slope * child[..., :-1]).sum(-1)

    @cached_property
    def _pseudo_counts(self) -> Tensor:
        """``(batch, classes, states, levels)``; a column without parents is as in naive Bayes."""
        graphs = self.graphs
        alone = (graphs.parents[:, graphs.n_numeric + graphs.level_columns] == NO_PARENT).all(2)
        toward_naive = self.parent_pseudo_rows * self.naive_tables
        counts = torch.where(alone[:, None], self.level_pseudo_count, toward_naive)
        return counts[:, :, None].expand(-1, -1, graphs.n_states, -1)

    @cached_property
    def _pairs(self) -> Tensor:
        size = 2 + self.graphs.regressors.shape[2]
        return torch.triu_indices(size, size, device=self.used.device)

    @cached_property
    def _sizes(self) -> list[int]:
        """The features of regressions, each with three for a missing parent, and of tables."""
        graphs = self.graphs
        n_regressions = len(graphs.regressions[0]) if graphs.n_numeric else 0
        n_levels = int(graphs.tables[1][-1]) if graphs.levels else 0
        return [n_regressions * (self._pairs.shape[1] + 3), graphs.n_states * n_levels]

    @property
    def width(self) -> int:
        return sum(self._sizes)

    @property
    def tolerates_rounding(self) -> bool:
        return min(self.variance_pseudo_rows, self.parent_pseudo_rows) >= 1

    def features(self, x: Tensor) -> Tensor:
        graphs, features = self.graphs, x.new_zeros(self.width, len(x))
        products, cells = features.split(self._sizes)
        if graphs.n_numeric:
            distinct = graphs.regressions[0]
            terms = graphs.terms(x).T.contiguous()
            seen, values = (~terms.isnan())[distinct], terms.nan_to_num()[distinct]
            complete, products = seen.all(1), products.unflatten(0, (len(distinct), -1))
            orphan, child = seen[:, -1] & ~complete, values[:, -1]
            for power in range(3) if orphan.any() else ():
                products[:, power - 3] = orphan * child**power
            factors = [complete.to(x), *values.mul_(complete[:, None]).unbind(1)]
            for at, (first, second) in enumerate(self._pairs.T.tolist()):
                torch.mul(factors[first], factors[second], out=products[:, at])
        if graphs.levels:
            distinct, starts, _ = graphs.tables
            codes = x[:, graphs.n_numeric + distinct[:, -1]]
            slots = graphs.states(x, distinct[:, :-1]) * starts[-1] + starts[:-1]
            cells.scatter_(0, (slots + codes.nan_to_num().long()).T, (~codes.isnan()).T.to(x))
        return features.T

    def _positions(self, n_classes: int) -> Tensor:
        """Where each model's own numeric, then categorical, statistics lie among the features."""
        graphs, parts = self.graphs, []
        if graphs.n_numeric:
            size = self._pairs.shape[1] + 3
            own = graphs.regressions[1][..., None]
            parts.append(size * own + torch.arange(size, device=own.device))
        if graphs.levels:
            _, starts, own = graphs.tables
            states = torch.arange(graphs.n_states, device=own.device)[:, None]
            parts.append(self._sizes[0] + states * starts[-1] + own[:, None])
        positions = torch.cat([part.flatten(1) for part in parts], dim=1)
        return positions[:, None].expand(-1, n_classes, -1)

    def coefficients(self, params: Params) -> Tensor:
        parts = []
        if self.graphs.n_numeric:
            first, second = self._pairs
            loc, precision = params["loc"][..., None], params["precision"][..., None]
            residual = torch.cat([-loc, -self.slopes(params), torch.ones_like(loc)], dim=3)
            products = residual[..., first] * residual[..., second] * (1 + (first != second))
            products *= -0.5 * precision
            products[..., :1] += 0.5 * (precision.log() - LOG_2PI)
            loc, precision = self.naive_loc, self.naive_precision
            constant = 0.5 * (precision.log() - LOG_2PI - precision * loc.square())
            naive = torch.stack([constant, precision * loc, -0.5 * precision], dim=3)
            parts.append(torch.cat([products, naive], dim=3) * self._numbers_used)
        if self.graphs.levels:
            parts.append(priors.log_levels(params, self.graphs.level_columns))
        own = torch.cat([part.flatten(2) for part in parts], dim=2)
        spread = own.new_zeros(*own.shape[:2], self.width)
        return spread.scatter_(2, self._positions(own.shape[1]), own)

    @property
    def _numbers_used(self) -> Tensor:
        return self.used[0, : self.graphs.n_numeric, None]

    def maximize(self, statistics: Tensor, shared: Tensor | None) -> Params:
        graphs, params = self.graphs, {}
        own = statistics.gather(2, self._positions(statistics.shape[1]))
        products, counts = own.tensor_split([graphs.n_numeric * (self._pairs.shape[1] + 3)], dim=2)
        if graphs.n_numeric:
            products = products.unflatten(2, (graphs.n_numeric, -1))[..., :-3]
            params = self._regress(products * self._numbers_used)
        if graphs.levels:
            counts = counts.unflatten(2, (graphs.n_states, -1))
            params |= priors.level_mode(counts, self._pseudo_counts, graphs.level_columns)
        return params

    def _regress(self, products: Tensor) -> Params:
        """Least squares on the rows, and on pseudo-rows that lie on the pooled regression."""
        first, second = self._pairs
        size = 2 + self.graphs.regressors.shape[2]
        gram = products.new_empty(*products.shape[:3], size, size)
        gram[..., first, second] = gram[..., second, first] = products
        rows = gram[..., 0, 0] + self.variance_pseudo_rows
        gram[..., 0, 0] += MEAN_PSEUDO_ROWS
        gram[..., 1:, 1:] += self.parent_pseudo_rows * self.pooled[:, None]
        fitted = torch.linalg.solve(gram[..., :-1, :-1], gram[..., :-1, -1:])[..., 0]
        scatter = gram[..., -1, -1] - (fitted * gram[..., -1, :-1]).sum(-1)
        # Replace the residuals of the slopes' pseudo-rows with those of the variance's pseudo-rows.
        scatter += (self.variance_pseudo_rows - self.parent_pseudo_rows) * self._pooled_variance
        precision = rows / scatter
        steps = (fitted[..., 1:] - self._pooled_slope) * precision.sqrt()[..., None]
        slope = (self._root @ steps[..., None])[..., 0]
        return {"loc": fitted[..., 0], "precision": precision, "slope": slope}

    def log_prior(self, params: Params) -> Tensor:
        total: Any = 0.0
        if self.graphs.n_numeric:
            precision, variance = params["precision"], self._pooled_variance
            shape, rate = priors.precision_prior(self.variance_pseudo_rows)
            total += priors.gamma_log_density(precision * variance, shape, rate)
            total += priors.per_model(variance.log().expand_as(precision))
            total += priors.normal_log_density(params["loc"], MEAN_PSEUDO_ROWS * precision)
            total += priors.normal_log_density(params["slope"], precision.new_ones(()))
        if self.graphs.levels:
            total += priors.gamma_log_density(params["level_weight"], 1 + self._pseudo_counts, 1.0)
        return total

    def in_units(self, params: Params, view: Any) -> Named:
        """A number's mean is its intercept plus its slopes times numbers and categories."""
        graphs = self.graphs
        named: Named = {}
        if graphs.n_numeric:
            dims, used = ("class", "numeric_feature"), torch.where(view.varies, 1.0, torch.nan)
            slope = graphs.by_term(self.slopes(params)) * view.scale[:, None]
            of_numbers = slope[..., : graphs.n_numeric].div_(view.scale)
            intercept = view.mean + view.scale * params["loc"] - of_numbers @ view.mean
            named["intercept"] = (used * intercept, dims)
            named["slope"] = (slope, (*dims, "term"))
            named["variance"] = (used * view.scale**2 / params["precision"], dims)
        if graphs.levels:
            shares = priors.log_levels(params, graphs.level_columns).exp()
            shares = shares.masked_fill(~graphs.has_state[:, None], torch.nan)
            named["probability"] = (shares, ("class", "parent_state", "level"))
        return named

    def dims(self) -> dict[str, tuple[str, ...]]:
        per_class = ("class", "numeric_feature")
        return {
            "loc": per_class,
            "precision": per_class,
            "slope": (*per_class, "regressor"),
            "level_weight": ("class", "parent_state", "level"),
        }


class NetworkCells(RowDistribution):
    """Cells that each depend on the class and on their parents' cells. A NaN is left out."""

    def __init__(
        self, family: NetworkFamily, loc: Tensor, scale: Tensor, slope: Tensor, tables: Tensor
    ) -> None:
        self.family, self.graphs, self.loc, self.scale = family, family.graphs, loc, scale
        self.slope, self.log_tables = slope, tables
        super().__init__(loc.shape[:1], family.used.shape[1:])

    def _normal(self, cells: Tensor, which: slice) -> dist.Normal:
        """Return the distribution of some numeric columns, given their parents."""
        terms = self.graphs.terms(cells, self.graphs.regressors[0, which])
        orphan, family = terms.isnan().any(-1), self.family
        shift = torch.einsum("...cjk,cjk->...cj", terms.nan_to_num(), self.slope[:, which])
        loc = torch.where(orphan, family.naive_loc[0, :, which], self.loc[:, which] + shift)
        naive_scale = family.naive_precision[0, :, which].rsqrt()
        scale = torch.where(orphan, naive_scale, self.scale[:, which])
        return dist.Normal(loc, scale, validate_args=False)

    def _log_levels(self, cells: Tensor, column: int) -> Tensor:
        """Return the log probabilities of a categorical column's levels, given its parents."""
        graphs = self.graphs
        states = graphs.states(cells, graphs.parents[0, [column]])[..., 0]
        table = self.log_tables[..., graphs.level_columns == column - graphs.n_numeric]
        return table[torch.arange(len(table)), states]

    def log_prob(self, value: Tensor) -> Tensor:
        graphs, value = self.graphs, value.masked_fill(~self.family.used[0], torch.nan)
        numbers, codes = value.tensor_split([graphs.n_numeric], dim=-1)
        normal = self._normal(value, slice(None)).log_prob(numbers.nan_to_num())
        total = (normal * ~numbers.isnan()).sum(-1)
        if not graphs.levels:
            return total
        states = graphs.states(value, graphs.parents[0, graphs.n_numeric :])
        starts = functional.pad(states.new_tensor(graphs.levels).cumsum(0), (1, -1))
        classes = torch.arange(len(self.loc))[:, None]
        cells = self.log_tables[classes, states, starts + codes.nan_to_num().long()]
        return total + (cells * ~codes.isnan()).sum(-1)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        cells = self.loc.new_full((*sample_shape, *self.batch_shape, *self.event_shape), torch.nan)
        for column in self.graphs.order():
            if column >= self.graphs.n_numeric:
                drawn = dist.Categorical(logits=self._log_levels(cells, column)).sample()
                cells[..., column] = drawn.to(cells)
            elif self.family.used[0, column]:
                cells[..., column] = self._normal(cells, slice(column, column + 1)).sample()[..., 0]
        return cells

"""Agents whose columns depend on each other along a graph, and how such a graph is learned."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.estimator import from_settings, stored_estimator
from genens.agents.generative.bayes import naive_family
from genens.agents.generative.families import priors
from genens.agents.generative.families.network import NO_PARENT, Graphs, NetworkFamily, with_child
from genens.agents.generative.families.super_parent import discretize
from genens.agents.generative.learners import Evidence, labeled_start
from genens.agents.generative.one_dependence import DependenceAgent, bin_edges
from genens.data import views
from genens.data.problem import Problem, Replicas
from genens.data.table import Layout, Table
from genens.data.views import Cells
from genens.errors import Whole
from genens.limits import require_memory

# A column with more categories is no parent, and further parents may not multiply past this.
_MOST_STATES = 32
# Added to each variance, as a share of it, so that no column is an exact function of others.
_RIDGE = 0.02
# In the pooled covariance, that of all rows counts as this many labelled rows.
_OVERALL_ROWS = 5.0
_MOST_ROWS = 10_000
_BYTES_PER_PAIR = 96


@dataclass(frozen=True, eq=False)
class _Columns:
    """What is known about a table's columns without labels, from evenly spaced ``cells``.

    ``covariance`` is that of the terms of the graph without edges, which is ``unlinked``.
    """

    cells: Tensor
    unlinked: Graphs
    used: Tensor
    n_states: Tensor
    covariance: Tensor

    @classmethod
    def fit(cls, table: Table, view: Cells, n_bins: int) -> "_Columns":
        levels, n_numeric = table.layout.levels, table.layout.n_numeric
        n_terms = n_numeric * (n_bins if levels else 1) + sum(levels)
        require_memory(
            _BYTES_PER_PAIR * n_terms**2,
            f"The dependence between {n_terms:,} numbers, bins and categories",
            "Use NaiveBayes, or fewer columns.",
        )
        cells = table.view(view)[:: 1 + len(table) // _MOST_ROWS]
        n_states = table.tensor(np.array([n_bins] * n_numeric + [*levels]))
        parents = n_states.new_full((1, len(n_states), 1), NO_PARENT)
        unlinked = Graphs.of(parents, levels, table.shared(bin_edges, view, n_bins))
        covariance = _scatter(unlinked.terms(cells), cells.new_ones(len(cells), 1)) / len(cells)
        used = torch.cat([view.varies, view.varies.new_ones(len(levels))])
        return cls(cells, unlinked, used, n_states, covariance)

    def pooled(self, cells: Tensor, weights: Tensor) -> Tensor:
        """Return the terms' covariance within the classes that ``weights`` gives to ``cells``."""
        within = _scatter(self.unlinked.terms(cells), weights)
        rows = weights.sum() - (weights.sum(0) > 0).sum()
        return (within + _OVERALL_ROWS * self.covariance) / (rows + _OVERALL_ROWS)

    def information(self, cells: Tensor, weights: Tensor) -> Tensor:
        """Return each pair's mutual information ``(columns, columns)``, given the class.

        Two numbers count as normal with the ``pooled`` covariance. Other pairs are counted in bins.
        """
        levels, edges = self.unlinked.levels, self.unlinked.edges
        n_numeric = len(edges)
        nats = cells.new_zeros(cells.shape[1], cells.shape[1])
        if levels:
            sizes = (1 + edges.shape[1],) * n_numeric + levels
            states = views.one_hot(discretize(cells, edges), sizes)
            column = views.level_columns(sizes, cells.device)
            member = cells.new_ones(len(sizes)).diag()[column]
            for own in weights.T:
                joint = (states[own > 0].T * own[own > 0]) @ states[own > 0]
                # Each pair has margins of its own, from the rows where both are observed.
                margin = joint @ member
                chance = margin[:, column] * margin[:, column].T
                total = (member.T @ margin)[column][:, column]
                by_state = torch.xlogy(joint, joint * total / chance.clamp_min(1e-12))
                nats += member.T @ by_state @ member
            nats /= weights.sum().clamp_min(1)
        numbers = self.pooled(cells, weights)[:n_numeric, :n_numeric]
        variances = numbers.diagonal() + _RIDGE
        nats[:n_numeric, :n_numeric] = _normal_nats(numbers, variances[:, None], variances)
        return nats


@from_settings
class BayesianNetworkAgent(DependenceAgent):
    """The base of ``TAN`` and ``DrawnNetwork``, which differ in how they choose their graph."""

    _: KW_ONLY
    parent_shrinkage: float = 10.0
    shrinkage: float = 10.0

    @abstractmethod
    def _parents(self, table: Table, columns: _Columns, cells: Tensor, weights: Tensor) -> Tensor:
        """Return the parents ``(replicas, columns, parents)``.

        The labelled ``cells`` have the ``weights`` ``(replicas, labels, rows, classes)``.
        """

    def build_family(self, problem: Problem, replicas: Replicas) -> tuple[Any, Evidence]:
        table, rows = problem.table, problem.labeled_rows
        naive, evidence = naive_family(self, problem, replicas)
        columns = table.shared(_Columns.fit, evidence.view, self.n_bins)
        cells = evidence.x[rows]
        labeled = problem.cell_weights(replicas, rows)[0][..., None] * problem.targets[rows]
        weights = labeled.transpose(1, 2)
        parents = self._parents(table, columns, cells, weights)
        parents = parents.repeat_interleave(problem.n_labels, dim=0)
        graphs = Graphs.of(parents, naive.levels, columns.unlinked.edges)
        terms = with_child(graphs.regressors)
        models = zip(weights.flatten(0, 1), terms, strict=True)
        pooled = [columns.pooled(cells, own)[at[:, :, None], at[:, None]] for own, at in models]
        nothing = cells.new_empty(len(terms), problem.n_classes, 0)
        start = dict.fromkeys(naive.dims(), nothing) | labeled_start(naive, evidence, 0)
        covariance = torch.stack(pooled) + cells.new_full(terms.shape[2:], _RIDGE).diag()
        tables = priors.log_levels(start, naive.level_columns).exp()
        of_naive = (start["loc"], start["precision"], tables)
        pseudo_rows = (self.parent_shrinkage, self.shrinkage, self.smoothing)
        return NetworkFamily(graphs, naive.used, covariance, *of_naive, *pseudo_rows), evidence

    @property
    def structure_(self) -> dict[str, list[str]]:
        """The parents of each column that varies, by name. The class is a parent of them all."""
        return structure_of(self.predictor_, self.schema_.layout)


def structure_of(predictor: Any, layout: Layout) -> dict[str, list[str]]:
    """Return the parents by name, in the order of the user's columns."""
    family = predictor.family
    parents = family.graphs.listed()
    children = sorted(family.used[0].nonzero()[:, 0].tolist(), key=layout.sources.__getitem__)
    return {layout.name(child): list(map(layout.name, parents[child])) for child in children}


@stored_estimator
class TAN(BayesianNetworkAgent):
    """Tree-augmented naive Bayes: each column also depends on its parent in a tree of columns.

    The tree has the most mutual information, given the class, on the labelled rows. A cell whose
    parent is missing follows naive Bayes, and a column of over 32 categories is no parent.

    Parameters
    ----------
    parent_shrinkage : float
        Pseudo-rows that pull a class's slopes toward those of all classes together, and each row
        of a table toward naive Bayes.
    shrinkage : float
        Pseudo-rows that pull a class's variances toward those of all classes together.
    n_bins : int
        Equally filled bins of a numeric parent, for its categorical children.
    unlabeled_weight, discriminative_weight, smoothing, inference, max_iter, tol
        As for ``NaiveBayes``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    def _parents(self, table: Table, columns: _Columns, cells: Tensor, weights: Tensor) -> Tensor:
        trees = []
        for by_label in weights:
            nats: Any = sum(columns.information(cells, own) for own in by_label)
            trees.append(_spanning_tree(nats, columns.used, columns.n_states))
        return torch.stack(trees)


@stored_estimator
class DrawnNetwork(BayesianNetworkAgent):
    """A candidate of ``StructureEnsemble``. No label shapes its graph, so its folds share it.

    ``draw`` seeds an order of the columns, in which each takes ``n_parents`` from those before it.
    """

    n_parents: Whole = 1
    draw: Whole = 0

    def _parents(self, table: Table, columns: _Columns, cells: Tensor, weights: Tensor) -> Tensor:
        nats, rng = table.shared(_overall_information, columns), np.random.default_rng(self.draw)
        rank, n_numeric = table.tensor(rng.permutation(len(nats))), table.layout.n_numeric
        # Where the columns are independent, as in a designed experiment, chance picks the parents.
        nats = nats + table.tensor(1e-9 * rng.random(nats.shape))
        covariance = columns.covariance[:n_numeric, :n_numeric]
        n_parents = min(self.n_parents, len(nats) - 1)
        parents = _ordered_network(
            nats, covariance, columns.used, columns.n_states, rank, n_parents
        )
        return parents.expand(len(weights), -1, -1)


def _overall_information(table: Table, columns: _Columns) -> Tensor:
    return columns.information(columns.cells, columns.cells.new_ones(len(columns.cells), 1))


def _scatter(values: Tensor, weights: Tensor) -> Tensor:
    """Sum the rows' outer products around their class's mean; ``weights`` is ``(rows, classes)``.

    A missing value counts as its class's mean.
    """
    observed, values = (~values.isnan()).to(values), values.nan_to_num()
    means = (weights.T @ values) / (weights.T @ observed).clamp_min(1e-12)
    centred = (values - means[weights.argmax(1)]) * observed
    return (centred.T * weights.sum(1)) @ centred


def _spanning_tree(nats: Tensor, used: Tensor, n_states: Tensor) -> Tensor:
    """Return the parents ``(columns, 1)`` of the tree with the most information, by Prim's rule."""
    outside = used.cpu().numpy().copy()
    can_parent = outside & (n_states <= _MOST_STATES).cpu().numpy()
    weights, best = nats.cpu().numpy(), np.full(len(nats), -np.inf)
    parents = np.full(len(nats), NO_PARENT)
    while (waiting := np.flatnonzero(outside & can_parent)).size:
        joined = waiting[best[waiting].argmax()]
        outside[joined] = False
        closer = outside & (weights[joined] > best)
        best[closer], parents[closer] = weights[joined, closer], joined
    return torch.as_tensor(parents, device=nats.device)[:, None]


def _ordered_network(
    nats: Tensor, covariance: Tensor, used: Tensor, n_states: Tensor, rank: Tensor, n_parents: int
) -> Tensor:
    """Give each column, one at a time, the most telling parents among those of lower ``rank``.

    Between numbers, whose ``covariance`` is given, only what earlier parents left open counts.
    """
    n_columns, n_numeric = len(nats), len(covariance)
    columns, gain = torch.arange(n_columns, device=nats.device), nats.clone()
    numeric = columns < n_numeric
    allowed = (rank < rank[:, None]) & used & used[:, None]
    # What a column's parents cost: a number's slopes add up, and a table's states multiply.
    load = torch.ones_like(n_states)[:, None]
    parents = columns.new_full((n_columns, max(1, n_parents)), NO_PARENT)
    partial = _PartialCovariance(covariance)
    for place in range(n_parents):
        grown = torch.where(
            numeric[:, None], load + torch.where(numeric, 0, n_states - 1), load * n_states
        )
        allowed &= grown <= _MOST_STATES
        best, found = gain.masked_fill(~allowed, -torch.inf).argmax(1), allowed.any(1)
        parents[found, place], allowed[columns, best] = best[found], False
        load = grown.gather(1, best[:, None])
        if n_numeric:
            gain[:n_numeric, :n_numeric] = partial.given(parents[:n_numeric, place])
    return parents


class _PartialCovariance:
    """For each child, the numbers' covariance given its parents so far: a pivoted Cholesky."""

    def __init__(self, covariance: Tensor) -> None:
        self._covariance = covariance + covariance.new_full((len(covariance),), _RIDGE).diag()
        self._with_child = self._covariance.clone()
        self._variances = self._covariance.diagonal().repeat(len(covariance), 1)
        self._factors: list[Tensor] = []

    def given(self, parents: Tensor) -> Tensor:
        """Add a parent to each child, and return the information that each number still has."""
        is_number = ((parents != NO_PARENT) & (parents < len(parents)))[:, None]
        pivot = parents[:, None] * is_number
        explained = sum(factor * factor.gather(1, pivot) for factor in self._factors)
        factor = self._covariance[pivot[:, 0]] - explained
        factor = torch.where(is_number, factor * factor.gather(1, pivot).rsqrt(), 0.0)
        self._factors.append(factor)
        self._with_child -= factor * factor.diagonal()[:, None]
        self._variances -= factor.square()
        variances = self._variances.clamp_min(_RIDGE)
        return _normal_nats(self._with_child, variances.diagonal()[:, None], variances)


def _normal_nats(covariance: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return -0.5 * (-(covariance.square() / (first * second)).clamp_max(1 - 1e-9)).log1p()

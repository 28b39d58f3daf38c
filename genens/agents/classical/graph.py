"""Label spreading on a graph of nearest neighbours."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor

from genens.agents.classical.base import ClassicalAgent, Shares, visible_targets
from genens.agents.estimator import from_settings
from genens.agents.protocol import Predictor
from genens.data.neighbours import Neighbours
from genens.data.problem import Problem, Replicas, draw_rows
from genens.data.sparse_views import SparseRows, column_view, dense_view
from genens.data.table import Table
from genens.errors import check_integer, check_number
from genens.stored import stored

_MOST_NODES = 3000
_FLOOR = 1e-3


@stored("graph-predictor")
@dataclass(frozen=True, eq=False)
class GraphPredictor:
    """A row takes the mean of its neighbours' ``beliefs``: ``(nodes, replicas, outputs)``."""

    view: Neighbours
    beliefs: Tensor
    shares: Shares

    def predict_raw(self, table: Table) -> Tensor:
        mean = table.view(self.view).times(self.beliefs.flatten(1))
        return self.shares.predict_raw(mean.unflatten(1, self.beliefs.shape[1:]).transpose(0, 1))

    def select(self, replicas: Sequence[int]) -> "GraphPredictor":
        return replace(self, beliefs=self.beliefs[:, list(replicas)].double())


@stored("GraphClassifier")
@from_settings
class GraphClassifier(ClassicalAgent, ClassifierMixin, BaseEstimator):
    """Label spreading: the labels travel along edges between near rows, labelled or not.

    The graph has at most 3,000 labelled rows, and at least 1,500 others where there are so many.
    Any row is predicted as the mean of its nearest nodes.

    Parameters
    ----------
    n_neighbours : int
        The edges from each row.
    reach : float
        The share of a node's belief that comes from its neighbours, from 0 to 0.999.
    balance : float
        Each class's labels are weighted by their number to the minus this power.
    n_dimensions : int or None
        Distances are between this many principal components. With None they are in the columns'
        own units, or for sparse rows on their SVD.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    n_neighbours: int = 7
    _: KW_ONLY
    reach: float = 0.9
    balance: float = 0.6
    n_dimensions: int | None = 100

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        check_integer("n_neighbours", self.n_neighbours, 1)
        check_number("reach", self.reach, high=0.999)
        check_number("balance", self.balance)
        table, labeled = problem.table, problem.labeled_rows
        others = np.setdiff1d(np.arange(len(table)), labeled, assume_unique=True)
        labeled = draw_rows(labeled, _MOST_NODES, rng)
        others = draw_rows(others, max(_MOST_NODES - len(labeled), _MOST_NODES // 2), rng)
        in_own_units = self.n_dimensions is None and not table.is_sparse
        base = column_view(table, False) if in_own_units else dense_view(table, self.n_dimensions)
        x = table.view(base)[np.concatenate([labeled, others])]
        view = Neighbours.among(base, x, self.n_neighbours, rng)
        # Where all rows are nodes in their own order, prediction will need the same neighbours.
        in_order = len(x) == len(table) and (np.diff(np.concatenate([labeled, others])) > 0).all()
        edges = (table.view(view) if in_order else view.nearest(x)).as_undirected_graph()

        weight, targets, mean = visible_targets(problem, replicas, labeled)
        sources = weight[..., None] * targets
        mass = weight
        if problem.n_labels == 1:
            sources = sources / sources.sum(1, keepdim=True).clamp_min(1) ** self.balance
            mass = sources.sum(2)
        spread = self._spread(edges, torch.cat([sources, mass[..., None]], dim=2).transpose(0, 1))
        mean = mean.transpose(0, 1).float()
        # A node that no label reaches believes the mean.
        beliefs = (spread[..., :-1] + 1e-12 * mean) / (spread[..., -1:] + 1e-12)
        return GraphPredictor(view, beliefs + _FLOOR * mean, Shares(problem.n_labels))

    def _spread(self, edges: SparseRows, sources: Tensor) -> Tensor:
        start = sources.new_zeros((len(edges), sources[0].numel()), dtype=torch.float32)
        start[: len(sources)] = sources.flatten(1)
        spread = start
        for _ in range(round(3 / (1 - self.reach))):
            spread = edges.times(spread).mul_(self.reach).add_(start)
        return spread.unflatten(1, sources.shape[1:])

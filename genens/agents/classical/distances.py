"""The agents that go by the distance between rows: kernel ridge regression, and label spreading."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from math import log
from typing import Annotated, Any, Literal

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor

from genens.agents.classical.base import ClassicalAgent, Shares, visible_targets
from genens.agents.classical.gaussian_process import tune_for_classes
from genens.agents.estimator import stored_estimator
from genens.agents.protocol import Predictor
from genens.data.neighbours import Neighbours, Smoothed
from genens.data.problem import Problem, Replicas, draw_rows
from genens.data.sparse_views import SparseRows, column_view, dense_view
from genens.data.table import CHUNK_ELEMENTS, Table, View, chunks
from genens.errors import Count, NonNegative, Positive, Whole, check_number
from genens.stored import stored_dataclass

# The solve is cubic in the labelled rows, and absolute distances have no fast kernel.
_MOST_ROWS = {"gaussian": 2500, "laplacian": 1000}
_KERNEL_FLOOR = 0.5
_MOST_NODES = 3000
_GRAPH_FLOOR = 1e-3


@stored_dataclass("kernel-predictor")
class KernelPredictor:
    """``mean + exp(-rate · distance(x · stretch, anchors · stretch)) @ coefficients``, per replica.

    ``stretch`` is ``(replicas, 1, columns)`` or None. ``anchors`` are a SciPy matrix if sparse.
    Scores bend away from zero over a width of ``floor`` times the mean.
    """

    view: View
    kernel: str
    anchors: Any
    stretch: Tensor | None
    rate: Tensor
    coefficients: Tensor
    mean: Tensor
    floor: float
    shares: Shares

    is_costly = True

    def predict_raw(self, table: Table) -> Tensor:
        x, parts = table.view(self.view), []
        # The product is faster with each output's coefficients side by side.
        coefficients = self.coefficients.mT.contiguous().mT
        width = len(self.rate) * max(self.anchors.shape[0], self.mean.shape[2])
        # Each part reads all anchors, so only narrow ones allow parts that stay in the cache.
        for rows in chunks(len(x), width, 2**17 if x.shape[1] <= 64 else CHUNK_ELEMENTS):
            distances = _distances(x[rows], self.anchors, self.stretch, self.kernel)
            # Powers of 2 are several times as fast as those of e.
            parts.append(distances.mul_(self.rate / -log(2)).exp2_() @ coefficients)
        scores = torch.cat(parts, dim=1) + self.mean
        # A smooth floor keeps the order of the scores that fall below zero.
        return self.shares.predict_raw((scores + scores.hypot(self.floor * self.mean)) / 2)

    def select(self, replicas: Sequence[int]) -> "KernelPredictor":
        index = list(replicas)
        own = replace(self, coefficients=self.coefficients[index], mean=self.mean[index])
        if self.stretch is None:
            return own
        return replace(own, stretch=self.stretch[index], rate=self.rate[index])


def _distances(x: Any, anchors: Any, stretch: Tensor | None, kernel: str) -> Tensor:
    """Return squared or absolute distances ``(replicas or 1, rows, anchors)``."""
    if isinstance(x, SparseRows):
        # Rows of tf-idf have length 1.
        return torch.from_numpy(2 - 2 * (x.matrix @ anchors.T).toarray()).to(x.device)[None]
    x, anchors = (rows[None] if stretch is None else rows * stretch for rows in (x, anchors))
    if kernel == "laplacian":
        return torch.cdist(x, anchors, p=1)
    lengths = x.square().sum(2, keepdim=True) + anchors.square().sum(2)[:, None]
    return lengths.baddbmm_(x, anchors.mT, alpha=-2).clamp_min_(0)


@stored_estimator
class KernelClassifier(ClassicalAgent, ClassifierMixin, BaseEstimator):
    """Kernel ridge regression of the classes, on standardized columns or on the tf-idf of words.

    On sparse rows, any kernel but the plain Gaussian one works on their SVD.

    Parameters
    ----------
    kernel : {"gaussian", "laplacian"}
        Of the squared distance between two rows, or of the sum of their absolute differences.
    narrowness : float
        The kernel's exponent at the mean distance between two rows.
    ridge : float
        The penalty, beside a kernel whose diagonal is 1.
    by_relevance : bool
        Stretch each column by how much of its variance the labels explain.
    tuned : bool
        Learn each column's stretch, and the ridge, by marginal likelihood on 200 of the rows. That
        is a Gaussian process on the one-hot classes. It overrides the three settings above.
    n_dimensions : int or None
        Use this many principal components in place of the columns.
    n_neighbours : int
        Blend each row with this many of its neighbours, labelled or not.
    most_rows : int or None
        Learn from this many of the labelled rows at most. None means 2,500, or for the Laplacian
        kernel 1,000.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    kernel: Literal["gaussian", "laplacian"] = "gaussian"
    _: KW_ONLY
    narrowness: Positive = 1.0
    ridge: Positive = 0.1
    by_relevance: bool = False
    tuned: bool = False
    n_dimensions: Count | None = None
    n_neighbours: Whole = 0
    most_rows: Count | None = None

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        table = problem.table
        rows = draw_rows(problem.labeled_rows, self.most_rows or _MOST_ROWS[self.kernel], rng)
        is_plain = not (self.by_relevance or self.tuned or self.n_neighbours)
        as_given = is_plain and self.kernel == "gaussian" and self.n_dimensions is None
        view: View = column_view(table, True) if as_given else dense_view(table, self.n_dimensions)
        if self.n_neighbours:
            view = Smoothed.fit(table, view, self.n_neighbours)
        x = table.view(view)[rows]
        anchors = x.matrix if isinstance(x, SparseRows) else x
        weight, targets, mean = visible_targets(problem, replicas, rows)
        residual = targets - mean
        stretch, ridge = None, weight.new_full((len(weight),), self.ridge)
        if self.tuned:
            power = 2 if self.kernel == "gaussian" else 1
            stretch, ridge = tune_for_classes(x, residual, weight, power, rng)
        elif self.by_relevance:
            stretch = _relevance(x, table.view(view).var(0), weight, residual)
        distances = _distances(x, anchors, stretch, self.kernel)
        rate = self.narrowness / distances.mean((1, 2), keepdim=True).clamp_min(1e-9)
        rate = torch.ones_like(rate) if self.tuned else rate
        grams = distances.mul_(-rate).exp_().expand(len(weight), -1, -1)
        coefficients = torch.zeros_like(residual)
        for at, gram in enumerate(grams):
            seen = weight[at].nonzero()[:, 0]
            root = weight[at, seen, None].sqrt()
            system = gram[seen].index_select(1, seen).mul_(root).mul_(root.T)
            system.diagonal().add_(ridge[at])
            factor = torch.linalg.cholesky(system)
            coefficients[at, seen] = root * torch.cholesky_solve(root * residual[at, seen], factor)
        fitted = (anchors, stretch, rate, coefficients, mean)
        return KernelPredictor(view, self.kernel, *fitted, _KERNEL_FLOOR, Shares(problem.n_labels))


def _relevance(x: Tensor, variance: Tensor, weight: Tensor, residual: Tensor) -> Tensor:
    """Return the root of each column's share of variance between the classes."""
    weighted = weight[..., None] * residual
    between = (weighted.mT @ x).square() / (weighted * residual).sum(1)[..., None].clamp_min(1e-9)
    # The constant keeps a rare category from seeming decisive.
    return (between.sum(1, keepdim=True) / (variance + 0.05) / len(x)).sqrt()


@stored_dataclass("graph-predictor")
class GraphPredictor:
    """A row takes the mean of its neighbours' ``beliefs``: ``(nodes, replicas, outputs)``."""

    view: Neighbours
    beliefs: Tensor
    shares: Shares

    is_costly = True

    def predict_raw(self, table: Table) -> Tensor:
        mean = table.view(self.view).times(self.beliefs.flatten(1))
        return self.shares.predict_raw(mean.unflatten(1, self.beliefs.shape[1:]).transpose(0, 1))

    def select(self, replicas: Sequence[int]) -> "GraphPredictor":
        return replace(self, beliefs=self.beliefs[:, list(replicas)].double())


@stored_estimator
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

    n_neighbours: Count = 7
    _: KW_ONLY
    reach: Annotated[float, partial(check_number, high=0.999)] = 0.9
    balance: NonNegative = 0.6
    n_dimensions: Count | None = 100

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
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
        return GraphPredictor(view, beliefs + _GRAPH_FLOOR * mean, Shares(problem.n_labels))

    def _spread(self, edges: SparseRows, sources: Tensor) -> Tensor:
        start = sources.new_zeros((len(edges), sources[0].numel()), dtype=torch.float32)
        start[: len(sources)] = sources.flatten(1)
        spread = start
        for _ in range(round(3 / (1 - self.reach))):
            spread = edges.times(spread).mul_(self.reach).add_(start)
        return spread.unflatten(1, sources.shape[1:])

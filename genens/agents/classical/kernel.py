"""Kernel ridge regression on the labelled rows."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor

from genens.agents.classical.base import ClassicalAgent, Shares, visible_targets
from genens.agents.estimator import from_settings
from genens.agents.protocol import Predictor
from genens.data.neighbours import Smoothed
from genens.data.problem import Problem, Replicas, draw_rows
from genens.data.sparse_views import SparseRows, column_view, dense_view
from genens.data.table import CHUNK_ELEMENTS, Table, View, chunks
from genens.errors import check_choice, check_integer, check_number
from genens.stored import stored

# The solve is cubic in the labelled rows, and absolute distances have no fast kernel.
_MOST_ROWS = {"gaussian": 2500, "laplacian": 1000}
_FLOOR = 0.5


@stored("kernel-predictor")
@dataclass(frozen=True, eq=False)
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

    def predict_raw(self, table: Table) -> Tensor:
        x, parts = table.view(self.view), []
        # The product is faster with each output's coefficients side by side.
        coefficients = self.coefficients.mT.contiguous().mT
        width = len(self.rate) * max(self.anchors.shape[0], self.mean.shape[2])
        # Each part reads all anchors, so only narrow ones allow parts that stay in the cache.
        for rows in chunks(len(x), width, 2**17 if x.shape[1] <= 64 else CHUNK_ELEMENTS):
            distances = _distances(x[rows], self.anchors, self.stretch, self.kernel)
            parts.append(distances.mul_(-self.rate).exp_() @ coefficients)
        scores = torch.cat(parts, dim=1) + self.mean
        # A smooth floor keeps the order of the scores that fall below zero.
        return self.shares.predict_raw((scores + scores.hypot(self.floor * self.mean)) / 2)

    def select(self, replicas: Sequence[int]) -> "KernelPredictor":
        index = list(replicas)
        own: dict[str, Any] = (
            {}
            if self.stretch is None
            else {"stretch": self.stretch[index], "rate": self.rate[index]}
        )
        return replace(self, coefficients=self.coefficients[index], mean=self.mean[index], **own)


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


@stored("KernelClassifier")
@from_settings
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
    narrowness: float = 1.0
    ridge: float = 0.1
    by_relevance: bool = False
    n_dimensions: int | None = None
    n_neighbours: int = 0
    most_rows: int | None = None

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        check_choice("kernel", self.kernel, tuple(_MOST_ROWS))
        check_number("narrowness", self.narrowness, positive=True)
        check_number("ridge", self.ridge, positive=True)
        check_integer("n_neighbours", self.n_neighbours, 0)
        if self.most_rows is not None:
            check_integer("most_rows", self.most_rows, 1)
        table = problem.table
        rows = draw_rows(problem.labeled_rows, self.most_rows or _MOST_ROWS[self.kernel], rng)
        is_plain = self.kernel == "gaussian" and not (self.by_relevance or self.n_neighbours)
        as_given = is_plain and self.n_dimensions is None
        view: View = column_view(table, True) if as_given else dense_view(table, self.n_dimensions)
        if self.n_neighbours:
            view = Smoothed.fit(table, view, self.n_neighbours)
        x = table.view(view)[rows]
        anchors = x.matrix if isinstance(x, SparseRows) else x
        weight, targets, mean = visible_targets(problem, replicas, rows)
        residual = targets - mean
        stretch = (
            _relevance(x, table.view(view).var(0), weight, residual) if self.by_relevance else None
        )
        distances = _distances(x, anchors, stretch, self.kernel)
        rate = self.narrowness / distances.mean((1, 2), keepdim=True).clamp_min(1e-9)
        grams = distances.mul_(-rate).exp_().expand(len(weight), -1, -1)
        coefficients = torch.zeros_like(residual)
        for at, gram in enumerate(grams):
            seen = weight[at].nonzero()[:, 0]
            root = weight[at, seen, None].sqrt()
            system = gram[seen].index_select(1, seen).mul_(root).mul_(root.T)
            system.diagonal().add_(self.ridge)
            factor = torch.linalg.cholesky(system)
            coefficients[at, seen] = root * torch.cholesky_solve(root * residual[at, seen], factor)
        return KernelPredictor(
            view,
            self.kernel,
            anchors,
            stretch,
            rate,
            coefficients,
            mean,
            _FLOOR,
            Shares(problem.n_labels),
        )


def _relevance(x: Tensor, variance: Tensor, weight: Tensor, residual: Tensor) -> Tensor:
    """Return the root of each column's share of variance between the classes."""
    weighted = weight[..., None] * residual
    between = (weighted.mT @ x).square() / (weighted * residual).sum(1)[..., None].clamp_min(1e-9)
    # The constant keeps a rare category from seeming decisive.
    return (between.sum(1, keepdim=True) / (variance + 0.05) / len(x)).sqrt()

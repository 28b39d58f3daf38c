"""The neural agents' base: minibatch descent on the labels and the consensus, on noisy rows."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from sklearn.base import is_classifier
from torch import Tensor

from genens.agents.estimator import from_settings
from genens.agents.inspectable import InspectableAgent
from genens.agents.protocol import ConsensusTarget, Learner, Predictor, repels
from genens.data.problem import Problem, Replicas, derive_seed, draw_rows
from genens.data.sparse_views import SparseRows
from genens.data.table import Table
from genens.data.views import Filled
from genens.errors import Count, InputError, NonNegative, Positive, Share
from genens.progress import track

# Drawing fresh random numbers would cost more than a step, so batches read a pool at an offset.
_POOL_SLACK = 2**16


class Trainer(Protocol):
    """A network with all of its replicas, and its optimizer."""

    is_deterministic: bool

    def forward(self, x: Any) -> Tensor:
        """Return logits ``(replicas, rows, outputs)``."""

    def descend(self, gradient: Tensor) -> None: ...

    def current(self) -> Any: ...

    def snapshot(self) -> Predictor: ...


@from_settings
class NeuralAgent(InspectableAgent):
    """The base of the neural agents."""

    can_disagree = takes_sparse = True
    draws_by_folds = property(is_classifier)

    _: KW_ONLY
    learning_rate: Positive = 0.01
    weight_decay: NonNegative = 0.01
    max_iter: Count = 150
    batch_size: Count = 128
    noise: NonNegative = 0.0
    swap: Share = 0.0
    standardize: bool = True

    @abstractmethod
    def start_trainer(self, problem: Problem, replicas: Replicas, seeds: list[int]) -> Trainer:
        """Check the network's own settings, and return it untrained, with a seed per replica."""

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        return NetworkLearner(self, problem, replicas, seed)


@dataclass(frozen=True, eq=False)
class Batch:
    """Labelled rows, then unlabelled ones, with weights that make each part's loss a mean."""

    labeled: np.ndarray
    label_weights: Tensor  # (replicas, labelled rows, labels, classes)
    unlabeled: np.ndarray
    unlabeled_weights: Tensor | None = None  # (replicas, unlabelled rows, labels, 1)

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([self.labeled, self.unlabeled])

    def weights(self, target: ConsensusTarget | None) -> Tensor:
        """Return the weights of ``-log p`` for all rows, given the target on the unlabelled."""
        if target is None or self.unlabeled_weights is None:
            return self.label_weights
        agreed = (target.weight * self.unlabeled_weights) * target.proba
        return torch.cat([self.label_weights, agreed], dim=1)


class BatchSource:
    """Draws batches. Replicas share the rows, and weigh them differently."""

    def __init__(
        self, problem: Problem, replicas: Replicas, size: int, rng: np.random.Generator
    ) -> None:
        self._problem, self._replicas, self._size, self._rng = problem, replicas, size, rng
        # A fold's rows are unlabelled in its replica, so then any row may carry the consensus.
        self._pool = problem.unlabeled_rows if replicas.visible.all() else np.arange(len(problem))
        self._last: Batch | None = None

    def draw(self, with_unlabeled: bool) -> Batch:
        problem = self._problem
        if self._last is None or len(problem.labeled_rows) > self._size:
            rows = draw_rows(problem.labeled_rows, self._size, self._rng)
            weights = _as_mean(problem.cell_weights(self._replicas, rows)[0])
            self._last = Batch(rows, weights * problem.targets[rows], rows[:0])
        if not with_unlabeled or not len(self._pool):
            return self._last
        rows = draw_rows(self._pool, self._size, self._rng)
        weights = _as_mean(problem.cell_weights(self._replicas, rows)[1])
        return replace(self._last, unlabeled=rows, unlabeled_weights=weights)


def _as_mean(cells: Tensor) -> Tensor:
    """Scale each replica's weights ``(replicas, rows, labels)`` to a sum of 1; add a class axis."""
    return (cells / cells.sum((1, 2), keepdim=True).clamp_min_(1e-12)).float()[..., None]


class NetworkLearner:
    """Minimizes the mean loss on labels plus ``λ`` times the mean loss against the consensus.

    With ``λ < 0`` that would fall without end, so the second term is then ``-λ`` times the mean
    probability that the network and the consensus name the same class, which lies in 0 to 1.
    """

    def __init__(self, agent: NeuralAgent, problem: Problem, replicas: Replicas, seed: int) -> None:
        seeds = [derive_seed(seed, stream) for stream in replicas.streams]
        self._trainer = agent.start_trainer(problem, replicas, seeds)
        self._view, self._task = self._trainer.current().view, problem.task
        self._x, self.n_iter = problem.table.view(self._view).to(torch.float32), agent.max_iter
        rng = np.random.default_rng(seed)
        self._corrupt = self._corruption(problem.table, agent.noise, agent.swap, rng)
        self._batches = BatchSource(problem, replicas, agent.batch_size, rng)
        self._previewed: tuple[Table, Tensor] | None = None
        self.loss_curve: list[float] = []

    def _corruption(self, table: Table, noise: float, swap: float, rng: np.random.Generator) -> Any:
        if isinstance(x := self._x, SparseRows):
            return partial(_drop_cells, swap, rng) if swap else None
        components = torch.arange(x.shape[1], device=x.device)
        cells = self._view.columns(table) if isinstance(self._view, Filled) else components
        return Corruption(x, cells, noise, swap, rng) if noise or swap else None

    def fit(self, target: ConsensusTarget | None) -> None:
        for _ in track("Training a network", range(self.n_iter)):
            batch = self._batches.draw(with_unlabeled=target is not None)
            weights = batch.label_weights
            if target is not None:
                weights = batch.weights(replace(target, proba=target.proba[:, batch.unlabeled]))
            logits = self._forward(self._x[batch.rows])
            if len(logits) == 1:
                # Only a single fit shows a loss curve, so an ensemble's folds skip the work.
                self.loss_curve.append(float(self._loss(logits, weights, repels(target))))
            self._descend(logits, weights, repels(target))
        _check_finite(logits)

    def preview(self, table: Table, rows: slice) -> Tensor:
        """Return ``predict_raw`` for ``rows`` of the batch that the next step may train on."""
        if self._corrupt is not None or not self._trainer.is_deterministic:
            return self.current().predict_raw(table)[:, rows]
        # The step that follows would repeat this pass, so it is kept.
        self._previewed = (table, self._forward(table.view(self._view)))
        return self._task.raw_of(self._previewed[1][:, rows])

    def step(self, table: Table, weights: Tensor, repelled: bool = False) -> float:
        """Descend once on ``-Σ weights · predict_raw(table)``, and return that loss per replica."""
        previewed, self._previewed = self._previewed, None
        reusable = previewed is not None and previewed[0] is table
        logits = previewed[1] if previewed and reusable else self._forward(table.view(self._view))
        loss = self._loss(logits, weights, repelled)
        _check_finite(loss)
        self._descend(logits, weights, repelled)
        return float(loss) / len(logits)

    def _loss(self, logits: Tensor, weights: Tensor, repelled: bool) -> Tensor:
        if not repelled:
            return self._task.loss(logits, weights)
        return self._task.loss(logits, weights.clamp_min(0)) - self._overlap(logits, weights).sum()

    def _descend(self, logits: Tensor, weights: Tensor, repelled: bool) -> None:
        if repelled:
            # The gradient of p is p times that of log p.
            weights = weights.clamp_min(0) + self._overlap(logits, weights)
        self._trainer.descend(self._task.loss_gradient(logits, weights))

    def _overlap(self, logits: Tensor, weights: Tensor) -> Tensor:
        return weights.clamp_max(0) * self._task.raw_of(logits).exp()

    def _forward(self, x: Any) -> Tensor:
        return self._trainer.forward(x if self._corrupt is None else self._corrupt(x))

    def current(self) -> Predictor:
        """Return the network without a copy; it changes with each step."""
        return self._trainer.current()

    def predictor(self) -> Predictor:
        return self._trainer.snapshot()


def _check_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise InputError("The network's outputs are no longer finite. Lower learning_rate.")


class Corruption:
    """Adds normal noise, and swaps cells with those of another row.

    ``columns`` groups the inputs of one cell, so that a category's indicators move together.
    """

    def __init__(
        self, x: Tensor, columns: Tensor, noise: float, swap: float, rng: np.random.Generator
    ) -> None:
        self._x, self._noise, self._swap, self._rng = x, noise, swap, rng
        self._columns = columns.unique(return_inverse=True)[1]
        self._n_cells = int(self._columns.max()) + 1
        self._normal = self._swapped = x.new_empty(0)

    def __call__(self, batch: Tensor) -> Tensor:
        batch = batch.float()
        n_rows, width = batch.shape
        if len(self._normal) < batch.numel() + _POOL_SLACK:
            self._fill(batch.numel() + _POOL_SLACK)
        swap_at, noise_at = self._rng.integers(_POOL_SLACK, size=2).tolist()
        if self._swap > 0:
            swapped = self._swapped[swap_at : swap_at + n_rows * self._n_cells].view(n_rows, -1)
            if self._n_cells < width:
                swapped = swapped.index_select(1, self._columns)
            donors = torch.from_numpy(self._rng.integers(len(self._x), size=n_rows))
            batch = batch.lerp(self._x.index_select(0, donors.to(batch.device)), swapped)
        return batch + self._normal[noise_at : noise_at + batch.numel()].view_as(batch)

    def _fill(self, size: int) -> None:
        normal = self._noise * self._rng.standard_normal(size, dtype=np.float32)
        self._normal = torch.from_numpy(normal).to(self._x)
        self._swapped = torch.from_numpy(self._rng.random(size) < self._swap).to(self._x)


def _drop_cells(share: float, rng: np.random.Generator, batch: SparseRows) -> SparseRows:
    """Corrupt sparse rows by dropping cells: another row's cell would almost always be zero."""
    matrix = batch.matrix.copy()
    matrix.data *= rng.random(matrix.nnz) >= share
    return SparseRows(matrix, batch.device)

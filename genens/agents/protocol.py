"""How an ensemble talks to its agents: learners, predictors, and the batch of one step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from genens.data.problem import Problem, Replicas, draw_rows
from genens.data.table import Table


@dataclass(frozen=True, eq=False)
class ConsensusTarget:
    """The consensus ``(replicas, rows, labels, classes)`` to move toward, and how strongly."""

    proba: Tensor
    weight: float


def repels(target: ConsensusTarget | None) -> bool:
    """Whether the weight is negative, so that the agent moves away. Only networks can."""
    return target is not None and target.weight < 0


class Predictor(Protocol):
    """A trained agent, as plain data that can be saved."""

    def predict_raw(self, table: Table) -> Tensor:
        """Return finite log probabilities ``(replicas, rows, labels, classes)``.

        For a number, the last axis holds a mean and a variance. ``Task.from_raw`` gives votes.
        """

    def select(self, replicas: Sequence[int]) -> "Predictor":
        """Return these replicas as a finished model, which predicts in float64."""


class Learner(Protocol):
    """An agent in training on one problem, with all of its replicas."""

    n_iter: int

    def fit(self, target: ConsensusTarget | None) -> None:
        """Train toward the labels and, on unlabelled cells, toward ``target``."""

    def predictor(self) -> Predictor:
        """Return the agent as it is now; later training does not change the result."""


@runtime_checkable
class Stepper(Learner, Protocol):
    """A learner that can also move by one minibatch. The others are refitted whole."""

    def preview(self, table: Table, rows: slice) -> Tensor:
        """Return ``predict_raw`` for ``rows`` of the batch that the next step may train on."""

    def step(self, table: Table, weights: Tensor, repelled: bool = False) -> float:
        """Descend once on ``-Σ weights · predict_raw(table)``, and return that loss per replica.

        If ``repelled``, the negative weights multiply probabilities, and not their logarithms.
        """

    def current(self) -> Predictor:
        """Return the agent without a copy; it changes with each step."""


@runtime_checkable
class Agent(Protocol):
    """A genens estimator that can train as replicas inside an ensemble."""

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        """Check the settings, and return an untrained learner."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Labelled rows, then unlabelled ones, with weights that make each part's loss a mean.

    Attributes
    ----------
    label_weights : (replicas, labelled rows, labels, classes)
    unlabeled_weights : (replicas, unlabelled rows, labels, 1) or None
    """

    labeled: np.ndarray
    label_weights: Tensor
    unlabeled: np.ndarray
    unlabeled_weights: Tensor | None = None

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

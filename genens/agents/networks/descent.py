"""Minibatch descent on the labels and the consensus, for any network."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from genens.agents.networks.outputs import cross_entropy_gradient
from genens.agents.protocol import Guide, Predictor
from genens.data.problem import Problem, Replicas, draw_rows
from genens.errors import InputError
from genens.progress import track


class Trainer(Protocol):
    def forward(self, x: Any) -> Tensor:
        """Return logits ``(replicas, rows, outputs)``."""
        ...

    def descend(self, gradient: Tensor) -> None: ...

    def predictor(self) -> Predictor: ...


class NetworkLearner:
    """Minimizes the mean loss on labels plus ``λ`` times the mean loss against the consensus.

    Replicas share each batch and weigh its rows differently.
    """

    def __init__(
        self,
        trainer: Trainer,
        x: Any,
        corrupt: Callable[[Tensor], Tensor] | None,
        problem: Problem,
        replicas: Replicas,
        n_steps: int,
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._trainer, self._x, self._corrupt, self._rng = trainer, x, corrupt, rng
        self._problem, self._replicas = problem, replicas
        self.n_iter, self._batch_size = n_steps, batch_size

    def fit(self, guide: Guide | None) -> None:
        problem = self._problem
        labeled = problem.labeled_rows
        label_weights = self._label_weights(labeled)
        everything = np.arange(len(problem))
        # A held-out row is unlabelled in its replica, so any row may carry the consensus.
        pool = problem.unlabeled_rows if self._replicas.visible.all() else everything
        for _ in track("Training a network", range(self.n_iter)):
            if len(problem.labeled_rows) > self._batch_size:
                labeled = draw_rows(problem.labeled_rows, self._batch_size, self._rng)
                label_weights = self._label_weights(labeled)
            rows, weights = labeled, label_weights
            if guide is not None and len(pool):
                unlabeled = draw_rows(pool, self._batch_size, self._rng)
                agreed = self._consensus_weights(unlabeled, guide.proba[:, unlabeled], guide.weight)
                rows, weights = np.concatenate([rows, unlabeled]), torch.cat([weights, agreed], 1)
            batch = self._x[rows] if self._corrupt is None else self._corrupt(self._x[rows])
            logits = self._trainer.forward(batch)
            self._trainer.descend(cross_entropy_gradient(logits, weights))
        _check_finite(logits)

    def _label_weights(self, rows: np.ndarray) -> Tensor:
        cells = self._problem.cell_weights(self._replicas, rows)[0]
        return _as_mean(cells) * self._problem.targets[rows]

    def _consensus_weights(self, rows: np.ndarray, proba: Tensor, weight: float) -> Tensor:
        cells = self._problem.cell_weights(self._replicas, rows)[1]
        return _as_mean(cells).mul_(weight) * proba

    def predictor(self) -> Predictor:
        return self._trainer.predictor()


def _as_mean(cells: Tensor) -> Tensor:
    """Scale each replica's weights ``(replicas, rows, labels)`` to a sum of 1; add a class axis."""
    return (cells / cells.sum((1, 2), keepdim=True).clamp_min_(1e-12)).float()[..., None]


def _check_finite(logits: Tensor) -> None:
    if not logits.isfinite().all():
        raise InputError("The network's outputs are no longer finite. Lower learning_rate.")

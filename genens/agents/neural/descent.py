"""Minibatch descent on the labels and the consensus, for any network."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from torch import Tensor

from genens.agents.protocol import BatchSource, ConsensusTarget, Predictor, repels
from genens.data.table import Table, View
from genens.data.tasks import Task
from genens.errors import InputError
from genens.progress import track


class Trainer(Protocol):
    is_deterministic: bool

    def forward(self, x: Any) -> Tensor:
        """Return logits ``(replicas, rows, outputs)``."""
        ...

    def descend(self, gradient: Tensor) -> None: ...

    def current(self) -> Predictor: ...

    def snapshot(self) -> Predictor: ...


class NetworkLearner:
    """Minimizes the mean loss on labels plus ``λ`` times the mean loss against the consensus.

    With ``λ < 0`` that would fall without end, so the second term is then ``-λ`` times the mean
    probability that the network and the consensus name the same class, which lies in 0 to 1.
    """

    def __init__(
        self,
        trainer: Trainer,
        view: View,
        x: Any,
        corrupt: Callable[[Any], Any] | None,
        batches: BatchSource,
        task: Task,
        n_steps: int,
    ) -> None:
        self._trainer, self._view, self._x, self._corrupt = trainer, view, x, corrupt
        self._batches, self._task, self.n_iter = batches, task, n_steps
        self._previewed: tuple[Table, Tensor] | None = None
        self._losses: list[Tensor] = []

    def fit(self, target: ConsensusTarget | None) -> None:
        for _ in track("Training a network", range(self.n_iter)):
            batch = self._batches.draw(with_unlabeled=target is not None)
            weights = batch.label_weights
            if target is not None:
                weights = batch.weights(replace(target, proba=target.proba[:, batch.unlabeled]))
            logits = self._forward(self._x[batch.rows])
            if len(logits) == 1:
                # Only a network on its own shows a curve, and an ensemble's folds save the time.
                self._losses.append(self._loss(logits, weights, repels(target)))
            self._descend(logits, weights, repels(target))
        _check_finite(logits)

    def loss_curve(self) -> list[float]:
        return [float(loss) for loss in self._losses]

    def preview(self, table: Table, rows: slice) -> Tensor:
        if self._corrupt is not None or not self._trainer.is_deterministic:
            return self.current().predict_raw(table)[:, rows]
        # The step that follows would repeat this pass, so it is kept.
        self._previewed = (table, self._forward(table.view(self._view)))
        return self._task.raw_of(self._previewed[1][:, rows])

    def step(self, table: Table, weights: Tensor, repelled: bool = False) -> float:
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
        return self._trainer.current()

    def predictor(self) -> Predictor:
        return self._trainer.snapshot()


def _check_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise InputError("The network's outputs are no longer finite. Lower learning_rate.")

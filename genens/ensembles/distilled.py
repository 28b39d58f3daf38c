"""The single network that ``distill`` trains to imitate an ensemble."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from torch import Tensor

from genens.agents.estimator import Estimator
from genens.agents.neural.imitation import imitate
from genens.agents.protocol import Predictor
from genens.data.devices import CPU, full_precision, move
from genens.data.number_task import Number
from genens.data.problem import Problem
from genens.data.table import Table
from genens.errors import InputError
from genens.stored import stored

_FEWEST_ROWS = 20
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 5000
# More rows than these, or than hold so many numbers, teach a small network nothing new.
_MOST_ROWS, _MOST_NUMBERS = 100_000, 2**26
# Two numbers agree within this many standard deviations of the labels.
TOLERANCE = 0.1


class Distilled(Estimator):
    """A small network that imitates an ensemble, whatever the task."""

    agreement_: float
    distance_: float
    n_held_out_: int

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        raise InputError("A distilled model learns from an ensemble. Fit one, and call distill.")

    def numbers_per_row(self) -> int:
        # In short runs of rows, the layers stay in the processor's cache.
        return max(1024, super().numbers_per_row())


@stored("DistilledClassifier")
class DistilledClassifier(Distilled, ClassifierMixin, BaseEstimator):
    """The network that ``distill`` makes of an ensemble of classes or labels.

    Attributes
    ----------
    agreement_ : float
        The share of held-out rows with the ensemble's prediction, in every label. It says nothing
        on whether that prediction is right.
    distance_ : float
        The probability that lies on other classes than the ensemble's, on average over those rows.
    n_held_out_ : int
        The rows of ``X`` that it did not train on, and was measured on.
    """


@stored("DistilledRegressor")
class DistilledRegressor(Distilled, RegressorMixin, BaseEstimator):
    """The network that ``distill`` makes of an ensemble that predicts a number.

    Attributes
    ----------
    agreement_ : float
        The share of held-out rows on which it is within a tenth of the labels' standard deviation
        of the ensemble.
    distance_ : float
        The mean absolute difference from the ensemble on those rows, in the target's units.
    n_held_out_ : int
        The rows of ``X`` that it did not train on, and was measured on.
    """


@full_precision()
def distill(ensemble: Estimator, X: Any) -> Any:
    table, task = ensemble.encode(X), ensemble.task_
    train, held_out = map(table.take, _split(table, ensemble.evaluation_.seed))

    def votes_on(rows: Table) -> Tensor:
        def votes(predictor: Predictor, part: Table) -> np.ndarray:
            return task.from_raw(predictor.predict_raw(part)[0]).cpu().numpy()

        return rows.tensor(ensemble.in_chunks(votes, rows))

    kind = DistilledRegressor if isinstance(task, Number) else DistilledClassifier
    small = kind(device=ensemble.device, unlabeled_marker=ensemble.unlabeled_marker)
    found = ensemble.evaluation_
    small.evaluation_ = replace(found.for_part(), weights=found.weights, findings=found.findings)
    small.schema_, small.origin_ = replace(ensemble.schema_, keeps_given=False), ensemble.origin_
    small.predictor_ = move(imitate(votes_on, train, task, ensemble.evaluation_.seed), CPU)

    own, theirs = small.predict_encoded(held_out), ensemble.predict_encoded(held_out)
    distances = task.distance(own, theirs)
    if isinstance(task, Number):
        agrees = distances <= TOLERANCE * task.scale
    else:
        agrees = (found.decide(own) == found.decide(theirs)).reshape(len(own), -1).all(axis=1)
    small.agreement_, small.distance_ = float(agrees.mean()), float(distances.mean())
    small.n_held_out_ = len(held_out)
    return small


def _split(table: Table, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to train on, and those to hold out."""
    if len(table) < _FEWEST_ROWS:
        raise InputError(
            f"Distilling takes at least {_FEWEST_ROWS} rows, and X has {len(table)}. Pass all rows "
            "that you have: they need no labels."
        )
    order = np.random.default_rng(seed).permutation(len(table))
    n_held_out = min(round(_HELD_OUT_SHARE * len(table)), _MOST_HELD_OUT)
    width = 0 if table.is_sparse else 2 * table.layout.n_numeric + sum(table.layout.levels)
    most = min(_MOST_ROWS, _MOST_NUMBERS // max(1, width))
    return order[n_held_out:][:most], order[:n_held_out]

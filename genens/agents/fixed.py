"""A fixed agent: a model that was fitted elsewhere, inside scikit-learn's ``FrozenEstimator``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.agents.estimator import Estimator
from genens.agents.protocol import ConsensusTarget
from genens.agents.scikit import FLOOR, AgentError, numbers_of, probabilities_of
from genens.data.containers import find_columns, names_of
from genens.data.number_task import Number, as_vote
from genens.data.problem import Problem, Replicas
from genens.data.readings import GivenColumns, given_input
from genens.data.table import Table
from genens.data.tasks import Task
from genens.errors import InputError
from genens.stored import stored

stored("frozen")(FrozenEstimator)


@stored("fixed-predictor")
@dataclass(frozen=True, eq=False)
class FixedPredictor:
    """The same ``model`` for every replica."""

    model: Any
    task: Task
    n_replicas: int
    floor: float

    def predict_raw(self, table: Table) -> Tensor:
        X = given_input(table.view(GivenColumns()))
        try:
            return self._vote(X, table).repeat(self.n_replicas, 1, 1, 1)
        except ValueError as error:
            name = type(self.model).__name__
            raise AgentError(f"The frozen {name} does not suit these rows. {error}") from error

    def _vote(self, X: Any, table: Table) -> Tensor:
        if isinstance(self.task, Number):
            numbers = numbers_of(self.model, _own_columns(self.model, X))
            return as_vote(table.tensor(self.task.standard(numbers)))
        proba = self.task.from_columns(table.tensor(fixed_proba(self.model, X, self.task)))
        return (proba + self.floor).log().log_softmax(-1)

    def select(self, replicas: Sequence[int]) -> "FixedPredictor":
        return replace(self, n_replicas=len(replicas))


class FixedLearner:
    """Learns nothing."""

    n_iter = 0

    def __init__(self, frozen: FrozenEstimator, problem: Problem, replicas: Replicas) -> None:
        self._predictor = FixedPredictor(frozen.estimator, problem.task, len(replicas), FLOOR)
        self._first_row = problem.table.take(slice(0, 1))

    def fit(self, target: ConsensusTarget | None) -> None:
        try:
            check_is_fitted(self._predictor.model)
        except NotFittedError:
            raise AgentError("A FrozenEstimator needs a model that is fitted already.") from None
        self._predictor.predict_raw(self._first_row)

    def predictor(self) -> FixedPredictor:
        return self._predictor


def _own_columns(model: Any, X: Any) -> Any:
    if isinstance(X, pd.DataFrame) and not isinstance(model, Estimator):
        wanted = list(getattr(model, "feature_names_in_", ()))
        if wanted and names_of(X):
            X = X.iloc[:, find_columns(wanted, names_of(X))].set_axis(wanted, axis=1)
        elif hasattr(model, "n_features_in_"):
            X = X.to_numpy()
    return X


def fixed_proba(model: Any, X: Any, task: Task) -> np.ndarray:
    """Return a fitted model's probabilities under the columns of ``task``."""
    X = _own_columns(model, X)
    if task.multilabel:
        return _label_proba(model, X, len(task.names))
    known = np.asarray(model.classes_).tolist()
    if foreign := [name for name in known if name not in task.classes.tolist()]:
        raise InputError(
            f"It has the class {foreign[0]!r}, which no labelled row has: their classes begin "
            f"{task.classes[:5].tolist()}. Spell the classes alike, and label a row of each."
        )
    proba = np.zeros((X.shape[0], len(task.classes)))
    proba[:, [task.classes.tolist().index(name) for name in known]] = probabilities_of(model, X)
    return proba


def _label_proba(model: Any, X: Any, n_labels: int) -> np.ndarray:
    proba = model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
    if isinstance(proba, list):
        pairs = zip(proba, model.classes_, strict=True)
        proba = np.column_stack([own @ classes for own, classes in pairs])
    if not np.shape(proba)[1:] == np.shape(model.predict(X[:1]))[1:] == (n_labels,):
        raise InputError(f"It must predict the {n_labels} labels of y, in their order.")
    return np.asarray(proba, dtype=np.float64)

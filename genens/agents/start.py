"""Starting any agent on a problem: ours, a fixed one, or a loop over what cannot be batched."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.agents.draws import draws_of
from genens.agents.estimator import Estimator
from genens.agents.protocol import ConsensusTarget, Learner, Predictor
from genens.agents.scikit import (
    FLOOR,
    AgentError,
    ClassifierLearner,
    RegressorLearner,
    numbers_of,
    probabilities_of,
    unmarked,
)
from genens.data.containers import find_columns, names_of
from genens.data.number_task import Number, as_vote
from genens.data.problem import Problem, Replicas, resolve_seed
from genens.data.readings import GivenColumns, given_input
from genens.data.table import Table, View
from genens.data.tasks import Task
from genens.errors import InputError, check_settings
from genens.stored import stored, stored_dataclass

_ENSEMBLES = {"classifier": "AgreementEnsemble", "regressor": "AgreementRegressor"}

stored("frozen")(FrozenEstimator)


@stored_dataclass("fixed-predictor")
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


def check_agent(agent: Any, estimator_type: str | None = "classifier") -> None:
    """Require an agent for this type of task, or with None for any."""
    agent = unmarked(agent)
    if isinstance(agent, type):
        raise InputError(f"An agent must be an object, not a class: write {agent.__name__}().")
    if not all(hasattr(agent, method) for method in ("fit", "predict", "get_params")):
        wanted = estimator_type or "classifier or regressor"
        raise InputError(
            f"An agent must be a genens estimator or a scikit-learn {wanted}, not {agent!r}."
        )
    own = get_tags(agent).estimator_type if hasattr(agent, "__sklearn_tags__") else None
    if estimator_type and own in _ENSEMBLES and own != estimator_type:
        raise InputError(
            f"An agent must be a genens or a scikit-learn {estimator_type}, not {agent!r}. "
            f"A {own} belongs in an {_ENSEMBLES[own]}."
        )


def is_fixed(agent: Any) -> bool:
    return isinstance(agent, FrozenEstimator)


def is_ours(agent: Any) -> bool:
    """Whether it trains as replicas, as all our estimators do but the ensembles with folds."""
    return isinstance(agent, Estimator) and hasattr(agent, "start_learner")


def reads_votes(agent: Any) -> bool:
    return is_ours(agent) and getattr(agent, "reads_votes", False)


def kind_of(agent: Any) -> str:
    agent = agent.estimator if is_fixed(agent) else agent
    return agent.agent_kind if isinstance(agent, Estimator) else "discriminative"


def draws_by_folds(agent: Any) -> bool:
    return is_ours(agent) and getattr(agent, "draws_by_folds", False)


def takes_sparse(agent: Any) -> bool:
    """A scikit-learn classifier always does: if it needs dense input, it gets the SVD."""
    return not is_ours(agent) or get_tags(agent).input_tags.sparse


def start(agent: Any, problem: Problem, replicas: Replicas, seed: int) -> Learner:
    """Return an untrained learner. An agent's own ``random_state`` wins over ``seed``."""
    if ours := is_ours(agent):
        check_settings(agent)
    if replicas.columns is not None and not (ours and agent.can_mask(problem.table)):
        return ColumnwiseLearner(agent, problem, replicas, seed)
    if is_fixed(agent):
        return FixedLearner(agent, problem, replicas)
    if not ours:
        learner = RegressorLearner if isinstance(problem.task, Number) else ClassifierLearner
        return learner(agent, problem, replicas, seed)
    if agent.random_state is not None:
        seed = resolve_seed(agent.random_state)
    return agent.start_learner(problem, replicas, seed)


@stored_dataclass("on-columns")
class OnColumns:
    """A predictor that takes its own columns from the full table."""

    predictor: Predictor
    columns: tuple[int, ...]

    def predict_raw(self, table: Table) -> Tensor:
        return self.predictor.predict_raw(table.select(self.columns))

    def predict_draws(self, table: Table) -> Tensor:
        return draws_of(self.predictor, table.select(self.columns))

    def select(self, replicas: Sequence[int]) -> "OnColumns":
        return replace(self, predictor=self.predictor.select(replicas))


@stored_dataclass("on-view")
class OnView:
    """A predictor that reads the table which a view makes of the full one."""

    predictor: Predictor
    view: View

    def predict_raw(self, table: Table) -> Tensor:
        return self.predictor.predict_raw(table.view(self.view))

    def predict_draws(self, table: Table) -> Tensor:
        return draws_of(self.predictor, table.view(self.view))

    def select(self, replicas: Sequence[int]) -> "OnView":
        return replace(self, predictor=self.predictor.select(replicas))


@stored_dataclass("separate-replicas")
class SeparateReplicas:
    """Predictors of one replica each, as one predictor."""

    predictors: list[Predictor]

    def predict_raw(self, table: Table) -> Tensor:
        return torch.cat([predictor.predict_raw(table) for predictor in self.predictors])

    def predict_draws(self, table: Table) -> Tensor:
        return torch.cat([draws_of(predictor, table) for predictor in self.predictors])

    def select(self, replicas: Sequence[int]) -> "SeparateReplicas":
        return SeparateReplicas([self.predictors[replica] for replica in replicas])


class ColumnwiseLearner:
    """Trains each replica on a table of its own columns, for an agent that cannot mask them."""

    n_iter = 1

    def __init__(self, agent: Any, problem: Problem, replicas: Replicas, seed: int) -> None:
        assert replicas.columns is not None
        unmasked = replace(replicas, columns=None)
        self._columns = [tuple(mask.nonzero()[:, 0].tolist()) for mask in replicas.columns]
        self._learners = [
            start(agent, problem.select(columns), unmasked.select([at]), seed)
            for at, columns in enumerate(self._columns)
        ]

    def fit(self, target: ConsensusTarget | None) -> None:
        for at, learner in enumerate(self._learners):
            learner.fit(target and replace(target, proba=target.proba[at : at + 1]))
        self.n_iter = max(learner.n_iter for learner in self._learners)

    def predictor(self) -> SeparateReplicas:
        pairs = zip(self._learners, self._columns, strict=True)
        return SeparateReplicas([OnColumns(one.predictor(), columns) for one, columns in pairs])

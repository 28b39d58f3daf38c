"""Starting any agent on a problem: as one batch of replicas, or each on its own columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from torch import Tensor

from genens.agents.draws import draws_of
from genens.agents.estimator import Estimator
from genens.agents.protocol import ConsensusTarget, Learner, PerReplica, Predictor, Replicated
from genens.agents.scikit import ClassifierLearner, RegressorLearner, fixed_predictor, unmarked
from genens.data.number_task import Number
from genens.data.problem import Problem, Replicas, resolve_seed
from genens.data.table import Table, View
from genens.errors import InputError, check_settings
from genens.stored import stored_dataclass

_ENSEMBLES = {"classifier": "AgreementEnsemble", "regressor": "AgreementRegressor"}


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
        return OneFit(partial(fixed_predictor, agent.estimator, problem, len(replicas)), n_iter=0)
    if not ours:
        learner = RegressorLearner if isinstance(problem.task, Number) else ClassifierLearner
        return learner(agent, problem, replicas, seed)
    if agent.random_state is not None:
        seed = resolve_seed(agent.random_state)
    return agent.start_learner(problem, replicas, seed)


@dataclass(eq=False)
class OneFit:
    """The learner of an agent that takes no target, so that its first fit is also its last."""

    solve: Callable[[], Predictor]
    n_iter: int = 1
    _solved: Any = None

    def fit(self, target: ConsensusTarget | None) -> None:
        self._solved = self._solved or self.solve()

    def predictor(self) -> Predictor:
        return self._solved


@stored_dataclass("on-columns")
class OnColumns(Replicated):
    """A predictor that takes its own columns from the full table."""

    predictor: PerReplica[Predictor]
    columns: tuple[int, ...]

    def predict_raw(self, table: Table) -> Tensor:
        return self.predictor.predict_raw(table.select(self.columns))

    def predict_draws(self, table: Table) -> Tensor:
        return draws_of(self.predictor, table.select(self.columns))


@stored_dataclass("on-view")
class OnView(Replicated):
    """A predictor that reads the table which a view makes of the full one."""

    predictor: PerReplica[Predictor]
    view: View

    def predict_raw(self, table: Table) -> Tensor:
        return self.predictor.predict_raw(table.view(self.view))

    def predict_draws(self, table: Table) -> Tensor:
        return draws_of(self.predictor, table.view(self.view))


@stored_dataclass("separate-replicas")
class SeparateReplicas:
    """Predictors of one replica each, as one predictor."""

    predictors: list[Predictor]

    def select(self, replicas: Sequence[int]) -> "SeparateReplicas":
        # Selecting also ends a network's training, after which it predicts in float64.
        return SeparateReplicas([self.predictors[at].select([0]) for at in replicas])

    def predict_raw(self, table: Table) -> Tensor:
        return torch.cat([predictor.predict_raw(table) for predictor in self.predictors])

    def predict_draws(self, table: Table) -> Tensor:
        return torch.cat([draws_of(predictor, table) for predictor in self.predictors])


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
            learner.fit(target and target.select([at]))
        self.n_iter = max(learner.n_iter for learner in self._learners)

    def predictor(self) -> SeparateReplicas:
        pairs = zip(self._learners, self._columns, strict=True)
        return SeparateReplicas([OnColumns(one.predictor(), columns) for one, columns in pairs])

"""The base of the estimators that train as replicas inside an ensemble."""

from abc import abstractmethod
from typing import ClassVar

from genens.agents.estimator import Estimator
from genens.agents.protocol import Learner, Predictor
from genens.data.problem import Problem, Replicas
from genens.data.table import Table


class Agent(Estimator):
    """An estimator whose own fit is the fit of a single replica."""

    _kind: ClassVar[str] = "discriminative"
    n_iter_: int
    """The iterations, steps or draws that the fit took."""

    def _can_mask(self, table: Table) -> bool:
        """Whether the learner honours ``Replicas.columns``; if not, replicas train one by one."""
        return False

    @abstractmethod
    def _learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        """Check the settings, and return an untrained learner."""

    def _fit(self, problem: Problem, seed: int) -> Predictor:
        learner = self._learner(problem, Replicas.single(problem.table), seed)
        learner.fit(None)
        self._keep(learner, problem)
        return learner.predictor().select([0])

    def _keep(self, learner: Learner, problem: Problem) -> None:
        """Set the fitted attributes that the predictor does not hold."""
        self.n_iter_ = learner.n_iter

"""What the generative agents share: their settings for inference, and the choice of learner."""

from abc import abstractmethod
from typing import Any

from genens.agents.agent import Agent
from genens.agents.generative_learners import EMLearner, Evidence, PyroLearner
from genens.agents.protocol import Learner
from genens.data.problem import Problem, Replicas
from genens.data.table import View
from genens.errors import InputError, check_choice, check_integer, check_number
from genens.inference.svi import SVI


class GenerativeAgent(Agent):
    """A model of ``p(x, class)``, fitted to labelled rows and to the marginal of the others."""

    _kind = "generative"
    unlabeled_weight: float
    inference: Any
    max_iter: int
    tol: float

    @abstractmethod
    def _family(self, problem: Problem, replicas: Replicas) -> tuple[Any, View]:
        """Return the family, and the view of the table that it models."""

    def _learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        check_number("unlabeled_weight", self.unlabeled_weight)
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol)
        if problem.table.is_sparse:
            raise InputError(f"{type(self).__name__} does not take sparse input.")
        if not isinstance(self.inference, SVI):
            check_choice("inference", self.inference, ("em", "svi"))
        family, view = self._family(problem, replicas)
        evidence = Evidence(problem, replicas, view, self.unlabeled_weight)
        if self.inference == "em":
            return EMLearner(family, evidence, self.max_iter, self.tol, seed)
        settings = SVI() if self.inference == "svi" else self.inference
        return PyroLearner(family, evidence, settings, seed)

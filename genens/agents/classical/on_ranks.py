"""Any agent on the normal scores of ranks, which tame skewed columns and outliers."""

from dataclasses import replace
from typing import Any

from genens.agents.classifier import Classifier
from genens.agents.estimator import from_settings
from genens.agents.protocol import ConsensusTarget, Learner
from genens.agents.start import OnView
from genens.data.problem import Problem, Replicas
from genens.data.views import Ranks


class _RankedLearner:
    def __init__(self, learner: Learner, ranks: Ranks) -> None:
        self._learner, self._ranks, self.n_iter = learner, ranks, learner.n_iter

    def fit(self, target: ConsensusTarget | None) -> None:
        self._learner.fit(target)

    def predictor(self) -> OnView:
        return OnView(self._learner.predictor(), self._ranks)


@from_settings
class OnRanks(Classifier):
    agent: Any

    @property
    def _kind(self) -> str:  # type: ignore[override]
        return self.agent._kind

    @property
    def _can_disagree(self) -> bool:
        return getattr(self.agent, "_can_disagree", False)

    def _learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        ranks = problem.table.shared(Ranks.fit)
        ranked = replace(problem, table=problem.table.view(ranks))
        return _RankedLearner(self.agent._learner(ranked, replicas, seed), ranks)

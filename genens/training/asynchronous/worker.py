"""One agent on its worker: it trains by the rules of ``Steps``, toward the target it is sent."""

import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genens.agents.protocol import ConsensusTarget, Predictor
from genens.consensus.base import Vote
from genens.data.problem import Folds, Problem, derive_seed
from genens.training.agents import TrainingAgent
from genens.training.members import AgentSpec
from genens.training.pacing import Plateau
from genens.training.schedules import Steps
from genens.training.state import TrainingState
from genens.training.teachers import SharedBatch

# A slow network's turn ends after this long, unless voting would then take much of its time.
_TURN_SECONDS, _TRAINING_PER_VOTING = 0.25, 4


@dataclass(frozen=True, eq=False)
class Plan:
    """What every worker gets once. ``strengths`` is what ``strength_by_step`` returns."""

    steps: Steps
    strengths: list[float]
    specs: list[AgentSpec]
    problem: Problem
    folds: Folds
    seed: int


@dataclass(frozen=True, eq=False)
class Turn:
    """An order to train from one step ``until`` another; a refit counts as ``refit_every`` steps.

    While some agents have not voted, the ``target`` is ``provisional``, and freezes nobody.
    """

    step: int
    until: int
    target: ConsensusTarget | None
    provisional: bool


@dataclass(frozen=True, eq=False)
class Report:
    """An agent after its turn, with its ``raw_votes`` of ``(replicas, rows, labels, classes)``."""

    raw_votes: Tensor
    n_moves: int
    loss: float
    agreed: bool
    frozen: bool
    fits_its_labels: bool


class AgentOnWorker(TrainingState):
    """The state of a fit with a single agent, whose consensus is made elsewhere."""

    def __init__(self, plan: Plan, at: int) -> None:
        super().__init__(
            [],
            plan.problem,
            plan.folds,
            Vote(),
            calibrate=False,
            shape_target=torch.clone,
            seed=plan.seed,
            rng=np.random.default_rng(derive_seed(plan.seed, at, 0)),
        )
        spec, self._plan = plan.specs[at], plan
        learner = spec.start(plan.problem, self.replicas, derive_seed(plan.seed, at))
        self.set_agents([agent := TrainingAgent(spec, learner)])
        self._plateaus = {agent: Plateau(plan.steps.tol)} if agent.can_step else {}
        self._voting_seconds = 0.0

    def take(self, turn: Turn) -> Report:
        (agent,), steps, strengths = self.agents, self._plan.steps, self._plan.strengths
        self._target, last = turn.target, len(strengths) - 1
        end = time.monotonic() + max(_TURN_SECONDS, _TRAINING_PER_VOTING * self._voting_seconds)
        for step in range(turn.step, turn.until):
            strength = None if turn.target is None else strengths[min(step, last)]
            is_steady = step >= last and not turn.provisional
            if not agent.can_step:
                steps.refit_others(self, strength, is_steady)
                break
            steps.step_networks(self, self._plateaus, strength, is_steady)
            if agent.frozen or time.monotonic() > end:
                break
        fits = steps.burn_in != "auto" or turn.target is not None
        fits = fits or steps.are_ready(self, self._plateaus)
        agreed = agent.snapshots[-1].agreed
        return Report(self._vote(), agent.n_moves, agent.loss, agreed, agent.frozen, fits)

    def hand_in(self) -> Predictor:
        return self.snapshots[-1].predictor

    def _vote(self) -> Tensor:
        start, self.votes.snapshots = time.monotonic(), self.snapshots
        parts = [self.votes.on_rows(rows)[0] for rows in self.votes.parts(len(self.problem))]
        self._voting_seconds = time.monotonic() - start
        return torch.cat(parts, dim=1)

    def target_for(self, agent: TrainingAgent, *, strength: float = 1.0) -> ConsensusTarget:
        assert self._target is not None
        return ConsensusTarget(self._target.proba, strength * agent.agreement_weight)

    def target_on(
        self, batch: SharedBatch, agent: TrainingAgent, weight: float
    ) -> ConsensusTarget | None:
        if self._target is None or not len(rows := batch.rows.unlabeled):
            return None
        return ConsensusTarget(self._target.proba[:, rows], weight)

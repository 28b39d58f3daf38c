"""An agent in training, the snapshots of it that vote, and their votes."""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.neural.base import Batch, NetworkLearner
from genens.agents.protocol import ConsensusTarget, Predictor, repels
from genens.agents.scikit import AgentError
from genens.agents.start import is_fixed
from genens.data.number_task import Number
from genens.data.problem import Folds, Problem
from genens.data.table import Rows, Table, chunks
from genens.errors import InputError
from genens.evaluation.checks import check_ease
from genens.limits import FEWEST_ROWS
from genens.notes import FitNote, Note
from genens.training.members import AgentSpec

_AGREED = "+agreement"
_VOTE_ELEMENTS = 2**23
# A frozen agent has seen the labels if it has this share of the best other's loss, which makes so
# many mistakes; or if it is surer of them than of so many other rows.
_FLAWLESS, _FEWEST_MISTAKES, _COMPARED_ROWS = 0.1, 3, 500


def agent_of(vote: str, agents: Container[str]) -> str:
    """Return the agent whose snapshot has the name ``vote``."""
    return vote if vote in agents else vote.rpartition(_AGREED)[0]


@dataclass(eq=False)
class AgentSnapshot:
    """An agent at one point of its training, before or after it has ``agreed``."""

    name: str
    spec: AgentSpec
    agreed: bool
    predictor: Predictor
    out_of_fold: Tensor | None = field(default=None, repr=False)


class TrainingAgent:
    """An agent that a schedule refits in full or, if it ``can_step``, moves by one minibatch.

    Attributes
    ----------
    name : str
    agreement_weight : float
        How strongly it moves toward its target. It is 0 for all if no row is unlabelled.
    exchanges : int
        How often ``Rounds`` refits it within one round: its member's ``exchanges``.
    can_step : bool
        Whether it is a network, which can take steps.
    frozen : bool
        Whether its training has ended; it goes on voting. A refit sets this if the agent has no
        agreement weight, and so may a schedule.
    loss : float
        What the history shows; the schedule sets it.
    """

    def __init__(self, spec: AgentSpec, learner: Any) -> None:
        self.spec, self._learner, self.agreement_weight = spec, learner, spec.agreement_weight
        self.name, self.exchanges = spec.name, spec.member.exchanges
        self.snapshots: list[AgentSnapshot] = []
        self.n_moves, self.frozen, self.loss = 0, False, math.nan
        self.can_step, self._is_stepping = isinstance(learner, NetworkLearner), False

    @property
    def learns_from_others(self) -> bool:
        return not self.frozen and self.agreement_weight != 0

    def refit(self, target: ConsensusTarget | None = None, *, keep_earlier: bool = False) -> None:
        """Fit the agent in full, on the labels and toward a target.

        Parameters
        ----------
        target : what ``state.target_for`` returns, or None
            With None, the agent learns as it would alone.
        keep_earlier : bool
            Let the agent as it was keep a vote, beside the new one named "name+agreement".
        """
        if target is not None and not isinstance(target, ConsensusTarget):
            raise InputError(
                f"refit takes state.target_for(agent) or None, not a {type(target).__name__}."
            )
        self._copy_live_vote()
        n_kept = len(self.snapshots) if keep_earlier else max(0, len(self.snapshots) - 1)
        try:
            self._learner.fit(target)
        except AgentError as error:
            raise InputError(f"The agent {self.name!r} failed. {error}") from error
        self.n_moves += 1
        name = self._vote_name(n_kept)
        predictor = self.spec.on_full_table(self._learner.predictor())
        self.snapshots[n_kept:] = [AgentSnapshot(name, self.spec, target is not None, predictor)]
        self.frozen, self._is_stepping = self.agreement_weight == 0, False

    def keep_vote(self) -> None:
        """Let the agent as it is keep a vote. Later moves change a new one, "name+agreement"."""
        moving = replace(self.snapshots[-1], name=self._vote_name(len(self.snapshots)))
        self._copy_live_vote()
        self.snapshots.append(moving)
        self.n_moves += 1

    def _vote_name(self, position: int) -> str:
        return self.name + {0: "", 1: _AGREED}.get(position, f"{_AGREED}-{position}")

    def _copy_live_vote(self) -> None:
        """A stepping network's vote is the network itself, which is about to change."""
        if self._is_stepping:
            self.snapshots[-1].predictor = self.spec.on_full_table(self._learner.predictor())

    def step(self, table: Table, batch: Batch, target: ConsensusTarget | None) -> float:
        """Descend once on the ``batch``, whose rows ``table`` holds, and return the loss."""
        if not self._is_stepping:
            if not self.can_step:
                raise InputError(
                    f"The agent {self.name!r} cannot take steps. See agent.can_step, and refit it."
                )
            if len(self.snapshots) > 1:
                raise InputError(
                    f"The agent {self.name!r} cannot take a step after a refit that kept its "
                    "earlier vote, which the step would drop. Refit it without keep_earlier."
                )
            self._is_stepping, live = True, self.spec.on_full_table(self._learner.current())
            self.snapshots = [AgentSnapshot(self.name, self.spec, False, live)]
        self.snapshots[-1].agreed |= target is not None and target.weight != 0
        self.snapshots[-1].out_of_fold = None
        self.n_moves += 1
        return self._learner.step(self.spec.own(table), batch.weights(target), repels(target))

    def raw_votes(self, table: Table, rows: slice) -> list[Tensor]:
        """Return each snapshot's vote on some ``rows`` of a batch."""
        live = [self._learner.preview(self.spec.own(table), rows)] if self._is_stepping else []
        settled = self.snapshots[: len(self.snapshots) - len(live)]
        return [snapshot.predictor.predict_raw(table)[:, rows] for snapshot in settled] + live


class FinishedAgent(TrainingAgent):
    """An agent of another fit on the same labelled rows and folds, which only votes in this one."""

    def __init__(self, agent: TrainingAgent) -> None:
        super().__init__(agent.spec, None)
        self.snapshots, self.frozen = agent.snapshots, True

    def refit(self, target: ConsensusTarget | None = None, *, keep_earlier: bool = False) -> None:
        pass


def as_raw_votes(raw: Tensor) -> Tensor:
    """Return float32, and finite even from an agent that works in huge units."""
    return raw.float().clamp_min(-1e30)


class Votes:
    """The log probabilities that ``snapshots`` give to the rows of a problem."""

    def __init__(self, snapshots: list[AgentSnapshot], problem: Problem, folds: Folds) -> None:
        self.snapshots, self.problem, self.folds = snapshots, problem, folds
        self._labeled = problem.take(problem.labeled_rows)
        self._flattered: dict[str, bool] = {}

    def on_rows(self, rows: Rows) -> Tensor:
        """Return ``(snapshots, replicas, rows, labels, classes)``."""
        return torch.stack(self.each_on_rows(rows, range(len(self.snapshots))))

    def each_on_rows(self, rows: Rows, positions: Iterable[int]) -> list[Tensor]:
        table = self.problem.table.take(rows)
        return [as_raw_votes(self.snapshots[at].predictor.predict_raw(table)) for at in positions]

    def parts(self, n_rows: int, elements: int = _VOTE_ELEMENTS) -> list[slice]:
        """Split rows so that all snapshots' and replicas' votes on a part stay small."""
        per_vote = (1 + self.folds.n_folds) * self.problem.targets[0].numel()
        return chunks(n_rows, len(self.snapshots) * per_vote, elements)

    def out_of_fold(self, snapshot: AgentSnapshot) -> Tensor:
        """Return ``(labelled rows, labels, classes)``, each from the replica that held it out."""
        if snapshot.out_of_fold is None:
            parts = [self._labeled.targets[:0].float()]
            for rows in self.parts(len(self._labeled), _VOTE_ELEMENTS * len(self.snapshots)):
                part = self._labeled.take(rows)
                if snapshot.spec.member.fitted_once:
                    raw = self._each_by_its_fold(snapshot, part, self.folds.replica[rows])
                else:
                    raw = snapshot.predictor.predict_raw(part.table)
                parts.append(as_raw_votes(self.folds.out_of_fold(raw, part.targets, rows)))
            snapshot.out_of_fold = torch.cat(parts)
        return snapshot.out_of_fold

    def _each_by_its_fold(self, snapshot: AgentSnapshot, part: Problem, replicas: Tensor) -> Tensor:
        """Spare the replicas the rows that they trained on: all repeat the out-of-fold vote."""
        own = torch.empty_like(part.targets, dtype=torch.float64)
        for replica in replicas.unique().tolist():
            rows = (replicas == replica).nonzero()[:, 0].cpu().numpy()
            own[rows] = snapshot.predictor.select([replica]).predict_raw(part.table.take(rows))[0]
        return own.expand(1 + self.folds.n_folds, *own.shape)

    def all_out_of_fold(self) -> Tensor:
        """Return every snapshot's votes. A frozen one that has seen the labels gets another's."""
        votes = torch.stack([self.out_of_fold(snapshot) for snapshot in self.snapshots])
        frozen = [at for at, one in enumerate(self.snapshots) if is_fixed(one.spec.agent)]
        if not frozen or len(frozen) == len(votes) or not self.folds.n_folds:
            return votes
        task, known = self.problem.task, self._labeled.known
        errors = task.squared_error(task.from_raw(votes), self._labeled.targets)
        losses = ((errors * known).sum((1, 2)) / known.sum()).cpu().numpy()
        others = [at for at in np.argsort(losses).tolist() if at not in frozen]
        for at in frozen:
            if self._has_seen_labels(self.snapshots[at], votes[at], losses[at], losses[others[0]]):
                votes[at] = votes[others[len(others) // 2]]
        return votes

    def _has_seen_labels(
        self, snapshot: AgentSnapshot, votes: Tensor, loss: float, best: float
    ) -> bool:
        """Whether it is far better than any tested agent, or surer here than on other rows."""
        if snapshot.name not in self._flattered:
            rows, task = self.problem.unlabeled_rows[:_COMPARED_ROWS], self.problem.task
            is_surer = False
            if len(rows) >= FEWEST_ROWS and not isinstance(task, Number):
                raw = snapshot.predictor.predict_raw(self.problem.table.take(rows))[0].float()
                own, others = (one.amax(-1).mean(-1).cpu().numpy() for one in (votes, raw))
                is_surer = bool(check_ease(own, np.ones(len(own)), others))
            is_flawless = loss < _FLAWLESS * best and best * len(votes) > _FEWEST_MISTAKES
            self._flattered[snapshot.name] = is_surer or is_flawless
        return self._flattered[snapshot.name]

    def notes(self) -> list[Note]:
        frozen = [one.name for one in self.snapshots if is_fixed(one.spec.agent)]
        notes = {True: FitNote.FROZEN_HAS_SEEN, False: FitNote.FROZEN_AGENT}
        return [notes[bool(self._flattered.get(name))](agent=name) for name in frozen]

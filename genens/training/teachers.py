"""What agents agree toward: who teaches whom, the consensus that each sees, and hard targets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from genens.agents.neural.base import Batch
from genens.consensus.base import Consensus, TrainableNumberVote, TrainableVote, likeliest
from genens.consensus.calibration import Calibration
from genens.data.number_task import Number
from genens.data.problem import Problem
from genens.data.table import Table
from genens.data.votes import labeled_rows
from genens.notes import FitNote, Note
from genens.training.agents import TrainingAgent, Votes, as_raw_votes
from genens.training.trust import CalibratedConsensus, TrackRecord

_SWEEPS = 20
_LEAST_LOG = -100.0
# A target misses a label by chance, on rows that should hold this many, less than once in 100.
_LEAST_EXPECTED = 5
_MOST_NAMED = 3
# A cell counts as this, plus the probability that the asker withholds from its truth.
_LEAST_EMPHASIS = 0.25
# Votes on all rows are kept for the next agent that asks, up to this many numbers.
_KEPT_ELEMENTS = 2**26


def matched(consensus: Tensor, shares: Tensor) -> Tensor:
    """Give each class the rows that it is likeliest on, until it has its share of them."""
    scores, wanted = consensus.log().clamp_min_(_LEAST_LOG), consensus.shape[1] * shares[:, None]
    if consensus.shape[-1] == 2:
        present = _highest(scores[..., 1] - scores[..., 0], wanted[..., 1])
        return torch.stack([1 - present, present], dim=-1)
    for _ in range(_SWEEPS):
        first, second = scores.topk(2).values.split(1, dim=-1)
        lead = scores - torch.where(scores == first, second, first)
        # All classes move at once, so each goes half of the way.
        scores -= (_ranked(lead, wanted - 0.5) + _ranked(lead, wanted + 0.5)) / 4
    return likeliest(scores)


def _highest(scores: Tensor, wanted: Tensor) -> Tensor:
    """Mark the ``wanted`` number of highest rows. Rows at the threshold share what is left."""
    threshold = _ranked(scores, wanted)
    above, at = scores > threshold, scores == threshold
    return above + at * (wanted - above.sum(1, keepdim=True)) / at.sum(1, keepdim=True)


def _ranked(scores: Tensor, place: Tensor) -> Tensor:
    """Return the score at this place among the rows, where 0 is the highest."""
    place = place.long().clamp_(0, scores.shape[1] - 1)
    return scores.topk(int(place.max()) + 1, dim=1).values.gather(1, place)


class CollapseWatch:
    """Adds up the full fit's targets between two refits of the trust."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._lost, self._n_rows = problem, set[int](), 0
        self._total = torch.zeros_like(problem.targets[0])
        self._last: Tensor | None = None

    def add(self, target: Tensor) -> None:
        if target is not self._last and not isinstance(self._problem.task, Number):
            self._total, self._last = self._total + target[0].sum(0), target
            self._n_rows += target.shape[1]

    def close_period(self) -> None:
        problem, task = self._problem, self._problem.task
        if self._n_rows and not self._total.all():
            rows = problem.labeled_rows
            truth = task.truth(problem.targets[rows], problem.known[rows])
            shares = np.nansum(truth, 0) / np.isfinite(truth).sum(0).clip(1)
            expected = shares * min(self._n_rows, len(problem))
            is_lost = (task.probabilities(self._total) == 0) & (expected >= _LEAST_EXPECTED)
            self._lost.update(np.flatnonzero(is_lost).tolist())
        self._total, self._last, self._n_rows = torch.zeros_like(self._total), None, 0

    def notes(self) -> list[Note]:
        task = self._problem.task
        names = task.columns[sorted(self._lost)].tolist()
        listed = ", ".join(map(repr, names[:_MOST_NAMED])) + ", ..." * (len(names) > _MOST_NAMED)
        note = FitNote.COLLAPSE(lost=len(names), n=len(task.columns), noun=task.noun, names=listed)
        return [note] if names else []


@dataclass(frozen=True, eq=False)
class PersonalTrust:
    """The positions of the votes that an agent has ``asked`` for, and its consensus of those."""

    asked: list[int]
    trust: CalibratedConsensus

    def by_agent(self, owners: Sequence[int]) -> np.ndarray:
        """Return each agent's weight, given the agent behind each vote."""
        shares = self.trust.shares.double().cpu().numpy()
        return np.bincount(np.take(owners, self.asked), shares / shares.sum(), max(owners) + 1)


@dataclass(eq=False)
class SharedBatch:
    """The rows of one step, with the votes and the consensus that agents have asked for on them."""

    rows: Batch
    table: Table
    raw_votes: dict[int, Tensor] = field(default_factory=dict)
    consensus: Tensor | None = None

    @property
    def has_votes(self) -> bool:
        return self.consensus is not None or bool(self.raw_votes)


@dataclass(eq=False, repr=False)
class SharedTeachers:
    """Gives every agent the consensus of all votes, each replica its own."""

    _agents: list[TrainingAgent]
    _votes: Votes
    _trust: list[CalibratedConsensus]
    _shape: Callable[[Tensor], Tensor]
    _on_all_rows: Tensor | None = field(default=None, init=False)

    def forget_votes(self) -> None:
        """Call this when a network takes a step, which changes its vote."""
        self._on_all_rows = None

    def on_all_rows(self, agent: TrainingAgent) -> Tensor:
        """Return the agent's target ``(replicas, rows, labels, classes)``."""
        if self._on_all_rows is None:
            self._on_all_rows = self._in_parts(
                lambda rows: self._combined(self._votes.on_rows(rows))
            )
        return self._on_all_rows

    def on_batch(self, agent: TrainingAgent, batch: SharedBatch) -> Tensor:
        """Return the same for a batch's unlabelled rows."""
        if batch.consensus is None:
            votes = [vote for one in self._agents for vote in _raw_votes(one, batch)]
            batch.consensus = self._shape(self._combined(torch.stack(votes)))
        return batch.consensus

    def _combined(self, raw_votes: Tensor) -> Tensor:
        return torch.stack([own.consensus(raw_votes[:, at]) for at, own in enumerate(self._trust)])

    def _in_parts(self, consensus_on: Callable[[slice], Tensor]) -> Tensor:
        targets = self._votes.problem.targets
        consensus = targets.new_empty((len(self._trust), *targets.shape))
        for rows in self._votes.parts(len(targets)):
            consensus[:, rows] = consensus_on(rows)
        return self._shape(consensus)


@dataclass(eq=False, repr=False)
class PersonalTeachers(SharedTeachers):
    """Gives each agent a consensus of its own peers. A vote is computed only if one asks for it.

    When an agent asks, it notes in ``shares`` how far the agent's full fit trusts each other one.
    """

    _record: TrackRecord
    _peers: int | Literal["all"]
    _shares: dict[TrainingAgent, np.ndarray]

    def __post_init__(self) -> None:
        self._owners = [at for at, agent in enumerate(self._agents) for _ in agent.snapshots]
        self._personal: dict[TrainingAgent, list[PersonalTrust]] = {}
        self._kept: dict[tuple[int, int], Tensor] = {}

    def forget_votes(self) -> None:
        self._kept.clear()

    def on_all_rows(self, agent: TrainingAgent) -> Tensor:
        if not agent.agreement_weight:
            return self._unheeded(len(self._votes.problem))

        def consensus_on(rows: slice) -> Tensor:
            asked = self._asked_by([agent])
            missing = [at for at in asked if (at, rows.start) not in self._kept]
            votes = dict(zip(missing, self._votes.each_on_rows(rows, missing), strict=True))
            if sum(map(torch.numel, [*self._kept.values(), *votes.values()])) <= _KEPT_ELEMENTS:
                self._kept |= {(at, rows.start): vote for at, vote in votes.items()}
            votes |= {at: self._kept[at, rows.start] for at in asked if at not in votes}
            return self._personal_consensus(agent, votes)

        return self._in_parts(consensus_on)

    def on_batch(self, agent: TrainingAgent, batch: SharedBatch) -> Tensor:
        if not agent.agreement_weight:
            return self._unheeded(len(batch.rows.unlabeled))
        askers = [agent]
        if not batch.raw_votes:
            # All votes of a step are taken before any network has moved.
            askers += [one for one in self._agents if one.can_step and one.learns_from_others]
        for at in self._asked_by(askers):
            if at not in batch.raw_votes:
                owner = self._owners[at]
                votes = _raw_votes(self._agents[owner], batch)
                batch.raw_votes |= enumerate(votes, start=self._owners.index(owner))
        return self._shape(self._personal_consensus(agent, batch.raw_votes))

    def _unheeded(self, n_rows: int) -> Tensor:
        """Return a stand-in for the target of an agent that gives it no weight, and asks nobody."""
        like = self._votes.problem.targets
        return like.new_full((len(self._trust), n_rows, *like.shape[1:]), 1 / like.shape[2])

    def _asked_by(self, agents: Iterable[TrainingAgent]) -> list[int]:
        return sorted({at for one in agents for own in self._trust_of(one) for at in own.asked})

    def _trust_of(self, agent: TrainingAgent) -> list[PersonalTrust]:
        """Each replica chooses its own peers, since no choice may rest on its fold's labels."""
        if agent not in self._personal:
            asker, records = self._agents.index(agent), self._record.with_unlabeled
            self._personal[agent] = [
                self.fit_trust(asker, *records(replica), shared.calibration)
                for replica, shared in enumerate(self._trust)
            ]
            self._shares[agent] = self._personal[agent][0].by_agent(self._owners)
        return self._personal[agent]

    def fit_trust(
        self, asker: int, raw_votes: Tensor, targets: Tensor, calibration: Calibration
    ) -> PersonalTrust:
        """Choose the agents that ``asker`` learns from, and fit the consensus to all their votes.

        A trainable vote of the others ranks them. It counts most the cells that the asker gets
        wrong, since a peer is of use where it knows better.
        """
        owners, peers, n_agents = self._owners, self._peers, len(self._agents)
        own = max(at for at, owner in enumerate(owners) if owner == asker)
        asked = [at for at, owner in enumerate(owners) if owner != asker]
        known_votes, known = labeled_rows(raw_votes, targets)
        votes = calibration.apply(known_votes)
        emphasised = calibration.task.emphasised(known, votes[own], _LEAST_EMPHASIS)

        def trust_in(asked: list[int], method: Consensus) -> PersonalTrust:
            theirs = calibration.select(asked)
            if isinstance(method, TrainableVote):
                combiner = method.learn_combiner(votes[asked], emphasised)
            else:
                combiner = method.learn_combiner(theirs.apply(raw_votes[asked]), targets)
            return PersonalTrust(asked, CalibratedConsensus(theirs, combiner))

        if peers != "all" and peers < n_agents - 1:
            ranker = TrainableNumberVote() if calibration.task is Number else TrainableVote()
            shares = trust_in(asked, ranker).by_agent(owners)
            # Among equals each agent asks those listed after it, so that not all ask the same few.
            others = (asker + np.arange(1, n_agents)) % n_agents
            chosen = others[np.argsort(-shares[others].round(9), kind="stable")[:peers]]
            asked = [at for at in asked if owners[at] in chosen]
        return trust_in(asked, self._record.method)

    def _personal_consensus(self, agent: TrainingAgent, raw_votes: dict[int, Tensor]) -> Tensor:
        consensus = [
            own.trust.consensus(torch.stack([raw_votes[at][replica] for at in own.asked]))
            for replica, own in enumerate(self._trust_of(agent))
        ]
        return torch.stack(consensus)


def _raw_votes(agent: TrainingAgent, batch: SharedBatch) -> list[Tensor]:
    rows = slice(len(batch.rows.labeled), None)
    return [as_raw_votes(vote) for vote in agent.raw_votes(batch.table, rows)]

"""Who teaches whom between two refits of the trust, and the consensus that each agent sees."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from genens.agents.protocol import Batch
from genens.consensus.base import Consensus
from genens.consensus.calibration import Calibration
from genens.consensus.choice import trainable_vote_like
from genens.consensus.trainable_vote import TrainableVote
from genens.data.table import Table
from genens.data.votes import labeled_rows
from genens.errors import InputError
from genens.training.agents import TrainingAgent, Votes, as_raw_votes
from genens.training.trust import CalibratedConsensus, TrackRecord

Peers = int | Literal["all"]

# A cell counts as this, plus the probability that the asker withholds from its truth.
_LEAST_EMPHASIS = 0.25
# Votes on all rows are kept for the next agent that asks, up to this many numbers.
_KEPT_ELEMENTS = 2**26


@dataclass(frozen=True, eq=False)
class PersonalTrust:
    """The positions of the votes that an agent has ``asked`` for, and its consensus of those."""

    asked: list[int]
    trust: CalibratedConsensus

    def by_agent(self, owners: Sequence[int]) -> np.ndarray:
        """Return each agent's weight, given the agent behind each vote."""
        shares = self.trust.shares.double().cpu().numpy()
        return np.bincount(np.take(owners, self.asked), shares / shares.sum(), max(owners) + 1)


def require_peers(peers: Peers | None, n_agents: int) -> None:
    if peers is not None and n_agents < 2:
        raise InputError(
            "With peers, an agent learns from the others alone, but there is only one agent. "
            "List more agents, or set peers=None."
        )


def fit_personal_trust(
    raw_votes: Tensor,
    targets: Tensor,
    calibration: Calibration,
    method: Consensus,
    *,
    owners: Sequence[int],
    asker: int,
    peers: Peers,
) -> PersonalTrust:
    """Choose the agents that ``asker`` learns from, and fit ``method`` to their votes alone.

    A trainable vote of the others ranks them. It counts most the cells that the asker gets wrong,
    since a peer is of use where it knows better.

    Parameters
    ----------
    raw_votes : (votes, rows, labels, classes)
        Out-of-fold votes, and any on unlabelled rows, if ``method`` learns from those.
    targets : (rows, labels, classes)
        Zeros where unknown.
    calibration
        Of all the votes.
    owners
        The agent behind each vote, counted from 0. An agent that is asked gives all of its votes.
    """
    n_agents = max(owners) + 1
    own = max(at for at, owner in enumerate(owners) if owner == asker)
    asked = [at for at, owner in enumerate(owners) if owner != asker]
    known_votes, known = labeled_rows(raw_votes, targets)
    votes = calibration.apply(known_votes)
    emphasised = calibration.task.emphasised(known, votes[own], _LEAST_EMPHASIS)

    def trust_in(asked: list[int], method: Consensus) -> PersonalTrust:
        theirs = replace(
            calibration, slope=calibration.slope[asked], offset=calibration.offset[asked]
        )
        if isinstance(method, TrainableVote):
            combiner = method.learn_combiner(votes[asked], emphasised)
        else:
            combiner = method.learn_combiner(theirs.apply(raw_votes[asked]), targets)
        return PersonalTrust(asked, CalibratedConsensus(theirs, combiner))

    if peers != "all" and peers < n_agents - 1:
        shares = trust_in(asked, trainable_vote_like(method)).by_agent(owners)
        # Among equals each agent asks those listed after it, so that not all ask the same few.
        others = (asker + np.arange(1, n_agents)) % n_agents
        chosen = others[np.argsort(-shares[others].round(9), kind="stable")[:peers]]
        asked = [at for at in asked if owners[at] in chosen]
    return trust_in(asked, method)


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


class SharedTeachers:
    """Gives every agent the consensus of all votes, each replica its own."""

    def __init__(
        self,
        agents: list[TrainingAgent],
        votes: Votes,
        trust: list[CalibratedConsensus],
        shape: Callable[[Tensor], Tensor],
    ) -> None:
        self._agents, self._votes, self._trust, self._shape = agents, votes, trust, shape
        self._on_all_rows: Tensor | None = None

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


class PersonalTeachers(SharedTeachers):
    """Gives each agent a consensus of its own peers. A vote is computed only if one asks for it.

    When an agent asks, it notes in ``shares`` how far the agent's full fit trusts each other one.
    """

    def __init__(
        self,
        agents: list[TrainingAgent],
        votes: Votes,
        trust: list[CalibratedConsensus],
        shape: Callable[[Tensor], Tensor],
        record: TrackRecord,
        method: Consensus,
        peers: Peers,
        shares: dict[TrainingAgent, np.ndarray],
    ) -> None:
        super().__init__(agents, votes, trust, shape)
        self._record, self._method, self._peers, self._shares = record, method, peers, shares
        self._owners = [at for at, agent in enumerate(agents) for _ in agent.snapshots]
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
        targets = self._votes.problem.targets
        return targets.new_zeros((len(self._trust), n_rows, *targets.shape[1:]))

    def _asked_by(self, agents: Iterable[TrainingAgent]) -> list[int]:
        return sorted({at for one in agents for own in self._trust_of(one) for at in own.asked})

    def _trust_of(self, agent: TrainingAgent) -> list[PersonalTrust]:
        """Each replica chooses its own peers, since no choice may rest on its fold's labels."""
        if agent not in self._personal:
            self._personal[agent] = [
                fit_personal_trust(
                    *self._record.with_unlabeled(replica),
                    shared.calibration,
                    self._method,
                    owners=self._owners,
                    asker=self._agents.index(agent),
                    peers=self._peers,
                )
                for replica, shared in enumerate(self._trust)
            ]
            self._shares[agent] = self._personal[agent][0].by_agent(self._owners)
        return self._personal[agent]

    def _personal_consensus(self, agent: TrainingAgent, raw_votes: dict[int, Tensor]) -> Tensor:
        return torch.stack(
            [
                own.trust.consensus(torch.stack([raw_votes[at][replica] for at in own.asked]))
                for replica, own in enumerate(self._trust_of(agent))
            ]
        )


def _raw_votes(agent: TrainingAgent, batch: SharedBatch) -> list[Tensor]:
    rows = slice(len(batch.rows.labeled), None)
    return [as_raw_votes(vote) for vote in agent.raw_votes(batch.table, rows)]

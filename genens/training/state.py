"""The state of one fit, which a schedule drives."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from genens.agents.neural.base import BatchSource
from genens.agents.protocol import ConsensusTarget
from genens.agents.start import draws_by_folds
from genens.consensus.base import Consensus
from genens.consensus.calibration import Tempering
from genens.data.problem import Folds, Problem, derive_seed, draw_rows
from genens.errors import InputError, check_integer, check_number
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.label_shift import ColumnEvidence, ShareEstimate, aligned
from genens.limits import FEWEST_ROWS, require_memory
from genens.notes import Note
from genens.training.agents import AgentSnapshot, FinishedAgent, TrainingAgent, Votes
from genens.training.members import AgentSpec
from genens.training.teachers import CollapseWatch, PersonalTeachers, SharedBatch, SharedTeachers
from genens.training.trust import CalibratedConsensus, EnsemblePredictor, TrackRecord, fit_trust

# The history measures agreement on this many unlabelled rows.
_WATCHED_ROWS = 256
_HISTORY = ("step", "agent", "loss", "agreement", "trust", "frozen")
# Float32 copies of the out-of-fold votes while trust is learned; two classes need half as many.
_COPIES = 12


@dataclass(frozen=True, eq=False)
class Plan:
    """Who is trained, on which rows, and how. It is all that a worker on a cluster needs."""

    specs: list[AgentSpec]
    problem: Problem
    folds: Folds
    consensus: Consensus
    schedule: Any
    seed: int
    weights: ClassWeights


class TrainingState:
    """The agents of one fit and the trust in them. A schedule decides who moves, and when.

    Each call acts on the full fit and on all of its folds, none of which sees its own labels.

    Attributes
    ----------
    agents : list of TrainingAgent
        A schedule may sort or shuffle this list. The votes keep their order.
    history : list of dict
        A record for each vote at each ``refit_trust`` with a step: the rows of ``history_``.
    """

    def __init__(self, plan: Plan, rng: np.random.Generator, first: Self | None = None) -> None:
        specs, problem, folds = plan.specs, plan.problem, plan.folds
        _require_vote_memory(specs, problem)
        self.plan, self.problem, self.folds, self._rng = plan, problem, folds, rng
        if supervised := not len(problem.unlabeled_rows):
            # There is nothing to agree on.
            specs = [replace(spec, agreement_weight=0.0) for spec in specs]
        specs = [spec.on(problem.table) for spec in specs]
        self.replicas = folds.replicas(problem, supervised=supervised)
        # The run without unlabelled rows reuses some fits of the first, and has no callback.
        finished = [one for one in first.agents if one.spec.member.fitted_once] if first else []
        taken_over = {agent.name: FinishedAgent(agent) for agent in finished}
        self._callback = None if first else plan.schedule.callback
        self._has_ended_a_step = False
        self._agents = [
            taken_over.get(spec.name)
            or TrainingAgent(spec, spec.start(problem, self.replicas, derive_seed(plan.seed, at)))
            for at, spec in enumerate(specs)
        ]
        self.agents: list[TrainingAgent] = list(self._agents)
        self.votes = Votes([], problem, folds)
        # As of the last refit_trust. Replica 0 is the full fit, and the others are its folds.
        self.consensus_by_replica: list[CalibratedConsensus] = []
        self.history: list[dict[str, Any]] = []
        self.notes: list[Note] = []
        self.collapse = CollapseWatch(problem)
        self._watched = draw_rows(problem.unlabeled_rows, _WATCHED_ROWS, rng)
        self._batches: dict[int, BatchSource] = {}
        self._teachers: SharedTeachers | None = None
        self._factors: Tensor | None = None
        self._shares = label_shares(problem, folds) if plan.schedule.target == "matched" else None
        self._peer_shares: dict[TrainingAgent, np.ndarray] = {}
        self._moves_judged: dict[TrainingAgent, int] = {}

    @property
    def active(self) -> list[TrainingAgent]:
        """The agents that are not frozen."""
        return [agent for agent in self.agents if not agent.frozen]

    @property
    def coupled(self) -> bool:
        """Whether any agent learns from the consensus."""
        return any(agent.agreement_weight != 0 for agent in self._agents)

    @property
    def snapshots(self) -> list[AgentSnapshot]:
        return [snapshot for agent in self._agents for snapshot in agent.snapshots]

    def draw_batch(self, size: int, *, with_unlabeled: bool = True) -> SharedBatch:
        """Draw rows for ``step``. Agents that share a batch share its consensus too.

        Parameters
        ----------
        size : int
            The number of labelled rows, and of unlabelled ones.
        with_unlabeled : bool
            Without them, a step learns from the labels alone, and needs no trust yet.
        """
        check_integer("size", size, 1)
        if size not in self._batches:
            self._batches[size] = BatchSource(self.problem, self.replicas, size, self._rng)
        rows = self._batches[size].draw(with_unlabeled=with_unlabeled)
        return SharedBatch(rows, self.problem.table.take(rows.rows))

    def target_for(self, agent: TrainingAgent, *, strength: float = 1.0) -> ConsensusTarget:
        """Return the target for an agent's ``refit`` on all rows, by the last ``refit_trust``.

        Refitting one agent does not change the target of the next.

        Parameters
        ----------
        agent : TrainingAgent
        strength : float
            A factor on the agent's agreement weight.
        """
        return self._target(self.require_trust().on_all_rows(agent), agent, strength)

    def step(self, agent: TrainingAgent, batch: SharedBatch, *, strength: float = 1.0) -> float:
        """Move a network once toward a batch's labels and its consensus, and return the loss.

        Parameters
        ----------
        agent : TrainingAgent
            One that ``can_step``.
        batch : what ``draw_batch`` returns
        strength : float
            A factor on the agent's agreement weight.
        """
        target = self.target_on(batch, agent, strength)
        if self._teachers is not None:
            self._teachers.forget_votes()
        return agent.step(batch.table, batch.rows, target)

    def end_step(self, step: int) -> None:
        """Call the schedule's ``callback``, if it has one, with this state and the ``step``."""
        self._has_ended_a_step = True
        if self._callback is not None:
            self._callback(self, step)

    def target_on(
        self, batch: SharedBatch, agent: TrainingAgent, strength: float
    ) -> ConsensusTarget | None:
        if not len(batch.rows.unlabeled):
            return None
        teachers = self.require_trust()
        if not batch.has_votes and len(self.snapshots) != len(self.votes.snapshots):
            raise InputError(
                "An agent has gained a vote, which the consensus does not know yet. Call "
                "state.refit_trust after a refit with keep_earlier, before the next step."
            )
        return self._target(teachers.on_batch(agent, batch), agent, strength)

    def _target(self, proba: Tensor, agent: TrainingAgent, strength: float) -> ConsensusTarget:
        check_number("strength", strength)
        if (weight := strength * agent.agreement_weight) > 0:
            self.collapse.add(proba)
        return ConsensusTarget(proba, weight)

    def require_trust(self) -> SharedTeachers:
        if self._teachers is None:
            raise InputError(
                "There is no consensus yet. Train every agent on the labels, and call "
                "state.refit_trust, before state.target_for or a step with unlabelled rows."
            )
        return self._teachers

    def set_agents(self, agents: list[TrainingAgent]) -> None:
        """Let agents join or leave. There is no consensus until the next ``refit_trust``."""
        for asker, shares in self._peer_shares.items():
            by_peer = dict(zip(self._agents, shares, strict=True))
            kept = np.array([by_peer.get(peer, 0.0) for peer in agents])
            self._peer_shares[asker] = kept / (kept.sum() or 1)
        self._agents, self.agents = agents, list(agents)
        self.votes.snapshots, self._teachers = [], None

    def check_finished(self, schedule: str) -> None:
        """Refuse a run whose trust, and so whose estimate, is not that of its final agents."""
        if not self.consensus_by_replica:
            raise InputError(f"{schedule}.run never called state.refit_trust. End it with that.")
        for agent in self._agents:
            if agent.n_moves != self._moves_judged[agent]:
                raise InputError(
                    f"{schedule}.run changed the agent {agent.name!r} after its last "
                    "state.refit_trust. Call that once more at the end."
                )
        if self._callback is not None and not self._has_ended_a_step:
            raise InputError(
                f"{schedule}.run never called state.end_step, which runs the callback."
            )
        if not self.history:
            self._record(0)

    def refit_trust(self, step: int | None = None, *, warm: bool = False) -> None:
        """Learn how far to trust the agents as they are.

        Parameters
        ----------
        step : int or None
            The number under which the history records the result. None records nothing.
        warm : bool
            Start from the last consensus, if it had the same votes.
        """
        if untrained := [agent.name for agent in self._agents if not agent.snapshots]:
            raise InputError(
                f"The agent {untrained[0]!r} has not been trained. Refit or step every agent "
                "before state.refit_trust."
            )
        warm = warm and len(self.snapshots) == len(self.votes.snapshots)
        self._moves_judged = {agent: agent.n_moves for agent in self._agents}
        self.votes.snapshots, self._teachers = self.snapshots, None
        self.collapse.close_period()
        schedule = self.plan.schedule
        record = TrackRecord(self.votes, self.plan.consensus, schedule.calibrate, self._rng)
        self.consensus_by_replica = fit_trust(record, self.consensus_by_replica if warm else [])
        self._watched_votes = cache(partial(self.votes.on_rows, self._watched))
        is_watched = step is not None and len(self._watched)
        if is_watched and any(agent.learns_from_others for agent in self._agents):
            self._factors = self._class_factors()
        task, factors = self.problem.task, self._factors
        shape = partial(schedule.shaped_target, task, factors=factors, shares=self._shares)
        shared = (self._agents, self.votes, self.consensus_by_replica, shape)
        self._teachers = (
            SharedTeachers(*shared)
            if schedule.peers is None
            else PersonalTeachers(*shared, record, schedule.peers, self._peer_shares)
        )
        if step is not None:
            self._record(step)

    @property
    def is_tempered(self) -> bool:
        wanted = self.plan.schedule.calibrate and self.plan.consensus.is_tempered
        return wanted and bool(self.folds.n_folds) and not self.problem.task.multilabel

    def aligned(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return what the classes' shares are estimated from, if they can be.

        That is the labelled rows' out-of-fold consensus, aligned with the full fit, and the full
        fit's on some unlabelled rows.
        """
        if not self.is_tempered or self.plan.weights.is_given or len(self._watched) < FEWEST_ROWS:
            return None
        watched = self._watched_votes()
        columns, replicas = self.problem.task.probabilities, enumerate(self.consensus_by_replica)
        others = np.stack([columns(own.consensus(watched[:, at])) for at, own in replicas])
        labeled = columns(self.out_of_fold()[1])
        return aligned(labeled, self.folds.replica.cpu().numpy(), others), others[0]

    def _class_factors(self) -> Tensor | None:
        """Return what turns each replica's consensus into one under the classes' true shares.

        A replica estimates them without the labels of its own fold.
        """
        by_replica, problem = [self.plan.weights] * len(self.consensus_by_replica), self.problem
        if not problem.at_random and (scores := self.aligned()) is not None:
            (proba, others), rows = scores, problem.labeled_rows
            truth = problem.task.probabilities(problem.targets[rows])
            units, is_random = problem.units.take(rows).of_row, ~problem.selected[rows]
            for at in range(len(by_replica)):
                seen = is_random & (self.folds.fair & (self.folds.replica != at)).cpu().numpy()
                if seen.sum() >= FEWEST_ROWS:
                    own = None if units is None else units[seen]
                    columns = ColumnEvidence.of(problem, rows[seen], problem.unlabeled_rows)
                    sample = proba[seen], truth[seen], others, seen[seen], own
                    found = ShareEstimate(*sample, columns, problem.has_votes)
                    by_replica[at] = ClassWeights.from_estimate(found)
        if all(one.prior is None for one in by_replica):
            return None
        factors = np.stack([one.factors * np.ones(problem.n_classes) for one in by_replica])
        return problem.table.tensor(factors).float()

    def _record(self, step: int) -> None:
        full, agreement = self.consensus_by_replica[0], [np.nan] * len(self.snapshots)
        if len(self._watched):
            votes = full.calibration.apply(self._watched_votes()[:, 0])
            overlap = self.problem.task.overlap(votes, full.combiner.combine(votes))
            agreement = overlap.mean((1, 2)).tolist()
        owners = [(agent, one.name) for agent in self._agents for one in agent.snapshots]
        for (agent, name), own, share in zip(owners, agreement, full.shares.tolist(), strict=True):
            record = (step, name, agent.loss, own, share, agent.frozen)
            self.history.append(dict(zip(_HISTORY, record, strict=True)))

    def out_of_fold(self) -> tuple[Tensor, Tensor]:
        """Return each labelled row's votes and consensus, by the replica that held it out."""
        votes = self.votes.all_out_of_fold()
        proba = torch.empty_like(votes[0])
        for replica, own in enumerate(self.consensus_by_replica[1:], start=1):
            rows = self.folds.replica == replica
            votes[:, rows] = own.calibration.apply(votes[:, rows])
            proba[rows] = own.combine(votes[:, rows])
        return votes, proba

    def temper(self) -> None:
        """Fit the last step of each replica's consensus, on rows that other replicas held out."""
        folds, problem = self.folds, self.problem
        if not self.is_tempered:
            return
        proba, targets = self.out_of_fold()[1][:, 0], problem.targets[problem.labeled_rows, 0]
        for replica, own in enumerate(self.consensus_by_replica):
            rows = folds.fair & (folds.replica != replica)
            counts = targets[rows | ~folds.fair].sum(0)
            tempering = Tempering.fit(proba[rows], targets[rows], counts)
            self.consensus_by_replica[replica] = replace(own, tempering=tempering)

    def peer_trust(self) -> pd.DataFrame | None:
        """Return the trust by which each agent last learned from its peers, or 0 if it did not."""
        if self.plan.schedule.peers is None:
            return None
        names, nobody = [agent.name for agent in self._agents], np.zeros(len(self._agents))
        shares = [self._peer_shares.get(agent, nobody) for agent in self._agents]
        return pd.DataFrame(shares, pd.Index(names, name="agent"), pd.Index(names, name="peer"))

    def predictor(self, keep_folds: bool = False) -> EnsemblePredictor:
        """Return the full fit. Agents whose folds stand in for a posterior may keep those too."""
        voters = [snapshot.predictor.select([0]) for snapshot in self.snapshots]
        if not (keep_folds and (folds := list(range(1, len(self.replicas))))):
            return EnsemblePredictor(voters, self.consensus_by_replica[0])
        with_folds = [
            one.predictor.select(folds) if draws_by_folds(one.spec.agent) else voter
            for one, voter in zip(self.snapshots, voters, strict=True)
        ]
        return EnsemblePredictor(voters, self.consensus_by_replica[0], with_folds)


def label_shares(problem: Problem, folds: Folds) -> Tensor:
    """Return ``(replicas, labels, classes)``: the shares among each replica's own labels."""
    rows = problem.labeled_rows
    weights = problem.cell_weights(folds.replicas(problem), rows)[0].float()
    # Selected rows are no sample of the others, and count only if there is nothing else.
    weights[:, problem.selected[rows]] *= 1e-6
    counts = torch.einsum("prl,rlc->plc", weights, problem.targets[rows].float())
    counts[..., 0] += counts.sum(-1) == 0
    return counts / counts.sum(-1, keepdim=True)


def _require_vote_memory(specs: list[AgentSpec], problem: Problem) -> None:
    n_votes = sum(1 + (spec.agreement_weight != 0) for spec in specs)
    n_rows, task = len(problem.labeled_rows), problem.task
    copies = _COPIES if problem.n_classes > 2 else _COPIES / 2
    require_memory(
        4 * copies * n_votes * n_rows * problem.targets[0].numel(),
        f"Judging {len(specs)} agents on {n_rows:,} labelled rows with "
        f"{len(task.columns):,} {task.noun}",
        "Use preset='fast', fewer agents, or a single one such as GaussianDiscriminant.",
    )

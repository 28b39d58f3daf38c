"""The schedule under which each agent trains at its own pace on Dask, and its coordinator."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, NoReturn, Self

import numpy as np
import torch
from joblib import cpu_count
from torch import Tensor

from genens.agents.protocol import ConsensusTarget, Predictor
from genens.consensus.base import Vote
from genens.data.problem import derive_seed
from genens.data.table import Table
from genens.errors import InputError
from genens.notes import FitNote
from genens.parallel import Lost, Residents, connect, local_cluster
from genens.progress import track
from genens.stored import stored
from genens.training.agents import AgentSnapshot, TrainingAgent, Votes
from genens.training.pacing import Pace, note_if_too_short, strength_by_step
from genens.training.schedules import Steps
from genens.training.state import Plan, TrainingState
from genens.training.teachers import SharedBatch

# A slow network's turn ends after this long, unless voting would then take much of its time.
_TURN_SECONDS, _TRAINING_PER_VOTING = 0.25, 4
# A stale target holds a network back, so turns are short. They grow by this share of its steps.
_TURN_SHARE, _SHORTEST_TURN = 0.02, 5
# Voting on this many batches costs less than one step.
_BATCHES_PER_STEP = 4
# Up to this many agents that go on training get a process each, even on fewer cores.
_MOST_OWN_PROCESSES = 8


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
        rng, spec = np.random.default_rng(derive_seed(plan.seed, at, 0)), plan.specs[at]
        super().__init__(replace(plan, specs=[]), rng)
        learner = spec.start(plan.problem, self.replicas, derive_seed(plan.seed, at))
        self.set_agents([TrainingAgent(spec, learner)])
        self._steps, self._pace = plan.schedule, Pace(plan.schedule, self)
        self._voting_seconds = 0.0

    def take_turn(self, steps: range, target: ConsensusTarget | None, may_freeze: bool) -> Report:
        """Train for these ``steps``, or for as many as the time allows."""
        (agent,), self._given, agree = self.agents, target, target is not None
        end = time.monotonic() + max(_TURN_SECONDS, _TRAINING_PER_VOTING * self._voting_seconds)
        for step in steps:
            self._pace.move(step, agree, refit=True, may_freeze=may_freeze)
            if not agent.can_step or agent.frozen or time.monotonic() > end:
                break
        fits = self._steps.burn_in != "auto" or agree or self._pace.is_ready(keeps_votes=False)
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
        assert self._given is not None
        return ConsensusTarget(self._given.proba, strength * agent.agreement_weight)

    def target_on(
        self, batch: SharedBatch, agent: TrainingAgent, strength: float
    ) -> ConsensusTarget | None:
        if self._given is None or not len(rows := batch.rows.unlabeled):
            return None
        return ConsensusTarget(self._given.proba[:, rows], strength * agent.agreement_weight)


@dataclass(frozen=True, eq=False)
class _PublishedVotes:
    """Stands in for a distant agent's predictor, on a table that holds row numbers."""

    raw_votes: Tensor

    def predict_raw(self, table: Table) -> Tensor:
        return self.raw_votes[:, table.numeric]

    def select(self, replicas: Sequence[int]) -> "_PublishedVotes":
        return _PublishedVotes(self.raw_votes[list(replicas)])


class _DistantAgent(TrainingAgent):
    """What the coordinator knows of an agent. It has a snapshot once it has voted."""

    def __init__(self, agent: TrainingAgent, position: int) -> None:
        super().__init__(agent.spec, None)
        self.can_step, self.position, self.n_starts = agent.can_step, position, 0
        self.handed_in: Predictor | None = None
        self.forget()

    def forget(self) -> None:
        self.snapshots, self.frozen, self.is_idle, self.fits_its_labels = [], False, False, False
        # A refit counts as the steps up to it. The review is that of the trust it last learned by.
        self.n_steps = self.review = 0
        self.was_taught = False

    def receive(self, report: Report) -> None:
        votes = _PublishedVotes(report.raw_votes)
        self.snapshots = self.snapshots or [AgentSnapshot(self.name, self.spec, False, votes)]
        # The consensus holds on to the snapshot until trust is learned again.
        (snapshot,) = self.snapshots
        snapshot.predictor, snapshot.agreed, snapshot.out_of_fold = votes, report.agreed, None
        self.n_moves, self.loss, self.is_idle = report.n_moves, report.loss, True
        self.frozen, self.fits_its_labels = self.frozen or report.frozen, report.fits_its_labels
        if self.can_step:
            self.n_steps = report.n_moves

    def refit(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"The agent {self.name!r} trains on its worker, and can only be frozen.")

    step = refit


class Coordinator:
    """Gives each agent its next turn as soon as it reports, whatever the others are doing."""

    def __init__(self, state: TrainingState, steps: Steps, residents: Residents) -> None:
        self._state, self._steps, self._residents = state, steps, residents
        self._agents = [_DistantAgent(agent, at) for at, agent in enumerate(state.agents)]
        self._awaits_fit = steps.burn_in == "auto" and state.coupled
        self._burn_in = steps.max_steps if steps.burn_in == "auto" else steps.burn_in
        worth_a_vote = len(state.problem) // (_BATCHES_PER_STEP * steps.batch_size)
        self._shortest_turn = max(
            _SHORTEST_TURN, worth_a_vote, steps.refit_every * (not state.coupled)
        )
        # The fit's own step, which is the networks' mean, and how often trust has been learned.
        self._clock = self._n_reviews = 0

    def run(self) -> None:
        state, real_votes = self._state, self._state.votes
        numbers, table = np.arange(len(state.problem)), state.problem.table
        numbered = replace(state.problem, table=Table(numbers, numbers, table.layout, table.device))
        state.votes = Votes([], numbered, real_votes.folds)
        state.set_agents([])
        # Those that go on training are placed first, and so apart.
        for agent in sorted(self._agents, key=lambda a: (not a.can_step, not a.learns_from_others)):
            self._start(agent)
        exchanges, reached = self._exchanges(), 0.0
        for percent in track("Training the agents", range(100)):
            while reached <= percent / 100:
                reached = next(exchanges, 1.0)
        for agent in self._agents:
            assert agent.handed_in is not None
            agent.snapshots[0].predictor = agent.handed_in
        real_votes.snapshots, state.votes = state.votes.snapshots, real_votes
        state.history = [record for record in state.history if record["step"] < self._clock]
        self._refit_trust(record=True)
        self._note_missing_agreement()

    def _exchanges(self) -> Iterator[float]:
        """Serve the agents until all have handed in, and yield the share of the work done."""
        has_begun, most = False, self._steps.max_steps
        while any(agent.handed_in is None for agent in self._agents):
            answers = self._residents.answers()
            for agent, answer in answers.items():
                self._receive(agent, answer)
            if any(one is Lost or isinstance(one, Report) for one in answers.values()):
                self._review_votes()
            # Workers take seconds to load, in which a quick agent would train all alone.
            has_begun = has_begun or all(agent.is_idle for agent in self._agents)
            for agent in self._agents:
                if agent.is_idle and has_begun:
                    self._occupy(agent)
            done = [one.n_steps / most if one.handed_in is None else 1 for one in self._agents]
            yield min(0.99, sum(done) / len(done))

    def _receive(self, agent: _DistantAgent, answer: Any) -> None:
        if answer is Lost:
            self._start(agent)
        elif answer is None:
            agent.is_idle = True
        elif isinstance(answer, Report):
            agent.receive(answer)
        else:
            agent.handed_in = answer
            self._residents.end(agent)

    def _start(self, agent: _DistantAgent) -> None:
        agent.forget()
        agent.n_starts += 1
        if agent.n_starts > 2:
            self._drop(agent, "it lost its worker twice")
        elif not self._residents.start(agent, AgentOnWorker, agent.position):
            self._drop(agent, "the cluster had no worker for it")
        elif agent.n_starts > 1:
            self._state.notes.append(FitNote.RESTARTED(agent=agent.name))

    def _drop(self, agent: _DistantAgent, reason: str) -> None:
        self._agents.remove(agent)
        if not self._agents:
            raise InputError(
                f"No agent is left to train: the last, {agent.name!r}, was dropped because "
                f"{reason}. See whether the Dask workers are running, and have enough memory."
            )
        restart = FitNote.RESTARTED.code, {"agent": agent.name}
        notes = [note for note in self._state.notes if (note.code, note.values) != restart]
        self._state.notes = [*notes, FitNote.DROPPED(agent=agent.name, reason=reason)]

    @property
    def _all_have_voted(self) -> bool:
        return len(self._state.agents) == len(self._agents)

    @property
    def _networks_are_training(self) -> bool:
        most = self._steps.max_steps
        return any(one.can_step and not one.frozen and one.n_steps < most for one in self._agents)

    @property
    def _only_refits_remain(self) -> bool:
        return self._all_have_voted and not self._networks_are_training

    def _review_votes(self) -> None:
        """Let the consensus take the newest votes, and learn the trust again if that is due."""
        state, every = self._state, self._steps.refit_every
        voters: list[TrainingAgent] = [agent for agent in self._agents if agent.snapshots]
        n_ready = sum(agent.fits_its_labels for agent in self._agents)
        if begins := self._awaits_fit and 2 * n_ready >= len(self._agents):
            self._awaits_fit, self._burn_in = False, 0
        # After a burn-in of unknown length too, trust starts afresh.
        if is_new := begins or voters != state._agents:
            state.set_agents(voters)
        if not voters:
            return
        before, self._clock = self._clock, max(self._clock, self._step_reached())
        if is_new or self._clock // every > before // every or self._only_refits_remain:
            recorded = state.history[-1]["step"] if state.history else -1
            self._refit_trust(self._all_have_voted and self._clock // every > recorded // every)
        state.require_trust().forget_votes()
        state.end_step(self._clock)

    def _step_reached(self) -> int:
        if not self._networks_are_training:
            return max(agent.n_steps for agent in self._agents)
        return int(np.mean([agent.n_steps for agent in self._agents if agent.can_step]))

    def _refit_trust(self, record: bool) -> None:
        history, self._n_reviews = self._state.history, self._n_reviews + 1
        self._state.refit_trust(self._clock if record else None, warm=True)
        if record:
            for entry, agent in zip(history[-len(self._agents) :], self._agents, strict=True):
                entry["moves"] = agent.n_moves

    def _occupy(self, agent: _DistantAgent) -> None:
        """Give an idle agent a turn, or take it in, or let it rest until there is news."""
        most, every = self._steps.max_steps, self._steps.refit_every
        if agent.can_step and not agent.frozen and agent.n_steps < most:
            length = min(every, max(self._shortest_turn, int(agent.n_steps * _TURN_SHARE)))
            agrees = agent.n_steps > self._burn_in
            end = most if agrees else min(most, self._burn_in + 1)
            self._give_turn(agent, range(agent.n_steps, min(agent.n_steps + length, end)), agrees)
        elif not agent.snapshots:
            self._give_turn(agent, range(1), agrees=False)
        elif agent.can_step or agent.frozen:
            self._take_in(agent)
        elif (step := (max(agent.n_steps, self._burn_in) // every + 1) * every) >= most:
            if self._only_refits_remain or not self._awaits_fit:
                self._take_in(agent)
        elif not self._has_teachers:
            if self._all_have_voted:
                self._take_in(agent)
        elif self._only_refits_remain or self._has_news_for(agent):
            if self._all_have_voted:
                agent.n_steps = step
            self._give_turn(agent, range(step, step + 1), agrees=True)

    @property
    def _has_teachers(self) -> bool:
        is_its_own = len(self._agents) == 1 and self._steps.peers is None
        return len(self._state.agents) > 1 or is_its_own

    def _has_news_for(self, agent: _DistantAgent) -> bool:
        """As under ``Steps``, an agent that cannot step is refitted whenever the trust is."""
        is_burning_in = self._networks_are_training and self._clock <= self._burn_in
        return agent.review < self._n_reviews and not is_burning_in

    def _give_turn(self, agent: _DistantAgent, steps: range, agrees: bool) -> None:
        target = None
        if agrees and agent.agreement_weight and self._has_teachers:
            target, agent.was_taught = self._state.target_for(agent), True
        agent.is_idle, agent.review = False, self._n_reviews
        # While some agents have not voted, the target is provisional, and freezes nobody.
        self._residents.call(agent, AgentOnWorker.take_turn, steps, target, self._all_have_voted)

    def _take_in(self, agent: _DistantAgent) -> None:
        agent.is_idle = False
        self._residents.call(agent, AgentOnWorker.hand_in)

    def _note_missing_agreement(self) -> None:
        notes = self._state.notes
        if self._awaits_fit:
            notes.append(FitNote.NEVER_AGREED(steps=self._clock))
        else:
            note_if_too_short(self._steps, self._state, self._burn_in)
        for agent in self._agents:
            was_due = agent.agreement_weight and agent.n_steps > self._burn_in + 1
            if was_due and not agent.was_taught:
                notes.append(FitNote.TRAINED_ALONE(agent=agent.name))


@stored("Asynchronous")
@dataclass(frozen=True)
class Asynchronous(Steps):
    """``Steps`` on Dask, with no agent waiting for another (Platanios, 3.2.2).

    Each agent stays on one worker. Every few steps it publishes its votes on a shared sample of
    rows, and gets the consensus of the newest votes. Timing matters, so a seed does not repeat a
    fit exactly. An agent whose worker is lost starts again once, and is then left out.

    Parameters
    ----------
    scheduler : str, distributed.Client or None
        A Dask scheduler's address, or a client. None starts processes on this machine for the
        fit. A saved model leaves it out.
    max_steps : int
        The most steps of each agent. The fit ends when the slowest has ended.
    max_unlabeled : int or None
        The size of the shared sample; with many labels or folds it is smaller. None takes all rows.
    batch_size, burn_in, strength, refit_every, patience, tol
        As for ``Steps``. Each agent counts its own steps, and the trust goes by their mean.
    keep_earlier : bool or None
        Only False or None: each agent has one vote, under a matched target too.
    folds, calibrate, sharpen, target, peers
        As for ``Rounds``.
    callback : function or None
        Called as ``callback(state, step)`` whenever votes arrive, with the mean step. It may
        freeze ``state.agents``, which are those that have voted, but cannot train them.
    """

    # Each exchange sends an agent's votes on the whole sample, for every fold.
    most_consensus_elements = 2**21

    scheduler: Any = field(default=None, metadata={"saved": False})
    _: KW_ONLY
    max_unlabeled: int | None = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep_earlier:
            raise InputError("Asynchronous keeps no earlier votes. Use Steps for keep_earlier.")
        is_address = isinstance(self.scheduler, str) and self.scheduler.strip()
        if not (self.scheduler is None or is_address or hasattr(self.scheduler, "submit")):
            raise InputError(
                f"scheduler must be a Dask address, a client or None, not {self.scheduler!r}."
            )

    def __deepcopy__(self, memo: Any) -> Self:
        """Let scikit-learn's clones share the client, which cannot be copied."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a client as its address."""
        if self.scheduler is None or isinstance(self.scheduler, str):
            return vars(self)
        return vars(self) | {"scheduler": getattr(self.scheduler.scheduler, "address", None)}

    def run(self, state: TrainingState) -> None:
        # The workers need neither the cluster, nor the user's consensus and functions of the step.
        settings = {one.name: getattr(self, one.name) for one in fields(Steps)}
        settings.update(callback=None, strength=list(enumerate(strength_by_step(self, state))))
        specs = [agent.spec for agent in state.agents]
        plan = replace(state.plan, specs=specs, consensus=Vote(), schedule=Steps(**settings))
        with (
            self._cluster(state) as scheduler,
            connect(scheduler, "The fit was not finished.") as client,
            closing(Residents(client, plan)) as residents,
        ):
            Coordinator(state, plan.schedule, residents).run()

    def _cluster(self, state: TrainingState) -> AbstractContextManager[Any]:
        if self.scheduler is not None:
            return nullcontext(self.scheduler)
        n_lasting = sum(agent.can_step or agent.learns_from_others for agent in state.agents)
        most = max(cpu_count(), min(n_lasting, _MOST_OWN_PROCESSES))
        return local_cluster(min(len(state.agents), most))

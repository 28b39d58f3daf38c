"""Schedules, which drive a fit: who moves when, and when trust is learned again."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from genens.agents.start import kind_of
from genens.consensus.base import Consensus, likeliest
from genens.data.number_task import Number
from genens.data.problem import Folds, Problem, draw_rows
from genens.data.tasks import Task
from genens.errors import Count, InputError, Positive, Share, Whole, check_choice, check_settings
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.evaluation import Trial
from genens.notes import FitNote
from genens.progress import track
from genens.stored import stored
from genens.training.members import AgentSpec
from genens.training.pacing import Pace, Strength, checked_strength, note_if_too_short
from genens.training.state import Plan, TrainingState
from genens.training.teachers import matched

_FEWEST_UNLABELED = 2000
# Under burn_in="auto", the steps between two looks at the training accuracy.
_CHECK_EVERY = 10


@dataclass(frozen=True, kw_only=True)
class Schedule(ABC):
    """The base of the schedules. Your own implements ``run``, and may add settings as a dataclass.

    Parameters
    ----------
    folds, calibrate, sharpen, target, peers, max_unlabeled, callback
        As for ``Rounds``.
    """

    # A round holds every fold's consensus on every row of the sample.
    most_consensus_elements: ClassVar[int] = 2**25

    folds: Whole | Literal["auto"] = "auto"
    calibrate: bool = True
    sharpen: Positive | None = None
    target: Literal["probability", "mode", "matched"] = "probability"
    peers: Count | Literal["all"] | None = None
    max_unlabeled: Count | None = 20_000
    callback: Callable[..., Any] | None = field(
        default=None, compare=False, metadata={"saved": False}
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if self.folds == 1:
            raise InputError("folds must be 0, or at least 2.")
        if self.callback is not None and not callable(self.callback):
            raise InputError(
                f"callback must be a function of state and step, not {self.callback!r}."
            )

    @abstractmethod
    def run(self, state: TrainingState) -> None:
        """Train the agents of ``state``, and call its ``refit_trust`` after the last change.

        A fit runs this twice: again without the unlabelled rows, for ``unlabeled_effect_``.

        Parameters
        ----------
        state : TrainingState
        """

    def fold_count(self, problem: Problem) -> int:
        if self.folds != "auto":
            return self.folds
        if problem.has_plenty_of_labels or problem.time is not None:
            return 3
        # A selected label or a group is worth several random rows, so a fold should lack few.
        return 10 if problem.selected.any() or problem.units.of_row is not None else 5

    def training_rows(self, problem: Problem, rng: np.random.Generator) -> Problem:
        """Return the rows to train on, in their order."""
        labeled = problem.labeled_rows
        if self.max_unlabeled is None:
            return problem
        per_row = (1 + self.fold_count(problem)) * problem.targets[0].numel()
        affordable = self.most_consensus_elements // per_row
        size = min(self.max_unlabeled, max(_FEWEST_UNLABELED, affordable))
        if len(problem) - len(labeled) <= size:
            return problem
        others = np.setdiff1d(problem.unlabeled_rows, labeled, assume_unique=True)
        rows = draw_rows(others, size, rng)
        if (votes := problem.table.blocks.get("votes")) is not None:
            # A few votes on a large table must not be lost to the sample.
            voted = draw_rows(np.flatnonzero(votes.any(1)), size // 2, rng)
            rows = np.union1d(rows[: size - len(voted)], voted)
        return problem.take(np.union1d(labeled, rows))

    def shaped_target(
        self,
        task: Task,
        consensus: Tensor,
        factors: Tensor | None = None,
        shares: Tensor | None = None,
    ) -> Tensor:
        """Return what agents train toward. A matched target needs ``label_shares``.

        ``factors`` of ``(replicas, classes)`` turn the labels' shares into the true ones.
        """
        if isinstance(task, Number):
            return task.as_target(consensus)
        if self.target == "matched":
            assert shares is not None
            shares = shares if factors is None else task.normalized(shares * factors[:, None])
            return matched(consensus, shares)
        power = 1 if self.target == "mode" else self.sharpen or task.sharpening
        if power != 1 or factors is not None:
            offsets = 0 if factors is None else factors[:, None, None].log()
            consensus = torch.softmax(consensus.log().mul_(power).add_(offsets), dim=-1)
        return likeliest(consensus) if self.target == "mode" else consensus


@stored("Rounds")
@dataclass(frozen=True, kw_only=True)
class Rounds(Schedule):
    """Settings for ``schedule="rounds"``: agents fit in full, then refit toward the consensus.

    Agents from before a round keep their vote, so the consensus can refuse a round that hurt.

    Parameters
    ----------
    n_rounds : int
        Rounds of agreement after the first fit.
    folds : int or "auto"
        Folds of the labelled rows, for trust and the estimate. With 0, trust comes from the rows
        that trained the agents, and there is no estimate. "auto" takes 5; with selected rows or
        groups 10; and forward in time, or on a table with thousands of labels, 3.
    calibrate : bool
        Fit a temperature per agent before the consensus.
    sharpen : float or None
        The power to which the consensus is raised, before agents train toward it. None means 2,
        or 1 for multi-label targets, whose rare labels a higher power would erase.
    target : {"probability", "mode", "matched"}
        Train toward the consensus's probabilities, or toward its likeliest class. "matched" moves
        the thresholds of that choice until each class or label has its share among the labels.
    peers : int, "all" or None
        Each agent learns from a consensus of its own: that of this many others, which it trusts
        most. With None, all learn from one shared consensus. Predictions always come from that.
    max_unlabeled : int or None
        Train on a random sample of at most this many unlabelled rows; with hundreds of labels, on
        fewer. All rows are predicted. None takes them all.
    callback : function or None
        Called as ``callback(state, step)`` after each round or step, counted from 0. Freezing all
        of ``state.agents`` ends the training. A saved model leaves it out.
    """

    n_rounds: Whole = 1

    def run(self, state: TrainingState) -> None:
        for agent in track("Training the agents", state.agents):
            agent.refit(None)
        state.refit_trust(0)
        state.end_step(0)
        for number in range(1, 1 + self.n_rounds):
            if not state.active:
                break
            n_exchanges = max(agent.exchanges for agent in state.active)
            for exchange in range(n_exchanges):
                movers = [agent for agent in state.active if exchange < agent.exchanges]
                for agent in track("Bringing the agents to agree", movers):
                    agent.refit(state.target_for(agent), keep_earlier=not exchange)
                state.refit_trust(number if exchange == n_exchanges - 1 else None)
            state.end_step(number)


@stored("Steps")
@dataclass(frozen=True, kw_only=True)
class Steps(Schedule):
    """Settings for ``schedule="steps"``: Algorithm 1 of Platanios, with the paper's defaults.

    Networks take one minibatch step at a time. Other agents are refitted with the consensus.

    Parameters
    ----------
    max_steps : int
        The most steps; training ends sooner once every agent is frozen.
    batch_size : int
        Labelled rows, and unlabelled rows, per step.
    burn_in : int or "auto"
        Agreement starts after this step. With "auto", once half of the agents fit their training
        labels: their balanced accuracy is halfway from chance to 1, or nine tenths of the way if
        their votes are kept, or their loss falls no more.
    keep_earlier : bool or None
        Let each agent, as it is at the end of the burn-in, keep a vote beside "name+agreement".
        None does so for a matched target, whose yes or no wears away an agent's order of the rows.
    strength : function, list of pairs, or None
        A factor on every agreement weight that changes with the step: a function of the step, or
        ``(step, factor)`` points with straight lines between them. No agent is frozen before its
        last change.
    refit_every : int
        Steps between two warm-started refits of the consensus.
    patience : int
        A network is frozen, and goes on voting, once its smoothed loss has not fallen by the share
        ``tol`` for this many steps.
    tol : float
        Another agent is frozen once a refit moves its probabilities by less than this on average.
    folds, calibrate, sharpen, target, peers, max_unlabeled, callback
        As for ``Rounds``.
    """

    max_steps: Count = 2000
    batch_size: Count = 128
    burn_in: Whole | Literal["auto"] = 10
    keep_earlier: bool | None = None
    strength: Strength = None
    refit_every: Count = 100
    patience: Count = 200
    tol: Share = 1e-3
    folds: Whole | Literal["auto"] = 0
    calibrate: bool = False
    sharpen: Positive | None = 1.0
    max_unlabeled: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.keep_earlier, bool | None):
            raise InputError(f"keep_earlier is True, False or None, not {self.keep_earlier!r}.")
        object.__setattr__(self, "strength", checked_strength(self.strength))

    def run(self, state: TrainingState) -> None:
        pace = Pace(self, state)
        keeps_votes = self.target == "matched" if self.keep_earlier is None else self.keep_earlier
        burn_in = self.max_steps if self.burn_in == "auto" else self.burn_in
        for step in track("Training the agents", range(self.max_steps)):
            agree, review = step > burn_in, step % self.refit_every == 0
            pace.move(step, agree, refit=review and (agree or not step))
            is_due = self.burn_in == "auto" and not agree and step % _CHECK_EVERY == 0
            if is_due and state.coupled and pace.is_ready(keeps_votes):
                # The first targets must come from trust in the agents as they are now.
                burn_in, review = step, True
            if keeps_votes and step == burn_in:
                for agent in [one for one in state.agents if one.learns_from_others]:
                    agent.keep_vote()
                    review = True
            if review:
                state.refit_trust(step, warm=step != burn_in or self.burn_in != "auto")
            state.end_step(step)
            if not state.active:
                break
        if not review:
            state.refit_trust(step, warm=True)
        if self.burn_in == "auto" and state.coupled and not agree:
            state.notes.append(FitNote.NEVER_AGREED(steps=step + 1))
        else:
            note_if_too_short(self, state, burn_in)


def as_schedule(choice: Any) -> Schedule:
    if isinstance(choice, Schedule):
        return choice
    if isinstance(choice, type) and issubclass(choice, Schedule):
        raise InputError(f"schedule must be an object, not a class: write {choice.__name__}().")
    if hasattr(choice, "run"):
        raise InputError("A schedule of your own must derive from genens.Schedule.")
    check_choice("schedule", choice, ("rounds", "steps"))
    return Rounds() if choice == "rounds" else Steps()


def with_schedule_settings(params: dict[str, Any], current: Any) -> dict[str, Any]:
    """Turn any ``schedule__setting`` of ``set_params`` into a new ``schedule``."""
    others = {key: value for key, value in params.items() if not key.startswith("schedule__")}
    own = {key.removeprefix("schedule__"): params[key] for key in params.keys() - others}
    if not own:
        return params
    schedule = as_schedule(params.get("schedule", current))
    for name in own:
        check_choice("A schedule's setting", name, tuple(one.name for one in fields(schedule)))
    return others | {"schedule": replace(schedule, **own)}


def train(
    specs: list[AgentSpec],
    consensus: Consensus,
    schedule: Schedule,
    problem: Problem,
    seed: int,
    weights: ClassWeights,
) -> tuple[TrainingState, Trial]:
    """Train the agents and their folds. The trial can train them again without unlabelled rows."""
    if schedule.peers is not None and len(specs) < 2:
        raise InputError(
            "With peers, an agent learns from the others alone, but there is only one agent. "
            "List more agents, or set peers=None."
        )
    rng = np.random.default_rng(seed)
    folds = Folds.draw(problem, schedule.fold_count(problem), rng)

    def run(rows: Problem, first: TrainingState | None = None) -> TrainingState:
        plan = Plan(specs, rows, folds, consensus, schedule, seed, weights)
        state = TrainingState(plan, rng, first)
        schedule.run(state)
        state.check_finished(type(schedule).__name__)
        state.temper()
        return state

    def without_unlabeled() -> Tensor:
        for _ in track("Fitting without the unlabelled rows", range(1)):
            supervised = run(problem.take(problem.labeled_rows), first=state)
        return supervised.out_of_fold()[1]

    state = run(schedule.training_rows(problem, rng))
    votes, names = state.snapshots, [one.name for one in state.snapshots]
    rows = [(one.spec.name, kind_of(one.spec.agent), one.spec.reads, one.agreed) for one in votes]
    voters = pd.DataFrame(rows, names, ["agent", "kind", "view", "agreed"])
    return state, Trial(
        voters.assign(trust=state.consensus_by_replica[0].shares.tolist()),
        {spec.name: spec.agent for spec in specs},
        folds.fair.cpu().numpy(),
        state.out_of_fold() if folds.n_folds else None,
        without_unlabeled,
        folds.splits_units,
        (*state.notes, *state.collapse.notes(), *state.votes.notes()),
        folds.period,
        state.is_tempered,
        None if (scores := state.aligned()) is None else scores[0],
    )

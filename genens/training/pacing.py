"""When agents that take steps begin to agree, how strongly, and when they stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from genens.data.number_task import Number
from genens.errors import InputError, check_number
from genens.notes import FitNote
from genens.training.agents import TrainingAgent
from genens.training.state import TrainingState

Strength = Callable[[int], float] | Sequence[Sequence[float]] | None

# A network's loss is smoothed over about this many steps.
_SMOOTHING_STEPS = 50
_MOST_CHECKED_ROWS = 1000
# The paper's level of training accuracy, and a higher one for votes that will be kept.
_FITTED, _FITTED_IF_KEPT = 0.5, 0.9


@dataclass
class _Plateau:
    """A network's smoothed loss, and for how many steps it has not fallen by the share ``tol``."""

    agreed: bool = False
    loss: float = 0.0
    best: float = math.inf
    steps: int = 0
    length: int = 0

    def add(self, loss: float, tol: float, is_comparable: bool) -> None:
        self.steps, self.length = self.steps + 1, self.length + 1
        self.loss += (loss - self.loss) / min(self.steps, _SMOOTHING_STEPS)
        if not is_comparable or self.loss < self.best * (1 - tol):
            self.best, self.length = self.loss, 0


class Pace:
    """Moves the agents of a fit as its ``Steps`` say, and freezes those that have settled."""

    def __init__(self, steps: Any, state: TrainingState) -> None:
        self._steps, self._state, self._strengths = steps, state, strength_by_step(steps, state)
        self._plateaus = {agent: _Plateau() for agent in state.agents if agent.can_step}

    def move(self, step: int, agree: bool, refit: bool, may_freeze: bool = True) -> None:
        """Let each network take this step, and with ``refit``, refit the other agents."""
        last = len(self._strengths) - 1
        strength, is_steady = agree * self._strengths[min(step, last)], may_freeze and step >= last
        self._step_networks(strength, agree, is_steady)
        for agent in [one for one in self._state.active if refit and not one.can_step]:
            has_settled = self._refit(agent, strength)
            agent.frozen |= agree and is_steady and has_settled

    def _step_networks(self, strength: float, agree: bool, is_steady: bool) -> None:
        steps, state, plateaus = self._steps, self._state, self._plateaus
        if not (networks := [agent for agent in plateaus if not agent.frozen]):
            return
        batch = state.draw_batch(steps.batch_size, with_unlabeled=bool(strength) and state.coupled)
        for agent in networks:
            loss = state.step(agent, batch, strength=strength)
            if agent.snapshots[-1].agreed and not plateaus[agent].agreed:
                # The loss has a second term from here on, and cannot be compared with its past.
                plateaus[agent] = _Plateau(agreed=True)
            plateaus[agent].add(loss, steps.tol, is_comparable=is_steady or not agree)
            agent.loss = plateaus[agent].loss
            agent.frozen = (agree or not state.coupled) and plateaus[agent].length >= steps.patience

    def _refit(self, agent: TrainingAgent, strength: float) -> bool:
        """Refit an agent, and return whether another refit would hardly change it."""
        if not strength:
            agent.refit(None)
            return True
        state, from_raw = self._state, self._state.problem.task.from_raw
        before = from_raw(state.votes.out_of_fold(agent.snapshots[-1]))
        agent.refit(state.target_for(agent, strength=strength))
        change = from_raw(state.votes.out_of_fold(agent.snapshots[-1])) - before
        return bool(change.abs().mean() < self._steps.tol)

    def is_ready(self, keeps_votes: bool) -> bool:
        """Whether half of the agents fit their labels, or will not fit them any better."""
        ready = [
            agent not in self._plateaus
            or self._plateaus[agent].length >= self._steps.patience
            or _fits_its_labels(self._state, agent, _FITTED_IF_KEPT if keeps_votes else _FITTED)
            for agent in self._state.agents
        ]
        return 2 * sum(ready) >= len(ready)


def note_if_too_short(steps: Any, state: TrainingState, burn_in: int) -> None:
    """Name the agents whose first turn to agree would come after the last step."""
    first_refit = (burn_in // steps.refit_every + 1) * steps.refit_every
    agreeing = (agent for agent in state.agents if agent.agreement_weight)
    firsts = {agent.name: burn_in + 1 if agent.can_step else first_refit for agent in agreeing}
    if late := {name: step for name, step in firsts.items() if step >= steps.max_steps}:
        agents = ", ".join(map(repr, late))
        state.notes.append(FitNote.ENDED_TOO_SOON(agents=agents, steps=max(late.values())))


def _fits_its_labels(state: TrainingState, agent: TrainingAgent, level: float) -> bool:
    """Whether an agent's balanced accuracy, or R², on its labels is this far from chance to 1."""
    rows = state.problem.labeled_rows
    seen = state.problem.take(rows[:: -(-len(rows) // _MOST_CHECKED_ROWS)])
    raw = agent.snapshots[-1].predictor.predict_raw(seen.table)[0]
    if isinstance(seen.task, Number):
        numbers = seen.targets[:, 0, 0]
        error = (raw[:, 0, 0] - numbers).square().mean()
        return bool(error < (1 - level) * numbers.var(correction=0))
    return above_chance(raw, seen.targets) > level


def above_chance(raw: Tensor, targets: Tensor) -> float:
    """Return the mean recall of the classes, scaled so that a constant answer has 0 and truth 1.

    Plain accuracy would not do: on rare labels, "no" on every row is nearly always right.
    """
    decided = raw.argmax(-1, keepdim=True)
    counts = targets.sum(0)
    recalls = (targets * targets.gather(-1, decided)).sum(0).div(counts.clamp_min(1)).sum(-1)
    n_classes = (counts > 0).sum(-1)
    scaled = ((recalls - 1) / (n_classes - 1))[n_classes > 1]
    return float(scaled.mean()) if len(scaled) else 1.0


def checked_strength(strength: Any) -> Strength:
    """Return a function or None as it is, and points as a tuple of pairs."""
    if strength is None or callable(strength):
        return strength
    try:
        points = tuple((step, factor) for step, factor in strength)
    except (TypeError, ValueError):
        points = ()
    if not points:
        raise InputError(
            "strength must be a function of the step, or (step, factor) pairs such as "
            f"[(0, 0), (500, 1)], not {strength!r}. For a constant, set agreement_weight."
        )
    for step, factor in points:
        check_number("Each step in strength", step)
        check_number("Each factor in strength", factor)
    if any(later[0] <= earlier[0] for earlier, later in pairwise(points)):
        raise InputError(f"The steps in strength must rise, but it is {strength!r}.")
    return points


def strength_by_step(steps: Any, state: TrainingState) -> list[float]:
    """Return the factor at each step up to its last change; it stays at the last of these."""
    if (strength := steps.strength) is None or not state.coupled:
        return [1.0]
    if callable(strength):
        factors = [strength(step) for step in range(steps.max_steps)]
        for step, factor in enumerate(factors):
            check_number(f"strength({step})", factor)
    else:
        at, values = zip(*strength, strict=True)
        factors = np.interp(range(min(steps.max_steps, int(at[-1]) + 2)), at, values).tolist()
    while len(factors) > 1 and factors[-1] == factors[-2]:
        factors.pop()
    return factors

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
from genens.training.agents import TrainingAgent
from genens.training.state import TrainingState

Strength = Callable[[int], float] | Sequence[Sequence[float]] | None

# A network's loss is smoothed over about this many steps.
_SMOOTHING_STEPS = 50
_MOST_CHECKED_ROWS = 1000


@dataclass
class Plateau:
    """A network's smoothed loss, and the step at which it last fell by the share ``tol``."""

    tol: float
    agreed: bool = False
    loss: float = 0.0
    best: float = math.inf
    steps: int = 0
    best_step: int = 0

    @property
    def length(self) -> int:
        return self.steps - self.best_step

    def add(self, loss: float, is_comparable: bool = True) -> tuple[float, int]:
        """Return the smoothed loss, and the steps since it last fell or changed its meaning."""
        self.steps += 1
        self.loss += (loss - self.loss) / min(self.steps, _SMOOTHING_STEPS)
        if not is_comparable or self.loss < self.best * (1 - self.tol):
            self.best, self.best_step = self.loss, self.steps
        return self.loss, self.length


def fits_its_labels(state: TrainingState, agent: TrainingAgent, level: float) -> bool:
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


def strength_by_step(strength: Strength, max_steps: int) -> list[float]:
    """Return the factor at each step up to its last change; it stays at the last of these."""
    if strength is None:
        return [1.0]
    if callable(strength):
        factors = [strength(step) for step in range(max_steps)]
        for step, factor in enumerate(factors):
            check_number(f"strength({step})", factor)
    else:
        steps, values = zip(*strength, strict=True)
        factors = np.interp(range(min(max_steps, int(steps[-1]) + 2)), steps, values).tolist()
    while len(factors) > 1 and factors[-1] == factors[-2]:
        factors.pop()
    return factors

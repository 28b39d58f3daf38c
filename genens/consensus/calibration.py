"""Temperature scaling of all agents at once, so that their probabilities can be compared."""

from dataclasses import dataclass

import torch
from torch import Tensor

from genens.consensus.base import labeled_rows
from genens.stored import stored

# The penalty SLOPE_PRIOR * (slope - log slope) is least at 1, and keeps the slope of a perfect
# agent finite and that of a useless one positive.
SLOPE_PRIOR = 0.2
OFFSET_PRECISION = 1.0

_MAX_STEPS = 100
_LONGEST_STEP = 2.0
_LEAST_GAIN = 1e-9
# Classes this far below the likeliest add nothing to a sum, and underflow is slow.
_LEAST_LOGIT = -60.0


@stored("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Each agent's log probabilities times its slope, plus an offset on a label's last class."""

    slope: Tensor  # (agents,): the inverse temperature
    offset: Tensor  # (agents, labels), or (agents, 1) of zeros

    @classmethod
    def identity(cls, n_agents: int, like: Tensor) -> "Calibration":
        return cls(like.new_ones(n_agents), like.new_zeros(n_agents, 1))

    @classmethod
    def fit(cls, log_votes: Tensor, targets: Tensor) -> "Calibration":
        """Minimise each agent's penalised log loss on the known cells of ``targets``.

        ``log_votes`` is finite, ``(agents, rows, labels, classes)``. A single label has no offset.
        """
        log_votes, targets = labeled_rows(log_votes, targets)
        if not len(targets):
            return cls.identity(len(log_votes), log_votes)
        point = _minimise(_Objective(log_votes, targets))
        return cls(point[:, 0].exp().to(log_votes), point[:, 1:].to(log_votes).contiguous())

    def apply(self, log_votes: Tensor) -> Tensor:
        """Return calibrated probabilities in the shape, dtype and device of ``log_votes``."""
        if log_votes.shape[-1] == 2:
            # A softmax over so short an axis is several times slower.
            odds = (log_votes[..., 1] - log_votes[..., 0]).mul_(
                self.slope.to(log_votes)[:, None, None]
            )
            odds += self.offset.to(log_votes)[:, None]
            return torch.stack([(-odds).sigmoid_(), odds.sigmoid_()], dim=-1)
        logits = log_votes * self.slope.to(log_votes)[:, None, None, None]
        return logits.softmax(-1)


class _Objective:
    """The penalised log loss at points ``(agents, 1 + labels)``: log slope, then offsets."""

    def __init__(self, log_votes: Tensor, targets: Tensor) -> None:
        # Classes go before rows and labels because sums over a short last axis are slow.
        logits = log_votes.permute(0, 3, 1, 2).contiguous().double()
        targets = targets.permute(2, 0, 1).to(logits)
        self.logits = logits - logits.amax(1, keepdim=True)
        self.known = targets.sum(0)
        self.positives = targets[-1].sum(0)
        self.has_offsets = targets.shape[2] > 1
        # How far the true class lies below the agent's first choice.
        shortfall = -(self.logits * targets).sum(1).flatten(1)
        self.shortfall = shortfall.sum(1)
        self.n_errors = shortfall.sign().sum(1)

    def start(self) -> Tensor:
        """Scale a typical error to one nat, which is close whatever the scale of the logits."""
        point = self.logits.new_zeros(len(self.logits), 1 + len(self.positives))
        point[:, 0] = ((self.n_errors + 1) / (self.shortfall + 1)).log()
        return point

    def newton(self, point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each agent's loss, its Newton step, and the fall in loss that the step promises.

        The loss is convex in the slope, so the curvature is taken there and stays positive; the
        step is applied to its logarithm, so the slope stays positive too.
        """
        log_slope, offset = point[:, 0], point[:, 1:]
        slope = log_slope.exp()
        logits = (self.logits * slope[:, None, None, None]).clamp_(min=_LEAST_LOGIT)
        odds = logits.exp()
        if self.has_offsets:
            odds[:, -1] *= offset.exp()[:, None]
        total = odds.sum(1)
        last = odds[:, -1] / total
        mean = odds.mul_(logits).sum(1) / total
        variance = odds.mul_(logits).sum(1) / total - mean.square()

        linear = slope * (self.shortfall + SLOPE_PRIOR)
        loss = self._sum(total.log()) + linear - SLOPE_PRIOR * log_slope
        gradient = self._sum(mean) + linear - SLOPE_PRIOR
        curvature = self._sum(variance) + SLOPE_PRIOR
        step = torch.zeros_like(point)
        if not self.has_offsets:
            step[:, 0] = -gradient / curvature
            return loss, step, -gradient * step[:, 0]

        loss += (offset * (OFFSET_PRECISION / 2 * offset - self.positives)).sum(1)
        expected = last * self.known
        offset_gradient = expected.sum(1) - self.positives + OFFSET_PRECISION * offset
        offset_curvature = (expected * (1 - last)).sum(1) + OFFSET_PRECISION
        coupling = (expected * (logits[:, -1] - mean)).sum(1)
        # Offsets meet only through the slope, so they are eliminated one by one.
        ratio = coupling / offset_curvature
        step[:, 0] = ((ratio * offset_gradient).sum(1) - gradient) / (
            curvature - (ratio * coupling).sum(1)
        )
        step[:, 1:] = -offset_gradient / offset_curvature - ratio * step[:, :1]
        return loss, step, -gradient * step[:, 0] - (offset_gradient * step[:, 1:]).sum(1)

    def _sum(self, cells: Tensor) -> Tensor:
        return cells.flatten(1) @ self.known.flatten()


def _minimise(objective: _Objective) -> Tensor:
    """Newton's method, in which an agent whose step gains too little retries with half of it."""
    point = objective.start()
    loss, step, promised = objective.newton(point)
    damping = torch.ones_like(loss)
    for _ in range(_MAX_STEPS):
        if (damping * promised < _LEAST_GAIN * (1 + loss)).all():
            break
        size = damping * (_LONGEST_STEP / step.abs().amax(1)).clamp(max=1)
        trial = point + size[:, None] * step
        trial_loss, trial_step, trial_promised = objective.newton(trial)
        better = trial_loss <= loss - 0.1 * size * promised
        point = torch.where(better[:, None], trial, point)
        step = torch.where(better[:, None], trial_step, step)
        loss = torch.where(better, trial_loss, loss)
        promised = torch.where(better, trial_promised, promised)
        damping = torch.where(better, 1.0, damping / 2)
    return point

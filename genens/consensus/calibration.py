"""Temperature scaling: of each agent, so that votes are comparable, and then of the consensus."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor
from torch.nn import functional

from genens.data.tasks import Task
from genens.data.votes import labeled_rows
from genens.stored import stored_dataclass

# The penalty SLOPE_PRIOR * (slope - log slope) is least at 1, and keeps the slope of a perfect
# agent finite and that of a useless one positive.
SLOPE_PRIOR = 0.2
OFFSET_PRECISION = 1.0

_MAX_STEPS = 100
_LONGEST_STEP = 2.0
# Classes this far below the likeliest add nothing to a sum, and underflow is slow.
_LEAST_LOGIT = -60.0
# Tempering's penalties on the squares of its log slope and its pull: few labels move neither.
_SLOPE_PRECISION = 10.0
_PULL_PRECISION = 3.0


@stored_dataclass("calibration")
class Calibration:
    """Each agent's log probabilities times its slope, plus an offset on a label's last class."""

    slope: Tensor  # (agents,): the inverse temperature
    offset: Tensor  # (agents, labels), or (agents, 1) of zeros

    task: ClassVar[type[Task]] = Task  # type: ignore[type-abstract]  # for its static methods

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
        objective = _OneLabel if targets.shape[1] == 1 else _ManyLabels
        point = _minimise(objective(log_votes, targets))
        return cls(point[:, 0].exp().to(log_votes), point[:, 1:].to(log_votes).contiguous())

    def select(self, agents: Tensor | list[int]) -> Self:
        return replace(self, slope=self.slope[agents], offset=self.offset[agents])

    def apply(self, log_votes: Tensor) -> Tensor:
        """Return calibrated probabilities in the shape, dtype and device of ``log_votes``."""
        if log_votes.shape[-1] == 2:
            # A softmax over so short an axis is several times slower.
            odds = log_votes[..., 1] - log_votes[..., 0]
            odds *= self.slope.to(log_votes)[:, None, None]
            odds += self.offset.to(log_votes)[:, None]
            return torch.stack([(-odds).sigmoid_(), odds.sigmoid_()], dim=-1)
        # So it is in float64 over dozens of classes, and powers of 2 are faster than those of e.
        odds = log_votes - log_votes.amax(-1, keepdim=True)
        odds.mul_(self.slope.to(log_votes)[:, None, None, None] / np.log(2)).exp2_()
        return odds.div_(odds.sum(-1, keepdim=True))


def _start(shortfall: Tensor, n_labels: int) -> Tensor:
    """Scale a typical error to one nat, which is close whatever the scale of the logits.

    ``shortfall`` is ``(agents, cells)``: how far the truth lies below the agent's first choice.
    """
    slope = ((shortfall > 0).sum(1) + 1) / (shortfall.sum(1).double() + 1)
    return functional.pad(slope.log()[:, None], (0, n_labels))


class _OneLabel:
    least_gain = 1e-9

    def __init__(self, log_votes: Tensor, targets: Tensor) -> None:
        # Classes go before rows because sums over a short last axis are slow.
        logits = log_votes[:, :, 0].mT.contiguous().double()
        self._logits = logits - logits.amax(1, keepdim=True)
        shortfall = -(self._logits * targets[:, 0].T).sum(1)
        self._shortfall, self.start = shortfall.sum(1), _start(shortfall, 1)

    def newton(self, point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_slope = point[:, 0]
        logits = (self._logits * log_slope.exp()[:, None, None]).clamp_(min=_LEAST_LOGIT)
        odds = logits.exp()
        total = odds.sum(1)
        mean = odds.mul_(logits).sum(1) / total
        variance = odds.mul_(logits).sum(1) / total - mean.square()
        linear = log_slope.exp() * (self._shortfall + SLOPE_PRIOR)
        loss = total.log().sum(1) + linear - SLOPE_PRIOR * log_slope
        gradient = mean.sum(1) + linear - SLOPE_PRIOR
        step = -gradient / (variance.sum(1) + SLOPE_PRIOR)
        return loss, functional.pad(step[:, None], (0, 1)), -gradient * step


class _ManyLabels:
    """Cells stay in the votes' precision; sums over labels are in float64."""

    def __init__(self, log_votes: Tensor, targets: Tensor) -> None:
        # A cell's margin is the log odds of its true class, so its loss is softplus(-margin).
        self._sign = (targets[..., 1] - targets[..., 0]).to(log_votes)
        self._known = self._sign.abs()
        self._margins = (log_votes[..., 1] - log_votes[..., 0]).mul_(self._sign)
        self.start = _start((-self._margins).clamp_min_(0).flatten(1), targets.shape[1])
        self.least_gain = 1e-9 if log_votes.dtype == torch.float64 else 1e-6

    def _sums(self, margins: Tensor, point: Tensor) -> Tensor:
        """Return one agent's sums over rows, by label, of the loss and of its derivatives."""
        scaled = margins * point[0].exp()
        margin = torch.addcmul(scaled, self._sign, point[1:]).clamp_(max=-_LEAST_LOGIT / 2)
        miss = (-margin).sigmoid_().mul_(self._known)
        spread = (1 - miss).mul_(miss)
        weighted = spread * scaled
        loss = functional.logsigmoid(margin).mul_(self._known).neg_()
        of_slope = (miss * scaled, weighted * scaled)
        of_offset = (miss * self._sign, spread, weighted * self._sign)
        return torch.stack([term.sum(0) for term in (loss, *of_slope, *of_offset)])

    def newton(self, point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_slope, offset = point[:, 0], point[:, 1:]
        pairs = zip(self._margins, point.to(self._margins), strict=True)
        sums = torch.stack([self._sums(*pair) for pair in pairs], dim=1).double()
        losses, pull, bend, offset_pull, offset_bend, coupling = sums
        loss = (losses + OFFSET_PRECISION / 2 * offset.square()).sum(1)
        loss += SLOPE_PRIOR * (log_slope.exp() - log_slope)
        gradient = SLOPE_PRIOR * log_slope.expm1() - pull.sum(1)
        offset_gradient = OFFSET_PRECISION * offset - offset_pull
        offset_curvature = offset_bend + OFFSET_PRECISION
        # Offsets meet only through the slope, so they are eliminated one by one.
        ratio = coupling / offset_curvature
        curvature = (bend - ratio * coupling).sum(1) + SLOPE_PRIOR
        step = ((ratio * offset_gradient).sum(1) - gradient) / curvature
        offset_step = -offset_gradient / offset_curvature - ratio * step[:, None]
        promised = -gradient * step - (offset_gradient * offset_step).sum(1)
        return loss, torch.cat([step[:, None], offset_step], dim=1), promised


def _minimise(objective: _OneLabel | _ManyLabels) -> Tensor:
    """Newton's method, in which an agent whose step gains too little retries with half of it.

    A point is ``(agents, 1 + labels)``: the log slope, then the offsets. ``objective.newton`` gives
    each agent's penalised log loss there, its step, and the fall in loss that the step promises.
    The loss is convex in the slope, so the curvature is taken there and stays positive; the step is
    applied to its logarithm, so the slope stays positive too.
    """
    point = objective.start
    loss, step, promised = objective.newton(point)
    damping = torch.ones_like(loss)
    for _ in range(_MAX_STEPS):
        if (damping * promised < objective.least_gain * (1 + loss)).all():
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


@stored_dataclass("tempering")
class Tempering:
    """``softmax(slope · log p + offset)``, with an offset for each class.

    A mean of calibrated votes is too cautious, and a temperature pulls a weak vote toward equal
    shares, not toward those of the classes. One slope and one pull, for all classes, undo both.
    """

    slope: float
    offset: Tensor

    @classmethod
    def fit(cls, proba: Tensor, targets: Tensor, counts: Tensor) -> "Tempering":
        """Minimise the log loss of ``(rows, classes)`` that the consensus was not fitted on.

        ``counts`` has the labels of each class, also those without an out-of-fold prediction.
        """
        truth = targets.double().cpu().numpy()
        log_shares = np.log(_shares(counts.double().cpu().numpy()))
        evidence = np.log(proba.double().cpu().numpy().clip(1e-9)) - log_shares

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            slope, pull = np.exp(point[0]), point[1]
            fitted = log_softmax(slope * evidence + (1 + pull) * log_shares, axis=1)
            residual, penalty = np.exp(fitted) - truth, point * [_SLOPE_PRECISION, _PULL_PRECISION]
            gradient = [slope * (residual * evidence).sum(), (residual * log_shares).sum()]
            return penalty @ point - (fitted * truth).sum(), 2 * penalty + gradient

        found = minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B", bounds=[(-3, 3)] * 2)
        log_slope, pull = found.x
        slope = float(np.exp(log_slope))
        return cls(slope, torch.from_numpy((1 + pull - slope) * log_shares).to(proba.device))

    def apply(self, proba: Tensor) -> Tensor:
        return (self.slope * proba.log() + self.offset.to(proba)).softmax(-1)


def _shares(counts: np.ndarray) -> np.ndarray:
    """Return the shares, drawn toward equal ones as far as chance explains their spread.

    This is James and Stein's rule. Without it, two labels a class would favour the lucky classes.
    """
    shares, equal = (counts + 0.5) / (counts + 0.5).sum(), 1 / len(counts)
    seen = counts / counts.sum()
    chance, spread = (1 - seen @ seen) / max(counts.sum() - 1, 1), np.square(seen - equal).sum()
    return shares + (equal - shares) * (chance / spread if spread > chance else 1)

"""The vote whose weights are learned from labels, and the form of both votes for a number."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from torch import Tensor

from genens.consensus.base import Combiner, Consensus, WeightedMean
from genens.consensus.calibration import Calibration
from genens.data.number_task import LEAST_VARIANCE, Number, piled_bounds
from genens.data.tasks import Task
from genens.data.votes import labeled_rows
from genens.errors import check_number
from genens.stored import stored

_MAX_STEPS = 100
_MAX_HALVINGS = 40
# A cell where every agent rules out the truth then counts for none of them.
_LEAST_LIKELIHOOD = 1e-100
_EASY_BARRIER = 0.25
_LEAST_BARRIER_PER_CELL = 1e-10
# This share of a calibrated variance follows the agent's own; the rest is the same on every row.
_OWN_SHARE = 0.7
# Means stay this far inside a bound, so that rounding in the user's units cannot cross it.
_INSIDE = 1e-6


@stored("trainable-vote")
class TrainableVote(Consensus):
    """A weighted mean of the agents' probabilities, with weights learned from labels.

    The weights lie on the simplex and are shared by all labels. They minimise the summed log loss
    minus ``(concentration - 1) * sum(log(weights))``. Without labels they are equal. Fit on
    predictions for rows that the agents did not train on, or overfitted agents get the trust.

    Parameters
    ----------
    concentration : float, default=1.3
        Of the Dirichlet prior on the weights, at least 1. Larger values pull them together, and
        1 means no prior.

    Attributes
    ----------
    trust_ : ndarray of shape (agents,)
        The weights.
    classes_ : ndarray of shape (classes,)
        What ``predict`` returns for each column.
    """

    is_tempered = discounts_duplicates = True

    def __init__(self, concentration: float = 1.3) -> None:
        self.concentration = concentration

    def check_settings(self) -> None:
        check_number("concentration", self.concentration, low=1)

    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        votes, targets = labeled_rows(votes, targets)
        if not len(targets):
            return WeightedMean.uniform(votes)
        rows, labels, classes = targets.nonzero(as_tuple=True)
        likelihood = votes[:, rows, labels, classes].double().clamp_(min=_LEAST_LIKELIHOOD)
        # A target above or below 1 makes its cell count for more or less.
        counts = targets[rows, labels, classes].double()
        weights = WeightedMean.uniform(likelihood).trust
        if start is not None and start.trust.shape == weights.shape:
            # Newton's method needs a start inside the simplex.
            weights = weights.lerp(start.trust.to(weights), 0.99)
        # The prior is a log barrier, so a weak or absent one is reached by lowering it in stages.
        goal = max(self.concentration - 1, _LEAST_BARRIER_PER_CELL * len(rows))
        barrier = max(goal, _EASY_BARRIER)
        weights = _minimise(likelihood, counts, barrier, weights)
        while barrier > goal:
            barrier = max(goal, barrier / 10)
            weights = _minimise(likelihood, counts, barrier, weights)
        return WeightedMean(weights.to(votes))


def _minimise(likelihood: Tensor, counts: Tensor, barrier: float, weights: Tensor) -> Tensor:
    """Minimise ``-Σ counts · log(weights @ likelihood) - barrier Σ log(weights)`` on the simplex.

    ``likelihood`` is ``(agents, cells)``. The term ``mass * Σ weights`` stands in for the
    constraint: with it, the free minimum sums to 1. Newton steps are relative to each weight.
    """
    mass = float(counts.sum()) + barrier * len(weights)
    for _ in range(_MAX_STEPS):
        shares = weights[:, None] * likelihood
        shares /= shares.sum(0)
        counted = shares * counts
        downhill = counted.sum(1) + barrier - mass * weights
        hessian = counted @ shares.T
        hessian.diagonal().add_(barrier)
        step = torch.linalg.solve(hessian, downhill)
        promised = float(downhill @ step)
        if promised < 1e-12 * barrier:
            break
        cell_step, mass_step = step @ shares, mass * (step @ weights)
        size = 0.9 / max(0.9, -float(step.min()))
        for _ in range(_MAX_HALVINGS):
            gain = ((size * cell_step).log1p() * counts).sum()
            gain += barrier * (size * step).log1p().sum()
            if gain - size * mass_step >= 0.1 * size * promised:
                break
            size /= 2
        else:
            break  # What is left to gain is below rounding error.
        weights = weights * (1 + size * step)
    return weights / weights.sum()


@stored("variance-calibration")
@dataclass(frozen=True, eq=False)
class VarianceCalibration(Calibration):
    """Each agent's variances times its ``slope``, plus its ``offset``. Both are ``(agents,)``.

    Its means are kept within the ``bounds``.
    """

    bounds: tuple[float, float] = (-np.inf, np.inf)

    task: ClassVar[type[Task]] = Number

    @classmethod
    def identity(cls, n_agents: int, like: Tensor) -> "VarianceCalibration":
        return cls(like.new_ones(n_agents), like.new_zeros(n_agents))

    @classmethod
    def fit(cls, votes: Tensor, targets: Tensor) -> "VarianceCalibration":
        """Make each agent's mean variance equal to its mean squared error."""
        low, high = piled_bounds(targets[:, 0, 0].cpu().numpy())
        bounds = (low + _INSIDE, high - _INSIDE)
        errors = _errors(votes.clamp(*bounds), targets)
        squared = errors.square().mean(1).clamp_min(LEAST_VARIANCE)
        stated = votes[:, :, 0, 1].double().mean(1)
        return cls(_OWN_SHARE * squared / stated, (1 - _OWN_SHARE) * squared, bounds)

    def apply(self, votes: Tensor) -> Tensor:
        slope, offset = (one.to(votes)[:, None, None] for one in (self.slope, self.offset))
        return torch.stack([votes[..., 0].clamp(*self.bounds), votes[..., 1] * slope + offset], -1)


@stored("mixed-normals")
@dataclass(frozen=True, eq=False)
class MixedNormals(WeightedMean):
    """The mean and variance of the votes' mixture, which is the wider the more they differ."""

    def combine(self, votes: Tensor) -> Tensor:
        trust, (means, variances) = self.trust.to(votes), votes.unbind(-1)
        mean = torch.tensordot(trust, means, dims=1)
        variance = torch.tensordot(trust, variances + (means - mean).square(), dims=1)
        return torch.stack([mean, variance], dim=-1)


class NumberVote(Consensus):
    """The vote on a number: votes are a mean and a variance, and so is their mixture."""

    mean_type, calibration_type = MixedNormals, VarianceCalibration

    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        return MixedNormals.uniform(votes.double())


class TrainableNumberVote(NumberVote, TrainableVote):
    """The trainable vote on a number, whose weights lie on the simplex.

    They minimise the squared error, with ``(concentration - 1) / 2`` of each agent's own added.
    """

    is_tempered = discounts_duplicates = False

    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        if not len(targets):
            return super().learn_combiner(votes, targets)
        ridge = (self.concentration - 1) / 2
        errors = _errors(votes, targets).cpu().numpy()
        sizes = np.sqrt(np.square(errors).mean(1) + LEAST_VARIANCE)
        errors /= sizes[:, None]
        # Up to their sum, the weights minimise ``w·C·w / 2 - Σw`` among those that are positive.
        root = cholesky(errors @ errors.T / len(targets) + (ridge + 1e-9) * np.eye(len(sizes)))
        weights = nnls(root, solve_triangular(root, sizes.min() / sizes, trans="T"))[0] / sizes
        return MixedNormals(torch.from_numpy(weights / weights.sum()).to(votes.device))


def _errors(votes: Tensor, targets: Tensor) -> Tensor:
    """Return ``(agents, rows)``, for rows that all have a label, and perhaps a weight."""
    weighted, weights = targets[:, 0].double().T
    return (votes[:, :, 0, 0] - weighted / weights) * weights.sqrt()

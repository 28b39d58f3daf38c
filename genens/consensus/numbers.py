"""The consensus on a number: votes are a mean and a variance, and so is their mixture."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from torch import Tensor

from genens.consensus.base import Combiner, Consensus, WeightedMean
from genens.consensus.calibration import Calibration
from genens.consensus.trainable_vote import TrainableVote
from genens.data.number_task import LEAST_VARIANCE, Number, piled_bounds
from genens.data.tasks import Task
from genens.stored import stored

# This share of a calibrated variance follows the agent's own; the rest is the same on every row.
_OWN_SHARE = 0.7
# Means stay this far inside a bound, so that rounding in the user's units cannot cross it.
_INSIDE = 1e-6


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
    """The vote on a number."""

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

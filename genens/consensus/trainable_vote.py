"""A weighted vote whose weights minimise the log loss on labelled cells."""

import torch
from torch import Tensor

from genens.consensus.base import Combiner, Consensus, WeightedMean
from genens.data.votes import labeled_rows
from genens.errors import check_number
from genens.stored import stored

_MAX_STEPS = 100
_MAX_HALVINGS = 40
# A cell where every agent rules out the truth then counts for none of them.
_LEAST_LIKELIHOOD = 1e-100
_EASY_BARRIER = 0.25
_LEAST_BARRIER_PER_CELL = 1e-10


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

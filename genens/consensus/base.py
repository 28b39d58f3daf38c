"""What every consensus method shares, and the votes: the plain mean, and the trainable one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Protocol, Self

import numpy as np
import torch
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.consensus.calibration import Calibration
from genens.data.number_task import LEAST_VARIANCE, Number, piled_bounds
from genens.data.tasks import Task
from genens.data.votes import encode_vote_targets, encode_votes, labeled_rows, vote_task
from genens.errors import InputError, check_number, check_settings
from genens.stored import stored, stored_dataclass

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


class Combiner(Protocol):
    """A fitted consensus, held in a frozen dataclass that can be saved."""

    @property
    def trust(self) -> Tensor:
        """Each agent's weight, ``(agents,)``: non-negative, with a sum of 1."""

    def combine(self, votes: Tensor) -> Tensor:
        """Turn probabilities ``(agents, rows, labels, classes)`` into ``(rows, labels, classes)``.

        The result has the dtype and device of ``votes``.
        """


@stored_dataclass("weighted-mean")
class WeightedMean:
    """The mean of the votes, weighted by ``trust`` of shape ``(agents,)``."""

    trust: Tensor

    @classmethod
    def uniform(cls, votes: Tensor) -> Self:
        return cls(votes.new_full((len(votes),), 1 / len(votes)))

    def combine(self, votes: Tensor) -> Tensor:
        # Rounding can carry a unanimous vote just past 1.
        return torch.tensordot(self.trust.to(votes), votes, dims=1).clamp_(max=1)


class Consensus(BaseEstimator, ABC):
    """Base of the consensus methods, which differ only in ``learn_combiner``."""

    learns_from_unlabeled: ClassVar[bool] = False
    """Whether an ensemble gives ``fit`` the unlabelled rows too, with -1 in ``y``."""
    # Whether an ensemble that calibrates ends it with a ``Tempering``.
    is_tempered: ClassVar[bool] = False
    # The plain mean, which is used when labels are too few to learn from.
    mean_type: ClassVar[type[WeightedMean]] = WeightedMean
    # Whether agents that vote alike on the unlabelled rows share the trust of one.
    discounts_duplicates: ClassVar[bool] = False
    calibration_type: ClassVar[type[Calibration]] = Calibration

    @abstractmethod
    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        """Fit a combiner, warm-started from ``start``, and leave ``self`` as it is.

        ``targets`` is ``(rows, labels, classes)``: one-hot where known and zeros elsewhere. There
        may be no known cell, or no row.
        """

    def fit(self, P: Any, y: Any = None, *, multilabel: bool = False) -> Self:
        """Learn how to combine the agents.

        Parameters
        ----------
        P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
            Each agent's probabilities, or its 0/1 votes.
        y : array-like of shape (rows,) or (rows, labels), optional
            Column positions in ``P``, or one distinct value per class, which name the columns in
            sorted order. Multi-label cells are 0 or 1. None, NaN and -1 mean unknown.
        multilabel : bool, default=False
            Whether the columns of ``P`` are separate yes-or-no labels.
        """
        check_settings(self)
        votes = encode_votes(P, multilabel)
        task = vote_task(y, votes, bool(multilabel))
        return self.holding(self.learn_combiner(votes, encode_vote_targets(y, votes, task)), task)

    def holding(self, combiner: Combiner, task: Task) -> Self:
        """Become the fitted form of ``combiner``."""
        self.combiner_, self.task_ = combiner, task
        self.classes_ = task.classes
        self.trust_ = self.combiner_.trust.numpy().copy()
        return self

    def predict_proba(self, P: Any, *, multilabel: bool | None = None) -> np.ndarray:
        """Return the consensus's probabilities, as ``(rows, classes)`` or ``(rows, labels)``.

        Parameters
        ----------
        P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
            From the agents that ``fit`` saw, in the same order.
        multilabel : bool, optional
            As in ``fit``, whose value is the default.
        """
        check_is_fitted(self)
        if multilabel is not None and bool(multilabel) != self.task_.multilabel:
            raise InputError(
                f"This consensus was fitted with multilabel={self.task_.multilabel}. "
                f"Fit it again to use multilabel={multilabel}."
            )
        votes = encode_as_fitted(P, self.task_, len(self.trust_))
        return self.task_.probabilities(self.combiner_.combine(votes))

    def predict(self, P: Any, *, multilabel: bool | None = None) -> np.ndarray:
        """Return the likeliest classes ``(rows,)``, or 0/1 labels ``(rows, labels)``.

        The parameters are those of ``predict_proba``.
        """
        scores = self.predict_proba(P, multilabel=multilabel)
        return self.task_.decide(scores)


def likeliest(scores: Tensor) -> Tensor:
    """Return 1 for the class with the highest score; ties share it."""
    winners = (scores == scores.amax(-1, keepdim=True)).to(scores)
    return winners / winners.sum(-1, keepdim=True)


def encode_as_fitted(P: Any, task: Task, n_agents: int) -> Tensor:
    """Return ``P`` as votes, if it has the agents and the columns of the fit."""
    votes = encode_votes(P, task.multilabel)
    columns, given = len(task.columns), task.to_columns(votes).shape[-1]
    if (len(votes), given) != (n_agents, columns):
        raise InputError(
            f"P has {len(votes)} agents and {given} columns, but this consensus was fitted "
            f"on {n_agents} agents and {columns} columns."
        )
    return votes


@stored("vote")
class Vote(Consensus):
    """The mean of the agents' probabilities: for 0/1 votes, the majority vote.

    Attributes
    ----------
    trust_ : ndarray of shape (agents,)
        The same share for every agent.
    classes_ : ndarray of shape (classes,)
        What ``predict`` returns for each column.
    """

    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        return WeightedMean.uniform(votes)


@stored("trainable-vote")
@dataclass(eq=False, repr=False)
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

    concentration: Annotated[float, partial(check_number, low=1)] = 1.3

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


@stored_dataclass("variance-calibration")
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


@stored_dataclass("mixed-normals")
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

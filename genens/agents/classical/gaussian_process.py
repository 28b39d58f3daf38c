"""Gaussian processes on the labelled rows, which learn how much each column matters."""

from dataclasses import KW_ONLY
from math import isqrt
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from torch import Tensor

from genens.agents.classical.base import ClassicalAgent, visible_targets
from genens.agents.estimator import stored_estimator
from genens.agents.protocol import PerReplica, Predictor, Replicated
from genens.data.number_task import as_vote
from genens.data.problem import Problem, Replicas
from genens.data.sparse_views import dense_view
from genens.data.table import Table, View, chunks
from genens.data.views import WithRanks
from genens.errors import Count, Positive, Whole
from genens.stored import stored_dataclass

# The zero lies this far beyond the last label, in standard units. The farthest bends nothing.
_GAPS = (*np.geomspace(0.05, 20, 27), 1e6)
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(7)
# The prior is log-normal in stretch, slope, height and noise.
_MEDIANS, _DEVIATIONS = (1.0, 0.4, 0.5, 0.15), (1.0, 1.0, 1.5, 1.5)
# How a column's own two factors move those: one that matters to the distance tends to have a slope.
_MIXING = ((1, 0), (0.7, 0.7), (0, 0), (0, 0))
_LEAST_NOISE = 1e-4
_FIRST_STEP = 0.3
# Cost is cubic in the rows that give the mean, and in those that tune the kernel at every step.
# A variance costs each predicted row the square of its rows.
_MOST_ROWS, _TUNING_ROWS, _VARIANCE_ROWS = 1200, 256, 128
_MOST_COLUMNS = 160
# For classes: the rows and steps of the tuning, and how far a column's scale may stray.
_CLASS_ROWS, _CLASS_STEPS, _CLASS_SPREAD = 200, 10, 1.2
_MOST_DIFFERENCES = 2**24


@stored_dataclass("warp")
class Warp(Replicated):
    """A logarithm that takes the skew out of a number, and the way back to its mean and variance.

    It is ``(log(1 + rate · (y - edge)) / rate - centre) / scale``, and all are ``(replicas, 1)``.
    Its zero is fitted, not the user's, so that a change of units such as °C to °F changes nothing.
    No mean is below ``low`` or above ``high``, in standard units. Variances are not bounded.
    """

    edge: PerReplica[Tensor]
    rate: PerReplica[Tensor]
    centre: PerReplica[Tensor]
    scale: PerReplica[Tensor]
    low: PerReplica[Tensor]
    high: PerReplica[Tensor]

    @classmethod
    def fit(cls, numbers: Tensor, present: Tensor, bends: bool) -> Self:
        """Fit ``(replicas, rows)``. A row that is not ``present`` holds the mean of the others."""
        shares = present / present.sum(1, keepdim=True)
        is_long_above = _moments(numbers, shares)[2] >= 0
        edge = torch.where(is_long_above, *numbers.aminmax(dim=1, keepdim=True))
        gaps = numbers.new_tensor(_GAPS if bends else _GAPS[-1:])[:, None, None]
        rates = torch.where(is_long_above, 1 / gaps, -1 / gaps)
        skews = _moments((rates * (numbers - edge)).log1p() / rates, shares)[2]
        rate = rates.gather(0, skews.abs().argmin(0, keepdim=True))[0]
        logs = (rate * (numbers - edge)).log1p() / rate
        centre, scale, _ = _moments(logs, shares)
        # A tail may go on as far again as its last tenth reaches; a pile at a bound goes nowhere.
        ordered, tenth = numbers.sort().values, logs.shape[1] // 10 + 1
        low, high = (
            2 * ordered[:, [last]] - ordered[:, [inner]]
            for last, inner in ((0, tenth), (-1, -1 - tenth))
        )
        return cls(edge, rate, centre, scale, low, high)

    def apply(self, numbers: Tensor) -> Tensor:
        return ((self.rate * (numbers - self.edge)).log1p() / self.rate - self.centre) / self.scale

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Return the number's mean and variance, where its warped form is normal."""
        nodes, masses = (mean.new_tensor(part)[:, None, None] for part in (_NODES, _MASSES))
        logs = (mean + nodes * variance.sqrt()) * self.scale + self.centre
        # Beyond the long tail's bound, the way back is straight.
        steepest = (
            self.rate * (torch.where(self.rate > 0, self.high, self.low) - self.edge)
        ).log1p()
        curved = torch.minimum(self.rate * logs, steepest)
        grown = curved.expm1() + curved.exp() * (self.rate * logs - curved)
        numbers, masses = self.edge + grown / self.rate, masses / masses.sum()
        mean = (masses * numbers).sum(0)
        bounded = mean.clamp(self.low, self.high)
        return bounded, (masses * (numbers - bounded).square()).sum(0)


def _moments(values: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the mean, the standard deviation and the skewness along the last axis."""
    mean = (shares * values).sum(-1, keepdim=True)
    deviation = (shares * (values - mean).square()).sum(-1, keepdim=True).sqrt().clamp_min(1e-6)
    return mean, deviation, (shares * ((values - mean) / deviation) ** 3).sum(-1, keepdim=True)


@stored_dataclass("process-kernel")
class ProcessKernel(Replicated):
    """Each replica's kernel on its own ``columns``.

    ``stretch`` and ``slope`` are ``(replicas, 1, columns)``: a column's scale in the distance, and
    the likely size of its line's slope. ``height`` and ``noise`` are ``(replicas, 1, 1)``.
    """

    columns: PerReplica[Tensor]
    stretch: PerReplica[Tensor]
    slope: PerReplica[Tensor]
    height: PerReplica[Tensor]
    noise: PerReplica[Tensor]

    def near(self, x: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        """Return ``height · (1 + d) exp(-d)``, and the same without ``1 + d`` for its gradient."""
        x, others = x * self.stretch, others * self.stretch
        lengths = x.square().sum(2, keepdim=True) + others.square().sum(2)[:, None]
        distance = lengths.baddbmm_(x, others.mT, alpha=-2).clamp_(0, 900).sqrt_()
        decay = (self.height.log() - distance).exp_()
        return distance.add_(1).mul_(decay), decay

    def covariance(self, near: Tensor, x: Tensor, present: Tensor) -> Tensor:
        """Return that of the labels, in which a row that is not ``present`` stands alone."""
        covariance = torch.baddbmm(near, x * self.slope.square(), x.mT).add_(1)
        covariance.mul_(present).mul_(present.mT)
        covariance.diagonal(dim1=1, dim2=2).add_((self.noise * present + 1 - present)[..., 0])
        return covariance

    def gradient(self, x: Tensor, y: Tensor, present: Tensor) -> Tensor:
        """Return that of minus the log likelihood, in logarithms: ``(replicas, 4, columns)``.

        Height and noise are spread evenly over the columns.
        """
        near, decay = self.near(x, x)
        by_pair = _by_pair(self.covariance(near, x, present), y, present)
        slope = (by_pair @ x).mul_(x).sum(1) * self.slope[:, 0].square()
        x, pushed = x * self.stretch, decay.mul_(by_pair)
        stretch = (x * (pushed @ x - pushed.sum(2, keepdim=True) * x)).sum(1)
        height = near.mul_(by_pair).sum((1, 2))
        noise = by_pair.diagonal(dim1=1, dim2=2).sum(1) * self.noise[:, 0, 0]
        evenly = [(part[:, None] / (2 * x.shape[2])).expand_as(stretch) for part in (height, noise)]
        return torch.stack([stretch, slope, *evenly], dim=1)


def tune(
    columns: Tensor, x: Tensor, y: Tensor, present: Tensor, spread: float, n_steps: int
) -> ProcessKernel:
    """Move toward the posterior's mode. ``y`` and ``present`` are ``(replicas, rows, 1)``."""
    x, y, present = x.float(), y.float(), present.float()
    length = (x.square() * present).sum((1, 2)) / present.sum((1, 2)).clamp_min(1)
    medians = x.new_tensor(_MEDIANS).repeat(len(x), 1)
    medians[:, :2] *= length.clamp_min(1e-2).rsqrt()[:, None]
    deviations, mixing = x.new_tensor(_DEVIATIONS)[:, None], spread * x.new_tensor(_MIXING)
    # Both are standard normal in the prior.
    shared, own = x.new_zeros((len(x), 4, 1)), x.new_zeros((len(x), 2, x.shape[2]))

    def current(dtype: torch.dtype) -> ProcessKernel:
        sizes = medians[..., None] * (deviations * shared + mixing @ own).exp()
        stretch, slope, height, noise = sizes.to(dtype).split(1, dim=1)
        return ProcessKernel(
            columns, stretch, slope, height[..., :1], noise[..., :1] + _LEAST_NOISE
        )

    of_shared, of_own = _Rprop(shared, _FIRST_STEP), _Rprop(own, _FIRST_STEP / spread)
    for _ in range(n_steps):
        gradient = current(x.dtype).gradient(x, y, present)
        of_shared.step(deviations * gradient.sum(2, keepdim=True) + shared)
        of_own.step(mixing.T @ gradient + own)
    return current(torch.float64)


def tune_for_classes(
    x: Tensor, residual: Tensor, weight: Tensor, power: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return each replica's stretch ``(replicas, 1, columns)`` and ridge, near their mode.

    The kernel is ``exp(-Σ |stretch · difference| ** power)``, and all outputs share it.
    """
    few = rng.permutation(len(x))[: min(_CLASS_ROWS, isqrt(_MOST_DIFFERENCES // x.shape[1]))]
    x, present = x[few].float(), (weight[:, few, None] > 0).float()
    # One-hot classes sum to 1, so one output is redundant.
    y, n_outputs = residual[:, few].float() * present, max(1, residual.shape[2] - 1)
    variance = y.square().sum((1, 2), keepdim=True) / present.sum(1, keepdim=True).clamp_min(1)
    y *= (n_outputs / variance.clamp_min(1e-6)).sqrt()
    differences = (x[:, None] - x).abs_().pow_(power).flatten(0, 1)
    # Both are standard normal in the prior: the common scale, height and noise; each column's.
    shared, own = x.new_zeros((len(y), 3, 1)), x.new_zeros((len(y), 1, x.shape[1]))
    medians = x.new_tensor([1 / max(float(differences.sum(1).mean()), 1e-2), 1, _MEDIANS[3]])
    deviations, spread = x.new_tensor([power, *_DEVIATIONS[2:]])[:, None], power * _CLASS_SPREAD
    of_shared, of_own = _Rprop(shared, _FIRST_STEP), _Rprop(own, _FIRST_STEP / _CLASS_SPREAD)

    def current() -> tuple[Tensor, Tensor, Tensor]:
        rate, height, noise = (medians[:, None] * (deviations * shared).exp()).split(1, dim=1)
        return rate * (spread * own).exp(), height, noise + 1e-3

    for _ in range(_CLASS_STEPS):
        rates, height, noise = current()
        distances = (rates[:, 0] @ differences.T).view(len(y), len(x), len(x))
        near = distances.clamp_max_(30).neg_().exp_().mul_(height * present).mul_(present.mT)
        alone = (noise * present + 1 - present)[..., 0].diag_embed()
        by_pair = _by_pair(near + alone, y, present, n_outputs)
        of_noise = by_pair.diagonal(dim1=1, dim2=2).sum(1, keepdim=True)[..., None] * noise
        of_rates = -(by_pair.mul_(near).flatten(1) @ differences)[:, None] * rates
        parts = [of_rates.sum(2, keepdim=True), by_pair.sum((1, 2), keepdim=True), of_noise]
        of_shared.step(deviations * torch.cat(parts, dim=1) / 2 + shared)
        of_own.step(spread * of_rates / 2 + own)
    rates, height, noise = (part.double() for part in current())
    return rates ** (1 / power), (noise / height).flatten()


def _by_pair(covariance: Tensor, y: Tensor, present: Tensor, n_outputs: int = 1) -> Tensor:
    """Return twice the gradient of minus the log likelihood in the covariance."""
    root, failed = torch.linalg.cholesky_ex(covariance)
    inverse = torch.linalg.solve_triangular(root, present[..., 0].diag_embed(), upper=False)
    pull = inverse.mT @ (inverse @ y)
    found = (inverse.mT @ inverse).baddbmm_(pull, pull.mT, alpha=-1, beta=n_outputs)
    # Where rounding beats the noise, the prior alone moves the kernel, and so raises the noise.
    return found.masked_fill_(failed[:, None, None] > 0, 0.0)


class _Rprop:
    """Descent by the gradient's signs, with steps that grow until a sign turns."""

    def __init__(self, values: Tensor, first_step: float) -> None:
        self._values, self._largest = values, 3 * first_step
        self._steps, self._signs = torch.full_like(values, first_step), torch.zeros_like(values)

    def step(self, gradient: Tensor) -> None:
        signs = gradient.sign()
        same = signs * self._signs
        self._steps.mul_(torch.where(same < 0, 0.5, 1 + 0.25 * same)).clamp_max_(self._largest)
        self._signs = signs.masked_fill_(same < 0, 0.0)
        self._values.sub_(self._steps * self._signs)


@stored_dataclass("process-predictor")
class ProcessPredictor(Replicated):
    """The posterior at new rows. ``whitener`` gives its variance, from the first ``anchors``."""

    view: View
    kernel: PerReplica[ProcessKernel]
    warp: PerReplica[Warp]
    anchors: PerReplica[Tensor]
    coefficients: PerReplica[Tensor]
    whitener: PerReplica[Tensor]

    def predict_raw(self, table: Table) -> Tensor:
        x, kernel, n_first = table.view(self.view), self.kernel, self.whitener.shape[1]
        anchored = self.anchors * kernel.slope
        weights = anchored.mT @ self.coefficients
        whitened = anchored[:, :n_first].mT @ self.whitener
        means, variances = [], []
        for rows in chunks(len(x), len(anchored) * max(anchored.shape[1:]), 2**17):
            own = _own_columns(x[rows], kernel.columns)
            near = kernel.near(own, self.anchors)[0].add_(1)
            features = own * kernel.slope
            means.append(torch.baddbmm(near @ self.coefficients, features, weights))
            known = (near[..., :n_first] @ self.whitener).baddbmm_(features, whitened)
            prior = 1 + kernel.height + features.square_().sum(2, keepdim=True)
            variances.append((prior - known.square_().sum(2, keepdim=True)).clamp_min_(0))
        mean, variance = torch.cat(means, 1), torch.cat(variances, 1) + kernel.noise
        return as_vote(*self.warp.moments(mean[..., 0], variance[..., 0]))


def _own_columns(x: Tensor, columns: Tensor) -> Tensor:
    return x[:, columns].transpose(0, 1).contiguous()


@stored_estimator
class GaussianProcess(ClassicalAgent, RegressorMixin, BaseEstimator):
    """Gaussian process regression on at most 1,200 labelled rows, with a scale for each column.

    The kernel is a Matérn 3/2 of the distance between rows, plus a constant, plus a line in each
    column. It is tuned to the mode of the posterior, on 256 of the rows. Of more than 160 columns,
    it reads those that go most with the number. Sparse rows are read through their SVD.

    Parameters
    ----------
    spread : float
        The prior's standard deviation of the logarithm of a column's scale, about that of all.
    warped : bool
        Model a logarithm of the number that takes its skew away.
    n_steps : int
        Steps of the tuning.
    with_ranks : bool
        Add the ranks of the dense columns that are far from normal, and let the tuning choose.
        It overrides ``n_dimensions``.
    n_dimensions : int or None
        Use this many principal components in place of the columns.
    random_state, device, unlabeled_marker, column_kinds
        As for ``AgreementRegressor``.
    """

    spread: Positive = 1.0
    _: KW_ONLY
    warped: bool = False
    n_steps: Whole = 20
    with_ranks: bool = False
    n_dimensions: Count | None = None
    unlabeled_marker: Any = None

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        rows = rng.permutation(problem.labeled_rows)[:_MOST_ROWS]
        view: View = dense_view(problem.table, self.n_dimensions)
        if self.with_ranks and not problem.table.is_sparse:
            view = problem.table.shared(WithRanks.fit)
        weight, targets, _ = visible_targets(problem, replicas, rows)
        present = (weight > 0).double()[..., None]
        warp = Warp.fit(targets[..., 0], present[..., 0], self.warped)
        y, x = warp.apply(targets[..., 0])[..., None] * present, problem.table.view(view)[rows]
        columns = _most_related(x, y)
        x = _own_columns(x, columns)
        few = slice(_TUNING_ROWS)
        kernel = tune(columns, x[:, few], y[:, few], present[:, few], self.spread, self.n_steps)
        root = torch.linalg.cholesky(kernel.covariance(kernel.near(x, x)[0], x, present))
        first = root[:, :_VARIANCE_ROWS, :_VARIANCE_ROWS]
        mask = torch.diag_embed(present[:, :_VARIANCE_ROWS, 0])
        whitener = torch.linalg.solve_triangular(first, mask, upper=False).mT
        return ProcessPredictor(view, kernel, warp, x, torch.cholesky_solve(y, root), whitener)


def _most_related(x: Tensor, y: Tensor) -> Tensor:
    """Return each replica's columns: all, or of very many those that go most with its labels."""
    related = (y.mT @ x)[:, 0].abs() / (x.std(0, correction=0) + 0.1)
    return related.topk(min(_MOST_COLUMNS, x.shape[1])).indices.sort().values

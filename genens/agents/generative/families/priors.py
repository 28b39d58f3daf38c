"""Conjugate priors that the families share, with their log densities summed per model."""

import math

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from genens.inference.program import Params

LOG_2PI = math.log(2 * math.pi)
# A mean is pulled toward its column's mean by this many rows, which is next to nothing.
MEAN_PSEUDO_ROWS = 0.01
# The built-in sites that are not real, for fits by gradient.
SUPPORTS = dict.fromkeys(
    ("precision", "noise_precision", "level_weight"), dist.constraints.positive
)
SUPPORTS |= dict.fromkeys(("mixture", "word_share"), dist.constraints.simplex)


def per_model(values: Tensor) -> Tensor:
    return values.flatten(1).sum(1)


def precision_prior(pseudo_rows: float) -> tuple[float, float]:
    """Return the Gamma shape and rate that add ``pseudo_rows`` rows of variance 1 to the mode.

    The prior of the mean that goes with the precision contributes one of those rows.
    """
    return (pseudo_rows + 1) / 2, pseudo_rows / 2


def gamma_log_density(value: Tensor, shape: Tensor | float, rate: float) -> Tensor:
    log_gamma = shape.lgamma() if isinstance(shape, Tensor) else math.lgamma(shape)
    return per_model(shape * math.log(rate) - log_gamma + (shape - 1) * value.log() - rate * value)


def normal_log_density(value: Tensor, precision: Tensor) -> Tensor:
    """The log density of a normal with mean 0."""
    return 0.5 * per_model(precision.log() - LOG_2PI - precision * value.square())


def sample_levels(pseudo_counts: Tensor, columns: Tensor) -> Tensor:
    """Sample the site "level_weight", and return the levels' log probabilities.

    The weights are positive and, normalized per column, Dirichlet distributed. Columns differ in
    their number of levels, so one Dirichlet site could not hold them all.
    """
    prior = dist.Gamma(1 + pseudo_counts, 1.0).to_event(pseudo_counts.ndim)
    return log_levels({"level_weight": pyro.sample("level_weight", prior)}, columns)


def log_levels(params: Params, columns: Tensor) -> Tensor:
    """Return each level's log probability within its column."""
    return (params["level_weight"] / _column_sums(params["level_weight"], columns)).log()


def level_mode(counts: Tensor, pseudo_counts: Tensor, columns: Tensor) -> Params:
    """Return the weights at the mode of their prior times the likelihood of ``counts``."""
    smoothed = counts + pseudo_counts
    shares = smoothed / _column_sums(smoothed, columns)
    return {"level_weight": shares * _column_sums(pseudo_counts, columns)}


def _column_sums(values: Tensor, columns: Tensor) -> Tensor:
    """Give each level along the last axis the sum over the levels of its column."""
    return torch.zeros_like(values).index_add(-1, columns, values)[..., columns]

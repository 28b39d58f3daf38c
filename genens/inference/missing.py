"""The log density of rows with missing cells, which are NaN: they are masked, or integrated out."""

import math
from copy import copy
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor, distributions

from genens.errors import InputError

_NORMALS = (distributions.MultivariateNormal, distributions.LowRankMultivariateNormal)


def class_log_density(likelihood: Any, x: Any) -> Tensor:
    """Return ``log p(x | class)`` as ``(rows, classes)``; sparse rows have no axis to broadcast."""
    if not isinstance(x, Tensor):
        return likelihood.log_prob(x)
    return observed_log_density(likelihood, x.reshape(len(x), 1, *likelihood.event_shape))


def checked_log_density(likelihood: Any, x: Tensor) -> Tensor:
    """Return ``class_log_density``, and refuse a distribution that cannot do without a cell."""
    has_gaps = x.isnan().any(1)
    try:
        found = class_log_density(likelihood, x)
        if not found[has_gaps].isnan().any():
            return found
    except ValueError:
        if not has_gaps.any() or isinstance(likelihood, distributions.Independent):
            raise
    raise InputError(
        f"X has missing cells, which a {type(likelihood).__name__} cannot leave out. Return a "
        "distribution whose log_prob skips the cells where value.isnan(), or fill them first."
    )


def observed_log_density(fn: Any, x: Tensor) -> Tensor:
    """Return the log density of the cells that are there. A class of the user's gets the NaNs."""
    # A branch on a tensor's value would keep NUTS from recording the gradient.
    if not np.isnan(x.detach().cpu().numpy()).any():
        return fn.log_prob(x)
    n_axes = len(fn.event_shape)
    if isinstance(fn, distributions.MixtureSameFamily):
        own = observed_log_density(fn.component_distribution, x.unsqueeze(-1 - n_axes))
        return (own + fn.mixture_distribution.logits).logsumexp(-1)
    if not n_axes:
        # A stand-in outside the support would be refused, or spoil the gradient.
        inside = getattr(fn.support, "lower_bound", 0.0)
        if not fn.support.is_discrete:
            inside = distributions.transform_to(fn.support)(x.new_zeros(()))
        return fn.log_prob(torch.where(x.isnan(), inside, x)).masked_fill(x.isnan(), 0.0)
    if isinstance(fn, distributions.Independent):
        summed = range(-fn.reinterpreted_batch_ndims, 0)
        return observed_log_density(fn.base_dist, x).sum(tuple(summed))
    if isinstance(fn, dist.DiscreteHMM):
        fn, cells = copy(fn), fn.observation_dist
        log_prob, event_dim = partial(observed_log_density, cells), len(cells.event_shape)
        fn.observation_dist = SimpleNamespace(log_prob=log_prob, event_dim=event_dim)
        fn._validate_args = False
    elif isinstance(fn, (*_NORMALS, dist.GaussianHMM)):
        integrated = normal_gaps(*_natural_parameters(fn, x), x.flatten(-n_axes))
        return fn.log_prob(x.nan_to_num()) + integrated
    return fn.log_prob(x)


def _natural_parameters(normal: Any, like: Tensor) -> tuple[Tensor, Tensor]:
    """Return ``K`` and ``h`` of a log density ``h·x - xᵀKx / 2 + constant``."""
    if isinstance(normal, _NORMALS):
        return normal.precision_matrix, (normal.precision_matrix @ normal.loc[..., None])[..., 0]
    # A quadratic's differences are exact: at 0, at each unit vector, and at the sum of any two.
    size = normal.event_shape.numel()
    units = torch.cat([like.new_zeros(1, size), like.new_ones(size).diag()])
    shape = (size + 1, size + 1, *[1] * len(normal.batch_shape), *normal.event_shape)
    at = normal.log_prob((units[:, None] + units).view(shape)).movedim((0, 1), (-2, -1))
    precision = -(at - at[..., :1] - at[..., :1, :] + at[..., :1, :1])[..., 1:, 1:]
    return precision, at[..., 0, 1:] - at[..., 0, :1] + precision.diagonal(0, -2, -1) / 2


def normal_gaps(precision: Tensor, linear: Tensor, x: Tensor) -> Tensor:
    """Return what integrating the missing cells out adds to a normal's log density with 0 in them.

    ``linear`` is the ``precision`` times the mean. Only a matrix of the missing cells is factored.
    """
    most = int(np.isnan(x.cpu().numpy()).sum(-1).max())
    is_missing, cells = x.isnan().to(x).topk(most)
    chosen = x.new_ones(x.shape[-1]).diag()[cells] * is_missing[..., None]
    of_missing = torch.einsum("...md,...de->...me", chosen, precision)
    block = torch.einsum("...me,...ne->...mn", of_missing, chosen) + (1 - is_missing).diag_embed()
    slope = torch.einsum("...md,...d->...m", chosen, linear)
    slope = slope - torch.einsum("...me,...e->...m", of_missing, x.nan_to_num())
    root = torch.linalg.cholesky_ex(block)[0]
    white = torch.linalg.solve_triangular(root, slope[..., None], upper=False)[..., 0]
    terms = (white.square() + is_missing * math.log(2 * math.pi)) / 2
    return (terms - root.diagonal(0, -2, -1).log()).sum(-1)

"""A fitted generative model as a distribution over the user's columns, for comparing models."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Independent, LowRankMultivariateNormal, MultivariateNormal, Normal

from genens.agents.generative.families.naive import IndependentCells
from genens.agents.generative.families.network import NetworkCells
from genens.agents.generative.families.super_parent import SuperParentCells
from genens.agents.generative.predictors import GenerativePredictor
from genens.agents.protocol import Predictor
from genens.agents.start import OnColumns, OnView, SeparateReplicas
from genens.data.devices import CPU
from genens.data.readings import Joined
from genens.data.table import Layout
from genens.data.tasks import Task
from genens.data.views import Cells, Filled
from genens.inference.program import isolated


def joint_of(predictor: Predictor, layout: Layout, task: Task) -> "Joint | None":
    """Return the joint of a predictor with one replica, or None if it has none to compare."""
    if isinstance(predictor, SeparateReplicas):
        return joint_of(predictor.predictors[0], layout, task)
    if isinstance(predictor, OnColumns):
        return joint_of(predictor.predictor, layout.select(predictor.columns), task)
    if isinstance(predictor, OnView) and isinstance(predictor.view, Joined):
        return joint_of(predictor.predictor, predictor.view.layout(layout), task)
    if task.multilabel or not (isinstance(predictor, GenerativePredictor) and predictor.mixture(0)):
        return None
    if not isinstance(predictor.view, Cells | Filled) and not hasattr(predictor.view, "axes"):
        return None
    return Joint(predictor, layout, tuple(task.classes.tolist()))


class Joint:
    """``p(x, class)``, where ``x`` has the columns that the model uses, in the user's units."""

    def __init__(self, model: Any, layout: Layout, classes: tuple[Hashable, ...]) -> None:
        self._model, view = model, model.view
        width = model.mixture(0)[0][0].n_features
        self._used = torch.ones(width, dtype=torch.bool)
        self._shift, self._scale = torch.zeros(width).double(), torch.ones(width).double()
        columns: Hashable
        if isinstance(view, Cells):
            self._used = getattr(model, "naive", model).family.used[0]
            self._shift[: layout.n_numeric], self._scale[: layout.n_numeric] = view.mean, view.scale
            categories = [()] * layout.n_numeric + [*layout.categories]
            described = zip(view.names(layout), categories, strict=True)
            columns = tuple(one for one, used in zip(described, self._used, strict=True) if used)
        elif isinstance(view, Filled):
            self._shift, self._scale = view.shift, view.scale
            columns = tuple((name, ()) for name in view.names(layout))
        else:
            columns = (layout.sources, view.axes.numpy().tobytes())
        self._shift, self._scale = self._shift[self._used], self._scale[self._used]
        self.space = (columns, classes)

    def sample(self, n_points: int, seed: int) -> tuple[Tensor, Tensor]:
        # Each call takes one posterior draw, so several calls make up the mean over draws.
        parts = torch.arange(n_points).chunk(min(self._model.n_draws, n_points))
        drawn = [self._model.sample(len(part), seed + at) for at, part in enumerate(parts)]
        x, classes = (torch.cat(values) for values in zip(*drawn, strict=True))
        return x[:, self._used] * self._scale + self._shift, classes

    def log_joint(self, points: Tensor) -> Tensor:
        x = points.new_full((len(points), len(self._used)), torch.nan)
        x[:, self._used] = (points - self._shift) / self._scale
        return self._model.log_joint(x) - self._scale.log().sum()

    def gaussian(self) -> tuple[Tensor, MultivariateNormal] | None:
        mixture = self._model.mixture(0)
        if len(mixture) > 1 or self._model.n_draws > 1:
            return None
        with isolated(0, CPU):
            shares, likelihood = mixture[0][0].at(mixture[0][1])
            moments = _moments(likelihood, self._used)
        if moments is None:
            return None
        mean, covariance = moments
        covariance = covariance * self._scale * self._scale[:, None]
        return shares, MultivariateNormal(mean * self._scale + self._shift, covariance)


def _moments(likelihood: Any, used: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return the means and covariances of the used columns, if each class is one normal."""
    if isinstance(likelihood, MultivariateNormal | LowRankMultivariateNormal):
        return likelihood.mean, likelihood.covariance_matrix
    if isinstance(likelihood, Independent) and isinstance(likelihood.base_dist, Normal):
        return likelihood.mean, likelihood.variance.diag_embed()
    if not isinstance(likelihood, IndependentCells | SuperParentCells | NetworkCells):
        return None
    normal = likelihood.normal if isinstance(likelihood, IndependentCells) else likelihood
    n_numeric = normal.loc.shape[1]
    if used[n_numeric:].any() or not used.any():
        return None
    # A row is ``mixing`` times independent normals: each child adds its slope times the parent.
    mixing = torch.eye(n_numeric).repeat(len(normal.loc), 1, 1)
    if isinstance(likelihood, SuperParentCells):
        mixing[:, :, int(likelihood.family.parents)] += likelihood.slope[:, 0]
    if isinstance(likelihood, NetworkCells):
        slopes = likelihood.graphs.by_term(likelihood.slope[None])[0, ..., :n_numeric]
        mixing = (mixing - slopes).inverse()
    mixing = mixing[:, used[:n_numeric]]
    root = mixing * normal.scale[:, None]
    return (mixing @ normal.loc[..., None])[..., 0], root @ root.mT

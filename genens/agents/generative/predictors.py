"""Fitted generative models: their classes, densities, draws and joints, and their parameters."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property
from math import log
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Independent, LowRankMultivariateNormal, MultivariateNormal, Normal

from genens.agents.generative.families.naive import IndependentCells
from genens.agents.generative.families.network import NetworkCells
from genens.agents.generative.families.super_parent import SuperParentCells
from genens.agents.inspectable import Tables, feature_names, labelled, scaling
from genens.agents.protocol import Predictor, spread
from genens.agents.start import OnColumns, OnView, SeparateReplicas
from genens.data.devices import CPU
from genens.data.readings import Joined
from genens.data.table import Layout, Table, chunks
from genens.data.tasks import Task
from genens.data.views import Cells, Filled, ModelledView
from genens.errors import InputError
from genens.inference.em import LEAST_SCORE, ExponentialFamily, log_joint
from genens.inference.missing import checked_log_density
from genens.inference.posterior import Labels, site_values, trace_axes
from genens.inference.program import CLASS_PRIOR, Params, Program, isolated, join_params, take
from genens.stored import stored_dataclass

# A distribution makes several arrays of this size, which should stay in the processor's cache.
_PROGRAM_ELEMENTS = 2**17


class GenerativePredictor(Predictor, ABC):
    """A fitted ``p(x, class)``. Its densities and draws need one replica and one label."""

    view: ModelledView
    n_draws: int

    def mixture(self, draw: int) -> list[tuple[Program, Params]]:
        """Return the models whose mean is that of one draw, if they have a closed form."""
        return []

    @abstractmethod
    def scores_in_parts(self, x: Tensor, to_classify: bool) -> Iterator[Tensor]:
        """Yield ``log p(x, class)`` as ``(replicas, labels, draws, classes, rows)``, part by part.

        Scores that are only ``to_classify`` are finite, and may lack a term that all classes share.
        """

    def predict_raw(self, table: Table) -> Tensor:
        """Return the log of the class probabilities, averaged over the draws."""
        parts = self.scores_in_parts(table.view(self.view), to_classify=True)
        return torch.cat([log_mean(one.log_softmax(3), 2).permute(0, 3, 1, 2) for one in parts], 1)

    def predict_draws(self, table: Table) -> Tensor:
        parts = self.scores_in_parts(table.view(self.view), to_classify=True)
        return torch.cat([one.softmax(3).permute(0, 2, 4, 1, 3).flatten(0, 1) for one in parts], 1)

    def log_joint(self, x: Tensor) -> Tensor:
        """Return ``log p(x, class)`` as ``(rows, classes)``, for rows in the model's view."""
        parts = self.scores_in_parts(x, to_classify=False)
        return torch.cat([log_mean(scores.flatten(0, 2), dim=0).T for scores in parts])

    def log_density(self, table: Table) -> Tensor:
        """Return ``log p(x)`` in the user's units."""
        x = table.view(self.view)
        return self.log_joint(x).logsumexp(1) + self.view.log_jacobian(x)

    def sample(self, n_rows: int, seed: int) -> tuple[Tensor, Tensor]:
        """Return rows in the model's view, and their classes, all from one posterior draw."""
        models = self.mixture(int(np.random.default_rng(seed).integers(self.n_draws)))
        with isolated(seed, models[0][1][CLASS_PRIOR].device):
            chosen, counts = torch.randint(len(models), (n_rows,)).unique(return_counts=True)
            pairs = zip(chosen.tolist(), counts.tolist(), strict=True)
            drawn = [models[at][0].simulate(models[at][1], count) for at, count in pairs]
            order = torch.randperm(n_rows)
        x, classes = (torch.cat(parts)[order] for parts in zip(*drawn, strict=True))
        return x, classes


@stored_dataclass("family-predictor")
class FamilyPredictor(GenerativePredictor):
    """A built-in family's models along the leading axis: by replica, label, then draw."""

    view: ModelledView
    family: ExponentialFamily
    params: Params
    n_features: int
    n_labels: int
    n_draws: int

    @cached_property
    def _coefficients(self) -> Tensor:
        return self.family.coefficients(self.params)

    @property
    def width(self) -> int:
        return max(self.family.width, self.params[CLASS_PRIOR].numel())

    def scores(self, x: Tensor) -> Tensor:
        """Return log joints ``(replicas, labels, draws, classes, rows)``, as EM computes them."""
        family = self.family.for_rows(x)
        own = self._coefficients if family is self.family else family.coefficients(self.params)
        scores = log_joint(family, self.params, own, x)
        return scores.unflatten(0, (-1, self.n_labels, self.n_draws))

    def scores_in_parts(self, x: Tensor, to_classify: bool) -> Iterator[Tensor]:
        family, width = self.family.for_rows(x), self.width
        if not family.is_linear:
            width = self.params[CLASS_PRIOR].numel() * self.n_features**2
        for rows in chunks(len(x), width):
            scores = self.scores(part := x[rows])
            yield scores if to_classify else scores + family.shared_by_row(self.params, part)

    def select(self, replicas: Sequence[int]) -> "FamilyPredictor":
        batch = spread(replicas, self.n_labels * self.n_draws)
        return replace(self, family=self.family.select(batch), params=take(self.params, batch))

    def mixture(self, draw: int) -> list[tuple[Program, Params]]:
        n_models, n_classes = self.params[CLASS_PRIOR].shape
        return [
            (Program(self.family.select([at]), n_classes, self.n_features), take(self.params, at))
            for at in range(draw, n_models, self.n_draws)
        ]

    def tables(self, layout: Layout, task: Task, **leading: Sequence[str]) -> Tables:
        """Return each parameter's mean over the draws. ``leading`` names axes before the label."""
        view, params, tables = self.view, self.params, {}
        leading |= {"label": task.names} if task.multilabel else {}
        features = feature_names(view, layout, self.n_features)
        labels: Any = {"class": task.classes, "feature": features}
        if isinstance(view, Cells):
            numeric, levels = features[: layout.n_numeric], layout.level_names()
            labels |= {"numeric_feature": numeric, "level": levels, "term": [*numeric, *levels]}
        shares = {CLASS_PRIOR: (params[CLASS_PRIOR], ("class",))}
        for name, (values, dims) in (shares | self.family.in_units(params, view)).items():
            mean = values.unflatten(0, (*map(len, leading.values()), -1)).mean(len(leading))
            tables[name] = labelled(name, mean, [*leading, *dims], **leading, **labels)
        # A projection of the columns, or words, cannot be put back in the user's units.
        return tables if isinstance(view, Cells | Filled) else tables | scaling(view, layout)


@stored_dataclass("program-predictor")
class ProgramPredictor(GenerativePredictor):
    """A user's family, with its draws along the leading axis: by replica, then draw.

    The family runs here once for each, so that predicting needs nothing of Pyro's global state.
    """

    view: ModelledView
    family: Any
    params: Params
    n_features: int
    n_draws: int
    likelihoods: list[Any] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        shares = self.params[CLASS_PRIOR]
        with isolated(0, shares.device), torch.no_grad():
            models = (self.mixture(at)[0] for at in range(len(shares)))
            object.__setattr__(self, "likelihoods", [one.at(params)[1] for one, params in models])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.view, self.family, self.params, self.n_features, self.n_draws)

    def scores_in_parts(self, x: Tensor, to_classify: bool) -> Iterator[Tensor]:
        shares = self.params[CLASS_PRIOR]
        for rows in chunks(len(x), shares.shape[1] * self.n_features, _PROGRAM_ELEMENTS):
            scores = torch.stack([_log_density(one, x[rows]) for one in self.likelihoods])
            scores = (scores.mT + shares.log()[..., None]).unflatten(0, (-1, 1, self.n_draws))
            yield scores.clamp_min(LEAST_SCORE) if to_classify else scores

    def select(self, replicas: Sequence[int]) -> "ProgramPredictor":
        return replace(self, params=take(self.params, spread(replicas, self.n_draws)))

    def mixture(self, draw: int) -> list[tuple[Program, Params]]:
        program = Program(self.family, self.params[CLASS_PRIOR].shape[1], self.n_features)
        return [(program, take(self.params, draw))]

    def tables(self, layout: Layout, task: Task) -> Tables:
        view, classes = self.view, tuple(task.classes.tolist())
        names = tuple(feature_names(view, layout, self.n_features))
        with isolated(0, CPU), torch.no_grad():
            dims, labels = trace_axes(site_values, self.family, classes, names)
            values = [take(self.params, at) for at in range(self.n_draws)]
            draws = [site_values(self.family, len(classes), len(names), one) for one in values]
            tables = site_tables(draws, dims, labels)
            if isinstance(view, Filled) and "mean" not in tables:
                with suppress(NotImplementedError):
                    means = torch.stack([one.mean.flatten(1) for one in self.likelihoods]).mean(0)
                    means = view.shift + view.scale * means
                    tables["mean"] = labelled("mean", means, ("class", "feature"), **labels)
        return scaling(view, layout) | tables


def _log_density(likelihood: Any, x: Tensor) -> Tensor:
    try:
        try:
            return checked_log_density(likelihood, x)
        except RuntimeError:
            # A user's own log_prob may make tensors, and count on their being float64.
            with isolated(0, x.device):
                return checked_log_density(likelihood, x)
    except ValueError as error:
        raise InputError(f"The family refuses X: {str(error).splitlines()[0]}") from error


def log_mean(log_values: Tensor, dim: int) -> Tensor:
    if log_values.shape[dim] == 1:
        return log_values.squeeze(dim)
    return log_values.logsumexp(dim) - log(log_values.shape[dim])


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


def means(agent: Any) -> pd.DataFrame:
    """Each class's mean of each numeric column that varies, in the units of ``X``.

    A fit on sparse rows, on principal components or on several labels has none.
    """
    return _class_moments(agent)[0]


def variances(agent: Any) -> pd.DataFrame:
    """The variances that go with ``means_``. With posterior draws, those of a new row."""
    return _class_moments(agent)[1]


def _class_moments(agent: Any) -> list[pd.DataFrame]:
    model, layout = agent.predictor_, agent.schema_.layout
    if agent.task_.multilabel or not isinstance(view := model.view, Cells | Filled):
        raise AttributeError("Only a fit on dense columns with one target has class moments.")
    if isinstance(view, Cells):
        columns = positions = view.varies.nonzero()[:, 0]
        shift, scale = view.mean[columns], view.scale[columns]
    else:
        positions = (view.kept < layout.n_numeric).nonzero()[:, 0]
        columns, shift, scale = (part[positions] for part in (view.kept, view.shift, view.scale))
    with isolated(0, CPU):
        draws = [model.mixture(draw)[0] for draw in range(model.n_draws)]
        likelihoods = [program.at(params)[1] for program, params in draws]
        normals = [getattr(likelihood, "normal", likelihood) for likelihood in likelihoods]
        means = torch.stack([normal.mean[:, positions] for normal in normals])
        within = torch.stack([normal.variance[:, positions] for normal in normals]).mean(0)
    moments = (means.mean(0) * scale + shift, (within + means.var(0, correction=0)) * scale**2)
    classes = pd.Index(agent.classes_, name="class")
    names = [layout.name(column) for column in columns.tolist()]
    return [pd.DataFrame(moment.numpy(), classes, names) for moment in moments]


def site_tables(draws: list[Params], dims: Labels, labels: Labels) -> Tables:
    """Return the mean of each of a user's sites that has a value."""
    means = {name: all_.double().mean(0) for name, all_ in join_params(draws).items()}
    filled = {name: mean for name, mean in means.items() if mean.numel()}
    return {name: labelled(name, one, dims.get(name, ()), **labels) for name, one in filled.items()}

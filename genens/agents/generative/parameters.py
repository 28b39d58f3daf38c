"""A fitted generative model's parameters as labelled tables, in the user's units."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from genens.agents.generative.families import priors
from genens.agents.generative.families.gaussian import GaussianFamily
from genens.agents.generative.families.naive import NaiveFamily
from genens.agents.generative.families.network import NetworkFamily
from genens.agents.generative.families.super_parent import SuperParentFamily
from genens.agents.generative.predictors import ProgramPredictor
from genens.agents.inspectable import Axis, Tables, feature_names, labelled, scaling
from genens.data.devices import CPU
from genens.data.table import Layout
from genens.data.tasks import Task
from genens.data.views import Cells, Filled
from genens.inference.posterior import Labels, site_values, trace_axes
from genens.inference.program import CLASS_PRIOR, Params, isolated, take

# Values with a leading axis of models, and the names of their other axes.
_Named = dict[str, tuple[Tensor, tuple[str, ...]]]


def means(agent: Any) -> pd.DataFrame:
    """Each class's mean of each numeric column that varies, in the units of ``X``.

    A fit on sparse rows, on principal components or on several labels has none.
    """
    return _moments(agent)[0]


def variances(agent: Any) -> pd.DataFrame:
    """The variances that go with ``means_``. With posterior draws, those of a new row."""
    return _moments(agent)[1]


def _moments(agent: Any) -> list[pd.DataFrame]:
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


def generative_tables(predictor: Any, layout: Layout, task: Task) -> Tables:
    """With posterior draws, each number is the mean of its value in each draw."""
    if isinstance(predictor, ProgramPredictor):
        return _own_family(predictor, layout, task)
    leading: list[Axis] = [("label", task.names)] if task.multilabel else []
    if hasattr(predictor, "parents"):
        leading.insert(0, ("parent", [layout.name(at) for at in predictor.parents[0].tolist()]))
    model = getattr(predictor, "dependent", predictor)
    family, params, view = model.family, model.params, model.view
    labels: Any = {"class": task.classes, "feature": feature_names(view, layout, model.n_features)}
    if isinstance(view, Cells):
        labels["numeric_feature"] = labels["feature"][: layout.n_numeric]
        labels["level"] = layout.level_names()
        labels["term"] = [*labels["numeric_feature"], *labels["level"]]
    if in_units := _IN_UNITS.get(type(family)):
        named = in_units(family, params, view)
    else:
        named = {name: (params[name], dims) for name, dims in family.dims().items()}
    named = {CLASS_PRIOR: (params[CLASS_PRIOR], ("class",))} | named
    tables = {}
    for name, (values, dims) in named.items():
        sizes = [len(names) for _, names in leading]
        mean = values.unflatten(0, (*sizes, -1)).mean(len(sizes))
        own = zip(dims, values.shape[1:], strict=True)
        axes = [*leading, *((axis, labels.get(axis, range(size))) for axis, size in own)]
        tables[name] = labelled(name, mean, axes)
    # A projection of the columns, or words, cannot be put back in the user's units.
    return tables if isinstance(view, Cells | Filled) else tables | scaling(view, layout)


def _gaussian(family: GaussianFamily, params: Params, view: Any) -> _Named:
    whitener, mean = family.whitener(params), params["loc"]
    covariance = torch.linalg.inv(whitener.mT @ whitener)
    if isinstance(view, Filled):
        mean = view.shift + view.scale * mean
        covariance = covariance * view.scale * view.scale[:, None]
    named: _Named = {}
    state: tuple[str, ...] = ("class",)
    if family.n_components > 1:
        state, shape = ("class", "component"), (-1, family.n_components)
        mean = mean.unflatten(1, shape)
        covariance = covariance if family.tied else covariance.unflatten(1, shape)
        named["mixture"] = (params["mixture"], state)
    return named | {
        "mean": (mean, (*state, "feature")),
        "covariance": (covariance, (*(() if family.tied else state), "feature", "feature")),
    }


def _naive(family: NaiveFamily, params: Params, view: Cells) -> _Named:
    """A column that the model leaves out has NaN."""
    named: _Named = {}
    numeric, levels = (mask / mask for mask in family.masks)
    if family.n_numeric:
        dims = ("class", "numeric_feature")
        named["mean"] = (numeric * (view.mean + view.scale * params["loc"]), dims)
        named["variance"] = (numeric * view.scale**2 / family.precision(params), dims)
    if family.levels:
        shares = priors.log_levels(params, family.level_columns).exp()
        shares = shares * (levels if shares.ndim == 3 else levels[:, None])
        named["probability"] = (shares, ("class", "level"))
    return named


def _super_parent(family: SuperParentFamily, params: Params, view: Cells) -> _Named:
    """A child's mean is ``intercept + slope * parent``, or plus the slope of the parent's value."""
    naive = family.naive
    named = _naive(naive, params, view)
    if naive.levels:
        shares = named["probability"][0].masked_fill(family.tables_used == 0, torch.nan)
        named["probability"] = (shares, ("class", "parent_term", "level"))
    if naive.n_numeric:
        slope = params["slope"] * params["precision"].rsqrt()[:, :, None] * view.scale
        slope = slope * family.slopes_used
        parents = family.parents.clamp_max(naive.n_numeric - 1)[:, None, None]
        slope[:, :, 0] /= view.scale[parents]
        mean, dims = named.pop("mean")
        named["intercept"] = (mean - slope[:, :, 0] * view.mean[parents], dims)
        named["slope"] = (slope, ("class", "parent_term", "numeric_feature"))
    return named


def _network(family: NetworkFamily, params: Params, view: Cells) -> _Named:
    """A number's mean is its intercept plus its slopes times the terms: numbers and categories."""
    graphs = family.graphs
    named: _Named = {}
    if graphs.n_numeric:
        dims, used = ("class", "numeric_feature"), torch.where(view.varies, 1.0, torch.nan)
        slope = graphs.by_term(family.slopes(params)) * view.scale[:, None]
        of_numbers = slope[..., : graphs.n_numeric].div_(view.scale)
        intercept = view.mean + view.scale * params["loc"] - of_numbers @ view.mean
        named["intercept"] = (used * intercept, dims)
        named["slope"] = (slope, (*dims, "term"))
        named["variance"] = (used * view.scale**2 / params["precision"], dims)
    if graphs.levels:
        shares = priors.log_levels(params, graphs.level_columns).exp()
        shares = shares.masked_fill(~graphs.has_state[:, None], torch.nan)
        named["probability"] = (shares, ("class", "parent_state", "level"))
    return named


_IN_UNITS: dict[type, Callable[[Any, Params, Any], _Named]] = {
    GaussianFamily: _gaussian,
    NaiveFamily: _naive,
    SuperParentFamily: _super_parent,
    NetworkFamily: _network,
}


def _own_family(model: ProgramPredictor, layout: Layout, task: Task) -> Tables:
    view, classes = model.view, tuple(task.classes.tolist())
    names = tuple(feature_names(view, layout, model.n_features))
    with isolated(0, CPU), torch.no_grad():
        dims, labels = trace_axes(site_values, model.family, classes, names)
        values = [take(model.params, at) for at in range(model.n_draws)]
        draws = [site_values(model.family, len(classes), len(names), one) for one in values]
        try:
            means = torch.stack([model.mixture(0)[0][0].at(one)[1].mean for one in values]).mean(0)
        except NotImplementedError:
            means = None
    tables = site_tables(draws, dims, labels)
    if means is not None and isinstance(view, Filled):
        axes = [("class", classes), ("feature", names)]
        tables.setdefault("mean", labelled("mean", view.shift + view.scale * means, axes))
    return scaling(view, layout) | tables


def site_tables(draws: list[Params], dims: Labels, labels: Labels) -> Tables:
    """Return the mean of each of a user's sites that has a value."""
    tables = {}
    for name in draws[0]:
        mean = torch.stack([draw[name].double() for draw in draws]).mean(0)
        axes = zip(dims.get(name, ()), mean.shape, strict=False)
        if mean.numel():
            tables[name] = labelled(name, mean, [(at, labels.get(at, range(n))) for at, n in axes])
    return tables

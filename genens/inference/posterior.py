"""Posterior draws with their rows and the names of their axes, and their hand-over to ArviZ."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from genens.inference.columns import WithColumns
from genens.inference.family import CLASS_PRIOR, Params
from genens.inference.program import Program, class_log_density, isolated
from genens.progress import track
from genens.stored import stored

_NOT_SAMPLED = "observed_data"
Labels = dict[str, tuple[str, ...]]


def inference_data(
    groups: dict[str, dict[str, np.ndarray]],
    dims: dict[str, dict[str, tuple[str, ...]]],
    coords: dict[str, Any],
) -> Any:
    """Wrap arrays, given by group and name, in the container of the installed ArviZ.

    Arrays lead with ``(chains, draws)``, except observed ones. ``dims`` names their other axes.
    """
    with warnings.catch_warnings():
        # 0.23 announces 1.0 on import, and both are supported.
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    import xarray

    datasets: dict[str, Any] = {}
    for group, arrays in groups.items():
        leading = () if group == _NOT_SAMPLED else ("chain", "draw")
        named = dims.get(group, {})
        dataset = xarray.Dataset(
            {name: ((*leading, *named.get(name, ())), array) for name, array in arrays.items()},
            attrs={"inference_library": "genens"},
        )
        labels = {axis: list(coords.get(str(axis), range(n))) for axis, n in dataset.sizes.items()}
        datasets[group] = dataset.assign_coords(labels)
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


def site_values(family: Any, n_classes: int, n_features: int, given: Params) -> Params:
    """Run a family at ``given`` values, and return its latent and deterministic sites."""
    parameters = Program(family, n_classes, n_features).parameters
    sites = poutine.trace(poutine.condition(parameters, data=given)).get_trace().nodes
    return {
        name: site["value"]
        for name, site in sites.items()
        if site["type"] == "sample" and not site_is_subsample(site)
    }


def trace_axes(
    values: Callable[[Any, int, int], Params],
    function: Any,
    classes: tuple[str, ...],
    features: tuple[str, ...],
) -> tuple[Labels, Labels]:
    """Return each site's axes, and their labels, from ``values(function, classes, features)``."""
    grown = {"feature": (features, function)}
    if isinstance(function, WithColumns):
        grown = dict(function.grown())

    def shapes(function: Any, n_classes: int, n_features: int) -> dict[str, tuple[int, ...]]:
        try:
            found = values(function, n_classes, n_features)
        except Exception:
            # Code written for one size may fail in any way at another; its axes stay unnamed.
            return {}
        return {name: tuple(value.shape) for name, value in found.items()}

    labels = {"class": classes} | {axis: names for axis, (names, _) in grown.items()}
    larger = {"class": shapes(function, len(classes) + 1, len(features))}
    larger |= {at: shapes(one, len(classes), len(features) + 1) for at, (_, one) in grown.items()}

    def axis_name(site: str, axis: int, size: int) -> str:
        for name, found in larger.items():
            if size == len(labels[name]) and found.get(site, ())[axis : axis + 1] == (size + 1,):
                return name
        return f"{site}_dim_{axis}"

    dims = {
        site: tuple(axis_name(site, *axis) for axis in enumerate(shape))
        for site, shape in shapes(function, len(classes), len(features)).items()
    }
    return {**dims, CLASS_PRIOR: ("class",)}, labels


def family_axes(
    family: Any, classes: tuple[str, ...], features: tuple[str, ...]
) -> tuple[Labels, Labels]:
    return trace_axes(partial(site_values, given={}), family, classes, features)


@stored("posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of one model's parameters, along a leading axis that runs chain by chain.

    Attributes
    ----------
    diverging : (draws,) or None
        Which draws of NUTS diverged. None for mean-field draws.
    x : (rows, features)
        The training rows as the family models them; may hold NaN.
    targets : (rows, classes)
        One-hot, and zeros when unlabelled.
    rows : (rows,)
        Their positions in the user's ``X``.
    log_jacobian : (rows,)
        Added to a log density, gives it in the user's units.
    dims, coords
        The named axes of sites, and their labels. "class" and "feature" need no labels here.
    caveat
        Why the log density of ``x`` is not that of the user's cells, or "".
    """

    family: Any
    draws: Params
    n_chains: int
    diverging: Tensor | None
    x: Tensor
    targets: Tensor
    rows: Tensor
    log_jacobian: Tensor
    class_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    dims: dict[str, tuple[str, ...]]
    coords: dict[str, tuple[str, ...]]
    caveat: str = ""

    def to_arviz(self, seed: int, scored: str = "rows") -> Any:
        """Return an ``InferenceData`` under ArviZ 0.x, and a ``DataTree`` under 1.x."""
        with isolated(seed, self.x.device), torch.no_grad():
            of_rows, of_classes, replicated = self._pointwise()
            dims, labels = family_axes(self.family, self.class_names, self.feature_names)
        dims, labeled = {**dims, **self.dims}, self.targets.sum(1) > 0
        log_likelihood = {"x": of_rows} if scored == "rows" else {}
        if scored == "classes" or self.caveat:
            log_likelihood["y"] = of_classes[:, labeled]
        if len(log_likelihood) > 1:
            warnings.warn(
                f"This model {self.caveat}, so the log-likelihood of its rows cannot be compared "
                "with other models'. Call to_arviz('classes') on each model that you compare.",
                stacklevel=3,
            )
        sampled = {
            "posterior": self.draws,
            "sample_stats": {} if self.diverging is None else {"diverging": self.diverging},
            "log_likelihood": log_likelihood,
            "posterior_predictive": {} if replicated is None else {"x": replicated},
        }
        groups = {
            group: {name: self._by_chain(value) for name, value in values.items()}
            for group, values in sampled.items()
            if values
        }
        groups["observed_data"] = {"x": self.x.cpu().numpy()}
        coords = {
            "row": self.rows.cpu().numpy(),
            "labeled_row": self.rows[labeled].cpu().numpy(),
            **labels,
            **self.coords,
        }
        dims = {name: _distinct(axes, coords) for name, axes in dims.items() if name in self.draws}
        cells: dict[str, tuple[str, ...]] = {"x": ("row", "feature")}
        group_dims: dict[str, dict[str, tuple[str, ...]]] = {
            "posterior": dims,
            "log_likelihood": {"x": ("row",), "y": ("labeled_row",)},
            "posterior_predictive": cells,
            "observed_data": cells,
        }
        return inference_data(groups, group_dims, coords)

    def _by_chain(self, values: Tensor) -> np.ndarray:
        # A copy, so that editing the result leaves the model as it is.
        return values.unflatten(0, (self.n_chains, -1)).cpu().numpy().copy()

    def _pointwise(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return log likelihoods ``(draws, rows)`` of rows and of their classes, and new rows."""
        program = Program(self.family, len(self.class_names), self.x.shape[1])
        n_draws, n_rows = len(self.draws[CLASS_PRIOR]), len(self.x)
        possible = (self.targets > 0) | (self.targets.sum(1, keepdim=True) == 0)
        log_likelihood, marginal = torch.empty(2, n_draws, n_rows)
        replicated: Tensor | None = torch.empty(n_draws, *self.x.shape, dtype=torch.float32)
        for at in track("Scoring the draws", range(n_draws)):
            shares, likelihood = program.at({name: part[at] for name, part in self.draws.items()})
            joint = class_log_density(likelihood, self.x) + shares.log()
            marginal[at] = joint.logsumexp(1)
            log_likelihood[at] = joint.masked_fill(~possible, -torch.inf).logsumexp(1)
            if replicated is not None:
                classes = torch.multinomial(shares * possible, 1)[:, 0]
                try:
                    replicated[at] = likelihood.sample((n_rows,))[torch.arange(n_rows), classes]
                except NotImplementedError:
                    replicated = None
        if replicated is not None:
            replicated.masked_fill_(self.x.isnan(), torch.nan)
        return log_likelihood + self.log_jacobian, log_likelihood - marginal, replicated


def _distinct(axes: tuple[str, ...], coords: dict[str, Any]) -> tuple[str, ...]:
    """Rename a repeated axis, as of a covariance matrix, and add its labels to ``coords``."""
    names = []
    for at, axis in enumerate(axes):
        repeats = axes[:at].count(axis)
        names.append(f"{axis}_{repeats + 1}" if repeats else axis)
        if axis in coords:
            coords[names[-1]] = coords[axis]
    return tuple(names)

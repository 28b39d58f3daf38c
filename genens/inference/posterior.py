"""Posterior draws with their rows and the names of their axes, and their hand-over to ArviZ."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.inference.missing import class_log_density
from genens.inference.program import CLASS_PRIOR, Params, Program, WithColumns, isolated, take
from genens.progress import track
from genens.stored import stored_dataclass

Labels = dict[str, tuple[str, ...]]
# An array with the names of its axes, as xarray takes it.
_Variable = tuple[tuple[str, ...], np.ndarray]


def site_values(family: Any, n_classes: int, n_features: int, at: Params | None = None) -> Params:
    """Run a family at any given values, and return its latent and deterministic sites."""
    sites = Program(family, n_classes, n_features).sites(at or {})
    return {name: site["value"] for name, site in sites.items()}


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


@stored_dataclass("posterior")
class Posterior:
    """Draws of one model's parameters, along a leading axis that runs chain by chain."""

    family: Any  # The Pyro function; or for a whole model, an object with joint_at(x, draw).
    draws: Params
    n_chains: int
    diverging: Tensor | None  # (draws,), or None for mean-field draws
    x: Tensor  # The training rows as the family models them; they may hold NaN.
    targets: Tensor  # (rows, classes): one-hot, and zeros when unlabelled
    rows: Tensor  # Their positions in the user's X.
    log_jacobian: Tensor  # (rows,): added to a log density, it gives one in the user's units
    class_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    dims: Labels  # The named axes of the sites.
    coords: Labels  # The labels of those axes, but for "class" and "feature".
    caveat: str = ""  # Why the log density of x is not that of the user's cells.

    def to_arviz(self, seed: int, scored: str = "rows") -> Any:
        """Return an ``InferenceData`` under ArviZ 0.x, and a ``DataTree`` under 1.x."""
        with isolated(seed, self.x.device), torch.no_grad():
            of_rows, of_classes, replicated = self._pointwise()
            names = (self.class_names, self.feature_names)
            dims, labels = trace_axes(site_values, self.family, *names)
        dims, labeled = {**dims, **self.dims}, self.targets.sum(1) > 0
        log_likelihood = {"x": self._by_chain(of_rows, "row")} if scored == "rows" else {}
        if scored == "classes" or self.caveat:
            log_likelihood["y"] = self._by_chain(of_classes[:, labeled], "labeled_row")
        if len(log_likelihood) > 1:
            warnings.warn(
                f"This model {self.caveat}, so the log-likelihood of its rows cannot be compared "
                "with other models'. Call to_arviz('classes') on each model that you compare.",
                stacklevel=3,
            )
        rows = {"row": self.rows.cpu().numpy(), "labeled_row": self.rows[labeled].cpu().numpy()}
        coords, cells = {**rows, **labels, **self.coords}, ("row", "feature")
        posterior = {
            name: self._by_chain(value, *_distinct(dims.get(name, ()), coords))
            for name, value in self.draws.items()
        }
        groups = {"posterior": posterior, "log_likelihood": log_likelihood}
        if self.diverging is not None:
            groups["sample_stats"] = {"diverging": self._by_chain(self.diverging)}
        if replicated is not None:
            groups["posterior_predictive"] = {"x": self._by_chain(replicated, *cells)}
        groups["observed_data"] = {"x": (cells, self.x.cpu().numpy())}
        return _inference_data(groups, coords)

    def _by_chain(self, values: Tensor, *axes: str) -> _Variable:
        # A copy, so that editing the result leaves the model as it is.
        array = values.unflatten(0, (self.n_chains, -1)).cpu().numpy().copy()
        return ("chain", "draw", *axes), array

    def _pointwise(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return log likelihoods ``(draws, rows)`` of rows and of their classes, and new rows."""
        program = Program(self.family, len(self.class_names), self.x.shape[1])
        n_draws, n_rows = len(next(iter(self.draws.values()))), len(self.x)
        possible = (self.targets > 0) | (self.targets.sum(1, keepdim=True) == 0)
        log_likelihood, marginal = torch.empty(2, n_draws, n_rows)
        replicated: Tensor | None = torch.empty(n_draws, *self.x.shape, dtype=torch.float32)
        for at in track("Scoring the draws", range(n_draws)):
            if callable(self.family):
                shares, likelihood = program.at(take(self.draws, at))
                joint = class_log_density(likelihood, self.x) + shares.log()
            else:
                joint, replicated = self.family.joint_at(self.x, at), None
            marginal[at] = joint.logsumexp(1)
            log_likelihood[at] = joint.masked_fill(~possible, -torch.inf).logsumexp(1)
            if replicated is not None:
                classes = torch.multinomial(shares * possible, 1)[:, 0]
                try:
                    drawn = likelihood.sample((n_rows,)).flatten(2)
                    replicated[at] = drawn[torch.arange(n_rows), classes]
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


def _inference_data(groups: dict[str, dict[str, _Variable]], coords: dict[str, Any]) -> Any:
    """Wrap arrays, given by group and name, in the container of the installed ArviZ."""
    with warnings.catch_warnings():
        # 0.23 announces 1.0 on import, and both are supported.
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    import xarray

    datasets: dict[str, Any] = {}
    for group, variables in groups.items():
        dataset = xarray.Dataset(variables, attrs={"inference_library": "genens"})
        labels = {axis: list(coords.get(str(axis), range(n))) for axis, n in dataset.sizes.items()}
        datasets[group] = dataset.assign_coords(labels)
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)

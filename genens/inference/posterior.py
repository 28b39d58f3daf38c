"""Posterior draws with the rows that they were fitted to, and what ArviZ needs from both."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pyro import poutine
from torch import Tensor

from genens.inference.arviz_adapter import inference_data
from genens.inference.family import CLASS_PRIOR, Params
from genens.inference.program import Program, isolated
from genens.progress import track
from genens.stored import stored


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

    def to_arviz(self, seed: int) -> Any:
        """Return an ``InferenceData`` under ArviZ 0.x, and a ``DataTree`` under 1.x."""
        with isolated(seed, self.x.device), torch.no_grad():
            log_likelihood, replicated = self._pointwise()
            dims = {**self._traced_dims(), **self.dims}
        sampled = {
            "posterior": self.draws,
            "sample_stats": {} if self.diverging is None else {"diverging": self.diverging},
            "log_likelihood": {"x": log_likelihood},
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
            "class": self.class_names,
            "feature": self.feature_names,
            **self.coords,
        }
        dims = {name: _distinct(axes, coords) for name, axes in dims.items() if name in self.draws}
        cells: dict[str, tuple[str, ...]] = {"x": ("row", "feature")}
        group_dims: dict[str, dict[str, tuple[str, ...]]] = {
            "posterior": dims,
            "log_likelihood": {"x": ("row",)},
            "posterior_predictive": cells,
            "observed_data": cells,
        }
        return inference_data(groups, group_dims, coords)

    def _by_chain(self, values: Tensor) -> np.ndarray:
        # A copy, so that editing the result leaves the model as it is.
        return values.unflatten(0, (self.n_chains, -1)).cpu().numpy().copy()

    def _pointwise(self) -> tuple[Tensor, Tensor | None]:
        """Return log likelihoods ``(draws, rows)`` and new rows ``(draws, rows, features)``."""
        program = Program(self.family, len(self.class_names), self.x.shape[1])
        n_draws, n_rows = len(self.draws[CLASS_PRIOR]), len(self.x)
        possible = (self.targets > 0) | (self.targets.sum(1, keepdim=True) == 0)
        log_likelihood = torch.empty(n_draws, n_rows)
        replicated: Tensor | None = torch.empty(n_draws, *self.x.shape, dtype=torch.float32)
        for at in track("Scoring the draws", range(n_draws)):
            shares, likelihood = program.at({name: part[at] for name, part in self.draws.items()})
            joint = likelihood.log_prob(self.x[:, None]) + shares.log()
            log_likelihood[at] = joint.masked_fill(~possible, -torch.inf).logsumexp(1)
            if replicated is not None:
                classes = torch.multinomial(shares * possible, 1)[:, 0]
                try:
                    replicated[at] = likelihood.sample((n_rows,))[torch.arange(n_rows), classes]
                except NotImplementedError:
                    replicated = None
        if replicated is not None:
            replicated.masked_fill_(self.x.isnan(), torch.nan)
        return log_likelihood + self.log_jacobian, replicated

    def _traced_dims(self) -> dict[str, tuple[str, ...]]:
        """Name the axes that grow by one with the number of classes, or of features."""
        n_classes, n_features = len(self.class_names), self.x.shape[1]
        grown = {
            "class": (n_classes, _site_shapes(Program(self.family, n_classes + 1, n_features))),
            "feature": (n_features, _site_shapes(Program(self.family, n_classes, n_features + 1))),
        }

        def axis_name(site: str, axis: int, size: int) -> str:
            for name, (usual, shapes) in grown.items():
                if size == usual and shapes.get(site, ())[axis : axis + 1] == (size + 1,):
                    return name
            return f"{site}_dim_{axis}"

        dims = {
            site: tuple(axis_name(site, *axis) for axis in enumerate(values.shape[1:]))
            for site, values in self.draws.items()
        }
        return {**dims, CLASS_PRIOR: ("class",)}


def _site_shapes(program: Program) -> dict[str, tuple[int, ...]]:
    try:
        sites = poutine.trace(program.parameters).get_trace().nodes
    except Exception:
        # A family written for one size may fail in any way at another; its axes stay unnamed.
        return {}
    samples = {name: site for name, site in sites.items() if site["type"] == "sample"}
    return {name: tuple(site["value"].shape) for name, site in samples.items()}


def _distinct(axes: tuple[str, ...], coords: dict[str, Any]) -> tuple[str, ...]:
    """Rename a repeated axis, as of a covariance matrix, and add its labels to ``coords``."""
    names = []
    for at, axis in enumerate(axes):
        repeats = axes[:at].count(axis)
        names.append(f"{axis}_{repeats + 1}" if repeats else axis)
        if axis in coords:
            coords[names[-1]] = coords[axis]
    return tuple(names)

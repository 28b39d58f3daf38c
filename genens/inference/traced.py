"""A user's Pyro function as a batch of models for EM: exactly, or interpolated between knots."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyro
import torch
from scipy import sparse
from torch import Tensor
from torch.distributions import Independent, MixtureSameFamily, biject_to, constraints
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

from genens.data.sparse_views import SparseRows
from genens.inference.em import BatchedFamily
from genens.inference.missing import class_log_density, observed_log_density
from genens.inference.program import (
    CLASS_PRIOR,
    Constrain,
    Params,
    Program,
    Site,
    flattened,
    isolated,
    join_params,
    take,
    unflattened,
)

_KNOTS = 28
# Parameters start this far from their prior's mean, which sets a mixture's components apart.
_JITTER = 0.3
# Reads what is wanted from one run of the function: its sites, and the distribution.
_Read = Callable[[Constrain, Any], Params]


class TracedFamily(BatchedFamily):
    """Runs the function for all models at once, under ``vmap``. Its parameters are unconstrained.

    A hierarchical prior has no mode: its density grows without end as a learned scale shrinks. So
    there each site is integrated out by Laplace's method, with a diagonal curvature. That gives
    empirical Bayes, and in the limit of many rows the mode.
    """

    is_linear = False

    def __init__(self, program: Program, x: Tensor, seed: int) -> None:
        self.program, self._device, self._can_batch = program, x.device, True
        with isolated(seed, x.device), pyro.validation_enabled(False), _Start({}) as start:
            likelihood = program.family(program.n_classes, program.n_features)
            density = class_log_density(likelihood, x[:2]).sum()
            self.cells = _cells(likelihood, x[:1])
        shares = {CLASS_PRIOR: x.new_full((program.n_classes,), 1 / program.n_classes)}
        self.start = {name: value.detach()[None] for name, value in (shares | start.free).items()}
        # A hyperparameter is a site that reaches the rows only through other sites' priors.
        self._is_hierarchical = density.requires_grad and any(
            gradient is None
            for gradient in torch.autograd.grad(density, [*start.free.values()], allow_unused=True)
        )
        self._tapes: dict[Tensor | None, _Tape] = {}
        self._information: Params = {}
        self._spreads: Params = {}

    @property
    def width(self) -> int:
        return self.program.n_features

    def _each(self, read: _Read, params: Params) -> Params:
        """Return what ``read`` gives for each model, along a leading axis."""

        def one(free: Params) -> Params:
            with Constrain(free) as handler:
                likelihood = self.program.family(self.program.n_classes, self.program.n_features)
            return read(handler, likelihood)

        with isolated(0, self._device), pyro.validation_enabled(False):
            if self._can_batch:
                with suppress(RuntimeError):
                    return torch.vmap(one)(params)
            # The function branches on a tensor's value, or writes into a tensor.
            self._can_batch = False
            return join_params([one(take(params, at)) for at in range(len(params[CLASS_PRIOR]))])

    def _read_terms(self, knots: Tensor | None, handler: Constrain, likelihood: Any) -> Params:
        found = {"log prior": torch.zeros(()) + handler.log_prior()}
        if self._is_hierarchical:
            found["log prior"] = found["log prior"] + handler.log_jacobian()
            for site in handler.sites:
                free = handler.free.get(site["name"])
                if free is not None and (spread := _spread(site["fn"], free)) is not None:
                    found[site["name"]] = spread
        return found if knots is None else found | {"at knots": _cells(likelihood, knots)}

    def terms(self, params: Params, knots: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The coefficients are the log densities at any ``knots``, or else the parameters."""
        run = partial(self._each, partial(self._read_terms, knots))
        if self._can_batch and knots not in self._tapes:
            self._tapes[knots] = _Tape(run, params)
        # What runs under vmap depends on no tensor's value, so its tape holds for all parameters.
        found = (self._tapes[knots] if self._can_batch else run)(params)
        self._spreads = {name: found[name] for name in params if name in found}
        log_prior = found["log prior"]
        for name, spread in self._spreads.items():
            precision = spread**-2 + self._information.get(name, 0.0)
            log_prior = log_prior - precision.log().reshape(len(spread), -1).sum(1) / 2
        return flattened(params) if knots is None else found["at knots"].flatten(1, 2), log_prior

    def adapt(self, curvature: Params) -> bool:
        """Keep the part of the curvature that is the rows', and not the prior's."""
        for name, spread in self._spreads.items():
            self._information[name] = (curvature[name] - spread.detach() ** -2).clamp_min(0)
        return self._is_hierarchical

    def constrained(self, params: Params) -> Params:
        """Return the values of the sites."""
        values = self._each(lambda handler, _: handler.params, params)
        return {CLASS_PRIOR: params[CLASS_PRIOR]} | values

    def scores(self, coefficients: Tensor, features: Any) -> Tensor:
        def read(_: Constrain, likelihood: Any) -> Params:
            return {"scores": class_log_density(likelihood, features).T}

        return self._each(read, unflattened(coefficients, self.start))["scores"]


class InterpolatedFamily(BatchedFamily):
    """A traced family of independent cells, or a mixture of such, as an exponential family.

    A cell's log density is a parabola through the nearest three of its column's knots. The function
    then runs on the knots alone, and all rows are one sparse product. That is exact for normal
    cells, and for columns with few values.
    """

    tolerates_rounding = True

    def __init__(self, exact: TracedFamily, x: Tensor) -> None:
        assert exact.cells is not None
        self._exact, self.n_components = exact, exact.cells.shape[1]
        knots = [_knots(column) for column in x.T.cpu().numpy()]
        size = max(3, *map(len, knots))
        padded = [np.pad(own, (0, size - len(own)), "edge") for own in knots]
        self._knots = x.new_tensor(np.stack(padded)).T
        # A column with few values is padded with far-off places, on which no cell has weight.
        beyond = (self._knots.diff(dim=0, prepend=self._knots[:1] - 1) == 0).cumsum(0)
        self._places = (self._knots + 1e3 * beyond * (1 + self._knots.abs())).T.contiguous()

    @property
    def width(self) -> int:
        return 3 * len(self._places)

    def adapt(self, curvature: Params) -> bool:
        return self._exact.adapt(curvature)

    def terms(self, params: Params) -> tuple[Tensor, Tensor]:
        return self._exact.terms(params, self._knots)

    def miss(self, params: Params, x: Tensor) -> Tensor:
        """Return how far each model's ``log p(x)`` is from the exact one, in the mean per cell."""
        exact = self._exact.scores(flattened(params), x)
        own = self.scores(self.terms(params)[0], self.features(x))
        return (own.logsumexp(1) - exact.logsumexp(1)).abs().mean(1) / x.shape[1]

    def features(self, x: Tensor) -> SparseRows:
        """Return each cell's three weights, by Lagrange's formula, and then a 1."""
        places, cells = self._places.to(x), x.T.contiguous()
        first = torch.searchsorted((places[:, 1:-2] + places[:, 2:-1]) / 2, cells)
        a, b, c = (places.gather(1, first + at) for at in range(3))
        triples = ((a, b, c), (b, c, a), (c, a, b))
        parts = [(cells - u) / (own - u) * ((cells - v) / (own - v)) for own, u, v in triples]
        weights = torch.cat([*parts, x.new_ones(1, len(x))]).nan_to_num().T
        first = first * len(places) + torch.arange(len(places), device=x.device)[:, None]
        last = first.new_full((1, len(x)), places.numel())
        columns = torch.cat([*(first + at * len(places) for at in range(3)), last]).T
        data = (weights.flatten().cpu().numpy(), columns.flatten().cpu().numpy())
        starts = np.arange(len(x) + 1) * weights.shape[1]
        matrix = sparse.csr_array((*data, starts), (len(x), places.numel() + 1))
        matrix.eliminate_zeros()
        return SparseRows(matrix, x.device)


def _knots(column: np.ndarray) -> np.ndarray:
    """Return a column's values, or some whose density follows the root of the column's."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) > _KNOTS:
        places = np.r_[0, np.sqrt(np.diff(values) * (counts[1:] + counts[:-1])).cumsum()]
        values = values[places.searchsorted(np.linspace(0, places[-1], _KNOTS))]
    # They must differ in float32 too.
    return values[np.unique(values.astype(np.float32), return_index=True)[1]]


def _cells(likelihood: Any, x: Tensor) -> Any:
    """Return ``(classes, components, cells + 1)``, or None unless cells are independent.

    These are the log densities of the cells of ``x``, row by row, and the component's log share.
    """
    x, shares = x[:, None, None], x.new_zeros(likelihood.batch_shape[0], 1)
    if is_mixture := isinstance(likelihood, MixtureSameFamily):
        shares = likelihood.mixture_distribution.logits
        likelihood = likelihood.component_distribution
    if isinstance(likelihood, Independent) and len(likelihood.base_dist.event_shape) == 0:
        cells = observed_log_density(likelihood.base_dist, x.unflatten(-1, likelihood.event_shape))
    elif hasattr(likelihood, "cell_log_prob"):
        cells = likelihood.cell_log_prob(x)
    else:
        return None
    cells = (cells if is_mixture else cells.transpose(1, 2)).movedim(0, 2).flatten(2)
    return torch.cat([cells, shares.expand(cells.shape[:2])[..., None]], 2)


def _spread(prior: Any, free: Tensor) -> Tensor | None:
    """Return about how widely a prior spreads its unconstrained values, if it has moments."""
    while isinstance(prior, Independent):
        prior = prior.base_dist
    if hasattr(prior, "loc") and hasattr(prior, "scale"):
        return prior.scale.expand_as(free)
    try:
        is_real = getattr(prior.support, "base_constraint", prior.support) is constraints.real
        spread = prior.stddev if is_real else prior.stddev / prior.mean
    except NotImplementedError:
        return None
    # A simplex has one free value less.
    spread = spread if spread.shape == free.shape else spread[..., :-1]
    return spread.nan_to_num(1, 1, 1) if spread.shape == free.shape else None


class _Start(Constrain):
    """Makes up the unconstrained values as it goes, near the mean of each site's prior."""

    def free_value(self, site: Site) -> Tensor:
        prior, transform = site["fn"], biject_to(site["fn"].support)
        centre = torch.zeros(transform.inverse_shape(prior.batch_shape + prior.event_shape))
        with suppress(NotImplementedError):
            centre = centre + transform.inv(prior.mean.detach()).nan_to_num(0, 0, 0)
        spread = _spread(prior, centre)
        width = 1.0 if spread is None else spread.detach().clamp_max(1)
        free = centre + _JITTER * width * torch.randn_like(centre)
        return self.free.setdefault(site["name"], free.requires_grad_())


class _Tape(TorchDispatchMode):
    """A function's tensor operations, to replay without its Python code. All else is a constant.

    The function must not branch on a tensor's value. ``make_fx`` does the same, but takes longer to
    record than a whole fit takes.
    """

    def __init__(self, function: Callable[[Params], Params], example: Params) -> None:
        super().__init__()
        example = {name: value.detach() for name, value in example.items()}
        # Holding the tensors keeps their ids from being used again.
        self._tensors = list(example.values())
        self._steps: list[tuple[Any, Any, dict[str, Any]]] = []
        self._slots = {id(value): _Slot(at) for at, value in enumerate(self._tensors)}
        with self:
            self._outputs = self._refer(function(example))
        del self._tensors

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, which takes seconds.

    def _refer(self, values: Any) -> Any:
        return map_aggregate(values, lambda one: self._slots.get(id(one), one))

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, given = op(*args, **(kwargs or {})), self._refer(args)
        if any(isinstance(part, _Slot) for one in given for part in _listed(one)):
            self._steps.append((op, given, kwargs or {}))
            for value in _listed(result):
                self._slots[id(value)] = _Slot(len(self._tensors))
                self._tensors.append(value)
        return result

    def __call__(self, inputs: Params) -> Params:
        values = list(inputs.values())

        def look_up(one: Any) -> Any:
            return values[one] if type(one) is _Slot else one

        for op, args, kwargs in self._steps:
            values += _listed(op(*map_aggregate(args, look_up), **kwargs))
        return map_aggregate(self._outputs, look_up)


class _Slot(int):
    """The position of a tensor among the inputs and the results so far."""


def _listed(value: Any) -> list[Tensor]:
    return list(value) if isinstance(value, list | tuple) else [value]

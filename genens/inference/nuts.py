"""Posterior draws for any family, from Pyro's No-U-Turn sampler on a quick potential."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.infer.mcmc import NUTS as Kernel
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import biject_to
from torch.fx.experimental.proxy_tensor import make_fx

from genens.errors import InputError, check_integer, check_number
from genens.inference.program import (
    Observations,
    Params,
    Program,
    Site,
    class_log_density,
    isolated,
    join_params,
)
from genens.progress import track
from genens.stored import stored

# Beyond this many parameters, a dense matrix costs more per gradient than it saves.
_MAX_WHITENED = 1500
# No direction is taken to be flatter than this: a standard deviation of 2.
_MIN_CURVATURE = 0.25
_STEP = 1e-5
# Chains start this many posterior standard deviations apart, so that R-hat can tell them apart.
_JITTER = 2.0


@stored("NUTS")
@dataclass(frozen=True, kw_only=True)
class NUTS:
    """Settings for ``inference="nuts"``.

    Parameters
    ----------
    n_draws : int
        Draws kept from each chain. Predictions average over all of them.
    n_warmup : int
        Draws that each chain spends on tuning, and then discards.
    n_chains : int
        Chains, run one after another. R-hat needs two or more.
    target_accept : float
        The acceptance rate that tuning aims for, between 0 and 1. Raise it if draws diverge.
    max_tree_depth : int
        A draw takes at most ``2 ** max_tree_depth`` gradients.
    """

    n_draws: int = 300
    n_warmup: int = 100
    n_chains: int = 2
    target_accept: float = 0.8
    max_tree_depth: int = 8

    def __post_init__(self) -> None:
        for name in ("n_draws", "n_warmup", "n_chains", "max_tree_depth"):
            check_integer(name, getattr(self, name), 1)
        check_number("target_accept", self.target_accept, positive=True)
        if self.target_accept >= 1:
            raise InputError(f"target_accept must be below 1, such as 0.9: {self.target_accept}.")


def fit_nuts(
    settings: NUTS, program: Program, rows: Observations, start: Params, seed: int
) -> tuple[Params, Tensor]:
    """Sample the posterior, starting near its mode ``start``.

    Return each parameter's draws along a leading axis, chain by chain, and which of them diverged.
    """
    length = settings.n_warmup + settings.n_draws
    with isolated(seed, rows.classes.device), pyro.validation_enabled(False):
        potential = Potential(program, rows, start)
        diverging = torch.zeros(settings.n_chains, settings.n_draws, dtype=torch.bool)
        draws = []
        for at in track("Sampling by NUTS", range(settings.n_chains * length)):
            chain, step = divmod(at, length)
            if step == 0:
                kernel = _new_chain(settings, potential)
                state = kernel.initial_params
            state = kernel.sample(state)
            if step >= settings.n_warmup:
                draws.append(potential.params(state["position"]))
            if step == length - 1:
                diverging[chain, kernel.diagnostics()["divergences"]] = True
    return join_params(draws), diverging.flatten()


def _new_chain(settings: NUTS, potential: "Potential") -> Kernel:
    kernel = Kernel(
        potential_fn=lambda state: potential(state["position"]),
        step_size=0.5,
        # A short warm-up estimates scales worse than the curvature at the mode gives them.
        adapt_mass_matrix=not potential.is_whitened or settings.n_warmup >= 200,
        target_accept_prob=settings.target_accept,
        max_tree_depth=settings.max_tree_depth,
    )
    position = _JITTER * torch.randn(potential.size)
    # Where the posterior is far from normal, a wide start can land where the density underflows.
    while not potential.is_finite(position):
        position = position / 2
    kernel.initial_params = {"position": position}
    kernel.setup(settings.n_warmup)
    return kernel


def log_density(program: Program, rows: Observations, handler: Messenger) -> Tensor:
    """Return the program's log density, classes summed out, at the values ``handler`` gives."""
    with poutine.trace() as tracer, handler:
        shares, likelihood = program.parameters()
    joint = class_log_density(likelihood, torch.cat([rows.labeled, rows.unlabeled])) + shares.log()
    labeled, unlabeled = joint.split([len(rows.labeled), len(rows.unlabeled)])
    total = tracer.trace.log_prob_sum()
    total = total + rows.labeled_weight * labeled.gather(1, rows.classes[:, None]).sum()
    if rows.unlabeled_weight > 0:
        total = total + rows.unlabeled_weight * unlabeled.logsumexp(1).sum()
    if rows.consensus is not None:
        total = total + (rows.consensus * unlabeled).sum()
    return total


class _Constrain(Messenger):
    """Gives each site its value from unconstrained ones. A support may depend on earlier sites."""

    def __init__(self, free: Params) -> None:
        super().__init__()
        self._free = free
        self.params: Params = {}
        self.log_jacobian: Any = 0.0

    def _pyro_sample(self, site: Site) -> None:
        if not site["is_observed"] and not site_is_subsample(site):
            transform, free = biject_to(site["fn"].support), self._free[site["name"]]
            value = site["value"] = self.params[site["name"]] = transform(free)
            self.log_jacobian += transform.log_abs_det_jacobian(free, value).sum()


class _KnownGradient(torch.autograd.Function):
    """Passes autograd a gradient that was computed together with the value."""

    @staticmethod
    def forward(ctx: Any, position: Tensor, evaluate: Any) -> Tensor:
        energy, ctx.gradient = evaluate(position)
        return energy

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None]:
        return outer * ctx.gradient, None


class Potential:
    """The energy that NUTS samples: minus the log posterior, rescaled to be near standard normal.

    Position 0 is ``start``, and the curvature there gives the axes. Trajectories are then short
    from the first draw on, so little warm-up is needed.
    """

    def __init__(self, program: Program, rows: Observations, start: Params) -> None:
        self._program, self._rows = program, rows
        names = [name for name, site in program.sites({}).items() if not site["is_observed"]]
        sites = program.sites(start)
        free = {n: biject_to(sites[n]["fn"].support).inv(sites[n]["value"].detach()) for n in names}
        self._shapes = {name: value.shape for name, value in free.items()}
        self._centre = torch.cat([value.flatten() for value in free.values()])
        self.size = len(self._centre)
        self._slope = _recorded(self._energy_and_gradient, self._centre)
        self._constrain = _recorded(self._params, self._centre)
        self.is_whitened = self.size <= _MAX_WHITENED
        self._axes = self._centre.new_tensor(0.1)
        if not self.is_finite(torch.zeros(self.size)):
            raise InputError(
                "NUTS cannot start: the log density or its gradient is not finite at the mode. "
                "Give the family a support that covers every value in X."
            )
        if self.is_whitened:
            self._axes = self._inverse_root_of_curvature()

    def __call__(self, position: Tensor) -> Tensor:
        return _KnownGradient.apply(position, self._evaluate)

    def params(self, position: Tensor) -> Params:
        """Return the parameters at a position."""
        return self._constrain(self._centre + self._along_axes(position.detach()))

    def is_finite(self, position: Tensor) -> bool:
        return all(part.isfinite().all() for part in self._evaluate(position))

    def _along_axes(self, vector: Tensor) -> Tensor:
        # The matrix is symmetric, so it serves for positions and gradients alike.
        return self._axes @ vector if self._axes.ndim else self._axes * vector

    def _evaluate(self, position: Tensor) -> tuple[Tensor, Tensor]:
        try:
            energy, gradient = self._slope(self._centre + self._along_axes(position))
        except RuntimeError:
            # A factorization failed far from the mode. The sampler counts this as a divergence.
            return position.new_tensor(torch.nan), torch.zeros_like(position)
        return energy, self._along_axes(gradient)

    def _handler(self, flat: Tensor) -> _Constrain:
        parts = flat.split([shape.numel() for shape in self._shapes.values()])
        named = zip(self._shapes.items(), parts, strict=True)
        return _Constrain({name: part.view(shape) for (name, shape), part in named})

    def _params(self, flat: Tensor) -> Params:
        with torch.no_grad(), self._handler(flat) as handler:
            self._program.parameters()
        return handler.params

    def _energy_and_gradient(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            flat = flat.detach().requires_grad_()
            handler = self._handler(flat)
            energy = -(log_density(self._program, self._rows, handler) + handler.log_jacobian)
            return energy.detach(), torch.autograd.grad(energy, flat)[0]

    def _inverse_root_of_curvature(self) -> Tensor:
        # Differences of gradients, because not every distribution has second derivatives.
        moved = [self._slope(self._centre + step)[1] for step in _STEP * torch.eye(self.size)]
        hessian = ((torch.stack(moved) - self._slope(self._centre)[1]) / _STEP).nan_to_num(0, 0, 0)
        curvature, directions = torch.linalg.eigh((hessian + hessian.T) / 2)
        return directions * curvature.abs().clamp_min(_MIN_CURVATURE).rsqrt() @ directions.T


def _recorded(function: Callable[[Tensor], Any], example: Tensor) -> Callable[[Tensor], Any]:
    """Record the tensor operations of ``function``, to replay them without Python or autograd."""
    function(example)  # Fills the family's caches, and lets its own errors through.
    try:
        with warnings.catch_warnings():
            # TorchScript is deprecated, but its successor needs a C++ compiler and many seconds.
            warnings.simplefilter("ignore")
            trace, optimized = torch.jit.trace, torch.jit.optimized_execution
            # Unlike TorchScript's tracer, make_fx refuses a branch on a tensor's value.
            graph = make_fx(lambda flat: function(flat))(example)
            script = trace(graph, example, check_trace=False, strict=False)
    except (RuntimeError, AttributeError):  # The second, from a torch without TorchScript.
        return function

    def replay(flat: Tensor) -> Any:
        with optimized(False):
            return script(flat)

    return replay

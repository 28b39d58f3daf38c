"""Fitting any family through Pyro: by stochastic variational inference, or by NUTS."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO
from pyro.infer.autoguide import AutoDelta, AutoNormal, init_to_value
from pyro.infer.mcmc import NUTS as Kernel
from pyro.poutine.messenger import Messenger
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.distributions import biject_to
from torch.fx.experimental.proxy_tensor import make_fx

from genens.errors import Count, InputError, Positive, check_settings
from genens.inference.missing import class_log_density
from genens.inference.program import (
    Constrain,
    Observations,
    Params,
    Program,
    isolated,
    join_params,
    seeded,
)
from genens.progress import track
from genens.stored import stored

# The step size falls to this share of its start, so that minibatch noise dies away.
_FINAL_RATE = 0.02
# A fit has not converged if, in the second half of its steps, its loss per row falls this far, or
# this fast per unit of step size. So many minibatches measure the fall.
_MOST_FALL, _STEEP, _STEADY_DRAWS = 0.05, 0.3, 4
# How deeply a family may nest plates of its own.
_MAX_PLATES = 3
# Beyond this many parameters, a dense matrix costs more per gradient than it saves.
_MAX_WHITENED = 1500
# No direction is taken to be flatter than this: a standard deviation of 2.
_MIN_CURVATURE = 0.25
_STEP = 1e-5
# Chains start this many posterior standard deviations apart, so that R-hat can tell them apart.
_JITTER = 2.0


@stored("SVI")
@dataclass(frozen=True, kw_only=True)
class SVI:
    """Settings for ``inference="svi"``.

    Parameters
    ----------
    guide : {"map", "mean-field"}
        A point at the posterior mode, or independent normal posteriors.
    max_steps : int
        Adam steps, from the mode on the labelled rows.
    batch_size : int
        Labelled rows, and unlabelled rows, per step.
    learning_rate : float
        The first step size; it decays to a fiftieth.
    n_draws : int
        Draws from a mean-field posterior that predictions average over.
    """

    guide: Literal["map", "mean-field"] = "map"
    max_steps: Count = 400
    batch_size: Count = 1024
    learning_rate: Positive = 0.1
    n_draws: Count = 50

    def __post_init__(self) -> None:
        check_settings(self)


def fit_svi(
    settings: SVI, program: Program, rows: Observations, start: Params, seed: int
) -> tuple[Params, list[float]]:
    """Return draws of each parameter along a leading axis, one for MAP, and each step's loss."""
    with isolated(seed, rows.classes.device):
        initial = init_to_value(values=start)
        if settings.guide == "map":
            guide = AutoDelta(program.parameters, init_loc_fn=initial)
        else:
            guide = AutoNormal(program.parameters, init_loc_fn=initial, init_scale=0.05)
        guide()
        elbo = TraceEnum_ELBO(max_plate_nesting=_MAX_PLATES, strict_enumeration_warning=False)

        def loss() -> Tensor:
            batch = rows.minibatch(settings.batch_size)
            return elbo.differentiable_loss(program, guide, batch) / total

        steps, rate, total = settings.max_steps, settings.learning_rate, rows.total_weight
        losses = minimize(loss, list(guide.parameters()), steps, rate, "SVI(max_steps=...)")
        with torch.no_grad():
            draws = [guide() for _ in range(1 if settings.guide == "map" else settings.n_draws)]
    return {name: value.detach() for name, value in join_params(draws).items()}, losses


def minimize(
    compute_loss: Callable[[], Tensor],
    parameters: list[Tensor],
    steps: int,
    rate: float,
    setting: str | None,
) -> list[float]:
    """Take steps of Adam whose size decays from ``rate``, and return the loss before each.

    If the loss per row was still falling, a warning names the ``setting`` that gives more steps.
    """
    optimizer, losses = torch.optim.Adam(parameters, rate, betas=(0.9, 0.99)), []
    rates = rate * _FINAL_RATE ** (np.arange(steps) / steps)
    for step in track("Fitting by SVI", range(steps)):
        optimizer.param_groups[0]["lr"] = float(rates[step])
        optimizer.zero_grad()
        try:
            # Pyro's checks are slow, and the first step shows what they would find.
            with warnings.catch_warnings(), pyro.validation_enabled(step == 0):
                warnings.filterwarnings("ignore", "Encountered (NaN|.inf)")
                if not (loss := compute_loss()).isfinite():
                    raise ValueError(f"it is {loss.item()}")
        except InputError:
            raise
        except (ValueError, torch.linalg.LinAlgError) as error:
            raise InputError(
                f"The SVI loss is not finite at step {step} ({str(error).splitlines()[0]}). Lower "
                "the learning_rate, standardize the columns, keep scales positive, and cover every "
                "value of X in the support."
            ) from error
        losses.append(loss.item())
        loss.backward()
        if setting and step == steps // 2:
            halfway = _steady_losses(compute_loss, parameters[0].device)
        optimizer.step()
    if setting:
        falls = halfway - _steady_losses(compute_loss, parameters[0].device)
        allowed = min(_MOST_FALL, _STEEP * rates[steps // 2 :].sum())
        if falls.mean() - falls.std() / len(falls) ** 0.5 > allowed:
            warnings.warn(
                f"SVI has not converged in {steps} steps: its loss was still falling. "
                f"Raise {setting}, and look at loss_curve_.",
                ConvergenceWarning,
                stacklevel=2,
            )
    return losses


def _steady_losses(compute_loss: Callable[[], Tensor], device: torch.device) -> np.ndarray:
    """Return losses on the same minibatches and noise each time, so that the noise cancels."""
    with seeded(0, device), pyro.validation_enabled(False):
        return np.array([compute_loss().item() for _ in range(_STEADY_DRAWS)])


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

    n_draws: Count = 300
    n_warmup: Count = 100
    n_chains: Count = 2
    target_accept: Positive = 0.8
    max_tree_depth: Count = 8

    def __post_init__(self) -> None:
        check_settings(self)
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
        for chain, step in track("Sampling by NUTS", list(np.ndindex(settings.n_chains, length))):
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
    total = total + rows.labeled_weight * rows.given(labeled).gather(1, rows.classes[:, None]).sum()
    if rows.unlabeled_weight > 0:
        total = total + rows.unlabeled_weight * unlabeled.logsumexp(1).sum()
    if rows.consensus is not None:
        total = total + (rows.consensus * rows.given(unlabeled)).sum()
    return total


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
        energy, gradient = self._evaluate(position.detach())
        # The second term is 0, and hands autograd the gradient that is known already.
        return energy + gradient @ (position - position.detach())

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

    def _handler(self, flat: Tensor) -> Constrain:
        parts = flat.split([shape.numel() for shape in self._shapes.values()])
        named = zip(self._shapes.items(), parts, strict=True)
        return Constrain({name: part.view(shape) for (name, shape), part in named})

    def _params(self, flat: Tensor) -> Params:
        with torch.no_grad(), self._handler(flat) as handler:
            self._program.parameters()
        return handler.params

    def _energy_and_gradient(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            flat = flat.detach().requires_grad_()
            handler = self._handler(flat)
            energy = -(log_density(self._program, self._rows, handler) + handler.log_jacobian())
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

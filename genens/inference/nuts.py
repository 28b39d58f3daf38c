"""Posterior draws for any family, from Pyro's No-U-Turn sampler."""

from dataclasses import dataclass

import pyro
import torch
from pyro.infer.mcmc import NUTS as Kernel
from torch import Tensor

from genens.errors import InputError, check_integer, check_number
from genens.inference.family import Params
from genens.inference.potential import Potential
from genens.inference.program import Observations, Program, isolated
from genens.progress import track
from genens.stored import stored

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

    Returns
    -------
    draws : dict of Tensor
        Each parameter along a leading axis of ``chains * draws``, chain by chain.
    diverging : Tensor of bool, shape (chains * draws,)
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
        stacked = {name: torch.stack([draw[name] for draw in draws]) for name in draws[0]}
    return stacked, diverging.flatten()


def _new_chain(settings: NUTS, potential: Potential) -> Kernel:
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

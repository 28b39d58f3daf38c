"""The way to a mode without a closed form: L-BFGS on EM's objective, for a batch of models."""

import warnings
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.distributions import constraints, transform_to

from genens.errors import InputError
from genens.inference.em import EM, LEAST_SCORE
from genens.inference.program import CLASS_PRIOR, Params, flattened, unflattened

_MEMORY = 12
# A closed-form iteration of EM goes about as far as this many steps, at worst.
_STEPS_AN_ITERATION = 10
# The curvature is measured before the first step, and again before these.
_REMEASURED = frozenset(16 * 3**at for at in range(10))
# Long enough to see the curvature of a density with a kink, such as Laplace's.
_PROBE = 0.02
_BACK_OFF, _ENOUGH = 0.25, 1e-4
# No search finds its way back from so low a log density per row.
_HOPELESS = -1e6


class Ascent:
    """Maximizes ``em``'s objective, within the ``supports``. Each model moves as it would alone.

    The first step is Newton's on each parameter alone, which is near the step of EM; the later ones
    learn how the parameters hang together. A step that does not gain is shortened. ``active`` marks
    the models that have not converged.
    """

    def __init__(self, em: EM, start: Params, supports: dict[str, Any] | None = None) -> None:
        self._em, self._start = em, start
        supports = {CLASS_PRIOR: constraints.simplex} | (supports or {})
        self._to = {name: transform_to(supports.get(name, constraints.real)) for name in start}
        self._at = self._free(start)
        self.active = torch.ones_like(em.n_rows, dtype=torch.bool)
        self.n_steps = 0

    def _free(self, params: Params) -> Tensor:
        return flattened({name: self._to[name].inv(value) for name, value in params.items()})

    def _params(self, at: Tensor) -> Params:
        return {name: self._to[name](own) for name, own in unflattened(at, self._start).items()}

    @torch.enable_grad()
    def _slope(self, at: Tensor) -> tuple[Tensor, Tensor]:
        """Return the objective, which is NaN unless all is finite, and its gradient."""
        at = at.detach().requires_grad_()
        value = self._em.expect(self._params(at)).objective
        [gradient] = torch.autograd.grad(value.sum(), at)
        return value.detach() + 0 * (value.detach() + gradient.sum(1)), gradient.nan_to_num(0, 0, 0)

    def _curvature(self, gradient: Tensor) -> Tensor:
        """Probe one site at a time. That is exact where a site's elements do not interact."""
        like, parts = self._at[0], []
        drawn = torch.rand(len(like), generator=torch.Generator().manual_seed(0), device="cpu")
        probe = _PROBE * (drawn - 0.5).sign().to(like)
        sizes = [value[0].numel() for value in self._start.values()]
        for site in torch.arange(len(like), device=like.device).split(sizes):
            if len(site):
                moved = self._at.index_add(1, site, probe[site].expand(len(self._at), -1))
                parts.append((self._slope(moved)[1] - gradient)[:, site].abs() / _PROBE)
        return torch.cat(parts, 1)

    def restart_hopeless(self, fresh: Params) -> None:
        """Move to ``fresh`` each model that finds the rows next to impossible, if that helps."""
        value, other = self._slope(self._at)[0], self._free(fresh).expand_as(self._at)
        if not (is_sound := value > _HOPELESS * self._em.n_rows).all():
            stays = is_sound | (value >= self._slope(other)[0])
            self._at = torch.where(stays[:, None], self._at, other)

    def run(self, max_iter: int, tol: float) -> Params:
        """Step until a model has gained, and expects to gain, under ``tol`` per row."""
        em, least = self._em, tol * self._em.n_rows
        value, gradient = self._slope(self._at)
        if not (value > LEAST_SCORE / 1e6).all():
            raise InputError(
                "The log density or its gradient is not finite at the start. Standardize the "
                "columns, keep scales positive, and cover every value of X in the support."
            )
        moves, changes = self._at.new_zeros(2, len(self._at), _MEMORY, self._at.shape[1])
        length, gain = torch.ones_like(value), torch.zeros_like(value)
        for self.n_steps in range(_STEPS_AN_ITERATION * max_iter):
            # A step changes no parameter by more than this, so none leaps onto a plateau.
            reach = 1 + self._at.abs()
            if not self.n_steps or self.n_steps in _REMEASURED:
                curvature = self._curvature(gradient)
                if em.family.adapt(unflattened(curvature, self._start)):
                    value, gradient = self._slope(self._at)
                curvature = curvature.maximum((gradient.abs() + 0.01) / reach)
            step = _direction(gradient, curvature, moves, changes)
            step *= (length / (step.abs() / reach).amax(1).clamp_min(1))[:, None]
            expected = (gradient * step).sum(1)
            em.losses.append(em.loss(value))
            self.active &= expected.maximum(gain) > least
            if not self.active.any():
                break
            new_value, new_gradient = self._slope(self._at + step)
            change = gradient - new_gradient
            is_curved = (new_value.isfinite() & ((step * change).sum(1) > 0))[:, None]
            curvature = torch.where(is_curved, _updated(curvature, step, change), curvature)
            moves = torch.cat([moves[:, 1:], (step * is_curved)[:, None]], 1)
            changes = torch.cat([changes[:, 1:], (change * is_curved)[:, None]], 1)
            taken = self.active & (new_value - value > _ENOUGH * expected)
            gain = torch.where(taken, new_value - value, 0.0)
            length = torch.where(taken, 1.0, _BACK_OFF * length)
            value = torch.where(taken, new_value, value)
            gradient = torch.where(taken[:, None], new_gradient, gradient)
            self._at = torch.where(taken[:, None], self._at + step, self._at)
        self.n_steps += 1
        return self._params(self._at)

    def warn_unless_converged(self) -> None:
        if self.active.any():
            warnings.warn(
                f"The fit has not converged in {self.n_steps} steps: its loss was still falling. "
                "Raise max_iter, or give priors whose density has a bound. See loss_curve_.",
                ConvergenceWarning,
                stacklevel=2,
            )


def _updated(curvature: Tensor, step: Tensor, change: Tensor) -> Tensor:
    """Return the diagonal of the BFGS update (Gilbert and Lemaréchal, 1989), within bounds."""
    found = [one.square() / (one * step).sum(1, keepdim=True) for one in (change, curvature * step)]
    return (curvature + found[0] - found[1]).clamp(curvature / 4, curvature * 4)


def _direction(gradient: Tensor, curvature: Tensor, moves: Tensor, changes: Tensor) -> Tensor:
    """Return the L-BFGS step. Its two loops over the history are two triangular solves."""
    products = moves @ changes.mT
    own = products.diagonal(0, 1, 2)[..., None]
    triangle = products.triu() + (own[..., 0] == 0).diag_embed()
    first = torch.linalg.solve_triangular(triangle, moves @ gradient[..., None], upper=True)
    # The diagonal is scaled to the curvature along the last step.
    scale = (own[:, -1, 0] / (changes[:, -1].square() / curvature).sum(1)).nan_to_num(1)
    inverse = scale.clamp(0.1, 10)[:, None] / curvature
    step = (gradient[..., None] - changes.mT @ first) * inverse[..., None]
    second = torch.linalg.solve_triangular(triangle.mT, own * first - changes @ step, upper=False)
    return (step + moves.mT @ second)[..., 0]

"""Stochastic variational inference for any family: a MAP point or a mean-field posterior."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyro
import torch
from pyro.infer import TraceEnum_ELBO
from pyro.infer.autoguide import AutoDelta, AutoNormal, init_to_median, init_to_value
from scipy.stats import linregress
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from genens.errors import InputError, check_choice, check_integer, check_number
from genens.inference.program import Observations, Params, Program, isolated, join_params
from genens.progress import track
from genens.stored import stored

# The step size falls to this share of its start, so that minibatch noise dies away.
_FINAL_RATE = 0.02
# A fit has not converged if its loss per row falls faster than this, per unit of step size.
_STEEP = 0.03
# How deeply a family may nest plates of its own.
_MAX_PLATES = 3


@stored("SVI")
@dataclass(frozen=True, kw_only=True)
class SVI:
    """Settings for ``inference="svi"``.

    Parameters
    ----------
    guide : {"map", "mean-field"}
        A point at the posterior mode, or independent normal posteriors.
    max_steps : int
        Adam steps on all rows. Where no closed form gives a start, half as many on the labelled
        rows come first.
    batch_size : int
        Labelled rows, and unlabelled rows, per step.
    learning_rate : float
        The first step size; it decays to a fiftieth.
    n_draws : int
        Draws from a mean-field posterior that predictions average over.
    """

    guide: Literal["map", "mean-field"] = "map"
    max_steps: int = 400
    batch_size: int = 1024
    learning_rate: float = 0.1
    n_draws: int = 50

    def __post_init__(self) -> None:
        check_choice("guide", self.guide, ("map", "mean-field"))
        for name in ("max_steps", "batch_size", "n_draws"):
            check_integer(name, getattr(self, name), 1)
        check_number("learning_rate", self.learning_rate, positive=True)


def fit_svi(
    settings: SVI, program: Program, rows: Observations, start: Params | None, seed: int
) -> tuple[Params, list[float]]:
    """Return draws of each parameter along a leading axis, one for MAP, and each step's loss."""
    with isolated(seed, rows.classes.device):
        # The fallback is for sites that ``start`` lacks.
        initial = init_to_value(values=start or {}, fallback=init_to_median)
        if settings.guide == "map":
            guide = AutoDelta(program.parameters, init_loc_fn=initial)
        else:
            guide = AutoNormal(program.parameters, init_loc_fn=initial, init_scale=0.05)
        guide()
        if start is None:
            _ascend(settings, program, guide, rows.labeled_only(), settings.max_steps // 2)
        losses = _ascend(settings, program, guide, rows, settings.max_steps)
        with torch.no_grad():
            draws = [guide() for _ in range(1 if settings.guide == "map" else settings.n_draws)]
    return {name: value.detach() for name, value in join_params(draws).items()}, losses


def _ascend(
    settings: SVI, program: Program, guide: Any, rows: Observations, steps: int
) -> list[float]:
    elbo = TraceEnum_ELBO(max_plate_nesting=_MAX_PLATES, strict_enumeration_warning=False)
    losses = minimize(
        lambda: elbo.differentiable_loss(program, guide, minibatch(rows, settings.batch_size)),
        guide.parameters(),
        steps,
        settings.learning_rate,
    )
    total = rows.total_weight
    return [loss / total for loss in losses]


def minimize(
    compute_loss: Callable[[], Tensor], parameters: Iterable[Tensor], steps: int, rate: float
) -> list[float]:
    """Take steps of Adam whose size decays from ``rate``, and return the loss before each."""
    optimizer, losses = torch.optim.Adam(parameters, rate, betas=(0.9, 0.99)), []
    for step in track("Fitting by SVI", range(steps)):
        optimizer.param_groups[0]["lr"] = rate * _FINAL_RATE ** (step / steps)
        optimizer.zero_grad()
        try:
            # Pyro's checks are slow, and the first step shows what they would find.
            with warnings.catch_warnings(), pyro.validation_enabled(step == 0):
                warnings.filterwarnings("ignore", "Encountered (NaN|.inf)")
                loss = compute_loss()
        except (ValueError, torch.linalg.LinAlgError) as error:
            raise _not_finite(step, f" ({str(error).splitlines()[0]})") from error
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise _not_finite(step, "")
        loss.backward()
        optimizer.step()
    return losses


def _not_finite(step: int, cause: str) -> InputError:
    return InputError(
        f"The SVI loss is not finite at step {step}{cause}. Lower the learning_rate, "
        "standardize the columns, keep scales positive, and cover every value of X in the support."
    )


def warn_unless_converged(losses: list[float], settings: SVI) -> None:
    """Warn if the loss was still falling in the second half of the steps.

    Any curve flattens as the step size decays, so the fall is measured against the steps' sizes.
    """
    steps = np.arange(len(losses) // 2, len(losses))
    if len(steps) >= 4:
        travelled = np.cumsum(settings.learning_rate * _FINAL_RATE ** (steps / len(losses)))
        line = linregress(travelled, np.take(losses, steps))
        if -line.slope < max(_STEEP, 3 * line.stderr):
            return
    warnings.warn(
        f"SVI has not converged in {settings.max_steps} steps: its loss was still falling. "
        "Raise SVI(max_steps=...), and look at loss_curve_.",
        ConvergenceWarning,
        stacklevel=2,
    )


def minibatch(rows: Observations, size: int) -> Observations:
    """Draw up to ``size`` rows of each kind, weighted to stand for all."""

    def draw(n_rows: int) -> tuple[Tensor, float]:
        if n_rows <= size:
            return torch.arange(n_rows), 1.0
        return torch.randint(n_rows, (size,)), n_rows / size

    labeled, labeled_scale = draw(len(rows.labeled))
    unlabeled, unlabeled_scale = draw(len(rows.unlabeled))
    return Observations(
        rows.labeled[labeled],
        rows.classes[labeled],
        rows.labeled_weight * labeled_scale,
        rows.unlabeled[unlabeled],
        rows.unlabeled_weight * unlabeled_scale,
        None if rows.consensus is None else rows.consensus[unlabeled] * unlabeled_scale,
        None if rows.agreed is None else rows.agreed[unlabeled],
    )

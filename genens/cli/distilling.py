"""The option --distill of fit."""

from pathlib import Path
from typing import Any

from genens.data.number_task import Number
from genens.ensembles.distilled import TOLERANCE
from genens.ensembles.ensemble import Ensemble
from genens.errors import InputError
from genens.report.amounts import Amounts

SMALL = "small.genens"


def check_distill(model: Any) -> None:
    if not isinstance(model, Ensemble):
        raise InputError(
            f"--distill makes one small model of an ensemble, and {type(model).__name__} is a "
            "single model already. Leave the option out."
        )


def note_on_small(small: Any, out: Path, unit: str) -> list[str]:
    """Say how well the ``small`` model imitates; or else that an earlier one is stale."""
    if small is None:
        stale = f"{SMALL} imitates an earlier fit, not this one. --distill makes it anew."
        return [stale] if (out / SMALL).exists() else []
    task, does = small.evaluation_.task, "gives this model's prediction"
    if isinstance(task, Number):
        tolerance = TOLERANCE * task.scale
        does = f"is within {Amounts(tolerance, unit)(tolerance)} of this model's prediction"
    return [
        f"{SMALL} {does} on {small.agreement_:.1%} of {small.n_held_out_:,} rows that it did not "
        "train on."
    ]

"""The option --accept of fit and predict."""

from typing import Any

from sklearn.base import is_regressor

from genens.errors import InputError
from genens.evaluation.acceptance import Acceptance, check_share
from genens.labelling.predictions import last_step


def check_accept(model: Any, accuracy: float | None) -> None:
    if accuracy is None:
        return
    check_share("--accept", accuracy)
    if is_regressor(model := last_step(model)):
        raise InputError(
            "--accept marks classes that are likely right, but the target is a number. Leave it "
            "out: the columns low and high say how sure each prediction is."
        )
    if not getattr(model, "has_folds", False):
        raise InputError(
            f"--accept needs a model that tests itself on held-out labels, and "
            f"{type(model).__name__} does not. Fit the default recipe, or list this model under "
            '[[agents]] in a recipe with type = "AgreementEnsemble".'
        )


def why_none_accepted(model: Any, accuracy: float) -> str | None:
    return Acceptance.of(last_step(model).evaluation_).shortfall(accuracy)

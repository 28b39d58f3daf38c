"""Whether fit takes the target as classes or as a number, and the sentence that says so."""

from dataclasses import dataclass

from sklearn.base import is_regressor

from genens.agents.estimator import Estimator
from genens.datasets.task_choice import TaskChoice
from genens.ensembles.agreement import AgreementRegressor
from genens.errors import InputError
from genens.files.target import TaskName

_OF_CLASSES = ("class_prior", "decision")


@dataclass(frozen=True)
class SettledTask:
    """The ``model`` to fit, the ``task`` to read the file for, and what to tell the user."""

    model: Estimator
    task: TaskName | None
    sentence: str


def settle_task(
    model: Estimator,
    asked: TaskName | None,
    found: TaskChoice,
    is_default: bool,
    settings: dict[str, object],
) -> SettledTask:
    """Follow --task; else the recipe, or an option that only classes have; else the cells."""
    name, as_number = type(model).__name__, "The target was taken as a number"
    flags = [f"--{key.replace('_', '-')}" for key in _OF_CLASSES if settings.get(key)]
    if is_regressor(model):
        if asked == "classification":
            raise InputError(f"--task classification needs a classifier, and {name} is none.")
        return SettledTask(model, "regression", f"{as_number}, which the recipe predicts.")
    if asked == "regression":
        if not is_default:
            raise InputError(
                f"--task regression needs a regressor, and {name} is none. Leave out the recipe, "
                'or start it with type = "AgreementRegressor".'
            )
        if flags:
            raise InputError(f"{flags[0]} is for classes. Leave out it, or --task regression.")
        return SettledTask(_as_regressor(model), asked, f"{as_number}, as --task says.")
    as_classes = "The target was taken as classes"
    if asked is not None:
        return SettledTask(model, asked, f"{as_classes}, as --task says.")
    if found.why_number and is_default and not flags:
        sentence = (
            f"{as_number}, since {found.why_number}. For classes, pass --task classification."
        )
        return SettledTask(_as_regressor(model), "regression", sentence)
    hindrance = "--recipe" if not is_default else " and ".join(flags)
    advice = f"{f'leave out {hindrance} and ' if hindrance else ''}pass --task regression."
    if found.why_number:
        sentence = f"{as_classes}, but it looks like a number: {found.why_number}. If so, {advice}"
    elif found.could_be_number:
        sentence = f"{as_classes}. To predict it as a number, {advice}"
    elif found.unread:
        sentence = (
            f"{as_classes}, though most have a single label, such as {found.unread!r}. If these "
            "are amounts, times or dates, write them as plain numbers."
        )
    else:
        sentence = f"{as_classes}."
    return SettledTask(model, None, sentence)


def _as_regressor(default: Estimator) -> Estimator:
    """Return the default regressor, with what the options have set on the default classifier."""
    shared = AgreementRegressor().get_params(deep=False).keys() - {"unlabeled_marker"}
    return AgreementRegressor(**{key: getattr(default, key) for key in shared})

"""The options of fit that set a parameter of the model."""

import re
from collections.abc import Sequence

from genens.agents.estimator import Estimator
from genens.data.cells import plain_number
from genens.errors import InputError
from genens.files.table import Columns
from genens.files.target import find_columns
from genens.training.asynchronous.schedule import Asynchronous
from genens.training.schedules import Rounds, Steps, as_schedule

# A class's name may itself hold commas and equals signs.
_NAMED_SHARE = re.compile(r"(.+?)=\s*([0-9.eE+%-]+)\s*(?:,|$)")
# In these, an agent that cannot take steps is refitted up to three times.
_STEPS_FOR_A_ROUND = 400


def apply_settings(
    model: Estimator, class_prior: list[str], preset: str | None, **others: str | None
) -> None:
    given = {"class_prior": _read_prior(class_prior), "preset": preset, **others}
    parameters = model.get_params(deep=False)
    for name, value in given.items():
        if value is None:
            continue
        if name not in parameters:
            raise InputError(
                f"--{name.replace('_', '-')} needs an AgreementEnsemble, but the recipe gives "
                f"{type(model).__name__}. Leave out the option or the recipe."
            )
        model.set_params(**{name: value})
    if preset is not None and parameters["agents"] is not None:
        raise InputError("--preset chooses the agents, but the recipe lists its own. Use one only.")


def apply_scheduler(model: Estimator, scheduler: str) -> None:
    """Make the recipe's schedule an ``Asynchronous`` one, with the settings that they share."""
    if "schedule" not in (parameters := model.get_params(deep=False)):
        raise InputError(
            f"--scheduler needs an AgreementEnsemble, but the recipe gives {type(model).__name__}. "
            "Leave out the option or the recipe."
        )
    own = as_schedule(parameters["schedule"])
    if type(own) not in (Rounds, Steps, Asynchronous) or getattr(own, "n_rounds", 1) != 1:
        raise InputError(
            f"--scheduler trains by Asynchronous, which cannot follow the recipe's {own!r}. Leave "
            "out the option, or the recipe's schedule."
        )
    settings = {name: value for name, value in vars(own).items() if name != "n_rounds"}
    if own.max_unlabeled == type(own).max_unlabeled:
        # The other schedules' samples are too large to vote on at every exchange.
        del settings["max_unlabeled"]
    if isinstance(own, Rounds):
        settings["max_steps"] = _STEPS_FOR_A_ROUND
    settings["scheduler"] = None if scheduler == "local" else scheduler
    model.set_params(schedule=Asynchronous(**settings))


def apply_kinds(
    model: Estimator, options: Sequence[str], table: Columns, targets: list[str]
) -> None:
    """Add each NAME=KIND of --column to the recipe's ``column_kinds``, which it overrules."""
    kinds: dict[str, str] = {}
    for option in options:
        name, _, kind = (part.strip() for part in option.rpartition("="))
        if not name:
            raise InputError(f"--column takes NAME=KIND, as in zip=categorical, not {option!r}.")
        for at in find_columns(table, name):
            if targets and at in find_columns(table, targets):
                raise InputError(f"--column describes features, but {name!r} is the target.")
            if kinds.setdefault(table.names[at], kind) != kind:
                raise InputError(f"--column gives {table.names[at]!r} two kinds.")
    if kinds:
        model.set_params(column_kinds={**(model.column_kinds or {}), **kinds})


def _read_prior(options: list[str]) -> dict[str, float] | None:
    shares: dict[str, float] = {}
    for option in options:
        pairs = [(name.strip(), plain_number(x, ".")) for name, x in _NAMED_SHARE.findall(option)]
        for name, share in pairs or [("", None)]:
            if share is None or name in shares or _NAMED_SHARE.sub("", option).strip():
                raise InputError(
                    "--class-prior takes each class once with its share, as in "
                    f"healthy=0.9,ill=0.1, not {option!r}."
                )
            shares[name] = float(share)
    return shares or None

"""From the options of a fit to the model that is fitted: its recipe, its settings and its task."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from scipy import sparse
from sklearn.base import clone, is_regressor

from genens.agents.estimator import Estimator
from genens.data.devices import resolve_device
from genens.data.pretrained import PretrainedEncoder
from genens.data.wording import TableNote
from genens.datasets.task_choice import TaskChoice
from genens.ensembles.agreement import AgreementRegressor
from genens.ensembles.ensemble import Ensemble
from genens.errors import InputError
from genens.evaluation.acceptance import check_share
from genens.evaluation.estimate import LEVEL
from genens.files.names import Target, find_column, find_columns
from genens.files.parsed import ParsedFile
from genens.files.paths import is_path
from genens.files.table import Columns
from genens.files.target import TaskName
from genens.notes import Note
from genens.recipes.building import recipe
from genens.recipes.files import noting_files
from genens.training.asynchronous import Asynchronous
from genens.training.schedules import Rounds, Steps, as_schedule
from genens.workflow.options import FitOptions
from genens.workflow.sources import source_settings

# In these, an agent that cannot take steps is refitted up to three times.
_STEPS_FOR_A_ROUND = 400
_PASSED_ON = ("class_prior", "decision", "preset", "image_encoder")
_OF_CLASSES = ("class_prior", "decision", "votes", "rules", "classes")


def model_for(options: FitOptions) -> tuple[Estimator, list[Path]]:
    """Return the recipe's estimator with the options' settings, and the files that they name.

    It is seeded by the options, or else by the recipe, or else by 0.
    """
    source, encoder = options.recipe, cast(Any, options.text_encoder)
    with noting_files() as recipe_files:
        model = clone(source) if hasattr(source, "get_params") else recipe(source)
    if not isinstance(model, Estimator):
        raise InputError(
            f"{source}: fit needs a genens estimator, and {type(model).__name__} is none. Start "
            'the file with type = "AgreementEnsemble", and put this model under [[agents]].'
        )
    if options.distill:
        _require(isinstance(model, Ensemble), "--distill", "more than a single model", model)
    if options.time is not None or options.level is not None:
        flag = "--level" if options.time is None else "--time"
        _require(model.has_folds, flag, "a model that tests itself on folds", model)
    if options.seed is not None or model.random_state is None:
        model.set_params(random_state=options.seed or 0)
    if options.text_prompt is not None:
        if not is_path(encoder):
            raise InputError("--text-prompt goes with the name of a model in --text-encoder.")
        encoder = PretrainedEncoder(os.fspath(encoder), prompt=options.text_prompt)
    sources, source_files = source_settings(options.votes, options.rules, options.classes)
    settings = {name: getattr(options, name) for name in _PASSED_ON}
    settings |= {"text_encoder": encoder, "without": options.without or None, **sources}
    for name, value in settings.items():
        if value is not None:
            is_setting = name in model.get_params(deep=False)
            _require(is_setting, _flag(name), "an AgreementEnsemble", model)
            model.set_params(**{name: value})
    if options.preset is not None and model.agents is not None:
        raise InputError("--preset chooses the agents, but the recipe lists its own. Use one only.")
    if options.scheduler is not None:
        apply_scheduler(model, options.scheduler)
    resolve_device(model.set_params(device=options.device or model.device).device)
    return model, recipe_files + source_files


def _require(holds: bool, flag: str, needed: str, model: Estimator) -> None:
    if not holds:
        raise InputError(
            f"{flag} needs {needed}, but the recipe gives {type(model).__name__}. Leave out the "
            "option or the recipe."
        )


def _flag(setting: str) -> str:
    return "--votes" if setting == "vote_columns" else f"--{setting.replace('_', '-')}"


def apply_scheduler(model: Any, scheduler: str) -> None:
    """Make the recipe's schedule an ``Asynchronous`` one, with the settings that they share."""
    _require(hasattr(model, "schedule"), "--scheduler", "an AgreementEnsemble", model)
    own = as_schedule(model.schedule)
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
    model: Estimator, declared: Mapping[Any, str], table: Columns, target: Target | None
) -> None:
    """Add the ``declared`` kinds to the recipe's ``column_kinds``, which they overrule."""
    kinds: dict[str, str] = {}
    for name, kind in declared.items():
        for at in find_columns(table, name):
            if target is not None and at in find_columns(table, target):
                raise InputError(f"--column describes features, but {name!r} is the target.")
            if kinds.setdefault(table.names[at], kind) != kind:
                raise InputError(f"--column gives {table.names[at]!r} two kinds.")
    if kinds:
        model.set_params(column_kinds={**(model.column_kinds or {}), **kinds})


def declare_identifier(model: Estimator, table: Columns, column: str) -> str:
    """Return the heading of a group or an id. It is an identifier, unless the table is sparse."""
    name = table.names[find_column(table, column)]
    if not sparse.issparse(getattr(table, "cells", None)):
        model.set_params(column_kinds={**(model.column_kinds or {}), name: "identifier"})
    return name


def sampling_of(
    model: Estimator, options: FitOptions, file: ParsedFile
) -> tuple[dict[str, Any], str | None]:
    """Return what ``fit`` is told of how the labels were drawn, and the heading of any group."""
    group, time, level = options.group, options.time, options.level
    # "none" turns the search for such a column off.
    sampling, off = dict[str, Any](), [] if file.table.matches("none") else ["none"]
    if group in off:
        sampling["groups"], group = False, None
    elif group is not None:
        group = declare_identifier(model, file.table, group)
    if time is not None:
        when = None if time in off else find_column(file.table, time)
        sampling["time"] = when is not None and file.written([when]).iloc[:, 0]
    if model.has_folds:
        sampling |= {"at_random": options.at_random, "level": LEVEL if level is None else level}
        check_share("--level", sampling["level"])
    return sampling, group


def settle_task(
    model: Estimator, options: FitOptions, found: TaskChoice
) -> tuple[Estimator, TaskName | None, Note]:
    """Return the model to fit, the task to read the file for, and what to tell the user.

    It follows --task; else the recipe, or an option that only classes have; else the cells.
    """
    name, asked, is_default = type(model).__name__, options.task, options.recipe == "default"
    flags = [_flag(key) for key in _OF_CLASSES if getattr(options, key) is not None]
    if is_regressor(model):
        if asked == "classification":
            raise InputError(f"--task classification needs a classifier, and {name} is none.")
        return model, "regression", TableNote.NUMBER_BY_RECIPE()
    if asked == "regression":
        if not is_default:
            raise InputError(
                f"--task regression needs a regressor, and {name} is none. Leave out the recipe, "
                'or start it with type = "AgreementRegressor".'
            )
        if flags:
            raise InputError(f"{flags[0]} is for classes. Leave out it, or --task regression.")
        return _as_regressor(model), asked, TableNote.TASK_AS_ASKED(what="a number")
    if asked is not None:
        return model, asked, TableNote.TASK_AS_ASKED(what="classes")
    if found.why_number and is_default and not flags:
        return _as_regressor(model), "regression", TableNote.NUMBER_BY_CELLS(why=found.why_number)
    hindrance = "--recipe" if not is_default else " and ".join(flags)
    advice = f"{f'leave out {hindrance} and ' if hindrance else ''}pass --task regression."
    if found.why_number:
        return model, None, TableNote.CLASSES_LIKE_A_NUMBER(why=found.why_number, advice=advice)
    if found.could_be_number:
        return model, None, TableNote.CLASSES_OR_NUMBER(advice=advice)
    note = TableNote.LONE_CLASSES(label=found.unread) if found.unread else TableNote.CLASSES()
    return model, None, note


def _as_regressor(default: Estimator) -> Estimator:
    """Return the default regressor, with what the options have set on the default classifier."""
    shared = AgreementRegressor().get_params(deep=False).keys() - {"unlabeled_marker"}
    return AgreementRegressor(**{key: getattr(default, key) for key in shared})

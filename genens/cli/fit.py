"""The fit command."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_regressor

from genens.agents.estimator import Estimator, reading_of
from genens.cli.accepting import check_accept
from genens.cli.distilling import SMALL, check_distill, note_on_small
from genens.cli.inputs import kept_columns, marker_from, notations_for, open_data, with_identifiers
from genens.cli.options import Reading
from genens.cli.settings import apply_kinds, apply_scheduler, apply_settings
from genens.cli.summary_text import describe
from genens.cli.task import settle_task
from genens.cli.terminal import show, showing_progress
from genens.data.devices import resolve_device
from genens.data.number_task import Number
from genens.datasets import Dataset
from genens.datasets.groups import take_groups
from genens.datasets.reader import dataset_of, task_choice
from genens.datasets.task_choice import TaskChoice
from genens.errors import InputError
from genens.evaluation.checks import quietly
from genens.files.notation import Notation
from genens.files.parsed import ParsedFile
from genens.files.table import Columns
from genens.files.target import TaskName, find_column
from genens.labelling.added_labels import add_labels
from genens.labelling.predictions import PredictionTable, predict_rows, rounded
from genens.notes import ClassPriorWarning, CollapseWarning
from genens.recipes import recipe
from genens.recipes.files import noting_files
from genens.report.fit_report import fit_report
from genens.report.fit_summary import numbered_suspects, summarise, summarise_answers
from genens.storage.atomic import check_writable, write_files
from genens.storage.models import Origin, model_bytes
from genens.storage.spreadsheets import DECIMALS, as_csv

RESULTS = ("model.genens", "predictions.csv", "summary.json", "report.html")
SUSPECTS = "suspect_labels.csv"


def run_fit(
    data: Path,
    targets: list[str],
    out: Path,
    labels: list[Path],
    source: str,
    settings: dict[str, Any],
    seed: int | None,
    marker: str,
    device: str | None,
    reading: Reading,
    task: TaskName | None = None,
    kinds: Sequence[str] = (),
    keep: bool = False,
    group: str | None = None,
    accept: float | None = None,
    distill: bool = False,
    scheduler: str | None = None,
) -> None:
    with noting_files() as recipe_files:
        model = seeded_model(source, seed)
    outputs = [out / name for name in (*RESULTS, *_suspects_file(model, out))]
    if distill:
        check_distill(model)
        outputs.append(out / SMALL)
    check_writable(outputs, inputs=[data, *recipe_files, *labels])
    check_accept(model, accept)
    apply_settings(model, **settings)
    if scheduler is not None:
        apply_scheduler(model, scheduler)
    if device is not None:
        model.set_params(device=device)
    resolve_device(model.device)
    if marker == "auto" and model.unlabeled_marker != (None if is_regressor(model) else -1):
        marker = str(model.unlabeled_marker)
    with showing_progress():
        file = open_data(data, reading)
        target = _target_columns(file.table, targets) or None
        apply_kinds(model, kinds, file.table, target or [])
        if group is not None:
            group = _declare_group(model, file.table, group)
        file = replace(file, **reading_of(model))
        found = TaskChoice() if task else task_choice(file, target, marker_from(marker))
        settled = settle_task(model, task, found, source == "default", settings)
        model, file = settled.model, replace(file, task=settled.task)
        check_accept(model, accept)
        kept = kept_columns(file, keep)
        dataset = dataset_of(file, target, marker_from(marker))
    if dataset.y is None:
        raise InputError(f"{data} does not say which column holds the labels. Pass --target.")
    selected = None
    if labels:
        y, selected = add_labels(dataset.y, labels, file, marker_from(marker))
        dataset = replace(dataset, y=y, notes=tuple(file.notes))
    fit_and_report(
        model,
        file,
        dataset,
        out,
        extra_files={},
        selected=selected,
        marker=marker,
        kept=kept,
        group=group,
        distill=distill,
        accept=accept,
        about_task=settled.sentence,
    )


def _suspects_file(model: Estimator, out: Path) -> list[str]:
    """Return the file's name if it is written. That of an earlier fit must not stay as it is."""
    return [SUSPECTS] if getattr(model, "has_folds", False) or (out / SUSPECTS).exists() else []


def _declare_group(model: Estimator, table: Columns, group: str) -> str:
    """Return the group's heading. It becomes an identifier, unless the table is sparse."""
    name = table.names[find_column(table, group)]
    if not sparse.issparse(getattr(table, "cells", None)):
        model.set_params(column_kinds={**(model.column_kinds or {}), name: "identifier"})
    return name


def _target_columns(table: Columns, targets: list[str]) -> list[str]:
    """Split each value at its commas, unless the table has a column of that very name."""
    if not any("," in target for target in targets):
        return targets
    groups = ([target] if table.matches(target) else target.split(",") for target in targets)
    return [name.strip() for group in groups for name in group]


def seeded_model(source: str, seed: int | None) -> Estimator:
    """Return a recipe's estimator, seeded by ``seed``, or else by the recipe, or else by 0."""
    model = recipe(source)
    if not isinstance(model, Estimator):
        raise InputError(
            f"{source}: fit needs a genens estimator, and {type(model).__name__} is none. Start "
            'the file with type = "AgreementEnsemble", and put this model under [[agents]].'
        )
    if seed is not None or model.random_state is None:
        model.set_params(random_state=seed or 0)
    return model


def fit_and_report(
    model: Estimator,
    file: ParsedFile,
    dataset: Dataset,
    out: Path,
    extra_files: Mapping[str, bytes],
    selected: np.ndarray | None = None,
    marker: str = "auto",
    kept: pd.DataFrame | None = None,
    group: str | None = None,
    accept: float | None = None,
    distill: bool = False,
    about_task: str | None = None,
) -> PredictionTable:
    """Fit, write the results and ``extra_files`` together, print, and return the predictions."""
    # Only a model that scores itself needs to know which labels were selected.
    extras = {"selected": selected} if getattr(model, "has_folds", False) else {}
    if group is not None:
        others, extras["groups"] = take_groups(dataset, group)
        dataset = others if sparse.issparse(dataset.X) else dataset
    # The summary says what these warnings would.
    with showing_progress(), quietly():
        warnings.simplefilter("ignore", ClassPriorWarning)
        warnings.simplefilter("ignore", CollapseWarning)
        # The reader has already turned every marker into a missing value.
        model.set_params(unlabeled_marker=None).fit(dataset.X, dataset.y, **extras)
        X, numbers = with_identifiers(model, dataset.X, file), file.table.row_numbers
        predictions = predict_rows(model, X, dataset.y, numbers, accept)
        suspects = numbered_suspects(model.evaluation_, numbers)
        answers = summarise_answers(model, dataset, predictions.proba, suspects, accept)
        small = cast(Any, model).distill(dataset.X) if distill else None
    if isinstance(task := model.evaluation_.task, Number):
        suspects["suggested"] = rounded(task, suspects["suggested"])
    listed = as_csv(suspects.round({"score": DECIMALS}))
    extra_files = {**dict.fromkeys(_suspects_file(model, out), listed), **extra_files}
    sparse_columns = dataset.feature_names if sparse.issparse(dataset.X) else None
    origin = Origin(marker, sparse_columns, group, file.keep_case, notations_for(model, file))
    if small is not None:
        extra_files = {**extra_files, SMALL: model_bytes(small, origin)}
    n_selected = 0 if selected is None else int(selected.sum())
    summary = summarise(model, dataset.y, dataset.notes, [*RESULTS, *extra_files], n_selected)
    unit = file.notations.get(model.target_names_[0], Notation()).unit
    summary["model_notes"] += note_on_small(small, out, unit or "")
    summary |= answers | {"task_note": about_task, "unit": unit or None}
    document = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    page = fit_report(summary, model.evaluation_)
    results = (
        model_bytes(model, origin),
        predictions.keeping(kept).as_csv(),
        # A note may quote the name of a file, which need not be valid Unicode.
        document.encode(errors="replace"),
        page.encode(errors="replace"),
    )
    files = {**dict(zip(RESULTS, results, strict=True)), **extra_files}
    write_files({out / name: content for name, content in files.items()})
    show(describe(summary, out))
    return predictions

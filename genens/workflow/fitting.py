"""``fit_table``: from a table to a model, its predictions and its report. Also the demo."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_regressor

from genens.agents.estimator import Estimator, kinds_given
from genens.data.number_task import Number
from genens.data.parts import naming_rows
from genens.data.schema import Origin
from genens.data.wording import TableNote, warn_of
from genens.datasets.reader import Dataset, check_reading, dataset_of, take_groups
from genens.datasets.task_choice import TaskChoice, choose_task
from genens.ensembles.distilled import TOLERANCE
from genens.ensembles.sources import has_sources
from genens.errors import InputError
from genens.files.names import Target, split_at_commas
from genens.files.parsed import ParsedFile
from genens.files.paths import as_path, is_path
from genens.files.photos import CLASS, FILE, holds_photos
from genens.files.table import FileOptions
from genens.notes import Note
from genens.report.fit_report import Pictures, fit_report, pictures_of
from genens.report.fit_summary import Summary, numbered_suspects, summarise, summarise_answers
from genens.report.fit_targets import Amounts
from genens.storage.atomic import check_writable, only_writer, write_files
from genens.storage.models import model_bytes
from genens.storage.privacy import without_cells
from genens.storage.spreadsheets import DECIMALS, as_csv
from genens.workflow import settings
from genens.workflow.labels import add_labels, with_labellers
from genens.workflow.options import FitOptions
from genens.workflow.predictions import (
    PredictionTable,
    check_accept,
    predict_rows,
    rounded,
    with_identifiers,
)
from genens.workflow.saved import marker_from
from genens.workflow.sources import vote_kinds, vote_marker, with_target

Folder = str | os.PathLike[str]

RESULTS = ("model.genens", "predictions.csv", "summary.json", "report.html")
SUSPECTS, SOURCES, SMALL = "suspect_labels.csv", "sources.csv", "small.genens"
DEMO_LABELS = 100
_DEMO_TABLE = "digits.csv"
# The options that hold for later files too. The decimal mark is in each column's notation.
_REMEMBERED = ("separator", "encoding", "header", "sheet")


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """What ``fit_table`` made.

    Attributes
    ----------
    model : estimator
        The fitted model. It remembers how the table was read.
    predictions : DataFrame
        The columns of ``predictions.csv``, with a row for each row of the table.
    summary : dict
        The contents of ``summary.json``.
    suspects : DataFrame
        The columns of ``suspect_labels.csv``.
    small : estimator or None
        The distilled model, with ``distill=True``.
    """

    model: Any
    summary: Summary
    suspects: pd.DataFrame
    small: Any
    table: PredictionTable
    _inputs: list[Path]
    _pictures: Pictures
    _more_files: Mapping[str, bytes] = field(default_factory=dict)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.table.as_frame()

    def save(self, folder: Folder) -> Summary:
        """Write the files of ``genens fit``, all or none, and return their summary.

        Its notes may quote a stray cell. Those in the files give only its place.

        Parameters
        ----------
        folder : str or path
            It is made if need be. The files of an earlier fit are replaced, but never an input.
        """
        out = as_path(folder)
        names = [*_outputs(self.model, self.small is not None, out), *self._more_files]
        check_writable([out / name for name in names], inputs=self._inputs)
        summary = self.summary | {"files": names}
        if self.small is None and (out / SMALL).exists():
            summary["model_notes"] = [*summary["model_notes"], TableNote.SMALL_IS_STALE(file=SMALL)]
        public = without_cells(summary)
        document = json.dumps(public, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        results = (
            model_bytes(self.model),
            self.table.as_csv(),
            # A note may quote the name of a file, which need not be valid Unicode.
            document.encode(errors="replace"),
            fit_report(public, self.model.evaluation_, self._pictures).encode(errors="replace"),
        )
        files = {**dict(zip(RESULTS, results, strict=True)), **self._more_files}
        files[SUSPECTS] = as_csv(self.suspects)
        files[SOURCES] = as_csv(pd.DataFrame(summary["sources"] or {"source": []}).round(DECIMALS))
        if self.small is not None:
            files[SMALL] = model_bytes(self.small)
        with only_writer(out):
            write_files({out / name: files[name] for name in names})
        return summary


@dataclass(frozen=True, eq=False)
class FitJob:
    """A table that has been read, and the model to fit on it. The page fits one many times.

    ``as_given`` is the file without any target that was added, and ``sampling`` goes to ``fit``.
    """

    model: Any
    file: ParsedFile
    as_given: ParsedFile
    dataset: Dataset
    selected: np.ndarray | None
    sampling: dict[str, Any]
    origin: Origin
    about_task: Note
    inputs: list[Path]
    options: FitOptions


def fit_table(data: Any, target: Target | None = None, **options: Any) -> FitResult:
    """Label every row of a table, and estimate how well that went, as ``genens fit`` does.

    What the reader decided comes as a ``TableWarning`` each, and is in the summary too.

    Parameters
    ----------
    data : str, path or DataFrame
        A file, or a frame of pandas, polars or Arrow. Rows whose target is empty are unlabelled.
        Or a folder of images, whose subfolders name their classes.
    target : str, int, list of them, or None
        The column that holds the labels, or several yes-or-no columns. ARFF may declare its own.
    labels : path or list of paths
        Filled-in files from ``genens suggest``; with ``id``, also a file for each labeller.
    id : str, optional
        The column by which those files name their rows.
    votes, rules, classes
        An ``AgreementEnsemble``'s ``vote_columns``, ``rules`` and ``classes``. The last two may be
        paths. With any of these four, the table need not have the target.
    column_kinds : dict, optional
        What columns hold, such as ``{"zip": "categorical"}``: the option ``--column``.
    recipe : str, path or estimator
        The model to fit: a named recipe, a TOML file, or an estimator, which is cloned.
    without : list of str, optional
        The members of the default pool to leave out, by name or by kind.
    class_prior : dict, optional
        The true share of each class.
    unlabeled_marker : "auto", None or a value
        What marks an unlabelled row, besides an empty cell and ``?``.
    task, text_encoder, keep_columns, accept, distill, group, time, preset, decision, seed
        As the options of ``genens fit``.
    text_prompt, image_encoder, at_random, level, device, scheduler
        As the options of ``genens fit``.
    check_folder : str or path, optional
        The folder that you will ``save`` to. If that would fail, the fit does not start.
    **reading
        ``separator``, ``decimal``, ``encoding``, ``header``, ``sheet`` and ``keep_case``, as for
        ``datasets.read``. The model remembers them for later files.

    Returns
    -------
    FitResult
        The ``model``, its ``predictions`` and its ``summary``. ``save(folder)`` writes them.
    """
    out = options.pop("check_folder", None)
    return fit_job(read_job(data, target, FitOptions.of(**options), out))


def read_job(
    data: Any, target: Any, options: FitOptions, out: Any = None, may_lack_target: bool = False
) -> FitJob:
    """Read the table, and make its model. With a folder ``out``, first see that it can be saved."""
    reading, (model, inputs) = FileOptions(**vars(options.reading)), settings.model_for(options)
    labels: Any = () if options.labels is None else options.labels
    label_files = list(map(as_path, [labels] if is_path(labels) else labels))
    inputs += [*([as_path(data)] if is_path(data) else []), *label_files]
    if out is not None:
        names = _outputs(model, options.distill, as_path(out))
        check_writable([as_path(out) / name for name in names], inputs=inputs)
    check_accept(model, options.accept)
    check_reading(options.task, column_kinds := cast(Any, options.column_kinds))
    if is_path(data) and holds_photos(as_path(data)):
        if getattr(model, "image_encoder", None) is None:
            paths = (shlex.quote(str(one)) for one in (data, out or "results"))
            raise InputError(
                "A folder of images needs a pretrained encoder, and none is downloaded unasked. "
                "With the extra [images], run: genens fit {} --out {} --image-encoder "
                "facebook/dinov2-small".format(*paths)
            )
        target, column_kinds = target or CLASS, {FILE: "image", **(column_kinds or {})}
    unlabeled_marker, usual_marker = options.unlabeled_marker, None if is_regressor(model) else -1
    if unlabeled_marker == "auto" and model.unlabeled_marker != usual_marker:
        unlabeled_marker = model.unlabeled_marker
    marker = marker_from(str(unlabeled_marker))

    file = ParsedFile.parse(data, reading)
    target, as_given = split_at_commas(file.table, target), file
    id = None if options.id is None else settings.declare_identifier(model, file.table, options.id)
    votes = getattr(model, "vote_columns", None)
    if may_lack_target or has_sources(model) or (id is not None and label_files):
        file, target = with_target(file, target, votes)
    settings.apply_kinds(model, column_kinds or {}, file.table, target)
    sampling, group = settings.sampling_of(model, options, file)
    given = [kinds for kinds in kinds_given(model) if isinstance(kinds, Mapping)]
    kinds = {key: kind for one in given for key, kind in one.items()}
    kinds |= vote_kinds(file.table, target, votes)
    found = TaskChoice() if options.task else choose_task(file, target, marker, kinds)
    model, task, about_task = settings.settle_task(model, options, found)
    check_accept(model, options.accept)
    file = replace(file, task=task)
    dataset, notations = dataset_of(file, target, marker, kinds)
    if (y := dataset.y) is None:
        raise InputError(
            f"{file.table.path} does not say which column holds the labels. Pass --target."
        )
    notation, selected = notations[str(y.name)] if task == "regression" else None, None
    abstention = vote_marker(dataset.X, y, model, marker, file.notes)
    if label_files:
        y, selected, voters = add_labels(y, label_files, file, marker, notation, id)
        if voters and not hasattr(model, "vote_columns"):
            raise InputError(f"{file.notes[-1]} That needs an AgreementEnsemble as the recipe.")
        if voters:
            columns = [*np.ravel([] if votes is None else votes).tolist(), *voters]
            model.set_params(vote_columns=columns)
        dataset = replace(dataset, X=with_labellers(dataset.X, voters))
    warn_of(file.notes, depth=2)

    dataset = replace(dataset, y=y, notes=tuple(file.notes))
    # The reader has already turned every marker in the target into a missing value.
    model.set_params(unlabeled_marker=abstention)
    kept = _remembered(reading, file.notes)
    origin = Origin(str(unlabeled_marker), None, group, reading.keep_case, kept, notation, id)
    return FitJob(
        model, file, as_given, dataset, selected, sampling, origin, about_task, inputs, options
    )


def fit_job(job: FitJob) -> FitResult:
    model, file, dataset, options = job.model, job.file, job.dataset, job.options
    # Only a model that scores itself needs to know which labels were selected.
    extras = job.sampling | ({"selected": job.selected} if model.has_folds else {})
    if job.origin.group is not None:
        others, extras["groups"] = take_groups(dataset, job.origin.group)
        # A sparse table cannot hold an identifier.
        dataset = others if sparse.issparse(dataset.X) else dataset
    with naming_rows(file.row_name):
        model.fit(dataset.X, dataset.y, **extras)
    names = dataset.feature_names if sparse.issparse(dataset.X) else None
    model.origin_ = replace(job.origin, sparse_columns=names)
    numbers, y = file.table.row_numbers, dataset.y
    table = predict_rows(model, with_identifiers(model, dataset.X, file), y, numbers, options)
    suspects = numbered_suspects(model.evaluation_, numbers)
    small = model.distill(dataset.X) if options.distill else None
    n_selected = 0 if job.selected is None else int(job.selected.sum())
    summary = summarise(model, dataset, _outputs(model, options.distill, None), n_selected)
    summary |= summarise_answers(model, dataset, table.proba, table.marks, suspects, options.accept)
    unit = job.origin.target.unit if job.origin.target else ""
    summary |= {"task_note": job.about_task, "unit": unit or None}
    if small is not None:
        summary["model_notes"].append(_note_on_small(small, unit))
    if isinstance(model.evaluation_.task, Number):
        suspects["suggested"] = rounded(model.evaluation_.task, suspects["suggested"])
    by_position = suspects.set_axis(numbers.searchsorted(suspects["row"]))
    pictures = pictures_of(model, dataset, table.proba, by_position)
    suspects = _with_own_cells(suspects, model, file).round({"score": DECIMALS})
    table = table.keeping(job.as_given) if options.keep_columns else table
    return FitResult(model, summary, suspects, small, table, job.inputs, pictures)


def _remembered(reading: FileOptions, notes: list[Note]) -> dict[str, Any]:
    """Return the options for later files. A short one may not show its script, so that is one."""
    found = [note.values for note in notes if note.code == TableNote.NOT_UTF8.code]
    script = dict(found[0]) if found and found[0]["encoding"] != "cp1252" else {}
    given = {name: getattr(reading, name) for name in _REMEMBERED}
    return script | {name: value for name, value in given.items() if value is not None}


def _with_own_cells(suspects: pd.DataFrame, model: Estimator, file: ParsedFile) -> pd.DataFrame:
    """Add each suspect's identifiers and texts, by which a person can judge it."""
    is_shown = model.columns_["kind"].isin(["identifier", "image", "text"])
    names = [name for name in is_shown.index[is_shown] if name not in suspects]
    if not (positions := file.named(names)):
        return suspects
    rows = np.searchsorted(file.table.row_numbers, suspects["row"].to_numpy(int))
    return suspects.join(file.written(positions).iloc[rows].set_axis(suspects.index))


def _outputs(model: Estimator, distill: bool, out: Path | None) -> list[str]:
    """Return the names of the files to write. An earlier fit's lists must not stay."""
    is_fitted = hasattr(model, "schema_")
    due = {
        SUSPECTS: getattr(model, "has_folds", False),
        SOURCES: model.schema_.sources is not None if is_fitted else has_sources(model),
    }
    if out is not None:
        due[SUSPECTS] |= (out / SUSPECTS).exists()
        # A table of the user's may well have that name.
        earlier = (out / SOURCES).read_bytes() if (out / SOURCES).is_file() else b""
        due[SOURCES] |= earlier.startswith(b"source,coverage,")
    return [*RESULTS, *(name for name in due if due[name]), *([SMALL] if distill else [])]


def _note_on_small(small: Any, unit: str) -> Note:
    task, does = small.evaluation_.task, "gives this model's prediction"
    if isinstance(task, Number):
        tolerance = TOLERANCE * task.scale
        does = f"is within {Amounts(tolerance, unit)(tolerance)} of this model's prediction"
    share, n = small.agreement_, small.n_held_out_
    return TableNote.SMALL_AGREES(file=SMALL, does=does, share=share, n=n)


def fit_demo(out: Path) -> tuple[FitResult, np.ndarray]:
    """Fit scikit-learn's digits with most labels hidden, and return which of those are right."""
    from sklearn.datasets import load_digits  # Slow to import.

    check_writable([out / _DEMO_TABLE])
    pixels, truth = load_digits(return_X_y=True, as_frame=True)
    hidden = np.random.default_rng(0).permutation(len(truth)) >= DEMO_LABELS
    table = pixels.astype(int).assign(digit=truth.astype("Int64").mask(hidden))
    result = fit_table(table, "digit", at_random=True, check_folder=out)
    is_right = (result.predictions["prediction"].astype(int) == truth)[hidden].to_numpy()
    return replace(result, _more_files={_DEMO_TABLE: as_csv(table)}), is_right

"""A fitted model beside a later table: reading it as the fit did, and the diversity report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from genens.agents.estimator import Estimator
from genens.data.cells import CURRENCIES
from genens.data.notation import Notation, RawCells, ReadFrame
from genens.data.parts import naming_rows
from genens.data.schema import Origin
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.evaluation.acceptance import check_share
from genens.files.arff.header import declared_labels, unlisted
from genens.files.arff.table import ArffTable
from genens.files.names import find_columns
from genens.files.parsed import ParsedFile
from genens.files.paths import as_path, is_path
from genens.files.table import FileOptions
from genens.files.target import TaskName, class_key
from genens.notes import Note
from genens.storage.models import load_model
from genens.workflow.options import ModelOptions
from genens.workflow.predictions import last_step, with_identifiers


def marker_from(option: str) -> str | None:
    return None if option.casefold() == "none" else option


class SavedModel:
    """A fitted model, or the one at a path, and the reading of a table as its own was read.

    The user's ``options`` and ``marker`` overrule those of the fit.
    """

    def __init__(
        self, model: Any, options: ModelOptions, marker: str = "auto", functions: Any = ()
    ) -> None:
        place = "The argument model"
        if options.code:
            from genens.recipes.files import defined_in  # Recipes import every estimator.

            functions = [one for file in options.code for one in defined_in(as_path(file)).values()]
        if is_path(model):
            place, model = str(model), load_model(model, functions=functions, device=options.device)
        self.model, self.last = model, last_step(model)
        if not isinstance(last := self.last, Estimator):
            raise InputError(
                f"{place} holds a {type(last).__name__}, but the commands need a genens estimator. "
                "Open it in Python, with load_model."
            )
        check_is_fitted(last)
        self.origin, self.targets = last.origin_ or Origin(), list(last.target_names_)
        self.marker = marker_from(self.origin.unlabeled_marker if marker == "auto" else marker)
        self.task, at_fit = _task_to_read(last), dict(self.origin.reading)
        for column in (one for one in self.last.schema_.columns[::-1] if one.images):
            is_class = len(self.targets) == 1 and not is_regressor(self.last)
            target, classes = (self.targets[0], self.last.classes_) if is_class else ("", ())
            at_fit["photos"] = [column.name, target], classes
        given = FileOptions(**vars(options.reading), at_fit=at_fit)
        self.reading = replace(given, keep_case=given.keep_case or self.origin.keep_case)

    def feature_columns(self, file: ParsedFile) -> list[int]:
        """Return the positions of all columns but the targets, and the labels that ARFF declares.

        A sparse matrix has no names for the model to check, so its columns are found here.
        """
        table, expected, others = file.table, self.origin.sparse_columns, file.named(self.targets)
        if isinstance(table, ArffTable) and expected is not None:
            positions = {name: at for at, name in enumerate(table.names)}
            if absent := [name for name in expected if name not in positions]:
                raise InputError(
                    f"{table.path} lacks attributes that the model was fitted on: "
                    f"{listed(absent)}. Give it the header of the training file."
                )
            return [positions[name] for name in expected]
        if isinstance(table, ArffTable):
            others += declared_labels(table.path, table.header, False, file.notes)
            others += unlisted(table.header, file.notes)
        kept = table.besides(others)
        if expected not in (None, tuple(table.names[at] for at in kept)):
            raise InputError(
                f"The model was fitted on a sparse file, so {table.path} must be an ARFF file, or "
                "hold just the columns of that file, in their order."
            )
        return kept

    def notations(
        self, columns: list[RawCells], earlier: Mapping[str, Notation]
    ) -> dict[str, Notation]:
        """Return how to read each of these columns, of a file whose ``earlier`` parts gave some."""
        names = [cells.name for cells in columns]
        if len(getattr(self.model, "steps", ())) > 1:
            # A Pipeline has no spec of its input, so a column is numbers only if every cell is one.
            plain = Notation(numbers=True)
            return {
                name: plain if earlier.get(name, plain).numbers and _is_plain(cells) else Notation()
                for name, cells in zip(names, columns, strict=True)
            }
        schema = self.last.schema_
        if schema.is_sparse or not columns:
            return dict.fromkeys(names, Notation(numbers=True))
        used = schema.positions(pd.DataFrame(columns=names), type(self.last).__name__)
        # The columns that the model leaves out may hold anything.
        known = {names[at]: schema.columns[source].notation for source, at in used.items()}
        return dict.fromkeys(names, Notation()) | known

    def rows(self, file: ParsedFile, kept: list[int], read: ReadFrame) -> Any:
        """Return the ``kept`` columns for the model to predict."""
        X = file.features(kept, read, self.last.schema_.columns)
        return with_identifiers(self.model, X, file)

    def whole(self, data: Any) -> tuple[ParsedFile, Any]:
        """Return a table that is read at once, and its rows for the model."""
        file = replace(ParsedFile.parse(data, self.reading), task=self.task)
        columns = file.cells(kept := self.feature_columns(file))
        return file, self.rows(file, kept, file.read(columns, self.notations(columns, {}), {}))

    def labels(self, file: ParsedFile) -> pd.Series | pd.DataFrame:
        """Return the file's targets, read as those of the fit were."""
        positions = find_columns(file.table, self.targets)
        if file.task == "regression":
            return file.numbers(positions, self.marker, self.origin.target)
        return file.classes(positions, self.marker)

    def groups(self, file: ParsedFile) -> np.ndarray | None:
        """Return each row's group, if the model was fitted with groups."""
        if (name := self.origin.group) is None:
            return None
        if not (found := file.named([name])[:1]):
            file.notes.append(TableNote.NO_GROUP(path=str(file.table.path), name=name))
            return None
        file = replace(file, notes=[])  # The features have been read, with their notes.
        read = file.read(file.cells(found), {}, {file.table.names[found[0]]: "text"})
        column = file.features(found, read)
        return column.to_numpy(object) if isinstance(column, pd.DataFrame) else column.toarray()


def _task_to_read(model: Any) -> TaskName | None:
    """Fractions are classes only if they were at the fit."""
    if is_regressor(model):
        return "regression"
    has_fractions = any(isinstance(class_key(str(one)), float) for one in model.classes_)
    return "classification" if has_fractions else None


def _is_plain(cells: RawCells) -> bool:
    found = Notation.of(cells)
    return found.numbers and not found.words and found.unit in CURRENCIES


def write_diversity(saved: SavedModel, data: Path, out: Path, level: float | None) -> list[Note]:
    """Write the report on how an ensemble's agents differ, and return the notes."""
    # It brings matplotlib, which predict does without.
    from genens.analysis.analysis import analyze
    from genens.analysis.sources import SourceAnalysis

    if level is not None:
        check_share("--level", level)
        saved.last.evaluation_ = replace(saved.last.evaluation_, level=level)
    (file, X), y = saved.whole(data), None
    if absent := [name for name in saved.targets if not file.table.matches(name)]:
        reason = f"{file.table.path} lacks {listed(absent)}"
    else:
        y = saved.labels(file)
        y, reason = y if y.notna().any(axis=None) else None, f"No row of {data} has a label"
    if y is None:
        file.notes.append(TableNote.WITHOUT_LABELS(reason=reason))
    with naming_rows(file.row_name):
        analysis = analyze(saved.model, X, y, groups=saved.groups(file))
    if not isinstance(analysis, SourceAnalysis):
        # The files of suggest count rows from 1, and both must mean the same row.
        numbers = file.table.row_numbers[analysis.disputed.index]
        analysis.disputed.index = pd.Index(numbers, name="row, from 1")
    analysis.to_html(out)
    return file.notes

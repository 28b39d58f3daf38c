"""The predictions for one file, made and written a part at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from genens.agents.estimator import dates_without_order, rows_to_check
from genens.cli.accepting import check_accept, why_none_accepted
from genens.cli.inputs import SavedModel, kept_columns
from genens.cli.options import Loading, Reading
from genens.cli.outputs import is_parquet_name
from genens.cli.terminal import emit
from genens.cli.warnings_on_rows import warnings_on_rows
from genens.data.dates import days_in, order_shown
from genens.data.parts import Parts
from genens.errors import InputError
from genens.evaluation.conformal import why_no_intervals
from genens.files.parsed import ParsedFile
from genens.files.parts import FileParts, open_parts
from genens.files.paths import as_path
from genens.files.survey import Survey
from genens.labelling.predictions import PredictionTable, last_step, predict_rows
from genens.progress import Listener, listening
from genens.storage.atomic import writing

# A part has at most this many rows, and about this many predicted numbers.
PART_ROWS, _PART_FIGURES = 2**15, 2**22

Write = Callable[[PredictionTable], object]


@dataclass(frozen=True)
class _Part:
    """A ``file`` whose last rows are to be predicted, one for each of ``numbers``."""

    file: ParsedFile
    numbers: np.ndarray

    def own(self, rows: Any) -> Any:
        if rows is None or rows.shape[0] == len(self.numbers):
            return rows
        return rows.iloc[-len(self.numbers) :].reset_index(drop=True)


@dataclass(frozen=True)
class FilePredictor:
    """A saved model, with the options of the command."""

    saved: SavedModel
    reading: Reading
    keep: bool
    accept: float | None

    @classmethod
    def open(
        cls, model: Path, loading: Loading, reading: Reading, keep: bool, accept: float | None
    ) -> Self:
        saved = SavedModel.open(model, loading)
        check_accept(saved.model, accept)
        return cls(saved, reading, keep, accept)

    def warnings(self) -> list[str]:
        """Return what holds for every file."""
        why, model = None, self.saved.model
        if self.accept is not None:
            why = why_none_accepted(model, self.accept)
        elif self.saved.task == "regression":
            why = why_no_intervals(last_step(model).evaluation_)
        return [f"Warning: {why}"] if why else []

    def predict(self, data: Path, out: Path | None, report: Listener | None = None) -> list[str]:
        """Write to ``out`` or standard output, and return the notes and warnings on the file."""
        report = report or (lambda *_: None)
        model, options, notes = self.saved.model, self.saved.options(self.reading), list[str]()
        most_rows = min(PART_ROWS, _PART_FIGURES // len(last_step(model).evaluation_.task.columns))
        with open_parts(as_path(data), options, notes, most_rows) as source, _writer(out) as write:

            def parsed(table: Any) -> ParsedFile:
                task, keep_case = self.saved.task, options.keep_case
                return ParsedFile(table, options.decimal, [], keep_case=keep_case, task=task)

            if source.whole is None:
                n_rows, tallies, parts = self._survey(source, parsed, notes, report)
            else:
                numbers = source.whole.row_numbers
                n_rows, tallies = len(numbers), Parts()
                parts = iter([_Part(parsed(source.whole), numbers)])
            checked, sample = rows_to_check(last_step(model), n_rows), None
            for part in parts:
                X, predictions = self._predict(part, tallies)
                if part.file.table is source.whole:
                    sample = X
                else:
                    rows = checked - (tallies.n_rows - len(X))
                    # One frame: a small one kept for each part would fragment the heap.
                    own = X.iloc[rows[(rows >= 0) & (rows < len(X))]]
                    sample = pd.concat([sample, own], ignore_index=True)
                if tallies.n_rows == n_rows:
                    # Behind the witnesses, every part has the notes of the whole file.
                    said = [f"Note: {note}" for note in (*notes, *part.file.notes)]
                    said += [f"Warning: {warning}" for warning in tallies.verdicts()]
                    said += warnings_on_rows(model, sample, tallies)
                write(predictions)
                report("Predicting", tallies.n_rows, n_rows)
            if tallies.n_rows != n_rows:
                raise InputError(f"{data} changed while it was read. Run the command again.")
        return said

    def _predict(self, part: _Part, tallies: Parts) -> tuple[Any, PredictionTable]:
        saved, file = self.saved, part.file
        X, y = part.own(saved.features(file).X), part.own(saved.given_labels(file))
        with tallies.encoding(len(part.numbers)), listening(None):
            predictions = predict_rows(saved.model, X, y, part.numbers, self.accept)
        return X, predictions.keeping(part.own(kept_columns(file, self.keep)))

    def _survey(
        self,
        source: FileParts,
        parsed: Callable[[Any], ParsedFile],
        notes: list[str],
        report: Listener,
    ) -> tuple[int, Parts, Iterator[_Part]]:
        """Read the file once for what its parts must share. Return its length, and the parts."""
        saved, survey = self.saved, None
        dates = dates_without_order(last_step(saved.model))
        days: dict[str, Counter[str]] = defaultdict(Counter)
        for table in source.read(notes):
            file = parsed(table)
            if survey is None:
                notations = file.by_position([], saved.notations(file))
                # A number is surveyed like any column of numbers.
                classes = [] if saved.task == "regression" else file.named(saved.targets)
                survey = Survey(notations, classes, file.decimal)
            survey.add(table)
            for name, cells in file.written(file.named(dates)).items():
                days[str(name)] += days_in(cells)
            report("Reading", survey.n_rows, 0)
        assert survey is not None
        report("Predicting", 0, survey.n_rows)
        orders = {name: order_shown(name, counts) for name, counts in days.items()}
        parts = (
            _Part(parsed(survey.behind_witnesses(table)), table.row_numbers)
            for table in source.read([])
        )
        return survey.n_rows, Parts(orders), parts


@contextmanager
def _writer(out: Path | None) -> Iterator[Write]:
    if out is None:
        yield _csv_writer(emit)
    elif is_parquet_name(out):
        from genens.storage.parquet import parquet_writer

        with writing(out) as file, parquet_writer(file) as write:
            yield lambda predictions: write(predictions.as_frame())
    else:
        with writing(out) as file:
            yield _csv_writer(file.write)


def _csv_writer(write: Callable[[bytes], object]) -> Write:
    headers = iter([True])
    return lambda predictions: write(predictions.as_csv(header=next(headers, False)))

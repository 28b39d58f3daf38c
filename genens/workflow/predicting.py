"""``predict_table``: the predictions for a table, made and written a part at a time.

A file is read three times. The first pass finds what the model's column spec leaves to the whole
table: its decimal marks, the order of its dates, and what its labels mean. The second checks a
sample of its rows, and the third predicts.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genens.data.dates import DateEncoder, days_in, order_shown
from genens.data.parts import Parts, naming_rows
from genens.data.pretrained import ENCODING
from genens.data.wording import TableNote, warn_of
from genens.errors import InputError
from genens.evaluation.acceptance import Acceptance, check_share
from genens.evaluation.checks import Finding, check_new_rows, gravest_first
from genens.evaluation.conformal import why_no_intervals
from genens.evaluation.profile import sample_of
from genens.files.formats import open_parts
from genens.files.names import find_columns
from genens.files.parsed import ColumnReader, ParsedFile
from genens.files.paths import as_path, is_parquet_name, is_path, partition_of
from genens.files.table import TextTable
from genens.files.target import CODES, Spellings, checked_numbers
from genens.notes import FitNote, Note
from genens.progress import Listener, listening
from genens.storage.atomic import writing
from genens.storage.spreadsheets import parquet_writer
from genens.workflow.options import PredictOptions
from genens.workflow.predictions import PredictionTable, check_accept, last_input, predict_rows
from genens.workflow.saved import SavedModel

# A part has at most this many rows, and about this many predicted numbers.
PART_ROWS, _PART_FIGURES = 2**15, 2**22
_GRAVE = (FitNote.OTHER_UNIT.code, FitNote.EMPTIED.code)
# In fewer rows, another unit cannot be told from a wild cell.
_FEWEST_TO_STOP = 3
_MOST_CHANGES_SHOWN = 8

Write = Callable[[PredictionTable], object]
# Yields the parts of a table, as often as it is called. It takes the list for notes.
ReadParts = Callable[[list[Note]], Iterable[ParsedFile]]


def predict_table(
    model: Any,
    data: Any,
    *,
    keep_columns: bool = False,
    accept: float | None = None,
    level: float | None = None,
    force: bool = False,
    functions: Iterable[Callable[..., Any]] = (),
    device: str | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Label the rows of a table with a fitted model, as ``genens predict`` does.

    Each note or warning that the command prints comes as a ``TableWarning``.

    Parameters
    ----------
    model : estimator, str or path
        A fitted model, or the file of a saved one.
    data : str, path or DataFrame
        A file, or a frame of pandas, polars or Arrow. Its columns are matched by name.
    keep_columns : bool
        Whether to copy every column of ``data``, as written.
    accept : float, optional
        An accuracy. The column ``accepted`` marks as many rows as are right that often.
    level : float, optional
        For a number, how often ``low`` to ``high`` should hold it. By default as in the fit.
    force : bool
        Predict even if a column seems to have changed its unit, or to have been emptied.
    functions, device
        As for ``load_model``, if ``model`` is a file.
    **reading
        ``separator``, ``decimal``, ``encoding``, ``header``, ``sheet`` and ``keep_case``, as for
        ``datasets.read``. By default those of the fit, where they suit the file.

    Returns
    -------
    DataFrame
        The columns of ``predictions.csv``, with a row for each row of ``data``.

    Raises
    ------
    InputError
        If the model or the table cannot be read, or a column is absent, emptied or in another unit.
    """
    if data is None:
        raise InputError("data must be a path or a frame, not None.")
    if "code" in reading:
        raise InputError("There is no option 'code'. Pass your own functions in functions.")
    options = PredictOptions.of(
        keep_columns=keep_columns, accept=accept, level=level, force=force, device=device, **reading
    )
    predictor, parts = TablePredictor(model, options, functions), list[pd.DataFrame]()
    notes = predictor.predict(data, lambda predictions: parts.append(predictions.as_frame()))
    warn_of([*notes, *predictor.notes()])
    return pd.concat(parts, ignore_index=True)


class TablePredictor:
    """A fitted model, or the one at a path, with the options that shape its predictions."""

    def __init__(self, model: Any, options: PredictOptions, functions: Any = ()) -> None:
        self.saved, self.options = SavedModel(model, options, functions=functions), options
        check_accept(self.saved.model, options.accept)
        if options.level is not None:
            check_share("--level", options.level)
            if self.saved.task != "regression":
                raise InputError("--level is for a number's intervals. For classes, use --accept.")

    def notes(self) -> list[Note]:
        """Return what holds for every table."""
        why, options, evaluation = None, self.options, self.saved.last.evaluation_
        if options.accept is not None:
            why = Acceptance(evaluation).shortfall(options.accept)
        elif self.saved.task == "regression":
            why = why_no_intervals(evaluation, options.level or evaluation.level)
        return [TableNote.NOT_ANSWERED(why=why)] if why else []

    def write(self, data: Path | None, out: Path, report: Listener | None = None) -> list[Note]:
        """Replace ``out`` by the predictions, as Parquet or else CSV, and return the notes.

        Without ``data``, it has the columns but no rows.
        """
        with writing(out) as file:
            if not is_parquet_name(out):
                return self.emit(data, file.write, report)
            truths = list(map(str, self.saved.last.task_.classes)) == ["False", "True"]
            with parquet_writer(file) as write:
                return self.predict(data, lambda part: write(part.as_typed(truths)), report)

    def emit(
        self, data: Path | None, write: Callable[[bytes], object], report: Listener | None
    ) -> list[Note]:
        """Hand the predictions to ``write`` as CSV, and return the notes."""
        headers = iter([True])
        return self.predict(data, lambda part: write(part.as_csv(next(headers, False))), report)

    def predict(self, data: Any, write: Write, report: Listener | None = None) -> list[Note]:
        """Hand the predictions for each part to ``write``, and return the notes on the table."""
        saved, options, notes = self.saved, self.options, list[Note]()
        report = report or (lambda *_: None)
        if data is None:
            write(predict_rows(saved.model, None, None, None, options))
            return notes

        def of_encoders(stage: str, done: int, total: int) -> None:
            if stage in ENCODING.values():
                report(stage, done, total)

        with self._opened(data, notes) as parts, listening(of_encoders):
            found = _Scan(saved, parts(notes), report)
            tallies, changes = Parts(found.date_orders), self._changes(parts([]), found)
            for file in parts([]):
                y, numbers = found.labels.read(file), file.table.row_numbers
                with tallies.encoding(len(numbers)), naming_rows(file.row_name):
                    X = found.rows(file)
                    predictions = predict_rows(saved.model, X, y, numbers, options, bool(changes))
                # An error about the whole table comes before its last part is written.
                if tallies.n_rows == found.n_rows:
                    notes += [*found.notes, *file.notes, *found.reader.notes()]
                    notes += [*found.labels.notes(), *tallies.verdicts()]
                    notes += self._about(changes)
                write(predictions.keeping(file) if options.keep_columns else predictions)
                report("Predicting", tallies.n_rows, found.n_rows)
        if tallies.n_rows != found.n_rows:
            raise InputError(f"{data} changed while it was read. Run the command again.")
        return notes

    @contextmanager
    def _opened(self, data: Any, notes: list[Note]) -> Iterator[ReadParts]:
        options = self.saved.reading
        part = partial(ParsedFile, options=options, task=self.saved.task)
        if not is_path(data):
            frame = ParsedFile.parse(data, options)
            notes += frame.notes
            yield lambda _: [part(frame.table)]
            return
        most_rows = min(PART_ROWS, _PART_FIGURES // len(self.saved.last.evaluation_.task.columns))
        # A file of a Hive table has some of its columns in the names of its folders.
        known = {*self.saved.last.schema_.names, *self.saved.targets}
        named = partition_of(as_path(data).absolute())
        cells = {key: one for key, one in named.items() if key in known}
        with open_parts(as_path(data), options, notes, most_rows) as read:
            yield lambda into: (
                part(one.with_constants(cells) if isinstance(one, TextTable) else one)
                for one in read(into)
            )

    def _changes(self, parts: Iterable[ParsedFile], found: "_Scan") -> list[Finding]:
        """Check a sample of all rows against the training table, before any is written."""
        if (profile := (last := self.saved.last).evaluation_.profile) is None:
            return []
        checked, sample = sample_of(found.n_rows, last.schema_), None
        of_all, of_sample = Parts(found.date_orders), Parts(found.date_orders)
        try:
            for file in parts:
                with of_all.encoding(n_rows := len(file.table.lines)):
                    X = found.rows(replace(file, notes=[]))
                if n_rows == found.n_rows:
                    sample = X
                    continue
                rows = checked - (of_all.n_rows - n_rows)
                own = X.iloc[rows[(rows >= 0) & (rows < n_rows)]]
                # Small pieces kept from each part would fragment the heap, so they join one
                # frame. Arrow's strings would stay in pieces even there.
                own = own.astype(dict.fromkeys(own.select_dtypes(exclude="number"), object))
                sample = pd.concat([sample, own], ignore_index=True)
            with of_sample.encoding(len(checked)):
                sample = last_input(self.saved.model, sample)
                changes = check_new_rows(sample, last.schema_, profile)
            of_all.verdicts()
            of_sample.verdicts()
        except InputError:
            # Predicting meets the same cells, and its error names their rows.
            return []
        grave = [note for *_, note in changes if note.code in _GRAVE]
        if grave and not self.options.force and found.n_rows >= _FEWEST_TO_STOP:
            raise InputError(
                f"Nothing was predicted. {grave[0]} Correct the table, or pass --force to predict "
                "it as it is."
            )
        return gravest_first(changes)

    def _about(self, changes: list[Finding]) -> list[Note]:
        """Return the warnings about rows that are unlike the training table."""
        if not self.saved.last.evaluation_.profile:
            return [TableNote.ROWS_UNCHECKED()]
        shown, rest = changes[:_MOST_CHANGES_SHOWN], changes[_MOST_CHANGES_SHOWN:]
        notes = [TableNote.CHANGED_COLUMN(message=message) for *_, message in shown]
        if len(rest):
            names = ", ".join(repr(name) for _, name, _ in rest[:_MOST_CHANGES_SHOWN])
            notes.append(TableNote.MORE_CHANGED(n=len(rest), names=names))
        doubt = TableNote.NONE_ACCEPTED if self.options.accept else TableNote.ESTIMATE_IN_DOUBT
        return [*notes, doubt()] if notes else []


class _Scan:
    """What the first pass finds: all that a part must know of the other parts."""

    def __init__(self, saved: SavedModel, parts: Iterable[ParsedFile], report: Listener) -> None:
        unordered = [
            column.name
            for column in saved.last.schema_.columns
            if isinstance(own := column.encoder, DateEncoder)
            and own.origin is not None
            and own.order is None
        ]
        self._saved, self.n_rows, days = saved, 0, defaultdict[str, Counter[str]](Counter)
        for n_parts, file in enumerate(parts, 1):
            if n_parts == 1:
                self._kept, self.notes = saved.feature_columns(file), file.notes
                self.reader = file.reader({})
                self.labels = _GivenLabels(saved, self.reader)
            columns = file.cells(self._kept)
            self.reader.notations |= saved.notations(columns, self.reader.notations)
            self.reader.scan(columns, {})
            self.labels.scan(file)
            self.n_rows += len(file.table.lines)
            for name in unordered:
                for _, cells in file.written(file.named([name])[:1]).items():
                    days[name] += days_in(cells)
            if n_parts > 1:
                report("Reading", self.n_rows, 0)
        if n_parts > 1:
            report("Predicting", 0, self.n_rows)
        self.date_orders = {name: order_shown(name, counts) for name, counts in days.items()}
        self.labels.finish()

    def rows(self, file: ParsedFile) -> Any:
        """Return a part's rows for the model."""
        return self._saved.rows(file, self._kept, self.reader.read(file.cells(self._kept)))


class _GivenLabels:
    """The labels that a table to predict holds. No fault in them stands in a prediction's way."""

    def __init__(self, saved: SavedModel, reader: ColumnReader) -> None:
        self._saved, self._reader, self._marker = saved, reader, saved.marker
        self._spellings: dict[str, Spellings] = defaultdict(Spellings)
        self._tallies, self._fault = Parts(), ""

    def scan(self, file: ParsedFile) -> None:
        if file.task == "regression":
            with self._tallies.encoding(len(file.table.lines)):
                self._labels(file)
        elif isinstance(file.table, TextTable):
            for at in file.named(self._saved.targets):
                self._spellings[file.table.names[at]].add(file.table, at)

    def finish(self) -> None:
        with self._noting_faults():
            self._tallies.verdicts()

    def read(self, file: ParsedFile) -> pd.Series | pd.DataFrame | None:
        with Parts().encoding(0):  # The scan has judged the cells.
            return self._labels(file)

    def notes(self) -> list[Note]:
        return [TableNote.LABELS_UNREADABLE(error=self._fault)] if self._fault else []

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._fault = self._fault or str(error)

    def _labels(self, file: ParsedFile) -> pd.Series | pd.DataFrame | None:
        if self._fault or not file.named(self._saved.targets):
            return None
        file = replace(file, notes=[])
        with self._noting_faults():
            positions = find_columns(file.table, self._saved.targets)
            if file.task != "regression":
                return file.classes(positions, self._marker, self._spellings)
            cells = file.number_cells(positions, self._marker)
            if known := self._saved.origin.target:
                self._reader.notations[cells.name] = known
            self._reader.scan([cells], {cells.name: "numbers"})
            own = self._reader.settled()[cells.name]
            numbers = checked_numbers(cells, pd.Series(own.floats(cells)), None, [])
            # The fit decides what -1 means, as a part of a long file cannot.
            has_codes = self._marker == "auto" and not self._had_negative_labels()
            return numbers.mask(numbers.isin(CODES)) if has_codes else numbers
        return None

    def _had_negative_labels(self) -> bool:
        """Of a model that held no labels out, only their median is known."""
        found = self._saved.last.evaluation_
        return bool(np.min(found.out_of_fold.truth if found.out_of_fold else found.task.centre) < 0)

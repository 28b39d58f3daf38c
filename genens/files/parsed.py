"""A table that has been opened, and the reading of its columns by their notations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.cells import TextColumn
from genens.data.columns import Column, reads_of
from genens.data.containers import as_rows
from genens.data.dates import holds_durations
from genens.data.images import FOLDER
from genens.data.notation import Notation, RawCells, ReadFrame, Reads, with_marks
from genens.data.parts import Parts
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.arff.header import declared_labels, unlisted
from genens.files.arff.table import ArffTable
from genens.files.formats import AnyTable, open_table
from genens.files.names import Target, find_columns
from genens.files.paths import as_path, is_path
from genens.files.table import FileOptions, TextTable, TypedColumn, check_width, tidy
from genens.files.target import (
    TaskName,
    Whole,
    checked_numbers,
    read_classes,
    read_labels,
    without_marker,
)
from genens.limits import LABELS
from genens.notes import Note


def frame_table(frame: Any) -> TextTable:
    """Return the cells of a frame of pandas, polars or Arrow. Its rows count from 1."""
    if sparse.issparse(frame := as_rows(frame)):
        raise InputError("A sparse matrix has no named columns. Pass it to the estimator itself.")
    # As in Parquet, an index is a column if it has a name.
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    check_width("The frame", frame.shape[1])
    columns: list[TextColumn] = [
        TypedColumn(one.reset_index(drop=True)) for _, one in frame.items()
    ]
    headings, rows = [tidy(str(name)) for name in frame], np.arange(1, len(frame) + 1)
    return TextTable(Path("The frame"), headings, columns, rows, "row")


class ColumnReader:
    """Reads a table's columns, whole or a part at a time, and gathers the notes on them.

    ``notations`` are those known already, by name. Every part is shown to ``scan`` before any is
    read. ``decimal`` is the user's mark, and ``doubtful`` is that of the table.
    """

    def __init__(
        self, notations: Mapping[str, Notation], decimal: str | None, doubtful: str
    ) -> None:
        self.notations, self._decimal, self._doubtful = dict(notations), decimal, doubtful
        self._shown: dict[str, str | None] = {}
        self._remarks: dict[tuple[TableNote, str], set[str]] = defaultdict(set)

    def scan(self, columns: Iterable[RawCells], reads: Mapping[str, Reads | None]) -> None:
        """Look for decimal marks. Infer the notations that are not known, as ``reads`` declares."""
        for cells in columns:
            if (known := self.notations.get(name := cells.name)) is not None:
                self._shown[name] = self._shown.get(name) or known.shown_mark(cells)
                continue
            found = self.notations[name] = Notation.of(cells, reads.get(name))
            self._shown[name] = found.decimal
            if len(found.kept) == 1:
                self._remarks[TableNote.NA_IS_CODE, found.kept[0]].add(name)
            elif found == Notation() and cells.type != "lists" and "NA" in cells.distinct[1]:
                self._remarks[TableNote.NA_IS_MISSING, ""].add(name)

    def settled(self) -> dict[str, Notation]:
        usual = self._decimal or (None if "." in self._doubtful else ".")
        return with_marks(self.notations, self._shown, usual)

    def read(self, columns: Iterable[RawCells]) -> ReadFrame:
        notations, values = self.settled(), {}
        proven = with_marks(self.notations, self._shown, self._decimal)
        for cells in columns:
            own = notations[cells.name]
            values[cells.name] = own.read(cells)
            for remark in own.remarks(cells):
                if remark is TableNote.THOUSANDS and "," in self._doubtful:
                    proven[cells.name].parse(cells)  # It refuses them if it has no mark.
                # Thousands are a guess only in a column that shows no mark.
                if remark is not TableNote.THOUSANDS or not self._shown[cells.name]:
                    unit = own.unit if remark is TableNote.UNIT_REMOVED else ""
                    self._remarks[remark, unit].add(cells.name)
        frame = ReadFrame(values)
        frame.notations = notations
        return frame

    def notes(self) -> list[Note]:
        return [
            remark(what=what, names=listed([name for name in self.notations if name in names]))
            for (remark, what), names in sorted(self._remarks.items(), key=str)
        ]


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """A file's or a frame's table, the user's ``options``, and ``notes`` on each decision.

    Without a ``task`` the target is classes, but none of fractions.
    """

    table: AnyTable
    options: FileOptions
    notes: list[Note] = field(default_factory=list)
    task: TaskName | None = None

    @classmethod
    def parse(cls, data: Any, options: FileOptions) -> Self:
        """Open a path, or take a frame."""
        notes: list[Note] = []
        if is_path(data):
            return cls(open_table(as_path(data), options, notes), options, notes)
        options.note_unused("a frame", notes, "separator", "encoding", "header", "sheet")
        return cls(frame_table(data), options, notes)

    def named(self, names: Iterable[str]) -> list[int]:
        """Return the positions of those of ``names`` that the file has."""
        return [position for name in names for position in self.table.matches(name)]

    def row_name(self, row: int) -> str:
        line, is_text = self.table.lines[row], self.table.unit == "line"
        return f"{self.table.row_numbers[row]} (line {line})" if is_text else str(line)

    def reader(self, notations: Mapping[str, Notation]) -> ColumnReader:
        return ColumnReader(notations, self.options.decimal, self.table.doubtful)

    def split(self, target: Target | None) -> tuple[list[int], list[int]]:
        """Return the positions of the targets and of the features. ARFF may declare either."""
        table, notes = self.table, self.notes
        positions = [] if target is None else find_columns(table, target)
        if not isinstance(table, ArffTable):
            return positions, table.besides(positions)
        labels = declared_labels(table.path, table.header, target is None, notes)
        if not (positions := positions or labels):
            positions = [len(table.names) - 1]
            notes.append(TableNote.LAST_IS_TARGET(name=table.names[-1]))
        # They would give the target away, and are unknown when it is to be predicted.
        if unused := [table.names[at] for at in sorted(set(labels) - set(positions))]:
            notes.append(TableNote.OTHER_LABELS(names=listed(unused)))
        return positions, table.besides(positions + labels + unlisted(table.header, notes))

    def declared(self, kept: list[int], kinds: Mapping[Any, str]) -> dict[str, Any]:
        """Return how to read the columns that ``kinds`` names, or numbers among the ``kept``."""
        by_number = dict(enumerate(kept))
        return {
            self.table.names[at]: reads_of(kind)
            for key, kind in kinds.items()
            for at in (self.named([key]) if isinstance(key, str) else [by_number.get(key)])
            if at is not None
        }

    def cells(self, positions: Iterable[int]) -> list[RawCells]:
        """Return these columns, unless the file declares their types, as ARFF does."""
        if isinstance(table := self.table, ArffTable):
            return []
        return [table.cells(at, self.options.decimal) for at in positions]

    def read(
        self, columns: list[RawCells], known: Mapping[str, Notation], reads: Mapping[str, Any]
    ) -> ReadFrame:
        """Read the columns of a whole table: as ``known`` says, or else as their cells suggest."""
        reader, parts = self.reader(known), Parts()
        reader.scan(columns, reads)
        with parts.encoding(len(self.table.lines)):
            frame = reader.read(columns)
        self.notes.extend([*reader.notes(), *parts.verdicts()])
        return frame

    def features(
        self, positions: list[int], read: ReadFrame, fitted: Iterable[Column] = ()
    ) -> pd.DataFrame | sparse.csr_array:
        """Return these of the columns that were ``read``; for ARFF, as the file declares them."""
        if isinstance(self.table, ArffTable):
            return self.table.with_iso_dates(fitted).features(positions, self.notes)
        # The paths in its cells start from there.
        path = self.table.path.absolute()
        read.attrs[FOLDER] = str(path if path.is_dir() else path.parent)
        return read

    def written(self, positions: Iterable[int]) -> pd.DataFrame:
        """Return these columns as the file's own text."""
        return self.table.as_text(positions).written()

    def classes(self, positions: list[int], marker: object, whole: Whole = None) -> Any:
        """Return the classes as a series, or several labels as a frame."""
        LABELS.check(len(positions), str(self.table.path), "Name fewer targets.")
        spelling = {"keep_case": self.options.keep_case, "fractions": self.task is not None}
        if isinstance(table := self.table, ArffTable):
            return table.targets(positions, marker, self.notes, **spelling)
        if len(positions) > 1:
            return read_labels(table.as_text(positions), marker, self.notes, whole)
        return read_classes(table.as_text(positions), marker, self.notes, whole=whole, **spelling)

    def number_cells(self, positions: list[int], marker: object) -> RawCells:
        """Return the cells of a target that is a number, with those of the ``marker`` emptied."""
        if len(positions) > 1:
            raise InputError(
                f"A regressor predicts one number, but the target is {len(positions):,} columns of "
                f"{self.table.path}. Fit a model for each."
            )
        table = self.table.as_text(positions)
        if marker not in (None, "auto"):
            table = without_marker(table, marker, self.notes)
        cells = table.cells(0, "." if isinstance(self.table, ArffTable) else self.options.decimal)
        if not cells.bare and holds_durations(cells.series):
            raise InputError(
                f"{table.path}: {cells.name!r} holds durations. Give a number, such as of days."
            )
        return cells

    def numbers(self, positions: list[int], marker: object, known: Notation | None) -> pd.Series:
        """Return a target of numbers, written as ``known`` says or else as its cells suggest."""
        cells = self.number_cells(positions, marker)
        read = self.read([cells], {cells.name: known} if known else {}, {cells.name: "numbers"})
        return checked_numbers(cells, read[cells.name], marker, self.notes)

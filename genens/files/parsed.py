"""Opening a table of any format, whole or in parts, and reading its columns by their notations."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.cells import TextColumn
from genens.data.columns import Column
from genens.data.containers import as_rows
from genens.data.dates import holds_durations
from genens.data.images import FOLDER
from genens.data.notation import Notation, RawCells, ReadFrame, Reads, with_marks
from genens.data.parts import Parts
from genens.data.wording import TableNote, listed
from genens.errors import InputError, require_extra
from genens.files.arff.header import starts_with_declarations
from genens.files.arff.table import ArffTable, read_arff
from genens.files.delimited import delimited_parts, read_delimited
from genens.files.paths import as_path, files_among, is_one_table, partition_of
from genens.files.photos import holds_photos, read_photos
from genens.files.records import SUFFIXES, is_json, read_records
from genens.files.table import (
    Columns,
    FileOptions,
    NoRowsError,
    TextTable,
    TypedColumn,
    check_width,
    tidy,
)
from genens.files.target import (
    Spellings,
    TaskName,
    checked_numbers,
    read_classes,
    read_labels,
    without_marker,
)
from genens.files.text import ZIP, Content, LongText, decode, opened
from genens.limits import LABELS
from genens.notes import Note

# These formats are text too, and would be misread as delimited.
_REFUSED_SUFFIXES = (".html", ".xml")
_PARQUET = b"PAR1\x15"
# A text file of up to this many bytes is a single part.
WHOLE_BYTES = 2**21
_WHOLE_FLOAT = re.compile(r"^(-?[0-9]+)\.0$")


def read_table(path: Path, options: FileOptions, notes: list[Note]) -> TextTable:
    """Read a file of any format as cells of text."""
    table = open_table(path, options, notes)
    return table.as_text(range(len(table.names))) if isinstance(table, ArffTable) else table


def open_table(path: Path, options: FileOptions, notes: list[Note]) -> TextTable | ArffTable:
    """Read a file of any format, adding what was decided on the way to ``notes``."""
    if holds_photos(path):
        return read_photos(path, options, notes)
    if is_one_table(path):
        return _joined(path, options, notes)
    with opened(path) as content:
        return table_in(content, options, notes)


def _joined(folder: Path, options: FileOptions, notes: list[Note]) -> TextTable:
    """Return the files of a folder as one table, with the columns that its subfolders name."""
    if (folder / "_delta_log").exists():
        raise InputError(f"{folder} is a Delta table, which keeps deleted rows. Export it first.")
    parts = []
    for path in files_among(folder.iterdir(), notes):
        with suppress(NoRowsError):
            cells = partition_of(path.relative_to(folder))
            parts.append(read_table(path, options, notes).with_constants(cells))
    if not parts:
        raise NoRowsError(f"{folder} is empty.")
    first, columns = parts[0], list[TextColumn]()
    for part in parts:
        if odd := sorted(set(part.names) ^ set(first.names)):
            raise InputError(f"Only one of {first.path} and {part.path} has {listed(odd)}.")
    for name in first.names:
        pieces = [part.columns[part.names.index(name)] for part in parts]
        typed = [piece.values for piece in pieces if isinstance(piece, TypedColumn)]
        if len(typed) == len(pieces):
            columns.append(TypedColumn(pd.concat(typed, ignore_index=True)))
        else:
            columns.append(TextColumn.of(piece.text for piece in pieces))
    notes[:] = dict.fromkeys(notes)
    rows = np.arange(1, sum(len(part.lines) for part in parts) + 1)
    return TextTable(folder, first.headings, columns, rows, "row", doubtful=first.doubtful)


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


def table_in(content: Content, options: FileOptions, notes: list[Note]) -> TextTable | ArffTable:
    table = _by_format(content.path, content.whole(), content.suffix, options, notes)
    note_renamed(table, notes)
    return table


def note_renamed(table: Columns, notes: list[Note]) -> None:
    renamed = [name for name, old in zip(table.names, table.headings, strict=True) if name != old]
    if renamed and any(table.headings):
        notes.append(TableNote.RENAMED(names=listed(renamed)))


def is_parquet(start: bytes) -> bool:
    # A CSV file may well start with a column called PAR1.
    return start.startswith(_PARQUET) or start[:4] == start[-4:] == _PARQUET[:4]


def parquet_reader(path: Path, options: FileOptions, notes: list[Note]) -> ModuleType:
    options.note_unused("a Parquet file", notes, "separator", "encoding", "header", "sheet")
    require_extra("parquet", f"Reading the Parquet file {path}", "pyarrow")
    return import_module("genens.files.parquet")


def _by_format(
    path: Path, content: bytes, suffix: str, options: FileOptions, notes: list[Note]
) -> TextTable | ArffTable:
    if content.startswith(ZIP):
        options.note_unused("a workbook", notes, "separator", "encoding")
        require_extra("xlsx", f"Reading the workbook {path}", "openpyxl")
        from genens.files.xlsx import read_xlsx

        return read_xlsx(path, content, options, notes)
    if is_parquet(content):
        return parquet_reader(path, options, notes).read_parquet(path, content)
    if suffix in _REFUSED_SUFFIXES:
        raise InputError(f"{path}: genens reads no {suffix} files. Save the table as CSV.")
    text = decode(path, content, options.encoding, notes, options.at_fit.get("encoding"))
    del content
    if suffix == ".arff" or starts_with_declarations(text):
        options.note_unused("ARFF or KEEL", notes, "separator", "decimal", "header", "sheet")
        return read_arff(path, text, suffix, notes)
    if is_json(text, suffix):
        options.note_unused("JSON", notes, "separator", "header", "sheet")
        return read_records(path, text, suffix)
    options.note_unused("a text file", notes, "sheet")
    return read_delimited(path, text, options, notes)


@contextmanager
def open_parts(
    path: Path, options: FileOptions, notes: list[Note], most_rows: int
) -> Iterator[Callable[[list[Note]], Iterable[TextTable | ArffTable]]]:
    """Yield a function that reads a file's parts, as often as needed, in memory that does not grow.

    It takes the list for notes. Only delimited text and Parquet come in several parts.
    """
    if holds_photos(path) or is_one_table(path):
        joined = open_table(path, options, notes)
        yield lambda _: [joined]
        return
    with opened(path) as content:
        if (read := _reader(content, options, notes, most_rows)) is None:
            whole = table_in(content, options, notes)
            yield lambda _: [whole]
        else:
            yield partial(_noting_names, read)


def _reader(
    content: Content, options: FileOptions, notes: list[Note], most_rows: int
) -> Callable[[list[Note]], Iterator[TextTable]] | None:
    start = content.start(WHOLE_BYTES + 1)
    found: list[Note] = []
    if is_parquet(start):
        parquet = parquet_reader(content.path, options, found)
        # Parquet is read out of order, which a compressed stream cannot offer.
        if content.is_packed or not parquet.has_parts(content, most_rows):
            return None
        notes += found
        return lambda _: parquet.read_parts(content, most_rows)
    is_other = start.startswith(ZIP) or content.suffix in (".arff", *SUFFIXES, *_REFUSED_SUFFIXES)
    if is_other or len(start) <= WHOLE_BYTES:
        return None
    text = LongText.of(content, options, found)
    if starts_with_declarations(first := next(text.blocks())) or is_json(first, content.suffix):
        return None
    notes += found
    options.note_unused("a text file", notes, "sheet")
    return delimited_parts(text, options, most_rows)


def _noting_names(
    read: Callable[[list[Note]], Iterator[TextTable]], notes: list[Note]
) -> Iterator[TextTable]:
    for part in read(notes):
        yield part
    note_renamed(part, notes)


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
            elif (
                not (found.numbers or found.kept or cells.type == "lists")
                and "NA" in cells.distinct[1]
            ):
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

    table: TextTable | ArffTable
    options: FileOptions
    notes: list[Note] = field(default_factory=list)
    task: TaskName | None = None

    @classmethod
    def parse(cls, data: Any, options: FileOptions) -> Self:
        """Open a path, or take a frame."""
        notes: list[Note] = []
        if isinstance(data, str | os.PathLike):
            return cls(open_table(as_path(data), options, notes), options, notes)
        options.note_unused("a frame", notes, "separator", "encoding", "header", "sheet")
        return cls(frame_table(data), options, notes)

    @property
    def folder(self) -> Path:
        """Where the paths in its cells start from."""
        path = self.table.path.absolute()
        return path if path.is_dir() else path.parent

    def named(self, names: Iterable[str]) -> list[int]:
        """Return the positions of those of ``names`` that the file has."""
        return [position for name in names for position in self.table.matches(name)]

    def row_name(self, row: int) -> str:
        line, is_text = self.table.lines[row], getattr(self.table, "unit", "line") == "line"
        return f"{self.table.row_numbers[row]} (line {line})" if is_text else str(line)

    def reader(self, notations: Mapping[str, Notation]) -> ColumnReader:
        doubtful = self.table.doubtful if isinstance(self.table, TextTable) else ""
        return ColumnReader(notations, self.options.decimal, doubtful)

    def cells(self, positions: Iterable[int]) -> list[RawCells]:
        """Return these columns, unless the file declares their types, as ARFF does."""
        if isinstance(table := self.table, ArffTable):
            return []
        return [table.cells(at, self.options.decimal) for at in positions]

    def read(
        self,
        columns: list[RawCells],
        known: Mapping[str, Notation],
        reads: Mapping[str, Reads | None],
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
        if len(positions) < read.shape[1]:
            notations, read = read.notations, ReadFrame(read.iloc[:, : len(positions)])
            read.notations = notations
        read.attrs[FOLDER] = str(self.folder)
        return read

    def written(self, positions: Sequence[int]) -> pd.DataFrame:
        """Return these columns as the file's own text."""
        table = self.table
        if isinstance(table, ArffTable):
            table, positions = table.as_text(positions), range(len(positions))
        cells = {table.names[at]: table.columns[at].tolist() for at in positions}
        for at in positions:
            if table is not self.table or isinstance(table.columns[at], TypedColumn):
                # A format that stores numbers may hold the identifier 12 as the float 12.0.
                cells[table.names[at]] = [_WHOLE_FLOAT.sub(r"\1", one) for one in table.columns[at]]
        return pd.DataFrame(cells, dtype=object)

    def classes(
        self, positions: list[int], marker: object, whole: Mapping[int, Spellings] | None = None
    ) -> pd.Series | pd.DataFrame:
        """Return the classes or the labels. For a part, ``whole`` has the spellings of its file."""
        LABELS.check(len(positions), str(self.table.path), "Name fewer targets.")
        spelling = {"keep_case": self.options.keep_case, "fractions": self.task is not None}
        if isinstance(table := self.table, ArffTable):
            return table.targets(positions, marker, self.notes, **spelling)
        if len(positions) == 1:
            return read_classes(table, positions[0], marker, self.notes, whole=whole, **spelling)
        return read_labels(table, positions, marker, self.notes, whole)

    def number_cells(self, positions: list[int], marker: object) -> RawCells:
        """Return the cells of a target that is a number, with those of the ``marker`` emptied."""
        table, position, decimal = self.table, positions[0], self.options.decimal
        if len(positions) > 1:
            raise InputError(
                f"A regressor predicts one number, but the target is {len(positions):,} columns of "
                f"{table.path}. Fit a model for each."
            )
        if isinstance(table, ArffTable):
            table, position, decimal = table.as_text(positions), 0, "."
        name = table.names[position]
        if marker not in (None, "auto"):
            if (unmarked := without_marker(table, position, marker)) is None:
                self.notes.append(TableNote.ABSENT_MARKER(name=name, marker=marker))
            table = unmarked or table
        cells = table.cells(position, decimal)
        if not cells.bare and holds_durations(cells.series):
            raise InputError(
                f"{table.path}: {name!r} holds durations. Give a number, such as of days."
            )
        return cells

    def numbers(self, positions: list[int], marker: object, known: Notation | None) -> pd.Series:
        """Return a target of numbers, written as ``known`` says or else as its cells suggest."""
        cells = self.number_cells(positions, marker)
        read = self.read([cells], {cells.name: known} if known else {}, {cells.name: "numbers"})
        return checked_numbers(cells, read[cells.name], marker, self.notes)

"""Opening a table of any format, whole or in parts. Delimited text takes no heavy import."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from genens.data.cells import TextColumn
from genens.data.wording import TableNote, listed
from genens.errors import InputError, require_extra
from genens.files.arff.header import FIRST_DECLARATION, read_header
from genens.files.delimited import read_delimited
from genens.files.paths import files_among, is_one_table, partition_of
from genens.files.photos import holds_photos, read_photos
from genens.files.records import is_json, read_records
from genens.files.table import Columns, FileOptions, NoRowsError, ReadParts, TextTable, TypedColumn
from genens.files.text import ZIP, Content, Text, opened
from genens.notes import Note

if TYPE_CHECKING:
    from genens.files.arff.table import ArffTable

# These formats are text too, and would be misread as delimited.
_REFUSED_SUFFIXES = (".html", ".xml")
_PARQUET = b"PAR1\x15"
# A text file of up to this many bytes is a single part.
WHOLE_BYTES = 2**21
# Workbooks and JSON show their names only when read whole, which is quick up to this size.
_QUICK_BYTES = 2**18
_STREAMED = (".csv", ".tsv", ".txt", ".parquet", ".pq")
AnyTable: TypeAlias = "TextTable | ArffTable"


def read_headings(path: Path, options: FileOptions) -> Columns | None:
    """Return a file's columns, unless that would take long, or use up a pipe."""
    if not path.is_file():
        return None
    with opened(path) as content:
        if content.suffix == ".arff" and not content.start(4).startswith(ZIP):
            text = Text.of(content, options.encoding, [])
            header = read_header(text, enumerate(text.lines(), 1))
            return Columns(path, [attribute.name for attribute in header.attributes])
        if content.suffix not in _STREAMED and len(content.start(_QUICK_BYTES)) == _QUICK_BYTES:
            return None
        found = _by_format(content, options, [], most_rows=1000)
        return next(iter(found([]))) if callable(found) else found


def read_table(path: Path, options: FileOptions, notes: list[Note]) -> TextTable:
    """Read a file of any format as cells of text."""
    table = open_table(path, options, notes)
    return table if isinstance(table, TextTable) else table.as_text(range(len(table.names)))


def open_table(path: Path, options: FileOptions, notes: list[Note]) -> AnyTable:
    """Read a file of any format, adding what was decided on the way to ``notes``."""
    with open_parts(path, options, notes, None) as parts:
        return next(iter(parts([])))


@contextmanager
def open_parts(
    path: Path, options: FileOptions, notes: list[Note], most_rows: int | None
) -> Iterator[Callable[[list[Note]], Iterable[AnyTable]]]:
    """Yield a function that reads a file's parts, as often as needed, in memory that does not grow.

    It takes the list for notes. Only delimited text and Parquet come in several parts.
    """
    if (are_photos := holds_photos(path)) or is_one_table(path):
        table = (read_photos if are_photos else _joined)(path, options, notes)
        yield lambda _: [table]
        return
    with opened(path) as content:
        if callable(found := _by_format(content, options, notes, most_rows)):
            yield lambda into: _noting_names(found(into), into)
        else:
            whole = list(_noting_names([found], notes))
            yield lambda _: whole


def _by_format(
    content: Content, options: FileOptions, notes: list[Note], most_rows: int | None
) -> "AnyTable | ReadParts":
    path, suffix, start = content.path, content.suffix, content.start(WHOLE_BYTES + 1)
    if start.startswith(ZIP):
        options.note_unused("a workbook", notes, "separator", "encoding")
        require_extra("xlsx", f"Reading the workbook {path}", "openpyxl")
        from genens.files.xlsx import read_xlsx

        return read_xlsx(path, content.whole(), options, notes)
    # A CSV file may well start with a column called PAR1.
    if start.startswith(_PARQUET) or start[:4] == start[-4:] == _PARQUET[:4]:
        options.note_unused("a Parquet file", notes, "separator", "encoding", "header", "sheet")
        require_extra("parquet", f"Reading the Parquet file {path}", "pyarrow")
        from genens.files.parquet import read_parquet

        return read_parquet(content, most_rows)
    if suffix in _REFUSED_SUFFIXES:
        raise InputError(f"{path}: genens reads no {suffix} files. Save the table as CSV.")
    if most_rows is None or len(start) <= WHOLE_BYTES:
        content, most_rows = content.in_memory(), None
    text = Text.of(content, options.encoding, notes, options.at_fit.get("encoding"))
    if suffix == ".arff" or FIRST_DECLARATION.match(first := next(text.blocks())):
        options.note_unused("ARFF or KEEL", notes, "separator", "decimal", "header", "sheet")
        from genens.files.arff.table import read_arff

        return read_arff(replace(text, content=content.in_memory()), notes)
    if is_json(first, suffix):
        options.note_unused("JSON", notes, "separator", "header", "sheet")
        return read_records(path, replace(text, content=content.in_memory()).whole(), suffix)
    options.note_unused("a text file", notes, "sheet")
    read = read_delimited(text, options, most_rows)
    return read if most_rows else list(read(notes)).pop()


def _noting_names(parts: Iterable[AnyTable], notes: list[Note]) -> Iterator[AnyTable]:
    for part in parts:
        yield part
    renamed = [name for name, old in zip(part.names, part.headings, strict=True) if name != old]
    if renamed and any(part.headings):
        notes.append(TableNote.RENAMED(names=listed(renamed)))


def _joined(folder: Path, options: FileOptions, notes: list[Note]) -> TextTable:
    """Return the files of a folder as one table, with the columns that its subfolders name."""
    import pandas as pd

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

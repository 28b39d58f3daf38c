"""The choice of a reader for a file, by its content or else its name, whole or in parts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from genens.data.cells import TextColumn
from genens.data.containers import as_rows
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.arff.header import starts_with_declarations
from genens.files.arff.table import ArffTable, read_arff
from genens.files.delimited import delimited_parts, read_delimited
from genens.files.table import Columns, FileOptions, TextTable, TypedColumn, check_width, tidy
from genens.files.text import LongText, decode
from genens.files.unpacking import ZIP, Content, opened
from genens.notes import Note

# These formats are text too, and would be misread as delimited.
_REFUSED_SUFFIXES = (".html", ".json", ".jsonl", ".xml")
_PARQUET = b"PAR1\x15"
# A text file of up to this many bytes is a single part.
WHOLE_BYTES = 2**21


def read_table(path: Path, options: FileOptions, notes: list[Note]) -> TextTable:
    """Read a file of any format as cells of text."""
    table = open_table(path, options, notes)
    return table.as_text(range(len(table.names))) if isinstance(table, ArffTable) else table


def open_table(path: Path, options: FileOptions, notes: list[Note]) -> TextTable | ArffTable:
    """Read a file of any format, adding what was decided on the way to ``notes``."""
    with opened(path) as content:
        return table_in(content, options, notes)


def frame_table(frame: Any) -> TextTable:
    """Return the cells of a frame of pandas, polars or Arrow. Its rows count from 1."""
    if sparse.issparse(frame := as_rows(frame)):
        raise InputError("A sparse matrix has no named columns. Pass it to the estimator itself.")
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
    with _needing("pyarrow", f"{path} is a Parquet file"):
        return import_module("genens.files.parquet")


def _by_format(
    path: Path, content: bytes, suffix: str, options: FileOptions, notes: list[Note]
) -> TextTable | ArffTable:
    if content.startswith(ZIP):
        options.note_unused("a workbook", notes, "separator", "encoding")
        with _needing("openpyxl", f"{path} is an Excel workbook"):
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
    options.note_unused("a text file", notes, "sheet")
    return read_delimited(path, text, options, notes)


@contextmanager
def _needing(library: str, reason: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{reason}, which takes {library} to read. Run: pip install {library}"
        ) from error


@contextmanager
def open_parts(
    path: Path, options: FileOptions, notes: list[Note], most_rows: int
) -> Iterator[Callable[[list[Note]], Iterable[TextTable | ArffTable]]]:
    """Yield a function that reads a file's parts, as often as needed, in memory that does not grow.

    It takes the list for notes. Only delimited text and Parquet come in several parts.
    """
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
    is_other = start.startswith(ZIP) or content.suffix in (".arff", *_REFUSED_SUFFIXES)
    if is_other or len(start) <= WHOLE_BYTES:
        return None
    text = LongText.of(content, options, found)
    if starts_with_declarations(next(text.blocks())):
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

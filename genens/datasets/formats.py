"""Which reader takes which file."""

import os
from collections.abc import Callable
from pathlib import Path

from genens.datasets.delimited import read_delimited
from genens.datasets.opening import format_suffix
from genens.datasets.table import FileOptions, TextTable, listed
from genens.errors import InputError

Reader = Callable[[Path, FileOptions, list[str]], TextTable]


def _refuse(path: Path, options: FileOptions, notes: list[str]) -> TextTable:
    raise InputError(f"{path}: genens reads no {format_suffix(path)} files. Save the table as CSV.")


# Any other suffix is taken for delimited text. These formats are text too, and would be misread.
_READERS: dict[str, Reader] = dict.fromkeys((".arff", ".html", ".json", ".jsonl", ".xml"), _refuse)


def read_table(path: str | os.PathLike[str], options: FileOptions, notes: list[str]) -> TextTable:
    """Read a file by its suffix, adding what was decided on the way to ``notes``."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, not be a {type(path).__name__}.")
    file = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser fails on "~$book.csv")
    table = _READERS.get(format_suffix(file), read_delimited)(file, options, notes)
    renamed = [name for name, old in zip(table.names, table.headings, strict=True) if name != old]
    if renamed and any(table.headings):
        notes.append(f"Columns with an empty or repeated name were named {listed(renamed)}.")
    return table

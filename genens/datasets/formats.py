"""Which reader takes which file."""

import os
from pathlib import Path

from genens.datasets.delimited import read_delimited
from genens.datasets.opening import format_suffix
from genens.datasets.table import FileOptions, TextTable, listed
from genens.errors import InputError

# These formats are text too, and would be misread as delimited.
_REFUSED_SUFFIXES = (".html", ".json", ".jsonl", ".xml")


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, not be a {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser fails on "~$book.csv")


def is_arff(path: Path) -> bool:
    return format_suffix(path) == ".arff"


def read_table(path: Path, options: FileOptions, notes: list[str]) -> TextTable:
    """Read any file but an ARFF one, adding what was decided on the way to ``notes``."""
    if (suffix := format_suffix(path)) in _REFUSED_SUFFIXES:
        raise InputError(f"{path}: genens reads no {suffix} files. Save the table as CSV.")
    table = read_delimited(path, options, notes)
    renamed = [name for name, old in zip(table.names, table.headings, strict=True) if name != old]
    if renamed and any(table.headings):
        notes.append(f"Columns with an empty or repeated name were named {listed(renamed)}.")
    return table

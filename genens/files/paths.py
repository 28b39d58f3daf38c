"""Paths as users give them: the files in a folder, and what a name promises."""

import os
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from genens.data.wording import TableNote
from genens.errors import InputError, nearest
from genens.notes import Note

# CSV under one of these names would be refused or misread by whatever opens it.
_OTHER_FORMATS = {
    ".arff", ".bz2", ".gz", ".json", ".ods", ".parquet", ".xls", ".xlsx", ".xml", ".xz", ".zip",
}  # fmt: skip
DOCUMENTATION = r"(?:readme|licen[cs]e)(?:\.(?:txt|md|rst|html|pdf))?"
# Hidden files, those of Spark such as _SUCCESS, and Excel's locks.
_NO_TABLE = re.compile(rf"(?i)(?:[._]|~\$).*|{DOCUMENTATION}")
# Our own stamp and lock, and the checksum that Hadoop puts beside each file.
_BOOKKEEPING = re.compile(r"\.genens-|\..*\.crc$")
_PARTITION = re.compile(r"([^=]+)=(.*)")
_PART = re.compile(r"part[-._]\d")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_path(path: str | os.PathLike[str]) -> Path:
    if not is_path(path):
        raise InputError(f"path must name a file, not be a {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser fails on "~$book.csv")


def missing(path: Path, preface: str = "") -> InputError:
    hint = nearest(path.name, (sibling.name for sibling in path.parent.glob("*")))
    return InputError(f"{preface}The file {path} does not exist.{hint}")


def check_csv_name(out: Path, formats: str = "CSV") -> None:
    if out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            f"This command writes {formats}, not {out.suffix}. "
            f"Pass --out {out.with_suffix('.csv')}."
        )


def is_parquet_name(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def files_among(paths: Iterable[Path], notes: list[Note]) -> list[Path]:
    """Return the files that may be tables, at any depth and behind links. Note all the others."""
    files = []
    for path in sorted(paths, key=str):
        why = ""
        if _NO_TABLE.fullmatch(path.name):
            why = "Its name is that of no table."
        elif path.is_file():
            files.append(path)
        elif path.is_dir() and not any(map(path.samefile, path.parents)):
            files += files_among(path.iterdir(), notes)
        else:
            why = "It is a broken or circular link, or no ordinary file."
        if why and not _BOOKKEEPING.match(path.name):
            notes.append(TableNote.FILE_SKIPPED(path=path, why=why))
    return files


def partition_of(path: Path) -> dict[str, str]:
    """Return the cells that the folders just above a file name, as year=2024 does in Hive."""
    folders = (_PARTITION.fullmatch(parent.name) for parent in path.parents)
    found = [one.groups() for one in takewhile(bool, folders) if one]
    return {unquote(key): unquote(cell).replace(_NO_PARTITION, "") for key, cell in found[::-1]}


def is_one_table(folder: Path) -> bool:
    """Whether a folder holds the parts of a table, as Hive, Spark and Arrow write them."""
    files = files_among(folder.iterdir(), []) if folder.is_dir() else []
    inside = [path.relative_to(folder) for path in files]
    return bool(files) and all(partition_of(one) or _PART.match(one.name) for one in inside)

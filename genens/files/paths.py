"""Paths as users give them, and what the name of an output promises."""

import os
from pathlib import Path

from genens.errors import InputError

# CSV under one of these names would be refused or misread by whatever opens it.
_OTHER_FORMATS = {
    ".arff", ".bz2", ".gz", ".json", ".ods", ".parquet", ".xls", ".xlsx", ".xml", ".xz", ".zip",
}  # fmt: skip


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, not be a {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser fails on "~$book.csv")


def check_csv_name(out: Path, formats: str = "CSV") -> None:
    if out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            f"This command writes {formats}, not {out.suffix}. "
            f"Pass --out {out.with_suffix('.csv')}."
        )


def is_parquet_name(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")

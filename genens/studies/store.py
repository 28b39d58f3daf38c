"""What a study keeps in its folder: the names of its files, and the finished cells."""

import json
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from genens.errors import InputError
from genens.storage.versions import checksum, refuse_newer

CELLS, REPORT = "cells.sqlite", "report.html"
RESULTS_CSV, RESULTS_JSON = "results.csv", "results.json"
# The tables of a `Digest` that get a CSV file each.
SUMMARIES = ("summary", "comparisons", "ranks", "rank_tests", "control_tests")
# Lists the tables and figures written, so that the next run removes those and never a user's.
MANIFEST = ".report-files"
_DRAWN = re.compile(r"tables/[\w.-]+\.(tex|csv)|figures/[\w.-]+\.(pdf|svg)")
_LONGEST_STEM = 60
# The user_version of CELLS, and part of every key. Raise it when the same settings would give a
# cell other rows or another record.
FORMAT_VERSION = 1
# Several runs may share a folder, and take turns to write.
_WAIT_SECONDS = 120
_FAULTS_OF_THE_DISK = ("CANTOPEN", "FULL", "IOERR", "PERM", "READONLY")
_SIGNS_OF_DAMAGE = (ValueError, TypeError, AttributeError, RecursionError)
_COLUMNS = "key TEXT PRIMARY KEY, format INTEGER, record TEXT"

Records = dict[str, dict[str, Any]]


def plain_name(name: str) -> str:
    """Return a name that LaTeX and any file system take."""
    return re.sub(r"[^a-z0-9_.]+", "-", name.lower())[:_LONGEST_STEM].strip("-.")


def stems(names: Iterable[str]) -> list[str]:
    """Return a `plain_name` for each, numbered where two would be the same."""
    taken: list[str] = []
    for plain in map(plain_name, names):
        spellings = (plain if number == 1 else f"{plain}-{number}" for number in count(1))
        taken.append(next(stem for stem in spellings if stem not in taken))
    return taken


def tables_and_figures(folder: Path) -> set[str]:
    """Return those that the last report wrote."""
    with suppress(OSError):
        names = (folder / MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines()
        return set(filter(_DRAWN.fullmatch, names))
    return set()


def outputs(folder: Path) -> list[Path]:
    """Return the files that a run and its report may replace."""
    names = (CELLS, RESULTS_CSV, RESULTS_JSON, *map("{}.csv".format, SUMMARIES), REPORT, MANIFEST)
    drawn = (p for p in folder.glob("*/*") if _DRAWN.fullmatch(f"{p.parent.name}/{p.name}"))
    # A table or a figure can be one of the inputs only through a symbolic link.
    return [*(folder / name for name in names), *filter(Path.is_symlink, drawn)]


class _Record(BaseModel, strict=True, extra="forbid"):
    """The stored result of one cell."""

    n_labeled: int
    n_unlabeled: int
    n_test: int
    seed: int
    metrics: dict[str, float]
    seconds: float
    versions: dict[str, str]


@dataclass(frozen=True)
class Store:
    """The finished cells of a study, by key, from which an interrupted run resumes.

    They lie in an SQLite file: a kill at any moment leaves each one whole or absent.
    """

    path: Path

    def records(self, metrics: Collection[str] = ()) -> Records:
        """Return the cells that have all of these metrics."""
        if not self.path.exists():
            return {}
        with self._transaction() as database:
            query = "SELECT key, record FROM cells WHERE format = ?"
            rows = database.execute(query, [FORMAT_VERSION]).fetchall()
            found = {key: json.loads(record) for key, record in rows}
            for key, record in found.items():
                if record.pop("sha256", None) not in (None, checksum([key, record])):
                    raise ValueError("a record does not match its checksum")
                _Record.model_validate(record)
        return {key: one for key, one in found.items() if set(metrics) <= one["metrics"].keys()}

    def add(self, records: Mapping[str, dict[str, Any]]) -> None:
        rows = [
            (key, FORMAT_VERSION, json.dumps(record | {"sha256": checksum([key, record])}))
            for key, record in records.items()
        ]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO cells VALUES (?, ?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                refuse_newer(self.path, version, FORMAT_VERSION)
                contents = database.execute("SELECT name, type FROM sqlite_master").fetchall()
                if not contents:
                    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                    database.execute(f"CREATE TABLE IF NOT EXISTS cells ({_COLUMNS})")
                elif ("cells", "table") not in contents:
                    raise ValueError("there is no table of cells")
                yield database
        except InputError:
            raise
        except (sqlite3.Error, OSError, *_SIGNS_OF_DAMAGE) as error:
            raise InputError(self._explained(error)) from error

    def _explained(self, error: Exception) -> str:
        cause = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if cause.startswith(("BUSY", "LOCKED")):
            return (
                f"Another run, or another program, holds {self.path} locked. Finished cells "
                "are safe: let it end or close it, and run the study again."
            )
        if isinstance(error, OSError) or cause.startswith(_FAULTS_OF_THE_DISK):
            return (
                f"Cannot keep results in {self.path}: {error}. Finished cells are safe: see that "
                "the disk has room, and run the study again."
            )
        return (
            f"{self.path} is damaged, or does not hold a study's cells. Move it away to run them "
            "again, or choose another folder."
        )

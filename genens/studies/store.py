"""Finished cells, in an SQLite file: a kill at any moment leaves each one whole or absent."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genens.errors import InputError

# Part of every key. Raise it when the same settings would give a cell other rows or another record.
FORMAT_VERSION = 1
# Several runs may share a folder, and take turns to write.
_WAIT_SECONDS = 120


@dataclass(frozen=True)
class Store:
    path: Path

    def records(self) -> dict[str, dict[str, Any]]:
        with self._transaction() as database:
            rows = database.execute("SELECT key, record FROM cells").fetchall()
        return {key: json.loads(record) for key, record in rows}

    def add(self, records: Mapping[str, dict[str, Any]]) -> None:
        rows = [(key, FORMAT_VERSION, json.dumps(record)) for key, record in records.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO cells VALUES (?, ?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS cells "
                    "(key TEXT PRIMARY KEY, format INTEGER, record TEXT)"
                )
                yield database
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot keep results in {self.path}: {error}. Choose another folder."
            ) from error

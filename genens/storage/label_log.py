"""The log of a labelling session: a SQLite file to which events are only ever added."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from genens.errors import InputError
from genens.storage.versions import refuse_newer

FILE, FORMAT_VERSION = "labels.sqlite", 1
_APPLICATION_ID = int.from_bytes(b"gnLb")
_TABLE = "CREATE TABLE events (id INTEGER PRIMARY KEY, time TEXT, name TEXT, kind TEXT, body TEXT)"


class Event(NamedTuple):
    id: int
    time: str
    name: str
    kind: str
    body: dict[str, Any]


class LabelLog:
    """The events in ``folder``, or in memory. Threads and processes may share them."""

    def __init__(self, folder: Path | None) -> None:
        self.path = Path(":memory:") if folder is None else folder / FILE
        self.lock = threading.RLock()
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            # A commit returns only once it is on the disk.
            self._db.execute("PRAGMA synchronous = EXTRA")
        with self.writing():
            if not self._db.execute("SELECT * FROM sqlite_master").fetchone():
                self._db.execute(_TABLE)
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            if self._db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{self.path} holds no labels of genens. Choose another folder.")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            refuse_newer(self.path, version, FORMAT_VERSION)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, json.JSONDecodeError) as error:
            raise InputError(f"{self.path} cannot be used: {error}.") from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep other writers out of the block, whose events are saved together or not at all."""
        with self.lock, self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def add(self, name: str, kind: str, body: dict[str, Any]) -> int:
        """Add an event, inside ``writing``, and return its number."""
        row = (datetime.now(UTC).isoformat(timespec="seconds"), name, kind, json.dumps(body))
        return self._db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0

    def after(self, number: int) -> list[Event]:
        with self.lock, self._explained():
            found = self._db.execute("SELECT * FROM events WHERE id > ? ORDER BY id", (number,))
            return [Event._make([*head, json.loads(body)]) for *head, body in found]

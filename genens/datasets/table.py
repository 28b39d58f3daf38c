"""What every file format is read into: named columns of text, not yet interpreted."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from genens.errors import InputError

_MOST_LISTED = 6


@dataclass(frozen=True)
class FileOptions:
    """How a file is written, as far as the user says. ``None`` leaves it to be detected."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.header not in (None, True, False):
            raise InputError(f"header must be True, False or None, not {self.header!r}.")


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of a file. ``headings`` may repeat or be empty."""

    path: Path
    headings: list[str]

    @cached_property
    def names(self) -> list[str]:
        """A distinct name for each column."""
        written = set(self.headings)
        names: dict[str, None] = {}
        for position, heading in enumerate(self.headings):
            name = stem = heading or f"column_{position}"
            copies = 0
            while name in names or (name != heading and name in written):
                copies += 1
                name = f"{stem}.{copies}"
            names[name] = None
        return list(names)

    def besides(self, targets: list[int]) -> list[int]:
        """Return the positions of the other columns."""
        features = sorted(set(range(len(self.names))).difference(targets))
        if not features:
            raise InputError(f"{self.path} has no column besides the target.")
        return features

    def matches(self, name: str) -> list[int]:
        """Return the columns called ``name``; failing that, whatever the case and blanks."""
        labels = [heading or own for heading, own in zip(self.headings, self.names, strict=True)]
        for candidates in (labels, self.names):
            if name in candidates:
                return [position for position, label in enumerate(candidates) if label == name]
        wanted = _squeezed(name)
        return [position for position, label in enumerate(labels) if _squeezed(label) == wanted]


@dataclass(frozen=True, eq=False)
class TextTable(Columns):
    """The cells of a file.

    Each of ``columns`` holds strings, ``(rows,)``, and ``lines`` holds the line on which each row
    starts. ``decimal`` is the mark to assume for a number such as 1.234 when no other number
    settles it, or ``None`` if neither is safe.
    """

    columns: list[np.ndarray]
    lines: np.ndarray
    decimal: str | None

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, line {self.lines[row]}, column {self.names[column]!r}"


def tidy(text: str) -> str:
    """Return ``text`` with single blanks between its words and one spelling for each accent."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def listed(values: list[str]) -> str:
    """Quote the first few of ``values`` for a message."""
    shown = ", ".join(repr(value[:60]) for value in values[:_MOST_LISTED])
    hidden = len(values) - _MOST_LISTED
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def _squeezed(name: str) -> str:
    return tidy(name).casefold().replace(" ", "").replace("_", "")

"""The table that readers return, with named but uninterpreted columns, and their options."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from genens.data.cells import BREAK, TextColumn, spelt
from genens.data.wording import TableNote
from genens.errors import InputError
from genens.limits import COLUMNS
from genens.notes import Note

if TYPE_CHECKING:  # The commands check a file's names before they import pandas.
    import pandas as pd

    from genens.data.notation import RawCells

Row = TypeVar("Row")

# What a cell counts for in the size of a table that is not text: the bytes of a float.
CELL_BYTES = 8
# A part of a file ends at about this many cells or characters.
_PART_CELLS, PART_CHARACTERS = 2**21, 2**25
_WHOLE_FLOAT = re.compile(r"^(-?[0-9]+)\.0$")


class NoRowsError(InputError):
    """A file that is empty, or has only a header."""


@dataclass(frozen=True)
class FileOptions:
    """The user's options for reading a file. ``None`` leaves one to be detected.

    ``at_fit`` has those that a model's fit was given. Each holds unless the file rules it out.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    keep_case: bool = False
    at_fit: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.header not in (None, True, False):
            raise InputError(f"header must be True, False or None, not {self.header!r}.")
        if self.keep_case not in (True, False):
            raise InputError(f"keep_case must be True or False, not {self.keep_case!r}.")
        for name in ("separator", "encoding", "sheet"):
            if not isinstance(value := getattr(self, name), str | None):
                raise InputError(f"{name} must be a string or None, not {value!r}.")

    def remembered(self, name: str) -> Any:
        """Return the user's option, or else that of the fit."""
        return self.at_fit.get(name) if getattr(self, name) is None else getattr(self, name)

    def note_unused(self, kind: str, notes: list[Note], *names: str) -> None:
        """Note which of the options ``names``, all meaningless for ``kind``, were given."""
        if given := [f"--{name}" for name in names if getattr(self, name) is not None]:
            notes.append(TableNote.UNUSED_OPTIONS(kind=kind, options=", ".join(given)))


@dataclass(frozen=True, eq=False)
class Columns:
    """The names of a file's columns, and their lookup. ``headings`` may repeat or be empty."""

    path: Path
    headings: list[str]

    @cached_property
    def names(self) -> list[str]:
        """A distinct name for each column."""
        written = set(self.headings)
        names: dict[str, None] = {}
        copies: Counter[str] = Counter()
        for position, heading in enumerate(self.headings):
            name = stem = heading or f"column_{position}"
            while name in names or (name != heading and name in written):
                copies[stem] += 1
                name = f"{stem}.{copies[stem]}"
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
        exact, loose = self._positions
        return exact.get(name) or loose.get(_squeezed(name), [])

    @cached_property
    def _positions(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        exact, loose = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for at, (heading, name) in enumerate(zip(self.headings, self.names, strict=True)):
            for label in {heading or name, name}:
                exact[label].append(at)
            loose[_squeezed(heading or name)].append(at)
        return exact, loose


class TypedColumn(TextColumn):
    """A column whose values have types, as in Parquet and xlsx. Its text is made only on demand."""

    def __init__(self, values: "pd.Series") -> None:
        self.values = values

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        cells = zip(self.values.array, self.values.notna(), strict=True)
        return BREAK.join(spelling(value) if known else "" for value, known in cells)


@dataclass(frozen=True, eq=False)
class TextTable(Columns):
    """The cells of a delimited, xlsx or Parquet file or of a frame, column by column.

    ``lines`` holds the number of the ``unit``, a line or a row, on which each row starts.
    ``empty_lines`` are those of the empty rows among the others. A part of a file has
    ``rows_before`` it. A number such as 1,234 or 1.234 that no other number settles is refused if
    its mark is among the ``doubtful``; otherwise the point is the decimal mark.
    """

    columns: list[TextColumn]
    lines: np.ndarray
    unit: str = "line"
    empty_lines: tuple[int, ...] = ()
    rows_before: int = 0
    doubtful: str = ""

    @property
    def row_numbers(self) -> np.ndarray:
        """Each row's number from 1, where the empty rows that were skipped count too."""
        skipped = self.rows_before + np.searchsorted(self.empty_lines, self.lines)
        return np.arange(1, len(self.lines) + 1) + skipped

    def cells(self, position: int, decimal: str | None = None) -> "RawCells":
        """Return a column for the column spec to read. ``decimal`` is the user's mark."""
        from genens.data.notation import RawCells

        column = self.columns[position]
        given = column.values if isinstance(column, TypedColumn) else column
        return RawCells(self.names[position], given, decimal, partial(self.place, column=position))

    def as_text(self, positions: Iterable[int]) -> "TextTable":
        """Return the table of these columns."""
        kept = {self.names[at]: self.columns[at] for at in positions}
        return replace(self, headings=list(kept), columns=list(kept.values()))

    def take(self, rows: np.ndarray) -> "TextTable":
        columns = [TextColumn.of(np.array(one.tolist(), object)[rows]) for one in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows])

    def written(self) -> "pd.DataFrame":
        """Return the file's own text. A format that stores numbers may hold the id 12 as 12.0."""
        import pandas as pd

        cells = (
            [_WHOLE_FLOAT.sub(r"\1", cell) for cell in one]
            if isinstance(one, TypedColumn)
            else one.tolist()
            for one in self.columns
        )
        return pd.DataFrame(dict(zip(self.names, cells, strict=True)), dtype=object)

    def with_constants(self, cells: Mapping[str, str]) -> "TextTable":
        """Return the table with a column for each of these names that it lacks."""
        new = [name for name in cells if not self.matches(name)]
        columns = [TextColumn.of([cells[name]] * len(self.lines)) for name in new]
        return replace(self, headings=self.headings + new, columns=self.columns + columns)

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}, column {self.names[column]!r}"


# Yields a long table in parts, as often as it is called. It takes the list for notes.
ReadParts = Callable[[list[Note]], Iterable[TextTable]]


def part_rows(most_rows: int, width: int) -> int:
    return max(1, min(most_rows, _PART_CELLS // width))


def check_width(place: str, count: int) -> None:
    COLUMNS.check(count, place, "Keep fewer, or write the rows as sparse ARFF.")


def tidy(text: str) -> str:
    """Return ``text`` with single blanks between its words and one spelling for each accent."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def spelling(value: object) -> str:
    """Return a typed value as a CSV export would write it."""
    value = getattr(value, "start_time", value)  # That of a period.
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, datetime | Iterable) and not isinstance(value, str):
        return spelt(value)
    return str(value).replace(BREAK, "\ufffd")


def batches(rows: Iterator[Row], width: int, most: int) -> Iterator[list[Row]]:
    """Group rows, so that only a few cells at a time are Python strings."""
    size = min(max(1_000_000 // width, 20), most)
    while batch := list(islice(rows, size)):
        yield batch


def _squeezed(name: str) -> str:
    return tidy(name).casefold().replace(" ", "").replace("_", "")

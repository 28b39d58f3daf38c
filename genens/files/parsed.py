"""A file, split into cells once, from which features and targets are then taken."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd
from scipy import sparse

from genens.data.cells import BLANKS
from genens.errors import InputError
from genens.files.arff.table import ArffTable
from genens.files.cells import CellReader
from genens.files.column import CountedColumn, TextColumn, TypedColumn
from genens.files.formats import open_table
from genens.files.notation import Notation
from genens.files.number_target import read_numbers
from genens.files.paths import as_path
from genens.files.table import FileOptions, TextTable
from genens.files.target import TaskName, read_classes, read_labels
from genens.limits import LABELS

_WHOLE_FLOAT = re.compile(r"^(-?[0-9]+)\.0$")


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """A file's table, with the user's ``decimal`` mark and ``notes`` on each decision.

    ``kinds`` is the model's ``column_kinds``. Unless it is ``typed``, the model is one of version
    0.1, and gets dates and durations as the file stores them.
    ``notations`` says how each column that has been read was written. Without a ``task`` the
    target is classes, but none of fractions.
    """

    table: TextTable | ArffTable
    decimal: str | None
    notes: list[str]
    kinds: Mapping[Any, str] = field(default_factory=dict)
    typed: bool = True
    keep_case: bool = False
    notations: dict[str, Notation] = field(default_factory=dict)
    task: TaskName | None = None

    @classmethod
    def parse(cls, path: str | os.PathLike[str], options: FileOptions) -> Self:
        notes: list[str] = []
        table = open_table(as_path(path), options, notes)
        return cls(table, options.decimal, notes, keep_case=options.keep_case)

    def named(self, names: Sequence[str]) -> list[int]:
        """Return the positions of those of ``names`` that the file has."""
        return [position for name in names for position in self.table.matches(name)]

    def features(
        self, positions: list[int], known: Mapping[str, Notation] | None = None
    ) -> pd.DataFrame | sparse.csr_array:
        """Return these columns, each read as ``known`` says or else as its cells suggest."""
        table = self.table
        if isinstance(table, ArffTable):
            return (table.with_iso_dates() if self.typed else table).features(positions, self.notes)
        if not self.typed:
            table = replace(table, columns=[_as_stored(column) for column in table.columns])
        written = self._declared(positions, numeric=False)
        others = [at for at in positions if at not in written]
        reader = CellReader(table, self.decimal, self.by_position(positions, known or {}))
        frame = reader.frame(others, self.notes)
        self.notations.update(reader.notations)
        if not written:
            return frame
        cells = self.written(written).map(str.strip)
        frame = pd.concat([frame, cells.mask(cells.isin(BLANKS))], axis=1)
        return frame[[table.names[at] for at in positions]]

    def by_position(
        self, positions: list[int], known: Mapping[str, Notation]
    ) -> dict[int, Notation]:
        """Return the notations that are ``known`` or declared, by the position of their column."""
        notations = dict.fromkeys(self._declared(positions, numeric=True), Notation("numbers"))
        # An exact name comes last, and wins.
        exact = set(self.table.names)
        for name, own in sorted(known.items(), key=lambda pair: pair[0] in exact):
            notations |= dict.fromkeys(self.named([name]), own)
        return notations

    def written(self, positions: Sequence[int]) -> pd.DataFrame:
        """Return these columns as the file's own text."""
        table = self.table
        if isinstance(table, ArffTable):
            table, positions = table.as_text(positions), range(len(positions))
        cells = {table.names[at]: table.columns[at].tolist() for at in positions}
        for at in positions:
            if table is not self.table or isinstance(table.columns[at], TypedColumn):
                # A format that stores numbers may hold the identifier 12 as the float 12.0.
                cells[table.names[at]] = [_WHOLE_FLOAT.sub(r"\1", one) for one in table.columns[at]]
        return pd.DataFrame(cells, dtype=object)

    def _declared(self, positions: list[int], numeric: bool) -> list[int]:
        """Return the ``positions`` that are declared ``numeric``, or else another kind."""
        keys = [key for key, kind in self.kinds.items() if (kind == "numeric") == numeric]
        named = self.named([key for key in keys if isinstance(key, str)])
        return [at for index, at in enumerate(positions) if at in named or index in keys]

    def targets(
        self, positions: list[int], marker: object, known: Mapping[str, Notation] | None = None
    ) -> pd.Series | pd.DataFrame:
        LABELS.check(len(positions), str(self.table.path), "Name fewer targets.")
        if self.task == "regression":
            return self._numbers(positions, marker, known or {})
        spelling = {"keep_case": self.keep_case, "fractions": self.task is not None}
        if isinstance(self.table, ArffTable):
            return self.table.targets(positions, marker, self.notes, **spelling)
        if len(positions) == 1:
            return read_classes(self.table, positions[0], marker, self.notes, **spelling)
        return read_labels(self.table, positions, marker, self.notes)

    def _numbers(
        self, positions: list[int], marker: object, known: Mapping[str, Notation]
    ) -> pd.Series:
        table, position = self.table, positions[0]
        if len(positions) > 1:
            raise InputError(
                f"A regressor predicts one number, but the target is {len(positions):,} columns of "
                f"{table.path}. Fit a model for each."
            )
        if isinstance(table, ArffTable):
            return read_numbers(table.as_text(positions), 0, marker, self.notes, ".")[0]
        notations = self.by_position([], known)
        if position in notations:
            notations[position] = replace(notations[position], kind="numbers")
        numbers, self.notations[table.names[position]] = read_numbers(
            table, position, marker, self.notes, self.decimal, notations
        )
        return numbers


def _as_stored(column: TextColumn) -> TextColumn:
    return TypedColumn(column.counts) if isinstance(column, CountedColumn) else column

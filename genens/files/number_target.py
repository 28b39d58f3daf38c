"""A target column of numbers, which may be written in any way that a feature's may."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from genens.data.cells import split_unit
from genens.data.columns import LARGEST_NUMBER
from genens.errors import InputError
from genens.files.cells import CellReader
from genens.files.column import TextColumn, TypedColumn
from genens.files.notation import Notation
from genens.files.table import TextTable
from genens.files.target import class_key, note_absent_marker

CODES = (-1, -9, -99, -999, -9999, -99999)


def read_numbers(
    table: TextTable,
    position: int,
    marker: object,
    notes: list[str],
    decimal: str | None = None,
    known: Mapping[int, Notation] | None = None,
) -> tuple[pd.Series, Notation]:
    """Return the numbers, with NaN for unlabelled rows, and how they were written.

    ``decimal`` is the user's mark, and ``known`` has the notations of an earlier file.
    """
    name, known = table.names[position], {position: Notation("numbers"), **(known or {})}
    if marker not in (None, "auto"):
        table = _without_marker(table, position, marker, notes)
    reader = CellReader(table, decimal, known)
    cells = reader.frame([position], notes)[name]
    if cells.dtype.kind == "m":
        raise InputError(f"{table.path}: {name!r} holds durations. Give a number, such as of days.")
    if reader.notations[name].kind == "text":
        raise InputError(
            f"{table.path}: {name!r} mixes currencies or units. Write every label in the same one."
        )
    numbers = cells.astype(float)
    if len(huge := np.flatnonzero(numbers.abs() > LARGEST_NUMBER)):
        place = table.place(huge[0], position)
        raise InputError(f"{place}: the number is infinite or too large. Correct or empty it.")
    if marker == "auto":
        _check_code(table, position, numbers, notes)
    return numbers, reader.notations[name]


def _without_marker(table: TextTable, position: int, marker: object, notes: list[str]) -> TextTable:
    column, key = table.columns[position], class_key(str(marker))
    # The marker 0 is also $0.00.
    marked = {one for one in set(column) if key in (class_key(one), class_key(split_unit(one)[0]))}
    if not marked:
        note_absent_marker(table.names[position], marker, notes)
        return table
    columns = list(table.columns)
    if isinstance(column, TypedColumn):
        columns[position] = TypedColumn(column.values.mask([cell in marked for cell in column]))
    else:
        columns[position] = TextColumn.of("" if cell in marked else cell for cell in column)
    return replace(table, columns=columns)


def _check_code(table: TextTable, position: int, numbers: pd.Series, notes: list[str]) -> None:
    """Among amounts that are otherwise never negative, -1 or -999 may mean "no label"."""
    code = numbers.min()
    others = numbers[numbers != code]
    if code not in CODES or others.nunique() < 3 or (others < 0).any():
        return
    if code == -1 and others.hasnans:
        return
    flag = f"--unlabeled-marker {code:g}"
    if 2 * len(others) < len(numbers):
        raise InputError(
            f"{table.place(int((numbers == code).argmax()), position)}: {code:g} may be a number "
            f"or may mark unlabelled rows. Pass {flag} or --unlabeled-marker none."
        )
    notes.append(f"In {numbers.name!r}, {code:g} was read as a number; {flag} makes it unknown.")

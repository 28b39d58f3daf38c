"""The target columns of a table: finding them, and telling classes from unlabelled cells."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from genens.data import cells as rules
from genens.data.cells import BLANKS, ERROR_VALUES, MISSING_WORDS, TextColumn, split_unit
from genens.data.columns import LARGEST_NUMBER
from genens.data.notation import RawCells
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.table import TextTable, TypedColumn, tidy
from genens.limits import CLASSES
from genens.notes import Note

# What the spellings of one class share: its value if it is a number, else its folded text.
Key = int | float | str
TaskName = Literal["classification", "regression"]

_MISSING_KEYS = frozenset(word.casefold() for word in MISSING_WORDS) | ERROR_VALUES
_BINARY: dict[Key, int] = {
    **dict.fromkeys((0, "false", "no", "f", "n"), 0),
    **dict.fromkeys((1, "true", "yes", "t", "y"), 1),
}
# A target with more spellings holds no classes, and so many are enough to show that.
_MOST_SPELLINGS = 2 * CLASSES.most
# Among amounts that are otherwise never negative, these may mean "no label".
CODES = (-1, -9, -99, -999, -9999, -99999)


@dataclass
class Spellings:
    """How often each cell occurs in a target column, and where first, over the parts of a file."""

    counts: Counter[str] = field(default_factory=Counter)
    places: dict[str, str] = field(default_factory=dict)

    def add(self, table: TextTable, position: int) -> "Spellings":
        if len(self.counts) <= _MOST_SPELLINGS:
            cells = table.columns[position].tolist()
            self.counts.update(cells)
            first = dict(zip(reversed(cells), reversed(range(len(cells))), strict=True))
            for cell in first.keys() - self.places.keys():
                self.places[cell] = table.place(first[cell], position)
        return self


# For a part of a file, the spellings of the whole by column. They decide what each cell means.
Whole = Mapping[str, Spellings] | None


def read_classes(
    table: TextTable,
    marker: object,
    notes: list[Note],
    keep_case: bool = False,
    fractions: bool = False,
    whole: Whole = None,
) -> pd.Series:
    """Return the one column as classes, missing where unlabelled. ``fractions`` may name them."""
    column = _TargetColumn(table, 0, marker, whole, keep_case)
    classes, name = column.labelled(notes), column.name
    for unknown in (ERROR_VALUES if marker is not None else (), _MISSING_KEYS):
        if not (spelt := listed([column.spelling(key) for key in classes if key in unknown])):
            continue
        if unknown is _MISSING_KEYS and (marker is None or column.has_blanks):
            reason = "other cells are empty" if column.has_blanks else "no marker is in use"
            notes.append(TableNote.CLASS_WORD(name=name, words=spelt, reason=reason))
        else:
            notes.append(TableNote.UNLABELLED_WORD(name=name, words=spelt))
            classes = [key for key in classes if key not in unknown]
    if -1 in classes:
        if marker == "auto" and not column.has_blanks and set(classes) != {-1, 1}:
            raise InputError(
                f"{column.place(-1)}: -1 may be a class or may mark unlabelled rows. "
                f"Pass --unlabeled-marker -1 or --unlabeled-marker none."
            )
        notes.append(TableNote.MINUS_ONE_IS_CLASS(name=name))
    numeric = not any(isinstance(key, str) for key in classes)
    if (real := [key for key in classes if isinstance(key, float)]) and numeric and not fractions:
        raise InputError(
            f"{column.place(real[0])}: the target holds real numbers such as "
            f"{column.spelling(real[0])}, so it is no class column. Use a regressor, or choose "
            "another target. To take each value as a class, pass --task classification."
        )
    are_codes = rules.are_padded_codes({column.spelling(key): 1 for key in classes})
    are_integers = not are_codes and all(type(key) is int and abs(key) < 2**63 for key in classes)
    labels = {key: key if are_integers else column.spelling(key) for key in classes}
    for key, label in labels.items():
        if len(spellings := list(column.spellings[key])) > 1:
            by_case = isinstance(key, str) and len(set(map(tidy, spellings))) > 1
            wording = TableNote.ONE_CLASS_IN_ANY_CASE if by_case else TableNote.ONE_CLASS
            notes.append(wording(name=name, spellings=listed(spellings), label=label))
    return pd.Series(column.spread(labels), name=name, dtype="Int64" if are_integers else None)


def check_classes(path: Path, name: str, count: int) -> None:
    advice = "It is no class column: for measurements use a regressor, or else choose another."
    CLASSES.check(count, f"{path}: the target {name!r}", advice)


def read_labels(
    table: TextTable, marker: object, notes: list[Note], whole: Whole = None
) -> pd.DataFrame:
    """Return the yes-or-no columns as 0, 1 and NaN."""
    columns = [_TargetColumn(table, at, marker, whole) for at in range(len(table.names))]
    # A marker that some of the columns lack is no surprise, so their notes are dropped.
    labelled = [column.labelled([]) for column in columns]
    keys = {key for column_keys in labelled for key in column_keys}
    meanings: dict[Key, float] = {**_BINARY, **dict.fromkeys(_MISSING_KEYS, np.nan)}
    if keys & _MISSING_KEYS:
        notes.append(TableNote.UNKNOWN_LABELS())
    if -1 in keys and 0 not in keys:
        meanings[-1] = 0
        notes.append(TableNote.MINUS_ONE_IS_NO())
    frame = {}
    for column, column_keys in zip(columns, labelled, strict=True):
        for key in column_keys:
            if key not in meanings:
                raise InputError(
                    f"{column.place(key)}: several targets may hold only 0, 1 or nothing, not "
                    f"{column.spelling(key)!r}. If it means unknown, pass --unlabeled-marker "
                    f"{column.spelling(key)}."
                )
        frame[column.name] = column.spread({key: meanings[key] for key in column_keys})
    return pd.DataFrame(frame, dtype=float)


class _TargetColumn:
    """The cells of one column, grouped by the class that they spell."""

    def __init__(
        self, table: TextTable, position: int, marker: object, whole: Whole, keep_case: bool = False
    ) -> None:
        self._column, self.name = table.columns[position], table.names[position]
        found = whole[self.name] if whole else Spellings().add(table, position)
        self._places, self._marker = found.places, marker
        self._marked = set() if marker in (None, "auto") else {class_key(str(marker), keep_case)}
        self.spellings: dict[Key, dict[str, int]] = {}
        no_classes, n_classes = {*BLANKS, *_MISSING_KEYS, *self._marked}, 0
        for cell, count in found.counts.most_common():
            key = class_key(cell, keep_case)
            n_classes += key not in self.spellings and key not in no_classes
            check_classes(table.path, self.name, n_classes)
            self.spellings.setdefault(key, {})[cell] = count
        self.has_blanks = not BLANKS.isdisjoint(self.spellings)

    def labelled(self, notes: list[Note]) -> list[Key]:
        """Return the keys that are neither blank nor the user's marker."""
        if self._marked.difference(self.spellings):
            notes.append(TableNote.ABSENT_MARKER(name=self.name, marker=self._marker))
        return [key for key in self.spellings if key not in BLANKS and key not in self._marked]

    def spelling(self, key: Key) -> str:
        """Return the commonest way in which the file writes a class."""
        counts: Counter[str] = Counter()
        for cell, count in self.spellings[key].items():
            counts[tidy(cell)] += count
        return counts.most_common(1)[0][0]

    def place(self, key: Key) -> str:
        return self._places[next(iter(self.spellings[key]))]

    def spread(self, labels: dict[Key, Key]) -> list[Key | None]:
        """Return the label of every row, or ``None`` where its key has none."""
        by_cell = {cell: label for key, label in labels.items() for cell in self.spellings[key]}
        return list(map(by_cell.get, self._column))


def class_key(cell: str, keep_case: bool = False) -> Key:
    text = tidy(cell)
    # Amounts such as 10% or $5 are the names of classes, so only bare numbers count.
    if re.fullmatch(r"[+−-]?[0-9.,]+(?:[eE][+-][0-9]+)?", text) and (found := rules.readings(text)):
        plain = found.get(".") or found[","]
        if plain.lstrip("+-").isdigit():
            return int(plain)
        return int(float(plain)) if float(plain).is_integer() else float(plain)
    return text if keep_case and text.casefold() not in _MISSING_KEYS else text.casefold()


def without_marker(table: TextTable, marker: object, notes: list[Note]) -> TextTable:
    """Return a table of one column of numbers, with the cells of the ``marker`` emptied."""
    (column,), key = table.columns, class_key(str(marker))
    # The marker 0 is also $0.00.
    marked = {one for one in set(column) if key in (class_key(one), class_key(split_unit(one)[0]))}
    if not marked:
        notes.append(TableNote.ABSENT_MARKER(name=table.names[0], marker=marker))
    elif isinstance(column, TypedColumn):
        column = TypedColumn(column.values.mask([cell in marked for cell in column]))
    else:
        column = TextColumn.of("" if cell in marked else cell for cell in column)
    return replace(table, columns=[column])


def checked_numbers(
    cells: RawCells, values: pd.Series, marker: object, notes: list[Note]
) -> pd.Series:
    """Return the ``values`` of a target's ``cells`` as floats, and look for a code among them."""
    numbers = values.astype(float)
    if len(huge := np.flatnonzero(numbers.abs() > LARGEST_NUMBER)):
        place = cells.place(huge[0])
        raise InputError(f"{place}: the number is infinite or too large. Correct or empty it.")
    code = numbers.min()
    others = numbers[numbers != code]
    if marker != "auto" or code not in CODES or others.nunique() < 3 or (others < 0).any():
        return numbers
    if code == -1 and others.hasnans:
        return numbers
    if 2 * len(others) < len(numbers):
        raise InputError(
            f"{cells.place(int((numbers == code).argmax()))}: {code:g} may be a number or may mark "
            f"unlabelled rows. Pass --unlabeled-marker {code:g} or --unlabeled-marker none."
        )
    notes.append(TableNote.CODE_IS_NUMBER(name=cells.name, code=code))
    return numbers

"""Merging the answers in labels files into a table's target."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genens.data.cells import ERROR_VALUES, MISSING, shown_mark, without_unit
from genens.errors import InputError, nearest
from genens.files.notation import Notation
from genens.files.number_target import read_numbers
from genens.files.parsed import ParsedFile
from genens.files.table import TextTable, tidy
from genens.files.target import class_key, read_labels
from genens.labelling.labels_file import read_labels_file
from genens.storage.spreadsheets import unescaped

# An added number is remarked on beyond this many times the range of the table's labels.
_FAR = 5


def add_labels(
    y: pd.Series | pd.DataFrame, files: list[Path], data: ParsedFile, marker: str | None
) -> tuple[pd.Series | pd.DataFrame, np.ndarray]:
    """Return the target of ``data`` with the files' labels, and a mask of the rows they label."""
    table, notes, is_number = data.table, data.notes, data.task == "regression"
    names = [str(name) for name in pd.DataFrame(y)]
    cells = pd.DataFrame(y).to_numpy(dtype=object, copy=True)
    origins: dict[tuple[int, int], str] = {}
    selected = np.zeros(len(y), dtype=bool)
    for path in files:
        rows, file = read_labels_file(path, table, names, notes)
        if y.ndim == 2:
            answers = read_labels(file, list(range(len(names))), marker, notes).to_numpy()
        elif is_number:
            answers = _read_numbers(file, y, data, marker)
        else:
            classes = pd.Series(cells[:, 0]).dropna().unique()
            answers = _read_classes(file, classes, marker, notes, data.keep_case)
        filled = np.argwhere(pd.notna(answers)).tolist()
        if not filled:
            notes.append(f"{path} holds no labels yet.")
        for at, column in filled:
            cell, answer = (rows[at], column), answers[at, column]
            if pd.notna(cells[cell]) and cells[cell] != answer:
                raise InputError(
                    f"{file.place(at, column)}: row {table.row_numbers[rows[at]]} is labelled "
                    f"{_shown(answer)} here, but {_shown(cells[cell])} in "
                    f"{origins.get(cell, table.path)}. Correct one of the two."
                )
            cells[cell], selected[rows[at]] = answer, True
            origins[cell] = f"{path}, {file.unit} {file.lines[at]}"
    if y.ndim == 2:
        return pd.DataFrame(cells, columns=names).astype(float), selected
    merged = pd.Series(cells[:, 0], name=y.name, dtype=object)
    return merged.astype(float) if is_number else _one_type(merged), selected


def _read_numbers(
    file: TextTable, given: pd.Series, data: ParsedFile, marker: str | None
) -> np.ndarray:
    """Return ``(rows, 1)``, in the unit of the ``given`` labels."""
    written = data.notations.get(str(given.name), Notation("numbers"))
    # A spreadsheet may have saved the file with its own decimal mark.
    mark = shown_mark(without_unit(tidy(cell), written.unit or "") for cell in file.columns[0])
    marker = None if marker == "auto" else marker
    known = {0: replace(written, decimal=mark or written.decimal)}
    numbers = read_numbers(file, 0, marker, data.notes, known=known)[0].to_numpy()
    if len(
        far := np.flatnonzero(abs(numbers - given.median()) > _FAR * (given.max() - given.min()))
    ):
        data.notes.append(
            f"{file.place(far[0], 0)}: {numbers[far[0]]:g} lies far from the table's labels, which "
            f"run from {given.min():g} to {given.max():g}. Check that it is in the same unit."
        )
    return numbers[:, None]


def _read_classes(
    file: TextTable, classes: np.ndarray, marker: str | None, notes: list[str], keep_case: bool
) -> np.ndarray:
    """Return ``(rows, 1)``: each class as the table spells it, or None."""
    # An ARFF file may declare classes that differ only in case.
    by_text = {str(name): name for name in classes}
    key_of = partial(class_key, keep_case=keep_case)
    by_key: dict[Any, Any] = {key_of(text): name for text, name in by_text.items()}
    blanks = {*MISSING, *ERROR_VALUES, *([] if marker in (None, "auto") else [str(marker)])}
    by_key = dict.fromkeys(map(key_of, blanks)) | by_key
    answers = np.empty((len(file.lines), 1), dtype=object)
    for at, written in enumerate(map(tidy, file.columns[0])):
        cell = written if written in by_text else tidy(unescaped(written))
        if (key := key_of(cell)) not in by_key:
            by_key[key] = key if isinstance(key, int) else cell
            notes.append(f"{file.place(at, 0)}: {cell!r} is a new class.{nearest(cell, by_text)}")
        answers[at] = by_text.get(cell, by_key[key])
    return answers


def _one_type(classes: pd.Series) -> pd.Series:
    """A new class may be a word among numbers, or a number among words."""
    if any(isinstance(name, str) for name in classes):
        return classes.map(str, na_action="ignore").astype(object)
    return classes.astype("Int64")


def _shown(label: object) -> str:
    return f"{label:.15g}" if isinstance(label, float) else repr(str(label))

"""Files of labels: writing the rows to label, finding them again, and merging the answers."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.cells import ERROR_VALUES, MISSING, readings
from genens.data.notation import Notation, ReadFrame
from genens.data.parts import naming_rows
from genens.data.wording import TableNote, listed
from genens.ensembles.suggestions import suggest_rows
from genens.errors import InputError, nearest
from genens.files.formats import AnyTable, read_table
from genens.files.parsed import ParsedFile
from genens.files.paths import as_path, check_csv_name
from genens.files.table import FileOptions, TextTable, tidy
from genens.files.target import Key, class_key, read_labels
from genens.notes import Note
from genens.recipes.files import explaining_options
from genens.storage.atomic import check_writable, write_files
from genens.storage.spreadsheets import as_csv, for_excel, unescaped
from genens.workflow.predictions import last_input
from genens.workflow.saved import SavedModel
from genens.workflow.sources import ONLY_FOR_DATA

# Spreadsheets rewrite dates and times in too many ways to compare them.
_DATE_OR_TIME = re.compile(r"\d+[-/:]\d+|\d+\.\d+\.\d+|\d+[- ][^\W\d]{3,9}[- ]\d+")
# Spreadsheets keep 15 digits, and pad a longer whole number with zeros.
_RELATIVE_ERROR = Decimal("1e-14")
_ADVICE = "Use the table that the rows were suggested from, with its rows in the same order."
# An added number is remarked on beyond this many times the range of the table's labels.
_FAR = 5


def check_suggestions_file(out: Path) -> None:
    # The second spelling finds "absent/../file", which writing would reach.
    if os.path.lexists(path := as_path(out)) or os.path.lexists(os.path.realpath(path)):
        raise InputError(
            f"{out} exists, and may hold labels, so it is not overwritten. Choose another name."
        )
    check_writable([out])
    check_csv_name(out)


def write_suggestions(
    saved: SavedModel, data: Path, out: Path, n: int, labels: list[Path]
) -> list[Note]:
    """Write the ``n`` rows to label next, and return the notes."""
    (file, X), targets = saved.whole(data), saved.targets
    if file.named(targets):
        y = saved.labels(file)
    else:
        if not saved.last.schema_.sources and saved.origin.id is None:
            file.notes.append(TableNote.NO_TARGET(path=str(file.table.path)))
        y = pd.DataFrame(np.nan, range(X.shape[0]), targets).squeeze(axis=1)
    y, _, votes = add_labels(y, labels, file, saved.marker, saved.origin.target, saved.origin.id)
    X = with_labellers(X, votes)
    labeled = pd.DataFrame(y).notna().any(axis=1).to_numpy()
    with naming_rows(file.row_name):
        rows = suggest_rows(saved.last, last_input(saved.model, X), labeled, n, saved.groups(file))
    if not len(rows):
        raise InputError(f"Every row of {data} has a label, so there is nothing to suggest.")
    if len(rows) < n:
        file.notes.append(TableNote.FEW_ROWS_LEFT(n=len(rows)))
    check_suggestions_file(out)
    write_files({out: _blank_labels_file(file.table, rows, targets)})
    return file.notes


def _blank_labels_file(table: AnyTable, rows: np.ndarray, targets: list[str]) -> bytes:
    """Return CSV with the numbers of ``rows`` from 1, empty targets, and the rows' other cells."""
    cells = _cells(table, rows, targets)
    if sparse.issparse(getattr(table, "cells", None)):
        # A spreadsheet cannot show a whole vocabulary.
        cells = cells.loc[:, (cells != "0").any()]
    front = {_number_heading(table): table.row_numbers[rows], **dict.fromkeys(targets, "")}
    return for_excel(as_csv(pd.concat([pd.DataFrame(front), cells], axis=1)))


def _open_labels(path: Path, table: AnyTable) -> TextTable:
    with explaining_options(ONLY_FOR_DATA):
        file = read_table(as_path(path), FileOptions(header=True), [])
    headings = [name if name in table.names else unescaped(name) for name in file.headings]
    return replace(file, headings=headings)


def _join_by_number(
    file: TextTable, table: AnyTable, targets: list[str], notes: list[Note]
) -> tuple[np.ndarray, TextTable]:
    """Return the positions in ``table`` of the file's rows, and the file's target columns."""
    path, why = file.path, "as in the files that genens suggest writes (to join others, pass --id)"
    numbers, *answers = (_position(file, name, why) for name in (_number_heading(table), *targets))
    # A line that is blank in all of these is a remark, such as a total under the table.
    lines = zip(*(file.columns[at] for at in (numbers, *answers)), strict=True)
    if used := [at for at, cells in enumerate(lines) if tidy("".join(cells))]:
        file = file.take(np.array(used))
    counted = _row_numbers(file, numbers, table)
    if len(file.names) > 1 + len(answers):
        rows = _checked_rows(file, counted, targets, table)
    else:
        rows = np.searchsorted(table.row_numbers, counted)
        if (rows != counted - 1).any() or (table.row_numbers[rows] != counted).any():
            raise InputError(
                f"{table.path} has empty rows, and {path} does not show whether its row numbers "
                "count them. Keep in it one of the table's other columns, to check the rows by."
            )
        notes.append(TableNote.LABELS_UNCHECKED(path=str(path)))
    return rows, replace(file.as_text(answers), headings=targets)


def _join_by_id(
    file: TextTable, data: ParsedFile, id_column: str, targets: list[str]
) -> tuple[np.ndarray, TextTable]:
    """Return the positions in ``data`` of the file's known ids, and those lines' answers."""
    ids, own = (_position(one, id_column, "the id") for one in (file, data.table))
    if len(file.names) == 2 and len(targets) == 1:
        columns = [1 - ids]
    else:
        by_label = len(targets) == 1 and file.matches("label") and not file.matches(targets[0])
        columns = [_position(file, "label" if by_label else name, "the labels") for name in targets]
    exact, loose = defaultdict[Key, list[int]](list), defaultdict[Key, list[int]](list)
    for row, cell in enumerate(map(tidy, data.written([own]).iloc[:, 0])):
        exact[cell].append(row)
        # A spreadsheet turns the id 007 into 7.
        loose[class_key(cell)].append(row)
    answers = [file.columns[at].tolist() for at in columns]
    rows, unknown, repeated = dict[int, int](), list[int](), list[int]()
    for line, cell in enumerate(map(tidy, file.columns[ids])):
        if not any(tidy(column[line]) for column in answers):
            continue
        matches = exact.get(cell) or exact.get(unescaped(cell)) or loose.get(class_key(cell))
        place = file.place(line, ids)
        if not cell or not matches:
            unknown.append(line)
        elif len(matches) > 1:
            first, second = map(data.row_name, matches[:2])
            raise InputError(
                f"{place}: the id {cell!r} is repeated in {data.table.path}, in the rows {first} "
                f"and {second}. Give each row its own id."
            )
        elif (earlier := rows.setdefault(matches[0], line)) != line:
            if any(class_key(column[line]) != class_key(column[earlier]) for column in answers):
                raise InputError(
                    f"{place}: the id {cell!r} is repeated, with another label than in "
                    f"{file.unit} {file.lines[earlier]}. Correct one, or give each labeller a file."
                )
            repeated.append(line)
    if unknown and not rows:
        raise InputError(f"No id of {file.path} is in {id_column!r} of {data.table.path}.")
    for wording, lines in ((TableNote.UNKNOWN_IDS, unknown), (TableNote.REPEATED_IDS, repeated)):
        if lines:
            at = f"{file.unit} {', '.join(map(str, file.lines[lines[:5]]))}"
            data.notes.append(wording(path=str(file.path), n=len(lines), at=at))
    answered = file.as_text(columns).take(np.array(list(rows.values()), int))
    return np.array(list(rows), int), replace(answered, headings=targets)


def _number_heading(table: AnyTable) -> str:
    heading = "row"
    while table.matches(heading):
        heading = f"table_{heading}"
    return heading


def _cells(table: AnyTable, rows: np.ndarray, targets: list[str]) -> pd.DataFrame:
    """Return as text the cells of ``rows`` outside the target columns."""
    kept = table.besides([at for name in targets for at in table.matches(name)])
    return table.take(rows).as_text(kept).written()


def _position(table: AnyTable, name: str, purpose: str) -> int:
    if len(found := table.matches(name)) != 1:
        raise InputError(
            f"{table.path} needs one column called {name!r}, {purpose}. Its columns are "
            f"{listed(table.names)}."
        )
    return found[0]


def _checked_rows(
    file: TextTable, counted: np.ndarray, targets: list[str], table: AnyTable
) -> np.ndarray:
    """Return the positions of the rows numbered ``counted``, whose cells the file must repeat."""
    rows = np.searchsorted(table.row_numbers, counted)
    if not (mismatch := _mismatch(file, rows, targets, table)):
        return rows
    # The files of the first release do not count empty rows.
    if counted.max() > len(table.lines) or _mismatch(file, counted - 1, targets, table):
        raise InputError(mismatch)
    return counted - 1


def _row_numbers(file: TextTable, column: int, table: AnyTable) -> np.ndarray:
    """Return the row numbers, under one decimal mark for all of them."""
    cells = [tidy(cell) for cell in file.columns[column]]
    numbers = np.array([[readings(one).get(mark, "nan") for one in cells] for mark in ".,"], float)
    last = table.row_numbers[-1]
    valid = (numbers == numbers.round()) & (numbers >= 1) & (numbers <= last)
    if not valid.all(axis=1).any():
        at = int(valid[valid.sum(axis=1).argmax()].argmin())
        raise InputError(
            f"{file.place(at, column)}: {cells[at]!r} is no row of {table.path}, whose rows are 1 "
            f"to {last}. {_ADVICE}"
        )
    # If both fit, the larger counts: 1.000 is a thousand more often than it is one.
    return numbers[valid.all(axis=1)].max(axis=0).astype(int)


def _mismatch(file: TextTable, rows: np.ndarray, targets: list[str], table: AnyTable) -> str:
    """Say where the file does not repeat the cells of ``rows``, if anywhere."""
    cells, source = _cells(table, rows, targets), table.path
    own = {*table.names, _number_heading(table)}
    # A heading in another case counts, unless it is the exact name of another column.
    found = ((file.matches(name), name) for name in cells)
    shared = [
        (at[0], name)
        for at, name in found
        if len(at) == 1 and (file.names[at[0]] == name or file.names[at[0]] not in own)
    ]
    if not shared:
        return f"{file.path} has none of the other columns of {source}. {_ADVICE}"
    for column, name in shared:
        for at, (copy, original) in enumerate(zip(file.columns[column], cells[name], strict=True)):
            if not _same_cell(copy, original):
                return (
                    f"{file.place(at, column)}: row {table.row_numbers[rows[at]]} holds "
                    f"{copy[:60]!r} here, but {original[:60]!r} in {source}. {_ADVICE} If a "
                    "spreadsheet changed the column, delete it from the labels file."
                )
    return ""


def _same_cell(copy: str, original: str) -> bool:
    copy, original = (tidy(unescaped(cell)) for cell in (copy, original))
    if copy.casefold() == original.casefold() or {copy, original} <= MISSING:
        return True
    if not (numbers := readings(original).values()):
        return bool(_DATE_OR_TIME.match(original))
    return any(
        _rounds_to(Decimal(number), Decimal(shown))
        for number in numbers
        for shown in readings(copy).values()
    )


def _rounds_to(number: Decimal, shown: Decimal) -> bool:
    if not (number.is_finite() and shown.is_finite()):
        return number == shown
    half_a_digit = Decimal("0.5").scaleb(int(shown.as_tuple().exponent))
    return abs(number - shown) <= half_a_digit + _RELATIVE_ERROR * abs(number)


def add_labels(
    y: pd.Series | pd.DataFrame,
    files: list[Path],
    data: ParsedFile,
    marker: str | None,
    notation: Notation | None = None,
    id_column: str | None = None,
) -> tuple[pd.Series | pd.DataFrame, np.ndarray, dict[str, np.ndarray]]:
    """Return the target with the files' labels, a mask of the suggested ones, and any votes.

    ``notation`` is how the table writes a target that is a number. A file without row numbers is
    joined by ``id_column``. If its classes differ from other labels, they are votes under its name.
    """
    table, notes, is_number = data.table, data.notes, data.task == "regression"
    names = [str(name) for name in pd.DataFrame(y)]
    cells = pd.DataFrame(y).to_numpy(dtype=object, copy=True)
    origins: dict[tuple[int, int], str] = {}
    selected, classes = np.zeros(len(y), dtype=bool), pd.Series(cells[:, 0]).dropna().unique()

    def merge(rows: np.ndarray, file: TextTable, answers: np.ndarray) -> None:
        for at, column in np.argwhere(pd.notna(answers)).tolist():
            cell, answer = (rows[at], column), answers[at, column]
            if pd.notna(cells[cell]) and cells[cell] != answer:
                raise InputError(
                    f"{file.place(at, column)}: row {table.row_numbers[rows[at]]} is labelled "
                    f"{_shown(answer)} here, but {_shown(cells[cell])} in "
                    f"{origins.get(cell, table.path)}. Correct one of the two."
                )
            cells[cell], origins[cell] = answer, f"{file.path}, {file.unit} {file.lines[at]}"

    labellers: dict[Path, np.ndarray] = {}
    for path in files:
        file = _open_labels(path, table)
        if is_suggested := id_column is None or bool(file.matches(_number_heading(table))):
            rows, file = _join_by_number(file, table, names, notes)
        else:
            rows, file = _join_by_id(file, data, str(id_column), names)
        if not len(rows):
            answers = cells[:0]
        elif y.ndim == 2:
            answers = read_labels(file, marker, notes).to_numpy()
        elif is_number:
            answers = _read_numbers(ParsedFile(file, FileOptions(), notes), y, marker, notation)
        else:
            answers = _read_classes(file, classes, marker, notes, data.options.keep_case)
            classes = pd.Series([*classes, *answers[:, 0]], dtype=object).dropna().unique()
        if not (is_filled := pd.notna(answers).any(1)).any():
            notes.append(TableNote.NO_LABELS_YET(path=str(path)))
        elif is_suggested or is_number or y.ndim == 2:
            merge(rows, file, answers)
            selected[rows[is_filled]] |= is_suggested
        else:
            labellers[path] = np.full(len(y), None)
            labellers[path][rows] = answers[:, 0]
    if y.ndim == 2:
        return pd.DataFrame(cells, columns=names).astype(float), selected, {}
    merged = pd.Series(cells[:, 0], name=y.name, dtype=object)
    if is_number:
        return merged.astype(float), selected, {}
    merged, votes = _settle(merged, labellers, data)
    # A new class may be a word among numbers, or a number among words.
    if merged.isna().all() or any(isinstance(name, str) for name in merged):
        return merged.map(str, na_action="ignore").astype(object), selected, votes
    return merged.astype("Int64"), selected, votes


def _read_numbers(
    file: ParsedFile, given: pd.Series, marker: str | None, notation: Notation | None
) -> np.ndarray:
    """Return ``(rows, 1)``, in the unit of the ``given`` labels."""
    numbers = file.numbers([0], None if marker == "auto" else marker, notation).to_numpy()
    low, high = given.min(), given.max()
    if len(far := np.flatnonzero(abs(numbers - given.median()) > _FAR * (high - low))):
        place, label = file.cells([0])[0].place(far[0]), numbers[far[0]]
        file.notes.append(TableNote.FAR_LABEL(place=place, label=label, low=low, high=high))
    return numbers[:, None]


def _read_classes(
    file: TextTable, classes: np.ndarray, marker: str | None, notes: list[Note], keep_case: bool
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
            if by_text:
                hint = nearest(cell, by_text)
                notes.append(TableNote.NEW_CLASS(place=file.place(at, 0), cell=cell, hint=hint))
        answers[at] = by_text.get(cell, by_key[key])
    return answers


def _shown(label: object) -> str:
    return f"{label:.15g}" if isinstance(label, float) else repr(str(label))


def _settle(
    y: pd.Series, labellers: dict[Path, np.ndarray], data: ParsedFile
) -> tuple[pd.Series, dict[str, np.ndarray]]:
    """Add to ``y`` the labellers whom nobody contradicts, and return the others as votes.

    Taking just the rows on which they agree would test the model on the easy ones.
    """
    given = pd.DataFrame(dict(enumerate([*labellers.values(), y.to_numpy()])))
    disputed = given.stack().dropna().groupby(level=0).nunique().loc[lambda n: n > 1].index
    stems, votes = [*(path.stem for path in labellers), *data.table.names], {}
    for path, answers in labellers.items():
        if pd.notna(answers[disputed]).any():
            votes[path.stem if stems.count(path.stem) == 1 else str(path)] = answers
            # A stray vote is no new class, and must not be quoted in the summary.
            code, own = TableNote.NEW_CLASS.code, f"{path},"
            data.notes[:] = [n for n in data.notes if n.code != code or not n.startswith(own)]
        else:
            y = y.where(pd.isna(answers), answers)
    if votes:
        data.notes.append(TableNote.LABELLERS_VOTE(names=listed(list(votes)), n=len(disputed)))
    return y, votes


def with_labellers(X: Any, votes: dict[str, np.ndarray]) -> Any:
    if votes and not isinstance(X, pd.DataFrame):
        raise InputError("The labellers disagree, and a sparse table cannot take their votes.")
    for name, answers in votes.items():
        X[name] = answers
        if isinstance(X, ReadFrame):
            X.notations = {**X.notations, name: Notation()}
    return X

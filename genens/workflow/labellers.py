"""Files of labels that name their rows by an id, one file for each labeller."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genens.data.cells import TextColumn
from genens.data.notation import Notation, ReadFrame
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.parsed import ParsedFile
from genens.files.table import TextTable, tidy
from genens.files.target import Key, class_key
from genens.storage.spreadsheets import unescaped


def join_by_id(
    file: TextTable, data: ParsedFile, id_column: str, targets: list[str]
) -> tuple[np.ndarray, TextTable]:
    """Return the positions in ``data`` of the file's known ids, and those lines' answers."""
    if len(found := file.matches(id_column)) != 1 or not (own := data.named([id_column])):
        lacking = file if len(found) != 1 else data.table
        raise InputError(
            f"{lacking.path} needs one column called {id_column!r}, the id. Its columns are "
            f"{listed(lacking.names)}."
        )
    exact, loose = defaultdict[Key, list[int]](list), defaultdict[Key, list[int]](list)
    for row, cell in enumerate(map(tidy, data.written(own[:1]).iloc[:, 0])):
        exact[cell].append(row)
        # A spreadsheet turns the id 007 into 7.
        loose[class_key(cell)].append(row)
    answers = [file.columns[at].tolist() for at in _answer_columns(file, found[0], targets)]
    rows, unknown, repeated = dict[int, int](), list[int](), list[int]()
    for line, cell in enumerate(map(tidy, file.columns[found[0]])):
        if not any(tidy(column[line]) for column in answers):
            continue
        matches = exact.get(cell) or exact.get(unescaped(cell)) or loose.get(class_key(cell))
        place = file.place(line, found[0])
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
            places = ", ".join(map(str, file.lines[lines[:5]]))
            data.notes.append(
                wording(path=str(file.path), n=len(lines), at=f"{file.unit} {places}")
            )
    lines = list(rows.values())
    columns = [TextColumn.of(column[line] for line in lines) for column in answers]
    return np.array(list(rows), int), replace(
        file, headings=targets, columns=columns, lines=file.lines[lines]
    )


def _answer_columns(file: TextTable, id_position: int, targets: list[str]) -> list[int]:
    if len(file.names) == 2 and len(targets) == 1:
        return [1 - id_position]
    found = [file.matches(name) or file.matches("label") * (len(targets) == 1) for name in targets]
    for name, own in zip(targets, found, strict=True):
        if len(own) != 1:
            raise InputError(
                f"{file.path} needs one column called {name!r}, with the labels. Its columns are "
                f"{listed(file.names)}."
            )
    return [own[0] for own in found]


def settle(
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
            own = (one for one in data.notes if one.code == TableNote.NEW_CLASS.code)
            for note in [one for one in own if one.startswith(f"{path},")]:
                data.notes.remove(note)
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

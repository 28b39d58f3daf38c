"""What a fit is told besides its target column: files of rules and of classes, and vote columns."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genens.data.cells import MISSING
from genens.data.sources import Rule, answer_key
from genens.data.wording import TableNote, listed
from genens.errors import InputError, nearest
from genens.files.formats import read_table
from genens.files.names import Target, find_columns, new_targets, vote_inputs
from genens.files.parsed import ParsedFile
from genens.files.paths import as_path, is_path
from genens.files.table import Columns, FileOptions, TextTable, tidy
from genens.files.text import read_text
from genens.notes import Note
from genens.recipes.files import explaining_options

_TESTS, _BOUNDS = ("contains", "equals"), ("above", "below")
_HEADINGS = {"class", "classes", "label", "labels", "name", "category", "description"}
_DEFAULT_TARGET = "label"
ONLY_FOR_DATA = "Those options apply only to DATA: save this file as CSV, in UTF-8."


def read_rules(path: str | os.PathLike[str]) -> list[Rule]:
    """Return the rules of a table that has one a row, under the names of ``Rule``'s settings."""
    with explaining_options(ONLY_FOR_DATA):
        file = ParsedFile.parse(path, FileOptions(header=True))
    table, names = file.table, ("column", "label", *_TESTS, *_BOUNDS)
    found = {name: at for name in names for at in table.matches(name)}
    for name in (name for name in names if len(table.matches(name)) > 1):
        raise InputError(f"{path} has several columns {name!r}. Give each rule its own row.")
    for at in set(range(len(table.names))) - set(found.values()):
        # Other columns may hold remarks, but a misspelt condition would widen its rules.
        if hint := nearest(table.names[at], set(names) - set(found)):
            raise InputError(f"{path} has a column {table.names[at]!r}.{hint}")
    if not {"column", "label"} < found.keys():
        raise InputError(
            f"{path} needs the columns 'column' and 'label', and any of {listed(names[2:])}. Its "
            f"columns are {listed(table.names)}."
        )
    cells = file.written(list(found.values())).set_axis(list(found), axis=1).map(str.strip)
    for name in found.keys() & _BOUNDS:
        numbers = file.numbers([found[name]], None, None).set_axis(cells.index)
        cells[name] = cells[name].astype(object).mask(numbers.notna(), numbers)
    rules = []
    for row, own in enumerate(cells.to_dict("records")):
        column, label = own.pop("column"), own.pop("label")
        # R writes NA for an empty cell. As a rule's only condition, it is a word.
        given = {name: cell for name, cell in own.items() if cell not in MISSING}
        given = given or {name: cell for name, cell in own.items() if cell}
        try:
            rules.append(Rule(column, label=label, **given))
        except InputError as error:
            raise InputError(f"{path}, row {file.row_name(row)}: {error}") from None
    return rules


def read_class_list(path: str | os.PathLike[str]) -> dict[str, str | None]:
    """Return the classes of a text file's lines, ``name: description``, or of a table's rows."""
    if (path := as_path(path)).suffix.lower() in ("", ".txt"):
        rows = [f"{line} ".partition(": ")[::2] for line in read_text(path, None, []).splitlines()]
    else:
        with explaining_options(ONLY_FOR_DATA):
            table = read_table(path, FileOptions(header=False), [])
        columns = [column.tolist() for column in table.columns]
        # A single row is a list of names.
        names, *others = columns if len(table.lines) > 1 else [[one[0] for one in columns]]
        rows = list(zip(names, others[0] if others else [""] * len(names), strict=True))
        rows = rows[any(tidy(cell).casefold() in _HEADINGS for cell in rows[0]) :]
    if not (found := {tidy(name): tidy(text) or None for name, text in rows if tidy(name)}):
        raise InputError(f"{path} names no class. Write one on each line.")
    return found


def with_target(
    file: ParsedFile, target: Target | None, votes: Any
) -> tuple[ParsedFile, Target | None]:
    """Add an empty target to a table that is labelled from elsewhere, and lacks it."""
    table, names = file.table, [_DEFAULT_TARGET] if target is None else target
    if not isinstance(table, TextTable) or not (new := new_targets(table, names, votes)):
        return file, target
    file.notes.extend(TableNote.TARGET_ADDED(name=name) for name in new)
    return replace(file, table=table.with_constants(dict.fromkeys(new, ""))), names


def vote_kinds(table: Columns, target: Target | None, votes: Any) -> dict[str, str]:
    """Return the kind of the columns of votes, which are read as written: 10% is a class."""
    targets = [] if target is None or votes is None else find_columns(table, target)
    for name in {table.names[at] for at in targets}.intersection(np.ravel(votes).tolist()):
        raise InputError(f"{name!r} is the target, so it cannot vote. Give --target a new name.")
    names = [table.names[at] for at in table.besides(targets)]
    return {names[at]: "vote" for at in vote_inputs(votes, names)}


def vote_marker(X: Any, y: Any, model: Any, marker: str | None, notes: list[Note]) -> Any:
    """Return the answer that means no opinion. As in a target, -1 does if no cell is empty."""
    votes, classes = getattr(model, "vote_columns", None), getattr(model, "classes", None)
    if not isinstance(X, pd.DataFrame) or not (columns := vote_inputs(votes, list(X))):
        return None
    if marker != "auto":
        return marker
    answers = [set(map(answer_key, X.iloc[:, at].unique())) for at in columns]
    minus, empty = answer_key(-1), set(map(answer_key, MISSING))
    keys = set().union(*answers) - empty
    known = map(answer_key, [*pd.unique(np.ravel(y)), *(classes if np.iterable(classes) else ())])
    is_class = minus in known or any(minus in own and own & empty for own in answers)
    if minus not in keys or is_class or keys == {minus, answer_key(1)}:
        return None
    notes.append(TableNote.MINUS_ONE_ABSTAINS())
    return -1


def source_settings(votes: Any, rules: Any, classes: Any) -> tuple[Mapping[str, Any], list[Path]]:
    """Return an ensemble's settings for these options, and the files that they were read from."""
    paths = [as_path(one) for one in (rules, classes) if is_path(one)]
    rules = read_rules(rules) if is_path(rules) else rules
    classes = read_class_list(classes) if is_path(classes) else classes
    return {"vote_columns": votes, "rules": rules, "classes": classes}, paths

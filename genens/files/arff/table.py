"""Weka, Mulan, MEKA and KEEL files as features and targets."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.cells import TextColumn
from genens.data.columns import Column
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.arff.header import Attribute, Header, check_attribute_count, read_header
from genens.files.arff.rows import Matrix, read_rows
from genens.files.table import Columns, TextTable, check_width, spelling
from genens.files.target import check_classes, read_classes, read_labels
from genens.files.text import lines_of
from genens.notes import Note

_DIRECTIVES = {
    "yy": "%y", "y": "%Y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%a",
    "EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f", "X": "%z",
    "Z": "%z", "z": "%Z",
}  # fmt: skip
_PART = re.compile(r"'([^']*)'|([A-Za-z])\2*")
# A sparse file with categories or text becomes a DataFrame only up to this size.
_MOST_DENSE_CELLS = 50_000_000
_WHOLE_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,17})(?:\.0)?")


def in_iso(cells: list[str], java_format: str) -> list[str]:
    """Return the cells in ISO's spelling. One that does not have the format stays as it is."""
    if java_format in ("yyyy-MM", "yyyy-MM-dd"):
        return cells
    form = _PART.sub(_directive, java_format)
    has_day = re.search("%[yYmbBdj]", form)

    def respelt(cell: str) -> str:
        try:
            moment = datetime.strptime(cell, form)
        except (ValueError, re.error):
            return cell
        return spelling(moment if has_day else moment.timetz())

    return [respelt(cell) for cell in cells]


def _directive(part: re.Match[str]) -> str:
    if part[2] is None:
        return part[1]
    return _DIRECTIVES.get(part[0]) or _DIRECTIVES.get(part[2], part[0])


def read_arff(path: Path, text: str, suffix: str, notes: list[Note]) -> "ArffTable":
    check_attribute_count(path, text)
    lines = enumerate(lines_of(path, text), 1)
    header = read_header(path, lines, named_arff=suffix == ".arff")
    cells, numbers = read_rows(path, lines, header, notes)
    return ArffTable(path, [each.name for each in header.attributes], header, cells, numbers)


@dataclass(frozen=True, eq=False)
class ArffTable(Columns):
    """An ARFF file: its header, its encoded cells ``(rows, attributes)`` and each row's line."""

    header: Header
    cells: Matrix
    lines: np.ndarray

    @property
    def row_numbers(self) -> np.ndarray:
        return np.arange(1, len(self.lines) + 1)

    def features(self, positions: list[int], notes: list[Note]) -> pd.DataFrame | sparse.csr_array:
        if isinstance(self.cells, np.ndarray):
            return self._frame(positions)
        others = [self.names[at] for at in positions if not self.header.attributes[at].is_number]
        if not others:
            X = self.cells[:, positions]
            X.sort_indices()
            if missing := np.isnan(X.data).sum():
                notes.append(TableNote.SPARSE_MISSING(n=missing))
            return X
        if len(self.lines) * len(positions) > _MOST_DENSE_CELLS:
            raise InputError(
                f"{self.path} is too large to make dense, and sparse features must be numeric or "
                f"{{0,1}}. Remove or recode {listed(others)}."
            )
        notes.append(TableNote.MADE_DENSE(names=listed(others)))
        return self._frame(positions)

    def with_iso_dates(self, fitted: Iterable[Column] = ()) -> "ArffTable":
        """Return the table with the dates of each declared format in one spelling.

        Those that a model's ``fitted`` columns know as they are written stay so.
        """
        known, attributes = {column.name: column for column in fitted}, []
        for one in self.header.attributes:
            own = known.get(one.name)
            stays = own and (own.notation.numbers or one.codes.keys() & own.categories)
            if one.date_format and not stays:
                one = replace(one, values=in_iso(list(one.codes), one.date_format))
            attributes.append(one)
        return replace(self, header=replace(self.header, attributes=attributes))

    def targets(
        self, positions: list[int], marker: object, notes: list[Note], **spelling: Any
    ) -> pd.Series | pd.DataFrame:
        if len(positions) == 1:
            return self._classes(positions[0], marker, notes, **spelling)
        attributes = [self.header.attributes[at] for at in positions]
        block = self._dense(positions)
        binary = ((block == 0) | (block == 1) | np.isnan(block)).all()
        is_unmarked = marker in ("auto", None)
        if is_unmarked and binary and all(each.is_number for each in attributes):
            return pd.DataFrame(block, columns=[self.names[at] for at in positions], copy=False)
        if is_unmarked and any(one.kind == "nominal" and len(one.codes) > 2 for one in attributes):
            notes.append(TableNote.MULTICLASS_TARGETS())
            return pd.concat([self._classes(at, marker, notes) for at in positions], axis=1)
        return read_labels(self.as_text(positions), list(range(len(positions))), marker, notes)

    def _classes(
        self, position: int, marker: object, notes: list[Note], **spelling: Any
    ) -> pd.Series:
        attribute, name = self.header.attributes[position], self.names[position]
        if attribute.kind != "nominal":
            return read_classes(self.as_text([position]), 0, marker, notes, **spelling)
        # Declared values are classes as written, so NA, -1 and case need no guessing.
        classes = pd.Series(_decode(attribute, self._dense([position])[:, 0]), name=name)
        if marker not in ("auto", None):
            kept = {
                value: code for value, code in attribute.codes.items() if not _spells(value, marker)
            }
            if len(kept) == len(attribute.codes):
                notes.append(TableNote.ABSENT_MARKER(name=name, marker=marker))
            classes = classes.cat.set_categories(classes.cat.categories[list(kept.values())])
        check_classes(self.path, name, classes.nunique())
        if (classes == -1).any():
            notes.append(TableNote.MINUS_ONE_IS_CLASS(name=name))
        known = classes.cat.categories
        return classes.astype("Int64" if known.dtype.kind == "i" else known.dtype)

    def _dense(self, positions: list[int]) -> np.ndarray:
        block = self.cells[:, positions]
        return block if isinstance(block, np.ndarray) else block.toarray()

    def _frame(self, positions: list[int]) -> pd.DataFrame:
        check_width(str(self.path), len(positions))
        columns = zip(positions, self._dense(positions).T, strict=True)
        return pd.DataFrame(
            {self.names[at]: _decode(self.header.attributes[at], cells) for at, cells in columns}
        )

    def as_text(self, positions: Sequence[int]) -> TextTable:
        frame = self._frame(list(positions)).astype(object).fillna("")
        columns = [TextColumn.of(map(_spelt, cells)) for _, cells in frame.items()]
        return TextTable(self.path, list(frame), columns, self.lines)


def _spelt(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _spells(value: str, marker: object) -> bool:
    return str(marker) in (value, value.removesuffix(".0"))


def _decode(attribute: Attribute, cells: np.ndarray) -> np.ndarray | pd.Categorical:
    if attribute.kind == "numeric":
        return cells
    codes = np.nan_to_num(cells, nan=-1).astype(int)
    values = attribute.values or list(attribute.codes)
    if attribute.kind == "text":
        return np.array([*values, np.nan], dtype=object)[codes]
    # Whole numbers stay numbers, as they would in a CSV file of the same rows.
    if all(map(_WHOLE_NUMBER.fullmatch, values)):
        numbers = [int(value.removesuffix(".0")) for value in values]
        if len(set(numbers)) == len(values):
            return pd.Categorical.from_codes(codes, numbers)
    return pd.Categorical.from_codes(codes, values)

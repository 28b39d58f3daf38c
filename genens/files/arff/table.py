"""Weka, Mulan, MEKA and KEEL files: their rows as one matrix, and as features and targets.

Batches of plain rows are converted at once. Any other batch, and any with a fault, is read
line by line, so that every error has one source and knows its line.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, compress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.cells import BREAK, TextColumn
from genens.data.columns import Column
from genens.data.hashes import Lookup
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.arff.header import (
    KEEL_NULL,
    Attribute,
    Header,
    LineError,
    count_values,
    fields,
    joined,
    listed_values,
    read_header,
    tokenise,
)
from genens.files.table import Columns, NoRowsError, TextTable, batches, check_width, spelling
from genens.files.target import check_classes, read_classes, read_labels
from genens.files.text import Text
from genens.notes import Note

Matrix: TypeAlias = np.ndarray | sparse.csr_array

_BATCH_ROWS = 500
_PAIR = r" *+[0-9]{1,9}+ ++(?:[0-9eE+.-]++|\?) *+"
_PLAIN_SPARSE_ROW = re.compile(rf"\{{(?:{_PAIR}(?:,{_PAIR})*+)?\}}")
_INDEX = re.compile(r"[0-9]{1,18}")
_WEIGHT_NOTE = TableNote.ROW_WEIGHTS()
_DIRECTIVES = {
    "yy": "%y", "y": "%Y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%a",
    "EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f", "X": "%z",
    "Z": "%z", "z": "%Z",
}  # fmt: skip
_PART = re.compile(r"'([^']*)'|([A-Za-z])\2*")
# A sparse file with categories or text becomes a DataFrame only up to this size.
_MOST_DENSE_CELLS = 50_000_000
_WHOLE_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,17})(?:\.0)?")


def read_arff(text: Text, notes: list[Note]) -> "ArffTable":
    """Return the table, whose cells are sparse if any row is."""
    path, header = text.content.path, read_header(text, lines := enumerate(text.lines(), 1))
    rows = ((number, row) for number, line in lines if (row := line.strip()) and row[0] != "%")
    reader, blocks, numbers = _BatchReader(path, header, notes), [], []
    for batch in batches(rows, len(header.attributes), _BATCH_ROWS):
        blocks.append(reader.read(batch))
        numbers += [number for number, _ in batch]
    if not blocks:
        raise NoRowsError(f"{path}, line {header.data_line}: there are no rows after @data.")
    if any(map(sparse.issparse, blocks)):
        cells = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
        cells.eliminate_zeros()
    else:
        cells = np.concatenate(blocks)
    names = [each.name for each in header.attributes]
    return ArffTable(path, names, header, cells, np.array(numbers))


class _BatchReader:
    def __init__(self, path: Path, header: Header, notes: list[Note]) -> None:
        self._path, self._attributes, self._notes = path, header.attributes, notes
        self._width = len(header.attributes)
        self._numeric = np.array([each.kind == "numeric" for each in header.attributes])
        self._other_blank = KEEL_NULL if KEEL_NULL in header.attributes[0].blanks else "?"
        # How many values are their own code; with none, no bare number is taken on trust.
        self._levels = np.array(
            [len(each.codes) if each.counts_from_zero else 0 for each in header.attributes]
        )

    def read(self, rows: list[tuple[int, str]]) -> Matrix:
        lines = [line for _, line in rows]
        if dense := next((number for number, line in rows if line[0] != "{"), None):
            check_width(f"{self._path}, line {dense}", self._width)
        at_once = self._plain_sparse if lines[0][0] == "{" else self._plain_dense
        try:
            block = at_once(lines)
        except (ValueError, LineError):
            block = None
        return self._line_by_line(rows) if block is None else block

    def _plain_dense(self, lines: list[str]) -> np.ndarray | None:
        text = ",".join(lines)
        uneven = any(line.count(",") != self._width - 1 for line in lines)
        if uneven or any(mark in text for mark in "%{}") or self._width == 1:
            return None
        cells = text.replace(", ", ",").split(",")
        columns = [cells[at :: self._width] for at in range(self._width)]
        block = np.empty((len(lines), self._width))
        # One conversion for all numeric columns is much faster than one for each.
        numeric = TextColumn.of(map(BREAK.join, compress(columns, self._numeric)))
        numbers = TextColumn(numeric.text.replace(self._other_blank, "?")).floats("?")
        if numbers is not None:
            block[:, self._numeric] = numbers.reshape(-1, len(lines)).T
        for at, attribute in enumerate(self._attributes):
            if numbers is None or attribute.kind != "numeric":
                block[:, at] = _encode_column(attribute, columns[at])
        return block

    def _plain_sparse(self, lines: list[str]) -> sparse.csr_array | None:
        if not all(map(_PLAIN_SPARSE_ROW.fullmatch, lines)):
            return None
        text = " ".join(line[1:-1] for line in lines).replace(",", " ").replace("?", "nan")
        numbers = np.array(text.split(), dtype=float)
        columns, values = numbers[::2].astype(np.int32), numbers[1::2].copy()
        if (columns >= self._width).any():
            return None
        is_code = (values >= 0) & (values < self._levels[columns]) & (values == np.floor(values))
        if not (self._numeric[columns] | is_code | np.isnan(values)).all():
            return None
        sizes = [0 if line == "{}" else line.count(",") + 1 for line in lines]
        block = self._assemble(values, columns, sizes)
        return block if block.nnz == len(values) else None

    def _assemble(self, values: Any, columns: Any, sizes: list[int]) -> sparse.csr_array:
        places = np.asarray(columns, np.int32), np.cumsum([0, *sizes], dtype=np.int32)
        block = sparse.csr_array((values, *places), (len(sizes), self._width), float)
        block.sum_duplicates()
        return block

    def _line_by_line(self, rows: list[tuple[int, str]]) -> Matrix:
        values, columns, sizes = list[float](), list[int](), []
        for number, line in rows:
            try:
                cells = self._sparse_row(line) if line[0] == "{" else self._dense_row(line)
                values += [self._attributes[at].encode(token) for at, token in cells.items()]
            except LineError as error:
                raise InputError(f"{self._path}, line {number}: {error}") from None
            columns += cells
            sizes.append(len(cells))
        if any(line[0] == "{" for _, line in rows):
            return self._assemble(values, columns, sizes)
        return np.array(values, float).reshape(len(rows), self._width)

    def _dense_row(self, line: str) -> dict[int, str]:
        tokens = self._unweighted(tokenise(line))
        found = count_values(tokens)
        if found < self._width == len(tokens) - tokens.count(",") and "," in tokens:
            # To Weka, blanks and tabs separate values as commas do.
            return dict(enumerate(chain.from_iterable(fields(tokens))))
        if found != self._width:
            fix = "It may be cut off." if found < self._width else "Quote values with commas."
            raise LineError(
                f"the row has {found} values, but {self._width} attributes are declared. {fix}"
            )
        return dict(enumerate(listed_values(tokens)))

    def _sparse_row(self, line: str) -> dict[int, str]:
        tokens = self._unweighted(tokenise(line))
        if tokens[-1] != "}":
            raise LineError("the sparse row does not end with }. It may be cut off.")
        cells: dict[int, str] = {}
        for index, *words in chain.from_iterable(map(_entries, fields(tokens[1:-1]))):
            if not words or not _INDEX.fullmatch(index):
                entry = " ".join([index, *words])[:60]
                raise LineError(f"a sparse entry is an index and a value, not {entry!r}.")
            if int(index) >= self._width:
                raise LineError(
                    f"the index {index} is past the header, whose attributes are numbered 0 to "
                    f"{self._width - 1}."
                )
            if int(index) in cells:
                raise LineError(f"the index {index} comes twice. Keep one of its values.")
            cells[int(index)] = joined(words)
        return cells

    def _unweighted(self, tokens: list[str]) -> list[str]:
        """Remove the weight, such as ``, {2}``, with which a row may end."""
        if len(tokens) < 4 or tokens[-3] != "{" or tokens[-1] != "}":
            return tokens
        if _WEIGHT_NOTE not in self._notes:
            self._notes.append(_WEIGHT_NOTE)
        return tokens[: -4 if tokens[-4] == "," else -3]


def _entries(words: list[str]) -> list[list[str]]:
    """Split the words between two commas of a sparse row, if they are several entries."""
    if len(words) % 2 or not all(map(_INDEX.fullmatch, words[::2])):
        return [words]
    return [words[at : at + 2] for at in range(0, len(words), 2)]


def _encode_column(attribute: Attribute, cells: list[str]) -> np.ndarray:
    """Return the codes of ``cells``. Half of a quoted value, or none, raises LineError."""
    codes = {}
    for cell in dict.fromkeys(cells):
        if not (words := tokenise(cell)):
            raise LineError
        codes[cell] = attribute.encode(joined(words))
    return np.fromiter(map(codes.__getitem__, cells), float, len(cells))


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


@dataclass(frozen=True, eq=False)
class ArffTable(Columns):
    """An ARFF file: its header, its encoded cells ``(rows, attributes)`` and each row's line."""

    header: Header
    cells: Matrix
    lines: np.ndarray

    unit, doubtful = "line", ""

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
            codes = Lookup.of(own.categories if own else ())
            stays = own and (own.notation.numbers or any(codes[word] for word in one.codes))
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
        return read_labels(self.as_text(positions), marker, notes)

    def _classes(
        self, position: int, marker: object, notes: list[Note], **spelling: Any
    ) -> pd.Series:
        attribute, name = self.header.attributes[position], self.names[position]
        if attribute.kind != "nominal":
            return read_classes(self.as_text([position]), marker, notes, **spelling)
        # Declared values are classes as written, so NA, -1 and case need no guessing.
        classes = pd.Series(_decode(attribute, self._dense([position])[:, 0]), name=name)
        if marker not in ("auto", None):
            marked = [str(marker) in (one, one.removesuffix(".0")) for one in attribute.codes]
            if not any(marked):
                notes.append(TableNote.ABSENT_MARKER(name=name, marker=marker))
            classes = classes.cat.remove_categories(classes.cat.categories[marked])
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

    def as_text(self, positions: Iterable[int]) -> TextTable:
        frame = self._frame(list(positions)).astype(object).fillna("")
        columns = [TextColumn.of(map(_spelt, cells)) for _, cells in frame.items()]
        return TextTable(self.path, list(frame), columns, self.lines)

    def take(self, rows: np.ndarray) -> "ArffTable":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])


def _spelt(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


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

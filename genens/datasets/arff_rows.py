"""The rows of an ARFF file as one matrix of numbers and codes.

Batches of bare numbers are converted at once. Any other batch, and any with a fault, is read
line by line, so that every error has one source and knows its line.
"""

import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy import sparse

from genens.datasets.arff_header import Header
from genens.datasets.arff_tokens import LineError, fields, joined, listed_values, tokenise
from genens.errors import InputError

Matrix: TypeAlias = np.ndarray | sparse.csr_array

_BATCH_ROWS = 500
_NUMBER_BYTES = b"0123456789eE+-.?, \t"
_PAIR = r" *+[0-9]{1,9}+ ++(?:[0-9eE+.-]++|\?) *+"
_PLAIN_SPARSE_ROW = re.compile(rf"\{{(?:{_PAIR}(?:,{_PAIR})*+)?\}}")
_NEEDS_TOKENS = re.compile(r"""['"%{}]""")
_INDEX = re.compile(r"[0-9]{1,18}")
_WEIGHT_NOTE = "The weights of the rows were ignored."


def read_rows(
    path: Path, lines: list[str], header: Header, notes: list[str]
) -> tuple[Matrix, np.ndarray]:
    """Return the cells ``(rows, attributes)``, sparse if any row is, and each row's line."""
    body = enumerate(map(str.strip, lines[header.data_line :]), header.data_line + 1)
    rows = [(number, line) for number, line in body if line and line[0] != "%"]
    if not rows:
        raise InputError(f"{path}, line {header.data_line}: there are no rows after @data.")
    reader = _BatchReader(path, header, notes)
    blocks = [reader.read(rows[at : at + _BATCH_ROWS]) for at in range(0, len(rows), _BATCH_ROWS)]
    numbers = np.array([number for number, _ in rows])
    if not any(map(sparse.issparse, blocks)):
        return np.concatenate(blocks), numbers
    cells = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    cells.eliminate_zeros()
    return cells, numbers


class _BatchReader:
    def __init__(self, path: Path, header: Header, notes: list[str]) -> None:
        self._path, self._attributes, self._notes = path, header.attributes, notes
        self._width = len(header.attributes)
        self._numeric = np.array([each.kind == "numeric" for each in header.attributes])
        # How many values are their own code; with none, no bare number is taken on trust.
        self._levels = np.array(
            [len(each.codes) if each.counts_from_zero else 0 for each in header.attributes]
        )

    def read(self, rows: list[tuple[int, str]]) -> Matrix:
        lines = [line for _, line in rows]
        at_once = self._plain_sparse if lines[0][0] == "{" else self._plain_dense
        try:
            block = at_once(lines)
        except ValueError:
            block = None
        return self._line_by_line(rows) if block is None else block

    def _plain_dense(self, lines: list[str]) -> np.ndarray | None:
        if "".join(lines).encode().translate(None, _NUMBER_BYTES):
            return None
        # The blank keeps a signed ? from passing as a number.
        spelt = [line.replace("?", " nan") for line in lines]
        block = np.loadtxt(spelt, delimiter=",", ndmin=2)
        if block.shape[1] != self._width or not self._declared(block, slice(None)):
            return None
        return block

    def _plain_sparse(self, lines: list[str]) -> sparse.csr_array | None:
        if not all(map(_PLAIN_SPARSE_ROW.fullmatch, lines)):
            return None
        text = " ".join(line[1:-1] for line in lines).replace(",", " ").replace("?", "nan")
        numbers = np.array(text.split(), dtype=float)
        columns, values = numbers[::2].astype(np.int32), numbers[1::2].copy()
        if (columns >= self._width).any() or not self._declared(values, columns):
            return None
        sizes = [0 if line == "{}" else line.count(",") + 1 for line in lines]
        block = self._assemble(values, columns, sizes)
        return block if block.nnz == len(values) else None

    def _declared(self, values: np.ndarray, columns: np.ndarray | slice) -> bool:
        is_code = (values >= 0) & (values < self._levels[columns]) & (values == np.floor(values))
        return bool((self._numeric[columns] | is_code | np.isnan(values)).all())

    def _assemble(
        self, values: np.ndarray, columns: np.ndarray, sizes: list[int]
    ) -> sparse.csr_array:
        starts = np.cumsum([0, *sizes], dtype=np.int32)
        block = sparse.csr_array((values, columns, starts), shape=(len(sizes), self._width))
        block.sum_duplicates()
        return block

    def _line_by_line(self, rows: list[tuple[int, str]]) -> Matrix:
        values: list[float] = []
        columns: list[int] = []
        sizes = []
        for number, line in rows:
            try:
                cells = self._sparse_row(line) if line[0] == "{" else self._dense_row(line)
                values += [self._attributes[at].encode(token) for at, token in cells.items()]
            except LineError as error:
                raise InputError(f"{self._path}, line {number}: {error}") from None
            columns += cells
            sizes.append(len(cells))
        if any(line[0] == "{" for _, line in rows):
            return self._assemble(np.array(values, float), np.array(columns, np.int32), sizes)
        return np.array(values, float).reshape(len(rows), self._width)

    def _dense_row(self, line: str) -> dict[int, str]:
        cells = [] if _NEEDS_TOKENS.search(line) else list(map(str.strip, line.split(",")))
        if len(cells) != self._width or not all(cells):
            cells = listed_values(self._unweighted(tokenise(line)))
        if len(cells) != self._width:
            fix = "It may be cut off." if len(cells) < self._width else "Quote values with commas."
            raise LineError(
                f"the row has {len(cells)} values, but {self._width} attributes are declared. {fix}"
            )
        return dict(enumerate(cells))

    def _sparse_row(self, line: str) -> dict[int, str]:
        tokens = self._unweighted(tokenise(line))
        if tokens[-1] != "}":
            raise LineError("the sparse row does not end with }. It may be cut off.")
        cells: dict[int, str] = {}
        for index, *words in fields(tokens[1:-1]):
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
        if len(tokens) < 5 or tokens[-4:-2] != [",", "{"] or tokens[-1] != "}":
            return tokens
        if _WEIGHT_NOTE not in self._notes:
            self._notes.append(_WEIGHT_NOTE)
        return tokens[:-4]

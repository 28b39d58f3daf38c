"""From the rows of a text file or a sheet to a table: its header, its body and nothing else."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from genens.data.cells import (
    BREAK,
    CURRENCIES,
    MISSING,
    TextColumn,
    is_no_number,
    is_number,
    split_unit,
    values_of,
)
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.table import (
    PART_CHARACTERS,
    NoRowsError,
    TextTable,
    batches,
    check_width,
    part_rows,
    tidy,
)
from genens.notes import Note

Rows = list[list[str]]

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt"})
_SIGNS = frozenset({*CURRENCIES, "%", "°C", "°F"})
_IMPORT_ID = '{"ImportId"'
_SURVEY_MARK = re.compile(rf"{re.escape(_IMPORT_ID)}|Open-Ended Response$")
NumberedRows = Iterator[tuple[int, list[str]]]

# Larger batches leave the processor's cache and wake the garbage collector.
_BATCH_ROWS = 100
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 200_000
_FEWEST_SAMPLE_ROWS = 10
_MOST_SUMS = 8


def _count_title_rows(rows: Rows) -> int:
    """Return how many of the non-empty, stripped ``rows`` stand above the table."""
    start = 0
    body = [row for row in rows if not row[0].startswith("#")] or rows
    # Ties go to the wider row, so that a title never outvotes a short table.
    width = max(Counter(map(len, body)).items(), key=lambda pair: pair[::-1])[0]
    used = sorted({position for row in body for position, cell in enumerate(row) if cell})
    while start < len(rows) - 1 and _is_caption(rows[start], width, used):
        start += 1
    # A longer line, such as "Exported, 3 May", is a title only if a proper header follows.
    for later in range(start, len(rows) - 1):
        row = rows[later]
        filled = [cell for cell in row if cell]
        if _is_padded_title(row, rows[later + 1 :], used):
            continue
        if len(row) >= min(width, used[-1] + 1) and 2 * len(filled) > len(used):
            wordy = not any(map(is_number, filled)) and not _recurs(row, rows[later + 1 :])
            return later if wordy else start
    return start


def _numbers_the_columns(rows: Rows) -> bool:
    """Recognise a header of 0, 1, 2, as pandas writes, or a longer one of 1, 2, 3 and so on."""
    numbers = [cell for cell in rows[0] if cell]
    return len(rows) > 1 and any(
        len(numbers) >= fewest
        and numbers == [str(first + at) for at in range(len(numbers))]
        and not _recurs(rows[0], rows[1:])
        for first, fewest in ((0, 3), (1, 6))
    )


def _has_header(path: Path, rows: Rows) -> bool:
    """Return whether the first of ``rows`` names the columns."""
    first = rows[0]
    below = [row for row in rows[1:] if row != first]
    numeric, wordy = [], []
    for cell, column in zip(first, zip_longest(*below, fillvalue=""), strict=False):
        known = [value for value in column if value not in MISSING]
        if cell in MISSING or not known:
            continue
        if 2 * sum(map(is_number, known)) > len(known):
            numeric.append(cell)
        else:
            wordy.append((cell, known))
    if not below:
        return not any(map(is_number, first))
    if not all(map(is_number, numeric)):
        return True
    if not numeric:
        return not _recurs(first, below)
    if not wordy or any(cell in known for cell, known in wordy):
        return False
    raise InputError(
        f"{path}: the first row holds numbers such as {numeric[0]!r}, and may be names or data. "
        f"Pass --header or --no-header."
    )


def _is_units_row(row: list[str], below: Rows) -> bool:
    """Recognise a second header: no number, and words above most columns of numbers."""
    if below and not "".join(row).strip("-=–—"):
        return True  # A ruled line, or a dash for each column without a unit.
    if len(below) < 2 or any(map(is_number, row)):
        return False
    above_numbers = [
        cell
        for cell, column in zip(row, zip_longest(*below, fillvalue=""), strict=False)
        if any(map(is_number, column)) and all(c in MISSING or is_number(c) for c in column)
    ]
    words = [cell for cell in above_numbers if cell not in MISSING and cell.strip("-–—.")]
    # One bare word is more likely a slip in the data than a unit.
    convincing = len(words) > 1 or any(word[0] in "([" or word in _SIGNS for word in words)
    n_marked = sum(cell not in MISSING for cell in above_numbers)
    return convincing and 2 * n_marked >= len(above_numbers) and not _recurs(row, below)


def _is_survey_header(row: list[str], below: Rows) -> bool:
    """Recognise questions, or the marks of Qualtrics and SurveyMonkey, above the answers."""
    if any(map(_SURVEY_MARK.match, row)) or (below and below[0][0].startswith(_IMPORT_ID)):
        return True
    foreign = []
    for cell, column in zip(row, zip_longest(*below, fillvalue=""), strict=False):
        counts = Counter(answer for answer in column if answer not in MISSING)
        if cell in MISSING or counts.total() < _FEWEST_SAMPLE_ROWS:
            continue
        are_figures = all(answer[0].isdigit() for answer in counts)
        if is_number(cell) or cell in counts or (are_figures and cell[0].isdigit()):
            return False
        if are_figures or min(counts.values()) > 1:
            foreign.append(cell)
    # One row may well have a rare answer or two, but not in every column.
    asks = any(cell.endswith("?") for cell in foreign)
    return len(foreign) >= (1 if asks else max(3, len(row) / 2))


def _are_sums(last: list[str], above: Iterator[list[str]]) -> bool:
    """Whether most numbers in a row are the sums or the means of those above, and one is a sum."""
    numeric = [at for at, cell in enumerate(last) if cell and not _is_total(cell)][:_MOST_SUMS]
    if not numeric:
        return len(last) > 1
    sums, counts = np.zeros((2, len(numeric), 2))
    for batch in batches(above, len(last), _BATCH_ROWS):
        values = np.array([_values(row, numeric) for row in batch])
        sums, counts = sums + np.nansum(values, 0), counts + np.isfinite(values).sum(0)
    own = _values(last, numeric)
    is_sum, is_mean = (
        np.isclose(own, one, rtol=0.01).any(1) for one in (sums, sums / counts.clip(1))
    )
    return bool(is_sum.any() and (is_sum | is_mean).mean() > 0.5)


def _values(row: list[str], columns: list[int]) -> list[tuple[float, float]]:
    """Return each cell under both decimal marks. A word is 1, as spreadsheets count those."""
    cells = (split_unit(row[at].strip() if at < len(row) else "")[0] for at in columns)
    return [values_of(one) if is_number(one) or is_no_number(one) else (1, 1) for one in cells]


def _is_total(cell: str) -> bool:
    return cell.strip().casefold().rstrip(":") in _TOTALS


def _is_caption(row: list[str], width: int, used: list[int]) -> bool:
    """Recognise a comment or one piece of text, perhaps padded with empty cells."""
    filled = [cell for cell in row if cell]
    if row[0].startswith("# ") and len(row) != width:
        return True
    if len(filled) > 1 or is_number(filled[0]):
        return False
    return len(row) == 1 < width or (len(used) > 2 and row.index(filled[0]) <= used[0])


def _is_padded_title(row: list[str], below: Rows, used: list[int]) -> bool:
    """Recognise a row that stops short of the full row of names that follows, above numbers."""
    names, *body = below
    if not body or any(row[used[-1] :]) or min(len(names), len(body[0])) <= used[-1]:
        return False
    is_header = all(names[at] not in MISSING and not is_number(names[at]) for at in used)
    return is_header and any(map(is_number, body[0])) and not _recurs(names, body)


def _recurs(first: list[str], below: Rows) -> bool:
    """Return whether most cells of ``first`` occur again in their own column, as data do."""
    others = [row for row in below if row != first]
    columns = zip(first, zip(*others, strict=False), strict=False)
    return 2 * sum(bool(cell) and cell in column for cell, column in columns) > len(first)


@dataclass(frozen=True)
class Grid:
    """The rows that ``read`` gives, whose numbers count a ``unit``, and the table among them.

    What is skipped goes to ``notes``. Unless it ``fills_rows``, a short row is an error.
    """

    path: Path
    read: Callable[[], NumberedRows]
    unit: str
    notes: list[Note]
    fills_rows: bool = True
    # The number and the width of each empty row that no part has taken yet.
    _empty: list[tuple[int, int]] = field(default_factory=list)

    def parts(
        self, header: bool | None, most_rows: int | None = None, used: Container[int] | None = None
    ) -> Iterator[TextTable]:
        """Yield the table, which is one part without ``most_rows``.

        Of the columns without a name, only the ``used`` are kept: by default, those with a cell.
        """
        sample = self._sample(rows := self._filled())
        headings, start = self._headings(sample, header)
        body = self._even_rows(chain(sample[start:], rows), headings)
        first, empty, unit = sample[max(start - 1, 0)][0], self._empty, self.unit
        n_rows = n_gaps = first_gap = 0
        for numbers, columns in self._packed(body, len(headings), most_rows):
            # A stray separator at the end of every line makes a column with no name and no cells.
            if used is None:
                used = {at for at, column in enumerate(columns) if not column.is_empty()}
            kept = [at for at, heading in enumerate(headings) if heading or at in used]
            # A line without a separator is no row, unless the table has just one column.
            least = min(2, len(kept))
            gaps = tuple(at for at, width in empty if first < at < numbers[-1] and width >= least)
            empty[:] = [gap for gap in empty if gap[0] > numbers[-1]]
            named, cells = [headings[at] for at in kept], [columns[at] for at in kept]
            yield TextTable(self.path, named, cells, np.array(numbers), unit, gaps, n_rows + n_gaps)
            first_gap = first_gap or (gaps[0] if gaps else 0)
            n_rows, n_gaps = n_rows + len(numbers), n_gaps + len(gaps)
        if not n_rows:
            raise NoRowsError(
                f"{self.path} has a header but no rows. If that is data, pass --no-header."
            )
        if n_gaps:
            self.notes.append(TableNote.EMPTY_ROWS_SKIPPED(n=n_gaps, place=f"{unit} {first_gap}"))

    def _filled(self) -> NumberedRows:
        for number, row in self.read():
            if any(map(str.strip, row)):
                yield number, row
            else:
                self._empty.append((number, len(row) or 1))

    def _sample(self, rows: NumberedRows) -> list[tuple[int, list[str]]]:
        sample, cells = [], 0
        for number, row in islice(rows, _SAMPLE_ROWS):
            check_width(f"{self.path}, {self.unit} {number}", len(row))
            sample.append((number, row))
            cells += len(row)
            if cells > _SAMPLE_CELLS and len(sample) >= _FEWEST_SAMPLE_ROWS:
                break
        if not sample:
            raise NoRowsError(f"{self.path} is empty.")
        return sample

    def _headings(
        self, sample: list[tuple[int, list[str]]], header: bool | None
    ) -> tuple[list[str], int]:
        """Return the headings, empty if there are none, and the position of the first data row."""
        rows = [[tidy(cell) for cell in row] for _, row in sample]
        start = _count_title_rows(rows)
        if start:
            titles = [" ".join(filter(None, row)) for row in rows[:start]]
            self.notes.append(TableNote.TITLE_SKIPPED(titles=listed(titles)))
        if not (self._detect_header(rows[start:]) if header is None else header):
            return [""] * len(rows[start]), start
        for at in range(start + 1, len(rows)):
            row, below = rows[at], rows[at + 1 :]
            is_header = _is_units_row(row, below) or _is_survey_header(row, below)
            if not (row[0].startswith(_IMPORT_ID) or (at == start + 1 and is_header)):
                return rows[start], at
            self.notes.append(TableNote.UNITS_SKIPPED(place=f"{self.unit.title()} {sample[at][0]}"))
        return rows[start], len(rows)

    def _detect_header(self, rows: list[list[str]]) -> bool:
        if _numbers_the_columns(rows):
            self.notes.append(TableNote.NUMBERED_HEADER())
            return True
        if not (header := _has_header(self.path, rows)):
            self.notes.append(TableNote.NO_HEADER())
        return header

    def _even_rows(self, rows: NumberedRows, headings: list[str]) -> NumberedRows:
        """Yield the data rows, each with one cell for every heading."""
        width = len(headings)
        needed = max((at + 1 for at, heading in enumerate(headings) if heading), default=width)
        # The first named column tells quickly that a row is no repeat of the header.
        key = next((at for at, heading in enumerate(headings) if heading), 0)
        skipped, n_short, first_short, last_short = [], 0, 0, (-1, 0)
        for number, row in rows:
            if len(row) != width:
                if row[0].startswith("# ") or (len(row) == 1 and row[0].startswith("#")):
                    skipped.append(number)
                    continue
                is_short = len(row) < needed
                if (is_short and not self.fills_rows) or any(map(str.strip, row[width:])):
                    raise self._uneven(number, len(row), needed)
                if is_short:
                    n_short, first_short = n_short + 1, first_short or number
                    last_short = number, len(row)
                row = (row[:width] + [""] * width)[:width]
            if row[key].strip() == headings[key] and [tidy(cell) for cell in row] == headings:
                skipped.append(number)
            else:
                yield number, row
        if n_short and last_short[0] == number:
            # A row that is cut off has no line break after it, and a footnote is one cell.
            is_ended = bool(self._empty) and self._empty[-1][0] > number
            if n_short == 1 or not is_ended or last_short[1] == 1 < needed - 1:
                raise self._uneven(*last_short, needed)
        if n_short:
            self.notes.append(TableNote.SHORT_ROWS(n=n_short, place=f"{self.unit} {first_short}"))
        if skipped:
            place = f"{self.unit} {skipped[0]}"
            self.notes.append(TableNote.COMMENTS_SKIPPED(n=len(skipped), place=place))

    def _packed(
        self, rows: NumberedRows, width: int, most_rows: int | None
    ) -> Iterator[tuple[list[int], list[TextColumn]]]:
        """Yield the numbers and the columns of each part, without a last row of totals."""
        size = most_rows and part_rows(most_rows, width)
        following = next(rows, None)
        first = following[0] if following else 0
        while following is not None:
            numbers, pieces, characters = list[int](), [list[str]() for _ in range(width)], 0
            for batch in batches(islice(chain([following], rows), size), width, _BATCH_ROWS):
                lines, cells = zip(*batch, strict=True)
                numbers += lines
                for own, column in zip(pieces, zip(*cells, strict=True), strict=True):
                    own.append(BREAK.join(column))
                    characters += len(own[-1])
                if size and characters > PART_CHARACTERS:
                    break
            # Each column's pieces are freed as soon as they are joined.
            columns = [TextColumn.of(pieces.pop()) for _ in range(width)][::-1]
            following = next(rows, None)
            if following is None and self._is_totals(columns, range(first, numbers[-1])):
                numbers.pop()
                columns = [column.without_last() for column in columns]
            if numbers:
                yield numbers, columns

    def _is_totals(self, columns: list[TextColumn], lines: range) -> bool:
        """Recognise a last row of sums over the ``lines``, after a word such as Total."""
        last = [column.last().strip() for column in columns]
        label, *rest = filter(None, last)
        if len(lines) < 2 or not _is_total(label):
            return False

        def above() -> Iterator[list[str]]:
            return (row for number, row in self.read() if number in lines)

        at, place = last.index(label), f"{self.unit.title()} {lines.stop}"
        if any(row[at:] and row[at].strip() == label for row in above()):
            return False
        found = all(is_number(split_unit(cell)[0]) for cell in rest) and _are_sums(last, above())
        wording = TableNote.TOTALS_SKIPPED if found else TableNote.TOTALS_KEPT
        self.notes.append(wording(place=place))
        return found

    def _uneven(self, number: int, found: int, expected: int) -> InputError:
        advice = (
            "If it is cut off or is no part of the table, complete it or delete it."
            if found < expected
            else "Put quotes around a cell that holds the separator, or pass --separator."
        )
        cells = "1 cell" if found == 1 else f"{found} cells"
        return InputError(
            f"{self.path}, {self.unit} {number}: the row has {cells}, but the table has "
            f"{expected}. {advice}"
        )

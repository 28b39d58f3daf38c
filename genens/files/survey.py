"""What a part of a file must know of the other parts, to be read as the whole file would be.

Most rules for a column turn on the first cell of some form, such as a number that shows the decimal
mark, or on a count. So a survey keeps the rows that hold such a first cell, the witnesses, and the
counts. Each part is then read behind the witnesses, by the ordinary rules.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from genens.data.cells import (
    CURRENCIES,
    DASHES,
    LARGEST_EXACT,
    MISSING,
    are_all_words,
    readings,
    shown_mark,
    without_unit,
)
from genens.files.cells import FRACTION, LEADING_ZERO, SAMPLE_CELLS, is_stored_number, shown_marks
from genens.files.column import BREAK, TextColumn
from genens.files.notation import Notation
from genens.files.table import TextTable, Totals
from genens.limits import CLASSES

# A target with more spellings holds no classes, and so many are enough to show that.
_MOST_SPELLINGS = 2 * CLASSES.most
_IN_PLAIN_NUMBERS = (re.compile(f"[^{BREAK}]"), re.compile("[.,]"), re.compile("[eE]"), FRACTION)


class Survey:
    """The witnesses and totals of a file, from its parts in order.

    ``notations`` and ``targets`` name columns by position. ``decimal`` is the user's mark.
    """

    def __init__(
        self, notations: Mapping[int, Notation], targets: Sequence[int], decimal: str | None
    ) -> None:
        self._notations = {at: own for at, own in notations.items() if own.kind != "text"}
        self._marks = decimal or ".,"
        self._totals = Totals(spellings={at: Counter() for at in targets})
        self._forms: dict[int, set[Hashable]] = defaultdict(set)
        self._words: dict[int, set[str]] = defaultdict(set)
        self._witnesses: TextTable | None = None
        self.n_rows = 0

    def add(self, part: TextTable) -> None:
        if (wanted := min(SAMPLE_CELLS - self.n_rows, len(part.lines))) > 0:
            found = shown_marks(part.take(range(wanted)))
            self._totals.shown_marks = found | self._totals.shown_marks
        rows = {0} if self._witnesses is None else set()
        for at, notation in self._notations.items():
            if not is_stored_number(part.columns[at]):
                rows.update(self._new_forms(at, part.columns[at], notation))
        for at, spellings in self._totals.spellings.items():
            rows.update(_new_spellings(part.columns[at], spellings))
        if rows:
            new = part.take(sorted(rows))
            self._witnesses = new if self._witnesses is None else self._witnesses.joined(new)
        self.n_rows += len(part.lines)

    def behind_witnesses(self, part: TextTable) -> TextTable:
        assert self._witnesses is not None
        return replace(self._witnesses.joined(part), totals=self._totals)

    def _new_forms(self, at: int, column: TextColumn, notation: Notation) -> Iterator[int]:
        """Count a column's cells, and yield the first row of each form that is new."""
        if column.holds_only_digits(".,"):
            cells = column.tolist()
        else:
            missing = MISSING.difference(notation.kept)
            cells = ["" if cell in missing else cell for cell in map(str.strip, column)]
            column = TextColumn.of(cells)
        self._totals.filled[at] += len(cells) - cells.count("")
        if (rows := _telling_rows(column)) is not None:
            counts = Counter(cells[row] for row in rows)
        else:
            counts = Counter(cells)
        for cell, count in counts.items():
            if not cell:
                continue
            number = without_unit(cell, notation.unit or "")
            values = readings(number, self._marks)
            form: Any = _form(cell, number, values)
            if not values and cell not in DASHES:
                self._totals.words[at] += count
                if not are_all_words(self._words[at]):
                    self._words[at].add(cell)
                    form = form, cell
            if form not in self._forms[at]:
                self._forms[at].add(form)
                yield cells.index(cell)


def _form(cell: str, number: str, values: dict[str, str]) -> Hashable:
    """Return all that the rules for a column ask about one of its cells."""
    sizes = {mark: abs(float(value)) for mark, value in values.items()}
    return (
        tuple((mark, size > 1, size >= LARGEST_EXACT) for mark, size in sizes.items()),
        len(set(values.values())),
        shown_mark([number]),
        frozenset(CURRENCIES + "%％.,eEiI").intersection(cell if values else ""),
        cell.endswith("%"),
        cell in DASHES,
        bool(FRACTION.search(cell)),
        bool(LEADING_ZERO.match(BREAK + cell + BREAK)),
    )


def _telling_rows(column: TextColumn) -> list[int] | None:
    """Find the witnesses among bare numbers without looking at each; None for other columns."""
    text = column.text
    if "," in text and "." in text:
        return None
    if (numbers := TextColumn(text.replace(",", ".")).floats()) is None:
        return None
    rows = {int((np.abs(numbers) > bound).argmax()) for bound in (1, LARGEST_EXACT - 1)}
    found = [pattern.search(text) for pattern in _IN_PLAIN_NUMBERS]
    found.append(LEADING_ZERO.search(BREAK + text + BREAK))
    rows.update(text.count(BREAK, 0, match.start()) for match in found if match)
    if "," in text or "." in text:
        rows.add(next((row for row, cell in enumerate(column) if shown_mark([cell])), 0))
    return sorted(rows)


def _new_spellings(column: TextColumn, spellings: Counter[str]) -> Iterator[int]:
    cells = column.tolist()
    for cell, count in Counter(cells).items():
        if cell not in spellings:
            if len(spellings) >= _MOST_SPELLINGS:
                continue
            yield cells.index(cell)
        spellings[cell] += count

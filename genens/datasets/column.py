"""A column of cells, held as one string."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np

# What stands between two cells. No cell holds it.
BREAK = "\0"
# What a cell counts for in the size of a table that is not text: the bytes of a float.
CELL_BYTES = 8

Row = TypeVar("Row")


@dataclass(frozen=True, eq=False)
class Column:
    """One or more cells. Joined, they take little memory and can be searched at once.

    With ``has_floats`` the file stored numbers as such, so their point is surely a decimal one.
    """

    text: str
    has_floats: bool = False

    @classmethod
    def of(cls, cells: Iterable[str], has_floats: bool = False) -> Self:
        return cls(BREAK.join(cells), has_floats)

    def tolist(self) -> list[str]:
        return self.text.split(BREAK)

    def head(self, count: int) -> list[str]:
        return self.text.split(BREAK, count)[:count]

    def last(self) -> str:
        return self.text[self.text.rfind(BREAK) + 1 :]

    def without_last(self) -> Self:
        return replace(self, text=self.text.rpartition(BREAK)[0])

    def is_empty(self) -> bool:
        return not self.text.strip(BREAK + " ")

    def __len__(self) -> int:
        return self.text.count(BREAK) + 1

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def __getitem__(self, rows: Any) -> Any:
        return self._array[rows]

    @cached_property
    def _array(self) -> np.ndarray:
        return np.array(self.tolist(), dtype=np.dtypes.StringDType())


def batches(rows: Iterator[Row], width: int) -> Iterator[list[Row]]:
    """Group rows, so that only a few cells at a time are Python strings."""
    size = min(max(1_000_000 // width, 20), 500)
    while batch := list(islice(rows, size)):
        yield batch

"""Encoded rows, and the cache through which agents share views of them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from numbers import Integral
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from genens.errors import InputError, nearest

T = TypeVar("T")
Rows = slice | np.ndarray

# Intermediate results of about this many numbers stay in the processor's cache.
CHUNK_ELEMENTS = 2**20
_MOST_NARROW = 1000


def chunks(n_rows: int, row_width: int, elements: int = CHUNK_ELEMENTS) -> list[slice]:
    """Split rows evenly so that each part has about ``elements`` numbers or fewer."""
    n_parts = max(1, -(-n_rows // max(1, elements // max(1, row_width))))
    size = max(1, -(-n_rows // n_parts))
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


class View(Protocol):
    """A fitted transform of a table's rows. One that ``is_costly`` is sliced, not redone."""

    def transform(self, table: "Table") -> Any: ...


class TableView(View, Protocol):
    """A view that gives another table."""

    def layout(self, layout: "Layout") -> "Layout": ...


@dataclass(frozen=True)
class Layout:
    """How a table's columns, numeric ones first, relate to the user's."""

    # The position in the input that each column comes from.
    sources: tuple[int, ...]
    categories: tuple[tuple[str, ...], ...]
    input_names: tuple[str, ...]
    n_inputs: int
    # The columns' names, where they are derived from the input's columns and not equal to them.
    own_names: tuple[str, ...] = ()
    # The last numeric columns that are on one scale already, which views keep.
    n_scaled: int = 0
    # The source and the name of each column of the table's other blocks.
    blocks: dict[str, list[tuple[int, str]]] = field(default_factory=dict, compare=False)
    # For each input that is an embedding, how many vectors its numeric columns hold in a row.
    embeddings: dict[int, int] = field(default_factory=dict, compare=False)

    @cached_property
    def levels(self) -> tuple[int, ...]:
        return tuple(map(len, self.categories))

    @property
    def n_numeric(self) -> int:
        return len(self.sources) - len(self.levels)

    @property
    def width(self) -> int:
        """The number of numeric columns and of categories together."""
        return self.n_numeric + sum(self.levels)

    @property
    def is_wide(self) -> bool:
        return self.width > _MOST_NARROW

    def name(self, column: int) -> str:
        if self.own_names:
            return self.own_names[column]
        source = self.sources[column]
        return self.input_names[source] if self.input_names else f"x{source}"

    def block_inputs(self, *blocks: str) -> frozenset[int]:
        """Return the inputs behind the named blocks, or behind all."""
        return frozenset(
            source for block in blocks or self.blocks for source, _ in self.blocks.get(block, ())
        )

    def level_names(self) -> list[str]:
        columns = enumerate(self.categories, start=self.n_numeric)
        return [f"{self.name(at)}={value}" for at, values in columns for value in values]

    def select(self, columns: tuple[int, ...]) -> "Layout":
        categorical = [at - self.n_numeric for at in columns if at >= self.n_numeric]
        return Layout(
            tuple(self.sources[at] for at in columns),
            tuple(self.categories[at] for at in categorical),
            self.input_names,
            self.n_inputs,
            self.own_names and tuple(self.own_names[at] for at in columns),
            sum(self.n_numeric - self.n_scaled <= at < self.n_numeric for at in columns),
        )

    def locate(self, selector: Any) -> tuple[int, ...]:
        """Return the columns that a user's names, positions, slice or mask stand for."""
        wanted = set(self.inputs(selector))
        return tuple(at for at, source in enumerate(self.sources) if source in wanted)

    def inputs(self, selector: Any) -> tuple[int, ...]:
        """Return the positions in the input that a selector stands for, in its own order."""
        if isinstance(selector, slice):
            selector = range(self.n_inputs)[selector]
        keys: list[Any] = [selector] if isinstance(selector, str | Integral) else list(selector)
        if keys and all(isinstance(key, bool | np.bool_) for key in keys):
            if len(keys) != self.n_inputs:
                raise InputError(f"A column mask needs {self.n_inputs} entries, not {len(keys)}.")
            keys = np.flatnonzero(keys).tolist()
        return tuple(self.input_position(one) for key in keys for one in self._matching(key))

    def _matching(self, key: Any) -> list[Any]:
        """Return the names that a pattern such as ``band*`` stands for, or else the key itself."""
        is_pattern = isinstance(key, str) and "*" in key and key not in self.input_names
        return [name for name in self.input_names if is_pattern and fnmatchcase(name, key)] or [key]

    def input_position(self, key: Any) -> int:
        if isinstance(key, Integral) and -self.n_inputs <= int(key) < self.n_inputs:
            return int(key) % self.n_inputs
        if isinstance(key, str) and key in self.input_names:
            return self.input_names.index(key)
        raise InputError(
            f"X has no column {key!r} among its {self.n_inputs}." + nearest(key, self.input_names)
        )


@dataclass(frozen=True, eq=False)
class Table:
    """Encoded rows: numbers (sparse, or NaN where missing) and categories (0 if missing).

    The other ``blocks``, of "dates" and "texts", reach an agent only through a ``Reading``.
    ``given`` holds the user's own frame or sparse matrix, if an agent reads that. ``wild`` marks
    the rows with a wild number, in a table that comes straight from a schema which knows of such.
    """

    numeric: Any
    codes: np.ndarray
    layout: Layout
    device: torch.device
    blocks: dict[str, np.ndarray] = field(default_factory=dict)
    given: Any = None
    wild: np.ndarray | None = None
    _cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.numeric)

    @property
    def n_columns(self) -> int:
        return len(self.layout.sources)

    def take(self, rows: Rows) -> "Table":
        if isinstance(rows, slice) and range(len(self))[rows] == range(len(self)):
            return self
        blocks = {name: block[rows] for name, block in self.blocks.items()}
        given = None if self.given is None else getattr(self.given, "iloc", self.given)[rows]
        part = Table(self.numeric[rows], self.codes[rows], self.layout, self.device, blocks, given)
        for view, seen in self._cache.items():
            if getattr(view, "is_costly", False):
                part._cache[view] = seen.take(rows) if isinstance(seen, Table) else seen[rows]
        return part

    def select(self, columns: tuple[int, ...]) -> "Table":
        """Return the table of these columns, given in rising order."""
        return self.shared(_select, columns)

    def shared(self, compute: Callable[..., T], *settings: Hashable) -> T:
        """Return ``compute(self, *settings)``, computed once for all who ask."""
        key = (compute, *settings)
        if key not in self._cache:
            self._cache[key] = compute(self, *settings)
        return self._cache[key]

    def view(self, view: View) -> Any:
        """Return the rows in a fitted view. Callers share the result, and must not change it."""
        if view not in self._cache:
            self._cache[view] = view.transform(self)
        return self._cache[view]

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device)


def _select(table: Table, columns: tuple[int, ...]) -> Table:
    layout = table.layout
    numeric = [at for at in columns if at < layout.n_numeric]
    categorical = [at - layout.n_numeric for at in columns if at >= layout.n_numeric]
    blocks = (table.numeric[:, numeric], table.codes[:, categorical])
    return Table(*blocks, layout.select(columns), table.device)

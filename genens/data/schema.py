"""The door: a user's array, DataFrame or sparse matrix becomes a ``Table``."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from genens.data import containers
from genens.data.columns import Column, Encoder, infer_column, reads_of
from genens.data.containers import as_rows, names_of
from genens.data.images import NEEDS_ENCODER, PARTS, names_images
from genens.data.notation import Notation, RawCells, ReadFrame, infer_notations, with_marks
from genens.data.readings import Reading, as_fitted, fit_reading
from genens.data.sources import Sources
from genens.data.table import Layout, Table, TableView
from genens.data.wild import UsualRange
from genens.errors import InputError
from genens.limits import CATEGORIES, COLUMNS, SPARSE_COLUMNS
from genens.notes import Note
from genens.stored import stored_dataclass

# Past this many sparse columns, as from hashing, parameters for the empty ones would fill memory.
_MANY_SPARSE_COLUMNS = 100_000
# A cell this many ranges beyond the bulk of its column is wild.
_WILD_RANGES = 10
# A shorter vector, such as a position, is no embedding: its numbers are plain columns.
_SHORTEST_EMBEDDING = 16


@stored_dataclass("schema")
class Schema:
    """The columns that a model was fitted on."""

    n_columns: int
    # Empty if the input had none.
    names: tuple[str, ...]
    # What each column of dense input holds. Empty for sparse input.
    columns: tuple[Column, ...]
    # The positions of the sparse columns that are used, or None for all.
    sparse_used: np.ndarray | None = None
    # For a model whose agents all read alike: what joins the text and dates to the other columns.
    view: TableView | None = None
    # Whether its tables also hold the columns as they were given.
    keeps_given: bool = False
    # The usual range of each numeric column, if it is kept, and whether wild cells are tamed.
    usual: UsualRange | None = None
    tames: bool = False
    # What fills the tables' block of votes, which the layout leaves out.
    sources: Sources | None = None

    @classmethod
    def fit(
        cls, X: Any, kinds: Sequence[Any] = (), has_votes: bool = False, image_encoder: Any = None
    ) -> "Schema":
        """Decide what each column holds. ``kinds`` lists settings of ``column_kinds``."""
        X = as_rows(X)
        if containers.holds_sparse_rows(X):
            if any(kinds):
                raise InputError("column_kinds needs dense columns; sparse ones are all numbers.")
            return cls._fit_sparse(X)
        COLUMNS.check(X.shape[1], "X", "If most cells are 0, pass a sparse matrix.")
        names = names_of(X)
        shown = names or tuple(f"x{at}" for at in range(X.shape[1]))
        declared = read_kinds(kinds, Layout((), (), shown, len(shown)))
        all_cells = [RawCells(name, one) for name, (_, one) in zip(shown, X.items(), strict=True)]
        if image_encoder is not None and "image" not in declared.values():
            found = {at: "image" for at, cells in enumerate(all_cells) if names_images(cells)}
            if "image" not in (declared := found | declared).values():
                raise InputError(
                    "image_encoder is given, but no column holds the paths of images. Name one in "
                    "column_kinds (--column NAME=image), or leave the encoder out."
                )
        if isinstance(X, ReadFrame):
            notations = X.notations
        else:
            reads = {shown[at]: reads_of(kind) for at, kind in declared.items()}
            notations = infer_notations(all_cells, reads)
        columns = [
            infer_column(cells, notations[cells.name], bool(names), declared.get(at), image_encoder)
            for at, cells in enumerate(all_cells)
        ]
        schema = cls(len(columns), names, tuple(columns))
        has_votes = has_votes or "vote" in declared.values()
        if not (schema.layout.sources or schema.layout.blocks or has_votes):
            reasons = "; ".join(f"{column.name!r} is {column.note}" for column in columns[:5])
            hint = f" {NEEDS_ENCODER}" * any(map(names_images, all_cells))
            raise InputError(f"X has no column to learn from: {reasons}.{hint}")
        CATEGORIES.check(sum(schema.layout.levels), "X", "Pass a sparse matrix of indicators.")
        return schema

    def using(self, inputs: frozenset[int]) -> "Schema":
        """Return the schema that reads the text and the dates of these inputs only."""
        columns = (
            one if at in inputs else one.unread or one for at, one in enumerate(self.columns)
        )
        return replace(self, columns=tuple(columns))

    def without(self, notes: Mapping[int, Note]) -> "Schema":
        """Return the schema that leaves out these inputs, each with its note."""
        columns = (
            Column(one.name, "ignore", notes[at], one.notation) if at in notes else one
            for at, one in enumerate(self.columns)
        )
        return replace(self, columns=tuple(columns))

    def knowing_range(self, table: Table, tames: bool) -> "tuple[Schema, Table]":
        """Return the schema that knows the usual range of its ``table``, and that table by it."""
        if self.is_sparse or not table.layout.n_numeric:
            return self, table
        knowing = replace(self, usual=UsualRange.fit(table.numeric, _WILD_RANGES), tames=tames)
        return knowing, knowing._with_wild_rows(table)

    def _with_wild_rows(self, table: Table) -> Table:
        if self.usual is None:
            return table
        wild = self.usual.is_wild(table.numeric).any(1) | self.is_blank(table)
        numeric = self.usual.tamed(table.numeric) if self.tames else table.numeric
        return replace(table, numeric=numeric, wild=wild)

    def flattened(self, table: Table, as_words: bool = False) -> "tuple[Schema, Table]":
        """Return the schema, and the ``table`` that it encoded, with no other blocks left."""
        if not self.layout.blocks:
            return self, table
        inputs, extra = frozenset(range(self.n_columns)), self.layout.block_inputs()
        view = fit_reading(table, Reading.of(inputs, extra, self.layout, as_words))
        return replace(self, view=view), table.view(view)

    @classmethod
    def _fit_sparse(cls, X: Any) -> "Schema":
        SPARSE_COLUMNS.check(X.shape[1], "X", "Leave out the empty columns, or hash into fewer.")
        used = None
        if X.shape[1] > _MANY_SPARSE_COLUMNS:
            block = containers.sparse_block(X)
            # A table needs a column, even if it holds no value at all.
            used = np.union1d(block.indices[block.data != 0], [0])
        return cls(X.shape[1], names_of(X), (), used)

    @property
    def is_sparse(self) -> bool:
        return not self.columns

    @cached_property
    def layout(self) -> Layout:
        """The layout of the tables that ``encode`` gives."""
        return self._own_layout if self.view is None else self.view.layout(self._own_layout)

    @cached_property
    def _own_layout(self) -> Layout:
        if self.is_sparse:
            used = range(self.n_columns) if self.sparse_used is None else self.sparse_used.tolist()
            return Layout(tuple(used), (), self.names, self.n_columns)
        numeric, categorical = (
            [at for at, column in enumerate(self.columns) if column.kind in kinds]
            for kinds in (("numeric", "vector", "image"), ("categorical",))
        )
        sources, own_names = [], []
        for at in (*numeric, *categorical):
            column = self.columns[at]
            sources += [at] * column.width
            parts = [f"{column.name}: {part + 1}" for part in range(column.width)]
            own_names += parts if column.kind in ("vector", "image") else [column.name]
        blocks: dict[str, list[tuple[int, str]]] = {}
        for at, encoder in self._encoders.items():
            names = encoder.names(self.columns[at].name)
            blocks.setdefault(encoder.block, []).extend((at, name) for name in names)
        return Layout(
            sources=tuple(sources),
            categories=tuple(self.columns[at].categories for at in categorical),
            input_names=tuple(column.name for column in self.columns),
            n_inputs=self.n_columns,
            own_names=tuple(own_names) if len(set(sources)) < len(sources) else (),
            blocks=blocks,
            embeddings={
                at: 1 if column.images is None else len(PARTS)
                for at, column in enumerate(self.columns)
                if column.width >= _SHORTEST_EMBEDDING
            },
        )

    @property
    def _encoders(self) -> dict[int, Encoder]:
        return {at: one.encoder for at, one in enumerate(self.columns) if one.encoder is not None}

    def encode(self, X: Any, device: torch.device, owner: str = "this model") -> Table:
        table = self._with_wild_rows(self._encoded(X := as_rows(X), device, owner))
        if self.keeps_given:
            table = replace(table, given=as_fitted(X, self.names))
        seen = table if self.view is None else table.view(self.view)
        given = table.given if seen.given is None else seen.given
        return replace(seen, given=given, wild=table.wild)

    def without_image(self, table: Table) -> np.ndarray:
        """Mark the rows that lack a readable image, in a table with all of its own columns."""
        inputs = [at for at, column in enumerate(self.columns) if column.images]
        if not inputs:
            return np.zeros(len(table), dtype=bool)
        return np.isnan(table.numeric[:, list(map(table.layout.sources.index, inputs))]).any(1)

    def is_blank(self, table: Table) -> np.ndarray:
        """Mark the rows whose image is missing, if there is nothing else to go by."""
        is_alone = len(set(table.layout.sources)) == 1 and not table.blocks
        return self.without_image(table) & is_alone

    def with_given(self, table: Table, X: Any) -> "tuple[Schema, Table]":
        """Return the schema, and the ``table`` that it made of ``X``, with the columns as given."""
        given = as_fitted(as_rows(X), self.names)
        return replace(self, keeps_given=True), replace(table, given=given)

    def _encoded(self, X: Any, device: torch.device, owner: str) -> Table:
        layout, positions = self._own_layout, self.positions(X, owner)
        if self.is_sparse:
            if not sparse.issparse(X):
                block = containers.sparse_block(X.iloc[:, list(positions.values())])
            else:
                block = containers.sparse_block(X)
                block = block if self.sparse_used is None else block[:, self.sparse_used]
            return Table(block, np.empty((X.shape[0], 0), dtype=np.int64), layout, device)
        if sparse.issparse(X):
            raise InputError("This model was fitted on dense rows, not sparse: pass X.toarray().")
        numeric = np.empty((len(X), layout.n_numeric), order="F")
        codes = np.empty((len(X), len(layout.levels)), dtype=np.int64, order="F")
        cells = {
            at: RawCells(self.columns[at].name, X.iloc[:, own]) for at, own in positions.items()
        }
        notations = self.notations_of(cells)
        at = 0
        for source in dict.fromkeys(layout.sources):
            column, own = replace(self.columns[source], notation=notations[source]), cells[source]
            if at < layout.n_numeric:
                numeric[:, at : at + column.width] = column.numbers(own).reshape(len(X), -1)
            else:
                codes[:, at - layout.n_numeric] = column.codes(own)
            at += column.width
        parts: dict[str, list[np.ndarray]] = {block: [] for block in layout.blocks}
        for source, encoder in self._encoders.items():
            parts[encoder.block].append(self.columns[source].block(cells[source]))
        blocks = {block: np.hstack(own) for block, own in parts.items()}
        if self.sources is not None:
            blocks["votes"] = self.sources.encode(cells, self.columns, len(X))
        return Table(numeric, codes, layout, device, blocks)

    def notations_of(self, cells: Mapping[int, RawCells]) -> dict[int, Notation]:
        """Return how to read each of these inputs, given the decimal marks that they show."""
        known = {at: self.columns[at].notation for at in cells}
        return with_marks(known, {at: known[at].shown_mark(cells[at]) for at in cells})

    def positions(self, X: Any, owner: str = "this model") -> dict[int, int]:
        """Return where each input that the model reads is in ``X``."""
        names, sources = names_of(X), dict.fromkeys([*self._own_layout.sources, *self._encoders])
        if self.sources is not None:
            has = {name.strip().casefold() for name in names}
            votes = (
                at
                for at in self.sources.columns
                if not self.names or not names or self.names[at].strip().casefold() in has
            )
            sources |= dict.fromkeys([*self.sources.needed_inputs, *votes])
            sources = sources or dict.fromkeys(self.sources.columns)  # It has nothing else.
        if self.names and names:
            found = containers.find_columns([self.names[source] for source in sources], names)
            return dict(zip(sources, found, strict=True))
        if X.shape[1] != self.n_columns:
            raise InputError(
                f"X has {X.shape[1]} features, but {owner} is expecting {self.n_columns} "
                "features as input."
            )
        if names and X.columns.isin(range(self.n_columns)).all():
            raise InputError(
                "The columns of X are numbered out of order, and the model knows them by position. "
                "Pass X.sort_index(axis=1), or X.to_numpy() if this order is right."
            )
        return {source: source for source in sources}

    def decode(self, table: Table) -> Any:
        """Return the used columns: a DataFrame, or an array where the input was one of numbers."""
        layout = self.layout
        if not self.names and not layout.own_names and layout.n_numeric == self.n_columns:
            return table.numeric
        cells: list[Any] = list(table.numeric.T)
        for codes, categories in zip(table.codes.T, layout.categories, strict=True):
            cells.append(pd.Categorical.from_codes(codes - 1, list(categories)))
        if layout.own_names:
            return pd.DataFrame(dict(enumerate(cells))).set_axis(layout.own_names, axis=1)
        frame = pd.DataFrame(dict(zip(layout.sources, cells, strict=True))).sort_index(axis=1)
        if self.names:
            return frame.rename(columns=dict(enumerate(layout.input_names)))
        return frame.reindex(columns=range(self.n_columns))

    def describe(self) -> pd.DataFrame:
        """Return what was done with each column."""
        rows = [(column.name, column.kind, str(column.note)) for column in self.columns]
        return pd.DataFrame(rows, columns=["column", "kind", "note"]).set_index("column")


@stored_dataclass("origin", eq=True)
class Origin:
    """A model's ``origin_``: what ``fit_table`` knew of the table, for reading later ones.

    Most are the options of those names. How each feature is written is in the model's own columns.
    """

    unlabeled_marker: str = "auto"
    # The names of the columns, if they became a sparse matrix, which has none.
    sparse_columns: tuple[str, ...] | None = None
    group: str | None = None
    keep_case: bool = False
    # The other options for reading the file that were given, such as its `encoding`.
    reading: dict[str, Any] = field(default_factory=dict)
    # How the target was written, if it is a number.
    target: Notation | None = None
    id: str | None = None


def read_kinds(settings: Sequence[Any], layout: Layout) -> dict[int, Any]:
    """Return the kinds that some ``column_kinds`` give, by position in the input."""
    kinds: dict[int, Any] = {}
    for setting in (one for one in settings if one is not None):
        if not isinstance(setting, Mapping):
            raise InputError(
                f"column_kinds must be a dict such as {{'zip': 'categorical'}}, not {setting!r}."
            )
        for key, kind in setting.items():
            at = layout.input_position(str(key) if str(key) in layout.input_names else key)
            if kinds.setdefault(at, kind) != kind:
                raise InputError(f"column_kinds makes {key!r} both {kinds[at]!r} and {kind!r}.")
    return kinds


def named_inputs(settings: Sequence[Any], layout: Layout) -> frozenset[int]:
    """Return the text and dates that an agent of the user's reads: those that are named.

    If a table has nothing else, it reads them unasked.
    """
    if not layout.sources:
        return layout.block_inputs()
    return layout.block_inputs().intersection(read_kinds(settings, layout))

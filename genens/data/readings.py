"""What an agent reads of a table: its text and dates as well, or the columns as they were given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.frozen import FrozenEstimator

from genens.data.containers import find_columns, names_of
from genens.data.embeddings import Directions, Sentences
from genens.data.images import PARTS
from genens.data.pretrained import PretrainedEncoder
from genens.data.table import Layout, Table
from genens.data.text import Diffused, Emphasised, WordComponents, Words, WordsByColumn
from genens.errors import InputError
from genens.stored import stored_dataclass

_GRAPH_COMPONENTS = 150
_TOPIC_EMPHASIS, _VECTOR_EMPHASIS = 1.0, 0.5


@dataclass(frozen=True)
class Reading:
    """A choice of views, not yet fitted. Each gives an agent a table of its own."""

    # The user's columns to read, by position; None reads all.
    inputs: frozenset[int] | None = None
    # Those among them whose text or dates to read.
    extra: frozenset[int] | None = None
    # Read the numbers, categories and dates among them.
    columns: bool = False
    # Read the text as sparse words. This goes with nothing else.
    words: bool = False
    # Read the text as the leading components of its words.
    topics: bool = False
    # Read the text as the sentence vectors of this model.
    encoder: str | PretrainedEncoder | None = None
    # Add to the topics and the vectors those of each row's neighbours.
    neighbours: bool = False
    # The number of components that each of these has.
    size: int = 50
    # Read each column of text apart.
    by_column: bool = False
    # Read these inputs as `EmbeddingView` does.
    embeddings: frozenset[int] = frozenset()
    part: str | None = None
    emphasis: float = 0.0

    @classmethod
    def of(
        cls, inputs: frozenset[int], extra: frozenset[int], layout: Layout, as_words: bool
    ) -> "Reading":
        """Return the reading for an agent of the user's. Text alone may come ``as_words``."""
        texts = extra & layout.block_inputs("texts")
        columns = bool(inputs.intersection(layout.sources) or extra - texts)
        if as_words and not columns:
            return cls(inputs, extra, words=True)
        return cls(inputs, extra, columns, topics=bool(texts))

    @property
    def name(self) -> str:
        used = {"columns": self.columns, "words": self.words, "topics": self.topics}
        used |= {"vectors": bool(self.encoder), self.part or "embedding": bool(self.embeddings)}
        used |= {"neighbours": self.neighbours}
        return " + ".join(name for name, on in used.items() if on) + " by column" * self.by_column


def fit_reading(table: Table, reading: Reading) -> "Words | WordsByColumn | Joined":
    """Return the view that gives an agent its table."""
    layout = table.layout
    texts, dates = (
        _among([source for source, _ in layout.blocks.get(block, ())], reading.extra)
        for block in ("texts", "dates")
    )
    if reading.words and reading.by_column:
        return WordsByColumn(tuple(table.shared(Words.fit, (at,)) for at in texts))
    if reading.words:
        return table.shared(Words.fit, texts)
    parts: dict[str, Emphasised | Diffused] = {}
    sources: dict[str, int] = {}
    for name, source, base, power in _bases(table, reading, texts):
        parts[name] = table.shared(Emphasised.fit, base, reading.size, power)
        if reading.neighbours:
            plain = table.shared(Emphasised.fit, base, _GRAPH_COMPONENTS, 0.0)
            parts[f"neighbours' {name}"] = table.shared(Diffused.fit, plain, reading.size)
        sources = {name: sources.get(name, source) for name in parts}
    if not reading.columns:
        return Joined((), (), texts, parts, sources)
    return Joined(_among(layout.sources, reading.inputs), dates, texts, parts, sources)


def _bases(
    table: Table, reading: Reading, texts: tuple[int, ...]
) -> Iterator[tuple[str, int, Any, float]]:
    """Yield what to take components of: its name, its input, its view, and its emphasis."""
    layout = table.layout
    for group in filter(None, [(at,) for at in texts] if reading.by_column else [texts]):
        source, column = layout.blocks["texts"][group[0]]
        whose = f"{column}: " if reading.by_column else ""
        if reading.topics:
            yield f"{whose}topic", source, table.shared(WordComponents.fit, group), _TOPIC_EMPHASIS
        if reading.encoder is not None:
            sentences = table.shared(Sentences.fit, reading.encoder, group)
            yield f"{whose}vector", source, sentences, _VECTOR_EMPHASIS
    for source in sorted(reading.embeddings):
        start, n_parts = layout.sources.index(source), layout.embeddings[source]
        width = layout.sources.count(source)
        if reading.part is not None and n_parts > 1:
            width, n_parts = width // n_parts, 1
            start += PARTS.index(reading.part) * width
        directions = table.shared(Directions.fit, start, start + width, n_parts)
        yield f"{layout.input_names[source]}: axis", source, directions, reading.emphasis


def _among(sources: Sequence[int], inputs: frozenset[int] | None) -> tuple[int, ...]:
    return tuple(at for at, source in enumerate(sources) if inputs is None or source in inputs)


@stored_dataclass("joined-view")
class Joined:
    """A dense table of plain ``columns``, features of ``dates``, and ``parts`` made of components.

    A part comes from its input in ``sources``, or else from the ``texts``.
    """

    columns: tuple[int, ...]
    dates: tuple[int, ...]
    texts: tuple[int, ...]
    parts: dict[str, Emphasised | Diffused]
    sources: dict[str, int] = field(default_factory=dict)

    def layout(self, layout: Layout) -> Layout:
        plain = layout.select(self.columns)
        described = [(source, plain.name(at)) for at, source in enumerate(plain.sources)]
        derived = [layout.blocks["dates"][at] for at in self.dates]
        for name, part in self.parts.items():
            source = (
                self.sources[name] if self.sources else layout.blocks["texts"][self.texts[0]][0]
            )
            derived += [(source, f"{name} {at + 1}") for at in range(part.size)]
        described[plain.n_numeric : plain.n_numeric] = derived
        sources, names = zip(*described, strict=True)
        n_scaled = len(derived) - len(self.dates)
        return replace(plain, sources=sources, own_names=names, n_scaled=n_scaled)

    def transform(self, table: Table) -> Table:
        plain = table.select(self.columns)
        blocks = [plain.numeric]
        if self.dates:
            blocks.append(table.blocks["dates"][:, list(self.dates)])
        blocks += [table.view(part).cpu().numpy() for part in self.parts.values()]
        return Table(np.hstack(blocks), plain.codes, self.layout(table.layout), table.device)


def holds(estimator: Any, kinds: Any) -> bool:
    """Whether an estimator, or one at any depth inside it, is of these classes."""
    return any(isinstance(part, kinds) for part in (estimator, *estimator.get_params().values()))


def reads_given(estimator: Any) -> bool:
    """Whether it refers to the user's columns, so that encoded ones would mislead it."""
    from sklearn.compose import ColumnTransformer  # Slow to import, and only fits ask.

    return holds(estimator, ColumnTransformer | FrozenEstimator)


def as_fitted(X: Any, names: tuple[str, ...]) -> Any:
    """Return a frame's columns in the order of the fit, and under its ``names``."""
    if sparse.issparse(X):
        return sparse.csr_matrix(X)
    if not names:
        return X
    if names_of(X):
        return X.iloc[:, find_columns(list(names), names_of(X))].set_axis(names, axis=1)
    return X.infer_objects().set_axis(names, axis=1)


@stored_dataclass("given-columns", eq=True)
class GivenColumns:
    """The view whose table has these of the given columns, in this order. None keeps all."""

    positions: tuple[int, ...] | None = None

    def layout(self, layout: Layout) -> Layout:
        return layout

    def transform(self, table: Table) -> Table:
        given = table.given
        if given is None:
            raise InputError(
                "An agent with a ColumnTransformer or a FrozenEstimator needs your columns as they "
                "are, so it cannot work on a random subspace. Use Bagging."
            )
        if self.positions is None:
            return replace(table)
        if sparse.issparse(given):
            return replace(table, given=given[:, list(self.positions)])
        chosen = given.iloc[:, list(self.positions)]
        if not names_of(given):
            chosen = chosen.set_axis(pd.RangeIndex(chosen.shape[1]), axis=1)
        return replace(table, given=chosen)


def given_input(table: Table) -> Any:
    """Return the given columns; those of one type and without names go back to being an array."""
    X = table.given
    is_array = not sparse.issparse(X) and not names_of(X) and X.dtypes.nunique() == 1
    return X.to_numpy() if is_array else X

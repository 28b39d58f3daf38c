"""Views of text as sparse words, and the components of those or of any embedding."""

import unicodedata
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from torch import Tensor
from torch.nn import functional

from genens.data.hashes import Lookup
from genens.data.neighbours import Neighbours
from genens.data.problem import draw_rows
from genens.data.sparse_views import Latent
from genens.data.table import Layout, Table, View, chunks
from genens.limits import FEWEST_SHOWN
from genens.stored import stored_dataclass

_VOCABULARY_ROWS = 20_000
_MOST_TERMS = 20_000
# All runs of five letters can be hashed in seconds, and rare ones would spell out their cell.
_FEWEST_WITH_GRAM = FEWEST_SHOWN
_ROWS_AT_ONCE = 2_000
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_PUNCTUATION = (
    r"!-&(-/:-@\[-`{-¿" + "\u060c\u061f\u0964\u2010-\u2bff\u3000-\u303f\U0001f000-\U0001faff"
)
# A word, or else one character. \w would break words at the vowel signs of Indic scripts.
TOKEN = rf"[^\s{_UNSPACED}{_PUNCTUATION}]+|\S"
_WORD_COMPONENTS = 150
_MOST_NODES = 4000
_NEIGHBOURS = 20
_DECAY = 1.0
# The share of a node's position that comes from its neighbours.
_REACH = 0.75
_DIFFUSION_STEPS = 5


def documents(table: Table, columns: tuple[int, ...]) -> list[str]:
    """Return each row's cells in these columns of the block of texts, as one text."""
    return [". ".join(filter(None, cells)) for cells in table.blocks["texts"][:, list(columns)]]


@stored_dataclass("words-view")
class Words:
    """Sublinear tf-idf of words and their pairs, beside that of 3 to 5 letters within words.

    In a script without spaces each character counts as a word. ``rarity`` covers the ``words``,
    then the ``grams``. A saved model has the hashes of both.
    """

    columns: tuple[int, ...]
    token_pattern: str
    words: tuple[str, ...]
    grams: tuple[str, ...]
    rarity: np.ndarray

    is_costly: ClassVar[bool] = True

    @classmethod
    def fit(cls, table: Table, columns: tuple[int, ...]) -> "Words":
        rows = draw_rows(np.arange(len(table)), _VOCABULARY_ROWS, np.random.default_rng(0))
        texts = _folded(documents(table.take(rows), columns))
        terms, rarities = [], []
        for count, fewest in ((_count_words, 2), (_count_grams, _FEWEST_WITH_GRAM)):
            counts, names = count(texts, TOKEN, None)
            rows_with = np.bincount(counts.indices, minlength=len(names))
            # A term in one row only links no two rows, but a view needs a column.
            size = np.clip((rows_with >= fewest).sum(), 1, _MOST_TERMS)
            kept = np.sort(np.argsort(-rows_with, kind="stable")[:size])
            terms.append(tuple(names[kept].tolist()))
            rarities.append(1 + np.log((1 + len(texts)) / (1 + rows_with[kept])))
        return cls(columns, TOKEN, terms[0], terms[1], np.concatenate(rarities))

    @cached_property
    def _vocabularies(self) -> list[Lookup]:
        return [Lookup.of(self.words), Lookup.of(self.grams)]

    def layout(self, layout: Layout) -> Layout:
        source, size = layout.blocks["texts"][self.columns[0]][0], len(self.rarity)
        names = self.words + self.grams
        return Layout((source,) * size, (), layout.input_names, layout.n_inputs, names, size)

    def transform(self, table: Table) -> Table:
        texts = documents(table, self.columns)
        parts = [
            self._weights(_folded(texts[rows])) for rows in chunks(len(texts), 1, _ROWS_AT_ONCE)
        ]
        matrix = sparse.csr_array(sparse.vstack(parts, format="csr"))
        return Table(matrix, table.codes[:, :0], self.layout(table.layout), table.device)

    def _weights(self, texts: list[str]) -> Any:
        blocks, rarities = [], np.split(self.rarity, [len(self.words)])
        counters = (_count_words, _count_grams)
        for count, vocabulary, rarity in zip(counters, self._vocabularies, rarities, strict=True):
            block = count(texts, self.token_pattern, vocabulary)[0].astype(np.float64)
            block.data = (1 + np.log(block.data)) * rarity[block.indices]
            blocks.append(normalize(block, copy=False))
        return normalize(sparse.hstack(blocks, format="csr"), copy=False).sorted_indices()


@stored_dataclass("words-by-column-view")
class WordsByColumn:
    """The words of several columns side by side, so that a word counts by where it stands."""

    parts: tuple[Words, ...]

    is_costly: ClassVar[bool] = True

    def layout(self, layout: Layout) -> Layout:
        own = [part.layout(layout) for part in self.parts]
        sources = tuple(source for one in own for source in one.sources)
        names = [f"{layout.input_names[one.sources[0]]}: {w}" for one in own for w in one.own_names]
        return replace(own[0], sources=sources, own_names=tuple(names), n_scaled=len(sources))

    def transform(self, table: Table) -> Table:
        joined = sparse.hstack([table.view(part).numeric for part in self.parts], format="csr")
        matrix = sparse.csr_array(normalize(joined, copy=False))
        return Table(matrix, table.codes[:, :0], self.layout(table.layout), table.device)


def _folded(texts: list[str]) -> list[str]:
    # scikit-learn refuses texts that hold no term at all, so an empty one gets a stand-in.
    return [unicodedata.normalize("NFKC", text).casefold().strip() or "…" for text in texts]


def _count_words(texts: list[str], token: str, vocabulary: Any) -> tuple[Any, Any]:
    return _count(CountVectorizer(token_pattern=token, ngram_range=(1, 2)), texts, vocabulary)


def _count_grams(texts: list[str], token: str, vocabulary: Any) -> tuple[Any, Any]:
    """Split each distinct word once, which is several times as fast as splitting every text."""
    tokens = CountVectorizer(token_pattern=token)
    counter = CountVectorizer(analyzer="char_wb", ngram_range=(3, 5))
    words = tokens.fit_transform(texts)
    grams, names = _count(counter, tokens.get_feature_names_out(), vocabulary)
    return words @ grams, names


def _count(counter: CountVectorizer, texts: Any, vocabulary: Lookup | None) -> tuple[Any, Any]:
    """Return the counts of the terms of a ``vocabulary``; without one, of all, and their names."""
    if vocabulary is None:
        return counter.fit_transform(texts), counter.get_feature_names_out()
    terms = list(map(counter.build_analyzer(), texts))
    numbers = np.fromiter(map(cache(vocabulary.__getitem__), chain.from_iterable(terms)), np.int32)
    rows, known = np.repeat(np.arange(len(texts)), list(map(len, terms))), numbers > 0
    cells = np.ones(known.sum(), dtype=np.int64), (rows[known], numbers[known] - 1)
    return sparse.csr_matrix(cells, (len(texts), len(vocabulary))), None


@stored_dataclass("word-components-view")
class WordComponents:
    """The truncated SVD of the words."""

    words: Words
    latent: Latent

    @classmethod
    def fit(cls, table: Table, texts: tuple[int, ...]) -> "WordComponents":
        words = table.shared(Words.fit, texts)
        return cls(words, table.view(words).shared(Latent.fit, _WORD_COMPONENTS))

    def transform(self, table: Table) -> Tensor:
        return table.view(self.words).view(self.latent)


@stored_dataclass("emphasised-view")
class Emphasised:
    """Principal components, each stretched by a power of its spread, in rows of one length.

    Classes tend to follow the broadest directions of a text, and few labels cannot find the others.
    """

    base: View
    mean: Tensor
    axes: Tensor

    @classmethod
    def fit(cls, table: Table, base: Any, size: int, power: float) -> "Emphasised":
        mean, variances, axes = table.shared(_spectrum, base)
        floor = 0 if power >= 0 else 1e-6 * float(variances[-1]) + 1e-30
        stretched = axes * variances.clamp_min(floor) ** (power / 2)
        return cls(base, mean, stretched.flip(1)[:, :size].clone())

    @property
    def size(self) -> int:
        return self.axes.shape[1]

    def transform(self, table: Table) -> Tensor:
        return _of_unit_variance((table.view(self.base) - self.mean) @ self.axes)


def _spectrum(table: Table, base: View) -> tuple[Tensor, Tensor, Tensor]:
    x = table.view(base).double()
    centred = x - x.mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(x))
    return x.mean(0), variances, axes


@stored_dataclass("diffused-view")
class Diffused:
    """The mean position of a row's neighbours, after each has drifted toward its own.

    Texts on one subject draw together, even if they share no word.
    """

    neighbours: Neighbours
    positions: Tensor

    is_costly: ClassVar[bool] = True

    @classmethod
    def fit(cls, table: Table, base: View, size: int) -> "Diffused":
        rng = np.random.default_rng(0)
        x = table.view(base)[draw_rows(np.arange(len(table)), _MOST_NODES, rng)]
        neighbours = replace(Neighbours.among(base, x, _NEIGHBOURS, rng), decay=_DECAY)
        edges, positions = neighbours.nearest(x).as_undirected_graph(), x
        for _ in range(_DIFFUSION_STEPS):
            positions = x.lerp(edges.times(positions), _REACH)
        positions = positions - positions.mean(0)
        axes = torch.linalg.eigh(positions.T @ positions)[1].flip(1)[:, :size]
        return cls(neighbours, positions @ axes)

    @property
    def size(self) -> int:
        return self.positions.shape[1]

    def transform(self, table: Table) -> Tensor:
        return _of_unit_variance(table.view(self.neighbours).times(self.positions))


def _of_unit_variance(x: Tensor) -> Tensor:
    """Give rows the length that standardized columns would."""
    return functional.normalize(x, dim=1) * x.shape[1] ** 0.5

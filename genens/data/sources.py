"""Sources of votes: columns of answers, rules, and the descriptions of classes.

They fill a table's block "votes", ``(rows, sources)``: 0 is no opinion, and classes count from 1.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from genens.data.cells import ERROR_VALUES, MISSING, loosely, spelt
from genens.data.columns import Column
from genens.data.embeddings import encode, text_encoder
from genens.data.notation import RawCells
from genens.data.pretrained import PretrainedEncoder, pinned
from genens.errors import InputError, check_number
from genens.limits import CLASSES, TEXT_LENGTH
from genens.stored import stored, stored_dataclass

_NO_OPINION = {"abstain", "abstained", "unsure", "not sure", "skip", "skipped", "don't know"}
_NO_OPINION |= {word.casefold() for word in MISSING} | ERROR_VALUES
# An answer that nobody declared is a class if it leads on so many rows, or on this share of them.
_FEWEST_WINS, _LEAST_SHARE = 3, 0.02
# A description moves toward its texts for so many steps, and keeps this share of itself.
_STEPS, _ANCHORED, _SHARPNESS = 10, 0.3, 3.0
# So many texts place the descriptions, each blended with so many of its nearest.
_MOST_TEXTS, _NEIGHBOURS = 4000, 10


def answer_key(answer: Any) -> str:
    """Return what all spellings of one answer share. Models add full stops and quotes."""
    text = " ".join(spelt(answer).split())
    return loosely(text.strip("\"'*“”").rstrip(".\"'*“”")) or "*" * text.count("*")


@stored("Rule")
@dataclass(frozen=True, repr=False)
class Rule:
    """A vote for ``label`` on the rows whose ``column`` meets every condition that is given.

    Parameters
    ----------
    column : str or int
        The name or the position of a column of ``X``.
    label : value
        The class that it votes for. On other rows, and on empty cells, it has no opinion.
    contains : str, list of str or None
        The cell holds this text, or one of these, in any case. It is no pattern.
    equals : value, list or None
        The cell is this value, or one of these, in any case. A number may be written as in a cell.
    above, below : float or None
        The cell is a larger, or a smaller, number.
    """

    column: str | int
    _: KW_ONLY
    label: Any
    contains: Any = None
    equals: Any = None
    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.label, str | Real | np.bool_) or not spelt(self.label):
            raise InputError(f"A rule's label must be a class, not {self.label!r}.")
        if not self._conditions:
            raise InputError(f"The rule on {self.column!r} needs contains, equals, above or below.")
        for name, value in self._conditions.items():
            if name in ("above", "below"):
                check_number(name, value, low=-np.inf)
                continue
            if isinstance(value, list):
                object.__setattr__(self, name, tuple(value))  # Rules are hashed.
            wanted, values = str if name == "contains" else str | Real, _listed(value)
            if not values or not all(isinstance(one, wanted) and spelt(one) for one in values):
                raise InputError(
                    f"{name} takes a word that is not empty, or a list, not {value!r}."
                )
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise InputError(f"No number is above {self.above} and below {self.below}.")

    @property
    def _conditions(self) -> dict[str, Any]:
        names = ("contains", "equals", "above", "below")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def name(self) -> str:
        tests = " and ".join(f"{name} {value!r}" for name, value in self._conditions.items())
        return f"{self.column} {tests}: {self.label}"

    def __repr__(self) -> str:
        settings = {**self._conditions, "label": self.label}.items()
        return f"Rule({self.column!r}, {', '.join(f'{key}={own!r}' for key, own in settings)})"

    def fires(self, cells: RawCells, column: Column) -> np.ndarray:
        position, spellings = cells.distinct
        fires = np.ones(len(position), dtype=bool)
        if self.contains is not None:
            # Blanks around a word count, so that " cat " need not find "category".
            words = [spelt(f"|{word}|")[1:-1].casefold() for word in _listed(self.contains)]
            texts = (f" {text.casefold()} " for text in spellings)
            fires &= np.array([any(word in text for word in words) for text in texts])[position]
        if self.equals is not None:
            if column.kind == "numeric":
                fires &= np.isin(column.numbers(cells), column.numbers_in(_listed(self.equals)))
            else:
                keys = set(map(loosely, _listed(self.equals)))
                fires &= np.array([loosely(text) in keys for text in spellings])[position]
        if self.above is not None or self.below is not None:
            if not column.notation.numbers:
                raise InputError(
                    f"{self!r} compares numbers, but {column.name!r} is read as {column.kind}. "
                    "If it holds numbers, say so in column_kinds (--column NAME=numeric)."
                )
            numbers = column.numbers(cells)
            fires &= self.above is None or numbers > self.above
            fires &= self.below is None or numbers < self.below
        return fires


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


@stored_dataclass("descriptions")
class Descriptions:
    """A source that names the class whose ``directions`` is nearest to the text of ``inputs``."""

    encoder: PretrainedEncoder
    inputs: tuple[int, ...]
    centre: np.ndarray
    directions: np.ndarray

    @classmethod
    def fit(
        cls, encoder: Any, described: list[str], cells: Mapping[int, RawCells]
    ) -> "Descriptions":
        """Start at each description, and move toward the texts that it attracts.

        A name is far from any sentence, so both are measured from their own centre. The broadest
        directions are damped, since they are more often of style than of topic.
        """
        encoder, texts = text_encoder(encoder), [one for one in _texts(cells.values()) if one]
        vectors = encode(encoder, "cpu", texts[:: 1 + len(texts) // _MOST_TEXTS])
        own, centre = encode(encoder, "cpu", described), vectors.mean(0)
        variances, axes = np.linalg.eigh((vectors - centre).T @ (vectors - centre))
        damping = axes * (variances + variances.mean() / 2 + 1e-6) ** -0.25
        points = _with_neighbours(_unit((vectors - centre) @ damping))
        directions = anchors = _unit((own - own.mean(0)) @ damping)
        for _ in range(_STEPS):
            scores = points @ directions.T
            pull = softmax(_SHARPNESS * scores / scores.std(0).clip(1e-9), axis=1)
            directions = _unit(_ANCHORED * anchors + (1 - _ANCHORED) * _unit(pull.T @ points))
        spreads = (points @ directions.T).std(0).clip(1e-9)
        return cls(encoder, tuple(cells), centre, directions / spreads[:, None] @ damping.T)

    def votes(self, cells: Mapping[int, RawCells]) -> np.ndarray:
        texts = _texts(cells[at] for at in self.inputs)
        vectors = encode(pinned(self.encoder, "text"), "cpu", texts)
        scores = (vectors - self.centre) @ self.directions.T
        return np.where(list(map(bool, texts)), 1 + scores.argmax(1), 0)


def _texts(columns: Iterable[RawCells]) -> list[str]:
    parts = (np.array(one.distinct[1], object)[one.distinct[0]] for one in columns)
    return [
        ". ".join(cell[:TEXT_LENGTH] for cell in row if cell) for row in zip(*parts, strict=True)
    ]


def _with_neighbours(points: np.ndarray) -> np.ndarray:
    from sklearn.neighbors import kneighbors_graph  # Slow to import.

    graph = kneighbors_graph(points, min(_NEIGHBOURS, 1 + len(points) // 20), include_self=True)
    graph = sparse.csr_array(graph + graph.T)
    graph = graph / graph.sum(1)[:, None]
    return _unit(points + 2 * (graph @ (graph @ points)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


@stored_dataclass("sources")
class Sources:
    """All that votes on a row: the inputs in ``columns``, the ``rules``, and any ``descriptions``.

    Each rule comes with the input that it reads.
    """

    classes: tuple[str, ...]
    columns: tuple[int, ...] = ()
    rules: tuple[tuple[int, Rule], ...] = ()
    descriptions: Descriptions | None = None

    def __len__(self) -> int:
        return len(self.columns) + len(self.rules) + (self.descriptions is not None)

    @property
    def inputs(self) -> list[int]:
        """The input that each source reads; for the descriptions, their first."""
        return [*self.columns, *self.needed_inputs][: len(self)]

    @property
    def needed_inputs(self) -> list[int]:
        """The inputs that new rows must have. They may lack the columns of votes."""
        described = () if self.descriptions is None else self.descriptions.inputs
        return [*(at for at, _ in self.rules), *described]

    def names(self, columns: Sequence[Column]) -> list[str]:
        names = [*(columns[at].name for at in self.columns), *(one.name for _, one in self.rules)]
        return names + ["class descriptions"] * (self.descriptions is not None)

    def codes(self, answers: Iterable[str]) -> np.ndarray:
        exact = {name: at for at, name in enumerate(self.classes, start=1)}
        loose = {answer_key(name): at for name, at in reversed(exact.items())}
        return np.array([exact.get(one) or loose.get(answer_key(one), 0) for one in answers])

    def encode(
        self, cells: Mapping[int, RawCells], columns: Sequence[Column], n_rows: int
    ) -> np.ndarray:
        votes = np.zeros((n_rows, len(self)), dtype=np.int16, order="F")
        for place, at in enumerate(self.columns):
            if at in cells:
                position, spellings = cells[at].distinct
                votes[:, place] = self.codes(spellings)[position]
        for place, (at, rule) in enumerate(self.rules, start=len(self.columns)):
            votes[:, place] = rule.fires(cells[at], columns[at]) * self.codes([spelt(rule.label)])
        if self.descriptions is not None:
            votes[:, -1] = self.descriptions.votes(cells)
        return votes

    def strays(self, cells: Mapping[int, RawCells], marker: Any) -> Counter[str]:
        """Count for each column the answers that are no class, and no usual word for none."""
        found, silent = Counter[str](), _NO_OPINION | {answer_key(marker)}
        for own in (cells[at] for at in self.columns):
            counts = own.counts()
            for (answer, n), code in zip(counts.items(), self.codes(counts), strict=True):
                found[own.name] += n * (not code and answer_key(answer) not in silent)
        return +found


def voted_classes(
    columns: list[RawCells], known: Iterable[Any], is_labeled: np.ndarray, marker: Any
) -> list[str]:
    """Return the answers that are classes besides those ``known``, each in its commonest spelling.

    A stray answer seldom leads a row's votes, and few sources give it. One that leads on several
    labelled rows, none of which has it, is no class either.
    """
    spellings = sum((one.counts() for one in columns), Counter[str]())
    key_of = {answer: answer_key(answer) for answer in spellings}
    names = {key_of[answer]: answer for answer, _ in reversed(spellings.most_common())}
    taken, silent = set(map(answer_key, known)), _NO_OPINION | {answer_key(marker)}
    place = {key: at for at, key in enumerate(names) if key in taken or key not in silent}
    counts = sparse.csr_array((len(is_labeled), max(1, len(names))))
    givers = np.zeros(counts.shape[1])
    for position, answers in (one.distinct for one in columns):
        codes = np.array([place.get(key_of.get(one, ""), -1) for one in answers])[position]
        rows = np.flatnonzero(codes >= 0)
        givers[codes[rows]] += 1
        counts += sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), counts.shape)
    votes = counts.tocoo()
    leads = votes.data == counts.max(1).toarray().ravel()[votes.row]
    leads &= np.bincount(votes.row, leads)[votes.row] == 1
    wins, refuted = (
        np.bincount(votes.col, own, counts.shape[1])
        for own in (leads, leads & is_labeled[votes.row])
    )
    enough = wins >= min(_FEWEST_WINS, _LEAST_SHARE * len(is_labeled))
    enough |= givers >= max(_FEWEST_WINS, len(columns) / 2)
    enough &= (refuted < 2 * _FEWEST_WINS) | (len(taken) < 2)
    found = [names[key] for key, at in place.items() if enough[at] and key not in taken]
    CLASSES.check(len(found), "The votes", "Name the classes in classes (--classes).")
    return found


def indicators(votes: np.ndarray, n_classes: int) -> sparse.csr_array:
    """Return ``(rows, sources * classes)``, with a 1 for each vote."""
    rows, sources = votes.nonzero()
    places = (rows, sources * n_classes + votes[rows, sources] - 1)
    return sparse.csr_array((np.ones(len(rows)), places), (len(votes), votes.shape[1] * n_classes))


def meetings(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count for each two sources the rows on which both vote, and those on which they agree."""
    (rows, sources), n_sources = votes.nonzero(), votes.shape[1]
    codes = rows * (1 + int(votes.max())) + votes[rows, sources]
    answers = np.unique(codes, return_inverse=True)[1]
    shape = (len(votes) + len(rows), n_sources)
    marks = (sparse.csr_array((np.ones(len(rows)), (at, sources)), shape) for at in (answers, rows))
    same, both = ((one.T @ one).toarray() for one in marks)
    return both, same


def differences(votes: np.ndarray) -> np.ndarray:
    """Return ``(sources, sources)``: the share of either's rows on which the two differ."""
    both, same = meetings(votes)
    either = both.diagonal() + both.diagonal()[:, None] - both
    return (1 - same / either.clip(1)) * (1 - np.eye(len(both)))

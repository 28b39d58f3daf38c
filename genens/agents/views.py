"""The views of a table that a member of an ensemble can read: columns, ranks, words, vectors."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, fdtrc
from torch import Tensor

from genens.data.number_task import Number
from genens.data.pretrained import PretrainedEncoder, encoder_name
from genens.data.problem import Problem, Replicas
from genens.data.readings import Reading
from genens.data.table import Layout, Table
from genens.data.views import Ranks
from genens.errors import Count, InputError, check_number, check_settings
from genens.stored import stored

# About this share of the chosen columns may be noise.
_FALSE_DISCOVERIES = 0.2
_MOST_COLUMNS = 200
# Categories count toward this, so that the chosen table is no longer wide.
_MOST_WIDTH = 500


@stored("ColumnView")
@dataclass(frozen=True)
class ColumnView:
    """The numbers and categories of a table, with the features of its dates. It is the base view.

    It leaves out images and embeddings, if there is anything else. A member without a view reads
    their numbers too, but dates and text only where they are named.
    """

    def __post_init__(self) -> None:
        check_settings(self)

    def reading(self, layout: Layout, inputs: frozenset[int]) -> Reading | None:
        """Return what to read of these inputs' text and dates, or None for their plain columns."""
        dates = inputs & layout.block_inputs("dates")
        plain = inputs.difference(layout.embeddings)
        is_mixed = plain < inputs and not plain.isdisjoint(layout.sources)
        return Reading(plain, dates, columns=True) if dates or is_mixed else None

    def fit_ranks(self, table: Table) -> Ranks | None:
        """Return the ranks that take the place of the numbers, if any do."""
        return None

    def column_masks(self, table: Table, problem: Problem, replicas: Replicas) -> Tensor | None:
        """Return the columns ``(replicas, columns)`` that each replica reads, or None for all."""
        return None

    def label(self, read: str) -> str:
        """Return the view's name on the leaderboard, given that of what it reads."""
        return read


@stored("RankView")
@dataclass(frozen=True)
class RankView(ColumnView):
    """The columns, with each number replaced by the normal score of its rank among all rows.

    That tames skewed columns and outliers. Not for sparse rows.
    """

    def fit_ranks(self, table: Table) -> Ranks | None:
        if table.is_sparse:
            raise InputError("RankView needs dense columns. For sparse rows, leave the view out.")
        return table.shared(Ranks.fit)

    def label(self, read: str) -> str:
        return "ranks"


@stored("ChosenView")
@dataclass(frozen=True)
class ChosenView(ColumnView):
    """The columns that go with the class: those that pass Benjamini and Hochberg's test.

    Each fold chooses by its own labels, and takes at most 200 columns. It needs dense columns, and
    one class a row.

    Parameters
    ----------
    fewest : int
        Take this many of the best columns, even if fewer pass.
    ranks : bool
        Give the chosen columns as ``RankView`` does.
    """

    fewest: Count = 10
    _: KW_ONLY
    ranks: bool = False

    def fit_ranks(self, table: Table) -> Ranks | None:
        if table.is_sparse:
            raise InputError("ChosenView needs dense columns. For sparse rows, leave the view out.")
        return table.shared(Ranks.fit) if self.ranks else None

    def column_masks(self, table: Table, problem: Problem, replicas: Replicas) -> Tensor | None:
        if problem.task.multilabel or isinstance(problem.task, Number):
            raise InputError(
                "ChosenView tests each column against one class a row, so it does not apply to "
                "several labels or to a number. Name the member's columns instead."
            )
        p_values = table.shared(class_p_values, problem.targets, replicas)
        widths = np.array([1] * table.layout.n_numeric + list(table.layout.levels))
        return table.tensor(np.stack([choose(own, widths, self.fewest) for own in p_values]))

    def label(self, read: str) -> str:
        return "chosen ranks" if self.ranks else "chosen columns"


@stored("WordView")
@dataclass(frozen=True)
class WordView(ColumnView):
    """The text of a row as sparse tf-idf weights of its words and of their pieces.

    Parameters
    ----------
    by_column : bool
        Keep the columns of text apart, so that a word counts by where it stands.
    """

    _: KW_ONLY
    by_column: bool = False

    def reading(self, layout: Layout, inputs: frozenset[int]) -> Reading | None:
        texts = _text_inputs(self, layout, inputs, False)
        return Reading(inputs, texts, words=True, by_column=self.by_column)


@stored("TopicView")
@dataclass(frozen=True)
class TopicView(ColumnView):
    """The text of a row as the leading components of its words, fitted on all rows.

    Parameters
    ----------
    size : int
        The number of components.
    neighbours : bool
        Add as many components of what each row's nearest rows say.
    with_columns : bool
        Add what ``ColumnView`` reads, and as many components of any images and embeddings.
    by_column : bool
        Give each column of text its own components.
    """

    size: Count = 50
    _: KW_ONLY
    neighbours: bool = False
    with_columns: bool = False
    by_column: bool = False

    def reading(self, layout: Layout, inputs: frozenset[int]) -> Reading | None:
        return _components(self, layout, inputs, topics=True)


@stored("VectorView")
@dataclass(frozen=True)
class VectorView(ColumnView):
    """The text of a row as the leading components of a sentence encoder's vectors.

    Parameters
    ----------
    encoder : str, path or PretrainedEncoder
        A sentence-transformers model, by name or as a folder.
    size, neighbours, with_columns, by_column
        As for ``TopicView``.
    with_topics : bool
        Add what ``TopicView`` reads.
    """

    encoder: str | PretrainedEncoder
    size: Count = 50
    _: KW_ONLY
    neighbours: bool = False
    with_columns: bool = False
    with_topics: bool = False
    by_column: bool = False

    def __post_init__(self) -> None:
        check_settings(self)
        object.__setattr__(self, "encoder", encoder_name(self.encoder, "encoder"))

    def reading(self, layout: Layout, inputs: frozenset[int]) -> Reading | None:
        return _components(self, layout, inputs, topics=self.with_topics, encoder=self.encoder)


@stored("EmbeddingView")
@dataclass(frozen=True)
class EmbeddingView(ColumnView):
    """Each column of images or of vectors, as the leading components of their directions.

    Rows have one length, so that distances are those of the cosine.

    Parameters
    ----------
    size, neighbours, with_columns
        As for ``TopicView``.
    part : {"subject", "texture"} or None
        Read only one of an image's two vectors.
    emphasis : float
        Stretch each component by its spread to this power. -1 makes all of them alike.
    """

    size: Count = 50
    _: KW_ONLY
    neighbours: bool = False
    with_columns: bool = False
    part: Literal["subject", "texture"] | None = None
    emphasis: Annotated[float, partial(check_number, low=-1)] = 0.0

    def reading(self, layout: Layout, inputs: frozenset[int]) -> Reading | None:
        if not (own := inputs.intersection(layout.embeddings)):
            raise InputError(
                "EmbeddingView reads images, or vectors of at least 16 numbers, but none of the "
                "member's columns holds any. Give the member another view."
            )
        dates = inputs & layout.block_inputs("dates") if self.with_columns else frozenset()
        how = {name: value for name, value in vars(self).items() if name != "with_columns"}
        return Reading(inputs - own, dates, self.with_columns, embeddings=own, **how)


def _components(view: Any, layout: Layout, inputs: frozenset[int], **kinds: Any) -> Reading:
    extra, columns = _text_inputs(view, layout, inputs, view.with_columns), view.with_columns
    own = inputs.intersection(layout.embeddings if columns else ())
    kinds |= {"neighbours": view.neighbours, "size": view.size, "by_column": view.by_column}
    return Reading(inputs - own, extra, columns, embeddings=own, **kinds)


def _text_inputs(
    view: ColumnView, layout: Layout, inputs: frozenset[int], with_dates: bool
) -> frozenset[int]:
    if not (texts := inputs & layout.block_inputs("texts")):
        raise InputError(
            f"{type(view).__name__} reads text, but none of the member's columns holds any. Name "
            "one in column_kinds (--column NAME=text), or give the member another view."
        )
    return texts | (inputs & layout.block_inputs("dates")) if with_dates else texts


def choose(p_values: np.ndarray, widths: np.ndarray, fewest: int) -> np.ndarray:
    """Return the mask of the columns to read. The best is among them, however wide it is."""
    order = np.argsort(p_values, kind="stable")
    passes = p_values[order] <= _FALSE_DISCOVERIES * np.linspace(0, 1, 1 + len(order))[1:]
    n_passed = np.flatnonzero(passes).max(initial=-1) + 1
    mask, room = np.zeros(len(order), dtype=bool), _MOST_WIDTH
    for column in order[: np.clip(n_passed, fewest, _MOST_COLUMNS)]:
        if widths[column] <= room:
            mask[column], room = True, room - widths[column]
    mask[order[0]] |= not mask.any()
    return mask


def class_p_values(table: Table, targets: Tensor, replicas: Replicas) -> np.ndarray:
    """Return ``(replicas, columns)``: the F test of each number, then χ² for each category."""
    truth, found = targets[:, 0].cpu().numpy(), []
    for seen in (replicas.visible & (replicas.weight > 0)).cpu().numpy():
        rows = np.flatnonzero(seen & truth.any(1))
        categorical = [_chi_square(codes, truth[rows]) for codes in table.codes[rows].T]
        found.append(np.append(_f_test(table.numeric[rows], truth[rows]), categorical))
    return np.nan_to_num(np.stack(found), nan=1.0)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _f_test(x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each column is tested on the rows where it is filled."""
    counts = truth.T @ ~np.isnan(x)
    # From one of its own cells, a constant column is exactly 0.
    x = np.nan_to_num(x - np.fmax.reduce(x, axis=0))
    x /= -x.min(0)
    sums, n_rows, n_classes = truth.T @ x, counts.sum(0), (counts > 0).sum(0)
    explained = (sums**2 / counts.clip(1)).sum(0)
    between, within = explained - sums.sum(0) ** 2 / n_rows, (x**2).sum(0) - explained
    degrees = n_classes - 1, n_rows - n_classes
    return fdtrc(*degrees, between * degrees[1] / (within.clip(0) * degrees[0]))


def _chi_square(codes: np.ndarray, truth: np.ndarray) -> float:
    """A missing cell is a category of its own."""
    kinds = np.unique(codes, return_inverse=True)[1]
    marks = sparse.csr_array((np.ones(len(kinds)), (kinds, np.arange(len(kinds)))))
    counts = marks @ truth[:, truth.any(0)]
    expected = np.outer(counts.sum(1), counts.sum(0)) / len(kinds)
    if min(counts.shape) < 2:
        return 1.0
    return chdtrc(np.subtract(counts.shape, 1).prod(), ((counts - expected) ** 2 / expected).sum())

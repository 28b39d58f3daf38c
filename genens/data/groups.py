"""Rows that belong together, as groups or as duplicates, and whether a fold must keep them so."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from genens.data.containers import as_pandas
from genens.data.table import Rows, Table
from genens.errors import InputError
from genens.limits import FEWEST_ROWS
from genens.notes import FitNote, Note

# Unlabelled rows are like the labelled ones if they have this share of their labelled neighbours.
# It is above a half, since an estimate that is too low does less harm than one too high.
_ALIKE = 0.7
_CHANCE = 1e-4


def fingerprints(table: Table) -> np.ndarray:
    """Return an int64 per row; equal rows get equal ones."""
    if table.is_sparse:
        matrix = table.numeric
        cells = _cell_hashes(matrix.data, matrix.indices) * (matrix.data != 0)
        running = np.concatenate([np.zeros(1, np.uint64), cells.cumsum()])
        return np.diff(running[matrix.indptr]).view(np.int64)
    total = np.zeros(len(table), dtype=np.uint64)
    columns = [*table.numeric.T, *table.codes.T]
    for column in (column for block in table.blocks.values() for column in block.T):
        columns.append(_text_hashes(column) if column.dtype == object else column)
    for at, column in enumerate(columns):
        total += _cell_hashes(column, np.array([at]))
    return total.view(np.int64)


def _text_hashes(texts: np.ndarray) -> np.ndarray:
    """Return whole numbers that a float holds exactly."""
    digests = (blake2b(text.encode(errors="replace"), digest_size=6).digest() for text in texts)
    return np.array([int.from_bytes(digest) for digest in digests])


def _cell_hashes(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    # Adding 0 and replacing NaN give equal values equal bits.
    bits = (np.nan_to_num(values.astype(np.float64), nan=np.inf) + 0.0).view(np.uint64)
    return _mix(bits ^ _mix(columns.astype(np.uint64) + 1))


def _mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer. Saved models hold its results, so no library's hash can serve."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def match(rows: np.ndarray, known: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return for each of ``rows`` the position of an equal one of ``known``, or -1."""
    order = np.argsort(known, kind="stable")
    found = order[np.searchsorted(known[order], rows).clip(max=len(known) - 1)]
    matched = np.where(known[found] == rows, positions[found], -1)
    # Among equal rows, one that is still at its position is itself.
    inside = positions < len(rows)
    own = positions[inside][rows[positions[inside]] == known[inside]]
    matched[own] = own
    return matched


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Number the groups from 0 in order of appearance, with -1 for a missing value."""
    if groups is None:
        return None
    if isinstance(groups, str):
        raise InputError(f"groups takes a value for each row, such as X[{groups!r}], not a name.")
    cells = np.asarray(as_pandas(groups), dtype=object)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"groups needs one value for each of the {n_rows} rows of X, not shape {cells.shape}."
        )
    values = [cell.strip() or None if isinstance(cell, str) else cell for cell in cells.ravel()]
    try:
        codes = pd.factorize(pd.Series(values, dtype=object))[0]
    except TypeError as error:
        raise InputError(f"groups must hold numbers or strings ({error}).") from None
    if (codes < 0).all():
        raise InputError("No row has a group: every value of groups is missing.")
    return codes


def each_in_a_group(groups: np.ndarray) -> np.ndarray:
    """Give each row without a group one of its own."""
    return np.where(groups < 0, groups.max() + np.cumsum(groups < 0), groups)


@dataclass(frozen=True, eq=False)
class Units:
    """The sets of rows that a fold holds out together."""

    # (rows,): each row's unit. None if rows are held out one by one.
    of_row: np.ndarray | None = None
    # Which way was taken, and why.
    notes: tuple[Note, ...] = ()
    # Whether the user named groups.
    are_given: bool = False

    @classmethod
    def find(
        cls,
        groups: np.ndarray | None,
        prints: np.ndarray | None,
        scored: np.ndarray,
        unlabeled: np.ndarray,
    ) -> "Units":
        """Hold the ``scored`` rows out as the ``unlabeled`` ones are. Both are masks.

        Rows with equal ``prints`` are copies.
        """
        units = cls() if groups is None else cls._of_groups(groups, scored, unlabeled)
        return units if prints is None else units._with_copies(prints, scored, unlabeled)

    @classmethod
    def _of_groups(cls, given: np.ndarray, scored: np.ndarray, unlabeled: np.ndarray) -> "Units":
        groups = each_in_a_group(given)
        labels = np.bincount(groups, scored)
        # The tenth labelled row of a group gives less away than the first.
        neighbours = np.log1p(labels[groups] - scored)
        whole = not unlabeled.any() or (
            neighbours[unlabeled].mean() * scored.sum() < _ALIKE * neighbours[scored].sum()
        )
        n_groups, n_missing = np.count_nonzero(labels), (given < 0).sum()
        notes = [FitNote.FOLDS_BY_GROUP(n=n_groups) if whole else FitNote.FOLDS_BY_ROW()]
        if n_missing:
            notes.append(FitNote.UNGROUPED_ROWS(n=n_missing))
        return cls(groups if whole else None, tuple(notes), are_given=True)

    def _with_copies(
        self, prints: np.ndarray, scored: np.ndarray, unlabeled: np.ndarray
    ) -> "Units":
        units = np.arange(len(prints)) if self.of_row is None else self.of_row
        # Copies within a unit are together already.
        apart = pd.DataFrame({"unit": units[scored], "print": prints[scored]}).drop_duplicates()
        if not _are_copies(apart["print"], prints[unlabeled]):
            return self
        labeled = ~unlabeled
        duplicates = units.max() + 1 + pd.factorize(prints[labeled])[0]
        size, ends = (duplicates.max() + 1,) * 2, (units[labeled], duplicates)
        links = sparse.coo_array((np.ones(len(duplicates)), ends), shape=size)
        note = FitNote.DUPLICATE_ROWS(n=apart["print"].duplicated().sum())
        joined = connected_components(links, directed=False)[1][units]
        return replace(self, of_row=joined, notes=(*self.notes, note))

    def take(self, rows: Rows) -> "Units":
        return self if self.of_row is None else replace(self, of_row=self.of_row[rows])


def _are_copies(labeled: pd.Series, unlabeled: np.ndarray) -> bool:
    """Tell rows that were entered again from the honest duplicates of a table of few values."""
    if len(unlabeled):
        return repeats_among_labeled(labeled, pd.Series(unlabeled), _ALIKE)
    # There is nothing to compare with, but chance does not repeat every row equally often.
    counts = labeled.value_counts().to_numpy()
    return len(counts) >= FEWEST_ROWS and np.gcd.reduce(counts) > 1


def repeats_among_labeled(labeled: pd.Series, unlabeled: pd.Series, ratio: float) -> bool:
    """Whether labelled rows share their value with a labelled row far more often than others do.

    The others' rate must be under ``ratio`` times theirs, by more than chance explains.
    """
    n_duplicates = int(labeled.duplicated(keep=False).sum())
    if not n_duplicates:
        return False
    expected = (unlabeled.isin(labeled).sum() + 1) / (len(unlabeled) + 1)
    # Duplicates come in pairs, so there are half as many independent trials as rows.
    chance = bdtrc(n_duplicates // 2 - 1, len(labeled) // 2, expected)
    return bool(expected < ratio * n_duplicates / len(labeled) and chance < _CHANCE)

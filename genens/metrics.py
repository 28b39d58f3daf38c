"""How well scores rank the rows of a multi-label target."""

from typing import Any

import numpy as np

from genens.errors import InputError

__all__ = ["macro_average_precision", "platanios_trapezoid_area"]

_UNKNOWN = -1
# The ends lie just outside [0, 1], so that every curve runs from no row to all rows.
_THRESHOLDS = np.concatenate([[-1e-7], np.arange(1, 99) / 99, [1 + 1e-7]])


def macro_average_precision(Y: Any, P: Any) -> float:
    """Return the mean, over the labels that have a positive, of each one's average precision.

    A perfect ranking earns 1, and a constant score earns the mean share of positives.

    Parameters
    ----------
    Y : array-like of shape (rows, labels)
        1 where a label is present and 0 where it is absent. NaN, None and -1 mean unknown, and
        those cells are skipped.
    P : array-like of shape (rows, labels)
        Probabilities, or any scores that grow with them. Tied rows share one threshold, as in
        scikit-learn's ``average_precision_score``.
    """
    return float(np.nanmean(RankedRows(*_checked(Y, P)).average_precision()))


def platanios_trapezoid_area(Y: Any, P: Any) -> float:
    """Return the mean trapezoid area under precision and recall, as Platanios's code takes it.

    The curve has 100 evenly spaced thresholds, and precision 1 where nothing is predicted. That
    flatters a poor model: a constant score earns ``(1 + share of positives) / 2``. Use it to
    compare with published figures, and ``macro_average_precision`` to judge a model.

    Parameters
    ----------
    Y : array-like of shape (rows, labels)
        As for ``macro_average_precision``. Labels without a positive are left out of the mean.
    P : array-like of shape (rows, labels)
        Probabilities, from 0 to 1.
    """
    present, known, scores = _checked(Y, P)
    if scores[known].min() < 0 or scores[known].max() > 1:
        raise InputError("P must hold probabilities, from 0 to 1: the thresholds are fixed.")
    predicted, found = (
        _counts_above_thresholds(scores, cells)[present.any(axis=0)] for cells in (known, present)
    )
    precision = np.divide(found, predicted, out=np.ones(found.shape), where=predicted > 0)
    recall_steps = -np.diff(found / found[:, :1])
    return float((recall_steps * (precision[:, :-1] + precision[:, 1:]) / 2).sum(axis=1).mean())


class RankedRows:
    """The rows sorted once for each label, to be scored under many weightings.

    ``present``, ``known`` and ``scores`` are ``(rows, labels)``.
    """

    def __init__(self, present: np.ndarray, known: np.ndarray, scores: np.ndarray) -> None:
        falling = np.negative(scores.T, order="C")
        order = falling.argsort(axis=1)
        falling.sort(axis=1)
        ends_tie = np.ones(order.shape, dtype=bool)
        ends_tie[:, :-1] = falling[:, :-1] != falling[:, 1:]
        self._order = order
        self._known = np.take_along_axis(known.T, order, axis=1)

        # Only positives add to the sum. They are listed label by label, best first.
        hits = np.flatnonzero(np.take_along_axis(present.T, order, axis=1) & self._known)
        tie_ends = np.flatnonzero(ends_tie)
        self._hit_rows = order.ravel()[hits]
        self._hit_labels = hits // order.shape[1]
        self._tie_end = tie_ends[np.searchsorted(tie_ends, hits)]
        self._first_hit_of_label = np.searchsorted(self._hit_labels, self._hit_labels)
        self._hits_to_tie_end = np.searchsorted(hits, self._tie_end, side="right")

    def average_precision(self, row_weights: np.ndarray | None = None) -> np.ndarray:
        """Return ``(labels,)``, NaN for a label with no positive of any weight."""
        n_labels, n_rows = self._order.shape
        weights = np.ones(n_rows) if row_weights is None else np.asarray(row_weights, dtype=float)
        ranked = weights[self._order]
        ranked *= self._known
        predicted = ranked.cumsum(axis=1, out=ranked).ravel()[self._tie_end]

        hit_weights = weights[self._hit_rows]
        running = np.concatenate([[0.0], hit_weights.cumsum()])
        found = running[self._hits_to_tie_end] - running[self._first_hit_of_label]
        precision = np.divide(found, predicted, out=np.zeros(len(found)), where=predicted > 0)
        area = np.bincount(self._hit_labels, hit_weights * precision, minlength=n_labels)
        positives = np.bincount(self._hit_labels, hit_weights, minlength=n_labels)
        return np.divide(area, positives, out=np.full(n_labels, np.nan), where=positives > 0)


def _counts_above_thresholds(scores: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return ``(labels, thresholds)``: how many of the chosen cells score above each threshold."""
    by_label = np.sort(np.where(cells, scores, -np.inf).T)
    return len(scores) - np.array([own.searchsorted(_THRESHOLDS, "right") for own in by_label])


def _checked(Y: Any, P: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return which cells are present, which are known, and the scores: each ``(rows, labels)``."""
    truth, scores = _matrix("Y", Y), _matrix("P", P)
    if truth.shape != scores.shape:
        raise InputError(f"Y and P must have one shape, not {truth.shape} and {scores.shape}.")
    present = truth == 1
    known = present | (truth == 0)
    stray = ~(known | np.isnan(truth) | (truth == _UNKNOWN))
    if stray.any():
        raise InputError(f"Y may hold only 0, 1 and unknown (NaN or -1), not {truth[stray][0]:g}.")
    if not present.any():
        raise InputError("No label in Y has a positive, so there is no ranking to score.")
    if (np.isnan(scores) & known).any():
        raise InputError("P holds NaN where Y is known. Every known cell needs a score.")
    return present, known, scores


def _matrix(name: str, values: Any) -> np.ndarray:
    try:
        if hasattr(values, "toarray"):
            values = values.toarray()
        elif hasattr(values, "isna"):
            # NumPy cannot read pandas' NA.
            values = values.astype(float)
        matrix = np.asarray(values)
        if matrix.dtype.kind != "f":
            matrix = matrix.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, in shape (rows, labels): {error}") from error
    if matrix.ndim not in (1, 2):
        raise InputError(f"{name} must have shape (rows, labels), not {matrix.shape}.")
    return matrix[:, None] if matrix.ndim == 1 else matrix

"""Which predictions are sure enough to need no review, judged on out-of-fold predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from genens.errors import InputError, check_number
from genens.evaluation.estimate import design_effect
from genens.evaluation.evaluation import Evaluation
from genens.limits import FEWEST_ROWS

# The chance that the accuracy above one threshold is below its bound.
_RISK = 0.1
_MOST_THRESHOLDS = 200
_STATED_ROWS = 5
# A class is rare under this fraction of an equal share. Its probability must exceed the next.
RARE, _LEAST_RARE = 0.6, 0.02
_MORE_LABELS = 1.1 ** np.arange(1, 50)


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The out-of-fold predictions of the rows drawn at random; none if the fit has no estimate."""

    # (rows, classes or labels)
    proba: np.ndarray
    truth: np.ndarray
    # (rows,): they give the classes their true shares, and add up to the effective number of rows.
    weights: np.ndarray
    # (rows,): false for a row that could not be held out, whose `proba` is made up.
    tested: np.ndarray
    # (rows,): rows with equal units are not independent.
    units: np.ndarray | None = None

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        out_of_fold = evaluation.out_of_fold
        if out_of_fold is None or not out_of_fold.scored.any():
            nothing = np.empty((0, len(evaluation.task.columns)))
            return cls(nothing, nothing, np.empty(0), np.empty(0, dtype=bool))
        rows = out_of_fold.scored
        proba, truth = out_of_fold.proba[rows].astype(float), out_of_fold.truth[rows].astype(float)
        weights = evaluation.weights.row_weights(truth.argmax(1))
        units = None if out_of_fold.units is None else out_of_fold.units[rows]
        return cls(proba, truth, weights, evaluation.tested()[rows], units)

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray) -> Self:
        units = None if self.units is None else self.units[rows]
        parts = self.proba[rows], self.truth[rows], self.weights[rows], self.tested[rows]
        return type(self)(*parts, units)


def check_share(name: str, value: float) -> None:
    """Require a target that a sample can show to be met."""
    check_number(name, value, positive=True)
    if value >= 1:
        raise InputError(f"{name} must be a fraction below 1, such as 0.95, not {value:g}.")


class Acceptance:
    """The out-of-fold accuracy of the rows above each threshold of confidence.

    From the highest ``threshold`` down, ``curve`` has the ``share`` of the rows that reach it,
    their ``accuracy``, how many independent ``rows`` they are worth, and the accuracy's one-sided
    90% Clopper-Pearson bound, ``low``. Of its ``n_rows``, the ``tested`` have real probabilities.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, sample, task = evaluation, ScoredRows.of(evaluation), evaluation.task
        # A row with several labels is right if all are, which takes knowing them all.
        sample = sample.take(~np.isnan(sample.truth).any(1))
        self.tested = tested = sample.take(sample.tested)
        confidence = self._confidence(tested.proba)
        agree = evaluation.decide(tested.proba) == task.decide(tested.truth)
        hits = agree.all(axis=tuple(range(1, agree.ndim)))
        # Untested rows stand for classes without a label, which are missed at any confidence.
        reachable = tested.weights.sum() / sample.weights.sum() if len(tested) else 0.0
        points = []
        for threshold in _thresholds(confidence):
            above = confidence >= threshold
            weights, units = tested.weights[above], tested.take(above).units
            rows = weights.sum() ** 2 / (weights @ weights)
            rows /= design_effect(hits[above], weights * rows / weights.sum(), units)
            accuracy = reachable * np.average(hits[above], weights=weights)
            points.append((threshold, weights.sum() / tested.weights.sum(), accuracy, rows))
        curve = pd.DataFrame(points, None, ["threshold", "share", "accuracy", "rows"], float)
        self.curve, self.n_rows = curve.assign(low=_bound(curve.accuracy, curve.rows)), len(sample)

    def _confidence(self, proba: np.ndarray) -> np.ndarray:
        return self.evaluation.task.confidence(proba, self.evaluation.decide(proba)).astype(float)

    def threshold(self, accuracy: float) -> float:
        """Return the lowest confidence that is shown to give ``accuracy``; infinite if none is."""
        check_share("accuracy", accuracy)
        if self.evaluation.failed_checks:
            return math.inf
        return float(min(self.curve.threshold[self.curve.low >= accuracy], default=math.inf))

    def accepted(self, proba: np.ndarray, accuracy: float) -> np.ndarray:
        """Mark the rows to accept, given their probabilities from ``predict_proba``."""
        confidence, threshold = self._confidence(proba), self.threshold(accuracy)
        if self.evaluation.task.multilabel or math.isinf(threshold):
            return confidence >= threshold
        decided = self.evaluation.weights.decided(proba)
        # A row that is likelier than most to be of a rare class must not be swept into another.
        shares = self.tested.weights @ self.tested.truth / self.tested.weights.sum()
        may_be_rare = (proba > shares.clip(_LEAST_RARE)) & (shares < RARE / len(shares))
        may_be_rare[np.arange(len(proba)), decided] = False
        by_class = self._class_thresholds(threshold, accuracy)
        return (confidence >= by_class[decided]) & ~may_be_rare.any(1)

    def _class_thresholds(self, least: float, accuracy: float) -> np.ndarray:
        """Raise the threshold of each predicted class until its own rows are right often enough.

        Few labels cannot bound each class's accuracy, so the stated confidence counts as some more.
        """
        tested, decided = self.tested, self.evaluation.weights.decided(self.tested.proba)
        confidence = self._confidence(tested.proba)
        hits = decided == tested.truth.argmax(1)
        thresholds = np.full(tested.proba.shape[1], max(least, accuracy))
        for at in np.unique(decided[confidence >= least]):
            own = np.flatnonzero((decided == at) & (confidence >= least))
            own = own[np.argsort(-confidence[own], kind="stable")]
            weights = tested.weights[own]
            n_rows, right, stated = (
                np.cumsum(weights * one) for one in (1, hits[own], confidence[own])
            )
            holds = right + _STATED_ROWS * stated / n_rows >= accuracy * (n_rows + _STATED_ROWS)
            thresholds[at] = min(confidence[own][holds], default=math.inf)
            if holds[-1]:
                thresholds[at] = max(least, min(thresholds[at], accuracy))
        return thresholds

    def lost(self, accuracy: float) -> np.ndarray:
        """Return the share of each class's labels that would be accepted as another class."""
        tested = self.tested
        wrong = self.evaluation.weights.decided(tested.proba) != tested.truth.argmax(1)
        wrong &= self.accepted(tested.proba, accuracy)
        counts = tested.truth.sum(0)
        return wrong @ tested.truth / np.where(counts, counts, np.nan)

    def shortfall(self, accuracy: float, changes: Sequence[str] = ()) -> str | None:
        """Say why no row is accepted, given any ``changes`` that ``check`` has found; or None."""
        is_reached = math.isfinite(self.threshold(accuracy))
        opening = f"No row is accepted at an accuracy of {100 * accuracy:g}%"
        if is_reached:
            unlike = f"{opening}: these rows are unlike those that the estimate rests on."
            return f"{unlike} {changes[0]}" if changes else None
        if failed := self.evaluation.failed_checks:
            return f"{opening}: a failed check puts the estimate in doubt. {failed[0][2]}"
        fewest = math.ceil(math.log(_RISK) / math.log(accuracy))
        if self.n_rows < fewest:
            return (
                f"{opening}: that takes at least {fewest:,} labelled rows drawn at random, and "
                f"this fit could test {self.n_rows:,}. Label more rows, or ask for less."
            )
        sizeable = self.curve[self.curve.share * self.n_rows >= min(FEWEST_ROWS, self.n_rows)]
        for factor in _MORE_LABELS:
            if (_bound(sizeable.accuracy, factor * sizeable.rows) >= accuracy).any():
                needed = float(f"{factor * self.n_rows:.2g}")
                return (
                    f"{opening}: {self.n_rows:,} labels are too few to show it. Ask for less, or "
                    f"label rows at random until you have about {needed:,.0f}."
                )
        return (
            f"{opening}: even the surest labelled rows are not clearly right that often. Ask for "
            "less, or label more rows."
        )


def _thresholds(confidence: np.ndarray) -> np.ndarray:
    if len(confidence) > _MOST_THRESHOLDS:
        steps = np.linspace(0, 1, _MOST_THRESHOLDS, endpoint=False)
        confidence = np.quantile(confidence, steps, method="lower")
    return np.unique(confidence)[::-1]


def _bound(accuracy: pd.Series, rows: pd.Series) -> np.ndarray:
    right = (accuracy * rows).to_numpy()
    return np.nan_to_num(betaincinv(right, rows.to_numpy() - right + 1, _RISK))

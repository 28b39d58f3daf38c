"""Conformal prediction: sets of classes, intervals for a number, and how often those hold."""

import math
import warnings
from dataclasses import replace
from typing import Self, cast

import numpy as np
import pandas as pd

from genens.data.number_task import Number, piled_bounds
from genens.evaluation.acceptance import ScoredRows, check_share
from genens.evaluation.estimate import design_effect, quantile, wilson
from genens.evaluation.evaluation import Evaluation
from genens.limits import FEWEST_ROWS

_THIRDS = ("lowest third", "middle third", "highest third")
_FEWEST_IN_A_THIRD = 10


def set_thresholds(evaluation: Evaluation, coverage: float) -> np.ndarray:
    """Return each class's least probability in a set; 0 if the labels cannot rule any out.

    Each class is covered on its own. One with too few labels for that keeps all of them, and also
    as many of its rows as the probabilities themselves say.
    """
    evaluation.task.require_one_class(
        "A set holds the one true class of a row, so it does not apply to a multi-label target. "
        "Use accept, or your own threshold on each label's probability."
    )
    check_share("coverage", coverage)
    sample = ScoredRows.of(evaluation)
    thresholds = np.zeros(len(evaluation.task.classes))
    if not len(sample):
        return thresholds
    # An untested row stands for the classes without a label, which no set holds.
    of_truth = (sample.proba * sample.truth).sum(1) * sample.tested
    if conformal_quantile(-of_truth, sample, coverage) >= 0:
        return thresholds
    sample = sample.take(sample.tested)
    for at, proba in enumerate(sample.proba.T):
        own = sample.take(sample.truth[:, at] == 1)
        own, stated = replace(own, weights=np.ones(len(own))), own.proba[:, at]
        thresholds[at] = -conformal_quantile(-stated, own, coverage) if len(own) else -np.inf
        if np.isinf(thresholds[at]):
            mass = sample.weights * proba + 1e-300
            implied = np.quantile(proba, 1 - coverage, weights=mass, method="inverted_cdf")
            thresholds[at] = stated.min(initial=implied)
    return thresholds


def conformal_quantile(errors: np.ndarray, sample: ScoredRows, coverage: float) -> float:
    """Return the error that this share of new rows stays within; infinite if none is shown to."""
    order = np.argsort(errors, kind="stable")
    shares = sample.weights[order].cumsum() / sample.weights.sum()
    covered = errors <= errors[order][np.searchsorted(shares[:-1], coverage)]
    n_rows = sample.weights.sum() / design_effect(covered, sample.weights, sample.units)
    # The new row counts as one more, which might be the worst.
    enough = shares >= coverage * (1 + 1 / n_rows) - 1e-9
    return float(errors[order][enough.argmax()]) if enough.any() else math.inf


def fewest_labels(coverage: float) -> int:
    return math.ceil(round(coverage / (1 - coverage), 6))


def prediction_sets(evaluation: Evaluation, proba: np.ndarray, coverage: float) -> np.ndarray:
    """Return ``(rows, classes)``. A set always holds the prediction, so none is empty."""
    if not (thresholds := set_thresholds(evaluation, coverage)).any():
        warnings.warn(
            f"Every set holds every class: a coverage of {100 * coverage:g}% takes at least "
            f"{fewest_labels(coverage):,} labelled rows drawn at random, and more if some classes "
            "have only one. Label more rows, or ask for less.",
            stacklevel=3,
        )
    return (proba >= thresholds) | (evaluation.decide(proba)[:, None] == evaluation.task.classes)


def _reach(sample: ScoredRows, coverage: float) -> float:
    """Return how many deviations an interval reaches; infinitely many if labels are too few."""
    check_share("coverage", coverage)
    if not len(sample):
        return math.inf
    errors = np.abs(sample.truth[:, 0] - sample.proba[:, 0]) / sample.proba[:, 1]
    return conformal_quantile(errors, sample, coverage)


def intervals(evaluation: Evaluation, predicted: np.ndarray, coverage: float) -> np.ndarray:
    """Turn predictions and deviations ``(rows, 2)`` into ends: NaN if labels are too few."""
    sample, centre = ScoredRows.of(evaluation), predicted[:, :1]
    if math.isinf(reach := _reach(sample, coverage)):
        return np.full(predicted.shape, np.nan)
    ends = (centre + reach * predicted[:, 1:] * [-1, 1]).clip(*cast(Number, evaluation.task).bounds)
    low, high = piled_bounds(sample.truth[:, 0])
    return ends.clip(np.minimum(low, centre), np.maximum(high, centre))


def why_no_intervals(evaluation: Evaluation, coverage: float) -> str | None:
    if math.isfinite(_reach(ScoredRows.of(evaluation), coverage)):
        return None
    return (
        f"There are no {100 * coverage:g}% intervals: they take a cross-validated "
        f"AgreementRegressor with at least {max(FEWEST_ROWS, fewest_labels(coverage)):,} "
        "independent labelled rows, drawn at random."
    )


class Residuals:
    """For each scored row: its ``true`` number, the ``predicted`` one, and the interval's ends."""

    def __init__(self, evaluation: Evaluation, sample: ScoredRows) -> None:
        self.true, self.predicted = sample.truth[:, 0], sample.proba[:, 0]
        self.errors, self.level = self.predicted - self.true, evaluation.level
        self.low, self.high = intervals(evaluation, sample.proba, self.level).T
        self.is_bounded = not np.isnan(self.low).any()
        # The row that sets the intervals' width lies on an end, give or take rounding.
        slack = 1e-9 * (self.high - self.low)
        self.covered = (self.low - slack <= self.true) & (self.true <= self.high + slack)

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self | None:
        return cls(evaluation, sample) if len(sample := ScoredRows.of(evaluation)) else None

    def coverage(self) -> pd.DataFrame:
        """Return for all rows, and for thirds of them, how often the interval held the number.

        The columns are ``rows``, the median ``width``, and the share ``covered`` with its
        interval from ``low`` to ``high``. Only the thirds are a test: these rows set the widths.
        """
        widths, n_rows = self.high - self.low, len(self.true)
        groups = {"All rows": np.arange(n_rows)}
        for noun, values in (("Predictions", self.predicted), ("Widths", widths)):
            if n_rows >= 3 * _FEWEST_IN_A_THIRD and np.ptp(values) > 1e-6 * widths.mean():
                parts = np.array_split(np.argsort(values, kind="stable"), 3)
                groups |= {f"{noun}, {name}": at for name, at in zip(_THIRDS, parts, strict=True)}
        rows = [
            (len(at), np.median(widths[at]), share, *wilson(share, len(at), quantile(self.level)))
            for at in groups.values()
            for share in [self.covered[at].mean()]
        ]
        return pd.DataFrame(rows, list(groups), ["rows", "width", "covered", "low", "high"])

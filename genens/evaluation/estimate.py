"""How well an ensemble does, with intervals, its mistakes, and its calibration."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from genens.stored import stored, stored_dataclass

LEVEL = 0.9
# Folds share most of their training rows, so their errors go together.
_SHARED_TRAINING = 1.25
# And each lacks a fifth of the labels. This makes the interval cover on random samples of them.
_LEAST_INFLATION = 1.65
# Among this few groups, each is predicted mostly by the one that it predicts: they err in pairs.
_FEW_UNITS = 20
SURE = 0.9
_ROWS_FOR_TEN_BINS = 300


def tails(level: float) -> tuple[float, float]:
    return (1 - level) / 2, (1 + level) / 2


def quantile(level: float, units: np.ndarray | None = None) -> float:
    """Return the standard errors that an interval reaches. Among few units, that is Student's."""
    tail = tails(level)[1]
    return float(ndtri(tail) if units is None else stdtrit(max(1, len(np.unique(units)) - 1), tail))


def design_effect(hits: np.ndarray, weights: np.ndarray, units: np.ndarray | None) -> float:
    """Return how many rows are worth one independent row. ``weights`` add up to their number."""
    if units is None:
        return 1.0
    share, sizes = np.average(hits, weights=weights), np.bincount(units, weights) / weights.sum()
    n_units = 1 / (sizes @ sizes)
    deviations = np.bincount(units, weights * (hits - share)) / weights.sum()
    variance = deviations @ deviations * n_units / max(1, n_units - 1)
    # With hardly a mistake, nothing shows that a unit's rows err apart: take them to err together.
    pad = 0.25 / n_units
    return max(1.0, weights.sum() * (variance + pad / n_units) / (share * (1 - share) + pad))


def wilson(share: float, n_rows: float, z: float) -> tuple[float, float]:
    """Return Wilson's interval for a share of ``n_rows``, which need not be a whole number."""
    pad = z**2 / n_rows
    margin = np.sqrt(pad * (share * (1 - share) + pad / 4))
    low, high = ((share + pad / 2 + sign * margin) / (1 + pad) for sign in (-1, 1))
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def share_interval(share: float, variance: float, n_rows: float, z: float) -> tuple[float, float]:
    """Return Wilson's interval for a share that was measured on ``n_rows`` with this variance."""
    return wilson(share, max(share * (1 - share), 1 / n_rows) / variance, z)


def padded(variance: float, n_rows: float) -> float:
    """Add half a mistake, since a few rows without one do not show that there are none."""
    return variance + 0.5 / n_rows**2


def score_inflation(n_scored: float, n_unlabeled: int, units: np.ndarray | None) -> float:
    """Return how much more the gap to the true score varies than a mean of independent rows.

    The true score is itself a mean over the unlabelled rows, which at most doubles the variance.
    """
    paired = 1.0 if units is None else 1 + min(1.0, _FEW_UNITS / len(np.unique(units)))
    of_truth = min(1.0, n_scored / n_unlabeled) if n_unlabeled else 0.0
    return max(paired * (_SHARED_TRAINING + of_truth), _LEAST_INFLATION + of_truth)


def mean_variance(values: np.ndarray, weights: np.ndarray, units: np.ndarray | None) -> float:
    """Return the variance of a weighted mean, in which a unit is one draw."""
    deviations = weights * (values - weights @ values)
    if units is not None:
        deviations = np.bincount(pd.factorize(units)[0], deviations)
    return float(deviations @ deviations * len(deviations) / max(1, len(deviations) - 1))


@stored("estimate")
@dataclass(frozen=True, eq=False)
class Estimate:
    """The score to expect on unlabelled rows, if the labelled ones were drawn at random.

    Attributes
    ----------
    metric : {"accuracy", "macro average precision", "rmse"}
        The second is for multi-label targets. The third, for a number, is an error: less is better.
    value, low, high : float
        The out-of-fold score and its interval: as fractions, or in the number's units.
    baseline : float
        The score of always naming the commonest class, of a constant for every label, or of the
        labels' mean.
    n_rows : int
        The labelled rows that were scored.
    per_class : DataFrame
        Each class's number of scored ``labels`` and out-of-fold ``recall`` (NaN without any). For
        multi-label targets, each label's positives, recall and ``average_precision``. Empty for a
        number.
    level : float
        How often such an interval holds the true score.
    """

    metric: str
    value: float
    low: float
    high: float
    baseline: float
    n_rows: int
    per_class: pd.DataFrame
    level: float = LEVEL

    def __repr__(self) -> str:
        form = ".4g" if self.metric == "rmse" else ".3f"
        value, low, high = (format(one, form) for one in (self.value, self.low, self.high))
        return f"Estimate({self.metric} {value}, {100 * self.level:g}% from {low} to {high})"


@stored("unlabeled-effect")
@dataclass(frozen=True)
class UnlabeledEffect:
    """The comparison with the supervised fit: the same recipe without the unlabelled rows.

    Attributes
    ----------
    verdict : {"helped", "hurt", "cannot tell"}
        "cannot tell" unless the interval excludes 0.
    supervised : float
        That fit's out-of-fold score, on the same folds.
    difference, low, high : float
        The ensemble's score minus that one, and its interval. For an RMSE, below 0 is good.
    """

    verdict: Literal["helped", "hurt", "cannot tell"]
    supervised: float
    difference: float
    low: float
    high: float


@stored_dataclass("out-of-fold")
class OutOfFold:
    """Predictions on labelled ``rows`` by the replicas that held them out, kept for reports.

    ``proba`` and ``truth`` (NaN where unknown) are ``(rows, classes or labels)``, and ``votes``
    has one such for each agent. The estimate counts the rows that are ``scored``. For a number,
    ``proba`` has the prediction and its standard deviation, and ``truth`` one column.

    Rows with equal ``units`` were held out together, and are not independent; None means that each
    row was on its own. A row that is not ``fair`` could not be held out, and is a made-up miss.
    ``aligned`` is ``proba`` on the full fit's scale, from which the classes' shares are estimated.
    """

    rows: np.ndarray
    votes: np.ndarray
    proba: np.ndarray
    truth: np.ndarray
    scored: np.ndarray
    units: np.ndarray | None = None
    fair: np.ndarray | None = None
    aligned: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Predictions beside their labels: an entry for each scored row, or each known label."""

    # The classes; or "no" and "yes".
    names: list[Any]
    # (entries,): positions in `names`.
    actual: np.ndarray
    predicted: np.ndarray
    # (tested entries,): the probability of the predicted class, or of the label; and whether it
    # came true.
    stated: np.ndarray
    happened: np.ndarray

    def confusion(self) -> pd.DataFrame:
        """Return counts, with a row for each true class and a column for each predicted one."""
        n = len(self.names)
        counts = np.bincount(self.actual * n + self.predicted, minlength=n * n)
        return pd.DataFrame(counts.reshape(n, n), self.names, self.names)

    def mistakes(self) -> pd.DataFrame:
        """Return the pairs of classes that were confused, commonest first."""
        counts = self.confusion().to_numpy()
        actual, predicted = np.nonzero(counts * ~np.eye(len(counts), dtype=bool))
        names, rows = np.array([str(name) for name in self.names]), counts[actual, predicted]
        pairs = {
            "true class": names[actual],
            "predicted": names[predicted],
            "rows": rows,
            "share of the true class": rows / counts.sum(1)[actual],
        }
        return pd.DataFrame(pairs).sort_values(list(pairs)[2:], ascending=False)

    def calibration(self, level: float = LEVEL) -> pd.DataFrame:
        """Return for each band of probability its ``count``, the mean ``stated`` probability, the
        share that ``happened``, and that share's interval from ``low`` to ``high``.
        """
        n_bins = 10 if len(self.stated) >= _ROWS_FOR_TEN_BINS else 5
        bins = np.minimum((self.stated * n_bins).astype(int), n_bins - 1)
        counts = np.bincount(bins)
        used = counts > 0
        stated, hits = (np.bincount(bins, each)[used] for each in (self.stated, self.happened))
        counts = counts[used]
        low, high = np.vectorize(wilson)(hits / counts, counts, quantile(level))
        shares = {"stated": stated / counts, "happened": hits / counts}
        return pd.DataFrame({"count": counts, **shares, "low": low, "high": high})

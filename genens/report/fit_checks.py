"""Held-out predictions set against their labels: the mistakes, and the calibration."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import binomtest

SURE = 0.9
_ROWS_FOR_TEN_BINS = 300


@dataclass(frozen=True, eq=False)
class Outcomes:
    """An entry for each scored row, or for each known cell of a multi-label target.

    Attributes
    ----------
    names : list
        The classes; or "no" and "yes".
    actual, predicted : ndarray of shape (entries,)
        Positions in ``names``.
    stated, happened : ndarray of shape (tested entries,)
        The probability of the predicted class, or of the label; and whether it came true.
    """

    names: list[Any]
    actual: np.ndarray
    predicted: np.ndarray
    stated: np.ndarray
    happened: np.ndarray

    @classmethod
    def of_classes(
        cls,
        proba: np.ndarray,
        truth: np.ndarray,
        names: list[Any],
        scores: np.ndarray | None = None,
        tested: np.ndarray | None = None,
    ) -> Self:
        """``scores`` are what the decision maximizes, if that is not ``proba``.

        Only the rows marked ``tested``, by default all, have a ``stated`` probability.
        """
        actual, predicted = truth.argmax(1), (proba if scores is None else scores).argmax(1)
        stated = proba[np.arange(len(proba)), predicted]
        kept = slice(None) if tested is None else tested
        return cls(names, actual, predicted, stated[kept], (actual == predicted)[kept])

    @classmethod
    def of_labels(cls, proba: np.ndarray, truth: np.ndarray) -> Self:
        known = ~np.isnan(truth)
        present, stated = truth[known] == 1, proba[known]
        return cls(["no", "yes"], present, stated > 0.5, stated, present)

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

    def calibration(self) -> pd.DataFrame:
        """Return for each band of probability its ``count``, the mean ``stated`` probability, the
        share that ``happened``, and that share's 90% interval from ``low`` to ``high``.
        """
        n_bins = 10 if len(self.stated) >= _ROWS_FOR_TEN_BINS else 5
        bins = np.minimum((self.stated * n_bins).astype(int), n_bins - 1)
        counts = np.bincount(bins)
        used = counts > 0
        stated, hits = (np.bincount(bins, each)[used] for each in (self.stated, self.happened))
        counts = counts[used]
        low, high = np.transpose(list(map(interval, hits, counts)))
        shares = {"stated": stated / counts, "happened": hits / counts}
        return pd.DataFrame({"count": counts, **shares, "low": low, "high": high})


def only_label_of_its_class(truth: np.ndarray) -> np.ndarray:
    """Mark those rows of one-hot ``truth``. They cannot be held out, and are recorded as misses.

    Their recorded probabilities are made up, so no measure of probabilities may read them.
    """
    return truth.sum(0)[truth.argmax(1)] == 1


def interval(hits: float, count: float) -> tuple[float, float]:
    """Return Wilson's 90% interval for a share."""
    return binomtest(int(hits), int(count)).proportion_ci(0.9, method="wilson")

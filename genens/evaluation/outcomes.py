"""Out-of-fold predictions set against their labels: the mistakes, and the calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genens.evaluation.estimate import wilson

SURE = 0.9
_ROWS_FOR_TEN_BINS = 300


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Predictions beside their labels: an entry for each scored row, or each known label.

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
        low, high = np.transpose(list(map(wilson, hits / counts, counts)))
        shares = {"stated": stated / counts, "happened": hits / counts}
        return pd.DataFrame({"count": counts, **shares, "low": low, "high": high})

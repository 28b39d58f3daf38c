"""A table whose numbers are replaced by normal scores of their ranks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from genens.data.table import Table
from genens.stored import stored

_SHARES = np.linspace(0.005, 0.995, 100)


@stored("ranks-view")
@dataclass(frozen=True, eq=False)
class Ranks:
    """Each numeric column's ``quantiles``, and the ``scores`` that they map to."""

    quantiles: np.ndarray
    scores: np.ndarray

    @classmethod
    def fit(cls, table: Table) -> "Ranks":
        ordered = np.sort(table.numeric.T, axis=1)
        counts = (~np.isnan(ordered)).sum(1, keepdims=True)
        quantiles = np.nan_to_num(np.take_along_axis(ordered, (counts * _SHARES).astype(int), 1))
        # Equal quantiles share the score of their middle.
        return cls(quantiles, ndtri((rankdata(quantiles, axis=1) - 0.5) / len(_SHARES)))

    def transform(self, table: Table) -> Table:
        numeric = np.empty(table.numeric.shape, order="F")
        for at, column in enumerate(table.numeric.T):
            numeric[:, at] = np.interp(column, self.quantiles[at], self.scores[at])
        return replace(table, numeric=numeric)

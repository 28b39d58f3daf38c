"""Wild numbers: a label or a cell so far from the others that it is likelier a slip or a code."""

import numpy as np

from genens.data.hashes import pooled_quantiles
from genens.limits import FEWEST_ROWS
from genens.stored import stored_dataclass

# The outermost hundredth at each end, and at least one number, may be wild.
_OUTER_SHARE = 0.01
_MOST_ROWS = 20_000
_ENDS = np.array([0, 1])


@stored_dataclass("usual-range")
class UsualRange:
    """Each column's numbers from ``low`` to ``high``. Beyond ``reach`` more, one is wild."""

    low: np.ndarray
    high: np.ndarray
    reach: np.ndarray

    @classmethod
    def fit(cls, numbers: np.ndarray, ranges: float, exact: bool = False) -> "UsualRange":
        """Take as wild what lies this many ``ranges`` beyond the bulk of ``(rows, columns)``.

        Unless they are to be ``exact``, the ends are pooled, so that they are no row's cells.
        """
        ordered = np.sort(numbers[:: len(numbers) // _MOST_ROWS + 1], axis=0)
        counts = (~np.isnan(ordered)).sum(0)
        outer = np.minimum((_OUTER_SHARE * counts).astype(int) + 1, (counts - 1) // 2).clip(0)
        first, last = np.take_along_axis(ordered, np.stack([outer, counts - 1 - outer]), axis=0)
        reach = np.where((counts >= FEWEST_ROWS) & (last > first), ranges * (last - first), np.inf)
        # Column by column, since a copy of a long table is large.
        columns = zip(numbers.T, first - reach, last + reach, strict=True)
        usual = (one[(one >= least) & (one <= most)] for one, least, most in columns)
        ends = [[one.min(), one.max()] if exact else pooled_quantiles(one, _ENDS) for one in usual]
        low, high = np.transpose(ends)
        return cls(low, high, reach)

    def is_wild(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers < self.low - self.reach) | (numbers > self.high + self.reach)

    def tamed(self, numbers: np.ndarray) -> np.ndarray:
        """Return the numbers with each wild one at the nearer end of the usual range."""
        if not (is_wild := self.is_wild(numbers)).any():
            return numbers
        return np.where(is_wild, numbers.clip(self.low, self.high), numbers)

"""What a saved model holds in the place of rare cells: hashes of text, and means of numbers."""

import re
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from genens.limits import FEWEST_SHOWN

_HASH = re.compile(r"#([0-9a-f]{8}):[0-9a-f]{16}")


def hashed(cell: str, salt: str) -> str:
    """Return the hash with its ``salt``, of eight hex digits. Both are part of the model format."""
    digest = blake2b(cell.encode(errors="surrogatepass"), digest_size=8, salt=salt.encode())
    return f"#{salt}:{digest.hexdigest()}"


def is_hash(name: str) -> bool:
    return bool(_HASH.fullmatch(name))


class Lookup(dict[str, int]):
    """A positive number for each of some cells, which may be hashed. Any other cell gives 0."""

    def __init__(self, numbers: dict[str, int]) -> None:
        super().__init__(numbers)
        self._salts = {found[1] for found in map(_HASH.fullmatch, self) if found}

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Lookup":
        """Number the cells from 1."""
        return cls({cell: number for number, cell in enumerate(cells, start=1)})

    def __missing__(self, cell: str) -> int:
        for salt in self._salts:
            if number := self.get(hashed(cell, salt)):
                return number
        return 0


def pooled_quantiles(numbers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return a column's quantiles, each rare one as the mean of its run of five in sorted order.

    This is microaggregation: none is then a single row's cell. NaN is skipped.
    """
    if not len(ordered := np.sort(numbers[~np.isnan(numbers)])):
        return np.full(len(shares), np.nan)
    positions = (shares * len(ordered)).astype(int).clip(max=len(ordered) - 1)
    starts = np.minimum(positions // FEWEST_SHOWN * FEWEST_SHOWN, len(ordered) - FEWEST_SHOWN)
    runs = starts.clip(0)[:, None] + np.arange(min(FEWEST_SHOWN, len(ordered)))
    own = ordered[positions]
    n_equal = ordered.searchsorted(own, "right") - ordered.searchsorted(own)
    return np.where(n_equal >= FEWEST_SHOWN, own, ordered[runs].mean(1))

"""Numbers in a target's own units, for people to read."""

import math
from dataclasses import dataclass

from genens.data.cells import CURRENCIES

_MOST_DECIMALS, _LARGEST_PLAIN = 8, 1e15


@dataclass(frozen=True)
class Amounts:
    """Writes numbers to the third digit of ``size``, such as a typical error, with a ``unit``."""

    size: float
    unit: str = ""

    @property
    def form(self) -> str:
        """The format of a bare number."""
        if not 0 < self.size < math.inf:
            return ",.4g"
        decimals = max(0, 2 - math.floor(math.log10(self.size)))
        is_plain = decimals <= _MOST_DECIMALS and self.size < _LARGEST_PLAIN
        return f"z,.{decimals}f" if is_plain else ".3e"

    def __call__(self, value: float, signed: bool = False) -> str:
        text = format(value, self.form)
        sign = "-" if text.startswith("-") else "+" * signed
        if self.unit and self.unit[-1] in CURRENCIES:
            return f"{sign}{self.unit}{text.removeprefix('-')}"
        return f"{sign}{text.removeprefix('-')} {self.unit}".rstrip()

    def heading(self, words: str) -> str:
        return f"{words} ({self.unit})" if self.unit else words


def tick(value: float, _: object = None) -> str:
    """Write an axis's number in full, where matplotlib would set a power of ten apart."""
    return f"{value:z,.12g}"

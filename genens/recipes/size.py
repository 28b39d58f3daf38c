"""Limits on a recipe. One that uses another twice, and so on, doubles at every step."""

from itertools import count

from genens.limits import Limit

NESTING = Limit(40, "levels of nesting")
VALUES = Limit(20_000, "values once its references are written out")


class Budget:
    """Counts the values that writing out one model takes."""

    def __init__(self, subject: str) -> None:
        self._subject, self._spent = subject, count(1)

    def spend(self, depth: int) -> None:
        """Count one value, which was reached through ``depth`` references."""
        NESTING.check(depth, self._subject)
        VALUES.check(next(self._spent), self._subject)

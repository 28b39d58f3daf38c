"""How an ensemble talks to its agents. Private: users bring classifiers, modules and families."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from genens.data.table import Table


@dataclass(frozen=True, eq=False)
class Guide:
    """The consensus ``(replicas, rows, labels, classes)`` to move toward, and how strongly."""

    proba: Tensor
    weight: float


class Predictor(Protocol):
    """A trained agent, as plain data that can be saved."""

    def log_proba(self, table: Table) -> Tensor:
        """Return finite float64 values ``(replicas, rows, labels, classes)``."""
        ...

    def select(self, replicas: Sequence[int]) -> "Predictor": ...


class Learner(Protocol):
    """An agent in training on one problem, with all of its replicas."""

    n_iter: int

    def fit(self, guide: Guide | None) -> None:
        """Train toward the labels and, on unlabelled cells, toward ``guide``."""
        ...

    def predictor(self) -> Predictor:
        """Return the agent as it is now; later training does not change the result."""
        ...

"""How an ensemble talks to its agents: learners, their targets, and predictors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from genens.data.table import Table


@dataclass(frozen=True, eq=False)
class ConsensusTarget:
    """The consensus ``(replicas, rows, labels, classes)`` to move toward, and how strongly."""

    proba: Tensor
    weight: float


def repels(target: ConsensusTarget | None) -> bool:
    """Whether the weight is negative, so that the agent moves away. Only networks can."""
    return target is not None and target.weight < 0


class Predictor(Protocol):
    """A trained agent, as plain data that can be saved.

    One that compares a row with many others, or walks trees, says ``is_costly``. It may have a
    cheaper form, ``thinned()``. An ensemble uses both where it has little trust in the vote.
    """

    def predict_raw(self, table: Table) -> Tensor:
        """Return finite log probabilities ``(replicas, rows, labels, classes)``.

        For a number, the last axis holds a mean and a variance. ``Task.from_raw`` gives votes.
        """

    def select(self, replicas: Sequence[int]) -> "Predictor":
        """Return these replicas as a finished model, which predicts in float64."""


class Learner(Protocol):
    """An agent in training on one problem, with all of its replicas."""

    n_iter: int

    def fit(self, target: ConsensusTarget | None) -> None:
        """Train toward the labels and, on unlabelled cells, toward ``target``."""

    def predictor(self) -> Predictor:
        """Return the agent as it is now; later training does not change the result."""

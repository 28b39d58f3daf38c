"""How an ensemble talks to its agents: learners, their targets, and predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Protocol, TypeVar, get_args

from torch import Tensor

from genens.data.table import Table

T = TypeVar("T")
# A field with a part for each replica: a tensor or a list of them, or what has its own ``select``.
PerReplica = Annotated[T, "per replica"]


class Replicated:
    """A dataclass whose replicas differ in its ``PerReplica`` fields, and share the others."""

    def select(self: Any, replicas: Sequence[int]) -> Any:
        def chosen(parts: Any) -> Any:
            if isinstance(parts, list):
                return [parts[at] for at in replicas]
            return parts[list(replicas)] if isinstance(parts, Tensor) else parts.select(replicas)

        names = [one.name for one in fields(self) if "per replica" in get_args(one.type)]
        return replace(self, **{name: chosen(getattr(self, name)) for name in names})


def spread(replicas: Sequence[int], size: int) -> list[int]:
    """Return the positions in a batch where each replica has ``size`` consecutive models."""
    return [replica * size + at for replica in replicas for at in range(size)]


@dataclass(frozen=True, eq=False)
class ConsensusTarget(Replicated):
    """The consensus ``(replicas, rows, labels, classes)`` to move toward, and how strongly."""

    proba: PerReplica[Tensor]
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

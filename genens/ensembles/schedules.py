"""How much each agent does between two meetings of the ensemble."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from genens.errors import InputError, check_choice, check_integer, check_number
from genens.stored import stored


@dataclass(frozen=True)
class Turn:
    """One pass of the agreement loop. At ``stage`` 0 agents learn from the labels alone."""

    stage: int
    description: str


@stored("Rounds")
@dataclass(frozen=True, kw_only=True)
class Rounds:
    """Settings for ``schedule="rounds"``: agents fit in full, then refit toward the consensus.

    Agents from before a round keep their vote, so the consensus can refuse a round that hurt.

    Parameters
    ----------
    n_rounds : int
        Rounds of agreement after the first fit.
    folds : int
        Folds of the labelled rows, for trust and the estimate. With 0, trust comes from the rows
        that trained the agents, and there is no estimate.
    calibrate : bool
        Fit a temperature per agent before the consensus.
    sharpen : float
        The power to which the consensus is raised, before agents train toward it.
    """

    n_rounds: int = 1
    folds: int = 5
    calibrate: bool = True
    sharpen: float = 2.0

    def __post_init__(self) -> None:
        check_integer("n_rounds", self.n_rounds, 0)
        check_integer("folds", self.folds, 0)
        if self.folds == 1:
            raise InputError("folds must be 0, or at least 2.")
        check_number("sharpen", self.sharpen, positive=True)

    def _turns(self, can_agree: bool) -> Iterator[Turn]:
        yield Turn(0, "Training the agents")
        for stage in range(1, 1 + self.n_rounds * can_agree):
            yield Turn(stage, "Bringing the agents to agree")


def as_schedule(choice: Any) -> Rounds:
    if isinstance(choice, Rounds):
        return choice
    check_choice("schedule", choice, ("rounds",))
    return Rounds()

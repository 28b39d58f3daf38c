"""The schedule under which each agent trains at its own pace, in a process of its own."""

from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Self

from joblib import cpu_count

from genens.errors import InputError
from genens.parallel.cluster import Residents, connect, local_cluster
from genens.stored import stored
from genens.training.asynchronous.coordinator import Coordinator, Plan
from genens.training.pacing import strength_by_step
from genens.training.schedules import Steps
from genens.training.state import TrainingState

# Up to this many agents that go on training get a process each, even on fewer cores.
_MOST_OWN_PROCESSES = 8


@stored("Asynchronous")
@dataclass(frozen=True)
class Asynchronous(Steps):
    """``Steps`` on Dask, with no agent waiting for another (Platanios, 3.2.2).

    Each agent stays on one worker. Every few steps it publishes its votes on a shared sample of
    rows, and gets the consensus of the newest votes. Timing matters, so a seed does not repeat a
    fit exactly. An agent whose worker is lost starts again once, and is then left out.

    Parameters
    ----------
    scheduler : str, distributed.Client or None
        A Dask scheduler's address, or a client. None starts processes on this machine for the
        fit. A saved model leaves it out.
    max_steps : int
        The most steps of each agent. The fit ends when the slowest has ended.
    max_unlabeled : int or None
        The size of the shared sample; with many labels or folds it is smaller. None takes all rows.
    batch_size, burn_in, strength, refit_every, patience, tol
        As for ``Steps``. Each agent counts its own steps, and the trust goes by their mean.
    keep_earlier : bool or None
        Only False or None: each agent has one vote, under a matched target too.
    folds, calibrate, sharpen, target, peers
        As for ``Rounds``.
    callback : function or None
        Called as ``callback(state, step)`` whenever votes arrive, with the mean step. It may
        freeze ``state.agents``, which are those that have voted, but cannot train them.
    """

    # Each exchange sends an agent's votes on the whole sample, for every fold.
    most_consensus_elements = 2**21

    scheduler: Any = field(default=None, metadata={"saved": False})
    _: KW_ONLY
    max_unlabeled: int | None = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep_earlier:
            raise InputError("Asynchronous keeps no earlier votes. Use Steps for keep_earlier.")
        is_address = isinstance(self.scheduler, str) and self.scheduler.strip()
        if not (self.scheduler is None or is_address or hasattr(self.scheduler, "submit")):
            raise InputError(
                f"scheduler must be a Dask address, a client or None, not {self.scheduler!r}."
            )

    def __deepcopy__(self, memo: Any) -> Self:
        """Let scikit-learn's clones share the client, which cannot be copied."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a client as its address."""
        if self.scheduler is None or isinstance(self.scheduler, str):
            return vars(self)
        return vars(self) | {"scheduler": getattr(self.scheduler.scheduler, "address", None)}

    def run(self, state: TrainingState) -> None:
        # The workers need neither the cluster nor the user's functions of the step.
        settings = {one.name: getattr(self, one.name) for one in fields(Steps)}
        settings.update(callback=None, strength=None, keep_earlier=False)
        plan = Plan(
            Steps(**settings),
            strength_by_step(self.strength if state.coupled else None, self.max_steps),
            [agent.spec for agent in state.agents],
            state.problem,
            state.folds,
            state.seed,
        )
        with (
            self._cluster(state) as scheduler,
            connect(scheduler, "The fit was not finished.") as client,
            closing(Residents(client, plan)) as residents,
        ):
            Coordinator(state, plan.steps, residents).run()

    def _cluster(self, state: TrainingState) -> AbstractContextManager[Any]:
        if self.scheduler is not None:
            return nullcontext(self.scheduler)
        n_lasting = sum(agent.can_step or agent.learns_from_others for agent in state.agents)
        most = max(cpu_count(), min(n_lasting, _MOST_OWN_PROCESSES))
        return local_cluster(min(len(state.agents), most))

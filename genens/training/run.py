"""Running a schedule on a problem, and handing the result over to be evaluated."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from genens.agents.start import kind_of
from genens.consensus.base import Consensus
from genens.data.problem import Folds, Problem
from genens.evaluation.evaluation import Trial
from genens.progress import track
from genens.training.members import AgentSpec
from genens.training.schedules import Schedule
from genens.training.state import TrainingState
from genens.training.targets import label_shares


def train(
    specs: list[AgentSpec], consensus: Consensus, schedule: Schedule, problem: Problem, seed: int
) -> tuple[TrainingState, Trial]:
    """Train the agents and their folds. The trial can train them again without unlabelled rows."""
    rng = np.random.default_rng(seed)
    folds = Folds.draw(problem, schedule.fold_count(problem), rng)

    shares = label_shares(problem, folds) if schedule.target == "matched" else None

    def run(rows: Problem, **own: Any) -> TrainingState:
        state = TrainingState(
            specs,
            rows,
            folds,
            consensus,
            calibrate=schedule.calibrate,
            shape_target=partial(schedule.shaped_target, problem.task, shares=shares),
            seed=seed,
            rng=rng,
            peers=schedule.peers,
            **own,
        )
        schedule.run(state)
        state.check_finished(type(schedule).__name__)
        state.temper()
        return state

    def without_unlabeled() -> Tensor:
        for _ in track("Fitting without the unlabelled rows", range(1)):
            finished = [agent for agent in state.agents if agent.spec.member.fitted_once]
            supervised = run(problem.take(problem.labeled_rows), finished=finished)
        return supervised.out_of_fold()[1]

    state = run(schedule.training_rows(problem, rng), callback=schedule.callback)
    voters = pd.DataFrame(
        [
            (one.spec.name, kind_of(one.spec.agent), one.spec.reads, one.agreed)
            for one in state.snapshots
        ],
        index=[one.name for one in state.snapshots],
        columns=["agent", "kind", "view", "agreed"],
    ).assign(trust=state.consensus_by_replica[0].shares.tolist())
    out_of_fold = state.out_of_fold() if folds.n_folds else None
    fair, notes = folds.fair.cpu().numpy(), (*state.notes, *state.collapse.notes())
    return state, Trial(voters, fair, out_of_fold, without_unlabeled, folds.splits_units, notes)

"""``unlabeled_weight="auto"``: each replica chooses a weight on folds of the labels it may see."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.protocol import ConsensusTarget, Learner, Predictor
from genens.agents.start import SeparateReplicas
from genens.data.problem import Folds, Problem, Replicas, derive_seed
from genens.data.table import Table
from genens.errors import InputError, check_number

# Returns the agent's untrained learner at one weight.
Start = Callable[[float, Replicas], Learner]

WEIGHTS = (0.0, 0.01, 0.1, 1.0)
_FOLDS = 5
# A weight's held-out gain over the supervised fit counts for this many standard errors less.
_DOUBT = 1.0
# After a loss of this many standard errors, no larger weight is tried.
_HOPELESS = 1.0


def check_weight(weight: object) -> None:
    if not isinstance(weight, str):
        check_number("unlabeled_weight", weight)
    elif weight != "auto":
        raise InputError(f"unlabeled_weight must be a number or 'auto', not {weight!r}.")


def auto_learner(
    agent: Any, problem: Problem, replicas: Replicas, seed: int, quick: Any
) -> "ChosenWeightLearner":
    """Return the learner of an ``agent`` at its chosen weights. Trials infer the ``quick`` way."""

    def start(inference: Any, weight: float, copies: Replicas) -> Learner:
        fixed = copy(agent)
        fixed.unlabeled_weight, fixed.inference = weight, inference
        return fixed._weighted_learner(problem, copies, seed)

    weights = [
        choose_weight(partial(start, quick), problem, replicas.select([at]), seed)
        for at in range(len(replicas))
    ]
    return ChosenWeightLearner(partial(start, agent.inference), replicas, weights)


def weight_and_learner(given: Any, learner: Any) -> tuple[float, Any]:
    """Return the weight that a single fit had, and the learner that had it."""
    if not isinstance(learner, ChosenWeightLearner):
        return given, learner
    [chosen] = learner.learners.items()
    return chosen


def choose_weight(start: Start, problem: Problem, replica: Replicas, seed: int) -> float:
    """Return the weight for one ``replica``; it is 0 unless held-out rows speak for another."""
    trials = held_out_losses(start, problem, replica, seed)
    supervised, best, chosen = next(trials, None), 0.0, 0.0
    if supervised is None:
        return chosen
    for weight, losses in zip(WEIGHTS[1:], trials, strict=True):
        gains = supervised - losses
        gain, error = float(gains.mean()), float(gains.std()) / len(gains) ** 0.5
        if gain - _DOUBT * error > best:
            best, chosen = gain - _DOUBT * error, weight
        if gain < -_HOPELESS * error:
            break
    return chosen


def held_out_losses(
    start: Start, problem: Problem, replica: Replicas, seed: int
) -> Iterator[Tensor]:
    """Yield each held-out unit's squared error for each of ``WEIGHTS``, if there is a choice."""
    labeled, unlabeled = problem.cell_weights(replica)
    known = labeled[0] > 0
    if not (known.any() and unlabeled.any()):
        return
    # The labels that the replica may not see are erased, so that not even the split knows them.
    seen = replace(problem, targets=problem.targets * known[..., None], known=known)
    rng = np.random.default_rng(derive_seed(seed, replica.streams[0]))
    folds, rows = Folds.draw(seen, _FOLDS, rng), seen.labeled_rows
    if not folds.n_folds or folds.splits_units:
        return
    copies = replica.select([0] * folds.n_folds)
    copies = replace(copies, visible=copies.visible & folds.replicas(seen).visible[1:])
    rows, own = rows[folds.fair.cpu().numpy()], folds.replica[folds.fair] - 1
    table, units = problem.table.take(rows), problem.units.take(rows).of_row
    unit = table.tensor(np.unique(rows if units is None else units, return_inverse=True)[1])
    for weight in WEIGHTS:
        learner = start(weight, copies)
        learner.fit(None)
        log_votes = learner.predictor().predict_raw(table)[own, torch.arange(len(rows))]
        errors = problem.task.squared_error(problem.task.from_raw(log_votes), seen.targets[rows])
        losses = (errors * known[rows]).sum(1)
        yield losses.new_zeros(int(unit.max()) + 1).index_add_(0, unit, losses)


class ChosenWeightLearner:
    """Trains the replicas that chose the same weight as one batch."""

    def __init__(self, start: Start, replicas: Replicas, weights: list[float]) -> None:
        self.weights, self.n_iter = weights, 1
        self._members = {
            weight: [at for at, own in enumerate(weights) if own == weight] for weight in weights
        }
        self.learners = {
            weight: start(weight, replicas.select(members))
            for weight, members in self._members.items()
        }

    def fit(self, target: ConsensusTarget | None) -> None:
        for weight, members in self._members.items():
            self.learners[weight].fit(target and replace(target, proba=target.proba[members]))
        self.n_iter = max(learner.n_iter for learner in self.learners.values())

    def predictor(self) -> Predictor:
        predictors = [learner.predictor() for learner in self.learners.values()]
        if len(predictors) == 1:
            return predictors[0]
        return _Interleaved(predictors, list(self._members.values()))


@dataclass(frozen=True, eq=False)
class _Interleaved:
    """Predictors that each hold some ``members`` of the replicas."""

    predictors: list[Predictor]
    members: list[list[int]]

    def predict_raw(self, table: Table) -> Tensor:
        order = np.argsort(np.concatenate(self.members))
        return torch.cat([predictor.predict_raw(table) for predictor in self.predictors])[order]

    def select(self, replicas: Sequence[int]) -> Predictor:
        chosen = [
            predictor.select([members.index(replica)])
            for replica in replicas
            for predictor, members in zip(self.predictors, self.members, strict=True)
            if replica in members
        ]
        return chosen[0] if len(chosen) == 1 else SeparateReplicas(chosen)

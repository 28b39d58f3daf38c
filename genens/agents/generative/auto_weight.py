"""The weight of unlabelled rows. With "auto", each replica chooses it on folds of its labels."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.inspectable import InspectableAgent
from genens.agents.protocol import ConsensusTarget, Learner, Predictor
from genens.agents.start import SeparateReplicas
from genens.data.problem import Folds, Problem, Replicas, derive_seed
from genens.data.table import Table
from genens.errors import InputError, check_number

# Returns the agent's untrained learner at one weight.
_Start = Callable[[float, Replicas], Learner]

_WEIGHTS = (0.0, 0.01, 0.1, 1.0)
_FOLDS = 5
# This many standard errors are taken off a weight's out-of-fold gain over the supervised fit.
_DOUBT = 1.0
# After a loss of this many standard errors, no larger weight is tried.
_HOPELESS = 1.0


class LikelihoodAgent(InspectableAgent):
    """An agent that also fits the likelihood of the unlabelled rows, at ``unlabeled_weight``."""

    agent_kind = "generative"
    unlabeled_weight: Any
    inference: Any
    unlabeled_weight_: float
    """The weight that unlabelled rows had in the fit: as given, or as "auto" chose it."""

    @abstractmethod
    def start_weighted(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        """Return the learner of an agent whose ``unlabeled_weight`` is a number."""

    def trial_inference(self) -> Any:
        """Return the quickest way to the mode, which the trials of "auto" take."""
        return "em"

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        check_weight(self.unlabeled_weight)
        if self.unlabeled_weight != "auto":
            return self.start_weighted(problem, replicas, seed)

        def start(inference: Any, weight: float, copies: Replicas) -> Learner:
            fixed = copy(self)
            fixed.unlabeled_weight, fixed.inference = weight, inference
            return fixed.start_weighted(problem, copies, seed)

        trial, each = partial(start, self.trial_inference()), range(len(replicas))
        weights = [_choose_weight(trial, problem, replicas.select([at]), seed) for at in each]
        return _ChosenWeightLearner(partial(start, self.inference), replicas, weights)

    def as_member(self, predictor: Any) -> None:
        super().as_member(predictor)
        if self.unlabeled_weight != "auto":
            self.unlabeled_weight_ = self.unlabeled_weight

    def keep_learned(self, learner: Any, problem: Problem) -> None:
        if isinstance(learner, _ChosenWeightLearner):
            [self.unlabeled_weight_] = learner.weights
        super().keep_learned(single_learner(learner), problem)


def check_weight(weight: object) -> None:
    if not isinstance(weight, str):
        check_number("unlabeled_weight", weight)
    elif weight != "auto":
        raise InputError(f"unlabeled_weight must be a number or 'auto', not {weight!r}.")


def single_learner(learner: Any) -> Any:
    """Return the learner that fitted a single replica, whether or not its weight was chosen."""
    if isinstance(learner, _ChosenWeightLearner):
        [learner] = learner.learners.values()
    return learner


def _choose_weight(start: _Start, problem: Problem, replica: Replicas, seed: int) -> float:
    """Return the weight for one ``replica``; it is 0 unless another does better out of fold."""
    trials = out_of_fold_losses(start, problem, replica, seed)
    supervised, best, chosen = next(trials, None), 0.0, 0.0
    if supervised is None:
        return chosen
    for weight, losses in zip(_WEIGHTS[1:], trials, strict=True):
        gains = supervised - losses
        gain, error = float(gains.mean()), float(gains.std()) / len(gains) ** 0.5
        if gain - _DOUBT * error > best:
            best, chosen = gain - _DOUBT * error, weight
        if gain < -_HOPELESS * error:
            break
    return chosen


def out_of_fold_losses(
    start: _Start, problem: Problem, replica: Replicas, seed: int
) -> Iterator[Tensor]:
    """Yield each unit's out-of-fold squared error at each weight; nothing if there is no choice."""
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
    for weight in _WEIGHTS:
        learner = start(weight, copies)
        learner.fit(None)
        raw = learner.predictor().predict_raw(table)[own, torch.arange(len(rows))]
        errors = problem.task.squared_error(problem.task.from_raw(raw), seen.targets[rows])
        losses = (errors * known[rows]).sum(1)
        yield losses.new_zeros(int(unit.max()) + 1).index_add_(0, unit, losses)


class _ChosenWeightLearner:
    """Trains the replicas that chose the same weight as one batch."""

    def __init__(self, start: _Start, replicas: Replicas, weights: list[float]) -> None:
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

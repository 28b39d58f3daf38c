"""The weights in a generative agent's objective, and their choice by out-of-fold predictions."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, ClassVar, Literal, cast

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from genens.agents.estimator import from_settings
from genens.agents.inspectable import InspectableAgent
from genens.agents.protocol import ConsensusTarget, Learner, Predictor
from genens.agents.start import SeparateReplicas
from genens.data.problem import Folds, Problem, Replicas, derive_seed
from genens.errors import NonNegative, Share
from genens.notes import CollapseWarning

# Returns the agent's untrained learner at one weight.
_Start = Callable[[float, Replicas], Learner]

_FOLDS = 5
# For each setting: the weights to try; the standard errors that are taken off a weight's gain over
# 0; and those of a loss after which no larger weight is tried.
_CHOICES = {
    "unlabeled_weight": ((0.0, 0.01, 0.1, 1.0), 1.0, 1.0),
    # The columns outweigh the class by far, so the fit changes most just below 1.
    "discriminative_weight": ((0.0, 0.9, 0.99, 0.999, 1.0), 0.0, 2.0),
}


@from_settings
class LikelihoodAgent(InspectableAgent):
    """An agent that fits the likelihood of the rows, as far as its two weights say."""

    agent_kind = "generative"
    inference = cast(Any, "em")
    # Caps on settings, for a smaller model that tells as well whether unlabelled rows help.
    trial_limits: ClassVar[dict[str, int]] = {}
    discriminative_weight_ = 0.0
    """The weight that was used. NaN in an ensemble's member that chose its own."""

    _: KW_ONLY
    unlabeled_weight: NonNegative | Literal["auto"] = 1.0
    discriminative_weight: Share | Literal["auto"] = 0.0

    @abstractmethod
    def start_weighted(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        """Return the learner of an agent whose weights are numbers."""

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        open_ = [name for name in _CHOICES if getattr(self, name) == "auto"]
        if not open_:
            return self.start_weighted(problem, replicas, seed)

        def start(changes: dict[str, Any], weight: float, copies: Replicas) -> Learner:
            fixed = copy(self)
            fixed.__dict__.update(changes | {open_[0]: weight})
            return LikelihoodAgent.start_learner(fixed, problem, copies, seed)

        # Trials take the quickest way to the mode, and leave a later choice at 0.
        quick = dict.fromkeys(open_, 0.0) | {"inference": "em"}
        for name, most in self.trial_limits.items() if open_[0] == "unlabeled_weight" else ():
            quick[name] = min(getattr(self, name) or most, most)
        trial = partial(start, quick)
        each = (replicas.select([at]) for at in range(len(replicas)))
        weights = [_choose_weight(trial, problem, one, seed, open_[0]) for one in each]
        return _ChosenWeightLearner(partial(start, {}), replicas, weights, open_[0])

    def as_member(self, predictor: Any) -> None:
        super().as_member(predictor)
        given = {name: getattr(self, name) for name in _CHOICES}
        self.discriminative_weight_ = math.nan
        self.__dict__.update({f"{name}_": own for name, own in given.items() if own != "auto"})

    def keep_learned(self, learner: Any, problem: Problem) -> None:
        while isinstance(learner, _ChosenWeightLearner):
            setattr(self, f"{learner.setting}_", learner.weights[0])
            [learner] = learner.learners.values()
        self.keep_fit(learner, problem)

    def keep_fit(self, learner: Any, problem: Problem) -> None:
        """Set the fitted attributes from the learner that has the chosen weights."""
        super().keep_learned(learner, problem)


def _choose_weight(
    start: _Start, problem: Problem, replica: Replicas, seed: int, setting: str
) -> float:
    """Return the weight for one ``replica``; it is 0 unless another does better out of fold."""
    weights, doubt, hopeless = _CHOICES[setting]
    if setting == "unlabeled_weight" and not problem.cell_weights(replica)[1].any():
        return 0.0
    trials = out_of_fold_losses(start, problem, replica, seed, weights)
    at_zero, best, chosen = next(trials, None), 0.0, 0.0
    if at_zero is None:
        return chosen
    for weight, losses in zip(weights[1:], trials, strict=True):
        gains = at_zero - losses
        gain, error = float(gains.mean()), float(gains.std()) / len(gains) ** 0.5
        if gain - doubt * error > best:
            best, chosen = gain - doubt * error, weight
        if gain < -hopeless * error:
            break
    return chosen


def out_of_fold_losses(
    start: _Start, problem: Problem, replica: Replicas, seed: int, weights: Sequence[float]
) -> Iterator[Tensor]:
    """Yield each unit's out-of-fold squared error at each weight; nothing if there is no choice."""
    known = problem.cell_weights(replica)[0][0] > 0
    if not known.any():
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
    for weight in weights:
        learner = start(weight, copies)
        with warnings.catch_warnings():
            # A trial that collapses or stops early is judged by its loss.
            warnings.simplefilter("ignore", CollapseWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            learner.fit(None)
        raw = learner.predictor().predict_raw(table)[own, torch.arange(len(rows))]
        errors = problem.task.squared_error(problem.task.from_raw(raw), seen.targets[rows])
        losses = (errors * known[rows]).sum(1)
        yield losses.new_zeros(int(unit.max()) + 1).index_add_(0, unit, losses)


class _ChosenWeightLearner:
    """Trains the replicas that chose the same weight as one batch."""

    def __init__(
        self, start: _Start, replicas: Replicas, weights: list[float], setting: str
    ) -> None:
        self.weights, self.setting, self.n_iter = weights, setting, 1
        self._members = {
            weight: [at for at, own in enumerate(weights) if own == weight] for weight in weights
        }
        self.learners = {
            weight: start(weight, replicas.select(members))
            for weight, members in self._members.items()
        }

    def fit(self, target: ConsensusTarget | None) -> None:
        for weight, members in self._members.items():
            self.learners[weight].fit(target and target.select(members))
        self.n_iter = max(learner.n_iter for learner in self.learners.values())

    def predictor(self) -> Predictor:
        trained = {weight: learner.predictor() for weight, learner in self.learners.items()}
        if len(trained) == 1:
            return trained[self.weights[0]]
        places = [self._members[weight].index(at) for at, weight in enumerate(self.weights)]
        pairs = zip(self.weights, places, strict=True)
        return SeparateReplicas([trained[weight].select([place]) for weight, place in pairs])

"""Training a family on weighted rows, by EM or through Pyro, and the weight of unlabelled rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.generative.predictors import FamilyPredictor, ProgramPredictor
from genens.agents.inspectable import InspectableAgent
from genens.agents.protocol import ConsensusTarget, Learner, Predictor
from genens.agents.start import SeparateReplicas
from genens.data.problem import Folds, Problem, Replicas, derive_seed
from genens.data.table import Table, chunks
from genens.errors import InputError, check_choice, check_number
from genens.inference.em import EM, Block, ExponentialFamily
from genens.inference.program import CLASS_PRIOR, Observations, Params, Program, join_params, take
from genens.inference.pyro_fits import NUTS, SVI, fit_nuts, fit_svi, warn_unless_converged
from genens.limits import require_memory

# Smaller blocks leave the threads of a matrix product too little to share.
_BLOCK_ELEMENTS = 2**22
# From this many features in all, the matrix products are most of EM's time.
_LARGE = 2**18
# Returns the agent's untrained learner at one weight.
_Start = Callable[[float, Replicas], Learner]

_WEIGHTS = (0.0, 0.01, 0.1, 1.0)
_FOLDS = 5
# This many standard errors are taken off a weight's out-of-fold gain over the supervised fit.
_DOUBT = 1.0
# After a loss of this many standard errors, no larger weight is tried.
_HOPELESS = 1.0


def as_inference(choice: Any, names: tuple[str, ...] = ("em", "svi", "nuts")) -> Any:
    """Return the ``SVI`` or ``NUTS`` that an agent's ``inference`` stands for, or None for EM."""
    if isinstance(choice, SVI) or (isinstance(choice, NUTS) and "nuts" in names):
        return choice
    check_choice("inference", choice, names)
    return {"em": None, "svi": SVI(), "nuts": NUTS()}[choice]


@dataclass(frozen=True, eq=False)
class Evidence:
    """The rows in a family's view, with their weights for each model: a replica and a label."""

    problem: Problem
    replicas: Replicas
    view: Any
    unlabeled_weight: float

    @property
    def n_models(self) -> int:
        return len(self.replicas) * self.problem.n_labels

    @property
    def x(self) -> Any:
        return self.problem.table.view(self.view)

    def _block(
        self, rows: np.ndarray, unlabeled_weight: float, target: ConsensusTarget | None
    ) -> Block:
        labeled, unlabeled = self.problem.cell_weights(self.replicas, rows)
        given = labeled[..., None] * self.problem.targets[rows] if labeled.any() else None
        if target is not None:
            proba = target.proba[:, rows].double()
            agreed = proba * (target.weight * unlabeled / proba.sum(-1))[..., None]
            given = agreed if given is None else given + agreed
        marginal = None
        if unlabeled_weight > 0 and unlabeled.any():
            marginal = (unlabeled_weight * unlabeled).permute(0, 2, 1).flatten(0, 1).contiguous()
        elif given is None:
            given = labeled[..., None] * self.problem.targets[rows]
        if given is not None:
            given = given.permute(0, 2, 3, 1).flatten(0, 1).contiguous()
        return Block(self.x[rows], given, marginal)

    def blocks(
        self, width: int, unlabeled_weight: float, target: ConsensusTarget | None
    ) -> list[Callable[[], Block]]:
        """Split the rows that count into blocks, the labelled ones apart from the rest."""
        groups = [self.problem.labeled_rows]
        if unlabeled_weight > 0 or target is not None:
            groups.append(np.setdiff1d(self.problem.unlabeled_rows, groups[0], assume_unique=True))
        width = max(width, self.n_models * self.problem.n_classes)
        # A block's statistics are as large as the parameters, so small blocks would gain nothing.
        elements = max(_BLOCK_ELEMENTS, self.n_models * self.problem.n_classes * self.x.shape[1])
        return [
            partial(self._block, rows[part], unlabeled_weight, target)
            for rows in groups
            for part in chunks(len(rows), width, elements)
        ]

    def rows(self, model: int, target: ConsensusTarget | None) -> tuple[Tensor, Tensor]:
        """Return the positions of one model's labelled rows, and of the others that count."""
        replica, label = divmod(model, self.problem.n_labels)
        # Pyro allows enumerated rows one weight only, so a row drawn twice appears twice.
        rows = torch.repeat_interleave(self.replicas.weight[replica].long())
        visible = (self.replicas.visible[replica] & self.problem.known[:, label])[rows]
        return rows[visible], rows[~visible & (self.unlabeled_weight > 0 or target is not None)]

    def observations(self, model: int, target: ConsensusTarget | None) -> Observations:
        """Return one model's rows for the Pyro program."""
        replica, label = divmod(model, self.problem.n_labels)
        known, others = self.rows(model, target)
        consensus = None if target is None else target.weight * target.proba[replica, others, label]
        x, classes = self.x, self.problem.targets[known, label].argmax(1)
        return Observations(x[known], classes, 1.0, x[others], self.unlabeled_weight, consensus)

    def seeds(self, seed: int) -> list[int]:
        """Return a seed for each replica."""
        return [derive_seed(seed, stream) for stream in self.replicas.streams]


def labeled_start(family: ExponentialFamily, evidence: Evidence, seed: int) -> Params:
    """Fit the labelled rows alone: from a random start, EM and SVI reach poor optima."""
    n_classes, n_features = evidence.problem.n_classes, evidence.x.shape[1]
    size = evidence.n_models * family.n_coefficients(n_classes, n_features)
    subject = f"A generative model with {size:,} coefficients"
    require_memory(8 * family.peak_copies * size, subject, family.advice)
    em = EM(family, evidence.blocks(family.width, 0.0, None))
    return em.from_given(torch.Generator().manual_seed(seed))


class EMLearner:
    """Fits all models at once, in closed form."""

    def __init__(
        self, family: ExponentialFamily, evidence: Evidence, max_iter: int, tol: float, seed: int
    ) -> None:
        self.family, self._evidence, self._max_iter, self._tol = family, evidence, max_iter, tol
        self.params = labeled_start(family, evidence, seed)
        self.n_iter = 1
        self._losses: list[float] = []

    def fit(self, target: ConsensusTarget | None) -> None:
        family, weight = self.family, self._evidence.unlabeled_weight
        if target is None and weight == 0 and family.n_components == 1:
            return
        large = len(self._evidence.problem) * family.width >= _LARGE
        em = EM(family, self._evidence.blocks(family.width, weight, target), large)
        if em.has_latents:
            self.params, self.n_iter = em.run(self.params, self._max_iter, self._tol)
        else:
            self.params = em.from_given(torch.Generator())
        self._losses = em.losses

    def loss_curve(self) -> list[float]:
        """A fit in closed form has one point, which is computed only for those who ask."""
        if self._losses:
            return self._losses
        em = EM(self.family, self._evidence.blocks(self.family.width, 0.0, None))
        return [em.loss(em.expect(self.params))]

    def predictor(self) -> FamilyPredictor:
        family, evidence = self.family.for_new_rows(), self._evidence
        sizes = (evidence.x.shape[1], evidence.problem.n_labels, 1)
        return FamilyPredictor(evidence.view, family, self.params, *sizes)


class PyroLearner:
    """Fits the models one after another, by SVI or NUTS, from ``start`` if there is one."""

    def __init__(
        self, family: Any, evidence: Evidence, settings: SVI | NUTS, start: Params | None, seed: int
    ) -> None:
        self.family, self.evidence, self.settings = family, evidence, settings
        self._seeds = evidence.seeds(seed)
        self._starts = [start and take(start, model) for model in range(evidence.n_models)]
        self._draws: list[Params] = []
        self._losses: dict[int, list[float]] = {}
        self.diverging: Tensor | None = None
        self.n_iter = settings.max_steps if isinstance(settings, SVI) else settings.n_draws

    def fit(self, target: ConsensusTarget | None) -> None:
        self._draws = [self._fit_one(model, target) for model in range(len(self._starts))]
        self._starts = [take(draws, -1) for draws in self._draws]
        if isinstance(self.settings, SVI):
            warn_unless_converged(self.loss_curve(), self.settings)

    def loss_curve(self) -> list[float]:
        return np.mean(list(self._losses.values()), axis=0).tolist() if self._losses else []

    def _fit_one(self, model: int, target: ConsensusTarget | None) -> Params:
        evidence, start = self.evidence, self._starts[model]
        program = Program(self._selected([model]), evidence.problem.n_classes, evidence.x.shape[1])
        rows = evidence.observations(model, target)
        seed = self._seeds[model // evidence.problem.n_labels]
        if isinstance(self.settings, SVI):
            draws, self._losses[model] = fit_svi(self.settings, program, rows, start, seed)
            return draws
        start = start or take(fit_svi(SVI(), program, rows, None, seed)[0], 0)
        draws, self.diverging = fit_nuts(self.settings, program, rows, start, seed)
        return draws

    def _selected(self, batch: list[int]) -> Any:
        family = self.family
        return family.select(batch) if isinstance(family, ExponentialFamily) else family

    def predictor(self) -> FamilyPredictor | ProgramPredictor:
        evidence, n_draws = self.evidence, len(self._draws[0][CLASS_PRIOR])
        params = join_params(self._draws, torch.cat)
        family = self._selected(np.repeat(np.arange(evidence.n_models), n_draws).tolist())
        if not isinstance(family, ExponentialFamily):
            return ProgramPredictor(evidence.view, family, params, evidence.x.shape[1], n_draws)
        sizes = (evidence.x.shape[1], evidence.problem.n_labels, n_draws)
        return FamilyPredictor(evidence.view, family.for_new_rows(), params, *sizes)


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

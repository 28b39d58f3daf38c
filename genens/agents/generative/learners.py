"""Training a family on weighted rows: all models at once by EM, or one by one through Pyro."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.generative.predictors import FamilyPredictor, ProgramPredictor
from genens.agents.protocol import ConsensusTarget
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.table import chunks
from genens.errors import check_choice
from genens.inference.em import EM, Block, ExponentialFamily
from genens.inference.nuts import NUTS, fit_nuts
from genens.inference.program import CLASS_PRIOR, Observations, Params, Program, join_params, take
from genens.inference.svi import SVI, fit_svi, warn_unless_converged
from genens.limits import require_memory

# Smaller blocks leave the threads of a matrix product too little to share.
_BLOCK_ELEMENTS = 2**22
# From this many features in all, the matrix products are most of EM's time.
_LARGE = 2**18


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

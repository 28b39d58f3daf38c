"""Training a family on a problem: each replica and label is one model of a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.protocol import Guide
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.table import Table, View, chunks
from genens.inference.em import EM, Block, log_joint
from genens.inference.family import CLASS_PRIOR, ExponentialFamily, Params
from genens.inference.program import Observations, Program
from genens.inference.svi import SVI, fit_svi
from genens.stored import stored

# From this many features in all, the matrix products are most of EM's time.
_LARGE = 2**18


@stored("family-predictor")
@dataclass(frozen=True, eq=False)
class FamilyPredictor:
    """Fitted models along the leading axis of ``params``: by replica, label, then draw."""

    view: View
    family: ExponentialFamily
    params: Params
    n_labels: int
    n_draws: int = 1

    @cached_property
    def _coefficients(self) -> Tensor:
        return self.family.coefficients(self.params)

    def log_proba(self, table: Table) -> Tensor:
        x = table.view(self.view)
        parts = []
        for rows in chunks(len(x), max(self.family.width, self.params[CLASS_PRIOR].numel())):
            posterior = log_joint(self.family, self.params, self._coefficients, x[rows])
            posterior = posterior.log_softmax(1).unflatten(0, (-1, self.n_labels, self.n_draws))
            parts.append(log_mean(posterior, dim=2))
        return torch.cat(parts, dim=3).permute(0, 3, 1, 2)

    def select(self, replicas: Sequence[int]) -> "FamilyPredictor":
        batch = spread(replicas, self.n_labels * self.n_draws)
        params = {name: value[batch] for name, value in self.params.items()}
        return replace(self, family=self.family.select(batch), params=params)


def spread(replicas: Sequence[int], size: int) -> list[int]:
    """Return the positions in a batch where each replica has ``size`` consecutive models."""
    return [replica * size + at for replica in replicas for at in range(size)]


def log_mean(log_values: Tensor, dim: int) -> Tensor:
    if log_values.shape[dim] == 1:
        return log_values.squeeze(dim)
    return log_values.logsumexp(dim) - float(np.log(log_values.shape[dim]))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The rows in a family's view, with their weights for each model."""

    problem: Problem
    replicas: Replicas
    view: View
    unlabeled_weight: float

    @property
    def n_models(self) -> int:
        return len(self.replicas) * self.problem.n_labels

    def _block(self, rows: np.ndarray, unlabeled_weight: float, guide: Guide | None) -> Block:
        labeled, unlabeled = self.problem.cell_weights(self.replicas, rows)
        given = labeled[..., None] * self.problem.targets[rows] if labeled.any() else None
        if guide is not None:
            agreed = guide.weight * unlabeled[..., None] * guide.proba[:, rows]
            given = agreed if given is None else given + agreed
        marginal = None
        if unlabeled_weight > 0 and unlabeled.any():
            marginal = (unlabeled_weight * unlabeled).permute(0, 2, 1).flatten(0, 1).contiguous()
        elif given is None:
            given = labeled[..., None] * self.problem.targets[rows]
        if given is not None:
            given = given.permute(0, 2, 3, 1).flatten(0, 1).contiguous()
        return Block(self.problem.table.view(self.view)[rows], given, marginal)

    def blocks(
        self, width: int, unlabeled_weight: float, guide: Guide | None
    ) -> list[Callable[[], Block]]:
        """Split the rows that count into blocks, the labelled ones apart from the rest."""
        groups = [self.problem.labeled_rows]
        if unlabeled_weight > 0 or guide is not None:
            groups.append(np.setdiff1d(self.problem.unlabeled_rows, groups[0], assume_unique=True))
        width = max(width, self.n_models * self.problem.n_classes)
        return [
            partial(self._block, rows[part], unlabeled_weight, guide)
            for rows in groups
            for part in chunks(len(rows), width)
        ]

    def observations(self, model: int, guide: Guide | None) -> Observations:
        """Return one model's rows for the Pyro program."""
        replica, label = divmod(model, self.problem.n_labels)
        visible = self.replicas.visible[replica] & self.problem.known[:, label]
        # Pyro allows enumerated rows one weight only, so a row drawn twice appears twice.
        rows = torch.repeat_interleave(self.replicas.weight[replica].long())
        labeled, unlabeled = rows[visible[rows]], rows[~visible[rows]]
        consensus = None
        if guide is not None:
            consensus = guide.weight * guide.proba[replica, unlabeled, label]
        elif self.unlabeled_weight == 0:
            unlabeled = unlabeled[:0]
        x, classes = self.problem.table.view(self.view), self.problem.targets[labeled, label]
        return Observations(
            x[labeled], classes.argmax(1), 1.0, x[unlabeled], self.unlabeled_weight, consensus
        )


def labeled_start(family: ExponentialFamily, evidence: Evidence, seed: int) -> Params:
    """Fit the labelled rows alone: from a random start, EM and SVI reach poor optima."""
    em = EM(family, evidence.blocks(family.width, 0.0, None))
    return em.from_given(torch.Generator().manual_seed(seed))


class EMLearner:
    """Fits all models at once, in closed form."""

    def __init__(
        self, family: ExponentialFamily, evidence: Evidence, max_iter: int, tol: float, seed: int
    ) -> None:
        self._family, self._evidence, self._max_iter, self._tol = family, evidence, max_iter, tol
        self._params = labeled_start(family, evidence, seed)
        self.n_iter = 1

    def fit(self, guide: Guide | None) -> None:
        family, weight = self._family, self._evidence.unlabeled_weight
        if guide is None and weight == 0 and family.n_components == 1:
            return
        large = len(self._evidence.problem) * family.width >= _LARGE
        em = EM(family, self._evidence.blocks(family.width, weight, guide), large)
        if em.has_latents:
            self._params, self.n_iter = em.run(self._params, self._max_iter, self._tol)
        else:
            self._params = em.from_given(torch.Generator())

    def predictor(self) -> FamilyPredictor:
        family, evidence = self._family.for_new_rows(), self._evidence
        return FamilyPredictor(evidence.view, family, self._params, evidence.problem.n_labels)


class PyroLearner:
    """Fits the models one after another through the Pyro program."""

    def __init__(self, family: Any, evidence: Evidence, settings: SVI, seed: int) -> None:
        self._family, self._evidence, self._settings, self._seed = family, evidence, settings, seed
        start = labeled_start(family, evidence, seed)
        self._draws = [
            {name: value[model : model + 1] for name, value in start.items()}
            for model in range(evidence.n_models)
        ]
        self.n_iter = settings.max_steps

    def fit(self, guide: Guide | None) -> None:
        evidence = self._evidence
        for model, draws in enumerate(self._draws):
            rows = evidence.observations(model, guide)
            family = self._family.select([model])
            program = Program(family, evidence.problem.n_classes, rows.labeled.shape[1])
            start = {name: value.mean(0) for name, value in draws.items()}
            stream = evidence.replicas.streams[model // evidence.problem.n_labels]
            seed = derive_seed(self._seed, stream)
            self._draws[model] = fit_svi(self._settings, program, rows, start, seed)

    def predictor(self) -> FamilyPredictor:
        evidence, n_draws = self._evidence, len(self._draws[0][CLASS_PRIOR])
        params = {
            name: torch.cat([draws[name] for draws in self._draws]) for name in self._draws[0]
        }
        batch = np.repeat(np.arange(evidence.n_models), n_draws).tolist()
        family = self._family.select(batch).for_new_rows()
        return FamilyPredictor(evidence.view, family, params, evidence.problem.n_labels, n_draws)

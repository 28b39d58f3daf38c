"""Fitted generative models: they classify, give densities, and draw rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log

import numpy as np
import torch
from torch import Tensor

from genens.data.table import Table, chunks
from genens.data.views import ModelledView
from genens.errors import InputError
from genens.inference.em import log_joint
from genens.inference.family import CLASS_PRIOR, ExponentialFamily, Family, Params
from genens.inference.program import Program, class_log_density, isolated
from genens.stored import stored

# Each part of the rows runs the Pyro programs anew, so the parts are large.
_PROGRAM_ELEMENTS = 2**23


class GenerativePredictor(ABC):
    """But for ``predict_raw`` and ``select``, the methods need one replica and one label."""

    view: ModelledView
    n_draws: int

    @abstractmethod
    def predict_raw(self, table: Table) -> Tensor: ...

    @abstractmethod
    def select(self, replicas: Sequence[int]) -> "GenerativePredictor": ...

    @abstractmethod
    def mixture(self, draw: int) -> list[tuple[Program, Params]]:
        """Return the models whose mean is the model of one draw: one, or one per parent."""

    @abstractmethod
    def log_joint(self, x: Tensor) -> Tensor:
        """Return ``log p(x, class)`` as ``(rows, classes)``, for rows in the model's view."""

    def log_density(self, table: Table) -> Tensor:
        """Return ``log p(x)`` in the user's units."""
        x = table.view(self.view)
        return self.log_joint(x).logsumexp(1) + self.view.log_jacobian(x)

    def sample(self, n_rows: int, seed: int) -> tuple[Tensor, Tensor]:
        """Return rows in the model's view, and their classes, all from one posterior draw."""
        models = self.mixture(int(np.random.default_rng(seed).integers(self.n_draws)))
        with isolated(seed, models[0][1][CLASS_PRIOR].device):
            chosen, counts = torch.randint(len(models), (n_rows,)).unique(return_counts=True)
            pairs = zip(chosen.tolist(), counts.tolist(), strict=True)
            drawn = [models[at][0].simulate(models[at][1], count) for at, count in pairs]
            order = torch.randperm(n_rows)
        x, classes = (torch.cat(parts)[order] for parts in zip(*drawn, strict=True))
        return x, classes


@stored("family-predictor")
@dataclass(frozen=True, eq=False)
class FamilyPredictor(GenerativePredictor):
    """A built-in family's models along the leading axis: by replica, label, then draw."""

    view: ModelledView
    family: ExponentialFamily
    params: Params
    n_features: int
    n_labels: int
    n_draws: int

    @cached_property
    def _coefficients(self) -> Tensor:
        return self.family.coefficients(self.params)

    @property
    def width(self) -> int:
        return max(self.family.width, self.params[CLASS_PRIOR].numel())

    def scores(self, x: Tensor) -> Tensor:
        """Return log joints ``(replicas, labels, draws, classes, rows)``, as EM computes them."""
        scores = log_joint(self.family, self.params, self._coefficients, x)
        return scores.unflatten(0, (-1, self.n_labels, self.n_draws))

    def predict_raw(self, table: Table) -> Tensor:
        x = table.view(self.view)
        parts = [posterior(self.scores(x[rows])) for rows in chunks(len(x), self.width)]
        return torch.cat(parts, dim=1)

    def log_joint(self, x: Tensor) -> Tensor:
        parts = (x[rows] for rows in chunks(len(x), self.width))
        joints = (
            self.scores(part).flatten(0, 2) + self.family.shared_by_row(self.params, part)
            for part in parts
        )
        return torch.cat([log_mean(joint, dim=0).T for joint in joints])

    def select(self, replicas: Sequence[int]) -> "FamilyPredictor":
        batch = spread(replicas, self.n_labels * self.n_draws)
        return replace(self, family=self.family.select(batch), params=take(self.params, batch))

    def mixture(self, draw: int) -> list[tuple[Program, Params]]:
        n_models, n_classes = self.params[CLASS_PRIOR].shape
        return [
            (Program(self.family.select([at]), n_classes, self.n_features), take(self.params, at))
            for at in range(draw, n_models, self.n_draws)
        ]


@stored("program-predictor")
@dataclass(frozen=True, eq=False)
class ProgramPredictor(GenerativePredictor):
    """A user's family, with its draws along the leading axis: by replica, then draw."""

    view: ModelledView
    family: Family
    params: Params
    n_features: int
    n_draws: int

    def _joints_in_parts(self, x: Tensor) -> Iterator[Tensor]:
        """Yield ``log p(x, class)`` as ``(models, rows, classes)``, for parts of the rows."""
        models = [self.mixture(at)[0] for at in range(len(self.params[CLASS_PRIOR]))]
        width = max(len(models), self.n_features) * self.params[CLASS_PRIOR].shape[1]
        for rows in chunks(len(x), width, _PROGRAM_ELEMENTS):
            yield _log_joints(models, x[rows])

    def predict_raw(self, table: Table) -> Tensor:
        # A row outside every class's support says nothing about its class.
        parts = [
            posterior(joints.clamp_min(-1e30).mT.unflatten(0, (-1, 1, self.n_draws)))
            for joints in self._joints_in_parts(table.view(self.view))
        ]
        return torch.cat(parts, dim=1)

    def log_joint(self, x: Tensor) -> Tensor:
        return torch.cat([log_mean(joints, dim=0) for joints in self._joints_in_parts(x)])

    def select(self, replicas: Sequence[int]) -> "ProgramPredictor":
        return replace(self, params=take(self.params, spread(replicas, self.n_draws)))

    def mixture(self, draw: int) -> list[tuple[Program, Params]]:
        program = Program(self.family, self.params[CLASS_PRIOR].shape[1], self.n_features)
        return [(program, take(self.params, draw))]


def _log_joints(models: list[tuple[Program, Params]], x: Tensor) -> Tensor:
    joints = []
    with isolated(0, x.device):
        for program, params in models:
            shares, likelihood = program.at(params)
            try:
                joints.append(class_log_density(likelihood, x) + shares.log())
            except ValueError as error:
                raise InputError(f"The family refuses X: {str(error).splitlines()[0]}") from error
    return torch.stack(joints)


def posterior(log_joints: Tensor) -> Tensor:
    """Average the draws' class probabilities, into ``(replicas, rows, labels, classes)``."""
    return log_mean(log_joints.log_softmax(3), dim=2).permute(0, 3, 1, 2)


def take(params: Params, models: int | list[int]) -> Params:
    return {name: value[models] for name, value in params.items()}


def spread(replicas: Sequence[int], size: int) -> list[int]:
    """Return the positions in a batch where each replica has ``size`` consecutive models."""
    return [replica * size + at for replica in replicas for at in range(size)]


def log_mean(log_values: Tensor, dim: int) -> Tensor:
    if log_values.shape[dim] == 1:
        return log_values.squeeze(dim)
    return log_values.logsumexp(dim) - log(log_values.shape[dim])

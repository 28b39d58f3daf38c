"""What the classical agents share: they are fitted once, on the labels."""

from abc import abstractmethod
from functools import partial

import numpy as np
import torch
from torch import Tensor

from genens.agents.estimator import Estimator
from genens.agents.protocol import Learner, Predictor
from genens.agents.start import OneFit
from genens.data.number_task import Number
from genens.data.problem import Problem, Replicas
from genens.stored import stored_dataclass


class ClassicalAgent(Estimator):
    """An agent that votes in the consensus, but does not move toward it."""

    can_agree, takes_sparse = False, True

    @abstractmethod
    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        """Fit every replica."""

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        return OneFit(partial(self.solve, problem, replicas, np.random.default_rng(seed)))


def visible_targets(
    problem: Problem, replicas: Replicas, rows: np.ndarray
) -> tuple[Tensor, Tensor, Tensor]:
    """Return what each replica knows of ``rows``, for methods that weigh whole rows.

    That is the weights ``(replicas, rows)``, the targets ``(replicas, rows, outputs)``, and their
    mean ``(replicas, 1, outputs)``, which unknown cells hold. Targets are one-hot classes, each
    label's presence, or a number and its square.
    """
    cells = problem.cell_weights(replicas, rows)[0]
    targets = problem.task.to_columns(problem.targets[rows])
    if isinstance(problem.task, Number):
        # Rounding keeps the last digit, which follows the user's units, from breaking a tie.
        numbers = targets[:, 0].float().double()
        moments = torch.stack([numbers, numbers.square()], dim=1)
        mean = (cells * moments).sum(1, keepdim=True) / cells.sum(1, keepdim=True)
        return cells[..., 0], torch.where(cells > 0, moments, mean), mean
    total = (cells * targets).sum(1, keepdim=True) + 0.5 / problem.n_classes
    mean = total / (cells.sum(1, keepdim=True) + 0.5)
    return cells.amax(2), torch.where(cells > 0, targets, mean), mean


@stored_dataclass("shares", eq=True)
class Shares:
    """Reads outputs as positive class shares, or as label probabilities within two bounds."""

    n_labels: int
    lowest: float = 1e-6
    highest: float = 1 - 1e-3

    def predict_raw(self, outputs: Tensor) -> Tensor:
        """Turn ``(..., outputs)`` into ``(..., labels, classes)``."""
        if self.n_labels == 1:
            return (outputs / outputs.sum(-1, keepdim=True)).log()[..., None, :]
        present = outputs.clamp(self.lowest, self.highest)
        return torch.stack([(-present).log1p(), present.log()], dim=-1)

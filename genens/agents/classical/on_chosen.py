"""Any agent on the columns that go with the class. Each replica chooses by its own labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, fdtrc
from torch import Tensor

from genens.agents.classifier import Classifier
from genens.agents.estimator import from_settings
from genens.agents.protocol import Learner
from genens.agents.start import ColumnwiseLearner
from genens.data.problem import Problem, Replicas
from genens.data.table import Table

# About this share of the chosen columns may be noise.
_FALSE_DISCOVERIES = 0.2
_MOST_COLUMNS = 200
# Categories count toward this, so that the chosen table is no longer wide.
_MOST_WIDTH = 500


@from_settings
class OnChosen(Classifier):
    """``agent`` on the columns that pass Benjamini and Hochberg's test, or the ``fewest`` best."""

    agent: Any
    fewest: int = 10

    @property
    def _kind(self) -> str:  # type: ignore[override]
        return self.agent._kind

    @property
    def _can_disagree(self) -> bool:
        return getattr(self.agent, "_can_disagree", False)

    def _learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        table = problem.table
        p_values = table.shared(class_p_values, problem.targets, replicas)
        widths = np.array([1] * table.layout.n_numeric + list(table.layout.levels))
        masks = table.tensor(np.stack([choose(own, widths, self.fewest) for own in p_values]))
        return ColumnwiseLearner(self.agent, problem, replace(replicas, columns=masks), seed)


def choose(p_values: np.ndarray, widths: np.ndarray, fewest: int) -> np.ndarray:
    """Return the mask of the columns to read. The best is among them, however wide it is."""
    order = np.argsort(p_values, kind="stable")
    passes = p_values[order] <= _FALSE_DISCOVERIES * np.linspace(0, 1, 1 + len(order))[1:]
    n_passed = np.flatnonzero(passes).max(initial=-1) + 1
    mask, room = np.zeros(len(order), dtype=bool), _MOST_WIDTH
    for column in order[: np.clip(n_passed, fewest, _MOST_COLUMNS)]:
        if widths[column] <= room:
            mask[column], room = True, room - widths[column]
    mask[order[0]] |= not mask.any()
    return mask


def class_p_values(table: Table, targets: Tensor, replicas: Replicas) -> np.ndarray:
    """Return ``(replicas, columns)``: the F test of each number, then χ² for each category."""
    truth, found = targets[:, 0].cpu().numpy(), []
    for seen in (replicas.visible & (replicas.weight > 0)).cpu().numpy():
        rows = np.flatnonzero(seen & truth.any(1))
        categorical = [_chi_square(codes, truth[rows]) for codes in table.codes[rows].T]
        found.append(np.append(_f_test(table.numeric[rows], truth[rows]), categorical))
    return np.nan_to_num(np.stack(found), nan=1.0)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _f_test(x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each column is tested on the rows where it is filled."""
    counts = truth.T @ ~np.isnan(x)
    # From one of its own cells, a constant column is exactly 0.
    x = np.nan_to_num(x - np.fmax.reduce(x, axis=0))
    x /= -x.min(0)
    sums, n_rows, n_classes = truth.T @ x, counts.sum(0), (counts > 0).sum(0)
    explained = (sums**2 / counts.clip(1)).sum(0)
    between, within = explained - sums.sum(0) ** 2 / n_rows, (x**2).sum(0) - explained
    degrees = n_classes - 1, n_rows - n_classes
    return fdtrc(*degrees, between * degrees[1] / (within.clip(0) * degrees[0]))


def _chi_square(codes: np.ndarray, truth: np.ndarray) -> float:
    """A missing cell is a category of its own."""
    kinds = np.unique(codes, return_inverse=True)[1]
    marks = sparse.csr_array((np.ones(len(kinds)), (kinds, np.arange(len(kinds)))))
    counts = marks @ truth[:, truth.any(0)]
    expected = np.outer(counts.sum(1), counts.sum(0)) / len(kinds)
    if min(counts.shape) < 2:
        return 1.0
    return chdtrc(np.subtract(counts.shape, 1).prod(), ((counts - expected) ** 2 / expected).sum())

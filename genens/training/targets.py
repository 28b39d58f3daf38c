"""The targets of agreement: hard ones made from a consensus, and those that have collapsed."""

import numpy as np
import torch
from torch import Tensor

from genens.data.number_task import Number
from genens.data.problem import Folds, Problem
from genens.notes import FitNote, Note

_SWEEPS = 20
_LEAST_LOG = -100.0
# A target misses a label by chance, on rows that should hold this many, less than once in 100.
_LEAST_EXPECTED = 5
_MOST_NAMED = 3


def likeliest(scores: Tensor) -> Tensor:
    """Return 1 for the class with the highest score; ties share it."""
    winners = (scores == scores.amax(-1, keepdim=True)).to(scores)
    return winners / winners.sum(-1, keepdim=True)


def label_shares(problem: Problem, folds: Folds) -> Tensor:
    """Return ``(replicas, labels, classes)``: the shares among each replica's own labels."""
    rows = problem.labeled_rows
    weights = problem.cell_weights(folds.replicas(problem), rows)[0].float()
    # Selected rows are no sample of the others, and count only if there is nothing else.
    weights[:, problem.selected[rows]] *= 1e-6
    counts = torch.einsum("prl,rlc->plc", weights, problem.targets[rows].float())
    counts[..., 0] += counts.sum(-1) == 0
    return counts / counts.sum(-1, keepdim=True)


def matched(consensus: Tensor, shares: Tensor) -> Tensor:
    """Give each class the rows that it is likeliest on, until it has its share of them."""
    scores, wanted = consensus.log().clamp_min_(_LEAST_LOG), consensus.shape[1] * shares[:, None]
    if consensus.shape[-1] == 2:
        present = _highest(scores[..., 1] - scores[..., 0], wanted[..., 1])
        return torch.stack([1 - present, present], dim=-1)
    for _ in range(_SWEEPS):
        first, second = scores.topk(2).values.split(1, dim=-1)
        lead = scores - torch.where(scores == first, second, first)
        # All classes move at once, so each goes half of the way.
        scores -= (_ranked(lead, wanted - 0.5) + _ranked(lead, wanted + 0.5)) / 4
    return likeliest(scores)


def _highest(scores: Tensor, wanted: Tensor) -> Tensor:
    """Mark the ``wanted`` number of highest rows. Rows at the threshold share what is left."""
    threshold = _ranked(scores, wanted)
    above, at = scores > threshold, scores == threshold
    return above + at * (wanted - above.sum(1, keepdim=True)) / at.sum(1, keepdim=True)


def _ranked(scores: Tensor, place: Tensor) -> Tensor:
    """Return the score at this place among the rows, where 0 is the highest."""
    place = place.long().clamp_(0, scores.shape[1] - 1)
    return scores.topk(int(place.max()) + 1, dim=1).values.gather(1, place)


class CollapseWatch:
    """Adds up the full fit's targets between two refits of the trust."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._total: Tensor | None = None
        self._last: Tensor | None = None
        self._n_rows = 0
        self._lost: set[int] = set()

    def add(self, target: Tensor) -> None:
        if target is self._last or isinstance(self._problem.task, Number):
            return
        total, self._last = target[0].sum(0), target
        self._total = total if self._total is None else self._total + total
        self._n_rows += target.shape[1]

    def close_period(self) -> None:
        problem, task = self._problem, self._problem.task
        if self._total is not None and not self._total.all():
            rows = problem.labeled_rows
            truth = task.truth(problem.targets[rows], problem.known[rows])
            shares = np.nansum(truth, 0) / np.isfinite(truth).sum(0).clip(1)
            expected = shares * min(self._n_rows, len(problem))
            is_lost = (task.probabilities(self._total) == 0) & (expected >= _LEAST_EXPECTED)
            self._lost.update(np.flatnonzero(is_lost).tolist())
        self._total, self._last, self._n_rows = None, None, 0

    def notes(self) -> tuple[Note, ...]:
        if not self._lost:
            return ()
        task = self._problem.task
        names = task.columns[sorted(self._lost)].tolist()
        listed = ", ".join(map(repr, names[:_MOST_NAMED])) + ", ..." * (len(names) > _MOST_NAMED)
        return (
            FitNote.COLLAPSE(lost=len(names), n=len(task.columns), noun=task.noun, names=listed),
        )

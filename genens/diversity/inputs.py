"""Users' arrays, read a few rows at a time, so that no float64 copy of all of ``P`` is made."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.data.table import chunks
from genens.data.votes import UNKNOWN, encode_vote_targets, encode_votes, vote_task
from genens.errors import InputError

_CHUNK_ELEMENTS = 2**20


class VoteChunks:
    """``P`` as it was given. Its values are checked as the chunks are read."""

    def __init__(self, P: Any, multilabel: bool) -> None:
        self.values, self.multilabel = as_array(P, "P"), bool(multilabel)
        if self.values.ndim != 3 or self.values.size == 0:
            encode_votes(self.values, multilabel)  # Raises, and says which shape is wanted.
        agents, rows, columns = self.values.shape
        self.shape = (agents, rows, columns, 2) if multilabel else (agents, rows, 1, columns)

    def chunks(self) -> Iterator[tuple[slice, Tensor]]:
        """Yield rows and their float64 votes ``(agents, rows, labels, classes)``."""
        agents, n_rows, labels, classes = self.shape
        for rows in chunks(n_rows, agents * labels * classes, _CHUNK_ELEMENTS):
            try:
                chunk = encode_votes(self.values[:, rows], self.multilabel)
            except InputError as error:
                offset = f" Rows are counted from row {rows.start} here." if rows.start else ""
                raise InputError(f"{error}{offset}") from None
            yield rows, chunk

    def decisions(self) -> np.ndarray:
        """Return the likeliest class positions, ``(labels, agents, rows)``."""
        agents, n_rows, labels, classes = self.shape
        decisions = np.empty((labels, agents, n_rows), np.min_scalar_type(classes))
        for rows, chunk in self.chunks():
            decisions[..., rows] = decide(chunk)
        return decisions

    def truth(self, y: Any) -> np.ndarray:
        """Return the true class positions, ``(labels, rows)``, and -1 where unknown."""
        outline = torch.zeros((), dtype=torch.uint8).expand(self.shape)
        targets = encode_vote_targets(y, outline, vote_task(y, outline, self.multilabel))
        if not targets.any():
            raise InputError("This measure needs labels, but no target in y is known.")
        return true_classes(targets)


def as_array(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers, in one regular shape: {error}") from None


def decide(votes: Tensor) -> np.ndarray:
    """Turn ``(agents, rows, labels, classes)`` into class positions ``(labels, agents, rows)``."""
    return votes.cpu().numpy().argmax(-1).transpose(2, 0, 1)


def true_classes(targets: Tensor) -> np.ndarray:
    """Turn ``(rows, labels, classes)`` into class positions ``(labels, rows)``, -1 if unknown."""
    one_hot = targets.cpu().numpy()
    return np.where(one_hot.any(-1), one_hot.argmax(-1), UNKNOWN).T


def known_by_label(decisions: np.ndarray, truth: np.ndarray) -> Iterator[tuple[Any, Any]]:
    """Yield decisions ``(agents, rows)`` and truth ``(rows,)`` on each label's known rows."""
    for decided, true in zip(decisions, truth, strict=True):
        if (known := true != UNKNOWN).any():
            yield decided[:, known], true[known]

"""Agents' probabilities as users give them, to and from ``(agents, rows, labels, classes)``."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.data.targets import known_cells
from genens.data.tasks import ManyLabels, OneClass, Task
from genens.errors import InputError

UNKNOWN = -1
_RANGE_SLACK = 1e-6
# Wide enough for probabilities that were rounded on their way through a file.
_SUM_SLACK = 1e-3


def encode_votes(P: Any, multilabel: bool) -> Tensor:
    """Check ``P`` and return it as float64 ``(agents, rows, labels, classes)``.

    ``P`` is ``(agents, rows, classes)``, or ``(agents, rows, labels)`` with ``multilabel``.
    """
    values = vote_array(P)
    stray = np.argwhere(~((values >= -_RANGE_SLACK) & (values <= 1 + _RANGE_SLACK)))
    if len(stray):
        agent, row, column = stray[0]
        raise InputError(
            f"P must hold probabilities from 0 to 1, but agent {agent}, row {row}, "
            f"column {column} holds {values[agent, row, column]:g}."
        )
    proba = torch.from_numpy(np.ascontiguousarray(values.clip(0, 1)))
    if multilabel:
        return ManyLabels.from_columns(proba)
    if proba.shape[-1] == 1:
        raise InputError(
            "P has one column, but needs one per class. If it holds the probability of a single "
            "yes-or-no label, pass multilabel=True."
        )
    totals = proba.sum(-1, keepdim=True)
    uneven = ((totals - 1).abs() > _SUM_SLACK).nonzero()
    if len(uneven):
        agent, row, _ = uneven[0].tolist()
        raise InputError(
            f"Each row of P must sum to 1, but agent {agent}, row {row} sums to "
            f"{totals[agent, row].item():g}. If the columns are separate labels, pass "
            f"multilabel=True."
        )
    return OneClass.from_columns(proba / totals)


def vote_task(y: Any, votes: Tensor, multilabel: bool) -> Task:
    """Work out what the columns of ``votes`` stand for, from the ``y`` that goes with them.

    ``y`` is None, holds class positions, or holds one distinct value per class: in sorted order,
    these then name the columns.
    """
    n_labels, n_classes = votes.shape[2:]
    names = tuple(f"y{position}" for position in range(n_labels))
    classes = np.arange(n_classes)
    if multilabel:
        return ManyLabels(classes, names)
    if y is not None:
        known = _known_cells(y, votes)
        values = set(np.array(y, dtype=object).reshape(known.shape)[known])
        if values <= set(range(n_classes)):
            return OneClass(classes, names)
        if len(values) != n_classes:
            raise InputError(
                f"y holds {len(values)} distinct labels, but P has {n_classes} classes. Give y as "
                f"column positions from 0 to {n_classes - 1}, and -1 if unknown."
            )
        try:
            classes = np.array(sorted(values))
        except TypeError:
            raise InputError("y mixes kinds of label. Use all numbers or all strings.") from None
    return OneClass(classes, names)


def encode_vote_targets(y: Any, votes: Tensor, task: Task) -> Tensor:
    """Return ``y`` as ``(rows, labels, classes)``; None, NaN and -1 become cells of zeros."""
    if y is None:
        return torch.zeros_like(votes[0])
    known = _known_cells(y, votes)
    targets, understood = task.encode(y, UNKNOWN)
    if len(foreign := np.argwhere(known & ~understood.numpy())):
        raise InputError(
            f"Row {foreign[0, 0]} of y holds none of the classes {task.classes.tolist()}."
        )
    return targets.to(votes)


def labeled_rows(votes: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Keep the rows that have at least one known cell."""
    labeled = targets.flatten(1).any(1)
    return (votes, targets) if labeled.all() else (votes[:, labeled], targets[labeled])


def vote_array(P: Any) -> np.ndarray:
    try:
        values = np.asarray(P.detach().cpu() if isinstance(P, Tensor) else P)
        if values.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"P must hold real numbers, in one shape for all agents: {error}"
        ) from None
    if values.ndim != 3 or values.size == 0:
        raise InputError(
            f"P must have the shape (agents, rows, classes), with none of them 0, not "
            f"{values.shape}. For yes-or-no votes, pass (agents, rows, labels) and multilabel=True."
        )
    return values


def _known_cells(y: Any, votes: Tensor) -> np.ndarray:
    known = known_cells(y, UNKNOWN)
    n_rows, n_labels = votes.shape[1:3]
    if known.shape != (n_rows, n_labels):
        raise InputError(
            f"y has {known.shape[0]} rows and {known.shape[1]} columns, but P needs {n_rows} and "
            f"{n_labels}. P is (agents, rows, classes), or (agents, rows, labels) with "
            f"multilabel=True."
        )
    return known

"""How far apart the agents' predicted probabilities lie. No labels are needed."""

from typing import Any

import numpy as np
import torch

from genens.diversity.inputs import Votes, floored_log


def pairwise_kl(P: Any, *, multilabel: bool = False) -> np.ndarray:
    """Return the mean of KL(row agent ‖ column agent) over rows and labels, in nats.

    Probabilities are floored at 1e-12 inside logarithms, so a row adds at most 27.6.

    Parameters
    ----------
    P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
        Each agent's probabilities, or its 0/1 votes.
    multilabel : bool, default=False
        Whether the columns of ``P`` are separate yes-or-no labels.

    Returns
    -------
    ndarray of shape (agents, agents)
    """
    votes = Votes.read(P, multilabel)
    agents, rows, labels, _ = votes.shape
    cross = torch.zeros(agents, agents, dtype=torch.float64)
    for _, chunk in votes.chunks():
        flat = chunk.flatten(1)
        cross += flat @ floored_log(flat).T
    return ((cross.diagonal()[:, None] - cross) / (rows * labels)).clamp_min(0).numpy()


def jensen_shannon(P: Any, weights: Any = None, *, multilabel: bool = False) -> np.ndarray:
    """Return each row's disagreement: the entropy of the mean less the mean entropy, in nats.

    Parameters
    ----------
    P, multilabel
        As for ``pairwise_kl``.
    weights : array-like of shape (agents,), optional
        Each agent's share of both means. They are scaled to a sum of 1.

    Returns
    -------
    ndarray of shape (rows,)
        Averaged over labels.
    """
    votes = Votes.read(P, multilabel)
    shares = votes.shares(weights)
    divergence = np.empty(votes.shape[1])
    for rows, chunk in votes.chunks():
        of_mean = torch.special.entr(torch.tensordot(shares, chunk, 1))
        mean_of = torch.tensordot(shares, -chunk * floored_log(chunk), 1)
        divergence[rows] = (of_mean - mean_of).sum(-1).mean(-1).clamp_min(0).numpy()
    return divergence

"""The second-order form: given the class, each agent depends on one other (Chow and Liu)."""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import logsumexp

from genens.diversity.counting import conditional_information, entropy


def tree_bounds(decisions: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Return lower bounds on the counted ``I(O; Y)`` and ``TC(O | Y)`` of one label.

    The first is ``H(Y)`` less the log loss of the tree as a classifier. Unlike a sum over pairs,
    it cannot exceed ``H(Y)``, and a copy of an agent leaves it as it is.
    """
    dependence = conditional_information(decisions, truth)
    parents = _parents(dependence)
    weight = dependence[np.arange(1, len(parents)), parents[1:]].sum()
    return entropy(truth) - _log_loss(decisions, truth, parents), float(weight)


def _parents(dependence: np.ndarray) -> np.ndarray:
    """Return each agent's parent in the maximum spanning tree, negative for agent 0, the root."""
    # SciPy takes a cost of 0 for a missing edge.
    tree = minimum_spanning_tree(dependence.max() + 1 - dependence)
    return breadth_first_order(tree, 0, directed=False)[1]


def _log_loss(decisions: np.ndarray, truth: np.ndarray, parents: np.ndarray) -> float:
    _, truth, totals = np.unique(truth, return_inverse=True, return_counts=True)
    width, n_classes = int(decisions.max()) + 1, len(totals)
    scores = np.tile(np.log(totals), (len(truth), 1))
    for decided, parent in zip(decisions, parents, strict=True):
        cell = decided.astype(np.int64)
        if parent >= 0:
            cell += width * decisions[parent].astype(np.int64)
        counts = np.bincount(cell * n_classes + truth, minlength=width**2 * n_classes)
        counts = counts.reshape(width, width, n_classes)
        with np.errstate(divide="ignore"):
            table = np.log(counts / counts.sum(1, keepdims=True).clip(1))
        scores += table.reshape(-1, n_classes).take(cell, axis=0)
    return float((logsumexp(scores, axis=1) - scores[np.arange(len(truth)), truth]).mean())

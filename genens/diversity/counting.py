"""Entropies of one label's decisions ``(agents, rows)``, by counting, in nats."""

import numpy as np
import pandas as pd
from scipy.special import entr

_CHUNK_ELEMENTS = 2**22
# One table for all pairs grows with the square of this. With many classes, pairs go one by one.
_MOST_INDICATORS = 2048
_MANY_CLASSES = 32


def entropy(codes: np.ndarray) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())


def patterns(decisions: np.ndarray) -> np.ndarray:
    """Number the distinct columns of ``decisions``, so that they act as one variable."""
    codes = np.zeros(decisions.shape[1], dtype=np.int64)
    for decided in decisions:
        codes = pd.factorize(codes * (int(decided.max()) + 1) + decided)[0]
    return codes


def shared_information(codes: np.ndarray, truth: np.ndarray) -> float:
    """Return the mutual information of two variables ``(rows,)``."""
    both = codes.astype(np.int64) * (int(truth.max()) + 1) + truth
    return max(0.0, entropy(codes) + entropy(truth) - entropy(both))


def relevance(decisions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return ``I(O_i; Y)``, ``(agents,)``."""
    return np.array([shared_information(decided, truth) for decided in decisions])


def mutual_information(decisions: np.ndarray) -> np.ndarray:
    """Return ``I(O_i; O_j)``, ``(agents, agents)``. The diagonal holds the entropies."""
    n_rows = decisions.shape[1]
    # One indicator per class that an agent ever predicts: its Gram matrix holds every table.
    seen = [np.flatnonzero(np.bincount(decided)) for decided in decisions]
    sizes = np.array([len(classes) for classes in seen])
    if sizes.sum() > _MOST_INDICATORS and sizes.mean() > _MANY_CLASSES:
        return np.stack([relevance(decisions, decided) for decided in decisions])
    owner = np.repeat(np.arange(len(decisions)), sizes)
    value = np.concatenate(seen).astype(decisions.dtype)[:, None]
    counts = np.zeros((len(owner), len(owner)))
    step = max(1, _CHUNK_ELEMENTS // len(owner))
    for start in range(0, n_rows, step):
        indicators = (decisions[owner, start : start + step] == value).astype(np.float32)
        counts += indicators @ indicators.T
    firsts = sizes.cumsum() - sizes
    joint = np.add.reduceat(np.add.reduceat(entr(counts / n_rows), firsts, 0), firsts, 1)
    return (joint.diagonal()[:, None] + joint.diagonal() - joint).clip(0)


def conditional_information(decisions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return ``I(O_i; O_j | Y)``, ``(agents, agents)``."""
    total = np.zeros((len(decisions), len(decisions)))
    for true_class in np.unique(truth):
        rows = truth == true_class
        total += rows.mean() * mutual_information(decisions[:, rows])
    return total

"""Measures of each pair of agents' hard predictions, and the entropies that they count."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from genens.diversity.inputs import VoteChunks, known_by_label

_CHUNK_ELEMENTS = 2**22
# One table for all pairs grows with the square of this. With many classes, pairs go one by one.
_MOST_INDICATORS = 2048
_MANY_CLASSES = 32


@dataclass(frozen=True, eq=False)
class PairwiseInformation:
    """The information that each pair of agents' decisions share.

    Arrays of shape (agents, agents), in nats. Those that need labels are None without them.

    Attributes
    ----------
    mutual
        ``I(O_i; O_j)``. The diagonal holds each agent's entropy.
    conditional
        ``I(O_i; O_j | Y)``.
    interaction
        ``conditional - mutual``: positive where a pair says more together than apart.
    """

    mutual: np.ndarray
    conditional: np.ndarray | None = None
    interaction: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class PairwiseMeasures:
    """The classic measures of diversity, for each pair of agents.

    Arrays of shape (agents, agents), NaN for 0/0. Those that need labels are None without them.

    Attributes
    ----------
    disagreement, kappa
        The share of rows on which the predictions differ, and Cohen's kappa between them.
    double_fault
        The share of rows that both get wrong.
    q, correlation
        Yule's Q and Pearson's correlation between being right.
    """

    disagreement: np.ndarray
    kappa: np.ndarray
    double_fault: np.ndarray | None = None
    q: np.ndarray | None = None
    correlation: np.ndarray | None = None


def pairwise_information(P: Any, y: Any = None, *, multilabel: bool = False) -> PairwiseInformation:
    """Return the mutual, conditional and interaction information of each pair of agents.

    Parameters
    ----------
    P, y, multilabel
        As for ``information``. With ``y``, all three cover only the known cells.

    Returns
    -------
    PairwiseInformation
        Averaged over labels.
    """
    votes = VoteChunks.read(P, multilabel)
    if y is None:
        return PairwiseInformation(_mean_of_defined(map(_mutual_information, votes.decisions())))
    return information_of_pairs(votes.decisions(), votes.truth(y))


def pairwise_measures(P: Any, y: Any = None, *, multilabel: bool = False) -> PairwiseMeasures:
    """Return the classic measures of diversity for each pair of agents.

    Parameters
    ----------
    P, y, multilabel
        As for ``information``. With ``y``, all five cover only the known cells.

    Returns
    -------
    PairwiseMeasures
        Each entry is averaged over the labels for which it is defined.
    """
    votes = VoteChunks.read(P, multilabel)
    if y is None:
        return PairwiseMeasures(*_mean_of_defined(map(_of_predictions, votes.decisions())))
    by_label = (
        np.concatenate([_of_predictions(decided), _of_mistakes(decided != true)])
        for decided, true in known_by_label(votes.decisions(), votes.truth(y))
    )
    return PairwiseMeasures(*_mean_of_defined(by_label))


def information_of_pairs(decisions: np.ndarray, truth: np.ndarray) -> PairwiseInformation:
    """Measure each pair from class positions ``(labels, agents, rows)``, ``(labels, rows)``."""
    mutual, conditional = _mean_of_defined(
        np.stack([_mutual_information(decided), conditional_information(decided, true)])
        for decided, true in known_by_label(decisions, truth)
    )
    return PairwiseInformation(mutual, conditional, conditional - mutual)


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


def _mutual_information(decisions: np.ndarray) -> np.ndarray:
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
        total += rows.mean() * _mutual_information(decisions[:, rows])
    return total


def _of_predictions(decisions: np.ndarray) -> np.ndarray:
    """Stack the disagreement and kappa."""
    agents, rows = decisions.shape
    same, by_chance = np.zeros((2, agents, agents))
    for position in range(int(decisions.max()) + 1):
        both = _together(decisions == position)
        same += both
        by_chance += np.outer(both.diagonal(), both.diagonal())
    return np.stack([1 - same / rows, _ratio(rows * same - by_chance, rows**2 - by_chance)])


def _of_mistakes(wrong: np.ndarray) -> np.ndarray:
    """Stack the double fault, Q and correlation."""
    rows, both = wrong.shape[1], _together(wrong)
    mistakes = both.diagonal()
    first_only = mistakes[:, None] - both
    alike = both * (rows - both - first_only - first_only.T)
    unlike = first_only * first_only.T
    spread = mistakes * (rows - mistakes)
    correlation = _ratio(alike - unlike, np.sqrt(np.outer(spread, spread)))
    return np.stack([both / rows, _ratio(alike - unlike, alike + unlike), correlation])


def _together(flags: np.ndarray) -> np.ndarray:
    """Count the rows in which both agents of each pair are flagged."""
    indicators = flags.astype(np.float64)
    return indicators @ indicators.T


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom != 0)


def _mean_of_defined(tables: Iterable[np.ndarray]) -> np.ndarray:
    total, count = np.zeros(()), np.zeros(())
    for table in tables:
        total, count = total + np.nan_to_num(table), count + ~np.isnan(table)
    return _ratio(total, count)

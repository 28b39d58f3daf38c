"""Measures of the agents' hard predictions: pair by pair, and what all say about the target."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import entr, logsumexp

from genens.data.table import chunks
from genens.data.votes import UNKNOWN
from genens.diversity.inputs import VoteChunks, known_by_label
from genens.errors import InputError, check_integer

Order = int | Literal["auto", "exact"]

_CHUNK_ELEMENTS = 2**22
# One table for all pairs grows with the square of this. With many classes, pairs go one by one.
_MOST_INDICATORS = 2048
_MANY_CLASSES = 32
_FEW_PATTERNS = 32
_ROWS_PER_PATTERN = 10
# The baseline steadies as the known cells grow, so large tables need few permutations.
_PERMUTED_CELLS = 100_000
_FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS = 2, 20
# Each label is permuted on its own, so many labels need few permutations too.
_PERMUTED_LABELS = 400
_TIE = 1e-12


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


def pairwise_measures(P: Any, y: Any = None, *, multilabel: bool = False) -> PairwiseMeasures:
    """Return the classic measures of diversity for each pair of agents.

    Each entry is averaged over the labels for which it is defined. The parameters are as for
    ``plug_in_information``; with ``y``, all five cover only the known cells.
    """
    votes = VoteChunks(P, multilabel)
    if y is None:
        return PairwiseMeasures(*mean_of_defined(map(_of_predictions, votes.decisions())))
    by_label = (
        np.concatenate([_of_predictions(decided), _of_mistakes(decided != true)])
        for decided, true in known_by_label(votes.decisions(), votes.truth(y))
    )
    return PairwiseMeasures(*mean_of_defined(by_label))


def entropy(codes: np.ndarray) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())


def patterns_of(decisions: np.ndarray) -> np.ndarray:
    """Number the distinct columns of ``decisions``, so that they act as one variable."""
    codes = np.zeros(decisions.shape[1], dtype=np.int64)
    for decided in decisions:
        codes = pd.factorize(codes * (int(decided.max()) + 1) + decided)[0]
    return codes


def relevance(decisions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return ``I(O_i; Y)``, ``(agents,)``."""
    whole, n_classes = entropy(truth), int(truth.max()) + 1
    both = (entropy(own.astype(np.int64) * n_classes + truth) for own in decisions)
    return (np.array([*map(entropy, decisions)]) + whole - [*both]).clip(0)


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
    for rows in chunks(n_rows, len(owner), _CHUNK_ELEMENTS):
        indicators = (decisions[owner, rows] == value).astype(np.float32)
        counts += indicators @ indicators.T
    firsts = sizes.cumsum() - sizes
    joint = np.add.reduceat(np.add.reduceat(entr(counts / n_rows), firsts, 0), firsts, 1)
    return (joint.diagonal()[:, None] + joint.diagonal() - joint).clip(0)


def conditional_information(decisions: np.ndarray, truth: np.ndarray) -> Any:
    """Return ``I(O_i; O_j | Y)``, ``(agents, agents)``."""
    strata = (truth == one for one in np.unique(truth))
    return sum(rows.mean() * mutual_information(decisions[:, rows]) for rows in strata)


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


def _together(flags: np.ndarray) -> Any:
    """Count the rows in which both agents of each pair are flagged."""
    parts = (1.0 * flags[:, rows] for rows in chunks(flags.shape[1], len(flags), _CHUNK_ELEMENTS))
    return sum(part @ part.T for part in parts)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom != 0)


def mean_of_defined(tables: Iterable[np.ndarray]) -> np.ndarray:
    total, count = np.zeros(()), np.zeros(())
    for table in tables:
        total, count = total + np.nan_to_num(table), count + ~np.isnan(table)
    return _ratio(total, count)


@dataclass(frozen=True, eq=False)
class PlugInInformation:
    """What the agents' decisions say about the target, as counted on the rows at hand.

    ``joint = relevance - redundancy + conditional_redundancy``, in nats.

    Attributes
    ----------
    joint : float
        ``I(O; Y)``, at most ``target_entropy``.
    relevance : float
        The sum of ``agent_relevance``.
    redundancy, conditional_redundancy : float
        The total correlation of the predictions, and the same given the target.
    order : int
        The number of agents if whole patterns were counted, else 2.
    baseline : float
        The mean ``joint`` under permuted targets: what chance alone gives.
    agent_relevance : ndarray of shape (agents,)
        ``I(O_i; Y)``.
    target_entropy : float
    """

    joint: float
    relevance: float
    redundancy: float
    conditional_redundancy: float
    order: int
    baseline: float
    agent_relevance: np.ndarray
    target_entropy: float


def plug_in_information(
    P: Any,
    y: Any,
    *,
    order: Order = "auto",
    n_permutations: int | None = None,
    random_state: Any = 0,
    multilabel: bool = False,
) -> PlugInInformation:
    """Count the information in the agents' hard predictions, as Zanda and Brown do.

    On few rows it is far too high, as its ``baseline`` shows; `information` is an estimate. The
    terms are averaged over the labels that have a known cell.

    Parameters
    ----------
    P, multilabel
        As for ``pairwise_kl``.
    y : array-like of shape (rows,) or (rows, labels)
        Column positions in ``P``, or one distinct value per class, which name the columns in
        sorted order. Multi-label cells are 0 or 1. None, NaN and -1 are skipped.
    order : "auto", "exact", 2 or the number of agents
        "exact" counts whole patterns of predictions. 2 gives lower bounds from a tree of pairs.
        "auto" is exact if ``classes ** agents`` is at most 32, or a tenth of the known rows.
    n_permutations : int, optional
        For the baseline; 0 leaves it NaN. By default from 20 on small tables to 2 on large ones,
        and 1 with hundreds of labels.
    random_state : int, Generator or None
    """
    votes = VoteChunks(P, multilabel)
    truth = votes.truth(y)
    used_order = choose_order(order, votes, truth)
    n_permutations = choose_permutations(n_permutations, truth)
    rng = np.random.default_rng(random_state)
    terms, relevances = [], []
    for decided, true in known_by_label(votes.decisions(), truth):
        whole = patterns_of(decided) if used_order == len(decided) else None
        own, joint, conditional = _terms(decided, whole, true)
        chance = [_terms(decided, whole, rng.permutation(true))[1] for _ in range(n_permutations)]
        terms.append((joint, conditional, np.mean(chance or np.nan), entropy(true)))
        relevances.append(own)
    joint, conditional, baseline, most = np.array(terms).mean(0).tolist()
    own = np.mean(relevances, axis=0)
    total = float(own.sum())
    repeated = max(0.0, total + conditional - joint)
    return PlugInInformation(joint, total, repeated, conditional, used_order, baseline, own, most)


def rank_by_information(decisions: np.ndarray, truth: np.ndarray, count: int) -> list[int]:
    """Return up to ``count`` agents in the order chosen; a tie goes to the earlier agent.

    Each has the highest relevance - redundancy + conditional redundancy, the last two averaged
    over those before it. ``decisions`` is ``(labels, agents, rows)``, ``truth`` ``(labels, rows)``.
    """
    own = np.mean([relevance(*label) for label in known_by_label(decisions, truth)], axis=0)
    interaction = mean_of_defined(
        conditional_information(decided, true) - mutual_information(decided)
        for decided, true in known_by_label(decisions, truth)
    )
    chosen: list[int] = []
    for _ in range(min(count, len(own))):
        gain = own + interaction[:, chosen].sum(1) / max(1, len(chosen))
        gain[chosen] = -np.inf
        chosen.append(int(np.argmax(gain >= gain.max() - _TIE)))
    return chosen


def _terms(
    decisions: np.ndarray, whole: np.ndarray | None, truth: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Return each agent's relevance, the joint information and the conditional redundancy.

    ``whole`` numbers the patterns of one label's ``decisions``, or is None for lower bounds from a
    tree of pairs. The joint is then ``H(Y)`` less the log loss of the tree as a classifier: unlike
    a sum over pairs, that cannot exceed ``H(Y)``, and a copy of an agent leaves it as it is.
    """
    own = relevance(decisions, truth)
    if whole is None:
        parents, conditional = spanning_tree(conditional_information(decisions, truth))
        joint = entropy(truth) - _log_loss(decisions, truth, parents)
        # The joint is at least the best agent's share, and redundancy is not negative.
        return own, float(np.clip(joint, own.max(), own.sum() + conditional)), conditional
    joint = relevance(whole[None], truth).item()
    redundancy = sum(map(entropy, decisions)) - entropy(whole)
    return own, joint, max(0.0, joint - own.sum() + redundancy)


def choose_order(order: Order, votes: VoteChunks, truth: np.ndarray) -> int:
    agents, _, _, classes = votes.shape
    if isinstance(order, Integral) and order in (2, agents):
        return min(int(order), agents)
    if not isinstance(order, str) or order not in ("auto", "exact"):
        raise InputError(
            f"order must be 'auto', 'exact', 2 or the number of agents ({agents}), not {order!r}."
        )
    known = (truth != UNKNOWN).sum(1)
    countable = max(_FEW_PATTERNS, int(known[known > 0].min()) // _ROWS_PER_PATTERN)
    return agents if order == "exact" or classes**agents <= countable else min(2, agents)


def choose_permutations(n_permutations: int | None, truth: np.ndarray) -> int:
    if n_permutations is None:
        affordable = _PERMUTED_CELLS // int((truth != UNKNOWN).sum())
        most = min(_MOST_PERMUTATIONS, max(1, _PERMUTED_LABELS // len(truth)))
        return min(max(affordable, _FEWEST_PERMUTATIONS), most)
    check_integer("n_permutations", n_permutations, 0)
    return n_permutations


def spanning_tree(dependence: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each agent's parent in the heaviest tree, whose root is agent 0, and its weight."""
    # SciPy takes a cost of 0 for a missing edge.
    tree = minimum_spanning_tree(dependence.max() + 1 - dependence)
    parents = breadth_first_order(tree, 0, directed=False)[1]
    return parents, float(dependence[np.arange(1, len(parents)), parents[1:]].sum())


def _log_loss(decisions: np.ndarray, truth: np.ndarray, parents: np.ndarray) -> float:
    _, truth, totals = np.unique(truth, return_inverse=True, return_counts=True)
    scores, n = np.tile(np.log(totals), (len(truth), 1)), len(totals)

    def by_class(codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes * n + truth, minlength=(codes.max() + 1) * n).reshape(-1, n)

    for decided, parent in zip(decisions, parents, strict=True):
        given = decisions[parent].astype(np.int64) if parent >= 0 else np.zeros_like(truth)
        # Only pairs that occur get a row: all of them would take classes ** 3 cells.
        pair = patterns_of(np.stack([given, decided]))
        with np.errstate(divide="ignore"):
            scores += np.log(by_class(pair))[pair] - np.log(by_class(given).clip(1))[given]
    return float((logsumexp(scores, axis=1) - scores[np.arange(len(truth)), truth]).mean())

"""Estimates of what the agents' outputs say about the target, free of the bias of counting.

The joint information is cross-fitted: the target's entropy less the out-of-fold log loss of a model
on the outputs. Whatever that model is, it cannot exceed the truth on average. The terms that are
counted are set against the same counts on shuffled rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtri

from genens.data.problem import deal, draw_rows, resolve_seed
from genens.data.votes import UNKNOWN, encode_votes
from genens.diversity.decisions import (
    Order,
    choose_order,
    choose_permutations,
    conditional_information,
    entropy,
    mean_of_defined,
    patterns_of,
    relevance,
    spanning_tree,
)
from genens.diversity.inputs import VoteChunks, as_array, known_by_label
from genens.errors import InputError, check_number

_FOLDS = 5
# On standardized outputs: for the consensus and the classes' offsets, and for the agents.
_LIGHT_RIDGE, _AGENT_RIDGES = 0.5, (30.0, 0.5)
_MOST_STEPS = 40
_LEAST_PROBABILITY = 1e-6
# The model of the outputs reads a sample of the rows beyond this many probabilities.
_MOST_NUMBERS, _FEWEST_SAMPLED = 2**22, 1000
# The consensus counts as this many rows of each pattern of decisions.
_PATTERN_PRIOR = 2
# A total correlation within this many standard deviations of chance is none.
_CHANCE_DEVIATIONS = 2.5


@dataclass(frozen=True, eq=False)
class Information:
    """What the agents' outputs say about the target, in nats.

    The three terms are those of the agents' decisions. Each is estimated on its own, so unlike
    those of `PlugInInformation` they need not add up to ``joint``.

    Attributes
    ----------
    joint, low, high : float
        ``I(O; Y)`` for the agents' probabilities, and its interval. Few rows make ``joint`` too
        low rather than too high.
    consensus : float
        What the consensus alone holds: at most ``joint``.
    relevance : float
        The sum over the agents of ``I(O_i; Y)``.
    redundancy, conditional_redundancy : float
        The total correlation of the decisions, and the same given the target.
    order : int
        The number of agents if whole patterns were counted for those two, else 2.
    agent_relevance : ndarray of shape (agents,)
    target_entropy : float
    """

    joint: float
    low: float
    high: float
    consensus: float
    target_entropy: float
    relevance: float
    redundancy: float
    conditional_redundancy: float
    order: int
    agent_relevance: np.ndarray


def information(
    P: Any,
    y: Any,
    *,
    consensus_proba: Any = None,
    coverage: float = 0.9,
    order: Order = "auto",
    n_permutations: int | None = None,
    random_state: Any = 0,
    multilabel: bool = False,
) -> Information:
    """Estimate the information that the agents' outputs hold about the target, and its terms.

    They are averaged over the labels that have a known cell.

    Parameters
    ----------
    P, y, order, random_state, multilabel
        As for ``plug_in_information``.
    consensus_proba : array-like of shape (rows, classes) or (rows, labels), optional
        The agents' consensus, which must not have been fitted on ``y``. Their mean by default.
    coverage : float, default=0.9
        Of the interval.
    n_permutations : int, optional
        The shuffles that measure the terms' bias, with the default of ``plug_in_information``.
    """
    check_number("coverage", coverage, high=1, positive=True)
    votes = VoteChunks(P, multilabel)
    truth, decisions = votes.truth(y), votes.decisions()
    consensus = None if consensus_proba is None else _consensus(consensus_proba, votes)
    order = choose_order(order, votes, truth)
    shuffles = choose_permutations(n_permutations, truth)
    seed, most = resolve_seed(random_state), _MOST_NUMBERS // votes.values[:, 0].size
    found, relevances = [], []
    for label in np.flatnonzero((truth != UNKNOWN).any(1)).tolist():
        known, rng = np.flatnonzero(truth[label] != UNKNOWN), np.random.default_rng(seed)
        rows = draw_rows(known, max(most, _FEWEST_SAMPLED), rng)
        outputs = _of_label(votes, label, rows)
        combined = outputs.mean(0) if consensus is None else _of_label(consensus, label, rows)[0]
        joint = _joint(outputs, combined, truth[label, rows], coverage, rng)
        decided, true = decisions[label][:, known], truth[label, known]
        own, *terms = _Chance(decided, shuffles, rng).terms(true, order == len(decided), joint[0])
        found.append([*joint, *terms])
        relevances.append(own)
    fields: list[Any] = [*np.mean(found, axis=0).tolist(), order, np.mean(relevances, axis=0)]
    return Information(*fields)


def consensus_information_loss(
    P: Any, y: Any, consensus_proba: Any, *, multilabel: bool = False
) -> float:
    """Return what the consensus throws away, in nats: `information`'s ``joint - consensus``."""
    found = information(
        P, y, consensus_proba=consensus_proba, n_permutations=0, multilabel=multilabel
    )
    return found.joint - found.consensus


def _consensus(proba: Any, votes: VoteChunks) -> VoteChunks:
    values = as_array(proba, "consensus_proba")
    if values.shape != votes.values.shape[1:]:
        raise InputError(
            f"consensus_proba must have the shape of one agent's probabilities, "
            f"{votes.values.shape[1:]}, not {values.shape}."
        )
    consensus = VoteChunks(values[None], votes.multilabel)
    try:
        consensus.decisions()
    except InputError as error:
        raise InputError(f"consensus_proba is checked as a P of one agent. {error}") from None
    return consensus


def _of_label(votes: VoteChunks, label: int, rows: np.ndarray) -> np.ndarray:
    """Return ``(agents, rows, classes)``."""
    values = votes.values[:, rows, label, None] if votes.multilabel else votes.values[:, rows]
    return encode_votes(values, votes.multilabel)[:, :, 0].numpy()


def _joint(
    outputs: np.ndarray, consensus: np.ndarray, truth: np.ndarray, coverage: float, rng: Generator
) -> list[float]:
    """Return the joint information, its interval, the consensus's and the target's entropy."""
    classes, truth, counts = np.unique(truth, return_inverse=True, return_counts=True)
    prior, most = np.log(counts / len(truth)), entropy(truth)
    inputs = np.concatenate([consensus[None], outputs])
    scores = np.log(inputs[..., classes].clip(_LEAST_PROBABILITY))
    scores -= scores.mean(2, keepdims=True)
    scores -= scores.mean(1, keepdims=True)
    scores /= scores.std((1, 2), keepdims=True).clip(1e-9)
    folds = deal(truth, _FOLDS, rng.random(len(truth)))
    alone, _ = _stack(scores[:1], truth, prior, folds, _LIGHT_RIDGE)
    stacks = [_stack(scores, truth, prior, folds, ridge) for ridge in _AGENT_RIDGES]
    # Counts of whole patterns, without the row itself, find what no weighted sum can.
    pattern = patterns_of(outputs.argmax(-1))
    both = patterns_of(np.stack([pattern, truth]))
    alike = np.bincount(both)[both] - 1 + _PATTERN_PRIOR * np.exp(alone)
    counted = np.log(alike / (np.bincount(pattern)[pattern] - 1 + _PATTERN_PRIOR))
    gains = np.stack([alone, counted, *(held_out for held_out, _ in stacks)]) - prior[truth]
    best = gains[gains.mean(1).argmax()]
    margin = ndtri((1 + coverage) / 2) * best.std() / len(truth) ** 0.5
    # What the model lost for lack of rows lies between its held-out and its in-sample loss.
    flattered = max(best.mean(), (stacks[-1][1] - prior[truth]).mean())
    values = [best.mean(), best.mean() - margin, flattered + margin, gains[0].mean(), most]
    return np.clip(values, 0, most).tolist()


def _stack(
    scores: np.ndarray, truth: np.ndarray, prior: np.ndarray, folds: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh ``scores`` ``(inputs, rows, classes)`` in a logistic model. The first is the consensus.

    Return the log probability of each row's ``truth``, out of fold and in sample.
    """
    n_inputs, n_rows, n_classes = scores.shape
    # In these units every weight has a ridge of 1, and the loss is as curved in all directions.
    ridges = [_LIGHT_RIDGE] + [ridge] * (n_inputs - 1)
    flat = scores.reshape(n_inputs, -1) / np.sqrt(ridges)[:, None]
    sizes, directions = np.linalg.eigh(flat @ flat.T)
    curvature = np.concatenate([sizes.clip(0) / (2 * n_classes), n_rows * np.exp(prior) / 2]) + 1
    flat, each = directions.T @ flat, np.arange(n_rows)
    # The last replica sees every row.
    seen = folds != np.arange(_FOLDS + 1)[:, None]

    def log_proba(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = steps.reshape(len(seen), -1) / np.sqrt(curvature)
        logits = (weights[:, :n_inputs] @ flat).reshape(-1, n_rows, n_classes)
        return weights, log_softmax(logits + (prior + weights[:, n_inputs:])[:, None], axis=2)

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        weights, logs = log_proba(steps)
        errors = np.exp(logs)
        errors[:, each, truth] -= 1
        errors *= seen[..., None]
        slope = np.hstack([errors.reshape(len(seen), -1) @ flat.T, errors.sum(1)]) + weights
        value = np.square(weights).sum() / 2 - (logs[:, each, truth] * seen).sum()
        return value, (slope / np.sqrt(curvature)).ravel()

    start, options = np.zeros(len(seen) * len(curvature)), {"maxiter": _MOST_STEPS, "ftol": 1e-6}
    logs = log_proba(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)[1]
    return logs[folds, each, truth], logs[-1, each, truth]


@dataclass(frozen=True)
class _Chance:
    """Sets counts on the ``decisions`` against the same counts on shuffled rows."""

    decisions: np.ndarray
    n_shuffles: int
    rng: Generator

    def terms(self, truth: np.ndarray, is_exact: bool, joint: float) -> tuple[Any, ...]:
        """Return each agent's relevance, their sum, the redundancy and the conditional one."""
        decisions = self.decisions
        chance = [relevance(decisions, self.rng.permutation(truth)) for _ in range(self.n_shuffles)]
        most = np.minimum([entropy(decided) for decided in decisions], entropy(truth))
        own = _adjusted(relevance(decisions, truth), chance, most)
        total = max(0.0, float(own.sum()))
        redundancy, conditional = (self._shared(given, is_exact) for given in (0 * truth, truth))
        if redundancy and not is_exact:
            # A tree of pairs misses most of what agents share through the target itself.
            redundancy = max(redundancy, total + conditional - joint)
        return own.clip(0), total, redundancy, conditional

    def _shared(self, given: np.ndarray, is_exact: bool) -> float:
        """Return the total correlation of the decisions, among rows with the same ``given``."""

        def left(codes: np.ndarray) -> float:
            return entropy(patterns_of(np.vstack([codes, given]))) - entropy(given)

        def counted(decided: np.ndarray) -> float:
            if is_exact:
                return sum(entropies) - left(decided)
            return spanning_tree(conditional_information(decided, given))[1]

        entropies = [left(decided) for decided in self.decisions]
        seen, chance = counted(self.decisions), list(map(counted, self._shuffled(given)))
        if chance and seen <= np.mean(chance) + _CHANCE_DEVIATIONS * np.std(chance):
            return 0.0
        return max(0.0, float(_adjusted(seen, chance, sum(entropies) - max(entropies))))

    def of_pairs(self, given: np.ndarray) -> np.ndarray:
        counted = conditional_information(self.decisions, given)
        chance = [conditional_information(one, given) for one in self._shuffled(given)]
        entropies = counted.diagonal()
        found = _adjusted(counted, chance, np.minimum.outer(entropies, entropies)).clip(0)
        np.fill_diagonal(found, entropies)
        return found

    def _shuffled(self, given: np.ndarray) -> Iterator[np.ndarray]:
        """Yield decisions of agents that are independent among rows with the same ``given``."""
        strata = [np.flatnonzero(given == value) for value in np.unique(given)]
        for _ in range(self.n_shuffles):
            shuffled = np.empty_like(self.decisions)
            for rows in strata:
                shuffled[:, rows] = self.rng.permuted(self.decisions[:, rows], axis=1)
            yield shuffled


def _adjusted(counted: Any, chance: list[Any], most: Any) -> np.ndarray:
    """Rescale a count so that its mean by ``chance`` becomes 0, and its ``most`` stays."""
    bias = np.mean(chance, axis=0) if chance else 0.0
    return most * (counted - bias) / np.maximum(most - bias, 1e-9)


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


def pairwise_information(
    P: Any, y: Any = None, *, n_permutations: int | None = None, multilabel: bool = False
) -> PairwiseInformation:
    """Return the mutual, conditional and interaction information of each pair of agents.

    They are averaged over labels. The parameters are as for ``information``; with ``y``, all three
    cover only the known cells. ``n_permutations=0`` leaves the counts' bias in.
    """
    votes, rng = VoteChunks(P, multilabel), np.random.default_rng(0)
    decisions = votes.decisions()
    truth = np.zeros_like(decisions[:, 0], int) if y is None else votes.truth(y)
    n_shuffles = choose_permutations(n_permutations, truth)
    labels = [(_Chance(own, n_shuffles, rng), y) for own, y in known_by_label(decisions, truth)]
    mutual = mean_of_defined(chance.of_pairs(0 * true) for chance, true in labels)
    if y is None:
        return PairwiseInformation(mutual)
    conditional = mean_of_defined(chance.of_pairs(true) for chance, true in labels)
    return PairwiseInformation(mutual, conditional, conditional - mutual)

"""Learning from positives only: labels of one class, beside unlabelled rows of both.

Positives against a sample of all rows rank the rows as positives against negatives would (Elkan and
Noto, 2008). The positives' ranks give their share. A second fit then sets them against rows that
are drawn by their chance of being negative.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from genens.data.number_task import Number
from genens.data.problem import Problem, draw_rows
from genens.errors import InputError
from genens.evaluation.checks import UNLIKE
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.estimate import tails
from genens.evaluation.evaluation import Evaluation, Trial
from genens.limits import FEWEST_ROWS
from genens.notes import FitNote
from genens.training.trust import EnsemblePredictor, proba_on

Train = Callable[[Problem, ClassWeights], tuple[EnsemblePredictor, Trial]]

_NEGATIVES_FOR_EACH, _FEWEST_NEGATIVES, _RANKED_ROWS = 4, 200, 5000
_SHARES = np.linspace(0.005, 0.995, 100)
# People collect the rarer class: a Beta prior on its share.
_PRIOR = (2.0, 5.0)
# On the negatives' normal scale, the positives lie this far off and have this spread.
_DISTANCES, _SPREADS = np.geomspace(0.3, 6, 14), (0.7, 1.0)
_DISTANCE_PRIOR = -0.5 * (np.log(_DISTANCES / 1.3) / 0.8) ** 2
# Ranks are counted in bands, which are narrow at the top. This share of positives may be anywhere.
_EDGES, _STRAYS = np.linspace(0, 1, 21) ** 1.5, 0.02


def has_positives_only(problem: Problem, known: Evaluation, is_listed: bool) -> bool:
    """Whether the labels are a sample of one class, besides any that were selected.

    Random labels may all be of a common class too. Then they are like the other rows, and rows are
    selected to find the other class.
    """
    if problem.has_votes or problem.lacks_classes:
        return not problem.has_votes
    if problem.at_random or problem.targets.shape[1:] != (1, 2) or isinstance(problem.task, Number):
        return False
    drawn = problem.targets[~problem.selected, 0].sum(0)
    selected = problem.targets[problem.selected, 0].sum(0)
    is_unlike = any(check == UNLIKE for check, *_ in known.findings)
    is_sample = is_unlike or (is_listed and selected[drawn.argmax()] > 0)
    return bool(drawn.min() == 0 and drawn.max() >= FEWEST_ROWS and is_sample)


def fit_positives(
    problem: Problem, train: Train, given: ClassWeights, known: Evaluation
) -> tuple[EnsemblePredictor, Trial, ClassWeights]:
    """Return the fit, its trial without scores, and the weights that give it the true shares."""
    # Selected labels are no sample of their class, so only the second fit sees them.
    positives, others = problem.labeled_rows, problem.unlabeled_rows
    is_hidden = problem.selected & (len(positives) - problem.selected.sum() >= FEWEST_ROWS)
    positives = positives[~is_hidden[positives]]
    if len(positives) < FEWEST_ROWS or len(others) < 4 * FEWEST_ROWS:
        raise InputError(
            f"Learning from labels of one class needs {FEWEST_ROWS} of them, and "
            f"{4 * FEWEST_ROWS} unlabelled rows. Label more rows, or some of the other class."
        )
    rng = np.random.default_rng(known.seed)
    positive = int(problem.targets[positives[0], 0].argmax())
    n = min(max(_FEWEST_NEGATIVES, _NEGATIVES_FOR_EACH * len(positives)), len(others) // 2)
    sample = draw_rows(others, n, rng)
    first = _with_negatives(problem, sample, positive, is_hidden)
    predictor, trial = train(first, ClassWeights())
    ranked = draw_rows(np.setdiff1d(others, sample), _RANKED_ROWS, rng)
    scores = proba_on(predictor, problem, ranked)[:, positive]
    if trial.out_of_fold is None:
        raise InputError("Learning from labels of one class needs a schedule with folds.")
    held = trial.aligned
    held = problem.task.probabilities(trial.out_of_fold[1]) if held is None else held
    own = held[np.isin(first.labeled_rows, positives), positive]
    below = (np.sort(scores).searchsorted(own) + np.sort(scores).searchsorted(own, "right")) / 2
    posterior = share_posterior(1 - below / len(scores))
    low, high, share = _SHARES[posterior.cumsum()[:-1].searchsorted([*tails(known.level), 0.5])]
    if given.prior is not None:
        low = share = high = given.prior[positive]

    # A row's odds are in proportion to its chance of being positive, whose mean is the share.
    odds = scores / (1 - scores).clip(1e-9)
    factors = np.geomspace(1e-6, 1e6, 200)[:, None]
    chances = (factors * odds).clip(max=0.99)
    chances = 1 - chances[np.abs(chances.mean(1) - share).argmin()]
    n = int(np.clip(chances.sum() / 2, FEWEST_ROWS, n))
    negatives = rng.choice(ranked, n, replace=False, p=chances / chances.sum())
    second = _with_negatives(problem, negatives, positive, [])
    counts = second.targets[:, 0].sum(0).cpu().numpy().astype(float)
    weights = ClassWeights(_pair(share, positive), counts / counts.sum())
    predictor, trial = train(second, weights)

    name = problem.task.classes.tolist()[positive]
    note = FitNote.POSITIVES_ONLY(label=name)
    fair = np.zeros(len(problem.labeled_rows), bool)
    unscored = Trial(trial.voters, trial.agents, fair, None, None, notes=(note,))
    ends = np.sort([_pair(low, positive), _pair(high, positive)], axis=0)
    return predictor, unscored, replace(weights, ends=ends)


def share_posterior(ranks: np.ndarray) -> np.ndarray:
    """Return the posterior on a grid, given the share of unlabelled rows above each positive.

    A perfect score would spread the positives evenly over the top, as far as their share reaches.
    The binormal model allows for a score that is less than perfect.
    """
    counts, thresholds = np.histogram(ranks, _EDGES)[0], np.linspace(10, -5, 150)
    prior = (_PRIOR[0] - 1) * np.log(_SHARES) + (_PRIOR[1] - 1) * np.log1p(-_SHARES)
    found = ndtr((_DISTANCES[:, None] - thresholds) / np.array(_SPREADS)[:, None, None])
    fits = np.empty((len(_SHARES), *found.shape[:2]))
    for at, share in enumerate(_SHARES):
        above = share * found + (1 - share) * ndtr(-thresholds)
        for own in np.ndindex(found.shape[:2]):
            chances = np.diff(np.interp(_EDGES, above[own], found[own]))
            fits[at][own] = counts @ np.log(chances + _STRAYS * np.diff(_EDGES))
    joint = np.logaddexp.reduce((fits + _DISTANCE_PRIOR).reshape(len(fits), -1), axis=1) + prior
    return np.exp(joint - np.logaddexp.reduce(joint))


def _pair(share: float, positive: int) -> np.ndarray:
    return np.array([1 - share, share] if positive else [share, 1 - share])


def _with_negatives(problem: Problem, rows: np.ndarray, positive: int, hidden: Any) -> Problem:
    targets, known = problem.targets.clone(), problem.known.clone()
    targets[hidden], known[hidden] = 0, False
    targets[rows, 0, 1 - positive], known[rows] = 1, True
    selected = np.zeros(len(known), bool)
    return replace(problem, targets=targets, known=known, selected=selected, time=None)

"""Who is right: each source's accuracy, the rows on which they differ, and those worth a label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import betabinom

from genens.data.problem import Problem
from genens.data.sources import differences, indicators
from genens.evaluation.estimate import tails
from genens.evaluation.evaluation import Evaluation
from genens.evaluation.profile import LEAST_GAP, Contrast
from genens.notes import FitNote, Note

# The model's view of a source's accuracy counts as so many labelled votes, with labels to check it
# and without: sources that err together flatter each other.
_CHECKED_VOTES, _UNCHECKED_VOTES = 4.0, 1.5
# A shift of all accuracies is shrunk by so many labelled rows.
_SHIFT_ROWS = 5
# Sources copy each other if they differ on less than this share of their rows, and have so many.
_COPY_DISTANCE, _FEWEST_COPIED = 0.03, 20
# A source is trusted if its votes have this share of the usual weight.
_TRUSTED = 0.5
_MOST_NAMED, _FALSE_ALARMS, _SHORTLIST = 3, 0.01, 2000


def evenly_voted(problem: Problem, seed: int) -> tuple[Problem, list[Note]]:
    """Hide votes from labelled rows, where a source has seen far more of those than of the rest.

    Otherwise the folds would test on rows that are easier than the ones to label.
    """
    if (votes := problem.table.blocks.get("votes")) is None or not problem.is_open.any():
        return problem, []
    rows = np.flatnonzero(~problem.is_open & ~problem.selected)
    own, others = votes[rows] > 0, (votes[problem.is_open] > 0).sum(0)
    kept = np.ones(len(others))
    for at in np.flatnonzero(own.any(0)):
        filled = Contrast(own[:, at].sum(), len(rows), others[at], problem.is_open.sum())
        # With picked labels, a rule for a rare class rightly fires more on the labelled rows.
        matters = filled.gap >= LEAST_GAP and len(np.unique(votes[rows, at][own[:, at]])) > 1
        if matters and filled.is_higher(_FALSE_ALARMS / len(others)):
            kept[at] = filled.usual / filled.share
    if (kept == 1).all():
        return problem, []
    votes = votes.copy()
    votes[rows] *= np.random.default_rng(seed).random((len(rows), 1)) < kept
    table = replace(problem.table, blocks={**problem.table.blocks, "votes": votes})
    return replace(problem, table=table), [FitNote.UNEVEN_VOTES(n=(kept < 1).sum())]


def source_table(
    problem: Problem,
    votes: np.ndarray,
    names: Sequence[str],
    outputs: np.ndarray,
    found: Evaluation,
    evidence: np.ndarray,
) -> pd.DataFrame:
    """Return ``sources_``. ``outputs`` are the model's probabilities on the unlabelled rows.

    The model says how often a source is right, and the labels how far to believe it. An interval is
    for the share of all of a source's votes that are right, of which the labelled ones are known.
    """
    classes, n_classes = problem.task.classes.tolist(), problem.n_classes
    marks, truth = indicators(votes, n_classes), problem.task.probabilities(problem.targets)

    def confusions(rows: np.ndarray, proba: np.ndarray) -> np.ndarray:
        return (marks[rows].T @ proba.astype(float)).reshape(len(names), n_classes, n_classes)

    def hits_and_votes(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return counts.trace(axis1=1, axis2=2), counts.sum((1, 2)).round()

    random = np.setdiff1d(problem.labeled_rows, np.flatnonzero(problem.selected))
    labeled = confusions(problem.labeled_rows, truth[problem.labeled_rows])
    expected = confusions(problem.unlabeled_rows, outputs)
    (hits, n_labeled), (likely, n_open) = hits_and_votes(labeled), hits_and_votes(expected)
    mean, strength = (likely + 0.25) / (n_open + 0.5), _UNCHECKED_VOTES
    tested, n_tested = np.zeros((2, len(names)))
    if (out_of_fold := found.out_of_fold) is not None and out_of_fold.scored.any():
        rows, proba = out_of_fold.rows[out_of_fold.scored], out_of_fold.proba[out_of_fold.scored]
        tested, n_tested = hits_and_votes(confusions(random, truth[random]))
        stated, n_stated = hits_and_votes(confusions(rows, proba))
        shift = (hits_and_votes(confusions(rows, truth[rows]))[0] - stated).sum()
        mean = mean + shift / n_stated.sum().clip(1) * len(rows) / (len(rows) + _SHIFT_ROWS)
        strength = _CHECKED_VOTES
    mean = mean.clip(0.02, 0.98)
    right, wrong = strength * mean + tested, strength * (1 - mean) + n_tested - tested
    total = np.where(n_labeled + n_open > 0, n_labeled + n_open, np.nan)
    # Beyond so many votes, the share among them is that of the source.
    draws = n_open.clip(1, 200)
    ends = (betabinom.ppf(end, draws, right, wrong) / draws for end in tails(found.level))
    accuracy, low, high = (
        (hits + n_open * one) / total for one in (right / (right + wrong), *ends)
    )

    lead = evidence.diagonal(0, 1, 2) - evidence.mean(2)
    usage = (labeled + expected).sum(2)
    trust = ((lead * usage).sum(1) / total).clip(0)
    mistakes = ((labeled + expected) * (1 - np.eye(n_classes))).reshape(len(names), -1)
    said, meant = np.divmod(mistakes.argmax(1), n_classes)
    is_copy = (differences(votes) < _COPY_DISTANCE) & (total >= _FEWEST_COPIED)
    np.fill_diagonal(is_copy, False)
    columns = {
        "coverage": (votes > 0).mean(0),
        "accuracy": accuracy,
        "low": np.minimum(low, accuracy),
        "high": np.maximum(high, accuracy),
        "trust": np.nan_to_num(trust / (np.nansum(trust) or 1)),
        "labelled_votes": n_labeled.astype(int),
        "confusion": [
            f"{classes[one]} for {classes[other]}" if n >= 1 else ""
            for one, other, n in zip(said, meant, mistakes.max(1), strict=True)
        ],
        "confused": mistakes.max(1) / total,
        "copies": [_some(names, np.flatnonzero(row)) for row in is_copy],
    }
    return pd.DataFrame(columns, pd.Index(names, name="source"))


def _some(names: Sequence[str], chosen: np.ndarray) -> str:
    more = [f"{len(chosen) - _MOST_NAMED} more"] * (len(chosen) > _MOST_NAMED)
    return "; ".join([*(names[at] for at in chosen[:_MOST_NAMED]), *more])


def conflicts(
    sources: pd.DataFrame, votes: np.ndarray, proba: np.ndarray, decided: np.ndarray, classes: Any
) -> pd.DataFrame:
    """Return the rows on which a trusted source differs from the model, the sharpest first."""
    trust, names = sources["trust"].to_numpy(), sources.index.tolist()
    usual = np.average(trust, weights=sources["coverage"] + 1e-12)
    votes = votes * (trust >= _TRUSTED * usual)
    predicted = np.searchsorted(classes, decided)
    rows = np.flatnonzero(((votes > 0) & (votes != 1 + predicted[:, None])).any(1))
    votes, predicted, own = votes[rows], predicted[rows], np.arange(len(rows))
    by_answer = np.kron(trust[:, None] + 1e-12, np.eye(len(classes)))
    weights = indicators(votes, len(classes)) @ by_answer
    backing, weights[own, predicted] = weights[own, predicted], 0
    rival, confidence = weights.argmax(1), proba[rows, predicted]

    def voters(choice: np.ndarray) -> list[str]:
        return [_some(names, np.flatnonzero(row)) for row in votes == 1 + choice[:, None]]

    columns = {
        "row": rows,
        "prediction": decided[rows],
        "confidence": confidence,
        "rival": classes[rival],
        "score": weights.sum(1) / (weights.sum(1) + backing),
        "for_prediction": voters(predicted),
        "for_rival": voters(rival),
    }
    frame = pd.DataFrame(columns).sort_values(["score", "confidence"], ascending=[False, True])
    return frame.reset_index(drop=True)


def most_settling(
    votes: np.ndarray, proba: np.ndarray, rows: np.ndarray, labeled: np.ndarray, n: int
) -> np.ndarray:
    """Return ``n`` of the ``rows``, whose labels would settle the most doubt on all the others.

    A label tests each answer that the row got, which matters as far as that answer is given on
    doubtful rows, and has not been tested yet. ``proba`` is that of the ``rows``.
    """
    n_classes, doubt = proba.shape[1], 1 - proba.max(1)
    marks = indicators(votes[rows], n_classes)
    stakes, tests = marks.T @ doubt, 1 + indicators(votes[labeled], n_classes).sum(0)
    best = np.argsort(-doubt, kind="stable")[: max(n, _SHORTLIST)]
    marks, doubt, chosen = marks[best], doubt[best], list[int]()
    for _ in range(min(n, len(best))):
        # A row without a vote settles itself, and those like it.
        gain = doubt * (1 + marks @ np.sqrt(stakes / tests**2) / np.sqrt(marks.sum(1).clip(1)))
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        tests[marks[[chosen[-1]]].indices] += 1
    return rows[best[chosen]]

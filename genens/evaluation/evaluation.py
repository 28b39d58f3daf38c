"""The result of a fit: its out-of-fold predictions, and all that follows from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from genens.data.groups import fingerprints
from genens.data.number_task import Number
from genens.data.problem import Problem, draw_rows
from genens.data.schema import Schema
from genens.data.tasks import Task
from genens.evaluation.checks import Finding, check_labelled_rows
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.estimate import Estimate, Outcomes, OutOfFold, UnlabeledEffect
from genens.evaluation.profile import Profile
from genens.evaluation.scorers import PrecisionScorer, Scorer, narrowed, scorer_type
from genens.limits import FEWEST_GROUPS, FEWEST_ROWS
from genens.notes import FitNote, Note
from genens.stored import stored

# A number is an outlier beyond this many times the range of the others.
_FAR = 5
# Bounds the out-of-fold votes that a model keeps, and so the size of its file.
_RECORD_ELEMENTS = 2**23


@dataclass(frozen=True, eq=False)
class Trial:
    """What training hands over to be judged.

    Attributes
    ----------
    voters : DataFrame
        For each vote, its ``agent``, that agent's ``kind`` and ``view``, whether it had ``agreed``,
        and its share of the ``trust``.
    fair : (labelled rows,)
        Marks the rows that a fold can hold out.
    out_of_fold : tuple or None
        The votes ``(voters, labelled rows, labels, classes)`` and their consensus, each row by
        the fold that held it out. None without folds.
    supervised : callable or None
        Fits again without the unlabelled rows, and returns that fit's out-of-fold consensus.
    splits_units : bool
        Whether the folds split groups or copies, which makes every out-of-fold score too high.
    notes : tuple of Note
        What the user should know about the training.
    """

    voters: pd.DataFrame
    fair: np.ndarray
    out_of_fold: tuple[Tensor, Tensor] | None
    supervised: Callable[[], Tensor] | None
    splits_units: bool = False
    notes: tuple[Note, ...] = ()


@stored("evaluation")
@dataclass(frozen=True, eq=False)
class Evaluation:
    """What is known about a fit. Answers, reports and commands read this, and not the estimator.

    A model without folds has no ``out_of_fold`` predictions, nor what follows from them. To add a
    statement about a fit, add a function that reads those, or a field that ``evaluate`` fills.

    Attributes
    ----------
    findings
        What the checks of the labelled rows found.
    profile
        What new rows are checked against, if the model has it.
    labeled_rows, labeled_fingerprints
        The positions and the hashes by which the model knows the rows that it has labels of.
    """

    task: Task
    seed: int
    weights: ClassWeights = field(default_factory=ClassWeights)
    out_of_fold: OutOfFold | None = None
    estimate: Estimate | None = None
    unlabeled_effect: UnlabeledEffect | None = None
    leaderboard: pd.DataFrame | None = None
    notes: tuple[Note, ...] = ()
    findings: tuple[Finding, ...] = ()
    profile: Profile | None = None
    labeled_rows: np.ndarray | None = None
    labeled_fingerprints: np.ndarray | None = None

    def checked(self, X: Any, schema: Schema, problem: Problem) -> "Evaluation":
        """Check the labelled rows, and remember what knowing and checking later rows takes."""
        return replace(
            self,
            findings=tuple(check_labelled_rows(X, schema, problem, self.weights.prior)),
            profile=Profile.of(X, schema, problem),
            labeled_rows=problem.labeled_rows,
            labeled_fingerprints=fingerprints(problem.table.take(problem.labeled_rows)),
        )

    def for_part(self, same_rows: bool = True) -> "Evaluation":
        """Return what also holds for a member: no score, and on other columns no known rows."""
        rows = (self.labeled_rows, self.labeled_fingerprints) if same_rows else (None, None)
        return Evaluation(
            self.task,
            self.seed,
            profile=self.profile,
            labeled_rows=rows[0],
            labeled_fingerprints=rows[1],
        )

    def noting(self, *notes: Note) -> "Evaluation":
        return replace(self, notes=(*self.notes, *notes))

    def reported(self, votes: Tensor) -> np.ndarray:
        """Turn ``(rows, labels, classes)`` into the task's columns, under the class prior."""
        return self.weights.reweight(self.task.probabilities(votes))

    def decide(self, proba: np.ndarray) -> np.ndarray:
        """Return what ``predict`` makes of the probabilities from ``predict_proba``."""
        return self.task.decide(self.weights.decision_scores(proba))

    def scorer(self, truth: np.ndarray, units: np.ndarray | None = None) -> Scorer:
        scorer = scorer_type(self.task)(truth, self.task, self.weights, units)
        if isinstance(scorer, PrecisionScorer) and self.out_of_fold is not None:
            scorer.unlearned = ~(self.out_of_fold.truth == 1).any(0)
        return scorer

    def outcomes(self) -> Outcomes | None:
        """Return the scored out-of-fold predictions beside their labels, if there are any."""
        out_of_fold = self.out_of_fold
        if out_of_fold is None or not out_of_fold.scored.any():
            return None
        scored = out_of_fold.scored
        return self.scorer(out_of_fold.truth[scored]).outcomes(
            out_of_fold.proba[scored], self.tested()[scored]
        )

    def tested(self) -> np.ndarray:
        """Mark the labelled rows whose out-of-fold probabilities are real, and may be measured.

        The only label of a class cannot be held out, and is recorded as a made-up miss.
        """
        assert self.out_of_fold is not None
        truth, fair = self.out_of_fold.truth, self.out_of_fold.fair
        return self.out_of_fold.scored & (self.task.strata(truth)[1] if fair is None else fair)

    def with_unlabeled(self, problem: Problem, proba: np.ndarray) -> "Evaluation":
        """Narrow the estimate by the probabilities on unlabelled rows, if all rows are alike."""
        if (
            self.estimate is None
            or self.weights.prior is not None
            or problem.units.of_row is not None
        ):
            return self
        decided = self.weights.decision_scores(proba).argmax(1)
        return replace(
            self, estimate=narrowed(self.estimate, proba[np.arange(len(proba)), decided])
        )

    def of_voters(self, chosen: list[int]) -> "Evaluation":
        """Return the evaluation of a fit that keeps these votes only."""
        if self.out_of_fold is None:
            return self
        return replace(
            self, out_of_fold=replace(self.out_of_fold, votes=self.out_of_fold.votes[chosen])
        )


def evaluate(problem: Problem, trial: Trial, weights: ClassWeights, seed: int) -> Evaluation:
    """Score a trial on the labelled rows that were drawn at random."""
    task, rows = problem.task, problem.labeled_rows
    scored, truth = ~problem.selected[rows], task.truth(problem.targets[rows], problem.known[rows])
    too_few_scored = trial.out_of_fold is not None and trial.fair[scored].sum() < FEWEST_ROWS
    units = problem.units.take(rows).of_row
    too_few_units = units is not None and (
        trial.splits_units or len(np.unique(units[scored & trial.fair])) < FEWEST_GROUPS
    )
    notes = (
        *_scoring_notes(problem, trial, too_few_scored, too_few_units),
        *weights.notes(),
        *trial.notes,
        *_label_notes(problem, truth, scored),
    )
    found = Evaluation(task, seed, weights, leaderboard=_leaderboard(trial, np.nan), notes=notes)
    if trial.out_of_fold is None:
        return found
    votes, proba = map(task.probabilities, trial.out_of_fold)
    proba = weights.reweight(proba)
    # Average precision needs a positive.
    no_positive = task.multilabel and not (truth[scored] == 1).any()
    scored &= not (too_few_scored or too_few_units or no_positive)
    most = max(1000, _RECORD_ELEMENTS // trial.out_of_fold[0][:, 0].numel())
    kept = np.sort(draw_rows(np.arange(len(rows)), most, np.random.default_rng(seed)))
    record = OutOfFold(rows[kept], votes[:, kept], proba[kept], truth[kept], scored[kept])
    if units is not None:
        record = replace(record, units=units[kept], fair=trial.fair[kept])
    found = replace(found, out_of_fold=record)
    if not scored.any():
        return found
    scorer, effect = found.scorer(truth[scored], None if units is None else units[scored]), None
    if trial.supervised is not None and len(rows) < len(problem):
        supervised = weights.reweight(task.probabilities(trial.supervised()))
        effect = scorer.compare(proba[scored], supervised[scored])
    scores = [scorer.score(weights.reweight(vote[scored])) for vote in votes]
    return replace(
        found,
        estimate=scorer.estimate(proba[scored], len(problem) - len(rows)),
        unlabeled_effect=effect,
        leaderboard=_leaderboard(trial, scores),
    )


def _leaderboard(trial: Trial, scores: Any) -> pd.DataFrame:
    voters = trial.voters.assign(score=scores)
    by_agent = voters.assign(
        before=voters.score.mask(voters.agreed), after=voters.score.where(voters.agreed)
    ).groupby("agent", sort=False)
    columns = {"kind": "first", "before": "last", "after": "last", "trust": "sum", "view": "first"}
    return by_agent.agg(columns)


def _scoring_notes(
    problem: Problem, trial: Trial, too_few_scored: bool, too_few_units: bool
) -> Iterator[Note]:
    """Say which rows were scored and how they were held out, or why there is no estimate."""
    is_number, n, selected = isinstance(problem.task, Number), FEWEST_ROWS, problem.selected.sum()
    if trial.fair.sum() < n:
        yield (FitNote.TOO_FEW_NUMBERS if is_number else FitNote.TOO_FEW_LABELS)(n=n)
    elif trial.out_of_fold is None:
        yield FitNote.NO_FOLDS()
    if len(problem.labeled_rows) == len(problem):
        yield FitNote.SUPERVISED()
    if selected and too_few_scored:
        few = FitNote.TOO_FEW_RANDOM_NUMBERS if is_number else FitNote.TOO_FEW_RANDOM_LABELS
        yield few(selected=selected, n=n)
    elif selected:
        yield FitNote.SELECTED_UNSCORED(selected=selected)
    if trial.out_of_fold is None:
        return
    if too_few_units:
        few = FitNote.TOO_FEW_GROUPS if is_number else FitNote.TOO_FEW_GROUPS_A_CLASS
        yield few(n=n, groups=FEWEST_GROUPS)
        return
    yield from problem.units.notes
    if problem.units.of_row is not None and not trial.fair.all():
        yield FitNote.UNTESTABLE_ROWS(n=(~trial.fair).sum())


def _label_notes(problem: Problem, truth: np.ndarray, scored: np.ndarray) -> Iterator[Note]:
    """Speak of the labels themselves; ``scored`` is a mask over the labelled rows."""
    if isinstance(problem.task, Number):
        numbers = truth[:, 0]
        farthest = numbers[np.abs(numbers - np.median(numbers)).argmax()]
        others = numbers[numbers != farthest]
        distance = abs(farthest - np.median(others))
        if len(others) >= FEWEST_ROWS and 0 < _FAR * np.ptp(others) < distance:
            yield FitNote.OUTLYING_LABEL(label=farthest, low=others.min(), high=others.max())
    elif scored.any() and not (truth[scored] == 1).any():
        yield FitNote.NO_POSITIVES()
    elif unseen := (~(truth == 1).any(0)).sum():
        yield FitNote.UNSEEN_LABELS(unseen=unseen, n=truth.shape[1])

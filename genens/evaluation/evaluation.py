"""The result of a fit: its out-of-fold predictions, and all that follows from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from genens.data.devices import move
from genens.data.groups import fingerprints
from genens.data.number_task import Number
from genens.data.problem import Problem, draw_rows
from genens.data.schema import Schema
from genens.data.table import Table
from genens.data.tasks import Task
from genens.evaluation.checks import TIME, Finding, check_ease, is_repaired
from genens.evaluation.class_weights import ClassWeights, has_equal_counts
from genens.evaluation.estimate import LEVEL, Estimate, Outcomes, OutOfFold, UnlabeledEffect
from genens.evaluation.label_shift import ColumnEvidence, ShareEstimate
from genens.evaluation.profile import Profile
from genens.evaluation.scorers import Scorer, narrowed, scorer_type
from genens.evaluation.unexplored import UnexploredRegion, find_unexplored
from genens.limits import FEWEST_GROUPS, FEWEST_ROWS
from genens.notes import FitNote, Note
from genens.stored import stored_dataclass

# Bounds the out-of-fold votes that a model keeps, and so the size of its file.
_RECORD_ELEMENTS = 2**23
# A class without labels swells the share of the one that it is taken for, by up to this factor.
_PICKING_SLACK = 2
# So many unlabelled rows tell as much as all, whose views would take more memory than the fit.
_MOST_UNLABELED = 20_000


@dataclass(frozen=True, eq=False)
class Trial:
    """What training hands over to be judged."""

    # For each vote, its `agent`, that agent's `kind` and `view`, whether it had `agreed`, and its
    # share of the `trust`.
    voters: pd.DataFrame
    # The unfitted agents, by name.
    agents: dict[str, Any]
    # (labelled rows,): marks the rows that a fold can hold out.
    fair: np.ndarray
    # The votes `(voters, labelled rows, labels, classes)` and their consensus, each row by the fold
    # that held it out. None without folds.
    out_of_fold: tuple[Tensor, Tensor] | None
    # Fits again without the unlabelled rows, and returns that fit's out-of-fold consensus.
    supervised: Callable[[], Tensor] | None
    # Whether the folds split groups or copies, which makes every out-of-fold score too high.
    splits_units: bool = False
    # What the user should know about the training.
    notes: tuple[Note, ...] = ()
    # (labelled rows,): as in `Folds`, if they went forward in time.
    period: np.ndarray | None = None
    # Whether the consensus is as sure as it is right, so that it may be reweighted.
    is_tempered: bool = False
    # (labelled rows, classes): the out-of-fold consensus on the full fit's scale, if the classes'
    # shares can be estimated.
    aligned: np.ndarray | None = None
    # The probabilities on the training rows, if the decision is to be balanced.
    training_proba: np.ndarray | None = None
    # The votes that the ensemble keeps, if not all.
    kept: list[int] | None = None


@stored_dataclass("evaluation")
class Evaluation:
    """What is known about a fit. Answers, reports and commands read this, and not the estimator.

    A model without folds has no ``out_of_fold`` predictions, nor what follows from them. To add a
    statement about a fit, add a function that reads those, or a field that ``evaluate`` fills.
    """

    task: Task
    seed: int
    weights: ClassWeights = field(default_factory=ClassWeights)
    out_of_fold: OutOfFold | None = None
    estimate: Estimate | None = None
    unlabeled_effect: UnlabeledEffect | None = None
    leaderboard: pd.DataFrame | None = None
    notes: tuple[Note, ...] = ()
    # What the checks of the labelled rows found.
    findings: tuple[Finding, ...] = ()
    # What new rows are checked against, if the model has it.
    profile: Profile | None = None
    # The positions and the hashes by which the model knows the rows that it has labels of.
    labeled_rows: np.ndarray | None = None
    labeled_fingerprints: np.ndarray | None = None
    # Where unlabelled rows are unlike every labelled one, if anywhere.
    region: UnexploredRegion | None = None
    # For each wild label of a number: its `row`, the label `given`, and from a model with folds the
    # number `suggested` and its `deviation`.
    wild_labels: pd.DataFrame | None = None
    # An ensemble's `sources_`, if anything votes.
    sources: pd.DataFrame | None = None
    # That of every interval.
    level: float = LEVEL

    def remembering(self, X: Any, schema: Schema, problem: Problem) -> "Evaluation":
        """Keep what knowing and checking later rows takes."""
        return replace(
            self,
            profile=Profile.of(X, schema, problem),
            labeled_rows=problem.labeled_rows,
            labeled_fingerprints=fingerprints(problem.table.take(problem.labeled_rows)),
        )

    def not_forward(self, has_folds: bool) -> "Evaluation":
        """Withdraw the repair of time. Folds that were drawn at random fail its check instead."""
        failed = [(TIME, "", FitNote.NOT_FORWARD(n=FEWEST_ROWS))] * has_folds
        findings = (*(one for one in self.findings if one[0] != TIME), *failed)
        notes = tuple(note for note in self.notes if note.code != FitNote.TIME_USED.code)
        return replace(self, findings=findings, notes=notes)

    @property
    def failed_checks(self) -> list[Finding]:
        """The findings that no repair has answered, which put the estimate in doubt."""
        return [finding for finding in self.findings if not is_repaired(finding)]

    def unexplored(self, table: Table) -> np.ndarray:
        """Mark the rows of a freshly encoded table that are unlike every labelled row."""
        found = np.zeros(len(table), dtype=bool) if table.wild is None else table.wild.copy()
        if self.region is not None:
            found |= move(self.region, table.device).holds(table)
        if found.any() and self.labeled_fingerprints is not None:
            prints = fingerprints(table.take(np.flatnonzero(found)))
            found[found] = ~np.isin(prints, self.labeled_fingerprints)
        return found

    def for_part(self, same_rows: bool = True) -> "Evaluation":
        """Return what also holds for a member: no score, and on other columns no known rows."""
        known = ("profile", "labeled_rows", "labeled_fingerprints") if same_rows else ("profile",)
        return Evaluation(self.task, self.seed, **{name: getattr(self, name) for name in known})

    def noting(self, *notes: Note) -> "Evaluation":
        return replace(self, notes=(*self.notes, *notes))

    def reported(self, votes: Tensor) -> np.ndarray:
        """Turn ``(rows, labels, classes)`` into the task's columns, under the class prior."""
        return self.weights.reweight(self.task.probabilities(votes))

    def decide(self, proba: np.ndarray) -> np.ndarray:
        """Return what ``predict`` makes of the probabilities from ``predict_proba``."""
        return self.task.decide(self.weights.decision_scores(proba))

    def scorer(self, truth: np.ndarray, units: np.ndarray | None = None) -> Scorer:
        unlearned = self.out_of_fold is not None and ~(self.out_of_fold.truth == 1).any(0)
        return scorer_type(self.task)(truth, self.task, self.weights, units, self.level, unlearned)

    def outcomes(self) -> Outcomes | None:
        """Return the scored out-of-fold predictions beside their labels, if there are any."""
        if (record := self.out_of_fold) is None or not (rows := record.scored).any():
            return None
        return self.scorer(record.truth[rows]).outcomes(record.proba[rows], self.tested()[rows])

    def tested(self) -> np.ndarray:
        """Mark the labelled rows whose out-of-fold probabilities are real, and may be measured.

        The only label of a class cannot be held out, and is recorded as a made-up miss.
        """
        assert self.out_of_fold is not None
        truth, fair = self.out_of_fold.truth, self.out_of_fold.fair
        return self.out_of_fold.scored & (self.task.strata(truth)[1] if fair is None else fair)


def evaluate(problem: Problem, trial: Trial, known: Evaluation, outputs: np.ndarray) -> Evaluation:
    """Add to what is ``known`` how a trial did on the labelled rows that were drawn at random.

    ``outputs`` are the model's on ``problem.unlabeled_rows``, before any reweighting.
    """
    task, rows = problem.task, problem.labeled_rows
    scored, truth = ~problem.selected[rows], task.truth(problem.targets[rows], problem.known[rows])
    units = problem.units.take(rows).of_row
    if trial.period is not None:
        scored &= trial.period > 0
        units = trial.period if len(np.unique(trial.period[scored])) >= FEWEST_GROUPS else units
    elif problem.time is not None:
        known = known.not_forward(has_folds=trial.out_of_fold is not None)
    too_few_scored = trial.out_of_fold is not None and trial.fair[scored].sum() < FEWEST_ROWS
    too_few_units = units is not None and (
        trial.splits_units or len(np.unique(units[scored & trial.fair])) < FEWEST_GROUPS
    )
    notes = [*_scoring_notes(problem, trial, too_few_scored, too_few_units), *trial.notes]
    found = replace(known, leaderboard=_leaderboard(trial, np.nan))
    found = found.noting(*notes, *_label_notes(problem, truth, scored))
    if (wild := known.wild_labels) is not None:
        mean, deviation = outputs[problem.unlabeled_rows.searchsorted(wild["row"])].T
        found = replace(found, wild_labels=wild.assign(suggested=mean, deviation=deviation))
    # Average precision needs a positive.
    no_positive = task.multilabel and not (truth[scored] == 1).any()
    scored &= not (too_few_scored or too_few_units or no_positive or trial.out_of_fold is None)
    if trial.out_of_fold is not None:
        votes, proba = map(task.probabilities, trial.out_of_fold)
    if scored.any():
        sample = OutOfFold(rows, votes, proba, truth, scored, units, trial.fair)
        found, outputs = _with_unlabeled(found, problem, trial, sample, outputs)
    knows_shares = found.weights.is_given or (trial.is_tempered and scored.any())
    if not knows_shares and not isinstance(task, Number) and has_equal_counts(problem):
        found = found.noting(FitNote.EQUAL_COUNTS())
    if trial.training_proba is not None:
        found = replace(found, weights=found.weights.balanced_on(trial.training_proba))
    weights = found.weights
    found = found.noting(*weights.notes())
    if trial.out_of_fold is None:
        return found

    proba = weights.reweight(proba)
    most = max(1000, _RECORD_ELEMENTS // trial.out_of_fold[0][:, 0].numel())
    kept = np.sort(draw_rows(np.arange(len(rows)), most, np.random.default_rng(known.seed)))
    voters = slice(None) if trial.kept is None else trial.kept
    record = OutOfFold(rows[kept], votes[voters][:, kept], proba[kept], truth[kept], scored[kept])
    if units is not None:
        record = replace(record, units=units[kept], fair=trial.fair[kept])
    if trial.aligned is not None:
        record = replace(record, aligned=trial.aligned[kept])
    found = replace(found, out_of_fold=record)
    if not scored.any():
        return found
    scorer, effect = found.scorer(truth[scored], None if units is None else units[scored]), None
    if trial.supervised is not None and len(rows) < len(problem):
        supervised = weights.reweight(task.probabilities(trial.supervised()))
        effect = scorer.compare(proba[scored], supervised[scored])
    scores = [scorer.score(weights.reweight(vote[scored])) for vote in votes]
    estimate = scorer.estimate(proba[scored], len(problem) - len(rows))
    if trial.is_tempered and units is None and weights.prior is None and len(outputs):
        estimate = narrowed(estimate, outputs[np.arange(len(outputs)), weights.decided(outputs)])
    board = _leaderboard(trial, scores)
    return replace(found, estimate=estimate, unlabeled_effect=effect, leaderboard=board)


def _with_unlabeled(
    found: Evaluation, problem: Problem, trial: Trial, sample: OutOfFold, outputs: np.ndarray
) -> tuple[Evaluation, np.ndarray]:
    """Find the unexplored rows, the classes' shares, and whether the labelled rows are easy.

    Returns the ``outputs`` of the explored rows too; of a long table, those of a sample.
    """
    if len(rows := problem.unlabeled_rows) > _MOST_UNLABELED:
        drawn = draw_rows(rows, _MOST_UNLABELED, np.random.default_rng(found.seed))
        kept = np.union1d(problem.labeled_rows, drawn)
        problem, outputs = problem.take(kept), outputs[np.isin(rows, kept)]
    rows, scored = problem.unlabeled_rows, sample.scored
    proba, truth, tested = sample.proba[scored], sample.truth[scored], trial.fair[scored]
    units = None if sample.units is None else sample.units[scored]

    def weights_by(rows: np.ndarray, others: np.ndarray) -> ClassWeights:
        if trial.aligned is None or len(others) < FEWEST_ROWS:
            return found.weights
        if problem.at_random:
            return ClassWeights(picked=0.0, mean_proba=others.mean(0))
        columns = ColumnEvidence.of(problem, problem.labeled_rows[scored], rows)
        estimate = ShareEstimate(
            trial.aligned[scored], truth, others, tested, units, columns, problem.has_votes
        )
        return ClassWeights.from_estimate(estimate, found.level)

    weights, chances = weights_by(rows, outputs), np.ones(len(problem))
    if weights.prior is not None:
        # Rows of a class that was passed over in picking lack labels too, but are no new kind.
        by_class = np.minimum(1, _PICKING_SLACK / np.asarray(weights.factors))
        chances[rows] = weights.reweight(outputs) @ by_class
    found = replace(found, region=find_unexplored(problem, chances, found.seed))
    if found.region is not None:
        unexplored = found.region.holds(problem.table.take(rows))
        found = found.noting(FitNote.UNEXPLORED(share=unexplored.mean()))
        outputs = outputs[~unexplored]
        weights = weights_by(rows[~unexplored], outputs)
    if trial.is_tempered and units is None and len(outputs) >= FEWEST_ROWS:
        own, others = (weights.reweight(one).max(1) for one in (proba[tested], outputs))
        easy = check_ease(own, weights.row_weights(truth[tested].argmax(1)), others)
        found = replace(found, findings=(*found.findings, *easy))
    return replace(found, weights=weights), outputs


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
    if problem.has_votes and trial.fair.sum() < n:
        yield FitNote.VOTES_UNCHECKED(n=n)
    elif FitNote.POSITIVES_ONLY.is_in(trial.notes):
        return
    elif trial.fair.sum() < n:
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
    elif trial.period is not None:
        yield FitNote.FORWARD_IN_TIME()
    else:
        yield from problem.units.notes
        if problem.units.of_row is not None and not trial.fair.all():
            yield FitNote.UNTESTABLE_ROWS(n=(~trial.fair).sum())


def _label_notes(problem: Problem, truth: np.ndarray, scored: np.ndarray) -> Iterator[Note]:
    """Speak of the labels that no row has; ``scored`` is a mask over the labelled rows."""
    if isinstance(problem.task, Number) or problem.has_votes or problem.lacks_classes:
        return
    if scored.any() and not (truth[scored] == 1).any():
        yield FitNote.NO_POSITIVES()
    elif unseen := (~(truth == 1).any(0)).sum():
        yield FitNote.UNSEEN_LABELS(unseen=unseen, n=truth.shape[1])

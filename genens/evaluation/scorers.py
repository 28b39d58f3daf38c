"""Each task's score, with its interval. Probabilities and truth are ``(rows, columns)``."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, cast

import numpy as np
import pandas as pd

from genens.data.number_task import Number
from genens.data.tasks import ManyLabels, OneClass, Task
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.estimate import (
    LEVEL,
    Estimate,
    Outcomes,
    UnlabeledEffect,
    design_effect,
    mean_variance,
    padded,
    quantile,
    score_inflation,
    share_interval,
    wilson,
)
from genens.metrics import RankedRows

# A sample's squared errors seldom show how heavy their tail is, and then they are also too small.
# So the upper end reaches further, and their relative variance gets so many rows of a usual one.
_UPWARD, _USUAL_ROWS, _USUAL_VARIANCE = 1.4, 100, 7.0
# With a quarter more labels than a fold has, a fit that explains everything may err so much less.
_LEARNING = 0.075
# Two like fits differ by up to this share of the RMSE by chance, which their rows do not show.
_BETWEEN_FITS = 0.03
_BOOTSTRAP_DRAWS = 40
# The model's confidence on unlabelled rows counts as this many labels, and for so much at most.
_CONFIDENCE_ROWS, _MOST_CONFIDENCE = 120, 0.55
# It errs with the folds in part, so only this share of its weight lowers the variance.
_CONFIDENCE_GAIN = 0.58
# Calibration is cautious, and fitted on folds, which lack labels. So the confidence overstates the
# mistakes by this share, and by up to this much more as the model learns more.
_CAUTION, _UNSEEN_LEARNING = 0.09, 0.22
# With few labels for a class, fits differ more: the variance grows by this many over their number.
_UNSTEADY_LABELS, _MOST_UNSTEADY = 5, 0.3
_ROOM = 0.4
_UNLEARNED_SHARE = 1 / 3


@dataclass(eq=False)
class _Scorer:
    """Scores predictions against the ``truth``.

    Rows with equal ``units`` were held out together, and an interval takes them as one draw.
    ``unlearned`` marks the labels that the fit saw no positive of.
    """

    per_class: ClassVar[tuple[str, ...]] = ()
    truth: np.ndarray
    task: Task
    weights: ClassWeights
    units: np.ndarray | None = None
    level: float = LEVEL
    unlearned: Any = False

    def __post_init__(self) -> None:
        self.z = quantile(self.level, self.units)

    def _stated(self, per_class: pd.DataFrame, *figures: float) -> Estimate:
        value, low, high, baseline = map(float, figures)
        n_rows = len(self.truth)
        return Estimate(self.task.metric, value, low, high, baseline, n_rows, per_class, self.level)

    def _effect(self, other: float, change: float, centre: float, margin: float) -> UnlabeledEffect:
        gain = -centre if isinstance(self.task, Number) else centre
        verdict: Literal["helped", "hurt", "cannot tell"]
        verdict = "helped" if gain > margin else "hurt" if gain < -margin else "cannot tell"
        ends = float(centre - margin), float(centre + margin)
        return UnlabeledEffect(verdict, other, float(change), *ends)


class SquaredErrorScorer(_Scorer):
    """The root mean squared error of predictions ``(rows, 2)``."""

    @property
    def _unit(self) -> float:
        """Errors are squared in this unit, in which they neither vanish nor overflow."""
        return cast(Number, self.task).scale

    def _squares(self, predicted: np.ndarray) -> np.ndarray:
        return np.square((predicted[:, 0] - self.truth[:, 0]) / self._unit)

    def _margin(self, values: np.ndarray) -> float:
        weights = np.full(len(values), 1 / len(values))
        return self.z * mean_variance(values, weights, self.units) ** 0.5

    def outcomes(self, predicted: np.ndarray, tested: np.ndarray) -> None:
        """A number has no classes to confuse."""

    def score(self, predicted: np.ndarray) -> float:
        return self._unit * float(np.sqrt(self._squares(predicted).mean()))

    def estimate(self, predicted: np.ndarray, n_unlabeled: int) -> Estimate:
        squares, value, n_rows = self._squares(predicted), self.score(predicted), len(predicted)
        # Each row against the mean of the others.
        baseline = self._unit * (self.truth / self._unit).std() * n_rows / (n_rows - 1)
        # The interval is one of the logarithm, which is less skewed.
        down = self._margin(squares) / (squares.mean() or 1.0)
        usual = self.z**2 * _USUAL_VARIANCE / n_rows
        up = max(down, np.average([down**2, usual], weights=[n_rows, _USUAL_ROWS]) ** 0.5)
        scale = score_inflation(n_rows, n_unlabeled, self.units) ** 0.5 / 2
        explained = 1 - (value / baseline) ** 2 if value < baseline else 0
        low = value * np.exp(-scale * down - _LEARNING * explained)
        high = value * np.exp(_UPWARD * scale * up)
        return self._stated(pd.DataFrame(), value, low, high, baseline)

    def compare(self, predicted: np.ndarray, supervised: np.ndarray) -> UnlabeledEffect:
        own, other = self._squares(predicted), self._squares(supervised)
        # The difference of two roots is that of the squares, over the sum of the roots.
        total = np.sqrt(own.mean()) + np.sqrt(other.mean())
        changes, before = self._unit * (own - other) / (total or 1.0), self.score(supervised)
        margin = np.hypot(self._margin(changes), _BETWEEN_FITS * before)
        return self._effect(before, changes.mean(), changes.mean(), margin)


class AccuracyScorer(_Scorer):
    """The accuracy of the decision that ``weights`` makes, on rows in the shares that it gives."""

    per_class = ("recall",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._actual = self.truth.argmax(1)
        self._row_weights = self.weights.row_weights(self._actual)

    def _hits(self, proba: np.ndarray) -> np.ndarray:
        return self.weights.decided(proba) == self._actual

    def outcomes(self, proba: np.ndarray, tested: np.ndarray) -> Outcomes:
        """Set predictions against labels. Only the rows marked ``tested`` state a probability."""
        decided = self.weights.decided(proba)
        stated, happened = proba[np.arange(len(proba)), decided], decided == self._actual
        names = self.task.classes.tolist()
        return Outcomes(names, self._actual, decided, stated[tested], happened[tested])

    def score(self, proba: np.ndarray) -> float:
        return float(np.average(self._hits(proba), weights=self._row_weights))

    def estimate(self, proba: np.ndarray, n_unlabeled: int) -> Estimate:
        hits, classes = self._hits(proba), pd.Index(self.task.classes, name="class")
        labels = np.bincount(self._actual, minlength=len(classes))
        recall = np.bincount(self._actual, hits, len(classes)) / np.where(labels, labels, np.nan)
        value, effective_rows = self.score(proba), self._row_weights.sum()
        inflation = score_inflation(effective_rows, n_unlabeled, self.units)
        inflation *= design_effect(hits, self._row_weights, self.units)
        low, high = wilson(value, effective_rows / inflation, self.z)
        if (variances := self.weights.variances) is not None:
            # Other shares would weigh the classes' recalls differently.
            variance = np.nansum((recall - value) ** 2 * variances)
            doubt = quantile(self.level) * (variance * len(classes) / (len(classes) - 1)) ** 0.5
            low = max(0, value - np.hypot(value - low, doubt))
            high = min(1, value + np.hypot(high - value, doubt))
        baseline = np.bincount(self._actual, self._row_weights).max() / effective_rows
        per_class = pd.DataFrame({"labels": labels, "recall": recall}, classes)
        return self._stated(per_class, value, low, high, baseline)

    def compare(self, proba: np.ndarray, supervised: np.ndarray) -> UnlabeledEffect:
        gains = self._hits(proba).astype(float) - self._hits(supervised)
        gain = np.average(gains, weights=self._row_weights)
        # Bonett and Price's interval: a made-up win and loss keep it honest when few rows differ.
        pad = design_effect(self._hits(proba), self._row_weights, self.units)
        gains, weights = np.append(gains, [1, -1]), np.append(self._row_weights, [pad, pad])
        centre = np.average(gains, weights=weights)
        squares = weights @ (gains - centre) ** 2
        if self.units is not None:
            units = np.append(self.units + 2, [0, 1])
            squares = max(squares, np.square(np.bincount(units, weights * (gains - centre))).sum())
        margin = self.z * np.sqrt(squares) / weights.sum()
        return self._effect(self.score(supervised), gain, centre, margin)


class PrecisionScorer(_Scorer):
    """Macro average precision. Its bootstrap reweights rows, so no rare label drops out of it."""

    per_class = ("recall", "average_precision")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._present, self._known = self.truth == 1, ~np.isnan(self.truth)
        self._n_draws = len(self.truth if self.units is None else np.unique(self.units))

    def _ranking(self, proba: np.ndarray) -> RankedRows:
        return RankedRows(self._present, self._known, proba)

    def outcomes(self, proba: np.ndarray, tested: np.ndarray) -> Outcomes:
        present, stated = self._present[self._known], proba[self._known]
        return Outcomes(["no", "yes"], present, stated > 0.5, stated, present)

    def _macro(self, by_label: np.ndarray) -> float:
        # Leaving the unlearned labels out would flatter the fit.
        counted = self._present.any(0) | self.unlearned
        return float(np.nan_to_num(by_label[counted]).mean()) if self._present.any() else np.nan

    def _bootstrap(self, proba: np.ndarray) -> np.ndarray:
        ranking = self._ranking(proba)
        units = np.arange(len(proba)) if self.units is None else pd.factorize(self.units)[0]
        draws = np.random.default_rng(0).exponential(size=(_BOOTSTRAP_DRAWS, units.max() + 1))
        return np.array([self._macro(ranking.average_precision(row)) for row in draws[:, units]])

    def score(self, proba: np.ndarray) -> float:
        return self._macro(self._ranking(proba).average_precision())

    def estimate(self, proba: np.ndarray, n_unlabeled: int) -> Estimate:
        precision, positives = self._ranking(proba).average_precision(), self._present.sum(0)
        found = (self._present & (proba > 0.5)).sum(0)
        recall = found / np.where(positives > 0, positives, np.nan)
        per_class = pd.DataFrame(
            {"labels": positives, "recall": recall, "average_precision": precision},
            pd.Index(self.task.names, name="label"),
        )
        value = self._macro(precision)
        variance = padded(self._bootstrap(proba).var(ddof=1), self._n_draws)
        variance *= score_inflation(len(proba), n_unlabeled, self.units)
        low, high = share_interval(min(value, 1), variance, self._n_draws, self.z)
        # An unlearned label may still rank above chance, or be absent from the other rows too.
        high = min(1, high + _UNLEARNED_SHARE * (np.nanmean(precision) - value))
        baseline = self._macro(positives / self._known.sum(0).clip(1))
        return self._stated(per_class, value, low, high, baseline)

    def compare(self, proba: np.ndarray, supervised: np.ndarray) -> UnlabeledEffect:
        gain = self.score(proba) - (before := self.score(supervised))
        variance = (self._bootstrap(proba) - self._bootstrap(supervised)).var(ddof=1)
        return self._effect(before, gain, gain, self.z * padded(variance, self._n_draws) ** 0.5)


Scorer = AccuracyScorer | PrecisionScorer | SquaredErrorScorer
_BY_TASK: dict[type[Task], type[Scorer]] = {
    OneClass: AccuracyScorer,
    ManyLabels: PrecisionScorer,
    Number: SquaredErrorScorer,
}


def scorer_type(task: Task) -> type[Scorer]:
    return _BY_TASK[type(task)]


def narrowed(estimate: Estimate, confidence: np.ndarray) -> Estimate:
    """Return an accuracy whose interval also heeds the model's ``confidence`` on unlabelled rows.

    That errs differently from the folds: it comes from all labels, and from more rows.
    """
    n_rows, value = estimate.n_rows, estimate.value
    if len(confidence) < n_rows:
        return estimate
    weight = min(_MOST_CONFIDENCE, _CONFIDENCE_ROWS / (_CONFIDENCE_ROWS + n_rows))
    mistakes = 1 - confidence.mean()
    skill = 1 - mistakes / max(1 - estimate.baseline, mistakes, 1e-9)
    mistakes *= 1 - _CAUTION - _UNSEEN_LEARNING * skill**2
    inflation = score_inflation(n_rows, len(confidence), None) * (1 - _CONFIDENCE_GAIN * weight)
    inflation += min(_MOST_UNSTEADY, _UNSTEADY_LABELS * len(estimate.per_class) / n_rows)
    centre = value + weight * (1 - mistakes - value)
    low, high = wilson(centre, n_rows / inflation, quantile(estimate.level))
    # The estimate keeps some room on both sides, however far the confidence lies from it.
    low = min(low, value - (value - estimate.low) * _ROOM)
    high = max(high, value + (estimate.high - value) * _ROOM)
    return replace(estimate, low=low, high=high)

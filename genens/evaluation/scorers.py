"""Each task's score, with its 90% interval. Probabilities and truth are ``(rows, columns)``.

Rows with equal ``units`` were held out together, and an interval takes them as one draw.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from genens.data.number_task import Number
from genens.data.tasks import ManyLabels, OneClass, Task
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.estimate import (
    Estimate,
    Outcomes,
    UnlabeledEffect,
    Z,
    design_effect,
    mean_variance,
    quantile,
    score_inflation,
    wilson,
)
from genens.metrics import RankedRows

# A sample's squared errors seldom show how heavy their tail is, and then they are also too small.
_UPWARD = 1.4
# Two like fits differ by up to this share of the RMSE by chance, which their rows do not show.
_BETWEEN_FITS = 0.03
_BOOTSTRAP_DRAWS = 40
# The model's confidence on unlabelled rows counts as this many labels, and for a third at most.
_CONFIDENCE_ROWS = 50
_CONFIDENCE_GAIN, _ROOM = 0.9, 0.4
_UNLEARNED_SHARE = 1 / 3


class SquaredErrorScorer:
    """Scores predictions ``(rows, 2)`` against ``truth`` of shape ``(rows, 1)``."""

    per_class = ()

    def __init__(
        self, truth: np.ndarray, task: Any, weights: object, units: np.ndarray | None = None
    ) -> None:
        self._truth, self._units = truth[:, 0], units
        self._task: Task = task
        # Errors are squared in this unit, in which they neither vanish nor overflow.
        self._unit: float = task.scale

    def _squares(self, predicted: np.ndarray) -> np.ndarray:
        return np.square((predicted[:, 0] - self._truth) / self._unit)

    def _root(self, mean_square: float) -> float:
        return self._unit * float(np.sqrt(mean_square))

    def _margin(self, values: np.ndarray) -> float:
        weights = np.full(len(values), 1 / len(values))
        return quantile(self._units) * mean_variance(values, weights, self._units) ** 0.5

    def outcomes(self, predicted: np.ndarray, tested: np.ndarray) -> None:
        """A number has no classes to confuse."""

    def score(self, predicted: np.ndarray) -> float:
        return self._root(self._squares(predicted).mean())

    def estimate(self, predicted: np.ndarray, n_unlabeled: int) -> Estimate:
        squares, value, n_rows = self._squares(predicted), self.score(predicted), len(predicted)
        # The interval is one of the logarithm, which is less skewed.
        reach = self._margin(squares) / (2 * squares.mean() or 1.0)
        reach *= score_inflation(n_rows, n_unlabeled, self._units) ** 0.5
        low, high = value * float(np.exp(-reach)), value * float(np.exp(_UPWARD * reach))
        # Each row against the mean of the others.
        baseline = self._root((self._truth / self._unit).var()) * n_rows / (n_rows - 1)
        return Estimate(self._task.metric, value, low, high, baseline, n_rows, pd.DataFrame())

    def compare(self, predicted: np.ndarray, supervised: np.ndarray) -> UnlabeledEffect:
        own, other = self._squares(predicted), self._squares(supervised)
        # The difference of two roots is that of the squares, over the sum of the roots.
        total = np.sqrt(own.mean()) + np.sqrt(other.mean())
        changes = self._unit * (own - other) / (total or 1.0)
        change = changes.mean()
        margin = float(np.hypot(self._margin(changes), _BETWEEN_FITS * self.score(supervised)))
        return UnlabeledEffect.judged(
            self.score(supervised), change, change - margin, change + margin, -1
        )


class AccuracyScorer:
    """The accuracy of the decision that ``weights`` makes, on rows in the shares that it gives."""

    per_class = ("recall",)

    def __init__(
        self, truth: np.ndarray, task: Task, weights: ClassWeights, units: np.ndarray | None = None
    ) -> None:
        self._units = units
        self._task, self._weights, self._truth = task, weights, truth.argmax(1)
        self._row_weights = weights.row_weights(self._truth)

    def _decided(self, proba: np.ndarray) -> np.ndarray:
        return self._weights.decision_scores(proba).argmax(1)

    def _hits(self, proba: np.ndarray) -> np.ndarray:
        return self._decided(proba) == self._truth

    def outcomes(self, proba: np.ndarray, tested: np.ndarray) -> Outcomes:
        """Set predictions against labels. Only the rows marked ``tested`` state a probability."""
        decided = self._decided(proba)
        stated, happened = proba[np.arange(len(proba)), decided], decided == self._truth
        names = self._task.classes.tolist()
        return Outcomes(names, self._truth, decided, stated[tested], happened[tested])

    def score(self, proba: np.ndarray) -> float:
        return float(np.average(self._hits(proba), weights=self._row_weights))

    def estimate(self, proba: np.ndarray, n_unlabeled: int) -> Estimate:
        hits, classes = self._hits(proba), self._task.classes
        labels = np.bincount(self._truth, minlength=len(classes))
        recall = np.bincount(self._truth, hits, len(classes)) / np.where(labels, labels, np.nan)
        per_class = pd.DataFrame(
            {"labels": labels, "recall": recall}, pd.Index(classes, name="class")
        )
        value, effective_rows = self.score(proba), self._row_weights.sum()
        inflation = score_inflation(effective_rows, n_unlabeled, self._units)
        inflation *= (quantile(self._units) / Z) ** 2
        inflation *= design_effect(hits, self._row_weights, self._units)
        low, high = wilson(value, effective_rows / inflation)
        if (variances := self._weights.variances) is not None:
            # Other shares would weigh the classes' recalls differently.
            variance = np.nansum((recall - value) ** 2 * variances)
            doubt = Z * (variance * len(classes) / (len(classes) - 1)) ** 0.5
            low = max(0, value - np.hypot(value - low, doubt))
            high = min(1, value + np.hypot(high - value, doubt))
        baseline = float(np.bincount(self._truth, self._row_weights).max() / effective_rows)
        return Estimate(self._task.metric, value, low, high, baseline, len(hits), per_class)

    def compare(self, proba: np.ndarray, supervised: np.ndarray) -> UnlabeledEffect:
        gains = self._hits(proba).astype(float) - self._hits(supervised)
        # Bonett and Price's interval: a made-up win and loss keep it honest when few rows differ.
        pad = design_effect(self._hits(proba), self._row_weights, self._units)
        padded, weights = np.append(gains, [1, -1]), np.append(self._row_weights, [pad, pad])
        centre = np.average(padded, weights=weights)
        squares = weights @ (padded - centre) ** 2
        if self._units is not None:
            units = np.append(self._units + 2, [0, 1])
            squares = max(squares, np.square(np.bincount(units, weights * (padded - centre))).sum())
        margin = quantile(self._units) * np.sqrt(squares) / weights.sum()
        gain = np.average(gains, weights=self._row_weights)
        return UnlabeledEffect.judged(
            self.score(supervised), gain, centre - margin, centre + margin
        )


class PrecisionScorer:
    """Macro average precision. Its bootstrap reweights rows, so no rare label drops out of it."""

    per_class = ("recall", "average_precision")
    unlearned: Any = False
    """Marks the labels that the fit saw no positive of. Leaving them out would flatter it."""

    def __init__(
        self, truth: np.ndarray, task: Task, weights: ClassWeights, units: np.ndarray | None = None
    ) -> None:
        self._units = units
        self._task, self._present, self._known = task, truth == 1, ~np.isnan(truth)

    def _ranking(self, proba: np.ndarray) -> RankedRows:
        return RankedRows(self._present, self._known, proba)

    def outcomes(self, proba: np.ndarray, tested: np.ndarray) -> Outcomes:
        present, stated = self._present[self._known], proba[self._known]
        return Outcomes(["no", "yes"], present, stated > 0.5, stated, present)

    def _macro(self, by_label: np.ndarray) -> float:
        counted = self._present.any(0) | self.unlearned
        return float(np.nan_to_num(by_label[counted]).mean()) if self._present.any() else np.nan

    def _bootstrap(self, proba: np.ndarray) -> np.ndarray:
        ranking = self._ranking(proba)
        units = np.arange(len(proba)) if self._units is None else pd.factorize(self._units)[0]
        draws = np.random.default_rng(0).exponential(size=(_BOOTSTRAP_DRAWS, units.max() + 1))
        weights = draws[:, units]
        return np.array([self._macro(ranking.average_precision(row)) for row in weights])

    def score(self, proba: np.ndarray) -> float:
        return self._macro(self._ranking(proba).average_precision())

    def estimate(self, proba: np.ndarray, n_unlabeled: int) -> Estimate:
        precision, positives = self._ranking(proba).average_precision(), self._present.sum(0)
        found = (self._present & (proba > 0.5)).sum(0)
        recall = found / np.where(positives > 0, positives, np.nan)
        per_class = pd.DataFrame(
            {"labels": positives, "recall": recall, "average_precision": precision},
            pd.Index(self._task.names, name="label"),
        )
        variance = self._bootstrap(proba).var(ddof=1) * score_inflation(
            len(proba), n_unlabeled, self._units
        )
        value, margin = self._macro(precision), quantile(self._units) * float(np.sqrt(variance))
        baseline = self._macro(positives / self._known.sum(0).clip(1))
        # An unlearned label may still rank above chance, or be absent from the other rows too.
        slack = _UNLEARNED_SHARE * (float(np.nanmean(precision)) - value)
        interval = (max(0.0, value - margin), min(1.0, value + margin + slack))
        return Estimate(self._task.metric, value, *interval, baseline, len(proba), per_class)

    def compare(self, proba: np.ndarray, supervised: np.ndarray) -> UnlabeledEffect:
        gain = self.score(proba) - self.score(supervised)
        margin = quantile(self._units) * (self._bootstrap(proba) - self._bootstrap(supervised)).std(
            ddof=1
        )
        return UnlabeledEffect.judged(self.score(supervised), gain, gain - margin, gain + margin)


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
    weight = min(1 / 3, _CONFIDENCE_ROWS / (_CONFIDENCE_ROWS + n_rows))
    inflation = score_inflation(n_rows, len(confidence), None) * _CONFIDENCE_GAIN ** (3 * weight)
    low, high = wilson(value + weight * (confidence.mean() - value), n_rows / inflation)
    # The estimate keeps some room on both sides, however far the confidence lies from it.
    low = min(low, value - (value - estimate.low) * _ROOM)
    high = max(high, value + (estimate.high - value) * _ROOM)
    return replace(estimate, low=low, high=high)

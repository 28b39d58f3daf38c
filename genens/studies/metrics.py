"""The metrics that a study may ask for: how each is computed, and how it is read."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from genens import diversity
from genens.errors import InputError
from genens.metrics import macro_average_precision, platanios_trapezoid_area
from genens.report.fit_targets import Amounts

_FLOOR = 1e-12


@dataclass(frozen=True)
class Metric:
    """How a metric is read. ``sign`` is 1 where higher is better, -1 where lower is, else 0.

    One that is ``in_target_units`` has another scale on each data set.
    """

    words: str
    sign: int = 0
    unit: str = ""
    decimals: int = 3
    in_target_units: bool = False

    @property
    def scale(self) -> int:
        return 100 if self.unit == "%" else 1

    @property
    def heading(self) -> str:
        return self.words[:1].upper() + self.words[1:] + (f" ({self.unit})" if self.unit else "")

    def number(self, value: float, like: float | None = None) -> str:
        """Write a value, to the digits that the value ``like`` gets."""
        if self.in_target_units:
            # A tenth of the value gives it four digits.
            return Amounts(abs(like or value) / 10)(value)
        return f"{value * self.scale:.{self.decimals}f}"

    def quantity(self, value: float) -> str:
        return f"{self.number(value)} {self.unit}".replace(" %", "%").strip()

    def gap(self, value: float) -> str:
        return self.quantity(value).replace("%", " points")


_METRICS = {
    "error": Metric("error", -1, "%", 2),
    "balanced_error": Metric("balanced error", -1, "%", 2),
    "log_loss": Metric("log loss", -1, "nats"),
    "brier": Metric("Brier loss", -1),
    "average_precision": Metric("average precision", 1, "%", 1),
    "trapezoid_area": Metric("trapezoid area", 1, "%", 1),
    "rmse": Metric("RMSE", -1, in_target_units=True),
    "mae": Metric("mean absolute error", -1, in_target_units=True),
    "r2": Metric("R²", 1),
    "coverage": Metric("coverage of 90% intervals", 0, "%", 1),
    "interval_width": Metric("width of 90% intervals", in_target_units=True),
    "error_correlation": Metric("correlation of errors"),
    "disagreement": Metric("disagreement", 0, "%", 1),
    "kl": Metric("KL between uncalibrated agents", 0, "nats"),
    "jensen_shannon": Metric("Jensen-Shannon divergence", 0, "nats"),
    "joint_information": Metric("joint information", 0, "nats"),
    "plug_in_information": Metric("plug-in information", 0, "nats"),
    "relevance": Metric("relevance", 0, "nats"),
    "redundancy": Metric("redundancy", 0, "nats"),
    "conditional_redundancy": Metric("conditional redundancy", 0, "nats"),
}


def describe(metric: str) -> Metric:
    return _METRICS.get(metric) or Metric(metric.replace("_", " "))


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's answers on the test rows: numbers, class positions, or 0 and 1 for each label.

    Only an ensemble has ``votes`` and ``intervals``. They are functions, as few metrics need them.
    """

    truth: np.ndarray  # A class or a label is -1 where it is unknown.
    predicted: np.ndarray
    proba: Any = None  # (rows, classes) or (rows, labels); None for a number
    votes: Any = None  # (agents, rows, ...), before any calibration
    intervals: Any = None  # (rows, 2), at 90%

    @property
    def multilabel(self) -> bool:
        return self.truth.ndim == 2

    @cached_property
    def present(self) -> np.ndarray:
        """The truth in the shape of ``proba``."""
        if self.multilabel:
            return self.truth
        return (self.truth[:, None] == np.arange(self.proba.shape[1])).astype(np.int8)

    @cached_property
    def information(self) -> diversity.Information:
        return self.measure(diversity.information, self.truth)

    def measure(self, of_votes: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return of_votes(self.votes(), *arguments, multilabel=self.multilabel, **options)


_Scores = dict[str, Callable[[Answers], float]]


def _mean_of_pairs(matrix: np.ndarray) -> float:
    return float(matrix[~np.eye(len(matrix), dtype=bool)].mean()) if len(matrix) > 1 else np.nan


_OF_ANY_REGRESSOR: _Scores = {
    "rmse": lambda p: np.square(p.predicted - p.truth).mean() ** 0.5,
    "mae": lambda p: np.abs(p.predicted - p.truth).mean(),
    "r2": lambda p: r2_score(p.truth, p.predicted),
}
NUMBER_METRICS: _Scores = _OF_ANY_REGRESSOR | {
    "coverage": lambda p: pd.Series(p.truth).between(*p.intervals().T).mean(),
    "interval_width": lambda p: np.diff(p.intervals()).mean(),
    "ambiguity": lambda p: diversity.ambiguity_decomposition(p.votes(), p.truth).diversity,
    "error_correlation": lambda p: _mean_of_pairs(diversity.error_correlation(p.votes(), p.truth)),
}


def _balanced_error(p: Answers) -> float:
    columns = (values.reshape(len(values), -1).T for values in (p.truth, p.predicted))
    by_label = [
        np.mean([(decided[true == each] != each).mean() for each in np.unique(true[true >= 0])])
        for true, decided in zip(*columns, strict=True)
        if (true >= 0).any()
    ]
    return float(np.mean(by_label))


def _of_truth(p: Answers) -> np.ndarray:
    """Return the probability that each known cell's true value was given."""
    if p.multilabel:
        return np.where(p.truth == 1, p.proba, 1 - p.proba)[p.truth >= 0].astype(float)
    return p.proba[np.arange(len(p.truth)), p.truth].astype(float)


def _brier(p: Answers) -> float:
    if p.multilabel:
        return float(2 * np.square(1 - _of_truth(p)).mean())
    return float(np.square(p.proba - p.present, dtype=float).sum(axis=1).mean())


_OF_ANY_CLASSIFIER: _Scores = {
    "error": lambda p: (p.predicted != p.truth)[p.truth >= 0].mean(),
    "balanced_error": _balanced_error,
    "log_loss": lambda p: -np.log(_of_truth(p).clip(_FLOOR)).mean(),
    "brier": _brier,
    "average_precision": lambda p: macro_average_precision(p.present, p.proba),
    "trapezoid_area": lambda p: platanios_trapezoid_area(p.present, p.proba.clip(0, 1)),
}
OF_INFORMATION: _Scores = {
    "joint_information": lambda p: p.information.joint,
    "relevance": lambda p: p.information.relevance,
    "redundancy": lambda p: p.information.redundancy,
    "conditional_redundancy": lambda p: p.information.conditional_redundancy,
}
OF_VOTES = OF_INFORMATION | {
    "plug_in_information": lambda p: (
        p.measure(diversity.plug_in_information, p.truth, n_permutations=0).joint
    ),
    "kl": lambda p: _mean_of_pairs(p.measure(diversity.pairwise_kl)),
    "jensen_shannon": lambda p: p.measure(diversity.jensen_shannon).mean(),
    "disagreement": lambda p: _mean_of_pairs(p.measure(diversity.pairwise_measures).disagreement),
    "ambiguity": lambda p: p.measure(diversity.brier_decomposition, p.truth).diversity,
}
CLASS_METRICS = _OF_ANY_CLASSIFIER | OF_VOTES
METRICS = tuple(dict.fromkeys([*CLASS_METRICS, *NUMBER_METRICS]))


def score(cell: Answers, metrics: Sequence[str]) -> dict[str, float]:
    """Return each metric, or NaN where it does not apply."""
    if cell.proba is None:
        defined = _OF_ANY_REGRESSOR if cell.votes is None else NUMBER_METRICS
    elif np.isfinite(cell.proba).all():
        defined = _OF_ANY_CLASSIFIER if cell.votes is None else CLASS_METRICS
    else:
        raise ValueError("The model gave probabilities that are not finite.")
    return {name: float(defined[name](cell)) if name in defined else np.nan for name in metrics}


def score_half(cell: Answers, rows: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
    """Return the scores on half of the rows, or none if those cannot be scored."""
    proba = None if cell.proba is None else cell.proba[rows]
    lazy = cell.votes and (lambda: cell.votes()[:, rows]), lambda: cell.intervals()[rows]
    half = Answers(cell.truth[rows], cell.predicted[rows], proba, *lazy)
    with suppress(InputError):
        return {f"{name}_half": value for name, value in score(half, metrics).items()}
    return {}


def is_degenerate(cell: Answers) -> bool:
    """Whether a model gives one answer to nearly all rows, or none to many."""
    if cell.proba is None:
        return bool(np.ptp(cell.predicted) == 0 < np.ptp(cell.truth))
    is_constant = len(cell.proba) > 1 and np.ptp(cell.proba, axis=0).max() < 1e-6
    if is_constant or cell.multilabel:
        return bool(is_constant)
    decided, true = (np.bincount(one).max() / len(one) for one in (cell.predicted, cell.truth))
    # Where one class has most of the rows, naming it everywhere may be the best answer.
    return bool((decided >= 0.98 and true <= 0.8) or (cell.proba.sum(1) == 0).mean() > 0.1)

"""The metrics that a study may ask for: how each is computed, and how it is read."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
class CellNumbers:
    """A regressor's answers on the test rows.

    Attributes
    ----------
    truth, predicted : (rows,)
    votes, intervals
        Functions for an ensemble's ``(agents, rows)`` and its 90% intervals ``(rows, 2)``, which
        only some metrics need. None for any other model.
    """

    truth: np.ndarray
    predicted: np.ndarray
    votes: Any = None
    intervals: Any = None


def _mean_of_pairs(matrix: np.ndarray) -> float:
    return float(matrix[~np.eye(len(matrix), dtype=bool)].mean()) if len(matrix) > 1 else np.nan


_OF_ANY_REGRESSOR: dict[str, Callable[[CellNumbers], float]] = {
    "rmse": lambda p: np.square(p.predicted - p.truth).mean() ** 0.5,
    "mae": lambda p: np.abs(p.predicted - p.truth).mean(),
    "r2": lambda p: r2_score(p.truth, p.predicted),
}
NUMBER_METRICS: dict[str, Callable[[CellNumbers], float]] = _OF_ANY_REGRESSOR | {
    "coverage": lambda p: pd.Series(p.truth).between(*p.intervals().T).mean(),
    "interval_width": lambda p: np.diff(p.intervals()).mean(),
    "ambiguity": lambda p: diversity.ambiguity_decomposition(p.votes(), p.truth).diversity,
    "error_correlation": lambda p: _mean_of_pairs(diversity.error_correlation(p.votes(), p.truth)),
}


@dataclass(frozen=True, eq=False)
class CellPredictions:
    """A model's answers on the test rows.

    Attributes
    ----------
    truth, decided : (rows,) of class positions, or (rows, labels) of 0 and 1
        ``truth`` is -1 where it is unknown.
    proba : (rows, classes) or (rows, labels)
    votes
        A function for an ensemble's ``(agents, *proba.shape)``, before any calibration, which
        only some ensembles have. None for any other model.
    """

    truth: np.ndarray
    decided: np.ndarray
    proba: np.ndarray
    votes: Any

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
        return diversity.information(self.votes(), self.truth, multilabel=self.multilabel)


def _balanced_error(p: CellPredictions) -> float:
    columns = (values.reshape(len(values), -1).T for values in (p.truth, p.decided))
    by_label = [
        np.mean([(decided[true == each] != each).mean() for each in np.unique(true[true >= 0])])
        for true, decided in zip(*columns, strict=True)
        if (true >= 0).any()
    ]
    return float(np.mean(by_label))


def _of_truth(p: CellPredictions) -> np.ndarray:
    """Return the probability that each known cell's true value was given."""
    if p.multilabel:
        return np.where(p.truth == 1, p.proba, 1 - p.proba)[p.truth >= 0].astype(float)
    return p.proba[np.arange(len(p.truth)), p.truth].astype(float)


def _brier(p: CellPredictions) -> float:
    if p.multilabel:
        return float(2 * np.square(1 - _of_truth(p)).mean())
    return float(np.square(p.proba - p.present, dtype=float).sum(axis=1).mean())


_OF_ANY_CLASSIFIER: dict[str, Callable[[CellPredictions], float]] = {
    "error": lambda p: (p.decided != p.truth)[p.truth >= 0].mean(),
    "balanced_error": _balanced_error,
    "log_loss": lambda p: -np.log(_of_truth(p).clip(_FLOOR)).mean(),
    "brier": _brier,
    "average_precision": lambda p: macro_average_precision(p.present, p.proba),
    "trapezoid_area": lambda p: platanios_trapezoid_area(p.present, p.proba.clip(0, 1)),
}
OF_INFORMATION: dict[str, Callable[[CellPredictions], float]] = {
    "joint_information": lambda p: p.information.joint,
    "relevance": lambda p: p.information.relevance,
    "redundancy": lambda p: p.information.redundancy,
    "conditional_redundancy": lambda p: p.information.conditional_redundancy,
}
OF_VOTES = OF_INFORMATION | {
    "plug_in_information": lambda p: (
        diversity.plug_in_information(
            p.votes(), p.truth, n_permutations=0, multilabel=p.multilabel
        ).joint
    ),
    "kl": lambda p: _mean_of_pairs(diversity.pairwise_kl(p.votes(), multilabel=p.multilabel)),
    "jensen_shannon": lambda p: diversity.jensen_shannon(p.votes(), multilabel=p.multilabel).mean(),
    "disagreement": lambda p: _mean_of_pairs(
        diversity.pairwise_measures(p.votes(), multilabel=p.multilabel).disagreement
    ),
    "ambiguity": lambda p: (
        diversity.brier_decomposition(p.votes(), p.truth, multilabel=p.multilabel).diversity
    ),
}
CLASS_METRICS = _OF_ANY_CLASSIFIER | OF_VOTES
METRICS = tuple(dict.fromkeys([*CLASS_METRICS, *NUMBER_METRICS]))


def score(cell: Any, metrics: Sequence[str]) -> dict[str, float]:
    """Return each metric of `CellPredictions` or `CellNumbers`, or NaN where it does not apply."""
    defined: Mapping[str, Any]
    if isinstance(cell, CellNumbers):
        defined = _OF_ANY_REGRESSOR if cell.votes is None else NUMBER_METRICS
    elif np.isfinite(cell.proba).all():
        defined = _OF_ANY_CLASSIFIER if cell.votes is None else CLASS_METRICS
    else:
        raise ValueError("The model gave probabilities that are not finite.")
    return {name: float(defined[name](cell)) if name in defined else np.nan for name in metrics}


def score_part(cell: Any, rows: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
    """Return the scores on half of the rows, or none if those cannot be scored."""
    names = [name for name in ("truth", "decided", "proba", "predicted") if hasattr(cell, name)]
    part: dict[str, Any] = {name: getattr(cell, name)[rows] for name in names}
    if cell.votes is not None:
        part["votes"] = lambda: cell.votes()[:, rows]
    if getattr(cell, "intervals", None) is not None:
        part["intervals"] = lambda: cell.intervals()[rows]
    with suppress(InputError):
        return {f"{key}_half": one for key, one in score(replace(cell, **part), metrics).items()}
    return {}


def is_degenerate(cell: Any) -> bool:
    """Whether a model gives one answer to nearly all rows, or none to many."""
    if isinstance(cell, CellNumbers):
        return bool(np.ptp(cell.predicted) == 0 < np.ptp(cell.truth))
    is_constant = len(cell.proba) > 1 and np.ptp(cell.proba, axis=0).max() < 1e-6
    if is_constant or cell.multilabel:
        return bool(is_constant)
    decided, true = (np.bincount(one).max() / len(one) for one in (cell.decided, cell.truth))
    # Where one class has most of the rows, naming it everywhere may be the best answer.
    return bool((decided >= 0.98 and true <= 0.8) or (cell.proba.sum(1) == 0).mean() > 0.1)

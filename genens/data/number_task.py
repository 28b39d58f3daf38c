"""The task of predicting a number.

Its tensors are ``(rows, 1, 2)``, in standard units: the number less the labels' median, over their
standard deviation. A vote holds a mean and a variance. A target holds the number and a 1, so that
under a row's weight it gives both terms of the squared error.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata
from torch import Tensor

from genens.data import targets as cells
from genens.data.cells import ERROR_VALUES
from genens.data.columns import LARGEST_NUMBER
from genens.data.notation import numbers_in
from genens.data.tasks import Task
from genens.data.wild import UsualRange
from genens.errors import InputError
from genens.stored import stored

LEAST_VARIANCE = 1e-30
_STRATA = 10
_CLASSES_IN_CHECKS = 3
# A label this many ranges beyond the bulk of the labels is wild.
_WILD_RANGES = 3
# Labels are shares if 1 or 100 lies within so many of the mean gaps between so many highest ones.
_TOP_GAPS, _TOP_LABELS = 3, 6
_FEWEST_IN_A_PILE, _SHARE_IN_A_PILE = 5, 0.05


@stored("number-task")
@dataclass(frozen=True, eq=False, kw_only=True)
class Number(Task):
    """Each row has one number. Its columns are the prediction, and the standard deviation.

    ``labels`` are the distinct ones of the fit, in order: standard units lose their last digit.
    Those beyond ``usual`` are wild, and count as unknown. No prediction leaves the ``bounds``.
    """

    classes: np.ndarray = field(
        default_factory=lambda: np.array(["prediction", "deviation"]), init=False
    )
    multilabel: bool = field(default=False, init=False)
    centre: float
    scale: float
    labels: np.ndarray | None = field(default=None, metadata={"saved": False})
    usual: UsualRange | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)

    metric, noun, sharpening = "rmse", "numbers", 1

    @classmethod
    def read(cls, y: Any, marker: Any) -> "Number":
        """Return the task of a regressor that is given ``y``."""
        numbers = read_numbers(y, marker)
        known = numbers[~np.isnan(numbers)]
        if not len(known):
            raise InputError("No row has a label: every target is missing.")
        usual = UsualRange.fit(known[:, None], _wild_ranges(known), exact=True)
        known = known[~usual.is_wild(known)]
        labels, centre = np.unique(known), float(np.median(known))
        if len(known) == 1:
            raise InputError("Only 1 sample has a label. Label more rows; two is the least.")
        if len(labels) == 1:
            raise InputError(
                f"Every labelled row has the target {centre:g}, so there is nothing to learn. "
                "Label rows whose targets differ."
            )
        # The squares of tiny numbers would vanish.
        reach = np.abs(known - centre).max()
        scale = float(((known - centre) / reach).std() * reach)
        names, bounds = cells.names_of(y, 1), _natural_bounds(known)
        return cls(
            names=names, centre=centre, scale=scale, labels=labels, usual=usual, bounds=bounds
        )

    @property
    def outputs(self) -> tuple[str, list[Any]]:
        return "target", list(self.names)

    def wild_labels(self, y: Any, marker: Any) -> pd.DataFrame | None:
        """Return the ``row`` and the ``given`` value of each label that is set aside, if any is."""
        given = read_numbers(y, marker)
        if self.usual is None or not len(rows := np.flatnonzero(self.usual.is_wild(given))):
            return None
        return pd.DataFrame({"row": rows, "given": given[rows]})

    def standard(self, numbers: Any) -> Any:
        return (numbers - self.centre) / self.scale

    def in_units(self, standard: Any) -> Any:
        return standard * self.scale + self.centre

    def encode(self, y: Any, marker: Any) -> tuple[Tensor, Tensor]:
        given = read_numbers(y, marker)
        given = given if self.usual is None else np.where(self.usual.is_wild(given), np.nan, given)
        numbers = torch.from_numpy(self.standard(given))[:, None]
        known = ~numbers.isnan()
        return torch.stack([numbers.nan_to_num(), known.double()], dim=-1), known

    def probabilities(self, proba: Tensor) -> np.ndarray:
        mean, variance = self.to_columns(proba).double().unbind(-1)
        mean = self.in_units(mean).clamp(*self.bounds)
        return torch.stack([mean, self.scale * variance.sqrt()], -1).cpu().numpy()

    def truth(self, targets: Tensor, known: Tensor) -> np.ndarray:
        """Return the labels of the fit as ``(rows, 1)``, with NaN where they are unknown."""
        assert self.labels is not None
        places = np.searchsorted(self.standard(self.labels), targets[..., 0].cpu().numpy())
        return np.where(known.cpu().numpy(), self.labels.take(places, mode="clip"), np.nan)

    def codes(self, truth: np.ndarray) -> np.ndarray:
        return truth[:, 0]

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores[..., 0].copy()

    def confidence(self, proba: np.ndarray, decided: np.ndarray) -> np.ndarray:
        raise InputError("A number has no confidence, but an interval: use predict_interval.")

    def margins(self, scores: np.ndarray) -> np.ndarray:
        return -scores[:, 1]

    def strata(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _bands(truth[:, 0], _STRATA), np.ones(len(truth), dtype=bool)

    def as_classes(self, targets: np.ndarray) -> np.ndarray:
        return np.eye(_CLASSES_IN_CHECKS)[_bands(targets[:, 0, 0], _CLASSES_IN_CHECKS), None]

    def distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.abs(first[:, 0] - second[:, 0])

    def disagreement(self, votes: Tensor) -> Tensor:
        return self.scale * votes[:, :, 0, 0].std(0, correction=0)

    @staticmethod
    def overlap(votes: Tensor, consensus: Tensor) -> Tensor:
        """That of two normals around the two means, both with the variance of the consensus."""
        gap = (votes[..., 0] - consensus[..., 0]).abs() / consensus[..., 1].sqrt()
        return torch.special.erfc(gap / 8**0.5)

    @staticmethod
    def emphasised(targets: Tensor, vote: Tensor, least: float) -> Tensor:
        weights = 1 + least - Number.overlap(targets, vote)[..., None]
        return targets * (weights / weights.mean())

    @staticmethod
    def from_raw(votes: Tensor) -> Tensor:
        return votes

    to_raw = normalized = from_raw

    @staticmethod
    def squared_error(votes: Tensor, targets: Tensor) -> Tensor:
        return (votes - targets)[..., 0].square()

    @staticmethod
    def as_target(consensus: Tensor) -> Tensor:
        """Return what agents train toward. A normal's mode is its mean, which no power moves."""
        return torch.stack([consensus[..., 0], torch.ones_like(consensus[..., 0])], dim=-1)

    @staticmethod
    def raw_of(logits: Tensor) -> Tensor:
        return as_vote(logits[..., 0])

    @classmethod
    def loss(cls, logits: Tensor, weights: Tensor) -> Tensor:
        """Return half the weighted squared error."""
        mass = weights[..., 1]
        numbers = weights[..., 0] / mass.clamp_min(LEAST_VARIANCE)
        return (mass * (logits - numbers).square()).sum() / 2

    @staticmethod
    def loss_gradient(logits: Tensor, weights: Tensor) -> Tensor:
        return (logits * weights[..., 1] - weights[..., 0]).to(logits)


def as_vote(mean: Tensor, variance: Tensor | None = None) -> Tensor:
    """Turn ``(..., rows)`` into a vote. An agent without a variance is as unsure of every row."""
    variance = torch.ones_like(mean) if variance is None else variance.clamp_min(LEAST_VARIANCE)
    return torch.stack([mean, variance], dim=-1)[..., None, :]


def _wild_ranges(labels: np.ndarray) -> float:
    """Amounts have a long tail, which may reach as far again on a logarithmic scale."""
    if labels.min() < 0 or not len(amounts := labels[labels > 0]):
        return _WILD_RANGES
    middle, high = np.quantile(amounts, [0.5, 0.98], method="lower")
    return max(_WILD_RANGES, float(high / middle) - 1)


def _natural_bounds(labels: np.ndarray) -> tuple[float, float]:
    """Return the bounds that the labels keep to: their sign, and 1 or 100 for a share.

    A prediction of a number that is never 0 stays above a tenth of the least label.
    """
    least, most = float(labels.min()), float(labels.max())
    if least < 0:
        return -np.inf, most / 10 if most <= 0 else np.inf
    highest = np.sort(labels)[-_TOP_LABELS:]
    gap = _TOP_GAPS * np.ptp(highest) / max(1, len(highest) - 1)
    tops = (top for top in (1.0, 100.0) if 0 <= top - most <= np.clip(gap, top / 100, top / 10))
    return least / 10, next(tops, np.inf)


def piled_bounds(labels: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest label if many pile up there, as claims do at 0.

    An end without a pile is infinite.
    """
    if not len(labels) or not np.ptp(labels):
        return -np.inf, np.inf
    low, high = labels.min(), labels.max()
    pile = max(_FEWEST_IN_A_PILE, _SHARE_IN_A_PILE * len(labels))
    return (
        float(low) if (labels == low).sum() >= pile else -np.inf,
        float(high) if (labels == high).sum() >= pile else np.inf,
    )


def _bands(numbers: np.ndarray, n_bands: int) -> np.ndarray:
    """Number the rows by the band of ranks that they lie in."""
    return (n_bands * (rankdata(numbers) - 0.5) / len(numbers)).astype(np.int64)


def read_numbers(y: Any, marker: Any) -> np.ndarray:
    """Return ``y`` as floats with NaN where unknown. Text may carry a currency or a unit."""
    values, unknown = cells.read_cells(y, marker)
    if values.shape[1] != 1:
        raise InputError(
            f"y has {values.shape[1]} columns, but a regressor predicts one number. Fit a model "
            "for each column."
        )
    if values.dtype.kind in "mM":
        raise InputError("y holds dates or durations. Give it as a number, such as of days.")
    column = pd.Series(values[:, 0]).mask(unknown[:, 0]).infer_objects()
    if not pd.api.types.is_numeric_dtype(column):
        column = column.mask(column.astype(str).str.strip().str.casefold().isin(ERROR_VALUES))
    numbers, is_word = numbers_in("y", column)
    if len(faulty := np.flatnonzero(is_word | (np.abs(numbers) > LARGEST_NUMBER))):
        row = faulty[0]
        where = f"y holds {values[row].tolist()[0]!r} in row {row} (counting from 0)"
        if is_word[row]:
            raise InputError(
                f"{where}, which is no number. Correct or empty it; for classes, use a classifier "
                "such as AgreementEnsemble."
            )
        raise InputError(f"{where}, which is infinite or too large to use. Correct or empty it.")
    return numbers

"""How well an ensemble does, and whether unlabelled rows helped, from held-out predictions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import stats
from torch import Tensor

from genens.data.targets import TargetCodec
from genens.stored import stored

CONFIDENCE = 0.9
_Z = float(stats.norm.ppf((1 + CONFIDENCE) / 2))


@stored("estimate")
@dataclass(frozen=True, eq=False)
class Estimate:
    """The score to expect on unlabelled rows, if the labelled ones were drawn at random.

    Attributes
    ----------
    metric : str
    value, low, high : float
        The held-out score and its 90% interval, as fractions.
    baseline : float
        The score of always naming the commonest class.
    n_rows : int
        The labelled rows that were scored.
    per_class : DataFrame
        Each class's number of ``labels`` and held-out ``recall``.
    """

    metric: str
    value: float
    low: float
    high: float
    baseline: float
    n_rows: int
    per_class: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"Estimate({self.metric} {self.value:.3f}, 90% from {self.low:.3f} to {self.high:.3f})"
        )


@stored("unlabeled-effect")
@dataclass(frozen=True)
class UnlabeledEffect:
    """The comparison with the supervised twin: the same recipe without the unlabelled rows.

    Attributes
    ----------
    verdict : {"helped", "hurt", "cannot tell"}
    supervised : float
        The twin's held-out score, on the same folds.
    difference, low, high : float
        The ensemble's score minus the twin's, and its 90% interval.
    """

    verdict: Literal["helped", "hurt", "cannot tell"]
    supervised: float
    difference: float
    low: float
    high: float


class Scorer:
    """Scores held-out probabilities ``(rows, labels, classes)`` against the labels of the rows."""

    def __init__(self, targets: Tensor, codec: TargetCodec) -> None:
        self._codec = codec
        self._truth = codec.probabilities(targets).argmax(1)

    def _hits(self, proba: Tensor) -> np.ndarray:
        return self._codec.probabilities(proba).argmax(1) == self._truth

    def score(self, proba: Tensor) -> float:
        return float(self._hits(proba).mean())

    def estimate(self, proba: Tensor) -> Estimate:
        hits, classes = self._hits(proba), self._codec.classes
        labels = np.bincount(self._truth, minlength=len(classes))
        recall = np.bincount(self._truth, hits, len(classes)) / labels
        per_class = pd.DataFrame(
            {"labels": labels, "recall": recall}, pd.Index(classes, name="class")
        )
        low, high = _wilson(hits.mean(), len(hits))
        baseline = float(labels.max() / len(hits))
        return Estimate("accuracy", float(hits.mean()), low, high, baseline, len(hits), per_class)

    def compare(self, proba: Tensor, twin: Tensor) -> UnlabeledEffect:
        gains = self._hits(proba).astype(float) - self._hits(twin)
        # Bonett and Price's interval: a made-up win and loss keep it honest when few rows differ.
        padded = np.concatenate([gains, [1, -1]])
        margin = _Z * padded.std() / np.sqrt(len(padded))
        low, high = float(padded.mean() - margin), float(padded.mean() + margin)
        return UnlabeledEffect(
            _verdict(low, high), self.score(twin), float(gains.mean()), low, high
        )


def _verdict(low: float, high: float) -> Literal["helped", "hurt", "cannot tell"]:
    return "helped" if low > 0 else "hurt" if high < 0 else "cannot tell"


def _wilson(share: float, n_rows: float) -> tuple[float, float]:
    pad = _Z**2 / n_rows
    margin = np.sqrt(pad * (share * (1 - share) + pad / 4))
    low, high = ((share + pad / 2 + sign * margin) / (1 + pad) for sign in (-1, 1))
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))

"""The kinds of target. A task owns all that differs between them.

Targets and predictions are tensors ``(rows, labels, classes)``. Users get ``(rows, columns)``,
with a column for each class or for each label. ``number_task.py`` has the task of a number.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from genens.data import targets as cells
from genens.errors import InputError
from genens.stored import stored_dataclass

# Probabilities below e^-30 change no gradient, and would fill it with slow subnormal numbers.
_LEAST_LOGIT = -30.0


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """A kind of target, with the ``names`` of its labels and the ``classes`` of each."""

    classes: np.ndarray
    names: tuple[str, ...]
    multilabel: bool

    metric: ClassVar[str]
    noun: ClassVar[str]
    """What the columns of the probabilities are."""
    sharpening: ClassVar[float]
    """The power to which a consensus is raised, by default, before agents train toward it."""

    @property
    def columns(self) -> np.ndarray:
        """What each column of the probabilities stands for."""
        return self.classes

    @property
    def classes_(self) -> np.ndarray:
        """The columns as scikit-learn names them."""
        return self.columns

    @property
    def outputs(self) -> tuple[str, list[Any]]:
        """What a network's outputs are, and the name of each."""
        return "label" if self.multilabel else "class", self.columns.tolist()

    @abstractmethod
    def encode(self, y: Any, marker: Any) -> tuple[Tensor, Tensor]:
        """Return one-hot float32 targets, and which of their cells ``(rows, labels)`` are known."""

    @staticmethod
    def to_columns(proba: Tensor) -> Tensor:
        """Turn ``(..., labels, classes)`` into ``(..., columns)``."""
        return proba[..., 0, :]

    @staticmethod
    def from_columns(proba: Tensor) -> Tensor:
        """The inverse of ``to_columns``."""
        return proba[..., None, :]

    def probabilities(self, proba: Tensor) -> np.ndarray:
        return self.to_columns(proba).cpu().numpy()

    def by_label(self, columns: np.ndarray) -> np.ndarray:
        """Turn ``(rows, columns)`` into ``(rows, labels, classes)``."""
        return self.from_columns(torch.tensor(columns)).numpy()

    def truth(self, targets: Tensor, known: Tensor) -> np.ndarray:
        """Return targets as ``(rows, columns)`` of 0 and 1, with NaN where they are unknown."""
        return self.probabilities(targets.masked_fill(~known[..., None], np.nan))

    @abstractmethod
    def codes(self, truth: np.ndarray) -> np.ndarray:
        """Return ``truth`` as positions among ``classes``, in the shape of ``y``; -1 is unknown."""

    @abstractmethod
    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Return the likeliest targets, from ``(..., columns)``."""

    def spell(self, decided: np.ndarray) -> Any:
        """Return each row's decision as one cell of a file."""
        return decided

    @abstractmethod
    def confidence(self, proba: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """Return the probability of each row's decision, or of the least sure part of it."""

    @abstractmethod
    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Return how far each row is from another decision."""

    @abstractmethod
    def strata(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's stratum for folds, and whether it can be held out."""

    def as_classes(self, targets: np.ndarray) -> np.ndarray:
        """Return known targets as one-hot classes, for the checks that count them."""
        return targets

    def distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return how far two predictions ``(rows, columns)`` are apart on each row."""
        return np.abs(self.by_label(first) - self.by_label(second)).sum(-1).mean(-1) / 2

    def disagreement(self, votes: Tensor) -> Tensor:
        """Return how far the agents differ on each row: their Jensen-Shannon divergence."""
        gap = torch.special.entr(votes.mean(0)) - torch.special.entr(votes).mean(0)
        return gap.sum(-1).mean(-1).clamp_min(0)

    @staticmethod
    def overlap(votes: Tensor, consensus: Tensor) -> Tensor:
        """Return the probability that a vote shares with the consensus, for each cell."""
        return torch.minimum(votes, consensus).sum(-1)

    @staticmethod
    def emphasised(targets: Tensor, vote: Tensor, least: float) -> Tensor:
        """Weigh each known cell by ``least`` plus the vote's miss, from 0 to 1; keep their sum."""
        weighted = targets * (1 + least - vote)
        return weighted * (targets.sum() / weighted.sum())

    @staticmethod
    def from_raw(votes: Tensor) -> Tensor:
        """Turn what a predictor's ``predict_raw`` returns into votes."""
        return votes.exp()

    @staticmethod
    def squared_error(votes: Tensor, targets: Tensor) -> Tensor:
        """Return ``(rows, labels)``; for classes this is the Brier loss."""
        return (votes - targets).square().sum(-1)

    @staticmethod
    def to_raw(votes: Tensor) -> Tensor:
        return votes.clamp_min(torch.finfo(votes.dtype).tiny).log()

    @staticmethod
    def normalized(votes: Tensor) -> Tensor:
        """Trust is fitted in float32, so a consensus may miss a sum of 1 in the last digits."""
        return votes / votes.sum(-1, keepdim=True)

    @staticmethod
    @abstractmethod
    def raw_of(logits: Tensor) -> Tensor:
        """Turn a network's ``(..., columns)`` into ``(..., labels, classes)``."""

    @classmethod
    def loss(cls, logits: Tensor, weights: Tensor) -> Tensor:
        """Return the cross-entropy, with ``weights`` of shape ``(..., labels, classes)``."""
        return -torch.dot(weights.flatten(), cls.raw_of(logits).flatten())

    @staticmethod
    @abstractmethod
    def loss_gradient(logits: Tensor, weights: Tensor) -> Tensor: ...

    def require_one_class(self, refusal: str) -> None:
        """Guard a feature that only a target of one class a row has."""
        raise InputError(refusal)


def _from_file(classes: np.ndarray, names: tuple[str, ...], multilabel: bool) -> Task:
    return ManyLabels(classes, names) if multilabel else OneClass(classes, names)


@stored_dataclass("target-codec", build=_from_file)
class OneClass(Task):
    """Each row has one of ``classes``: a single label."""

    multilabel: bool = False

    metric, noun, sharpening = "accuracy", "classes", 2

    def encode(self, y: Any, marker: Any) -> tuple[Tensor, Tensor]:
        targets = cells.encode_classes(y, marker, self.classes)
        return targets, targets.any(-1)

    def codes(self, truth: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(truth[:, 0]), -1, truth.argmax(1))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return self.classes[scores.argmax(axis=-1)]

    def confidence(self, proba: np.ndarray, decided: np.ndarray) -> np.ndarray:
        return proba[np.arange(len(proba)), np.searchsorted(self.classes, decided)]

    def margins(self, scores: np.ndarray) -> np.ndarray:
        second, best = np.partition(scores, -2, axis=1)[:, -2:].T
        return best - second

    def strata(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = truth.argmax(1)
        # Without the only label of a class, a fit would take that class for others.
        return classes, (np.bincount(classes)[classes] > 1) & (len(np.unique(classes)) > 1)

    @staticmethod
    def raw_of(logits: Tensor) -> Tensor:
        return logits.log_softmax(-1)[..., None, :]

    @staticmethod
    def loss_gradient(logits: Tensor, weights: Tensor) -> Tensor:
        weights = weights[..., 0, :]
        odds = (logits - logits.amax(-1, keepdim=True)).clamp_min_(_LEAST_LOGIT).exp_()
        return odds.mul_(weights.sum(-1, keepdim=True) / odds.sum(-1, keepdim=True)).sub_(weights)

    def require_one_class(self, refusal: str) -> None:
        pass


@stored_dataclass("target-codec", build=_from_file)
class ManyLabels(Task):
    """Each row has any of several yes-or-no labels, whose classes are 0 and 1."""

    multilabel: bool = True

    # Sharpening would erase the rare labels.
    metric, noun, sharpening = "macro average precision", "labels", 1

    @property
    def columns(self) -> np.ndarray:
        return np.array(self.names, dtype=object)

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(len(self.names))

    def encode(self, y: Any, marker: Any) -> tuple[Tensor, Tensor]:
        targets = cells.encode_labels(y, marker, self.names)
        return targets, targets.any(-1)

    @staticmethod
    def to_columns(proba: Tensor) -> Tensor:
        return proba[..., 1]

    @staticmethod
    def from_columns(proba: Tensor) -> Tensor:
        return torch.stack([1 - proba, proba], dim=-1)

    def codes(self, truth: np.ndarray) -> np.ndarray:
        return np.nan_to_num(truth, nan=-1).astype(np.int8)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return (scores > 0.5).astype(np.int64)

    def spell(self, decided: np.ndarray) -> Any:
        names = self.columns
        return [";".join(names[row == 1]) for row in decided]

    def confidence(self, proba: np.ndarray, decided: np.ndarray) -> np.ndarray:
        return np.where(decided == 1, proba, 1 - proba).min(1)

    def margins(self, scores: np.ndarray) -> np.ndarray:
        return np.abs(2 * scores - 1).mean(1)

    def strata(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        present = np.nan_to_num(truth)
        rarest = (present / (1 + present.sum(0))).argmax(1)
        return rarest, np.ones(len(rarest), dtype=bool)

    @staticmethod
    def raw_of(logits: Tensor) -> Tensor:
        present = functional.logsigmoid(logits)
        return torch.stack([present - logits, present], dim=-1)

    @staticmethod
    def loss_gradient(logits: Tensor, weights: Tensor) -> Tensor:
        absent, present = weights.unbind(-1)
        return logits.clamp_min(_LEAST_LOGIT).sigmoid_().mul_(absent + present).sub_(present)


def classification_task(y: Any, marker: Any) -> Task:
    """Return the task of a classifier that is given ``y``."""
    values, unknown = cells.read_cells(y, marker)
    if unknown.all():
        raise InputError(f"No row has a label: every target is missing or the marker {marker!r}.")
    names = cells.names_of(y, values.shape[1])
    if len(names) > 1:
        return ManyLabels(np.array([0, 1]), names)
    return OneClass(cells.two_or_more_classes(values, unknown, marker), names)


def task_type(n_labels: int) -> type[OneClass | ManyLabels]:
    """Return the kind of task of tensors with this many labels."""
    return OneClass if n_labels == 1 else ManyLabels

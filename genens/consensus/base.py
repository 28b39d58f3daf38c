"""What every consensus method shares, and the plainest of them: the mean of the votes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.consensus.calibration import Calibration
from genens.data.tasks import Task
from genens.data.votes import encode_vote_targets, encode_votes, vote_task
from genens.errors import InputError
from genens.stored import stored


class Combiner(Protocol):
    """A fitted consensus, held in a frozen dataclass that can be saved."""

    @property
    def trust(self) -> Tensor:
        """Each agent's weight, ``(agents,)``: non-negative, with a sum of 1."""

    def combine(self, votes: Tensor) -> Tensor:
        """Turn probabilities ``(agents, rows, labels, classes)`` into ``(rows, labels, classes)``.

        The result has the dtype and device of ``votes``.
        """


@stored("weighted-mean")
@dataclass(frozen=True, eq=False)
class WeightedMean:
    """The mean of the votes, weighted by ``trust`` of shape ``(agents,)``."""

    trust: Tensor

    @classmethod
    def uniform(cls, votes: Tensor) -> Self:
        return cls(votes.new_full((len(votes),), 1 / len(votes)))

    def combine(self, votes: Tensor) -> Tensor:
        # Rounding can carry a unanimous vote just past 1.
        return torch.tensordot(self.trust.to(votes), votes, dims=1).clamp_(max=1)


class Consensus(BaseEstimator, ABC):
    """Base of the consensus methods, which differ only in ``learn_combiner``."""

    learns_from_unlabeled: ClassVar[bool] = False
    """Whether an ensemble gives ``fit`` the unlabelled rows too, with -1 in ``y``."""
    # Whether an ensemble that calibrates ends it with a ``Tempering``.
    is_tempered: ClassVar[bool] = False
    # The plain mean, which is used when labels are too few to learn from.
    mean_type: ClassVar[type[WeightedMean]] = WeightedMean
    # Whether agents that vote alike on the unlabelled rows share the trust of one.
    discounts_duplicates: ClassVar[bool] = False
    calibration_type: ClassVar[type[Calibration]] = Calibration

    @abstractmethod
    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        """Fit a combiner, warm-started from ``start``, and leave ``self`` as it is.

        ``targets`` is ``(rows, labels, classes)``: one-hot where known and zeros elsewhere. There
        may be no known cell, or no row.
        """

    def check_settings(self) -> None:
        """Raise ``InputError`` for a bad parameter. It is called before any fit."""

    def fit(self, P: Any, y: Any = None, *, multilabel: bool = False) -> Self:
        """Learn how to combine the agents.

        Parameters
        ----------
        P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
            Each agent's probabilities, or its 0/1 votes.
        y : array-like of shape (rows,) or (rows, labels), optional
            Column positions in ``P``, or one distinct value per class, which name the columns in
            sorted order. Multi-label cells are 0 or 1. None, NaN and -1 mean unknown.
        multilabel : bool, default=False
            Whether the columns of ``P`` are separate yes-or-no labels.
        """
        self.check_settings()
        votes = encode_votes(P, multilabel)
        task = vote_task(y, votes, bool(multilabel))
        return self.holding(self.learn_combiner(votes, encode_vote_targets(y, votes, task)), task)

    def holding(self, combiner: Combiner, task: Task) -> Self:
        """Become the fitted form of ``combiner``."""
        self.combiner_, self.task_ = combiner, task
        self.classes_ = task.classes
        self.trust_ = self.combiner_.trust.numpy().copy()
        return self

    def predict_proba(self, P: Any, *, multilabel: bool | None = None) -> np.ndarray:
        """Return the consensus's probabilities, as ``(rows, classes)`` or ``(rows, labels)``.

        Parameters
        ----------
        P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
            From the agents that ``fit`` saw, in the same order.
        multilabel : bool, optional
            As in ``fit``, whose value is the default.
        """
        check_is_fitted(self)
        if multilabel is not None and bool(multilabel) != self.task_.multilabel:
            raise InputError(
                f"This consensus was fitted with multilabel={self.task_.multilabel}. "
                f"Fit it again to use multilabel={multilabel}."
            )
        votes = encode_as_fitted(P, self.task_, len(self.trust_))
        return self.task_.probabilities(self.combiner_.combine(votes))

    def predict(self, P: Any, *, multilabel: bool | None = None) -> np.ndarray:
        """Return the likeliest classes ``(rows,)``, or 0/1 labels ``(rows, labels)``.

        The parameters are those of ``predict_proba``.
        """
        scores = self.predict_proba(P, multilabel=multilabel)
        return self.task_.decide(scores)


def encode_as_fitted(P: Any, task: Task, n_agents: int) -> Tensor:
    """Return ``P`` as votes, if it has the agents and the columns of the fit."""
    votes = encode_votes(P, task.multilabel)
    columns, given = len(task.columns), task.to_columns(votes).shape[-1]
    if (len(votes), given) != (n_agents, columns):
        raise InputError(
            f"P has {len(votes)} agents and {given} columns, but this consensus was fitted "
            f"on {n_agents} agents and {columns} columns."
        )
    return votes


@stored("vote")
class Vote(Consensus):
    """The mean of the agents' probabilities: for 0/1 votes, the majority vote.

    Attributes
    ----------
    trust_ : ndarray of shape (agents,)
        The same share for every agent.
    classes_ : ndarray of shape (classes,)
        What ``predict`` returns for each column.
    """

    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        return WeightedMean.uniform(votes)

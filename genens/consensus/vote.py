"""The plain vote: the mean of the agents' probabilities."""

from dataclasses import dataclass

import torch
from torch import Tensor

from genens.consensus.base import Combiner, Consensus
from genens.stored import stored


@stored("weighted-mean")
@dataclass(frozen=True, eq=False)
class WeightedMean:
    """The mean of the votes, weighted by ``trust`` of shape ``(agents,)``."""

    trust: Tensor

    @classmethod
    def uniform(cls, votes: Tensor) -> "WeightedMean":
        return cls(votes.new_full((len(votes),), 1 / len(votes)))

    def combine(self, votes: Tensor) -> Tensor:
        # Rounding can carry a unanimous vote just past 1.
        return torch.tensordot(self.trust.to(votes), votes, dims=1).clamp_(max=1)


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

    def _learn(self, votes: Tensor, targets: Tensor, start: Combiner | None = None) -> Combiner:
        return WeightedMean.uniform(votes)

"""Selection as a consensus: the mean of the chosen agents, and no say for the rest."""

import numpy as np
import torch
from torch import Tensor

from genens.consensus.base import Combiner, Consensus
from genens.consensus.vote import WeightedMean
from genens.data.targets import TargetCodec
from genens.ensembles.scorers import scorer_for


class Selection(Consensus):
    def __init__(self, criterion: str, n_select: int, codec: TargetCodec) -> None:
        self.criterion, self.n_select, self.codec = criterion, n_select, codec

    def _learn(self, votes: Tensor, targets: Tensor, start: Combiner | None = None) -> Combiner:
        chosen = self._by_score(votes, targets)[: self.n_select]
        shares = torch.zeros(len(votes), dtype=torch.float64, device=votes.device)
        shares[chosen] = 1 / len(chosen)
        return WeightedMean(shares)

    def _by_score(self, votes: Tensor, targets: Tensor) -> list[int]:
        """Rank by the score; few rows leave many ties, which the Brier loss breaks."""
        scorer = scorer_for(targets, self.codec)
        brier = ((votes - targets).square().sum(-1) * targets.sum(-1)).sum((1, 2)).cpu().numpy()
        return np.lexsort((brier, -np.array([scorer.score(vote) for vote in votes]))).tolist()

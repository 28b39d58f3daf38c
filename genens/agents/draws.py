"""Draws of a model's class probabilities, and the split of its uncertainty that they give."""

from collections.abc import Sequence

import torch
from torch import Tensor

from genens.agents.protocol import Predictor
from genens.data.table import Table

N_ENSEMBLE_DRAWS = 100


def draws_of(predictor: Predictor, table: Table) -> Tensor:
    """Return probabilities ``(draws, rows, labels, classes)``: a posterior's, or each replica's."""
    if hasattr(predictor, "predict_draws"):
        return predictor.predict_draws(table)
    return predictor.predict_raw(table).exp()


def mixed_draws(voters: Sequence[Predictor], votes: Tensor, trust: Tensor, table: Table) -> Tensor:
    """Give each voter its share of the draws, and spread its own evenly over them."""
    ends = (N_ENSEMBLE_DRAWS * trust.cumsum(0) / trust.sum()).round().long().tolist()
    parts = []
    for voter, vote, start, end in zip(voters, votes, [0, *ends], ends, strict=False):
        if count := end - start:
            own = draws_of(voter, table)
            parts.append(centred(own[[at * len(own) // count for at in range(count)]], vote))
    return torch.cat(parts)


def centred(draws: Tensor, mean: Tensor) -> Tensor:
    """Move as little probability between classes as gives the draws this ``mean``.

    Calibration and a class prior act on the mean, and this carries them over to the draws.
    """
    own, tiny = draws.mean(0), torch.finfo(draws.dtype).tiny
    kept, lacking = draws * (mean / own.clamp_min(tiny)).clamp_max(1), (mean - own).clamp_min(0)
    shares = lacking / lacking.sum(-1, keepdim=True).clamp_min(tiny)
    return kept + (draws - kept).sum(-1, keepdim=True) * shares


def split_entropy(draws: Tensor) -> Tensor:
    """Return the total, aleatoric and epistemic parts as ``(rows, 3)``, in the mean over labels."""
    total = torch.special.entr(draws.mean(0)).sum(-1).mean(-1)
    aleatoric = torch.special.entr(draws).sum(-1).mean((0, -1)).minimum(total)
    return torch.stack([total, aleatoric, total - aleatoric], 1)

"""Dawid and Skene's model of voters who err independently, in Pyro, and its Gibbs sampler.

Each row has a true class, and each voter a confusion matrix from which its vote is drawn. Given
the truth all posteriors are conjugate, so the sampler needs no tuning, and its cost follows the
distinct patterns of votes, not the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.ops.stats import split_gelman_rubin
from torch import Tensor

from genens.consensus.base import likeliest
from genens.inference.program import isolated

# Chains run as one batch, so a small problem gets many for the price of a few.
_CHAIN_ELEMENTS, _FEWEST_CHAINS, _MOST_CHAINS = 2**13, 2, 32
# The sweeps of each stretch. Only the last that is run counts, and never the first.
_STRETCHES = (30, 60, 120, 240)
_SETTLED_R_HAT = 1.3
_DENSE_SHARE = 1 / 16
# With fewer votes than this for each class, a voter's confusions cannot be learned.
_VOTES_PER_CLASS = 15


class Patterns:
    """The distinct rows of ``votes``: classes ``(voters, rows)``, negative for an abstention."""

    def __init__(self, votes: np.ndarray, n_classes: int) -> None:
        self.n_voters, self.n_classes = len(votes), n_classes
        rows = np.ascontiguousarray(votes.T, dtype=np.int16)
        as_bytes = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
        _, self.first_rows, self.counts = np.unique(as_bytes, return_index=True, return_counts=True)
        chosen = torch.from_numpy(rows[self.first_rows])[..., None] == torch.arange(n_classes)
        cast = chosen.flatten(1).double()  # (patterns, voters * classes)
        self.votes = cast if cast.mean() >= _DENSE_SHARE else cast.to_sparse()
        # Voters with few votes, and rules that name one class, get no confusion matrix.
        has_few = torch.from_numpy((votes >= 0).sum(1) < _VOTES_PER_CLASS * n_classes)
        self.one_coin = has_few | (chosen.any(0).sum(-1) < 2)

    def log_likelihood(self, confusion: Tensor) -> Tensor:
        """From ``(..., true class, voters, voted class)`` to ``(..., patterns, true class)``."""
        by_class = self.votes @ confusion.log().flatten(-2).flatten(0, -2).T
        return by_class.unflatten(1, confusion.shape[:-2]).movedim(0, -2)

    def tally(self, truth: Tensor) -> Tensor:
        """From rows ``(chains, patterns, true class)`` to ``(chains, true, voters, voted)``."""
        by_vote = (self.votes.T @ truth.transpose(0, 1).flatten(1)).T
        return by_vote.reshape(len(truth), self.n_classes, self.n_voters, self.n_classes)


def voters_model(patterns: Patterns) -> Tensor:
    """Sample the parameters, observe the votes, and return ``p(true class | pattern)``."""
    n_classes = patterns.n_classes
    priors = _given_counts(
        torch.zeros(n_classes), torch.zeros(n_classes, patterns.n_voters, n_classes)
    )
    shares, confusion, skill = (pyro.sample(name, prior) for name, prior in priors.items())
    skill = skill[..., None, :, None]
    even = torch.where(_is_right(n_classes), skill, (1 - skill) / (n_classes - 1))
    confusion = torch.where(patterns.one_coin[:, None], even, confusion)
    pyro.deterministic("in_use", confusion, event_dim=3)
    joint = shares.log()[..., None, :] + patterns.log_likelihood(confusion)
    evidence = joint.logsumexp(-1)
    pyro.factor("votes", evidence @ torch.from_numpy(1.0 * patterns.counts))
    return (joint - evidence[..., None]).exp()


def _is_right(n_classes: int) -> Tensor:
    return torch.eye(n_classes, dtype=torch.bool)[:, None]


def _given_counts(rows: Tensor, tally: Tensor) -> dict[str, dist.TorchDistribution]:
    """Return each parameter's law, given the ``rows`` of each class and their `Patterns.tally`."""
    # The prior has one more hit than misses, so that voters tend to be right. Fewer misses would
    # let a chain rule a confusion out for long, and more would hide real skill.
    n_classes = rows.shape[-1]
    misses = (n_classes - 1) ** 0.5
    prior = torch.where(_is_right(n_classes), 1 + misses, misses / (n_classes - 1))
    hits, votes = tally.diagonal(dim1=-3, dim2=-1).sum(-1), tally.sum((-3, -1))
    return {
        "shares": dist.Dirichlet(1 + rows),
        "confusion": dist.Dirichlet(prior + tally).to_event(2),
        "skill": dist.Beta(1 + misses + hits, misses + votes - hits).to_event(1),
    }


@dataclass(frozen=True, eq=False)
class VoterPosterior:
    """What the votes say about the voters. ``truth`` and ``confusion`` are posterior means."""

    draws: np.ndarray  # (draws, values): the summary of each draw of the truth
    truth: np.ndarray  # p(true class | pattern): (patterns, classes)
    confusion: np.ndarray  # (true class, voters, voted class)
    settled: bool  # Whether the chains agree on the voters' hits.


def sample_voters(
    patterns: Patterns, summarise: Callable[[np.ndarray], np.ndarray], seed: int
) -> VoterPosterior:
    """Run chains from the majority vote, doubling their length until they agree.

    ``summarise`` turns ``(chains, patterns, classes)`` into the ``(chains, values)`` to keep.
    """
    n_classes, rng = patterns.n_classes, np.random.default_rng(seed)
    size = n_classes * max(len(patterns.counts), patterns.n_voters * n_classes)
    n_chains = int(np.clip(_CHAIN_ELEMENTS // size, _FEWEST_CHAINS, _MOST_CHAINS))
    with isolated(seed, torch.device("cpu")), pyro.validation_enabled(False):
        tallies = patterns.votes @ torch.eye(n_classes).repeat(patterns.n_voters, 1)
        proba = likeliest(tallies).expand(n_chains, -1, -1)
        for length in _STRETCHES:
            draws, hits, truth, confusion = [], [], torch.zeros(()), torch.zeros(())
            for _ in range(length):
                rows = torch.from_numpy(1.0 * rng.multinomial(patterns.counts, proba.numpy()))
                laws = _given_counts(rows.sum(1), tally := patterns.tally(rows))
                drawn = {name: law.sample() for name, law in laws.items()}
                trace = poutine.trace(poutine.condition(voters_model, drawn)).get_trace(patterns)
                proba = trace.nodes["_RETURN"]["value"]
                draws.append(summarise(proba.numpy()))
                hits.append(tally.diagonal(dim1=1, dim2=3).sum((1, 2)))
                truth = truth + proba.mean(0) / length
                confusion = confusion + trace.nodes["in_use"]["value"].mean(0) / length
            # A count of hits that never changes has no R-hat, and is taken as settled.
            settled = not split_gelman_rubin(torch.stack(hits, dim=1)) >= _SETTLED_R_HAT
            if settled and length > _STRETCHES[0]:
                break
    return VoterPosterior(np.vstack(draws), truth.numpy(), confusion.numpy(), settled)

"""Each agent's accuracy, estimated from how the agents agree, by a Pyro model of their votes.

Each row has a true class, and each voter a confusion matrix from which its vote is drawn: the
model of Dawid and Skene, with priors. Given the truth all posteriors are Dirichlet, so Gibbs
sampling needs no tuning, and its cost follows the distinct patterns of votes, not the rows.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.ops.stats import split_gelman_rubin
from scipy import stats
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import one_hot

from genens.data.problem import draw_rows, resolve_seed
from genens.data.votes import UNKNOWN, encode_vote_targets, encode_votes, vote_task
from genens.errors import InputError, check_number
from genens.inference.program import isolated
from genens.limits import CONFUSIONS, FEWEST_ROWS
from genens.progress import track

_DRAWS = 4000
# Past this many votes in distinct patterns, times classes, a sample of the rows is read.
_MOST_ELEMENTS, _FEWEST_SAMPLED = 2**21, 5000
# A check fails if chance explains its finding this rarely, and the finding is this many points.
_FALSE_ALARMS, _SMALLEST_EXCESS = 0.001, 0.01
# Chains run as one batch, so a small problem gets many for the price of a few.
_CHAIN_ELEMENTS, _FEWEST_CHAINS, _MOST_CHAINS = 2**14, 4, 32
_FIRST_SWEEPS, _MOST_SWEEPS = 200, 3200
_SETTLED_R_HAT = 1.1
_MOST_DENSE_CLASSES = 16


def estimate_accuracy(
    P: Any,
    y: Any = None,
    *,
    multilabel: bool = False,
    coverage: float = 0.95,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Estimate each agent's accuracy from the votes alone, or with a few labels.

    An agent votes for its likeliest class. The model takes most agents to be better than chance,
    and to err independently given the true class. If the votes or the labels contradict that, it
    warns. Given ten labels or more, it then corrects the estimate by them.

    Parameters
    ----------
    P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
        Each agent's probabilities, or its 0/1 votes. Without labels, at least three agents.
    y : array-like of shape (rows,) or (rows, labels), optional
        As for ``RBM.fit``: None, NaN and -1 mean unknown. The labelled rows must be a random
        sample, on which no agent was trained.
    multilabel : bool, default=False
        Whether the columns of ``P`` are separate yes-or-no labels. Accuracy is their mean.
    coverage : float, default=0.95
        The probability that an interval holds the agent's accuracy on rows like these.
    random_state : int or None, default=0

    Returns
    -------
    DataFrame
        ``accuracy``, ``low`` and ``high`` for each ``agent``. ``attrs["notes"]`` lists the
        warnings, and is empty if there is no reason for doubt.
    """
    check_number("coverage", coverage, high=1, positive=True)
    proba = encode_votes(P, multilabel)
    targets = encode_vote_targets(y, proba, vote_task(y, proba, bool(multilabel))).numpy()
    votes, n_classes = proba.argmax(-1).numpy(), proba.shape[-1]
    labels = np.where(targets.any(-1), targets.argmax(-1), UNKNOWN)
    CONFUSIONS.check(len(votes) * n_classes**2, "P", "Merge rare classes, or take fewer agents.")
    rng = np.random.default_rng(resolve_seed(random_state))
    n_labels, draws, doubts = labels.shape[1], np.zeros((_DRAWS, len(votes))), {}
    for at in track("Estimating accuracies", range(n_labels)):
        own, doubt = _Ballot(votes[..., at], labels[:, at], n_classes).estimate(rng)
        draws += own / n_labels
        if doubt:
            doubts[at] = doubt
    low, high = np.quantile(draws, [(1 - coverage) / 2, (1 + coverage) / 2], axis=0)
    frame = pd.DataFrame({"accuracy": draws.mean(0), "low": low, "high": high})
    frame.index.name = "agent"
    frame.attrs["notes"] = notes = [
        doubt if n_labels == 1 else f"Label {at}: {doubt}" for at, doubt in doubts.items()
    ]
    if notes:
        more = f' attrs["notes"] has all {len(notes)} such labels.' if len(notes) > 1 else ""
        warnings.warn(notes[0] + more, stacklevel=2)
    return frame


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct rows of votes and labels.

    Attributes
    ----------
    votes : (patterns, voters * classes)
        Each voter's class, one-hot.
    possible : (patterns, classes)
        The label, or every class where there is none.
    counts : (patterns,)
    """

    votes: Tensor
    possible: Tensor
    counts: Tensor

    @classmethod
    def of(cls, votes: np.ndarray, labels: np.ndarray, n_classes: int) -> "Patterns":
        """Take classes ``(voters, rows)``, and ``labels`` that are negative where unknown."""
        rows = np.ascontiguousarray(np.column_stack([votes.T, labels]), dtype=np.int16)
        as_bytes = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
        _, first, counts = np.unique(as_bytes, return_index=True, return_counts=True)
        distinct = torch.from_numpy(rows[first]).long()
        cast = one_hot(distinct[:, :-1], n_classes).flatten(1).double()
        label = distinct[:, -1:]
        return cls(
            cast if n_classes <= _MOST_DENSE_CLASSES else cast.to_sparse(),
            (label < 0) | (label == torch.arange(n_classes)),
            torch.from_numpy(counts),
        )

    @property
    def n_classes(self) -> int:
        return self.possible.shape[1]

    @property
    def n_voters(self) -> int:
        return self.votes.shape[1] // self.n_classes

    def log_likelihood(self, confusion: Tensor) -> Tensor:
        """From ``(..., true class, voters, voted class)`` to ``(..., patterns, true class)``."""
        by_class = self.votes @ confusion.log().flatten(-2).flatten(0, -2).T
        by_class = by_class.unflatten(1, confusion.shape[:-2]).movedim(0, -2)
        return by_class.masked_fill(~self.possible, -torch.inf)

    def tally(self, truth: Tensor) -> Tensor:
        """From rows ``(chains, patterns, true class)`` to ``(chains, true, voters, voted)``."""
        by_vote = (self.votes.T @ truth.transpose(0, 1).flatten(1)).T
        return by_vote.reshape(len(truth), self.n_classes, self.n_voters, self.n_classes)


def voters_model(patterns: Patterns) -> Tensor:
    """Sample the parameters, observe the votes, and return ``p(true class | pattern)``."""
    n_classes = patterns.n_classes
    shares = pyro.sample("shares", dist.Dirichlet(torch.ones(n_classes)))
    prior = dist.Dirichlet(_confusion_prior(n_classes)).expand([n_classes, patterns.n_voters])
    confusion = pyro.sample("confusion", prior.to_event(2))
    joint = shares.log()[..., None, :] + patterns.log_likelihood(confusion)
    evidence = joint.logsumexp(-1)
    pyro.factor("votes", evidence @ patterns.counts.double())
    return (joint - evidence[..., None]).exp()


def _confusion_prior(n_classes: int) -> Tensor:
    """Return pseudo-counts with one more hit than misses, so that voters tend to be right."""
    # Fewer misses would let a chain rule a confusion out for long, and more would hide real skill.
    misses = (n_classes - 1) ** 0.5
    right = torch.eye(n_classes, dtype=torch.bool)[:, None]
    return torch.where(right, 1 + misses, misses / (n_classes - 1))


@dataclass(frozen=True, eq=False)
class _VoterPosterior:
    """What the votes say about the voters.

    Attributes
    ----------
    hits : (draws, voters)
        The rows that each voter got right, for each draw of the truth.
    shares : (classes,)
    confusion : (true class, voters, voted class)
        Both are posterior means.
    settled : bool
        Whether the chains agree.
    """

    hits: np.ndarray
    shares: np.ndarray
    confusion: np.ndarray
    settled: bool


def sample_voters(patterns: Patterns, seed: int) -> _VoterPosterior:
    """Run chains from the majority vote, doubling their length until they agree."""
    n_classes, rng = patterns.n_classes, np.random.default_rng(seed)
    size = n_classes * max(len(patterns.counts), patterns.n_voters * n_classes)
    n_chains = int(np.clip(_CHAIN_ELEMENTS // size, _FEWEST_CHAINS, _MOST_CHAINS))

    def draw_truth(proba: Tensor) -> Tensor:
        rows = rng.multinomial(patterns.counts.numpy(), proba.numpy())
        return patterns.tally(torch.from_numpy(rows).double())

    def sweep(tally: Tensor) -> Tensor:
        drawn = {
            "shares": dist.Dirichlet(1 + tally[:, :, 0].sum(-1)).sample(),
            "confusion": dist.Dirichlet(_confusion_prior(n_classes) + tally).sample(),
        }
        return draw_truth(poutine.condition(voters_model, data=drawn)(patterns))

    with isolated(seed, torch.device("cpu")), pyro.validation_enabled(False):
        tally = draw_truth(_majority(patterns).expand(n_chains, -1, -1))
        for _ in range(_FIRST_SWEEPS // 2):
            tally = sweep(tally)
        length = _FIRST_SWEEPS
        while True:
            # Earlier, shorter stretches serve as the warm-up.
            hits, mean = [], torch.zeros_like(tally[0])
            for _ in range(length):
                tally = sweep(tally)
                hits.append(tally.diagonal(dim1=1, dim2=3).sum(-1))
                mean += tally.mean(0) / length
            # A count of hits that never changes has no R-hat, and is taken as settled.
            r_hat = split_gelman_rubin(torch.stack(hits, dim=1)).nan_to_num(1.0, posinf=2.0)
            if (settled := bool(r_hat.max() < _SETTLED_R_HAT)) or length >= _MOST_SWEEPS:
                break
            length *= 2
        shares, confusion = 1 + mean[:, 0].sum(-1), _confusion_prior(n_classes) + mean
    shares, confusion = (one / one.sum(-1, keepdim=True) for one in (shares, confusion))
    return _VoterPosterior(torch.cat(hits).numpy(), shares.numpy(), confusion.numpy(), settled)


def _majority(patterns: Patterns) -> Tensor:
    tallies = patterns.votes @ torch.eye(patterns.n_classes).repeat(patterns.n_voters, 1)
    tallies = tallies.masked_fill(~patterns.possible, -1)
    winners = (tallies == tallies.amax(-1, keepdim=True)).double()
    return winners / winners.sum(-1, keepdim=True)


@dataclass(frozen=True, eq=False)
class _Ballot:
    """The classes ``(agents, rows)`` voted for one label, and the true ones where known."""

    votes: np.ndarray
    labels: np.ndarray
    n_classes: int

    @property
    def known(self) -> np.ndarray:
        return self.labels != UNKNOWN

    def take(self, rows: np.ndarray) -> "_Ballot":
        return _Ballot(self.votes[:, rows], self.labels[rows], self.n_classes)

    def estimate(self, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        """Return draws ``(draws, agents)`` of the accuracies, and any reason to doubt them."""
        n_agents, n_known = len(self.votes), int(self.known.sum())
        if n_agents < 3 and not n_known:
            raise InputError(
                f"Without labels, accuracy needs at least three agents, and P has {n_agents}: when "
                "two disagree, nothing says which is right. Add agents, or pass some labels as y."
            )
        if n_agents < 3 or n_known == len(self.labels):
            hits = (self.votes == self.labels).sum(1)
            return _shares_of(hits[None], n_known, rng), ""
        sample, patterns = self._affordable(rng)
        posterior = sample_voters(patterns, int(rng.integers(2**31)))
        draws = _shares_of(posterior.hits, len(sample.labels), rng)
        sign = sample._copies() or sample._excess_agreement(posterior) or self._surprise(posterior)
        if not sign:
            unsettled = (
                "The votes allow several answers, and the sampler did not settle on one. The "
                "agents may be close to chance. Add agents, or labels."
            )
            return draws, "" if posterior.settled else unsettled
        doubt = f"Some agents err together: {sign}. "
        if n_known < FEWEST_ROWS:
            return draws, doubt + (
                "The accuracies are likely too high, and the intervals do not hold. Leave out "
                "near-copies, or label a random sample of rows and pass it as y."
            )
        return self._corrected(posterior, rng), doubt + (
            f"The accuracies are corrected by the {n_known:,} labelled rows, and hold if those are "
            "a random sample."
        )

    def _affordable(self, rng: np.random.Generator) -> tuple["_Ballot", Patterns]:
        """Return these rows, or a sample if they have too many patterns, with the patterns."""
        most = max(_FEWEST_SAMPLED, _MOST_ELEMENTS // (len(self.votes) * self.n_classes))
        sample, n_rows = self, len(self.labels)
        if n_rows > most and len(pd.DataFrame(self.votes.T).drop_duplicates()) > most:
            others = draw_rows(np.flatnonzero(~self.known), most, rng)
            sample = self.take(np.union1d(draw_rows(np.flatnonzero(self.known), most, rng), others))
        return sample, Patterns.of(sample.votes, sample.labels, self.n_classes)

    def _agreement(self) -> np.ndarray:
        """Return the share of rows on which each two agents agree."""
        chose = ((self.votes == one).astype(np.float32) for one in np.unique(self.votes))
        return np.divide(sum((each @ each.T).astype(float) for each in chose), len(self.labels))

    def _copies(self) -> str:
        """Look for identical agents, which the model would explain as two perfect ones."""
        first_with: dict[bytes, int] = {}
        for agent, votes in enumerate(self.votes):
            if (first := first_with.setdefault(votes.tobytes(), agent)) != agent:
                return f"agents {first} and {agent} cast the same vote on every row"
        return ""

    def _excess_agreement(self, posterior: _VoterPosterior) -> str:
        """Compare how often each pair agrees with what the fitted model expects."""
        pairs, n_rows = np.triu_indices(len(self.votes), 1), len(self.labels)
        weighted = posterior.confusion * np.sqrt(posterior.shares)[:, None, None]
        expected = np.tensordot(weighted, weighted, axes=([0, 2], [0, 2]))[pairs]
        seen = self._agreement()[pairs]
        # The prior pulls each class's confusions toward chance, by as much as a few rows would.
        slack = 2 * self.n_classes**1.5 / n_rows
        chance = stats.binom.sf(np.rint(seen * n_rows) - 1, n_rows, (expected + slack).clip(max=1))
        excess = np.where(chance * len(seen) < _FALSE_ALARMS, seen - expected, 0)
        if excess[at := excess.argmax()] < _SMALLEST_EXCESS:
            return ""
        return (
            f"agents {pairs[0][at]} and {pairs[1][at]} agree on {seen[at]:.1%} of the rows, where "
            f"independent errors would give {expected[at]:.1%}"
        )

    def _consensus(self, posterior: _VoterPosterior) -> np.ndarray:
        """Return ``p(true class | votes)`` as ``(rows, classes)``, whatever the row's label."""
        by_vote = np.log(posterior.confusion).transpose(1, 2, 0)
        evidence = sum(own[votes] for own, votes in zip(by_vote, self.votes, strict=True))
        return softmax(np.log(posterior.shares) + evidence, axis=1)

    def _surprise(self, posterior: _VoterPosterior) -> str:
        """Compare the consensus's mistakes on the labelled rows with those that it expects."""
        if not self.known.any():
            return ""
        labeled = self.take(self.known)
        proba, n_rows = labeled._consensus(posterior), len(labeled.labels)
        wrong, expected = int((proba.argmax(1) != labeled.labels).sum()), 1 - proba.max(1).mean()
        if stats.binom.sf(wrong - 1, n_rows, expected) > 10 * _FALSE_ALARMS:
            return ""
        return (
            f"their consensus is wrong on {wrong:,} of {n_rows:,} labelled rows, where "
            f"independent errors would give {expected * n_rows:.1f}"
        )

    def _corrected(self, posterior: _VoterPosterior, rng: np.random.Generator) -> np.ndarray:
        """Score against the consensus on all rows, and correct for its error on labelled ones."""
        agrees = self.votes == self._consensus(posterior).argmax(1)
        gaps = (self.votes == self.labels)[:, self.known].astype(int) - agrees[:, self.known]
        counts = np.stack([(gaps == gap).sum(1) for gap in (-1, 0, 1)], axis=-1)
        weights = rng.gamma(counts + 0.5, size=(_DRAWS, *counts.shape))
        correction = (weights[..., 2] - weights[..., 0]) / weights.sum(-1)
        return (_shares_of(agrees.sum(1)[None], len(self.labels), rng) + correction).clip(0, 1)


def _shares_of(hits: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the chance of a hit on a new row, under Jeffreys's prior, from draws of the hits."""
    hits = hits[rng.integers(len(hits), size=_DRAWS)]
    return rng.beta(hits + 0.5, n_rows - hits + 0.5)

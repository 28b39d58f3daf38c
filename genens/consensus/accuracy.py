"""Each agent's accuracy, from how the agents agree, allowing for mistakes that they share.

Two readings of the votes mark out the answer. If agents err independently, as in Dawid and Skene's
model, a vote that others back is nearly always right. If the truth is no more than one more voter,
a vote is right as often as the others agree with it. Votes cannot tell which holds, so the
intervals average over a prior on the dependence, and labels update it.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import betaln, softmax

from genens.consensus.dawid_skene import Patterns, VoterPosterior, sample_voters
from genens.data.problem import draw_rows, resolve_seed
from genens.data.votes import UNKNOWN, encode_vote_targets, encode_votes, vote_array, vote_task
from genens.errors import InputError, check_number
from genens.limits import CONFUSIONS, FEWEST_ROWS
from genens.progress import track

_DRAWS = 2000
# Past this many votes in distinct patterns, times classes, a sample of the rows is read.
_MOST_ELEMENTS, _FEWEST_SAMPLED = 2**21, 5000
# A check fails if chance explains its finding this rarely, and the finding is this many points.
_FALSE_ALARMS, _SMALLEST_EXCESS = 0.001, 0.01
# The prior: errors are independent with this chance, unless the votes show otherwise.
_INDEPENDENT, _DEPENDENCE = 0.7, stats.gamma(2, scale=0.5)
# At a dependence of 1, an agent's rates stray from the others' like means of this many votes.
_CONCENTRATION = 12
# Agents with fewer votes can be alike, or name one class, by chance.
_MANY_VOTES = 30
# A vote is for its row's commonest class, or outvoted, or the only one on its row.
_BACKED, _OUTVOTED, _ALONE = _KINDS = range(3)


def estimate_accuracy(
    P: Any,
    y: Any = None,
    *,
    multilabel: bool = False,
    coverage: float = 0.95,
    new_rows: bool = False,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Estimate the share of each agent's votes that is right, from the votes and any labels.

    An agent votes for its likeliest class. Most agents are taken to be better than chance, and
    the intervals allow for agents that err together. Where the votes cannot identify an accuracy,
    it warns and gives bounds.

    Parameters
    ----------
    P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
        Each agent's probabilities, or its 0/1 votes. Without labels, at least three agents.
        NaN is an abstention, and so is a row of zeros unless ``multilabel``.
    y : array-like of shape (rows,) or (rows, labels), optional
        As for ``RBM.fit``: None, NaN and -1 mean unknown. The labelled rows must be a random
        sample, on which no agent was trained.
    multilabel : bool, default=False
        Whether the columns of ``P`` are separate yes-or-no labels. Their votes are pooled.
    coverage : float, default=0.95
        The probability that an interval holds the agent's accuracy.
    new_rows : bool, default=False
        Whether that is its accuracy on new rows like these, rather than on these rows.
    random_state : int or None, default=0

    Returns
    -------
    DataFrame
        For each ``agent``: ``accuracy``, ``low`` and ``high``, which are NaN if it never votes;
        the number of its ``votes``; and ``identified``, False where ``low`` and ``high`` are
        bounds. ``attrs["notes"]`` lists the warnings.
    """
    check_number("coverage", coverage, high=1, positive=True)
    values = vote_array(P)
    abstains = np.isnan(values)
    if not multilabel:
        abstains = abstains.all(-1, keepdims=True) | ~values.any(-1, keepdims=True)
    proba = encode_votes(np.where(abstains, 1 / values.shape[-1], values), multilabel)
    targets = encode_vote_targets(y, proba, vote_task(y, proba, bool(multilabel))).numpy()
    labels = np.where(targets.any(-1), targets.argmax(-1), UNKNOWN)
    if len(proba) < 3 and (labels == UNKNOWN).all(0).any():
        raise InputError(
            f"Without labels, accuracy needs at least three agents, and P has {len(proba)}: when "
            "two disagree, nothing says which is right. Add agents, or pass some labels as y."
        )
    agents, _, n_labels, n_classes = proba.shape
    CONFUSIONS.check(agents * n_classes**2, "P", "Merge rare classes, or take fewer agents.")
    votes = np.where(abstains, UNKNOWN, proba.argmax(-1))
    rng, n_votes = np.random.default_rng(resolve_seed(random_state)), (votes >= 0).sum((1, 2))
    hits, bounds = np.zeros((_DRAWS, agents)), np.zeros((2, agents))
    identified, notes = n_votes > 0, []
    for at in track("Estimating accuracies", range(n_labels)):
        drawn, ends, is_known, said = _Ballot(votes[..., at], labels[:, at], n_classes).hits(rng)
        hits, bounds, identified = hits + drawn, bounds + ends, identified & is_known
        notes += [note if n_labels == 1 else f"Label {at}: {note}" for note in said]
    if new_rows:
        hits = n_votes * rng.beta(hits + 0.5, n_votes - hits + 0.5)
    cast, tail = np.where(n_votes, n_votes, np.nan), (1 - coverage) / 2
    low, middle, high = np.quantile(hits / cast, [tail, 0.5, (1 + coverage) / 2], axis=0)
    columns = {
        "accuracy": middle,
        "low": np.where(identified, low, np.minimum(low, bounds[0] / cast)),
        "high": np.where(identified, high, np.maximum(high, bounds[1] / cast)),
    }
    frame = pd.DataFrame(columns).assign(votes=n_votes, identified=identified).rename_axis("agent")
    frame.attrs["notes"] = notes
    if notes:
        more = f' attrs["notes"] has all {len(notes)} notes.' if len(notes) > 1 else ""
        warnings.warn(notes[0] + more, stacklevel=2)
    return frame


class _Ballot:
    """The classes ``(agents, rows)`` voted for one label, and the true ones, or -1."""

    def __init__(self, votes: np.ndarray, labels: np.ndarray, n_classes: int) -> None:
        self.votes, self.labels, self.n_classes = votes, labels, n_classes
        self.n_votes = (votes != UNKNOWN).sum(1)
        # The first agent that casts each agent's votes: the model would take copies to be perfect.
        first_with: dict[bytes, int] = {}
        firsts = [first_with.setdefault(own.tobytes(), at) for at, own in enumerate(votes)]
        self.originals = np.where(self.n_votes < _MANY_VOTES, np.arange(len(votes)), firsts)
        self.voters = np.unique(self.originals)
        distinct = votes[self.voters]
        self.tallies = np.stack([(distinct == one).sum(0) for one in range(n_classes)], axis=1)
        self.leads = self.tallies == self.tallies.max(1, keepdims=True)
        by_class = np.where(self.leads, _BACKED, _OUTVOTED).astype(np.int8)
        by_class[self.tallies.sum(1) == 1] = _ALONE
        self.kinds = np.where(votes == UNKNOWN, -1, by_class[np.arange(len(labels)), votes])

    def count(self, wanted: np.ndarray) -> np.ndarray:
        """Count the votes ``(agents, rows)`` that are ``wanted``, as ``(agents, kinds)``."""
        return np.stack([((self.kinds == kind) & wanted).sum(1) for kind in _KINDS], axis=1)

    def hits(self, rng: np.random.Generator) -> tuple[Any, Any, np.ndarray, list[str]]:
        """Return draws of the agents' right votes, bounds on them, who is identified, and notes."""
        known, chance = self.labels != UNKNOWN, 1 / self.n_classes
        checked, unchecked = self.count(known), self.count(~known)
        right = self.count(self.votes == self.labels)
        is_checked = checked.sum(1) >= np.minimum(FEWEST_ROWS, self.n_votes)
        if not unchecked.any():
            return right.sum(1), right.sum(1), is_checked, []
        independent, exchangeable, doubt, settled = self._read(rng)
        isolated = self._isolated()
        a, b = _prior(independent, exchangeable, 0 if doubt else _INDEPENDENT, isolated, chance)
        evidence = (betaln(a + right, b + checked - right) - betaln(a, b)).sum((1, 2))
        # The votes on one row are one piece of evidence.
        evidence /= max(1, checked.sum() / max(1, known.sum()))
        # Sorted, the draws of all labels go from the least dependence to the most together.
        kept = np.sort(rng.choice(_DRAWS, _DRAWS, p=softmax(evidence)))
        rates = rng.beta(a[kept] + right, b[kept] + checked - right)
        hits = right.sum(1) + rng.binomial(unchecked, rates).sum(-1)

        too_few = self.n_classes == 2 and len(np.unique(self.originals[self.n_votes > 0])) < 4
        causes = {
            "they name one class, or mostly vote beside fewer than two others": isolated,
            "among three agents and two classes, shared mistakes leave no trace": too_few,
            "the votes allow several answers, so the agents may be close to chance": not settled,
        }
        identified, notes = np.ones(len(hits.T), bool), []
        for cause, applies in causes.items():
            if (blind := identified & applies & ~is_checked).any():
                identified &= ~blind
                notes.append(
                    f"The votes cannot identify the accuracy of {blind.sum():,} of {len(blind):,} "
                    f"agents: {cause}. Their low and high are bounds. Label a random sample of "
                    "rows and pass it as y."
                )
        if doubt and not is_checked.all():
            notes.append(
                f"Some agents err together: {doubt}. The intervals allow for that. "
                "Labels on a random sample of rows, passed as y, would narrow them."
            )
        # At worst the majority guesses; at best this agent is right wherever it is backed, and
        # on half of the rest.
        extremes = right.sum(1) + np.array([[chance, 0, chance], [1, 0.5, 1]]) @ unchecked.T
        return hits, np.where(identified, hits.mean(0), extremes), identified, notes

    def _isolated(self) -> np.ndarray:
        """Mark the agents that the others cannot check: those who mostly vote apart, and rules."""
        accompanied = self.count(self.tallies.sum(1) > 2).sum(1)
        lowest = np.where(self.votes == UNKNOWN, self.n_classes, self.votes).min(1)
        is_rule = (lowest == self.votes.max(1)) & (self.n_votes >= _MANY_VOTES)
        return is_rule | (2 * accompanied < self.n_votes)

    def _read(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, str, bool]:
        """Return the two readings, any sign of shared mistakes, and whether the sampler settled.

        The labels have no part in this, since they judge the readings afterwards.
        """
        most = max(_FEWEST_SAMPLED, _MOST_ELEMENTS // (len(self.votes) * self.n_classes))
        rows, voters = np.arange(len(self.labels)), self.voters
        if len(rows) > most and len(pd.DataFrame(self.votes.T).drop_duplicates()) > most:
            rows = draw_rows(rows, most, rng)
        patterns = Patterns(self.votes[np.ix_(voters, rows)], self.n_classes)
        first, counts = rows[patterns.first_rows], patterns.counts
        agent, pattern = np.nonzero(self.votes[:, first] != UNKNOWN)
        kind, vote = self.kinds[agent, first[pattern]], self.votes[agent, first[pattern]]
        places = (agent * len(_KINDS) + kind, pattern * self.n_classes + vote)
        shape = (len(self.votes) * len(_KINDS), len(first) * self.n_classes)
        cast = sparse.csr_array((1.0 * counts[pattern], places), shape)
        totals = cast.sum(1)

        def rates_of(truth: np.ndarray) -> np.ndarray:
            hits = (cast @ truth.reshape(len(truth), -1).T).T
            rates = np.divide(hits, totals, out=np.full(hits.shape, 0.5), where=totals > 0)
            return rates.reshape(len(truth), -1, len(_KINDS))

        posterior = sample_voters(patterns, rates_of, int(rng.integers(2**31)))
        # A vote for the commonest class does not back itself, unless it is alone.
        tallies, turnout = self.tallies[first], self.tallies[first].sum(1, keepdims=True)
        own = self.leads[first] & (turnout > 1)
        shares = (tallies - own) / (turnout - own).clip(1)
        doubt = _excess_agreement(patterns, posterior, voters)
        for copy in np.flatnonzero(self.originals != np.arange(len(self.votes)))[:1]:
            doubt = f"agents {self.originals[copy]} and {copy} cast the same vote on every row"
        independent = posterior.draws[rng.integers(len(posterior.draws), size=_DRAWS)]
        return independent, rates_of(shares[None])[0], doubt, posterior.settled


def _prior(
    independent: Any, exchangeable: Any, none: float, isolated: np.ndarray, chance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a Beta law of each agent's hit rate by kind of vote, for each rising dependence.

    The rates are ``independent`` ``(draws, agents, kinds)`` at a dependence of 0, which has the
    chance ``none``, and ``exchangeable`` ``(agents, kinds)`` at 1.
    """
    levels = (np.arange(_DRAWS) + 0.5) / _DRAWS
    dependence = _DEPENDENCE.ppf((levels - none).clip(0) / (1 - none))[:, None, None]
    rates = independent + dependence * (exchangeable - independent.mean(0))
    rates = rates.clip(np.minimum(independent, [chance, 0, 0]), 1).clip(1e-4, 1 - 1e-4)
    # A law of less than one miss would pile up at none, and a few labels would confirm that.
    weight = np.maximum(1 / (dependence / _CONCENTRATION + 1e-4), 1 / (1 - rates))
    # Where the others say next to nothing, they add two votes to Jeffreys's prior.
    blind = isolated[:, None] | (np.array(_KINDS) == _ALONE)
    a = np.where(blind, 0.5 + 2 * exchangeable.clip([0.5, 0, 0]), weight * rates)
    return a, np.where(blind, 3, weight) - a


def _excess_agreement(patterns: Patterns, posterior: VoterPosterior, agents: np.ndarray) -> str:
    """Compare how often each pair of voters agrees with what independent errors would give."""
    votes = patterns.votes.to_dense().numpy().reshape(-1, patterns.n_voters, patterns.n_classes)
    counts, pairs = patterns.counts, np.triu_indices(patterns.n_voters, 1)
    votes = votes * np.sqrt(counts)[:, None, None]
    agreed = np.tensordot(votes, votes, axes=([0, 2], [0, 2]))[pairs].round()
    met = (votes.sum(2).T @ votes.sum(2))[pairs].round().clip(1)
    shares = counts @ posterior.truth / counts.sum()
    weighted = posterior.confusion * np.sqrt(shares)[:, None, None]
    expected = np.tensordot(weighted, weighted, axes=([0, 2], [0, 2]))[pairs]
    # The prior pulls each class's confusions toward chance, by as much as a few rows would.
    slack = 2 * patterns.n_classes**1.5 / met
    chance = stats.binom.sf(agreed - 1, met, (expected + slack).clip(max=1))
    excess = np.where(chance * len(met) < _FALSE_ALARMS, agreed / met - expected, 0)
    if excess.max(initial=0) < _SMALLEST_EXCESS:
        return ""
    at = excess.argmax()
    return (
        f"agents {agents[pairs[0][at]]} and {agents[pairs[1][at]]} agree on "
        f"{agreed[at] / met[at]:.1%} of their rows, where independent errors would give "
        f"{expected[at]:.1%}"
    )

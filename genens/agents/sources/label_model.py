"""The readings of the votes: a Bayesian label model, and the majority.

Each gives a row the sum of what its votes say for each class, so both are tables of evidence.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor

from genens.agents.classical.base import ClassicalAgent
from genens.agents.estimator import stored_estimator
from genens.agents.protocol import Predictor
from genens.agents.sources.features import CrossFitted, Regression, feature_readings
from genens.data.pretrained import PretrainedEncoder
from genens.data.problem import Problem, Replicas, draw_rows
from genens.data.sources import differences, indicators
from genens.data.table import Table
from genens.errors import Count, InputError
from genens.limits import require_memory
from genens.stored import stored_dataclass

_MOST_ROWS = 20_000
# Sources start this far from chance to perfect. The hierarchy's levels each count as so many votes:
# all sources, one source, all votes for one class, and one source's votes for one class.
_SKILL, _OF_ALL, _OF_SOURCE, _OF_CLASS, _OF_ANSWER = 0.75, 100, 10, 30, 20
# Two sources that differ on this share of their rows count as exp(-1) of a copy of each other.
_COPY_DISTANCE = 0.05
# A source that meets others on so many rows is noise, unless it agrees by so many standard errors.
_ROWS_TO_JUDGE, _LEAST_AGREEMENT = 200, 3.0
# The prior variances of the labels' corrections: of the weight of the votes and of the features; of
# a class, a source, its vote for a class, and its confusions; and of those that all sources share.
_VARIANCES = (0.1, 0.3, 0.1, 0.3, 0.05, 0.5)
_CORRECT_EVERY, _MOST_STEPS = 3, 40
_SLOPE_PRECISION = 0.1
_COPIES_IN_MEMORY = 30


def label_model(votes: Tensor, usage: Tensor, features: Tensor) -> None:
    """The Pyro model of ``votes``, ``(rows, sources)``, in which 0 is no opinion.

    ``usage`` is ``(sources, 1 + classes)``, the share of the rows on which a source gives each
    answer, and ``features`` the log odds that a row's other columns add to each class. ``worth``
    is the class's distribution given one source's answer. It starts at the source's one accuracy,
    and becomes a confusion matrix as evidence comes.
    """
    import pyro  # Slow to import, and the sweeps do without it.
    from pyro import distributions

    n_sources, same = len(usage), torch.eye(usage.shape[1] - 1).to(usage)
    shares = pyro.sample("shares", distributions.Dirichlet(same.sum(0)))
    usual = _SKILL + (1 - _SKILL) / len(same)
    typical = pyro.sample("typical", distributions.Beta(_OF_ALL * usual, _OF_ALL * (1 - usual)))
    of_source = distributions.Beta(_OF_SOURCE * typical, _OF_SOURCE * (1 - typical))
    accuracy = pyro.sample("accuracy", of_source.expand([n_sources]).to_event(1))[:, None, None]
    others = (1 - same) * shares / (1 - shares[:, None])
    expected = accuracy * same + (1 - accuracy) * others
    worth = pyro.sample("worth", distributions.Dirichlet(_OF_ANSWER * expected).to_event(2))
    emission = torch.cat([shares.expand(n_sources, 1, -1), worth], 1) * usage[..., None]
    with pyro.plate("rows", len(votes)):
        prior = distributions.Categorical(logits=shares.log() + features)
        y = pyro.sample("y", prior, infer={"enumerate": "parallel"})
        answers = distributions.Categorical(emission.permute(2, 0, 1)[y]).mask(votes > 0)
        pyro.sample("votes", answers.to_event(1), obs=votes)


@stored_dataclass("vote-predictor")
class VotePredictor:
    """Log odds: the ``offsets``, each vote's ``evidence``, and the scores of the ``features``.

    ``evidence`` is ``(replicas, sources, answers, classes)``, and ``offsets`` has no middle axes.
    """

    evidence: np.ndarray
    offsets: np.ndarray
    features: tuple[CrossFitted, ...] = ()

    def predict_raw(self, table: Table) -> Tensor:
        n_classes = self.offsets.shape[1]
        marks = table.shared(_marks, n_classes)
        logits = np.stack([marks @ one.reshape(-1, n_classes) for one in self.evidence])
        scores = (one.scores(table) for one in self.features)
        return sum(scores, table.tensor(logits + self.offsets[:, None])).log_softmax(-1)[:, :, None]

    def select(self, replicas: Sequence[int]) -> "VotePredictor":
        index, features = list(replicas), tuple(one.select(replicas) for one in self.features)
        return VotePredictor(self.evidence[index], self.offsets[index], features)


def _marks(table: Table, n_classes: int) -> sparse.csr_array:
    return indicators(table.blocks["votes"], n_classes)


def source_weights(votes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return how much each source counts: copies share one vote, and noise has none.

    Noise agrees with the others no more than its own answers would on shuffled rows.
    """
    weights = 1 / np.exp(-differences(votes) / _COPY_DISTANCE).sum(1)
    counts = indicators(votes, n_classes) @ np.kron(weights[:, None], np.eye(n_classes))
    is_noise = np.zeros(len(weights), dtype=bool)
    for at, column in enumerate(votes.T):
        own = np.eye(n_classes)[column[column > 0] - 1]
        others = counts[column > 0] - weights[at] * own
        if (meets := others.sum(1) > 1e-9).sum() >= _ROWS_TO_JUDGE:
            own, others = (one[meets] - one[meets].mean(0) for one in (own, others))
            variance = ((own.T @ own) * (others.T @ others)).sum() / len(own)
            is_noise[at] = (own * others).sum() ** 2 < _LEAST_AGREEMENT**2 * variance
    return weights if is_noise[votes.any(0)].all() else weights * ~is_noise


@dataclass(frozen=True, eq=False)
class _Votes:
    """The ``rows`` with a vote or a label. ``labels`` and ``counts`` have an axis of replicas."""

    rows: np.ndarray
    marks: sparse.csr_array
    weights: np.ndarray
    labels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> "_Votes":
        if (votes := problem.table.blocks.get("votes")) is None:
            raise InputError(
                "LabelModel and MajorityVote read votes, so they belong in an AgreementEnsemble "
                "that has vote_columns or rules."
            )
        n_sources, n_classes = votes.shape[1], problem.n_classes
        require_memory(
            8 * n_sources * n_classes**2 * (_COPIES_IN_MEMORY + 2 * len(replicas)),
            f"A label model of {n_sources:,} sources and {n_classes:,} classes",
            "Merge rare classes, or leave out the sources with the fewest votes.",
        )
        voted = draw_rows(np.flatnonzero(votes.any(1)), _MOST_ROWS, rng)
        rows = np.union1d(voted, draw_rows(problem.labeled_rows, _MOST_ROWS, rng))
        weights = source_weights(votes[rows], n_classes)
        labeled, others = (
            one[..., 0].cpu().numpy() for one in problem.cell_weights(replicas, rows)
        )
        labels = labeled[..., None] * problem.targets[rows, 0].cpu().numpy()
        counts = labeled + others * ((votes[rows] > 0) @ weights > 0)
        return cls(rows, indicators(votes[rows], n_classes), weights, labels, counts)

    @property
    def majority(self) -> np.ndarray:
        """The evidence of a plain count."""
        return self.weights[:, None, None] * np.eye(self.labels.shape[2])

    def summed(self, evidence: np.ndarray) -> np.ndarray:
        return self.marks @ evidence.reshape(-1, evidence.shape[-1])

    def likelihood(self, beliefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the evidence and the log shares, given ``(rows, classes)`` of expected counts."""
        same, shares = np.eye(beliefs.shape[1]), (beliefs.sum(0) + 1) / (beliefs.sum(0) + 1).sum()
        seen = (self.marks.T @ beliefs).reshape(len(self.weights), *same.shape)
        usage, hits, weights = seen.sum(2), seen.diagonal(0, 1, 2), self.weights

        def shrunk(
            hits: np.ndarray, votes: np.ndarray, usual: float, strength: float
        ) -> np.ndarray:
            return logit((hits + strength * usual) / (votes + strength))

        usual = _SKILL + (1 - _SKILL) / len(same)
        typical = shrunk(weights @ hits.sum(1), weights @ usage.sum(1), usual, _OF_ALL)
        of_source = shrunk(hits.sum(1), usage.sum(1), expit(typical), _OF_SOURCE)
        of_class = shrunk(weights @ hits, weights @ usage, expit(typical), _OF_CLASS)
        accuracy = expit(of_source[:, None] + of_class - typical)[..., None]
        expected = accuracy * same + (1 - accuracy) * (1 - same) * shares / (1 - shares[:, None])
        worth = (seen + _OF_ANSWER * expected) / (usage[..., None] + _OF_ANSWER)
        evidence = evidence_of(worth, shares, usage, beliefs.sum())
        return weights[:, None, None] * evidence, np.log(shares)

    def corrected(
        self, replica: int, evidence: np.ndarray, offsets: np.ndarray, features: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the evidence, the offsets and the features' slope that suit the labels best.

        It is a logistic regression on the votes as columns, whose prior is centred where it starts.
        Only labels can show what all sources get wrong together.
        """
        labels, (n_sources, n_classes, _) = self.labels[replica], evidence.shape
        # Labels of one class would only teach that every row has it.
        if labels.any(0).sum() < 2:
            return evidence, offsets, 1.0
        rows, same = np.flatnonzero(labels.any(1)), np.eye(n_classes)
        labels, marks, features = labels[rows], self.marks[rows], features[rows]
        weights = self.weights[:, None, None]
        crowd = max(1, self.summed(self.majority).sum(1).mean())
        shapes = [(2,), (n_classes,), (n_sources, 1, 1), (n_sources, n_classes, 1)]
        shapes += [evidence.shape, same.shape]
        sizes = [int(np.prod(shape)) for shape in shapes]
        scale = np.repeat(np.sqrt(_VARIANCES), sizes)

        def moved(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            parts = map(np.reshape, np.split(scale * point, np.cumsum(sizes)[:-1]), shapes)
            slopes, bias, of_source, of_answer, confusions, shared = parts
            change = (of_source + of_answer) * same + confusions + shared / crowd
            return (1 + slopes[0]) * evidence + weights * change, offsets + bias, 1 + slopes[1]

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            table, bias, slope = moved(point)
            fitted = log_softmax(marks @ table.reshape(-1, n_classes) + bias + slope * features, 1)
            residual = np.exp(fitted) * labels.sum(1, keepdims=True) - labels
            pull = (marks.T @ residual).reshape(evidence.shape)
            slopes, pull = [(pull * evidence).sum(), (residual * features).sum()], weights * pull
            hits = pull.diagonal(0, 1, 2)
            parts = [slopes, residual.sum(0), hits.sum(1), hits, pull, pull.sum(0) / crowd]
            gradient = point + scale * np.concatenate(list(map(np.ravel, parts)))
            return point @ point / 2 - (fitted * labels).sum(), gradient

        options = {"maxiter": _MOST_STEPS, "maxcor": 5, "ftol": 1e-6}
        return moved(minimize(loss, 0 * scale, jac=True, method="L-BFGS-B", options=options).x)


def evidence_of(worth: np.ndarray, shares: np.ndarray, usage: np.ndarray, n: float) -> np.ndarray:
    """Return each answer's log likelihood ratio, by Bayes's rule on ``n`` rows.

    A rule names one class or none, so only how often it is silent can say how sure it is.
    """
    ratio, silent = worth / shares, (n - usage.sum(1, keepdims=True)).clip(1e-9)
    total = (ratio * usage[..., None]).sum(1) + silent
    return np.log(ratio / (total / max(n, 1e-9)).clip(1e-9)[:, None])


class VoteReader(ClassicalAgent, ClassifierMixin, BaseEstimator):
    """An agent that reads an ensemble's ``vote_columns``, ``rules`` and descriptions."""

    reads_votes: ClassVar[bool] = True
    prior_trust: ClassVar[float] = 1
    takes_sparse = False


@stored_estimator
class MajorityVote(VoteReader):
    """The count of the sources' votes, in which copies of a source share one, and noise has none.

    Parameters
    ----------
    weighted : bool
        Let the labels move each source's weight and confusions: a logistic regression on the votes
        as columns, which starts at the count.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    weighted: bool = False

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        votes = _Votes.of(problem, replicas, rng)
        start, none = (votes.majority, np.zeros(problem.n_classes)), 0 * votes.labels[0]
        fits = [
            votes.corrected(at, *start, none)[:2] if self.weighted else start
            for at in range(len(replicas))
        ]
        return VotePredictor(np.stack([one[0] for one in fits]), np.stack([one[1] for one in fits]))


@stored_estimator
class LabelModel(VoteReader):
    """A Bayesian model of how each source votes on each class, in which the features vote too.

    ``LabelModel.model`` is its definition in Pyro. It needs no label. From the majority, each sweep
    updates what every answer is worth, teaches the features the consensus, and takes their vote
    back. Any labels then correct it.

    Parameters
    ----------
    n_sweeps : int
        Sources that err together look more accurate with each sweep, so a few are best.
    features : bool
        Whether the other columns vote. They also label the rows on which every source abstains.
    text_encoder : str or None
        As for ``AgreementEnsemble``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    agent_kind, prior_trust = "generative", 4
    model = staticmethod(label_model)

    n_sweeps: Count = 6
    _: KW_ONLY
    features: bool = True
    text_encoder: str | PretrainedEncoder | None = None

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        votes, table = _Votes.of(problem, replicas, rng), problem.table
        readings = feature_readings(table, self.text_encoder) if self.features else []
        voters = [Regression(table, reading, votes.rows, rng) for reading in readings]
        tally, counts = votes.summed(votes.majority) + 1e-9, votes.counts[..., None]
        beliefs = np.tile(tally / tally.sum(1, keepdims=True), (len(replicas), 1, 1))
        evidence = np.stack([votes.majority] * len(replicas))
        offsets, slopes = np.zeros_like(beliefs[:, 0]), np.zeros((len(replicas), len(voters)))
        for left in reversed(range(self.n_sweeps)):
            beliefs = np.where(votes.labels.any(2, keepdims=True), votes.labels, counts * beliefs)
            mean = beliefs.sum(1, keepdims=True) / counts.sum(1, keepdims=True).clip(1e-9)
            scores = np.array([voter.fit(beliefs - counts * mean) for voter in voters])
            for at, own in enumerate(scores.reshape(-1, *beliefs.shape).swapaxes(0, 1)):
                evidence[at], offsets[at] = votes.likelihood(beliefs[at])
                slopes[at] = _slopes(own, beliefs[at], offsets[at])
                if left % _CORRECT_EVERY == 0:
                    start = (evidence[at], offsets[at], np.tensordot(slopes[at], own, 1))
                    evidence[at], offsets[at], factor = votes.corrected(at, *start)
                    slopes[at] *= factor
                logits = votes.summed(evidence[at]) + offsets[at] + np.tensordot(slopes[at], own, 1)
                beliefs[at] = softmax(logits, 1)
        features = tuple(voter.predictor(own) for voter, own in zip(voters, slopes.T, strict=True))
        return VotePredictor(evidence, offsets, features)


def _slopes(scores: np.ndarray, beliefs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return what turns each voter's ``scores`` into log odds that predict the ``beliefs`` best."""

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_softmax(offsets + np.tensordot(slopes, scores, 1), 1)
        residual = np.exp(fitted) * beliefs.sum(1, keepdims=True) - beliefs
        penalty = _SLOPE_PRECISION * slopes
        gradient = penalty + np.tensordot(scores, residual)
        return penalty @ slopes / 2 - (fitted * beliefs).sum(), gradient

    start, bounds = np.ones(len(scores)), [(0, None)] * len(scores)
    return minimize(loss, start, jac=True, bounds=bounds, tol=1e-6).x if len(scores) else start

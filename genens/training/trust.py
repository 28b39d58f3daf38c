"""Learning how far to trust each vote, and the fitted ensemble that combines the votes by it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from genens.agents.draws import mixed_draws
from genens.agents.protocol import Predictor
from genens.agents.start import OnColumns, OnView
from genens.consensus.base import Combiner, Consensus, TrainableVote, WeightedMean
from genens.consensus.calibration import Calibration, Tempering
from genens.data.neighbours import nearest_nodes
from genens.data.problem import Problem, draw_rows
from genens.data.sparse_views import dense_view
from genens.data.table import Table, chunks
from genens.limits import FEWEST_ROWS
from genens.stored import stored_dataclass
from genens.training.agents import Votes

# A consensus that learns from unlabelled rows has few parameters: a sample serves as well as all.
_SAMPLE_ELEMENTS = 2**24
# So has the calibration, which reads every labelled cell many times.
_CALIBRATED_CELLS = 2**20
_FEWEST_CALIBRATED_ROWS = 1000
# Two votes at the mean distance count as exp(-this) of a copy of each other.
_LIKENESS_DECAY = 2
# Without folds, votes are compared on so many rows. Perfect clusters count for so many nats.
_COMPARED_ROWS, _NATS_A_KAPPA = 2000, 6
# The readers of votes have learned from every row. That counts for as much as so many labels, on
# which one of many agents that learn from the labels alone may look better by chance.
_PRIOR_LABELS = 28
# Neither changes the error or the log loss on real tables by as much as 1% of it.
_SPARED_TRUST, _THINNED_BELOW = 0.05, 0.15


@stored_dataclass("trust")
class CalibratedConsensus:
    """A fitted consensus, with the calibration that each vote gets first, and any last step."""

    calibration: Calibration
    combiner: Combiner
    tempering: Tempering | None = None

    @property
    def shares(self) -> Tensor:
        """How far each vote is trusted."""
        return self.combiner.trust

    def combine(self, votes: Tensor) -> Tensor:
        """Return the consensus of calibrated votes."""
        proba = self.combiner.combine(votes)
        return proba if self.tempering is None else self.tempering.apply(proba)

    def consensus(self, raw_votes: Tensor) -> Tensor:
        return self.combine(self.calibration.apply(raw_votes))


@stored_dataclass("panel")
class EnsemblePredictor:
    """The predictor of an ensemble: voters of one replica each, and the trust in them.

    ``with_folds`` holds the voters again, some with the replicas of their folds, to give draws.
    """

    voters: list[Predictor]
    trust: CalibratedConsensus
    with_folds: list[Predictor] | None = None

    @property
    def shares(self) -> Tensor:
        return self.trust.shares

    def votes(self, table: Table) -> Tensor:
        """Return probabilities ``(voters, rows, labels, classes)`` as the consensus gets them."""
        raw_votes = torch.cat([voter.predict_raw(table) for voter in self.voters])
        return self.trust.calibration.apply(raw_votes)

    def combine(self, votes: Tensor) -> Tensor:
        return self.trust.calibration.task.normalized(self.trust.combine(votes))

    def predict_raw(self, table: Table) -> Tensor:
        if isinstance(self.trust.combiner, WeightedMean) and not self.shares.all():
            return self._trusted().predict_raw(table)
        raw_votes = [voter.predict_raw(table) for voter in self.voters]
        calibration, parts = self.trust.calibration, []
        # All votes together are far larger than the processor's cache.
        for rows in chunks(len(table), len(raw_votes) * raw_votes[0][0, 0].numel(), 2**17):
            votes = calibration.apply(torch.cat([vote[:, rows] for vote in raw_votes]))
            parts.append(self.combine(votes))
        return calibration.task.to_raw(torch.cat(parts))[None]

    def _trusted(self) -> "EnsemblePredictor":
        """Return the ensemble without the votes that a weighted mean gives no weight."""
        asked = self.shares.nonzero()[:, 0]
        mean = replace(cast(WeightedMean, self.trust.combiner), trust=self.shares[asked])
        trust = replace(self.trust, calibration=self.trust.calibration.select(asked), combiner=mean)
        return EnsemblePredictor([self.voters[at] for at in asked.tolist()], trust)

    def economical(self) -> "EnsemblePredictor":
        """Spend less on the votes that count for little in a trainable vote on classes.

        Costly votes with under half of an equal share lose it, least trusted first, and are then
        not asked. Together they held at most 0.05, so the mean of the votes moves by no more.
        A voter that has under 0.15, and a cheaper form, takes that form.
        """
        if self.trust.tempering is None or type(self.trust.combiner) is not WeightedMean:
            return self
        shares, order = self.shares.clone(), self.shares.argsort(stable=True).tolist()
        slight = [at for at in order if shares[at] < shares.mean() / 2]
        costly = shares.new_tensor([at for at in slight if _is_costly(self.voters[at])]).long()
        shares[costly[shares[costly].cumsum(0) <= _SPARED_TRUST]] = 0
        pairs = zip(self.voters, self.shares, strict=True)
        voters = [_thinned(voter) if share < _THINNED_BELOW else voter for voter, share in pairs]
        trust = replace(self.trust, combiner=WeightedMean(shares / shares.sum()))
        return replace(self, voters=voters, trust=trust)

    def predict_draws(self, table: Table) -> Tensor:
        return mixed_draws(self.with_folds or self.voters, self.votes(table), self.shares, table)

    def select(self, replicas: Sequence[int]) -> "EnsemblePredictor":
        return self


def _is_costly(voter: Predictor) -> bool:
    if isinstance(voter, OnColumns | OnView):
        return _is_costly(voter.predictor)
    return getattr(voter, "is_costly", False)


def _thinned(voter: Predictor) -> Predictor:
    if isinstance(voter, OnColumns | OnView):
        return replace(voter, predictor=_thinned(voter.predictor))
    return voter.thinned() if hasattr(voter, "thinned") else voter


class TrackRecord:
    """What a ``method`` learns trust from: votes on the labelled rows, and perhaps on others.

    ``sampled`` marks the labelled rows to use. It marks none if they are too few to tell anything.
    ``prior`` is the trust that each vote has without them, or as a reader of the sources' votes.
    """

    unlabeled: Tensor | None = None
    prior: Tensor | None = None

    def __init__(
        self, votes: Votes, method: Consensus, calibrate: bool, rng: np.random.Generator
    ) -> None:
        problem, self.folds = votes.problem, votes.folds
        self.method, self.calibrate, self.raw_votes = method, calibrate, votes.all_out_of_fold()
        self.targets = problem.targets[problem.labeled_rows].to(self.raw_votes)
        # A row that was selected because its sources conflict would only discredit them.
        selected = problem.selected[problem.labeled_rows]
        judges = self.folds.fair.new_tensor(~selected | (not problem.has_votes))
        if (self.folds.fair & judges).sum() < FEWEST_ROWS:
            self.sampled = torch.zeros_like(judges)
            if method.discounts_duplicates and not problem.task.multilabel:
                self.prior = _trust_without_folds(votes, rng)
            return
        if method.learns_from_unlabeled and len(rows := _unlabeled_sample(votes, rng)):
            self.unlabeled = votes.on_rows(rows)
        self.sampled = _sampled_rows(self.targets, calibrate, rng) & judges
        priors = [getattr(one.spec.agent, "prior_trust", 0) for one in votes.snapshots]
        if (prior := self.raw_votes.new_tensor(priors)).any():
            self.prior = prior / prior.sum()

    def labeled(self, replica: int) -> tuple[Tensor, Tensor]:
        """Return the raw votes and the targets, without the labels of the replica's fold."""
        rows, folds = self.sampled, self.folds
        if folds.n_folds:
            rows = rows & folds.fair & (folds.replica != replica)
        # A mask would copy the votes, which are large.
        chosen = slice(None) if rows.all() else rows
        return self.raw_votes[:, chosen], self.targets[chosen]

    def with_unlabeled(self, replica: int) -> tuple[Tensor, Tensor]:
        raw_votes, targets = self.labeled(replica)
        if self.unlabeled is None:
            return raw_votes, targets
        unknown = targets.new_zeros(self.unlabeled.shape[2:])
        return torch.cat([raw_votes, self.unlabeled[:, replica]], 1), torch.cat([targets, unknown])


def proba_on(predictor: EnsemblePredictor, problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Return the probabilities on some training rows."""
    width = len(predictor.voters) * problem.n_classes + problem.table.n_columns
    tables = (problem.table.take(rows[part]) for part in chunks(len(rows), width))
    with torch.no_grad():
        raw = torch.cat([predictor.predict_raw(table)[0] for table in tables])
    return problem.task.probabilities(raw.exp())


def fit_trust(record: TrackRecord, warm: list[CalibratedConsensus]) -> list[CalibratedConsensus]:
    """Fit a consensus for each replica, which never sees the labels of that replica's fold."""
    method, calibrate, kind = record.method, record.calibrate, record.method.calibration_type
    identity = kind.identity(len(record.raw_votes), record.raw_votes)
    if not record.sampled.any():
        mean = method.mean_type.uniform(record.raw_votes.double())
        mean = mean if record.prior is None else replace(mean, trust=record.prior)
        return [CalibratedConsensus(identity, mean)] * (1 + record.folds.n_folds)
    fitted = []
    for replica in range(1 + record.folds.n_folds):
        calibration = kind.fit(*record.labeled(replica)) if calibrate else identity
        raw_votes, targets = record.with_unlabeled(replica)
        start = warm[replica].combiner if warm else None
        votes = calibration.apply(raw_votes)
        combiner = method.learn_combiner(votes, targets, start)
        is_tested = calibrate and record.folds.n_folds and targets.shape[1] == 1
        if is_tested and type(method) is TrainableVote:
            combiner = WeightedMean(_toward_the_best(combiner.trust, votes, targets))
        if record.prior is not None and isinstance(method, TrainableVote):
            pull = _PRIOR_LABELS / (_PRIOR_LABELS + len(raw_votes[0]))
            combiner = WeightedMean(combiner.trust.lerp(record.prior.to(combiner.trust), pull))
        fitted.append(CalibratedConsensus(calibration, combiner))
    return fitted


def _toward_the_best(trust: Tensor, votes: Tensor, targets: Tensor) -> Tensor:
    """Divide each vote's trust by its log loss, plus one nat.

    A few labels hardly move the weights from their prior, so the many agents that do not fit a
    table would outvote the one that does. On a noisy table all losses are alike, and little moves.
    """
    weights = trust / (1 - (votes.clamp_min(1e-4).log() * targets).sum((1, 2, 3)))
    return weights / weights.sum()


def _trust_without_folds(votes: Votes, rng: np.random.Generator) -> Tensor | None:
    """Return trust by the votes on unlabelled rows, for labels that are too few to hold out.

    Most agents then pick the nearest labelled row, and would outvote the few that follow the
    unlabelled rows. So votes that pick the same classes share one weight. On plain columns, a vote
    gains if it gives neighbours one class more often than chance, and if the labels' counts are
    likely under its class shares.
    """
    problem, rows = votes.problem, _unlabeled_sample(votes, rng)
    if len(rows) < FEWEST_ROWS:
        return None
    rows = draw_rows(rows, _COMPARED_ROWS, rng)
    choices = votes.on_rows(rows)[:, 0, :, 0].argmax(-1)
    distance = torch.cdist(choices.double(), choices.double(), p=0)
    evidence = -(-_LIKENESS_DECAY * distance / distance.mean().clamp_min(1)).logsumexp(1)
    if problem.table.n_columns and not problem.table.blocks:
        x = problem.table.take(rows).view(dense_view(problem.table, 30))
        neighbours = nearest_nodes(x, x, 6)[1][:, 1:]
        shares = functional.one_hot(choices, problem.n_classes).double().mean(1)
        cut = (choices[:, neighbours] != choices[..., None]).double().mean((1, 2))
        by_chance = 1 - shares.square().sum(1)
        kappa = torch.where(by_chance > 0.02, 1 - cut / by_chance, 0).clamp_min(0)
        counts = problem.targets[problem.labeled_rows, 0].sum(0).double()
        likelihood = (0.97 * shares + 0.03 / problem.n_classes).log() @ counts
        evidence += _NATS_A_KAPPA * kappa + (likelihood - likelihood.max()).clamp_min(-8) / 2
    return evidence.softmax(0)


def _sampled_rows(targets: Tensor, calibrate: bool, rng: np.random.Generator) -> Tensor:
    """Mark the labelled rows to learn from."""
    n_rows, n_labels, _ = targets.shape
    size = max(_FEWEST_CALIBRATED_ROWS, _CALIBRATED_CELLS // n_labels)
    if not calibrate or n_rows <= size:
        return targets.new_ones(n_rows, dtype=torch.bool)
    return torch.as_tensor(rng.permutation(n_rows) < size, device=targets.device)


def _unlabeled_sample(votes: Votes, rng: np.random.Generator) -> np.ndarray:
    problem = votes.problem
    rows = np.setdiff1d(problem.unlabeled_rows, problem.labeled_rows, assume_unique=True)
    if not len(rows):
        return rows
    return draw_rows(rows, votes.parts(len(rows), _SAMPLE_ELEMENTS)[0].stop, rng)

"""Bagging and random subspaces: copies of one agent that train as replicas, and their mean."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor

from genens.agents.draws import draws_of
from genens.agents.estimator import stored_estimator
from genens.agents.generative.bayes import NaiveBayes
from genens.agents.generative.predictors import log_mean
from genens.agents.protocol import ConsensusTarget, Learner, Predictor, spread
from genens.agents.scikit import unmarked
from genens.agents.start import check_agent, kind_of, start, takes_sparse
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.table import Table, chunks
from genens.ensembles.ensemble import Ensemble
from genens.errors import Count, InputError
from genens.limits import MEMBERS
from genens.stored import stored_dataclass

_VOTE_ELEMENTS = 2**22
_DRAWING, _TRAINING = range(2)

Generators = list[np.random.Generator]


@stored_dataclass("mean-of-members")
class MeanOfMembers:
    """A fitted averaging ensemble: each replica is the mean of ``n_members`` of ``members``.

    A member gives ``vote_size`` numbers per row.
    """

    members: Predictor
    n_members: int
    vote_size: int

    @property
    def voters(self) -> list[Predictor]:
        return [self.members.select([member]) for member in range(self.n_members)]

    @property
    def shares(self) -> Tensor:
        return torch.full((self.n_members,), 1 / self.n_members)

    def votes(self, table: Table) -> Tensor:
        """Return probabilities ``(members, rows, labels, classes)``, if there is one replica."""
        return self.members.predict_raw(table).exp()

    def combine(self, votes: Tensor) -> Tensor:
        return votes.mean(0)

    def predict_raw(self, table: Table) -> Tensor:
        parts = []
        for rows in chunks(len(table), self.n_members * self.vote_size, _VOTE_ELEMENTS):
            votes = self.members.predict_raw(table.take(rows)).unflatten(0, (-1, self.n_members))
            parts.append(log_mean(votes, dim=1))
        return torch.cat(parts, dim=1)

    def predict_draws(self, table: Table) -> Tensor:
        return draws_of(self.members, table)

    def select(self, replicas: Sequence[int]) -> "MeanOfMembers":
        return replace(self, members=self.members.select(spread(replicas, self.n_members)))


class MembersLearner:
    """Trains all members of all replicas in one learner; a replica's members share its target."""

    def __init__(self, model: Any, problem: Problem, replicas: Replicas, seed: int) -> None:
        check_agent(agent := _agent(model))
        members = _draw_members(model, problem, replicas, seed)
        self._inner = start(agent, problem, members, derive_seed(seed, _TRAINING))
        self._n_members, self._vote_size = int(model.n_estimators), problem.targets[0].numel()
        self.n_iter = self._inner.n_iter

    def fit(self, target: ConsensusTarget | None) -> None:
        if target is not None:
            target = replace(target, proba=target.proba.repeat_interleave(self._n_members, dim=0))
        self._inner.fit(target)
        self.n_iter = self._inner.n_iter

    def predictor(self) -> MeanOfMembers:
        return MeanOfMembers(self._inner.predictor(), self._n_members, self._vote_size)


def _agent(model: Any) -> Any:
    return NaiveBayes() if model.estimator is None else model.estimator


def _draw_members(model: Any, problem: Problem, replicas: Replicas, seed: int) -> Replicas:
    """Return ``n_estimators`` consecutive members for each replica.

    The model's ``_vary`` redraws each copy's rows or columns with that copy's own generator.
    """
    size = int(model.n_estimators)
    MEMBERS.check(size, type(model).__name__, "Lower n_estimators.")
    copies = replicas.select([at for at in range(len(replicas)) for _ in range(size)])
    streams = tuple(spread(replicas.streams, size))
    rngs = [np.random.default_rng(derive_seed(seed, _DRAWING, stream)) for stream in streams]
    return model._vary(problem, replace(copies, streams=streams), rngs)


def _name_members(model: Any, predictor: MeanOfMembers) -> None:
    agent, size = _agent(model), predictor.n_members
    model.agent_names_ = [f"{type(unmarked(agent)).__name__}-{at + 1}" for at in range(size)]
    model.agent_kinds_, model.unfitted_agents_ = [kind_of(agent)] * size, [agent] * size


@stored_estimator
class Bagging(Ensemble, ClassifierMixin, BaseEstimator):
    """The mean of copies of an agent, each trained on a bootstrap sample.

    A sample that misses a class gets one labelled row of that class back.

    Parameters
    ----------
    estimator : agent or None
        A genens estimator or a scikit-learn classifier. None means ``NaiveBayes()``.
    n_estimators : int
        The number of members.
    resample : {"labeled", "all"}
        ``"labeled"`` gives every member all unlabelled rows (BaggingL). ``"all"`` draws them too,
        apart from the labelled ones (BaggingLU).
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    estimator: Any = None
    n_estimators: Count = 10
    _: KW_ONLY
    resample: Literal["labeled", "all"] = "labeled"

    agent_kind = property(lambda self: kind_of(_agent(self)))
    takes_sparse = property(lambda self: takes_sparse(_agent(self)))
    as_member = _name_members

    def can_mask(self, table: Table) -> bool:
        return True

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        return MembersLearner(self, problem, replicas, seed)

    def _vary(self, problem: Problem, copies: Replicas, rngs: Generators) -> Replicas:
        weights, labeled = copies.weight.cpu().numpy().copy(), problem.labeled_rows
        classes = (problem.targets[labeled] > 0).flatten(1).cpu().numpy()
        for weight, visible, rng in zip(weights, copies.visible.cpu().numpy(), rngs, strict=True):
            # A row whose label is held out counts as unlabelled, so that label changes no draw.
            seen = visible[labeled] & (weight[labeled] > 0)
            rows = labeled[seen]
            weight[rows] = _with_every_class(_bootstrap(weight[rows], rng), classes[seen], rng)
            if self.resample == "all":
                others = np.delete(np.arange(len(weight)), rows)
                weight[others] = _bootstrap(weight[others], rng)
        return replace(copies, weight=problem.table.tensor(weights))


def _bootstrap(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return how often each row is drawn from a sample that holds it ``counts`` times."""
    sample = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
    return np.bincount(rng.choice(sample, len(sample)), minlength=len(counts))


def _with_every_class(
    counts: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Add a row for each lost class: without one, EM would give that class an arbitrary cluster."""
    for lost in np.flatnonzero(classes.any(axis=0) & ~classes[counts > 0].any(axis=0)):
        rows = np.flatnonzero(classes[:, lost])
        if not counts[rows].any():
            counts[rng.choice(rows)] = 1
    return counts


@stored_estimator
class RandomSubspace(Ensemble, ClassifierMixin, BaseEstimator):
    """The mean of copies of an agent, each trained on all rows and on its own random columns.

    Parameters
    ----------
    estimator, n_estimators
        As for ``Bagging``.
    max_features : float or int
        Each member's share of the usable columns, rounded down to no fewer than one, or their
        number. A categorical column counts once.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.

    Attributes
    ----------
    agent_columns_ : ndarray of shape (agents, columns of a member)
        Each member's columns, as rising positions in ``X``.
    """

    estimator: Any = None
    n_estimators: Count = 10
    _: KW_ONLY
    max_features: float = 0.5

    agent_kind = property(lambda self: kind_of(_agent(self)))
    takes_sparse = property(lambda self: takes_sparse(_agent(self)))
    as_member = _name_members

    def can_mask(self, table: Table) -> bool:
        return True

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        return MembersLearner(self, problem, replicas, seed)

    def _vary(self, problem: Problem, copies: Replicas, rngs: Generators) -> Replicas:
        self._check_max_features(problem.table.layout.n_inputs)
        chosen = np.zeros((len(copies), problem.table.n_columns), dtype=bool)
        allowed = ~chosen if copies.columns is None else copies.columns.cpu().numpy()
        for mask, usable, rng in zip(chosen, allowed, rngs, strict=True):
            columns = np.flatnonzero(usable)
            mask[rng.permutation(columns)[: self._size(len(columns))]] = True
        return replace(copies, columns=problem.table.tensor(chosen))

    def _check_max_features(self, n_inputs: int) -> None:
        value: Any = self.max_features
        most = n_inputs if isinstance(value, Integral) else 1
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
            raise InputError(
                "max_features must be a share above 0 and at most 1.0, or a whole number from 1 "
                f"to the {n_inputs} columns of X, not {value!r}."
            )

    def _size(self, n_columns: int) -> int:
        if isinstance(self.max_features, Integral):
            return int(self.max_features)
        # Without the rounding, 0.29 of 100 columns would be 28.
        return max(1, int(round(self.max_features * n_columns, 6)))

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        masks = _draw_members(self, problem, Replicas.single(problem.table), seed).columns
        assert masks is not None
        sources = np.array(problem.table.layout.sources)
        self.agent_columns_ = np.sort([sources[mask] for mask in masks.cpu().numpy()], axis=1)
        return super().fit_problem(problem, seed)

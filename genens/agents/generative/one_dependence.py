"""One-dependence estimators: a SPODE has one super-parent, and AODE averages over all of them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from numbers import Integral
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from genens.agents.estimator import from_settings, stored_estimator
from genens.agents.generative.base import FamilyAgent
from genens.agents.generative.bayes import naive_family
from genens.agents.generative.families import priors
from genens.agents.generative.families.super_parent import SuperParentFamily, discretize
from genens.agents.generative.learners import EMLearner, Evidence, labeled_start
from genens.agents.generative.predictors import FamilyPredictor, GenerativePredictor, log_mean
from genens.agents.inspectable import Tables
from genens.agents.protocol import ConsensusTarget, Learner, spread
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.table import Layout, Table, chunks
from genens.data.tasks import Task
from genens.data.views import Cells, ModelledView
from genens.errors import Count, InputError, Positive, check_integer
from genens.inference.program import Params, Program
from genens.stored import stored_dataclass


@stored_dataclass("one-dependence-predictor")
class OneDependencePredictor(GenerativePredictor):
    """``dependent`` has a model for each of ``parents``, which is ``(replicas, parents)``.

    A parent is not ``usable`` where it is constant, or outside the replica's columns.
    """

    dependent: FamilyPredictor
    naive: FamilyPredictor
    parents: Tensor
    usable: Tensor

    @property
    def view(self) -> ModelledView:  # type: ignore[override]
        return self.naive.view

    @property
    def n_draws(self) -> int:  # type: ignore[override]
        return self.dependent.n_draws

    def scores_in_parts(self, x: Tensor, to_classify: bool) -> Iterator[Tensor]:
        for rows in chunks(len(x), self.dependent.width):
            scores = self.dependent.scores(x[rows]).unflatten(0, self.parents.shape)
            observed = ~x[rows].T[self.parents].isnan() & self.usable[..., None]
            if not observed.all():
                naive = self.naive.scores(x[rows])[:, None]
                scores = torch.where(observed[:, :, None, None, None], scores, naive)
            yield log_mean(scores, dim=1)

    def select(self, replicas: Sequence[int]) -> "OneDependencePredictor":
        index = list(replicas)
        dependent = self.dependent.select(spread(index, self.parents.shape[1]))
        naive = self.naive.select(index)
        return OneDependencePredictor(dependent, naive, self.parents[index], self.usable[index])

    def mixture(self, draw: int) -> list[tuple[Program, Params]]:
        models = zip(self.dependent.mixture(draw), self.usable[0].tolist(), strict=True)
        return [model if usable else self.naive.mixture(0)[0] for model, usable in models]

    def tables(self, layout: Layout, task: Task) -> Tables:
        parents = [layout.name(at) for at in self.parents[0].tolist()]
        return self.dependent.tables(layout, task, parent=parents)


class _OneDependenceLearner:
    """Trains a model for each replica and parent, and naive Bayes for rows without the parent."""

    def __init__(self, dependent: Any, naive: EMLearner, n_replicas: int, n_labels: int) -> None:
        self.dependent, self._naive, self.n_iter = dependent, naive, 1
        parents = dependent.family.parents[::n_labels, None]
        usable = dependent.family.naive.used[::n_labels].gather(1, parents)
        self._parents, self._usable = parents.reshape(n_replicas, -1), usable.view(n_replicas, -1)

    def fit(self, target: ConsensusTarget | None) -> None:
        self._naive.fit(target)
        owners = [at for at, parents in enumerate(self._parents) for _ in parents]
        self.dependent.fit(target and target.select(owners))
        self.n_iter = self.dependent.n_iter

    @property
    def loss_curve(self) -> list[float]:
        return self.dependent.loss_curve

    def predictor(self) -> OneDependencePredictor:
        dependent, naive = self.dependent.predictor(), self._naive.predictor()
        return OneDependencePredictor(dependent, naive, self._parents, self._usable)


@from_settings
class DependenceAgent(FamilyAgent):
    """The base of the agents that give naive Bayes's columns parents."""

    _: KW_ONLY
    parent_shrinkage: Positive = 1.0
    shrinkage: Positive = 1.0
    smoothing: Positive = 1.0
    n_bins: Annotated[int, partial(check_integer, low=2)] = 3


class OneDependenceAgent(DependenceAgent):
    """The base of ``SPODE`` and ``AODE``, which differ in their choice of parents."""

    @abstractmethod
    def _parents(self, evidence: Evidence, edges: Tensor, used: Tensor) -> Tensor:
        """Return the parents ``(replicas, parents)``, given each replica's ``used`` columns."""

    def can_mask(self, table: Table) -> bool:
        return True

    def start_weighted(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        dependent = super().start_weighted(problem, replicas, seed)
        naive = EMLearner(*naive_family(self, problem, replicas), self, seed)
        return _OneDependenceLearner(dependent, naive, len(replicas), problem.n_labels)

    def build_family(self, problem: Problem, replicas: Replicas) -> tuple[Any, Evidence]:
        """The evidence has a replica for each parent of each replica."""
        naive, evidence = naive_family(self, problem, replicas)
        used, n_labels = naive.used.expand(evidence.n_models, -1), problem.n_labels
        edges = problem.table.shared(bin_edges, evidence.view, self.n_bins)
        parents = self._parents(evidence, edges, used[::n_labels])
        owners = [replica for replica in range(len(replicas)) for _ in range(parents.shape[1])]
        parents, models = parents.flatten(), spread(owners, n_labels)

        tables = edges.new_empty(evidence.n_models, problem.n_classes, 0)
        n_gates = 0
        if naive.levels:
            tables = priors.log_levels(labeled_start(naive, evidence, 0), naive.level_columns).exp()
            states = [self.n_bins] * naive.n_numeric + list(naive.levels)
            n_gates = max(states[parent] for parent in parents.tolist())
        own, of_models = replace(naive, used=used[models]), parents.repeat_interleave(n_labels)
        shrinkage = self.parent_shrinkage
        family = SuperParentFamily(own, of_models, n_gates, edges, tables[models], shrinkage)
        repeated = replicas.select(owners)
        # A row without its parent is left out of that model's fit.
        weight = repeated.weight * ~evidence.x.T[parents].isnan()
        streams = tuple(map(derive_seed, repeated.streams, parents.tolist()))
        return family, replace(evidence, replicas=replace(repeated, weight=weight, streams=streams))


def bin_edges(table: Table, view: Cells, n_bins: int) -> Tensor:
    """Return the inner quantiles ``(numeric columns, bins - 1)`` from at most 10,000 rows."""
    numbers = table.view(view)[:: 1 + len(table) // 10_000, : table.layout.n_numeric]
    shares = torch.arange(1, n_bins, dtype=numbers.dtype, device=numbers.device) / n_bins
    if not numbers.numel():
        return numbers.new_empty(0, n_bins - 1)
    return numbers.nanquantile(shares, dim=0).T.nan_to_num().contiguous()


@stored_estimator
class SPODE(OneDependenceAgent):
    """Naive Bayes in which every column also depends on one column, the super-parent.

    A row whose parent is missing is left out of the fit, and predicted by naive Bayes.

    Parameters
    ----------
    parent : int or str
        The parent's position or name in ``X``.
    parent_shrinkage : float
        Pseudo-rows that pull each slope, and each cell of a table, toward naive Bayes.
    n_bins : int
        Equally filled bins of a numeric parent, for its categorical children.
    unlabeled_weight, discriminative_weight, shrinkage, smoothing, inference, max_iter, tol
        As for ``NaiveBayes``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    parent: int | str = 0

    def _parents(self, evidence: Evidence, edges: Tensor, used: Tensor) -> Tensor:
        if isinstance(self.parent, bool) or not isinstance(self.parent, Integral | str):
            raise InputError(f"parent must be a column's position or name, not {self.parent!r}.")
        column = evidence.problem.table.layout.locate(self.parent)
        if not column:
            raise InputError(
                f"The parent {self.parent!r} is not among this agent's columns, or was left out "
                "as an identifier, text, date or empty column."
            )
        return torch.full((len(used), 1), column[0], device=used.device)


@stored_estimator
class AODE(OneDependenceAgent):
    """The mean of the joints of a ``SPODE`` for each column, all fitted in one batch.

    Parameters
    ----------
    max_parents : int or None
        With more columns than this, the parents are those that tell most about the labels.
        ``unlabeled_weight="auto"`` is chosen with at most 6 parents, and 10 iterations.
    parent_shrinkage, n_bins
        As for ``SPODE``.
    unlabeled_weight, discriminative_weight, shrinkage, smoothing, inference, max_iter, tol
        As for ``NaiveBayes``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    trial_limits: ClassVar[dict[str, int]] = {"max_parents": 6, "max_iter": 10}

    _: KW_ONLY
    max_parents: Count | None = 40

    @property
    def parents_(self) -> list[str]:
        """The names of the columns that serve as super-parents."""
        predictor: Any = self.predictor_
        return [self.schema_.layout.name(parent) for parent in predictor.parents[0].tolist()]

    def _parents(self, evidence: Evidence, edges: Tensor, used: Tensor) -> Tensor:
        n_parents = max(1, int(used.sum(1).max()))
        rank = used.double()
        if self.max_parents is not None and self.max_parents < n_parents:
            n_parents, rank = self.max_parents, used * (1 + _label_information(evidence, edges))
        return rank.argsort(dim=1, descending=True, stable=True)[:, :n_parents].sort(1).values


def _label_information(evidence: Evidence, edges: Tensor) -> Tensor:
    """Return the columns' information ``(replicas, columns)`` on each replica's labels."""
    problem, rows = evidence.problem, evidence.problem.labeled_rows
    weights = problem.cell_weights(evidence.replicas, rows)[0][..., None] * problem.targets[rows]
    information = []
    for states in discretize(evidence.x[rows], edges).T:
        counts = weights.movedim(1, -1) @ functional.one_hot(states)[:, 1:].double()
        by_class, by_state = counts.sum(3, keepdim=True), counts.sum(2, keepdim=True)
        expected = by_class * by_state / by_class.sum(2, keepdim=True).clamp_min(1)
        nats = torch.xlogy(counts, counts / expected.clamp_min(1e-12)).sum((2, 3))
        # By chance alone, a column gains half a nat per free cell of its table.
        chance = ((by_state > 0).sum((2, 3)) - 1).clamp_min(0) * (problem.n_classes - 1) / 2
        information.append((nats - chance).sum(1))
    stacked = torch.stack(information, dim=1)
    return stacked - stacked.amin(1, keepdim=True)

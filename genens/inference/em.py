"""Families as batches of models, and MAP EM for them: its E-step, and the closed M-step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from genens.data.sparse_views import SparseRows
from genens.inference.program import CLASS_PRIOR, CLASS_PSEUDO_ROWS, Params
from genens.limits import require_memory

# Rows' features are kept between iterations up to this many numbers, and recomputed beyond.
_CACHE_ELEMENTS = 2**26
# exp() is many times slower near underflow, and a weight of e^-50 changes no sum.
_NEGLIGIBLE = -50.0
# Stands for minus infinity, so that a row outside every class's support gets equal shares.
LEAST_SCORE = -1e30
# Values with a leading axis of models, and the names of their other axes.
Named = dict[str, tuple[Tensor, tuple[str, ...]]]


class BatchedFamily(ABC):
    """A batch of models whose log density is a function of coefficients and features of a row.

    Where it is linear, an E-step and its statistics are one matrix product each. ``states`` are the
    classes, or their components, class by class.
    """

    n_components: int = 1
    is_linear: ClassVar[bool] = True

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many numbers ``features`` holds per row."""

    def features(self, x: Any) -> Any:
        """Return the features ``(rows, statistics)``, fastest if stored column by column."""
        return x

    @abstractmethod
    def terms(self, params: Params) -> tuple[Tensor, Tensor]:
        """Return the coefficients, and the log prior density ``(batch,)``."""

    @property
    def tolerates_rounding(self) -> bool:
        """Whether the prior is strong enough to absorb the rounding of float32 statistics."""
        return False

    def scores(self, coefficients: Tensor, features: Any) -> Tensor:
        """Return log densities ``(batch, states, rows)``, less any term that all states share."""
        states = coefficients.flatten(0, 1)
        is_sparse = isinstance(features, SparseRows)
        scores = features.times(states.T).T.contiguous() if is_sparse else states @ features.T
        return scores.unflatten(0, coefficients.shape[:2])

    def statistics(self, weights: Tensor, features: Any) -> Tensor:
        """Sum the features under ``weights`` of shape ``(batch, states, rows)``."""
        states, is_sparse = weights.flatten(0, 1), isinstance(features, SparseRows)
        sums = features.T.times(states.T).T if is_sparse else states @ features
        return sums.unflatten(0, weights.shape[:2])

    def linearized(self, coefficients: Tensor, features: Any) -> tuple[Tensor, Callable[..., Any]]:
        """Return the scores, and the function from their weights to the expected statistics.

        Those are the gradient of the weighted scores, whether or not they are linear.
        """
        if self.is_linear:
            return self.scores(coefficients, features), lambda at: self.statistics(at, features)
        with torch.enable_grad():
            scores = self.scores(leaf := coefficients.detach().requires_grad_(), features)
            scores = scores + 0 * leaf.flatten()[0]  # A family may have nothing to learn.
        finite = scores.detach().clamp_min(LEAST_SCORE).contiguous()
        return finite, lambda weights: torch.autograd.grad(scores, leaf, weights)[0]

    def shared_statistics(self, weights: Tensor, x: Any) -> Tensor | None:
        """Sum what all states share, under ``(batch, rows)``. No iteration changes this sum."""
        return None

    def shared_score(self, params: Params, shared: Tensor) -> Tensor | float:
        """Return the sum over rows of the term that ``scores`` leaves out."""
        return 0.0

    def adapt(self, curvature: Params) -> bool:
        """Take note of the objective's curvature, and say whether that changes the objective."""
        return False


class ExponentialFamily(BatchedFamily):
    """A built-in family: a Pyro function that also gives its M-step in closed form."""

    # About how many arrays of the coefficients' size an iteration of EM holds at its peak.
    peak_copies: ClassVar[int] = 10
    # What to tell a user whose model would not fit in memory.
    advice: ClassVar[str] = "Use fewer columns, classes, labels or members."

    @abstractmethod
    def __call__(self, n_classes: int, n_features: int) -> Any:
        """Sample the parameters with Pyro, and return ``p(x | class)``."""

    @abstractmethod
    def coefficients(self, params: Params) -> Tensor:
        """Return the features' weights ``(batch, states, statistics)`` in the log density."""

    @abstractmethod
    def maximize(self, statistics: Tensor, shared: Tensor | None) -> Params:
        """Return the posterior mode, given weighted sums of the features."""

    @abstractmethod
    def log_prior(self, params: Params) -> Tensor:
        """Return the log prior density ``(batch,)``."""

    def terms(self, params: Params) -> tuple[Tensor, Tensor]:
        return self.coefficients(params), self.log_prior(params)

    def n_coefficients(self, n_classes: int, n_features: int) -> int:
        """About how many numbers one model's coefficients and statistics each hold."""
        return n_classes * self.n_components * self.width

    def require_room(self, n_models: int, n_classes: int, n_features: int) -> None:
        size = n_models * self.n_coefficients(n_classes, n_features)
        subject = f"A generative model with {size:,} coefficients"
        require_memory(8 * self.peak_copies * size, subject, self.advice)

    def dims(self) -> dict[str, tuple[str, ...]]:
        """Name the axes of each sample site."""
        return {}

    def in_units(self, params: Params, view: Any) -> Named:
        """Return what ``parameters_`` shows: in the units of ``X``, where the family can."""
        return {name: (params[name], dims) for name, dims in self.dims().items()}

    def shared_by_row(self, params: Params, x: Any) -> Tensor | float:
        """Return the term that ``scores`` leaves out, as ``(batch, 1, rows)``."""
        return 0.0

    def separate(self, params: Params, generator: torch.Generator) -> Params:
        """Move apart the components of a class, which start out equal."""
        return params

    def select(self, batch: list[int]) -> Self:
        """Return the family of these models, where models differ in prior or columns."""
        return self

    def for_new_rows(self) -> Any:
        """Return the family without shortcuts that hold for the training rows alone."""
        return self

    def for_rows(self, x: Any) -> "ExponentialFamily":
        """Return the family in a form that takes these rows, with any cells that they lack."""
        return self


class Block(NamedTuple):
    """Rows ``x`` with their weights in the objective of each model of the batch.

    ``given`` weighs ``log p(x, class)``: the labels and the consensus. ``marginal`` weighs
    ``log p(x)``; if negative, it makes ``given`` weigh ``log p(class | x)``.
    """

    x: Any
    given: Tensor | None  # (batch, classes, rows)
    marginal: Tensor | None  # (batch, rows)


class Expectation(NamedTuple):
    """The result of an E-step, and the objective ``(batch,)`` at the parameters that it used."""

    statistics: Tensor
    class_counts: Tensor
    objective: Tensor


class EM:
    """Expectation-maximization of ``log p(θ) + Σ given · log p(x, c) + Σ marginal · log p(x)``.

    ``blocks`` make their rows on demand, so that large data is never expanded as a whole. With
    ``large``, each block's products are in float32; sums and parameters stay in float64.
    """

    def __init__(
        self, family: Any, blocks: Sequence[Callable[[], Block]], large: bool = False
    ) -> None:
        self.family, self._makers = family, blocks
        self._dtype = torch.float32 if large and family.tolerates_rounding else torch.float64
        self._cached: list[tuple[Block, Any]] = []
        self._shared: Tensor | None = None
        self.has_latents = family.n_components > 1 or not family.is_linear
        totals, held = [], 0
        for make in blocks:
            block = make()
            parts = [None if block.given is None else block.given.sum(1), block.marginal]
            first, *rest = [part for part in parts if part is not None]
            total = sum(rest, first)
            totals.append(total.maximum(first).sum(1).clamp_min(0))
            self.has_latents |= block.marginal is not None
            shared = family.shared_statistics(total, block.x)
            if shared is not None:
                self._shared = shared if self._shared is None else self._shared + shared
            given = 0 if block.given is None else block.given.numel()
            held += len(block.x) * family.width + total.numel() + given
            if held <= _CACHE_ELEMENTS:
                self._cached.append(self._expand(block))
        self.n_rows = torch.stack(totals).sum(0)
        self.losses: list[float] = []

    def loss(self, objective: Tensor) -> float:
        """Return minus the objective per row, over all models."""
        return -float(objective.sum() / self.n_rows.sum())

    def _blocks(self) -> Iterator[tuple[Block, Any]]:
        yield from self._cached
        for make in self._makers[len(self._cached) :]:
            yield self._expand(make())

    def _expand(self, block: Block) -> tuple[Block, Any]:
        block = Block(*(None if part is None else part.to(self._dtype) for part in block))
        return block, self.family.features(block.x)

    def from_given(self, generator: torch.Generator) -> Params:
        """Return the mode for blocks that have ``given`` weights alone; EM starts from here."""
        n_components = self.family.n_components
        statistics: Any = 0.0
        counts: Any = 0.0
        for block, features in self._blocks():
            assert block.given is not None
            weights = block.given.repeat_interleave(n_components, dim=1) / n_components
            statistics += self.family.statistics(weights, features).double()
            counts += block.given.sum(2).double()
        return self.family.separate(self.maximize(statistics, counts), generator)

    def expect(self, params: Params) -> Expectation:
        """Take an E-step. Its objective can be differentiated, if the parameters can."""
        family, log_shares = self.family, params[CLASS_PRIOR].log()
        coefficients, log_prior = family.terms(params)
        objective = log_prior + dirichlet_log_density(log_shares, CLASS_PSEUDO_ROWS)
        fixed, offsets = coefficients.detach().to(self._dtype), log_shares.detach()
        if self._shared is not None:
            objective += family.shared_score(params, self._shared)
        statistics: Any = 0.0
        counts: Any = 0.0
        for block, features in self._blocks():
            scores, summed = family.linearized(fixed, features)
            scores = scores.unflatten(1, (-1, family.n_components))
            log_joint, within = _sum_out(scores.add_(offsets[:, :, None, None].to(scores)))
            weights, value = _class_weights(log_joint, block)
            objective += value
            counts += weights.sum(2).double()
            if within is not None:
                weights = (within * weights[:, :, None]).flatten(1, 2)
            statistics += summed(weights).double()
        if objective.requires_grad:
            # The rows' gradient is that of their expected log density: Fisher's identity.
            expected = (coefficients * statistics).flatten(1).sum(1) + (log_shares * counts).sum(1)
            objective = objective + (expected - expected.detach())
        return Expectation(statistics, counts, objective)

    def maximize(self, statistics: Tensor, class_counts: Tensor) -> Params:
        counts = class_counts + CLASS_PSEUDO_ROWS
        shares = counts / counts.sum(1, keepdim=True)
        return {CLASS_PRIOR: shares, **self.family.maximize(statistics, self._shared)}

    def run(self, params: Params, max_iter: int, tol: float) -> tuple[Params, int]:
        """Iterate until each model's objective gains under ``tol`` per row.

        A model that has converged stays where it is, so it ends as it would alone.
        """
        previous = torch.full_like(self.n_rows, -torch.inf)
        active = torch.ones_like(previous, dtype=torch.bool)
        for iteration in range(max_iter):
            statistics, counts, objective = self.expect(params)
            self.losses.append(self.loss(objective))
            active &= objective - previous > tol * self.n_rows
            if not active.any():
                return params, max(1, iteration)
            previous, updated = objective, self.maximize(statistics, counts)
            params = updated if active.all() else _where(active, updated, params)
        return params, max_iter


def log_joint(family: ExponentialFamily, params: Params, coefficients: Tensor, x: Any) -> Tensor:
    """Return ``log p(x, class)`` as ``(batch, classes, rows)``, less any term shared by classes."""
    scores = family.scores(coefficients, family.features(x)).unflatten(1, (-1, family.n_components))
    return _sum_out(scores)[0] + params[CLASS_PRIOR].log()[:, :, None]


def dirichlet_log_density(log_shares: Tensor, pseudo_count: float) -> Tensor:
    """Return ``(batch,)``, for shares along the last axis whose prior adds ``pseudo_count``."""
    size, concentration = log_shares.shape[-1], 1 + pseudo_count
    constant = math.lgamma(size * concentration) - size * math.lgamma(concentration)
    return (constant + pseudo_count * log_shares.sum(-1)).view(len(log_shares), -1).sum(1)


def _sum_out(scores: Tensor) -> tuple[Tensor, Tensor | None]:
    """Sum out the components of ``(batch, classes, components, rows)``; give their posterior."""
    if scores.shape[2] == 1:
        return scores[:, :, 0], None
    total = scores.logsumexp(2, keepdim=True)
    return total[:, :, 0], (scores - total).clamp_min_(_NEGLIGIBLE / 2).exp_()


def _class_weights(log_joint: Tensor, block: Block) -> tuple[Tensor, Tensor]:
    """Return each row's weight per class, and the block's objective. Overwrites ``log_joint``."""
    value: Any = 0.0 if block.given is None else (block.given * log_joint).sum((1, 2))
    if block.marginal is None:
        assert block.given is not None
        return block.given, value
    peak = log_joint.amax(1, keepdim=True)
    weights = log_joint.sub_(peak).clamp_min_(_NEGLIGIBLE).exp_()
    total = weights.sum(1, keepdim=True)
    weights *= block.marginal[:, None] / total
    value += (block.marginal * total.log_().add_(peak)[:, 0]).sum(1)
    return weights if block.given is None else weights.add_(block.given), value


def _where(chosen: Tensor, first: Params, second: Params) -> Params:
    return {
        name: torch.where(chosen.view(-1, *[1] * (value.ndim - 1)), value, second[name])
        for name, value in first.items()
    }

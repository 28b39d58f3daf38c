"""A restricted Boltzmann machine with one hidden unit per label, fitted exactly by EM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, cast

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import one_hot, pad

from genens.consensus.base import Combiner, Consensus, WeightedMean, encode_as_fitted, likeliest
from genens.data.votes import encode_vote_targets
from genens.errors import Count, NonNegative, Positive
from genens.stored import stored, stored_dataclass


@stored_dataclass("rbm-machine")
class Machine:
    """Per label, ``p(v, h) ∝ exp(a[h] + Σ_j b[j, v_j] + Σ_j w[h, j, v_j])``.

    Class 0 is the reference: every parameter is 0 where ``h`` or ``v_j`` is 0.
    """

    hidden_bias: Tensor  # a: (labels, classes)
    visible_bias: Tensor  # b: (labels, agents, classes)
    weights: Tensor  # w: (labels, classes, agents, classes)
    returns_mode: bool = False

    @classmethod
    def from_counts(cls, counts: Tensor, pseudo_count: float, mode: bool = False) -> "Machine":
        """The M-step, from rows counted by ``(labels, hidden class, agents, voted class)``."""
        counts = counts + pseudo_count / counts.shape[-1]
        log_sizes = counts.sum(-1, keepdim=True).log()
        log_confusion = counts.log() - log_sizes
        log_odds = log_confusion - log_confusion[..., :1]
        all_vote_zero = log_sizes[:, :, 0, 0] + log_confusion[..., 0].sum(-1)
        hidden_bias = all_vote_zero - all_vote_zero[:, :1]
        return cls(hidden_bias, log_odds[:, 0].clone(), log_odds - log_odds[:, :1], mode)

    @property
    def trust(self) -> Tensor:
        # How far a vote raises its own class above the others: w / 4 with two classes.
        lift = self.weights.diagonal(dim1=1, dim2=3).mean(-1) - self.weights.mean((1, 3))
        lift = lift.clamp(min=0).mean(0)
        return lift / lift.sum() if lift.sum() > 1e-12 else WeightedMean.uniform(lift).trust

    def combine(self, votes: Tensor) -> Tensor:
        proba = self.scores(_visible(votes)).softmax(1).permute(2, 0, 1).contiguous()
        if self.returns_mode:
            return one_hot(proba.argmax(-1), proba.shape[-1]).to(votes)
        return proba

    def scores(self, visible: Tensor) -> Tensor:
        """Return ``log p(h | v)`` up to a constant, as ``(labels, classes, rows)``."""
        weights = self.weights[..., 1:].flatten(2).to(visible)
        return torch.baddbmm(self.hidden_bias[..., None].to(visible), weights, visible)

    def log_likelihood(self, votes: Tensor, targets: Tensor) -> Tensor:
        """Return ``log p(v, h)`` for known cells and ``log p(v)`` for others: (rows, labels)."""
        scores = self.scores(_visible(votes)).permute(2, 0, 1)
        hidden = torch.where(targets.sum(-1) > 0, (scores * targets).sum(-1), scores.logsumexp(-1))
        visible = torch.einsum("arlc,lac->rl", votes, self.visible_bias.to(votes))
        # Given h the votes are independent, so the sum over all votes is a product over agents.
        over_votes = (self.visible_bias[:, None] + self.weights).logsumexp(-1).sum(-1)
        return hidden + visible - (self.hidden_bias + over_votes).logsumexp(-1).to(votes)


@stored("rbm")
@dataclass(eq=False, repr=False)
class RBM(Consensus):
    """Learn each agent's errors from how the agents agree, with or without labels.

    Each label has a restricted Boltzmann machine: a visible unit per agent, and one hidden unit
    for the truth, which is observed on labelled rows. This is the Dawid-Skene model, so EM fits
    it without sampling. It takes the agents to be independent given the truth: copies of one
    agent mislead it. Probabilities count as fractions of a vote.

    Parameters
    ----------
    output : {"probability", "mode"}, default="probability"
        Whether ``predict_proba`` gives the hidden unit's distribution, or 1 for its mode.
    pseudo_count : float, default=1.0
        Pseudo-rows per class, with evenly spread votes, which keep the weights finite.
    max_iter : int, default=200
        The most EM iterations.
    tol : float, default=1e-5
        A label is done when no expected count moves by more than this share of the rows.

    Attributes
    ----------
    trust_ : ndarray of shape (agents,)
        How far each agent's vote raises the class it names, averaged over labels and scaled to
        sum to 1. An agent that is worse than chance has 0, though its votes still count.
    classes_ : ndarray of shape (classes,)
        What ``predict`` returns for each column.
    """

    learns_from_unlabeled: ClassVar[bool] = True

    output: Literal["probability", "mode"] = "probability"
    _: KW_ONLY
    pseudo_count: Positive = 1.0
    max_iter: Count = 200
    tol: NonNegative = 1e-5

    @property
    def hidden_bias_(self) -> np.ndarray:
        """``a`` in ``p(v, h) ∝ exp(a h + b·v + h w·v)``, ``(labels,)``. Two classes only."""
        return self._binary_machine().hidden_bias[:, 1].numpy()

    @property
    def visible_bias_(self) -> np.ndarray:
        """``b`` in the same formula, ``(labels, agents)``. Two classes only."""
        return self._binary_machine().visible_bias[..., 1].numpy()

    @property
    def weights_(self) -> np.ndarray:
        """``w`` in the same formula, ``(labels, agents)``. Two classes only."""
        return self._binary_machine().weights[:, 1, :, 1].numpy()

    def log_likelihood(self, P: Any, y: Any = None) -> float:
        """Return the exact log probability of the votes and of the known labels, in nats.

        It is summed over rows and labels. ``P`` and ``y`` are as in ``fit``, and the hidden unit
        is summed out where the label is unknown.
        """
        check_is_fitted(self)
        votes = encode_as_fitted(P, self.task_, len(self.trust_))
        targets = encode_vote_targets(y, votes, self.task_)
        return float(cast(Machine, self.combiner_).log_likelihood(votes, targets).sum())

    def _binary_machine(self) -> Machine:
        check_is_fitted(self)
        if len(self.classes_) != 2:
            raise AttributeError("An RBM has scalar biases and weights only with two classes.")
        return cast(Machine, self.combiner_)

    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        n_agents, n_rows, n_labels, n_classes = votes.shape
        if not n_rows:
            return WeightedMean.uniform(votes)
        # Labels come first, so that each half of EM is one batched product.
        visible, known = _visible(votes), targets.to(votes).permute(1, 2, 0).contiguous()
        unknown = 1 - known.sum(1, keepdim=True)
        shape = (n_labels, n_classes, n_agents, n_classes)
        if isinstance(start, Machine) and start.weights.shape == shape:
            guess = start.scores(visible).softmax(1)
        else:
            guess = likeliest(votes.sum(0)).permute(1, 2, 0).contiguous()
        counts = _expected_counts(torch.addcmul(known, guess, unknown), visible)
        active = torch.arange(n_labels, device=counts.device)
        for _ in range(self.max_iter):
            before = counts[active]
            guess = Machine.from_counts(before, self.pseudo_count).scores(visible).softmax(1)
            counts[active] = after = _expected_counts(torch.addcmul(known, guess, unknown), visible)
            moving = (after - before).abs().amax((1, 2, 3)) > self.tol * n_rows
            if not moving.any():
                break
            # Dropping finished labels copies the rest, so it waits until that pays.
            if moving.sum() <= 0.7 * len(moving):
                active, visible = active[moving], visible[moving]
                known, unknown = known[moving], unknown[moving]
        return Machine.from_counts(counts, self.pseudo_count, self.output == "mode")


def _expected_counts(hidden: Tensor, visible: Tensor) -> Tensor:
    """Count rows by ``(labels, hidden class, agents, voted class)``, in float64."""
    counts = (hidden @ visible.mT).double().unflatten(2, (-1, hidden.shape[1] - 1))
    counts = pad(counts, (1, 0))
    counts[..., 0] = (hidden.sum(2, keepdim=True) - counts.sum(-1)).clamp(min=0)
    return counts


def _visible(votes: Tensor) -> Tensor:
    """Return ``(labels, agents * (classes - 1), rows)``: class 0 follows from the others."""
    return votes[..., 1:].permute(2, 0, 3, 1).flatten(1, 2).contiguous()

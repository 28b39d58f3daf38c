"""How far apart agents lie: in their predicted probabilities, and in their joint distributions."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import MultivariateNormal, kl_divergence

from genens.data.problem import derive_seed, resolve_seed
from genens.diversity.inputs import VoteChunks, floored_log
from genens.errors import InputError, check_choice, check_integer


def pairwise_kl(P: Any, *, multilabel: bool = False) -> np.ndarray:
    """Return the mean of KL(row agent ‖ column agent) over rows and labels, in nats.

    The array is ``(agents, agents)``. Probabilities are floored at 1e-12 inside logarithms, so a
    row adds at most 27.6.

    Parameters
    ----------
    P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
        Each agent's probabilities, or its 0/1 votes.
    multilabel : bool, default=False
        Whether the columns of ``P`` are separate yes-or-no labels.
    """
    votes = VoteChunks.read(P, multilabel)
    agents, rows, labels, _ = votes.shape
    cross = torch.zeros(agents, agents, dtype=torch.float64)
    for _, chunk in votes.chunks():
        flat = chunk.flatten(1)
        cross += flat @ floored_log(flat).T
    return ((cross.diagonal()[:, None] - cross) / (rows * labels)).clamp_min(0).numpy()


def jensen_shannon(P: Any, weights: Any = None, *, multilabel: bool = False) -> np.ndarray:
    """Return each row's disagreement: the entropy of the mean less the mean entropy, in nats.

    The array is ``(rows,)``, averaged over labels.

    Parameters
    ----------
    P, multilabel
        As for ``pairwise_kl``.
    weights : array-like of shape (agents,), optional
        Each agent's share of both means. They are scaled to a sum of 1.
    """
    votes = VoteChunks.read(P, multilabel)
    shares = votes.shares(weights)
    divergence = np.empty(votes.shape[1])
    for rows, chunk in votes.chunks():
        of_mean = torch.special.entr(torch.tensordot(shares, chunk, 1))
        mean_of = torch.tensordot(shares, -chunk * floored_log(chunk), 1)
        divergence[rows] = (of_mean - mean_of).sum(-1).mean(-1).clamp_min(0).numpy()
    return divergence


class _JointDistribution(Protocol):
    """A model of ``p(x, class)``. Two can be compared if their ``space`` is equal."""

    space: Hashable

    def sample(self, n_points: int, seed: int) -> tuple[Tensor, Tensor]: ...

    def log_joint(self, points: Tensor) -> Tensor: ...

    def gaussian(self) -> tuple[Tensor, MultivariateNormal] | None:
        """Return the class shares and a normal per class, if that is what the model is."""


@dataclass(frozen=True, eq=False)
class ModelKL:
    """The KL divergence between each pair of generative agents' models.

    ``KL(row agent ‖ column agent)`` in nats; NaN where it is undefined.

    Attributes
    ----------
    value, standard_error : DataFrame of shape (agents, agents)
        The standard error is 0 where there is a closed form.
    """

    value: pd.DataFrame
    standard_error: pd.DataFrame


def model_kl(
    models: Any,
    *,
    method: Literal["auto", "monte-carlo"] = "auto",
    n_samples: int = 2000,
    random_state: Any = 0,
) -> ModelKL:
    """Return the KL divergence between each pair of agents' joints ``p(x, class)``.

    It is undefined for discriminative and multi-label agents, and between agents that model
    different columns or different projections of them.

    Parameters
    ----------
    models : ensemble, list or dict
        A fitted genens ensemble, or fitted agents.
    method : {"auto", "monte-carlo"}
        "auto" takes the closed form where both agents are normal given the class.
    n_samples : int
        Rows drawn from each agent, for Monte Carlo.
    random_state : int, generator or None
    """
    check_choice("method", method, ("auto", "monte-carlo"))
    check_integer("n_samples", n_samples, 2)
    named, seed = _joints(models), resolve_seed(random_state)
    joints = {at: joint for at, joint in enumerate(named.values()) if joint is not None}
    normals = {at: joint.gaussian() if method == "auto" else None for at, joint in joints.items()}
    value, error = np.full((2, len(named), len(named)), np.nan)
    value[list(joints), list(joints)] = error[list(joints), list(joints)] = 0
    drawn: dict[int, tuple[Tensor, Tensor, Tensor]] = {}
    for first, second in permutations(joints, 2):
        if joints[first].space != joints[second].space:
            continue
        p, q = normals[first], normals[second]
        if p is not None and q is not None:
            per_class = (p[0] / q[0]).log() + kl_divergence(p[1], q[1])
            value[first, second], error[first, second] = max(0.0, float(p[0] @ per_class)), 0
            continue
        if first not in drawn:
            points, classes = joints[first].sample(n_samples, derive_seed(seed, first))
            drawn = {first: (points, classes, _own_class(joints[first], points, classes))}
        points, classes, own = drawn[first]
        gaps = own - _own_class(joints[second], points, classes)
        value[first, second], error[first, second] = gaps.mean(), gaps.std() / n_samples**0.5
    return ModelKL(*(pd.DataFrame(table, list(named), list(named)) for table in (value, error)))


def _own_class(joint: _JointDistribution, points: Tensor, classes: Tensor) -> Tensor:
    return joint.log_joint(points)[torch.arange(len(points)), classes]


def _joints(models: Any) -> dict[Any, _JointDistribution | None]:
    if hasattr(models, "agent_joints"):
        return models.agent_joints()
    named = dict(enumerate(models)) if isinstance(models, list | tuple) else models
    if not isinstance(named, dict) or not all(hasattr(one, "joint") for one in named.values()):
        raise InputError(
            "model_kl takes a genens ensemble, or a list or dict of generative agents."
        )
    return {name: model.joint() for name, model in named.items()}

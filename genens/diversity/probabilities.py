"""Measures of probabilities and of numbers: how far agents lie apart, and the loss that saves."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import pdist, squareform
from torch import Tensor
from torch.distributions import kl_divergence

from genens.data.number_task import read_numbers
from genens.data.problem import derive_seed, resolve_seed
from genens.data.votes import UNKNOWN
from genens.diversity.inputs import VoteChunks, as_array
from genens.errors import InputError, check_choice, check_integer

_FLOOR = 1e-12
_NO_JOINT = "one of them has no density of rows and classes to compare"
_OTHER_SPACES = "they model different columns, projections or classes"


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
    votes = VoteChunks(P, multilabel)
    agents, rows, labels, _ = votes.shape
    cross = torch.zeros(agents, agents, dtype=torch.float64)
    for _, chunk in votes.chunks():
        flat = chunk.flatten(1)
        cross += flat @ flat.clamp_min(_FLOOR).log().T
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
    votes = VoteChunks(P, multilabel)
    shares, divergence = _shares(weights, len(votes.values)), np.empty(votes.shape[1])
    for rows, chunk in votes.chunks():
        of_mean = torch.special.entr(torch.tensordot(shares, chunk, 1))
        mean_of = torch.tensordot(shares, torch.special.entr(chunk), 1)
        divergence[rows] = (of_mean - mean_of).sum(-1).mean(-1).clamp_min(0).numpy()
    return divergence


@dataclass(frozen=True, eq=False)
class ModelKL:
    """The KL divergence between each pair of generative agents' models.

    ``KL(row agent ‖ column agent)`` in nats; NaN where it is undefined.

    Attributes
    ----------
    value, standard_error : DataFrame of shape (agents, agents)
        The standard error is 0 where there is a closed form.
    reason : DataFrame of shape (agents, agents)
        Why a value is NaN, and "" elsewhere.
    """

    value: pd.DataFrame
    standard_error: pd.DataFrame
    reason: pd.DataFrame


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
    for first, joint in joints.items():
        points = None
        for second, other in joints.items():
            if first == second or joint.space != other.space:
                continue
            if (p := normals[first]) and (q := normals[second]):
                per_class = (p[0] / q[0]).log() + kl_divergence(p[1], q[1])
                value[first, second], error[first, second] = max(0.0, float(p[0] @ per_class)), 0
                continue
            if points is None:
                points, classes = joint.sample(n_samples, derive_seed(seed, first))
                own = joint.log_joint(points)
            gaps = (own - other.log_joint(points))[torch.arange(n_samples), classes]
            value[first, second], error[first, second] = gaps.mean(), gaps.std() / n_samples**0.5
    has_joint = ~np.isnan(value.diagonal())
    causes = [~np.outer(has_joint, has_joint), np.isnan(value)]
    reason = np.select(causes, [_NO_JOINT, _OTHER_SPACES], "")
    names = list(named)
    return ModelKL(*(pd.DataFrame(table, names, names) for table in (value, error, reason)))


def _joints(models: Any) -> dict[Any, Any]:
    """Return each agent's model of ``p(x, class)``, or None. Those of one ``space`` compare."""
    if hasattr(models, "agent_joints"):
        return models.agent_joints()
    named = dict(enumerate(models)) if isinstance(models, list | tuple) else models
    if not isinstance(named, dict) or not all(hasattr(one, "joint") for one in named.values()):
        raise InputError("model_kl takes an ensemble, or a list or dict of generative agents.")
    return {name: model.joint() for name, model in named.items()}


@dataclass(frozen=True)
class LossDecomposition:
    """An ensemble's loss, split as ``ensemble = members - diversity``.

    Attributes
    ----------
    ensemble, members : float
        The loss of the combined prediction, and the members' mean loss.
    diversity : float
        The members' mean divergence from the combined prediction.
    """

    ensemble: float
    members: float
    diversity: float


@dataclass(frozen=True)
class BiasVarianceDiversity:
    """An ensemble's loss over many fits, split as ``loss = bias + variance - diversity``.

    Attributes
    ----------
    loss, diversity : float
        The ensemble's, averaged over fits.
    bias : float
        The loss of a member's centre over fits, averaged over members. It includes the noise.
    variance : float
        The mean divergence of a member's fits from that centre.
    """

    loss: float
    bias: float
    variance: float
    diversity: float


def log_loss_decomposition(
    P: Any, y: Any, weights: Any = None, *, multilabel: bool = False
) -> LossDecomposition:
    """Decompose the log loss of the agents' normalised geometric mean, in nats.

    Probabilities are floored at 1e-12 inside logarithms. ``y`` is as for ``plug_in_information``,
    and the other parameters as for ``jensen_shannon``.
    """
    return LossDecomposition(*_decompose("log", P, y, weights, multilabel))


def brier_decomposition(
    P: Any, y: Any, weights: Any = None, *, multilabel: bool = False
) -> LossDecomposition:
    """Decompose the Brier loss of the agents' arithmetic mean.

    Squares are summed over classes, both of them for a yes-or-no label, so a loss lies from 0 to 2.
    The parameters are those of ``log_loss_decomposition``.
    """
    return LossDecomposition(*_decompose("brier", P, y, weights, multilabel))


def bias_variance_diversity(
    Ps: Any, y: Any, loss: Literal["log", "brier"] = "log", *, multilabel: bool = False
) -> BiasVarianceDiversity:
    """Decompose the mean loss of an ensemble that was fitted on several training sets.

    Parameters
    ----------
    Ps : array-like of shape (fits, agents, rows, classes) or (fits, agents, rows, labels)
        Each fit's probabilities for the same test rows, with the agents in the same order.
    y, multilabel
        As for ``plug_in_information``.
    loss : {"log", "brier"}
        With the geometric mean and the arithmetic mean, respectively.
    """
    check_choice("loss", loss, ("log", "brier"))
    fits = as_array(Ps, "Ps")
    if fits.ndim != 4 or fits.size == 0:
        raise InputError(
            f"Ps must have the shape (fits, agents, rows, classes), with none of them 0, not "
            f"{fits.shape}."
        )
    # An agent's fits form an ensemble too: its loss is the bias, and its diversity the variance.
    (ensemble, _, diversity), (bias, _, variance) = (
        np.mean([_decompose(loss, P, y, None, multilabel) for P in groups], axis=0).tolist()
        for groups in (fits, fits.swapaxes(0, 1))
    )
    return BiasVarianceDiversity(ensemble, bias, variance, diversity)


def _decompose(loss: str, P: Any, y: Any, weights: Any, multilabel: bool) -> list[float]:
    """Return the three terms, averaged over each label's known cells and then over those labels."""
    votes = VoteChunks(P, multilabel)
    shares, true = _shares(weights, len(votes.values)), torch.from_numpy(votes.truth(y).T)
    totals = torch.zeros(3, true.shape[1], dtype=torch.float64)
    for rows, chunk in votes.chunks():
        targets = (true[rows, :, None] == torch.arange(chunk.shape[-1])).double()
        mean = torch.tensordot(shares, chunk.clamp_min(_FLOOR).log() if loss == "log" else chunk, 1)
        if loss == "log":
            centre = mean.log_softmax(-1)
            terms = [-targets * centre, -targets * mean, centre.exp() * (centre - mean)]
        else:
            spreads = (torch.tensordot(shares, (chunk - one) ** 2, 1) for one in (targets, mean))
            terms = [(mean - targets) ** 2, *spreads]
        totals += (torch.stack(terms).sum(-1).clamp_min(0) * targets.sum(-1)).sum(1)
    return (totals / (true != UNKNOWN).sum(0)).nanmean(1).tolist()


def _shares(weights: Any, agents: int) -> Tensor:
    """Return ``weights`` scaled to a sum of 1; None gives equal shares."""
    given = np.ones(agents) if weights is None else as_array(weights, "weights")
    is_one_each = given.shape == (agents,) and all(isinstance(one, Real) for one in given.tolist())
    if not (is_one_each and given.min() >= 0 and 0 < given.sum() < np.inf):
        raise InputError(
            f"weights must be {agents} finite numbers, one per agent, none negative and not "
            f"all 0, not {weights!r}."
        )
    return torch.from_numpy(given.astype(np.float64) / given.sum(dtype=np.float64))


def pairwise_distance(P: Any) -> np.ndarray:
    """Return the root mean squared difference between each two agents' numbers, in their units.

    ``P`` holds their predictions, as ``(agents, rows)``. The result is ``(agents, agents)``.
    """
    predictions = _predictions(P)
    return squareform(pdist(predictions)) / predictions.shape[1] ** 0.5


def ambiguity_decomposition(P: Any, y: Any, weights: Any = None) -> LossDecomposition:
    """Decompose the mean squared error of the agents' weighted mean.

    The ``diversity`` is Krogh and Vedelsby's ambiguity: the agents' variance about that mean.

    Parameters
    ----------
    P : array-like of shape (agents, rows)
        Each agent's predictions.
    y : array-like of shape (rows,)
        The true numbers. Rows with None or NaN are skipped; -1 is a number.
    weights : array-like of shape (agents,), optional
        Each agent's share. They are scaled to a sum of 1.
    """
    errors = _errors(P, y)
    shares = _shares(weights, len(errors)).numpy()
    of_mean = shares @ errors
    members, ambiguity = (shares @ np.square(gaps).mean(1) for gaps in (errors, errors - of_mean))
    return LossDecomposition(float(np.square(of_mean).mean()), float(members), float(ambiguity))


def error_correlation(P: Any, y: Any) -> np.ndarray:
    """Return Pearson's correlation between each two agents' errors, as ``(agents, agents)``.

    It is NaN for an agent whose error is the same on every row. The parameters are as for
    ``ambiguity_decomposition``.
    """
    errors = _errors(P, y)
    centred = (errors - errors.mean(1, keepdims=True)) * (np.ptp(errors, axis=1) > 0)[:, None]
    with np.errstate(invalid="ignore"):
        directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    return (directions @ directions.T).clip(-1, 1)


def _predictions(P: Any) -> np.ndarray:
    values = as_array(P, "P")
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"P must have the shape (agents, rows), with neither of them 0, not {values.shape}."
        )
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError("P must hold a finite number for every agent and row.")
    return values.astype(float, copy=False)


def _errors(P: Any, y: Any) -> np.ndarray:
    """Return ``(agents, rows with a known target)``."""
    predictions, truth = _predictions(P), read_numbers(y, None)
    if len(truth) != predictions.shape[1]:
        raise InputError(f"P has {predictions.shape[1]} rows, but y has {len(truth)}.")
    if not (known := ~np.isnan(truth)).any():
        raise InputError("This measure needs labels, but no target in y is known.")
    return predictions[:, known] - truth[known]

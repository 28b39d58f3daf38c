"""From an ensemble's ``consensus=`` setting to a consensus method, a user's own included."""

from copy import deepcopy
from inspect import Parameter, signature
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.consensus.base import (
    Combiner,
    Consensus,
    NumberVote,
    TrainableNumberVote,
    TrainableVote,
    Vote,
    WeightedMean,
)
from genens.consensus.rbm import RBM
from genens.data.tasks import task_type
from genens.data.votes import UNKNOWN, encode_votes, labeled_rows
from genens.errors import InputError, check_settings, nearest
from genens.stored import stored_dataclass

_BY_NAME: dict[str, Any] = {"vote": Vote, "trainable-vote": TrainableVote, "rbm": RBM}


def as_consensus(choice: str | object) -> Consensus:
    """Accept a name, a built-in method, or any object with ``fit`` and ``predict_proba``."""
    if isinstance(choice, str) and choice in _BY_NAME:
        return _BY_NAME[choice]()
    if isinstance(choice, Consensus):
        check_settings(choice)
        cls = type(choice)
        # An ensemble calls ``learn_combiner``, and would skip a subclass's own methods.
        is_plain = cls.fit is Consensus.fit and cls.predict_proba is Consensus.predict_proba
        return choice if is_plain else _Adapter(choice)
    if isinstance(choice, type):
        raise InputError(f"consensus must be an object, not a class: write {choice.__name__}().")
    if all(callable(getattr(choice, method, None)) for method in ("fit", "predict_proba")):
        return _Adapter(choice)
    raise InputError(
        f"consensus must be {', '.join(map(repr, _BY_NAME))} or an object with fit(P, y) and "
        f"predict_proba(P), not {choice!r}.{nearest(choice, _BY_NAME)}"
    )


def as_number_consensus(choice: str | object) -> Consensus:
    """Accept the vote or the trainable vote, and return its form for a number."""
    method = as_consensus(choice)
    if type(method) is TrainableVote:
        return TrainableNumberVote(method.concentration)
    if type(method) is not Vote:
        raise InputError(
            f"The consensus on a number must be 'vote' or 'trainable-vote', not {choice!r}, which "
            "combines the probabilities of classes."
        )
    return NumberVote()


@stored_dataclass("adapted-combiner")
class AdaptedCombiner:
    """A fitted copy of the user's object."""

    model: Any
    trust: Tensor

    def combine(self, votes: Tensor) -> Tensor:
        P = _as_user_array(votes)
        proba = self.model.predict_proba(P, **_keywords(self.model.predict_proba, votes))
        source = f"{type(self.model).__name__}.predict_proba"
        if np.shape(proba) != P.shape[1:]:
            raise InputError(
                f"{source} must return the shape {P.shape[1:]}, not {np.shape(proba)}: a column "
                "for each of P's, even if y lacked a rare class."
            )
        try:
            return encode_votes([proba], multilabel=votes.shape[2] > 1)[0].to(votes)
        except InputError as error:
            raise InputError(f"{source} did not return probabilities. {error}") from None


class _Adapter(Consensus):
    """Fit a fresh copy of ``model`` with classes as column positions, and -1 where unknown."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.learns_from_unlabeled = getattr(model, "learns_from_unlabeled", False)  # type: ignore[misc]

    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        if not self.learns_from_unlabeled:
            votes, targets = labeled_rows(votes, targets)
        if not len(targets):
            return WeightedMean.uniform(votes)
        model = deepcopy(self.model)
        y = torch.where(targets.sum(-1) > 0, targets.argmax(-1), UNKNOWN).squeeze(1)
        model.fit(_as_user_array(votes), y.cpu().numpy(), **_keywords(model.fit, votes))
        return AdaptedCombiner(model, _trust(model, votes))


def _as_user_array(votes: Tensor) -> np.ndarray:
    proba = task_type(votes.shape[2]).to_columns(votes)
    # A copy, since the user's code may write to it.
    return proba.detach().cpu().numpy().astype(np.float64)


def _keywords(method: Any, votes: Tensor) -> dict[str, bool]:
    """Return ``multilabel=True`` if the data are multi-label and ``method`` can be told so."""
    takes_it = votes.shape[2] > 1 and any(
        parameter.name == "multilabel" or parameter.kind is Parameter.VAR_KEYWORD
        for parameter in signature(method).parameters.values()
    )
    return {"multilabel": True} if takes_it else {}


def _trust(model: Any, votes: Tensor) -> Tensor:
    if getattr(model, "trust_", None) is None:
        return WeightedMean.uniform(votes).trust
    trust = np.asarray(model.trust_, dtype=np.float64)
    if trust.shape != (len(votes),) or not (trust.min() >= 0 and 0 < trust.sum() < np.inf):
        raise InputError(
            f"{type(model).__name__}.trust_ must hold a non-negative number for each of the "
            f"{len(votes)} agents, not all zero, but it is {model.trust_!r}."
        )
    return votes.new_tensor(trust / trust.sum())

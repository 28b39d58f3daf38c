"""The fitted parts of an ensemble, as objects that work on their own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from torch import Tensor

from genens.agents.classifier import Classifier
from genens.agents.estimator import Estimator, from_settings
from genens.agents.generative.base import GenerativeAgent
from genens.agents.protocol import Predictor
from genens.agents.regressor import Regressor
from genens.agents.scikit import ClassifierPredictor, RegressorPredictor
from genens.agents.start import OnColumns, OnView, SeparateReplicas, is_ours
from genens.consensus.base import Combiner, Consensus, encode_as_fitted
from genens.consensus.choice import AdaptedCombiner
from genens.data.given import GivenColumns
from genens.data.problem import Problem
from genens.data.readings import Joined
from genens.data.schema import Schema
from genens.data.tasks import Task
from genens.errors import InputError
from genens.stored import stored


class FittedPart(Estimator):
    """An ensemble's fitted agent, whatever its task."""

    @property
    def estimator_(self) -> Any:
        """A scikit-learn agent's fitted copy, or a list with one for each label.

        It reads the columns that the ensemble gave it, and its classes are numbered from 0. A
        number is in the units that the ensemble gave it.
        """
        predictor = _unwrapped(self._predictor, self._schema)[0]
        if not isinstance(predictor, ClassifierPredictor | RegressorPredictor):
            raise AttributeError("This agent holds no scikit-learn estimator that it fitted.")
        return predictor.fitted[0] if self._task.multilabel else predictor.fitted[0][0]

    def _fit(self, problem: Problem, seed: int) -> Predictor:
        raise InputError("This agent is a part of a fitted ensemble. Fit the ensemble instead.")


@stored("FittedAgent")
class FittedAgent(Classifier, FittedPart):
    """An ensemble's fitted agent that has no public class of its own. It predicts on your ``X``."""


@stored("FittedRegressor")
@from_settings
class FittedRegressor(Regressor, FittedPart):
    """An ensemble's fitted agent that predicts a number, and has no public class of its own."""


def fitted_agent(ensemble: Estimator, voter: Predictor, listed: Any) -> Estimator:
    """Return a voter as an estimator: a fitted copy of the ``listed`` agent, where that can be."""
    predictor, schema = _unwrapped(voter, ensemble._schema)
    agent: Any
    same_rows = schema.view is ensemble._schema.view
    # An ensemble must know its training rows, which it cannot on other columns.
    is_blind = hasattr(type(listed), "agents_") and not same_rows
    if is_ours(listed) and not is_blind and not isinstance(predictor, OnColumns | OnView):
        agent = clone(listed)
        agent._as_member(predictor)
    else:
        agent = FittedRegressor() if isinstance(ensemble, Regressor) else FittedAgent()
    agent.set_params(device=ensemble.device, unlabeled_marker=ensemble.unlabeled_marker)
    agent._predictor, agent._schema = predictor, schema
    agent._task, agent._seed = ensemble._task, ensemble._seed
    if isinstance(agent, GenerativeAgent):
        agent._posterior = None
    agent._profile = ensemble._profile
    if same_rows and hasattr(ensemble, "_labeled_rows"):
        agent._labeled_rows = ensemble._labeled_rows
        agent._labeled_fingerprints = ensemble._labeled_fingerprints
    return agent


def _unwrapped(predictor: Predictor, schema: Schema) -> tuple[Predictor, Schema]:
    """Move the choice of columns from around a predictor into the schema, as far as it goes."""
    if isinstance(predictor, SeparateReplicas):
        return _unwrapped(predictor.predictors[0], schema)
    if schema.view is not None or not isinstance(predictor, OnView | OnColumns):
        return predictor, schema
    view: Any
    if isinstance(predictor, OnColumns):
        if schema.is_sparse:
            return predictor, schema
        view = Joined(predictor.columns, (), (), {})
    else:
        view = None if predictor.view == GivenColumns() else predictor.view
    return _unwrapped(predictor.predictor, replace(schema, view=view))


class FittedConsensus:
    """An ensemble's consensus: it turns ``agent_proba(X)`` into ``predict_proba(X)``.

    Attributes
    ----------
    trust_ : ndarray of shape (agents,)
        Each agent's share of the say, in the order of ``agent_names_``.
    classes_ : ndarray
        As the ensemble's.
    method_ : consensus
        The fitted method alone, such as an ``RBM`` or a copy of your own object. It lacks the
        ensemble's last calibration and class prior. With too few labels it is a ``Vote``.
    """

    def __init__(
        self,
        predictor: Any,
        method: Any,
        task: Task,
        reported: Callable[[Tensor], np.ndarray],
        decide: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._predictor, self._task = predictor, task
        self._reported, self._decide = reported, decide
        self.method_, self.classes_ = method, task.classes_
        shares = predictor.shares.double().numpy()
        self.trust_ = shares / shares.sum()

    def predict_proba(self, P: Any) -> np.ndarray:
        """Return the ensemble's probabilities.

        Parameters
        ----------
        P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
            As from ``agent_proba``.

        Returns
        -------
        ndarray of shape (rows, classes) or (rows, labels)
        """
        votes = encode_as_fitted(P, self._task, len(self.trust_))
        return self._reported(self._predictor.combine(votes))

    def predict(self, P: Any) -> np.ndarray:
        """Return the ensemble's decisions, from ``P`` as for ``predict_proba``."""
        return self._decide(self.predict_proba(P))

    def __repr__(self) -> str:
        return f"FittedConsensus({self.method_!r}, {len(self.trust_)} agents)"


def fitted_method(method: Consensus, combiner: Combiner, task: Task) -> Any:
    """Return the consensus method that holds ``combiner``."""
    if isinstance(combiner, AdaptedCombiner):
        return combiner.model
    return clone(method)._holding(combiner, task)

"""The fitted parts of an ensemble, as objects that work on their own."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_regressor

from genens.agents.classical.base import ClassicalAgent
from genens.agents.estimator import Estimator, stored_estimator
from genens.agents.protocol import Predictor
from genens.agents.scikit import ClassifierPredictor, RegressorPredictor
from genens.agents.start import OnColumns, OnView, SeparateReplicas, is_ours
from genens.consensus.base import Consensus, Vote, WeightedMean, encode_as_fitted
from genens.consensus.choice import AdaptedCombiner
from genens.data.problem import Problem
from genens.data.readings import GivenColumns, Joined
from genens.data.schema import Schema
from genens.data.views import Ranks
from genens.errors import InputError
from genens.evaluation.evaluation import Evaluation
from genens.stored import stored
from genens.training.trust import EnsemblePredictor


class FittedPart(Estimator):
    """An ensemble's fitted agent, whatever its task."""

    @property
    def estimator_(self) -> Any:
        """A scikit-learn agent's fitted copy, or a list with one for each label.

        It reads the columns that the ensemble gave it, and its classes are numbered from 0. A
        number is in the units that the ensemble gave it.
        """
        predictor = _unwrapped(self.predictor_, self.schema_)[0]
        if not isinstance(predictor, ClassifierPredictor | RegressorPredictor):
            raise AttributeError("This agent holds no scikit-learn estimator that it fitted.")
        return predictor.fitted[0] if self.task_.multilabel else predictor.fitted[0][0]

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        raise InputError("This agent is a part of a fitted ensemble. Fit the ensemble instead.")


@stored("FittedAgent")
class FittedAgent(FittedPart, ClassifierMixin, BaseEstimator):
    """An ensemble's fitted agent that has no public class of its own. It predicts on your ``X``."""


@stored_estimator
class FittedRegressor(FittedPart, RegressorMixin, BaseEstimator):
    """An ensemble's fitted agent that predicts a number, and has no public class of its own."""

    _: KW_ONLY
    unlabeled_marker: Any = None


def fitted_agent(ensemble: Estimator, voter: Predictor, listed: Any) -> Estimator:
    """Return a voter as an estimator: a fitted copy of the ``listed`` agent, where that can be."""
    predictor, schema = _unwrapped(voter, ensemble.schema_)
    agent: Any
    same_rows = schema.view is ensemble.schema_.view
    # An ensemble must know its training rows, which it cannot on other columns.
    is_blind = hasattr(type(listed), "agents_") and not same_rows
    # Parameters and densities on a view that stays around the predictor would not be those of X.
    misleads = isinstance(predictor, OnColumns | OnView) and not isinstance(listed, ClassicalAgent)
    if is_ours(listed) and not is_blind and not misleads:
        agent = clone(listed)
        agent.as_member(predictor)
    else:
        agent = FittedRegressor() if is_regressor(ensemble) else FittedAgent()
    agent.set_params(device=ensemble.device, unlabeled_marker=ensemble.unlabeled_marker)
    agent.predictor_, agent.schema_ = predictor, schema
    agent.evaluation_ = ensemble.evaluation_.for_part(same_rows)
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
    elif isinstance(predictor.view, Ranks):
        return predictor, schema
    else:
        view = None if predictor.view == GivenColumns() else predictor.view
    return _unwrapped(predictor.predictor, replace(schema, view=view))


class FittedConsensus:
    """An ensemble's consensus: it turns ``agent_proba(X)`` into ``predict_proba(X)``.

    Attributes
    ----------
    trust_ : ndarray of shape (agents,)
        Each agent's weight, in the order of ``agent_names_``.
    classes_ : ndarray
        As the ensemble's.
    method_ : consensus
        The fitted method alone, such as an ``RBM`` or a copy of your own object. It lacks the
        ensemble's last calibration and class prior. With too few labels it is a ``Vote``.
    """

    def __init__(self, predictor: Any, method: Consensus, evaluation: Evaluation) -> None:
        self._predictor, self._evaluation, task = predictor, evaluation, evaluation.task
        is_learned = isinstance(predictor, EnsemblePredictor)
        combiner = predictor.trust.combiner if is_learned else WeightedMean(predictor.shares)
        if isinstance(combiner, AdaptedCombiner):
            self.method_ = combiner.model
        else:
            is_even = type(combiner) is WeightedMean and len(combiner.trust.unique()) == 1
            self.method_ = (Vote() if is_even else clone(method)).holding(combiner, task)
        self.classes_ = task.classes_
        shares = predictor.shares.double().numpy()
        self.trust_ = shares / shares.sum()

    def predict_proba(self, P: Any) -> np.ndarray:
        """Return the ensemble's probabilities ``(rows, classes or labels)``.

        Parameters
        ----------
        P : array-like of shape (agents, rows, classes) or (agents, rows, labels)
            As from ``agent_proba``.
        """
        votes = encode_as_fitted(P, self._evaluation.task, len(self.trust_))
        return self._evaluation.reported(self._predictor.combine(votes))

    def predict(self, P: Any) -> np.ndarray:
        """Return the ensemble's decisions, from ``P`` as for ``predict_proba``."""
        return self._evaluation.decide(self.predict_proba(P))

    def __repr__(self) -> str:
        return f"FittedConsensus({self.method_!r}, {len(self.trust_)} agents)"

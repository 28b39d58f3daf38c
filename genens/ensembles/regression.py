"""The ensemble that predicts a number."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from genens.agents.estimator import from_settings
from genens.agents.protocol import Predictor
from genens.agents.regressor import Regressor
from genens.consensus.base import Consensus
from genens.consensus.choice import as_number_consensus
from genens.data.problem import Problem
from genens.ensembles.agreeing import AgreeingEnsemble
from genens.ensembles.number_pool import number_specs
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.conformal import (
    interval_factor,
    prediction_intervals,
    why_unbounded,
)
from genens.evaluation.evaluation import evaluate
from genens.stored import stored
from genens.training.specs import AgentSpec


@stored("AgreementRegressor")
@from_settings
class AgreementRegressor(Regressor, AgreeingEnsemble):
    """Agents that learn a number from the labels and from their consensus.

    Parameters
    ----------
    agents : list or None
        Each entry is an agent, ``(name, agent)`` or ``(name, agent, columns)``. An agent is a
        genens or a scikit-learn regressor. With None they are chosen from the data.
    consensus : {"trainable-vote", "vote"}, TrainableVote or Vote
        The agents' mean, with weights that minimise the held-out squared error, or equal ones.
    agreement_weight, schedule, preset, text_encoder, column_kinds
        As for ``AgreementEnsemble``. A schedule's ``sharpen`` and ``target`` change nothing.
    unlabeled_marker : value or None
        A value of ``y`` that means unknown, as None and NaN always do. By default -1 is a number.
    random_state, device
        As for ``NaiveBayes``.

    Attributes
    ----------
    transduction_ : ndarray of shape (rows,)
        Each training row's label where it has one, and otherwise the prediction.
    history_, agent_names_
        As for ``AgreementEnsemble``.
    """

    def _default_specs(self, problem: Problem, preset: str, encoder: str | None) -> list[AgentSpec]:
        return number_specs(problem, preset, encoder)

    def _method(self) -> Consensus:
        return as_number_consensus(self.consensus)

    def _fit(self, problem: Problem, seed: int) -> Predictor:
        predictor, trial = self._train(problem, seed)
        self._keep_evaluation(evaluate(problem, trial, ClassWeights(), seed), trial.voters)
        return predictor

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return the range that each row's number lies in. It is wider where the model is unsure.

        With too few held-out labels for ``coverage``, the ends are infinite, and a warning says so.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those of the fit.
        coverage : float
            The share of the rows whose interval should hold the true number, above 0 and below 1.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper end, with the prediction between them.
        """
        check_is_fitted(self)
        if math.isinf(factor := interval_factor(self._evaluation, coverage)):
            warnings.warn(why_unbounded(coverage), stacklevel=2)
        return prediction_intervals(self._evaluation, self._proba(self._table(X)), factor)

    def agent_predictions(self, X: Any) -> np.ndarray:
        """Return each agent's predictions, whose weighted mean is that of the ensemble.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (agents, rows)
            In the order of ``agent_names_``.
        """
        return self._decide(self._agent_columns(X))

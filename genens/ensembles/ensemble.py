"""What every ensemble offers: its agents' votes, and how much they disagree."""

from copy import copy
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from genens.agents.classifier import Classifier
from genens.agents.estimator import Estimator
from genens.agents.generative.joint import Joint, joint_of
from genens.consensus.base import Consensus, Vote, WeightedMean
from genens.data.table import Table
from genens.data.targets import known_cells
from genens.ensembles.distilled import distill
from genens.ensembles.parts import FittedConsensus, fitted_agent, fitted_method
from genens.ensembles.suggestions import suggest_rows
from genens.evaluation.class_weights import ClassWeights
from genens.training.trust import EnsemblePredictor


class Ensemble(Estimator):
    """The base of the ensembles.

    Its predictor has ``voters``, their ``shares``, ``votes(table)`` and ``combine(votes)``.
    """

    agent_names_: list[str]
    """The agents that vote, in the order of ``agent_proba``."""
    agent_kinds_: list[str]
    """Whether each of ``agent_names_`` is "generative" or "discriminative"."""

    @property
    def agents_(self) -> dict[str, Estimator]:
        """The fitted agents by name, which predict on your ``X``, before any calibration.

        A genens agent is an estimator of its own class where it can be, and any other is a
        `FittedAgent`.
        """
        check_is_fitted(self)
        ensemble: Any = self._predictor
        parts = zip(self.agent_names_, ensemble.voters, self._listed_agents(), strict=True)
        return {name: fitted_agent(self, voter, listed) for name, voter, listed in parts}

    def _listed_agents(self) -> list[Any]:
        """Return the unfitted agent behind each of ``agent_names_``, or None if it is not known."""
        return [None] * len(self.agent_names_)

    def _agent_columns(self, X: Any) -> np.ndarray:
        """Return the calibrated votes as ``(agents, rows, columns)``."""
        return self._in_chunks(
            lambda predictor, part: self._task.probabilities(predictor.votes(part)).swapaxes(0, 1),
            self._table(X),
        ).swapaxes(0, 1)

    def disagreement(self, X: Any) -> np.ndarray:
        """Return how much the agents differ on each row.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (rows,)
            Their Jensen-Shannon divergence in nats; for multi-label targets, its mean over labels.
            For a number, the standard deviation of their predictions.
        """
        return self._in_chunks(
            lambda predictor, part: self._task.disagreement(predictor.votes(part)).cpu().numpy(),
            self._table(X),
        )

    def distill(self, X: Any) -> Any:
        """Return one small network that imitates the ensemble, and predicts many times as fast.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those to predict; they need no labels. A tenth, and at most 5,000, are held
            out to measure the imitation.

        Returns
        -------
        DistilledClassifier or DistilledRegressor
            A fitted model, which saves like any other. Its ``agreement_`` says how often it gives
            the ensemble's answer on the held-out rows.
        """
        check_is_fitted(self)
        return distill(self, self._reweighting(), X)

    def _reweighting(self) -> ClassWeights:
        return ClassWeights()

    def suggest(self, X: Any, y: Any, n: int = 20, *, groups: Any = None) -> np.ndarray:
        """Return the positions of the unlabelled rows to label next.

        They are rows that the model is unsure of, and unlike each other. Once they are labelled,
        pass them to ``fit`` as ``selected``, or the estimate will be too low.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            The rows to choose from.
        y : array of shape (rows,) or (rows, labels)
            The labels so far. A row with any known target is never suggested.
        n : int
            How many rows to suggest.
        groups : array of shape (rows,) or None
            Each row's group. The rows then come from different groups, as far as there are enough.

        Returns
        -------
        ndarray of shape (n,)
            The least certain first; shorter if fewer rows are unlabelled.
        """
        labeled = np.asarray(known_cells(y, self.unlabeled_marker).any(axis=1))
        return suggest_rows(self, X, labeled, n, groups)

    def _numbers_per_row(self) -> int:
        return len(self.agent_names_) * super()._numbers_per_row()


class ClassEnsemble(Classifier, Ensemble):
    """An ensemble whose votes are probabilities."""

    @property
    def consensus_(self) -> FittedConsensus:
        """The fitted consensus, which turns ``agent_proba(X)`` into ``predict_proba(X)``."""
        check_is_fitted(self)
        # The copy keeps this fit's task and class weights through a later fit.
        model: Any = copy(self)
        predictor, task = model._predictor, self._task
        is_learned = isinstance(predictor, EnsemblePredictor)
        combiner = predictor.trust.combiner if is_learned else WeightedMean(predictor.shares)
        is_even = type(combiner) is WeightedMean and len(combiner.trust.unique()) == 1
        method = fitted_method(Vote() if is_even else self._method(), combiner, task)
        return FittedConsensus(predictor, method, task, model._reported, model._decide)

    def _method(self) -> Consensus:
        return Vote()

    def agent_proba(self, X: Any) -> np.ndarray:
        """Return each agent's probabilities, as the consensus receives them.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (agents, rows, classes) or (agents, rows, labels)
            In the order of ``agent_names_``.
        """
        return self._agent_columns(X)

    def _agent_joints(self) -> dict[str, Joint | None]:
        check_is_fitted(self)
        ensemble: Any = self._predictor
        layout = self._schema.layout
        voters = zip(self.agent_names_, ensemble.voters, strict=True)
        return {name: joint_of(voter, layout, self._task) for name, voter in voters}


def proba_and_disagreement(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return what ``predict_proba`` and ``disagreement`` do, from one pass over the rows."""

    def both(predictor: Any, part: Table) -> np.ndarray:
        votes = predictor.votes(part)
        proba = model._reported(predictor.combine(votes))
        return np.column_stack([proba, model._task.disagreement(votes).cpu().numpy()])

    joined = model._in_chunks(both, model._table(X))
    return joined[:, :-1], joined[:, -1]


def is_calibrated(model: Ensemble) -> bool:
    predictor = model._predictor
    return isinstance(predictor, EnsemblePredictor) and bool(
        (predictor.trust.calibration.slope != 1).any()
    )


def uncalibrated_proba(model: Ensemble, X: Any) -> np.ndarray:
    """Return what ``agent_proba`` does, as the agents give it before any calibration."""

    def own(predictor: Any, part: Table) -> np.ndarray:
        log_votes = torch.cat([voter.log_proba(part) for voter in predictor.voters])
        return model._task.probabilities(model._task.from_log(log_votes)).swapaxes(0, 1)

    return model._in_chunks(own, model._table(X)).swapaxes(0, 1)

"""The answers that an ensemble can give once it has held rows out."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from genens.ensembles.ensemble import ClassEnsemble
from genens.ensembles.judged import JudgedEnsemble
from genens.evaluation.acceptance import Acceptance
from genens.evaluation.conformal import prediction_sets, set_threshold, why_every_class
from genens.evaluation.shares import class_shares


class AnsweringEnsemble(ClassEnsemble, JudgedEnsemble):
    """An ensemble that turns its probabilities into answers, by how they did on held-out rows."""

    def accept(self, X: Any, accuracy: float = 0.95) -> np.ndarray:
        """Mark the rows whose predictions are sure enough to need no review.

        If the labels cannot show that any rows reach ``accuracy``, none is marked, and a warning
        says how many labels it would take.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those of the fit.
        accuracy : float
            The share of the accepted rows that should be right, above 0 and below 1. A multi-label
            row is right when all of its labels are.

        Returns
        -------
        boolean ndarray of shape (rows,)
        """
        check_is_fitted(self)
        acceptance = Acceptance.of(self._evaluation)
        if shortfall := acceptance.shortfall(accuracy):
            warnings.warn(shortfall, stacklevel=2)
        return acceptance.accepted(self.predict_proba(X), accuracy)

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return the classes that each row may have. Not for multi-label targets.

        With too few labels for ``coverage``, every set holds every class, and a warning says so.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those of the fit.
        coverage : float
            The share of the rows whose set should hold the true class, above 0 and below 1.

        Returns
        -------
        boolean ndarray of shape (rows, classes)
            In the order of ``classes_``. A set always holds the prediction.
        """
        check_is_fitted(self)
        if not (threshold := set_threshold(self._evaluation, coverage)):
            warnings.warn(why_every_class(coverage), stacklevel=2)
        return prediction_sets(self._evaluation, self.predict_proba(X), threshold)

    def class_shares(self, X: Any) -> pd.DataFrame:
        """Estimate the share of the rows that truly have each class, or each label.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those of the fit.

        Returns
        -------
        DataFrame
            The ``share`` and its 90% interval from ``low`` to ``high``, in the order of
            ``classes_``.
        """
        proba = self.predict_proba(X)
        return class_shares(self._evaluation, proba)

"""Linear agents: logistic regression for classes, and ridge regression for a number."""

import warnings
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import row_norms

from genens.agents.classical.base import ClassicalAgent, visible_targets
from genens.agents.estimator import stored_estimator
from genens.agents.neural.mlp import NumberPerceptron, Perceptron
from genens.agents.protocol import Predictor
from genens.data.problem import Problem, Replicas, draw_rows
from genens.data.sparse_views import column_view, dense_view
from genens.errors import Positive

_MOST_ROWS = 5000
_MOST_STEPS = 30
# The logit of a class that a replica has no label of.
_UNSEEN = -20.0
# The penalty is one of these times a row's mean squared length, and is chosen on so many rows.
_PENALTIES, _TUNING_ROWS = np.geomspace(1e-3, 30, 10), 400


@stored_estimator
class LogisticClassifier(ClassicalAgent, ClassifierMixin, BaseEstimator):
    """Logistic regression with a strong prior, which is hard to beat on noisy tables.

    It learns from at most 5,000 labelled rows, on standardized, mean-filled, one-hot columns, or on
    the SVD of sparse ones. Each label of a multi-label target has a regression of its own.

    Parameters
    ----------
    variance : float
        That of the normal prior on each weight: scikit-learn's ``C``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    variance: Positive = 0.1

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        table, rows = problem.table, draw_rows(problem.labeled_rows, _MOST_ROWS, rng)
        view = dense_view(table, None)
        x = table.view(view)[rows].cpu().numpy()
        weights = problem.cell_weights(replicas, rows)[0].cpu().numpy()
        truth = problem.targets[rows].cpu().numpy().argmax(2)
        # Each class of each label has its slopes, and then its offset.
        lines = np.zeros((len(replicas), problem.n_labels, problem.n_classes, x.shape[1] + 1))
        lines[..., -1] = _UNSEEN
        for at, label in np.ndindex(lines.shape[:2]):
            own, y = weights[at, :, label], truth[:, label]
            classes = np.unique(y[own > 0])
            lines[at, label, classes] = 0
            if len(classes) > 1:
                fitted = self._regression(x[own > 0], y[own > 0], own[own > 0])
                # With two classes, scikit-learn gives the second one's logit only.
                modelled = classes[-len(fitted.coef_) :]
                lines[at, label, modelled] = np.c_[fitted.coef_, fitted.intercept_]
        logits = (lines[:, :, 1] - lines[:, :, 0] if problem.task.multilabel else lines[:, 0]).mT
        slopes, offsets = table.tensor(logits[:, :-1]), table.tensor(logits[:, -1:])
        return Perceptron(view, [slopes], [offsets], problem.n_labels)

    def _regression(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Any:
        from sklearn.linear_model import LogisticRegression  # Predicting starts sooner without it.

        with warnings.catch_warnings():
            # A vote needs no last digits, and few labels a class are no sign of a regression.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            return LogisticRegression(C=self.variance, max_iter=_MOST_STEPS).fit(x, y, weight)


@stored_estimator
class RidgeRegressor(ClassicalAgent, RegressorMixin, BaseEstimator):
    """Ridge regression, whose penalty is chosen by leaving out one labelled row at a time.

    It keeps sparse columns as they are, so a rare word counts although no component holds it.

    Parameters
    ----------
    standardize : bool
        Standardize dense columns, and turn sparse ones into tf-idf.
    random_state, device, unlabeled_marker, column_kinds
        As for ``AgreementRegressor``.
    """

    standardize: bool = True
    _: KW_ONLY
    unlabeled_marker: Any = None

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        from sklearn.linear_model import Ridge, RidgeCV  # Predicting starts sooner without them.

        table, rows = problem.table, rng.permutation(problem.labeled_rows)
        view = column_view(table, self.standardize)
        x = table.view(view)[rows]
        x = x.matrix.astype(np.float64) if table.is_sparse else x.cpu().numpy()
        known = visible_targets(problem, replicas, rows)
        weights, targets, _ = (part.cpu().numpy() for part in known)
        penalties = _PENALTIES * (row_norms(x, squared=True).mean() or 1.0)
        fitted = []
        for weight, numbers in zip(weights, targets[..., 0], strict=True):
            own = np.flatnonzero(weight)
            chosen = RidgeCV(penalties).fit(x[own[:_TUNING_ROWS]], numbers[own[:_TUNING_ROWS]])
            fitted.append(Ridge(chosen.alpha_).fit(x[own], numbers[own]))
        slopes = table.tensor(np.array([one.coef_ for one in fitted]))[..., None]
        offsets = table.tensor(np.array([one.intercept_ for one in fitted]))[:, None, None]
        return NumberPerceptron(view, [slopes], [offsets], 1)

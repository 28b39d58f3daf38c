"""Linear agents: logistic regression for classes, and ridge regression for a number."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from genens.agents.classical.base import AuxiliaryAgent, SolvedAgent, visible_targets
from genens.agents.estimator import from_settings
from genens.agents.neural.layers import NumberPerceptron, Perceptron
from genens.agents.protocol import Predictor
from genens.agents.regressor import Regressor
from genens.data.problem import Problem, Replicas, draw_rows
from genens.data.sparse_views import column_view, dense_view

_MOST_ROWS = 5000
_MOST_STEPS = 30
# The logit of a class that a replica has no label of.
_UNSEEN = -20.0
# The penalty is one of these times a row's mean squared length, and is chosen on so many rows.
_PENALTIES, _TUNING_ROWS = np.geomspace(1e-3, 30, 10), 400


@from_settings
class Logistic(AuxiliaryAgent):
    """Multinomial logistic regression, whose weights have a normal prior of this ``variance``."""

    variance: float = 0.1

    def _solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        table, rows = problem.table, draw_rows(problem.labeled_rows, _MOST_ROWS, rng)
        view = dense_view(table, None)
        x = table.view(view)[rows].cpu().numpy()
        weight, targets = (
            part.cpu().numpy() for part in visible_targets(problem, replicas, rows)[:2]
        )
        slopes = np.zeros((len(replicas), x.shape[1], problem.n_classes))
        offsets = np.full((len(replicas), 1, problem.n_classes), _UNSEEN)
        for at, (own, y) in enumerate(zip(weight, targets.argmax(2), strict=True)):
            classes = np.unique(y[own > 0])
            offsets[at, 0, classes] = 0
            if len(classes) > 1:
                fitted = self._regression(x[own > 0], y[own > 0], own[own > 0])
                # With two classes, scikit-learn gives the second one's logit only.
                modelled = classes[-len(fitted.coef_) :]
                slopes[at][:, modelled], offsets[at, 0, modelled] = (
                    fitted.coef_.T,
                    fitted.intercept_,
                )
        return Perceptron(view, [table.tensor(slopes)], [table.tensor(offsets)], problem.n_labels)

    def _regression(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Any:
        from sklearn.linear_model import LogisticRegression  # Predicting starts sooner without it.

        with warnings.catch_warnings():
            # A vote needs no last digits, and few labels a class are no sign of a regression.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            return LogisticRegression(C=self.variance, max_iter=_MOST_STEPS).fit(x, y, weight)


@from_settings
class WordRidge(Regressor, SolvedAgent):
    """It reads tf-idf or, without ``standardize``, the values as they were given."""

    standardize: bool = True

    def _solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        from sklearn.linear_model import Ridge, RidgeCV  # Predicting starts sooner without them.

        table, rows = problem.table, rng.permutation(problem.labeled_rows)
        view = column_view(table, self.standardize)
        x = table.view(view)[rows].matrix.astype(np.float64)
        weights, targets, _ = (
            part.cpu().numpy() for part in visible_targets(problem, replicas, rows)
        )
        penalties = _PENALTIES * (x.data @ x.data / len(rows) or 1.0)
        fitted = []
        for weight, numbers in zip(weights, targets[..., 0], strict=True):
            own = np.flatnonzero(weight)
            chosen = RidgeCV(penalties).fit(x[own[:_TUNING_ROWS]], numbers[own[:_TUNING_ROWS]])
            fitted.append(Ridge(chosen.alpha_).fit(x[own], numbers[own]))
        slopes = table.tensor(np.array([one.coef_ for one in fitted]))[..., None]
        offsets = table.tensor(np.array([one.intercept_ for one in fitted]))[:, None, None]
        return NumberPerceptron(view, [slopes], [offsets], 1)

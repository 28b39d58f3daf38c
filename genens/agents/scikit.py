"""Any scikit-learn classifier or regressor as an agent: a copy per replica and label, or frozen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import InputTags, Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter
from torch import Tensor

from genens.agents.estimator import Estimator
from genens.agents.protocol import ConsensusTarget, PerReplica, Replicated
from genens.data.containers import find_columns, names_of
from genens.data.number_task import Number, as_vote
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.readings import GivenColumns, given_input, holds, reads_given
from genens.data.sparse_views import SparseRows, column_view, dense_view
from genens.data.table import Table, View
from genens.data.tasks import Task
from genens.errors import InputError
from genens.stored import stored, stored_dataclass

_PACKAGES = ("sklearn.semi_supervised", "sslearn")
# Trees and neighbours give exact zeros, whose logarithm no temperature could soften.
_FLOOR = 1e-3
_LOSSES_OF_AMOUNTS = ("poisson", "gamma", "tweedie")


@stored("SemiSupervised")
class SemiSupervised(ClassifierMixin, BaseEstimator):
    """Marks a classifier whose ``fit`` wants the unlabelled rows too, with the class -1.

    In an ensemble or a study, any other scikit-learn classifier gets the labelled rows alone.

    Parameters
    ----------
    estimator : classifier
        It follows scikit-learn's conventions, and leaves -1 out of its ``classes_``.

    Attributes
    ----------
    estimator_ : classifier
        The fitted copy.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a copy of ``estimator`` on all rows."""
        self.estimator_ = clone(self.estimator).fit(X, y)
        self.classes_ = self.estimator_.classes_
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the classes that the fitted copy predicts."""
        check_is_fitted(self)
        return self.estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the fitted copy's probabilities."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), input_tags=_input_tags(self.estimator))


def _input_tags(estimator: Any) -> InputTags:
    return get_tags(estimator).input_tags if hasattr(estimator, "__sklearn_tags__") else InputTags()


def unmarked(classifier: Any) -> Any:
    return classifier.estimator if isinstance(classifier, SemiSupervised) else classifier


def is_semi_supervised(classifier: Any) -> bool:
    if hasattr(classifier, "steps"):
        return is_semi_supervised(classifier.steps[-1][1])
    return isinstance(classifier, Estimator | SemiSupervised) or any(
        base.__module__.startswith(_PACKAGES) for base in type(classifier).__mro__
    )


class AgentError(InputError):
    """A user's classifier failed. The ensemble adds the name that it has there."""


@stored_dataclass("classifier-predictor")
class ClassifierPredictor(Replicated):
    """``fitted[replica][label]`` is a classifier, or the one class that its rows had.

    ``floor`` is added to every probability.
    """

    view: View
    fitted: PerReplica[list[list[Any]]]
    n_classes: int
    floor: float

    def predict_raw(self, table: Table) -> Tensor:
        return _answers(self, table, self._log_proba).permute(0, 2, 1, 3).log_softmax(-1)

    def _log_proba(self, classifier: Any, x: Any) -> np.ndarray:
        proba = np.full((x.shape[0], self.n_classes), self.floor)
        if isinstance(classifier, int):
            proba[:, classifier] += 1
        else:
            proba[:, np.asarray(classifier.classes_, dtype=int)] += probabilities_of(classifier, x)
        return np.log(proba)


def _answers(predictor: Any, table: Table, answer: Callable[[Any, Any], np.ndarray]) -> Tensor:
    """Return ``answer(copy, x)`` for each replica and label."""
    x = inputs_of(table, predictor.view)
    try:
        return table.tensor(np.array([[answer(one, x) for one in own] for own in predictor.fitted]))
    except ValueError as error:
        if not isinstance(predictor.view, GivenColumns):
            raise
        raise AgentError(
            "An agent that gets your columns as they are cannot predict these rows. It learns "
            "from few rows, so it must allow for missing cells and for categories that they "
            f"lack, as with handle_unknown='ignore'. The cause: {error}"
        ) from error


def inputs_of(table: Table, view: View) -> Any:
    x = table.view(view)
    if isinstance(x, Table):
        return given_input(x)
    if not isinstance(x, SparseRows):
        return x.cpu().numpy()
    # scikit-learn's trees and SVMs refuse 64-bit indices; this constructor narrows them.
    return sparse.csr_matrix((x.matrix.data, x.matrix.indices, x.matrix.indptr), shape=x.shape)


def probabilities_of(classifier: Any, x: Any) -> np.ndarray:
    if hasattr(classifier, "predict_proba"):
        # Label spreading gives NaN for a row that no label reaches.
        return np.nan_to_num(classifier.predict_proba(x))
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(x)
        scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
        return np.exp(log_softmax(scores, axis=1))
    return classifier.predict(x)[:, None] == classifier.classes_


class ScikitLearner(ABC):
    """Refits a copy of the estimator from scratch, for each replica and label."""

    n_iter = 1

    def __init__(self, estimator: Any, problem: Problem, replicas: Replicas, seed: int) -> None:
        if isinstance(estimator, Estimator):
            estimator.check_nesting()
        self._estimator, self._problem, self._replicas = estimator, problem, replicas
        self._seed, self._view = seed, view_for(estimator, problem.table)
        self._fitted: list[list[Any]] = []

    @abstractmethod
    def _targets(self, target: ConsensusTarget | None) -> tuple[Tensor, Tensor]:
        """Return ``y`` and its weights, both as ``(replicas, rows, labels)``."""

    @abstractmethod
    def _fit_rows(self, copy: Any, x: Any, y: np.ndarray, options: dict[str, Any]) -> Any:
        """Return the fitted copy."""

    def fit(self, target: ConsensusTarget | None) -> None:
        by_label = (values.mT.cpu().numpy() for values in self._targets(target))
        self._fitted = []
        for stream, *replica in zip(self._replicas.streams, *by_label, strict=True):
            try:
                fitted = [self._fit_one(y, w, stream) for y, w in zip(*replica, strict=True)]
            except ValueError as error:
                raise AgentError(self._failure(len(self._fitted), error)) from error
            self._fitted.append(fitted)

    def _failure(self, replica: int, error: ValueError) -> str:
        name, rows = type(unmarked(self._estimator)).__name__, self._problem.labeled_rows
        n_seen = int(self._replicas.visible[replica, rows].sum())
        if n_seen < len(rows):
            return (
                f"{name} can be fitted on all {len(rows):,} labelled rows, but not on the "
                f"{n_seen:,} that are left when one of the folds is held out. Let it do with fewer "
                "rows, raise the number of folds, or give the schedule folds=0, which leaves no "
                f"estimate. The cause: {error}"
            )
        how = " on your columns as they are" if isinstance(self._view, GivenColumns) else ""
        return f"{name} cannot be fitted{how}: {error}"

    def _fit_one(self, y: np.ndarray, weights: np.ndarray, stream: int) -> Any:
        seed = derive_seed(self._seed, stream)
        copy = seeded_copy(unmarked(self._estimator), seed)
        rows, options = np.flatnonzero(weights), {}
        if has_fit_parameter(copy, "sample_weight"):
            options = {} if (weights[rows] == 1).all() else {"sample_weight": weights[rows]}
        else:
            # Each row is repeated as many times as its weight, on average.
            repeats = weights + np.random.default_rng(seed).random(len(weights))
            rows = np.repeat(np.arange(len(y)), repeats.astype(int))
            if isinstance(copy, Estimator) and len(np.unique(rows)) < len(rows):
                # A row's copies must fall in one fold, or they would test each other.
                options = {"groups": rows}
        x = inputs_of(self._problem.table, self._view)
        return self._fit_rows(copy, getattr(x, "iloc", x)[rows], y[rows], options)


class ClassifierLearner(ScikitLearner):
    """An unlabelled row has the consensus's class, weighted by confidence."""

    def _targets(self, target: ConsensusTarget | None) -> tuple[Tensor, Tensor]:
        labeled, unlabeled = self._problem.cell_weights(self._replicas)
        classes = self._problem.targets.argmax(2).expand_as(labeled)
        if target is not None:
            confidence, agreed = target.proba.max(3)
            weights = labeled + target.weight * confidence * unlabeled
            return torch.where(labeled > 0, classes, agreed), weights
        if is_semi_supervised(self._estimator):
            return torch.where(labeled > 0, classes, -1), labeled + unlabeled
        return classes, labeled

    def _fit_rows(self, copy: Any, x: Any, y: np.ndarray, options: dict[str, Any]) -> Any:
        present = np.unique(y[y >= 0])
        if len(present) < 2:
            return int(present[0]) if len(present) else 0
        fitted = copy.fit(x, y, **options)
        if -1 in getattr(fitted, "classes_", ()):
            raise InputError("it takes -1, the mark of unlabelled rows, for one of its classes_.")
        # Neighbours find out only now that they have too few rows.
        probabilities_of(fitted, inputs_of(self._problem.table, self._view)[:1])
        return fitted

    def predictor(self) -> ClassifierPredictor:
        return ClassifierPredictor(self._view, self._fitted, self._problem.n_classes, _FLOOR)


def seeded_copy(classifier: Any, seed: int) -> Any:
    """Return a copy that never draws from NumPy's global generator."""
    copy = clone(classifier)
    # A genens ensemble gives each of its agents a seed of its own, here or inside a pipeline.
    if isinstance(copy, Estimator):
        # The outermost estimator has applied the kinds of the columns already.
        kinds = [name for name in copy.get_params() if name.endswith("column_kinds")]
        own = seed if copy.random_state is None else copy.random_state
        cleared = {} if reads_given(copy) else dict.fromkeys(kinds)
        marker = None if is_regressor(copy) else -1
        return copy.set_params(random_state=own, unlabeled_marker=marker, **cleared)
    params = copy.get_params()
    inside = tuple(f"{name}__" for name, value in params.items() if isinstance(value, Estimator))
    settings = {
        name: seed
        for name, value in params.items()
        if value is None and name.rpartition("__")[2] == "random_state"
        if not any(name.startswith(owner) and "__" in name[len(owner) :] for owner in inside)
    }
    return copy.set_params(**settings)


def view_for(classifier: Any, table: Table) -> View:
    if reads_given(classifier):
        return GivenColumns()
    takes = _input_tags(classifier)
    if table.is_sparse and not takes.sparse:
        return dense_view(table, None)
    counts = takes.positive_only or (table.is_sparse and isinstance(classifier, Estimator))
    # A pipeline prepares the values in its own way.
    return column_view(table, standardize=not counts and not hasattr(unmarked(classifier), "steps"))


@stored_dataclass("regressor-predictor")
class RegressorPredictor(Replicated):
    """``fitted[replica][0]`` predicts in standard units, or in the user's of ``task``."""

    view: View
    fitted: PerReplica[list[list[Any]]]
    task: Number | None

    def predict_raw(self, table: Table) -> Tensor:
        numbers = _answers(self, table, numbers_of)[:, 0]
        return as_vote(numbers if self.task is None else self.task.standard(numbers))


def numbers_of(regressor: Any, x: Any) -> np.ndarray:
    numbers, name = np.asarray(regressor.predict(x), dtype=np.float64), type(regressor).__name__
    if numbers.size != x.shape[0] or not np.isfinite(numbers).all():
        raise AgentError(f"{name} must predict one finite number for every row, and does not.")
    return numbers.ravel()


class RegressorLearner(ScikitLearner):
    """An unlabelled row has the consensus's number.

    The target is in standard units, so that settings such as an SVR's mean the same whatever the
    user's are. A regressor that models a positive amount gets the user's own.
    """

    @property
    def _units(self) -> Number | None:
        # Slow to import, and only fits ask.
        from sklearn.compose import TransformedTargetRegressor
        from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

        kinds = (TransformedTargetRegressor, PoissonRegressor, GammaRegressor, TweedieRegressor)
        settings = self._estimator.get_params().values()
        by_loss = any(isinstance(one, str) and one in _LOSSES_OF_AMOUNTS for one in settings)
        of_amounts = by_loss or holds(self._estimator, kinds)
        return cast(Number, self._problem.task) if of_amounts else None

    def _targets(self, target: ConsensusTarget | None) -> tuple[Tensor, Tensor]:
        problem, units = self._problem, self._units
        weights, unlabeled = problem.cell_weights(self._replicas)
        # Rounding keeps the last digit, which follows the user's units, from breaking a tie.
        numbers, others = problem.targets[..., 0].float().double(), torch.nan * weights
        if target is not None:
            others, unlabeled = target.proba[..., 0].double(), target.weight * unlabeled
        elif not is_semi_supervised(self._estimator):
            unlabeled = 0 * unlabeled
        if units is not None:
            numbers = problem.table.tensor(units.truth(problem.targets, problem.known))
            # The consensus may fall below zero, where no label is.
            others = units.in_units(others).clamp_min(numbers[problem.known].min())
        return torch.where(weights > 0, numbers, others), weights + unlabeled

    def _fit_rows(self, copy: Any, x: Any, y: np.ndarray, options: dict[str, Any]) -> Any:
        fitted = copy.fit(x, y, **options)
        # Neighbours find out only now that they have too few rows.
        numbers_of(fitted, x[:1])
        return fitted

    def predictor(self) -> RegressorPredictor:
        return RegressorPredictor(self._view, self._fitted, self._units)


stored("frozen")(FrozenEstimator)


@stored_dataclass("fixed-predictor")
class FixedPredictor:
    """The predictor of a frozen ``model``, which is the same for every replica."""

    model: Any
    task: Task
    n_replicas: int
    floor: float

    def predict_raw(self, table: Table) -> Tensor:
        X = given_input(table.view(GivenColumns()))
        try:
            return self._vote(X, table).repeat(self.n_replicas, 1, 1, 1)
        except ValueError as error:
            name = type(self.model).__name__
            raise AgentError(f"The frozen {name} does not suit these rows. {error}") from error

    def _vote(self, X: Any, table: Table) -> Tensor:
        if isinstance(self.task, Number):
            numbers = numbers_of(self.model, _own_columns(self.model, X))
            return as_vote(table.tensor(self.task.standard(numbers)))
        proba = self.task.from_columns(table.tensor(fixed_proba(self.model, X, self.task)))
        return (proba + self.floor).log().log_softmax(-1)

    def select(self, replicas: Sequence[int]) -> "FixedPredictor":
        return replace(self, n_replicas=len(replicas))


def fixed_predictor(model: Any, problem: Problem, n_replicas: int) -> FixedPredictor:
    """Return a frozen model's predictor, once it has answered for a row."""
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise AgentError("A FrozenEstimator needs a model that is fitted already.") from None
    predictor = FixedPredictor(model, problem.task, n_replicas, _FLOOR)
    predictor.predict_raw(problem.table.take(slice(0, 1)))
    return predictor


def _own_columns(model: Any, X: Any) -> Any:
    if isinstance(X, pd.DataFrame) and not isinstance(model, Estimator):
        wanted = list(getattr(model, "feature_names_in_", ()))
        if wanted and names_of(X):
            X = X.iloc[:, find_columns(wanted, names_of(X))].set_axis(wanted, axis=1)
        elif hasattr(model, "n_features_in_"):
            X = X.to_numpy()
    return X


def fixed_proba(model: Any, X: Any, task: Task) -> np.ndarray:
    """Return a fitted model's probabilities under the columns of ``task``."""
    X = _own_columns(model, X)
    if task.multilabel:
        return _label_proba(model, X, len(task.names))
    known = np.asarray(model.classes_).tolist()
    if foreign := [name for name in known if name not in task.classes.tolist()]:
        raise InputError(
            f"It has the class {foreign[0]!r}, which no labelled row has: their classes begin "
            f"{task.classes[:5].tolist()}. Spell the classes alike, and label a row of each."
        )
    proba = np.zeros((X.shape[0], len(task.classes)))
    proba[:, [task.classes.tolist().index(name) for name in known]] = probabilities_of(model, X)
    return proba


def _label_proba(model: Any, X: Any, n_labels: int) -> np.ndarray:
    proba = model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
    if isinstance(proba, list):
        pairs = zip(proba, model.classes_, strict=True)
        proba = np.column_stack([own @ classes for own, classes in pairs])
    if not np.shape(proba)[1:] == np.shape(model.predict(X[:1]))[1:] == (n_labels,):
        raise InputError(f"It must predict the {n_labels} labels of y, in their order.")
    return np.asarray(proba, dtype=np.float64)

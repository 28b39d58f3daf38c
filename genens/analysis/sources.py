"""One view of the ensembles that can be analysed: genens' own, and scikit-learn's."""

import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from genens.agents.scikit import numbers_of
from genens.agents.start import kind_of
from genens.data.number_task import Number, read_numbers
from genens.data.targets import known_cells
from genens.data.tasks import ManyLabels, OneClass, Task
from genens.ensembles.ensemble import Ensemble
from genens.ensembles.votes import voters_of
from genens.errors import InputError
from genens.evaluation.checks import quietly
from genens.evaluation.evaluation import Evaluation

_VOTING = (ensemble.VotingClassifier, ensemble.VotingRegressor)
_SCIKIT = (
    *_VOTING,
    *(ensemble.BaggingClassifier, ensemble.BaggingRegressor),
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
)
_GENERATIVE_MODULES = ("sklearn.naive_bayes", "sklearn.discriminant_analysis")


class Source(ABC):
    """A fitted ensemble: who votes, how far each is trusted, and what they say.

    A ``truth`` is ``(rows, columns)`` of 0 and 1, or one column of numbers, with NaN for unknown.
    ``agents`` names the agent behind each vote.
    """

    model: Any
    names: list[str]
    agents: list[str]
    kinds: list[str]
    trust: np.ndarray
    evaluation: Evaluation
    marker: Any

    @abstractmethod
    def predict(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the votes ``(agents, rows, columns)`` and the consensus ``(rows, columns)``.

        For a number, the first column is the prediction.
        """

    @abstractmethod
    def refit(self, X: Any, truth: np.ndarray, visible: np.ndarray) -> "Source":
        """Return a clone that has seen the labels of the ``visible`` rows alone."""

    @property
    def is_number(self) -> bool:
        return is_regressor(self.model)

    @property
    def task(self) -> Task:
        return self.evaluation.task

    def truth(self, y: Any, n_rows: int) -> tuple[np.ndarray, int]:
        """Return ``y`` as a truth, and how many of its rows hold a class that the model lacks."""
        if self.is_number:
            truth, foreign = read_numbers(y, self.marker)[:, None], 0
        else:
            targets, known = self.task.encode(y, self.marker)
            truth = self.task.truth(targets, known)
            foreign = int(known_cells(y, self.marker).sum() - known.sum())
        if len(truth) != n_rows:
            raise InputError(f"X has {n_rows} rows, but y has {len(truth)}.")
        if foreign and np.isnan(truth).all():
            raise InputError(
                "y holds none of the model's classes, which begin "
                f"{self.task.columns[:5].tolist()}. Spell the labels as they were spelt for fit."
            )
        return truth, foreign


class GenensSource(Source):
    def __init__(self, model: Any) -> None:
        self.model, self.marker = model, model.unlabeled_marker
        self.evaluation, voters = model.evaluation_, voters_of(model)
        self.names, self.agents = voters.index.tolist(), voters["agent"].tolist()
        self.kinds, self.trust = voters["kind"].tolist(), voters["trust"].to_numpy()

    def predict(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        if self.is_number:
            return self.model.agent_outputs(X), self.model.predict_encoded(self.model.encode(X))
        return self.model.agent_proba(X), self.model.predict_proba(X)

    def refit(self, X: Any, truth: np.ndarray, visible: np.ndarray) -> Source:
        if self.is_number:
            y = truth[:, 0].astype(object)
        else:
            codes = self.task.codes(truth)
            y = np.where(codes < 0, np.array(None), self.task.classes[codes].astype(object))
        y[~visible] = None
        # The same seed gives each member the columns that it has in the fitted model.
        model = clone(self.model).set_params(random_state=self.evaluation.seed)
        with quietly():
            return type(self)(model.fit(X, y))


class ScikitSource(Source):
    def __init__(self, model: Any) -> None:
        self.model, self.evaluation = model, Evaluation(_scikit_task(model), seed=0)
        self.marker = None if is_regressor(model) or -1 in self.task.classes.tolist() else -1
        weights = None
        if isinstance(model, _VOTING):
            kept = [at for at, (_, one) in enumerate(model.estimators) if one != "drop"]
            self.names = [model.estimators[at][0] for at in kept]
            weights = None if model.weights is None else [model.weights[at] for at in kept]
        else:
            stem = re.sub("(Classifier|Regressor)$", "", type(model.estimators_[0]).__name__)
            self.names = [f"{stem}-{at + 1}" for at in range(len(model.estimators_))]
        self.agents = self.names
        self.kinds = [_scikit_kind(member) for member in model.estimators_]
        self.trust = np.ones(len(self.names)) if weights is None else np.array(weights, dtype=float)
        self.trust /= self.trust.sum()

    def predict(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        members = self.model.estimators_
        subsets = getattr(self.model, "estimators_features_", [None] * len(members))
        try:
            if not isinstance(self.model, _VOTING):
                # These members were fitted on the checked array, not on the user's table.
                options = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": False}
                X = validate_data(self.model, X, reset=False, **options)
            votes = np.stack(
                [
                    self._vote(member, X if subset is None else X[:, subset])
                    for member, subset in zip(members, subsets, strict=True)
                ]
            )
        except ValueError as error:
            raise InputError(f"{type(self.model).__name__} cannot read X: {error}") from error
        return votes, np.tensordot(self.trust, votes, axes=1)

    def _vote(self, member: Any, X: Any) -> np.ndarray:
        if self.is_number:
            return np.column_stack([numbers_of(member, X), np.full(np.shape(X)[0], np.nan)])
        # Members are fitted on class positions, and may have met only some of them.
        if isinstance(self.model.classes_, list):
            pairs = zip(member.predict_proba(X), self.model.classes_, strict=True)
            return np.column_stack([proba @ classes for proba, classes in pairs])
        one_hot = np.eye(len(self.task.classes))
        if getattr(self.model, "voting", "soft") == "hard" or not hasattr(member, "predict_proba"):
            return one_hot[member.predict(X).astype(int)]
        return member.predict_proba(X) @ one_hot[member.classes_.astype(int)]

    def refit(self, X: Any, truth: np.ndarray, visible: np.ndarray) -> Source:
        rows = np.flatnonzero(visible)
        if np.isnan(truth[rows]).any():
            raise InputError(
                f"{type(self.model).__name__} cannot be cross-validated on rows with unknown "
                "labels. If it was not fitted on these rows, pass training=False."
            )
        y = self.task.decide(truth[rows])
        try:
            return type(self)(clone(self.model).fit(take_rows(X, rows), y))
        except ValueError as error:
            raise InputError(
                f"{type(self.model).__name__} could not be cross-validated on these rows. If it "
                f"was not fitted on them, pass training=False. The cause: {error}"
            ) from error

    def n_training_rows(self) -> int | None:
        """Return the size of the training table, if the model or a member has kept it."""
        for fitted in [self.model, *self.model.estimators_]:
            for name in ("_n_samples", "n_samples_fit_"):
                if hasattr(fitted, name):
                    return int(getattr(fitted, name))
            if hasattr(fitted, "tree_"):
                return int(fitted.tree_.n_node_samples[0])
        return None


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def source_of(model: Any) -> Source:
    name = type(model).__name__
    if not isinstance(model, (Ensemble, *_SCIKIT)):
        raise InputError(
            f"Cannot analyse a {name}, because it has no agents to compare. Give an "
            "AgreementEnsemble, AgreementRegressor, SelectionEnsemble, StructureEnsemble, Bagging "
            "or RandomSubspace, or scikit-learn's VotingClassifier, BaggingClassifier, "
            "RandomForestClassifier or ExtraTreesClassifier, or the regressor of such a name. "
            "For a pipeline, give its last step and the transformed X."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"This {name} is not fitted. Call fit before analyze.") from None
    source = GenensSource(model) if isinstance(model, Ensemble) else ScikitSource(model)
    if len(source.names) < 2:
        raise InputError(f"This {name} has one agent, and diversity needs at least two.")
    return source


def _scikit_kind(member: Any) -> str:
    last = member[-1] if isinstance(member, Pipeline) else member
    return "generative" if type(last).__module__ in _GENERATIVE_MODULES else kind_of(last)


def _scikit_task(model: Any) -> Task:
    if is_regressor(model):
        if getattr(model, "n_outputs_", 1) > 1:
            raise InputError("A forest can be analysed only if it predicts one number a row.")
        return Number(names=("y",), centre=0.0, scale=1.0)
    if not isinstance(model.classes_, list):
        return OneClass(np.asarray(model.classes_), ("y",))
    if not all(set(classes) <= {0, 1} for classes in model.classes_):
        raise InputError("A forest with several outputs can be analysed only if each is 0 or 1.")
    names = tuple(f"y{at}" for at in range(len(model.classes_)))
    return ManyLabels(np.arange(2), names)

"""Fit a model of any kind on a cell's rows, and predict its test rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from genens.agents.estimator import Estimator
from genens.agents.fixed import fixed_proba
from genens.agents.scikit import (
    inputs_of,
    is_semi_supervised,
    probabilities_of,
    seeded_copy,
    unmarked,
    view_for,
)
from genens.agents.start import is_fixed, start
from genens.data.given import holds, reads_given
from genens.data.number_task import Number
from genens.data.problem import Problem, Replicas
from genens.data.schema import Schema, named_inputs
from genens.data.table import Table
from genens.ensembles.agreement import AgreementRegressor
from genens.ensembles.ensemble import Ensemble
from genens.evaluation.checks import quietly
from genens.studies.number_scores import CellNumbers
from genens.studies.sampling import Rows
from genens.studies.scores import CellPredictions
from genens.studies.sets import StudySet


def fit_and_predict(
    model: Any, data: StudySet, rows: Rows, seed: int
) -> CellPredictions | CellNumbers:
    train = np.concatenate([rows.labeled, rows.unlabeled])
    targets, unknown = (data.y, -1) if data.numbers is None else (data.numbers, np.nan)
    y = targets[train]
    y[len(rows.labeled) :] = unknown
    X, X_test = data.features(train, rows.pool), data.features(rows.test, rows.pool)
    cell = _Inputs(X, y, None if data.groups is None else data.groups[train], X_test, data, seed)
    answer = _classes if data.numbers is None else _numbers
    return answer(model, cell, targets[rows.test])


@dataclass(frozen=True, eq=False)
class _Inputs:
    """All that a cell's model may see."""

    X: Any
    y: np.ndarray
    groups: np.ndarray | None
    X_test: Any
    data: StudySet
    seed: int

    def fit(self, model: Estimator, y: np.ndarray, marker: int | None) -> None:
        data = self.data
        model.set_params(unlabeled_marker=marker)
        if data.column_kinds:
            model.set_params(column_kinds={**data.column_kinds, **(model.column_kinds or {})})
        if getattr(model, "text_encoder", "") is None:
            model.set_params(text_encoder=data.text_encoder)
        if model.random_state is None:
            model.set_params(random_state=self.seed)
        with quietly():
            model.fit(self.X, y, groups=self.groups)

    def tables(self, peer: Any) -> tuple[Table, Table]:
        """Return the training and test rows as a scikit-learn model gets them in an ensemble."""
        cpu, kinds = torch.device("cpu"), [self.data.column_kinds]
        schema = Schema.fit(self.X, kinds)
        schema = schema.using(named_inputs(kinds, schema.layout))
        schema, table = schema.flattened(schema.encode(self.X, cpu), as_words=True)
        if reads_given(peer):
            schema, table = schema.with_given(table, self.X)
        return table, schema.encode(self.X_test, cpu)


def _numbers(model: Any, cell: _Inputs, truth: np.ndarray) -> CellNumbers:
    if not isinstance(model, Estimator):
        (table, test), task = cell.tables(model), Number.read(cell.y, None)
        problem = Problem.read(table, task, cell.y, None)
        learner = start(model, problem, Replicas.single(table), cell.seed)
        learner.fit(None)
        vote = learner.predictor().predict_raw(test)[0]
        return CellNumbers(truth, task.decide(task.probabilities(vote)))
    cell.fit(model, cell.y, None)
    predicted = model.predict(cell.X_test)
    if not isinstance(model, AgreementRegressor):
        return CellNumbers(truth, predicted)
    methods = (model.agent_predictions, model.predict_interval)
    return CellNumbers(truth, predicted, *(partial(method, cell.X_test) for method in methods))


def _classes(model: Any, cell: _Inputs, truth: np.ndarray) -> CellPredictions:
    data, X_test, y = cell.data, cell.X_test, cell.y
    if not isinstance(model, Estimator):
        proba = _peer_proba(model, cell)
        decided = proba > 0.5 if data.multilabel else proba.argmax(axis=1)
        return CellPredictions(truth, decided, proba, None)

    classes = np.arange(data.y.max() + 1)
    if holds(model, FrozenEstimator) and data.task is not None and not data.multilabel:
        # A fixed agent knows the classes by their names.
        classes = data.task.classes
        cell.fit(model, np.where(y >= 0, classes.astype(object)[y], np.array(None)), None)
    else:
        cell.fit(model, y, -1)
    position = pd.Index(classes).get_indexer

    def with_every_class(proba: np.ndarray) -> np.ndarray:
        if data.multilabel:
            return proba
        # A random sample may leave a class without a label.
        full = np.zeros((*proba.shape[:-1], data.y.max() + 1), dtype=proba.dtype)
        full[..., position(model.classes_)] = proba
        return full

    def votes() -> np.ndarray:
        return with_every_class(model.agent_proba(X_test))

    proba = with_every_class(own := model.predict_proba(X_test))
    decided = model.evaluation_.decide(own)
    decided = decided if data.multilabel else position(decided)
    return CellPredictions(truth, decided, proba, votes if isinstance(model, Ensemble) else None)


def _peer_proba(classifier: Any, cell: _Inputs) -> np.ndarray:
    """Fit a scikit-learn classifier on the columns that it would get as an ensemble's agent."""
    data, y, seed = cell.data, cell.y, cell.seed
    if is_fixed(classifier) and data.task is not None:
        return fixed_proba(classifier.estimator, cell.X_test, data.task)
    (table, test), n_classes = cell.tables(classifier), int(data.y.max()) + 1
    view = view_for(classifier, table)
    x, x_test = inputs_of(table, view), inputs_of(test, view)

    def of_label(target: np.ndarray) -> np.ndarray:
        proba = np.zeros((x_test.shape[0], max(n_classes, 2)))
        present = np.unique(target[target >= 0])
        if len(present) < 2:
            proba[:, present[0] if len(present) else 0] = 1
            return proba
        rows = np.flatnonzero((target >= 0) | is_semi_supervised(classifier))
        fitted = seeded_copy(unmarked(classifier), seed)
        views = _two_views(fitted, x.shape[1], seed)
        fitted.fit(_safe_indexing(x, rows), target[rows].astype(int), **views)
        proba[:, np.asarray(fitted.classes_, dtype=int)] = probabilities_of(fitted, x_test)
        return proba

    if y.ndim == 1:
        return of_label(y)
    return np.column_stack([of_label(target)[:, 1].copy() for target in y.T])


def _two_views(classifier: Any, n_columns: int, seed: int) -> dict[str, Any]:
    """Give co-training the two views that it needs: random halves of the columns."""
    if not has_fit_parameter(classifier, "features"):
        return {}
    halves = np.array_split(np.random.default_rng(seed).permutation(n_columns), 2)
    return {"features": [sorted(half.tolist()) for half in halves]}

"""The scikit-learn face of every genens estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.agents.protocol import Predictor
from genens.data.devices import CPU, move, resolve_device
from genens.data.fingerprints import fingerprints, match
from genens.data.problem import Problem, resolve_seed
from genens.data.schema import Schema
from genens.data.table import Table, chunks
from genens.data.targets import TargetCodec, known_cells
from genens.errors import InputError
from genens.progress import track

# Bounds the memory of prediction: rows go in parts of about this many numbers.
_PREDICT_ELEMENTS = 2**22


class Estimator(ClassifierMixin, BaseEstimator, ABC):
    """Encodes the input once, and derives every prediction from one fitted predictor."""

    random_state: Any
    device: Any
    unlabeled_marker: Any
    transduction_: np.ndarray
    """Each training row's label where it has one, and otherwise the prediction."""

    @abstractmethod
    def _fit(self, problem: Problem, seed: int) -> Predictor:
        """Train, set the estimator's own fitted attributes, and return one replica."""

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from labelled and unlabelled rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            All rows, labelled or not. Dense columns may be mixed, and have missing cells.
        y : array of shape (rows,) or (rows, labels)
            ``None``, NaN and ``unlabeled_marker`` mean unknown.

        Returns
        -------
        self
        """
        return self._fit_with(self._fit, X, y)

    # Some agents need gradients, whatever mode the caller is in.
    @torch.inference_mode(False)
    @torch.enable_grad()
    def _fit_with(self, train: Callable[[Problem, int], Predictor], X: Any, y: Any) -> Self:
        earlier = dict(vars(self))
        try:
            problem = self._read(X, y)
            self._seed = resolve_seed(self.random_state)
            self._predictor = train(problem, self._seed)
            self._labeled_rows = problem.labeled_rows
            self._labeled_fingerprints = fingerprints(problem.table.take(problem.labeled_rows))
            if problem.table.device != CPU:
                # Fitted state lives on the CPU, so that it pickles and opens anywhere.
                self.__dict__.update(move(vars(self), CPU))
            self.transduction_ = self._transduce(problem)
        except BaseException:
            # A failed fit leaves the earlier model whole.
            self.__dict__ = earlier
            raise
        return self

    def _read(self, X: Any, y: Any) -> Problem:
        device = resolve_device(self.device)
        self._schema = Schema.fit(X)
        table = self._schema.encode(X, device)
        self._codec = TargetCodec.fit(y, self.unlabeled_marker)
        return Problem(table, self._targets(y, table))

    def _targets(self, y: Any, table: Table) -> Tensor:
        targets = self._codec.encode(y, self.unlabeled_marker)
        if len(targets) != len(table):
            raise InputError(f"X has {len(table)} rows, but y has {len(targets)}.")
        return targets.to(table.device)

    def _transduce(self, problem: Problem) -> np.ndarray:
        scores = self._codec.probabilities(problem.targets)
        rows = problem.unlabeled_rows
        if len(rows):
            predicted = self._decision_scores(self._proba(problem.table, rows))
            known = problem.known[rows].cpu().numpy()
            scores = scores.astype(np.float64)
            scores[rows] = np.where(known, scores[rows], predicted)
        return self._codec.decide(scores)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, or of each label.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (rows, classes) or (rows, labels)
            In the order of ``classes_``, or of ``target_names_`` if multi-label.
        """
        return self._proba(self._table(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, or its labels.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (rows,) or (rows, labels)
            Values from ``classes_``, or 0 and 1 if multi-label.
        """
        scores = self._decision_scores(self.predict_proba(X))
        return self._codec.decide(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows with a known target.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.
        y : array of shape (rows,) or (rows, labels)
            Unknown targets are skipped. A multi-label row is right when all its known cells are.
        sample_weight : array of shape (rows,) or None
            How much each row counts.

        Returns
        -------
        float
            From 0 to 1.
        """
        table = self._table(X)
        truth = self._targets(y, table).cpu()
        known = known_cells(y, self.unlabeled_marker)
        scored = known.any(axis=1)
        if not scored.any():
            raise InputError("No row has a label to score against.")
        predicted = self._codec.decide(self._decision_scores(self._proba(table)))
        hits = (self._codec.encode(predicted, None) * truth).any(-1).numpy()
        if sample_weight is not None and np.shape(sample_weight) != scored.shape:
            raise InputError(f"sample_weight needs one number for each of the {len(table)} rows.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        return float(np.average((hits | ~known).all(axis=1)[scored], weights=weights))

    def _decision_scores(self, proba: np.ndarray) -> np.ndarray:
        """Return what a decision maximizes."""
        return proba

    def _check_nesting(self) -> None:
        """Refuse settings that would change their meaning on another ensemble's encoded rows."""

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return self._schema.encode(X, resolve_device(self.device), type(self).__name__)

    def _match_labeled(self, X: Any) -> np.ndarray:
        """Return for each row the position of the labelled training row that it equals, or -1."""
        return match(fingerprints(self._table(X)), self._labeled_fingerprints, self._labeled_rows)

    def _proba(self, table: Table, rows: np.ndarray | None = None) -> np.ndarray:
        return self._in_chunks(
            lambda predictor, part: self._reported(predictor.log_proba(part)[0].exp()),
            table,
            rows,
        )

    def _reported(self, proba: Tensor) -> np.ndarray:
        """Turn the predictor's ``(rows, labels, classes)`` into what ``predict_proba`` returns."""
        return self._codec.probabilities(proba)

    def _in_chunks(
        self,
        compute: Callable[[Any, Table], np.ndarray],
        table: Table,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Apply ``compute(predictor, part)`` to parts of the table, and join the rows."""
        predictor = self._predictor if table.device == CPU else move(self._predictor, table.device)
        n_rows = len(table) if rows is None else len(rows)
        dense_width = 0 if table.is_sparse else table.layout.n_numeric + sum(table.layout.levels)
        width = max(256, dense_width, self._numbers_per_row())
        results = np.empty(0)
        with torch.no_grad():
            for part in track("Predicting", chunks(n_rows, width, _PREDICT_ELEMENTS)):
                result = compute(predictor, table.take(part if rows is None else rows[part]))
                _refuse_overflow(result, np.r_[part] if rows is None else rows[part])
                if part.start == 0:
                    results = np.empty((n_rows, *result.shape[1:]), dtype=result.dtype)
                results[part] = result
        return results

    def _numbers_per_row(self) -> int:
        return len(self._codec.names) * len(self._codec.classes)

    @property
    def classes_(self) -> np.ndarray:
        """The classes in sorted order; for multi-label targets, the positions of the labels."""
        codec = self._codec
        return np.arange(len(codec.names)) if codec.multilabel else codec.classes

    @property
    def target_names_(self) -> tuple[str, ...]:
        """The name of the target, or of each label."""
        return self._codec.names

    @property
    def columns_(self) -> pd.DataFrame:
        """Each dense column's ``kind``, and a ``note`` on what was done with it."""
        return self._schema.describe()

    @property
    def n_features_in_(self) -> int:
        """The number of columns in ``fit``, used or not."""
        return self._schema.n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns in ``fit``, if they had any."""
        if not self._schema.names:
            raise AttributeError("This estimator was fitted on columns without names.")
        return np.array(self._schema.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_label = True
        return tags


def _refuse_overflow(result: np.ndarray, rows: np.ndarray) -> None:
    if np.isnan(result).any():
        row = rows[np.argwhere(np.isnan(result))[0, 0]]
        raise InputError(
            f"Row {row} (counting from 0) of X cannot be predicted: its numbers overflow in this "
            "model. Look for a value far outside the range of the others."
        )

"""The scikit-learn face that all genens estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.agents.protocol import Agent, Learner, Predictor
from genens.data.containers import as_rows
from genens.data.dates import DateEncoder
from genens.data.devices import CPU, full_precision, move, resolve_device
from genens.data.given import reads_given
from genens.data.groups import fingerprints, match
from genens.data.parts import row_name
from genens.data.problem import Problem, Replicas, resolve_seed
from genens.data.schema import Schema, named_inputs
from genens.data.table import Table, chunks
from genens.data.tasks import Task
from genens.errors import InputError
from genens.evaluation.checks import Finding, as_frame, check_labelled_rows, check_new_rows
from genens.evaluation.profile import Profile, sample_of
from genens.parallel.threads import in_threads
from genens.progress import track

T = TypeVar("T", bound=type)

# Bounds the memory of prediction: rows go in parts of about this many numbers.
_PREDICT_ELEMENTS = 2**22
_TEXT_WIDTH = 2048
_FEWEST_ROWS_A_THREAD = 2000


@dataclass_transform(eq_default=False)
def from_settings(cls: T) -> T:
    """Write an estimator's constructor from its annotated settings, and those of its bases."""
    return dataclass(eq=False, repr=False, match_args=False)(cls)  # type: ignore[return-value]


@from_settings
class Estimator(BaseEstimator, ABC):
    """The base of all estimators, whatever their task: it encodes the input once, and fits."""

    _: KW_ONLY
    random_state: Any = None
    device: str = "cpu"
    unlabeled_marker: Any = -1
    column_kinds: Any = None

    # With scikit-learn's metadata routing, fit gets the groups unasked, as GroupKFold does.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    # A model of version 0.1 has neither. Annotations would make them settings.
    _findings = cast("tuple[Finding, ...]", ())
    _profile = cast("Profile | None", None)
    _kind: ClassVar[str] = "discriminative"
    _saved_as: ClassVar[dict[str, Any]] = {
        "_schema": "_schema",
        "_task": "_codec",
        "_seed": "_seed",
        "_predictor": "_predictor",
        "_labeled_rows": "_labeled_rows",
        "_labeled_fingerprints": "_labeled_fingerprints",
        "_findings": "_findings",
        "_profile": "_profile",
    }

    @abstractmethod
    def _read_task(self, y: Any) -> Task: ...

    @abstractmethod
    def _transduce(self, problem: Problem) -> np.ndarray: ...

    def _fit(self, problem: Problem, seed: int) -> Predictor:
        """Train, set the estimator's own fitted attributes, and return one replica.

        An ``Agent`` inherits this: on its own, it is an ensemble's member with a single replica.
        """
        learner = cast(Agent, self)._learner(problem, Replicas.single(problem.table), seed)
        learner.fit(None)
        self._keep(learner, problem)
        return learner.predictor().select([0])

    def _keep(self, learner: Learner, problem: Problem) -> None:
        """Set the fitted attributes that the predictor does not hold."""
        self.n_iter_ = learner.n_iter

    def _as_member(self, predictor: Any) -> None:
        """Set the fitted attributes that follow from a predictor which an ensemble trained."""

    def _can_mask(self, table: Table) -> bool:
        """Whether the learner honours ``Replicas.columns``; if not, replicas train one by one."""
        return False

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Learn from labelled and unlabelled rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            All rows, labelled or not. Dense columns may be mixed, and have missing cells.
        y : array of shape (rows,) or (rows, labels)
            ``None``, NaN and ``unlabeled_marker`` mean unknown.
        groups : array of shape (rows,) or None
            Each row's group. It matters to whatever holds rows out: an ensemble inside this one,
            or ``unlabeled_weight="auto"``.

        Returns
        -------
        self
        """
        return self._read_and_fit(X, y, groups=groups)

    # Some agents need gradients, whatever mode the caller is in.
    @torch.inference_mode(False)
    @torch.enable_grad()
    @full_precision()
    def _read_and_fit(self, X: Any, y: Any, **sampling: Any) -> Self:
        earlier = dict(vars(self))
        try:
            problem = self._read(X, y, sampling)
            self._seed = resolve_seed(self.random_state)
            self._predictor = self._fit(problem, self._seed)
            self._check_input(as_rows(X), problem)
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

    def _read(self, X: Any, y: Any, sampling: dict[str, Any]) -> Problem:
        device = resolve_device(self.device)
        self._schema, table = self._encode(Schema.fit(X, kinds_given(self)), X, device)
        if reads_given(self):
            self._schema, table = self._schema.with_given(table, X)
        self._task = self._read_task(y)
        return Problem.read(table, self._task, y, self.unlabeled_marker, **sampling)

    def _encode(self, schema: Schema, X: Any, device: torch.device) -> tuple[Schema, Table]:
        """Return the schema of the columns that this estimator reads, and its table."""
        schema = schema.using(named_inputs(kinds_given(self), schema.layout))
        return schema.flattened(schema.encode(X, device))

    def _check_input(self, X: Any, problem: Problem) -> None:
        """After training, check the labelled rows, and keep what checking new rows needs."""
        found = check_labelled_rows(X, self._schema, problem, self._true_shares())
        self._findings, self._profile = tuple(found), Profile.of(X, self._schema, problem)

    def _true_shares(self) -> np.ndarray | None:
        """Return the shares of the classes, if the labels were not drawn in them."""
        return None

    def check(self, X: Any) -> pd.DataFrame:
        """Compare new rows with the training table.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.

        Returns
        -------
        DataFrame
            The ``check``, ``column`` and ``message`` for each column that has changed. The checks
            are "units", "unseen categories", "emptied" and "drift".
        """
        check_is_fitted(self)
        if self._profile is None:
            raise InputError(
                "This model was saved by an older version, which kept no profile of the training "
                "table. It still predicts, but must be refitted to check new rows."
            )
        return as_frame(check_new_rows(X, self._schema, self._profile))

    @property
    def checks_(self) -> pd.DataFrame:
        """The ``check``, ``column`` and ``message`` of each problem with the labelled rows.

        The checks are "leak", "groups" and "unrepresentative". A model of version 0.1 has no rows.
        """
        check_is_fitted(self)
        return as_frame(self._findings)

    def _check_nesting(self) -> None:
        """Refuse settings that would change their meaning on another ensemble's encoded rows."""

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return self._schema.encode(X, resolve_device(self.device), type(self).__name__)

    def _in_chunks(
        self,
        compute: Callable[[Any, Table], np.ndarray],
        table: Table,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Apply ``compute(predictor, part)`` to parts of the table, and join the rows."""
        predictor = self._predictor if table.device == CPU else move(self._predictor, table.device)
        n_rows = len(table) if rows is None else len(rows)
        dense_width = 0 if table.is_sparse else table.layout.width
        width = max(
            _TEXT_WIDTH if "texts" in table.blocks else 256, dense_width, self._numbers_per_row()
        )
        n_threads = torch.get_num_threads() if self._predicts_in_threads(table) else 1
        size = max(_FEWEST_ROWS_A_THREAD, -(-n_rows // n_threads))
        parts = chunks(n_rows, width, min(_PREDICT_ELEMENTS, size * width))

        def work(part: slice) -> np.ndarray:
            with torch.no_grad(), full_precision():
                return compute(predictor, table.take(part if rows is None else rows[part]))

        results = np.empty(0)
        with in_threads(work, parts, n_threads) as computed:
            for part in track("Predicting", parts):
                result = next(computed)
                _refuse_overflow(result, np.r_[part] if rows is None else rows[part])
                if part.start == 0:
                    results = np.empty((n_rows, *result.shape[1:]), dtype=result.dtype)
                results[part] = result
        return results

    def _predicts_in_threads(self, table: Table) -> bool:
        """Whether parts of the rows may be predicted at once. A user's code may not allow it."""
        return False

    def _decide(self, proba: np.ndarray) -> np.ndarray:
        return self._task.decide(self._decision_scores(proba))

    def _decision_scores(self, proba: np.ndarray) -> np.ndarray:
        """Return what a decision maximizes."""
        return proba

    def _proba(self, table: Table, rows: np.ndarray | None = None) -> np.ndarray:
        def compute(predictor: Predictor, part: Table) -> np.ndarray:
            return self._reported(self._task.from_log(predictor.log_proba(part)[0]))

        return self._in_chunks(compute, table, rows)

    def _reported(self, proba: Tensor) -> np.ndarray:
        """Turn the predictor's ``(rows, labels, classes)`` into the task's columns."""
        return self._task.probabilities(proba)

    def _numbers_per_row(self) -> int:
        return len(self._task.names) * len(self._task.classes)

    @property
    def target_names_(self) -> tuple[str, ...]:
        """The name of the target, or of each label."""
        return self._task.names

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

    @feature_names_in_.setter
    def feature_names_in_(self, names: None) -> None:
        # SHAP clears the names so as to pass arrays, which are matched by position anyway.
        if names is not None:
            raise AttributeError("The names of the columns are those of fit.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def can_check(model: Estimator) -> bool:
    """Return whether the model has the profile that ``check`` needs."""
    return model._profile is not None


def rows_to_check(model: Estimator, n_rows: int) -> np.ndarray:
    """Return the rows that ``check`` would look at among so many."""
    return sample_of(n_rows, model._schema)


def dates_without_order(model: Estimator) -> list[str]:
    """Return the columns of dates whose order of day and month the fit did not settle."""
    encoders = {column.name: column.encoder for column in model._schema.columns}
    dates = {name: own for name, own in encoders.items() if isinstance(own, DateEncoder)}
    return [name for name, own in dates.items() if own.origin is not None and own.order is None]


def categories_of(model: Estimator) -> dict[str, tuple[str, ...]]:
    return {column.name: column.categories for column in model._schema.columns}


def kinds_given(estimator: Any) -> list[Any]:
    """Return the ``column_kinds`` of an estimator and of the genens estimators inside it."""
    parameters = estimator.get_params().items()
    return [value for name, value in parameters if name.rpartition("__")[2] == "column_kinds"]


def reading_of(estimator: Any) -> dict[str, Any]:
    """Return what a file's reader must know of a model: its ``kinds``, and if it is ``typed``."""
    given = [kinds for kinds in kinds_given(estimator) if isinstance(kinds, dict)]
    return {
        "kinds": {key: kind for kinds in given for key, kind in kinds.items()},
        "typed": not hasattr(estimator, "_schema") or estimator._schema.typed,
    }


def match_labeled(model: Estimator, X: Any) -> np.ndarray:
    """Return for each row the position of the labelled training row that it equals, or -1."""
    return match(fingerprints(model._table(X)), model._labeled_fingerprints, model._labeled_rows)


def scored_weights(scored: np.ndarray, sample_weight: Any) -> np.ndarray | None:
    """Return the weights of the rows that ``score`` can use, which the mask ``scored`` marks."""
    if not scored.any():
        raise InputError("No row has a label to score against.")
    if sample_weight is not None and np.shape(sample_weight) != scored.shape:
        raise InputError(f"sample_weight needs one number for each of the {len(scored)} rows.")
    return None if sample_weight is None else np.asarray(sample_weight)[scored]


def _refuse_overflow(result: np.ndarray, rows: np.ndarray) -> None:
    if np.isnan(result).any():
        row = rows[np.argwhere(np.isnan(result))[0, 0]]
        raise InputError(
            f"Row {row_name(row)} of X cannot be predicted: its numbers overflow in this "
            "model. Look for a value far outside the range of the others."
        )

"""The base of all genens estimators: it encodes the input once, fits, and predicts."""

from abc import ABC
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from genens.agents.draws import N_ENSEMBLE_DRAWS, centred, draws_of, split_entropy
from genens.agents.protocol import Learner, Predictor
from genens.data.containers import as_rows
from genens.data.devices import CPU, full_precision, in_threads, move, resolve_device
from genens.data.groups import fingerprints, match
from genens.data.number_task import Number, read_numbers
from genens.data.parts import row_name
from genens.data.problem import Problem, Replicas, resolve_seed
from genens.data.readings import reads_given
from genens.data.schema import Schema, named_inputs, read_kinds
from genens.data.table import Table, chunks
from genens.data.targets import known_cells
from genens.data.tasks import Task, classification_task
from genens.errors import InputError, check_settings
from genens.evaluation import checks
from genens.evaluation.estimate import LEVEL
from genens.evaluation.evaluation import Evaluation
from genens.evaluation.repairs import Repairs, rechecked
from genens.notes import FitNote, Note
from genens.progress import track
from genens.stored import stored

T = TypeVar("T", bound=type)

# Bounds the memory of prediction: rows go in parts of about this many numbers.
_PREDICT_ELEMENTS = 2**22
_TEXT_WIDTH = 2048
_FEWEST_ROWS_A_THREAD = 2000


@dataclass_transform(eq_default=False)
def from_settings(cls: T) -> T:
    """Write an estimator's constructor from its annotated settings, and those of its bases."""
    return dataclass(eq=False, repr=False, match_args=False)(cls)  # type: ignore[return-value]


@dataclass_transform(eq_default=False)
def stored_estimator(cls: T) -> T:
    """Write a public estimator's constructor, and let it be saved under its own name."""
    return stored(cls.__name__)(from_settings(cls))


@from_settings
class Estimator(BaseEstimator, ABC):
    """The base of all estimators. A subclass adds scikit-learn's mixin for its task.

    A fit sets ``schema_``, which encodes rows; ``predictor_``, which predicts the encoded rows; and
    ``evaluation_``, which holds what is known about the fit. An agent implements ``start_learner``,
    and an ensemble ``fit_problem``.
    """

    _: KW_ONLY
    random_state: Any = None
    device: str = "cpu"
    unlabeled_marker: Any = -1
    column_kinds: Any = None

    # With scikit-learn's metadata routing, fit gets the groups unasked, as GroupKFold does.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    # What `fit_table` remembers of the training file. An annotation would make it a setting.
    origin_ = cast(Any, None)
    agent_kind: ClassVar[str] = "discriminative"
    # Whether it can move toward the consensus, and under a negative weight away from it.
    can_agree: ClassVar[bool] = True
    can_disagree: ClassVar[bool] = False
    takes_sparse: ClassVar[bool] = False
    # Whether it judges its agents on folds, and so has an estimate and the answers that follow.
    has_folds: ClassVar[bool] = False

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        """Train, set the estimator's own fitted attributes, and return one replica.

        An agent inherits this: on its own, it is an ensemble's member with a single replica.
        """
        learner = cast(Any, self).start_learner(problem, Replicas.single(problem.table), seed)
        learner.fit(None)
        self.as_member(predictor := learner.predictor().select([0]))
        self.keep_learned(learner, problem)
        return predictor

    def keep_learned(self, learner: Learner, problem: Problem) -> None:
        """Set the fitted attributes that the predictor does not hold."""
        self.n_iter_ = learner.n_iter

    def as_member(self, predictor: Any) -> None:
        """Set the fitted attributes that need only the predictor, which an ensemble may train."""

    def can_mask(self, table: Table) -> bool:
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
        """
        return self.fit_sample(X, y, groups=groups)

    # Some agents need gradients, whatever mode the caller is in.
    @torch.inference_mode(False)
    @torch.enable_grad()
    @full_precision()
    def fit_sample(self, X: Any, y: Any, **sampling: Any) -> Self:
        """Fit, where ``sampling`` holds what ``read_problem`` takes on how labels were drawn."""
        check_settings(self)
        earlier = dict(vars(self))
        try:
            self.__dict__.pop("origin_", None)
            problem = self.read_problem(X, y, **sampling)
            self.evaluation_: Evaluation
            self.predictor_ = self.fit_problem(problem, self.evaluation_.seed)
            outputs = self._unweighted_outputs(problem)
            self.judge(problem, outputs)
            checked = (as_rows(X), self.schema_, problem)
            self.evaluation_ = rechecked(self.evaluation_, *checked).remembering(*checked)
            if problem.table.device != CPU:
                # Fitted state lives on the CPU, so that it pickles and opens anywhere.
                self.__dict__.update(move(vars(self), CPU))
            self.transduction_ = self._transduce(problem, outputs)
            """Each training row's label where it has one, and otherwise the prediction."""
        except BaseException:
            # A failed fit leaves the earlier model whole.
            self.__dict__ = earlier
            raise
        return self

    def read_problem(
        self,
        X: Any,
        y: Any,
        selected: Any = None,
        groups: Any = None,
        time: Any = None,
        at_random: bool = False,
        level: float = LEVEL,
    ) -> Problem:
        """Return the encoded rows with their targets, checked and repaired; set ``schema_``."""
        rows, marker, (full, task, notes) = as_rows(X), self.unlabeled_marker, self.read_task(X, y)
        table = self._first_table(full, X)
        wild = task.wild_labels(y, marker) if isinstance(task, Number) else None

        def problem_of(table: Table, groups: Any) -> Problem:
            read = Problem.read(table, task, y, marker, selected, groups)
            return replace(read, set_aside=None if wild is None else wild["row"].to_numpy())

        problem = problem_of(table, None if groups is False else groups)
        found = checks.check_labelled_rows(rows, self.schema_, problem, None)
        found = [one for one in found if one[0] != checks.GROUPS or groups is not False]
        # An agent that gets the columns as they are would see one that was left out.
        kept = range(full.n_columns) if reads_given(self) else self.named_columns(full)
        if not self.has_folds:
            groups, time = False if groups is None else groups, False
        repairs = Repairs(rows, full, problem, found, kept, groups, time)
        if any(map(checks.is_repaired, repairs.findings)):
            table = table if repairs.schema is full else self._first_table(repairs.schema, X)
            problem = problem_of(table, repairs.groups)
        notes += [finding[2] for finding in repairs.findings if checks.is_repaired(finding)]
        if wild is not None and isinstance(task, Number):
            low, high = cast(np.ndarray, task.labels)[[0, -1]]
            first = wild["given"][0]
            notes.append(FitNote.OUTLYING_LABEL(label=first, low=low, high=high, n=len(wild)))
        seed = resolve_seed(self.random_state)
        self.evaluation_ = Evaluation(
            task, seed, notes=tuple(notes), findings=repairs.findings, wild_labels=wild, level=level
        )
        return replace(problem, time=repairs.time, at_random=at_random)

    def read_task(self, X: Any, y: Any) -> tuple[Schema, Task, list[Note]]:
        """Return what the columns hold, what the target is, and any notes on the two."""
        read = Number.read if is_regressor(self) else classification_task
        return self.fit_schema(X), read(y, self.unlabeled_marker), []

    def fit_schema(self, X: Any, *kinds: Any, **how: Any) -> Schema:
        """Decide what each column holds, by this estimator's settings and any more ``kinds``."""
        encoder = getattr(self, "image_encoder", None)
        return Schema.fit(X, [*kinds_given(self), *kinds], image_encoder=encoder, **how)

    def named_columns(self, schema: Schema) -> set[int]:
        """Return the inputs that the user has asked for by name."""
        return set(read_kinds(kinds_given(self), schema.layout))

    def _first_table(self, schema: Schema, X: Any) -> Table:
        self.schema_, table = self.narrow_schema(schema, X, resolve_device(self.device))
        if reads_given(self):
            self.schema_, table = self.schema_.with_given(table, X)
        return table

    def encode_first(self, schema: Schema, X: Any, device: torch.device) -> tuple[Schema, Table]:
        """Encode the training rows, and learn their usual range where a wild cell would matter."""
        table, is_number = schema.encode(X, device), is_regressor(self)
        if is_number or self.has_folds:
            return schema.knowing_range(table, is_number)
        return schema, table

    def narrow_schema(self, schema: Schema, X: Any, device: torch.device) -> tuple[Schema, Table]:
        """Return the schema of the columns that this estimator reads, and its table."""
        schema = schema.using(named_inputs(kinds_given(self), schema.layout))
        schema, table = self.encode_first(schema, X, device)
        return schema.flattened(table)

    def _unweighted_outputs(self, problem: Problem) -> np.ndarray:
        if not len(rows := problem.unlabeled_rows):
            return np.empty((0, len(problem.task.columns)))
        return self.evaluation_.weights.unweighted(self.predict_encoded(problem.table, rows))

    def judge(self, problem: Problem, outputs: np.ndarray) -> None:
        """Complete ``evaluation_``, given the outputs on the unlabelled rows before reweighting."""

    def _transduce(self, problem: Problem, outputs: np.ndarray) -> np.ndarray:
        task, rows, found = problem.task, problem.unlabeled_rows, self.evaluation_
        if isinstance(task, Number):
            numbers = task.truth(problem.targets, problem.known)[:, 0]
            numbers[rows] = task.decide(outputs)
            if found.wild_labels is not None:
                numbers[found.wild_labels["row"]] = found.wild_labels["given"]
            return numbers
        scores = task.probabilities(problem.targets).astype(np.float64)
        predicted = found.weights.decision_scores(found.weights.reweight(outputs))
        scores[rows] = np.where(problem.known[rows].cpu().numpy(), scores[rows], predicted)
        return task.decide(scores)

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities ``(rows, classes)``, in the order of ``classes_``.

        For a multi-label target they are ``(rows, labels)``, in the order of ``target_names_``.
        """
        return self.predict_encoded(self.encode(X))

    @available_if(is_classifier)
    def predict_proba_draws(self, X: Any) -> np.ndarray:
        """Return ``(draws, rows, classes or labels)``, whose mean is ``predict_proba(X)``.

        An agent needs a posterior, and ``Bagging`` gives its bags. An ensemble shares 100 draws
        among its agents by trust: from their posteriors, or else their bags, folds or one vote.
        """
        return self._from_draws(
            lambda draws: self.task_.to_columns(draws).swapaxes(0, 1), self.encode(X)
        ).swapaxes(0, 1)

    @available_if(is_classifier)
    def uncertainty(self, X: Any) -> pd.DataFrame:
        """Return each row's ``total`` entropy in nats, and its two parts.

        ``aleatoric`` is the mean entropy of ``predict_proba_draws``: the classes overlap. The rest
        is ``epistemic``: the draws differ, so more labels would help.
        """
        parts = self._from_draws(split_entropy, self.encode(X))
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(parts, index, ["total", "aleatoric", "epistemic"])

    def _from_draws(self, summary: Callable[..., torch.Tensor], table: Table) -> np.ndarray:
        def compute(predictor: Predictor, part: Table) -> np.ndarray:
            if len(draws := draws_of(predictor, part)) == 1:
                raise InputError(
                    f"This {type(self).__name__} is one fitted model, so it has no draws. Put it "
                    "in Bagging, or give a generative agent a posterior: inference='nuts', "
                    "SVI(guide='mean-field'), or for a VariationalAgent autoguide='mean-field'."
                )
            mean = self.evaluation_.reported(predictor.predict_raw(part)[0].exp())
            return summary(centred(draws, self.task_.from_columns(part.tensor(mean)))).cpu().numpy()

        return self.in_chunks(compute, table, None, N_ENSEMBLE_DRAWS * len(self.task_.columns))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, as in ``classes_``; its labels, as 0 and 1; or its number."""
        outputs = self.predict_encoded(self.encode(X))
        return self.evaluation_.decide(outputs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows with a known target; for a number, R².

        R², the share of the variance that is explained, is 1 at best and 0 for the mean.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.
        y : array of shape (rows,) or (rows, labels)
            Unknown targets are skipped. A multi-label row is right when all its known cells are.
        sample_weight : array of shape (rows,) or None
            How much each row counts.
        """
        table, task, marker = self.encode(X), self.task_, self.unlabeled_marker
        problem = Problem.read(table, task, y, marker)
        numbers = read_numbers(y, marker) if isinstance(task, Number) else None
        # A class that the model never saw is known all the same, and counts as a miss.
        known = known_cells(y, marker) if numbers is None else ~np.isnan(numbers)[:, None]
        if not (scored := known.any(axis=1)).any():
            raise InputError("No row has a label to score against.")
        if sample_weight is not None and np.shape(sample_weight) != scored.shape:
            raise InputError(f"sample_weight needs one number for each of the {len(table)} rows.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        predicted = self.evaluation_.decide(self.predict_encoded(table))
        if numbers is not None:
            return float(r2_score(numbers[scored], predicted[scored], sample_weight=weights))
        hits = (task.encode(predicted, None)[0] * problem.targets.cpu()).any(-1).numpy()
        return float(np.average((hits | ~known).all(axis=1)[scored], weights=weights))

    def check(self, X: Any) -> pd.DataFrame:
        """Compare new rows with the training table, and list each column that has changed.

        The result has the ``check``, the ``column`` and a ``message``. The checks are "units",
        "unseen categories", "emptied" and "drift".
        """
        check_is_fitted(self)
        if (profile := self.evaluation_.profile) is None:
            raise InputError(
                "This model holds no profile of its training table, as those of older versions do "
                "not. It still predicts, but must be refitted to check new rows."
            )
        findings = checks.check_new_rows(X, self.schema_, profile)
        return checks.as_frame(findings).drop(columns="repaired")

    @property
    def checks_(self) -> pd.DataFrame:
        """Each problem with the labelled rows, and whether the fit has ``repaired`` it.

        The other columns are ``check``, ``column`` and ``message``.
        The checks are "leak", "groups", "time" and "unrepresentative".
        """
        check_is_fitted(self)
        return checks.as_frame(self.evaluation_.findings)

    def check_nesting(self) -> None:
        """Refuse settings that would change their meaning on another ensemble's encoded rows."""

    def encode(self, X: Any) -> Table:
        """Return new rows as the table that ``predictor_`` reads."""
        check_is_fitted(self)
        return self.schema_.encode(X, resolve_device(self.device), type(self).__name__)

    def in_chunks(
        self,
        compute: Callable[[Any, Table], np.ndarray],
        table: Table,
        rows: np.ndarray | None = None,
        least_width: int = 0,
    ) -> np.ndarray:
        """Apply ``compute(predictor, part)`` to parts of the table, and join the rows."""
        predictor = self.predictor_ if table.device == CPU else move(self.predictor_, table.device)
        n_rows = len(table) if rows is None else len(rows)
        dense_width = 0 if table.is_sparse else table.layout.width
        least_width = max(least_width, _TEXT_WIDTH if "texts" in table.blocks else 256)
        width = max(least_width, dense_width, self.numbers_per_row())
        n_threads = torch.get_num_threads() if self.predicts_in_threads(table) else 1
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

    def predicts_in_threads(self, table: Table) -> bool:
        """Whether parts of the rows may be predicted at once. A user's code may not allow it."""
        return False

    def predict_encoded(self, table: Table, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the probabilities; for a number, each prediction and its standard deviation."""

        def compute(predictor: Predictor, part: Table) -> np.ndarray:
            return self.evaluation_.reported(self.task_.from_raw(predictor.predict_raw(part)[0]))

        return self.in_chunks(compute, table, rows)

    @property
    def task_(self) -> Task:
        return self.evaluation_.task

    @property
    def classes_(self) -> np.ndarray:
        """The classes in sorted order; for multi-label targets, the positions of the labels."""
        if is_regressor(self):
            raise AttributeError("A regressor has no classes.")
        return self.task_.classes_

    def numbers_per_row(self) -> int:
        """How many numbers predicting one row holds at once, which sets the size of a part."""
        return len(self.task_.names) * len(self.task_.classes)

    @property
    def target_names_(self) -> tuple[str, ...]:
        """The name of the target, or of each label."""
        return self.task_.names

    @property
    def columns_(self) -> pd.DataFrame:
        """Each dense column's ``kind``, and a ``note`` on what was done with it."""
        return self.schema_.describe()

    @property
    def n_features_in_(self) -> int:
        """The number of columns in ``fit``, used or not."""
        return self.schema_.n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns in ``fit``, if they had any."""
        if not self.schema_.names:
            raise AttributeError("This estimator was fitted on columns without names.")
        return np.array(self.schema_.names, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: None) -> None:
        # SHAP clears the names so as to pass arrays, which are matched by position anyway.
        if names is not None:
            raise AttributeError("The names of the columns are those of fit.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, self.takes_sparse
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = True
        return tags


def kinds_given(estimator: Any) -> list[Any]:
    """Return the ``column_kinds`` of an estimator and of the genens estimators inside it."""
    parameters = estimator.get_params().items()
    return [value for name, value in parameters if name.rpartition("__")[2] == "column_kinds"]


def match_labeled(model: Estimator, X: Any) -> np.ndarray:
    """Return for each row the position of the labelled training row that it equals, or -1."""
    prints, found = fingerprints(model.encode(X)), cast(Any, model.evaluation_)
    return match(prints, found.labeled_fingerprints, found.labeled_rows)


def _refuse_overflow(result: np.ndarray, rows: np.ndarray) -> None:
    if np.isnan(result).any():
        row = rows[np.argwhere(np.isnan(result))[0, 0]]
        raise InputError(
            f"Row {row_name(row)} of X cannot be predicted: its numbers overflow in this "
            "model. Look for a value far outside the range of the others."
        )

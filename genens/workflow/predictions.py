"""The table of predictions that fit and predict write."""

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from genens.data.number_task import Number
from genens.data.tasks import Task
from genens.ensembles.ensemble import Ensemble
from genens.ensembles.votes import proba_and_disagreement
from genens.errors import InputError
from genens.evaluation.acceptance import Acceptance, check_share
from genens.evaluation.conformal import intervals
from genens.evaluation.evaluation import Evaluation
from genens.files.parsed import ParsedFile
from genens.files.target import class_key
from genens.storage.spreadsheets import DECIMALS, as_csv
from genens.workflow.options import FitOptions, PredictOptions

# The kinds of column that name a row, and are copied beside its prediction.
_NAMING = ("identifier", "image")


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """A row for each input row."""

    # The identifiers, the row's number, the answer and all that qualifies it.
    front: pd.DataFrame
    # The probabilities behind it, if it is no number.
    figures: pd.DataFrame
    # What the model gave, in the columns of its task.
    proba: np.ndarray
    # The rows that are "unexplored" and "accepted", where the table has those columns.
    marks: dict[str, np.ndarray]
    identifiers: tuple[str, ...]
    # Any other columns of the input.
    kept: pd.DataFrame | None = None

    def keeping(self, file: ParsedFile) -> "PredictionTable":
        """Return the table with the file's columns at its right, but no identifier twice."""
        cells = file.written(range(len(file.table.names)))
        taken, kept = {*self.front, *self.figures}, {}
        for name in cells.columns.difference(list(self.identifiers), sort=False):
            taken.add(free := _free(name, "input", taken))
            kept[free] = cells[name].array
        return replace(self, kept=pd.DataFrame(kept) if kept else None)

    def as_csv(self, header: bool = True) -> bytes:
        return as_csv(self.front, self.figures, self.kept, header)

    def as_frame(self) -> pd.DataFrame:
        figures = self.figures.astype(float).round(DECIMALS)
        return pd.concat([self.front.infer_objects(), figures, self.kept], axis=1)

    def as_typed(self, truths: bool) -> pd.DataFrame:
        """Return the frame whose labels have the target's type. One that cannot is left empty.

        With ``truths``, the classes are True and False, which the readers give as text.
        """
        frame, label = self.as_frame(), _free("label", "table", self.identifiers)
        kind = "b" if truths else frame["prediction"].dtype.kind
        for name in ("prediction", label):
            cells = self.front[name].astype(object)
            if kind == "b":
                cells = cells.map(str).map({"True": True, "False": False}).astype("boolean")
            elif kind in "iu":
                whole = [one if isinstance(one, int | np.integer) else None for one in cells]
                cells = pd.array(whole, "Int64")
            elif kind == "f":
                cells = pd.to_numeric(cells, errors="coerce").astype(float)
            frame[name] = cells
        return frame


def predict_rows(
    model: Any,
    X: Any,
    y: pd.Series | pd.DataFrame | None = None,
    numbers: np.ndarray | None = None,
    options: FitOptions | PredictOptions = PredictOptions(),
    in_doubt: bool = False,
) -> PredictionTable:
    """Predict every row. ``y`` holds the labels that were given, and is missing elsewhere.

    ``numbers`` are those of the rows in their file, where it has gaps. With ``accept``, a column
    marks the accepted rows: none, if a check has put them ``in_doubt``. Without ``X``, the table
    has its columns but no rows.
    """
    evaluation = (last := last_step(model)).evaluation_
    evaluation = replace(evaluation, level=options.level or evaluation.level)
    table, disagreement = None if X is None else last.encode(last_input(model, X)), None
    if table is None:
        proba = np.empty((0, 2 if is_regressor(last) else len(evaluation.task.columns)))
        disagreement = proba[:, 0] if isinstance(model, Ensemble) else None
    elif isinstance(model, Ensemble):
        proba, disagreement = proba_and_disagreement(model, table)
    else:
        proba = last.predict_encoded(table)
    given = pd.DataFrame(y, index=range(len(proba)) if y is None else None)
    if isinstance(task := evaluation.task, Number):
        answers, figures = _number(evaluation, proba, given), pd.DataFrame(index=range(len(proba)))
        spread = {} if disagreement is None else {"disagreement": rounded(task, disagreement)}
    else:
        answers, spread = _classes(evaluation, proba, given), {}
        figures = pd.DataFrame(proba, columns=[f"p_{name}" for name in task.columns], copy=False)
        if disagreement is not None:
            figures["disagreement"] = disagreement

    identifiers: dict[str, Any] = {}
    for name, kind in _kinds(model).items():
        if kind in _NAMING and (X is None or name in X):
            taken = {*answers, *figures, *spread, *identifiers} - {"confidence", "label"}
            cells = np.array([], object) if X is None else X[name].array
            identifiers[_free(name, "input", taken)] = cells
    marks = {}
    if last.has_folds:
        marks["unexplored"] = np.zeros(0, bool) if table is None else evaluation.unexplored(table)
    if options.accept is not None:
        is_sure = Acceptance(evaluation).accepted(proba, options.accept)
        marks["accepted"] = is_sure & ~marks["unexplored"] & (not in_doubt)
    is_given = given.notna().all(axis=1).to_numpy() & (y is not None)
    result = {
        "row": np.arange(1, len(proba) + 1) if numbers is None else numbers,
        **answers,
        "source": np.where(is_given, "given", "predicted"),
        **marks,
        **spread,
    }
    if "image" in _kinds(last).values():
        lacks = np.zeros(0, bool) if table is None else last.schema_.without_image(table)
        result["note"] = np.where(lacks, "no readable image", "")
    own = {_free(name, "table", identifiers): cells for name, cells in result.items()}
    front = pd.DataFrame(identifiers | own)
    return PredictionTable(front, figures, proba, marks, tuple(identifiers))


def _classes(evaluation: Evaluation, proba: np.ndarray, given: pd.DataFrame) -> dict[str, Any]:
    # predict would run the model over every row again.
    task, decided = evaluation.task, evaluation.decide(proba)
    predicted = np.asarray(task.spell(decided), dtype=object if task.multilabel else None)
    labels = np.array(predicted, dtype=object)
    if (rows := given.notna().any(axis=1).to_numpy()).any():
        labels[rows] = task.spell(_completed(task, given[rows], decided[rows]))
    confidence = task.confidence(proba, decided).astype(float).round(DECIMALS)
    return {"prediction": predicted, "confidence": confidence, "label": labels}


def _number(evaluation: Evaluation, proba: np.ndarray, given: pd.DataFrame) -> dict[str, Any]:
    task = cast(Number, evaluation.task)
    low, high = rounded(task, intervals(evaluation, proba, evaluation.level)).T
    predicted = rounded(task, evaluation.decide(proba))
    known = given.iloc[:, 0].to_numpy(float) if given.shape[1] else np.nan * predicted
    labels = np.where(np.isnan(known), predicted, known)
    return {"prediction": predicted, "low": low, "high": high, "label": labels}


def rounded(task: Number, amounts: Any) -> Any:
    """Keep seven digits of the labels' spread, whatever their units."""
    return np.round(amounts.astype(float), DECIMALS - math.floor(math.log10(task.scale))) + 0.0


def _completed(task: Task, given: pd.DataFrame, decided: np.ndarray) -> np.ndarray:
    """Return the given labels, spelt as the model's classes, with ``decided`` in their gaps."""
    position, distinct = pd.factorize(given.to_numpy(object).ravel())
    exact = {str(one): one for one in task.classes}
    loose = {class_key(word): one for word, one in exact.items()}
    spelt = [exact.get(str(one), loose.get(class_key(str(one)), one)) for one in distinct]
    position = position.reshape(decided.shape)
    return np.where(position < 0, decided, np.array([*spelt, None], dtype=object)[position])


def _free(name: str, prefix: str, taken: Container[str]) -> str:
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def last_step(model: Any) -> Any:
    """Return the estimator that knows the target: in a Pipeline, only the last does."""
    return model[-1] if hasattr(model, "steps") else model


def last_input(model: Any, X: Any) -> Any:
    """Return the rows as the last step of a Pipeline gets them."""
    return model[:-1].transform(X) if len(getattr(model, "steps", ())) > 1 else X


def _kinds(model: Any) -> dict[str, str]:
    # A Pipeline has no columns_.
    return dict(model.columns_["kind"]) if hasattr(model, "columns_") else {}


def with_identifiers(model: Any, X: Any, file: ParsedFile) -> Any:
    """Return ``X`` with the model's identifiers as ``file`` writes them, under their own names."""
    kinds = _kinds(model)
    for name in (name for name, kind in kinds.items() if kind in _NAMING):
        if found := [at for at in file.named([name]) if file.table.names[at] in X]:
            own = file.table.names[found[0]]
            if own == name or own not in kinds:
                X = X.rename(columns={own: name})
                X[name] = file.written(found[:1])[own].str.strip().to_numpy()
    return X


def check_accept(model: Any, accuracy: float | None) -> None:
    if accuracy is None:
        return
    check_share("--accept", accuracy)
    if is_regressor(model := last_step(model)):
        raise InputError(
            "--accept marks classes that are likely right, but the target is a number. Leave it "
            "out: the columns low and high say how sure each prediction is."
        )
    if not getattr(model, "has_folds", False):
        raise InputError(
            f"--accept needs a model that tests itself on out-of-fold predictions, and "
            f"{type(model).__name__} does not. Fit the default recipe, or list this model under "
            '[[agents]] in a recipe with type = "AgreementEnsemble".'
        )

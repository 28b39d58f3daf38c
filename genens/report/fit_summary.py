"""What a fit found, and what can be acted on, as the plain values of summary.json."""

import math
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from genens.data.number_task import Number
from genens.data.tasks import Task
from genens.datasets import Dataset
from genens.ensembles.importance import PREDICTIONS, column_importance
from genens.evaluation.acceptance import Acceptance
from genens.evaluation.conformal import Residuals, why_no_intervals
from genens.evaluation.evaluation import Evaluation
from genens.evaluation.scorers import scorer_type
from genens.evaluation.shares import balanced_option, class_shares
from genens.evaluation.suspects import suspect_labels
from genens.notes import FitNote, Note
from genens.storage.versions import genens_version

Summary = dict[str, Any]

FORMAT_VERSION = 1
_SUSPECTS_SHOWN = 10
# Column importance gets a budget of predictions, and of texts to encode, that grows with the table.
_PREDICTIONS_PER_ROW = 0.1
_TEXTS_PER_ROW = 0.04
_FEWEST_PREDICTIONS = 1200


def summarise(model: Any, dataset: Dataset, files: list[str], n_selected: int = 0) -> Summary:
    evaluation, y = model.evaluation_, cast(pd.Series, dataset.y)
    task, estimate, effect = evaluation.task, evaluation.estimate, evaluation.unlabeled_effect
    labeled = int(pd.DataFrame(y).notna().any(axis=1).sum())
    is_number, weights, checks = isinstance(task, Number), evaluation.weights, model.checks_
    shares = None if weights.prior is None else _by_class(task, weights.prior)
    sampling = None if weights.picked is None else {"picked": weights.picked, "shares": shares}
    summary: Summary = {
        "format_version": FORMAT_VERSION,
        "genens_version": genens_version(),
        "target": task.names if task.names[1:] else task.names[0],
        "task": "regression" if is_number else "classification",
        "multilabel": task.multilabel,
        "model": type(model).__name__,
        "seed": model.random_state,
        "rows": len(y),
        "labeled": labeled,
        "unlabeled": len(y) - labeled,
        "selected": n_selected,
        "class_prior": shares if weights.is_given else None,
        "label_sampling": sampling,
        "decision": None if is_number else getattr(model, "decision", "argmax"),
        "level": evaluation.level,
        "estimate": _fields(estimate, "metric value low high baseline n_rows"),
        "unlabeled_effect": _fields(effect, "verdict supervised difference low high"),
        "checks": checks[~checks.repaired].drop(columns="repaired").to_dict("records"),
        "repairs": checks[checks.repaired].drop(columns="repaired").to_dict("records"),
        "balanced_decision": balanced_option(evaluation) if hasattr(model, "decision") else None,
        "classes": [] if is_number else _classes(evaluation, y),
        "numbers": _numbers(evaluation, y) if is_number else None,
        "agents": _records(model.leaderboard()) if hasattr(model, "leaderboard") else [],
        "sources": [] if evaluation.sources is None else _records(evaluation.sources, "source"),
        "n_columns": model.n_features_in_,
        "columns": [_fields(column, "name kind note") for column in model.schema_.columns],
        "model_notes": _notes(model, evaluation),
        "reader_notes": list(dict.fromkeys(dataset.notes)),
        "files": files,
    }
    notes = [*summary["model_notes"], *summary["reader_notes"]]
    return _plain(summary | {"note_codes": [one.code for one in notes if isinstance(one, Note)]})


def _notes(model: Any, evaluation: Evaluation) -> list[str]:
    is_number = isinstance(evaluation.task, Number)
    why = is_number and why_no_intervals(evaluation, evaluation.level)
    ensemble = "AgreementRegressor" if is_number else "AgreementEnsemble"
    alone = FitNote.NOT_VALIDATED(model=type(model).__name__, ensemble=ensemble)
    notes = [alone] if evaluation.leaderboard is None else evaluation.notes
    return [*notes, why] if why else [*notes]


def _by_class(task: Task, values: np.ndarray) -> dict[str, float]:
    return dict(zip(map(str, task.classes), values, strict=True))


def _fields(source: Any, names: str) -> dict[str, Any] | None:
    return None if source is None else {name: getattr(source, name) for name in names.split()}


def _records(frame: pd.DataFrame, index: str = "name") -> list[dict[str, Any]]:
    return frame.reset_index(names=index).to_dict("records")


def _classes(evaluation: Evaluation, y: pd.Series | pd.DataFrame) -> list[dict[str, Any]]:
    """Return each class's or label's number of labelled rows, and its out-of-fold scores."""
    task, estimate = evaluation.task, evaluation.estimate
    counts = (task.truth(*task.encode(y, None)) == 1).sum(0)
    names = list(scorer_type(task).per_class)
    scores = pd.DataFrame(np.nan, task.columns, names) if estimate is None else estimate.per_class
    # A score rests on the labels that were scored, which leaves out the selected ones.
    scores = scores.set_axis(task.columns).assign(
        scored=lambda own: own.get("labels", 0), labels=counts
    )
    return _records(scores[["labels", "scored", *names]])


def _numbers(evaluation: Evaluation, y: pd.Series | pd.DataFrame) -> dict[str, Any]:
    """Return the labels' range, and the errors and intervals of the out-of-fold predictions."""
    given, out_of_fold = pd.DataFrame(y).iloc[:, 0].astype(float), Residuals.of(evaluation)
    found = {"least": given.min(), "median": given.median(), "most": given.max()}
    found |= {"deviation": cast(Number, evaluation.task).scale, "coverage": evaluation.level}
    if out_of_fold is None:
        return found | {"mae": None, "bias": None, "intervals": []}
    groups = _records(out_of_fold.coverage()) if out_of_fold.is_bounded else []
    errors = out_of_fold.errors
    return found | {"mae": np.abs(errors).mean(), "bias": errors.mean(), "intervals": groups}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def numbered_suspects(evaluation: Evaluation, numbers: np.ndarray | None) -> pd.DataFrame:
    """Return the suspect labels, with the ``numbers`` that their rows have in the file."""
    if evaluation.out_of_fold is None:
        return pd.DataFrame(columns=["row", "given", "suggested", "score"])
    suspects = suspect_labels(evaluation)
    return suspects.assign(row=suspects.row + 1 if numbers is None else numbers[suspects.row])


def summarise_answers(
    model: Any,
    dataset: Dataset,
    proba: np.ndarray,
    marks: dict[str, np.ndarray],
    suspects: pd.DataFrame,
    accuracy: float | None,
) -> Summary:
    """Return more keys for the summary. ``proba`` and ``marks`` are those of all rows."""
    evaluation, task, names = model.evaluation_, model.task_, dataset.feature_names
    keys = ("class_shares", "unexplored", "accepted", "suspect_labels", "column_importance")
    found: Summary = dict.fromkeys(keys)
    if not getattr(model, "has_folds", False):
        return found
    given = task.truth(*task.encode(dataset.y, None))
    is_open = np.isnan(given).all(1)
    found["unexplored"] = marks["unexplored"][is_open].sum()
    has_shares = evaluation.estimate is not None or evaluation.weights.ends is not None
    if has_shares and not is_regressor(model):
        found["class_shares"] = _records(class_shares(evaluation, proba, given))
    if accuracy is not None:
        acceptance = Acceptance(evaluation)
        found["accepted"] = {
            "accuracy": accuracy,
            "threshold": acceptance.threshold(accuracy),
            "rows": marks["accepted"][is_open].sum(),
            "lost": None if task.multilabel else _by_class(task, acceptance.lost(accuracy)),
            "note": acceptance.shortfall(accuracy),
        }
    if evaluation.out_of_fold is not None:
        first = suspects.head(_SUSPECTS_SHOWN).to_dict("records")
        found["suspect_labels"] = {"count": len(suspects), "first": first}
    predictions = min(PREDICTIONS, _FEWEST_PREDICTIONS + int(_PREDICTIONS_PER_ROW * len(proba)))
    importance = column_importance(model, dataset.X, predictions, int(_TEXTS_PER_ROW * len(proba)))
    ranked = importance.dropna().sort_values(ascending=False, kind="stable")
    found["column_importance"] = {
        "unmeasured": importance.isna().sum(),
        "columns": [{"name": names[at], "importance": ranked[at]} for at in ranked.index],
    }
    return _plain(found)

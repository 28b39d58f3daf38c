"""What a fit found, as the plain values of summary.json."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genens.storage.versions import genens_version

Summary = dict[str, Any]

FORMAT_VERSION = 1


def summarise(
    model: Any,
    y: pd.Series | pd.DataFrame,
    reader_notes: Sequence[str],
    files: Sequence[str],
    n_selected: int = 0,
) -> Summary:
    multilabel = y.ndim == 2
    labeled = int(pd.DataFrame(y).notna().any(axis=1).sum())
    estimate = getattr(model, "estimate_", None)
    effect = getattr(model, "unlabeled_effect_", None)
    summary = {
        "format_version": FORMAT_VERSION,
        "genens_version": genens_version(),
        "target": model.target_names_ if multilabel else model.target_names_[0],
        "multilabel": multilabel,
        "model": type(model).__name__,
        "seed": model.random_state,
        "rows": len(y),
        "labeled": labeled,
        "unlabeled": len(y) - labeled,
        "selected": n_selected,
        "class_prior": _prior(model),
        "decision": getattr(model, "decision", "argmax"),
        "estimate": _fields(estimate, "metric value low high baseline n_rows"),
        "unlabeled_effect": _fields(effect, "verdict supervised difference low high"),
        "classes": _labels(y, estimate) if multilabel else _classes(model, y, estimate),
        "agents": _records(model.leaderboard()) if hasattr(model, "leaderboard") else [],
        "n_columns": model.n_features_in_,
        "columns": _records(model.columns_),
        "model_notes": _notes(model),
        "reader_notes": reader_notes,
        "files": files,
    }
    return _plain(summary)


def _prior(model: Any) -> dict[str, float] | None:
    if getattr(model, "class_prior", None) is None:
        return None
    return dict(zip(map(str, model.classes_), model._class_weights.prior, strict=True))


def _notes(model: Any) -> list[str]:
    notes = list(getattr(model, "notes_", ()))
    if not hasattr(model, "estimate_"):
        notes.append(
            f"{type(model).__name__} holds no labels back to test itself on, so there is no "
            "estimate and no ranking of agents. To get them, use the default recipe, or list this "
            'model under [[agents]] in a recipe with type = "AgreementEnsemble".'
        )
    return notes


def _fields(source: Any, names: str) -> dict[str, Any] | None:
    return None if source is None else {name: getattr(source, name) for name in names.split()}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.reset_index(names="name").to_dict("records")


def _classes(model: Any, y: pd.Series, estimate: Any) -> list[dict[str, Any]]:
    counts = y.value_counts().to_dict()
    recalls = _per_class(estimate, "recall")
    return [
        {"name": name, "labels": counts[name], "recall": recalls.get(name)}
        for name in model.classes_.tolist()
    ]


def _labels(y: pd.DataFrame, estimate: Any) -> list[dict[str, Any]]:
    recalls, precisions = (_per_class(estimate, name) for name in ("recall", "average_precision"))
    return [
        {
            "name": name,
            "labels": positives,
            "recall": recalls.get(name),
            "average_precision": precisions.get(name),
        }
        for name, positives in y.eq(1).sum().items()
    ]


def _per_class(estimate: Any, column: str) -> dict[Any, float]:
    return {} if estimate is None else estimate.per_class[column].to_dict()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value

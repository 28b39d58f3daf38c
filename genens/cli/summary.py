"""What a fit found, as the plain values of summary.json."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

FORMAT_VERSION = 1


def summarise(
    model: Any, y: pd.Series, reader_notes: Sequence[str], files: Sequence[str]
) -> dict[str, Any]:
    labeled = int(y.notna().sum())
    estimate = getattr(model, "estimate_", None)
    effect = getattr(model, "unlabeled_effect_", None)
    summary = {
        "format_version": FORMAT_VERSION,
        "target": model.target_names_[0],
        "model": type(model).__name__,
        "seed": model.random_state,
        "rows": len(y),
        "labeled": labeled,
        "unlabeled": len(y) - labeled,
        "estimate": _fields(estimate, "metric value low high baseline n_rows"),
        "unlabeled_effect": _fields(effect, "verdict supervised difference low high"),
        "classes": _classes(model, y, estimate),
        "agents": _records(model.leaderboard()) if hasattr(model, "leaderboard") else [],
        "columns": _records(model.columns_),
        "model_notes": _notes(model),
        "reader_notes": reader_notes,
        "files": files,
    }
    return _plain(summary)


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
    recalls = {} if estimate is None else estimate.per_class["recall"].to_dict()
    return [
        {"name": name, "labels": counts[name], "recall": recalls.get(name)}
        for name in model.classes_.tolist()
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value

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
    summary = {
        "format_version": FORMAT_VERSION,
        "target": model.target_names_[0],
        "seed": model.random_state,
        "rows": len(y),
        "labeled": labeled,
        "unlabeled": len(y) - labeled,
        "estimate": _fields(model.estimate_, "metric value low high baseline n_rows"),
        "unlabeled_effect": _fields(
            model.unlabeled_effect_, "verdict supervised difference low high"
        ),
        "classes": _classes(model, y),
        "agents": _records(model.leaderboard()),
        "columns": _records(model.columns_),
        "model_notes": model.notes_,
        "reader_notes": reader_notes,
        "files": files,
    }
    return _plain(summary)


def _fields(source: Any, names: str) -> dict[str, Any] | None:
    return None if source is None else {name: getattr(source, name) for name in names.split()}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.reset_index(names="name").to_dict("records")


def _classes(model: Any, y: pd.Series) -> list[dict[str, Any]]:
    counts = y.value_counts().to_dict()
    recalls = {} if model.estimate_ is None else model.estimate_.per_class["recall"].to_dict()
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

"""The diversity command."""

from pathlib import Path
from typing import Any

import pandas as pd

import genens
from genens.cli.inputs import columns_of, features_for, load_with_code, marker_for, target_names
from genens.cli.terminal import showing_progress, tell
from genens.datasets import read
from genens.datasets.table import listed
from genens.storage.atomic import check_writable


def run_diversity(
    model_file: Path,
    data: Path,
    out: Path,
    marker: str,
    code: list[Path],
    device: str | None,
    options: dict[str, Any],
) -> None:
    check_writable([out], inputs=[model_file, data, *code])
    model = load_with_code(model_file, code, device)
    with showing_progress():
        dataset = features_for(model, data, options)
        notes = list(dataset.notes)
        y = _labels(target_names(model), data, marker_for(model, marker), options, notes)
        genens.analyze(model, dataset.X, y).to_html(out)
    for note in dict.fromkeys(notes):
        tell(f"Note: {note}")
    tell(f"Wrote {out}.")


def _labels(
    targets: list[str], data: Path, marker: str | None, options: dict[str, Any], notes: list[str]
) -> pd.Series | pd.DataFrame | None:
    """Return the file's targets, or else note why the report must do without."""
    table = columns_of(data, options)
    if not targets:
        reason = "The model does not name its target"
    elif absent := [name for name in targets if not table.matches(name)]:
        reason = f"{data} lacks {listed(absent)}"
    else:
        dataset = read(data, targets, unlabeled_marker=marker, **options)
        if dataset.y is not None and dataset.y.notna().any(axis=None):
            notes.extend(dataset.notes)
            return dataset.y
        reason = f"No row of {data} has a label"
    notes.append(f"{reason}, so the measures that need labels are left out.")
    return None

"""The predict command."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from genens.cli.predictions import as_csv, prediction_table
from genens.cli.terminal import showing_progress, tell
from genens.datasets.features import read_features
from genens.errors import InputError
from genens.storage import load_model
from genens.storage.atomic import check_writable, write_files


def run_predict(
    model_file: Path, data: Path, out: Path | None, code: Path | None, options: dict[str, Any]
) -> None:
    if out is not None:
        check_writable([out], inputs=filter(None, (model_file, data, code)))
    model = load_model(model_file, functions=_defined_in(code) if code else ())
    with showing_progress():
        # In a Pipeline, only the last step knows the target.
        last_step = model[-1] if hasattr(model, "steps") else model
        dataset = read_features(data, drop=getattr(last_step, "target_names_", ()), **options)
        content = as_csv(prediction_table(model, dataset.X))
    for note in dataset.notes:
        tell(f"Note: {note}")
    if out is None:
        sys.stdout.buffer.write(content)
    else:
        write_files({out: content})
        tell(f"Wrote {out}.")


def _defined_in(code: Path) -> list[Callable[..., Any]]:
    try:
        names = runpy.run_path(str(code))
    except Exception as error:
        raise InputError(f"Cannot run {code}: {type(error).__name__}: {error}") from error
    return [value for value in names.values() if callable(value) and hasattr(value, "__name__")]

"""The predict command."""

import sys
from pathlib import Path
from typing import Any

from genens.cli.predictions import as_csv, prediction_table
from genens.cli.terminal import showing_progress, tell
from genens.datasets.features import read_features
from genens.recipes.user_files import defined_in
from genens.storage import load_model
from genens.storage.atomic import check_writable, write_files


def run_predict(
    model_file: Path, data: Path, out: Path | None, code: list[Path], options: dict[str, Any]
) -> None:
    if out is not None:
        check_writable([out], inputs=[model_file, data, *code])
    functions = [function for file in code for function in defined_in(file).values()]
    model = load_model(model_file, functions=functions)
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

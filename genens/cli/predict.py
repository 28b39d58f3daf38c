"""The predict command."""

import sys
from pathlib import Path
from typing import Any

from genens.cli.csv_output import as_csv
from genens.cli.predictions import SPARSE_NAMES, last_step, predict_rows
from genens.cli.terminal import showing_progress, tell
from genens.datasets.features import read_features
from genens.errors import InputError
from genens.recipes.user_files import defined_in
from genens.storage import load_model
from genens.storage.atomic import check_writable, write_files


def run_predict(
    model_file: Path,
    data: Path,
    out: Path | None,
    code: list[Path],
    device: str | None,
    options: dict[str, Any],
) -> None:
    if out is not None:
        check_writable([out], inputs=[model_file, data, *code])
    functions = [function for file in code for function in defined_in(file).values()]
    model = load_model(model_file, functions=functions, device=device)
    with showing_progress():
        targets = getattr(last_step(model), "target_names_", ())
        expected = getattr(model, SPARSE_NAMES, None)
        dataset = read_features(data, drop=targets, expected=expected, **options)
        if expected is not None and dataset.feature_names != expected:
            raise InputError(
                f"The model was fitted on a sparse file, so {data} must be an ARFF file, or hold "
                "just the columns of that file, in their order."
            )
        predictions = predict_rows(model, dataset.X)
    content = as_csv(predictions.text, predictions.figures)
    for note in dataset.notes:
        tell(f"Note: {note}")
    if out is None:
        sys.stdout.buffer.write(content)
    else:
        write_files({out: content})
        tell(f"Wrote {out}.")

"""The predict command."""

import sys
from pathlib import Path

from genens.cli.csv_output import as_csv
from genens.cli.inputs import features_for, open_data, open_model
from genens.cli.options import Loading, Reading
from genens.cli.predictions import predict_rows
from genens.cli.terminal import showing_progress, tell
from genens.storage.atomic import check_writable, write_files


def run_predict(
    model_file: Path, data: Path, out: Path | None, loading: Loading, reading: Reading
) -> None:
    if out is not None:
        check_writable([out], inputs=[model_file, data, *loading.code])
    model = open_model(model_file, loading)
    with showing_progress():
        dataset = features_for(model, open_data(data, reading))
        predictions = predict_rows(model, dataset.X)
    content = as_csv(predictions.text, predictions.figures)
    for note in dataset.notes:
        tell(f"Note: {note}")
    if out is None:
        sys.stdout.buffer.write(content)
    else:
        write_files({out: content})
        tell(f"Wrote {out}.")

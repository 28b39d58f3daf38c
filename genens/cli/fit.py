"""The fit command."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from genens.cli.predictions import as_csv, prediction_table
from genens.cli.summary import summarise
from genens.cli.summary_text import describe
from genens.cli.terminal import show, showing_progress
from genens.datasets import Dataset, read
from genens.ensembles.agreement import AgreementEnsemble
from genens.storage.atomic import check_writable, write_files
from genens.storage.models import model_bytes

RESULTS = ("model.genens", "predictions.csv", "summary.json")


def run_fit(
    data: Path, target: str, out: Path, seed: int, marker: str, options: dict[str, Any]
) -> None:
    check_writable([out / name for name in RESULTS], inputs=[data])
    unlabeled_marker = None if marker.casefold() == "none" else marker
    with showing_progress():
        dataset = read(data, target, unlabeled_marker=unlabeled_marker, **options)
    fit_and_report(dataset, out, seed, extra_files={})


def fit_and_report(
    dataset: Dataset, out: Path, seed: int, extra_files: Mapping[str, bytes]
) -> pd.DataFrame:
    """Fit, write the results and ``extra_files`` together, print, and return the predictions."""
    with showing_progress():
        # The reader has already turned every marker into a missing value.
        model = AgreementEnsemble(random_state=seed, unlabeled_marker=None)
        model.fit(dataset.X, dataset.y)
        predictions = prediction_table(model, dataset.X)
    summary = summarise(model, dataset.y, dataset.notes, files=[*RESULTS, *extra_files])
    document = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    results = (model_bytes(model), as_csv(predictions), document.encode())
    files = {**dict(zip(RESULTS, results, strict=True)), **extra_files}
    write_files({out / name: content for name, content in files.items()})
    show(describe(summary, out))
    return predictions

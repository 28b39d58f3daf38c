"""The fit command."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from genens.agents.estimator import Estimator
from genens.cli.predictions import as_csv, prediction_table
from genens.cli.summary import summarise
from genens.cli.summary_text import describe
from genens.cli.terminal import show, showing_progress
from genens.datasets import Dataset, read
from genens.errors import InputError
from genens.recipes.files import locate, recipe
from genens.storage.atomic import check_writable, write_files
from genens.storage.models import model_bytes

RESULTS = ("model.genens", "predictions.csv", "summary.json")
_DEFAULT_MARKER = -1


def run_fit(
    data: Path,
    target: str,
    out: Path,
    source: str,
    seed: int | None,
    marker: str,
    options: dict[str, Any],
) -> None:
    check_writable([out / name for name in RESULTS], inputs=[data, locate(source)])
    model = seeded_model(source, seed)
    if marker == "auto" and model.unlabeled_marker != _DEFAULT_MARKER:
        marker = str(model.unlabeled_marker)
    unlabeled_marker = None if marker.casefold() == "none" else marker
    with showing_progress():
        dataset = read(data, target, unlabeled_marker=unlabeled_marker, **options)
    fit_and_report(model, dataset, out, extra_files={})


def seeded_model(source: str, seed: int | None) -> Estimator:
    """Return a recipe's estimator, seeded by ``seed``, or else by the recipe, or else by 0."""
    model = recipe(source)
    if not isinstance(model, Estimator):
        raise InputError(
            f"{source}: fit needs a genens estimator, and {type(model).__name__} is none. Start "
            'the file with type = "AgreementEnsemble", and put this model under [[agents]].'
        )
    if seed is not None or model.random_state is None:
        model.set_params(random_state=seed or 0)
    return model


def fit_and_report(
    model: Estimator, dataset: Dataset, out: Path, extra_files: Mapping[str, bytes]
) -> pd.DataFrame:
    """Fit, write the results and ``extra_files`` together, print, and return the predictions."""
    with showing_progress():
        # The reader has already turned every marker into a missing value.
        model.set_params(unlabeled_marker=None).fit(dataset.X, dataset.y)
        predictions = prediction_table(model, dataset.X)
    summary = summarise(model, dataset.y, dataset.notes, files=[*RESULTS, *extra_files])
    document = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    results = (model_bytes(model), as_csv(predictions), document.encode())
    files = {**dict(zip(RESULTS, results, strict=True)), **extra_files}
    write_files({out / name: content for name, content in files.items()})
    show(describe(summary, out))
    return predictions

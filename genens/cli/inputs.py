"""The saved models and the tables that several commands read."""

from pathlib import Path
from typing import Any

from genens.cli.options import Loading, Reading
from genens.cli.predictions import SPARSE_NAMES, last_step
from genens.datasets import Dataset
from genens.datasets.features import features_of
from genens.datasets.parsed import ParsedFile
from genens.datasets.table import FileOptions
from genens.errors import InputError
from genens.recipes.user_files import defined_in
from genens.storage import load_model

# The attribute in which a model that the fit command wrote keeps its --unlabeled-marker.
FILE_MARKER = "_file_marker"


def open_model(model_file: Path, loading: Loading) -> Any:
    functions = [function for file in loading.code for function in defined_in(file).values()]
    return load_model(model_file, functions=functions, device=loading.device)


def open_data(data: Path, reading: Reading) -> ParsedFile:
    return ParsedFile.parse(data, FileOptions(**vars(reading)))


def target_names(model: Any) -> list[str]:
    return list(getattr(last_step(model), "target_names_", ()))


def features_for(model: Any, file: ParsedFile) -> Dataset:
    expected = getattr(model, SPARSE_NAMES, None)
    dataset = features_of(file, target_names(model), expected)
    if expected is not None and dataset.feature_names != expected:
        raise InputError(
            f"The model was fitted on a sparse file, so {file.table.path} must be an ARFF file, "
            "or hold just the columns of that file, in their order."
        )
    return dataset


def marker_for(model: Any, option: str) -> str | None:
    """Return the marker that the option names, or else the one that the model was fitted with."""
    return marker_from(getattr(model, FILE_MARKER, option) if option == "auto" else option)


def marker_from(option: str) -> str | None:
    return None if option.casefold() == "none" else option

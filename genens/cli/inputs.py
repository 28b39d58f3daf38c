"""The saved models and the tables that several commands read."""

from pathlib import Path
from typing import Any

from genens.cli.predictions import SPARSE_NAMES, last_step
from genens.datasets import Dataset
from genens.datasets.arff import ArffTable, read_arff
from genens.datasets.features import read_features
from genens.datasets.formats import as_path, is_arff, read_table
from genens.datasets.table import FileOptions, TextTable
from genens.errors import InputError
from genens.recipes.user_files import defined_in
from genens.storage import load_model

# The attribute in which a model that the fit command wrote keeps its --unlabeled-marker.
FILE_MARKER = "_file_marker"


def load_with_code(model_file: Path, code: list[Path], device: str | None) -> Any:
    functions = [function for file in code for function in defined_in(file).values()]
    return load_model(model_file, functions=functions, device=device)


def target_names(model: Any) -> list[str]:
    return list(getattr(last_step(model), "target_names_", ()))


def features_for(model: Any, data: Path, options: dict[str, Any]) -> Dataset:
    expected = getattr(model, SPARSE_NAMES, None)
    dataset = read_features(data, drop=target_names(model), expected=expected, **options)
    if expected is not None and dataset.feature_names != expected:
        raise InputError(
            f"The model was fitted on a sparse file, so {data} must be an ARFF file, or hold "
            "just the columns of that file, in their order."
        )
    return dataset


def columns_of(data: Path, options: dict[str, Any]) -> TextTable | ArffTable:
    arguments = (as_path(data), FileOptions(**options))
    return read_arff(*arguments, []) if is_arff(data) else read_table(*arguments, [])


def marker_for(model: Any, option: str) -> str | None:
    """Return the marker that the option names, or else the one that the model was fitted with."""
    return marker_from(getattr(model, FILE_MARKER, option) if option == "auto" else option)


def marker_from(option: str) -> str | None:
    return None if option.casefold() == "none" else option

"""The saved models and the tables that several commands read."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from genens.agents.estimator import Estimator, categories_of, reading_of
from genens.cli.options import Loading, Reading
from genens.data.cells import MISSING_WORDS
from genens.data.number_task import Number
from genens.datasets import Dataset
from genens.datasets.features import features_of
from genens.errors import InputError
from genens.files.notation import Notation
from genens.files.number_target import CODES
from genens.files.parsed import ParsedFile
from genens.files.paths import as_path
from genens.files.table import FileOptions
from genens.files.target import TaskName, class_key, find_columns
from genens.labelling.predictions import last_step
from genens.storage.models import Origin, read_model

_UNUSED_KINDS = ("empty", "identifier", "ignore")


@dataclass(frozen=True)
class SavedModel:
    """A model, and how to read a table as its training file was read."""

    model: Any
    origin: Origin

    @classmethod
    def open(cls, path: Path, loading: Loading) -> Self:
        model, origin = read_model(as_path(path), _functions(loading.code), loading.device)
        if not isinstance(last := last_step(model), Estimator):
            raise InputError(
                f"{path} holds a {type(last).__name__}, but the commands need a genens estimator. "
                "Open it in Python, with load_model."
            )
        return cls(model, origin)

    @property
    def targets(self) -> list[str]:
        return list(last_step(self.model).target_names_)

    @property
    def task(self) -> TaskName | None:
        """What to read the target for. Fractions are classes only if they were at the fit."""
        if is_regressor(last := last_step(self.model)):
            return "regression"
        has_fractions = any(isinstance(class_key(str(one)), float) for one in last.classes_)
        return "classification" if has_fractions else None

    def features(self, file: ParsedFile) -> Dataset:
        expected = self.origin.sparse_columns
        file = replace(file, **reading_of(last_step(self.model)))
        dataset = features_of(file, self.targets, expected, self.notations(file))
        if expected is not None and dataset.feature_names != expected:
            raise InputError(
                f"The model was fitted on a sparse file, so {file.table.path} must be an ARFF "
                "file, or hold just the columns of that file, in their order."
            )
        return replace(dataset, X=with_identifiers(self.model, dataset.X, file))

    def notations(self, file: ParsedFile) -> dict[str, Notation]:
        """Return a reading for every column of ``file``, so that none depends on its other rows."""
        known = self.origin.notations or {}
        if self.origin.notations == {} and isinstance(self.model, Estimator):
            known = {
                name: Notation(kept=tuple(MISSING_WORDS.intersection(categories)))
                for name, categories in categories_of(self.model).items()
            }
        # A column that the fit read without a unit has none, whatever a later file holds.
        known = {name: replace(own, unit=own.unit or "") for name, own in known.items()}
        covered = {file.table.names[at] for at in file.named(list(known))}
        return {name: Notation() for name in file.table.names if name not in covered} | known

    def open_data(self, data: Path, reading: Reading) -> ParsedFile:
        return replace(ParsedFile.parse(data, self.options(reading)), task=self.task)

    def options(self, reading: Reading) -> FileOptions:
        keep_case = reading.keep_case or self.origin.keep_case
        return FileOptions(**vars(replace(reading, keep_case=keep_case)))

    def labels(self, file: ParsedFile, marker: str | None) -> pd.Series | pd.DataFrame:
        """Return the file's targets, read as those of the fit were."""
        return file.targets(find_columns(file.table, self.targets), marker, self.origin.notations)

    def given_labels(self, file: ParsedFile) -> pd.Series | pd.DataFrame | None:
        """Return the labels that the file holds. No fault in them stands in a prediction's way."""
        if not file.named(self.targets):
            return None
        file_without_notes, marker = replace(file, notes=[]), self.marker("auto")
        try:
            if self.task != "regression" or marker != "auto":
                return self.labels(file_without_notes, marker)
            # The fit decides what -1 means, as a part of a long file cannot.
            numbers = self.labels(file_without_notes, None)
            return numbers if self._has_negative_labels() else numbers.mask(numbers.isin(CODES))
        except InputError as error:
            file.notes.append(f"No row counts as given, since the labels cannot be read. {error}")
            return None

    def _has_negative_labels(self) -> bool:
        """Of a model that held no labels out, only their median is known."""
        found = last_step(self.model).evaluation_
        labels = found.out_of_fold.truth if found.out_of_fold else cast(Number, found.task).centre
        return bool(np.min(labels) < 0)

    def groups(self, file: ParsedFile) -> np.ndarray | None:
        """Return each row's group, if the model was fitted with groups."""
        if (name := self.origin.group) is None:
            return None
        if not (found := file.named([name])):
            file.notes.append(f"{file.table.path} lacks the group {name!r}, so rows count singly.")
            return None
        # The features have been read, with their notes.
        column = replace(file, notes=[], **reading_of(last_step(self.model))).features(found[:1])
        return column.to_numpy(object) if isinstance(column, pd.DataFrame) else column.toarray()

    def marker(self, option: str) -> str | None:
        """Return the marker that the option names, or else the one of the fit."""
        return marker_from(self.origin.unlabeled_marker if option == "auto" else option)


def _functions(code: tuple[Path, ...]) -> list[Any]:
    if not code:
        return []
    from genens.recipes.files import defined_in  # Recipes import every estimator.

    return [each for file in code for each in defined_in(as_path(file)).values()]


def open_data(data: Path, reading: Reading) -> ParsedFile:
    return ParsedFile.parse(data, FileOptions(**vars(reading)))


def kept_columns(file: ParsedFile, keep: bool) -> pd.DataFrame | None:
    """Return what --keep-columns adds to the predictions."""
    return file.written(range(len(file.table.names))) if keep else None


def with_identifiers(model: Any, X: Any, file: ParsedFile) -> Any:
    """Return ``X`` with the model's identifiers as ``file`` writes them, under their own names."""
    kinds = _kinds(model)
    for name in (name for name, kind in kinds.items() if kind == "identifier"):
        if found := [at for at in file.named([name]) if file.table.names[at] in X]:
            own = file.table.names[found[0]]
            if own == name or own not in kinds:
                X = X.rename(columns={own: name})
                X[name] = file.written(found[:1])[own].str.strip().to_numpy()
    return X


def notations_for(model: Any, file: ParsedFile) -> dict[str, Notation]:
    """Return how ``file`` wrote its columns. Those that the model leaves out may hold anything."""
    unused = {name for name, kind in _kinds(model).items() if kind in _UNUSED_KINDS}
    return {
        name: Notation("text") if name in unused else own for name, own in file.notations.items()
    }


def _kinds(model: Any) -> dict[str, str]:
    # A Pipeline has no columns_.
    return dict(model.columns_["kind"]) if hasattr(model, "columns_") else {}


def marker_from(option: str) -> str | None:
    return None if option.casefold() == "none" else option

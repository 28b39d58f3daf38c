"""The features of a file whose rows are to be predicted."""

import os
from collections.abc import Sequence

from genens.datasets.arff import ArffTable, read_arff
from genens.datasets.arff_labels import declared_labels
from genens.datasets.cells import CellReader
from genens.datasets.formats import as_path, is_arff, read_table
from genens.datasets.reader import Dataset
from genens.datasets.table import Columns, FileOptions, listed
from genens.errors import InputError


def read_features(
    path: str | os.PathLike[str],
    *,
    drop: Sequence[str],
    expected: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> Dataset:
    """Read a file as ``read`` does, but without the columns ``drop`` and any declared labels.

    A sparse matrix has no names for a model to check. With ``expected``, the features at fit,
    an ARFF file gives just those, in that order, or is refused.
    """
    notes: list[str] = []
    options = FileOptions(separator, decimal, encoding, header)
    if not is_arff(file := as_path(path)):
        table = read_table(file, options, notes)
        X = CellReader(table, decimal).frame(table.besides(_named(table, drop)), notes)
        return Dataset(X, None, tuple(notes))
    arff = read_arff(file, options, notes)
    if expected is None:
        kept = arff.besides(_named(arff, drop) + declared_labels(file, arff.header, False, notes))
    else:
        kept = _expected_positions(arff, expected)
    X = arff.features(kept, notes)
    return Dataset(X, None, tuple(notes), tuple(arff.names[at] for at in kept))


def _named(table: Columns, names: Sequence[str]) -> list[int]:
    return [position for name in names for position in table.matches(name)]


def _expected_positions(table: ArffTable, expected: Sequence[str]) -> list[int]:
    positions = {name: at for at, name in enumerate(table.names)}
    if absent := [str(name) for name in expected if name not in positions]:
        raise InputError(
            f"{table.path} lacks attributes that the model was fitted on: {listed(absent)}. "
            f"Give it the header of the training file."
        )
    return [positions[name] for name in expected]

"""The features of a file whose rows are to be predicted."""

import os
from collections.abc import Sequence

from genens.datasets.formats import read_table
from genens.datasets.reader import Dataset, other_columns
from genens.datasets.table import FileOptions


def read_features(
    path: str | os.PathLike[str],
    *,
    drop: Sequence[str],
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> Dataset:
    """Read a file as ``read`` does, but leave out the columns ``drop`` where it has them."""
    notes: list[str] = []
    table = read_table(path, FileOptions(separator, decimal, encoding, header), notes)
    dropped = [position for name in drop for position in table.matches(name)]
    return Dataset(other_columns(table, dropped, decimal, notes), None, tuple(notes))

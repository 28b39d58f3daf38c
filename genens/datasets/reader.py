"""A file as features and a target."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from genens.datasets.cells import CellReader
from genens.datasets.formats import read_table
from genens.datasets.table import FileOptions, TextTable
from genens.datasets.target import find_column, read_classes, read_labels
from genens.errors import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table, ready for ``fit``.

    Attributes
    ----------
    X : DataFrame of shape (rows, features)
        Columns of numbers are numeric and the others are text. Missing cells are NaN.
    y : Series of shape (rows,), DataFrame of shape (rows, labels), or None
        The classes, missing where a row is unlabelled: nullable integers if all are whole
        numbers, else strings. Several targets come as columns of 0, 1 and NaN.
    notes : tuple of str
        What the reader decided, a sentence each.
    """

    X: pd.DataFrame
    y: pd.Series | pd.DataFrame | None
    notes: tuple[str, ...] = ()


def read(
    path: str | os.PathLike[str],
    target: str | int | Sequence[str | int] | None = None,
    *,
    unlabeled_marker: str | float | None = "auto",
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> Dataset:
    """Read a table from a CSV or similar file, which may be compressed with gzip, bzip2 or xz.

    Parameters
    ----------
    path : str or path
        The file.
    target : str, int, list of them, or None
        The column of classes, by name or by position from 0. Two or more columns are a
        multi-label target. With ``None``, every column is a feature.
    unlabeled_marker : "auto", None or a value
        What marks an unlabelled row, besides an empty cell and ``?``. ``"auto"`` decides what
        ``NA`` and -1 mean from the other cells; with ``None`` both are classes.
    separator : str, optional
        One character, ``"tab"`` or ``"space"``. Detected by default, like the next three.
    decimal : {".", ","}, optional
        The decimal mark.
    encoding : str, optional
        The name of a Python codec.
    header : bool, optional
        Whether the table's first row names the columns.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If the file cannot be read, or can be read in two ways.
    """
    notes: list[str] = []
    table = read_table(path, FileOptions(separator, decimal, encoding, header), notes)
    positions = _target_positions(table, target)
    y = None
    if len(positions) == 1:
        y = read_classes(table, positions[0], unlabeled_marker, notes)
    elif positions:
        y = read_labels(table, positions, unlabeled_marker, notes)
    return Dataset(other_columns(table, positions, decimal, notes), y, tuple(notes))


def other_columns(
    table: TextTable, targets: list[int], decimal: str | None, notes: list[str]
) -> pd.DataFrame:
    """Return every column but those at the positions ``targets``."""
    features = [position for position in range(len(table.names)) if position not in targets]
    if not features:
        raise InputError(f"{table.path} has no column besides the target.")
    return CellReader(table, decimal).frame(features, notes)


def _target_positions(
    table: TextTable, target: str | int | Sequence[str | int] | None
) -> list[int]:
    if target is None:
        return []
    wanted = target if isinstance(target, Iterable) and not isinstance(target, str) else [target]
    positions = [find_column(table, one) for one in wanted]
    if not positions or len(set(positions)) < len(positions):
        raise InputError(f"target must name at least one column, each once, not {target!r}.")
    return positions

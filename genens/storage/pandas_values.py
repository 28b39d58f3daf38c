"""The kinds of pandas values that a saved model may hold."""

from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from genens.storage.kinds import Kind, any_kind_of, as_text, exactly, required


def _cells(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _build_series(cells: Any, index: pd.Index | None = None, name: Any = None) -> pd.Series:
    # Without the dtype, pandas would infer another one for an array of objects.
    return pd.Series(cells, index=index, name=name, dtype=cells.dtype)


def _split_frame(frame: pd.DataFrame) -> list[Any]:
    return [frame.index, frame.columns, *(_cells(column) for _, column in frame.items())]


def _build_frame(index: pd.Index, names: pd.Index, *columns: Any) -> pd.DataFrame:
    if any(len(cells) != len(index) for cells in columns):
        raise ValueError("a table's columns differ in length")
    frame = pd.DataFrame(dict(enumerate(map(_build_series, columns))), index=range(len(index)))
    return frame.set_axis(index).set_axis(names, axis="columns")


# The first kind that accepts a value is used, so special cases come before general ones.
PANDAS_KINDS = (
    Kind("frame", exactly(pd.DataFrame), _split_frame, _build_frame),
    Kind(
        "series",
        exactly(pd.Series),
        lambda series: [_cells(series), series.index, series.name],
        _build_series,
    ),
    Kind(
        "range-index",
        exactly(pd.RangeIndex),
        attrgetter("start", "stop", "step", "name"),
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    Kind(
        "multi-index",
        exactly(pd.MultiIndex),
        lambda index: [index.get_level_values(level) for level in range(index.nlevels)],
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    Kind(
        "index",
        any_kind_of(pd.Index),
        lambda index: [_cells(index), index.name],
        lambda cells, name: pd.Index(cells, dtype=cells.dtype, name=name, tupleize_cols=False),
    ),
    Kind(
        "categorical",
        exactly(pd.Categorical),
        attrgetter("codes", "categories", "ordered"),
        pd.Categorical.from_codes,
    ),
    Kind(
        "pandas-array",
        any_kind_of(pd.api.extensions.ExtensionArray),
        lambda array: [array.to_numpy(dtype=object), str(array.dtype)],
        lambda cells, dtype: pd.array(required(np.ndarray, cells), dtype),
    ),
    Kind("interval", exactly(pd.Interval), attrgetter("left", "right", "closed"), pd.Interval),
    as_text("timestamp", pd.Timestamp, pd.Timestamp),
    Kind("na", lambda value: value is pd.NA, lambda _: [], lambda: pd.NA),
    Kind("nat", lambda value: value is pd.NaT, lambda _: [], lambda: pd.NaT),
)

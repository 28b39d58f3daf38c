"""How each kind of plain value is taken apart into simpler ones, and put together again."""

import datetime
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from genens.storage.container import as_bytes, as_tensor


@dataclass(frozen=True)
class Kind:
    """``build(*split(value))`` equals ``value``. The name and the parts are in the file format."""

    name: str
    accepts: Callable[[Any], bool]
    split: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]


def _exactly(cls: type) -> Callable[[Any], bool]:
    # A subclass, such as a named tuple, would come back as something else.
    return lambda value: type(value) is cls


def _any(cls: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, cls)


def _collection(cls: type) -> Kind:
    return Kind(cls.__name__, _exactly(cls), list, lambda *items: cls(items))


def _as_text(name: str, cls: type, parse: Callable[[str], Any]) -> Kind:
    return Kind(name, _exactly(cls), lambda value: [str(value)], parse)


def _is_array(value: Any, dtype_kinds: str) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.dtype.kind in dtype_kinds


def _build_array(dtype: str, content: bytes, *shape: int) -> np.ndarray:
    return np.frombuffer(content, dtype=dtype).reshape(shape).copy()


def _build_object_array(shape: tuple[int, ...], *cells: Any) -> np.ndarray:
    return np.fromiter(cells, dtype=object, count=len(cells)).reshape(shape)


def _csr(cls: type) -> Kind:
    return Kind(
        cls.__name__,
        _exactly(cls),
        attrgetter("data", "indices", "indptr", "shape"),
        lambda data, indices, indptr, shape: cls((data, indices, indptr), shape=shape),
    )


def _build_random_state(*state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _cells(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _build_series(cells: Any, index: pd.Index | None = None, name: Any = None) -> pd.Series:
    # Without the dtype, pandas would infer another one for an array of objects.
    return pd.Series(cells, index=index, name=name, dtype=cells.dtype)


def _split_frame(frame: pd.DataFrame) -> list[Any]:
    return [frame.index, frame.columns, *(_cells(column) for _, column in frame.items())]


def _build_frame(index: pd.Index, names: pd.Index, *columns: Any) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_build_series, columns))), index=range(len(index)))
    return frame.set_axis(index).set_axis(names, axis="columns")


_PYTHON = (
    *map(_collection, (list, tuple, set, frozenset)),
    Kind(
        "dict",
        _exactly(dict),
        lambda mapping: [part for item in mapping.items() for part in item],
        lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    ),
    Kind("range", _exactly(range), attrgetter("start", "stop", "step"), range),
    Kind("slice", _exactly(slice), attrgetter("start", "stop", "step"), slice),
    Kind("bytes", _exactly(bytes), lambda content: [as_tensor(content)], as_bytes),
    # JSON has no NaN and no infinity.
    _as_text("float", float, float),
    _as_text("decimal", Decimal, Decimal),
    _as_text("date", datetime.date, datetime.date.fromisoformat),
    _as_text("datetime", datetime.datetime, datetime.datetime.fromisoformat),
)

_ARRAYS = (
    Kind(
        "array",
        lambda value: _is_array(value, "biufcmMSU"),
        lambda array: [array.dtype.str, array.tobytes(), *array.shape],
        _build_array,
    ),
    Kind(
        "object-array",
        lambda value: _is_array(value, "O"),
        lambda array: [array.shape, *array.flat],
        _build_object_array,
    ),
    Kind("scalar", _any(np.generic), lambda value: [np.asarray(value)], lambda array: array[()]),
    _csr(sparse.csr_matrix),
    _csr(sparse.csr_array),
    Kind(
        "random-state",
        _exactly(np.random.RandomState),
        lambda generator: generator.get_state(),
        _build_random_state,
    ),
    _as_text("device", torch.device, torch.device),
)

# The first kind that accepts a value is used, so special cases come before general ones.
_PANDAS = (
    Kind("frame", _exactly(pd.DataFrame), _split_frame, _build_frame),
    Kind(
        "series",
        _exactly(pd.Series),
        lambda series: [_cells(series), series.index, series.name],
        _build_series,
    ),
    Kind(
        "range-index",
        _exactly(pd.RangeIndex),
        attrgetter("start", "stop", "step", "name"),
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    Kind(
        "multi-index",
        _exactly(pd.MultiIndex),
        lambda index: [index.get_level_values(level) for level in range(index.nlevels)],
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    Kind(
        "index",
        _any(pd.Index),
        lambda index: [_cells(index), index.name],
        lambda cells, name: pd.Index(cells, dtype=cells.dtype, name=name, tupleize_cols=False),
    ),
    Kind(
        "categorical",
        _exactly(pd.Categorical),
        attrgetter("codes", "categories", "ordered"),
        pd.Categorical.from_codes,
    ),
    Kind(
        "pandas-array",
        _any(pd.api.extensions.ExtensionArray),
        lambda array: [array.to_numpy(dtype=object), str(array.dtype)],
        pd.array,
    ),
    Kind("interval", _exactly(pd.Interval), attrgetter("left", "right", "closed"), pd.Interval),
    _as_text("timestamp", pd.Timestamp, pd.Timestamp),
    Kind("na", lambda value: value is pd.NA, lambda _: [], lambda: pd.NA),
    Kind("nat", lambda value: value is pd.NaT, lambda _: [], lambda: pd.NaT),
)

KINDS = {kind.name: kind for kind in (*_PYTHON, *_ARRAYS, *_PANDAS)}

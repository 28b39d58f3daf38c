"""A model's file: safetensors with a JSON document and a checksum, and the values it may hold."""

import datetime
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from numpy.random import RandomState
from pandas import Categorical
from safetensors import SafetensorError, safe_open
from scipy import sparse
from torch import Tensor

from genens.errors import InputError
from genens.notes import Note
from genens.storage.soundness import check_sparse, require
from genens.storage.versions import genens_version, refuse_newer

FORMAT_VERSION = 5


@dataclass(frozen=True)
class Contents:
    """A document that JSON can hold, and the tensors that it names."""

    document: dict[str, Any]
    tensors: dict[str, Tensor]
    version: int = FORMAT_VERSION


def as_tensor(content: bytes) -> Tensor:
    return torch.tensor(np.frombuffer(content, np.uint8))


def as_bytes(tensor: Tensor) -> bytes:
    return tensor.reshape(-1).view(torch.uint8).numpy().tobytes() if tensor.numel() else b""


def pack(contents: Contents) -> bytes:
    # The document is a tensor because safetensors limits the size of its own header.
    document = json.dumps(contents.document, allow_nan=False, separators=(",", ":"))
    tensors = {**contents.tensors, "document": as_tensor(document.encode())}
    header = {
        "format_version": FORMAT_VERSION,
        "genens_version": genens_version(),
        "sha256": _checksum(tensors),
    }
    return safetensors.torch.save(tensors, metadata={"genens": json.dumps(header)})


def unpack(path: Path) -> Contents:
    """Read the file at ``path``, of this version or an older one."""
    try:
        # Python's own errors name the cause more clearly than those of safetensors.
        path.open("rb").close()
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["genens"])
            version = header["format_version"]
            refuse_newer(path, version, FORMAT_VERSION)
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        checksum = header["sha256"]
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from error
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a genens model, or is damaged or cut short. "
            "Models come from `genens fit` or save_model."
        ) from error
    if checksum != _checksum(tensors):
        raise InputError(f"{path} is damaged: its contents do not match its checksum.")
    return Contents(json.loads(as_bytes(tensors.pop("document"))), tensors, version)


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(as_bytes(tensor))
    return digest.hexdigest()


@dataclass(frozen=True)
class ValueKind:
    """``build(*split(value))`` equals ``value``. The name and the parts are in the file format.

    ``of`` is a test, or an exact class: a named tuple, say, would come back as something else.
    """

    name: str
    of: type | Callable[[Any], bool]
    split: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]

    def accepts(self, value: Any) -> bool:
        return type(value) is self.of if isinstance(self.of, type) else self.of(value)


def _as_text(name: str, cls: type, parse: Callable[[str], Any] | None = None) -> ValueKind:
    return ValueKind(name, cls, lambda value: [str(value)], parse or cls)


def _by_attributes(name: str, cls: type, names: str, build: Any = None) -> ValueKind:
    return ValueKind(name, cls, attrgetter(*names.split()), build or cls)


def _required(cls: type, part: Any) -> Any:
    """Refuse a part of another kind. A range in its place could unfold to any size."""
    if not isinstance(part, cls):
        raise TypeError(f"a {type(part).__name__} is out of place")
    return part


def _cells(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _build_series(cells: Any, index: pd.Index | None = None, name: Any = None) -> pd.Series:
    require(index is None or len(cells) == len(index), "series")
    # Without the dtype, pandas would infer another one for an array of objects.
    return pd.Series(cells, index=index, name=name, dtype=cells.dtype)


def _split_frame(frame: pd.DataFrame) -> list[Any]:
    return [frame.index, frame.columns, *(_cells(column) for _, column in frame.items())]


def _build_frame(index: pd.Index, names: pd.Index, *columns: Any) -> pd.DataFrame:
    if any(len(cells) != len(index) for cells in columns):
        raise ValueError("a table's columns differ in length")
    frame = pd.DataFrame(dict(enumerate(map(_build_series, columns))), index=range(len(index)))
    return frame.set_axis(index).set_axis(names, axis="columns")


def _is_array(value: Any, dtype_kinds: str) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.dtype.kind in dtype_kinds


def _collection(cls: type) -> ValueKind:
    return ValueKind(cls.__name__, cls, list, lambda *items: cls(items))


def _build_range_index(start: int, stop: int, step: int, name: Any) -> pd.RangeIndex:
    return pd.RangeIndex(start, stop, step, name=name)


def _axes_in_memory(value: Any) -> list[int]:
    """Return the axes of an array or a tensor, from the one with the longest steps down."""
    strides = value.strides if isinstance(value, np.ndarray) else value.stride()
    return sorted(range(value.ndim), key=lambda axis: -abs(strides[axis]))


def _is_permuted(value: Any) -> bool:
    is_tensor = isinstance(value, torch.Tensor) and value.layout == torch.strided
    if not (is_tensor or _is_array(value, "biufc")):
        return False
    return _axes_in_memory(value) != list(range(value.ndim))


def _permuted(value: Any, *axes: int) -> Any:
    return value.transpose(axes) if isinstance(value, np.ndarray) else value.permute(*axes)


def _split_permuted(value: Any) -> list[Any]:
    axes = _axes_in_memory(value)
    return [_permuted(value, *axes), *np.argsort(axes).tolist()]


def _csr(cls: type) -> ValueKind:
    def build(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Any) -> Any:
        arrays = tuple(_required(np.ndarray, part) for part in (data, indices, indptr))
        matrix = cls(arrays, shape=_required(tuple, shape))
        check_sparse(matrix)
        return matrix

    return _by_attributes(cls.__name__, cls, "data indices indptr shape", build)


def _build_random_state(*state: Any) -> RandomState:
    require(0 <= state[2] <= len(state[1]), "random state")
    generator = RandomState(0)
    generator.set_state(state)
    return generator


# The first kind that accepts a value is used, so special cases come before general ones.
_KINDS = (
    *map(_collection, (list, tuple, set, frozenset)),
    ValueKind(
        "dict",
        dict,
        lambda mapping: [part for item in mapping.items() for part in item],
        lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    ),
    ValueKind("note", Note, Note.__getnewargs__, Note),
    _by_attributes("range", range, "start stop step"),
    _by_attributes("slice", slice, "start stop step"),
    ValueKind("bytes", bytes, lambda content: [as_tensor(content)], as_bytes),
    # JSON has no NaN and no infinity.
    _as_text("float", float),
    _as_text("decimal", Decimal),
    _as_text("date", datetime.date, datetime.date.fromisoformat),
    _as_text("datetime", datetime.datetime, datetime.datetime.fromisoformat),
    # Sums follow the order in memory, and would round differently in another.
    ValueKind("permuted", _is_permuted, _split_permuted, _permuted),
    ValueKind(
        "array",
        lambda value: _is_array(value, "biufcmMSU"),
        lambda array: [array.dtype.str, array.tobytes(), *array.shape],
        lambda dtype, content, *shape: np.frombuffer(content, dtype=dtype).reshape(shape).copy(),
    ),
    ValueKind(
        "object-array",
        lambda value: _is_array(value, "O"),
        lambda array: [array.shape, *array.flat],
        lambda shape, *cells: np.fromiter(cells, object).reshape(_required(tuple, shape)),
    ),
    ValueKind(
        "scalar",
        lambda value: isinstance(value, np.generic),
        lambda value: [np.asarray(value)],
        lambda array: array[()],
    ),
    *map(_csr, (sparse.csr_matrix, sparse.csr_array)),
    ValueKind("random-state", RandomState, methodcaller("get_state"), _build_random_state),
    _as_text("device", torch.device),
    ValueKind("frame", pd.DataFrame, _split_frame, _build_frame),
    ValueKind("series", pd.Series, lambda one: [_cells(one), one.index, one.name], _build_series),
    _by_attributes("range-index", pd.RangeIndex, "start stop step name", _build_range_index),
    ValueKind(
        "multi-index",
        pd.MultiIndex,
        lambda index: [index.get_level_values(level) for level in range(index.nlevels)],
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    ValueKind(
        "index",
        lambda value: isinstance(value, pd.Index),
        lambda index: [_cells(index), index.name],
        lambda cells, name: pd.Index(cells, dtype=cells.dtype, name=name, tupleize_cols=False),
    ),
    _by_attributes("categorical", Categorical, "codes categories ordered", Categorical.from_codes),
    ValueKind(
        "pandas-array",
        lambda value: isinstance(value, pd.api.extensions.ExtensionArray),
        lambda array: [array.to_numpy(dtype=object), str(array.dtype)],
        lambda cells, dtype: pd.array(_required(np.ndarray, cells), dtype),
    ),
    _by_attributes("interval", pd.Interval, "left right closed"),
    _as_text("timestamp", pd.Timestamp),
    ValueKind("na", type(pd.NA), lambda _: [], lambda: pd.NA),
    ValueKind("nat", type(pd.NaT), lambda _: [], lambda: pd.NaT),
)
KINDS = {kind.name: kind for kind in _KINDS}

"""The kinds of plain values and arrays that a saved model may hold."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from scipy import sparse

from genens.storage.container import as_bytes, as_tensor
from genens.storage.kinds import Kind, any_kind_of, as_text, exactly, required
from genens.storage.pandas_values import PANDAS_KINDS


def _collection(cls: type) -> Kind:
    return Kind(cls.__name__, exactly(cls), list, lambda *items: cls(items))


def _is_array(value: Any, dtype_kinds: str) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.dtype.kind in dtype_kinds


def _build_array(dtype: str, content: bytes, *shape: int) -> np.ndarray:
    return np.frombuffer(content, dtype=dtype).reshape(shape).copy()


def _build_object_array(shape: tuple[int, ...], *cells: Any) -> np.ndarray:
    return np.fromiter(cells, dtype=object, count=len(cells)).reshape(required(tuple, shape))


def _axes_in_memory(value: Any) -> list[int]:
    """Return the axes of an array or a tensor, from the one with the longest steps down."""
    strides = value.strides if isinstance(value, np.ndarray) else value.stride()
    return sorted(range(value.ndim), key=lambda axis: -abs(strides[axis]))


def _is_permuted(value: Any) -> bool:
    is_tensor = isinstance(value, torch.Tensor) and value.layout == torch.strided
    if not (is_tensor or _is_array(value, "biufc")):
        return False
    return _axes_in_memory(value) != list(range(value.ndim))


def _permuted(value: Any, axes: Sequence[int]) -> Any:
    return value.transpose(axes) if isinstance(value, np.ndarray) else value.permute(*axes)


def _split_permuted(value: Any) -> list[Any]:
    axes = _axes_in_memory(value)
    return [_permuted(value, axes), *np.argsort(axes).tolist()]


def _csr(cls: type) -> Kind:
    def build(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Any) -> Any:
        arrays = tuple(required(np.ndarray, part) for part in (data, indices, indptr))
        matrix = cls(arrays, shape=required(tuple, shape))
        # SciPy's compiled code follows the indices wherever they point.
        matrix.check_format(full_check=True)
        return matrix

    return Kind(cls.__name__, exactly(cls), attrgetter("data", "indices", "indptr", "shape"), build)


def _build_random_state(*state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


_PYTHON = (
    *map(_collection, (list, tuple, set, frozenset)),
    Kind(
        "dict",
        exactly(dict),
        lambda mapping: [part for item in mapping.items() for part in item],
        lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    ),
    Kind("range", exactly(range), attrgetter("start", "stop", "step"), range),
    Kind("slice", exactly(slice), attrgetter("start", "stop", "step"), slice),
    Kind("bytes", exactly(bytes), lambda content: [as_tensor(content)], as_bytes),
    # JSON has no NaN and no infinity.
    as_text("float", float, float),
    as_text("decimal", Decimal, Decimal),
    as_text("date", datetime.date, datetime.date.fromisoformat),
    as_text("datetime", datetime.datetime, datetime.datetime.fromisoformat),
)

_ARRAYS = (
    # Sums follow the order in memory, and would round differently in another.
    Kind("permuted", _is_permuted, _split_permuted, lambda value, *axes: _permuted(value, axes)),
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
    Kind(
        "scalar",
        any_kind_of(np.generic),
        lambda value: [np.asarray(value)],
        lambda array: array[()],
    ),
    _csr(sparse.csr_matrix),
    _csr(sparse.csr_array),
    Kind(
        "random-state",
        exactly(np.random.RandomState),
        lambda generator: generator.get_state(),
        _build_random_state,
    ),
    as_text("device", torch.device, torch.device),
)

KINDS = {kind.name: kind for kind in (*_PYTHON, *_ARRAYS, *PANDAS_KINDS)}

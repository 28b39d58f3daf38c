"""Choosing a device, and moving fitted state between devices."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from genens.errors import InputError

T = TypeVar("T")

CPU = torch.device("cpu")


def resolve_device(device: Any) -> torch.device:
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise InputError(f"This machine has no CUDA device {device!r}; use device='cpu'.")
    return resolved


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off a caller's ``torch.autocast``, whose half precision no fit here can use."""
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


def move(state: T, device: torch.device) -> T:
    """Return ``state`` with its tensors on ``device``. What was shared stays shared."""
    moved: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if id(node) not in moved:
            moved[id(node)] = rebuild(node)
        return moved[id(node)]

    def rebuild(node: Any) -> Any:
        if isinstance(node, Tensor):
            return node.to(device)
        if isinstance(node, tuple | list):
            return type(node)(visit(item) for item in node)
        if isinstance(node, dict):
            return {key: visit(value) for key, value in node.items()}
        if is_dataclass(node) and not isinstance(node, type | BaseEstimator):
            return replace(
                node, **{f.name: visit(getattr(node, f.name)) for f in fields(node) if f.init}
            )
        return node

    return visit(state)

"""Where torch computes: choosing a device, moving state to it, and work in threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
            own = {one.name: visit(getattr(node, one.name)) for one in fields(node) if one.init}
            return replace(node, **own)
        return node

    return visit(state)


@contextmanager
def in_threads(
    work: Callable[[Any], T], parts: Sequence[Any], n_threads: int
) -> Iterator[Iterator[T]]:
    """Give the results in order. Leaving the block drops the parts that have not begun."""
    if min(n_threads, len(parts)) <= 1:
        yield map(work, parts)
        return
    before = torch.get_num_threads()
    pool = ThreadPoolExecutor(n_threads, initializer=_use_one_thread)
    try:
        yield pool.map(work, parts)
    finally:
        pool.shutdown(cancel_futures=True)
        # Threads that start later take the number that was set last, in any thread.
        torch.set_num_threads(before)


def _use_one_thread() -> None:
    # Torch initializes a thread at its first use, which would undo the limit if it came later.
    torch.get_num_threads()
    torch.set_num_threads(1)

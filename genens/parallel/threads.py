"""Work on parts of a table in threads, in each of which torch uses one core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Part = TypeVar("Part")
Result = TypeVar("Result")


@contextmanager
def in_threads(
    work: Callable[[Part], Result], parts: Sequence[Part], n_threads: int
) -> Iterator[Iterator[Result]]:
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

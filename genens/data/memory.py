"""Refusing a fit that could not finish, before it exhausts the machine's memory."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from genens.errors import InputError

# The rest is for the table itself, the other agents and the system.
_USABLE_SHARE = 0.75
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def require_memory(n_bytes: float, subject: str, advice: str) -> None:
    """Refuse a step that would hold about ``n_bytes`` at its peak."""
    usable = _USABLE_SHARE * _capacity()
    if n_bytes > usable:
        raise InputError(
            f"{subject} needs about {n_bytes / 2**30:,.1f} GB of memory, and genens can use "
            f"{usable / 2**30:,.1f} GB here. {advice}"
        )


@cache
def _capacity() -> float:
    """Return the least of the machine's, the container's and the process's memory, in bytes."""
    if sys.platform == "win32":
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in _CONTAINER_LIMITS:
        # Outside a container the file is absent, or says "max".
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min((limit for limit in limits if limit > 0), default=float("inf"))

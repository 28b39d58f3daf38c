"""The largest input that genens accepts, and the memory that a fit may take."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from genens.errors import InputError

# The rest is for the table itself, the other agents and the system.
_USABLE_SHARE = 0.75
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Limit:
    most: int
    what: str

    def check(self, count: int, subject: str, advice: str = "") -> None:
        """Refuse a ``count`` past the limit. ``subject`` names what has that many."""
        if count > self.most:
            raise InputError(
                f"{subject} has more than {self.most:,} {self.what}, the most that genens takes. "
                f"{advice}".rstrip()
            )


COLUMNS = Limit(100_000, "columns")
SPARSE_COLUMNS = Limit(5_000_000, "sparse columns")
CLASSES = Limit(2_000, "classes")
SOURCES = Limit(5_000, "sources of votes")
LABELS = Limit(20_000, "labels")
CATEGORIES = Limit(1_000_000, "categories")
LINE_LENGTH = Limit(50_000_000, "characters in a line")
DECOMPRESSED_SIZE = Limit(4_000_000_000, "bytes once decompressed")
CONFUSIONS = Limit(500_000, "pairs of classes, over all agents")
STUDY_CELLS = Limit(1_000_000, "cells")
MEMBERS = Limit(100_000, "members")
NESTING = Limit(40, "levels of nesting")
TABLES = Limit(5_000, "tables once its references are written out")

# Fewer labelled rows than this say too little about an agent to be worth holding out.
FEWEST_ROWS = 10
# Fewer groups than this say too little about how groups differ.
FEWEST_GROUPS = 3
# What fewer rows than this hold is not written to a model or a report as it is.
FEWEST_SHOWN = 5
# A cell of text is cut after this many characters.
TEXT_LENGTH = 10_000
# A larger image is not decoded.
PIXELS = 120_000_000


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

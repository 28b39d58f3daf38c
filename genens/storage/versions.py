"""What every stored format does about versions and damage."""

import hashlib
import json
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from genens.errors import InputError

T = TypeVar("T")


def genens_version() -> str:
    return version("genens-ssl")


def refuse_newer(path: Path, found: int, current: int) -> None:
    if found > current:
        raise InputError(
            f"{path} has format version {found}, but this release reads up to version "
            f"{current}. Upgrade genens to open it."
        )


def migrated(contents: T, found: int, current: int, steps: Mapping[int, Callable[[T], T]]) -> T:
    """Bring contents up to date. ``steps[n]`` turns version n into version n + 1."""
    for older in range(found, current):
        contents = steps[older](contents)
    return contents


def checksum(document: Any) -> str:
    """Return the SHA-256 of a JSON document. Its layout and the order of its keys do not count."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()

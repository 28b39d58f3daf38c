"""What every stored format does about versions and damage."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genens.errors import InputError


def genens_version() -> str:
    return version("genens-ssl")


def refuse_newer(path: Path, found: int, current: int) -> None:
    if found > current:
        raise InputError(
            f"{path} has format version {found}, but this release reads up to version "
            f"{current}. Upgrade genens to open it."
        )


def checksum(document: Any) -> str:
    """Return the SHA-256 of a JSON document. Its layout and the order of its keys do not count."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()

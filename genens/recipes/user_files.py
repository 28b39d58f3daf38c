"""Run a user's Python file for the functions and classes that it defines."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from genens.errors import InputError
from genens.recipes.files import note_file


def defined_in(path: Path) -> dict[str, Callable[..., Any]]:
    """Run a file, and return its functions and classes by the names that it gives them.

    They belong to no importable module, so cloudpickle sends them to other processes by value.
    """
    note_file(path)
    try:
        names = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot run {path}: {type(error).__name__}: {error}") from error
    return {
        name: value
        for name, value in names.items()
        if callable(value) and hasattr(value, "__name__")
    }

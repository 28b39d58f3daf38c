"""The files of a recipe: finding it, reading its TOML, and running the Python that it names."""

import os
import re
import runpy
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from genens.errors import InputError, nearest
from genens.files.paths import as_path
from genens.files.text import read_text
from genens.limits import NESTING

_NAMED = Path(__file__).with_name("named")
_BACKSLASH_ADVICE = "Between double quotes a backslash starts an escape: write paths with /."
# What a line that is not valid TOML may hold, and what to do about it. The first match counts.
_SLIPS = {
    r"""^[^"'#]*[“”„‘’‚«»]|^[^"]*"[^"]*[“”][^"]*$""": (
        'The line has curly quotes, as word processors write them: use straight ones (").'
    ),
    r'"[^"]*\\': _BACKSLASH_ADVICE,
    r"""^[^"'#]*([^\S \t]|\u200b)""": "The line has an unusual blank: type a plain space instead.",
    r"""^[^"'#]*[–−]""": "The line has a dash where a minus sign (-) belongs.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*(None|null)\b": 'Write "None", in quotes.',
    r"=\s*-?(\d+,\d+|\.\d+)\s*(#|$)": "Write a number as 0.5, and a list as [1, 2].",
    r"=\s*\[?\s*(?!true|false)[A-Za-z]": 'Put text in quotes, as in key = "text".',
    r"^\s*[\w.-]+\s*:": "Write key = value, with an equals sign.",
}
_noted: ContextVar[list[Path]] = ContextVar("noted")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _NAMED.glob("*.toml"))


def locate(source: str | os.PathLike[str]) -> Path:
    """Return a recipe's file. A recipe's name wins over a file that has the same name."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"recipe takes a name or the path of a TOML file, not {source!r}.")
    names, path = recipe_names(), as_path(source)
    if source in names:
        return _NAMED / f"{source}.toml"
    if path.is_file() or (not path.is_dir() and (path.suffix or len(path.parts) > 1)):
        return path
    files = [str(file) for file in Path().glob("*.toml")]
    raise InputError(
        f"There is no recipe {str(source)!r}.{nearest(source, names + files)} "
        f"Give a TOML file, or one of: {', '.join(names)}."
    )


def file_name(written: str) -> str:
    r"""Check a path from TOML, where a backslash, as in "data\train.csv", may have become a tab."""
    if re.search(r"[\x00-\x1f]", written):
        raise InputError(f"{written!r} is no file's name. {_BACKSLASH_ADVICE}")
    return written


def beside(folder: Path, written: str) -> Path:
    """Return the file that a TOML file in ``folder`` names, also in the manner of Windows."""
    exact = folder / as_path(file_name(written))
    if os.path.lexists(exact):
        return exact
    return folder / as_path(written.strip().replace("\\", "/"))


@contextmanager
def noting_files() -> Iterator[list[Path]]:
    """Gather the recipes and Python files that the block reads, so that none gets overwritten."""
    files: list[Path] = []
    token = _noted.set(files)
    try:
        yield files
    finally:
        _noted.reset(token)


@contextmanager
def explaining_options(remark: str) -> Iterator[None]:
    """Add ``remark`` where the reader advises a flag, for a file that no flag applies to."""
    try:
        yield
    except InputError as error:
        if re.search(r" --[a-z]", str(error)):
            raise InputError(f"{error} {remark}") from error
        raise


def read_toml(path: Path) -> dict[str, Any]:
    _noted.get([]).append(path)
    try:
        text = read_text(path, encoding=None, notes=[])
    except InputError as error:
        if not os.access(path, os.R_OK):
            raise
        # The reader's own advice is about tables of data.
        raise InputError(f"{path} is not a text file. Save it as TOML, in UTF-8.") from error
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} has too many levels of nesting.") from None
    except ValueError as error:
        lines = text.rstrip().split("\n")
        problem = str(error).replace("end of document", f"line {len(lines)}, the last")
        number = re.search(r"at line (\d+)", problem)
        line = lines[min(int(number[1]), len(lines)) - 1] if number else ""
        advice = next((advice for sign, advice in _SLIPS.items() if re.search(sign, line)), "")
        raise InputError(f"{path} is not valid TOML: {problem}. {advice}".strip()) from None
    _check_depth(content, path)
    return content


def _check_depth(value: Any, path: Path, depth: int = 0) -> None:
    NESTING.check(depth, str(path))
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _check_depth(part, path, depth + 1)


def defined_in(path: Path) -> dict[str, Callable[..., Any]]:
    """Run a file, and return its functions and classes by the names that it gives them.

    They belong to no importable module, so cloudpickle sends them to other processes by value.
    """
    _noted.get([]).append(path)
    try:
        names = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot run {path}: {type(error).__name__}: {error}") from error
    return {name: one for name, one in names.items() if callable(one) and hasattr(one, "__name__")}

"""Find a recipe and read its TOML."""

import os
import tomllib
from pathlib import Path
from typing import Any

from genens.datasets.opening import read_text
from genens.errors import InputError, nearest

_NAMED = Path(__file__).with_name("named")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _NAMED.glob("*.toml"))


def locate(source: str | os.PathLike[str]) -> Path:
    """Return a recipe's file. A recipe's name wins over a file that has the same name."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"recipe takes a name or the path of a TOML file, not {source!r}.")
    names, path = recipe_names(), Path(source).expanduser()
    if source in names:
        return _NAMED / f"{source}.toml"
    if path.is_file() or (not path.is_dir() and (path.suffix or len(path.parts) > 1)):
        return path
    files = [str(file) for file in Path().glob("*.toml")]
    raise InputError(
        f"There is no recipe {str(source)!r}.{nearest(source, names + files)} "
        f"Give a TOML file, or one of: {', '.join(names)}."
    )


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = read_text(path, encoding=None, notes=[])
    except InputError as error:
        if not os.access(path, os.R_OK):
            raise
        # The reader's own advice is about tables of data.
        raise InputError(f"{path} is not a text file. Save it as TOML, in UTF-8.") from error
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        last_line = text.rstrip().count("\n") + 1
        problem = str(error).replace("end of document", f"line {last_line}, the last")
        raise InputError(f"{path} is not valid TOML: {problem}.") from None

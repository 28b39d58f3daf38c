"""JSON Lines, and JSON arrays of records. Nested keys become columns such as user.name."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from genens.data.cells import TextColumn
from genens.errors import InputError
from genens.files.table import CELL_BYTES, NoRowsError, TextTable, TypedColumn, check_width, tidy
from genens.files.text import check_size

SUFFIXES = (".json", ".jsonl", ".ndjson")
_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_VALUE = re.compile(r"\S")
# A longer whole number is a code, and fits no integer type.
_DECODER = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 19 else text)


def is_json(text: str, suffix: str) -> bool:
    return suffix in SUFFIXES or bool(_START.match(text))


def read_records(path: Path, text: str, suffix: str) -> TextTable:
    import pandas as pd

    try:
        records, unit = _records(path, text, suffix)
        rows = [dict(_cells(record)) for _, record in records]
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: this is not JSON, or is cut off ({error.msg})."
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a table.") from None
    keys = dict.fromkeys(key for row in rows for key in row)
    if not keys:
        raise NoRowsError(f"{path} is empty.")
    check_width(str(path), len(keys))
    check_size(path, CELL_BYTES * len(rows) * len(keys))
    cells = {key: pd.Series([row.get(key) for row in rows], dtype=object) for key in keys}
    # A null in place of nested keys is no column of its own.
    parents = {key.rpartition(".")[0] for key in keys if "." in key}
    names = [key for key in keys if key not in parents or cells[key].notna().any()]
    columns: list[TextColumn] = [TypedColumn(cells[name]) for name in names]
    numbers = np.array([number for number, _ in records])
    return TextTable(path, list(map(tidy, names)), columns, numbers, unit)


def _records(path: Path, text: str, suffix: str) -> tuple[list[tuple[int, Any]], str]:
    """Return each record after its number, and what the numbers count."""
    values, end, counted, line = [], 0, 0, 1
    while found := _VALUE.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        value, end = _DECODER.raw_decode(text, counted)
        values.append((line, value))
    unit, only = "line", values[0][1] if len(values) == 1 else None
    if isinstance(only, dict) and suffix == ".json":
        # A service wraps its records, as in {"count": 2, "items": [...]}.
        lists = [one for one in only.values() if isinstance(one, list) and one]
        if len(tables := [one for one in lists if isinstance(one[0], dict)]) == 1:
            only = tables[0]
        elif all(isinstance(one, dict | list) for one in only.values()):
            only = [None]
    if isinstance(only, list):
        unit, values = "row", list(enumerate(only, 1))
    for number in (number for number, one in values if not isinstance(one, dict)):
        raise InputError(
            f"{path}, {unit} {number}: a table in JSON needs an object for each row, such as "
            '{"age": 31}. In pandas, save it with orient="records".'
        )
    return values, unit


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            yield _valid(prefix + key), _valid(value)


def _valid(value: Any) -> Any:
    """JSON can hold half of an emoji, which no encoding can write."""
    if isinstance(value, list):
        return list(map(_valid, value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value

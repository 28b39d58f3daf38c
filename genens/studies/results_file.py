"""A study's scores and their outline, and how results.json keeps them."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BaseModel, Field, StrictInt, StrictStr, TypeAdapter

from genens.errors import InputError
from genens.storage.migrations.results import upgrade_results
from genens.storage.versions import checksum, genens_version, refuse_newer
from genens.studies.settings import Published, Split
from genens.studies.statistics import SETTING

FORMAT_VERSION = 2

COUNTS = ["n_labeled", "n_unlabeled", "n_test", "repeat", "fold", "seed"]
# The file has its own names for types, since those of pandas change between its releases.
_TYPES = {"i": "integer", "f": "number", "b": "boolean"}
_DTYPES: dict[str, Any] = {"integer": "int64", "number": "float64", "boolean": bool, "any": object}
_DTYPES["text"] = pd.Series(["text"]).dtype


class Failure(BaseModel):
    """A cell that gave no score, and why."""

    data: str
    model: str
    params: str
    labeled: str
    unlabeled: str
    repeat: int
    fold: int
    message: str


class Outline(BaseModel, frozen=True):
    """The description of a study that is saved beside its scores.

    ``baseline`` is a label. ``models`` has all labels, in the order that gives them their colours.
    """

    title: str
    description: str
    split: Split
    metrics: Annotated[tuple[str, ...], Field(min_length=1)]
    baseline: str | None = None
    models: list[str] = []
    data_notes: dict[str, str] = {}
    published: list[Published] = []
    names: dict[str, str] = {}
    per_class: bool = False
    seed: int = 0
    quick: bool = False
    versions: dict[str, list[str]] = {}
    failures: list[Failure] = []

    def but(self, **changes: Any) -> "Outline":
        return self.model_copy(update=changes)


class _Column(BaseModel):
    type: Literal["integer", "number", "boolean", "text", "any"]
    values: list[bool | int | float | str | None]


def results_json(frame: pd.DataFrame, outline: Outline) -> bytes:
    columns = {}
    for name, cells in frame.items():
        is_text = isinstance(cells.dtype, pd.StringDtype)
        kind = "text" if is_text else _TYPES.get(cells.dtype.kind, "any")
        columns[name] = {"type": kind, "values": list(map(_plain, cells.tolist()))}
    versions = {"format_version": FORMAT_VERSION, "genens_version": genens_version()}
    document = versions | {"outline": outline.model_dump(), "columns": columns}
    return json.dumps(document | {"sha256": checksum(document)}, allow_nan=False).encode()


def read_results(path: Path) -> tuple[pd.DataFrame, Outline]:
    try:
        document = json.loads(path.read_bytes())
        refuse_newer(path, version := document["format_version"], FORMAT_VERSION)
        if document.pop("sha256") != checksum(document):
            raise ValueError("the document does not match its checksum")
        if version == 1:
            document = upgrade_results(document)
        elif version != FORMAT_VERSION:
            raise ValueError("no release wrote that version")
        outline = Outline.model_validate(document["outline"])
        return _frame(document["columns"], outline), outline
    except InputError:
        raise
    except OSError as error:
        advice = "Give the folder that a study wrote."
        raise InputError(f"Cannot read {path}: {error.strerror}. {advice}") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not the results.json of a study. "
            "Run the study again with the same folder to rewrite it."
        ) from error


def _frame(stored: Any, outline: Outline) -> pd.DataFrame:
    columns = TypeAdapter(dict[str, _Column]).validate_python(stored)
    if len({len(column.values) for column in columns.values()}) != 1:
        raise ValueError("the columns differ in length")
    for names, cell in ((SETTING, StrictStr), (COUNTS, StrictInt)):
        for name in names:
            TypeAdapter(list[cell]).validate_python(columns[name].values)  # type: ignore[valid-type]
    optional = (name for name in columns if name == "degenerate" or name.endswith("_half"))
    for name in (*outline.metrics, "seconds", *optional):
        if columns[name].values and columns[name].type not in ("integer", "number"):
            raise ValueError(f"{name} holds no numbers")
    return pd.DataFrame(
        {name: pd.Series(each.values, dtype=_DTYPES[each.type]) for name, each in columns.items()}
    )


def _plain(cell: Any) -> Any:
    """Return a value that JSON can hold: null for NaN, and "inf" or "-inf" for infinity."""
    if pd.isna(cell) is True:
        return None
    is_plain = math.isfinite(cell) if isinstance(cell, float) else isinstance(cell, int | str)
    return cell if is_plain else str(cell)

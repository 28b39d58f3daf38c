"""A study's scores and their outline: how results.json keeps them, and how a part is selected."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, StrictInt, StrictStr, TypeAdapter

from genens.errors import InputError, check_choice
from genens.storage.migrations.results import upgrade_results
from genens.storage.versions import checksum, genens_version, migrated, refuse_newer
from genens.studies.settings import Published, Split
from genens.studies.statistics import SETTING, grids_of

FORMAT_VERSION = 2
# MIGRATIONS[n] turns a document of version n into one of version n + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: upgrade_results}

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
        document = migrated(document, version, FORMAT_VERSION, MIGRATIONS)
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


def selected(
    frame: pd.DataFrame, outline: Outline, by_column: Mapping[str, Any], params: Any, metrics: Any
) -> tuple[pd.DataFrame, Outline]:
    """Keep the rows with these values in each column and of each grid key. None keeps all."""
    if not isinstance(params, Mapping | None):
        raise InputError(f"params must be a dict from a grid key to its values, not {params!r}.")
    by_column = {column: wanted for column, wanted in by_column.items() if wanted is not None}
    places = {key: _places(key, frame[key], wanted) for key, wanted in by_column.items()}
    grids = grids_of(frame)
    keys = dict.fromkeys(key for grid in grids.values() for key in grid)
    variants = list(zip(frame["model"], frame["params"], strict=True))
    for key, wanted in (params or {}).items():
        check_choice("a key of params", key, keys)
        values = pd.Series([grids[each].get(key) for each in variants], frame.index, dtype=object)
        # A model without the key stays.
        places[f"param_{key}"] = _places(key, values, wanted).mask(values.isna(), 0)
    # Sort by data set, model, grid keys and amounts, each in the order asked for or as it was.
    order = {column: pd.factorize(frame[column])[0] for column in ("data", "model")} | places
    order = dict(sorted(order.items(), key=lambda item: item[0] in ("labeled", "unlabeled")))
    ranked = pd.DataFrame({key: np.asarray(value) for key, value in order.items()}).dropna()
    kept = frame.iloc[ranked.sort_values(list(order), kind="stable").index].reset_index(drop=True)
    if kept.empty:
        raise InputError("No finished cell has all the chosen values. Choose fewer, or others.")
    names = pd.Series(outline.metrics, outline.metrics)
    names = names if metrics is None else _places("metric", names, metrics).dropna().sort_values()
    kept = kept.drop(columns=[name for name in outline.metrics if name not in names])
    return kept, _outline_of(kept, outline, tuple(names.index), list(by_column))


def _places(name: str, values: pd.Series, wanted: Any) -> pd.Series:
    """Return each value's position among those ``wanted``, and NaN for the others."""
    known, places = values.dropna().unique(), dict[str, int]()
    is_many = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    for each in wanted if is_many else [wanted]:
        # A 1.0 may stand for a grid's 1.
        text = next((str(value) for value in known if value == each), str(each))
        check_choice(name, text, list(map(str, known)))
        places.setdefault(text, len(places))
    if not places:
        raise InputError(f"Choose at least one {name}, or give None to keep all.")
    return values.map(str).map(places)


def _outline_of(kept: pd.DataFrame, outline: Outline, metrics: Any, chosen: list[str]) -> Outline:
    """Drop from the outline what the values kept in the ``chosen`` columns leave out."""
    allowed = {key: set(kept[key]) for key in chosen}

    def stays(**place: Any) -> bool:
        return all(str(place[key]) in allowed[key] for key in allowed.keys() & place.keys())

    published = []
    for entry in outline.published:
        values = {model: value for model, value in entry.values.items() if stays(model=model)}
        if entry.metric in metrics and stays(data=entry.data, labeled=entry.labeled):
            published.append(entry.model_copy(update={"values": values}))
    return outline.but(
        metrics=metrics,
        baseline=outline.baseline if stays(model=outline.baseline) else None,
        data_notes={name: note for name, note in outline.data_notes.items() if stays(data=name)},
        published=published,
        failures=[each for each in outline.failures if stays(**dict(each))],
    )

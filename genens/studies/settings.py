"""The keys of a study file, and the checks that need neither data nor models."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, PlainValidator, model_validator

from genens.errors import InputError, check_choice, nearest
from genens.recipes.building import merged
from genens.recipes.files import file_name, read_toml
from genens.studies.metrics import METRICS, describe

Amount = int | float | Literal["all"]
Split = Literal["5x2", "80/20", "k-fold", "forward", "given", "file", "transductive"]
Sampling = Literal["stratified", "random", "per-class"]
_OWN_REPEATS = {"5x2": '"5x2" has five repeats', "file": '"file" has the repeats of its file'}
_TABLE_ERRORS = ("dict_type", "model_type")


def _amount(value: Any) -> Any:
    is_count = type(value) is int and value >= 0
    if not (is_count or value == "all" or (type(value) is float and 0 <= value <= 1)):
        raise InputError(f'expected a count, a share from 0 to 1, or "all", not {value!r}.')
    return value


def _amounts(value: Any) -> list[Amount]:
    amounts = [_amount(each) for each in (value if isinstance(value, list) else [value])]
    if not amounts or len(set(map(str, amounts))) < len(amounts):
        raise InputError(f"expected one or more different amounts, not {value!r}.")
    return amounts


def _axes(grid: dict[str, Any], prefix: str = "") -> dict[str, list[Any]]:
    """Return the values to try for each dotted key."""
    axes: dict[str, list[Any]] = {}
    for key, values in grid.items():
        if isinstance(values, dict):
            axes |= _axes(values, f"{prefix}{key}.")
        elif isinstance(values, list) and 0 < len(values) == len(set(map(repr, values))):
            axes[prefix + key] = values
        else:
            raise InputError(f"{prefix}{key} needs a list of different values, not {values!r}.")
    return axes


def known(kind: str, name: str, names: Collection[str], where: str = "") -> str:
    """Return ``name`` if it is among ``names``. Pydantic says ``where`` for a single key."""
    if name not in names:
        hint = nearest(name, names) or f" The {kind}s are {', '.join(dict.fromkeys(names))}."
        prefix = f"{where}: " if where else ""
        raise InputError(f"{prefix}there is no {kind} {name!r}.{hint}")
    return name


def _published_value(value: float, entry: pydantic.ValidationInfo) -> float:
    if describe(entry.data.get("metric", "")).unit == "%" and not 0 <= value <= 1:
        raise InputError(f"expected a fraction from 0 to 1, not {value!r}.")
    return value


_Amounts = Annotated[list[Amount], PlainValidator(_amounts)]
_Metric = Annotated[str, AfterValidator(lambda name: known("metric", name, METRICS))]
_File = Annotated[str, AfterValidator(file_name)]


class _Table(BaseModel, strict=True):
    """A table of the study file, which refuses unknown keys."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            known("key", key, cls.model_fields)
        return table


class Bias(_Table):
    """Which rows are likelier to get a label. ``by`` is "class", "ease" or a column."""

    by: str
    odds: Annotated[FiniteFloat, Field(gt=0)] | dict[str, Annotated[FiniteFloat, Field(ge=0)]] = 10


class DataSettings(_Table):
    load: str | None = None
    path: _File | None = None
    train: _File | None = None
    test: _File | None = None
    target: str | int | list[str | int] | None = None
    group: str | None = None
    time: str | None = None
    splits: _File | None = None
    bias: Bias | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    keep_case: bool = False
    unlabeled_marker: str | int | float = "auto"
    column_kinds: dict[str, str] = {}
    text_encoder: str | None = None
    image_encoder: str | None = None
    vote_columns: list[str] | None = None
    rules: _File | None = None
    classes: _File | list[str | int] | dict[str, str] | None = None
    scale: Literal["standard", "none"] = "none"
    rows: int | None = Field(None, ge=4)
    repeats: int | None = Field(None, ge=1)
    note: str = ""
    missing: str = ""

    @property
    def files(self) -> list[str]:
        return [file for file in (self.path, self.train, self.test) if file is not None]

    @property
    def reader_options(self) -> dict[str, Any]:
        keys = {"target", "header", "separator", "decimal", "encoding", "sheet", "unlabeled_marker"}
        options = self.model_dump(include={*keys, "keep_case"}, exclude_unset=True)
        if str(self.unlabeled_marker).casefold() == "none":
            options["unlabeled_marker"] = None
        return options

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [key for key in ("load", "path", "train", "test") if getattr(self, key)]
        if sources not in ([], ["load"], ["path"], ["train", "test"]):
            given = " and ".join(sources)
            raise InputError(f"give load, or path, or both train and test; not {given}.")
        if not self.files and self.reader_options:
            raise InputError(f"{', '.join(self.reader_options)} can only describe a file's path.")
        if self.splits and self.rows:
            raise InputError("rows would change the splits of the file. Give only one of the two.")
        return self


class Protocol(_Table):
    """The ``[protocol]`` table: how rows are split, and how many keep their labels."""

    split: Split = "5x2"
    labeled: _Amounts
    unlabeled: _Amounts = ["all"]
    sampling: Sampling | None = None
    bias: Bias | None = None
    repeats: int = Field(5, ge=1)
    folds: int = Field(5, ge=2)

    @property
    def runs_per_repeat(self) -> int:
        return {"5x2": 2, "k-fold": self.folds, "forward": self.folds}.get(self.split, 1)


class ModelRole(BaseModel, strict=True, extra="allow"):
    """The keys of a model's table that belong to the study. The extra ones are its recipe."""

    label: str | None = None
    run: bool = True
    labeled_only: bool = False
    only: list[str] | None = None
    skip: list[str] = []
    grid: Annotated[dict[str, Any], AfterValidator(lambda grid: _axes(grid))] = {}

    def runs_on(self, data: str) -> bool:
        return self.run and data not in self.skip and (self.only is None or data in self.only)


class Published(_Table):
    """A paper's figures for one metric, data set and label count, by model."""

    metric: _Metric
    data: str
    labeled: Annotated[Amount, PlainValidator(_amount)]
    source: str
    values: dict[str, Annotated[FiniteFloat, AfterValidator(_published_value)]]


class Settings(_Table):
    """A whole study file."""

    title: str = ""
    description: str = ""
    seed: int = Field(0, ge=0)
    metrics: list[_Metric] = Field(["error"], min_length=1)
    data: dict[str, DataSettings] = Field(min_length=1)
    protocol: Protocol
    models: dict[str, ModelRole] = Field(min_length=1)
    compare: dict[Literal["baseline"], str | None] = {}
    names: dict[str, str] = {}
    published: list[Published] = Field(default_factory=list)

    @property
    def labels(self) -> dict[str, str]:
        """The shown name of each model that runs."""
        return {name: role.label or name for name, role in self.models.items() if role.run}

    def repeats_on(self, data: str) -> int:
        return self.data[data].repeats or self.protocol.repeats

    def bias_on(self, data: str) -> Bias | None:
        return self.data[data].bias or self.protocol.bias

    @property
    def baseline(self) -> str | None:
        name = self.compare.get("baseline")
        return None if name is None else self.labels.get(name, name)

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for name, role in self.models.items():
            for data in [*(role.only or ()), *role.skip]:
                known("data set", data, self.data, f"models.{name}")
        split = self.protocol.split
        if "folds" in self.protocol.model_fields_set and split not in ("k-fold", "forward"):
            raise InputError('protocol: folds is for split = "k-fold" or "forward".')
        for data, keys in self.data.items():
            if split in _OWN_REPEATS and self.repeats_on(data) != 5:
                where = f"data.{data}" if keys.repeats else "protocol"
                raise InputError(f"{where}: {_OWN_REPEATS[split]}. Leave repeats out.")
            for key, own in (("splits", "file"), ("time", "forward")):
                if (getattr(keys, key) is None) == (split == own):
                    raise InputError(f'data.{data}: the key {key} and split = "{own}" go together.')
            if not any(role.runs_on(data) for role in self.models.values()):
                raise InputError(f"no model runs on data.{data}.")
        if self.baseline is not None:
            known("model", self.baseline, self.labels.values(), "compare.baseline")
        for entry in self.published:
            known("data set", entry.data, self.data, "published")
            known("metric", entry.metric, self.metrics, "published")
            amounts = list(map(str, self.protocol.labeled))
            known("labeled amount", str(entry.labeled), amounts, "published")
            for label in entry.values:
                known("model label", label, self.labels.values(), "published")
        return self


def read_settings(content: dict[str, Any], path: Path) -> Settings:
    if "extends" in content:
        named = {file.stem: file for file in Path(__file__).with_name("named").glob("*.toml")}
        check_choice(f"{path}: extends", name := content.pop("extends"), sorted(named))
        content = merged(read_toml(named[name]), content)
    content["title"] = content.get("title") or path.stem
    try:
        return Settings.model_validate(content)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        where = ", ".join(filter(None, [str(path), ".".join(map(str, problem["loc"]))]))
        if problem["type"] == "missing":
            raise InputError(f"{where}: this key is missing.") from None
        cause = problem.get("ctx", {}).get("error")
        expected = "Input should be a table" if problem["type"] in _TABLE_ERRORS else problem["msg"]
        text = cause or f"{expected}, not {problem['input']!r}."
        raise InputError(f"{where}: {text}") from None

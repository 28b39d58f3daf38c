"""What the tables, figures and findings of a study show of one metric, and under which names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from genens.errors import InputError, nearest
from genens.studies import statistics
from genens.studies.metrics import describe
from genens.studies.results_file import Outline
from genens.studies.statistics import ROUNDING, Ranking, amount, grids_of

Names = Mapping[str, str]
SIZE = "n_estimators"
DEGENERATE = "† In some runs the model gave nearly all rows one answer, or many rows none."


def variant_name(names: Names, grid: dict[str, Any], hidden: Iterable[str] = ()) -> str:
    shown = ((key, value) for key, value in grid.items() if key not in hidden)
    return joined(*(names.get(f"{k}={value}", f"{names.get(k, k)}={value}") for k, value in shown))


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def renamed(frame: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Return the rows with their data sets and models as they are shown."""
    shown = {key: frame[key].map(lambda old: names.get(old, old)) for key in ("data", "model")}
    return frame.assign(**shown)


def check_names(names: Any, frame: pd.DataFrame, metrics: Iterable[str], earlier: Names) -> None:
    """Refuse a name for what ``frame`` lacks, and names that make two things look like one."""
    is_table = isinstance(names, Mapping)
    if not is_table or not all(isinstance(text, str) for pair in names.items() for text in pair):
        raise InputError(f"names must be a dict from each name to the text to show, not {names!r}.")
    grids = grids_of(frame)
    pairs = [pair for grid in grids.values() for pair in grid.items()]
    settings = [f"{key}={value}" for key, value in pairs]
    things = [*frame["model"].unique(), *frame["data"].unique(), *metrics, *dict(pairs)]
    known = dict.fromkeys([*things, *settings])
    for name, shown in names.items():
        if name not in known:
            hint = nearest(name, known) or f" It has {', '.join(map(repr, known))}."
            raise InputError(f"The study has nothing called {name!r} to give a name to.{hint}")
        if name in things and not shown.strip():
            raise InputError(f"The name for {name!r} is empty. Only a setting can be hidden.")
    names, owners = {**earlier, **names}, dict[tuple[str, str], str]()
    plain = ((key, name) for key in ("data", "model") for name in frame[key].unique())
    shown = [(key, name, names.get(name, name)) for key, name in plain]
    for (model, _), grid in grids.items():
        text = joined(names.get(model, model), variant_name(names, grid))
        shown.append(("series", joined(model, variant_name({}, grid)), text))
    for kind, name, text in shown:
        if (owner := owners.setdefault((kind, text), name)) != name:
            raise InputError(f"{owner!r} and {name!r} would both be shown as {text!r}. Rename one.")


class Digest:
    """One metric of a study, under the names to show.

    ``summary`` has a row for each setting, and ``headline`` only each model's largest ensemble.
    """

    def __init__(self, frame: pd.DataFrame, outline: Outline, metric: str) -> None:
        self._frame, self._outline = renamed(frame, outline.names), outline
        self._own_names = {outline.names.get(name, name): name for name in frame["data"].unique()}
        self.metric, self.names, self.per_class = metric, outline.names, outline.per_class
        about = describe(metric)
        self.about = replace(about, words=self.shown(metric, about.words))
        self.baseline = outline.baseline and self.shown(outline.baseline)
        test = "combined 5x2cv F test" if outline.split == "5x2" else "corrected resampled t test"
        self.test_used = f"{test}, {statistics.CORRECTED}"
        self.models = [*dict.fromkeys(map(self.shown, [*outline.models, *frame["model"].unique()]))]
        self.summary = statistics.summarise(self._frame, metric)
        self.headline = _at_full_size(self.summary, self.names)
        # Whether data sets make better rows of a table than models do.
        self.lists_data_sets = self.headline["data"].nunique() > self.headline["labeled"].nunique()

    def shown(self, name: str, otherwise: str | None = None) -> str:
        return self.names.get(name, otherwise or name)

    def file_name(self, part: str, *rest: str) -> str:
        """Name a table or figure by the study's own name for its data set, which never changes."""
        return "-".join([self.metric, self._own_names.get(part, part), *rest])

    def by_data_set(self) -> pd.DataFrame:
        """Return the means, with a row per label count and data set, and a column per series."""
        rows, keys = self.headline, ["labeled", "data"]
        table = rows.pivot(index=keys, columns="series", values="mean")
        order = pd.MultiIndex.from_product([in_order(rows, key) for key in keys], names=keys)
        table = table.reindex(order)[in_order(rows, "series")]
        return table.dropna(how="all").rename_axis(columns=None)

    @property
    def ranks(self) -> pd.DataFrame:
        found = ((each, *row) for each in self.rankings for row in each.mean_ranks.items())
        rows = [(each.labeled, model, rank, len(each.losses)) for each, model, rank in found]
        return pd.DataFrame(rows, columns=["labeled", "model", "mean_rank", "data_sets"])

    @property
    def rank_tests(self) -> pd.DataFrame:
        return statistics.pair_table(each.pairs for each in self.rankings)

    @cached_property
    def control_tests(self) -> pd.DataFrame:
        """Each model against the baseline, across the data sets."""
        controls = self.headline.loc[self.headline["model"] == self.baseline, "series"]
        return statistics.pair_table(each.against(set(controls)) for each in self.rankings)

    @cached_property
    def leaders(self) -> pd.Series:
        """Marks the best of ``headline`` among rivals with the same data set and label count."""
        merit = self.headline["mean"] * self.about.sign
        rivals = merit.groupby([self.headline["data"], self.headline["labeled"]])
        tied = rivals.transform("max") - merit <= ROUNDING
        return tied & (rivals.transform("size") > 1) & bool(self.about.sign)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return statistics.compare(self._frame, self.metric, self.baseline, self._outline.split)

    @cached_property
    def rankings(self) -> list[Ranking]:
        rows = self.headline
        if self.about.in_target_units:
            # The tests weigh differences across data sets, and a ratio is free of their units.
            rows = rows.assign(mean=np.log(rows["mean"].clip(lower=np.finfo(float).tiny)))
        return statistics.rankings(rows, self.about.sign)

    @cached_property
    def published(self) -> pd.DataFrame:
        """The published figures. Those of a model with one series take its name."""
        series = self.headline.groupby("model")["series"].unique()
        only = {model: names[0] for model, names in series.items() if len(names) == 1}
        rows = [
            (self.shown(entry.data), str(entry.labeled), self.shown(model), value, entry.source)
            for entry in self._outline.published
            if entry.metric == self.metric
            for model, value in entry.values.items()
        ]
        table = pd.DataFrame(rows, columns=["data", "labeled", "series", "value", "source"])
        return table.assign(series=[only.get(model, model) for model in table["series"]])


def _at_full_size(summary: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Keep each model's largest ensemble, and name every row's ``series``."""
    sizes = pd.to_numeric(summary["grid"].map(lambda grid: grid.get(SIZE)), errors="coerce")
    kept = summary[sizes.isna() | (sizes == sizes.groupby(summary["model"]).transform("max"))]
    several = kept["unlabeled"].nunique() > 1
    rows = ((row, [SIZE] if pd.notna(sizes[row.Index]) else []) for row in kept.itertuples())
    series = [joined(row.model, line_name(row, names, hidden, several)) for row, hidden in rows]
    return kept.assign(series=series)


def size_note(summary: pd.DataFrame) -> str:
    """Say which ensemble sizes `_at_full_size` kept."""
    sizes = dict.fromkeys(str(grid[SIZE]) for grid in summary["grid"] if SIZE in grid)
    return f"Ensembles are at their largest size ({' or '.join(sizes)})." if sizes else ""


def line_name(row: Any, names: Names, hidden: list[str], with_unlabeled: bool) -> str:
    """Name what sets a row of a summary apart from the others of its model."""
    unlabeled = f"{amount(row.unlabeled)} unlabelled" if with_unlabeled else ""
    return joined(variant_name(names, row.grid, hidden), unlabeled)


def in_order(rows: pd.DataFrame, column: str) -> list[str]:
    """Return a column's values in the study's order, as the setting with most results has it."""
    others = [name for name in ("data", "labeled", "series") if name != column]
    fullness = rows.groupby(others)[column].transform("size").to_numpy()
    return list(rows[column].iloc[(-fullness).argsort(kind="stable")].unique())

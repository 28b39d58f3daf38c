"""The scores of a study, and the files that keep them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genens.errors import InputError, check_choice
from genens.files.paths import as_path
from genens.storage.atomic import write_files
from genens.storage.spreadsheets import as_csv
from genens.studies import statistics
from genens.studies.digest import Digest, check_names
from genens.studies.figures import Chart, charts_of, plot
from genens.studies.report import arrange, as_latex, write_study_report
from genens.studies.results_file import Failure, Outline, read_results, results_json
from genens.studies.store import RESULTS_CSV, RESULTS_JSON


class Results:
    """The scores of a study. They come from `Study.run` or `Results.load`.

    A method's ``metric`` is the study's first by default, except in `latex`.

    Attributes
    ----------
    frame : DataFrame
        A row per finished cell: ``data``, ``model``, ``params``, a ``param_<name>`` per grid key,
        ``labeled``, ``unlabeled``, ``n_labeled``, ``n_unlabeled``, ``n_test``, ``repeat``,
        ``fold``, ``seed``, a column per metric, ``seconds``, and ``degenerate``.
    failures : DataFrame
        A row per failed cell: ``data``, ``model``, ``params``, ``labeled``, ``unlabeled``,
        ``repeat``, ``fold`` and ``message``.
    metrics : tuple of str
        The names of the study's metrics.
    versions : dict of str to list of str
        For Python and each library, every version that made a cell.
    """

    def __init__(self, frame: pd.DataFrame, outline: Outline) -> None:
        outline = outline.but(models=outline.models or [*frame["model"].unique()])
        self.frame, self._outline = frame, outline
        self.failures = pd.DataFrame(map(dict, outline.failures), columns=[*Failure.model_fields])
        self.metrics, self.versions = outline.metrics, outline.versions

    @classmethod
    def load(cls, out: str | os.PathLike[str]) -> "Results":
        """Open saved results. This needs neither the study's file, nor its data, nor its code.

        Parameters
        ----------
        out : str or path
            The folder that a study wrote, or its results.json.
        """
        path = as_path(out)
        return cls(*read_results(path if path.is_file() else path / RESULTS_JSON))

    def table(self, metric: str | None = None, data: str | None = None) -> pd.DataFrame:
        """Summarise one metric, on every data set or only on the one that ``data`` names.

        The ``mean``, ``std`` and number of ``runs`` are indexed by ``data``, ``model``, ``params``,
        ``labeled`` and ``unlabeled``.
        """
        summary = statistics.summarise(self._rows_on(data), self._metric(metric))
        return summary.set_index(statistics.SETTING)[["mean", "std", "runs"]]

    def by_data_set(self, metric: str | None = None) -> pd.DataFrame:
        """Return the means with a row per ``labeled`` and ``data``, and a column per model."""
        return self._plain(metric).by_data_set()

    def compare(self, metric: str | None = None) -> pd.DataFrame:
        """Test every other model against the baseline, on each data set.

        The test is the combined F test under "5x2", and else the corrected resampled t test.

        Returns
        -------
        DataFrame
            A row per pair, with the mean ``difference`` (model less baseline), ``f``, ``t``, ``p``,
            ``p_holm`` and a ``verdict``. Holm's correction covers the pairs that share a data set
            and its row counts. Where no test is possible, ``note`` says why.
        """
        return self._plain(metric, needs_baseline=True).comparisons

    def ranks(self, metric: str | None = None) -> pd.DataFrame:
        """Rank the models on each data set by their means, and average over the sets.

        For each amount ``labeled``, best first, the result has the ``model`` with its settings, its
        ``mean_rank``, where 1 is best, and the number of ``data_sets``.
        """
        return self._ranked(metric).ranks

    def rank_tests(self, metric: str | None = None) -> pd.DataFrame:
        """Test across data sets: all models by Friedman's test, and each pair by Wilcoxon's.

        Returns
        -------
        DataFrame
            For each amount ``labeled``, with its ``friedman`` and ``friedman_p``, a row per
            ``model`` and ``other`` that ranks below it: ``wins``, ``ties``, ``losses``, ``w``,
            ``p``, ``p_holm`` and a ``verdict``.
        """
        return self._ranked(metric).rank_tests

    def control_tests(self, metric: str | None = None) -> pd.DataFrame:
        """Test each model against the baseline across data sets, in the columns of `rank_tests`.

        Holm's correction covers only these pairs, so it takes fewer sets to find a difference.
        """
        return self._ranked(metric, needs_baseline=True).control_tests

    def select(
        self,
        *,
        models: str | Sequence[str] | None = None,
        data: str | Sequence[str] | None = None,
        labeled: Any = None,
        unlabeled: Any = None,
        params: Mapping[str, Any] | None = None,
        metrics: str | Sequence[str] | None = None,
    ) -> "Results":
        """Return a part of the results. Its ranks and corrections cover only that part.

        Parameters
        ----------
        models, data, labeled, unlabeled, metrics : a value or a list, optional
            What to keep, in the order in which to show it. All by default.
        params : dict, optional
            The same for grid keys, as in ``{"n_estimators": 5}``. Models without the key stay.
        """
        if not isinstance(params, Mapping | None):
            raise InputError(
                f"params must be a dict from a grid key to its values, not {params!r}."
            )
        frame, outline = self.frame, self._outline
        asked = {"data": data, "model": models, "labeled": labeled, "unlabeled": unlabeled}
        by_column = {column: wanted for column, wanted in asked.items() if wanted is not None}
        places = {key: _places(key, frame[key], wanted) for key, wanted in by_column.items()}
        grids = statistics.grids_of(frame)
        variants = zip(frame["model"], frame["params"], strict=True)
        by_key = pd.DataFrame([grids[each] for each in variants], frame.index, dtype=object)
        for key, wanted in (params or {}).items():
            check_choice("a key of params", key, by_key.columns)
            # A model without the key stays.
            places[f"param_{key}"] = _places(key, by_key[key], wanted).mask(by_key[key].isna(), 0)
        # Sort by data set, model, grid keys and amounts, each in the order asked for or as it was.
        order = {column: pd.factorize(frame[column])[0] for column in ("data", "model")} | places
        order = dict(sorted(order.items(), key=lambda item: item[0] in ("labeled", "unlabeled")))
        ranked = pd.DataFrame({key: np.asarray(value) for key, value in order.items()}).dropna()
        kept = frame.iloc[ranked.sort_values(list(order), kind="stable").index]
        if kept.empty:
            raise InputError("No finished cell has all the chosen values. Choose fewer, or others.")
        names = pd.Series(outline.metrics, outline.metrics)
        if metrics is not None:
            names = _places("metric", names, metrics).dropna().sort_values()
        kept = kept.drop(columns=[name for name in outline.metrics if name not in names])
        kept = kept.reset_index(drop=True)
        return Results(kept, _outline_of(kept, outline, tuple(names.index), list(by_column)))

    def rename(self, names: Mapping[str, str]) -> "Results":
        """Return the results with other names in LaTeX, figures and the report.

        Parameters
        ----------
        names : dict
            The text to show for a model, data set, metric or grid key, or for a setting such as
            ``"unlabeled_weight=0"``, which "" hides. Arguments and data frames keep the old names.
        """
        check_names(names, self.frame, self.metrics, self._outline.names)
        return Results(self.frame, self._outline.but(names={**self._outline.names, **names}))

    def latex(
        self, metric: str | None = None, *, rows: str | None = None, columns: str | None = None
    ) -> str:
        """Return the means, and any ranks, as LaTeX tables, which need booktabs and graphicx.

        Parameters
        ----------
        metric : str, optional
            All of the study's by default.
        rows, columns : {"data", "model", "labeled"}, optional
            Each value of the third gets a table. By default, as in the report.
        """
        found = (arrange(each, rows, columns) for each in self._digests(metric))
        return "\n".join(as_latex(table) for each in found for table in each)

    def figures(self) -> pd.DataFrame:
        """List the report's figures, by the name that `draw` takes.

        Each has the ``rows`` and ``columns`` of its panels, and a ``caption``.
        """
        found = {name: (*chart.shape, chart.caption) for name, chart in self._charts().items()}
        return pd.DataFrame.from_dict(found, "index", columns=["rows", "columns", "caption"])

    def draw(self, name: str, ax: Any = None) -> Any:
        """Draw a figure of the report, and return its axes.

        Parameters
        ----------
        name : str
            One that `figures` lists.
        ax : matplotlib Axes, or an array of them with one for each panel, optional
            Where to draw. A new figure by default.
        """
        charts = self._charts()
        check_choice("name", name, charts)
        return charts[name].on(ax)

    def plot(
        self,
        metric: str | None = None,
        data: str | None = None,
        x: str = "labeled",
        ax: Axes | None = None,
        *,
        labeled: str | float | None = None,
    ) -> Axes:
        """Draw a metric's mean and standard deviation, and return the axes.

        Parameters
        ----------
        metric, data : str, optional
            The study's first by default.
        x : str
            "labeled", "unlabeled" or a numeric grid key. Unless it is "n_estimators", ensembles
            are drawn at their largest size.
        ax : matplotlib Axes, optional
            Where to draw. New axes by default.
        labeled : str or number, optional
            The label count to draw where ``x`` is something else. The largest by default.
        """
        metric = self._metric(metric)
        scored = self._rows_on(data).dropna(subset=metric)
        if scored.empty:
            raise InputError(f"No finished cell has the metric {metric!r} to draw.")
        frame = self._rows_on(scored["data"].iloc[0])
        return plot(Digest(frame, self._outline, metric), x, labeled, ax)

    def report(self, out: str | os.PathLike[str]) -> None:
        """Write report.html, CSV summaries, tables and figures in a folder: all, or none."""
        write_study_report(self.frame, self._outline, self.failures, as_path(out))

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write results.csv, and results.json for `load`, in a folder: both, or neither."""
        folder, document = as_path(out), results_json(self.frame, self._outline)
        write_files({folder / RESULTS_CSV: as_csv(self.frame), folder / RESULTS_JSON: document})

    def _metric(self, metric: str | None) -> str:
        if metric is None:
            return self.metrics[0]
        check_choice("metric", metric, self.metrics)
        return metric

    def _digests(self, metric: str | None = None) -> list[Digest]:
        metrics = self.metrics if metric is None else [self._metric(metric)]
        return [Digest(self.frame, self._outline, name) for name in metrics]

    def _charts(self) -> dict[str, Chart]:
        return {name: chart for each in self._digests() for name, chart in charts_of(each).items()}

    def _plain(self, metric: str | None, needs_baseline: bool = False) -> Digest:
        if needs_baseline and self._outline.baseline is None:
            raise InputError("The study has no baseline. Name a model as baseline in [compare].")
        return Digest(self.frame, self._outline.but(names={}), self._metric(metric))

    def _ranked(self, metric: str | None, needs_baseline: bool = False) -> Digest:
        if not (digest := self._plain(metric, needs_baseline)).about.sign:
            raise InputError(f"{digest.metric} is neither better high nor low, so it has no ranks.")
        if not digest.rankings:
            raise InputError(
                "Ranks need two models with all their runs on the same two or more data sets. "
                "On one set, use table or compare."
            )
        return digest

    def _rows_on(self, data: str | None) -> pd.DataFrame:
        if data is None:
            return self.frame
        check_choice("data", data, list(self.frame["data"].unique()))
        return self.frame[self.frame["data"] == data]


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

"""The scores of a study, and the files that keep them."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from matplotlib.axes import Axes
from pydantic import TypeAdapter

from genens.datasets.formats import as_path
from genens.errors import InputError, check_choice
from genens.storage.atomic import write_files
from genens.storage.spreadsheets import spreadsheet_csv
from genens.studies import curves, statistics, tables

FORMAT_VERSION = 1
# Entry n rewrites a document of format n as one of format n + 1.
_MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}
_TEXT = ["data", "model", "params", "labeled", "unlabeled"]
_NUMBERS = ["n_labeled", "n_unlabeled", "n_test", "repeat", "fold", "seed", "seconds"]


@dataclass(frozen=True)
class Outline:
    """What a study was, apart from its scores.

    Attributes
    ----------
    baseline : str or None
        The label of the model that the others are tested against.
    data_notes : dict
        A remark for each data set that needs one.
    published : list of dict
        Each has ``metric``, ``data``, ``labeled``, ``source`` and ``values``, a fraction by model.
    failures : list of dict
        Each has ``data``, ``model``, ``params``, ``labeled``, ``unlabeled``, ``repeat``, ``fold``
        and ``message``.
    """

    title: str
    description: str
    split: Literal["5x2", "given", "transductive"]
    metrics: tuple[str, ...]
    baseline: str | None = None
    data_notes: dict[str, str] = field(default_factory=dict)
    published: list[dict[str, Any]] = field(default_factory=list)
    seed: int = 0
    quick: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    failures: list[dict[str, Any]] = field(default_factory=list)


class Results:
    """The scores of a study.

    Attributes
    ----------
    frame : DataFrame
        A row per finished cell: ``data``, ``model``, ``params``, a ``param_<name>`` per grid key,
        ``labeled``, ``unlabeled``, ``n_labeled``, ``n_unlabeled``, ``n_test``, ``repeat``,
        ``fold``, ``seed``, a column per metric, and ``seconds``.
    outline : Outline
    """

    def __init__(self, frame: pd.DataFrame, outline: Outline) -> None:
        needed = [*_TEXT, *_NUMBERS, *outline.metrics]
        missing = [name for name in needed if name not in frame]
        if missing and len(frame):
            raise InputError(f"The results have no column {missing[0]!r}.")
        self.frame = frame.reindex(columns=[*frame, *missing])
        self.outline = outline

    def table(self, metric: str | None = None, data: str | None = None) -> pd.DataFrame:
        """Return the ``mean``, ``std`` and number of ``runs`` of a metric, by default the first.

        The index is ``data``, ``model``, ``params``, ``labeled`` and ``unlabeled``. ``data`` keeps
        one data set.
        """
        summary = self._summary(self._metric(metric), data)
        return summary.set_index(statistics.SETTING)[["mean", "std", "runs"]]

    def compare(self, metric: str | None = None) -> pd.DataFrame:
        """Test every other model against the baseline, by the combined 5x2cv F test.

        Returns
        -------
        DataFrame
            A row per pair, with the mean ``difference`` (model less baseline), ``f``, ``p``,
            ``p_holm`` and a ``verdict``. Holm's correction covers the pairs that share a data set
            and its row counts. Where no test is possible, ``note`` says why.
        """
        outline = self.outline
        if outline.baseline is None:
            raise InputError("The study has no baseline. Name a model as baseline in [compare].")
        return statistics.compare(self.frame, self._metric(metric), outline.baseline, outline.split)

    def latex(self, metric: str | None = None) -> str:
        """Return the tables of one metric, or of all. They need booktabs and graphicx."""
        metrics = self.outline.metrics if metric is None else [self._metric(metric)]
        found = (digest(self, name) for name in metrics)
        return "\n".join(tables.as_latex(table) for each in found for table in tables.arrange(each))

    def plot(
        self,
        metric: str | None = None,
        data: str | None = None,
        x: str = "labeled",
        ax: Axes | None = None,
        *,
        labeled: str | float | None = None,
    ) -> Axes:
        """Draw a metric's mean and standard deviation on ``ax``, and return the axes.

        Parameters
        ----------
        metric, data : str, optional
            The study's first by default.
        x : str
            "labeled", "unlabeled" or a numeric grid key. Unless it is "n_estimators", ensembles
            are drawn at their largest size.
        labeled : str or number, optional
            The label count to draw where ``x`` is something else. The largest by default.
        """
        metric = self._metric(metric)
        summary = self._summary(metric, data)
        if summary.empty:
            raise InputError(
                f"No finished cell has the metric {metric!r}, so nothing can be drawn."
            )
        summary = summary[summary["data"] == summary["data"].iloc[0]]
        return curves.plot(summary, metric, x, labeled, ax)

    def report(self, out: str | os.PathLike[str]) -> None:
        """Write report.html, summary.csv, comparisons.csv, tables and figures into ``out``."""
        # The report is built on this module, so it cannot be imported at the top.
        from genens.report.study_report import write_study_report

        write_study_report(self, out)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write results.csv, and results.json for `load`, into the folder ``out``."""
        cells = self.frame.astype(object).where(self.frame.notna(), None)
        document = {
            "format_version": FORMAT_VERSION,
            "outline": asdict(self.outline),
            "types": {name: str(dtype) for name, dtype in self.frame.dtypes.items()},
            "columns": cells.to_dict("list"),
        }
        write_files(
            {
                as_path(out) / "results.csv": spreadsheet_csv(self.frame),
                as_path(out) / "results.json": json.dumps(document, default=_plain).encode(),
            }
        )

    @classmethod
    def load(cls, out: str | os.PathLike[str]) -> "Results":
        """Return the results saved in the folder ``out``, or in the results.json that it names."""
        path = as_path(out)
        path = path if path.is_file() else path / "results.json"
        try:
            document = json.loads(path.read_bytes())
            version = document["format_version"]
            if version <= FORMAT_VERSION:
                for older in range(version, FORMAT_VERSION):
                    document = _MIGRATIONS[older](document)
                return cls._from_document(document)
        except OSError as error:
            raise InputError(
                f"Cannot read {path}: {error.strerror}. Give the folder that a study wrote."
            ) from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise _damaged(path) from error
        raise InputError(
            f"{path} has format {version}, and this genens reads up to {FORMAT_VERSION}. "
            "Upgrade genens."
        )

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> "Results":
        columns = {
            name: pd.Series(values, dtype=document["types"][name])
            for name, values in document["columns"].items()
        }
        if len({len(column) for column in columns.values()}) != 1:
            raise ValueError("the columns differ in length")
        return cls(pd.DataFrame(columns), TypeAdapter(Outline).validate_python(document["outline"]))

    def _metric(self, metric: str | None) -> str:
        if metric is None:
            return self.outline.metrics[0]
        check_choice("metric", metric, self.outline.metrics)
        return metric

    def _summary(self, metric: str, data: str | None) -> pd.DataFrame:
        if data is None:
            return statistics.summarise(self.frame, metric)
        check_choice("data", data, list(self.frame["data"].unique()))
        return statistics.summarise(self.frame[self.frame["data"] == data], metric)


def digest(results: Results, metric: str) -> tables.Digest:
    """Gather what tables and figures show of one metric."""
    frame, outline = results.frame, results.outline
    summary = statistics.summarise(frame, metric)
    headline = tables.at_full_size(summary)
    return tables.Digest(
        metric,
        summary,
        headline,
        statistics.compare(frame, metric, outline.baseline, outline.split),
        tables.published_figures(outline.published, metric, headline),
    )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged, or is not the results.json of a study. "
        "Run the study again with the same folder to rewrite it."
    )

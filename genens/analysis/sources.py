"""How an ensemble's sources of votes differ, and whether they err together."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from genens.analysis import base, plots
from genens.analysis.predictions import Sample
from genens.data.sources import meetings
from genens.report.page import axes

# Two sources are compared if they meet on so many rows. The plots show those with most votes.
_FEWEST_SHARED, _MOST_DRAWN = 10, 30


class SourceAnalysis(base.Report):
    """The diversity of the vote columns, rules and class descriptions, where two both vote.

    Attributes
    ----------
    sources : DataFrame
        Each source's ``coverage`` of the rows, the fit's ``accuracy`` and ``trust``, and its
        ``disagreement``: the share of the others' votes on its rows that differ from its own.
    disagreement : DataFrame of shape (sources, sources)
        The share of their common rows on which two differ; NaN with fewer than ten such rows.
    error_correlation : DataFrame of shape (sources, sources), or None
        Pearson's correlation between being wrong, on their common labelled rows.
    n_rows, model_name
        As for `Analysis`.
    """

    def __init__(self, sample: Sample, votes: np.ndarray) -> None:
        model, has_voted = sample.voters.model, votes.any(0)
        super().__init__(sample, len(votes), f"{has_voted.sum()} sources")
        self.sources = model.sources_.loc[has_voted, ["coverage", "accuracy", "trust"]]
        names, votes = self.sources.index, votes[:, has_voted]
        met, same = meetings(votes)
        self.disagreement = pd.DataFrame(1 - same / _if_enough(met), names, list(names))
        self.sources["coverage"] = met.diagonal() / len(votes)
        self.sources["disagreement"] = (met - same).sum(1) / _if_enough(met.sum(1) - met.diagonal())
        self.error_correlation: pd.DataFrame | None = None
        if (labeled := sample.labeled).any():
            truth = 1 + sample.voters.task.codes(sample.truth[labeled])[:, None]
            wrong = pd.DataFrame(votes[labeled] != truth, columns=names).where(votes[labeled] > 0)
            correlation = wrong.astype(float).corr(min_periods=_FEWEST_SHARED)
            self.error_correlation = correlation if len(_pairs(correlation)) else None

    @classmethod
    def of(cls, sample: Sample) -> "SourceAnalysis | None":
        """Return None unless two sources vote on the rows."""
        if sample.voters.evaluation.sources is None:
            return None
        votes = sample.voters.model.encode(sample.X).blocks["votes"]
        return cls(sample, votes) if votes.any(0).sum() > 1 else None

    def _findings(self) -> Iterator[str]:
        apart, n = _pairs(self.disagreement), len(self.sources)
        if apart.empty:
            yield f"No two of the {n} sources share enough rows to be compared."
            return
        closest = f"; {base.closest(apart)} are closest ({apart.min():.1%})"
        yield (
            f"Where two of the {n} sources both vote, they differ on {apart.mean():.1%} of the "
            f"rows on average{closest if len(apart) > 1 else ''}."
        )
        if self.error_correlation is None:
            yield "Whether the sources err together is unknown: that needs more labelled rows."
        else:
            mean = _pairs(self.error_correlation).mean()
            yield f"Two sources' errors have a correlation of {mean:.2f} on average."

    def plot_disagreement(self, ax: Axes | None = None) -> Axes:
        """Draw how often two sources differ, for the thirty with the most votes."""
        table, unit = self._largest(self.disagreement), "Share of common rows that differ"
        apart, norm, write = table.fillna(1).to_numpy(), Normalize(0, 1), "{:.0%}".format
        return plots.heat_map(axes(ax), table, unit, apart, norm, write, "few\nrows")

    def plot_correlation(self, ax: Axes | None = None) -> Axes:
        """Draw the correlation of two sources' mistakes, for the thirty with the most votes."""
        table = self._largest(base.needed(self.error_correlation, "labels"))
        return plots.correlation_map(axes(ax), table, "few")

    def _largest(self, table: pd.DataFrame) -> pd.DataFrame:
        names = self.sources["coverage"].nlargest(_MOST_DRAWN).index
        return table.loc[names, names]


def _if_enough(counts: np.ndarray) -> np.ndarray:
    return np.where(counts >= _FEWEST_SHARED, counts, np.nan)


def _pairs(table: pd.DataFrame) -> pd.Series:
    return base.pair_table({"value": table.to_numpy()}, table.index)["value"].dropna()

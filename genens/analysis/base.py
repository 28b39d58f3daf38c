"""What the analyses of classes and of a number share: tables, plots, findings and the page."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genens.analysis import plots
from genens.analysis.predictions import AgentPredictions, Sample
from genens.errors import InputError
from genens.files.paths import as_path
from genens.report.page import axes, render
from genens.storage.atomic import write_files

Write = Callable[[float], str]

_DISPUTED_ROWS = 100
_FEW_ROWS = 100
# A relative change smaller than this is called none.
_SMALL_CHANGE = 0.05
_PROPER_NAMES = {"kl": "KL", "q": "Q", "jensen_shannon": "Jensen-Shannon"}


class Report(ABC):
    """Findings, and the page that shows them."""

    @property
    @abstractmethod
    def findings(self) -> list[str]:
        """What the figures say, in plain sentences."""

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report as one file that works offline.

        An earlier file at ``path`` is replaced only once the new one is complete.
        """
        write_files({as_path(path): self._page().encode()})

    def _repr_html_(self) -> str:
        # The frame keeps the page's style out of the notebook.
        return (
            f'<iframe title="Diversity report" srcdoc="{escape(self._page())}" '
            'style="width: 100%; height: 48rem; border: 0"></iframe>'
        )

    @abstractmethod
    def _page(self) -> str: ...


class BaseAnalysis(Report):
    """What an analysis has whatever the target. Its subclasses describe each attribute."""

    pairs: pd.DataFrame
    disputed: pd.DataFrame
    score: float | None = None
    losses: pd.DataFrame | None = None
    sources: Any = None

    def __init__(
        self, sample: Sample, n_rows: int, held_out: AgentPredictions | None, **apart: np.ndarray
    ) -> None:
        source = sample.source
        self.model_name, self.metric = type(source.model).__name__, source.task.metric
        self.notes, self.n_rows = tuple(sample.notes), n_rows
        self.n_scored = len(held_out.rows) if held_out else 0
        names = pd.Index(source.names, name="agent")
        self.agents = pd.DataFrame({"kind": source.kinds, "trust": source.trust}, names)
        board = source.evaluation.leaderboard
        if board is not None and "view" in board and board["view"].nunique() > 1:
            self.agents.insert(1, "view", board["view"][source.agents].to_numpy())
        self.agreement = _before_and_after(source.agents, apart)
        self.history = _history(source.model) if self.agreement is None else None
        trust = getattr(source.model, "peer_trust_", None)
        self.peer_trust = trust if trust is not None and trust.any(axis=None) else None

    def plot_peers(self, ax: Axes | None = None) -> Axes:
        """Draw who learns from whom, and how far each agent trusts each of its peers."""
        return plots.trust_grid(axes(ax), needed(self.peer_trust, "agents that learned from peers"))

    def plot_accuracy_diversity(self, ax: Axes | None = None) -> Axes:
        """Draw each agent's held-out score against its disagreement with the others."""
        score = needed(self.score, "labels")
        return plots.score_against_diversity(axes(ax), self.agents, score, self.metric)

    def plot_agreement(self, ax: Axes | None = None) -> Axes:
        """Draw how agreement changed each agent's distance from the others."""
        if self.history is not None:
            return plots.agreement_history(axes(ax), self.history)
        agreement = needed(self.agreement, "an AgreementEnsemble whose agents were coupled")
        return plots.before_and_after(axes(ax), agreement, self.metric)

    def __repr__(self) -> str:
        heading = f"{self.model_name}: {len(self.agents)} agents on {self.n_rows:,} rows"
        return "\n- ".join([heading, *self.findings])

    def _page(self) -> str:
        agents = self.agents.sort_values("trust", ascending=False, kind="stable")
        if "view" in agents:
            # The table is a column wider, so long names need a place to wrap.
            agents = agents.rename(index=lambda name: name.replace("+", " +"))
        return page_of(analysis=self, agents=agents, sources=self.sources)


def page_of(**parts: Any) -> str:
    return render(
        Path(__file__).with_name("page.html"),
        heading=lambda column: _PROPER_NAMES.get(column, column.replace("_", " ")),
        partial=partial,
        **parts,
    )


def needed(value: Any, what: str) -> Any:
    if value is None:
        raise InputError(f"This plot needs {what}, which this analysis does not have.")
    return value


def _history(model: Any) -> pd.DataFrame | None:
    if not hasattr(model, "history_"):
        return None
    wide = model.history_.pivot_table("agreement", "step", "agent", sort=False)
    return wide if len(wide.dropna()) > 1 else None


def mean_to_others(matrix: np.ndarray) -> np.ndarray:
    """Return each row's mean without the diagonal, which is zero."""
    return matrix.sum(axis=1) / (len(matrix) - 1)


def _before_and_after(agents: list[str], matrices: dict[str, np.ndarray]) -> pd.DataFrame | None:
    """Compare the agents' first votes, and their last, if agreement moved one of several."""
    places: dict[str, list[int]] = {}
    for at, agent in enumerate(agents):
        places.setdefault(agent, []).append(at)
    if len(places) in (1, len(agents)):
        return None
    first, last = ([own[end] for own in places.values()] for end in (0, -1))
    columns = {
        f"{name}_{stage}": mean_to_others(matrix[np.ix_(at, at)])
        for name, matrix in matrices.items()
        for stage, at in (("before", first), ("after", last))
    }
    return pd.DataFrame(columns, index=pd.Index(list(places), name="agent"))


def square(matrix: np.ndarray, names: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(matrix, names, list(names))


def pair_table(matrices: dict[str, np.ndarray], names: pd.Index) -> pd.DataFrame:
    first, second = np.triu_indices(len(names), 1)
    index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
    return pd.DataFrame({name: one[first, second] for name, one in matrices.items()}, index)


def loss_table(**splits: Any) -> pd.DataFrame:
    index, columns = pd.Index(list(splits), name="loss"), ["members", "diversity", "ensemble"]
    return pd.DataFrame([vars(split) for split in splits.values()], index, columns)


def most_disputed(per_row: np.ndarray) -> np.ndarray:
    return np.argsort(-per_row, kind="stable")[:_DISPUTED_ROWS]


def opening(analysis: BaseAnalysis, is_alike: bool) -> str:
    """Begin the first finding: whether the agents differ."""
    verdict, n = "are all but identical" if is_alike else "differ", len(analysis.agents)
    return f"The {n} agents {verdict}: {'they' if n == 2 else 'on average, two of them'}"


def extremes(analysis: BaseAnalysis, is_farthest: str, write: Write) -> str:
    apart, between = analysis.agents.disagreement, analysis.pairs.disagreement
    return (
        f"{apart.idxmax()} {is_farthest} the others ({write(apart.max())}); "
        f"{' and '.join(between.idxmin())} are the closest pair ({write(between.min())})."
    )


def comparison(
    analysis: BaseAnalysis, metric: str, write: Write, lower_is_better: bool = False
) -> Iterator[str]:
    """Set the ensemble's score beside those of its agents."""
    scores, own = analysis.agents.score, analysis.score
    if own is None or math.isnan(own):
        return
    name = scores.idxmin() if lower_is_better else scores.idxmax()
    best = scores[name]
    less, more = ("better than", "worse than") if lower_is_better else ("below", "above")
    relation = "level with" if write(own) == write(best) else more if own > best else less
    yield (
        f"On {analysis.n_scored:,} held-out rows the ensemble's {metric} is {write(own)}, "
        f"{relation} the best agent in hindsight ({name}, {write(best)}); the agents average "
        f"{write(scores.mean())}."
    )


def closing_findings(analysis: BaseAnalysis, how: str, write: Write) -> Iterator[str]:
    """Say what agreement did to ``how`` the agents disagree, and what the figures are worth."""
    if analysis.agreement is not None:
        before, after = analysis.agreement[["disagreement_before", "disagreement_after"]].mean()
        span = f"from {write(before)} to {write(after)}"
        if abs(after - before) <= _SMALL_CHANGE * before:
            yield f"Agreement hardly changed {how} two agents disagree: {span}."
        elif after > before:
            yield f"Agreement moved the agents apart: their disagreement rose {span}."
        else:
            used = 1 - after / before
            yield f"Agreement used up {used:.0%} of the disagreement, which fell {span}."
    if analysis.history is not None:
        first, last = analysis.history.mean(axis=1).iloc[[0, -1]]
        span = f"from {first:.1%} to {last:.1%}"
        yield f"Over training, the agents' overlap with the consensus went {span}."
    if not analysis.n_scored:
        yield "Whether their differences help is unknown: that needs held-out labelled rows."
    elif analysis.n_scored < _FEW_ROWS:
        yield f"With only {analysis.n_scored} labelled rows, the figures that use them are rough."

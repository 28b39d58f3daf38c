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
from genens.analysis.predictions import AgentPredictions, Sample, Voters
from genens.data.number_task import Number
from genens.errors import InputError
from genens.files.paths import as_path
from genens.report.page import axes, render
from genens.storage.atomic import write_files

Write = Callable[[float], str]

_FEW_ROWS = 100
# A relative change smaller than this is called none.
_SMALL_CHANGE = 0.05
_PROPER_NAMES = {"kl": "KL", "q": "Q", "jensen_shannon": "Jensen-Shannon"}


class Report(ABC):
    """Findings, and the page that shows them."""

    def __init__(self, sample: Sample, n_rows: int, subjects: str) -> None:
        self.model_name, self.n_rows = type(sample.voters.model).__name__, n_rows
        self._subjects = subjects

    @abstractmethod
    def _findings(self) -> Iterator[str]: ...

    @property
    def findings(self) -> list[str]:
        """What the figures say, in plain sentences."""
        return list(self._findings())

    def __repr__(self) -> str:
        heading = f"{self.model_name}: {self._subjects} on {self.n_rows:,} rows"
        return "\n- ".join([heading, *self._findings()])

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

    def _page(self) -> str:
        return render(
            Path(__file__).with_name("page.html"),
            a=self,
            heading=lambda column: _PROPER_NAMES.get(column, column.replace("_", " ")),
            partial=partial,
        )


class BaseAnalysis(Report):
    """What an analysis has whatever the target. Its subclasses describe each attribute."""

    disputed: pd.DataFrame
    score: float | None = None
    losses: pd.DataFrame | None = None

    def __init__(
        self, sample: Sample, fitted: AgentPredictions, training: bool | None, **apart: np.ndarray
    ) -> None:
        """``apart`` has each measure of how far two votes are apart. ``fitted`` is used up."""
        voters, names = sample.voters, pd.Index(sample.voters.names, name="agent")
        super().__init__(sample, len(fitted.rows), f"{len(names)} agents")
        self.metric, self.n_scored = voters.task.metric, 0
        matrices = {name: (matrix + matrix.T) / 2 for name, matrix in reversed(apart.items())}
        means = {name: mean_to_others(matrices[name]) for name in apart}
        self.agents = pd.DataFrame({"kind": voters.kinds, "trust": voters.trust, **means}, names)
        if held_out := sample.hold_out(fitted, training):
            truth = sample.truth[held_out.rows]
            scorer, weights = voters.evaluation.scorer(truth), voters.evaluation.weights
            self.n_scored, self.score = len(truth), scorer.score(held_out.consensus)
            self.agents["score"] = [scorer.score(weights.reweight(vote)) for vote in held_out.votes]
            with_labels = self.use_labels(voters, held_out, truth)
            # The disagreement needs no labels, so that of all rows is the one to keep.
            matrices |= {name: one for name, one in with_labels.items() if name not in matrices}
        self.pairs, self.notes = pair_table(matrices, names), tuple(sample.notes)
        board = voters.evaluation.leaderboard
        if board is not None and "view" in board and board["view"].nunique() > 1:
            self.agents.insert(1, "view", board["view"][voters.agents].to_numpy())
        self.agreement, self.history = _before_and_after(voters.agents, apart), None
        if self.agreement is None and hasattr(voters.model, "history_"):
            wide = voters.model.history_.pivot_table("agreement", "step", "agent", sort=False)
            self.history = wide if len(wide.dropna()) > 1 else None
        trust = getattr(voters.model, "peer_trust_", None)
        self.peer_trust = trust if trust is not None and trust.any(axis=None) else None

    @abstractmethod
    def use_labels(self, voters: Voters, held_out: AgentPredictions, truth: np.ndarray) -> Any:
        """Fill in the tables that need labels, and return the matrices of pairs, by name."""

    def plot_peers(self, ax: Axes | None = None) -> Axes:
        """Draw who learns from whom, and how far each agent trusts each of its peers."""
        return plots.trust_map(axes(ax), needed(self.peer_trust, "agents that learned from peers"))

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

    def opening_sentences(
        self, is_alike: bool, detail: str, farthest: str, write: Write
    ) -> Iterator[str]:
        """Say whether the agents differ, and which of them most and least."""
        verdict, n = "are all but identical" if is_alike else "differ", len(self.agents)
        who = "they" if n == 2 else "on average, two of them"
        yield f"The {n} agents {verdict}: {who} {detail}."
        apart, between = self.agents.disagreement, self.pairs.disagreement
        if n > 2 and not is_alike and not apart.any():
            yield "They differ only in how sure they are."
        elif n > 2 and not is_alike:
            yield (
                f"“{apart.idxmax()}” {farthest} the others ({write(apart.max())}); "
                f"{closest(between)} are the closest pair ({write(between.min())})."
            )

    def gains_sentences(self, loss: str, fall: str, write: Write) -> Iterator[str]:
        """Say what averaging gains, and set the ensemble's score beside those of its agents."""
        members, gain, _ = needed(self.losses, "labels").iloc[0]
        is_number, scores, own = self.metric == Number.metric, self.agents.score, self.score
        if gain <= 0.01 * members or (members < 1e-4 and not is_number):
            yield f"Averaging gains next to nothing: it hardly changes the agents' {loss}."
        else:
            taken = f"takes {gain / members:.0%} off their {loss}"
            yield f"Averaging the agents by their trust {taken}, {fall}."
        if own is None or math.isnan(own):
            return
        best = scores.idxmin() if is_number else scores.idxmax()
        relation = "better than" if (own < scores[best]) == is_number else "worse than"
        yield (
            f"On {self.n_scored:,} held-out rows the ensemble's "
            f"{'RMSE' if is_number else self.metric} is {write(own)}, "
            f"{'level with' if write(own) == write(scores[best]) else relation} the best agent in "
            f"hindsight (“{best}”, {write(scores[best])}); agents average {write(scores.mean())}."
        )

    def closing_sentences(self, write: Write) -> Iterator[str]:
        """Say what agreement changed, and what the figures are worth."""
        if self.agreement is not None:
            before, after = self.agreement[["disagreement_before", "disagreement_after"]].mean()
            span = f"from {write(before)} to {write(after)}"
            if abs(after - before) <= _SMALL_CHANGE * before:
                yield f"Agreement hardly changed the agents' disagreement: {span}."
            elif after > before:
                yield f"Agreement moved the agents apart: their disagreement rose {span}."
            else:
                yield f"Agreement cut the agents' disagreement by {1 - after / before:.0%}, {span}."
        if self.history is not None:
            first, last = self.history.mean(axis=1).iloc[[0, -1]]
            span = f"from {first:.1%} to {last:.1%}"
            yield f"Over training, the agents' overlap with the consensus went {span}."
        if not self.n_scored:
            yield "Whether their differences help is unknown: that needs held-out labelled rows."
        elif self.n_scored < _FEW_ROWS:
            yield f"With only {self.n_scored} labelled rows, the figures that use them are rough."


def needed(value: Any, what: str) -> Any:
    if value is None:
        raise InputError(f"This plot needs {what}, which this analysis does not have.")
    return value


def closest(pairs: pd.Series) -> str:
    return "“{}” and “{}”".format(*pairs.idxmin())


def mean_to_others(matrix: np.ndarray) -> np.ndarray:
    """Return each row's mean without the diagonal, which is zero."""
    return matrix.sum(axis=1) / (len(matrix) - 1)


def _before_and_after(agents: list[str], matrices: dict[str, np.ndarray]) -> pd.DataFrame | None:
    """Compare the agents' first votes, and their last, if agreement moved one of several."""
    places = pd.Series(range(len(agents)), pd.Index(agents, name="agent"))
    ends = places.groupby("agent", sort=False).agg(before="first", after="last")
    if len(ends) in (1, len(agents)):
        return None
    columns = {
        f"{name}_{stage}": mean_to_others(matrix[np.ix_(at, at)])
        for name, matrix in matrices.items()
        for stage, at in ends.items()
    }
    return pd.DataFrame(columns, ends.index)


def pair_table(matrices: dict[str, np.ndarray], names: pd.Index) -> pd.DataFrame:
    first, second = np.triu_indices(len(names), 1)
    index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
    return pd.DataFrame({name: one[first, second] for name, one in matrices.items()}, index)

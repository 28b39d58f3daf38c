"""The tables and plots of a diversity analysis, from which its findings and page are made."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genens.analysis import plots
from genens.analysis.measures import Skill, Spread, mean_to_others
from genens.analysis.peers import trust_grid
from genens.analysis.predictions import Sample
from genens.analysis.sources import GenensSource
from genens.analysis.structures import arc_diagrams
from genens.diversity import model_kl
from genens.errors import InputError, check_choice
from genens.report.style import axes


class MeasuredAgents:
    """The tables and plots that an analysis has whatever the target.

    ``agreement`` is None unless agents vote both before and after it.
    """

    pairs: pd.DataFrame
    disputed: pd.DataFrame

    def __init__(
        self, sample: Sample, n_rows: int, n_scored: int, agreement: pd.DataFrame | None
    ) -> None:
        source = sample.source
        self._model_name, self.metric = type(source.model).__name__, source.task.metric
        self.notes, self.n_rows, self.n_scored = tuple(sample.notes), n_rows, n_scored
        names = pd.Index(source.names, name="agent")
        self.agents = pd.DataFrame({"kind": source.kinds, "trust": source.trust}, names)
        board = source.evaluation.leaderboard
        if board is not None and "view" in board and board["view"].nunique() > 1:
            self.agents.insert(1, "view", board["view"][source.agents].to_numpy())
        self.agreement = agreement
        self.history = _history(source.model) if agreement is None else None
        self.peer_trust = getattr(source.model, "peer_trust_", None)
        if self.peer_trust is not None and not self.peer_trust.any(axis=None):
            self.peer_trust = None
        self.score: float | None = None
        self.losses: pd.DataFrame | None = None

    def _square(self, matrix: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(matrix, self.agents.index, list(self.agents.index))

    def _pairs(self, matrices: dict[str, np.ndarray]) -> pd.DataFrame:
        names, (first, second) = self.agents.index, np.triu_indices(len(self.agents), 1)
        index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
        return pd.DataFrame({name: one[first, second] for name, one in matrices.items()}, index)

    def plot_peers(self, ax: Axes | None = None) -> Axes:
        """Draw who learns from whom, and how far each agent trusts each of its peers."""
        return trust_grid(axes(ax), needed(self.peer_trust, "agents that learned from peers"))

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


class MeasuredDiversity(MeasuredAgents):
    """The tables and plots of an `Analysis`, which describes each attribute."""

    def __init__(self, sample: Sample, training: bool | None) -> None:
        source, fitted = sample.source, sample.predict()
        spread, skill = Spread(sample, fitted), None
        out_of_fold = sample.hold_out(fitted, training)
        if out_of_fold is not None and sample.truth is not None:
            skill = Skill(source, out_of_fold, sample.truth)
        super().__init__(sample, spread.n_rows, skill.n_rows if skill else 0, spread.agreement)
        self.multilabel, self.disputed = source.task.multilabel, spread.disputed
        self.kl, own = self._square(spread.kl), spread.uncalibrated_kl
        self.uncalibrated_kl = None if own is None else self._square(own)
        matrices = {"kl": (spread.kl + spread.kl.T) / 2, "disagreement": spread.disagreement}
        self.agents = self.agents.assign(**{k: mean_to_others(one) for k, one in matrices.items()})
        self.pairs = self._pairs(matrices | (skill.pairs if skill else {}))
        self.information = skill.information if skill else None
        if skill:
            self.score, self.losses = skill.consensus_score, skill.losses
            self.agents = self.agents.assign(score=skill.scores, relevance=skill.relevance)
        self.structures = getattr(source.model, "structures_", None)
        self.model_kl = self.model_kl_error = None
        if isinstance(source, GenensSource) and source.kinds.count("generative") > 1:
            between = model_kl(source.model)
            if (between.value.notna().sum() > 1).any():
                self.model_kl, self.model_kl_error = between.value, between.standard_error

    def plot_kl(self, ax: Axes | None = None, *, calibrated: bool = True) -> Axes:
        """Draw the KL between the agents' predictions, with similar agents side by side.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        calibrated : bool
            Compare the votes as the consensus gets them, or else the agents' own probabilities.
        """
        if self.uncalibrated_kl is None:
            return plots.heat_map(axes(ax), self.kl, "KL between predictions (nats)")
        table, stage = (self.kl, "after") if calibrated else (self.uncalibrated_kl, "before")
        return plots.heat_map(axes(ax), table, f"KL {stage} calibration (nats)")

    def plot_model_kl(self, ax: Axes | None = None) -> Axes:
        """Draw the KL between the joints of the generative agents that can be compared."""
        table = needed(self.model_kl, "two generative agents that model the same columns")
        comparable = table.notna().sum() > 1
        return plots.heat_map(axes(ax), table.loc[comparable, comparable], "Model KL (nats)")

    def plot_structures(self, ax: Axes | None = None) -> Axes:
        """Draw the graph of each of the first twelve chosen networks, as arcs between columns."""
        return arc_diagrams(axes(ax), needed(self.structures, "a StructureEnsemble"))

    def plot_map(self, ax: Axes | None = None) -> Axes:
        """Draw the agents as points, the closer the more alike their predictions are."""
        return plots.agent_map(axes(ax), plots.kl_distances(self.kl.to_numpy()), self.agents)

    def plot_loss(self, ax: Axes | None = None, *, loss: str = "Brier") -> Axes:
        """Draw how much of the agents' loss their diversity takes away.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        loss : {"Brier", "log"}
        """
        losses = needed(self.losses, "labels")
        check_choice("loss", loss, list(losses.index))
        return plots.loss_steps(axes(ax), losses.loc[loss])

    def plot_information(self, ax: Axes | None = None) -> Axes:
        """Draw relevance - redundancy + conditional redundancy, beside what chance would give."""
        information = needed(self.information, "labels")
        return plots.information_steps(axes(ax), information)


def needed(value: Any, what: str) -> Any:
    if value is None:
        raise InputError(f"This plot needs {what}, which this analysis does not have.")
    return value


def _history(model: Any) -> pd.DataFrame | None:
    if not hasattr(model, "history_"):
        return None
    wide = model.history_.pivot_table("agreement", "step", "agent", sort=False)
    return wide if len(wide.dropna()) > 1 else None

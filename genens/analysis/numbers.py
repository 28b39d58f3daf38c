"""The analysis of agents that predict a number."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genens import diversity
from genens.analysis import base, plots
from genens.analysis.base import BaseAnalysis, needed
from genens.analysis.predictions import AgentPredictions, Sample
from genens.report.amounts import Amounts
from genens.report.page import axes


class NumberAnalysis(BaseAnalysis):
    """The diversity that `analyze` measured in a regressor, in the target's units.

    Whatever needs labels is None or absent without them. Each ``plot_`` method draws on ``ax``, or
    on new axes, and returns them.

    Attributes
    ----------
    agents : DataFrame
        Each agent's ``kind``, ``trust`` and mean ``disagreement`` with the others; its held-out
        RMSE as ``score``, and the mean ``correlation`` of its errors with the others'.
    pairs : DataFrame
        ``disagreement`` and ``correlation``, by ``first`` and ``second`` agent, each pair once.
    distance : DataFrame of shape (agents, agents)
        The disagreement: the root mean squared difference between two agents' predictions.
    error_correlation : DataFrame of shape (agents, agents), or None
        Pearson's correlation between two agents' held-out errors.
    losses : DataFrame or None
        In the row "squared", the ambiguity decomposition of the mean squared error, as
        ``members`` - ``diversity`` = ``ensemble``.
    disputed : DataFrame
        The hundred rows on which the agents' predictions have the largest standard deviation.
    score : float or None
        The held-out RMSE of the consensus; ``metric`` is "rmse".
    amounts : callable
        Writes a number to the digits that the findings and the page give it.
    agreement, history, peer_trust, n_rows, n_scored, notes, model_name
        As for `Analysis`, without the KL.
    """

    def __init__(self, sample: Sample, training: bool | None) -> None:
        source, fitted = sample.source, sample.predict()
        distance = diversity.pairwise_distance(fitted.votes[..., 0])
        self.disputed = _disputed(sample, fitted)
        self._spread = float(fitted.consensus[:, 0].std())
        # Agents that are closer than this are all but identical.
        self._least = 0.02 * self._spread
        held_out = sample.hold_out(fitted, training)
        super().__init__(sample, len(fitted.rows), held_out, disagreement=distance)
        names, matrices = self.agents.index, {"disagreement": distance}
        self.distance = base.square(distance, names)
        self.agents["disagreement"] = base.mean_to_others(distance)
        self.error_correlation: pd.DataFrame | None = None
        if held_out and sample.truth is not None:
            truth, P = sample.truth[held_out.rows], held_out.votes[..., 0]
            scorer = source.evaluation.scorer(truth)
            self.score = scorer.score(held_out.consensus)
            matrices["correlation"] = diversity.error_correlation(P, truth)
            self.error_correlation = base.square(matrices["correlation"], names)
            self.agents["score"] = [scorer.score(vote) for vote in held_out.votes]
            others = self.error_correlation.mask(np.eye(len(P), dtype=bool))
            self.agents["correlation"] = others.mean(axis=1)
            split = diversity.ambiguity_decomposition(P, truth, source.trust)
            self.losses = base.loss_table(squared=split)
        self.pairs = base.pair_table(matrices, names)
        self.amounts = Amounts(self.pairs["disagreement"].mean() or self.score or self._spread)

    def plot_distance(self, ax: Axes | None = None) -> Axes:
        """Draw how far apart the agents' predictions are, with similar agents side by side."""
        top = max(self.distance.to_numpy().max(), self._least) or 1.0
        scale = plots.Scale(self.distance.to_numpy(), 0, top, self.amounts)
        return plots.heat_map(axes(ax), self.distance, "Root mean squared difference", scale)

    def plot_correlation(self, ax: Axes | None = None) -> Axes:
        """Draw the correlation of the agents' held-out errors, with similar agents side by side."""
        table = needed(self.error_correlation, "labels")
        values = table.fillna(0).to_numpy()
        scale = plots.Scale(np.sqrt(1 - values), min(0, values.min()), 1, "{:.2f}".format)
        return plots.heat_map(axes(ax), table, "Correlation of errors", scale)

    def plot_map(self, ax: Axes | None = None) -> Axes:
        """Draw the agents as points, the closer the more alike their predictions are."""
        distances, unit = self.distance.to_numpy(), "the target's units"
        return plots.agent_map(axes(ax), distances, self.agents, unit, self._least or 1.0)

    def plot_loss(self, ax: Axes | None = None) -> Axes:
        """Draw the ambiguity decomposition: how much squared error the diversity takes away."""
        loss = needed(self.losses, "labels").loc["squared"]
        return plots.loss_steps(axes(ax), loss, Amounts(loss["members"]))

    @property
    def findings(self) -> list[str]:
        """What the figures say, in plain sentences."""
        return [*self._findings(), *base.closing_findings(self, "how far", self.amounts)]

    def _findings(self) -> Iterator[str]:
        write, apart = self.amounts, self.pairs["disagreement"].mean()
        is_alike = apart <= self._least
        yield (
            f"{base.opening(self, is_alike)} are {write(apart)} apart, where the ensemble's "
            f"predictions have a standard deviation of {write(self._spread)}."
        )
        if len(self.agents) > 2 and not is_alike:
            yield base.extremes(self, "is farthest from", write)
        if self.losses is None:
            return
        members, gain, ensemble = self.losses.loc["squared"]
        if gain <= 0.01 * members:
            yield "Averaging gains next to nothing: it hardly changes the agents' squared error."
        else:
            yield (
                f"Averaging the agents by their trust takes {gain / members:.0%} off their squared "
                f"error, whose root falls from {write(members**0.5)} to {write(ensemble**0.5)}."
            )
        if len(between := self.pairs["correlation"].dropna()):
            least = f"{' and '.join(between.idxmin())} err least alike ({between.min():.2f})"
            rest = f" on average; {least}" if len(between) > 1 else ""
            yield f"Their errors have a correlation of {between.mean():.2f}{rest}."
        yield from base.comparison(self, "RMSE", write, lower_is_better=True)


def _disputed(sample: Sample, fitted: AgentPredictions) -> pd.DataFrame:
    most = base.most_disputed(spread := fitted.votes[..., 0].std(0))
    rows, votes = fitted.rows[most], fitted.votes[:, most, 0]
    table = {"disagreement": spread[most], "consensus": fitted.consensus[most, 0]}
    table |= {"lowest": votes.min(0), "highest": votes.max(0)}
    if sample.truth is not None:
        table["label"] = sample.truth[rows, 0]
    return pd.DataFrame(table, index=sample.index(rows))

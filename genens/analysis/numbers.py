"""The tables and plots of an analysis of agents that predict a number."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genens import diversity
from genens.analysis import plots
from genens.analysis.measured import MeasuredAgents, needed
from genens.analysis.measures import before_and_after, mean_to_others, most_disputed, row_index
from genens.analysis.predictions import AgentPredictions, Sample
from genens.report.amounts import Amounts
from genens.report.style import axes

LOSS = "squared"


class MeasuredErrors(MeasuredAgents):
    """The tables and plots of a `NumberAnalysis`, which describes each attribute."""

    def __init__(self, sample: Sample, training: bool | None) -> None:
        source, fitted = sample.source, sample.predict()
        distance = diversity.pairwise_distance(fitted.votes[..., 0])
        self.disputed = _disputed(sample, fitted)
        # The size of a difference is judged against this.
        self._spread = float(fitted.consensus[:, 0].std())
        n_rows, out_of_fold = len(fitted.rows), sample.hold_out(fitted, training)
        super().__init__(
            sample,
            n_rows,
            len(out_of_fold.rows) if out_of_fold else 0,
            before_and_after(source.agents, {"disagreement": distance}),
        )
        self.distance = self._square(distance)
        self.agents["disagreement"] = mean_to_others(distance)
        self.error_correlation: pd.DataFrame | None = None
        matrices = {"disagreement": distance}
        if out_of_fold is not None and sample.truth is not None:
            truth, P = sample.truth[out_of_fold.rows], out_of_fold.votes[..., 0]
            scorer = source.evaluation.scorer(truth)
            self.score = scorer.score(out_of_fold.consensus)
            matrices["correlation"] = diversity.error_correlation(P, truth)
            self.error_correlation = self._square(matrices["correlation"])
            self.agents["score"] = [scorer.score(vote) for vote in out_of_fold.votes]
            others = self.error_correlation.mask(np.eye(len(P), dtype=bool))
            self.agents["correlation"] = others.mean(axis=1)
            self.losses = pd.DataFrame(
                [vars(diversity.ambiguity_decomposition(P, truth, source.trust))],
                index=pd.Index([LOSS], name="loss"),
                columns=["members", "diversity", "ensemble"],
            )
        self.pairs = self._pairs(matrices)
        self._amounts = Amounts(self.pairs["disagreement"].mean() or self.score or self._spread)

    def plot_distance(self, ax: Axes | None = None) -> Axes:
        """Draw how far apart the agents' predictions are, with similar agents side by side."""
        top = max(self.distance.to_numpy().max(), self._least) or 1.0
        scale = plots.Scale(self.distance.to_numpy(), 0, top, self._amounts)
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
        loss = needed(self.losses, "labels").loc[LOSS]
        return plots.loss_steps(axes(ax), loss, Amounts(loss["members"]))

    @property
    def _least(self) -> float:
        """Agents that are closer than this are all but identical."""
        return 0.02 * self._spread


def _disputed(sample: Sample, fitted: AgentPredictions) -> pd.DataFrame:
    most = most_disputed(spread := fitted.votes[..., 0].std(0))
    rows, votes = fitted.rows[most], fitted.votes[:, most, 0]
    table = {"disagreement": spread[most], "consensus": fitted.consensus[most, 0]}
    table |= {"lowest": votes.min(0), "highest": votes.max(0)}
    if sample.truth is not None:
        table["label"] = sample.truth[rows, 0]
    return pd.DataFrame(table, index=row_index(sample, rows))

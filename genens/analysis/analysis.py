"""``analyze``: whether an ensemble's agents differ, whether that helps, and what agreement did."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genens import diversity
from genens.analysis import base, plots
from genens.analysis.base import BaseAnalysis, needed
from genens.analysis.predictions import AgentPredictions, GenensSource, Sample, Source, take_rows
from genens.analysis.sources import SourceAnalysis
from genens.data.table import chunks
from genens.ensembles.votes import is_calibrated, uncalibrated_proba
from genens.errors import InputError, check_choice
from genens.report.fit_targets import Amounts
from genens.report.page import axes

_CHUNK_NUMBERS = 2**21
# Agents are "all but identical" below both: the share of decisions that differ, and nats of KL.
# The KL is the strict one: near a tie, even close probabilities give unlike decisions.
_SAME_DECISIONS, _SAME_KL = 0.05, 0.01


def analyze(
    model: Any, X: Any, y: Any = None, *, training: bool | None = None, groups: Any = None
) -> "Analysis | NumberAnalysis | SourceAnalysis":
    """Measure the diversity of a fitted ensemble. The model is left as it is.

    Measures that need labels never use an agent's prediction on a row whose label it trained on:
    such rows get out-of-fold predictions, from the fit or from clones fitted on five folds.
    A regressor gives a `NumberAnalysis`, and a classifier an `Analysis`. If that has a single agent
    on several sources of votes, as it does without labels, it gives a `SourceAnalysis`.

    Parameters
    ----------
    model : ensemble
        A genens ensemble, or scikit-learn's voting, bagging or forest classifier or regressor.
    X : array, DataFrame or sparse matrix of shape (rows, columns)
    y : array of shape (rows,) or (rows, labels), optional
        Labels, of which any may be unknown. Without them, only the agents' differences are shown.
    training : bool or None
        Whether a scikit-learn model was fitted on these rows. None guesses from their number, and
        says yes in doubt. A genens model recognises its own rows and ignores this.
    groups : array of shape (rows,) or None
        Each row's group, as for ``fit``, for the folds of the clones. A model that was fitted with
        groups and holds rows out itself has no need of them.
    """
    if training not in (None, True, False):
        raise InputError(f"training must be True, False or None, not {training!r}.")
    sample = Sample.read(model, X, y, groups)
    if len(sample.source.names) < 2:
        if sources := SourceAnalysis.of(sample):
            return sources
        raise InputError(f"This {type(model).__name__} has one agent, and diversity needs two.")
    return (NumberAnalysis if sample.source.is_number else Analysis)(sample, training)


class Analysis(BaseAnalysis):
    """The diversity that `analyze` measured. Whatever needs labels is None or absent without them.

    Each ``plot_`` method draws on ``ax``, or on new axes, and returns them.

    Attributes
    ----------
    agents : DataFrame
        Each agent's ``kind``, ``trust``, mean ``kl`` and ``disagreement`` with the others, and
        held-out ``score`` and ``relevance``. Where agents read different views, also ``view``.
    pairs : DataFrame
        The pairwise measures, indexed by ``first`` and ``second`` agent, each pair once.
    kl : DataFrame of shape (agents, agents)
        The mean of ``KL(row agent ‖ column agent)`` over the rows, in nats. Like every measure
        of predictions here, it takes the votes as the consensus gets them, after any calibration.
    uncalibrated_kl : DataFrame of shape (agents, agents), or None
        The same between the agents' own probabilities, if the ensemble calibrates them.
    model_kl, model_kl_error : DataFrame of shape (agents, agents), or None
        The KL between generative agents' joints, and its standard error.
    model_kl_notes : tuple of str
        Why any pair of generative agents has none.
    structures : dict or None
        The ``structures_`` of a ``StructureEnsemble``.
    sources : SourceAnalysis or None
        How the sources of votes differ, if there are several.
    peer_trust : DataFrame of shape (agents, agents), or None
        The model's ``peer_trust_``, if any agent learned from peers.
    information : Series or None
        The fields of ``diversity.Information``, the ``consensus_loss``, and the ``plug_in`` count
        of the joint with its ``baseline``.
    losses : DataFrame or None
        Brier and log loss, as ``members`` - ``diversity`` = ``ensemble``.
    agreement : DataFrame or None
        After rounds, each agent's disagreement and KL with the others, before and after.
    history : DataFrame or None
        After steps, how far each agent (a column) overlapped with the consensus at each step.
    disputed : DataFrame
        The hundred rows on which the agents differ most.
    multilabel : bool
        Whether the target is several yes-or-no labels.
    metric : str
        What a score is: "accuracy" or "macro average precision".
    score : float or None
        The held-out score of the consensus.
    n_rows, n_scored : int
        The rows analysed, and those among them that the measures with labels use.
    model_name : str
        The class of the ensemble.
    notes : tuple of str
        How the held-out predictions were got, and which rows were left out.
    """

    information: pd.Series | None = None
    model_kl: pd.DataFrame | None = None
    model_kl_error: pd.DataFrame | None = None
    model_kl_notes: tuple[str, ...] = ()

    def __init__(self, sample: Sample, training: bool | None) -> None:
        source, fitted = sample.source, sample.predict()
        disagreement, kl, own_kl, per_row = _differences(sample, fitted)
        self.multilabel = source.task.multilabel
        self.disputed = _disputed_classes(sample, fitted, per_row)
        held_out = sample.hold_out(fitted, training)
        super().__init__(sample, len(fitted.rows), held_out, disagreement=disagreement, kl=kl)
        names, matrices = self.agents.index, {"kl": (kl + kl.T) / 2, "disagreement": disagreement}
        self.kl = base.square(kl, names)
        self.uncalibrated_kl = None if own_kl is None else base.square(own_kl, names)
        for name, matrix in matrices.items():
            self.agents[name] = base.mean_to_others(matrix)
        if held_out and sample.truth is not None:
            # The disagreement needs no labels, so that of all rows is the one to keep.
            matrices |= self._score(source, held_out, sample.truth[held_out.rows]) | matrices
        self.pairs = base.pair_table(matrices, names)
        self.sources = SourceAnalysis.of(sample)
        self.structures = getattr(source.model, "structures_", None)
        if isinstance(source, GenensSource) and source.kinds.count("generative") > 1:
            between = diversity.model_kl(source.model)
            if (between.value.notna().sum() > 1).any():
                self.model_kl, self.model_kl_error = between.value, between.standard_error
            generative = np.array(source.kinds) == "generative"
            reasons = between.reason.to_numpy()[np.ix_(generative, generative)]
            of_pairs = Counter(reasons[np.triu_indices(len(reasons), 1)])
            self.model_kl_notes = tuple(
                f"{count} of {of_pairs.total()} pairs of generative agents have no KL between "
                f"their models: {reason}."
                for reason, count in of_pairs.items()
                if reason
            )

    def _score(self, source: Source, held_out: AgentPredictions, truth: np.ndarray) -> Any:
        """Fill in the tables that need labels, and return the matrices of pairs, by name."""
        P, y, multilabel = held_out.votes, source.task.codes(truth), self.multilabel
        scorer, weights = source.evaluation.scorer(truth), source.evaluation.weights
        self.score = scorer.score(held_out.consensus)
        self.agents["score"] = [scorer.score(weights.reweight(vote)) for vote in P]
        self.losses = base.loss_table(
            Brier=diversity.brier_decomposition(P, y, source.trust, multilabel=multilabel),
            log=diversity.log_loss_decomposition(P, y, source.trust, multilabel=multilabel),
        )

        found = diversity.information(
            P, y, consensus_proba=held_out.consensus, multilabel=multilabel
        )
        terms = dict(vars(found))
        self.agents["relevance"] = terms.pop("agent_relevance")
        counted = diversity.plug_in_information(P, y, multilabel=multilabel)
        terms |= {"plug_in": counted.joint, "baseline": counted.baseline}
        terms["consensus_loss"] = terms["joint"] - terms["consensus"]
        self.information = pd.Series(terms, name="nats", dtype=float)

        classic = vars(diversity.pairwise_measures(P, y, multilabel=multilabel))
        paired = vars(diversity.pairwise_information(P, y, multilabel=multilabel))
        return classic | {f"{name}_information": matrix for name, matrix in paired.items()}

    def plot_kl(self, ax: Axes | None = None, *, calibrated: bool = True) -> Axes:
        """Draw the KL between the agents' predictions, with similar agents side by side.

        It compares the votes as the consensus gets them or, with ``calibrated=False``, the agents'
        own probabilities.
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
        return plots.arc_diagrams(axes(ax), needed(self.structures, "a StructureEnsemble"))

    def plot_map(self, ax: Axes | None = None) -> Axes:
        """Draw the agents as points, the closer the more alike their predictions are."""
        return plots.agent_map(axes(ax), plots.kl_distances(self.kl.to_numpy()), self.agents)

    def plot_loss(self, ax: Axes | None = None, *, loss: str = "Brier") -> Axes:
        """Draw how much of the agents' ``loss``, "Brier" or "log", their diversity takes away."""
        losses = needed(self.losses, "labels")
        check_choice("loss", loss, list(losses.index))
        return plots.loss_steps(axes(ax), losses.loc[loss])

    def plot_information(self, ax: Axes | None = None) -> Axes:
        """Draw what the agents and their consensus hold of the label's entropy."""
        information = needed(self.information, "labels")
        return plots.information_bars(axes(ax), information, self.agents["relevance"].mean())

    @property
    def findings(self) -> list[str]:
        """What the figures say, in plain sentences."""
        of_sources = self.sources.findings if self.sources else []
        return [*self._findings(), *of_sources, *base.closing_findings(self, "how often", _percent)]

    def _findings(self) -> Iterator[str]:
        decisions, label, score_form, scale = "rows", "the label", "{:.1%}", 1.0
        if self.multilabel:
            # Most labels are absent from most rows, so even unlike agents share most decisions.
            decisions, label, score_form = "yes-or-no labels", "an average label", "{:.3f}"
            scale = 0.01
        differ, kl = self.pairs.disagreement.mean(), self.pairs.kl.mean()
        is_alike, stage = differ <= _SAME_DECISIONS * scale and kl <= _SAME_KL * scale, ""
        if (own := self.uncalibrated_kl) is not None:
            before = base.mean_to_others(own.to_numpy()).mean()
            stage = f" after calibration ({_nats(before)} before it)"
        yield (
            f"{base.opening(self, is_alike)} decide {_percent(differ)} of the {decisions} "
            f"differently, and their probabilities are {_nats(kl)} nats apart{stage}."
        )
        if len(self.agents) > 2 and not is_alike:
            extremes = base.extremes(self, "disagrees most with", _percent)
            yield extremes if differ else "They differ only in how sure they are."
        if self.losses is None or (terms := self.information) is None:
            return
        members, gain, ensemble = self.losses.loc["Brier"]
        if gain <= 0.01 * members or members < 1e-4:
            yield "Averaging gains next to nothing: it hardly changes the agents' Brier loss."
        else:
            yield (
                f"Averaging the agents by their trust takes {gain / members:.0%} off their Brier "
                f"loss, from {members:.3g} to {ensemble:.3g}."
            )
        yield from base.comparison(self, self.metric, score_form.format)
        yield (
            f"Together they hold {_nats(terms['joint'])} of {label}'s "
            f"{_nats(terms['target_entropy'])} nats (90% interval {_nats(terms['low'])} to "
            f"{_nats(terms['high'])}), and their consensus keeps {_nats(terms['consensus'])}."
        )


def _percent(share: float) -> str:
    if 0 < share < 0.0001:
        return "under 0.01%"
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def _nats(value: float) -> str:
    """Format nats, with a digit more for the small values that rare labels give."""
    return f"{value:.4f}" if 0 < value < 0.01 else f"{value:.3f}"


def _differences(sample: Sample, fitted: AgentPredictions) -> tuple[Any, ...]:
    """Return the disagreement, the KL, any KL before calibration, and each row's divergence."""
    source, votes, n_rows = sample.source, fitted.votes, len(fitted.rows)
    multilabel, per_row = source.task.multilabel, np.empty(n_rows)
    disagreement, kl, own_kl = np.zeros((3, len(votes), len(votes)))
    calibrated = isinstance(source, GenensSource) and is_calibrated(source.model)
    for rows in chunks(n_rows, len(votes) * votes.shape[2], _CHUNK_NUMBERS):
        part = votes[:, rows]
        share = part.shape[1] / n_rows
        classic = diversity.pairwise_measures(part, multilabel=multilabel)
        disagreement += share * classic.disagreement
        kl += share * diversity.pairwise_kl(part, multilabel=multilabel)
        if calibrated:
            own = uncalibrated_proba(source.model, take_rows(sample.X, fitted.rows[rows]))
            own_kl += share * diversity.pairwise_kl(own, multilabel=multilabel)
        per_row[rows] = diversity.jensen_shannon(part, multilabel=multilabel)
    return disagreement, kl, own_kl if calibrated else None, per_row


def _disputed_classes(
    sample: Sample, fitted: AgentPredictions, per_row: np.ndarray
) -> pd.DataFrame:
    source, most = sample.source, base.most_disputed(per_row)
    rows, votes, consensus = fitted.rows[most], fitted.votes[:, most], fitted.consensus[most]
    names, each = np.array(source.task.columns.tolist(), dtype=object), np.arange(len(most))
    table = {"jensen_shannon": per_row[most]}
    truth = np.full(consensus.shape, np.nan) if sample.truth is None else sample.truth[rows]
    given = source.task.codes(truth)
    if source.task.multilabel:
        column = votes.var(axis=0).argmax(axis=1)
        table["most_disputed_label"] = names[column]
        names, given = np.array(["no", "yes"], dtype=object), given[each, column]
        chosen = (votes[:, each, column] > 0.5).astype(int)
    else:
        column = source.evaluation.weights.decision_scores(consensus).argmax(axis=1)
        table["consensus"], chosen = names[column], votes.argmax(axis=2)
    said = [_tally(names[own]) for own in chosen.T]
    table |= {"probability": consensus[each, column], "votes": np.array(said)}
    if sample.truth is not None:
        table["label"] = np.where(given >= 0, names[given], np.array(None))
    return pd.DataFrame(table, index=sample.index(rows))


def _tally(choices: np.ndarray, most: int = 3) -> str:
    counts = pd.Series(choices).value_counts()
    listed = ", ".join(f"{name} (×{count})" for name, count in counts.head(most).items())
    return listed + (", …" if len(counts) > most else "")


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
        self.disputed = _disputed_numbers(sample, fitted)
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


def _disputed_numbers(sample: Sample, fitted: AgentPredictions) -> pd.DataFrame:
    most = base.most_disputed(spread := fitted.votes[..., 0].std(0))
    rows, votes = fitted.rows[most], fitted.votes[:, most, 0]
    table = {"disagreement": spread[most], "consensus": fitted.consensus[most, 0]}
    table |= {"lowest": votes.min(0), "highest": votes.max(0)}
    if sample.truth is not None:
        table["label"] = sample.truth[rows, 0]
    return pd.DataFrame(table, index=sample.index(rows))

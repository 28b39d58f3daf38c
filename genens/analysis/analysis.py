"""``analyze``: whether an ensemble's agents differ, whether that helps, and what agreement did."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from genens import diversity
from genens.analysis import base, plots
from genens.analysis.base import BaseAnalysis, needed
from genens.analysis.predictions import AgentPredictions, Sample, ScikitVoters, Voters, take_rows
from genens.analysis.sources import SourceAnalysis
from genens.data.table import chunks
from genens.ensembles.votes import is_calibrated, uncalibrated_proba
from genens.errors import InputError, check_choice
from genens.report.fit_targets import Amounts
from genens.report.page import axes

_CHUNK_NUMBERS = 2**21
_DISPUTED_ROWS = 100
_LOSS_TERMS = ["members", "diversity", "ensemble"]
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
    sample = Sample(model, X, y, groups)
    if len(sample.voters.names) < 2:
        if sources := SourceAnalysis.of(sample):
            return sources
        raise InputError(f"This {type(model).__name__} has one agent, and diversity needs two.")
    return (NumberAnalysis if sample.voters.is_number else Analysis)(sample, training)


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
        of the joint with its ``baseline``. ``joint`` and ``consensus`` are raised, if need be, to
        the information in the consensus's decisions.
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
    uncalibrated_kl: pd.DataFrame | None = None
    model_kl: pd.DataFrame | None = None
    model_kl_error: pd.DataFrame | None = None
    model_kl_notes: tuple[str, ...] = ()

    def __init__(self, sample: Sample, training: bool | None) -> None:
        voters, fitted = sample.voters, sample.predict()
        self.multilabel = voters.task.multilabel
        kl = diversity.pairwise_kl(fitted.votes, multilabel=self.multilabel)
        apart = diversity.pairwise_measures(fitted.votes, multilabel=self.multilabel).disagreement
        self.disputed = _disputed_classes(sample, fitted)
        super().__init__(sample, fitted, training, disagreement=apart, kl=kl)
        self.kl = pd.DataFrame(kl, self.agents.index, voters.names)
        self.sources = SourceAnalysis.of(sample)
        self.structures = getattr(voters.model, "structures_", None)
        if not isinstance(voters, ScikitVoters):
            self._look_inside(sample, fitted.rows)

    def _look_inside(self, sample: Sample, rows: np.ndarray) -> None:
        """Compare what only a genens ensemble shows: uncalibrated votes, and generative models."""
        model, generative = sample.voters.model, np.array(sample.voters.kinds) == "generative"
        if is_calibrated(model):
            self.uncalibrated_kl = 0 * self.kl
            for part in chunks(len(rows), len(self.kl) * sample.truth.shape[1], _CHUNK_NUMBERS):
                own = uncalibrated_proba(model, take_rows(sample.X, rows[part]))
                kl = diversity.pairwise_kl(own, multilabel=self.multilabel)
                self.uncalibrated_kl += kl * own.shape[1] / len(rows)
        if generative.sum() > 1:
            between = diversity.model_kl(model)
            if (between.value.notna().sum() > 1).any():
                self.model_kl, self.model_kl_error = between.value, between.standard_error
            both = np.outer(generative, generative)
            of_pairs = Counter(between.reason.to_numpy()[np.triu(both, 1)])
            self.model_kl_notes = tuple(
                f"{count} of {of_pairs.total()} pairs of generative agents have no KL between "
                f"their models: {reason}."
                for reason, count in of_pairs.items()
                if reason
            )

    def use_labels(self, voters: Voters, held_out: AgentPredictions, truth: np.ndarray) -> Any:
        y = voters.task.codes(truth)

        def of(measure: Any, **options: Any) -> dict[str, Any]:
            return dict(vars(measure(held_out.votes, y, multilabel=self.multilabel, **options)))

        splits = {"Brier": diversity.brier_decomposition, "log": diversity.log_loss_decomposition}
        self._level = voters.evaluation.level
        losses = [of(split, weights=voters.trust) for split in splits.values()]
        self.losses = pd.DataFrame(losses, pd.Index(list(splits), name="loss"), _LOSS_TERMS)
        terms = of(diversity.information, consensus_proba=held_out.consensus, coverage=self._level)
        self.agents["relevance"] = own = terms.pop("agent_relevance")
        # Decisions hold no more than the outputs that they come from, but on few labels one
        # confident miss can sink the estimate for the outputs. The higher lower bound counts.
        with_truth = np.stack([held_out.consensus, np.nan_to_num(truth)])
        decided = diversity.pairwise_information(with_truth, y, multilabel=self.multilabel).mutual
        terms["consensus"] = max(terms["consensus"], decided[0, 1])
        terms["joint"] = max(terms["joint"], terms["consensus"])
        terms |= {"high": max(terms["high"], terms["joint"]), "relevance": own.sum()}
        counted = of(diversity.plug_in_information)
        terms |= {"plug_in": counted["joint"], "baseline": counted["baseline"]}
        terms["consensus_loss"] = terms["joint"] - terms["consensus"]
        self.information = pd.Series(terms, name="nats", dtype=float)
        paired = of(diversity.pairwise_information).items()
        return of(diversity.pairwise_measures) | {f"{key}_information": one for key, one in paired}

    def plot_kl(self, ax: Axes | None = None, *, calibrated: bool = True) -> Axes:
        """Draw the KL between the agents' predictions, with similar agents side by side.

        It compares the votes as the consensus gets them or, with ``calibrated=False``, the agents'
        own probabilities.
        """
        if self.uncalibrated_kl is None:
            return plots.kl_map(axes(ax), self.kl, "KL between predictions (nats)")
        table, stage = (self.kl, "after") if calibrated else (self.uncalibrated_kl, "before")
        return plots.kl_map(axes(ax), table, f"KL {stage} calibration (nats)")

    def plot_model_kl(self, ax: Axes | None = None) -> Axes:
        """Draw the KL between the joints of the generative agents that can be compared."""
        table = needed(self.model_kl, "two generative agents that model the same columns")
        comparable = table.notna().sum() > 1
        return plots.kl_map(axes(ax), table.loc[comparable, comparable], "Model KL (nats)")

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
        return plots.information_bars(
            axes(ax), information, self.agents["relevance"].mean(), self._level
        )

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
        detail = (
            f"decide {_percent(differ)} of the {decisions} differently. The KL divergence between "
            f"their probabilities is {_nats(kl)} nats{stage}"
        )
        yield from self.opening_sentences(is_alike, detail, "disagrees most with", _percent)
        if self.losses is not None and (terms := self.information) is not None:
            fall = "from {members:.3g} to {ensemble:.3g}".format(**self.losses.loc["Brier"])
            yield from self.gains_sentences("Brier loss", fall, score_form.format)
            yield (
                f"Together they explain {_nats(terms['joint'])} of the "
                f"{_nats(terms['target_entropy'])} nats of entropy in {label} "
                f"({100 * self._level:g}% interval {_nats(terms['low'])} to "
                f"{_nats(terms['high'])}); their consensus explains {_nats(terms['consensus'])}."
            )
        yield from self.sources.findings if self.sources else ()
        yield from self.closing_sentences(_percent)


def _percent(share: float) -> str:
    if 0 < share < 0.0001:
        return "under 0.01%"
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def _nats(value: float) -> str:
    """Format nats, with a digit more for the small values that rare labels give."""
    return f"{value:.4f}" if 0 < value < 0.01 else f"{value:.3f}"


def _disputed_classes(sample: Sample, fitted: AgentPredictions) -> pd.DataFrame:
    voters = sample.voters
    per_row = diversity.jensen_shannon(fitted.votes, multilabel=voters.task.multilabel)
    most = np.argsort(-per_row, kind="stable")[:_DISPUTED_ROWS]
    rows, votes, consensus = fitted.rows[most], fitted.votes[:, most], fitted.consensus[most]
    names, each = np.array(voters.task.columns.tolist(), dtype=object), np.arange(len(most))
    table, given = {"jensen_shannon": per_row[most]}, voters.task.codes(sample.truth[rows])
    if voters.task.multilabel:
        column = votes.var(axis=0).argmax(axis=1)
        table["most_disputed_label"] = names[column]
        names, given = np.array(["no", "yes"], dtype=object), given[each, column]
        chosen = (votes[:, each, column] > 0.5).astype(int)
    else:
        column = voters.evaluation.weights.decision_scores(consensus).argmax(axis=1)
        table["consensus"], chosen = names[column], votes.argmax(axis=2)
    said = [_tally(names[own]) for own in chosen.T]
    table |= {"probability": consensus[each, column], "votes": np.array(said)}
    if sample.has_y:
        table["label"] = np.where(given >= 0, names[given], np.array(None))
    return pd.DataFrame(table, index=sample.index(rows))


def _tally(choices: np.ndarray, most: int = 3) -> str:
    counts = [f"{name} (×{count})" for name, count in pd.Series(choices).value_counts().items()]
    return ", ".join(counts[:most] + ["…"] * (len(counts) > most))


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

    error_correlation: pd.DataFrame | None = None

    def __init__(self, sample: Sample, training: bool | None) -> None:
        fitted = sample.predict()
        distance = diversity.pairwise_distance(fitted.votes[..., 0])
        self.disputed = _disputed_numbers(sample, fitted)
        self._spread = float(fitted.consensus[:, 0].std())
        # Agents that are closer than this are all but identical.
        self._least = 0.02 * self._spread
        super().__init__(sample, fitted, training, disagreement=distance)
        self.distance = pd.DataFrame(distance, self.agents.index, sample.voters.names)
        self.amounts = Amounts(self.pairs["disagreement"].mean() or self.score or self._spread)

    def use_labels(self, voters: Voters, held_out: AgentPredictions, truth: np.ndarray) -> Any:
        correlation = diversity.error_correlation(P := held_out.votes[..., 0], truth)
        self.error_correlation = pd.DataFrame(correlation, self.agents.index, voters.names)
        self.agents["correlation"] = self.error_correlation.mask(np.eye(len(P)) > 0).mean()
        split = vars(diversity.ambiguity_decomposition(P, truth, voters.trust))
        self.losses = pd.DataFrame([split], pd.Index(["squared"], name="loss"), _LOSS_TERMS)
        return {"correlation": correlation}

    def plot_distance(self, ax: Axes | None = None) -> Axes:
        """Draw how far apart the agents' predictions are, with similar agents side by side."""
        table, unit = self.distance, "Root mean squared difference"
        norm = Normalize(0, max(table.to_numpy().max(), self._least) or 1.0)
        return plots.heat_map(axes(ax), table, unit, table.to_numpy(), norm, self.amounts)

    def plot_correlation(self, ax: Axes | None = None) -> Axes:
        """Draw the correlation of the agents' held-out errors, with similar agents side by side."""
        return plots.correlation_map(axes(ax), needed(self.error_correlation, "labels"), "constant")

    def plot_map(self, ax: Axes | None = None) -> Axes:
        """Draw the agents as points, the closer the more alike their predictions are."""
        distances, unit = self.distance.to_numpy(), "the target's units"
        return plots.agent_map(axes(ax), distances, self.agents, unit, self._least or 1.0)

    def plot_loss(self, ax: Axes | None = None) -> Axes:
        """Draw the ambiguity decomposition: how much squared error the diversity takes away."""
        return plots.loss_steps(axes(ax), needed(self.losses, "labels").loc["squared"])

    def _findings(self) -> Iterator[str]:
        write, apart = self.amounts, self.pairs["disagreement"].mean()
        detail = (
            f"are {write(apart)} apart, where the ensemble's predictions have a standard "
            f"deviation of {write(self._spread)}"
        )
        yield from self.opening_sentences(apart <= self._least, detail, "is farthest from", write)
        if self.losses is not None:
            before, _, after = map(write, self.losses.loc["squared"] ** 0.5)
            fall = f"whose root falls from {before} to {after}"
            yield from self.gains_sentences("squared error", fall, write)
            if len(between := self.pairs["correlation"].dropna()):
                least = f"{base.closest(between)} err least alike ({between.min():.2f})"
                rest = f" on average; {least}" if len(between) > 1 else ""
                yield f"Their errors have a correlation of {between.mean():.2f}{rest}."
        yield from self.closing_sentences(write)


def _disputed_numbers(sample: Sample, fitted: AgentPredictions) -> pd.DataFrame:
    most = np.argsort(-(spread := fitted.votes[..., 0].std(0)), kind="stable")[:_DISPUTED_ROWS]
    rows, votes = fitted.rows[most], fitted.votes[:, most, 0]
    table = {"disagreement": spread[most], "consensus": fitted.consensus[most, 0]}
    table |= {"lowest": votes.min(0), "highest": votes.max(0)}
    if sample.has_y:
        table["label"] = sample.truth[rows, 0]
    return pd.DataFrame(table, index=sample.index(rows))

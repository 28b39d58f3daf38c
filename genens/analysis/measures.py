"""Tables of diversity, from the agents' predictions."""

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from genens import diversity
from genens.analysis.predictions import AgentPredictions, Sample
from genens.analysis.sources import Source
from genens.data.table import chunks

_CHUNK_NUMBERS = 2**21
_DISPUTED_ROWS = 100


class Spread:
    """What needs no labels. ``agreement`` is None unless agents vote before and after it."""

    def __init__(self, sample: Sample, fitted: AgentPredictions) -> None:
        votes, multilabel = fitted.votes, sample.source.task.multilabel
        self.n_rows = len(fitted.rows)
        self.kl, self.disagreement = np.zeros((2, len(votes), len(votes)))
        self.uncalibrated_kl = np.zeros_like(self.kl) if sample.source.is_calibrated else None
        per_row = np.empty(self.n_rows)
        for rows in chunks(self.n_rows, len(votes) * votes.shape[2], _CHUNK_NUMBERS):
            part = votes[:, rows]
            share = part.shape[1] / self.n_rows
            classic = diversity.pairwise_measures(part, multilabel=multilabel)
            self.kl += share * diversity.pairwise_kl(part, multilabel=multilabel)
            if self.uncalibrated_kl is not None:
                own = sample.source.own_votes(_safe_indexing(sample.X, fitted.rows[rows]))
                self.uncalibrated_kl += share * diversity.pairwise_kl(own, multilabel=multilabel)
            self.disagreement += share * classic.disagreement
            per_row[rows] = diversity.jensen_shannon(part, multilabel=multilabel)
        self.agreement = before_and_after(
            sample.source.agents, {"disagreement": self.disagreement, "kl": self.kl}
        )
        self.disputed = _disputed(sample, fitted, per_row)


class Skill:
    """What needs labels."""

    def __init__(self, source: Source, out_of_fold: AgentPredictions, truth: np.ndarray) -> None:
        evaluation, truth = source.evaluation, truth[out_of_fold.rows]
        P, y, multilabel = out_of_fold.votes, source.task.codes(truth), source.task.multilabel
        scorer, self.n_rows = evaluation.scorer(truth), len(y)
        self.scores = np.array([scorer.score(evaluation.weights.reweight(vote)) for vote in P])
        self.consensus_score = scorer.score(out_of_fold.consensus)

        information = diversity.information(P, y, multilabel=multilabel)
        terms = ("relevance", "redundancy", "conditional_redundancy", "joint", "baseline")
        totals = {name: getattr(information, name) for name in (*terms, "target_entropy", "order")}
        # consensus_information_loss would count the agents' decisions all over again.
        consensus = out_of_fold.consensus[None]
        kept = diversity.information(consensus, y, n_permutations=0, multilabel=multilabel)
        totals["consensus_loss"] = information.joint - kept.joint
        self.information = pd.Series(totals, name="nats", dtype=float)
        self.relevance = information.agent_relevance

        classic = vars(diversity.pairwise_measures(P, y, multilabel=multilabel))
        paired = vars(diversity.pairwise_information(P, y, multilabel=multilabel))
        # Disagreement needs no labels, so Spread measures it on all rows.
        self.pairs = {name: matrix for name, matrix in classic.items() if name != "disagreement"}
        self.pairs |= {f"{name}_information": matrix for name, matrix in paired.items()}

        splits = (diversity.brier_decomposition, diversity.log_loss_decomposition)
        self.losses = pd.DataFrame(
            [vars(split(P, y, source.trust, multilabel=multilabel)) for split in splits],
            index=pd.Index(["Brier", "log"], name="loss"),
            columns=["members", "diversity", "ensemble"],
        )


def mean_to_others(matrix: np.ndarray) -> np.ndarray:
    """Return each row's mean without the diagonal, which is zero."""
    return matrix.sum(axis=1) / (len(matrix) - 1)


def before_and_after(agents: list[str], matrices: dict[str, np.ndarray]) -> pd.DataFrame | None:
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


def _disputed(sample: Sample, fitted: AgentPredictions, per_row: np.ndarray) -> pd.DataFrame:
    source, most = sample.source, most_disputed(per_row)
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
    return pd.DataFrame(table, index=row_index(sample, rows))


def most_disputed(per_row: np.ndarray) -> np.ndarray:
    return np.argsort(-per_row, kind="stable")[:_DISPUTED_ROWS]


def row_index(sample: Sample, rows: np.ndarray) -> pd.Index:
    index = sample.X.index[rows] if isinstance(sample.X, pd.DataFrame) else pd.Index(rows)
    return index.to_flat_index().rename("row")


def _tally(choices: np.ndarray, most: int = 3) -> str:
    counts = pd.Series(choices).value_counts()
    listed = ", ".join(f"{name} (×{count})" for name, count in counts.head(most).items())
    return listed + (", …" if len(counts) > most else "")

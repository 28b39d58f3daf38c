"""The agents' predictions, in which no agent is scored on a label that it trained on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genens.agents.estimator import match_labeled
from genens.analysis.sources import ScikitSource, Source, take_rows
from genens.data.containers import as_pandas, as_rows
from genens.data.groups import Units, fingerprints, read_groups
from genens.data.problem import deal, deal_units
from genens.data.table import chunks
from genens.data.tasks import Task
from genens.errors import InputError
from genens.evaluation.estimate import OutOfFold
from genens.progress import track

# Beyond this many probabilities, a sample of the rows stands for the table.
_MOST_NUMBERS = 2**26
_CHUNK_NUMBERS = 2**22
_FOLDS = 5


@dataclass
class AgentPredictions:
    """``votes`` ``(agents, rows, columns)`` and their ``consensus`` on these ``rows`` of X."""

    rows: np.ndarray
    votes: np.ndarray
    consensus: np.ndarray


@dataclass
class Sample:
    """The rows under analysis. ``notes`` collects what was done to them."""

    source: Source
    X: Any
    truth: np.ndarray | None
    notes: list[str] = field(default_factory=list)
    groups: np.ndarray | None = None

    @classmethod
    def read(cls, source: Source, X: Any, y: Any, groups: Any = None) -> "Sample":
        X = as_pandas(X)
        if sparse.issparse(X):
            X = X.tocsr()
        elif hasattr(X, "columns"):
            X = X if isinstance(X, pd.DataFrame) else as_rows(X)
        else:
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
        if len(X.shape) != 2 or not X.shape[0]:
            raise InputError(f"X must be a table with at least one row, not of shape {X.shape}.")
        groups = read_groups(groups, X.shape[0])
        if y is None:
            return cls(source, X, None)
        truth, foreign = source.truth(y, X.shape[0])
        notes = [f"Rows of a class that the model never saw ({foreign:,}) count as unlabelled."]
        return cls(source, X, truth, notes if foreign else [], groups)

    @property
    def labeled(self) -> np.ndarray:
        if self.truth is None:
            return np.zeros(self.X.shape[0], dtype=bool)
        return ~np.isnan(self.truth).all(axis=1)

    def index(self, rows: np.ndarray) -> pd.Index:
        index = self.X.index[rows] if isinstance(self.X, pd.DataFrame) else pd.Index(rows)
        return index.to_flat_index().rename("row")

    def predict(self) -> AgentPredictions:
        """Return what the fitted agents say, on every row that memory allows."""
        rows = np.arange(self.X.shape[0])
        most = max(1, _MOST_NUMBERS // (len(self.source.names) * len(self.source.task.columns)))
        if len(rows) > most:
            self.notes.append(
                f"To bound memory, a sample of {most:,} of the {len(rows):,} rows was analysed, "
                "with labelled rows drawn first."
            )
            shuffled = np.random.default_rng(0).permutation(rows)
            rows = np.sort(shuffled[np.argsort(~self.labeled[shuffled], kind="stable")][:most])
        return self._predict(self.source, rows)

    def hold_out(self, fitted: AgentPredictions, training: bool | None) -> AgentPredictions | None:
        """Return predictions on labelled rows by agents that never saw those labels.

        This reuses the memory of ``fitted``, which must not be read afterwards.
        """
        labeled = self.labeled[fitted.rows]
        if not labeled.any():
            return None
        origins = self._origins(training)
        trained = labeled & (origins[fitted.rows] >= 0)
        usable = labeled & ~trained
        if usable.any():
            self.notes.append(
                f"Labelled rows that the model did not train on ({usable.sum():,}) are scored by "
                "the fitted agents."
            )
        stored, units = self.source.evaluation.out_of_fold, self._units(origins)
        if stored is not None and stored.units is None and units.are_given:
            # The model did not know the groups, so its own folds may have split them.
            stored = stored if units.of_row is None else None
        if trained.any() and stored is not None:
            usable |= self._use_stored(fitted, trained, origins, stored)
        elif trained.any() and self._can_refit():
            usable |= self._cross_validate(fitted, trained, origins, units)
        if left_out := (labeled & ~usable).sum():
            remark = (
                "The only label or group of a class has none, nor has a row selected as hard."
                if stored is not None or self._can_refit()
                else "Give the whole training table, or new rows."
            )
            self.notes.append(
                f"Labelled training rows without a fair out-of-fold prediction ({left_out:,}) "
                f"are left out of the measures that need labels. {remark}"
            )
        if not usable.any():
            return None
        if self.source.evaluation.weights.prior is not None:
            self.notes.append(
                "Accuracy is reweighted to the class prior, as in the model's estimate. The "
                "losses and the information take the labels in the shares in which they come."
            )
        kept = slice(None) if usable.all() else usable
        return AgentPredictions(fitted.rows[kept], fitted.votes[:, kept], fitted.consensus[kept])

    def _origins(self, training: bool | None) -> np.ndarray:
        """Return which labelled training row each row of X is, or -1."""
        if not isinstance(self.source, ScikitSource):
            return match_labeled(self.source.model, self.X)
        n_rows = self.X.shape[0]
        if training is None:
            size = self.source.n_training_rows()
            training = size in (None, n_rows, self.labeled.sum())
            reason = (
                "nothing shows otherwise" if size is None else f"it was fitted on {size:,} rows"
            )
            guess = "the training table" if training else "new rows"
            self.notes.append(
                f"A scikit-learn model cannot recognise its rows. X was taken to be {guess}, "
                f"because {reason}. If that is wrong, pass training={not training}."
            )
        return np.arange(n_rows) if training else np.full(n_rows, -1)

    def _units(self, origins: np.ndarray) -> Units:
        """Return the groups and the duplicate rows, which no fold may split."""
        seen, source = self.labeled & (origins >= 0), self.source
        is_ours = not isinstance(source, ScikitSource)
        prints = fingerprints(source.model.encode(self.X)) if is_ours else None
        return Units.find(self.groups, prints, seen, ~seen)

    def _can_refit(self) -> bool:
        """Clones can score the model's agents only if X is the whole training table."""
        own = getattr(self.source.model, "transduction_", None)
        return own is None or len(own) == self.X.shape[0]

    def _use_stored(
        self, fitted: AgentPredictions, trained: np.ndarray, origins: np.ndarray, stored: OutOfFold
    ) -> np.ndarray:
        at = pd.Index(stored.rows).get_indexer(origins[fitted.rows])
        found = trained & (at >= 0) & self.source.evaluation.tested()[at]
        if not found.any():
            return found
        fitted.votes[:, found] = stored.votes[:, at[found]]
        fitted.consensus[found] = stored.proba[at[found]]
        self.notes.append(
            f"Labelled training rows ({found.sum():,}) are scored by the out-of-fold predictions "
            "that the model made while it was fitted."
        )
        return found

    def _cross_validate(
        self, fitted: AgentPredictions, trained: np.ndarray, origins: np.ndarray, units: Units
    ) -> np.ndarray:
        assert self.truth is not None
        seen = self.labeled & (origins >= 0)
        folds = np.full(len(seen), -1)
        folds[seen] = _folds(origins[seen], self.truth[seen], self.source.task, units.take(seen))
        self.notes += units.notes
        own = np.where(trained, folds[fitted.rows], -1)
        used = np.unique(own[own >= 0]).tolist()
        if not used:
            return own >= 0
        for fold in track("Refitting without each fold's labels", used):
            refitted = self.source.refit(self.X, self.truth, seen & (folds != fold))
            lost_a_class = len(refitted.task.columns) != fitted.votes.shape[2]
            if refitted.names != self.source.names or lost_a_class:
                # With fewer labels it became another ensemble, whose votes cannot be compared.
                own[own == fold] = -1
                continue
            part = self._predict(refitted, fitted.rows[own == fold])
            fitted.votes[:, own == fold], fitted.consensus[own == fold] = part.votes, part.consensus
        if (own >= 0).any():
            self.notes.append(
                f"Labelled training rows ({(own >= 0).sum():,}) are scored by cross-validation: "
                f"{len(used)} clones were fitted, each without one fold's labels. An agent's "
                "score on them is that of the agents in its place in the clones."
            )
        return own >= 0

    def _predict(self, source: Source, rows: np.ndarray) -> AgentPredictions:
        n_agents, width = len(source.names), len(source.task.columns)
        # A number may be far larger than the differences between agents.
        votes = np.empty((n_agents, len(rows), width), float if source.is_number else np.float32)
        consensus = np.empty((len(rows), width))
        for part in track("Predicting", chunks(len(rows), n_agents * width, _CHUNK_NUMBERS)):
            votes[:, part], consensus[part] = source.predict(take_rows(self.X, rows[part]))
        return AgentPredictions(rows, votes, consensus)


def _folds(origins: np.ndarray, truth: np.ndarray, task: Task, units: Units) -> np.ndarray:
    """Return stratified folds, by origin. A row that cannot be held out is in none (-1)."""
    _, first, group = np.unique(origins, return_index=True, return_inverse=True)
    rng = np.random.default_rng(0)
    if units.of_row is None:
        strata, fair = task.strata(truth[first])
        folds = deal(strata, _FOLDS, rng.random(len(first)))
    else:
        folds, fair = deal_units(task, truth[first], units.of_row[first], _FOLDS, rng)
        # A single unit leaves nothing to train on.
        fair = fair & folds.any()
    return np.where(fair, folds, -1)[group]

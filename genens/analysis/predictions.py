"""The predictions of genens' and scikit-learn's ensembles, never on a label they trained on."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from genens.agents.estimator import match_labeled
from genens.agents.scikit import numbers_of
from genens.agents.start import kind_of
from genens.data.containers import as_pandas, as_rows
from genens.data.groups import Units, fingerprints, read_groups
from genens.data.number_task import Number, read_numbers
from genens.data.problem import deal_units
from genens.data.table import chunks
from genens.data.targets import known_cells
from genens.data.tasks import ManyLabels, OneClass, Task
from genens.ensembles.ensemble import Ensemble
from genens.errors import InputError
from genens.evaluation.checks import quietly
from genens.evaluation.evaluation import Evaluation
from genens.progress import track
from genens.training.agents import agent_of

_VOTING = (ensemble.VotingClassifier, ensemble.VotingRegressor)
_SCIKIT = (
    *_VOTING,
    *(ensemble.BaggingClassifier, ensemble.BaggingRegressor),
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
)
_GENERATIVE_MODULES = ("sklearn.naive_bayes", "sklearn.discriminant_analysis")
# Beyond this many probabilities, a sample of the rows stands for the table.
_MOST_NUMBERS = 2**26
_CHUNK_NUMBERS = 2**22
_FOLDS = 5


class Voters:
    """A fitted genens ensemble: who votes, how far each is trusted, and what they say.

    A ``truth`` is ``(rows, columns)`` of 0 and 1, or one column of numbers, with NaN for unknown.
    ``agents`` names the agent behind each vote.
    """

    def __init__(self, model: Any) -> None:
        self.model, self.marker, self.is_number = model, model.unlabeled_marker, is_regressor(model)
        self.evaluation, self.task = model.evaluation_, model.task_
        self.names, self.kinds = list(model.agent_names_), list(model.agent_kinds_)
        board, shares = self.evaluation.leaderboard, model.predictor_.shares.double().numpy()
        agents = self.names if board is None else board.index
        self.agents = [agent_of(name, agents) for name in self.names]
        self.trust = shares / shares.sum()

    def predict(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the votes ``(agents, rows, columns)`` and the consensus ``(rows, columns)``.

        For a number, the first column is the prediction.
        """
        if self.is_number:
            return self.model.agent_outputs(X), self.model.predict_encoded(self.model.encode(X))
        return self.model.agent_proba(X), self.model.predict_proba(X)

    def refit(self, X: Any, truth: np.ndarray, visible: np.ndarray) -> "Voters":
        """Return a clone that has seen the labels of the ``visible`` rows alone."""
        if self.is_number:
            y = truth[:, 0].astype(object)
        else:
            codes = self.task.codes(truth)
            y = np.where(codes < 0, np.array(None), self.task.classes[codes].astype(object))
        y[~visible] = None
        # The same seed gives each member the columns that it has in the fitted model.
        model = clone(self.model).set_params(random_state=self.evaluation.seed)
        with quietly():
            return Voters(model.fit(X, y))

    def origins(self, sample: "Sample", training: bool | None) -> np.ndarray:
        """Return which labelled training row each row of the sample is, or -1."""
        model, X, rows = self.model, sample.X, np.arange(sample.X.shape[0])
        n_votes = 0 if model.schema_.sources is None else len(model.schema_.sources.columns)
        if not n_votes or model.encode(X).blocks["votes"][:, :n_votes].any():
            return match_labeled(model, X)
        is_whole = len(rows) == len(model.transduction_)
        sample.notes.append(
            "Without their vote columns, rows cannot be recognised. Going by their number, X "
            f"was taken to be {'the training table' if is_whole else 'new rows'}."
        )
        return np.where(is_whole & np.isin(rows, self.evaluation.labeled_rows), rows, -1)


class ScikitVoters(Voters):
    """The same for scikit-learn's voting, bagging and forest models."""

    def __init__(self, model: Any) -> None:
        self.model, self.task, self.is_number = model, _scikit_task(model), is_regressor(model)
        self.evaluation = Evaluation(self.task, seed=0)
        self.marker = None if self.is_number or -1 in self.task.classes.tolist() else -1
        weights = [1.0] * len(model.estimators_)
        if isinstance(model, _VOTING):
            kept = [at for at, (_, one) in enumerate(model.estimators) if one != "drop"]
            self.names = [model.estimators[at][0] for at in kept]
            weights = weights if model.weights is None else [model.weights[at] for at in kept]
        else:
            stem = re.sub("(Classifier|Regressor)$", "", type(model.estimators_[0]).__name__)
            self.names = [f"{stem}-{at + 1}" for at in range(len(model.estimators_))]
        self.agents, self.trust = self.names, np.array(weights) / sum(weights)
        lasts = (one[-1] if isinstance(one, Pipeline) else one for one in model.estimators_)
        self.kinds = [
            "generative" if type(one).__module__ in _GENERATIVE_MODULES else kind_of(one)
            for one in lasts
        ]

    def predict(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        members = self.model.estimators_
        subsets = getattr(self.model, "estimators_features_", [None] * len(members))
        try:
            if not isinstance(self.model, _VOTING):
                # These members were fitted on the checked array, not on the user's table.
                options = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": False}
                X = validate_data(self.model, X, reset=False, **options)
            inputs = (X if subset is None else X[:, subset] for subset in subsets)
            votes = np.stack(list(map(self._vote, members, inputs)))
        except ValueError as error:
            raise InputError(f"{type(self.model).__name__} cannot read X: {error}") from error
        return votes, np.tensordot(self.trust, votes, axes=1)

    def _vote(self, member: Any, X: Any) -> np.ndarray:
        if self.is_number:
            return np.column_stack([numbers_of(member, X), np.full(np.shape(X)[0], np.nan)])
        # Members are fitted on class positions, and may have met only some of them.
        if isinstance(self.model.classes_, list):
            pairs = zip(member.predict_proba(X), self.model.classes_, strict=True)
            return np.column_stack([proba @ classes for proba, classes in pairs])
        one_hot = np.eye(len(self.task.classes))
        if getattr(self.model, "voting", "soft") == "hard" or not hasattr(member, "predict_proba"):
            return one_hot[member.predict(X).astype(int)]
        return member.predict_proba(X) @ one_hot[member.classes_.astype(int)]

    def refit(self, X: Any, truth: np.ndarray, visible: np.ndarray) -> Voters:
        rows = np.flatnonzero(visible)
        if np.isnan(truth[rows]).any():
            raise InputError(
                f"{type(self.model).__name__} cannot be cross-validated on rows with unknown "
                "labels. If it was not fitted on these rows, pass training=False."
            )
        y = self.task.decide(truth[rows])
        try:
            return ScikitVoters(clone(self.model).fit(take_rows(X, rows), y))
        except ValueError as error:
            raise InputError(
                f"{type(self.model).__name__} could not be cross-validated on these rows. If it "
                f"was not fitted on them, pass training=False. The cause: {error}"
            ) from error

    def origins(self, sample: "Sample", training: bool | None) -> np.ndarray:
        n_rows = sample.X.shape[0]
        if training is None:
            size = self._n_training_rows()
            training = size in (None, n_rows, sample.labeled.sum())
            reason = f"it was fitted on {size:,} rows" if size else "nothing shows otherwise"
            guess = "the training table" if training else "new rows"
            sample.notes.append(
                f"A scikit-learn model cannot recognise its rows. X was taken to be {guess}, "
                f"because {reason}. If that is wrong, pass training={not training}."
            )
        return np.arange(n_rows) if training else np.full(n_rows, -1)

    def _n_training_rows(self) -> int | None:
        """Return the size of the training table, if the model or a member has kept it."""
        for fitted in [self.model, *self.model.estimators_]:
            if hasattr(type(fitted), "estimators_samples_"):
                is_whole = fitted.max_samples is None or str(fitted.max_samples) == "1.0"
                return len(fitted.estimators_samples_[0]) if is_whole else None
            if hasattr(fitted, "n_samples_fit_"):
                return int(fitted.n_samples_fit_)
            if hasattr(fitted, "tree_"):
                return int(fitted.tree_.n_node_samples[0])
        return None


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def _voters(model: Any) -> Voters:
    name = type(model).__name__
    if not isinstance(model, (Ensemble, *_SCIKIT)):
        raise InputError(
            f"Cannot analyse a {name}, because it has no agents to compare. Give an "
            "AgreementEnsemble, AgreementRegressor, SelectionEnsemble, StructureEnsemble, Bagging "
            "or RandomSubspace, or scikit-learn's VotingClassifier, BaggingClassifier, "
            "RandomForestClassifier or ExtraTreesClassifier, or the regressor of such a name. "
            "For a pipeline, give its last step and the transformed X."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"This {name} is not fitted. Call fit before analyze.") from None
    return Voters(model) if isinstance(model, Ensemble) else ScikitVoters(model)


def _scikit_task(model: Any) -> Task:
    if is_regressor(model):
        if getattr(model, "n_outputs_", 1) > 1:
            raise InputError("A forest can be analysed only if it predicts one number a row.")
        return Number(names=("y",), centre=0.0, scale=1.0)
    if not isinstance(model.classes_, list):
        return OneClass(np.asarray(model.classes_), ("y",))
    if not all(set(classes) <= {0, 1} for classes in model.classes_):
        raise InputError("A forest with several outputs can be analysed only if each is 0 or 1.")
    names = tuple(f"y{at}" for at in range(len(model.classes_)))
    return ManyLabels(np.arange(2), names)


@dataclass
class AgentPredictions:
    """``votes`` ``(agents, rows, columns)`` and their ``consensus`` on these ``rows`` of X."""

    rows: np.ndarray
    votes: np.ndarray
    consensus: np.ndarray


class Sample:
    """The rows under analysis. ``notes`` collects what was done to them."""

    def __init__(self, model: Any, X: Any, y: Any, groups: Any) -> None:
        self.voters, self.notes, X = _voters(model), list[str](), as_pandas(X)
        rows = as_rows(np.asarray(X) if isinstance(X, np.matrix) else X)
        X = rows.tocsr() if sparse.issparse(X) else rows if hasattr(X, "columns") else rows.values
        self.X, self.groups = X, read_groups(groups, X.shape[0])
        self.has_y, shape = y is not None, (X.shape[0], len(self.voters.task.columns))
        self.truth = self._truth(y) if self.has_y else np.broadcast_to(np.nan, shape)
        self.labeled = ~np.isnan(self.truth).all(axis=1)

    def _truth(self, y: Any) -> np.ndarray:
        task, marker = self.voters.task, self.voters.marker
        if self.voters.is_number:
            truth, foreign = read_numbers(y, marker)[:, None], 0
        else:
            targets, known = task.encode(y, marker)
            truth = task.truth(targets, known)
            foreign = int(known_cells(y, marker).sum() - known.sum())
        if len(truth) != self.X.shape[0]:
            raise InputError(f"X has {self.X.shape[0]} rows, but y has {len(truth)}.")
        if foreign and np.isnan(truth).all():
            raise InputError(
                "y holds none of the model's classes, which begin "
                f"{task.columns[:5].tolist()}. Spell the labels as they were spelt for fit."
            )
        unseen = f"Rows of a class that the model never saw ({foreign:,}) count as unlabelled."
        self.notes += [unseen] if foreign else []
        return truth

    def index(self, rows: np.ndarray) -> pd.Index:
        index = self.X.index[rows] if isinstance(self.X, pd.DataFrame) else pd.Index(rows)
        return index.to_flat_index().rename("row")

    def predict(self) -> AgentPredictions:
        """Return what the fitted agents say, on every row that memory allows."""
        rows = np.arange(self.X.shape[0])
        most = max(1, _MOST_NUMBERS // (len(self.voters.names) * len(self.voters.task.columns)))
        if len(rows) > most:
            self.notes.append(
                f"To bound memory, a sample of {most:,} of the {len(rows):,} rows was analysed, "
                "with labelled rows drawn first."
            )
            shuffled = np.random.default_rng(0).permutation(rows)
            rows = np.sort(shuffled[np.argsort(~self.labeled[shuffled], kind="stable")][:most])
        return self._predict(self.voters, rows)

    def hold_out(self, fitted: AgentPredictions, training: bool | None) -> AgentPredictions | None:
        """Return predictions on labelled rows by agents that never saw those labels.

        This reuses the memory of ``fitted``, which must not be read afterwards.
        """
        labeled = self.labeled[fitted.rows]
        if not labeled.any():
            return None
        voters, origins = self.voters, self.voters.origins(self, training)
        trained = labeled & (origins[fitted.rows] >= 0)
        usable = labeled & ~trained
        self._note(usable, "the fitted agents", "Labelled rows that the model did not train on")
        seen, stored = self.labeled & (origins >= 0), voters.evaluation.out_of_fold
        # No fold may split a group, or the copies of a row.
        is_ours = isinstance(voters.model, Ensemble)
        prints = fingerprints(voters.model.encode(self.X)) if is_ours else None
        units = Units.find(self.groups, prints, seen, ~seen)
        # Clones can score the model's agents only if X is the whole training table.
        can_refit = not is_ours or len(voters.model.transduction_) == len(seen)
        if stored is not None and stored.units is None and units.are_given:
            # The model did not know the groups, so its own folds may have split them.
            stored = stored if units.of_row is None else None
        if trained.any() and stored is not None:
            at = pd.Index(stored.rows).get_indexer(origins[fitted.rows])
            usable |= (found := trained & (at >= 0) & voters.evaluation.tested()[at])
            fitted.votes[:, found] = stored.votes[:, at[found]]
            fitted.consensus[found] = stored.proba[at[found]]
            self._note(found, "the out-of-fold predictions that the model made while it was fitted")
        elif trained.any() and can_refit:
            usable |= self._cross_validate(fitted, trained, origins, units)
        if left_out := (labeled & ~usable).sum():
            remark = (
                "The only label or group of a class has none, nor has a row selected as hard."
                if stored is not None or can_refit
                else "Give the whole training table, or new rows."
            )
            self.notes.append(
                f"Labelled training rows without a fair out-of-fold prediction ({left_out:,}) "
                f"are left out of the measures that need labels. {remark}"
            )
        if not usable.any():
            return None
        if self.voters.evaluation.weights.prior is not None:
            self.notes.append(
                "Accuracy is reweighted to the class prior, as in the model's estimate. The "
                "losses and the information take the labels in the shares in which they come."
            )
        kept = slice(None) if usable.all() else usable
        return AgentPredictions(fitted.rows[kept], fitted.votes[:, kept], fitted.consensus[kept])

    def _note(self, scored: np.ndarray, by: str, rows: str = "Labelled training rows") -> None:
        if scored.any():
            self.notes.append(f"{rows} ({scored.sum():,}) are scored by {by}.")

    def _cross_validate(
        self, fitted: AgentPredictions, trained: np.ndarray, origins: np.ndarray, units: Units
    ) -> np.ndarray:
        seen, folds = self.labeled & (origins >= 0), np.full(len(origins), -1)
        # A row that is given twice is dealt once. One that cannot be held out is in no fold.
        _, first, copy_of = np.unique(origins[seen], return_index=True, return_inverse=True)
        rows, rng = np.flatnonzero(seen)[first], np.random.default_rng(0)
        together = origins[rows] if units.of_row is None else units.of_row[rows]
        dealt, fair = deal_units(self.voters.task, self.truth[rows], together, _FOLDS, rng)
        # A single unit leaves nothing to train on.
        folds[seen] = np.where(fair & dealt.any(), dealt, -1)[copy_of]
        self.notes += units.notes
        own = np.where(trained, folds[fitted.rows], -1)
        used = np.unique(own[own >= 0]).tolist()
        for fold in track("Refitting without each fold's labels", used):
            refitted = self.voters.refit(self.X, self.truth, seen & (folds != fold))
            lost_a_class = len(refitted.task.columns) != fitted.votes.shape[2]
            if refitted.names != self.voters.names or lost_a_class:
                # With fewer labels it became another ensemble, whose votes cannot be compared.
                own[own == fold] = -1
                continue
            part = self._predict(refitted, fitted.rows[own == fold])
            fitted.votes[:, own == fold], fitted.consensus[own == fold] = part.votes, part.consensus
        self._note(
            own >= 0,
            f"cross-validation: {len(used)} clones were fitted, each without one fold's labels. "
            "An agent's score on them is that of the agents in its place in the clones",
        )
        return own >= 0

    def _predict(self, voters: Voters, rows: np.ndarray) -> AgentPredictions:
        n_agents, width = len(voters.names), len(voters.task.columns)
        # A number may be far larger than the differences between agents.
        votes = np.empty((n_agents, len(rows), width), float if voters.is_number else np.float32)
        consensus = np.empty((len(rows), width))
        for part in track("Predicting", chunks(len(rows), n_agents * width, _CHUNK_NUMBERS)):
            votes[:, part], consensus[part] = voters.predict(take_rows(self.X, rows[part]))
        return AgentPredictions(rows, votes, consensus)

"""The ensembles whose agents train together toward their consensus, for classes and numbers."""

import warnings
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from genens.agents.estimator import stored_estimator
from genens.agents.protocol import Predictor
from genens.agents.sources.label_model import LabelModel
from genens.agents.start import reads_votes
from genens.consensus.base import Consensus
from genens.consensus.choice import as_consensus, as_number_consensus
from genens.data.containers import as_rows
from genens.data.devices import CPU
from genens.data.pretrained import PretrainedEncoder
from genens.data.problem import Problem, draw_rows
from genens.data.schema import Schema
from genens.data.table import Table
from genens.data.tasks import Task
from genens.ensembles.ensemble import Ensemble
from genens.ensembles.pools import Facts, default_pool
from genens.ensembles.positives import fit_positives, has_positives_only
from genens.ensembles.sources import has_sources, read_sources, trusted_evidence, votes_set_shares
from genens.errors import InputError, check_choice, check_settings
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.conformal import intervals, why_no_intervals
from genens.evaluation.evaluation import Trial
from genens.evaluation.sources import conflicts, evenly_voted, source_table
from genens.notes import Note
from genens.training.members import Member, agreement_weights, as_members, leave_out
from genens.training.schedules import Rounds, as_schedule, train
from genens.training.trust import EnsemblePredictor, proba_on

# This many rows fix the mean probabilities of a balanced decision.
_BALANCE_ROWS = 20_000


@stored_estimator
class AgreementEnsemble(Ensemble, ClassifierMixin, BaseEstimator):
    """Generative and discriminative agents that learn from the labels and from their consensus.

    Parameters
    ----------
    agents : list or None
        Each entry is an agent, ``(name, agent)``, ``(name, agent, columns)`` or a ``Member``. An
        agent is a genens estimator or a scikit-learn classifier. None means ``default_agents``.
    extra_agents : list or None
        More entries, which join the others.
    without : list of str or None
        Members of ``agents`` to leave out, by name or by kind: "generative" or "discriminative".
    consensus : {"trainable-vote", "vote", "rbm"} or object
        How votes are combined. An object is one from ``genens.consensus``, or your own. To predict
        faster, the trainable vote takes all trust from the least trusted forests, kernels and
        graphs, as long as that can move the mean of the votes by at most 0.05.
    agreement_weight : float, list or dict
        How strongly agents move toward the consensus: one value, one per agent, or values by
        name. 0 leaves an agent uncoupled, and a network with a negative one moves away.
    schedule : {"rounds", "steps"}, Rounds, Steps or another Schedule
        Whether agents refit in full between two meetings, or take one minibatch step.
    preset : {"best", "fast"}
        Which agents to take when none are given.
    vote_columns : list or None
        The columns of ``X`` whose cells are votes, by name, position or a pattern such as
        ``"vote_*"``. A cell is a class, or empty for no opinion. New rows may lack these columns.
    rules : list of Rule or None
        More sources of votes. They are saved with the model, and vote on new rows too.
    classes : list, dict or None
        The classes, also those that no row has yet; no other answer is then a vote. A dict gives
        each a description or None. With ``text_encoder``, the descriptions or names vote too.
        Labels of one class, of two that are listed, mean learning from positives only.
    class_prior : dict, list or None
        The true share of each class, by class or in the order of ``classes_``, for labels that are
        no random sample. It reweights ``predict_proba``, every score and the target of agreement.
        With None, the shares are estimated if the labels look picked. Not for multi-label.
    decision : {"argmax", "balanced"}
        "balanced" divides each probability by its class's mean on the training table before
        ``predict`` picks the largest, which favours rare classes. Not for multi-label.
    text_encoder : str, PretrainedEncoder or None
        A sentence-transformers model, by name or as a folder, whose vectors are one more view of
        the text for the default agents. With None, nothing is downloaded.
    image_encoder : str, PretrainedEncoder or None
        A transformers model, such as ``"facebook/dinov2-small"``, that reads the columns of the
        kind "image". If none is named so, those are the columns that hold paths of image files.
    column_kinds : dict or None
        As for ``NaiveBayes``. The default agents read text and dates unasked. A listed agent
        reads those that are named here, or in its own list of columns.
    random_state, device, unlabeled_marker
        As for ``NaiveBayes``.

    Attributes
    ----------
    history_ : DataFrame
        At each refit of the consensus (``step``), each ``agent``'s smoothed ``loss`` if it takes
        steps, its ``agreement`` with the consensus from 0 to 1, its ``trust``, and ``frozen``.
    peer_trust_ : DataFrame or None
        With a schedule's ``peers``, how far the row's agent trusted the column's when it last
        learned from it. A row sums to 1, or to 0 if its agent learns from nobody.
    sources_ : DataFrame
        For each source of votes: its ``coverage`` of the rows; its ``accuracy``, with an
        interval from ``low`` to ``high``; its share of the ``trust``; its ``labelled_votes``; its
        commonest ``confusion``, and the share of its votes so ``confused``; and its ``copies``.
    agent_names_ : list of str
        The voters. In rounds, an agent votes as it was before agreement, and as "name+agreement".
    """

    has_folds, member_settings = True, ("agents", "extra_agents")

    agents: Any = None
    _: KW_ONLY
    extra_agents: Any = None
    without: Any = None
    consensus: Any = "trainable-vote"
    agreement_weight: Any = 1.0
    schedule: Any = "rounds"
    preset: Literal["best", "fast"] = "best"
    text_encoder: str | PretrainedEncoder | None = None
    image_encoder: str | PretrainedEncoder | None = None
    vote_columns: Any = None
    rules: Any = None
    classes: Any = None
    class_prior: Any = None
    decision: Literal["argmax", "balanced"] = "argmax"

    def read_problem(self, X: Any, y: Any, *sampling: Any, **named: Any) -> Problem:
        if y is None and has_sources(self):
            y = [None] * as_rows(X).shape[0]
        problem = super().read_problem(X, y, *sampling, **named)
        self._votes = problem.table.blocks.get("votes")
        if self._votes is not None and not self._votes.any():
            raise InputError(
                "No source has voted on any row. Check vote_columns, rules and classes."
            )
        problem, notes = evenly_voted(problem, self.evaluation_.seed)
        self.evaluation_ = self.evaluation_.noting(*notes)
        return problem

    def read_task(self, X: Any, y: Any) -> tuple[Schema, Task, list[Note]]:
        return read_sources(self, X, y) if has_sources(self) else super().read_task(X, y)

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        if is_balanced := self.decision == "balanced":
            problem.task.require_one_class(
                "The decision 'balanced' picks one class a row, so it does not apply to a "
                "multi-label target. Set your own threshold on each label's probability instead."
            )
        weights = ClassWeights.from_prior(self.class_prior, problem)
        rows = draw_rows(np.arange(len(problem)), _BALANCE_ROWS, np.random.default_rng(seed))
        if has_positives_only(problem, self.evaluation_, self.classes is not None):
            # Positives fix the balanced decision, but leave the likelier class open with the share.
            is_balanced |= weights.prior is None
            predictor, trial, weights = fit_positives(
                problem, partial(_train, self, seed), weights, self.evaluation_
            )
        elif weights.is_given and votes_set_shares(problem):
            predictor, trial = _train(self, seed, problem, ClassWeights())
            weights = replace(weights, label_shares=proba_on(predictor, problem, rows).mean(0))
            trial = replace(trial, aligned=None)  # Or an estimate would replace the prior.
        else:
            predictor, trial = _train(self, seed, problem, weights)
        self.evaluation_ = replace(self.evaluation_, weights=weights)
        if is_balanced:
            trial = replace(trial, training_proba=proba_on(predictor, problem, rows))
        self.keep_trial(trial)
        return predictor

    def judge(self, problem: Problem, outputs: np.ndarray) -> None:
        super().judge(problem, outputs)
        found, sources, votes = self.evaluation_, self.schema_.sources, self.__dict__.pop("_votes")
        if sources is not None:
            names, proba = sources.names(self.schema_.columns), found.weights.reweight(outputs)
            evidence = trusted_evidence(self.predictor_, problem)
            table = source_table(problem, votes, names, proba, found, evidence)
            self.evaluation_ = replace(found, sources=table)

    @property
    def sources_(self) -> pd.DataFrame:
        if self.evaluation_.sources is None:
            raise AttributeError("This ensemble was fitted without vote_columns or rules.")
        return self.evaluation_.sources.copy()

    def conflicts(self, X: Any) -> pd.DataFrame:
        """Return the rows on which trusted sources differ from each other, or from the model.

        Each has the ``row``'s position, the ``prediction`` and its ``confidence``, the ``rival``
        class, as ``score`` the share of the row's trust that is against the prediction, highest
        first, and the sources ``for_prediction`` and ``for_rival``.
        """
        table = self.encode(X)
        if self.evaluation_.sources is None:
            raise InputError("conflicts needs an ensemble that has vote_columns or rules.")
        proba = self.predict_encoded(table)
        decided = self.evaluation_.decide(proba)
        return conflicts(self.sources_, table.blocks["votes"], proba, decided, self.classes_)

    def check_nesting(self) -> None:
        super().check_nesting()
        if has_sources(self):
            raise InputError(
                "An ensemble inside another cannot have vote_columns, rules or classes. Give them "
                "to an outermost AgreementEnsemble."
            )

    def consensus_method(self) -> Consensus:
        return as_consensus(self.consensus)

    def predicts_in_threads(self, table: Table) -> bool:
        return _runs_only_our_code(self, table)


@stored_estimator
class AgreementRegressor(Ensemble, RegressorMixin, BaseEstimator):
    """Agents that learn a number from the labels and from their consensus.

    Parameters
    ----------
    agents : list or None
        As for ``AgreementEnsemble``, with genens or scikit-learn regressors.
    consensus : {"trainable-vote", "vote"}, TrainableVote or Vote
        The agents' mean, with weights that minimise the out-of-fold squared error, or equal ones.
    extra_agents, without, agreement_weight, schedule, preset, text_encoder, image_encoder
        As for ``AgreementEnsemble``. A schedule's ``sharpen`` and ``target`` change nothing.
    unlabeled_marker : value or None
        A value of ``y`` that means unknown, as None and NaN always do. By default -1 is a number.
    random_state, device, column_kinds
        As for ``NaiveBayes``.

    Attributes
    ----------
    transduction_ : ndarray of shape (rows,)
        Each training row's label where it has one, and otherwise the prediction.
    history_, agent_names_
        As for ``AgreementEnsemble``.
    """

    has_folds, member_settings = True, ("agents", "extra_agents")

    agents: Any = None
    _: KW_ONLY
    extra_agents: Any = None
    without: Any = None
    consensus: Any = "trainable-vote"
    agreement_weight: Any = 1.0
    schedule: Any = "rounds"
    preset: Literal["best", "fast"] = "best"
    text_encoder: str | PretrainedEncoder | None = None
    image_encoder: str | PretrainedEncoder | None = None
    unlabeled_marker: Any = None

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        predictor, trial = _train(self, seed, problem, self.evaluation_.weights)
        self.keep_trial(trial)
        return predictor

    def consensus_method(self) -> Consensus:
        return as_number_consensus(self.consensus)

    def predicts_in_threads(self, table: Table) -> bool:
        return _runs_only_our_code(self, table)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return ``(rows, 2)``: the ends of the range that each row's number lies in.

        It holds the prediction, and is wider where the model is unsure. With too few labels for
        ``coverage``, the ends are infinite, and a warning says so.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those of the fit.
        coverage : float
            The share of the rows whose interval should hold the true number, above 0 and below 1.
        """
        predicted = self.predict_encoded(self.encode(X))
        if why := why_no_intervals(self.evaluation_, coverage):
            warnings.warn(why, stacklevel=2)
            return np.tile([-np.inf, np.inf], (len(predicted), 1))
        return intervals(self.evaluation_, predicted, coverage)

    def agent_predictions(self, X: Any) -> np.ndarray:
        """Return ``(agents, rows)``: each agent's predictions, in the order of ``agent_names_``.

        Their weighted mean is the prediction of the ensemble.
        """
        return self.task_.decide(self.agent_outputs(X))


Agreeing = AgreementEnsemble | AgreementRegressor


def default_agents(
    X: Any,
    y: Any,
    preset: Literal["best", "fast"] = "best",
    *,
    task: Literal["classification", "regression"] = "classification",
    selected: Any = None,
    groups: Any = None,
    time: Any = None,
    **settings: Any,
) -> list[Member]:
    """Return the members that an ensemble takes on these rows when it is given none.

    ``AgreementEnsemble(default_agents(X, y))`` gives the fit of ``AgreementEnsemble()``. Print the
    list, edit it, and pass it back.

    Parameters
    ----------
    X, y, selected, groups, time
        As for ``fit``. The pool follows from the kind and the size of the data, not from a score.
    preset : {"best", "fast"}
        "fast" has fewer members, and trains them for a third as long.
    task : {"classification", "regression"}
        The second gives the pool of ``AgreementRegressor``.
    **settings
        Those of the ensemble that matter here: ``text_encoder`` and ``without``; and
        ``column_kinds``, ``unlabeled_marker``, ``vote_columns``, ``rules`` and ``classes``, which
        the ensemble needs as well.
    """
    check_choice("task", task, ("classification", "regression"))
    kind = AgreementRegressor if task == "regression" else AgreementEnsemble
    check_settings(model := kind(preset=preset, **settings))
    return _members(model, model.read_problem(X, y, selected, groups, time))


def _members(model: Agreeing, problem: Problem) -> list[Member]:
    others: set[str] = set()
    if model.agents is None:
        # A fit that sets a schedule, or weights for single agents, gets every agent's refits.
        is_plain = as_schedule(model.schedule) == Rounds() and np.isscalar(model.agreement_weight)
        facts = Facts(problem, model.preset, model.text_encoder, is_plain)
        members, others = default_pool(problem, facts)
    elif model.text_encoder is not None and getattr(model, "classes", None) is None:
        raise InputError(
            "text_encoder serves the default agents. Leave out agents, or leave it out and give a "
            "member the view VectorView(encoder)."
        )
    else:
        members = as_members(model.agents)
        if problem.has_votes:
            members = _beside_votes(members, problem)
    extra = model.extra_agents
    added = [] if extra is None or extra in ([], ()) else as_members(extra, "extra_agents")
    return as_members(leave_out(members, added, model.without, others))


def _beside_votes(members: list[Member], problem: Problem) -> list[Member]:
    """Give a user's list a reader of the votes. Without labels, the others have no place."""
    readers = [one for one in members if reads_votes(one.agent)]
    if len(readers) < len(members) and problem.lacks_classes:
        raise InputError(
            "The listed agents learn from labels of two classes or more. With votes alone, leave "
            "out agents, or list only LabelModel and MajorityVote."
        )
    return members if readers else [*members, Member("label-model", LabelModel(), agrees=False)]


def _train(
    model: Agreeing, seed: int, problem: Problem, shares: ClassWeights
) -> tuple[EnsemblePredictor, Trial]:
    consensus, schedule = model.consensus_method(), as_schedule(model.schedule)
    specs = model.resolve(_members(model, problem), problem.table.layout)
    weights = agreement_weights(model.agreement_weight, [spec.name for spec in specs])
    specs = [spec.weighted(weight) for spec, weight in zip(specs, weights, strict=True)]
    state, trial = train(specs, consensus, schedule, problem, seed, shares)
    model.__dict__.update(history_=pd.DataFrame(state.history), peer_trust_=state.peer_trust())
    # The default pool is broad enough to give draws, and its folds would multiply its size.
    predictor = state.predictor(keep_folds=model.agents is not None).economical()
    return predictor, replace(trial, voters=trial.voters.assign(trust=predictor.shares.tolist()))


def _runs_only_our_code(model: Agreeing, table: Table) -> bool:
    is_ours = model.agents is None and not model.extra_agents and isinstance(model.consensus, str)
    return is_ours and table.device == CPU and "texts" not in table.blocks

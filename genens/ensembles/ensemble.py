"""The base of the ensembles. Its answers are functions of the evaluation, behind thin methods."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from genens.agents.estimator import Estimator
from genens.agents.start import check_agent, takes_sparse
from genens.consensus.base import Consensus, Vote
from genens.data.containers import as_rows
from genens.data.problem import Problem
from genens.data.readings import reads_given
from genens.data.schema import Schema
from genens.data.table import Layout, Table
from genens.data.targets import known_cells
from genens.ensembles.distilled import distill
from genens.ensembles.explanations import Examples, explain
from genens.ensembles.importance import importance_by_name
from genens.ensembles.parts import FittedConsensus, fitted_agent
from genens.ensembles.suggestions import suggest_rows
from genens.errors import InputError, check_choice
from genens.evaluation.acceptance import Acceptance, check_share
from genens.evaluation.conformal import prediction_sets
from genens.evaluation.estimate import LEVEL, Estimate, UnlabeledEffect
from genens.evaluation.evaluation import Evaluation, Trial, evaluate
from genens.evaluation.shares import class_shares
from genens.evaluation.suspects import suspect_labels
from genens.notes import WARNING_BY_CODE, FitNote, Note
from genens.training.members import AgentSpec, Member, as_members, with_agents
from genens.training.schedules import with_schedule_settings


def _has_folds(model: "Ensemble") -> bool:
    return model.has_folds


def _has_folds_of_classes(model: "Ensemble") -> bool:
    return model.has_folds and is_classifier(model)


class Ensemble(Estimator):
    """The base of the ensembles. Those that have folds also say how well they do.

    Its ``predictor_`` has ``voters``, their ``shares``, ``votes(table)`` and ``combine(votes)``.
    """

    # The constructor's arguments that list members. With None in the first, there are defaults.
    member_settings: ClassVar[tuple[str, ...]] = ()
    predictor_: Any
    agent_names_: list[str]
    """The agents that vote, in the order of ``agent_proba``."""
    agent_kinds_: list[str]
    """Whether each of ``agent_names_`` is "generative" or "discriminative"."""
    # The unfitted agent behind each vote, or None where a saved model does not say.
    unfitted_agents_: list[Any]
    # The rows that explain compares with. A saved model has none.
    _examples: Any = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        selected: Any = None,
        groups: Any = None,
        time: Any = None,
        at_random: bool = False,
        level: float = LEVEL,
    ) -> Self:
        """Learn from labelled and unlabelled rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            All rows, labelled or not. Dense columns may be mixed, and have missing cells.
        y : array of shape (rows,) or (rows, labels)
            ``None``, NaN and ``unlabeled_marker`` mean unknown. With votes, ``y`` may be None.
        selected : boolean mask of shape (rows,), row positions, or None
            Rows that were not drawn at random, such as those from ``suggest``. Their labels train
            the model, but stay out of every score. Those still without a label are ignored.
        groups : array of shape (rows,), None or False
            Each row's group, such as its customer; a missing value is a group of one row. Whole
            groups are held out, unless the labels are scattered over them. ``notes_`` says which.
            With None, a column that looks like a group is taken for one; False takes none.
        time : array of shape (rows,), None or False
            Each row's date, or a number such as its year. Every fold is then tested on later rows
            than it learns from. With None, a column of dates is taken if many unlabelled rows come
            after all labelled ones; False takes none.
        at_random : bool
            You know that the rows that are not ``selected`` were drawn at random. Their labels are
            then never taken to be picked class by class.
        level : float
            How often the intervals of ``estimate_``, ``class_shares`` and the like hold the truth.
        """
        check_share("level", level)
        sampling = {"selected": selected, "groups": groups, "time": time, "at_random": at_random}
        self.fit_sample(X, y, **sampling, level=float(level))
        notes = list(self.evaluation_.notes)
        if self.has_folds and self.evaluation_.failed_checks:
            failed = self.checks_.query("~repaired")
            notes.append(FitNote.FAILED_CHECK(first=failed.message.iloc[0]))
        for note in notes:
            if note.severity == "warning":
                warnings.warn(note, WARNING_BY_CODE[note.code], stacklevel=2)
        return self

    @property
    def estimate_(self) -> Estimate | None:
        """The out-of-fold score with its interval; None with too few labels."""
        return self._judgement.estimate

    @property
    def unlabeled_effect_(self) -> UnlabeledEffect | None:
        """The comparison with the fit without unlabelled rows; None where there was none."""
        return self._judgement.unlabeled_effect

    @property
    def notes_(self) -> tuple[Note, ...]:
        """What you should know about this fit, such as why there is no estimate."""
        return self._judgement.notes

    @property
    def _judgement(self) -> Evaluation:
        if not self.has_folds:
            raise AttributeError(f"{type(self).__name__} has no folds, and so no estimate.")
        return self.evaluation_

    @property
    def agents_(self) -> dict[str, Estimator]:
        """The fitted agents by name, which predict on your ``X``, before any calibration.

        A genens agent is an estimator of its own class where it can be, and any other is a
        `FittedAgent`.
        """
        check_is_fitted(self)
        parts = zip(self.agent_names_, self.predictor_.voters, self.unfitted_agents_, strict=True)
        return {name: fitted_agent(self, voter, listed) for name, voter, listed in parts}

    @property
    def consensus_(self) -> FittedConsensus:
        """The fitted consensus, which turns ``agent_proba(X)`` into ``predict_proba(X)``."""
        if is_regressor(self):
            raise AttributeError("A regressor's consensus is the mean that its trust weights.")
        check_is_fitted(self)
        return FittedConsensus(self.predictor_, self.consensus_method(), self.evaluation_)

    @available_if(_has_folds)
    def leaderboard(self) -> pd.DataFrame:
        """Return the agents, most trusted first.

        Each has its ``kind``, its out-of-fold score ``before`` and ``after`` agreement (NaN where
        there is none), its ``trust``, which is its share of the consensus over all of its votes,
        and the ``view`` of the table that it reads.
        """
        check_is_fitted(self)
        assert self.evaluation_.leaderboard is not None
        return self.evaluation_.leaderboard.sort_values("trust", ascending=False, kind="stable")

    @available_if(is_classifier)
    def agent_proba(self, X: Any) -> np.ndarray:
        """Return each agent's probabilities, as the consensus receives them.

        They are ``(agents, rows, classes or labels)``, in the order of ``agent_names_``.
        """
        return self.agent_outputs(X)

    def disagreement(self, X: Any) -> np.ndarray:
        """Return how much the agents differ on each row: their Jensen-Shannon divergence in nats.

        For multi-label targets it is the mean over labels, and for a number the standard deviation
        of their predictions.
        """
        return self.in_chunks(
            lambda predictor, part: self.task_.disagreement(predictor.votes(part)).cpu().numpy(),
            self.encode(X),
        )

    @available_if(_has_folds_of_classes)
    def accept(self, X: Any, accuracy: float = 0.95) -> np.ndarray:
        """Return a mask of the rows whose predictions are sure enough to need no review.

        The accuracy holds for each predicted class. Unexplored rows are left out, and those that
        may be of a rare class. If the labels cannot show that any rows reach ``accuracy``, or a
        check of the fit or of ``X`` fails, none is marked, and a warning says why.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those of the fit.
        accuracy : float
            The share of the accepted rows that should be right, above 0 and below 1. A multi-label
            row is right when all of its labels are.
        """
        table, acceptance = self.encode(X), Acceptance(self.evaluation_)
        changes = self.check(X)["message"].tolist() if self.evaluation_.profile else []
        if why := acceptance.shortfall(accuracy, changes):
            warnings.warn(why, stacklevel=2)
            return np.zeros(len(table), dtype=bool)
        sure = acceptance.accepted(self.predict_encoded(table), accuracy)
        return sure & ~self.evaluation_.unexplored(table)

    @available_if(_has_folds)
    def unexplored(self, X: Any) -> np.ndarray:
        """Mark the rows that are unlike every labelled row, in a boolean array.

        They lie in a cluster that has far fewer labels than chance explains, or hold a number far
        beyond the usual range of its column. The estimate does not speak for them, ``accept``
        leaves them out, and ``suggest`` offers them first.
        """
        table = self.encode(X)
        return self.evaluation_.unexplored(table)

    @available_if(_has_folds_of_classes)
    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return a mask ``(rows, classes)`` of the classes that each row may have.

        With too few labels for ``coverage``, every set holds every class, and a warning says so. A
        set always holds the prediction. Not for multi-label targets.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those of the fit.
        coverage : float
            The share of each class's rows whose set should hold it, above 0 and below 1.
        """
        proba = self.predict_proba(X)
        return prediction_sets(self.evaluation_, proba, coverage)

    @available_if(_has_folds_of_classes)
    def class_shares(self, X: Any) -> pd.DataFrame:
        """Estimate the share of the rows that truly have each class, or each label.

        The result has each ``share``, with its interval from ``low`` to ``high``, in the order of
        ``classes_``.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those of the fit.
        """
        proba = self.predict_proba(X)
        return class_shares(self.evaluation_, proba)

    @available_if(_has_folds)
    def suspect_labels(self) -> pd.DataFrame:
        """Return the given labels that look wrong, likeliest mistake first.

        Returns
        -------
        DataFrame
            The ``row``'s position in ``fit``, the ``given`` and the ``suggested`` class, and as
            ``score`` the out-of-fold probability that the class is not the given one. A multi-label
            target has an entry for each suspect cell, and a column ``label``. For a number,
            ``score`` is its distance from the out-of-fold prediction, in standard deviations.
        """
        check_is_fitted(self)
        return suspect_labels(self.evaluation_)

    @available_if(_has_folds)
    def column_importance(self, X: Any) -> pd.DataFrame:
        """Return how much the model relies on each input column, most first.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            The rows to measure on, of which at most 2,000 are drawn. They need no labels.

        Returns
        -------
        DataFrame
            Each column's ``importance`` from 0 to 1: the probability that moves to other classes,
            on average, when the cell is replaced by another row's. Beyond 600 columns, those that
            go least with the probabilities are not measured, and have NaN. For a number, it is how
            far the prediction moves, in the number's units.
        """
        check_is_fitted(self)
        return importance_by_name(self, X)

    def explain(self, X: Any, rows: Any = None) -> pd.DataFrame:
        """Return for each row the columns or words that decided, and the nearest labelled rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            A saved or pickled model keeps no rows: give it a table that holds the labelled ones.
        rows : row positions or None
            The rows to explain. By default all, which takes up to 360 predictions for each.

        Returns
        -------
        DataFrame
            The ``prediction``; dicts ``by_column`` and ``by_word`` with up to five reasons in all,
            and what each adds to the prediction's log odds, or to the number; the positions in
            ``fit`` of the three ``nearest`` labelled rows, and their ``nearest_labels``.
        """
        return explain(self, self._examples, X, rows)

    def suggest(
        self, X: Any, y: Any, n: int = 20, *, groups: Any = None, by: str = "margin"
    ) -> np.ndarray:
        """Return the positions of the ``n`` unlabelled rows to label next, or of all that are left.

        Unexplored rows come first, and then rows that the model is unsure of, all unlike each
        other. Once they are labelled, pass them to ``fit`` as ``selected``, or the estimate will be
        too low.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            The rows to choose from.
        y : array of shape (rows,) or (rows, labels)
            The labels so far. A row with any known target is never suggested.
        n : int
            How many rows to suggest.
        groups : array of shape (rows,) or None
            Each row's group. The rows then come from different groups, as far as there are enough.
        by : {"margin", "epistemic"}
            What unsure means: a close call, or for classes that part of ``uncertainty``.
        """
        y = [None] * as_rows(X).shape[0] if y is None else y
        labeled = np.asarray(known_cells(y, self.unlabeled_marker).any(axis=1))
        check_choice("by", by, ("margin", "epistemic") if is_classifier(self) else ("margin",))
        return suggest_rows(self, X, labeled, n, groups, by)

    def distill(self, X: Any) -> Any:
        """Return one small network that imitates the ensemble, and predicts many times as fast.

        It saves like any other model, and its ``agreement_`` says how often it gives the ensemble's
        answer on the held-out rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Rows like those to predict; they need no labels. A tenth, and at most 5,000, are held
            out to measure the imitation.
        """
        return distill(self, X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name.

        Parameters
        ----------
        deep : bool
            Include each listed agent as ``name``, and its settings as ``name__setting``.
        """
        params = super().get_params(deep=deep)
        for name, agent in self._reachable_agents().items() if deep else ():
            params[name] = agent
            params |= {f"{name}__{key}": value for key, value in agent.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change settings.

        Parameters
        ----------
        **params
            The ensemble's own settings, ``name=agent`` to replace a listed agent, and
            ``name__setting`` for one of an agent's, or of the ``schedule``'s.
        """
        if hasattr(self, "schedule"):
            params = with_schedule_settings(params, self.schedule)
        for setting in self.member_settings:
            if setting in params:
                setattr(self, setting, params.pop(setting))
        replaced = {key: params.pop(key) for key in self._reachable_agents() if key in params}
        for setting in self.member_settings if replaced else ():
            if members := self._listed(setting):
                setattr(self, setting, with_agents(getattr(self, setting), members, replaced))
        return super().set_params(**params)

    def _listed(self, setting: str) -> list[Member]:
        """Return the members in a setting. A faulty list gives none, and ``fit`` says why."""
        try:
            return as_members(getattr(self, setting))
        except InputError:
            return []

    def _all_listed(self) -> list[Member]:
        return [member for setting in self.member_settings for member in self._listed(setting)]

    def _reachable_agents(self) -> dict[str, Any]:
        own, members = super().get_params(deep=False), self._all_listed()
        return {
            one.name: one.agent for one in members if one.name not in own and "__" not in one.name
        }

    def resolve(self, members: list[Member], layout: Layout) -> list[AgentSpec]:
        for member in members:
            check_agent(member.agent, "regressor" if is_regressor(self) else "classifier")
        return [AgentSpec.of(member, layout, self.column_kinds) for member in members]

    def narrow_schema(self, schema: Schema, X: Any, device: torch.device) -> tuple[Schema, Table]:
        """Keep the blocks of text and dates apart, if each member has a view of its own."""
        if not self.member_settings:
            return super().narrow_schema(schema, X, device)
        if getattr(self, self.member_settings[0]) is not None and not (
            reads_given(self) or schema.sources
        ):
            readings = [spec.reading for spec in self.resolve(self._all_listed(), schema.layout)]
            schema = schema.using(
                frozenset(at for one in readings if one for at in one.extra or ())
            )
        return self.encode_first(schema, X, device)

    def keep_trial(self, trial: Trial) -> None:
        """Name the votes, and keep the trial until ``judge`` scores it."""
        self._trial = trial
        voters = trial.voters if trial.kept is None else trial.voters.iloc[trial.kept]
        self.agent_names_, self.agent_kinds_ = voters.index.tolist(), voters["kind"].tolist()
        self.unfitted_agents_ = [trial.agents[name] for name in voters["agent"]]

    def judge(self, problem: Problem, outputs: np.ndarray) -> None:
        self._examples = Examples.of(problem)
        if self.has_folds:
            self.evaluation_ = evaluate(problem, self._trial, self.evaluation_, outputs)
            del self._trial

    def named_columns(self, schema: Schema) -> set[int]:
        lists = [one.columns for one in self._all_listed() if one.columns is not None]
        return super().named_columns(schema).union(*map(schema.layout.inputs, lists))

    def consensus_method(self) -> Consensus:
        return Vote()

    def check_nesting(self) -> None:
        if getattr(self, "image_encoder", None) is not None:
            raise InputError("Only the outermost ensemble reads images: give image_encoder to it.")
        for member in self._all_listed():
            if member.columns is not None:
                raise InputError(
                    f"The agent {member.name!r} cannot have its own columns, since its ensemble is "
                    "inside another. List it in the outermost ensemble instead."
                )

    def agent_outputs(self, X: Any) -> np.ndarray:
        """Return the calibrated votes as ``(agents, rows, columns)``."""
        return self.in_chunks(
            lambda predictor, part: self.task_.probabilities(predictor.votes(part)).swapaxes(0, 1),
            self.encode(X),
        ).swapaxes(0, 1)

    def agent_joints(self) -> dict[str, Any]:
        from genens.agents.generative.predictors import joint_of  # It imports Pyro.

        check_is_fitted(self)
        voters = zip(self.agent_names_, self.predictor_.voters, strict=True)
        return {name: joint_of(voter, self.schema_.layout, self.task_) for name, voter in voters}

    def numbers_per_row(self) -> int:
        return len(self.agent_names_) * super().numbers_per_row()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.member_settings:
            tags.input_tags.sparse = all(takes_sparse(one.agent) for one in self._all_listed())
        return tags

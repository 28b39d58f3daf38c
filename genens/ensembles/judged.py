"""Ensembles that judge their agents on held-out rows, and so can say how well they do."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
import torch
from sklearn.base import is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from genens.agents.estimator import Estimator
from genens.agents.start import is_fixed, takes_sparse
from genens.data.given import reads_given
from genens.data.schema import Schema
from genens.data.table import Layout, Table
from genens.ensembles.distilled import Distilled
from genens.ensembles.ensemble import Ensemble
from genens.ensembles.importance import column_importance
from genens.errors import InputError
from genens.evaluation.checks import CheckWarning
from genens.evaluation.class_weights import EQUAL_COUNTS, ClassPriorWarning, ClassWeights
from genens.evaluation.estimate import Estimate, UnlabeledEffect
from genens.evaluation.evaluation import Evaluation
from genens.evaluation.suspects import suspect_labels
from genens.training.agents import agent_of
from genens.training.specs import AgentSpec, entries_by_name, read_specs
from genens.training.targets import CollapseWarning, is_about_collapse

_ABOUT_FIXED = (
    "The agent {!r} is frozen, so no label can be held out from it. If it was fitted on any of "
    "these labelled rows, its score is a training score, it is trusted too much, and the estimate "
    "is too high."
)


class JudgedEnsemble(Ensemble):
    """An ensemble of listed agents, which it judges on held-out rows."""

    estimate_: Estimate | None
    """The held-out score with its 90% interval; None with too few labels."""
    unlabeled_effect_: UnlabeledEffect | None
    """The comparison with the fit without unlabelled rows; None where there was none."""
    notes_: tuple[str, ...]
    """What you should know about this fit, such as why there is no estimate."""
    _evaluation: Evaluation
    _saved_as = Ensemble._saved_as | {"_evaluation": Evaluation}
    # The constructor argument that holds the list.
    _list_name: ClassVar[str]

    def fit(self, X: Any, y: Any, *, selected: Any = None, groups: Any = None) -> Self:
        """Learn from labelled and unlabelled rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            All rows, labelled or not. Dense columns may be mixed, and have missing cells.
        y : array of shape (rows,) or (rows, labels)
            ``None``, NaN and ``unlabeled_marker`` mean unknown.
        selected : boolean mask of shape (rows,), row positions, or None
            Rows that were not drawn at random, such as those from ``suggest``. Their labels train
            the model, but stay out of every score. Those still without a label are ignored.
        groups : array of shape (rows,) or None
            Each row's group, such as its customer; a missing value is a group of one row. Whole
            groups are held out, unless the labels are scattered over them. ``notes_`` says which.

        Returns
        -------
        self
        """
        self._read_and_fit(X, y, selected=selected, groups=groups)
        if EQUAL_COUNTS in self.notes_:
            warnings.warn(EQUAL_COUNTS, ClassPriorWarning, stacklevel=2)
        for note in filter(is_about_collapse, self.notes_):
            warnings.warn(note, CollapseWarning, stacklevel=2)
        if self._findings:
            first = self.checks_["message"][0]
            message = f"The estimate and the predictions may mislead; see checks_. {first}"
            warnings.warn(message, CheckWarning, stacklevel=2)
        return self

    def leaderboard(self) -> pd.DataFrame:
        """Return the agents, most trusted first.

        Returns
        -------
        DataFrame
            Each agent's ``kind``, its held-out score ``before`` and ``after`` agreement (NaN where
            there is none), its ``trust``, which is its share of the consensus over all of its
            votes, and the ``view`` of the table that it reads.
        """
        check_is_fitted(self)
        assert self._evaluation.leaderboard is not None
        board = self._evaluation.leaderboard.sort_values("trust", ascending=False, kind="stable")
        return board.assign(view=board.get("view", "columns"))

    def suspect_labels(self) -> pd.DataFrame:
        """Return the given labels that look wrong, likeliest mistake first.

        Returns
        -------
        DataFrame
            The ``row``'s position in ``fit``, the ``given`` and the ``suggested`` class, and as
            ``score`` the held-out probability that the class is not the given one. A multi-label
            target has an entry for each suspect cell, and a column ``label``. For a number,
            ``score`` is its distance from the held-out prediction, in standard deviations.
        """
        check_is_fitted(self)
        return suspect_labels(self._evaluation)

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
        schema = self._schema
        importance = column_importance(self, X).reindex(range(schema.n_columns), fill_value=0.0)
        names = pd.Index(schema.names or [f"x{at}" for at in importance.index], name="column")
        found = pd.DataFrame({"importance": importance.to_numpy()}, names)
        return found.sort_values("importance", ascending=False, kind="stable")

    def _listed_specs(self, layout: Layout) -> list[AgentSpec]:
        wanted = "regressor" if is_regressor(self) else "classifier"
        return read_specs(getattr(self, self._list_name), layout, self.column_kinds, wanted)

    def _listed_agents(self) -> list[Any]:
        listed = {name: agent for name, (agent, _) in self._entries().items()}
        return [listed.get(agent_of(name, listed)) for name in self.agent_names_]

    def _encode(self, schema: Schema, X: Any, device: torch.device) -> tuple[Schema, Table]:
        """Keep the blocks apart, since each agent has a reading of its own."""
        if getattr(self, self._list_name) is not None and not reads_given(self):
            readings = [spec.reading for spec in self._listed_specs(schema.layout)]
            schema = schema.using(
                frozenset(at for one in readings if one for at in one.extra or ())
            )
        return schema, schema.encode(X, device)

    def _reweighting(self) -> ClassWeights:
        return self._evaluation.weights

    def _true_shares(self) -> np.ndarray | None:
        return self._evaluation.weights.prior

    def _keep_evaluation(self, evaluation: Evaluation, voters: pd.DataFrame) -> None:
        fixed = [name for name, (agent, _) in self._entries().items() if is_fixed(agent)]
        notes = (*evaluation.notes, *(_ABOUT_FIXED.format(name) for name in fixed))
        evaluation = replace(evaluation, notes=notes)
        self._evaluation, self.notes_ = evaluation, evaluation.notes
        self.estimate_, self.unlabeled_effect_ = evaluation.estimate, evaluation.unlabeled_effect
        self.agent_names_, self.agent_kinds_ = voters.index.tolist(), voters["kind"].tolist()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name.

        Parameters
        ----------
        deep : bool
            Include each listed agent as ``name``, and its settings as ``name__setting``.

        Returns
        -------
        dict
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
            ``name__setting`` for one of an agent's.

        Returns
        -------
        self
        """
        if self._list_name in params:
            setattr(self, self._list_name, params.pop(self._list_name))
        if replaced := {key: params.pop(key) for key in self._reachable_agents() if key in params}:
            # Every entry gets its name, since the names of the unnamed depend on each other.
            entries = [
                (name, replaced.get(name, agent), *(() if columns is None else [columns]))
                for name, (agent, columns) in self._entries().items()
            ]
            setattr(self, self._list_name, entries)
        return super().set_params(**params)

    def _entries(self) -> dict[str, tuple[Any, Any]]:
        return entries_by_name(getattr(self, self._list_name))

    def _reachable_agents(self) -> dict[str, Any]:
        own, entries = self._get_param_names(), self._entries().items()
        return {name: agent for name, (agent, _) in entries if name not in own and "__" not in name}

    def _check_nesting(self) -> None:
        for name, (_, columns) in self._entries().items():
            if columns is not None:
                raise InputError(
                    f"The agent {name!r} cannot have its own columns, since its ensemble is inside "
                    "another. List it in the outermost ensemble instead."
                )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = all(takes_sparse(agent) for agent, _ in self._entries().values())
        return tags


def evaluation_of(model: Estimator) -> Evaluation:
    """Return what is known about the fit of any genens estimator."""
    check_is_fitted(model)
    if isinstance(model, JudgedEnsemble):
        return model._evaluation
    weights = model._weights if isinstance(model, Distilled) else ClassWeights()
    return Evaluation(model._task, model._seed, weights)


def voters_of(model: Ensemble) -> pd.DataFrame:
    """Return each vote's ``agent``, ``kind`` and share of the ``trust``, by the vote's name."""
    board, names, predictor = evaluation_of(model).leaderboard, model.agent_names_, model._predictor
    agents = names if board is None else [agent_of(name, board.index) for name in names]
    shares = cast(Any, predictor).shares.double().numpy()
    columns = {"agent": agents, "kind": model.agent_kinds_, "trust": shares / shares.sum()}
    return pd.DataFrame(columns, names)

"""The ensemble whose agents train together toward their consensus."""

from dataclasses import KW_ONLY, replace
from typing import Any, Literal, cast

import numpy as np
import torch
from torch import Tensor

from genens.agents.estimator import from_settings
from genens.agents.protocol import Predictor
from genens.consensus.base import Consensus
from genens.consensus.choice import as_consensus
from genens.data.problem import Problem, draw_rows
from genens.data.table import chunks
from genens.ensembles.agreeing import AgreeingEnsemble
from genens.ensembles.answers import AnsweringEnsemble
from genens.ensembles.pool import default_specs, has_plenty_of_labels
from genens.errors import InputError, check_choice
from genens.evaluation.class_weights import EQUAL_COUNTS, ClassWeights, has_equal_counts
from genens.evaluation.evaluation import evaluate
from genens.stored import stored
from genens.training.schedules import Rounds, Schedule, as_schedule
from genens.training.specs import AgentSpec
from genens.training.trust import EnsemblePredictor

# This many rows fix the mean probabilities of a balanced decision.
_BALANCE_ROWS = 20_000


@stored("AgreementEnsemble")
@from_settings
class AgreementEnsemble(AnsweringEnsemble, AgreeingEnsemble):
    """Generative and discriminative agents that learn from the labels and from their consensus.

    Parameters
    ----------
    agents : list or None
        Each entry is an agent, ``(name, agent)`` or ``(name, agent, columns)``. An agent is a
        genens estimator or a scikit-learn classifier. With None they are chosen from the data.
    consensus : {"trainable-vote", "vote", "rbm"} or object
        How votes are combined. An object is one from ``genens.consensus``, or your own.
    agreement_weight : float, list or dict
        How strongly agents move toward the consensus: one value, one per agent, or values by
        name. 0 leaves an agent uncoupled, and a network with a negative one moves away.
    schedule : {"rounds", "steps"}, Rounds, Steps or another Schedule
        Whether agents refit in full between two meetings, or take one minibatch step.
    preset : {"best", "fast"}
        Which agents to take when none are given.
    class_prior : dict, list or None
        The true share of each class, by class or in the order of ``classes_``, for labels that are
        no random sample. It reweights ``predict_proba`` and every score. Not for multi-label.
    decision : {"argmax", "balanced"}
        "balanced" divides each probability by its class's mean on the training table before
        ``predict`` picks the largest, which favours rare classes. Not for multi-label.
    text_encoder : str or None
        A sentence-transformers model, by name or as a folder, whose vectors are one more view of
        the text for the default agents. With None, nothing is downloaded.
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
    agent_names_ : list of str
        The voters. In rounds, an agent votes as it was before agreement, and as "name+agreement".
    """

    _: KW_ONLY
    class_prior: Any = None
    decision: Literal["argmax", "balanced"] = "argmax"

    def _fit(self, problem: Problem, seed: int) -> Predictor:
        check_choice("decision", self.decision, ("argmax", "balanced"))
        if self.decision == "balanced":
            problem.task.require_one_class(
                "The decision 'balanced' picks one class a row, so it does not apply to a "
                "multi-label target. Set your own threshold on each label's probability instead."
            )
        if as_schedule(self.schedule).target == "matched" and self.class_prior is not None:
            raise InputError(
                "target='matched' takes the labels' shares for those of all rows, and class_prior "
                "says that they are not. Use target='probability'."
            )
        weights = ClassWeights.from_prior(self.class_prior, problem)
        predictor, trial = self._train(problem, seed)
        if self.decision == "balanced":
            weights = weights.balanced_on(_sample_proba(predictor, problem, seed))
        evaluation = evaluate(problem, trial, weights, seed)
        if self.class_prior is None and has_equal_counts(problem):
            evaluation = replace(evaluation, notes=(*evaluation.notes, EQUAL_COUNTS))
        self._keep_evaluation(evaluation, trial.voters)
        return predictor

    def _keep_unlabeled(self, problem: Problem, proba: np.ndarray) -> None:
        # Only a tempered consensus is as sure as it is right.
        if cast(EnsemblePredictor, self._predictor).trust.tempering is not None:
            self._evaluation = self._evaluation.with_unlabeled(problem, proba)
            self.estimate_ = self._evaluation.estimate

    def _schedule(self, problem: Problem) -> Schedule:
        return Rounds(folds=3) if self._economizes(problem) else super()._schedule(problem)

    def _economizes(self, problem: Problem) -> bool:
        """A fit that lists agents or weights, or sets a schedule, gets just what it asks for."""
        is_default = self.agents is None and self.schedule == "rounds"
        return is_default and np.isscalar(self.agreement_weight) and has_plenty_of_labels(problem)

    def _default_specs(self, problem: Problem, preset: str, encoder: str | None) -> list[AgentSpec]:
        return default_specs(problem, preset, encoder, economize=self._economizes(problem))

    def _method(self) -> Consensus:
        return as_consensus(self.consensus)

    def _reported(self, proba: Tensor) -> np.ndarray:
        return self._evaluation.weights.reweight(super()._reported(proba))

    def _decision_scores(self, proba: np.ndarray) -> np.ndarray:
        return self._evaluation.weights.decision_scores(proba)


def _sample_proba(predictor: EnsemblePredictor, problem: Problem, seed: int) -> np.ndarray:
    """Return the probabilities on the training rows, or on a sample of many."""
    rows = draw_rows(np.arange(len(problem)), _BALANCE_ROWS, np.random.default_rng(seed))
    width = len(predictor.voters) * problem.n_classes + problem.table.n_columns
    tables = (problem.table.take(rows[part]) for part in chunks(len(rows), width))
    with torch.no_grad():
        log_proba = torch.cat([predictor.log_proba(table)[0] for table in tables])
    return problem.task.probabilities(log_proba.exp())

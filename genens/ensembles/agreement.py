"""The ensemble whose agents train together toward their consensus."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.agents.protocol import Predictor
from genens.agents.start import kind_of
from genens.consensus.choice import as_consensus
from genens.data.problem import Problem
from genens.ensembles.ensemble import Ensemble
from genens.ensembles.estimate import Estimate, Scorer, UnlabeledEffect
from genens.ensembles.folds import FEWEST_ROWS, Folds
from genens.ensembles.loop import agree
from genens.ensembles.members import Member, agreement_weights, read_members
from genens.ensembles.panel import Panel, Trust
from genens.ensembles.pool import default_members
from genens.ensembles.referee import Referee
from genens.ensembles.schedules import as_schedule
from genens.ensembles.team import Team
from genens.progress import track
from genens.stored import stored


@stored("AgreementEnsemble")
class AgreementEnsemble(Ensemble):
    """Generative and discriminative agents that learn from the labels and from their consensus.

    Parameters
    ----------
    agents : list or None
        Each entry is an agent, ``(name, agent)`` or ``(name, agent, columns)``. An agent is a
        genens estimator or a scikit-learn classifier. With None they are chosen from the data.
    consensus : {"trainable-vote", "vote", "rbm"} or object
    agreement_weight : float, list or dict
        How strongly agents move toward the consensus: one value, one per agent, or values by
        name. 0 leaves an agent uncoupled.
    schedule : "rounds" or Rounds
    random_state, device, unlabeled_marker
        As for :class:`NaiveBayes`.

    Attributes
    ----------
    estimate_ : Estimate or None
        The held-out score: ``metric``, ``value``, ``low``, ``high``, ``baseline``, ``per_class``.
    unlabeled_effect_ : UnlabeledEffect or None
        The comparison with the same recipe fitted without the unlabelled rows.
    notes_ : tuple of str
        What the user should know about this fit, such as why there is no estimate.
    agent_names_ : list of str
        The voters. An agent votes as it was before agreement, and again as "name+agreement".
    """

    def __init__(
        self,
        agents: Any = None,
        *,
        consensus: Any = "trainable-vote",
        agreement_weight: Any = 1.0,
        schedule: Any = "rounds",
        random_state: Any = None,
        device: str = "cpu",
        unlabeled_marker: Any = -1,
    ) -> None:
        self.agents = agents
        self.consensus = consensus
        self.agreement_weight = agreement_weight
        self.schedule = schedule
        self.random_state = random_state
        self.device = device
        self.unlabeled_marker = unlabeled_marker

    def leaderboard(self) -> pd.DataFrame:
        """Return the agents, most trusted first.

        The columns are ``kind``, the held-out score ``before`` and ``after`` agreement (NaN where
        there is none), and ``trust``: the agent's share of the consensus over all of its votes.
        """
        check_is_fitted(self)
        return self._leaderboard.sort_values("trust", ascending=False, kind="stable")

    def _fit(self, problem: Problem, seed: int) -> Predictor:
        schedule, members = as_schedule(self.schedule), self._members(problem)
        rng = np.random.default_rng(seed)
        folds = Folds.draw(problem, schedule.folds, rng)
        too_few = schedule.folds > 0 and not folds.n_folds
        referee = Referee(as_consensus(self.consensus), schedule.calibrate, uniform=too_few)
        has_unlabeled = len(problem.unlabeled_rows) > 0

        team = Team(
            members, problem, folds, folds.replicas(problem, supervised=not has_unlabeled), seed
        )
        trusts = agree(team, referee, schedule, rng, coupled=has_unlabeled)
        self.agent_names_ = [voter.name for voter in team.voters]
        self.agent_kinds_ = [kind_of(voter.member.agent) for voter in team.voters]
        self.notes_ = _notes(too_few, folds.n_folds > 0, has_unlabeled)

        self.estimate_: Estimate | None = None
        self.unlabeled_effect_: UnlabeledEffect | None = None
        scores = [np.nan] * len(team.voters)
        if folds.n_folds:
            scorer = Scorer(problem.targets[problem.labeled_rows], self._codec)
            votes, proba = _held_out(team, trusts)
            scores = [scorer.score(vote) for vote in votes]
            self.estimate_ = scorer.estimate(proba)
            for _ in track("Fitting without the unlabelled rows", range(has_unlabeled)):
                labeled = problem.take(problem.labeled_rows)
                twin = Team(members, labeled, folds, folds.replicas(labeled, supervised=True), seed)
                twin_trusts = agree(twin, referee, schedule, rng, coupled=False)
                self.unlabeled_effect_ = scorer.compare(proba, _held_out(twin, twin_trusts)[1])
        self._leaderboard = _leaderboard(team, scores, trusts[0].combiner.trust.tolist())
        return Panel([voter.predictor.select([0]) for voter in team.voters], trusts[0])

    def _members(self, problem: Problem) -> list[Member]:
        if self.agents is None:
            members = default_members(problem)
        else:
            members = read_members(self.agents, problem.table.layout)
        weights = agreement_weights(self.agreement_weight, [member.name for member in members])
        return [
            replace(member, agreement_weight=member.agreement_weight * weight)
            for member, weight in zip(members, weights, strict=True)
        ]


def _held_out(team: Team, trusts: list[Trust]) -> tuple[Tensor, Tensor]:
    """Return the votes and the consensus on each labelled row, by the replica that held it out."""
    log_votes = team.held_out_log_votes()
    votes, proba = torch.empty_like(log_votes), torch.empty_like(log_votes[0])
    for replica, trust in enumerate(trusts[1:], start=1):
        rows = team.folds.replica == replica
        votes[:, rows] = trust.calibration.apply(log_votes[:, rows])
        proba[rows] = trust.combiner.combine(votes[:, rows])
    return votes, proba


def _leaderboard(team: Team, scores: list[float], shares: list[float]) -> pd.DataFrame:
    rows: dict[str, dict[str, Any]] = {
        member.name: {"kind": kind_of(member.agent), "before": np.nan, "after": np.nan, "trust": 0}
        for member in team.members
    }
    for voter, score, share in zip(team.voters, scores, shares, strict=True):
        rows[voter.member.name]["after" if voter.stage else "before"] = score
        rows[voter.member.name]["trust"] += share
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("agent")


def _notes(too_few: bool, has_folds: bool, has_unlabeled: bool) -> tuple[str, ...]:
    notes = []
    if too_few:
        notes.append(
            f"There is no estimate, and all agents are trusted alike: that needs {FEWEST_ROWS} "
            "labelled rows in classes that have at least two labels each."
        )
    elif not has_folds:
        notes.append("There is no estimate, because the schedule holds no labelled rows out.")
    if not has_unlabeled:
        notes.append("Every row has a label, so this is a supervised fit.")
    return tuple(notes)

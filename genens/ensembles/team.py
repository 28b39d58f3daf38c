"""The agents of one fit, in training, and the voters that they put forward."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from genens.agents.protocol import Guide, Learner, Predictor
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.table import Rows, chunks
from genens.ensembles.folds import Folds
from genens.ensembles.members import Member

_VOTE_ELEMENTS = 2**23


@dataclass(eq=False)
class Voter:
    """An agent as it was after ``stage`` rounds of agreement."""

    member: Member
    stage: int
    predictor: Predictor
    held_out: Tensor | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        suffix = {0: "", 1: "+agreement"}.get(self.stage, f"+agreement-{self.stage}")
        return self.member.name + suffix


class Team:
    """Holds a learner per member. ``voters`` grows as members are trained."""

    def __init__(
        self, members: list[Member], problem: Problem, folds: Folds, replicas: Replicas, seed: int
    ) -> None:
        self.members, self.problem, self.folds, self.replicas = members, problem, folds, replicas
        self.learners: dict[str, Learner] = {
            member.name: member.start(problem, replicas, derive_seed(seed, at))
            for at, member in enumerate(members)
        }
        self.voters: list[Voter] = []
        self._labeled = problem.table.take(problem.labeled_rows)

    def refit(self, member: Member, consensus: Tensor | None, stage: int) -> None:
        learner = self.learners[member.name]
        learner.fit(None if consensus is None else Guide(consensus, member.agreement_weight))
        self.voters.append(Voter(member, stage, member.predictor(learner)))

    def log_votes(self, rows: Rows) -> Tensor:
        """Return ``(voters, replicas, rows, labels, classes)``."""
        table = self.problem.table.take(rows)
        return torch.stack([voter.predictor.log_proba(table).float() for voter in self.voters])

    def parts(self, n_rows: int) -> list[slice]:
        """Split rows so that all voters' and replicas' votes on a part stay small."""
        per_row = len(self.voters) * len(self.replicas) * self.problem.targets[0].numel()
        return chunks(n_rows, per_row, _VOTE_ELEMENTS)

    def held_out_log_votes(self) -> Tensor:
        """Return ``(voters, labelled rows, labels, classes)``, each from its own fold's replica."""
        votes = []
        for voter in self.voters:
            if voter.held_out is None:
                voter.held_out = self.folds.held_out(voter.predictor.log_proba(self._labeled))
            votes.append(voter.held_out)
        return torch.stack(votes)

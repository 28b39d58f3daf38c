"""The agreement loop: predict, combine, move toward the consensus, and refit the trust."""

import numpy as np
import torch
from torch import Tensor

from genens.ensembles.panel import Trust
from genens.ensembles.referee import Referee
from genens.ensembles.schedules import Rounds
from genens.ensembles.team import Team
from genens.progress import track


def agree(
    team: Team, referee: Referee, schedule: Rounds, rng: np.random.Generator, *, coupled: bool
) -> list[Trust]:
    """Train the team, and return each replica's trust in its final voters."""
    agreeing = [member for member in team.members if coupled and member.agreement_weight > 0]
    trusts: list[Trust] = []
    for turn in schedule._turns(bool(agreeing)):
        consensus = _consensus(team, trusts, schedule.sharpen) if turn.stage else None
        for member in track(turn.description, agreeing if turn.stage else team.members):
            team.refit(member, consensus, turn.stage)
        trusts = referee.fit(team, rng)
    return trusts


def _consensus(team: Team, trusts: list[Trust], sharpen: float) -> Tensor:
    """Return each replica's own consensus on all rows, ``(replicas, rows, labels, classes)``."""
    proba = team.problem.targets.new_empty((len(trusts), *team.problem.targets.shape))
    for rows in team.parts(len(team.problem)):
        log_votes = team.log_votes(rows)
        for replica, trust in enumerate(trusts):
            proba[replica, rows] = trust.consensus(log_votes[:, replica])
    return proba if sharpen == 1 else torch.softmax(proba.log_().mul_(sharpen), dim=-1)

"""Replicas that train as one batch end as they would alone."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from genens import AODE, MLP, GaussianDiscriminant, NaiveBayes
from genens.agents.protocol import ConsensusTarget
from genens.agents.start import start
from genens.data.problem import Replicas
from tests.estimators import name_of
from tests.tables import keep, mixed, problem_of

AGENTS = [
    NaiveBayes(),
    AODE(max_parents=3),
    GaussianDiscriminant(max_iter=10),
    GaussianDiscriminant(covariance="full", n_components=2, max_iter=10),
    MLP(hidden=(8, 4), max_iter=15),
    LogisticRegression(),
]


@pytest.mark.parametrize("agent", AGENTS, ids=name_of)
def test_each_replica_equals_its_fit_alone(agent):
    X, y = mixed()
    problem, rng = problem_of(X, keep(y, 30)), np.random.default_rng(0)
    replicas = Replicas(
        torch.tensor(rng.poisson(1.0, (3, 90))).double(),
        torch.tensor(rng.random((3, 90)) < 0.8),
        (0, 1, 2),
    )
    consensus = torch.tensor(rng.dirichlet(np.ones(3), (3, 90, 1))).float()

    def trained(chosen):
        learner = start(agent, problem, replicas.select(chosen), seed=0)
        learner.fit(None)
        learner.fit(ConsensusTarget(consensus[chosen], 0.5))
        return learner.predictor()

    together = trained([0, 1, 2])
    for replica in range(3):
        alone = trained([replica]).select([0]).predict_raw(problem.table)
        batched = together.select([replica]).predict_raw(problem.table)
        torch.testing.assert_close(batched, alone, atol=1e-4, rtol=1e-4)

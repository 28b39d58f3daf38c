import numpy as np
import torch
from torch import nn
from torch.nn import functional

from genens import MLP
from genens.agents.neural.base import Corruption
from genens.agents.protocol import ConsensusTarget
from genens.data.problem import Replicas
from tests.tables import blobs, keep, problem_of


def as_module(perceptron):
    layers = []
    for weight, bias in zip(perceptron.weights, perceptron.biases, strict=True):
        linear = nn.Linear(*weight[0].shape)
        linear.load_state_dict({"weight": weight[0].T, "bias": bias[0, 0]})
        layers += [linear, nn.LeakyReLU(0.01)]
    return nn.Sequential(*layers[:-1])


def test_descent_matches_autograd_and_adamw():
    X, y = blobs(50)
    problem = problem_of(X, keep(y, 20))
    agent = MLP(hidden=(6, 5), max_iter=20, noise=0, swap=0, weight_decay=0.1)
    learner = agent.start_learner(problem, Replicas.single(problem.table), 0)
    module = as_module(learner.predictor())
    consensus = torch.tensor(np.random.default_rng(0).dirichlet(np.ones(3), 50)).float()
    learner.fit(ConsensusTarget(consensus[None, :, None], 0.5))

    x, y = torch.tensor((X - X.mean(0)) / X.std(0)).float(), torch.tensor(y)
    optimizer = torch.optim.AdamW(module.parameters(), 0.01, weight_decay=0.1)
    for _ in range(20):
        optimizer.zero_grad()
        loss = functional.cross_entropy(module(x[:20]), y[:20])
        (loss + 0.5 * functional.cross_entropy(module(x[20:]), consensus[20:])).backward()
        optimizer.step()
    ours = learner.predictor().predict_raw(problem.table)[0, :, 0].float()
    torch.testing.assert_close(ours, module(x).log_softmax(1), atol=1e-4, rtol=1e-4)


def test_a_swap_moves_the_indicators_of_a_category_together():
    rng = np.random.default_rng(0)
    x = torch.eye(4)[rng.integers(4, size=4000)]
    swapped = Corruption(x, torch.zeros(4, dtype=torch.long), 0.0, 0.4, rng)(x)
    assert (swapped.sum(1) == 1).all()
    assert abs((swapped != x).any(1).float().mean() - 0.4 * 3 / 4) < 0.03

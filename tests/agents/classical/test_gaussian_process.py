"""The pool's Gaussian process, against scikit-learn's, autograd and brute force."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern, WhiteKernel

from genens.agents.classical.gaussian_process import GaussianProcess, ProcessKernel, Warp
from genens.data.problem import Replicas

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = np.where(np.arange(60) < 40, np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * RNG.normal(size=60), np.nan)


def test_the_posterior_is_that_of_scikit_learn():
    model = GaussianProcess(random_state=0).fit(X, Y)
    own = model.predictor_.kernel
    stretch, slope = own.stretch[0, 0].numpy(), own.slope[0, 0].numpy()
    kernel = (
        own.height.item() * Matern(3**0.5 * slope / stretch, nu=1.5)
        + DotProduct(1.0)
        + WhiteKernel(own.noise.item())
    )
    x = (X - X.mean(0)) / X.std(0) * slope
    peer = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(x[:40], Y[:40])
    expected = np.column_stack(peer.predict(x, return_std=True))
    np.testing.assert_allclose(model.predict_encoded(model.encode(X)), expected, atol=1e-4)
    assert stretch[0] > 5 * stretch[2]


def test_the_gradient_is_that_of_the_likelihood():
    x, y = torch.tensor(X[None, :20]), torch.tensor(Y[None, :20, None])
    present = (torch.arange(20) % 5 > 0).double()[None, :, None]
    logs = torch.tensor(RNG.normal(-1, 0.5, (1, 4, 3)))

    def kernel(logs):
        sizes = logs.exp().split(1, dim=1)
        return ProcessKernel(None, *sizes[:2], *(size[..., :1] for size in sizes[2:]))

    def loss(logs):
        own, rows = kernel(logs), present[0, :, 0] > 0
        parts = (own.near(x, x)[0], x, torch.ones_like(present))
        normal = torch.distributions.MultivariateNormal(
            0 * y[0, rows, 0], own.covariance(*parts)[0, rows][:, rows]
        )
        return -normal.log_prob(y[0, rows, 0])

    steps = 1e-5 * torch.eye(12).double().view(12, 1, 4, 3)
    expected = torch.stack([(loss(logs + step) - loss(logs - step)) / 2e-5 for step in steps])
    found = kernel(logs).gradient(x, y * present, present)[0]
    torch.testing.assert_close(found[:2].flatten(), expected[:6], atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(found[2:].sum(1), expected[6::3], atol=1e-5, rtol=1e-5)


def test_a_fold_does_not_see_the_labels_that_it_holds_out():
    agent = GaussianProcess(warped=True)
    problem = agent.read_problem(X, np.exp(Y))
    replicas = Replicas(torch.ones(1, 60).double(), (torch.arange(60) >= 8)[None], (0,))
    changed = problem.targets.clone()
    changed[:8, 0, 0] = torch.arange(-40, 40, 10)
    votes = [
        agent.solve(one, replicas, np.random.default_rng(0)).predict_raw(problem.table)
        for one in (problem, replace(problem, targets=changed))
    ]
    torch.testing.assert_close(*votes)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_warp_finds_a_logarithm_and_leads_back_to_the_moments(sign):
    logs = torch.tensor(np.random.default_rng(0).normal(0, 0.7, (1, 2000)))
    warp = Warp.fit(sign * logs.exp(), torch.ones_like(logs), True)
    assert abs(np.corrcoef(warp.apply(sign * logs.exp()), logs)[0, 1]) > 0.998
    mean, variance = warp.moments(torch.zeros(1, 1).double(), torch.ones(1, 1).double())
    assert mean.item() == pytest.approx(sign * logs.exp().mean().item(), 0.03)
    assert variance.item() == pytest.approx(logs.exp().var().item(), 0.2)

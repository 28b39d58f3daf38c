"""Temperature scaling of the agents, and tempering of their consensus."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from genens import AgreementEnsemble
from genens.consensus.calibration import OFFSET_PRECISION, SLOPE_PRIOR, Calibration, Tempering
from tests.tables import keep


def agents(n_rows, n_labels, n_classes):
    """Perfect, good, useless and contrary agents, from timid to absurdly sure."""
    rng = np.random.default_rng(0)
    targets = np.eye(n_classes)[rng.integers(n_classes, size=(n_rows, n_labels))]
    logits = [
        scale * (skill * targets + rng.normal(size=targets.shape))
        for skill in (20, 2, 0, -2)
        for scale in (0.01, 1, 30, 1e5)
    ]
    targets[1:] *= rng.random((n_rows - 1, n_labels, 1)) < 0.8
    return log_softmax(logits, axis=-1), targets


def calibrated(point, log_votes):
    logits = np.exp(point[0]) * log_votes
    if len(point) > 1:
        logits[..., 1] += point[1:]
    return log_softmax(logits, axis=-1)


def loss(point, log_votes, targets):
    penalty = SLOPE_PRIOR * (np.exp(point[0]) - point[0])
    penalty += OFFSET_PRECISION / 2 * (point[1:] ** 2).sum()
    return penalty - (targets * calibrated(point, log_votes)).sum()


@pytest.mark.parametrize("shape", [(4, 1, 2), (100, 1, 10), (4, 3, 2), (60, 4, 2)])
def test_no_worse_than_scipy(shape):
    log_votes, targets = agents(*shape)
    fitted = Calibration.fit(torch.tensor(log_votes), torch.tensor(targets))
    proba = fitted.apply(torch.tensor(log_votes))
    for agent, votes in enumerate(log_votes):
        offsets = fitted.offset[agent].tolist() if shape[1] > 1 else []
        ours = np.array([fitted.slope[agent].log().item(), *offsets])
        peer = minimize(loss, 0 * ours, (votes, targets), bounds=[(-25, 10)] * len(ours))
        assert loss(ours, votes, targets) <= peer.fun + 1e-5
        np.testing.assert_allclose(proba[agent], np.exp(calibrated(ours, votes)), atol=1e-9)


def test_a_known_temperature_is_recovered():
    logits = 2 * torch.randn(5000, 3, generator=torch.Generator().manual_seed(0))
    y = logits.softmax(-1).multinomial(1, generator=torch.Generator().manual_seed(1))
    scales = torch.tensor([0.2, 1, 1e4])
    log_votes = (scales[:, None, None, None] * logits[:, None]).log_softmax(-1)
    slope = Calibration.fit(log_votes, torch.eye(3)[y]).slope
    assert slope.dtype == torch.float32
    np.testing.assert_allclose(slope * scales, 1, rtol=0.06)


@pytest.mark.parametrize("n_rows", [0, 5])
def test_without_labels_nothing_changes(n_rows):
    log_votes = torch.tensor(agents(5, 3, 2)[0])
    fitted = Calibration.fit(log_votes[:, :n_rows], torch.zeros(n_rows, 3, 2))
    torch.testing.assert_close(fitted.apply(log_votes), log_votes.exp())


def test_a_known_distortion_is_undone():
    rng, shares = np.random.default_rng(0), np.array([0.7, 0.2, 0.1])
    true = rng.dirichlet(4 * shares, 20_000)
    labels = (rng.random((len(true), 1)) > true.cumsum(1)).sum(1)
    timid = torch.tensor(softmax(0.6 * np.log(true) - 0.4 * np.log(shares), axis=1))
    tempering = Tempering.fit(timid, torch.eye(3)[labels], torch.tensor(np.bincount(labels)))
    assert tempering.slope == pytest.approx(1 / 0.6, rel=0.05)
    assert np.abs(tempering.apply(timid).numpy() - true).mean() < 0.01


def test_on_noise_a_rare_class_gets_its_share():
    means = []
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(400, 5))
        y = keep((np.arange(400) % 20 == 0).astype(int), 100)
        model = AgreementEnsemble(preset="fast", random_state=seed).fit(X, y)
        means.append(model.predict_proba(X[100:])[:, 1].mean())
    assert np.mean(means) == pytest.approx(0.05, abs=0.012)


def test_counts_that_chance_explains_favour_no_class():
    counts = torch.tensor([1, 1, 1, 1, 2, 2, 2, 3, 3, 4])
    targets = torch.eye(10).repeat_interleave(counts * (counts > 1), 0)
    guesses = torch.tensor(np.random.default_rng(0).dirichlet(np.ones(10), len(targets)))
    tempering = Tempering.fit(guesses, targets, counts)
    assert tempering.slope < 1
    assert tempering.apply(guesses).argmax(1).tolist() == guesses.argmax(1).tolist()

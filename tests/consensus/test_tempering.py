import numpy as np
import pytest
import torch
from scipy.special import softmax

from genens import AgreementEnsemble
from genens.consensus.calibration import Tempering
from tests.tables import keep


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

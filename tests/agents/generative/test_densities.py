"""Sampling, densities and the mismatch check."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid

from genens import AODE, SPODE, SVI, GaussianDiscriminant, NaiveBayes, PyroAgent
from genens.datasets import ringnorm, uniringnorm
from models.student_t import student_t
from tests.estimators import name_of
from tests.tables import blobs, keep, mixed


@pytest.mark.parametrize(
    "agent",
    [
        NaiveBayes(),
        AODE(),
        GaussianDiscriminant(n_components=2),
        PyroAgent(student_t, inference=SVI(guide="mean-field", max_steps=20, n_draws=1)),
    ],
    ids=name_of,
)
@pytest.mark.filterwarnings("ignore:SVI has not converged")
def test_the_density_integrates_to_one_and_samples_follow_it(agent):
    X, y = blobs(n_columns=2, n_classes=2)
    units = np.array([100.0, 0.5])
    model = agent.set_params(random_state=0).fit(X * units, y)
    axes = np.linspace(-15, 15, 200)[:, None] * units
    grid = np.stack(np.meshgrid(*axes.T, indexing="ij"), axis=-1)
    density = np.exp(model.score_samples(grid.reshape(-1, 2))).reshape(200, 200)

    def integral(values):
        return trapezoid(trapezoid(values * density, axes[:, 1]), axes[:, 0])

    assert integral(1) == pytest.approx(1, abs=0.01)
    drawn, _ = model.sample(20_000)
    moment = integral((grid / units).prod(-1))
    assert (drawn / units).prod(1).mean() == pytest.approx(moment, abs=0.08)


@pytest.mark.parametrize("parent", ["round", "length"])
def test_a_spodes_samples_keep_the_dependence_on_its_parent(parent):
    X, y = mixed(3000, missing=0)
    drawn, classes = SPODE(parent, n_bins=8).fit(X, y).sample(20_000, random_state=0)
    assert drawn.columns.tolist() == X.columns.tolist()
    real, made = (
        rows[labels == 1].groupby("round").length.mean().to_numpy()
        for rows, labels in [(X, y), (drawn, classes)]
    )
    np.testing.assert_allclose(made, real, atol=1.0)
    assert real[1] > real[0] + 10


@pytest.fixture
def _fewest_replicates(monkeypatch):
    """With fewer, no check could reach the level of 1%."""
    monkeypatch.setattr("genens.agents.generative.base._REPLICATES", 99)


@pytest.mark.usefixtures("_fewest_replicates")
def test_the_check_passes_a_match_and_flags_a_mismatch():
    def flagged(generate, seed):
        data = generate(400, random_state=seed)
        model = NaiveBayes(variance="identity").fit(data.X, keep(data.y, 30))
        return model.check_mismatch(data.X, random_state=seed).mismatch

    assert sum(flagged(uniringnorm, seed) for seed in range(3)) == 0
    assert sum(flagged(ringnorm, seed) for seed in range(3)) == 3


@pytest.mark.usefixtures("_fewest_replicates")
def test_the_check_names_the_dependence_that_naive_bayes_leaves_out():
    X, y = blobs(600, gap=4.0)
    X = pd.DataFrame(X, columns=list("abcd")).assign(e=lambda t: t.d + np.roll(t.d, 1))
    X["kind"] = np.random.default_rng(0).choice(["x", "y", None], 600)
    assert "'e' with 'd'" in str(NaiveBayes(random_state=0).fit(X, y).check_mismatch(X))
    assert not SPODE("d", random_state=0).fit(X, y).check_mismatch(X).mismatch

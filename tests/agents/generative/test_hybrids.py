"""From generative to discriminative: ``discriminative_weight``."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from genens import (
    AODE,
    SPODE,
    TAN,
    AgreementEnsemble,
    GaussianDiscriminant,
    InputError,
    MixtureRegressor,
    NaiveBayes,
    PyroAgent,
    Rounds,
)
from models.student_t import student_t
from tests.tables import blobs, keep, mixed

# Noise that all columns share misleads naive Bayes, and not a logistic regression.
X, Y = blobs(600, n_columns=5, gap=1.5)
X += 3 * np.random.default_rng(1).normal(size=(600, 1))


def test_the_ends_are_naive_bayes_and_logistic_regression():
    model = NaiveBayes(variance="shared", tol=1e-9)
    generative = model.fit(X, Y).predict_proba(X)
    for weight, expected in {
        1e-9: generative,
        1: LogisticRegression(C=1e6, tol=1e-9).fit(X, Y).predict_proba(X),
    }.items():
        found = model.set_params(discriminative_weight=weight).fit(X, Y).predict_proba(X)
        np.testing.assert_allclose(found, expected, atol=0.02)


def test_the_axis_trades_one_likelihood_for_the_other():
    models = [NaiveBayes(discriminative_weight=one).fit(X, Y) for one in (0, 0.5, 0.9, 1)]
    assert np.diff([log_loss(Y, one.predict_proba(X)) for one in models]).max() < 0
    assert np.diff([one.score_samples(X).mean() for one in models]).max() < 0


@pytest.mark.parametrize(
    "agent",
    [
        NaiveBayes(),
        GaussianDiscriminant(),
        GaussianDiscriminant(covariance="full", n_components=2, random_state=0),
        SPODE(),
        AODE(),
        TAN(),
        PyroAgent(student_t, random_state=0),
    ],
    ids=lambda agent: type(agent).__name__,
)
@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_every_family_fits_the_labels_better_at_weight_one(agent):
    rows, truth = mixed()
    models = (clone(agent).set_params(discriminative_weight=one, max_iter=4) for one in (0, 1))
    losses = [log_loss(truth, one.fit(rows, truth).predict_proba(rows)) for one in models]
    assert losses[1] < losses[0] - 0.005


def test_so_do_words_and_numbers():
    counts = sparse.csr_array(np.exp(X / 4).round())
    words = [NaiveBayes(discriminative_weight=one).fit(counts, Y) for one in (0, 1)]
    assert log_loss(Y, words[1].predict_proba(counts)) < log_loss(Y, words[0].predict_proba(counts))
    number = np.abs(X[:, 0] - X[:, 1])
    lines = [MixtureRegressor(2, discriminative_weight=one, random_state=0) for one in (0, 1)]
    scores = [one.fit(X, number).score(X, number) for one in lines]
    assert scores[1] > scores[0]


def test_auto_follows_the_mismatch():
    model = NaiveBayes(variance="shared", discriminative_weight="auto", random_state=0)
    assert model.fit(X, keep(Y, 90)).discriminative_weight_ >= 0.9
    rows, truth = blobs(600, n_columns=30, gap=3.0)
    assert model.fit(rows, keep(truth, 20)).discriminative_weight_ < 1
    generative = NaiveBayes(variance="shared").fit(rows, keep(truth, 20))
    assert model.score(rows, truth) > generative.score(rows, truth) - 0.03


def test_a_hybrid_agrees_in_an_ensemble():
    agents = [("hybrid", NaiveBayes(discriminative_weight=0.99)), ("plain", NaiveBayes())]
    model = AgreementEnsemble(agents, schedule=Rounds(folds=2), random_state=0).fit(X, keep(Y, 90))
    assert model.leaderboard().index[0] == "hybrid"


@pytest.mark.parametrize("weight", [-0.1, 1.5, "best"])
def test_a_bad_weight_is_named(weight):
    with pytest.raises(InputError, match="discriminative_weight"):
        NaiveBayes(discriminative_weight=weight).fit(X, Y)

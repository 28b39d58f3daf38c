"""Members whose scores would flatter them, and members that prepare their own input."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from genens import AgreementEnsemble, Bagging, GaussianDiscriminant, NaiveBayes, Rounds

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(2, size=900)
X = RNG.normal(size=(900, 6)) + 0.5 * TRUTH[:, None]
Y = np.where(np.arange(600) < 100, TRUTH[:600], -1)


def with_frozen(rows, agent):
    frozen = FrozenEstimator(agent.fit(X[rows], TRUTH[rows]))
    agents = [("frozen", frozen), NaiveBayes(), GaussianDiscriminant()]
    return AgreementEnsemble(agents, schedule=Rounds(n_rounds=0), random_state=0).fit(X[:600], Y)


def test_a_frozen_member_that_has_seen_the_labels_is_trusted_like_the_others():
    model = with_frozen(slice(100), RandomForestClassifier(50, random_state=0))
    trust = model.leaderboard().trust
    assert trust["frozen"] <= trust.drop("frozen").max() + 1e-6
    assert model.estimate_.low <= model.score(X[600:], TRUTH[600:]) <= model.estimate_.high
    assert any("seems to have been fitted" in note for note in model.notes_)


def test_a_frozen_member_from_other_rows_keeps_its_own_score():
    agent = LogisticRegression()
    model = with_frozen(slice(600, None), agent)
    decided = model.evaluation_.out_of_fold.votes[0].argmax(1)
    assert np.array_equal(decided, agent.predict(X[:100]))


def test_an_ensemble_under_bagging_does_not_test_a_row_on_its_copy():
    agents = [("nearest", KNeighborsClassifier(1)), ("gaussian", GaussianDiscriminant())]
    inner = AgreementEnsemble(agents, schedule=Rounds(n_rounds=0), class_prior=[0.5, 0.5])
    model = Bagging(inner, n_estimators=3, random_state=0).fit(X[:600], Y)
    # A copy would make the nearest neighbour right on most rows. The true rule is linear.
    assert model.score(X[600:], TRUTH[600:]) > 0.04 + KNeighborsClassifier(1).fit(
        X[:100], Y[:100]
    ).score(X[600:], TRUTH[600:])


def test_a_pipeline_gets_the_users_values():
    counts = RNG.poisson(2 + 3 * np.eye(2)[TRUTH[:600]].repeat(3, axis=1))
    pipeline = make_pipeline(Normalizer(), MultinomialNB())
    model = AgreementEnsemble([pipeline], schedule=Rounds(n_rounds=0, calibrate=False))
    expected = pipeline.fit(counts[:100], Y[:100]).predict_proba(counts)
    np.testing.assert_allclose(model.fit(counts, Y).predict_proba(counts), expected, atol=2e-3)

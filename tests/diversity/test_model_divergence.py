import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from genens import (
    AODE,
    SPODE,
    AgreementEnsemble,
    Bagging,
    GaussianDiscriminant,
    NaiveBayes,
    RandomSubspace,
)
from genens.diversity.probabilities import model_kl
from tests.tables import blobs, keep, mixed


def test_unit_normals_by_hand():
    y = np.arange(4000) % 2
    first, second = (NaiveBayes(variance="identity").fit(gap * y[:, None], y) for gap in (2, 5))
    # Class 0 is at 0 in both, and class 1 is 3 apart: half of 3²/2.
    assert model_kl([first, second]).value.loc[0, 1] == pytest.approx(2.25, abs=1e-3)


def test_closed_form_agrees_with_monte_carlo():
    X, y = mixed(200, missing=0)
    X = X.select_dtypes("number")
    agents = [NaiveBayes(), NaiveBayes(variance="shared"), SPODE("mass"), SPODE("length")]
    agents += [GaussianDiscriminant(), GaussianDiscriminant(covariance="full")]
    # Each sees other rows, and so standardizes differently.
    fitted = [agent.fit(X[10 * at :], y[10 * at :]) for at, agent in enumerate(agents)]
    exact, sampled = model_kl(fitted), model_kl(fitted, method="monte-carlo", n_samples=20_000)
    assert (exact.standard_error == 0).all(axis=None)
    assert ((exact.value - sampled.value).abs() <= 4 * sampled.standard_error).all(axis=None)
    assert (exact.value + np.eye(6) > 4 * sampled.standard_error).all(axis=None)


def test_monte_carlo_on_categories_matches_a_sum_over_all_rows():
    X, y = mixed(200, missing=0)
    X = X[["colour", "round"]]
    models = [NaiveBayes().fit(X, keep(y, 12)), AODE().fit(X, y)]
    every_row = X.drop_duplicates()
    p, q = (
        m.predict_proba(every_row) * np.exp(m.score_samples(every_row))[:, None] for m in models
    )
    assert p.sum() == pytest.approx(1)
    result = model_kl(models, n_samples=20_000)
    error = result.standard_error.loc[0, 1]
    assert result.value.loc[0, 1] == pytest.approx((p * np.log(p / q)).sum(), abs=4 * error)


def test_it_is_undefined_across_columns_and_for_discriminative_agents():
    X, y = blobs()
    agents = [
        ("bayes", NaiveBayes()),
        ("tied", GaussianDiscriminant()),
        ("left", NaiveBayes(), [0, 1]),
        ("projected", GaussianDiscriminant(n_dimensions=2)),
        ("logistic", LogisticRegression()),
    ]
    value = model_kl(AgreementEnsemble(agents, agreement_weight=0).fit(X, y)).value
    assert value.notna().sum().tolist() == [2, 2, 1, 1, 0]
    assert model_kl(Bagging(n_estimators=3).fit(X, y)).value.notna().all(axis=None)
    subspaces = RandomSubspace(n_estimators=8, max_features=3, random_state=0).fit(X, y)
    same = (subspaces.agent_columns_[:, None] == subspaces.agent_columns_).all(2)
    np.testing.assert_array_equal(model_kl(subspaces).value.notna(), same)

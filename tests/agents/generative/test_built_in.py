import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from genens import GaussianDiscriminant, InputError, NaiveBayes
from tests.tables import blobs, keep, mixed


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (NaiveBayes(), GaussianNB()),
        (GaussianDiscriminant(), LinearDiscriminantAnalysis()),
        (GaussianDiscriminant(covariance="full"), QuadraticDiscriminantAnalysis()),
    ],
)
def test_matches_scikit_learn_once_the_prior_has_faded(ours, theirs):
    X, y = blobs(9000)
    X = X @ np.random.default_rng(0).normal(np.eye(4), 0.3) * (1 + y[:, None] / 2)
    np.testing.assert_allclose(
        ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=0.02
    )


def test_categorical_matches_scikit_learn():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    codes = (rng.integers(2, size=(60, 3)) + y[:, None] * [0, 1, 1]) % 3
    words = np.array(["a", "b", "c"])[codes]
    expected = CategoricalNB().fit(codes, y).predict_proba(codes)
    np.testing.assert_allclose(NaiveBayes().fit(words, y).predict_proba(words), expected)


@pytest.mark.parametrize(
    "model",
    [
        NaiveBayes(),
        GaussianDiscriminant(covariance="full"),
        GaussianDiscriminant(covariance="full", n_components=2, random_state=0),
    ],
)
def test_class_moments_are_in_the_users_units(model):
    X, y = mixed(6000, missing=0)
    model.fit(X.assign(constant=1.0), y)
    by_class = X[["length", "mass", "heat"]].groupby(pd.Index(y, name="class"))
    assert ((model.means_ - by_class.mean()).abs() < 0.01 * by_class.std()).all(axis=None)
    pd.testing.assert_frame_equal(model.variances_, by_class.var(), rtol=0.02)


def test_a_projection_has_no_class_moments():
    assert not hasattr(GaussianDiscriminant(n_dimensions=2).fit(*blobs()), "means_")


def test_identity_variance_is_the_nearest_mean_in_raw_units():
    X, y = [[0, 0], [0, 0], [4, 100], [4, 100]], [0, 0, 1, 1]
    assert NaiveBayes(variance="identity").fit(X, y).predict([[4, 40]]) == 0
    assert NaiveBayes(variance="shared").fit(X, y).predict([[4, 40]]) == 1


def test_unlabelled_rows_help_a_model_that_fits():
    X, y = blobs(1500, n_columns=30, gap=3.0)
    semi, supervised = (
        NaiveBayes(variance="shared", unlabeled_weight=weight).fit(X, keep(y, 9)).score(X, y)
        for weight in (1, 0)
    )
    assert semi > 0.95 > 0.9 > supervised


def test_components_model_a_class_in_two_places():
    rng = np.random.default_rng(0)
    corners = rng.choice([-2, 2], size=(400, 2))
    X, y = corners + rng.normal(0, 0.5, (400, 2)), (corners.prod(1) > 0).astype(int)
    assert GaussianDiscriminant().fit(X, y).score(X, y) < 0.7
    assert GaussianDiscriminant(n_components=3, random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize(
    "settings",
    [{"variance": "diag"}, {"unlabeled_weight": -1}, {"inference": "mcmc"}, {"device": "tpu"}],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        NaiveBayes(**settings).fit(*mixed())

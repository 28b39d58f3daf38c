import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from experiments.benchmarks.protocol import SEEDS, TARGET, error, load_table, split
from genens import AODE, SPODE, InputError, NaiveBayes
from tests.tables import blobs, keep, mixed


@pytest.mark.parametrize("parent", ["mass", "colour"])
def test_without_dependence_a_spode_is_naive_bayes(parent):
    X, y = mixed()
    X[parent], y = mixed(missing=0)[0][parent], keep(y, 40)
    spode = SPODE(parent, parent_shrinkage=1e12, unlabeled_weight=0).fit(X, y)
    naive = NaiveBayes(unlabeled_weight=0).fit(X, y)
    np.testing.assert_allclose(spode.predict_proba(X), naive.predict_proba(X), atol=1e-8)


def test_a_discrete_spode_matches_counts_by_hand():
    X = pd.DataFrame({"parent": list("aaabab"), "child": list("uuvvvu")})
    model = SPODE("parent").fit(X, [0, 0, 0, 0, 1, 1])
    # Class share, p(a | class), then p(u | class, a) with two pseudo-rows at naive Bayes's 1/2.
    joints = [4.1 / 6.2 * (3 + 1) / (4 + 2) * (2 + 1) / (3 + 2), 2.1 / 6.2 * 2 / 4 * 1 / (1 + 2)]
    np.testing.assert_allclose(model.predict_proba(X[:1])[0], np.divide(joints, sum(joints)))
    np.testing.assert_allclose(model.score_samples(X[:1]), np.log(sum(joints)))


def test_a_numeric_child_is_a_linear_regression_on_its_parent():
    X, y = blobs(6000, n_columns=2, n_classes=2)
    X[:, 1] += X[:, 0] * (2 * y - 1)
    joints = []
    for label in (0, 1):
        parent, child = X[y == label].T
        line = np.polynomial.Polynomial.fit(parent, child, 1)
        residual = norm(0, (child - line(parent)).std())
        joints.append(
            norm(*norm.fit(parent)).logpdf(X[:, 0]) + residual.logpdf(X[:, 1] - line(X[:, 0]))
        )
    np.testing.assert_allclose(SPODE(0).fit(X, y).predict_proba(X).T, softmax(joints, 0), atol=0.01)


def test_a_missing_or_unseen_parent_falls_back_on_naive_bayes():
    X, y = mixed()
    new = X.assign(colour="mauve")
    spode, naive = (agent.fit(X, keep(y, 30)) for agent in (SPODE("colour"), NaiveBayes()))
    np.testing.assert_allclose(spode.predict_proba(new), naive.predict_proba(new))


def test_aode_averages_the_joints_of_spodes_fitted_alone():
    X, y = mixed()
    spodes = [SPODE(parent).fit(X, keep(y, 30)) for parent in X]
    joints = [np.log(one.predict_proba(X)) + one.score_samples(X)[:, None] for one in spodes]
    expected = softmax(logsumexp(joints, axis=0), axis=1)
    np.testing.assert_allclose(AODE().fit(X, keep(y, 30)).predict_proba(X), expected, atol=1e-9)


def test_on_wide_data_the_parents_are_the_informative_columns():
    X, y = blobs(n_columns=20, gap=3.0)
    assert AODE(max_parents=3).fit(X[:, ::-1], y).parents_ == ["x17", "x18", "x19"]


def test_an_unknown_parent_is_named():
    with pytest.raises(InputError, match="Did you mean 'colour'"):
        SPODE("color").fit(*mixed())


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("name", ["vehicle", "texture", "pendigits"])
def test_supervised_aode_beats_naive_bayes(name):
    for seed in SEEDS:
        visible, truth = split(load_table(name), seed)
        X, y = visible.drop(columns=TARGET), visible[TARGET]
        aode, naive = (
            error(agent(unlabeled_weight=0).fit(X, y).predict(X), visible, truth)
            for agent in (AODE, NaiveBayes)
        )
        assert aode < naive

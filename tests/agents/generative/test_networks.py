"""TAN finds the best tree, and a network's density is the one that it samples and predicts by."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import multivariate_normal

from genens import TAN, InputError, NaiveBayes
from genens.agents.generative.networks import DrawnNetwork
from genens.data.problem import Replicas
from genens.diversity import model_kl
from tests.tables import blobs, keep, mixed, problem_of

PLANTED = {"b": "a", "c": "b", "d": "b", "e": "d", "f": "a"}


def edges(structure):
    return {frozenset((child, one)) for child, parents in structure.items() for one in parents}


def planted(n_rows, categorical, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    columns = {"a": rng.normal(size=n_rows)}
    for child, parent in PLANTED.items():
        if parent in categorical:
            columns[parent] = np.sign(columns[parent])
        columns[child] = 0.8 * columns[parent] + 0.6 * rng.normal(size=n_rows)
    # The class moves every number, which would link them all if it were not conditioned on.
    X = pd.DataFrame(columns).add(4 * y, axis=0)
    return X.assign(**{name: np.where(columns[name] > 0, "up", "down") for name in categorical}), y


def is_tree(parents):
    def reaches_root(column):
        for _ in parents:
            column = parents[column - 1] if column else 0
        return column == 0

    return all(map(reaches_root, range(1, 1 + len(parents))))


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_has_the_highest_likelihood_of_all_trees(seed):
    rng = np.random.default_rng(seed)
    codes, y = rng.integers(0, [2, 3, 4, 2, 3], (80, 5)), rng.integers(0, 2, 80)
    X = pd.DataFrame(codes).astype("category").add_prefix("x")

    def log_likelihood(child, parent):
        cells = pd.DataFrame({"y": y, "parent": codes[:, parent], "child": codes[:, child]})
        both, given = (cells.groupby(by).y.transform("size") for by in ([*cells], ["y", "parent"]))
        return np.log(both / given).sum()

    scores = {pair: log_likelihood(*pair) for pair in product(range(5), repeat=2)}
    trees = list(filter(is_tree, product(range(5), repeat=4)))
    best = max(trees, key=lambda tree: sum(scores[pair] for pair in enumerate(tree, start=1)))
    assert len(trees) == 5**3
    expected = {f"x{child}": [f"x{parent}"] for child, parent in enumerate(best, start=1)}
    assert edges(TAN().fit(X, y).structure_) == edges(expected)


@pytest.mark.parametrize("categorical", ["", "abcdef", "bf"])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_recovers_a_planted_tree(categorical, missing):
    X, y = planted(3000, categorical)
    X = X.mask(np.random.default_rng(1).random(X.shape) < missing)
    assert edges(TAN().fit(X, y).structure_) == set(map(frozenset, PLANTED.items()))


def test_a_complete_graph_is_a_normal_with_full_covariance():
    X, y = blobs(400, 4, 2)
    X = X @ np.random.default_rng(0).normal(size=(4, 4))
    model = DrawnNetwork(3, parent_shrinkage=1e-6, shrinkage=1e-6).fit(X, y)
    normals = [multivariate_normal(X[y == c].mean(0), np.cov(X[y == c].T, ddof=0)) for c in (0, 1)]
    expected = np.log(np.mean([normal.pdf(X) for normal in normals], axis=0))
    np.testing.assert_allclose(model.score_samples(X), expected, atol=0.05)


def test_the_density_sums_to_one_whichever_cells_are_missing():
    X, y = planted(200, "abcdef")
    model = DrawnNetwork(2).fit(X, keep(y, 50))
    for absent in ("", "b", "ad"):
        values = [[None] if name in absent else ["up", "down"] for name in X]
        rows = pd.DataFrame(product(*values), columns=X.columns)
        assert np.exp(model.score_samples(rows)).sum() == pytest.approx(1)


def test_a_number_without_its_parent_follows_naive_bayes():
    X, y = planted(200, "")
    model = TAN().fit(X, y)
    assert model.structure_["c"] == ["b"]
    alone = X.assign(**dict.fromkeys("abdef", np.nan))
    expected = NaiveBayes(shrinkage=model.shrinkage).fit(X, y).predict_proba(alone)
    np.testing.assert_allclose(model.predict_proba(alone), expected)


def test_draws_have_the_dependence_of_the_rows():
    X, y = planted(3000, "bf")
    drawn, classes = TAN(n_bins=12).fit(X, y).sample(3000, random_state=0)

    def correlations(rows):
        return rows.assign(b=rows.b == "up", f=rows.f == "up").astype(float).corr()

    found, expected = correlations(drawn[classes == 1]), correlations(X[y == 1])
    # A numeric parent reaches a categorical child only through its bins.
    np.testing.assert_allclose(found, expected, atol=0.15)


def test_the_closed_form_of_the_kl_agrees_with_sampling():
    X, y = planted(200, "")
    models = [DrawnNetwork(k, k).fit(X.assign(constant=1.0), y) for k in (0, 1, 3)]
    exact, sampled = model_kl(models), model_kl(models, method="monte-carlo")
    assert not exact.standard_error.any(axis=None)
    assert ((exact.value - sampled.value).abs() <= 4 * sampled.standard_error).all(axis=None)


def test_a_column_of_many_categories_is_no_parent():
    X, y = mixed(400)
    X["shop"] = pd.Categorical(X["length"].rank() // 10)
    for model in (TAN(max_iter=2), DrawnNetwork(4, max_iter=2)):
        structure = model.fit(X, keep(y, 200)).structure_
        assert "shop" in structure
        assert not any("shop" in parents for parents in structure.values())


def test_a_replica_s_tree_and_prior_know_no_hidden_label():
    X, y = mixed(60)
    visible = torch.stack([torch.arange(60) < 60, torch.arange(60) < 20])
    replicas = Replicas(torch.ones(2, 60).double(), visible, (0, 1))
    problem = problem_of(X, y)
    learner = TAN().start_learner(problem, replicas, 0)
    learner.fit(None)
    proba = learner.predictor().predict_raw(problem.table)[1, :, 0].exp()
    np.testing.assert_allclose(proba, TAN().fit(X, keep(y, 20)).predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("setting", [{"n_bins": 1}, {"parent_shrinkage": 0}, {"shrinkage": -1}])
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        TAN(**setting).fit(*mixed())


def test_parameters_are_least_squares_and_counts_in_the_user_s_units():
    X, y = planted(2000, "f")
    X["b"], X["c"] = 100 * X["b"] + 7, X["c"] / 10 - 3
    model = TAN(parent_shrinkage=1e-6, shrinkage=1e-6).fit(X, y)
    tables, own = model.parameters_, X[y == 1]
    line = np.polyfit(own["b"], own["c"], 1)
    assert tables["slope"].loc[(1, "c"), "b"] == pytest.approx(line[0], rel=0.01)
    assert tables["intercept"].loc[1, "c"] == pytest.approx(line[1], rel=0.01)
    residuals = own["c"] - np.polyval(line, own["b"])
    assert tables["variance"].loc[1, "c"] == pytest.approx(residuals.var(), rel=0.01)
    top = own["f"][own["a"] > X["a"].quantile(2 / 3)].value_counts(normalize=True)
    np.testing.assert_allclose(sorted(tables["probability"].loc[(1, 3)]), sorted(top), atol=0.01)

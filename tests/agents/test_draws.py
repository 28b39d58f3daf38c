"""Draws of the class probabilities, and the uncertainty that they split."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats
from sklearn.tree import DecisionTreeClassifier

from genens import (
    MLP,
    NUTS,
    SVI,
    AgreementEnsemble,
    AgreementRegressor,
    Bagging,
    InputError,
    Member,
    NaiveBayes,
    PyroAgent,
    RankView,
    Rounds,
    load_model,
    save_model,
)
from genens.agents.draws import centred
from tests.tables import blobs, keep, tagged

X, Y = blobs(240, gap=3.0)
MEAN_FIELD = SVI(guide="mean-field", max_steps=2, n_draws=20)
pytestmark = pytest.mark.filterwarnings("ignore:SVI has not converged")


def known_spread(n_classes, n_features):
    prior = dist.Normal(0.0, 2.0).expand([n_classes, n_features])
    return dist.Normal(pyro.sample("loc", prior.to_event(2)), 1.0).to_event(1)


def test_draws_follow_a_conjugate_posterior_predictive():
    x, y = np.array([-1.5, -0.2, -0.9, 0.4, 1.3, 0.8, 2.0, 0.1]), np.array([0] * 3 + [1] * 5)
    new = np.array([[-2.0], [0.0], [0.7], [3.0]])
    inference = NUTS(n_draws=400, n_warmup=50, n_chains=1)
    model = PyroAgent(known_spread, standardize=False, inference=inference, random_state=0)
    found = model.fit(x[:, None], y).predict_proba_draws(new)

    rng, counts = np.random.default_rng(0), np.bincount(y)
    precision = counts + 1 / 4
    loc = rng.normal(np.bincount(y, x) / precision, precision**-0.5, (50_000, 1, 2))
    joint = rng.dirichlet(counts + 1.1, (50_000, 1)) * stats.norm.pdf(new, loc)
    exact = joint / joint.sum(2, keepdims=True)
    assert found.shape == (400, 4, 2)
    np.testing.assert_allclose(found.mean(0), exact.mean(0), atol=0.03)
    for row in range(4):
        assert stats.ks_2samp(found[:, row, 0], exact[:, row, 0]).statistic < 0.1
    information = stats.entropy(exact.mean(0), axis=1) - stats.entropy(exact, axis=2).mean(0)
    np.testing.assert_allclose(model.uncertainty(new).epistemic, information, atol=0.015)


def test_centring_moves_no_more_than_it_must():
    draws = torch.tensor([[1.0, 0.0, 0.0], [0.2, 0.8, 0.0]])
    found = centred(draws, torch.tensor([0.3, 0.4, 0.3]))
    np.testing.assert_allclose(found, [[0.5, 0, 0.5], [0.1, 0.8, 0.1]], atol=1e-6)
    np.testing.assert_array_equal(centred(draws, draws.mean(0)), draws)


def test_one_fitted_model_says_how_to_get_draws():
    with pytest.raises(InputError, match=r"no draws.*Bagging"):
        NaiveBayes().fit(X, Y).uncertainty(X)
    assert not hasattr(AgreementRegressor(), "uncertainty")


def test_bags_are_the_draws_of_bagging():
    model = Bagging(DecisionTreeClassifier(), 7, random_state=0).fit(X, keep(Y, 30))
    np.testing.assert_allclose(model.predict_proba_draws(X), model.agent_proba(X), atol=1e-6)
    np.testing.assert_allclose(model.uncertainty(X).epistemic, model.disagreement(X), atol=1e-6)


def test_epistemic_uncertainty_falls_as_labels_grow():
    model = Bagging(NaiveBayes(unlabeled_weight=0), 30, random_state=0)
    found = [model.fit(X, keep(Y, n)).uncertainty(X).epistemic.mean() for n in (15, 60, 240)]
    assert found[0] > 2 * found[1] > 4 * found[2] > 0


@pytest.mark.parametrize(
    ("agent", "n_distinct"),
    [
        (NaiveBayes(), 3),
        (Member("ranked", MLP(max_iter=20), columns=[0, 1], view=RankView()), 3),
        (NaiveBayes(inference=MEAN_FIELD), 20),
        (Bagging(n_estimators=5), 5),
    ],
    ids=["folds", "folds on a view", "posterior", "bags"],
)
def test_an_agent_gives_an_ensemble_its_own_draws(agent, n_distinct, tmp_path):
    settings = {"schedule": Rounds(n_rounds=0, folds=3), "class_prior": [0.6, 0.3, 0.1]}
    model = AgreementEnsemble([agent], random_state=0, **settings).fit(X, keep(Y, 30))
    draws = model.predict_proba_draws(X)
    assert draws.shape == (100, 240, 3)
    assert len(np.unique(draws, axis=0)) == n_distinct
    np.testing.assert_allclose(draws.mean(0), model.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(draws.sum(2), 1, atol=1e-6)
    save_model(model, tmp_path / "m")
    np.testing.assert_allclose(load_model(tmp_path / "m").predict_proba_draws(X), draws, atol=1e-6)


def test_labels_are_drawn_one_by_one():
    counts, labels = tagged()
    model = AgreementEnsemble([NaiveBayes(), MLP(max_iter=20)], random_state=0).fit(counts, labels)
    draws, proba = model.predict_proba_draws(counts), model.predict_proba(counts)
    np.testing.assert_allclose(draws.mean(0), proba, atol=1e-6)
    total = stats.bernoulli.entropy(proba).mean(1)
    np.testing.assert_allclose(model.uncertainty(counts).total, total, atol=1e-6)


def test_the_default_pool_is_unsure_of_a_class_without_labels():
    rows, truth = blobs(240, gap=5.0)
    rows = pd.DataFrame(rows, index=np.arange(240) + 1000)
    y = np.where(truth == 2, -1, keep(truth, 60))
    model = AgreementEnsemble(preset="fast", random_state=0).fit(rows, y)
    found = model.uncertainty(rows)
    assert found.index.equals(rows.index)
    np.testing.assert_allclose(found.total, stats.entropy(model.predict_proba(rows).T), atol=1e-6)
    np.testing.assert_allclose(found.aleatoric + found.epistemic, found.total)
    assert found.epistemic[truth == 2].mean() > 3 * found.epistemic[truth < 2].mean()
    with pytest.raises(InputError, match="by must be one of"):
        model.suggest(rows, y, by="entropy")


def test_suggestions_follow_the_epistemic_part():
    y = keep(Y, 45)
    model = Bagging(NaiveBayes(unlabeled_weight=0), 30, random_state=0).fit(X, y)
    epistemic = model.uncertainty(X).epistemic.to_numpy()
    chosen, close_calls = (model.suggest(X, y, 5, by=by) for by in ("epistemic", "margin"))
    # Five rows that are unlike each other are picked from the first thirty.
    shortlist = set(45 + np.argsort(-epistemic[45:])[:30])
    assert set(chosen) <= shortlist
    assert set(chosen) != set(close_calls)

"""An ensemble spends less on the costly votes that it hardly trusts."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import clone

from genens import AgreementEnsemble, ForestClassifier, KernelClassifier, Member, NaiveBayes
from genens.agents.classical.distances import KernelPredictor
from genens.agents.views import RankView
from genens.consensus.base import WeightedMean
from genens.training.trust import EnsemblePredictor
from tests.tables import blobs, keep

X, TRUTH = blobs(300)
NOISE = np.random.default_rng(0).normal(size=(300, 2))
X, Y, USELESS = np.c_[X, NOISE], keep(TRUTH, 200), [-2, -1]
MEMBERS = [
    Member("bayes", NaiveBayes(), agrees=False),
    Member("blind-bayes", NaiveBayes(), columns=USELESS, agrees=False),
    Member("blind-kernel", KernelClassifier(), columns=USELESS),
    Member("blind-trees", ForestClassifier(9), columns=USELESS, view=RankView()),
]


@pytest.fixture(scope="module")
def model():
    return AgreementEnsemble(MEMBERS, random_state=0).fit(X, Y)


def test_costly_votes_of_little_trust_are_not_asked(model, monkeypatch):
    trust = model.leaderboard()["trust"]
    assert trust[trust == 0].index.tolist() == ["blind-kernel", "blind-trees"]
    np.testing.assert_allclose(trust[model.agent_names_], model.consensus_.trust_, atol=1e-6)
    from_all_votes = model.consensus_.predict_proba(model.agent_proba(X))
    monkeypatch.delattr(KernelPredictor, "predict_raw")
    np.testing.assert_allclose(model.predict_proba(X), from_all_votes, atol=1e-12)


def test_the_answers_hardly_change(model, monkeypatch):
    monkeypatch.setattr(EnsemblePredictor, "economical", lambda self: self)
    exact = clone(model).fit(X, Y)
    assert exact.consensus_.trust_.all()
    assert np.abs(exact.predict_proba(X) - model.predict_proba(X)).max() < 0.05


@pytest.mark.parametrize(
    ("given", "left", "n_trees"),
    [
        ([0.92, 0.01, 0.04, 0.03], [0.92, 0.01, 0.04, 0], 1),
        ([0.74, 0.01, 0.05, 0.2], [0.74, 0.01, 0, 0.2], 3),
        ([0.25] * 4, [0.25] * 4, 3),
    ],
)
def test_at_most_the_tolerance_is_taken_and_a_trusted_forest_stays_whole(
    model, given, left, n_trees
):
    trust = replace(model.predictor_.trust, combiner=WeightedMean(torch.tensor(given)))
    spared = replace(model.predictor_, trust=trust).economical()
    np.testing.assert_allclose(spared.shares, np.divide(left, sum(left)), atol=1e-6)
    trees = spared.voters[3]
    while hasattr(trees, "predictor"):
        trees = trees.predictor
    assert len(trees.forests[0].roots) == n_trees

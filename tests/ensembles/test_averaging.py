"""Bagging and random subspaces: members against lone fits, their draws, and nesting."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

from genens import (
    MLP,
    AgreementEnsemble,
    Bagging,
    GaussianDiscriminant,
    InputError,
    NaiveBayes,
    RandomSubspace,
    load_model,
    save_model,
)
from genens.agents.protocol import ConsensusTarget
from genens.agents.start import start
from genens.data.problem import Replicas
from genens.ensembles.averaging import _draw_members
from tests.estimators import name_of
from tests.tables import blobs, keep, mixed, problem_of

NESTED = [
    Bagging(NaiveBayes(), 3, resample="all"),
    Bagging(MLP(hidden=4, max_iter=10), 2),
    RandomSubspace(GaussianDiscriminant(), 3),
    Bagging(RandomSubspace(NaiveBayes(), 2), 2),
    RandomSubspace(Bagging(LogisticRegression(), 2), 2),
]


def sample_counts(model, X, y):
    problem = problem_of(X, y)
    single = Replicas.single(problem.table)
    members = _draw_members(model, problem, single, model.random_state)
    return members.weight.long().numpy()


@pytest.mark.parametrize("resample", ["labeled", "all"])
def test_a_bagged_member_equals_a_fit_on_its_repeated_rows(resample):
    X, y = blobs()
    y, agent = keep(y, 30), NaiveBayes(variance="identity")
    model = Bagging(agent, 4, resample=resample, random_state=0).fit(X, y)
    votes = model.agent_proba(X)
    for vote, counts in zip(votes, sample_counts(model, X, y), strict=True):
        alone = clone(agent).fit(X.repeat(counts, axis=0), y.repeat(counts))
        # The weak prior on the means is centred on the table, which resampling moves a little.
        np.testing.assert_allclose(vote, alone.predict_proba(X), atol=1e-3)
    np.testing.assert_allclose(model.predict_proba(X), votes.mean(0))
    assert np.ptp(votes, axis=0).max() > 0.02


@pytest.mark.parametrize("agent", [NaiveBayes(), GaussianDiscriminant(max_iter=5)], ids=name_of)
def test_a_subspace_member_equals_a_fit_on_its_columns(agent):
    X, y = mixed()
    X.insert(0, "id", [f"row-{at}" for at in range(len(X))])
    model = RandomSubspace(agent, 4, max_features=3, random_state=0).fit(X, keep(y, 30))
    assert model.agent_columns_.shape == (4, 3)
    assert len(np.unique(model.agent_columns_, axis=0)) > 1
    for vote, columns in zip(model.agent_proba(X), model.agent_columns_, strict=True):
        alone = clone(agent).fit(X.iloc[:, columns], keep(y, 30))
        np.testing.assert_allclose(vote, alone.predict_proba(X.iloc[:, columns]), atol=1e-6)


def test_sparse_multilabel_members_equal_scikit_learn():
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(rng.poisson(0.5, (60, 8)).astype(float))
    Y = (X[:, :3].toarray() > 0).astype(int)
    model = RandomSubspace(MultinomialNB(), 3, random_state=0).fit(X, Y)
    for vote, columns in zip(model.agent_proba(X), model.agent_columns_, strict=True):
        alone = [MultinomialNB().fit(X[:, columns], y).predict_proba(X[:, columns]) for y in Y.T]
        np.testing.assert_allclose(vote, np.array(alone)[:, :, 1].T, atol=2e-3)


def test_a_bootstrap_keeps_the_number_of_rows_of_each_kind():
    X, y = blobs(600)
    labeled, both = (
        sample_counts(Bagging(None, 40, resample=resample, random_state=0), X, keep(y, 300))
        for resample in ("labeled", "all")
    )
    assert (labeled[:, 300:] == 1).all()
    for drawn in (labeled[:, :300], both[:, :300], both[:, 300:]):
        assert (drawn.sum(1) == 300).all()
        assert (drawn == 0).mean() == pytest.approx(np.exp(-1), abs=0.015)


def test_no_member_loses_a_class():
    X, _ = blobs(12)
    counts = sample_counts(Bagging(None, 50, random_state=0), X, [0] * 9 + [1, 1, 2])
    assert counts[:, 9:11].any(1).all()
    assert counts[:, 11].all()


@pytest.mark.parametrize("model", NESTED, ids=name_of)
def test_replicas_are_independent_and_blind_to_hidden_labels(model):
    X, y = blobs(60)
    problem, rng = problem_of(X, keep(y, 12)), np.random.default_rng(0)
    visible = torch.ones((2, 60), dtype=torch.bool)
    visible[1, :6] = False
    replicas = Replicas(torch.ones((2, 60)).double(), visible, (0, 1))
    consensus = torch.tensor(rng.dirichlet(np.ones(3), (2, 60, 1))).float()

    def trained(problem, chosen):
        learner = start(model, problem, replicas.select(chosen), seed=0)
        learner.fit(None)
        learner.fit(ConsensusTarget(consensus[chosen], 0.5))
        return learner.predictor()

    relabeled = problem.targets.clone()
    relabeled[:6] = relabeled[0].clone()
    batched = trained(problem, [0, 1]).select([1]).predict_raw(problem.table)
    alone = trained(replace(problem, targets=relabeled), [1]).select([0]).predict_raw(problem.table)
    torch.testing.assert_close(batched, alone, atol=1e-4, rtol=1e-4)


def test_they_vote_in_an_agreement_ensemble_that_saves(tmp_path):
    X, y = blobs(gap=4)
    agents = [Bagging(n_estimators=3), RandomSubspace(LogisticRegression(), 3, max_features=3)]
    model = AgreementEnsemble(agents, random_state=0).fit(X, keep(y, 30))
    assert model.agent_kinds_[::2] == ["generative", "discriminative"]
    assert model.score(X, y) > 0.95
    save_model(model, tmp_path / "model.genens")
    loaded = load_model(tmp_path / "model.genens")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(("max_features", "size"), [(0.29, 29), (0.001, 1), (1.0, 100), (1, 1)])
def test_max_features_is_a_share_or_a_count(max_features, size):
    model = RandomSubspace(None, 2, max_features=max_features).fit(*blobs(30, 100))
    assert model.agent_columns_.shape == (2, size)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Bagging(resample="both"), "resample must be one of"),
        (Bagging(n_estimators=0), "n_estimators"),
        (Bagging(NaiveBayes), r"write NaiveBayes\(\)"),
        *[(RandomSubspace(max_features=bad), "4 columns") for bad in (0, 5, 1.5, "sqrt", True)],
    ],
)
def test_bad_settings_are_explained(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*blobs())

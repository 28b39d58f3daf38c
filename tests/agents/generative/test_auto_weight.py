"""unlabeled_weight="auto" takes unlabelled rows where they help, and sees no hidden label."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

from genens import (
    AODE,
    SPODE,
    SVI,
    AgreementEnsemble,
    Bagging,
    GaussianDiscriminant,
    InputError,
    NaiveBayes,
    PyroAgent,
    Rounds,
    load_model,
    save_model,
)
from genens.agents.generative.weights import out_of_fold_losses
from genens.agents.protocol import ConsensusTarget
from genens.data.groups import Units
from genens.data.problem import Replicas
from models.student_t import student_t
from tests.tables import keep, problem_of, tagged

TRUTH = np.arange(600) % 2
Y = keep(TRUTH, 30)
NOISE = np.random.default_rng(0).normal(size=(600, 60))
# The classes are the clusters, but 30 labels are too few for 60 columns.
MATCHED = NOISE + 0.5 * TRUTH[:, None]
# The clusters have nothing to do with the class, which one column tells.
MISMATCHED = np.c_[NOISE[:, :8] + 2 * np.sign(NOISE[:, [8]]), NOISE[:, 9] + 3 * TRUTH]


def auto(agent=None):
    return clone(agent or NaiveBayes()).set_params(unlabeled_weight="auto", random_state=0)


def test_takes_unlabelled_rows_where_the_model_is_right():
    model = auto().fit(MATCHED, Y)
    supervised = NaiveBayes(unlabeled_weight=0).fit(MATCHED, Y)
    assert model.unlabeled_weight_ > 0
    assert model.score(MATCHED, TRUTH) > supervised.score(MATCHED, TRUTH) + 0.05


def test_does_without_them_where_they_mislead():
    assert NaiveBayes().fit(MISMATCHED, Y).score(MISMATCHED, TRUTH) < 0.6
    assert auto().fit(MISMATCHED, Y).unlabeled_weight_ == 0


@pytest.mark.parametrize(
    "agent",
    [
        NaiveBayes(inference=SVI(guide="mean-field", max_steps=2, n_draws=3)),
        GaussianDiscriminant(),
        SPODE(),
        AODE(max_parents=2),
        PyroAgent(student_t, inference=SVI(max_steps=3, learning_rate=0.3)),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_is_the_fit_at_the_chosen_weight(agent, monkeypatch):
    X, y = MATCHED[:200], Y[:200]
    model = auto(agent).fit(X, y)
    fixed = clone(model).set_params(unlabeled_weight=model.unlabeled_weight_).fit(X, y)
    assert model.unlabeled_weight == "auto"
    np.testing.assert_allclose(model.predict_proba(X), fixed.predict_proba(X))
    monkeypatch.setattr("genens.agents.generative.base._REPLICATES", 9)
    pd.testing.assert_frame_equal(model.check_mismatch(X).checks, fixed.check_mismatch(X).checks)


@pytest.mark.parametrize("y", [keep(TRUTH, 6), TRUTH], ids=["few labels", "all labels"])
def test_is_zero_where_there_is_nothing_to_choose_by(y):
    assert auto().fit(MATCHED, y).unlabeled_weight_ == 0


def losses(problem, replica, starts=None):
    def start(weight, copies):
        (starts if starts is not None else []).append(copies)
        return NaiveBayes(unlabeled_weight=weight).start_learner(problem, copies, 0)

    return torch.stack(list(out_of_fold_losses(start, problem, replica, 0, (0, 0.01, 0.1, 1))))


def test_labels_hidden_from_a_replica_do_not_reach_its_choice():
    problem, flipped = (problem_of(MATCHED, y) for y in (Y, np.r_[1 - Y[:9], Y[9:]]))
    whole = Replicas.single(problem.table)
    fold = replace(whole, visible=(torch.arange(600) >= 9)[None])
    assert torch.equal(losses(problem, fold), losses(flipped, fold))
    assert not torch.equal(losses(problem, whole), losses(flipped, whole))


def test_groups_are_held_out_whole_and_count_once():
    problem = replace(problem_of(MATCHED, Y), units=Units(np.arange(600) // 3))
    starts = []
    assert losses(problem, Replicas.single(problem.table), starts).shape == (4, 10)
    hidden = (~starts[0].visible[:, :30]).unflatten(1, (10, 3))
    assert torch.equal(hidden.all(2), hidden.any(2))
    assert (hidden.sum(0) == 1).all()


def test_replicas_that_choose_differently_each_train_as_they_would_alone():
    problem = problem_of(MATCHED, Y)
    visible = torch.arange(600) < torch.tensor([30, 6, 28])[:, None]
    replicas = Replicas(torch.ones(3, 600).double(), visible, (0, 1, 2))
    proba = torch.tensor(np.random.default_rng(0).dirichlet([1, 1], (3, 600, 1)))
    together = auto().start_learner(problem, replicas, 0)
    together.fit(ConsensusTarget(proba, 0.01))
    assert together.weights[0] > together.weights[1] == 0
    for at, votes in enumerate(together.predictor().predict_raw(problem.table)):
        alone = auto().start_learner(problem, replicas.select([at]), 0)
        alone.fit(ConsensusTarget(proba[[at]], 0.01))
        for own in (alone.predictor(), together.predictor().select([at])):
            torch.testing.assert_close(own.predict_raw(problem.table)[0], votes)


@pytest.mark.parametrize(
    "model", [auto(), Bagging(auto(), 4), AgreementEnsemble([auto()], schedule=Rounds(folds=2))]
)
def test_saves_alone_and_in_ensembles(model, tmp_path):
    save_model(model.set_params(random_state=0).fit(MATCHED, Y), tmp_path / "model.genens")
    loaded = load_model(tmp_path / "model.genens")
    np.testing.assert_array_equal(loaded.predict_proba(MATCHED), model.predict_proba(MATCHED))
    assert getattr(loaded, "unlabeled_weight_", 0) == getattr(model, "unlabeled_weight_", 0)


def test_takes_sparse_rows_with_several_labels():
    X, labels = tagged(200)
    model = auto().fit(X, keep(labels, 40))
    assert (model.predict(X) == labels).mean() > (labels == 0).mean() + 0.15


def test_another_word_is_refused():
    with pytest.raises(
        InputError, match="unless it is a number, must be one of 'auto', not 'best'"
    ):
        NaiveBayes(unlabeled_weight="best").fit(MATCHED, Y)


def test_aode_chooses_on_a_few_parents_and_then_fits_them_all(monkeypatch):
    sizes, start = [], AODE.start_weighted

    def noting(agent, *others):
        sizes.append((agent.max_parents, agent.max_iter))
        return start(agent, *others)

    monkeypatch.setattr(AODE, "start_weighted", noting)
    model = auto(AODE(max_parents=None, max_iter=12)).fit(MATCHED[:200, :9], Y[:200])
    assert set(sizes[:-1]) == {(6, 10)}
    assert (sizes[-1], len(model.parents_)) == ((None, 12), 9)

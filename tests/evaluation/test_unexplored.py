"""Rows that are unlike every labelled row."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from genens import AgreementEnsemble, GaussianDiscriminant, Rounds, load_model, save_model


def small():
    agents = [GaussianDiscriminant(unlabeled_weight=0)]
    return AgreementEnsemble(agents, schedule=Rounds(n_rounds=0), random_state=0)


def three_clusters(seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, 900, p=[0.4, 0.4, 0.2])
    return rng.normal(size=(900, 4)) + 6 * np.eye(4)[truth], truth


@pytest.fixture(scope="module")
def fitted():
    X, truth = three_clusters()
    y = np.where((np.arange(900) < 120) & (truth < 2), truth, -1)
    with pytest.warns(UserWarning, match="unlike"):
        return small().fit(X, y), X, y, truth


def test_a_class_without_labels_is_unexplored_in_new_rows_too(fitted, tmp_path):
    save_model(fitted[0], tmp_path / "model.genens")
    X, truth = three_clusters(seed=1)
    found = load_model(tmp_path / "model.genens").unexplored(X)
    assert found[truth == 2].mean() > 0.95
    assert found[truth < 2].mean() < 0.03
    assert np.array_equal(found, fitted[0].unexplored(X))


def test_a_long_table_is_searched_in_a_sample(fitted, monkeypatch):
    _, X, y, truth = fitted
    monkeypatch.setattr("genens.evaluation.evaluation._MOST_UNLABELED", 300)
    with pytest.warns(UserWarning, match="unlike"):
        model = small().fit(X, y)
    assert len(model.evaluation_.region.neighbours.nodes) == 300 + (y >= 0).sum()
    assert (model.unexplored(X) == (truth == 2)).mean() > 0.97


def test_suggest_offers_them_first(fitted):
    model, X, y, truth = fitted
    rows = model.suggest(X, y, n=10)
    assert model.unexplored(X)[rows[:5]].all()
    assert (truth[rows] == 2).sum() >= 4
    assert len(set(rows)) == 10


@pytest.mark.filterwarnings("error::genens.CheckWarning")
def test_random_labels_leave_few_rows_unexplored():
    shares = []
    for seed in range(5):
        X, truth = three_clusters(seed)
        shares.append(small().fit(X, np.where(np.arange(900) < 60, truth, -1)).unexplored(X).mean())
    assert np.mean(shares) <= 0.03


@pytest.mark.filterwarnings("ignore::genens.CheckWarning", "ignore:No row is accepted")
def test_digits_without_a_label_for_8_and_9():
    X, truth = load_digits(return_X_y=True)
    y = np.full(len(X), -1)
    rows = np.random.default_rng(0).choice(np.flatnonzero(truth < 8), 100, replace=False)
    y[rows] = truth[rows]
    model = small().fit(X, y)
    unexplored = model.unexplored(X)
    assert unexplored[truth >= 8].mean() > 0.5 > 0.15 > unexplored[truth < 8].mean()
    assert not unexplored[rows].any()
    assert not (model.accept(X, 0.9) & unexplored).any()
    assert any("left out of the estimate" in note for note in model.notes_)

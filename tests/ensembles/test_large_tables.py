"""The default ensemble on many rows, many columns and many labels."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import chi2_contingency, f_oneway, false_discovery_control
from sklearn.decomposition import PCA

from genens import (
    AgreementEnsemble,
    ChosenView,
    Member,
    NaiveBayes,
    Rounds,
    default_agents,
    load_model,
    save_model,
)
from genens.agents.classical.trees import ForestClassifier
from genens.agents.views import choose, class_p_values
from genens.data.problem import Folds, Replicas
from genens.data.views import Filled, Principal
from genens.training.agents import Votes
from genens.training.members import AgentSpec
from genens.training.trust import EnsemblePredictor
from tests.tables import blobs, keep, problem_of


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    yield lambda: torch.set_num_threads(2)
    torch.set_num_threads(before)


@pytest.mark.parametrize("agents", [None, [NaiveBayes()]])
def test_only_default_agents_predict_in_threads_with_the_same_answers(
    agents, two_threads, monkeypatch
):
    X, y = blobs(4500)
    model = AgreementEnsemble(agents, preset="fast", random_state=0).fit(X[:60], keep(y[:60], 30))
    expected = np.vstack([model.predict_proba(part) for part in np.split(X, 3)])
    seen, predict_raw = set(), EnsemblePredictor.predict_raw

    def watched(predictor, table):
        seen.add((threading.current_thread() is threading.main_thread(), torch.get_num_threads()))
        return predict_raw(predictor, table)

    monkeypatch.setattr(EnsemblePredictor, "predict_raw", watched)
    two_threads()
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    assert seen == ({(False, 1)} if agents is None else {(True, 2)})
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


def mixed(n_rows, n_numeric, n_categorical, levels):
    """Return noise with gaps, in which the first three columns of each kind go with the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    numbers = rng.normal(5, 2, (n_rows, n_numeric))
    numbers[:, :3] += 6 * np.eye(3)[y]
    codes = rng.integers(levels, size=(n_rows, n_categorical))
    codes[:, :3] = np.where(rng.random((n_rows, 3)) < 0.7, y[:, None], codes[:, :3])
    words = pd.DataFrame(codes).map("v{}".format).add_prefix("c")
    X = pd.DataFrame(numbers).add_prefix("x").join(words)
    return X.mask(rng.random(X.shape) < 0.05), y


@pytest.mark.parametrize("n_rows", [90, 200])
def test_the_leading_axes_of_a_wide_table_are_those_of_a_full_decomposition(n_rows):
    X, y = mixed(n_rows, 10, 40, 40)
    copies = X[["x0", "x1", "c0"] * 8].set_axis([f"copy{at}" for at in range(24)], axis=1)
    table = problem_of(X.join(copies).assign(constant=1.0), y).table
    assert table.layout.is_wide
    found = table.view(replace(Principal.fit(table, 2), signal=None)).numpy()
    filled = table.shared(Filled.fit, True)
    assert filled not in table._cache
    expected = PCA(2, svd_solver="full").fit_transform(table.view(filled).numpy())
    np.testing.assert_allclose(found * np.sign((found * expected).sum(0)), expected, atol=1e-3)


def test_columns_are_tested_as_scipy_tests_them():
    X, y = mixed(120, 6, 5, 4)
    problem = problem_of(X, keep(y, 80))
    found = class_p_values(problem.table, problem.targets, Replicas.single(problem.table))[0]
    X, y = X[:80], y[:80]
    expected = [
        f_oneway(*(cells[y == one].dropna() for one in range(3))).pvalue
        if name.startswith("x")
        else chi2_contingency(pd.crosstab(cells.fillna("none"), y)).pvalue
        for name, cells in X.items()
    ]
    np.testing.assert_allclose(found, expected)


def test_a_column_that_is_constant_or_empty_among_the_labels_comes_last():
    X, y = blobs(60)
    X[:30, 0], X[:30, 1], X[:30, 2] = 0.1, np.nan, y[:30] / 10
    problem = problem_of(X, keep(y, 30))
    found = class_p_values(problem.table, problem.targets, Replicas.single(problem.table))[0]
    np.testing.assert_allclose(found[:3], [1, 1, 0], atol=1e-30)


def test_the_choice_is_benjamini_and_hochbergs_within_its_bounds():
    p = np.random.default_rng(0).random(300) ** np.repeat([1, 20], [270, 30])
    np.testing.assert_array_equal(choose(p, np.ones(300), 1), false_discovery_control(p) <= 0.2)
    assert choose(np.full(30, 0.9), np.ones(30), 10).sum() == 10
    assert choose(np.zeros(3), np.array([400, 400, 1]), 1).tolist() == [True, False, True]
    assert choose(np.array([0.1, 0.0]), np.array([900, 900]), 1).tolist() == [False, True]


def test_a_fold_chooses_columns_without_its_own_labels():
    X, y = mixed(60, 300, 3, 4)
    folds = Folds.draw(problem_of(X, y), 2, np.random.default_rng(0))

    def chosen(labels):
        problem = problem_of(X, labels)
        spec = AgentSpec(Member("chosen", NaiveBayes(), view=ChosenView(30)), 0.0)
        learner = spec.start(problem, folds.replicas(problem), 0)
        return [one.columns for one in learner.predictor().predictors]

    true, spoilt = chosen(y), chosen(np.where(folds.replica == 1, np.roll(y, 1), y))
    assert {0, 1, 2} <= set(true[0])
    assert [a == b for a, b in zip(true, spoilt, strict=True)] == [False, True, False]


def test_a_few_useful_columns_are_found_among_many(tmp_path):
    X, y = mixed(200, 500, 20, 30)
    model = AgreementEnsemble(preset="fast", schedule=Rounds(folds=2), random_state=0)
    model.fit(X, keep(y, 60))
    assert (model.transduction_ == y)[60:].mean() > 0.93
    assert model.leaderboard().view.iloc[0].startswith("chosen")
    save_model(model, tmp_path / "wide.genens")
    proba = model.predict_proba(X[:20])
    np.testing.assert_allclose(load_model(tmp_path / "wide.genens").predict_proba(X[:20]), proba)
    votes = [agent.predict_proba(X[:20]) for agent in list(model.agents_.values())[::3]]
    np.testing.assert_allclose(np.sum(votes, axis=2), 1)


def test_labels_are_plenty_only_if_they_are_independent_and_cover_the_classes():
    X, y = blobs(2100)
    assert (problem := problem_of(X, keep(y, 2000))).has_plenty_of_labels
    assert not problem_of(X, keep(y, 1999)).has_plenty_of_labels
    assert not problem_of(X, np.arange(2100) % 22).has_plenty_of_labels
    for sampling in ({"groups": np.arange(2100) // 2}, {"selected": np.arange(2100) < 500}):
        assert not problem.read(problem.table, problem.task, y, -1, **sampling).has_plenty_of_labels


@pytest.mark.parametrize(
    ("schedule", "replicas"), [("rounds", [4]), (Rounds(), [4]), (Rounds(folds=2), [3, 3])]
)
def test_plenty_of_labels_take_three_folds_and_one_forest(schedule, replicas, monkeypatch):
    monkeypatch.setattr("genens.data.problem._PLENTY_IN_ALL", 0)
    grown, solve, out_of_fold = [], ForestClassifier.solve, Votes.out_of_fold

    def counted(agent, problem, own, rng):
        grown.append(len(own))
        return solve(agent, problem, own, rng)

    def checked(votes, snapshot):
        every = snapshot.predictor.predict_raw(votes.problem.table)
        found = out_of_fold(votes, snapshot)
        np.testing.assert_allclose(found, every[votes.folds.replica, np.arange(300)], atol=1e-4)
        return found

    monkeypatch.setattr(ForestClassifier, "solve", counted)
    monkeypatch.setattr(Votes, "out_of_fold", checked)
    X, y = blobs(400)
    model = AgreementEnsemble(schedule=schedule, preset="fast", random_state=0).fit(X, keep(y, 300))
    forests = {
        one.name
        for one in default_agents(X, keep(y, 300), "fast")
        if type(one.agent) is ForestClassifier
    }
    assert grown == replicas * len(forests) != []
    assert model.unlabeled_effect_.verdict == "cannot tell"

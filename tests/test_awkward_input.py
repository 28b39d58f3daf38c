"""Input that breaks similar tools, against every estimator that it can reach."""

import pickle
import random
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

from genens import (
    MLP,
    AgreementEnsemble,
    Bagging,
    GaussianDiscriminant,
    InputError,
    NaiveBayes,
    SelectionEnsemble,
    Steps,
    diversity,
)
from genens.metrics import macro_average_precision
from tests.estimators import every_estimator, name_of
from tests.tables import BASE_X, BASE_Y, blobs, keep, mixed

POOL_IN_STEPS = AgreementEnsemble(
    preset="fast", schedule=Steps(max_steps=3, burn_in=0, refit_every=2)
)


EVERY = [*every_estimator(), POOL_IN_STEPS]
# All estimators read X and y in one place, so one of each family stands for the others there.
families = pytest.mark.parametrize(
    "model",
    [NaiveBayes(), Bagging(n_estimators=2), AgreementEnsemble([NaiveBayes(), MLP(max_iter=30)])],
    ids=name_of,
    indirect=True,
)


@pytest.fixture(params=EVERY, ids=name_of)
def model(request):
    return clone(request.param).set_params(random_state=0)


@cache
def on_mixed(at):
    X, y = mixed()
    return clone(EVERY[at]).set_params(random_state=0).fit(X, keep(y, 30))


@pytest.fixture(params=range(len(EVERY)), ids=lambda at: name_of(EVERY[at]))
def fitted(request):
    """Each estimator, fitted once on the mixed table. Tests leave it as it is."""
    return on_mixed(request.param)


@families
@pytest.mark.parametrize(
    "y",
    [
        np.array(["a", "a", "b", "b", -1, -1]),
        np.array(["a", "a", "b", "b", np.nan, -1.0]),
        ["a", "a", "b", "b", None, np.nan],
        pd.Series(["a", "a", "b", "b", pd.NA, pd.NA], dtype="string"),
        pd.Series(["a", "a", "b", "b", None, None], dtype="category"),
        np.array([["a"], ["a"], ["b"], ["b"], [-1], [None]], dtype=object),
    ],
)
def test_every_spelling_of_unknown(model, y):
    assert model.fit(BASE_X, y).classes_.tolist() == ["a", "b"]
    assert model.transduction_.tolist() == ["a", "a", "b", "b", "a", "b"]


@families
def test_a_class_that_clashes_with_the_marker(model):
    with pytest.raises(InputError, match="unlabeled_marker=None"):
        model.fit(BASE_X[:4], [-1, -1, 1, 1])
    model.set_params(unlabeled_marker=None).fit(BASE_X[:4], [-1, -1, 1, 1])
    assert model.predict(BASE_X[4:]).tolist() == [-1, 1]


@families
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([-1] * 6, "No row has a label"),
        ([0, 0, 0, 0, None, None], "only one class"),
        ([0.1, 0.7, 1.5, 2.2, -1, -1], "no class column"),
        ([0, 1, 0], "6 rows, but y has 3"),
    ],
)
def test_unusable_targets(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(BASE_X, y)


@families
def test_all_distinct_targets(model):
    with pytest.raises(InputError, match="no class column"):
        model.fit(np.sin(np.arange(21))[:, None], np.arange(21))


def test_a_class_with_one_label_keeps_its_column(model):
    X, y = mixed(40, n_classes=2)
    y[0] = 2
    proba = model.fit(X, keep(y, 20)).predict_proba(X)
    assert proba.shape == (40, 3)
    np.testing.assert_allclose(proba.sum(1), 1)


def test_without_unlabelled_rows_the_fit_is_supervised(model):
    X, y = mixed(24)
    found = model.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(model.transduction_, y)
    if hasattr(model, "notes_"):
        assert any("supervised fit" in note for note in model.notes_)
    weights = {"unlabeled_weight", "agreement_weight"}
    if off := {name: 0 for name in model.get_params() if name.split("__")[-1] in weights}:
        np.testing.assert_allclose(model.set_params(**off).fit(X, y).predict_proba(X), found)


def test_one_label_per_class_in_a_tiny_table_gives_uniform_trust_and_no_estimate(model):
    model.fit(BASE_X, [0, -1, 1, -1, -1, -1])
    assert model.transduction_.tolist() == [0, 0, 1, 1, 0, 1]
    if hasattr(model, "agent_proba"):
        mean = model.agent_proba(BASE_X).mean(0)
        np.testing.assert_allclose(model.predict_proba(BASE_X), mean, atol=1e-6)
    if hasattr(model, "estimate_"):
        assert model.estimate_ is None
        assert "no estimate" in model.notes_[0]


@families
def test_a_y_of_one_column_is_one_target(model):
    model.fit(BASE_X, np.array(BASE_Y)[:, None])
    assert model.predict(BASE_X).tolist() == [0, 0, 1, 1, 0, 1]
    np.testing.assert_allclose(model.predict_proba(BASE_X).sum(1), 1)


def test_a_constant_column_gives_about_the_class_prior(model):
    proba = model.fit([[3]] * 4, [0, 0, 0, 1]).predict_proba([[3]])
    np.testing.assert_allclose(proba, [[0.75, 0.25]], atol=0.1)


def test_an_unseen_category_is_missing(fitted):
    X = mixed()[0]
    unseen, missing = (fitted.predict_proba(X.assign(colour=value)) for value in ("mauve", None))
    np.testing.assert_array_equal(unseen, missing)


@families
def test_an_infinite_cell_is_named(model):
    X, y = mixed()
    bad = X.astype({"mass": object})
    bad.loc[7, "mass"] = np.inf
    with pytest.raises(InputError, match=r"row 7 .*'mass'"):
        model.fit(bad, y)
    with pytest.raises(InputError, match=r"row 7 .*'mass'"):
        model.fit(X, y).predict(bad)


def test_columns_are_matched_by_name(fitted):
    expected = fitted.predict_proba(X := mixed()[0])
    np.testing.assert_array_equal(fitted.predict_proba(X.iloc[:, ::-1].assign(more=1)), expected)
    with pytest.raises(InputError, match="'heat'"):
        fitted.predict(X.drop(columns="heat"))


def test_identifiers_are_left_out_and_only_the_default_pool_reads_text_and_dates(fitted):
    (X, y), model = mixed(), clone(fitted)
    noisy = X.assign(
        code=[f"c{row}" for row in range(90)],
        user_id=np.arange(90) * 7,
        remark=[f"this is the remark on row {row}" for row in range(90)],
        day=[f"2020-01-{1 + row % 9:02}" for row in range(90)],
    )
    expected = fitted.predict_proba(X)
    found = model.fit(noisy, keep(y, 30)).predict_proba(noisy.drop(columns=["code", "user_id"]))
    is_default_pool = isinstance(model, AgreementEnsemble) and model.agents is None
    assert np.array_equal(found, expected) != is_default_pool
    assert model.columns_.kind[5:].tolist() == ["identifier", "identifier", "text", "date"]


def test_one_seed_one_result_and_global_generators_untouched(fitted):
    X, y = mixed()
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(1)
    found = clone(fitted).fit(X, keep(y, 30)).predict_proba(X)
    assert random.random() == random.Random(1).random()
    assert np.random.rand() == np.random.RandomState(1).rand()  # noqa: NPY002
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(1))
    np.testing.assert_array_equal(found, fitted.predict_proba(X))


def test_a_change_of_units_changes_nothing(fitted):
    X, y = mixed()
    other = X.assign(length=X.length * 1024 - 4096)
    found = clone(fitted).fit(other, keep(y, 30)).predict_proba(other)
    np.testing.assert_allclose(found, fitted.predict_proba(X), atol=1e-4)


def test_a_tiny_table_is_scored_on_its_known_targets_and_outlives_a_failed_fit(model):
    assert model.fit(BASE_X, BASE_Y).score(BASE_X, BASE_Y) == 1.0
    assert model.score(BASE_X, [0, 1, 7, 1, -1, -1]) == 0.5
    expected = model.predict_proba(BASE_X)
    with pytest.raises(InputError):
        model.fit(mixed()[0], [0] * 90)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(BASE_X), expected)


@pytest.mark.parametrize(
    "bayes", [NaiveBayes(), NaiveBayes(variance="identity"), Bagging(random_state=0)]
)
def test_to_naive_bayes_a_missing_cell_is_an_absent_column(bayes):
    X, y = blobs(30, n_columns=2)
    narrow = bayes.fit(X[:, :1], y).predict_proba([[0.5]])
    np.testing.assert_allclose(bayes.fit(X, y).predict_proba([[0.5, np.nan]]), narrow)


def test_one_positive_in_100_under_a_constant_score():
    present = (np.arange(100) == 40)[:, None].astype(int)
    assert macro_average_precision(present, np.full((100, 1), 0.3)) == pytest.approx(0.01)


@pytest.mark.parametrize("kind", [AgreementEnsemble, SelectionEnsemble])
def test_two_identical_perfect_members(kind):
    X, y = blobs(30, gap=20)
    P = kind([NaiveBayes(), NaiveBayes()], random_state=0).fit(X, y).agent_proba(X)
    np.testing.assert_allclose(diversity.pairwise_kl(P), np.zeros((2, 2)), atol=1e-12)
    assert np.isnan(diversity.pairwise_measures(P, y).q[0, 1])


@pytest.mark.parametrize(
    "judged",
    [
        AgreementEnsemble([NaiveBayes(), MLP(max_iter=30)]),
        AgreementEnsemble(
            [NaiveBayes(), MLP()], schedule=Steps(max_steps=21, refit_every=20, folds=5)
        ),
        SelectionEnsemble([NaiveBayes(), GaussianDiscriminant()], n_select=1),
    ],
    ids=["rounds", "steps", "selection"],
)
def test_the_interval_for_random_labels_covers_chance(judged):
    covered = 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(200, 5)), keep(rng.integers(2, size=200), 100)
        estimate = judged.set_params(random_state=0).fit(X, y).estimate_
        covered += estimate.low <= 0.5 <= estimate.high
    assert covered >= 4

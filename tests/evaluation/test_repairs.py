"""What a fit does about leaks, undeclared groups and later rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from genens import AgreementEnsemble, AgreementRegressor, InputError, NaiveBayes, Rounds
from genens.data.problem import Folds, deal_forward

ROWS = np.arange(600)


def small(agent=None, kind=AgreementEnsemble, **settings):
    return kind([agent or NaiveBayes()], schedule=Rounds(n_rounds=0), random_state=0, **settings)


def found(model):
    return list(model.checks_[["check", "column", "repaired"]].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def leaking():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=600)
    X = pd.DataFrame(rng.normal(size=(600, 2)) + 0.7 * truth[:, None], columns=["a", "b"])
    y = pd.Series(truth).where(ROWS < 100)
    return X.assign(outcome=y.map({0: "lost", 1: "won"})), y


def test_a_leak_is_left_out(leaking):
    X, y = leaking
    model, clean = small().fit(X, y), small().fit(X[["a", "b"]], y)
    assert found(model) == [("leak", "outcome", True)]
    assert "column_kinds" in model.checks_.message[0]
    np.testing.assert_allclose(model.predict_proba(X[["a", "b"]]), clean.predict_proba(X))
    assert model.estimate_.value == clean.estimate_.value < 0.85


def test_a_leak_that_the_user_names_stays_and_nothing_is_accepted(leaking):
    X, y = leaking
    with pytest.warns(UserWarning, match="gives the label away"):
        model = small(column_kinds={"outcome": "categorical"}).fit(X, y)
    assert found(model) == [("leak", "outcome", False)]
    assert model.estimate_.value > 0.95
    with pytest.warns(UserWarning, match="failed check"):
        assert not model.accept(X, 0.9).any()


@pytest.mark.filterwarnings("ignore::genens.CheckWarning")
def test_a_column_that_looks_like_a_group_decides_the_folds():
    rng, group = np.random.default_rng(0), ROWS // 10
    X = pd.DataFrame(rng.normal(size=(60, 5))[group] + 0.05 * rng.normal(size=(600, 5)))
    X = X.add_prefix("x").assign(customer=[f"c{one}" for one in group])
    y = pd.Series(rng.integers(2, size=60)[group]).where(ROWS < 250)
    model = small(KNeighborsClassifier(3))
    assert ("groups", "customer", True) in found(model.fit(X, y))
    # The classes are drawn by chance, so only a row's own group can tell its class.
    assert model.estimate_.low <= 0.5 <= model.estimate_.high
    assert model.columns_.kind["customer"] == "ignore"
    when = rng.random(600)
    assert model.fit(X, y, time=when).estimate_.value < 0.75
    assert model.fit(X, y, groups=False).estimate_.value > 0.95
    assert "groups" not in set(model.checks_.check)


@pytest.fixture(scope="module")
def growing():
    """A number that grows with time, with labels from the first 70% of it."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=600), "x": rng.normal(size=600)})
    truth = pd.Series(ROWS / 20 + X.x + 0.3 * rng.normal(size=600))
    return X, truth.where((ROWS < 420) & (rng.random(600) < 0.3)), truth


@pytest.mark.filterwarnings("ignore::genens.CheckWarning")
def test_later_rows_are_validated_forward_unasked(growing):
    X, y, truth = growing
    agent = KNeighborsRegressor(3)
    model = small(agent, AgreementRegressor, column_kinds={"day": "date"})
    forward = model.fit(X, y).estimate_
    assert found(model) == [("time", "day", True)]
    error = np.sqrt(np.mean((model.predict(X) - truth)[420:] ** 2))
    assert model.fit(X, y, time=X.day).estimate_.value == forward.value
    assert model.fit(X, y, time=ROWS).estimate_.value == forward.value
    at_random = model.fit(X, y, time=False).estimate_
    assert abs(np.log(forward.value / error)) < abs(np.log(at_random.value / error))


def test_labels_from_all_times_are_validated_at_random(growing):
    X, _, truth = growing
    model = small(LinearRegression(), AgreementRegressor).fit(X, truth.where(ROWS % 5 == 2))
    assert model.checks_.empty
    assert model.estimate_.n_rows == 120


def test_a_scored_fold_sees_only_earlier_labels(growing):
    X, y, _ = growing
    when = np.random.default_rng(0).integers(40, size=600)
    problem = small(LinearRegression(), AgreementRegressor).read_problem(X, y, time=when)
    folds = Folds.draw(problem, 4, np.random.default_rng(0))
    rows, replica = problem.labeled_rows, folds.replica.numpy()
    visible = folds.replicas(problem).visible.numpy()[:, rows]
    assert set(replica[folds.period > 0]) == {1, 2, 3}
    for fold in (1, 2, 3):
        assert when[rows][visible[fold]].max() < when[rows][replica == fold].min()


def test_the_earliest_and_the_undated_rows_are_not_scored():
    replica, period = deal_forward(
        np.array([5, np.nan, 1, 2, 3, 4, 6, 6, 8, 9]), 3, np.ones(10, bool), None
    )
    assert replica.tolist() == [1, 3, 3, 3, 3, 1, 1, 1, 2, 2]
    assert (period > 0).tolist() == (replica < 3).tolist()


@pytest.mark.parametrize(
    ("time", "message"),
    [("day", "not a name"), ([1, 2], "each of the 600 rows"), (["soon"] * 600, "must hold dates")],
)
def test_a_bad_time_is_explained(growing, time, message):
    with pytest.raises(InputError, match=message):
        small(LinearRegression(), AgreementRegressor).fit(*growing[:2], time=time)


def test_a_true_sign_of_a_rare_class_is_no_leak_under_picked_labels():
    rng, is_rare = np.random.default_rng(0), ROWS >= 570
    X = pd.DataFrame({"sign": np.where(is_rare, "yes", "no"), "x": rng.normal(size=600)})
    y = pd.Series(is_rare.astype(int)).where((ROWS < 20) | (ROWS >= 585))
    model = small().fit(X, y)
    assert model.checks_.empty
    assert np.array_equal(model.predict(X), is_rare)


def test_a_measurement_with_another_range_is_kept_and_fails_the_check():
    X = pd.DataFrame({"size": 1000 * (ROWS % 2) + ROWS, "x": np.sin(ROWS)})
    with pytest.warns(UserWarning, match="'size'"):
        model = small().fit(X, pd.Series(ROWS % 2).where(ROWS < 100))
    assert model.columns_.kind["size"] == "numeric"
    assert not model.checks_.repaired.any()


@pytest.fixture(scope="module")
def steady():
    rng = np.random.default_rng(0)
    truth = (rng.random(600) < 0.29).astype(int)
    return rng.normal(size=(600, 2)) + 3 * truth[:, None], truth


def test_two_moments_give_one_forward_fold(steady):
    X, truth = steady
    model = small().fit(X, np.where(ROWS < 150, truth, -1), time=np.digitize(ROWS, [40, 150]))
    assert model.estimate_.n_rows == 110
    assert model.checks_.empty


def test_one_moment_fails_the_check_of_time(steady):
    X, truth = steady
    with pytest.warns(UserWarning, match="not tested on later rows"):
        model = small().fit(X, np.where(ROWS < 150, truth, -1), time=ROWS // 200)
    assert found(model) == [("time", "", False)]


def test_later_selected_rows_leave_the_scored_ones_as_they_are(steady):
    X, truth = steady
    y = np.where((ROWS < 60) | (ROWS >= 520), truth, -1)
    assert small().fit(X, y, time=ROWS, selected=ROWS >= 520).estimate_.n_rows == 36


def test_time_alone_does_not_make_labels_look_picked(steady):
    X, truth = steady
    model = small().fit(X, np.where(ROWS < 300, truth, -1), time=ROWS)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.02)
    assert model.evaluation_.weights.prior is None

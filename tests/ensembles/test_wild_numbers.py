"""Wild labels and cells, and the bounds of a number."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from genens import AgreementRegressor
from genens.data.wild import UsualRange

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
PRICE = 100 + X @ [20, 10, 5] + 3 * RNG.normal(size=400)
IS_LABELLED = np.arange(400) < 60


def fitted(X, y):
    model = AgreementRegressor([LinearRegression()], random_state=0)
    return model.fit(X, np.where(IS_LABELLED, y, np.nan))


def test_the_usual_range_by_hand():
    numbers = np.array([*range(11), 1000.0])[:, None]
    usual = UsualRange.fit(numbers, 3, exact=True)
    # Without one number at each end they run from 1 to 10.
    assert (usual.low, usual.high, usual.reach) == (0, 10, 27)
    assert usual.tamed(np.array([[37.0], [38], [-28], [np.nan]]))[:3, 0].tolist() == [37, 10, 0]
    pooled = UsualRange.fit(numbers, 3)
    assert (pooled.low, pooled.high) == (np.mean([0, 1, 2, 3, 4]), np.mean([6, 7, 8, 9, 10]))


def test_a_wild_label_is_set_aside_and_named():
    wild, without = PRICE.copy(), PRICE.copy()
    wild[7], without[7] = 100 * PRICE[7], np.nan
    model = fitted(X, wild)
    np.testing.assert_allclose(model.predict(X), fitted(X, without).predict(X))
    first = model.suspect_labels().iloc[0]
    assert (first.row, first.given, model.transduction_[7]) == (7, wild[7], wild[7])
    assert first.suggested == pytest.approx(PRICE[7], abs=10)
    assert any("set it aside" in note for note in model.notes_)


@pytest.mark.parametrize("row", [7, 300], ids=["labelled", "unlabelled"])
def test_a_wild_cell_hardly_moves_the_fit(row):
    wild = X.copy()
    wild[row, 0] = 1e6
    errors = [np.abs(fitted(one, PRICE).predict(X) - PRICE).mean() for one in (wild, X)]
    assert errors[0] < 1.5 * errors[1]


def test_a_wild_cell_gets_a_prediction_within_reason_and_is_unexplored():
    model, rows = fitted(X, PRICE), np.array([[1e6, 0, 0], [0, 0, 0]])
    top = np.sort(X[:, 0])[-5:].mean()
    assert model.predict(rows)[0] == pytest.approx(100 + 20 * top, abs=5)
    assert model.unexplored(rows).tolist() == [True, False]


@pytest.mark.parametrize(
    ("y", "low", "high"),
    [(np.exp(X[:, 0]), 1e-9, np.inf), (1 / (1 + np.exp(-3 * X[:, 0])), 0, 1)],
    ids=["positive", "share"],
)
def test_predictions_and_intervals_keep_to_the_labels_bounds(y, low, high):
    line = LinearRegression().fit(X[:60], y[:60]).predict(2 * X)
    assert line.min() < 0
    model = fitted(X, y)
    answers = np.column_stack([model.predict(2 * X), model.predict_interval(2 * X)])
    assert low <= answers.min()
    assert answers.max() <= high


def test_the_rows_of_wild_labels_make_no_leak():
    x = np.column_stack([np.where(np.arange(400) < 3, 90, 5 + X[:, 0]), X[:, 1]])
    model = AgreementRegressor([LinearRegression()]).fit(x, 3 * x[:, 0] + 0.1 * X[:, 2])
    assert model.checks_.empty
    assert model.score(x[3:], 3 * x[3:, 0]) > 0.99


def test_a_score_counts_the_labels_that_a_fit_would_set_aside():
    model, truth = fitted(X, PRICE), PRICE + 5000 * (np.arange(400) < 20)
    assert model.score(X, truth) == pytest.approx(r2_score(truth, model.predict(X)))


def test_a_long_tail_is_not_wild():
    amounts = np.exp(1.5 * norm.ppf(np.linspace(0.01, 0.99, 400)))[RNG.permutation(400)]
    amounts[0] = 5 * amounts[:60].max()
    assert fitted(X, amounts).transduction_[0] == pytest.approx(amounts[0])
    assert fitted(X, amounts).evaluation_.wild_labels is None


def test_labels_that_end_well_short_of_100_are_no_shares():
    x = np.linspace(20, 95, 400)[RNG.permutation(400), None]
    model = AgreementRegressor([LinearRegression()]).fit(x, x[:, 0] + 0.1 * X[:, 0])
    assert model.predict([[160.0]])[0] == pytest.approx(160, abs=1)

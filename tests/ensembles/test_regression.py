"""The ensemble that predicts a number: its answers, its honesty, and what it takes as ``y``."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from genens import (
    AgreementEnsemble,
    AgreementRegressor,
    InputError,
    MixtureRegressor,
    MLPRegressor,
    Rounds,
    Steps,
    load_model,
    save_model,
)
from genens.consensus.base import TrainableNumberVote
from genens.data.number_task import as_vote
from tests.tables import messages, tagged

LABELS = 100


def prices(n_rows=500, seed=0):
    """Effects multiply, and so does the noise. One column is of no use."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["size", "age", "other"])
    X["town"] = rng.choice(["north", "south"], n_rows)
    logs = 0.6 * X["size"] + 0.3 * np.sin(2 * X["age"]) + 0.3 * (X["town"] == "north")
    return X, 100 * np.exp(logs + 0.12 * rng.normal(size=n_rows)).to_numpy()


def few(truth, n_labels=LABELS):
    return np.where(np.arange(len(truth)) < n_labels, truth, np.nan)


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth)[LABELS:] ** 2))


def linear(**settings):
    return AgreementRegressor([LinearRegression()], agreement_weight=0, random_state=0, **settings)


def quick():
    return AgreementRegressor(preset="fast", schedule=Rounds(folds=2), random_state=0)


X, TRUTH = prices()
Y = few(TRUTH)


@pytest.fixture(scope="module")
def model():
    return AgreementRegressor(random_state=0).fit(X, Y)


def test_the_default_pool_beats_a_line_and_keeps_the_labels(model):
    predicted = model.predict(X)
    assert rmse(predicted, TRUTH) < 0.6 * rmse(linear().fit(X, Y).predict(X), TRUTH)
    np.testing.assert_array_equal(model.transduction_[:LABELS], TRUTH[:LABELS])
    np.testing.assert_allclose(model.transduction_[LABELS:], predicted[LABELS:])


def test_the_prediction_is_the_trusted_mean_of_the_agents(model):
    trust = model.history_.query("step == step.max()")["trust"].to_numpy()
    # Each answer is bounded on its own.
    inside = X[(model.agent_predictions(X) > np.nanmin(Y) / 10).all(0)]
    assert len(inside) > 0.9 * len(X)
    np.testing.assert_allclose(trust @ model.agent_predictions(inside), model.predict(inside))
    own = [agent.predict(inside) for agent in model.agents_.values()]
    np.testing.assert_allclose(own, model.agent_predictions(inside))
    np.testing.assert_allclose(model.disagreement(inside), np.std(own, axis=0))


def test_intervals_cover_cheap_and_dear_rows_and_follow_the_noise(model):
    new, truth = prices(2000, seed=1)
    low, high = model.predict_interval(new).T
    inside, dear = (low <= truth) & (truth <= high), new["size"] > 0
    assert 0.85 < inside.mean() < 0.97
    assert min(inside[dear].mean(), inside[~dear].mean()) > 0.8
    assert np.median((high - low)[dear]) > 1.4 * np.median((high - low)[~dear])
    assert (np.diff(model.predict_interval(new, 0.5))[:, 0] < high - low).all()
    far = model.predict_interval(new[:1].assign(size=30))
    assert np.diff(far)[0, 0] > 10 * np.median(high - low)


def test_too_few_labels_give_intervals_without_ends():
    with pytest.warns(UserWarning, match="There are no"):
        ends = linear().fit(X, few(TRUTH, 15)).predict_interval(X[:1], 0.99)
    assert ends.tolist() == [[-np.inf, np.inf]]
    with pytest.raises(InputError, match="coverage"):
        linear().fit(X, Y).predict_interval(X, 90)


def test_the_estimate_is_that_of_leaving_one_out():
    x, y = X[["size", "age"]].to_numpy()[:30], TRUTH[:30] - 100
    estimate = linear(schedule=Rounds(folds=30)).fit(x, y).estimate_
    design = np.column_stack([np.ones(30), x])
    hat = design @ np.linalg.pinv(design)
    errors, of_mean = (y - hat @ y) / (1 - hat.diagonal()), y - (y.sum() - y) / 29
    assert (estimate.metric, estimate.n_rows) == ("rmse", 30)
    assert estimate.value == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-5)
    assert estimate.baseline == pytest.approx(np.sqrt(np.mean(of_mean**2)))


def test_the_estimate_covers_the_true_error_on_most_draws():
    covered = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(400, 2))
        truth = x.sum(1) + rng.laplace(size=400)
        fitted = linear().fit(x, few(truth))
        estimate = fitted.estimate_
        covered.append(estimate.low < rmse(fitted.transduction_, truth) < estimate.high)
        assert estimate.high < 3 * estimate.low
    assert sum(covered) >= 12


def test_the_estimate_on_noise_is_no_better_than_the_mean():
    rng = np.random.default_rng(0)
    noise = AgreementRegressor(preset="fast", random_state=0)
    estimate = noise.fit(rng.normal(size=(150, 40)), few(rng.normal(size=150), 60)).estimate_
    assert estimate.value > 0.93 * estimate.baseline


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(0.9, "helped"), (1.01, "cannot tell"), (1.1, "hurt")]
)
def test_a_tiny_change_of_the_error_gets_no_verdict(model, ratio, verdict):
    errors = np.resize([[1.0], [-1.0]], (50, 1))
    effect = model.evaluation_.scorer(0 * errors).compare(ratio * errors, errors)
    assert (effect.verdict, effect.difference) == (verdict, pytest.approx(ratio - 1))


def test_trust_minimises_the_squared_error_on_the_simplex():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(4, 50)) * [[1], [0.5], [2], [0.1]] + rng.normal(size=50) * [
        [1],
        [1],
        [3],
        [2],
    ]
    targets = torch.tensor([0.0, 1.0]).expand(50, 1, 2)
    trust = TrainableNumberVote(1.0).learn_combiner(as_vote(torch.tensor(errors)), targets).trust
    best = minimize(
        lambda w: np.mean((w @ errors) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(trust, best.x, atol=1e-5)


@pytest.mark.parametrize(
    "regressor",
    [
        AgreementRegressor(preset="fast", schedule=Rounds(folds=2)),
        AgreementRegressor(
            [SVR(), MixtureRegressor(2, max_iter=3)], consensus="vote", schedule=Rounds(folds=2)
        ),
        MixtureRegressor(),
        MLPRegressor(max_iter=40),
    ],
    ids=["pool", "listed", "mixture", "mlp"],
)
def test_a_change_of_units_changes_only_the_units(regressor):
    x, y = X[:120], few(TRUTH[:120] - 100, 40)
    first = clone(regressor).set_params(random_state=0).fit(x, y)
    for scale, shift in [(1.8, 32.0), (1e-30, 0.0)]:
        other = clone(first).fit(x, y * scale + shift)
        np.testing.assert_allclose((other.predict(x) - shift) / scale, first.predict(x), atol=1e-2)
        if isinstance(first, AgreementRegressor):
            ends = (other.predict_interval(x) - shift) / scale
            np.testing.assert_allclose(ends, first.predict_interval(x), atol=1e-2)
            assert other.estimate_.high / scale == pytest.approx(first.estimate_.high, 1e-4)


def test_zero_and_minus_one_are_numbers_unless_they_are_the_marker():
    x, y = np.arange(-1.0, 19)[:, None], [*range(-1, 17), None, np.nan]
    fitted = linear().fit(x, y)
    assert fitted.estimate_.n_rows == 18
    np.testing.assert_allclose(fitted.transduction_, x[:, 0], atol=1e-5)
    assert linear(unlabeled_marker=-1).fit(x, y).estimate_.n_rows == 17


@pytest.mark.parametrize("form", ["${:,.2f}", "{:.2f} kg", " {:.2f}"])
def test_a_number_may_be_written_with_a_currency_or_a_unit(form):
    y = (20 * Y).round(2)
    written = [form.format(one) for one in y[:LABELS]] + ["", "#N/A", None, np.nan] * 100
    np.testing.assert_array_equal(*(linear().fit(X, one).transduction_ for one in (y, written)))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (few(np.full(500, 7.0)), "Every labelled row has the target 7"),
        (few(TRUTH, 0), "No row has a label"),
        (["1", "2", "cheap"] + [None] * 497, "'cheap' in row 2"),
        (np.where(np.arange(500) == 3, np.inf, Y), "row 3 .* infinite"),
        (np.column_stack([Y, Y]), "2 columns"),
    ],
)
def test_a_target_that_is_no_number_is_explained(y, message):
    with pytest.raises(InputError, match=message):
        AgreementRegressor().fit(X, y)


def test_a_classifier_and_a_regressor_point_to_each_other():
    with pytest.raises(InputError, match="AgreementRegressor"):
        AgreementEnsemble().fit(X, Y)
    with pytest.raises(InputError, match="AgreementEnsemble"):
        AgreementRegressor([LogisticRegression()]).fit(X, Y)
    with pytest.raises(InputError, match="'vote' or 'trainable-vote'"):
        AgreementRegressor(consensus="rbm").fit(X, Y)
    with pytest.raises(InputError, match="negative agreement_weight"):
        AgreementRegressor([MLPRegressor()], agreement_weight=-1).fit(X, Y)


def test_a_huge_outlier_gives_a_finite_fit_that_names_it():
    y = np.where(np.arange(120) == 5, 1e15, few(TRUTH[:120], 40))
    fitted = quick().fit(X[:120], y)
    assert np.isfinite(fitted.predict_interval(X)).all()
    assert any("1e+15 lies far" in note for note in fitted.notes_)
    assert fitted.suspect_labels()["row"][0] == 5


@pytest.mark.parametrize("n_labels", [2, 3])
def test_two_labels_are_enough_to_fit(n_labels):
    fitted = AgreementRegressor(preset="fast", random_state=0).fit(
        X[:50], few(TRUTH[:50], n_labels)
    )
    assert fitted.estimate_ is None
    assert np.abs(fitted.predict(X) - TRUTH[:n_labels].mean()).max() < 5 * np.ptp(TRUTH[:n_labels])


def test_columns_rows_to_label_and_checks(model):
    importance = model.column_importance(X)["importance"]
    assert (importance.index[0], importance.index[-1]) == ("size", "other")
    rows, widths = model.suggest(X, Y, 10), np.diff(model.predict_interval(X))[:, 0]
    assert len(set(rows)) == 10
    assert rows.min() >= LABELS
    assert widths[rows].min() > np.median(widths)
    assert model.checks_.empty
    assert model.check(X.assign(age=1000 * X["age"]))["column"].tolist() == ["age"]
    leak = linear().fit(X.assign(paid=Y), Y).checks_.iloc[0]
    assert (leak.check, leak.column, leak.repaired) == ("leak", "paid", True)


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    x, truth = rng.normal(size=(60, 3))[groups], rng.normal(size=60)[groups]
    x += 1e-3 * rng.normal(size=x.shape)
    nearest = AgreementRegressor([KNeighborsRegressor(1)], agreement_weight=0, random_state=0)
    estimate = nearest.fit(x, few(truth, 150), groups=groups).estimate_
    assert estimate.low < np.sqrt(np.mean((nearest.predict(x) - truth)[150:] ** 2)) < estimate.high


@pytest.mark.parametrize(
    "schedule",
    [Rounds(folds=2), Rounds(folds=2, peers=1), Steps(max_steps=120, burn_in="auto", folds=2)],
    ids=["rounds", "peers", "steps"],
)
def test_a_network_learns_from_an_agent_that_knows(schedule):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 10))
    truth = x.sum(1)
    agents = [("knows", FrozenEstimator(LinearRegression().fit(x, truth))), ("mlp", MLPRegressor())]
    # On labels without noise, it could not be told from an agent that has learned them by heart.
    y = few(truth + rng.normal(size=400), 16)
    fitted = AgreementRegressor(agents, schedule=schedule, random_state=0).fit(x, y)
    alone = MLPRegressor(random_state=0).fit(x, y)
    assert rmse(fitted.agent_predictions(x)[-1], truth) < 0.4 * rmse(alone.predict(x), truth)


def test_a_regressor_of_amounts_gets_the_users_units():
    x = X[["size", "age"]].to_numpy()
    poisson = PoissonRegressor(alpha=0, tol=1e-10)
    fitted = AgreementRegressor([poisson], agreement_weight=0).fit(x, Y)
    np.testing.assert_allclose(fitted.predict(x), poisson.fit(x[:100], Y[:100]).predict(x), 1e-4)


def test_sparse_rows_and_text():
    words = tagged(300)[0]
    truth = words @ np.random.default_rng(0).normal(size=words.shape[1])
    fitted = quick().fit(words, few(truth))
    ridge = Ridge().fit(sparse.csr_matrix(words)[:LABELS], truth[:LABELS])
    assert rmse(fitted.predict(words), truth) < 1.1 * rmse(ridge.predict(words), truth)
    texts, topics = messages(300)
    truth = 10.0 * pd.factorize(np.asarray(topics))[0]
    assert rmse(fitted.fit(texts, few(truth)).predict(texts), truth) < 0.7 * truth.std()


def test_a_saved_model_gives_the_same_answers(model, tmp_path):
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    pd.testing.assert_frame_equal(loaded.suspect_labels(), model.suspect_labels())


def test_no_tensor_lands_on_the_default_device():
    for one in (quick(), MixtureRegressor(max_iter=5, random_state=0)):
        expected = one.fit(X[:40], few(TRUTH[:40], 20)).predict(X)
        with torch.device("meta"):
            np.testing.assert_array_equal(one.fit(X[:40], few(TRUTH[:40], 20)).predict(X), expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_no_answer_crosses_a_value_that_labels_pile_up_at(sign):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 3))
    claims = 1000 * np.maximum(rows[:, 0] + 0.3 * rng.normal(size=500), 0)
    labels = sign * np.where(np.arange(500) < 80, claims, np.nan)
    fit = AgreementRegressor([LinearRegression(), MixtureRegressor(1)], random_state=0)
    ends = np.sort(sign * fit.fit(rows, labels).predict_interval(rows), axis=1)
    assert 0 <= (sign * fit.predict(rows)).min() < 0.01
    assert ends.min() == 0
    assert 0.85 < np.mean((ends[:, 0] <= claims) & (claims <= ends[:, 1])) < 0.97

"""Studies of regressors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge

from genens import AgreementRegressor, InputError
from genens.cli import main
from genens.studies import Results, Study
from genens.studies.digest import Digest
from genens.studies.metrics import Answers, describe, score

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2))
Y = np.round(X @ [3.0, -1.0] + RNG.normal(size=80))
ONCE = {"split": "transductive", "labeled": 30, "repeats": 1}
STUDY = """
metrics = ["rmse", "coverage", "error_correlation"]
data.prices = { path = "prices.csv", target = "price" }
protocol = { split = "transductive", labeled = 40, repeats = 2 }
models.line = { type = "sklearn.linear_model.Ridge" }
models.mean = { type = "sklearn.dummy.DummyRegressor" }
models.both = { type = "AgreementRegressor", agents = ["line", "mean"], agreement_weight = 0 }
"""


def test_the_metrics_by_hand():
    votes, ends = np.array([[1.0, 2, 6], [3, 4, 6]]), np.array([[0.0, 2], [3.5, 4], [5, 9]])
    cell = Answers(np.array([2.0, 2, 8]), votes.mean(0), None, lambda: votes, lambda: ends)
    expected = {"rmse": (5 / 3) ** 0.5, "mae": 1, "r2": 1 - 5 / 24, "coverage": 2 / 3}
    expected |= {"interval_width": 6.5 / 3, "ambiguity": 2 / 3, "error": np.nan}
    expected["error_correlation"] = np.corrcoef([-1, 0, -2], [1, 2, -2])[0, 1]
    assert score(cell, list(expected)) == pytest.approx(expected, nan_ok=True)


def test_a_regressor_sees_the_first_labels_alone_and_minus_one_is_a_number(tmp_path):
    assert (Y == -1).sum() > 3
    own = AgreementRegressor([LinearRegression()], agreement_weight=0)
    frame = (
        Study({"a": (X, Y)}, {"line": LinearRegression(), "own": own}, ONCE)
        .run(tmp_path, report=False)
        .frame
    )
    seen, rest = np.split(np.random.default_rng(0).permutation(80), [30])
    errors = LinearRegression().fit(X[seen], Y[seen]).predict(X[rest]) - Y[rest]
    assert frame["n_test"].tolist() == [50, 50]
    np.testing.assert_allclose(frame["rmse"], np.sqrt(np.mean(errors**2)), rtol=1e-5)


@pytest.mark.usefixtures("blank_figures")
def test_a_study_file_of_prices(tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(price=[f"${9e4 + 5e3 * y:,.0f}" for y in Y])
    table.to_csv(tmp_path / "prices.csv", index=False)
    (tmp_path / "s.toml").write_text(STUDY)
    assert not main(["study", str(tmp_path / "s.toml"), "--out", str(tmp_path)])
    means = Results.load(tmp_path).frame.groupby("model").mean(numeric_only=True)
    assert 4000 < means["rmse"]["line"] < 7000 < 12000 < means["rmse"]["mean"]
    assert means["coverage"]["both"] > 0.75
    assert np.isnan(means["coverage"]["line"])
    assert f"{means['rmse']['line']:,.0f}" in (tmp_path / "report.html").read_text("utf-8")


def test_other_numbers_are_other_cells(tmp_path):
    """The rows are split by the ranks of the numbers, which are the same here."""
    first, second = (
        Study({"a": (X, unit * Y)}, {"line": Ridge()}, ONCE)
        .run(tmp_path, report=False)
        .frame["rmse"][0]
        for unit in (1, 1000)
    )
    assert second == pytest.approx(1000 * first)


def test_tests_across_sets_do_not_depend_on_their_units(tmp_path):
    models = {"line": Ridge(), "mean": DummyRegressor()}
    # The line loses on noise by little, which would outweigh its wins in these units.
    data = {"noise": (X, 1e6 * RNG.normal(size=80)), "a": (X, Y), "b": (X[:60], Y[:60])}
    results = Study(data, models, ONCE).run(tmp_path, report=False)
    table = results.frame.pivot_table("rmse", "data", "model")
    [ranking] = Digest(results.frame, results._outline, "rmse").rankings
    gaps = ranking.losses["line"] - ranking.losses["mean"]
    np.testing.assert_allclose(gaps[table.index], np.log(table["line"] / table["mean"]))


def test_sets_of_both_kinds_get_their_own_default_metric(tmp_path):
    models = {
        "line": {"type": "sklearn.linear_model.Ridge", "only": ["number"]},
        "bayes": {"type": "NaiveBayes", "only": ["sign"]},
    }
    frame = (
        Study({"number": (X, Y), "sign": (X, Y > 0)}, models, ONCE)
        .run(tmp_path, report=False)
        .frame
    )
    assert frame[["rmse", "error"]].notna().to_numpy().tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("models", "protocol", "keys", "message"),
    [
        ({"guess": DummyClassifier()}, {}, {}, "both run on data.a"),
        ({}, {}, {"metrics": ["error"]}, "none of them scores the models on data.a"),
        ({}, {"sampling": "per-class"}, {}, "a number has no classes"),
    ],
)
def test_refusals(tmp_path, models, protocol, keys, message):
    with pytest.raises(InputError, match=message):
        Study({"a": (X, Y)}, {"line": Ridge(), **models}, ONCE | protocol, **keys).run(
            tmp_path, report=False
        )


def test_an_error_has_four_digits_in_any_unit():
    write = describe("rmse").number
    assert [write(61234.5), write(0.00212345), write(0.0432, 1.5)] == [
        "61,234",
        "0.002123",
        "0.043",
    ]

"""The commands with a number as the target."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import genens
from genens.cli import main
from genens.report.fit_targets import Amounts
from genens.workflow import predicting

RECIPE = """
type = "AgreementRegressor"
agents = [{ type = "sklearn.linear_model.Ridge" }, { type = "sklearn.svm.SVR" }]
"""
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 3)).round(3), columns=["area", "noise", "low"])
PRICES = (5000 + 900 * X["area"] + 100 * RNG.normal(size=300)).round(2).rename("y")
N_LABELS, WRONG = 90, 7
FIT = "fit t.csv --target y --recipe r.toml --out out"


def write(y, n_labels=N_LABELS, name="t.csv", **columns):
    X.assign(**columns, y=pd.Series(y, dtype=object)[:n_labels]).to_csv(name, index=False)


def summary():
    return json.loads(Path("out/summary.json").read_text("utf-8"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.toml").write_text(RECIPE)

    def run(command, status=0):
        assert (main(command.split()) or 0) == status
        return " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.fixture(scope="module")
def first_fit(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("fit"))
        (folder / "r.toml").write_text(RECIPE)
        given = PRICES + 1500 * (PRICES.index == WRONG)
        write(given.map("${:,.2f}".format), id=[f"H{row:04}" for row in X.index])
        assert not main(FIT.split())
    return folder


@pytest.fixture
def fitted(first_fit, tmp_path, run):
    shutil.copytree(first_fit, tmp_path, dirs_exist_ok=True)
    return genens.load_model("out/model.genens")


def test_predictions_have_intervals(fitted):
    found = pd.read_csv("out/predictions.csv")
    assert " ".join(found) == "id row prediction low high label source unexplored disagreement"
    np.testing.assert_allclose(found["prediction"], fitted.predict(X), rtol=1e-6)
    np.testing.assert_allclose(found[["low", "high"]], fitted.predict_interval(X), rtol=1e-6)
    np.testing.assert_allclose(found["disagreement"], fitted.disagreement(X), atol=1e-3)
    assert found["label"][:WRONG].equals(PRICES[:WRONG])
    assert found["label"][N_LABELS:].equals(found["prediction"][N_LABELS:])
    assert found["source"].tolist() == ["given"] * N_LABELS + ["predicted"] * (300 - N_LABELS)
    assert 0.8 < PRICES.between(found["low"], found["high"])[N_LABELS:].mean() < 0.99


def test_the_summary_and_the_report_are_in_the_targets_units(fitted, tmp_path):
    found, out_of_fold = summary(), fitted.evaluation_.out_of_fold
    errors = out_of_fold.proba[:, 0] - out_of_fold.truth[:, 0]
    assert (found["task"], found["unit"], found["classes"]) == ("regression", "$", [])
    assert found["estimate"]["value"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert found["numbers"]["mae"] == pytest.approx(np.abs(errors).mean())
    assert found["numbers"]["bias"] == pytest.approx(errors.mean())
    whole, *thirds = found["numbers"]["intervals"]
    assert whole["covered"] == pytest.approx(0.9, abs=0.025)
    assert np.mean([third["covered"] for third in thirds]) == pytest.approx(whole["covered"])
    assert found["column_importance"]["columns"][0]["name"] == "area"
    suspect = pd.read_csv("out/suspect_labels.csv").iloc[0]
    assert (suspect["row"], suspect["given"]) == (WRONG + 1, pytest.approx(PRICES[WRONG] + 1500))
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert f"off by about ${float(format(found['estimate']['value'], '.3g')):,.0f}." in page
    assert f"The worst is off by ${np.abs(errors).max():,.0f}." in page
    assert all(text in page for text in ("True y ($)", "True minus predicted", "intervals hold?"))
    assert "accuracy" not in page.lower()


@pytest.mark.parametrize("out", ["p.csv", "p.parquet"])
def test_predict_in_parts_gives_what_fit_wrote(fitted, run, monkeypatch, out):
    monkeypatch.setattr(predicting, "PART_ROWS", 70)
    monkeypatch.setattr("genens.files.formats.WHOLE_BYTES", 100)
    run(f"predict out/model.genens t.csv --out {out} --keep-columns")
    found = (pd.read_csv if out.endswith("csv") else pd.read_parquet)(out)
    expected = pd.read_csv("out/predictions.csv")
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-3)
    assert found["input_low"].astype(float).equals(X["low"])


def test_a_label_in_predict_is_read_as_at_the_fit(fitted, run):
    write(["56,436"], name="new.csv")
    run("predict out/model.genens new.csv --out p.csv")
    assert pd.read_csv("p.csv")["label"][0] == 56436


def test_a_code_in_a_long_file_is_no_label(fitted, run, monkeypatch):
    monkeypatch.setattr(predicting, "PART_ROWS", 70)
    monkeypatch.setattr("genens.files.formats.WHOLE_BYTES", 100)
    write(PRICES.where(X.index % 7 == 0, -1).where(X.index < 280, PRICES), 300, "new.csv")
    run("predict out/model.genens new.csv --out p.csv")
    is_given = pd.read_csv("p.csv")["source"] == "given"
    assert is_given.tolist() == [row % 7 == 0 or row >= 280 for row in X.index]


def test_a_model_without_uncertainty_suggests_rows_from_all_over(run, tmp_path):
    (tmp_path / "r.toml").write_text('type = "MLPRegressor"\nmax_iter = 5')
    write(PRICES, 20)
    run(FIT)
    run("suggest out/model.genens t.csv --out next.csv -n 5")
    assert pd.read_csv("next.csv")["row"].max() > 150


def test_suggested_rows_come_back_as_labels(fitted, run):
    run("suggest out/model.genens t.csv --out next.csv -n 4")
    asked = pd.read_csv("next.csv", dtype=str)
    assert (asked["row"].astype(int) > N_LABELS).all()
    asked.assign(y=["4321,5", "$5000", "", "900000"]).to_csv("next.csv", index=False, sep=";")
    assert "900000 lies far from the table's labels" in run(f"{FIT} --labels next.csv")
    labels = pd.read_csv("out/predictions.csv", index_col="row")["label"]
    assert labels[asked["row"].astype(int)[:2]].tolist() == [4321.5, 5000]
    assert (summary()["selected"], summary()["estimate"]["n_rows"]) == (3, N_LABELS)


def test_whole_prices_are_a_number_unasked(run):
    write(PRICES.round().astype(int))
    said = run("fit t.csv --target y --out out --preset fast --seed 3")
    assert "taken as a number, since its 90 labels have" in said
    assert "--task classification" in said
    model = genens.load_model("out/model.genens")
    assert (type(model), model.preset, model.random_state) == (genens.AgreementRegressor, "fast", 3)
    assert np.sqrt(np.mean((model.predict(X) - PRICES) ** 2)) < 200


def test_ratings_stay_classes_until_the_task_is_given(run):
    write((3 + X["area"]).round().clip(1, 5).astype(int), 30)
    said = run("fit t.csv --target y --out out --preset fast")
    assert "To predict it as a number, pass --task regression." in said
    assert (summary()["task"], summary()["estimate"]["metric"]) == ("classification", "accuracy")
    run("fit t.csv --target y --out out --preset fast --task regression")
    assert (summary()["task"], summary()["estimate"]["metric"]) == ("regression", "rmse")


def test_a_classifiers_recipe_keeps_classes(run):
    write(PRICES.round(-1).astype(int))
    assert "but it looks like a number" in run(FIT.replace("r.toml", "naive-bayes"))
    write(np.where(X["area"] > 0, 0.5, 1.5))
    assert "--task classification" in run(FIT.replace("r.toml", "naive-bayes"), status=2)
    run(FIT.replace("r.toml", "naive-bayes --task classification"))
    run("predict out/model.genens t.csv --out p.csv")
    assert pd.read_csv("p.csv").equals(pd.read_csv("out/predictions.csv"))


def test_amounts_that_cannot_be_read_are_named(run):
    write([f"{row}-{row + 5}" for row in (100, *range(100, 130))], 31)
    said = run(FIT.replace("r.toml", "naive-bayes"))
    assert "most have a single label, such as '101-106'" in said


def test_zero_and_minus_one_are_labels_and_an_outlier_is_named(run):
    y = np.where(X["area"] > 0, 0.0, -1.0)
    y[5] = 1e12
    write(y)
    assert "label 1000000000000 lies far from the others" in run(FIT)
    assert summary()["labeled"] == N_LABELS
    assert np.isfinite(pd.read_csv("out/predictions.csv")[["prediction", "low", "high"]]).all(
        axis=None
    )


@pytest.mark.parametrize(("recipe", "n_labels"), [(RECIPE, 5), ('type = "MLPRegressor"', 30)])
def test_without_held_out_labels_the_intervals_are_empty(run, tmp_path, recipe, n_labels):
    (tmp_path / "r.toml").write_text(recipe)
    write(PRICES, n_labels)
    for command in (FIT, "predict out/model.genens t.csv --out p.csv"):
        assert "There are no 90% intervals" in run(command)
    assert pd.read_csv("p.csv")[["low", "high"]].isna().all(axis=None)
    assert summary()["estimate"] is None


def test_a_pipeline_from_python(run):
    model = make_pipeline(StandardScaler(), genens.recipe("r.toml"))
    genens.save_model(model.fit(X, PRICES.where(X.index < 40)), "m.genens")
    X.to_csv("new.csv", index=False)
    run("predict m.genens new.csv --out p.csv")
    expected = model[-1].predict_interval(model[0].transform(X))
    np.testing.assert_allclose(pd.read_csv("p.csv")[["low", "high"]], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ("", [2.5] * 20, "Every labelled row has the target 2.5"),
        ("--accept 0.9", PRICES, "the columns low and high"),
        ("--task regression --decision balanced", PRICES, "--decision is for classes"),
        ("--task regression --recipe aode", PRICES, "needs a regressor, and AODE is none"),
        ("--task classification --recipe r.toml", PRICES, "needs a classifier"),
        ("--task regression --target area", PRICES, "predicts one number"),
    ],
)
def test_refusals(run, tmp_path, options, y, message):
    write(y)
    assert message in run(f"fit t.csv --target y --out out {options}", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("size", "unit", "value", "text"),
    [
        (5290, "$", -1234.6, "-$1,235"),
        (1.5, "kg", 12.345678, "12.35 kg"),
        (0.002, "", -1e-9, "0.00000"),
        (1e-20, "", 3.21e-19, "3.210e-19"),
    ],
)
def test_amounts(size, unit, value, text):
    assert Amounts(size, unit)(value) == text


def test_the_level_reaches_every_interval(fitted, run):
    assert summary()["level"] == 0.9
    run("predict out/model.genens t.csv --level 0.5 --out half.csv")
    assert "(50% interval)" in run(f"{FIT} --level 0.5")
    run("predict out/model.genens t.csv --out kept.csv")
    for name in ("half.csv", "kept.csv", "out/predictions.csv"):
        ends = pd.read_csv(name)[["low", "high"]]
        np.testing.assert_allclose(ends, fitted.predict_interval(X, 0.5), rtol=1e-6)
    assert summary()["level"] == 0.5
    assert "90% interval" not in Path("out/report.html").read_text("utf-8")
    assert "--level must be a fraction" in run(f"{FIT} --level 95", 2)

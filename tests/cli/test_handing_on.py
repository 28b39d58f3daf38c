import json
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import genens
from genens.cli import main

pytestmark = pytest.mark.usefixtures("without_figures")
ROWS = 60
BAYES = ["--recipe", "naive-bayes"]


def run(*arguments):
    return main([str(argument) for argument in arguments])


def cells_of(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y = np.tile(["no", "yes"], ROWS // 2)
    size = (y == "yes") * 2 + rng.normal(size=ROWS)
    columns = {
        "size": [f"{value:.3f}0" for value in size],
        "shelf": rng.choice(["1.10", "1.1", "NA"], ROWS),
        "source": rng.choice(["=1+1", "web"], ROWS),
        "y": np.where(np.arange(ROWS) < 24, y, ""),
    }
    return pd.DataFrame(columns)


def fit(table, folder, *options):
    table.to_csv(folder / "t.csv", index=False)
    return run("fit", folder / "t.csv", "--out", folder, *options)


def predict(table, folder, *options):
    table.to_csv(folder / "new.csv", index=False)
    out = folder / "new-out.csv"
    assert not run("predict", folder / "model.genens", folder / "new.csv", "--out", out, *options)
    return cells_of(out)


def test_labels_sources_and_kept_columns(table, tmp_path, capsys):
    table.loc[0, ["size", "y"]] = "4.0", "no"
    assert not fit(table, tmp_path, "--target", "y", "--keep-columns", *BAYES)
    out = cells_of(tmp_path / "predictions.csv")
    assert " ".join(out) == (
        "row prediction confidence label source p_no p_yes size shelf input_source y"
    )
    assert out["row"].tolist() == [str(at + 1) for at in range(ROWS)]
    assert out["label"].tolist() == [*table["y"][:24], *out["prediction"][24:]]
    assert out.loc[0, ["prediction", "label"]].tolist() == ["yes", "no"]
    assert out["source"].tolist() == ["given"] * 24 + ["predicted"] * 36
    largest = out[["p_no", "p_yes"]].astype(float).max(axis=1)
    np.testing.assert_allclose(out["confidence"].astype(float), largest, atol=2e-6)
    assert out[["size", "shelf", "y"]].equals(table[["size", "shelf", "y"]])
    assert set(out["input_source"]) == {"'=1+1", "web"}

    assert predict(table, tmp_path, "--keep-columns").equals(out)
    assert set(predict(table.drop(columns="y"), tmp_path)["source"]) == {"predicted"}
    assert predict(table[:2].assign(y=["YES", "maybe"]), tmp_path)["label"].tolist() == [
        "yes",
        "maybe",
    ]
    assert set(predict(table.assign(y=0.5), tmp_path)["source"]) == {"predicted"}
    assert "the labels cannot be read" in capsys.readouterr().err


def test_an_identifier_called_row_keeps_its_name(table, tmp_path):
    assert not fit(table.assign(row=np.arange(ROWS) * 3), tmp_path, "--target", "y", *BAYES)
    assert cells_of(tmp_path / "predictions.csv").loc[2, ["row", "table_row"]].tolist() == [
        "6",
        "3",
    ]


def test_given_labels_fill_in_a_prediction_of_several(table, tmp_path):
    table = table.assign(a=table["y"], b=table["y"].map({"yes": "no", "no": "yes"})).drop(
        columns="y"
    )
    table.loc[30, ["size", "b"]] = "2.0", "no"
    assert not fit(table, tmp_path, "--target", "a,b", *BAYES)
    out = cells_of(tmp_path / "predictions.csv")
    assert out["label"][:24].tolist() == ["b", "a"] * 12
    assert out["source"].tolist().count("given") == 24
    sure = 0.5 + (out[["p_a", "p_b"]].astype(float) - 0.5).abs().min(axis=1)
    np.testing.assert_allclose(out["confidence"].astype(float), sure, atol=2e-6)
    assert predict(table[table.columns[::-1]], tmp_path).equals(out)
    partly = predict(table[30:31].assign(b="yes"), tmp_path)
    assert partly.loc[0, ["prediction", "label", "source"]].tolist() == ["a", "a;b", "predicted"]


def test_a_declared_column_reaches_the_model_as_written(table, tmp_path):
    table = table.assign(
        y=np.where(table["y"] == "", "", table["shelf"].map(len)), type=[1, 2] * 30
    )
    recipe = tmp_path / "r.toml"
    recipe.write_text('type = "NaiveBayes"\ncolumn_kinds = {type = "categorical", size = "text"}')
    options = ["--column", "Shelf=categorical", "--column", "size=identifier", "--recipe", recipe]
    assert not fit(table, tmp_path, "--target", "y", *options)
    columns = genens.load_model(tmp_path / "model.genens").columns_
    assert columns["note"][["shelf", "type"]].tolist() == [
        f"used as {n} categories" for n in (3, 2)
    ]
    out = predict(table.drop(columns="y"), tmp_path)
    assert out["size"].equals(table["size"])
    assert out["label"].tolist() == [str(len(shelf)) for shelf in table["shelf"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--column", "shelf"], "NAME=KIND"),
        (["--column", "shelv=text"], "Did you mean 'shelf'"),
        (["--column", "shelf=words"], "must be one of"),
        (["--column", "y=text"], "is the target"),
        (["--column", "shelf=text", "--column", "shelf=ignore"], "two kinds"),
        (["--column", "source=date"], "is not a date"),
        (["--text-encoder", "folder"], "--text-encoder needs an AgreementEnsemble"),
    ],
)
def test_bad_options(table, tmp_path, capsys, options, message):
    assert fit(table, tmp_path, "--target", "y", *BAYES, *options)
    assert message in " ".join(capsys.readouterr().err.split())


def test_reports_name_views_and_count_text_and_dates(table, tmp_path, capsys):
    remarks = [f"it was {'good' if at % 2 else 'bad'} on try {at}" for at in range(ROWS)]
    table = table.assign(remark=remarks, day=pd.date_range("2020", periods=ROWS))
    assert not fit(table, tmp_path, "--target", "y", "--preset", "fast", "--column", "shelf=ignore")
    shown = capsys.readouterr().out
    assert "1 as numbers, 1 as categories, 1 as text, 1 as dates." in shown
    best = json.loads((tmp_path / "summary.json").read_text())["agents"][0]
    assert next(line for line in shown.splitlines() if best["name"] in line).endswith(best["view"])
    assert ">view<" in (tmp_path / "report.html").read_text()
    model = genens.load_model(tmp_path / "model.genens")
    views = genens.analyze(model, table.drop(columns="y")).agents["view"]
    assert {"columns", "words"} <= set(views)


def test_dates_and_durations_have_one_value_in_every_format(table, tmp_path):
    days = [datetime(2021, 1, 1) + timedelta(9 * at) for at in range(ROWS)]
    waits = [timedelta(minutes=7 * at) for at in range(ROWS)]
    typed = pd.DataFrame({"day": days, "wait": waits, "y": table["y"]})
    assert not fit(typed, tmp_path, "--target", "y", "--column", "day=date", *BAYES)
    expected = (tmp_path / "predictions.csv").read_bytes()

    periods = typed.assign(day=typed["day"].dt.to_period("D"), wait=typed["wait"].astype("m8[ms]"))
    periods.to_parquet(tmp_path / "t.parquet")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [list(typed), *zip(days, waits, table["y"], strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    lines = ["@relation t", '@attribute day date "ddMMyyyy"', "@attribute wait string"]
    lines += ["@attribute y {no,yes}", "@data"]
    lines += [f"{day:%d%m%Y},'{wait}',{y or '?'}" for day, wait, y in typed.to_numpy()]
    (tmp_path / "t.arff").write_text("\n".join(lines))
    for name in ("t.parquet", "t.xlsx", "t.arff"):
        options = ["--target", "y", "--column", "day=date", "--out", tmp_path / name[2:], *BAYES]
        assert not run("fit", tmp_path / name, *options)
        assert (tmp_path / name[2:] / "predictions.csv").read_bytes() == expected, name
        out = tmp_path / f"{name}.csv"
        assert not run("predict", tmp_path / "model.genens", tmp_path / name, "--out", out)
        assert out.read_bytes() == expected, name

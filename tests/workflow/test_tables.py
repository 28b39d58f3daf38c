"""fit_table and predict_table, beside the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import genens
from genens.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::genens.TableWarning")
AT = np.arange(60)
TABLE = pd.DataFrame(
    {
        "id": [f"K{one:04}" for one in AT],
        "size": np.random.default_rng(0).normal(AT % 2 * 2).round(2),
        "город": np.array(["Киев", "Омск", "Баку"])[AT % 3],
        "price": [f"{100 + 40 * (one % 2) + one % 13}.5 EUR" for one in AT],
        "y": np.where(AT < 31, np.array(["no", "yes"])[AT % 2], "todo"),
    }
)
RECIPE = """
type = "AgreementEnsemble"
agents = [{ type = "NaiveBayes" }, { type = "GaussianDiscriminant" }]
"""
BAYES = {"recipe": "naive-bayes", "unlabeled_marker": "todo"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)
    Path("r.toml").write_text(RECIPE)
    Path("n.toml").write_text('type = "MLPRegressor"\nmax_iter = 5')


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--target y --recipe r.toml --unlabeled-marker todo --keep-columns --accept 0.6 "
            "--seed 3 --class-prior no=0.7,yes=0.3 --column size=numeric",
            {
                "target": "y",
                "recipe": "r.toml",
                "unlabeled_marker": "todo",
                "keep_columns": True,
                "accept": 0.6,
                "seed": 3,
                "class_prior": {"no": 0.7, "yes": 0.3},
                "column_kinds": {"size": "numeric"},
            },
        ),
        ("--target price --recipe n.toml", {"target": "price", "recipe": Path("n.toml")}),
    ],
)
def test_save_writes_what_the_command_writes(flags, options):
    assert main(f"fit t.csv --out command {flags}".split()) == 0
    result = genens.fit_table("t.csv", **options)
    result.save("python")
    assert files_in("python") == files_in("command")
    assert result.summary == json.loads(Path("command/summary.json").read_text("utf-8"))
    written = pd.read_csv("command/predictions.csv").filter(regex="^(id|p|row|source|conf)")
    pd.testing.assert_frame_equal(result.predictions[written.columns[:3]], written.iloc[:, :3])


def test_predict_table_returns_what_the_command_writes():
    result = genens.fit_table(TABLE, "y", recipe="r.toml", unlabeled_marker="todo")
    result.save("out")
    assert main(["predict", "out/model.genens", "t.csv", "--out", "p.csv", "--accept", "0.6"]) == 0
    for model, data in (("out/model.genens", "t.csv"), (result.model, TABLE)):
        found = genens.predict_table(model, data, accept=0.6)
        pd.testing.assert_frame_equal(found, pd.read_csv("p.csv"), check_dtype=False, atol=2e-6)
    assert found["source"].tolist() == ["given"] * 31 + ["predicted"] * 29


def test_notes_are_warnings_with_codes():
    with pytest.warns(genens.TableWarning, match="without their unit, EUR") as caught:
        result = genens.fit_table("t.csv", "y", **BAYES)
    assert caught[0].filename == __file__
    TABLE.assign(size=[*TABLE["size"][:-1], "big"]).to_csv("new.csv", index=False)
    with pytest.warns(genens.TableWarning) as caught:
        genens.predict_table(result.model, "new.csv")
    notes = {one.message.args[0].code: str(one.message) for one in caught}
    assert notes["word"].startswith("new.csv, line 61, column 'size': 'big' is no number")


def test_what_a_model_knows_of_its_file_survives_saving_and_distilling(short_distilling):
    TABLE.to_csv("t.csv", index=False, sep=":", encoding="cp1251")
    options = {"separator": ":", "encoding": "cp1251", "unlabeled_marker": "todo"}
    result = genens.fit_table("t.csv", "y", recipe="r.toml", distill=True, **options)
    model = result.model
    for _ in range(3):
        genens.save_model(model, "m.genens")
        model = genens.load_model("m.genens")
    assert model.origin_ == result.small.origin_ == result.model.origin_
    pd.testing.assert_frame_equal(genens.predict_table("m.genens", "t.csv"), result.predictions)
    for encoding in ("utf-8", "utf-16"):
        TABLE.to_csv("new.csv", index=False, encoding=encoding)
        pd.testing.assert_frame_equal(genens.predict_table(model, "new.csv"), result.predictions)
    assert model.fit(TABLE[["size"]], AT % 2).origin_ is None


def test_the_encoding_is_remembered_for_a_long_file(monkeypatch):
    TABLE.to_csv("t.csv", index=False, encoding="cp1251")
    result = genens.fit_table("t.csv", "y", encoding="cp1251", **BAYES)
    monkeypatch.setattr("genens.files.formats.WHOLE_BYTES", 100)
    monkeypatch.setattr("genens.workflow.predicting.PART_ROWS", 25)
    pd.testing.assert_frame_equal(genens.predict_table(result.model, "t.csv"), result.predictions)


@pytest.mark.parametrize(("decimal", "factor"), [(",", 1000), (".", 1)])
def test_the_decimal_mark_is_remembered(decimal, factor):
    table = TABLE[["y"]].assign(count=[f"{1 + one % 2}.{100 + one}" for one in AT])
    table.to_csv("t.csv", index=False, sep=";")
    result = genens.fit_table("t.csv", "y", decimal=decimal, **BAYES)
    pd.testing.assert_frame_equal(genens.predict_table(result.model, "t.csv"), result.predictions)
    assert result.model.encode(table).numeric[0, 0] == pytest.approx(1.1 * factor)


def test_a_column_of_points_survives_a_named_comma():
    Path("t.csv").write_text("a;b\n1.234;1.5\n2.500;2.25\n3.5;1.125\n")
    X = genens.datasets.read("t.csv", decimal=",").X.fillna(0)
    assert X.to_dict("list") == {"a": [1234, 2500, 0], "b": [1.5, 2.25, 1.125]}


def test_the_sheet_and_the_header_are_remembered():
    with pd.ExcelWriter("t.xlsx") as book:
        for name, rows in (("Other", TABLE[:5]), ("Mine", TABLE)):
            rows[["город", "y"]].to_excel(book, sheet_name=name, index=False, header=False)
    result = genens.fit_table("t.xlsx", 1, sheet="Mine", header=False, **BAYES)
    pd.testing.assert_frame_equal(genens.predict_table(result.model, "t.xlsx"), result.predictions)
    TABLE[:2][["город", "y"]].to_excel("new.xlsx", index=False, header=False)
    assert genens.predict_table(result.model, "new.xlsx")["label"].tolist() == ["no", "yes"]


def test_a_pipeline_gets_text_in_every_part_if_a_late_cell_is_no_number(monkeypatch):
    X = TABLE[["size"]].assign(doors=np.where(AT < 50, (AT % 2 + 2).astype(str), "more"))
    encoder = make_column_transformer((OneHotEncoder(), ["doors"]), remainder="passthrough")
    model = make_pipeline(encoder, genens.NaiveBayes()).fit(X, AT % 2)
    X.to_csv("new.csv", index=False)
    monkeypatch.setattr("genens.files.formats.WHOLE_BYTES", 100)
    monkeypatch.setattr("genens.workflow.predicting.PART_ROWS", 25)
    found = genens.predict_table(model, "new.csv")[["p_0", "p_1"]]
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-6)


def test_without_leaves_members_out(capsys):
    flags = "fit t.csv --target y --unlabeled-marker todo --out out --without generative"
    assert main(f"{flags} --preset fast".split()) == 0
    assert genens.load_model("out/model.genens").without == ["generative"]
    agents = json.loads(Path("out/summary.json").read_text("utf-8"))["agents"]
    assert agents
    assert "generative" not in {agent["kind"] for agent in agents}
    assert main(f"{flags} --recipe naive-bayes".split()) == 2
    assert "--without needs an AgreementEnsemble" in capsys.readouterr().err


def test_save_never_replaces_an_input():
    TABLE.to_csv("predictions.csv", index=False)
    result = genens.fit_table("predictions.csv", "y", **BAYES)
    with pytest.raises(genens.InputError, match="would overwrite an input"):
        result.save(".")
    assert not Path("model.genens").exists()


def test_an_ignored_column_of_a_frame_may_hold_lists():
    table = TABLE.assign(tags=[[one] for one in AT])
    result = genens.fit_table(table, "y", column_kinds={"tags": "ignore"}, **BAYES)
    pd.testing.assert_frame_equal(genens.predict_table(result.model, table), result.predictions)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE, {}, "Pass --target"),
        (TABLE, {"target": "why"}, "The frame has no column 'why'"),
        (TABLE, {"target": "y", "task": "guess"}, "task must be one of"),
        (TABLE, {"target": "y", "column_kinds": ["size"]}, "must be a dict"),
        (TABLE, {"target": "y", "seed": -1}, "random_state|seed"),
        (TABLE, {"target": "y", "encodng": "utf-8"}, "Did you mean 'encoding'"),
        (TABLE[:0], {"target": "y"}, "must have rows"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(genens.InputError, match=message):
        genens.fit_table(data, recipe="naive-bayes", **options)


def test_a_misspelt_option_gets_the_nearest_one():
    for typo, meant in {"recepie": "recipe", "seperator": "separator"}.items():
        with pytest.raises(genens.InputError, match=f"no option '{typo}'. Did you mean '{meant}'"):
            genens.fit_table("t.csv", "y", **{typo: "a"})

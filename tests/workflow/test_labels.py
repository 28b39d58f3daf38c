import json

import numpy as np
import pandas as pd
import pytest

import genens
from genens.cli import main
from genens.files.parsed import ParsedFile
from genens.files.table import FileOptions
from genens.workflow.labels import add_labels

pytestmark = pytest.mark.usefixtures("without_figures")
RECIPE = """
type = "AgreementEnsemble"
[[agents]]
type = "NaiveBayes"
max_iter = 2
"""


def run(*arguments):
    return main([str(argument) for argument in arguments])


def fit(folder, out, *options, data="data.csv", target="kind"):
    recipe = ["--recipe", folder / "small.toml"]
    return run("fit", folder / data, "--target", target, "--out", out, *recipe, *options)


def suggest(folder, out, *options):
    return run("suggest", folder / "model.genens", folder / "data.csv", "--out", out, *options)


def summary(out):
    return json.loads((out / "summary.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A fit on 80 rows of which the first 21 are labelled, and its 6 suggestions."""
    folder, rows = tmp_path_factory.mktemp("loop"), np.arange(80)
    table = {
        "size": np.random.default_rng(0).normal(size=80) + 2 * (rows % 2),
        "day": "2024-03-01",
        "memo": np.array(["=a", "b, c", "NA"])[rows % 3],
        "kind": np.where(rows < 21, np.array(["cat", "dog"])[rows % 2], "todo"),
    }
    pd.DataFrame(table).to_csv(folder / "data.csv", index=False)
    (folder / "small.toml").write_text(RECIPE)
    assert fit(folder, folder, "--unlabeled-marker", "todo") == 0
    assert suggest(folder, folder / "next.csv", "-n", 6) == 0
    return folder


@pytest.fixture
def sheet(folder):
    return pd.read_csv(folder / "next.csv", keep_default_na=False)


def refit(folder, out, *sheets, **layout):
    options = ["--unlabeled-marker", "todo"]
    for at, sheet in enumerate(sheets):
        sheet.to_csv(out / f"{at}.csv", index=False, **layout)
        options += ["--labels", out / f"{at}.csv"]
    return fit(folder, out, *options)


def test_suggest_writes_unlabelled_rows_and_overwrites_nothing(folder, sheet):
    assert list(sheet) == ["row", "kind", "size", "day", "memo"]
    assert sheet["kind"].tolist() == [""] * 6
    original = pd.read_csv(folder / "data.csv").iloc[sheet["row"] - 1]
    assert original["size"].tolist() == sheet["size"].tolist()
    assert set(original["kind"]) == {"todo"}
    before = (folder / "next.csv").read_bytes()
    assert suggest(folder, folder / "next.csv") == 2
    assert (folder / "next.csv").read_bytes() == before


def test_labels_survive_a_spreadsheet(folder, sheet, tmp_path, capsys):
    sheet = sheet.assign(kind=["Cat ", "DOG", "bird", "", "", "dog"], day="01/03/2024", why="")
    layout = {"sep": ";", "decimal": ",", "float_format": "%.3f"}
    assert refit(folder, tmp_path, sheet.iloc[::-1, ::-1], **layout) == 0
    found = summary(tmp_path)
    assert (found["labeled"], found["selected"], found["estimate"]["n_rows"]) == (25, 4, 21)
    assert {c["name"]: c["labels"] for c in found["classes"]} == {"bird": 1, "cat": 12, "dog": 12}
    assert "'bird' is a new class" in found["reader_notes"][-1]
    assert "4 from labels files" in capsys.readouterr().out
    assert "genens suggest" in (tmp_path / "report.html").read_text()

    assert suggest(folder, tmp_path / "rest.csv", "-n", 99, "--labels", tmp_path / "0.csv") == 0
    expected = set(range(22, 81)) - set(sheet["row"][sheet["kind"] != ""])
    assert set(pd.read_csv(tmp_path / "rest.csv")["row"]) == expected


def remark_below(sheet):
    return pd.concat([sheet, pd.DataFrame({"memo": ["checked on Monday"]})])


SAVED_AS = {
    "utf-16": lambda sheet, path: sheet.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "capitals": lambda sheet, path: sheet.rename(columns=str.upper).to_csv(path, index=False),
    "title": lambda sheet, path: path.write_text("To label\n\n" + sheet.to_csv(index=False)),
    "decimals": lambda sheet, path: sheet.astype({"row": float}).to_csv(
        path, index=False, sep=";", decimal=",", float_format="%.3f"
    ),
    "remark": lambda sheet, path: remark_below(sheet).to_csv(path, index=False),
    "workbook": lambda sheet, path: sheet.assign(day=pd.to_datetime(sheet["day"])).to_excel(
        path, index=False, engine="openpyxl"
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_labels_file_in_another_form_labels_the_same_rows(folder, sheet, tmp_path, form):
    if form == "workbook":
        pytest.importorskip("openpyxl")
    path = tmp_path / ("labels.xlsx" if form == "workbook" else "labels.csv")
    sheet = sheet.assign(kind=["cat", "dog", "dog", "", "cat", "cat"]).drop(index=4)
    SAVED_AS[form](sheet.sort_values("size"), path)
    file = ParsedFile.parse(folder / "data.csv", FileOptions())
    y, selected, _ = add_labels(file.classes([3], "todo"), [path], file, "todo")
    expected = {
        row - 1: kind for row, kind in zip(sheet["row"], sheet["kind"], strict=True) if kind
    }
    assert y[selected].to_dict() == expected


def test_a_row_number_with_three_decimals_is_no_thousand(tmp_path):
    (tmp_path / "data.csv").write_text("size,kind\n" + "0.5,\n" * 1500)
    (tmp_path / "labels.csv").write_text("row,kind\n1.000,cat\n25.000,dog\n")
    file = ParsedFile.parse(tmp_path / "data.csv", FileOptions())
    y, *_ = add_labels(file.classes([1], None), [tmp_path / "labels.csv"], file, None)
    assert y.dropna().to_dict() == {0: "cat", 24: "dog"}


def test_files_that_do_not_fit_the_table_are_refused(folder, sheet, tmp_path, capsys):
    cats, first = sheet.assign(kind="cat"), sheet["row"][0]
    cases = [
        ([cats.assign(size=cats["size"] + 0.1)], f"row {first} holds"),
        ([cats.assign(row=81)], "'81' is no row"),
        ([cats.drop(columns="row")], "column called 'row'"),
        ([cats, sheet.assign(kind="dog")], f"row {first} is labelled 'dog' here, but 'cat'"),
        ([pd.DataFrame({"row": [2], "kind": ["cat"]})], f"'dog' in {folder / 'data.csv'}"),
    ]
    for sheets, message in cases:
        assert refit(folder, tmp_path, *sheets) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "model.genens").exists()


def test_a_table_may_have_only_selected_labels(folder, tmp_path):
    pd.read_csv(folder / "data.csv").assign(kind="").to_csv(tmp_path / "bare.csv", index=False)
    labels = pd.DataFrame({"row": range(1, 14), "kind": np.arange(13) % 2})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    assert (
        fit(folder, tmp_path, "--labels", tmp_path / "labels.csv", data=tmp_path / "bare.csv") == 0
    )
    assert summary(tmp_path)["estimate"] is None
    assert [entry["name"] for entry in summary(tmp_path)["classes"]] == [0, 1]


def test_the_prior_and_the_decision_reach_the_results(folder, tmp_path):
    options = ["--class-prior", "cat=90%, dog=0.1", "--decision", "balanced"]
    assert fit(folder, tmp_path, "--unlabeled-marker", "todo", *options) == 0
    assert summary(tmp_path)["class_prior"] == pytest.approx({"cat": 0.9, "dog": 0.1})
    assert summary(tmp_path)["estimate"]["baseline"] == pytest.approx(0.9)
    written = pd.read_csv(tmp_path / "predictions.csv")
    assert (written["prediction"] == "dog").equals(written["p_dog"] > written["p_dog"].mean())
    assert "90% for &#39;cat&#39;" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("options", [("--class-prior", "cat"), ("--preset", "fast")])
def test_options_that_cannot_apply_are_refused(folder, tmp_path, capsys, options):
    assert fit(folder, tmp_path, *options) == 2
    assert options[0] in capsys.readouterr().err


def test_the_loop_on_a_sparse_file_with_several_labels(folder, tmp_path):
    counts = np.random.default_rng(0).integers(1, 9, size=(40, 2))
    lines = ["@relation r", *(f"@attribute {name} numeric" for name in "uvwab"), "@data"]
    for row, (u, v) in enumerate(counts):
        a, b = (int(u > 4), int(v > 4)) if row < 20 else "??"
        lines.append(f"{{0 {u}, 1 {v}, 3 {a}, 4 {b}}}")
    data, labels = tmp_path / "data.arff", tmp_path / "next.csv"
    data.write_text("\n".join(lines))
    assert fit(folder, tmp_path, data=data, target="a,b") == 0
    assert run("suggest", tmp_path / "model.genens", data, "--out", labels, "-n", 3) == 0
    sheet = pd.read_csv(labels)
    assert list(sheet) == ["row", "a", "b", "u", "v"]
    np.testing.assert_array_equal(sheet[["u", "v"]], counts[sheet["row"] - 1])
    sheet.assign(a=["yes", "1", ""], b=["0", "", ""]).to_csv(labels, index=False)
    assert fit(folder, tmp_path, "--labels", labels, data=data, target="a,b") == 0
    assert (summary(tmp_path)["labeled"], summary(tmp_path)["selected"]) == (22, 2)
    assert genens.load_model(tmp_path / "model.genens").transduction_[sheet["row"][0] - 1, 0] == 1


def test_a_class_with_one_label_is_explained_and_tests_no_probability(folder, tmp_path):
    table = pd.read_csv(folder / "data.csv").replace("todo", None)
    table.loc[0, "kind"] = "owl"
    table.to_csv(tmp_path / "owl.csv", index=False)
    assert fit(folder, tmp_path, data=tmp_path / "owl.csv") == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "as a mistake. Label more of &#39;owl&#39;" in page
    assert summary(tmp_path)["estimate"]["n_rows"] == 21
    assert "of the 20 tested rows" in page

"""Columns as people write them: the same from files and frames, in fit and in predict."""

import json

import numpy as np
import pandas as pd
import pytest

from genens import NaiveBayes, fit_table, save_model
from genens.cli import main
from genens.data.notation import Notation
from genens.datasets import read
from genens.datasets.reader import read_alike
from genens.errors import InputError
from genens.files.parsed import ParsedFile
from genens.files.table import FileOptions
from tests.data.one_column import cells_of, column_of

NAN = np.nan
NUMBERS = [
    (["3.5", "Unrated", "4", "41o00", "2.25"], [3.5, NAN, 4, NAN, 2.25]),
    ([*(f"<{at}" for at in range(7)), *["1.5"] * 8], [NAN] * 7 + [1.5] * 8),
    ([" $ 3,599.66 ", " $ (2,445.10)", " $ -   ", "($5.00)"], [3599.66, -2445.1, 0, -5]),
    (["USD 1.50", "-USD 2", "3 USD"], [1.5, -2, 3]),
    (["1.234,5 €", "2,5 €", "7 €"], [1234.5, 2.5, 7]),
    (["1498 CC", "998 cc", "72CC", "null CC"], [1498, 998, 72, NAN]),
    (["1 year", "2 years", "30 years"], [1, 2, 30]),
    (["21.5 °C", "-3 °C", "0 °C"], [21.5, -3, 0]),
    ([*(f"{at} kg" for at in range(20)), "9 lb"], [*range(20), NAN]),
    (["12%", "0", "7.5%"], [0.12, 0, 0.075]),
    (["$56.7M", "$1.2k", "($3bn)", "$950"], [56.7e6, 1200, -3e9, 950]),
    (["1.2k", "3bn", "17", "2.5 million"], [1200, 3e9, 17, 2.5e6]),
    (["1,5 Mio. €", "2 Mrd. €", "7 €"], [1.5e6, 2e9, 7]),
    (["£1.5m", "£2m", "£30m"], [1.5e6, 2e6, 3e7]),
    (["1.5m", "2m", "30m"], [1.5, 2, 30]),
    (["290 K", "300 K", "310 K"], [290, 300, 310]),
]


@pytest.mark.parametrize(("cells", "expected"), NUMBERS)
def test_files_and_frames_give_the_same_numbers(write_table, cells, expected):
    path = write_table(["v", "y"], [[cell, "ab"[at % 2]] for at, cell in enumerate(cells)])
    for series in (read(path, "y").X["v"], pd.Series(cells)):
        column = column_of(series)
        assert column.kind == "numeric"
        np.testing.assert_allclose(column.numbers(cells_of(series)), expected)


def test_a_word_is_noted_with_its_line_and_kept_on_request(write):
    path = write("Title\nv,w\n1.5,a\n2,b\nN.V.,c\n3,d\n")
    assert "line 5, column 'v': 'N.V.' is no number" in read(path).notes[-1]
    assert read(path, column_kinds={"v": "categorical"}).X["v"][2] == "N.V."


def test_a_column_declared_numeric_loses_any_number_of_words(write):
    cells = ["low", "low", "2 kg", "low"]
    path = write("v,w\n" + "".join(f"{cell.removesuffix(' kg')},1\n" for cell in cells))
    np.testing.assert_equal(
        read(path, column_kinds={"v": "numeric"}).X["v"].values, [NAN, NAN, 2, NAN]
    )
    series = pd.Series(["low", "low", "2.5"])
    np.testing.assert_equal(column_of(series, "numeric").numbers(cells_of(series)), [NAN, NAN, 2.5])


def test_new_words_warn_and_a_column_of_them_is_refused():
    column = column_of(pd.Series(["1 kg", "2 kg", "3.5 kg"]))
    with pytest.warns(UserWarning, match=r"row 1 .*'tall' is no number in kg"):
        np.testing.assert_equal(column.numbers(cells_of(["4", "tall"])), [4, NAN])
    with pytest.raises(InputError, match="no number in kg, nor is any other cell"):
        column.numbers(cells_of([f"{at} lb" for at in range(9)]))


def test_percentages_with_and_without_the_sign_are_refused(write):
    with pytest.raises(InputError, match=r"line 3.*'71' has no percent sign, but '57%'"):
        read(write("v,w\n57%,1\n71,2\n"))
    with pytest.raises(InputError, match="'71' has no percent sign"):
        NaiveBayes().fit(pd.DataFrame({"v": ["57%", 71]}), [0, 1])


@pytest.mark.parametrize(
    ("others", "is_category"),
    [(["EU", "APAC"] * 5 + ["eu"], True), (["YES", "NO"], False), (["red"], False)],
)
def test_na_among_codes_is_one_of_them(write, others, is_category):
    data = read(write("v,w\n" + "".join(f"{cell},1\n" for cell in ["NA", *others])))
    assert data.X["v"].notna()[0] == is_category
    assert "'NA'" in data.notes[0]


def test_letter_case_makes_no_category_unless_declared():
    cells = pd.Series(["Yes", "yes", "YES", "yes", "No", "NO", "No"])
    column = column_of(cells)
    assert column.categories == ("No", "yes")
    assert column.codes(cells_of(cells)).tolist() == [2, 2, 2, 2, 1, 1, 1]
    assert len(column_of(cells, "categorical").categories) == 5


def test_multipliers_hold_for_later_rows_and_for_a_target(write):
    column = column_of(["1.2k", "3k", "45k"])
    assert column.numbers(cells_of(["2M", "500", "7k"])).tolist() == [2e6, 500, 7000]
    # Earlier models took the k for a unit.
    assert Notation(True, ".", "k").floats(cells_of(["7k"])).tolist() == [7]
    prices = [f"${200 + 7 * at}k" for at in range(30)] + ["$1.5M"]
    y = read(write("x,y\n" + "".join(f"1,{price}\n" for price in prices)), "y").y
    assert y.tolist() == [*range(200_000, 410_000, 7000), 1.5e6]


def test_classes_keep_their_leading_zeros(write):
    assert read(write("x,y\n1,007\n2,12\n3,130\n"), "y").y.tolist() == ["007", "12", "130"]


@pytest.mark.parametrize("dtype", ["S", object])
def test_bytes_mark_unlabelled_rows_as_their_strings_do(dtype):
    words, X = ["a", "b", "-1", "?", "", "a", "b"], np.arange(7.0)[:, None]
    assert NaiveBayes().fit(X, words).classes_.tolist() == ["a", "b"]
    model = NaiveBayes().fit(X, y := np.array([word.encode() for word in words], dtype))
    assert model.classes_.tolist() == [b"a", b"b"]
    assert model.score(X, y) == np.mean((model.predict(X) == y)[[0, 1, 5, 6]])


def test_a_fault_that_the_fit_finds_is_named_by_its_line(write):
    rows = "".join(f"{at % 3},{13 + at}/01/2020,{'ab'[at % 2]}\n" for at in range(12))
    options = {"recipe": "naive-bayes", "column_kinds": {"d": "date"}}
    with pytest.raises(InputError, match=r"infinite value in row 3 \(line 6\)"):
        fit_table(write("Title\n\nv,d,y\n" + rows.replace("2,15", "inf,15")), "y", **options)
    model = fit_table(write("v,d,y\n" + rows.replace("15/01", "15/13")), "y", **options).model
    assert "row 3 (line 4)" in model.columns_["note"]["d"]


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_blanks_and_errors_in_y_are_unlabelled(container):
    y = container(["a", "b", "", " ", "#N/A", "a", "b"])
    assert NaiveBayes().fit(np.arange(7.0)[:, None], y).classes_.tolist() == ["a", "b"]


def test_wekas_weights_and_mixed_separators(write):
    header = "@relation r\n@attribute x real {0.5}\n@attribute z real\n@attribute c {a,b} {2.0}\n"
    data = read(write(header + "@data\n1\t2,a\n3,4\tb {2}\n{0 5\t1 6,2 b}\n", "t.arff"))
    assert data.X.toarray().tolist() == [[1, 2], [3, 4], [5, 6]]
    assert data.y.tolist() == ["a", "b", "b"]


def customers(n=60):
    at = np.arange(n)
    return pd.DataFrame(
        {
            "id": [f"{7 * one:06}" for one in at],
            "customer_no": pd.array([None, *(5000 + 3 * at[1:])]),
            "region": np.array(["NA", "EU", "APAC"])[at % 3],
            "income": 20_000 + 30_000 * (at % 2) + 97 * at,
            "mass": [f"{40 + one} kg" for one in at],
            "y": np.array(["hid", "hId"])[at % 2],
        }
    )


def run(*words):
    assert main([str(word) for word in words]) == 0


def text_of(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("customers")
    customers().to_csv(folder / "t.csv", index=False)
    options = ["--target", "y", "--recipe", "naive-bayes", "--keep-case"]
    run("fit", folder / "t.csv", *options, "--out", folder)
    return folder


def predicted(folder, path):
    run("predict", folder / "model.genens", path, "--out", path.with_name("p.csv"))
    return text_of(path.with_name("p.csv"))


def test_fit_copies_identifiers_and_keeps_classes_apart(fitted):
    found, names = text_of(fitted / "predictions.csv"), ["id", "customer_no"]
    pd.testing.assert_frame_equal(found[names], text_of(fitted / "t.csv")[names])
    assert found["prediction"].tolist() == customers()["y"].tolist()
    kinds = [one["kind"] for one in json.loads((fitted / "summary.json").read_text())["columns"]]
    assert kinds == ["identifier", "identifier", "categorical", "numeric", "numeric"]


def test_one_row_is_read_as_the_training_file_was(fitted, write):
    path = write('ID,Customer_No,Region,Income,Mass,Y\n000021,5009,NA,"50,291",43 kg,hId\n')
    expected = text_of(fitted / "predictions.csv").drop(columns="row").loc[3]
    assert predicted(fitted, path).drop(columns="row").loc[0].to_dict() == expected.to_dict()


def test_a_word_in_predict_is_a_missing_cell(fitted, write, capsys):
    header = "id,customer_no,region,income,mass\n"
    found = predicted(fitted, write(header + "1,n.a.,EU,secret,43 lb\n1,n.a.,EU,,\n"))
    assert found["p_hid"][0] == found["p_hid"][1]
    assert "line 2, column 'income': 'secret'" in " ".join(capsys.readouterr().err.split())


def test_a_file_that_shows_another_decimal_mark_is_believed(write):
    known = dict.fromkeys("ab", Notation(True, "."))
    file = ParsedFile.parse(write("a;b\n56.436;0,5\n"), FileOptions())
    assert file.read(file.cells([0, 1]), known, {}).values.tolist() == [[56436, 0.5]]


def test_a_studys_test_file_is_read_like_its_training_file(write):
    train = write("r,m,y\nNA,1 kg,hid\nEU,2 kg,hId\nEU,3 kg,hid\n", "train.csv")
    test = write("r,m,y\nNA,4 kg,hid\nNA,5 lb,hId\n", "test.csv")
    data = read_alike([train, test], None, "y", keep_case=True)[1]
    assert data.X.fillna(0).to_dict("list") == {"r": ["NA", "NA"], "m": [4, 0]}
    assert data.y.tolist() == ["hid", "hId"]


def test_a_model_from_python_keeps_its_na_and_its_unit(tmp_path, write):
    table = customers()[["region", "mass"]]
    model = NaiveBayes().fit(table, np.where(table["region"] == "NA", "a", "b"))
    save_model(model, tmp_path / "model.genens")
    found = predicted(tmp_path, write("region,mass\nNA,40 kg\n"))
    assert float(found["p_a"][0]) == pytest.approx(model.predict_proba(table)[0, 0], abs=1e-4)


def test_empty_rows_count_in_predictions_and_in_labels_files(fitted, tmp_path, capsys):
    table = customers().assign(y=lambda frame: frame["y"].mask(frame.index >= 20))
    lines = table.to_csv(index=False).splitlines()
    path, labels = tmp_path / "t.csv", tmp_path / "labels.csv"
    path.write_text("\n".join([*lines[:4], ",,,,,", *lines[4:], ",,,,,"]))
    found, given = predicted(fitted, path), text_of(path)
    assert "1 in all, the first on line 5" in " ".join(capsys.readouterr().err.split())
    assert given["id"][found["row"].astype(int) - 1].tolist() == table["id"].tolist()

    run("suggest", fitted / "model.genens", path, "--out", labels)
    asked = text_of(labels).assign(y="HID")
    assert given["id"][asked["row"].astype(int) - 1].tolist() == asked["id"].tolist()
    options = ["--target", "y", "--recipe", "naive-bayes", "--keep-case", "--labels", labels]
    # The first release did not count the empty row.
    for shift in (0, 1):
        asked.assign(row=asked["row"].astype(int) - shift).to_csv(labels, index=False)
        run("fit", path, *options, "--out", tmp_path)
        found = text_of(tmp_path / "predictions.csv")
        assert set(found["id"][found["label"] == "HID"]) >= set(asked["id"])
        assert (found["source"] == "given").sum() == 20 + len(asked)


def test_a_category_with_a_unit_is_found_by_its_number(write):
    column = column_of(["6 kg", "7 kg", "8 kg"], "categorical")
    numbers = read(write("a,b\n6 kg,x\n7 kg,y\n8 kg,z\n")).X["a"]
    assert column.codes(cells_of(numbers)).tolist() == [1, 2, 3]

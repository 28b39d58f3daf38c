import numpy as np
import pandas as pd
import pytest

from genens.datasets import read
from genens.errors import InputError

NAN = np.nan


def table(cells, other="1", separator=";"):
    return f"x{separator}z\n" + "".join(f"{cell}{separator}{other}\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " -2 ", "+3"], [1, -2, 3]),
        (["1", "", "?", "NA", "NaN", "null", "n/a"], [1] + [NAN] * 6),
        (["", ""], [NAN, NAN]),
        (["1e3", ".5", "inf"], [1000, 0.5, np.inf]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "5.5", "1,000,000"], [1234, 5.5, 1e6]),
        (["1.234", "1.234,5", "1\u00a0000,5"], [1234, 1234.5, 1000.5]),
        (["$5", "(2.5)", "−1", "-"], [5, -2.5, -1, NAN]),
        (["1.5-", "１２．５"], [-1.5, 12.5]),
        (["12%", "0,5 %"], [0.12, 0.005]),
        (["1,5", "oops", "2", "NA"], [1.5, NAN, 2, NAN]),
        (["2", "3", "4", "more", "more"], ["2", "3", "4", "more", "more"]),
        ([" a ", "", "None", "-"], ["a", NAN, "None", "-"]),
        (["007", "120", ""], ["007", "120", NAN]),
        (["9007199254740993", "1"], ["9007199254740993", "1"]),
        (["1_000", "2_000"], ["1_000", "2_000"]),
        (["2024-01-02", "01.02.2024"], ["2024-01-02", "01.02.2024"]),
        (["$5", "€5"], ["$5", "€5"]),
    ],
)
def test_cell_types(write, cells, expected):
    column = read(write(table(cells))).X["x"]
    pd.testing.assert_series_equal(column, pd.Series(expected, name="x"), check_exact=True)


@pytest.mark.parametrize(("cell", "mark", "other"), [("1,234", ",", "."), ("1.234", ".", ",")])
def test_a_doubtful_number_needs_evidence_or_the_option(write, cell, mark, other):
    path = write(table(["7", cell]))
    with pytest.raises(InputError, match=r"line 3, column 'x'.*--decimal"):
        read(path)
    assert read(path, decimal=mark).X["x"][1] == 1.234
    assert read(path, decimal=other).X["x"][1] == 1234
    assert read(write(table([cell], f"0{mark}5"))).X["x"][0] == 1.234
    assert read(write(table([cell], f"0{other}5"))).X["x"][0] == 1234


def test_a_point_is_decimal_between_commas(write):
    assert read(write(table(["1.234"], separator=","))).X["x"][0] == 1.234


@pytest.mark.parametrize(
    "text", ["x\tz\n7\t1\n{}\t1", "x|z\n7|1\n{}|1", "x z\n7 1\n{} 1", "x\n7\n{}"]
)
def test_other_separators_leave_a_comma_in_doubt(write, text):
    path = write(text.format("1,234"))
    with pytest.raises(InputError, match=r"line 3, column 'x'.*--decimal"):
        read(path)
    assert read(path, decimal=".").X["x"][1] == 1234
    assert read(path, decimal=",").X["x"][1] == 1.234
    assert read(write(text.format("1.234"))).X["x"][1] == 1.234


@pytest.mark.parametrize(
    "text", ['x,z\n7,1\n"84,672",1', 'x\n7\n"84,672"', "x\tz\n7\t.5\n84,672\t1"]
)
def test_quotes_or_a_point_elsewhere_make_a_comma_thousands(write, text):
    data = read(write(text))
    assert data.X["x"].tolist() == [7, 84672]
    assert [note.code for note in data.notes] == ["thousands"]


def test_cells_that_end_in_a_comma_stay_text(write):
    assert read(write(table(["1,", "2,", "3"]))).X["x"].tolist() == ["1,", "2,", "3"]


def test_late_rows_count(write):
    assert read(write(table(["1"] * 2500 + ["2,5"]))).X["x"].sum() == 2502.5

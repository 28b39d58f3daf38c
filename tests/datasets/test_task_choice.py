"""Which targets are numbers, and how their cells are read."""

import numpy as np
import pandas as pd
import pytest

from genens import InputError
from genens.datasets import load, read

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 3))
SIGNAL = X[:, 0] + 0.3 * RNG.normal(size=1200)
PRICES = np.round(500 + 120 * SIGNAL).astype(int)
NAN = np.nan


def saved(folder, cells, features=X, name="t.csv"):
    """Write a table whose first rows have these targets, and whose last has none."""
    table = pd.DataFrame(features[: len(cells) + 1]).add_prefix("x")
    table["y"] = pd.Series(cells, dtype=object)
    table.to_csv(folder / name, index=False)
    return folder / name


def is_number(path):
    return read(path, "y").y.dtype == float


@pytest.mark.parametrize(
    "cells",
    [
        [1, 2, 2.5, 2],
        PRICES[:100],
        PRICES[:25],
        # Most values come more than once here, so only the features can tell.
        PRICES[:1000],
        np.round(50 + 12 * SIGNAL[:150]).astype(int),
        [f"${price / 7:.2f}" for price in PRICES[:12]],
        [f"{price} kg" for price in PRICES[:100]],
        [*PRICES[:100], "unknown"],
        [*PRICES[:30], *[0] * 170],
        [*(f"${price / 7:.2f}" for price in PRICES[:12]), *["$0.00"] * 170],
        [*PRICES[:100], *["TBD"] * 400],
        [1.5, 2.5, 4, *"-----"],
    ],
    ids=[
        "fraction",
        "prices",
        "few",
        "many",
        "ages",
        "dollars",
        "unit",
        "stray",
        "zeros",
        "claims",
        "filler",
        "dashes",
    ],
)
def test_numbers(tmp_path, cells):
    assert is_number(path := saved(tmp_path, cells))
    assert "The target was read as a number, since" in read(path, "y").notes[0]


@pytest.mark.parametrize(
    "cells",
    [
        np.clip(np.round(3 + SIGNAL), 1, 5).astype(int)[:100],
        range(10),
        [10115, 20095, 80331, 50667, 60311, 70173, 40213, 44135, 45127, 28195, 30159],
        ["$4.99", "$9.99", "$19.99"] * 5,
        ["10%", "20%", "50%"] * 5,
        [1.5, 2.5, "other"] * 5,
        [f"{code:04}" for code in PRICES[:100]],
        [f"c{code}" for code in PRICES[:100]],
        [*range(30), *range(12), *[29] * 70],
        [*range(100, 9000, 300), *[4321] * 70],
    ],
    ids=["ratings", "one-shot", "zip", "tiers", "shares", "word", "padded", "names", "29", "4321"],
)
def test_classes(tmp_path, cells):
    assert not is_number(saved(tmp_path, list(cells)))


@pytest.mark.parametrize("noise", [0.3, 1.5])
@pytest.mark.parametrize(
    ("n_classes", "n_labels", "step"), [(26, 40, 1), (100, 70, 1), (60, 300, 1), (50, 200, 137)]
)
def test_many_integer_codes_are_classes(tmp_path, n_classes, n_labels, step, noise):
    rng = np.random.default_rng(1)
    classes = rng.integers(0, n_classes, n_labels + 1)
    features = rng.normal(rng.normal(size=(n_classes, 8))[classes], noise)
    assert not is_number(saved(tmp_path, step * classes[:-1], features))


def test_ordered_codes_that_can_be_told_apart_are_classes(tmp_path):
    assert not is_number(saved(tmp_path, np.round(8 * X[:1000, 0]).astype(int)))


def test_the_task_overrules_the_cells(tmp_path):
    path = saved(tmp_path, [1, "2.50", 2.5])
    assert read(path, "y", task="classification").y.dropna().tolist() == ["1", "2.50", "2.50"]
    np.testing.assert_equal(
        read(saved(tmp_path, [1, 2]), "y", task="regression").y.values, [1, 2, NAN]
    )
    with pytest.raises(InputError, match="task must be one of"):
        read(path, "y", task="number")


@pytest.mark.parametrize(
    ("cells", "options", "expected", "note"),
    [
        ([0, -1, 2.5], {}, [0, -1, 2.5], ""),
        (["$1,200.50", "($3.25)", "NA", "?"], {}, [1200.5, -3.25, NAN, NAN], ""),
        (["1,5", "2,25", "1.000,5"], {}, [1.5, 2.25, 1000.5], "decimal mark"),
        (["$5.50", "$0.00", "$7"], {"unlabeled_marker": 0}, [5.5, NAN, 7], ""),
        ([1.5, 2, 3, -999], {}, [1.5, 2, 3, -999], "--unlabeled-marker -999"),
        (["12%", "7.5%"], {}, [0.12, 0.075], "fractions"),
        ([1.5, "41o00", 3, "#DIV/0!"], {}, [1.5, NAN, 3, NAN], "line 3, column 'y': '41o00'"),
        (
            ["5 kg", "6 kg", "7 kg", *[-9] * 4],
            {"unlabeled_marker": -9},
            [5, 6, 7, *[NAN] * 4],
            "kg",
        ),
    ],
)
def test_numbers_as_people_write_them(tmp_path, cells, options, expected, note):
    data = read(saved(tmp_path, cells), "y", task="regression", **options)
    np.testing.assert_allclose(data.y, [*expected, NAN])
    assert note in " ".join(data.notes) if note else not data.notes


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5.50", "€6.25", "$7", "€8"], "mixes currencies"),
        (["57%", "12%", 71], "no percent sign"),
        ([1.5, "inf"], "line 3, column 'y': the number is infinite"),
        (list("abcdefg"), "is no number, nor is any other cell"),
    ],
)
def test_faulty_numbers(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, cells), "y", task="regression")


@pytest.mark.parametrize("code", [-1, -999])
def test_a_negative_code_in_most_rows_may_be_a_marker(tmp_path, code):
    path = saved(tmp_path, [1.5, 2.5, 4, *[code] * 4], X[:7])
    with pytest.raises(InputError, match=f"line 5.*--unlabeled-marker {code} "):
        read(path, "y")
    assert read(path, "y", unlabeled_marker=code).y.count() == 3
    assert read(path, "y", unlabeled_marker=None).y.count() == 7


def test_other_formats(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3], "y": [1.234, NAN, -9]})
    table.to_parquet(tmp_path / "t.parquet")
    table.to_excel(tmp_path / "t.xlsx", index=False)
    heading = "@relation r\n@attribute x numeric\n@attribute y {}\n@data\n1,1.234\n2,?\n3,-9\n"
    (tmp_path / "t.arff").write_text(heading.format("numeric"))
    for name in ("t.parquet", "t.xlsx", "t.arff"):
        np.testing.assert_equal(read(tmp_path / name, "y").y.values, [1.234, NAN, -9])
        marked = read(tmp_path / name, "y", unlabeled_marker=-9)
        np.testing.assert_equal(marked.y.values, [1.234, NAN, NAN])
    (tmp_path / "t.arff").write_text(heading.format("{1.234,-9}"))
    assert read(tmp_path / "t.arff").y.dropna().tolist() == ["1.234", "-9"]


def test_a_set_of_numbers_by_name(tmp_path, monkeypatch):
    (tmp_path / "regression").mkdir()
    pd.DataFrame({"x": [1, 2], "target": [3, 0]}).to_csv(
        tmp_path / "regression/r.csv.xz", index=False
    )
    monkeypatch.setenv("GENENS_DATA", str(tmp_path))
    assert load("r").y.equals(pd.Series([3.0, 0.0]))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (np.random.default_rng(0).poisson(4, 300).clip(max=12), True),
        ([500, 1000, 2500] * 30, True),
        ([100, 200, 300] * 30, False),
        ([*range(13)] * 10, False),
    ],
    ids=["counts", "amounts", "even codes", "even classes"],
)
def test_counts_and_round_amounts_are_numbers(tmp_path, cells, expected):
    assert is_number(saved(tmp_path, list(cells))) == expected

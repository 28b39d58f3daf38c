import numpy as np
import pandas as pd
import pytest
import torch

from genens import Rule
from genens.data.columns import MAX_CATEGORIES
from genens.data.notation import RawCells
from genens.data.schema import Schema
from genens.data.views import Filled
from tests.data.one_column import cells_of, column_of


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("doors", ["2", "3", "4", "5more"] * 8, "categorical"),
        ("age", ["01", "2.5", "?", None] * 8, "numeric"),
        ("guarantor", ["none"] * 32, "categorical"),
        ("member", [True, False] * 16, "categorical"),
        ("grade", pd.Categorical([1, 2] * 16), "categorical"),
        ("paid", np.arange(32) * 3, "numeric"),
        ("Unnamed: 0", np.arange(32), "identifier"),
        ("PassengerId", np.arange(32) * 3, "identifier"),
        ("shop_id", [1, 2] * 16, "numeric"),
        ("when", pd.date_range("2020", periods=32), "date"),
        ("when", ["3 Jan 2020", "04/02/2021"] * 16, "date"),
        ("zip", ["06405", "45672"] * 16, "categorical"),
        ("zip", [f"{at * 311:05}" for at in range(1, 33)], "categorical"),
        ("defaults", ["00", "00", "01", "12"] * 8, "numeric"),
        ("age", ["07", *map(str, range(80, 140))], "numeric"),
        ("account", [f"{at * 37:08}" for at in range(32)], "identifier"),
        ("customer_no", [np.nan, *range(1000, 1200, 5)], "identifier"),
        ("atomic_number", np.arange(32) * 3, "numeric"),
        ("tweet", 2**62 + np.arange(32), "identifier"),
        ("tweet", [str(2**62 + at) for at in range(32)], "identifier"),
        ("invoice", [f"INV 2024 {at:04}" for at in range(32)], "identifier"),
        ("seat", ["12A", "13A", "14A", "15A"] * 8, "categorical"),
        ("mass", ["6 kg", "7 kg", "8 kg", "9 lb"] * 8, "categorical"),
        ("views", ["6k", "7k", "8k", "500"] * 8, "numeric"),
        ("house", ["6B", "7B", "8B", "500"] * 8, "categorical"),
        ("agent", ["007", *map(str, range(5, 40))] * 3, "categorical"),
        ("ticket", [f"PRO-{2000 + at}" for at in range(32)], "identifier"),
        ("mass", [f"{at}{unit}" for at in range(16) for unit in ("kg", "lb")], "text"),
        ("town", [f"Bad {a}{b}hausen" for a in "ABCDEF" for b in "aeiou"] + ["Ulm"] * 20, "text"),
        ("review", [f"送餐太慢了，等了{at}分钟" for at in range(32)], "text"),
        ("product", [f"Galaxy S{at} 128GB" for at in range(32)], "text"),
        ("key", [f"the answer is number {at}" for at in range(32)], "text"),
        ("nothing", [None] * 32, "empty"),
    ],
)
def test_kind(name, cells, kind):
    assert column_of(cells, name=name).kind == kind


def test_a_category_is_found_in_another_spelling():
    column = column_of(pd.Series(["07", "a", "A", "Big"] * 2, dtype="category"))
    assert column.categories == ("07", "A", "Big", "a")
    assert column.codes(cells_of([7.0, "a", " big", "new", None])).tolist() == [1, 4, 3, 0, 0]


def test_only_the_commonest_categories_are_kept():
    cells = pd.Series([f"town {at}" for at in [*range(150), *range(150), *range(50, 150)]])
    column = column_of(cells)
    assert set(column.categories) == {f"town {at}" for at in range(150 - MAX_CATEGORIES, 150)}


def test_the_filled_view_by_hand():
    X = pd.DataFrame({"c": ["a", "b", None, "a"], "k": 1.0, "n": [1.0, np.nan, 3.0, np.nan]})
    table = Schema.fit(X).encode(X, torch.device("cpu"))
    expected = [[-1, 1 / 3, -1 / 3], [0, -2 / 3, 2 / 3], [1, 0, 0], [0, 1 / 3, -1 / 3]]
    np.testing.assert_allclose(table.view(table.shared(Filled.fit, True)), expected)


def test_a_category_is_found_however_it_is_typed():
    cells = ["New York", "Oslo"] * 3 + ["New\xa0York", "Oslo.", "Ｏｓｌｏ", "."]
    column = column_of(cells)
    assert column.categories == (".", "New York", "Oslo")
    assert column.codes(cells_of([*cells[-4:], "ＮＥＷ ＹＯＲＫ."])).tolist() == [2, 3, 3, 1, 2]
    assert len(column_of(cells, "categorical").categories) == 6


@pytest.mark.parametrize(("start", "is_noted"), [(45_400, True), (45_400.5, False), (400, False)])
def test_numbers_that_may_be_a_spreadsheets_dates_are_noted(start, is_noted):
    column = column_of([start + 3 * at for at in range(30)])
    assert (column.kind, "spreadsheet's dates" in column.note) == ("numeric", is_noted)


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["$3.50", "$35.00", "$1,200.00"], ["$3.50", "3.5", 3.5, "$3.5"]),
        (["3,50 €", "35,00 €", "1.200,00 €"], ["3,50 €", "3,5", 3.5]),
        (["12%", "1.2%", "50%"], ["12%", 0.12]),
        (["1.2k", "12k", "3M"], ["1.2k", 1200]),
        (["2 kg", "20 kg", "7 kg"], ["2 kg", 2]),
        ([2.0, 20.0, 7.0], ["2 kg", "$2", "2"]),
        ([1, 0, 0], [True, "true", 1]),
    ],
)
def test_a_rule_equals_a_number_however_it_is_written(cells, wanted):
    column = Schema.fit(X := pd.DataFrame({"c": cells})).columns[0]
    for value in wanted:
        fires = Rule("c", equals=value, label="a").fires(RawCells("c", X["c"]), column)
        assert fires.tolist() == [True, False, False], value

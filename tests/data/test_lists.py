"""Columns of lists: numbers of one length are a vector, and anything else is words."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import genens
from genens.errors import InputError
from tests.data.one_column import cells_of, column_of

pytestmark = [
    pytest.mark.filterwarnings("ignore::genens.TableWarning"),
    pytest.mark.usefixtures("without_figures"),
]
CLASS = np.arange(60) % 2
NUMBERS = np.random.default_rng(0).normal(2 * CLASS, 1, (3, 60)).T.round(3)
Y = np.where(np.arange(60) < 30, CLASS, -1)
X = pd.DataFrame({"town": ["a", "b", "c"] * 20, "embedding": list(NUMBERS), "n": CLASS[::-1] * 0.5})
SPREAD = pd.DataFrame(NUMBERS).add_prefix("e").join(X[["n", "town"]])
TAGS = [[["red", "warm"], ["blue"]][one] + ["big"] * (at % 3 == 0) for at, one in enumerate(CLASS)]


@pytest.mark.parametrize("agent", [genens.NaiveBayes(), genens.MLP(max_iter=5, random_state=0)])
def test_a_vector_is_its_numbers_side_by_side(agent):
    expected = agent.fit(SPREAD, Y).predict_proba(SPREAD)
    as_lists = X.assign(embedding=NUMBERS.tolist())
    for table in (X, as_lists, as_lists.astype({"embedding": str}), pl.from_pandas(X), pa.table(X)):
        np.testing.assert_allclose(agent.fit(table, Y).predict_proba(X), expected, atol=1e-6)
        assert agent.columns_["kind"].tolist() == ["categorical", "vector", "numeric"]


def test_a_missing_vector_and_one_of_another_length():
    column = column_of(["1 2", "3 4"], "vector")
    found = column.numbers(cells_of([(5, 6), None, [], [7, None]]))
    np.testing.assert_equal(found, [[5, 6], [np.nan] * 2, [np.nan] * 2, [7, np.nan]])
    with pytest.raises(InputError, match="vectors of 2 numbers, but not in row 1 "):
        column.numbers(cells_of([[1, 2], [1, 2, 3]]))
    with pytest.raises(InputError, match="infinite value in row 1 "):
        column.numbers(cells_of([[1, 2], [1, np.inf]]))


@pytest.mark.parametrize("cells", [TAGS, list(map(set, TAGS)), [[3], [3, 17]], [["1"], ["2"]]])
def test_other_lists_are_words(cells):
    assert column_of(cells).kind == "text"


@pytest.mark.parametrize("name", ["embedding", "tags"])
def test_the_default_ensemble_learns_from_lists_alone(tmp_path, short_distilling, name):
    table = X.assign(tags=TAGS, y=np.where(Y < 0, np.nan, Y))[[name, "y"]]
    result = genens.fit_table(table, "y", preset="fast", keep_columns=True, distill=True)
    result.save(tmp_path)
    found = genens.predict_table(tmp_path / "model.genens", table)
    assert (found["prediction"] == CLASS).mean() > 0.9
    assert [one["name"] for one in result.summary["column_importance"]["columns"]] == [name]
    assert result.predictions[name][0] in ("red, warm, big", str(NUMBERS[0].tolist()))

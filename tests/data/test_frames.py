from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import genens
from tests.tables import mixed


def sample():
    X, y = mixed(60)
    X = X.assign(
        day=pd.date_range("2020", periods=60, freq="31h", tz="Europe/Prague"),
        wait=pd.to_timedelta(np.arange(60) % 7, "h"),
        shelf=pd.Categorical(["1", "2", None] * 20),
        count=pd.array([3, None, 5, 8] * 15),
    )
    return X, pd.Series(y, name="grade", dtype="Int64").where(X.index < 30)


def ensemble():
    agents = [genens.NaiveBayes(), genens.GaussianDiscriminant()]
    settings = {"column_kinds": {"day": "date"}, "schedule": genens.Rounds(n_rounds=0, folds=2)}
    return genens.AgreementEnsemble(agents, random_state=0, **settings)


@cache
def by_pandas():
    model = ensemble().fit(*sample())
    return model, model.suggest(*sample()), genens.analyze(model, *sample()).score


@pytest.mark.parametrize(
    ("frame", "column"),
    [
        (pl.from_pandas, pl.from_pandas),
        (lambda X: pl.from_pandas(X).lazy(), lambda y: pl.from_pandas(y.to_frame())),
        (pa.Table.from_pandas, lambda y: pa.Table.from_pandas(y.to_frame())),
    ],
)
def test_other_frames_are_the_same_as_pandas(frame, column):
    X, y = sample()
    (expected, suggested, score), model = by_pandas(), ensemble().fit(frame(X), column(y))
    assert model.columns_.equals(expected.columns_)
    assert model.target_names_ == ("grade",)
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(model.predict_proba(frame(X)), expected.predict_proba(X))
    np.testing.assert_array_equal(model.suggest(frame(X), column(y)), suggested)
    assert genens.analyze(model, frame(X), column(y)).score == score


def test_groups_in_a_polars_column():
    X, y = sample()
    groups = pd.Series([None, *(f"shop {at // 3}" for at in range(1, 60))])
    expected = ensemble().fit(X, y, groups=groups).leaderboard()
    assert ensemble().fit(X, y, groups=pl.from_pandas(groups)).leaderboard().equals(expected)


def test_unknown_labels_of_any_library():
    X, y = mixed(30)
    hidden = np.arange(30) >= 18
    labels = [None if hide else int(one) for one, hide in zip(y, hidden, strict=True)]
    expected = genens.NaiveBayes().fit(X, labels)
    masked = np.ma.array(y, mask=hidden)
    for given in (masked, list(masked), pa.array(labels), pa.chunked_array([labels])):
        model = genens.NaiveBayes().fit(X, given)
        np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
        assert model.classes_.tolist() == [0, 1, 2]
    tags = pl.DataFrame({"a": [0, 1, None] * 10, "b": [True, None, False] * 10})
    assert genens.NaiveBayes().fit(X, tags).target_names_ == ("a", "b")


@pytest.mark.parametrize("dtype", [int, float])
def test_the_value_under_a_mask_is_missing(dtype):
    rng = np.random.default_rng(0)
    X, mask, y = rng.integers(9, size=(30, 3)).astype(dtype), rng.random((30, 3)) < 0.2, [0, 1] * 15
    holes, masked = np.where(mask, np.nan, X), np.ma.array(X, mask=mask)
    expected = genens.NaiveBayes().fit(holes, y).predict_proba(holes)
    for given in (masked, list(masked)):
        np.testing.assert_allclose(genens.NaiveBayes().fit(given, y).predict_proba(given), expected)

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import norm

from genens import AgreementEnsemble, NaiveBayes, Rounds, SelectionEnsemble, load_model, save_model
from genens.ensembles.importance import column_importance
from genens.errors import InputError

ROWS = 400


def fit(X, y, n_labels=120, **settings):
    settings["schedule"] = Rounds(n_rounds=0)
    model = AgreementEnsemble([NaiveBayes(unlabeled_weight=0)], random_state=0, **settings)
    return model.fit(X, np.where(np.arange(len(y)) < n_labels, y, -1))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    y = (rng.random(ROWS) < 0.3).astype(int)
    columns = {
        "same": 1.0,
        "noise": rng.normal(size=ROWS),
        "size": 4 * y + rng.normal(size=ROWS),
        "kind": np.where(rng.random(ROWS) < 0.2 + 0.5 * y, "new", "old"),
    }
    return pd.DataFrame(columns), y


@pytest.mark.parametrize("ensemble", [AgreementEnsemble, SelectionEnsemble])
def test_a_saved_model_gives_every_answer(table, ensemble, tmp_path):
    X, y = table
    given = np.where(np.arange(ROWS) < 120, y, -1)
    given[7] = 1 - given[7]
    save_model(ensemble([NaiveBayes()], random_state=0).fit(X, given), tmp_path / "m.genens")
    model = load_model(tmp_path / "m.genens")
    accepted = model.accept(X, 0.9)
    assert accepted.mean() > 0.8
    assert (model.predict(X) == y)[accepted].mean() >= 0.9
    assert model.predict_set(X)[np.arange(ROWS), y].mean() >= 0.9
    _, low, high = model.class_shares(X).loc[1]
    assert y.mean() - 0.1 < low < y.mean() < high < y.mean() + 0.1
    assert model.suspect_labels().iloc[0, :3].tolist() == [7, given[7], y[7]]


def test_too_few_labels_are_named(table):
    X, y = table
    model = fit(X, y, n_labels=8)
    with pytest.warns(UserWarning, match="at least 45"):
        assert not model.accept(X).any()
    with pytest.warns(UserWarning, match="at least 9 "):
        assert model.predict_set(X).all()
    with pytest.raises(InputError, match="too few"):
        model.class_shares(X)
    with pytest.raises(InputError, match="No label was held out"):
        model.suspect_labels()


def test_importance_is_what_shuffling_a_column_moves(table):
    X, y = table
    model, rng = fit(X, y), np.random.default_rng(1)
    found, copies = model.column_importance(X)["importance"], pd.concat([X] * 20)
    for name in X:
        shuffled = copies.assign(**{name: rng.permutation(copies[name].to_numpy())})
        moved = np.abs(model.predict_proba(shuffled) - model.predict_proba(copies))[:, 1].mean()
        assert found[name] == pytest.approx(moved, rel=0.3, abs=1e-6)
    assert found.index[[0, -1]].tolist() == ["size", "same"]


@pytest.mark.parametrize("kind", ["text", "date"])
def test_importance_of_text_and_dates(table, kind):
    X, y = table
    days = pd.to_timedelta(400 * y + np.arange(ROWS) % 90, unit="D")
    cells = {
        "text": [f"a {'great' if one else 'poor'} item {at % 7}" for at, one in enumerate(y)],
        "date": pd.Timestamp("2020-01-01") + days,
    }
    X = X[["noise"]].assign(clue=cells[kind])
    found = fit(X, y, column_kinds={"clue": kind}).column_importance(X)["importance"]
    assert found["clue"] > 0.2 > found["noise"]


def test_importance_of_a_column_that_is_both_categories_and_text(table):
    X, y = table
    towns = [f"{'Upper' if one else 'Lower'} town {at % 80}" for at, one in enumerate(y)]
    X = X[["noise", "same"]].assign(clue=towns)
    model = AgreementEnsemble(preset="fast", agreement_weight=0, random_state=0)
    model.fit(X, np.where(np.arange(ROWS) < 30, y, -1))
    assert "and the spelling of all" in model.columns_.loc["clue", "note"]
    assert model.column_importance(X).index[0] == "clue"
    assert column_importance(model, X, predictions=60).isna().sum() == 2


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_wide_table_has_its_likeliest_columns_measured(table, container):
    y, rng = table[1], np.random.default_rng(2)
    X = (rng.random((ROWS, 60)) < 0.1).astype(float)
    X[:, 41], X[:, 17] = 5 * y, 5 * (1 - y)
    model = fit(container(X), y)
    found = column_importance(model, container(X), predictions=400)
    assert found.notna().sum() == 10
    assert set(found.nlargest(2).index) == {17, 41}


def test_every_interval_follows_the_level(table, tmp_path):
    X, y = table
    given, model = np.where(np.arange(ROWS) < 120, y, -1), fit(X.drop(columns="size"), y)

    def widths(level):
        save_model(model.fit(X.drop(columns="size"), given, level=level), tmp_path / "m.genens")
        loaded = load_model(tmp_path / "m.genens")
        found = loaded.estimate_, loaded.unlabeled_effect_, loaded.class_shares(X).loc[1]
        assert f"{level:.0%} from" in repr(found[0])
        return np.array([one.high - one.low for one in found])

    assert widths(0.95) / widths(0.8) == pytest.approx(norm.ppf(0.975) / norm.ppf(0.9), rel=0.04)
    with pytest.raises(InputError, match="level must be a fraction"):
        model.fit(X, given, level=95)

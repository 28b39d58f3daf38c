"""A distilled network is compared with its ensemble on rows that neither has seen."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import genens
from genens import AgreementEnsemble, AgreementRegressor, InputError, NaiveBayes
from genens.cli import main
from genens.ensembles import distilled
from genens.ensembles.distilled import imitate as real_imitate
from tests.tables import keep, messages, mixed, tagged


@pytest.fixture(autouse=True)
def _short_training(monkeypatch):
    monkeypatch.setattr(distilled, "_DENSE_STEPS", 250)
    monkeypatch.setattr(distilled, "_SPARSE_STEPS", 120)
    monkeypatch.setattr(distilled, "_ENOUGH_ROWS", 3000)


def bayes(**settings):
    return AgreementEnsemble([NaiveBayes()], random_state=0, **settings)


def dated(n_rows):
    """The class is the half of the year."""
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(366, size=n_rows), "D")
    return pd.DataFrame({"day": days.strftime("%d/%m/%Y")}), np.array(days.month > 6, dtype=int)


def only_words(n_rows):
    X, y = messages(n_rows)
    return X[["message"]], y


def words_and_columns(n_rows):
    """One label follows the text, and the other a number."""
    X, y = messages(n_rows)
    size = np.random.default_rng(1).normal(size=n_rows)
    return X.assign(size=size), np.column_stack([y == 0, size > 0]).astype(int)


CASES = {
    "mixed": (mixed, bayes()),
    "categories": (lambda n: (mixed(n)[0][["colour"]], mixed(n)[1]), bayes()),
    "dates": (dated, bayes()),
    "words": (only_words, bayes()),
    "words and columns": (
        words_and_columns,
        AgreementEnsemble(preset="fast", schedule=genens.Rounds(folds=2), random_state=0),
    ),
    "sparse labels": (lambda n: tagged(n, n_words=30, n_labels=2), bayes()),
    "bagging": (mixed, genens.Bagging(NaiveBayes(), n_estimators=2, random_state=0)),
}


@pytest.mark.parametrize("case", CASES)
def test_it_agrees_on_new_rows_as_often_as_it_says(case, tmp_path):
    make, model = CASES[case]
    X, y = make(1500)
    old, new = X[:1000], X[1000:]
    small = model.fit(old, keep(y[:1000], 100)).distill(old)
    agrees = (small.predict(new) == model.predict(new)).reshape(500, -1).all(axis=1).mean()
    assert len(np.unique(model.predict(new))) > 1
    assert agrees > 0.88
    assert small.n_held_out_ == 100
    assert small.agreement_ == pytest.approx(agrees, abs=0.08)
    genens.save_model(small, tmp_path / "small")
    loaded = genens.load_model(tmp_path / "small")
    np.testing.assert_array_equal(loaded.predict_proba(new), small.predict_proba(new))
    assert loaded.agreement_ == small.agreement_


def test_the_agreement_is_that_of_the_rows_left_out(monkeypatch):
    def imitate(votes_on, table, task, seed):
        trained.extend(table.numeric[:, 0])
        return real_imitate(votes_on, table, task, seed)

    trained = []
    monkeypatch.setattr(distilled, "imitate", imitate)
    monkeypatch.setattr(distilled, "_DENSE_STEPS", 3)
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = bayes().fit(X, keep(X.argmax(1), 60))
    small = model.distill(X)
    rest = X[~np.isin(X[:, 0], trained)]
    assert small.n_held_out_ == len(rest) == 30
    assert small.agreement_ == np.mean(small.predict(rest) == model.predict(rest)) < 1
    moved = np.abs(small.predict_proba(rest) - model.predict_proba(rest)).sum(1) / 2
    assert small.distance_ == pytest.approx(moved.mean())


@pytest.mark.parametrize("setting", [{"class_prior": [0.2, 0.8]}, {"decision": "balanced"}])
def test_it_keeps_the_prior_and_the_decision(setting):
    rng = np.random.default_rng(0)
    y = (rng.random(600) < 0.15).astype(int)
    X = rng.normal(y, 1, (2, 600)).T
    model, plain = (one.fit(X, keep(y, 200)) for one in (bayes(**setting), bayes()))
    assert np.mean(plain.predict(X) == model.predict(X)) < 0.85
    assert np.mean(model.distill(X).predict(X) == model.predict(X)) > 0.97


def test_a_number_in_its_own_units():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = 5e6 + 1e4 * X @ [1, 2, -2]
    model = AgreementRegressor([Ridge()], random_state=0)
    small = model.fit(X[:400], np.where(np.arange(400) < 100, y[:400], np.nan)).distill(X[:400])
    gap = np.abs(small.predict(X[400:]) - model.predict(X[400:])).mean()
    assert gap < 0.03 * y.std()
    assert small.distance_ == pytest.approx(gap, rel=0.5)
    assert small.agreement_ > 0.9


def test_an_agent_that_picks_its_own_columns():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=[*"abc"])
    own = make_pipeline(make_column_transformer(("passthrough", ["b"])), LogisticRegression())
    model = AgreementEnsemble([own], random_state=0).fit(X, keep((X["b"] > 0).to_numpy(int), 60))
    assert np.mean(model.distill(X).predict(X) == model.predict(X)) > 0.97


def test_what_cannot_be_distilled():
    X, y = mixed(100)
    model = bayes().fit(X, keep(y, 40))
    with pytest.raises(InputError, match="at least 20 rows"):
        model.distill(X[:19])
    with pytest.raises(InputError, match="learns from an ensemble"):
        model.distill(X).fit(X, y)


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = mixed(300)
    X.assign(y=np.where(keep(y, 60) < 0, None, y)).to_csv("data.csv", index=False)
    fit = "fit data.csv --target y --out ."
    assert main(f"{fit} --recipe naive-bayes --distill".split()) == 2
    assert "single model" in capsys.readouterr().err
    assert main(f"{fit} --preset fast --decision balanced --distill".split()) == 0
    assert "of 30 rows that it did not train on" in " ".join(capsys.readouterr().out.split())
    assert main(["predict", "small.genens", "data.csv", "--out", "small.csv"]) == 0
    own, theirs = (pd.read_csv(name)["prediction"] for name in ("small.csv", "predictions.csv"))
    assert (own == theirs).mean() > 0.95
    assert own.tolist() == genens.load_model("small.genens").predict(X).astype(int).tolist()
    assert main(f"{fit} --recipe naive-bayes".split()) == 0
    assert (
        "an earlier fit" in json.loads((tmp_path / "summary.json").read_text())["model_notes"][-1]
    )


def test_the_commands_with_a_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=[*"ab"])
    y = 100 + 30 * X["a"] - 10 * X["b"]
    X.assign(y=y.where(X.index < 60)).to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", "--target=y", "--out=.", "--preset=fast", "--distill"]) == 0
    assert main(["predict", "small.genens", "data.csv", "--out", "small.parquet"]) == 0
    found = pd.read_parquet("small.parquet")
    assert (found["prediction"] - y).abs().mean() < 0.1 * y.std()
    np.testing.assert_allclose(found["label"][:60], y[:60])

"""``explain`` names what a made-up target depends on, and the rows that brute force finds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import genens
from genens import AgreementEnsemble, AgreementRegressor, NaiveBayes, Rule
from tests.tables import SUBJECTS, keep, messages, tagged


@pytest.fixture(scope="module")
def texts():
    X, y = messages()
    return AgreementEnsemble(preset="fast", random_state=0).fit(X, keep(y, 45)), X, y


def test_a_word_weighs_what_it_adds_to_the_others_and_alone(texts):
    model, X, y = texts
    found = model.explain(X[50:70])
    np.testing.assert_array_equal(found.prediction, model.predict(X[50:70]))
    first = [next(iter(own)) for own in found.by_word]
    assert np.mean([w in SUBJECTS["latin"][k] for w, k in zip(first, y[50:70], strict=True)]) >= 0.9
    cut = " ".join(word for word in X.message[50].split() if word != first[0])
    tried = pd.DataFrame({"message": [X.message[50], cut, first[0], ""]})
    odds = logit(model.predict_proba(tried)[:, y[50]])
    assert found.by_word[0][first[0]] == pytest.approx(odds @ [1, -1, 1, -1] / 2, rel=0.02)
    assert found.nearest_labels.tolist() == [y[rows].tolist() for rows in found.nearest]
    copies = model.explain(X[:10] + " please")
    assert copies.nearest.str[0].tolist() == list(range(10))


def test_a_stored_model_keeps_no_rows_and_finds_them_in_the_table(texts, tmp_path):
    model, X, _ = texts
    assert X.message[3].encode() not in pickle.dumps(model)
    genens.save_model(model, tmp_path / "model.genens")
    opened = genens.load_model(tmp_path / "model.genens")
    assert opened.explain(X[::-1], rows=[146]).nearest[146][0] == 3
    alone = opened.explain(X[60:61]).iloc[0]
    assert (alone.nearest, alone.by_word) == ([], model.explain(X[60:61]).by_word[0])


def test_a_number_gains_what_its_columns_add():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (300, 3)), columns=list("abc"))
    y = (10 * X.a - 5 * X.b).where(X.index < 100)
    model = AgreementRegressor([genens.RidgeRegressor()], random_state=0).fit(X, y)
    row = pd.DataFrame({"a": [0.9], "b": [0.9], "c": [0.0]})
    found = model.explain(row).iloc[0]
    assert found.by_column == pytest.approx({"a": 9, "b": -4.5}, abs=1.5)
    assert model.explain(X[:5] + 0.01).nearest.str[0].tolist() == list(range(5))


def test_sparse_cells_and_rules_are_reasons():
    X, Y = tagged(n_labels=2)
    model = AgreementEnsemble([NaiveBayes()], random_state=0).fit(X, Y)
    rows = np.flatnonzero((Y == [1, 0]).all(1))[:10]
    first = [next(iter(own)) for own in model.explain(X, rows).by_column]
    assert np.isin(first, ["x0", "x1", "x2", "x3"]).mean() >= 0.9

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=200), "code": rng.choice(["p", "q"], 200)})
    rules = [Rule("code", equals="p", label=1), Rule("code", equals="q", label=0)]
    model = AgreementEnsemble([NaiveBayes()], rules=rules, column_kinds={"code": "ignore"})
    found = model.fit(X, keep((X.code == "p") * 1, 40)).explain(X[X.code == "p"][:1])
    assert next(iter(found.by_column[0])) == rules[0].name

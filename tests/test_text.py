"""Columns of text, from their words to saved models and commands."""

import json
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import genens
from genens import MLP, AgreementEnsemble, Bagging, InputError, NaiveBayes, RandomSubspace
from genens.cli import main
from genens.data import embeddings
from genens.data.embeddings import Sentences, encode, text_encoder
from genens.data.text import Words
from genens.limits import TEXT_LENGTH
from tests.tables import ENCODER, SUBJECTS, has_encoder, keep, messages, problem_of

pytestmark = pytest.mark.usefixtures("without_figures")
needs_encoder = pytest.mark.skipif(not has_encoder(), reason=f"{ENCODER} is not installed")
AS_TEXT = {"message": "text"}


def fast(**settings):
    return AgreementEnsemble(preset="fast", random_state=0, **settings)


def test_the_words_are_scikit_learns_tf_idf():
    X, y = messages()
    table = problem_of(X, y).table
    found = Words.fit(table, (0,)).transform(table).numeric
    blocks = [
        TfidfVectorizer(sublinear_tf=True, **settings).fit_transform(X["message"])
        for settings in (
            {"ngram_range": (1, 2), "min_df": 2},
            {"analyzer": "char_wb", "ngram_range": (3, 5), "min_df": 5},
        )
    ]
    np.testing.assert_allclose(found.toarray(), normalize(sparse.hstack(blocks)).toarray())


@pytest.mark.parametrize("script", SUBJECTS)
def test_text_alone_is_learned_in_any_script(script):
    X, y = messages(script=script)
    model = fast().fit(X, keep(y, 21))
    assert model.columns_["kind"].tolist() == ["text"]
    assert model.score(*messages(script=script, seed=1)) > 0.9
    assert {"words", "topics"} <= set(model.leaderboard()["view"])
    with pytest.raises(InputError, match="cannot draw rows"):
        model.agents_["words-bayes"].sample()


def test_vowel_signs_do_not_break_a_word():
    table = problem_of(*messages(script="hindi")).table
    assert "पासवर्ड" in Words.fit(table, (0,)).words


def test_noisy_text_does_not_spoil_a_good_column():
    X, y = messages()
    y = np.random.default_rng(0).permutation(y)
    X["size"] = y + np.random.default_rng(1).normal(0, 0.15, len(y))
    model = fast().fit(X, keep(y, 45))
    assert model.score(X, y) > 0.95
    assert model.leaderboard()["view"].iloc[0].startswith("columns")


def test_the_spelling_of_many_categories_serves_those_never_seen():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    towns = np.char.add(rng.integers(120, size=600).astype(str), np.array([" Creek", " Bay"])[y])
    model = fast().fit(pd.DataFrame({"town": towns}), keep(y, 30))
    assert model.columns_["kind"].tolist() == ["categorical"]
    assert model.predict(pd.DataFrame({"town": ["New Creek", "Old Bay"]})).tolist() == [0, 1]


def test_several_labels_are_learned_from_text():
    X, y = messages()
    Y = np.column_stack([y == 0, y > 0, y == 2]).astype(int)
    assert fast().fit(X, keep(Y, 45)).score(X, Y) > 0.9


@pytest.mark.parametrize(
    "model",
    [
        MLP(column_kinds=AS_TEXT),
        Bagging(MLP(column_kinds=AS_TEXT), 2),
        RandomSubspace(LogisticRegression(), 3, max_features=0.9, column_kinds=AS_TEXT),
        AgreementEnsemble([("own", LogisticRegression(C=30), ["message"]), NaiveBayes()]),
        AgreementEnsemble([MLP()], schedule=genens.Steps(max_steps=60), column_kinds=AS_TEXT),
        genens.SelectionEnsemble([MLP(column_kinds=AS_TEXT), NaiveBayes()], 1),
    ],
    ids=["alone", "bagged", "subspaces", "own columns", "steps", "selected"],
)
def test_a_chosen_agent_reads_the_text_that_is_named(model, tmp_path):
    X, y = messages()
    X["noise"] = np.random.default_rng(0).normal(size=len(y))
    model.set_params(random_state=0).fit(X, keep(y, 60))
    assert model.score(X, y) > 0.85
    genens.save_model(model, tmp_path / "model")
    loaded = genens.load_model(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(X[::-1])[::-1], model.predict_proba(X))


def test_a_chosen_agent_does_without_text_that_is_not_named():
    X, y = messages()
    X["size"] = y + np.random.default_rng(0).normal(size=len(y))
    model, plain = (NaiveBayes().fit(rows, keep(y, 30)) for rows in (X, X[["size"]]))
    np.testing.assert_array_equal(model.predict_proba(X[["size"]]), plain.predict_proba(X))
    assert "unless column_kinds names it" in model.columns_.loc["message", "note"]


def test_empty_unknown_and_overlong_cells():
    X, y = messages()
    X.loc[:2, "message"] = [None, "", "parcel " * TEXT_LENGTH]
    model = fast().fit(X, keep(y, 30))
    assert f"cut to their first {TEXT_LENGTH:,} characters" in model.columns_["note"].iloc[0]
    start = "login password " * (TEXT_LENGTH // 15 + 1)
    new = pd.DataFrame({"message": [None, "???", 7, start, start + "parcel " * 9000]})
    proba = model.predict_proba(new)
    np.testing.assert_allclose(proba.sum(1), 1)
    np.testing.assert_allclose(proba[3], proba[4])
    assert proba[:3].max() < 0.9 < proba[3, 2]


@pytest.mark.parametrize(
    ("kinds", "message"),
    [({"mesage": "text"}, "Did you mean 'message'"), ({0: "prose"}, "one of"), (["text"], "dict")],
)
def test_bad_kinds_are_named(kinds, message):
    with pytest.raises(InputError, match=message):
        NaiveBayes(column_kinds=kinds).fit(*messages())


def test_the_commands_take_text(tmp_path, monkeypatch):
    X, y = messages()
    monkeypatch.chdir(tmp_path)
    X.assign(y=pd.Series(y).where(X.index < 30).astype("Int64")).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--target", "y", "--out", "run", "--preset", "fast"]) == 0
    assert (pd.read_csv("run/predictions.csv")["prediction"] == y).mean() > 0.9
    agents = json.loads((tmp_path / "run/summary.json").read_text())["agents"]
    assert {agent["name"]: agent["view"] for agent in agents}["words-bayes"] == "words"
    assert main(["suggest", "run/model.genens", "t.csv", "--out", "next.csv", "-n", "5"]) == 0
    assert pd.read_csv("next.csv")["row"].min() > 30
    assert main(["diversity", "run/model.genens", "t.csv", "--out", "page.html"]) == 0


def test_an_encoder_without_text_is_refused():
    with pytest.raises(InputError, match="no column holds text"):
        fast(text_encoder=ENCODER).fit(np.eye(4), [0, 1, 0, 1])


@needs_encoder
def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot load the text encoder"):
        fast(text_encoder=tmp_path).fit(*messages())


@needs_encoder
def test_vectors_know_words_that_no_row_has(tmp_path):
    things = [["dog", "cat", "horse", "cow", "sheep"], ["apple", "pear", "plum", "grape", "melon"]]
    forms = ["I saw a {}", "look at that {}", "here is the {}", "what a fine {}", "one {} again"]
    texts = [form.format(things[at % 2][at // 2]) for form in forms for at in range(10)]
    X, y = pd.DataFrame({"message": texts}), np.arange(50) % 2
    model = fast(text_encoder=ENCODER, column_kinds=AS_TEXT).fit(X, keep(y, 30))
    new = pd.DataFrame({"message": ["donkey", "apricot", "rabbit", "cherry"]})
    votes = dict(zip(model.agent_names_, model.agent_proba(new), strict=True))
    assert votes["vectors-gaussian"].argmax(1).tolist() == [0, 1, 0, 1]
    genens.save_model(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 5e6
    np.testing.assert_allclose(
        genens.load_model(tmp_path / "model").predict_proba(new), model.predict_proba(new)
    )


@needs_encoder
def test_vectors_are_the_encoders_own_and_a_changed_encoder_is_refused():
    from sentence_transformers import SentenceTransformer

    X, y = messages(30)
    table = problem_of(X, y).table
    view = Sentences.fit(table, ENCODER, (0,))
    expected = SentenceTransformer(ENCODER).encode(X["message"].tolist(), normalize_embeddings=True)
    np.testing.assert_allclose(view.transform(table), expected, atol=1e-5)
    with pytest.raises(InputError, match="other vectors"):
        replace(view, probe=(0.5,) * 8).transform(table)


def test_a_word_counts_by_the_column_that_holds_it():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    filler = [f"{one}{two}ing" for one in "bcdfgklm" for two in ("ar", "el", "it", "op", "um")]
    cells = rng.choice(filler, (400, 2, 8))
    cells[np.arange(400), y, rng.integers(8, size=400)] = "refund"
    X = pd.DataFrame([map(" ".join, row) for row in cells], columns=["question", "answer"])
    model = fast().fit(X, keep(y, 40))
    assert model.score(X[40:], y[40:]) > 0.9
    assert "words by column" in set(model.leaderboard()["view"])


@needs_encoder
def test_the_end_of_a_long_text_counts():
    start = "We met on the usual day and went through the list. " * 30
    ends = ["The striker scored a late goal in the football match. ", "Bake the cake in the oven. "]
    long = [start + 8 * end for end in ends]
    vectors = encode(text_encoder(ENCODER), "cpu", [*long, "football", "baking"])
    likeness = vectors[:2] @ vectors[2:].T
    assert (np.diag(likeness) > np.diag(likeness[::-1]) + 0.05).all()
    # Models of earlier releases read only the start, and must keep their answers.
    np.testing.assert_allclose(*encode(text_encoder(ENCODER), "cpu", long, False), atol=1e-6)


@needs_encoder
def test_a_prompt_is_the_users_or_else_the_models(monkeypatch):
    plain = text_encoder(ENCODER)
    assert len(plain.revision) == 40
    expected = encode(plain, "cpu", ["query: a parcel"])
    found = encode(replace(plain, prompt="query: "), "cpu", ["a parcel"])
    np.testing.assert_allclose(found, expected, atol=1e-6)
    e5 = genens.PretrainedEncoder("intfloat/e5-small-v2", revision="0" * 40)
    assert text_encoder(e5).prompt == "query: "
    model = embeddings._model(plain.name, plain.revision, "cpu")
    monkeypatch.setattr(model, "prompts", {"own": "query: "})
    monkeypatch.setattr(model, "default_prompt_name", "own")
    np.testing.assert_allclose(encode(plain, "cpu", ["a parcel "]), expected, atol=1e-6)


@needs_encoder
def test_a_second_fit_encodes_no_text(monkeypatch):
    table = problem_of(*messages(30)).table
    first = Sentences.fit(table, ENCODER, (0,)).transform(table)
    monkeypatch.setattr(embeddings, "_model", None)
    np.testing.assert_array_equal(Sentences.fit(table, ENCODER, (0,)).transform(table), first)


def test_a_broken_dependency_of_the_encoder_is_named(tmp_path, monkeypatch):
    (tmp_path / "sentence_transformers.py").write_text("import its_own_absent_helper")
    if not find_spec("huggingface_hub"):
        (tmp_path / "huggingface_hub.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sentence_transformers", raising=False)
    with pytest.raises(InputError, match=r"is installed, but .* 'its_own_absent_helper'"):
        fast(text_encoder=tmp_path).fit(*messages())

"""Votes, rules, classes and positives as what an ensemble learns from."""

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO
from scipy.special import softmax

from genens import (
    AgreementEnsemble,
    LabelModel,
    MajorityVote,
    NaiveBayes,
    Rounds,
    Rule,
    load_model,
    save_model,
)
from genens.agents.sources.label_model import evidence_of, source_weights
from genens.errors import InputError
from genens.evaluation.sources import most_settling
from tests.tables import ENCODER, VOTED_CLASSES, has_encoder, voted

SKILLS = {"vote_good": 0.9, "vote_fair": 0.65, "vote_poor": 0.45}


def ensemble(**settings):
    return AgreementEnsemble(**{"preset": "fast", "random_state": 0} | settings)


def small(**settings):
    agents = [NaiveBayes(unlabeled_weight=0)]
    return ensemble(agents=agents, schedule=Rounds(n_rounds=0), **settings)


def codes(model):
    return {note.code for note in model.evaluation_.notes}


@pytest.fixture(scope="module")
def table():
    return voted(600, SKILLS)


@pytest.fixture(scope="module")
def unlabelled(table):
    return ensemble(vote_columns=["vote_*"]).fit(table[0])


@pytest.fixture(scope="module")
def labelled(table):
    X, truth = table
    return ensemble(vote_columns=list(SKILLS)).fit(X, truth.where(truth.index < 60))


def test_without_labels_it_beats_the_majority(table, unlabelled):
    X, truth = table
    majority = X[list(SKILLS)].mode(axis=1)[0]
    assert unlabelled.classes_.tolist() == VOTED_CLASSES
    assert (unlabelled.predict(X) == truth).mean() > (majority == truth).mean() + 0.1


def test_a_vote_is_no_label(unlabelled, labelled):
    assert unlabelled.estimate_ is None
    assert "votes_unchecked" in codes(unlabelled)
    assert labelled.estimate_.n_rows == 60


@pytest.mark.parametrize("fit", ["unlabelled", "labelled"])
def test_the_sources_table_holds_the_counted_accuracies(table, fit, request):
    (X, truth), found = table, request.getfixturevalue(fit).sources_
    accuracy = X[list(SKILLS)].eq(truth, axis=0).sum() / X[list(SKILLS)].count()
    np.testing.assert_allclose(found.coverage, X[list(SKILLS)].notna().mean())
    assert accuracy.between(found.low, found.high).sum() >= 2
    np.testing.assert_allclose(found.accuracy, accuracy, atol=0.2 if fit == "labelled" else 0.07)
    assert found.trust.is_monotonic_decreasing
    assert found.trust.sum() == pytest.approx(1)


def test_new_rows_need_no_votes(unlabelled):
    X, truth = voted(300, SKILLS, seed=1)
    assert "votes" not in set(unlabelled.check(X)["check"])
    X = X.drop(columns=list(SKILLS))
    assert (unlabelled.predict(X) == truth).mean() > 0.75
    assert "votes" in set(unlabelled.check(X)["check"])


def test_conflicts_name_sources_that_voted_so(table, labelled):
    X, found = table[0], labelled.conflicts(table[0])
    assert len(found)
    assert found.score.is_monotonic_decreasing
    assert (found.prediction == labelled.predict(X)[found.row]).all()
    for one in found.itertuples():
        assert (X.loc[one.row, one.for_rival.split("; ")] == one.rival).all()


def test_a_saved_model_keeps_its_votes_and_rules(table, tmp_path):
    X, rule = table[0], Rule("x0", above=2, label="ash")
    model = ensemble(vote_columns=["vote_*"], rules=[rule]).fit(X)
    save_model(model, tmp_path / "model.genens")
    loaded = load_model(tmp_path / "model.genens")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X))
    pd.testing.assert_frame_equal(loaded.sources_, model.sources_)
    assert loaded.rules == [rule]


def test_spellings_are_one_class_and_other_answers_abstain(table, unlabelled):
    X = table[0].copy()
    X["vote_good"] = X["vote_good"].map({"ash": " ASH", "birch": '"Birch."', "cedar": "cedar"})
    silent = X.index[X["vote_fair"].isna()]
    X.loc[silent[:2], "vote_fair"] = ["I cannot tell", "Sorry"]
    X.loc[silent[2], "vote_fair"] = "abstain"
    model = ensemble(vote_columns=["vote_*"]).fit(X)
    np.testing.assert_allclose(model.predict_proba(X), unlabelled.predict_proba(table[0]))
    assert any("(2)" in note for note in model.evaluation_.notes if note.code == "stray_answers")


def test_copies_share_a_vote_and_noise_has_none(table):
    X, rng = table[0], np.random.default_rng(1)
    votes = np.column_stack([1 + pd.Index(VOTED_CLASSES).get_indexer(X[name]) for name in SKILLS])
    votes = np.column_stack([votes, votes[:, [2, 2]], rng.integers(1, 4, len(X))])
    np.testing.assert_allclose(source_weights(votes, 3), [1, 1, 1 / 3, 1 / 3, 1 / 3, 0], atol=1e-3)
    model = ensemble(vote_columns=["vote_*"]).fit(X.assign(vote_again=X["vote_poor"]))
    assert model.sources_.copies.tolist() == ["", "", "vote_again", "vote_poor"]


def test_the_evidence_is_the_posterior_of_the_pyro_model():
    rng, n = np.random.default_rng(0), 50
    shares, worth = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), (4, 3))
    usage, features = rng.dirichlet(np.ones(4), 4), rng.normal(size=(6, 3))
    votes = rng.integers(4, size=(6, 4))
    evidence = evidence_of(worth, shares, n * usage[:, 1:], n)
    summed = [sum(evidence[at, one - 1] for at, one in enumerate(row) if one) for row in votes]
    values = {"shares": shares, "worth": worth, "typical": 0.8, "accuracy": np.full(4, 0.7)}
    model = poutine.condition(LabelModel.model, {k: torch.tensor(v) for k, v in values.items()})
    marginals = TraceEnum_ELBO(max_plate_nesting=1).compute_marginals(
        model, lambda *_: None, *map(torch.tensor, (votes, usage, features))
    )
    expected = softmax(np.log(shares) + features + np.array(summed), axis=1)
    np.testing.assert_allclose(marginals["y"].probs, expected, atol=1e-6)


def test_the_majority_is_a_count(table):
    X = table[0]
    model = AgreementEnsemble([MajorityVote()], vote_columns=["vote_*"]).fit(X)
    modes = X[list(SKILLS)].mode(axis=1)
    clear = modes[0].notna() & modes[1].isna()
    assert (model.predict(X)[clear] == modes[0][clear]).all()


def test_rules_fire_where_a_person_would_say():
    X = pd.DataFrame(
        {
            "text": ["A REFUND please", "my category", "the cat", None, "a.*b"] * 4,
            "amount": ["$1,200", "$900", "$5", "$950", None] * 4,
        }
    )
    fired = {
        Rule("text", contains=["refund", " cat "], label="a"): [1, 0, 1, 0, 0],
        Rule("text", contains=".*", label="b"): [0, 0, 0, 0, 2],
        Rule("text", equals="My Category", label="b"): [0, 2, 0, 0, 0],
        Rule("amount", above=900, below=1000, label="b"): [0, 0, 0, 2, 0],
        Rule("amount", equals=5, label="a"): [0, 0, 1, 0, 0],
    }
    model = ensemble(rules=list(fired)).fit(X)
    assert model.encode(X).blocks["votes"][:5].T.tolist() == list(fired.values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vote_columns": ["vote_god"]}, "which X lacks.*vote_good"),
        ({"vote_columns": [False, True]}, "names False"),
        ({"rules": [Rule("x0", above=0, label="birhc")], "classes": VOTED_CLASSES}, "mean 'birch'"),
        ({"rules": ["x0 > 1"]}, "list of genens.Rule"),
        ({"rules": [Rule("x0", above=0, label="ash")]}, "only the class 'ash'"),
        ({"rules": [Rule("x0", above=99, label=one) for one in "ab"]}, "No source has voted"),
        ({"rules": [Rule("vote_good", above=0, label=one) for one in "ab"]}, "compares numbers"),
        ({"classes": ["a", "b"]}, "nothing votes"),
        ({"agents": [NaiveBayes()], "vote_columns": ["vote_*"]}, "learn from labels"),
    ],
)
def test_bad_sources_are_named(table, settings, message):
    with pytest.raises(InputError, match=message):
        ensemble(**settings).fit(table[0])


def test_a_rule_needs_a_condition_that_can_hold():
    with pytest.raises(InputError, match="needs contains"):
        Rule("x", label="a")
    with pytest.raises(InputError, match="No number is above"):
        Rule("x", above=2, below=1, label="a")


def test_a_label_settles_most_where_an_untested_answer_is_common():
    # All rows are as doubtful. Source 0 votes on three, 1 on two, and 2 on one.
    votes = np.eye(3, dtype=int)[[0, 0, 0, 1, 1, 2]]
    chosen = most_settling(votes, np.full((6, 2), 0.5), np.arange(6), np.zeros(6, bool), 3)
    assert chosen.tolist() == [0, 3, 5]


def test_suggested_labels_do_not_discredit_the_sources(table, unlabelled):
    X, truth = table
    rows = unlabelled.suggest(X, None, n=30)
    y = truth.where(truth.index.isin(rows))
    model = ensemble(vote_columns=["vote_*"]).fit(X, y, selected=rows)
    assert (unlabelled.predict(X) == truth)[rows].mean() < 0.7
    np.testing.assert_allclose(model.sources_.accuracy, list(SKILLS.values()), atol=0.07)


def patients():
    """A quarter are ill, and 40 of those have a label."""
    rng = np.random.default_rng(0)
    truth = rng.random(500) < 0.25
    y = np.where(np.isin(np.arange(500), np.flatnonzero(truth)[:40]), "ill", None)
    return rng.normal(size=(500, 3)) + 2.2 * truth[:, None], y, truth


def test_positives_only_give_the_class_and_its_share():
    X, y, truth = patients()
    model, hidden = small(classes=["ill", "well"]).fit(X, y), pd.isna(y)
    assert ((model.predict(X) == "ill") == truth)[hidden].mean() > 0.9
    share = model.class_shares(X).loc["ill"]
    assert share.low <= truth[hidden].mean() <= share.high
    assert model.estimate_ is None
    assert model.checks_.empty
    assert codes(model) == {"positives_only", "balanced"}
    assert not model.evaluation_.weights.is_given
    with pytest.raises(InputError, match="positives only"):
        ensemble().fit(X, y)


@pytest.mark.parametrize("classes", [None, ["ill", "well"]])
def test_suggested_labels_beside_positives_keep_the_share(classes):
    X, y, truth = patients()
    rows = small(classes=["ill", "well"]).fit(X, y).suggest(X, y, 20)
    y[rows] = np.where(truth[rows], "ill", "well")
    model, hidden = small(classes=classes).fit(X, y, selected=rows), pd.isna(y)
    share = model.class_shares(X[hidden]).share["ill"]
    assert share == pytest.approx(truth[hidden].mean(), abs=0.04)
    assert ((model.predict(X) == "ill") == truth)[hidden].mean() > 0.9
    assert codes(model) == {"positives_only", "balanced"}
    assert model.checks_.empty


def test_random_labels_of_a_common_class_are_no_positives():
    X, truth = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) >= 390
    y = np.where(truth, "ill", np.where(np.arange(400) < 30, "well", None))
    model = small(classes=["ill", "well"]).fit(X + 4 * truth[:, None], y, selected=truth)
    assert "positives_only" not in codes(model)


@pytest.mark.skipif(not has_encoder(), reason="needs the text encoder")
def test_the_names_of_classes_are_enough():
    topics = {
        "sport": ["the striker scored twice", "she won the marathon", "our team lost the final"],
        "food": ["simmer the onions in butter", "this soup needs salt", "bake the bread slowly"],
    }
    rows = [
        (f"{text} {when}", topic)
        for topic, texts in topics.items()
        for text in texts
        for when in ("today", "last week", "on Sunday", "once again")
    ]
    X = pd.DataFrame(rows, columns=["text", "topic"])
    truth, classes = X.pop("topic"), {"sport": None, "food": "cooking and recipes"}
    model = ensemble(classes=classes, text_encoder=ENCODER, column_kinds={"text": "text"})
    assert (model.fit(X).predict(X) == truth).all()


def respelt(X, classes):
    names = dict(zip(VOTED_CLASSES, classes, strict=True))
    return X.assign(**{name: X[name].map(names) for name in SKILLS})


@pytest.mark.parametrize(
    "classes", [[False, True, True], [0, 1, 2], ["01", "02", "03"], ["*", "**", "***"]]
)
def test_classes_keep_the_type_of_the_votes(table, unlabelled, classes):
    model = ensemble(agents=[MajorityVote()], vote_columns=["vote_*"]).fit(
        respelt(table[0], classes)
    )
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, dict.fromkeys(classes)))
    assert model.sources_.coverage.equals(unlabelled.sources_.coverage)


@pytest.mark.filterwarnings("ignore:.*unlike every")
@pytest.mark.parametrize("n_rows", [0, 30])
def test_a_class_prior_replaces_the_shares_of_the_votes(table, n_rows):
    X, truth = table[0][:200], table[1][:200]
    y, prior = truth.where((truth.index < n_rows) & (truth != "cedar")), np.array([0.1, 0.1, 0.8])
    settings = {"agents": [LabelModel(2, features=False)], "vote_columns": ["vote_*"]}
    model = ensemble(**settings).fit(X, y)
    plain = model.evaluation_.weights.unweighted(model.predict_proba(X))
    found = ensemble(**settings, class_prior=prior).fit(X, y).predict_proba(X)
    expected = plain * prior / plain.mean(0)
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_labels_that_do_not_suit_the_classes_are_refused(table):
    X, truth = table
    y = truth.where((truth.index < 30) & (truth != "cedar"))
    with pytest.raises(InputError, match="a label of every class"):
        ensemble(classes=VOTED_CLASSES, class_prior=[0.1, 0.1, 0.8]).fit(X, y)
    model = ensemble(vote_columns=["vote_*"], classes=[-1, 1])
    with pytest.raises(InputError, match="-1 is a class, but in y it marks"):
        model.fit(respelt(X, [-1, 1, 1]), y.map({"ash": -1, "birch": 1}))


def test_a_model_of_votes_alone_needs_some_of_them(table):
    X = table[0]
    model = ensemble(vote_columns=["vote_*"]).fit(X[list(SKILLS)])
    assert len(model.predict(X[["vote_good"]])) == len(X)
    assert len(model.suggest(X, None, 3, by="epistemic")) == 3
    with pytest.raises(InputError, match="vote_good"):
        model.predict(X[["x0"]])


def test_among_votes_alone_the_nearest_row_has_the_same_votes(table):
    X, truth = table[0][list(SKILLS)].fillna("")[:200], table[1][:200]
    model = ensemble(vote_columns=["vote_*"]).fit(X, truth.where(truth.index < 8))
    for row, nearest in enumerate(model.explain(X).nearest[:8]):
        assert X.iloc[nearest[0]].equals(X.iloc[row])

"""The default pools as data: lists of members that can be printed, edited and passed back."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import genens
from genens import (
    AgreementEnsemble,
    AgreementRegressor,
    ForestClassifier,
    InputError,
    Member,
    NaiveBayes,
    RankView,
    Rounds,
    default_agents,
    recipe,
)
from genens.ensembles import pools
from tests.tables import blobs, keep, messages, mixed, tagged

BRIEF = Rounds(folds=0)
QUICK = {"preset": "fast", "schedule": Rounds(folds=2), "random_state": 0}


def tables():
    X, y = mixed(60)
    days = pd.date_range("2024-02-20", periods=60, freq="31h")
    return {
        "numbers": blobs(60)[0],
        "mixed": X,
        "text": messages(60)[0],
        "all kinds": X.assign(day=days).join(messages(60)[0]),
        "sparse": tagged(60)[0],
    }, y


TABLES, Y = tables()
CLASSES = keep(Y, 30)
NUMBERS = np.where(CLASSES < 0, np.nan, Y + np.sin(np.arange(60)))


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    ("kind", "task", "y"),
    [(AgreementEnsemble, "classification", CLASSES), (AgreementRegressor, "regression", NUMBERS)],
    ids=["classes", "number"],
)
def test_the_listed_pool_gives_the_default_fit(table, kind, task, y):
    X = TABLES[table]
    members = default_agents(X, y, task=task)
    default, listed = (
        kind(agents, schedule=BRIEF, random_state=0).fit(X, y) for agents in (None, members)
    )
    answer = "predict_proba" if task == "classification" else "predict_interval"
    np.testing.assert_array_equal(getattr(listed, answer)(X), getattr(default, answer)(X))
    assert sorted(default.leaderboard().index) == sorted(member.name for member in members)
    public = {name: getattr(genens, name) for name in genens.__all__}
    assert repr(eval(repr(members), public)) == repr(members)


def test_the_listed_pool_gives_the_default_fit_on_labels_wide_tables_and_plenty(monkeypatch):
    monkeypatch.setattr("genens.data.problem._PLENTY_IN_ALL", 0)
    monkeypatch.setattr("genens.data.problem._PLENTY_A_CLASS", 10)
    words, tags = tagged(60)
    for X, y in [(words.toarray(), keep(tags, 30)), (blobs(60, 1001)[0], CLASSES)]:
        members = default_agents(X, y, "fast")
        fits = AgreementEnsemble(members), AgreementEnsemble(preset="fast")
        listed, default = (one.set_params(random_state=0).fit(X, y) for one in fits)
        np.testing.assert_array_equal(listed.predict_proba(X), default.predict_proba(X))
    assert any(one.fitted_once for one in members)


def test_without_and_extra_agents_edit_the_pool():
    X, mine = TABLES["mixed"], ("mine", LogisticRegression())
    model = AgreementEnsemble(without=["trees", "generative"], extra_agents=[mine], **QUICK)
    model.fit(X, CLASSES)
    pool = default_agents(X, CLASSES, "fast")
    members = [one for one in pool if one.name != "trees" and one.agent.agent_kind != "generative"]
    assert 0 < len(members) < len(pool) - 1
    assert set(model.leaderboard().index) == {one.name for one in members} | {"mine"}
    by_hand = AgreementEnsemble([*members, mine], **QUICK).fit(X, CLASSES)
    np.testing.assert_array_equal(model.predict_proba(X), by_hand.predict_proba(X))
    assert clone(model).set_params(mine__C=0.5).extra_agents[0][1].C == 0.5


def test_an_extra_agent_takes_the_name_of_one_that_is_left_out():
    mine = Member("trees", ForestClassifier(7), view=RankView())
    members = default_agents(TABLES["mixed"], CLASSES, without="trees", extra_agents=[mine])
    assert [one.agent.n_trees for one in members if one.name == "trees"] == [7]
    with pytest.raises(InputError, match="Two agents are named 'trees'"):
        default_agents(TABLES["mixed"], CLASSES, extra_agents=[mine])


def test_a_member_of_another_pool_may_be_left_out():
    names = [one.name for one in default_agents(TABLES["text"], CLASSES)]
    assert [one.name for one in default_agents(TABLES["text"], CLASSES, without=["graph"])] == names


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"without": ["tres"]}, "no member and no kind. Did you mean 'trees'"),
        ({"without": ["generative", "discriminative"]}, "leaves no member"),
        ({"without": 3}, "list of names or kinds"),
        ({"extra_agents": NaiveBayes()}, "extra_agents must be a list"),
        ({"extra_agents": [genens.MLPRegressor()]}, "belongs in an AgreementRegressor"),
    ],
)
def test_a_mistake_in_the_pool_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        AgreementEnsemble(**settings).fit(TABLES["mixed"], CLASSES)


def test_every_default_agent_works_alone_and_is_its_own_class_in_the_fit():
    X, y = blobs(150, gap=3.0)
    for member in default_agents(X, keep(y, 60), "fast"):
        assert clone(member.agent).fit(X, keep(y, 60)).score(X[60:], y[60:]) > 0.75, member.name
    for member in default_agents(X, X[:, 0], task="regression"):
        assert clone(member.agent).fit(X[:90], X[:90, 0]).score(X[90:], X[90:, 0]) > 0.8
    fitted = AgreementEnsemble(**QUICK).fit(X, keep(y, 60)).agents_["trees"]
    assert isinstance(fitted, ForestClassifier)
    assert fitted.score(X[:60], y[:60]) == 1


def test_a_recipe_edits_the_pool(tmp_path):
    (path := tmp_path / "pool.toml").write_text(
        """
        type = "AgreementEnsemble"
        without = ["trees"]

        [[extra_agents]]
        name = "trees"
        type = "ForestClassifier"
        n_trees = 12
        view = { type = "ChosenView", fewest = 2 }
        agrees = false

        [[extra_agents]]
        type = "NaiveBayes"
        view = "RankView"
        """
    )
    model = recipe(path).set_params(**QUICK)
    trees = Member("trees", ForestClassifier(12), view=genens.ChosenView(2), agrees=False)
    assert repr(model.extra_agents) == repr([trees, Member("", NaiveBayes(), view=RankView())])
    views = model.fit(TABLES["mixed"], CLASSES).leaderboard().view
    assert views[["trees", "NaiveBayes"]].tolist() == ["chosen columns", "ranks"]


def test_a_network_on_chosen_columns_gives_the_answers_of_its_saved_file(tmp_path):
    member = Member("network", genens.MLP(max_iter=5), view=genens.ChosenView(2))
    model = AgreementEnsemble([member], **QUICK).fit(X := TABLES["mixed"], CLASSES)
    genens.save_model(model, path := tmp_path / "model.genens")
    np.testing.assert_array_equal(genens.load_model(path).predict_proba(X), model.predict_proba(X))


def test_the_manual_names_every_member():
    page = (Path(genens.__file__).parents[1] / "docs/ensembles.md").read_text("utf-8")
    names = set(re.findall(r'^ +\([\w. ]+, +"([\w-]+)",', Path(pools.__file__).read_text(), re.M))
    assert len(names) > 40
    assert {name for name in names if f"`{name}`" not in page} == set()

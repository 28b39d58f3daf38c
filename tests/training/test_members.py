"""Members, and the views that they read."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, rankdata
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge

from genens import (
    MLP,
    AgreementEnsemble,
    AgreementRegressor,
    Bagging,
    ChosenView,
    ColumnView,
    ForestClassifier,
    InputError,
    KernelClassifier,
    LogisticClassifier,
    Member,
    NaiveBayes,
    RandomSubspace,
    RankView,
    Rounds,
    SelectionEnsemble,
    Steps,
    TopicView,
    VectorView,
    WordView,
    load_model,
    save_model,
)
from tests.tables import blobs, keep, messages, mixed, tagged

ALONE = {"schedule": Rounds(folds=0, n_rounds=0, calibrate=False), "random_state": 0}


def proba_alone(member, X, y):
    return AgreementEnsemble([member], **ALONE).fit(X, y).predict_proba(X)


def test_a_rank_view_gives_normal_scores():
    X, y = blobs(400)
    scores = norm.ppf((rankdata(X, axis=0) - 0.5) / len(X))
    found = proba_alone(
        Member("m", LogisticClassifier(), view=RankView()), np.exp(3 * X), keep(y, 90)
    )
    expected = LogisticRegression(C=0.1).fit(scores[:90], y[:90]).predict_proba(scores)
    assert np.abs(found - expected).mean() < 0.005


def test_a_view_keeps_to_the_members_columns():
    X, y = mixed()
    member = Member("m", NaiveBayes(), ["heat", "colour"], RankView())
    np.testing.assert_allclose(
        proba_alone(member, X, keep(y, 40)),
        proba_alone(Member("m", NaiveBayes(), view=RankView()), X[["colour", "heat"]], keep(y, 40)),
    )


@pytest.mark.parametrize("view", [WordView(), TopicView(10), TopicView(10, neighbours=True)])
def test_a_text_view_reads_the_text_and_nothing_else(view, tmp_path):
    X, y = messages()
    X = X.assign(noise=np.random.default_rng(0).normal(size=len(X)))
    member = Member("m", KernelClassifier(), view=view)
    model = AgreementEnsemble([member], **ALONE).fit(X, keep(y, 60))
    assert model.score(X[60:], y[60:]) > 0.8
    save_model(model, tmp_path / "m")
    np.testing.assert_allclose(
        load_model(tmp_path / "m").predict_proba(X.assign(noise=9.0)), model.predict_proba(X)
    )


def test_only_the_column_view_reads_dates_unasked():
    days = pd.Series(pd.date_range("2024-01-01", periods=140, freq="25h"))
    X = pd.DataFrame({"day": days, "noise": np.random.default_rng(0).normal(size=140)})
    y = (days.dt.day_of_week >= 5).astype(int)
    plain, viewed = (
        (proba_alone(Member("m", ForestClassifier(20), view=view), X, keep(y, 80)).argmax(1) == y)
        for view in (None, ColumnView())
    )
    assert viewed[80:].mean() > 0.95 > 0.8 > plain[80:].mean()


def test_only_members_that_can_and_may_agree_get_a_second_vote():
    members = [
        Member("agrees", NaiveBayes()),
        Member("votes", NaiveBayes(), agrees=False),
        Member("trees", ForestClassifier(6)),
    ]
    X, y = blobs(90)
    names = AgreementEnsemble(members, random_state=0).fit(X, keep(y, 30)).agent_names_
    assert names == ["agrees", "agrees+agreement", "votes", "trees"]


def test_a_network_on_ranks_takes_steps():
    X, y = blobs(120, gap=3.0)
    members = [Member("net", MLP(), view=RankView()), NaiveBayes()]
    model = AgreementEnsemble(members, schedule=Steps(max_steps=60), random_state=0)
    history = model.fit(np.exp(X), keep(y, 45)).history_
    assert history[history.agent == "net"].loss.notna().all()
    assert model.agents_["net"].score(np.exp(X), y) > 0.85


@pytest.mark.parametrize(
    "model",
    [
        Bagging(ForestClassifier(4), 3),
        RandomSubspace(KernelClassifier(), 3, max_features=0.8),
        SelectionEnsemble([Member("m", LogisticClassifier(), view=ChosenView(3)), NaiveBayes()], 1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_classical_agents_and_views_work_in_other_ensembles(model):
    X, y = blobs(150, gap=3.5)
    assert clone(model).set_params(random_state=0).fit(X, keep(y, 60)).score(X, y) > 0.85


def test_a_member_is_cloned_and_tuned_as_a_tuple_is():
    X, y = blobs(60)
    model = AgreementEnsemble([Member("m", NaiveBayes().fit(X, y), view=RankView(), agrees=False)])
    assert not hasattr(clone(model).agents[0].agent, "predictor_")
    (member,) = model.set_params(m=MLP()).set_params(m__noise=0.5).agents
    assert (member.agent.noise, member.view, member.agrees) == (0.5, RankView(), False)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Member(NaiveBayes(), "m"), "name comes first"),
        (lambda: Member("m", NaiveBayes(), view="ranks"), "such as RankView"),
        (lambda: Member("m", NaiveBayes(), view=RankView), "such as RankView"),
        (lambda: Member("m", NaiveBayes(), agrees="no"), "True or False"),
        (lambda: Member("m", NaiveBayes(), fitted_once=True), "needs agrees=False"),
        (lambda: TopicView(0), "size must be"),
        (lambda: VectorView(""), "a model's name or a folder"),
    ],
)
def test_a_faulty_member_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_a_view_that_does_not_suit_the_data_is_refused():
    (X, y), (words, tags) = blobs(60), tagged(60)
    for view, rows, labels, cause in [
        (WordView(), X, y, "reads text, but none"),
        (RankView(), words, tags, "needs dense columns"),
        (ChosenView(), words, tags[:, 0], "needs dense columns"),
        (ChosenView(), X, tags, "one class a row"),
        (ColumnView(), messages(60)[0], y, "no usable column"),
    ]:
        with pytest.raises(InputError, match=cause):
            proba_alone(Member("m", MLP(), view=view), rows, labels)
    with pytest.raises(InputError, match="one class a row"):
        AgreementRegressor([Member("m", Ridge(), view=ChosenView())]).fit(X, X[:, 0])
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    with pytest.raises(InputError, match="takes no view"):
        proba_alone(Member("m", frozen, view=RankView()), X, y)

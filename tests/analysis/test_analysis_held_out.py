"""One nearest neighbour is perfect on its own rows, so on random labels it exposes any leak."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from genens import (
    AgreementEnsemble,
    Bagging,
    Member,
    NaiveBayes,
    RandomSubspace,
    RankView,
    Rounds,
    analyze,
)
from tests.tables import blobs, keep, tagged

X = np.random.default_rng(0).normal(size=(200, 4))
NOISE = np.random.default_rng(1).integers(2, size=200)
NEAREST = KNeighborsClassifier(1)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (Bagging(NEAREST, 3), "cross-validation"),
        (RandomSubspace(NEAREST, 3), "cross-validation"),
        (AgreementEnsemble([NEAREST, NaiveBayes()]), "while it was fitted"),
        (AgreementEnsemble([NEAREST, NaiveBayes()], schedule=Rounds(folds=0)), "cross-validation"),
    ],
)
def test_genens_ensembles_are_not_scored_on_what_they_trained_on(model, method):
    y = keep(NOISE, 150)
    model.set_params(random_state=0).fit(X, y)
    assert (model.agent_proba(X[:150])[0].argmax(axis=1) == y[:150]).mean() > 0.75
    analysis = analyze(model, X, y)
    assert analysis.n_scored == 150
    assert analysis.agents.score.max() < 0.65
    assert method in analysis.notes[0]


@pytest.mark.parametrize("folds", ["auto", 0])
def test_members_keep_their_views_and_those_left_out_stay_out(folds):
    near = Member("near", NEAREST, view=RankView(), agrees=False)
    agents = [("bayes", NaiveBayes()), ("linear", LogisticRegression())]
    model = AgreementEnsemble(
        agents, extra_agents=[near], without=["linear"], schedule=Rounds(folds=folds)
    )
    y = keep(NOISE, 150)
    analysis = analyze(model.set_params(random_state=0).fit(X, y), X, y)
    views = analysis.agents["view"].to_dict()
    assert views == {"bayes": "columns", "bayes+agreement": "columns", "near": "ranks"}
    assert analysis.n_scored == 150
    assert analysis.agents.score.max() < 0.65


def test_a_copy_of_a_labelled_row_is_held_out_with_it():
    twice, y = np.tile(X, (2, 1)), np.tile(NOISE, 2)
    model = RandomSubspace(NEAREST, 2, random_state=0).fit(twice, keep(y, 200))
    assert analyze(model, twice, y).agents.score.max() < 0.65


def test_part_of_the_training_table_is_left_out():
    model = RandomSubspace(NEAREST, 2, random_state=0).fit(X[:100], NOISE[:100])
    analysis = analyze(model, X[50:], NOISE[50:])
    assert analysis.n_scored == 100
    assert analysis.score == model.score(X[100:], NOISE[100:])
    assert "(50) are left out" in analysis.notes[-1]


def test_the_only_row_of_a_class_is_not_scored():
    y = np.array(["a", "b"] * 10 + ["c"] + [None] * 179)
    assert analyze(Bagging(n_estimators=2, random_state=0).fit(X, y), X, y).n_scored == 20


SCIKIT = [
    RandomForestClassifier(4, random_state=0),
    BaggingClassifier(NEAREST, 3, max_features=0.5, random_state=0),
    BaggingClassifier(LinearSVC(), 3, random_state=0),
    VotingClassifier([("nn", NEAREST), ("no", "drop"), ("nb", GaussianNB())], weights=[1, 9, 2]),
    VotingClassifier([("nb", GaussianNB()), ("lr", LogisticRegression())], voting="soft"),
]


@pytest.mark.parametrize("model", SCIKIT)
def test_scikit_learn_models_are_cross_validated_on_their_own_table(model):
    analysis = analyze(model.fit(X, NOISE), X, NOISE)
    assert analysis.agents.score.max() < 0.65
    assert "cross-validation" in analysis.notes[-1]


@pytest.mark.parametrize("model", SCIKIT)
def test_the_consensus_is_scikit_learns_own(model):
    values, y = blobs(300, gap=1)
    frame, names = pd.DataFrame(values, columns=list("abcd")), np.array(["x", "y", "z"])[y]
    model.fit(frame[:150], names[:150])
    analysis = analyze(model, frame[150:], names[150:], training=False)
    assert analysis.score == model.score(frame[150:], names[150:])


def test_a_table_of_another_size_is_taken_to_be_new():
    model = RandomForestClassifier(4, random_state=0).fit(X[:120], NOISE[:120])
    assert analyze(model, X[120:], NOISE[120:]).score == model.score(X[120:], NOISE[120:])


def test_a_multilabel_forest():
    words, Y = tagged(100)
    model = RandomForestClassifier(3, random_state=0).fit(words, Y)
    assert analyze(model, words, Y).score < analyze(model, words, Y, training=False).score


def judged(y, selected=None, **settings):
    values, _ = blobs(150, gap=2)
    agents = [NaiveBayes(max_iter=3), LogisticRegression()]
    model = AgreementEnsemble(agents, agreement_weight=0, random_state=0, **settings)
    return model, analyze(model.fit(values, y, selected=selected), values, y)


def test_the_forced_miss_of_a_class_with_one_label_is_no_loss():
    y = keep(blobs(150, gap=2)[1], 41)
    y[0] = 7
    model, analysis = judged(y)
    assert analysis.n_scored == 40
    assert analysis.score == pytest.approx(model.estimate_.value * 41 / 40)
    record = model.evaluation_.out_of_fold
    losses = -np.log(np.sum(record.votes * record.truth, axis=2)[:, 1:]).mean(axis=1)
    assert analysis.losses.loc["log", "members"] == pytest.approx(analysis.agents.trust @ losses)


def test_selected_rows_are_not_scored():
    model, analysis = judged(keep(blobs(150, gap=2)[1], 50), selected=np.arange(40, 50))
    assert (analysis.n_scored, analysis.score) == (40, model.estimate_.value)


@pytest.mark.parametrize("settings", [{"class_prior": [0.8, 0.1, 0.1]}, {"decision": "balanced"}])
def test_scores_follow_the_prior_and_the_decision(settings):
    y = blobs(150, gap=2)[1]
    y[(np.arange(150) > 60) | ((np.arange(150) > 15) & (y == 0))] = -1
    model, analysis = judged(y, **settings)
    assert analysis.score == pytest.approx(model.estimate_.value)
    assert analysis.agents.score.to_dict() == pytest.approx(model.leaderboard().before.to_dict())

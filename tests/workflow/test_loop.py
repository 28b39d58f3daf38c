"""The labelling loop and its store."""

import shutil
import sqlite3

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import cohen_kappa_score

import genens
from genens import InputError, LabelingLoop, NaiveBayes, Rule
from tests.tables import blobs, messages, mixed, tagged

QUICK = {"agents": [NaiveBayes()]}


def answer(loop, truth, n):
    for _ in range(n // 10):
        rows = loop.next_rows(10)
        loop.label(rows, np.asarray(truth)[rows])
    return loop.answers().set_index("row")


def known(loop):
    return loop.y.dropna().to_dict()


@pytest.fixture
def table():
    X, _ = mixed(60)
    return X.assign(ticket=[f"T-{row}" for row in range(60)])


def test_the_first_rows_reach_every_cluster():
    X, truth = make_blobs(600, 10, centers=10, random_state=0)
    assert len(set(truth[LabelingLoop(X).next_rows(12)])) == 10


def test_the_first_rows_reach_a_class_around_the_other():
    ring = genens.datasets.ringnorm(800, random_state=0)
    assert ring.y[LabelingLoop(ring.X).next_rows(20)].value_counts().min() >= 5


def test_only_random_rows_are_scored():
    X, truth = blobs(400, 4, 2)
    loop = LabelingLoop(X, **QUICK)
    said = answer(loop, truth, 70)
    assert set(said.reason) == {"typical", "far", "uncertain", "random"}
    assert len(said) == 70
    assert "random" not in set(said.reason[:20])
    # The classes meet where the first two columns are equal.
    gap = pd.Series(abs(X[:, 0] - X[:, 1]))[said.index].groupby(said.reason).mean()
    assert gap["uncertain"] < gap["random"] / 2
    drawn = loop.next_rows(5, only_random=True)
    loop.label(drawn, truth[drawn], how="bulk")
    held = loop.model().evaluation_.out_of_fold
    assert set(held.rows[held.scored]) == set(said.index[said.reason == "random"])
    assert loop.selected.sum() == 75 - held.scored.sum()


def test_the_loops_own_random_labels_are_never_taken_for_picked():
    X, truth = blobs(600, 4, 2)
    rare = np.flatnonzero((truth == 0) | (np.arange(600) < 60))
    X, y = X[rare], np.where(rare < 40, truth[rare], -1)
    given = LabelingLoop(X, y, **QUICK)
    assert given.model().evaluation_.weights.prior[1] < 0.25
    assert not given.at_random
    assert LabelingLoop(X).at_random
    with pytest.warns(genens.CheckWarning):
        model = genens.AgreementEnsemble(**QUICK, random_state=0).fit(X, y, at_random=True)
    assert model.evaluation_.weights.prior is None


def test_every_row_is_offered_once_and_a_seed_repeats():
    X, truth = messages(45)
    first, again = (answer(LabelingLoop(X, random_state=3), truth, 60) for _ in range(2))
    assert sorted(first.index) == list(range(45))
    assert list(first.index) == list(again.index)


def test_given_labels_and_unsure_rows_are_not_offered():
    X, truth = blobs(30)
    loop = LabelingLoop(X, np.where(np.arange(30) < 12, truth, -1))
    loop.label([12, 13], [None, np.nan])
    assert sorted(loop.next_rows(50)) == list(range(14, 30))
    assert (loop.y.count(), loop.selected.sum()) == (12, 0)


def test_several_labels_and_numbers():
    X, Y = tagged(120)
    loop = LabelingLoop(X, classes=["a", "b", "c"], task="multilabel", **QUICK)
    rows = answer(loop, Y, 30).index.to_numpy(int)
    np.testing.assert_array_equal(loop.y.iloc[rows], Y[rows])
    loop.label([0], [["c", "a"]])
    assert loop.y.iloc[0].tolist() == [1, 0, 1]
    assert loop.model().predict(X).shape == Y.shape

    X, _ = blobs(200)
    loop = LabelingLoop(X, task="regression", agents=[genens.RidgeRegressor()])
    answer(loop, 3 * X[:, 0], 30)
    assert loop.model().score(X, 3 * X[:, 0]) > 0.9


def test_renaming_merging_rules_and_undo(table):
    loop = LabelingLoop(table, classes=["a", "b"])
    loop.label([0, 1, 2], ["a", "b", "c"])
    loop.add_rule(Rule("colour", equals="r", label="c"))
    loop.rename_class("a", "A")
    loop.rename_class("c", "b")
    assert known(loop) == {0: "A", 1: "b", 2: "b"}
    assert loop.settings()["rules"] == [Rule("colour", equals="r", label="b")]
    assert list(loop.settings()["classes"]) == ["A", "b"]
    loop.undo()
    assert known(loop) == {0: "A", 1: "b", 2: "c"}
    for _ in range(3):
        loop.undo()
    assert known(loop) == {}
    with pytest.raises(InputError, match="nothing of yours"):
        loop.undo()


def test_two_labellers_keep_their_answers(table, tmp_path):
    anna, ben = (LabelingLoop(table, folder=tmp_path, name=name) for name in ("anna", "ben"))
    hers, his = list("aabbab"), list("aabbba")
    anna.label(range(6), hers)
    ben.label(range(6), his)
    assert known(anna) == dict(enumerate("aabb"))
    assert anna.store.conflicts() == [4, 5]
    assert anna.agreement().kappa[0] == pytest.approx(cohen_kappa_score(hers, his))
    anna.label([4], ["b"], how="review")
    assert (known(ben)[4], ben.store.conflicts()) == ("b", [5])
    ben.undo()
    assert known(anna) == dict(enumerate("aabbbb"))


def test_a_folder_resumes_with_its_random_rows(table, tmp_path):
    loop = LabelingLoop(table, folder=tmp_path)
    answer(loop, np.arange(60) % 3, 40)
    again = LabelingLoop(table, folder=tmp_path)
    pd.testing.assert_frame_equal(again.answers(), loop.answers())
    assert 0 < again.selected.sum() < 40


@pytest.mark.parametrize("id_column", [None, "ticket"])
def test_labels_follow_rows_that_moved(table, tmp_path, id_column):
    LabelingLoop(table[:50], folder=tmp_path, id_column=id_column).label([0, 1, 2], list("xyz"))
    moved = table[::-1].assign(added=1)
    assert known(LabelingLoop(moved, folder=tmp_path)) == {59: "x", 58: "y", 57: "z"}
    with pytest.warns(UserWarning, match="1 of the rows"):
        assert known(LabelingLoop(table[1:], folder=tmp_path)) == {0: "y", 1: "z"}


def test_changed_cells_need_a_real_id(table, tmp_path):
    def relabelled(before, after, id_column, name):
        LabelingLoop(before, folder=tmp_path / name, id_column=id_column).label([3, 4], ["x", "y"])
        return known(LabelingLoop(after, folder=tmp_path / name))

    edited, counted = table.assign(heat=1.0)[::-1], table.assign(ticket=range(60))
    assert relabelled(table, edited, "ticket", "id") == {56: "x", 55: "y"}
    with pytest.raises(InputError, match="cells have changed"):
        relabelled(table, edited, None, "none")
    renumbered = counted[::-1].assign(ticket=range(60))
    assert relabelled(counted, renumbered, "ticket", "sorted") == {56: "x", 55: "y"}
    with pytest.raises(InputError, match="cells have changed"):
        relabelled(counted, mixed(60, seed=1)[0].assign(ticket=range(60)), "ticket", "another")


def test_a_store_of_another_kind_is_refused(table, tmp_path):
    mistaken = LabelingLoop(table, folder=tmp_path, task="regression")
    LabelingLoop(table, folder=tmp_path).label([0], ["a"])
    with pytest.raises(InputError, match="another target"):
        mistaken.label([1], [2.5])
    with pytest.raises(InputError, match="Choose another folder"):
        LabelingLoop(table, folder=tmp_path, task="regression")
    sqlite3.connect(tmp_path / "labels.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="99"):
        LabelingLoop(table, folder=tmp_path)
    shutil.copy(__file__, tmp_path / "labels.sqlite")
    with pytest.raises(InputError, match="cannot be used"):
        LabelingLoop(table, folder=tmp_path)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([60], ["a"], "no row 60"),
        ([0, 1], ["a"], "each of the 2 rows"),
        ([0.5], ["a"], "row positions"),
        ([0, 1], ["a", 0.5], "a word or a whole number"),
    ],
)
def test_bad_answers_save_nothing(table, rows, labels, message):
    loop = LabelingLoop(table)
    with pytest.raises(InputError, match=message):
        loop.label(rows, labels)
    assert loop.answers().empty

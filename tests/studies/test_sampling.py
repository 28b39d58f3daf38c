from dataclasses import replace

import numpy as np
import pytest

from genens import InputError
from genens.studies.splits import Draw, draw_rows

Y = np.repeat([0, 1, 2], [120, 60, 20])
DRAW = Draw("5x2", "stratified", 10, "all", seed=3, repeat=1, fold=0, quick=False)


def rows(y=Y, n_train=200, **changes):
    return draw_rows(y, n_train, replace(DRAW, **changes))


def test_the_two_folds_swap_stratified_halves():
    first, second = rows(), rows(fold=1)
    assert sorted([*first.labeled, *first.unlabeled]) == sorted(second.test)
    assert sorted([*first.test, *second.test]) == list(range(200))
    assert np.bincount(Y[first.test]).tolist() == [60, 30, 10]
    assert set(first.test) != set(rows(repeat=2).test)


def test_a_stratified_fifth_is_held_out():
    drawn = rows(split="80/20")
    assert np.bincount(Y[drawn.test]).tolist() == [24, 12, 4]
    assert sorted([*drawn.labeled, *drawn.unlabeled, *drawn.test]) == list(range(200))
    assert set(drawn.test) != set(rows(split="80/20", repeat=2).test)
    with pytest.raises(InputError, match="needs 5 groups, and there are 4"):
        draw_rows(Y, 200, replace(DRAW, split="80/20"), np.arange(200) % 4)


@pytest.mark.parametrize("sampling", ["stratified", "random", "per-class"])
def test_amounts_are_nested(sampling):
    small = rows(sampling=sampling, labeled=4, unlabeled=5)
    large = rows(sampling=sampling, labeled=9, unlabeled=30)
    assert set(small.labeled) < set(large.labeled)
    assert set(small.unlabeled) < set(large.unlabeled)
    assert not set(large.labeled) & set(large.unlabeled)


def test_classes_get_their_share_or_their_count():
    assert np.bincount(Y[rows(labeled=20).labeled]).tolist() == [12, 6, 2]
    assert np.bincount(Y[rows(sampling="per-class", labeled=4).labeled]).tolist() == [4, 4, 4]


@pytest.mark.parametrize("repeat", range(5))
def test_five_percent_of_98_and_2_labels_each_class(repeat):
    y = np.repeat([0, 1], [98, 2])
    drawn = rows(y, split="transductive", labeled=0.05, repeat=repeat)
    assert np.bincount(y[drawn.labeled]).tolist() == [4, 1]


def test_transductive_labels_the_first_shuffled_rows_and_scores_the_rest():
    drawn = rows(split="transductive", sampling="random", labeled=0.29)
    order = np.random.default_rng(3 + 1).permutation(200).tolist()
    assert drawn.labeled.tolist() == order[:58]
    assert drawn.test.tolist() == drawn.unlabeled.tolist() == order[58:]


def test_given_files_stay_apart_and_rows_without_a_class_are_only_unlabelled():
    y = np.tile([0, 1, -1], 10)
    drawn = rows(y, 21, split="given", labeled="all")
    assert drawn.test.tolist() == [21, 22, 24, 25, 27, 28]
    assert sorted(drawn.unlabeled) == list(range(2, 21, 3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labeled": 2}, "each of 3 classes"),
        ({"labeled": 101}, "only 100"),
        ({"unlabeled": 91}, "only 90"),
        ({"labeled": 11, "sampling": "per-class"}, "only 10"),
        ({"labeled": "all", "split": "transductive"}, "no row"),
    ],
)
def test_impossible_amounts(changes, message):
    with pytest.raises(InputError, match=message):
        rows(**changes)

import numpy as np
import pytest

from genens import NaiveBayes
from genens.agents.estimator import match_labeled
from genens.data.groups import fingerprints
from tests.tables import keep, mixed, problem_of, tagged


@pytest.mark.parametrize(("X", "y"), [mixed(), (tagged(90)[0], np.arange(90) % 2)])
def test_a_model_finds_its_labelled_rows_in_a_shuffled_table(X, y):
    order = np.random.default_rng(0).permutation(90)
    shuffled = X.iloc[order] if hasattr(X, "iloc") else X[order]
    found = match_labeled(NaiveBayes().fit(X, keep(y, 30)), shuffled)
    np.testing.assert_array_equal(found, np.where(order < 30, order, -1))


def test_equal_rows_in_their_own_places_match_themselves():
    X = [[1], [1], [2], [1]]
    assert match_labeled(NaiveBayes().fit(X, [0, 1, 1, -1]), X).tolist() == [0, 1, 2, 0]


def test_the_hash_that_saved_models_hold_is_splitmix64():
    def mix(bits):
        for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
            bits = (bits ^ bits >> shift) * factor % 2**64
        return bits

    X = np.array([[1.5, -2.0], [0.0, 3.0]])
    rows = X.view(np.uint64).tolist()
    expected = [(mix(first ^ mix(1)) + mix(second ^ mix(2))) % 2**64 for first, second in rows]
    assert fingerprints(problem_of(X, [0, 1]).table).view(np.uint64).tolist() == expected

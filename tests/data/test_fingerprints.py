import numpy as np
import pytest

from genens import NaiveBayes
from tests.tables import keep, mixed, tagged


@pytest.mark.parametrize(("X", "y"), [mixed(), (tagged(90)[0], np.arange(90) % 2)])
def test_a_model_finds_its_labelled_rows_in_a_shuffled_table(X, y):
    order = np.random.default_rng(0).permutation(90)
    shuffled = X.iloc[order] if hasattr(X, "iloc") else X[order]
    found = NaiveBayes().fit(X, keep(y, 30))._match_labeled(shuffled)
    np.testing.assert_array_equal(found, np.where(order < 30, order, -1))


def test_equal_rows_in_their_own_places_match_themselves():
    X = [[1], [1], [2], [1]]
    assert NaiveBayes().fit(X, [0, 1, 1, -1])._match_labeled(X).tolist() == [0, 1, 2, 0]

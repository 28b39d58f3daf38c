import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score

from genens.errors import InputError
from genens.metrics import RankedRows, macro_average_precision, platanios_trapezoid_area

METRICS = [macro_average_precision, platanios_trapezoid_area]


@pytest.fixture
def case():
    """Tied scores, unknown cells, and a last label without a positive."""
    rng = np.random.default_rng(0)
    P = rng.random((80, 5)).round(1)
    present = rng.random(P.shape) < P * [1, 0.8, 0.5, 0.3, 0]
    return present, rng.random(P.shape) < 0.8, P


def scikit(present, known, P, weights):
    return [
        average_precision_score(y[rows], p[rows], sample_weight=weights[rows])
        for y, rows, p in zip(present.T[:-1], known.T, P.T, strict=False)
    ]


@pytest.mark.parametrize(
    "spell",
    [
        lambda Y: Y,
        lambda Y: np.nan_to_num(Y, nan=-1).astype(int),
        lambda Y: np.where(np.isnan(Y), None, Y).tolist(),
        lambda Y: pd.DataFrame(Y).astype("Int8"),
        sparse.csr_array,
    ],
)
def test_average_precision_is_scikit_learns_on_the_known_cells(case, spell):
    present, known, P = case
    expected = np.mean(scikit(*case, np.ones(len(P))))
    Y = spell(np.where(known, present, np.nan))
    assert macro_average_precision(Y, P) == pytest.approx(expected)


def test_a_ranking_takes_the_weights_of_a_bootstrap(case):
    ranking = RankedRows(*case)
    for weights in np.random.default_rng(1).poisson(1, (3, 80)):
        expected = [*scikit(*case, weights), np.nan]
        np.testing.assert_allclose(ranking.average_precision(weights), expected)
    assert np.isnan(ranking.average_precision(np.zeros(80))).all()


def test_the_trapezoid_area_by_hand():
    # (recall, precision): (0, 1), (1/2, 1), (1/2, 1/2), (1, 2/3), (1, 1/2).
    area = platanios_trapezoid_area([1, 0, 1, 0, -1], [1.0, 0.7, 0.4, 0.0, 0.9])
    assert area == pytest.approx(1 / 2 + (1 / 2 + 2 / 3) / 4)


@pytest.mark.parametrize("constant", [0.0, 0.3, 1.0])
def test_only_the_trapezoid_flatters_a_constant_score(case, constant):
    present, _, P = case
    prevalence, flat = present[:, :-1].mean(), np.full(P.shape, constant)
    assert macro_average_precision(present, flat) == pytest.approx(prevalence)
    assert platanios_trapezoid_area(present, flat) == pytest.approx((1 + prevalence) / 2)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("Y", "P", "cause"),
    [
        ([[1, 0]], [[0.5]], "one shape"),
        ([[1, 2]], [[0.5, 0.5]], "not 2"),
        ([[0, -1]], [[0.5, 0.5]], "has a positive"),
        ([[1, 0]], [[0.5, np.nan]], "NaN where"),
        ([["yes", "no"]], [[0.5, 0.5]], "must hold numbers"),
        ([[[1]]], [[[1]]], "must have shape"),
    ],
)
def test_bad_input_is_explained(metric, Y, P, cause):
    with pytest.raises(InputError, match=cause):
        metric(Y, P)


def test_the_trapezoid_needs_probabilities():
    with pytest.raises(InputError, match="from 0 to 1"):
        platanios_trapezoid_area([1, 0], [2.0, -1.0])


def test_a_matrix_and_sparse_columns_are_read_as_their_cells():
    Y, P = sparse.csr_matrix([[1, 0], [0, 1], [1, 1]]), [[0.9, 0.6], [0.8, 0.1], [0.2, 0.7]]
    for given in (Y.todense(), pd.DataFrame(Y.toarray()).astype(pd.SparseDtype(int, 0))):
        assert macro_average_precision(given, P) == pytest.approx(5 / 6)

"""The views of a dense table."""

import numpy as np

from genens import NaiveBayes
from genens.data.views import Principal


def test_components_of_a_row_with_gaps_are_those_of_the_normals_conditional_mean():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 7)) + 0.3 * rng.normal(size=(300, 7))
    X = np.where(rng.random(whole.shape) < 0.25, np.nan, whole)
    table = NaiveBayes().read_problem(X, np.arange(300) % 2).table
    view = Principal.fit(table, 3)
    axes, signal = view.axes.numpy(), view.signal.numpy()
    covariance = np.eye(7) + (axes * signal / (1 - signal)) @ axes.T
    rows, truth = ((one - np.nanmean(X, 0)) / np.nanstd(X, 0) for one in (X, whole))
    at_the_mean = np.nan_to_num(rows) @ axes
    for row in rows:
        gap, seen = np.isnan(row), ~np.isnan(row)
        row[gap] = covariance[gap][:, seen] @ np.linalg.solve(covariance[seen][:, seen], row[seen])
    found = table.view(view).numpy()
    np.testing.assert_allclose(found, rows @ axes, atol=1e-8)
    assert np.std(found - truth @ axes) < 0.7 * np.std(at_the_mean - truth @ axes)

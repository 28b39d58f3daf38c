"""Generated problems, their Bayes-optimal classifiers, and data sets by name."""

import lzma

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from genens import InputError, datasets

SHIFT = 2 / np.sqrt(20)
SCALES = {"ringnorm": 2, "uniringnorm": 1}


def ringnorm_bayes_error():
    """Class 1 wins inside a sphere, so each class's error is a non-central chi-squared tail."""
    centre, squared_radius = 4 / 3 * 2, 8 / 3 * 20 * np.log(2) + 4 / 9 * 4
    inside = stats.ncx2.cdf(squared_radius / 4, 20, centre**2 / 4)
    return (inside + stats.ncx2.sf(squared_radius, 20, (centre - 2) ** 2)) / 2


@pytest.mark.parametrize("name", SCALES)
def test_the_posterior_is_the_ratio_of_the_densities(name):
    X = getattr(datasets, name)(50, random_state=0).X.to_numpy().copy()
    for n_seen in (20, 7):
        X[:, n_seen:] = np.nan
        zero = stats.multivariate_normal(np.zeros(n_seen), SCALES[name] ** 2).pdf(X[:, :n_seen])
        one = stats.multivariate_normal(np.full(n_seen, SHIFT)).pdf(X[:, :n_seen])
        expected = np.column_stack([zero, one]) / (zero + one)[:, None]
        np.testing.assert_allclose(datasets.bayes_optimal(name).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("name", "error"), [("ringnorm", ringnorm_bayes_error()), ("uniringnorm", stats.norm.cdf(-1))]
)
def test_draws_have_the_bayes_error(name, error):
    data = getattr(datasets, name)(200_000, random_state=0)
    measured = (datasets.bayes_optimal(name).predict(data.X) != data.y).mean()
    assert data.y.sum() == 100_000
    assert measured == pytest.approx(error, abs=4 * np.sqrt(error / 200_000))


def test_the_public_ringnorm_follows_the_same_densities(real_data):
    data = datasets.load("tables/ringnorm")
    error = (datasets.bayes_optimal("ringnorm").predict(data.X) != data.y).mean()
    assert error == pytest.approx(0.013, abs=0.001)


def test_a_generated_set_loads_alike_every_time():
    first = datasets.load("uniringnorm")
    assert first.X.shape == (1000, 20)
    pd.testing.assert_frame_equal(first.X, datasets.load("uniringnorm").X)
    assert not first.X.equals(datasets.load("uniringnorm", random_state=1).X)


def test_files_are_found_by_name(tmp_path, monkeypatch):
    (tmp_path / "tables").mkdir()
    for name in ("fruit", "ringnorm"):
        text = b"mass,class\n1.5,fig\n9.5,pear\n"
        (tmp_path / "tables" / f"{name}.csv.xz").write_bytes(lzma.compress(text))
    monkeypatch.setenv("GENENS_DATA", str(tmp_path))
    assert datasets.load("fruit").y.tolist() == ["fig", "pear"]
    assert len(datasets.load("tables/ringnorm").X) == 2
    assert len(datasets.load("ringnorm").X) == 7400
    with pytest.raises(InputError, match=r"mean 'fruit'.*uniringnorm.*fruit, tables/ringnorm"):
        datasets.load("friut")


def test_bad_input_is_explained(tmp_path, monkeypatch):
    monkeypatch.delenv("GENENS_DATA", raising=False)
    with pytest.raises(InputError, match="set GENENS_DATA"):
        datasets.load("vehicle")
    monkeypatch.setenv("GENENS_DATA", str(tmp_path))
    with pytest.raises(InputError, match="holds no tables"):
        datasets.load("vehicle")
    with pytest.raises(InputError, match="n_rows"):
        datasets.ringnorm(0)
    with pytest.raises(InputError, match="20 numbers"):
        datasets.bayes_optimal("ringnorm").predict(np.zeros((3, 19)))

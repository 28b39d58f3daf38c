from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from genens import (
    SVI,
    AgreementEnsemble,
    InputError,
    NaiveBayes,
    PyroAgent,
    Rounds,
    load_model,
    save_model,
)
from models.factor_analyser import factor_analyser
from models.student_t import student_t
from tests.tables import blobs, keep

QUICK = SVI(max_steps=100)


def unit_normal(n_classes, n_features):
    with pyro.plate("features", n_features), pyro.plate("classes", n_classes):
        loc = pyro.sample("loc", dist.Normal(0.0, 10.0))
    return dist.Normal(loc, 1.0).to_event(1)


def test_a_users_family_finds_the_answer_of_its_built_in_equal():
    X, y = blobs()
    X -= X.mean(0)
    ours = PyroAgent(unit_normal, standardize=False, random_state=0).fit(X, keep(y, 15))
    built_in = NaiveBayes(variance="identity", tol=1e-10).fit(X, keep(y, 15))
    np.testing.assert_allclose(ours.predict_proba(X), built_in.predict_proba(X), atol=0.01)


def test_heavy_tails_resist_outliers():
    X, y = blobs(400, gap=3.0)
    wild = np.where(np.random.default_rng(1).random(X.shape) < 0.04, X * 12, X)
    robust = PyroAgent(student_t, random_state=0).fit(wild, keep(y, 30))
    assert robust.score(wild, y) > NaiveBayes().fit(wild, keep(y, 30)).score(wild, y) + 0.1


def test_factors_see_through_shared_noise():
    X, y = blobs(400, n_columns=8, gap=3.0)
    X += 3 * np.random.default_rng(1).normal(size=(400, 1))
    factors = PyroAgent(factor_analyser, random_state=0).fit(X, keep(y, 60))
    assert factors.score(X, y) > 0.9 > 0.7 > NaiveBayes().fit(X, keep(y, 60)).score(X, y)


@pytest.mark.filterwarnings("ignore:SVI has not converged")
def test_it_joins_an_ensemble_and_is_saved_by_name(tmp_path):
    X, y = blobs(gap=4.0)
    agents = [("t", PyroAgent(student_t, inference=SVI(max_steps=4))), NaiveBayes()]
    model = AgreementEnsemble(agents, schedule=Rounds(folds=2), random_state=0).fit(X, keep(y, 30))
    assert model.leaderboard().after["t"] > 0.9
    save_model(model, tmp_path / "m")
    with pytest.raises(InputError, match=r"functions=\[student_t\]"):
        load_model(tmp_path / "m")
    loaded = load_model(tmp_path / "m", functions=[student_t])
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def site(distribution):
    return lambda *shape: (
        unit_normal(*shape) if pyro.sample("a", distribution) is not None else None
    )


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (lambda *shape: unit_normal(*shape).base_dist, r"batch shape \(3,\).*to_event\(1\)"),
        (lambda c, f: unit_normal(f, c), r"event shape \(4,\)"),
        (lambda c, f: None, "must return a distribution"),
        (site(dist.Normal(torch.zeros(2, 2), 1)), r"to_event\(2\)"),
        (site(dist.Bernoulli(0.5)), "discrete"),
        (lambda c, f: pyro.sample("agreement", dist.Normal(0.0, 1.0)), "Rename it"),
        (lambda c, f: pyro.param("a", torch.ones(1)), "pyro.sample"),
        (lambda c, f: dist.Poisson(torch.ones(c, f)).to_event(1), "standardize=False"),
        (lambda c, f: dist.Normal(unit_normal(c, f).mean, 1e-200).to_event(1), "not finite"),
    ],
)
def test_errors_say_what_to_change(family, message):
    with pytest.raises(InputError, match=message):
        PyroAgent(family, inference=QUICK).fit(*blobs())


@pytest.mark.parametrize("name", ["student_t", "factor_analyser"])
def test_the_examples_are_short(name):
    assert len((Path(__file__).parents[3] / "models" / f"{name}.py").read_text().splitlines()) < 30

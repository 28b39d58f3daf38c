from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

import genens
from genens import SVI, InputError, PyroAgent, VariationalAgent, load_model, save_model
from models.mixed_columns import mixed_columns
from models.vae import VAE
from tests.tables import blobs, keep, mixed

pytestmark = pytest.mark.filterwarnings("ignore:SVI has not converged")
X, Y = mixed()
X["visits"] = np.random.default_rng(0).poisson(2 + 6 * Y).astype(float)
X.loc[3, "visits"] = np.nan


def noisy_normal(n_classes, n_features):
    def model(x, y):
        loc = pyro.sample("loc", dist.Normal(0.0, 9.0).expand([n_classes, n_features]).to_event(2))
        pyro.deterministic("doubled", 2 * loc)
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Categorical(torch.ones(n_classes)), obs=y)
            z = pyro.sample("z", dist.Normal(loc[y], 0.3).to_event(1))
            pyro.sample("x", dist.Normal(z, 1.0).to_event(1), obs=x)

    return model


def test_automatic_guides_give_the_density_of_a_model_with_a_closed_form():
    X, y = blobs(60, n_columns=2, n_classes=2)
    model = VariationalAgent(noisy_normal, max_iter=80, learning_rate=0.03, n_draws=100)
    model.set_params(standardize=False, random_state=0).fit(X, keep(y, 20))
    tables = model.parameters_
    exact = stats.norm.logpdf(X[:, None], tables["loc"].to_numpy(), 1.09**0.5).sum(2) - np.log(2)
    assert np.abs(model.score_samples(X) - special.logsumexp(exact, 1)).mean() < 0.1
    np.testing.assert_allclose(model.predict_proba(X[5:9]), model.predict_proba(X)[5:9])
    np.testing.assert_allclose(tables["doubled"], 2 * tables["loc"])
    assert list(tables["loc"]) == ["x0", "x1"]


def in_plates(n_classes, n_features):
    def model(x, y):
        with pyro.plate("classes", n_classes):
            loc = pyro.sample("loc", dist.Normal(0.0, 3.0).expand([n_features]).to_event(1))
        with pyro.plate("rows", len(x), dim=-2):
            pyro.sample("y", dist.Categorical(torch.ones(n_classes)), obs=y[:, None])
            spread = pyro.sample("spread", dist.LogNormal(0.0, 0.3))
            with pyro.plate("columns", n_features):
                pyro.sample("x", dist.Normal(loc[y], spread), obs=x)

    return model


def test_a_short_fit_with_nested_plates_and_a_wide_prior_finds_the_classes():
    X, y = blobs(60, gap=4)
    model = VariationalAgent(in_plates, max_iter=24, learning_rate=0.05, random_state=0)
    assert model.fit(X, keep(y, 20)).score(X, y) > 0.9
    rows, classes = model.sample(3000)
    means = [(rows[classes == at].mean(0) - X.mean(0)) / X.std(0) for at in range(3)]
    np.testing.assert_allclose(means, model.parameters_["loc"], atol=0.15)


@pytest.mark.parametrize(("size", "advice"), [(5, "subsample_size"), (None, r"\.float\(\)")])
def test_habits_from_pyros_tutorials_get_advice(size, advice):
    def make(n_classes, n_features):
        def model(x, y):
            with pyro.plate("rows", len(x), subsample_size=size):
                torch.nn.Linear(n_features, 1)(x if size else x.float())

        return model

    with pytest.raises(InputError, match=advice):
        VariationalAgent(make).fit(*blobs(20))


def test_the_vae_comes_from_a_recipe_learns_and_is_saved(tmp_path):
    model = genens.recipe(Path(__file__).parents[3] / "models/vae.toml")
    model.set_params(max_iter=30, random_state=0).fit(X, keep(Y, 30))
    assert model.score(X, Y) > 0.8
    assert model.loss_curve_[-5:].mean() < model.loss_curve_[:5].mean()
    assert list(model.parameters_["noise"].index) == ["length", "mass", "heat"]
    assert (model.sample(5)[0]["visits"] % 1 == 0).all()
    save_model(model, tmp_path / "m")
    loaded = load_model(tmp_path / "m", functions=[VAE])
    np.testing.assert_array_equal(loaded.score_samples(X), model.score_samples(X))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(InputError, match="'visits' as counts"):
        model.predict(X.assign(visits=2.5))


def test_the_vae_learns_from_a_consensus():
    agents = [("vae", VariationalAgent(VAE, max_iter=16)), genens.NaiveBayes()]
    model = genens.AgreementEnsemble(agents, schedule=genens.Rounds(folds=0), random_state=0)
    assert model.fit(X, keep(Y, 30)).score(X, Y) > 0.85


def test_a_family_learns_its_columns(tmp_path):
    model = PyroAgent(mixed_columns, inference=SVI(max_steps=50), random_state=0).fit(X, Y)
    save_model(model, tmp_path / "m")
    tables = load_model(tmp_path / "m", functions=[mixed_columns]).parameters_
    np.testing.assert_allclose(tables["rate"]["visits"], X.visits.groupby(Y).mean(), rtol=0.15)
    np.testing.assert_allclose(tables["mean"]["length"], X.length.groupby(Y).mean(), rtol=0.03)


def poisson(n_classes, n_features):
    rate = pyro.sample("rate", dist.Gamma(2.0, 0.5).expand([n_classes, n_features]).to_event(2))
    return dist.Poisson(rate).to_event(1)


def test_a_missing_count_is_left_out():
    counts = X[["visits"]].assign(calls=Y + 1)
    model = PyroAgent(poisson, standardize=False, inference=SVI(max_steps=8)).fit(counts, Y)
    tables = model.parameters_
    expected = stats.poisson.pmf(1, tables["rate"]["calls"]) @ tables["class_prior"].to_numpy()
    np.testing.assert_allclose(model.score_samples(counts[3:4]), np.log(expected))


def plain_normal(n_classes, n_features):
    def model(x, y):
        loc = pyro.sample("loc", dist.Normal(0.0, 3.0).expand([n_classes, n_features]).to_event(2))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Categorical(torch.ones(n_classes)), obs=y)
            pyro.sample("x", dist.Normal(loc[y], 1.0).to_event(1), obs=x)

    return model


def test_a_mean_field_guide_gives_draws_and_goes_to_arviz():
    X, y = blobs(40, n_columns=2, n_classes=2)
    model = VariationalAgent(plain_normal, autoguide="mean-field", standardize=False, n_draws=10)
    model.set_params(max_iter=60, learning_rate=0.2, random_state=0).fit(X, y)
    data = model.to_arviz()
    loc = data.posterior["loc"].to_numpy()[0]
    np.testing.assert_allclose(loc.mean(0), [X[y == 0].mean(0), X[y == 1].mean(0)], atol=0.3)
    joint = stats.norm.logpdf(X[:, None], loc[:, None]).sum(3) - np.log(2)
    np.testing.assert_allclose(data.log_likelihood["x"][0], joint[:, range(40), y], atol=1e-8)
    draws = model.predict_proba_draws(X)
    np.testing.assert_allclose(draws, special.softmax(joint, 2), atol=0.1)
    np.testing.assert_allclose(draws.mean(0), model.predict_proba(X), atol=1e-8)


def test_an_unfinished_or_collapsed_fit_warns():
    X, y = blobs(40, gap=9.0)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        VariationalAgent(plain_normal, standardize=False, max_iter=8).fit(X, y)
    with pytest.warns(genens.CollapseWarning):
        VariationalAgent(plain_normal, standardize=False, max_iter=1).fit(X + 1000, y)

from dataclasses import replace

import arviz as az
import matplotlib
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from matplotlib import pyplot
from scipy import special, stats

from genens import NUTS, SPODE, SVI, NaiveBayes, PyroAgent, load_model, save_model
from genens.inference.posterior import Posterior
from genens.inference.program import CLASS_PRIOR
from models.student_t import student_t
from tests.tables import blobs, keep, mixed

matplotlib.use("Agg")
X, Y = blobs(n_rows=300)
X = X * [1, 10, 100, 0.1] + 5


@pytest.fixture(scope="module")
def model():
    return NaiveBayes(inference=NUTS(n_draws=120, n_warmup=50), random_state=0).fit(X, keep(Y, 30))


@pytest.fixture(scope="module")
def data(model):
    return model.to_arviz()


def joint_by_hand(data):
    """Return log p(x, class) in the units of X, as (chains, draws, rows, classes)."""
    draws = {name: data.posterior[name].values[:, :, None] for name in data.posterior.data_vars}
    loc = X.mean(0) + X.std(0) * draws["loc"]
    cells = stats.norm.logpdf(X[:, None], loc, X.std(0) / np.sqrt(draws["precision"]))
    return cells.sum(-1) + np.log(draws[CLASS_PRIOR])


def test_short_chains_converge_on_300_rows(data):
    summary = az.summary(data, round_to="none")
    assert len(summary) == 3 + 2 * 12
    assert summary["r_hat"].astype(float).max() < 1.1
    assert not data.sample_stats["diverging"].any()
    assert data.posterior["loc"].dims == ("chain", "draw", "class", "numeric_feature")


def test_predictions_are_the_mean_over_draws(model, data):
    expected = special.softmax(joint_by_hand(data), axis=-1).mean((0, 1))
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_the_log_likelihood_is_joint_when_labelled_and_marginal_when_not(data):
    joint = joint_by_hand(data)
    expected = special.logsumexp(joint, axis=-1)
    expected[..., :30] = joint[..., np.arange(30), Y[:30]]
    np.testing.assert_allclose(data.log_likelihood["x"].sortby("row"), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_compare_prefers_the_model_that_can_fit_the_variances(data):
    settings = NUTS(n_draws=40, n_warmup=15, n_chains=1, max_tree_depth=3)
    rigid = NaiveBayes(variance="identity", inference=settings, random_state=0).fit(X, keep(Y, 30))
    assert az.compare({"rigid": rigid.to_arviz(), "free": data}).index[0] == "free"
    assert az.loo(data, pointwise=True).pareto_k.shape == (300,)


def test_traces_are_plotted(data):
    az.plot_trace(data, var_names=[CLASS_PRIOR])
    drawn = [line.get_ydata() for axes in pyplot.gcf().axes for line in axes.lines]
    pyplot.close("all")
    assert any(np.array_equal(line, data.posterior[CLASS_PRIOR][0, :, 0]) for line in drawn)


def loadings(n_classes, n_features):
    def site(name, *shape):
        return pyro.sample(name, dist.Normal(0.0, 1.0).expand(shape).to_event(len(shape)))

    site("links", n_features, n_features, 2)
    loc = site("loc", n_features, n_classes).T
    return dist.Normal(loc, 0.1, validate_args=False).to_event(1)


@pytest.fixture
def square():
    """As many classes as features, so that sizes alone cannot name an axis."""
    draws = {
        CLASS_PRIOR: torch.tensor([0.8, 0.2]),
        "links": torch.zeros(2, 2, 2),
        "loc": torch.tensor([[0.0, 10.0], [0.0, 20.0]]),
    }
    return Posterior(
        family=loadings,
        draws={name: value.double().expand(400, *value.shape) for name, value in draws.items()},
        n_chains=2,
        diverging=None,
        x=torch.tensor([[0.0, torch.nan], [10, 20], [0, 0]]).double(),
        targets=torch.tensor([[1.0, 0], [0, 1], [0, 0]]),
        rows=torch.tensor([0, 4, 7]),
        log_jacobian=torch.zeros(3),
        class_names=("no", "yes"),
        feature_names=("age", "mass"),
        dims={},
        coords={},
    )


def test_axes_are_named_by_tracing_unless_given(square):
    posterior = square.to_arviz(0).posterior
    assert posterior["loc"].dims[2:] == ("feature", "class")
    assert posterior["loc"].sel({"feature": "mass", "class": "yes"}).mean() == 20
    assert posterior["links"].dims[2:] == ("feature", "feature_2", "links_dim_2")
    named = replace(square, dims={"loc": ("side", "class")}, coords={"side": ("left", "right")})
    assert named.to_arviz(0).posterior["loc"].sel({"side": "left", "class": "yes"}).mean() == 10


def test_predictive_rows_keep_their_class_and_their_gaps(square):
    rows = square.to_arviz(0).posterior_predictive["x"]
    assert rows.sel(row=0, feature="mass").isnull().all()
    np.testing.assert_allclose(rows.sel(row=4).mean(("chain", "draw")), [10, 20], atol=0.03)
    assert (rows.sel(row=7, feature="age") > 5).values.mean() == pytest.approx(0.2, abs=0.06)
    np.testing.assert_array_equal(rows, square.to_arviz(0).posterior_predictive["x"])


@pytest.mark.filterwarnings("ignore:SVI has not converged")
@pytest.mark.parametrize("agent", [SPODE("colour"), PyroAgent(student_t)], ids=["spode", "own"])
def test_a_saved_posterior_of_any_family_still_goes_to_arviz(agent, tmp_path):
    X, y = mixed(45)
    short = SVI(guide="mean-field", max_steps=2, n_draws=5)
    if isinstance(agent, SPODE):
        short = NUTS(n_draws=5, n_warmup=2, n_chains=1, max_tree_depth=2)
    model = agent.set_params(inference=short, random_state=0).fit(X, keep(y, 30))
    save_model(model, tmp_path / "m")
    loaded = load_model(tmp_path / "m", functions=[student_t])
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X))
    shares = loaded.to_arviz().posterior["class_prior"]
    assert dict(shares.sizes) == {"chain": 1, "draw": 5, "class": 3}

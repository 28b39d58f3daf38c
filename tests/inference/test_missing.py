"""Missing cells are left out: against the marginals of SciPy, and sums over what is missing."""

from itertools import product

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

from genens import GaussianDiscriminant, InputError, PyroAgent, VariationalAgent
from genens.inference.missing import observed_log_density
from tests.tables import blobs, keep

X, Y = blobs(120, gap=3.0)
X = X + np.random.default_rng(1).normal(size=(120, 1))
GAPS = np.where(np.random.default_rng(2).random(X.shape) < 0.2, np.nan, X)
GAPS[0] = X[0]


def marginal(row, mean, covariance):
    seen = ~np.isnan(row)
    own = (mean[seen], covariance[np.ix_(seen, seen)])
    return stats.multivariate_normal.logpdf(row[seen], *own) if seen.any() else 0.0


@pytest.mark.parametrize("covariance", ["tied", "full"])
def test_a_gaussians_density_is_its_marginal(covariance):
    model = GaussianDiscriminant(covariance=covariance).fit(GAPS, keep(Y, 60))
    found = {name: table.to_numpy() for name, table in model.parameters_.items()}
    matrices = np.broadcast_to(found["covariance"].reshape(-1, 4, 4), (3, 4, 4))
    joint = [
        [marginal(row, *own) for own in zip(found["mean"], matrices, strict=True)] for row in GAPS
    ]
    expected = special.logsumexp(joint + np.log(found["class_prior"][:, 0]), axis=1)
    np.testing.assert_allclose(model.score_samples(GAPS), expected, atol=1e-6)


def test_a_gaussian_learns_no_spike_at_the_mean():
    rows, truth = blobs(2000, n_columns=2, n_classes=2, gap=6.0)
    rows[::3, 0] = np.nan
    model = GaussianDiscriminant(covariance="full").fit(rows, truth)
    np.testing.assert_allclose(model.means_, 6 * np.eye(2), atol=0.15)
    np.testing.assert_allclose(model.variances_, 1, atol=0.2)


def test_a_users_low_rank_normal_gives_its_marginal():
    factor, loc = torch.tensor(X[:4, :2]), torch.tensor(X[5])
    normal = dist.LowRankMultivariateNormal(loc, factor, torch.ones_like(loc))
    expected = [marginal(row, X[5], normal.covariance_matrix.numpy()) for row in GAPS]
    found = observed_log_density(normal, torch.tensor(GAPS))
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_users_independent_cells_are_fitted_to_those_that_are_there():
    def family(n_classes, n_features):
        prior = dist.Normal(0.0, 100.0).expand([n_classes, n_features])
        return dist.Normal(pyro.sample("loc", prior.to_event(2)), 1.0).to_event(1)

    model = PyroAgent(family, standardize=False, tol=1e-9, random_state=0).fit(GAPS, Y)
    expected = [np.nanmean(GAPS[own == Y], axis=0) for own in range(3)]
    np.testing.assert_allclose(model.parameters_["loc"], expected, atol=1e-3)


def test_a_missing_step_of_a_sequence_is_summed_out():
    logits = torch.tensor(X[:5, :2]).log_softmax(1)
    chain = dist.DiscreteHMM(logits[0], logits[1:3], dist.Bernoulli(logits=logits[3]), duration=4)
    complete = torch.tensor([[1.0, a, 0.0, b] for a, b in product((0, 1), repeat=2)]).double()
    found = observed_log_density(chain, complete[0] * torch.tensor([1, np.nan, 1, np.nan]))
    torch.testing.assert_close(found, chain.log_prob(complete).logsumexp(0))


def test_a_missing_step_of_a_random_walk_is_integrated_out():
    step, one = dist.Normal(torch.zeros(1).double(), 1.0).to_event(1), torch.eye(1).double()
    walk = dist.GaussianHMM(step, one, step, one, step, duration=4)
    covariance = 2 + np.minimum.outer(range(4), range(4)) + np.eye(4)
    expected = [marginal(row, np.zeros(4), covariance) for row in GAPS[:20]]
    found = observed_log_density(walk, torch.tensor(GAPS[:20, :, None]))
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_family_that_needs_whole_rows_says_so():
    def family(n_classes, n_features):
        loc = pyro.sample("loc", dist.Normal(0.0, 1.0).expand([n_classes, n_features]).to_event(2))
        return dist.MultivariateStudentT(4.0, loc, torch.eye(n_features))

    with pytest.raises(InputError, match="missing cells, which a MultivariateStudentT cannot"):
        PyroAgent(family).fit(GAPS, Y)


def whole_model(style):
    def make(n_classes, n_features):
        def plain(x, y):
            observe(x * 2 if style == "changed" else x, y, True)

        def masked(x, y, mask):
            observe(x, y, mask)

        def observe(x, y, mask):
            loc = pyro.param("loc", torch.zeros(n_classes, n_features))
            with pyro.plate("rows", len(x)):
                pyro.sample("y", dist.Categorical(torch.ones(n_classes)), obs=y)
                cells = dist.Normal(loc[y], 1.0)
                pyro.sample("x", (cells if mask is True else cells.mask(mask)).to_event(1), obs=x)

        return masked if style == "masked" else plain

    return make


@pytest.mark.filterwarnings("ignore:SVI has not converged")
@pytest.mark.parametrize("style", ["plain", "masked"])
def test_a_whole_model_scores_the_cells_that_are_there(style):
    settings = {"standardize": False, "max_iter": 20, "learning_rate": 0.3, "random_state": 0}
    model = VariationalAgent(whole_model(style), **settings).fit(GAPS, keep(Y, 60))
    cells = stats.norm.logpdf(GAPS[:, None], model.parameters_["loc"].to_numpy())
    expected = special.logsumexp(np.nansum(cells, axis=2), axis=1) - np.log(3)
    np.testing.assert_allclose(model.score_samples(GAPS), expected, atol=1e-6)


def test_a_whole_model_that_changes_the_cells_is_told_of_the_mask():
    with pytest.raises(InputError, match="argument named mask"):
        VariationalAgent(whole_model("changed"), max_iter=2).fit(GAPS, Y)

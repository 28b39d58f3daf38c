"""A user's family by quasi-Newton steps, against closed forms, SciPy, and exact scores."""

import warnings

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning

from genens import SVI, AgreementEnsemble, CollapseWarning, NaiveBayes, PyroAgent, Rounds
from genens.data.problem import Folds
from models.class_mixture import class_mixture
from models.factor_analyser import factor_analyser
from models.hierarchical import hierarchical
from models.student_t import student_t
from tests.tables import blobs, keep, mixed, problem_of

X, Y = blobs(150)


def located(kind):
    def family(n_classes, n_features):
        prior = dist.Normal(0.0, 3.0).expand([n_classes, n_features])
        return kind(pyro.sample("loc", prior.to_event(2)))

    return family


@pytest.mark.parametrize(
    "kind",
    [
        lambda loc: dist.StudentT(4.0, loc, 1.0).to_event(1),
        # A branch on a value cannot be batched.
        lambda loc: dist.StudentT(4.0 if loc.sum() < 1e9 else 9.0, loc, 1.0).to_event(1),
    ],
    ids=["batched", "one by one"],
)
def test_the_mode_is_the_one_that_scipy_finds(kind):
    def loss(flat):
        loc, log_shares = flat[:12].reshape(3, 4), special.log_softmax(flat[12:])
        joint = stats.t.logpdf(X[:, None] - loc, 4).sum(2) + log_shares
        rows = joint[np.arange(30), Y[:30]].sum() + special.logsumexp(joint[30:], 1).sum()
        return -rows - stats.norm.logpdf(loc, 0, 3).sum() - 0.1 * log_shares.sum()

    best = optimize.minimize(loss, np.r_[2 * np.eye(3, 4).ravel(), 0, 0, 0]).x
    model = PyroAgent(located(kind), standardize=False, tol=1e-8, random_state=0)
    found = model.fit(X, keep(Y, 30)).parameters_
    np.testing.assert_allclose(found["loc"], best[:12].reshape(3, 4), atol=0.02)
    np.testing.assert_allclose(
        found["class_prior"].iloc[:, 0], special.softmax(best[12:]), atol=2e-3
    )


def test_a_gaussian_family_reaches_the_density_of_the_closed_form():
    def gaussian(n_classes, n_features):
        prior = dist.LogNormal(0.0, 1.0).expand([n_classes, n_features])
        width = pyro.sample("width", prior.to_event(2))
        return located(lambda loc: dist.Normal(loc, width).to_event(1))(n_classes, n_features)

    rows, truth = blobs(600)
    models = (PyroAgent(gaussian, random_state=0), NaiveBayes())
    own, closed = (one.fit(rows, keep(truth, 30)).score_samples(rows).mean() for one in models)
    assert own == pytest.approx(closed, rel=1e-3)


@pytest.mark.parametrize("family", [student_t, factor_analyser])
def test_a_fold_in_a_batch_ends_as_it_would_alone(family):
    problem = problem_of(X, keep(Y, 45))
    replicas = Folds.draw(problem, 3, np.random.default_rng(0)).replicas(problem)
    found = []
    for own, at in ((replicas, 2), (replicas.select([2]), 0)):
        learner = PyroAgent(family).start_learner(problem, own, 0)
        learner.fit(None)
        found.append(learner.predictor().predict_raw(problem.table)[at].exp())
    torch.testing.assert_close(*found, atol=0.01, rtol=0)


def test_a_hierarchical_prior_learns_which_columns_tell():
    rows, truth = blobs(300, n_columns=12, gap=3.0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = PyroAgent(hierarchical, random_state=0).fit(rows, keep(truth, 15))
    assert model.score(rows, truth) > 0.93
    spread = model.parameters_["spread"].iloc[:, 0].to_numpy()
    assert spread[:3].min() > 3 * spread[3:].max()


def test_a_mixture_per_class_parts_a_checkerboard():
    rng = np.random.default_rng(0)
    corners = rng.integers(2, size=(300, 2))
    rows, truth = 5 * corners + rng.normal(size=(300, 2)), corners.sum(1) % 2
    model = PyroAgent(class_mixture, random_state=0).fit(rows, keep(truth, 40))
    assert model.score(rows, truth) > 0.95 > 0.7 > NaiveBayes().fit(rows, truth).score(rows, truth)


def test_the_gallery_joins_a_pool():
    extra = [(one.__name__, PyroAgent(one)) for one in (hierarchical, class_mixture)]
    model = AgreementEnsemble(extra_agents=extra, preset="fast", schedule=Rounds(folds=2))
    board = model.set_params(random_state=0).fit(X, keep(Y, 45)).leaderboard()
    assert board.after[["hierarchical", "class_mixture"]].min() > 0.7


@pytest.mark.filterwarnings("ignore:SVI has not converged")
@pytest.mark.parametrize("inference", ["em", SVI(max_steps=2)])
def test_a_collapse_is_never_silent(inference):
    blind = located(lambda loc: dist.Normal(0 * loc, 1.0).to_event(1))
    with pytest.warns(CollapseWarning, match="every row gets the class"):
        PyroAgent(blind, inference=inference).fit(X, keep(Y, 31))


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_a_scale_without_a_floor_survives_the_agreement():
    def laplace(n_classes, n_features):
        shape = (n_classes, n_features)
        centre = pyro.sample("centre", dist.Normal(0.0, 2.0).expand(shape).to_event(2))
        width = pyro.sample("width", dist.Gamma(3.0, 3.0).expand(shape).to_event(2))
        return dist.Laplace(centre, width).to_event(1)

    rows, truth = mixed()
    agents = [("laplace", PyroAgent(laplace, max_iter=30)), NaiveBayes()]
    model = AgreementEnsemble(agents, schedule=Rounds(folds=2), random_state=0)
    agents = model.fit(rows, keep(truth, 30)).agents_
    # On one-hot categories the first fit collapses. The consensus gives each class other values.
    assert agents["laplace"].parameters_["width"].to_numpy().min() < 1e-10
    assert agents["laplace+agreement"].parameters_["width"].to_numpy().min() > 1e-4
    assert agents["laplace+agreement"].score(rows, truth) > 0.7


def test_an_unfinished_fit_is_never_silent():
    with pytest.warns(ConvergenceWarning, match="not converged in 10 steps"):
        PyroAgent(factor_analyser, max_iter=1, tol=1e-9, random_state=0).fit(X, keep(Y, 30))

"""The mixture over columns and a number: EM is Pyro, and one component is linear regression."""

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy.stats import multivariate_normal, norm
from sklearn.linear_model import LinearRegression
from torch.distributions import biject_to

from genens import SVI, AgreementRegressor, InputError, MixtureRegressor, Rounds
from genens.agents.protocol import ConsensusTarget
from genens.data.problem import Replicas
from genens.inference.program import isolated
from tests.inference.test_em_is_pyro import CPU, log_density
from tests.tables import mixed


def two_lines(n_rows, n_labels, seed=0):
    """Two clusters in the columns, each with its own line."""
    rng = np.random.default_rng(seed)
    side = rng.choice([-1, 1], n_rows)
    X = rng.normal(size=(n_rows, 3)) + 1.5 * side[:, None]
    truth = 3 * side + side * (X[:, 0] - X[:, 1]) + 0.2 * rng.normal(size=n_rows)
    return X, np.where(np.arange(n_rows) < n_labels, truth, np.nan), truth


X_NUMBERS, Y, _ = two_lines(60, 25)
X_GAPS = np.where(np.random.default_rng(1).random(X_NUMBERS.shape) < 0.2, np.nan, X_NUMBERS)
MODELS = {
    "gaps": ({"n_components": 2}, X_GAPS),
    "one": ({"n_components": 1}, X_NUMBERS),
    "three": ({"n_components": 3, "ridge": 2.0}, X_NUMBERS),
    "mixed": ({"n_components": 2}, mixed(60)[0][["length", "round"]]),
    "one-dimension": ({"n_components": 2, "n_dimensions": 1}, X_NUMBERS),
}
SETTINGS = {"semi": (1.0, False), "agreeing": (0.3, True), "supervised": (0.0, False)}


# Agreeing has every term of the objective, so the other settings need fewer models.
CASES = [(m, s) for m in MODELS for s in SETTINGS if s == "agreeing" or m in ("one", "three")]


@pytest.fixture(params=[*CASES, ("gaps", "supervised")], ids="/".join)
def case(request):
    """A replica with bootstrap weights and some labels hidden."""
    (settings, X), (weight, agreeing) = MODELS[request.param[0]], SETTINGS[request.param[1]]
    agent, rng = MixtureRegressor(unlabeled_weight=weight, **settings), np.random.default_rng(0)
    weights, visible = rng.poisson(1.0, (1, 60)).astype(float), rng.random((1, 60)) < 0.8
    replicas = Replicas(torch.tensor(weights), torch.tensor(visible), (0,))
    learner = agent.start_learner(agent.read_problem(X, Y), replicas, 0)
    target = ConsensusTarget(torch.tensor(rng.normal(size=(1, 60, 1, 2))), 0.7)
    rows = learner.observations(0, target if agreeing else None)
    return learner.em(rows), learner.predictor().params, learner.program, rows


def test_objective_equals_the_log_density_and_never_falls(case):
    em, start, program, rows = case
    params = em.run(start, 20, -np.inf)[0]
    values = {name: value[0] for name, value in params.items()}
    objective = em.expect(params).objective.item()
    assert log_density(program, rows, values) == pytest.approx(objective, 1e-10)
    assert np.diff(em.losses).max() < 1e-10


def test_em_ends_where_the_gradient_is_zero(case):
    em, start, program, rows = case
    params = em.run(start, 3000, 1e-15)[0]
    with isolated(0, CPU):
        sites = poutine.trace(program.parameters).get_trace().nodes
    constrain = {name: biject_to(sites[name]["fn"].support) for name in params}
    free = {name: constrain[name].inv(params[name][0]).requires_grad_() for name in params}
    log_density(program, rows, {n: constrain[n](free[n]) for n in free}).backward()
    assert torch.cat([value.grad.flatten() for value in free.values()]).abs().max() < 1e-4


@pytest.mark.parametrize("n_dimensions", [None, 3])
def test_one_component_is_linear_regression(n_dimensions):
    X = X_NUMBERS * [1, 1000, 0.01] + 5
    exact = LinearRegression().fit(X[:25], Y[:25])
    model = MixtureRegressor(1, n_dimensions=n_dimensions, ridge=1e-10).fit(X, Y)
    np.testing.assert_allclose(model.predict(X), exact.predict(X), atol=1e-8)
    np.testing.assert_allclose(model.parameters_["slope"].loc[0], exact.coef_, rtol=1e-7)
    assert model.parameters_["intercept"].iloc[0, 0] == pytest.approx(exact.intercept_)
    by_default = MixtureRegressor(1).fit(X, Y)
    np.testing.assert_allclose(by_default.predict(X), exact.predict(X), atol=2e-3)


def test_predicts_the_mean_and_deviation_of_the_number_given_the_columns():
    model = MixtureRegressor(2, random_state=0).fit(X_NUMBERS, Y)
    predictor, tables, row = model.predictor_, model.parameters_, np.array([0.2, -0.3, 0.1])
    roots = predictor.family.columns.whitener(predictor.params)[0].numpy() / X_NUMBERS.std(0)
    grid, joint = np.linspace(-15, 15, 3001), 0
    for at, root in enumerate(roots):
        columns = multivariate_normal(tables["mean"].loc[at], np.linalg.inv(root.T @ root))
        line = tables["intercept"].iloc[at, 0] + tables["slope"].loc[at] @ row
        number = norm(line, tables["noise"].iloc[0, 0])
        joint += tables["share"].iloc[at, 0] * columns.pdf(row) * number.pdf(grid)
    mean = np.average(grid, weights=joint)
    deviation = np.average((grid - mean) ** 2, weights=joint) ** 0.5
    np.testing.assert_allclose(
        model.predict_encoded(model.encode([row]))[0], [mean, deviation], 1e-6
    )


def test_a_missing_cell_is_integrated_out_of_a_prediction():
    model = MixtureRegressor(2, random_state=0).fit(X_GAPS, Y)
    predictor, tables, grid = model.predictor_, model.parameters_, np.linspace(-12, 12, 2001)
    rows = np.c_[np.full_like(grid, 0.2), grid, np.full_like(grid, 0.1)]
    roots = predictor.family.columns.whitener(predictor.params)[0].numpy() / np.nanstd(X_GAPS, 0)
    shares, centres = tables["share"].values, tables["mean"].values
    density = sum(
        share * multivariate_normal(mean, np.linalg.inv(root.T @ root)).pdf(rows)
        for share, mean, root in zip(shares, centres, roots, strict=True)
    )
    means, deviations = model.predict_encoded(model.encode(rows)).T
    mean = np.average(means, weights=density)
    deviation = np.average(deviations**2 + (means - mean) ** 2, weights=density) ** 0.5
    found = model.predict_encoded(model.encode([[0.2, np.nan, 0.1]]))[0]
    np.testing.assert_allclose(found, [mean, deviation], 1e-6)


def test_unlabelled_rows_place_the_components():
    rng = np.random.default_rng(0)
    side = rng.choice([-1, 1], 600)
    X, truth = rng.normal(size=(600, 12)) + 0.7 * side[:, None], 5.0 * side
    y = np.where(np.arange(600) < 12, truth + 0.1 * rng.normal(size=600), np.nan)
    # With flat lines, all depends on which component a row falls in.
    flat = {"ridge": 1e4, "slope_shrinkage": 1e4, "random_state": 0}
    fits = [MixtureRegressor(2, unlabeled_weight=weight, **flat) for weight in (0, 1)]
    supervised, semi = (np.mean((fit.fit(X, y).predict(X) - truth) ** 2) for fit in fits)
    assert semi < 0.8 * supervised


def test_auto_weighs_unlabelled_rows_by_how_much_they_help():
    rng = np.random.default_rng(0)
    side = rng.choice([-1, 1], 600)
    X = rng.normal(size=(600, 12)) + 0.7 * side[:, None]
    y = np.where(np.arange(600) < 20, 5.0 * side + 0.1 * rng.normal(size=600), np.nan)
    flat = {"ridge": 1e4, "slope_shrinkage": 1e4, "random_state": 0}
    auto = MixtureRegressor(2, unlabeled_weight="auto", **flat).fit(X, y)
    assert auto.unlabeled_weight_ >= 0.1
    fixed = MixtureRegressor(2, unlabeled_weight=auto.unlabeled_weight_, **flat).fit(X, y)
    np.testing.assert_allclose(auto.predict(X), fixed.predict(X))
    # Here the unlabelled rows fall into two groups that say nothing of the target.
    X[20:] += 3 * rng.choice([-1, 1], (580, 1)) * np.resize([1, -1], 12)
    assert auto.fit(X, y).unlabeled_weight_ < 0.1
    member = AgreementRegressor([auto.set_params(max_iter=2)], schedule=Rounds(folds=2))
    assert np.isfinite(member.fit(X[:100], y[:100]).predict(X)).all()


@pytest.mark.filterwarnings("ignore:SVI has not converged")
@pytest.mark.parametrize(
    ("n_components", "inference"),
    [(2, SVI(max_steps=20)), (1, SVI(guide="mean-field", max_steps=20))],
)
def test_svi_keeps_the_answer_of_em(n_components, inference):
    X, y, truth = two_lines(120, 80)
    by_em = MixtureRegressor(n_components, tol=1e-9, random_state=0).fit(X, y)
    by_svi = MixtureRegressor(n_components, inference=inference, random_state=0).fit(X, y)
    assert np.abs(by_svi.predict(X) - by_em.predict(X)).mean() < 0.05 * truth.std()


@pytest.mark.parametrize("setting", [{"n_components": 0}, {"ridge": 0}, {"inference": "nuts"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        MixtureRegressor(**setting).fit(X_NUMBERS, Y)

"""EM is a faster way to the mode of the Pyro program, for every family."""

from itertools import cycle, product

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO
from sklearn.base import clone
from torch.distributions import biject_to

from genens import AODE, SPODE, SVI, TAN, GaussianDiscriminant, NaiveBayes
from genens.agents.generative.learners import labeled_start
from genens.agents.generative.networks import DrawnNetwork
from genens.agents.protocol import ConsensusTarget
from genens.data.problem import Replicas
from genens.inference import em as em_module
from genens.inference.program import Observations, Program, isolated
from tests.tables import blobs, keep, mixed, problem_of, tagged

CPU = torch.device("cpu")
X_MIXED, TRUTH = mixed(60)
X_NUMBERS = blobs(60)[0]
FAMILIES = {
    "per-class": (NaiveBayes(), X_MIXED),
    "per-class-complete": (NaiveBayes(shrinkage=3.0), X_NUMBERS),
    "shared": (NaiveBayes(variance="shared"), X_MIXED),
    "identity": (NaiveBayes(variance="identity"), X_NUMBERS),
    "categorical": (NaiveBayes(smoothing=0.5), X_MIXED[["colour", "round"]]),
    "multinomial": (NaiveBayes(smoothing=0.5), tagged(60)[0]),
    "tied": (GaussianDiscriminant(), X_MIXED),
    "full": (GaussianDiscriminant(covariance="full"), X_MIXED),
    "one-dimension": (GaussianDiscriminant(covariance="full", n_dimensions=1), X_MIXED),
    "tied-mixture": (GaussianDiscriminant(n_components=2), X_NUMBERS),
    "full-mixture": (GaussianDiscriminant(covariance="full", n_components=2), X_NUMBERS),
    "numeric-parent": (SPODE(parent="mass"), X_MIXED),
    "categorical-parent": (SPODE(parent="round", parent_shrinkage=2.0), X_MIXED),
    "two-parents-complete": (AODE(max_parents=2), X_NUMBERS),
    "all-categorical-parents": (AODE(), X_MIXED[["colour", "round"]]),
    "tree": (TAN(parent_shrinkage=3.0), X_MIXED),
    "network": (DrawnNetwork(3, shrinkage=2.0), X_MIXED.assign(constant=1.0)),
    "numeric-network": (DrawnNetwork(2), X_NUMBERS),
    "categorical-tree": (TAN(), X_MIXED[["colour", "round"]]),
}
SETTINGS = {"semi": (1.0, False), "agreeing": (0.3, True), "supervised": (0.0, False)}


class Case:
    """Two replicas: the plain fit, and one with bootstrap weights and some labels hidden."""

    def __init__(self, agent, X, unlabeled_weight, agreeing):
        problem = problem_of(X, keep(TRUTH, 21))
        rng = np.random.default_rng(0)
        weight = torch.tensor(np.stack([np.ones(60), rng.poisson(1.0, 60)]))
        visible = torch.tensor(np.stack([np.ones(60, bool), rng.random(60) < 0.8]))
        replicas = Replicas(weight, visible, (0, 1))
        consensus = torch.tensor(rng.dirichlet(np.ones(3), (2, 60, 1)))
        agent = clone(agent).set_params(unlabeled_weight=unlabeled_weight)
        self.family, self.evidence = agent.build_family(problem, replicas)
        # A one-dependence estimator repeats each replica for each of its parents.
        consensus = consensus.repeat_interleave(len(self.evidence.replicas) // 2, dim=0)
        self.guide = ConsensusTarget(consensus, 0.7) if agreeing else None
        self.start = labeled_start(self.family, self.evidence, 0)
        self.em = self.evidence.em(self.family, self.guide)

    def program(self, model):
        rows = self.evidence.observations(model, self.guide)
        return Program(self.family.select([model]), 3, rows.labeled.shape[1]), rows


def log_density(program, rows, values):
    with isolated(0, CPU):
        elbo = TraceEnum_ELBO(max_plate_nesting=1, strict_enumeration_warning=False)
        evaluate = elbo.differentiable_loss if values["class_prior"].requires_grad else elbo.loss
        return -evaluate(poutine.condition(program, values), lambda _: None, rows)


# Agreeing has every term of the objective, so the families take the other two settings in turn.
IN_TURN = zip(FAMILIES, cycle(["semi", "supervised"]))


@pytest.fixture(params=[*product(FAMILIES, ["agreeing"]), *IN_TURN], ids="/".join)
def case(request):
    family, setting = request.param
    return Case(*FAMILIES[family], *SETTINGS[setting])


def test_objective_equals_the_log_density(case):
    params = case.em.run(case.start, 2, 0.0)[0]
    for model, objective in enumerate(case.em.expect(params).objective.tolist()):
        values = {name: value[model] for name, value in params.items()}
        assert log_density(*case.program(model), values) == pytest.approx(objective, 1e-10)


def test_objective_never_falls(case):
    params, objectives = case.start, []
    for _ in range(12):
        expectation = case.em.expect(params)
        objectives.append(expectation.objective)
        params = case.em.maximize(expectation.statistics, expectation.class_counts)
    assert torch.stack(objectives).diff(dim=0).min() > -1e-9


def test_ends_where_the_gradient_is_zero(case):
    params = case.em.run(case.start, 3000, 1e-15)[0]
    for model in range(case.evidence.n_models):
        program, rows = case.program(model)
        with isolated(0, CPU):
            sites = poutine.trace(program.parameters).get_trace().nodes
        constrain = {name: biject_to(sites[name]["fn"].support) for name in params}
        free = {name: constrain[name].inv(params[name][model]).requires_grad_() for name in params}
        log_density(program, rows, {n: constrain[n](free[n]) for n in free}).backward()
        assert max(value.grad.abs().max() for value in free.values()) < 1e-4


def test_uncached_blocks_give_the_same_step(monkeypatch):
    cached = Case(*FAMILIES["tied"], 0.3, True)
    monkeypatch.setattr(em_module, "_CACHE_ELEMENTS", 0)
    streamed = Case(*FAMILIES["tied"], 0.3, True)
    for name, value in streamed.em.run(streamed.start, 3, 0.0)[0].items():
        torch.testing.assert_close(value, cached.em.run(cached.start, 3, 0.0)[0][name])


def test_log_likelihood_of_two_rows_by_hand():
    def unit_normals(n_classes, n_features):
        return dist.Normal(torch.tensor([[0.0], [2.0]]), 1.0).to_event(1)

    one = torch.ones(1, dtype=torch.float64)
    rows = Observations(0 * one[None], torch.tensor([0]), 1.0, one[None], 1.0)
    shares = {"class_prior": one.repeat(2) / 2}
    prior = dist.Dirichlet(1.1 * one.repeat(2)).log_prob(shares["class_prior"])
    likelihood = log_density(Program(unit_normals, 2, 1), rows, shares) - prior
    assert likelihood.item() == pytest.approx(-3.0310, abs=1e-4)


@pytest.mark.parametrize(
    ("agent", "X"),
    [FAMILIES["per-class"], (GaussianDiscriminant(), X_NUMBERS), FAMILIES["multinomial"]],
)
def test_svi_reaches_the_answer_of_em(agent, X):
    y = keep(TRUTH, 30)
    settings = {**agent.get_params(), "random_state": 0}
    by_em = type(agent)(**settings | {"tol": 1e-10, "max_iter": 1000}).fit(X, y)
    by_svi = type(agent)(**settings | {"inference": SVI(max_steps=100)}).fit(X, y)
    np.testing.assert_allclose(by_svi.predict_proba(X), by_em.predict_proba(X), atol=0.03)


def test_svi_in_minibatches_leaves_pyro_and_torch_as_they_were():
    X, y = blobs(300)
    state = torch.get_rng_state()
    inference = SVI(guide="mean-field", batch_size=32, max_steps=40, n_draws=10)
    model = NaiveBayes(inference=inference, random_state=0).fit(X, keep(y, 60))
    assert model.score(X, y) > NaiveBayes().fit(X, keep(y, 60)).score(X, y) - 0.03
    assert not list(pyro.get_param_store().keys())
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("agent", [NaiveBayes(), GaussianDiscriminant(covariance="full")])
def test_float32_products_on_large_tables_change_no_answer(agent, monkeypatch):
    X, y = blobs(8000, n_columns=20)
    fast = agent.set_params(max_iter=3).fit(X, keep(y, 300)).predict_proba(X)
    monkeypatch.setattr("genens.agents.generative.learners._LARGE", np.inf)
    assert 0 < np.abs(agent.fit(X, keep(y, 300)).predict_proba(X) - fast).max() < 1e-3

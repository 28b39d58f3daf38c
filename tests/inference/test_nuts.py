import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO
from scipy import stats

from genens import NUTS, InputError
from genens.agents.generative.families.gaussian import GaussianFamily
from genens.agents.generative.families.naive import NaiveFamily
from genens.inference.program import CLASS_PRIOR, CLASS_PSEUDO_ROWS, Observations, Program, isolated
from genens.inference.pyro_fits import Potential, fit_nuts, log_density
from genens.progress import listening

CPU = torch.device("cpu")
BRIEF = NUTS(n_draws=5, n_warmup=5, max_tree_depth=3)


def poisson(n_classes, n_features):
    rate = pyro.sample("rate", dist.Gamma(2.0, 1.0).expand((n_classes, n_features)).to_event(2))
    return dist.Poisson(rate).to_event(1)


def nested(n_classes, n_features):
    with pyro.plate("features", n_features), pyro.plate("classes", n_classes), pyro.plate("t", 2):
        terms = pyro.sample("terms", dist.Normal(0.0, 1.0))
    return dist.Normal(terms.sum(0), 1.0).to_event(1)


def branching(n_classes, n_features):
    loc = pyro.sample("loc", dist.Normal(0.0, 1.0).expand((n_classes, n_features)).to_event(2))
    return dist.Normal(loc, 1.0 if loc.sum() > 0 else 3.0).to_event(1)


def counts(n_unlabeled=8):
    generator = torch.Generator().manual_seed(0)
    x = torch.randint(3, (12 + n_unlabeled, 2), generator=generator).double()
    consensus = torch.rand(n_unlabeled, 2, generator=generator).double()
    return Observations(x[:12], (torch.arange(12) < 3).long(), 1.0, x[12:], 0.4, consensus)


FAMILIES = {
    "naive": NaiveFamily((3,), "per-class", 1.0, 1.0, torch.ones(1, 2, dtype=torch.bool)),
    "mixture": GaussianFamily(2, False, 2.0, 2),
    "poisson": poisson,
    "nested": nested,
    "branching": branching,
}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_potential_is_the_programs_log_density(name):
    program, rows = Program(FAMILIES[name], 2, 2), counts()
    elbo = TraceEnum_ELBO(max_plate_nesting=3, strict_enumeration_warning=False)
    with isolated(0, CPU), pyro.validation_enabled(False):
        potential = Potential(program, rows, {})
        for position in (direction := torch.randn(potential.size), -direction):
            params = potential.params(position)
            loss = elbo.loss(poutine.condition(program, data=params), lambda _: None, rows)
            summed = log_density(program, rows, poutine.condition(data=params))
            assert summed.item() == pytest.approx(-loss)

            flat = potential._centre + 3 * position
            torch.testing.assert_close(potential._slope(flat), potential._energy_and_gradient(flat))


def test_draws_follow_a_conjugate_posterior():
    rows = counts(n_unlabeled=0)
    settings = NUTS(n_draws=150, n_warmup=30)
    start = {"rate": torch.ones(2, 2).double(), CLASS_PRIOR: torch.tensor([0.7, 0.3]).double()}
    draws, diverging = fit_nuts(settings, Program(poisson, 2, 2), rows, start, 0)
    share = stats.beta(1 + CLASS_PSEUDO_ROWS + 9, 1 + CLASS_PSEUDO_ROWS + 3)
    pairs = [(draws[CLASS_PRIOR][:, 0], share)]
    for k in range(2):
        own = rows.labeled[rows.classes == k]
        for j in range(2):
            exact = stats.gamma(2 + own[:, j].sum().item(), scale=1 / (1 + len(own)))
            pairs.append((draws["rate"][:, k, j], exact))
    for sampled, exact in pairs:
        assert abs(sampled.mean().item() - exact.mean()) < 0.25 * exact.std()
        assert sampled.std().item() == pytest.approx(exact.std(), rel=0.25)
        assert stats.kstest(sampled, exact.cdf).statistic < 0.12
    assert diverging.shape == (300,)
    assert not diverging.any()


def test_divergences_are_reported():
    def cliff(n_classes, n_features):
        loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
        pyro.factor("wall", -1e6 * (loc.abs() > 0.5))
        return dist.Normal(torch.zeros(n_classes, n_features), 1.0).to_event(1)

    settings, start = (
        NUTS(n_draws=30, n_warmup=5, max_tree_depth=4),
        {"loc": torch.zeros(()).double()},
    )
    assert fit_nuts(settings, Program(cliff, 2, 2), counts(), start, 0)[1].any()


def test_a_fit_is_seeded_quiet_and_reports_progress_with_or_without_torchscript(capfd, monkeypatch):
    program, heard, state = Program(nested, 2, 2), [], torch.get_rng_state()
    with listening(lambda _, done, total: heard.append((done, total))):
        first, _ = fit_nuts(BRIEF, program, counts(), {}, 1)
    monkeypatch.delattr(torch.jit, "trace")
    monkeypatch.delattr(torch.jit, "optimized_execution")
    again, _ = fit_nuts(BRIEF, program, counts(), {}, 1)
    assert first["terms"].shape == (10, 2, 2, 2)
    torch.testing.assert_close(first["terms"], again["terms"])
    assert not torch.equal(first["terms"][:5], first["terms"][5:])
    assert heard[-1] == (20, 20)
    assert torch.equal(state, torch.get_rng_state())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("bad", [{"n_draws": 0}, {"n_chains": 1.5}, {"target_accept": 1.0}])
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        NUTS(**bad)

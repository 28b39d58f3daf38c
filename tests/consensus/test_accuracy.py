"""Accuracy from votes, against simulated voters, Pyro's own density and textbook intervals."""

import re
import warnings

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from scipy import stats

from genens import InputError
from genens.consensus import estimate_accuracy
from genens.consensus.dawid_skene import Patterns, sample_voters, voters_model
from genens.inference.program import isolated

pytestmark = pytest.mark.filterwarnings("error")


def vote(y, skills, n_classes, rng):
    shape = (len(skills), len(y))
    wrong = (y + rng.integers(1, n_classes, shape)) % n_classes
    return np.where(rng.random(shape) < np.array(skills)[:, None], y, wrong)


def covered(frame, truth):
    return ((frame.low <= truth) & (truth <= frame.high)).to_numpy()


def test_the_sampler_draws_from_the_pyro_model():
    votes = np.array([[0, 0, 1, 1, 1, 1], [0, 1, 1, -1, 0, 1], [0, 0, 1, 1, 1, 0]])
    patterns = Patterns(votes, 2)
    patterns.one_coin = torch.tensor([False, False, True])
    with isolated(0, torch.device("cpu")), pyro.plate("from the prior", 100_000):
        trace = poutine.trace(voters_model).get_trace(patterns)
    weights = trace.nodes["votes"]["fn"].log_factor.softmax(0)
    posterior = sample_voters(patterns, lambda truth: truth[:, 0], 0)
    for found, name in ((posterior.truth, "_RETURN"), (posterior.confusion, "in_use")):
        expected = torch.tensordot(weights, trace.nodes[name]["value"], 1)
        np.testing.assert_allclose(found, expected, atol=0.04)


def test_independent_voters_are_covered_and_estimated_closely():
    rng, hits, errors = np.random.default_rng(0), [], []
    for n_classes in (2, 3) * 2:
        y = rng.integers(n_classes, size=500)
        votes = vote(y, rng.uniform(0.65, 0.9, 6), n_classes, rng)
        frame = estimate_accuracy(np.eye(n_classes)[votes], coverage=0.9)
        hits.append(covered(frame, (votes == y).mean(1)))
        errors.append(abs(frame.accuracy - (votes == y).mean(1)))
    assert np.mean(hits) > 0.85
    assert np.mean(errors) < 0.015


@pytest.mark.parametrize(("n_agents", "note"), [(3, "cannot identify.*bounds"), (7, None)])
def test_agents_that_read_one_noisy_signal_are_covered(n_agents, note):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    signal = 2 * y - 1 + rng.normal(0, 0.9, 3000)
    votes = (signal + rng.normal(0, 0.8, (n_agents, 3000)) > 0).astype(int)
    with warnings.catch_warnings(action="ignore"):
        frame = estimate_accuracy(np.eye(2)[votes], coverage=0.9)
    assert covered(frame, (votes == y).mean(1)).all()
    assert list(frame.identified) == [note is None] * n_agents
    assert note is None or re.search(note, frame.attrs["notes"][0])


def test_an_abstention_is_no_vote():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1500)
    votes = vote(y, rng.uniform(0.6, 0.9, 12), 3, rng)
    votes[rng.random(votes.shape) < 0.6] = -1
    votes[0], votes[1] = -1, np.where((y == 2) & (rng.random(1500) < 0.2), 2, -1)
    P = 1.0 * (votes[..., None] == np.arange(3))
    with pytest.warns(UserWarning, match="1 of 12 agents: they name one class"):
        frame = estimate_accuracy(P)
    with pytest.warns(UserWarning, match="one class"):
        assert frame.equals(estimate_accuracy(np.where(P.any(-1, keepdims=True), P, np.nan)))
    assert list(frame.votes) == list((votes >= 0).sum(1))
    assert list(frame.identified) == [False, False] + [True] * 10
    assert frame.loc[0, ["accuracy", "low", "high"]].isna().all()
    truth = (votes == y).sum(1)[2:] / (votes >= 0).sum(1)[2:]
    np.testing.assert_allclose(frame.accuracy[2:], truth, atol=0.04)


def test_many_classes_and_an_agent_below_chance():
    rng, skills = np.random.default_rng(0), [0.9, 0.85, 0.8, 0.8, 0.01]
    votes = vote(rng.integers(17, size=500), skills, 17, rng)
    np.testing.assert_allclose(estimate_accuracy(np.eye(17)[votes]).accuracy, skills, atol=0.05)


def test_labels_on_all_rows_give_the_share_and_jeffreys_interval_for_new_rows():
    P, y = np.eye(2)[[[0] * 16 + [1] * 4, [1] * 20]], [0] * 20
    np.testing.assert_allclose(estimate_accuracy(P, y)[["low", "high"]], [[0.8, 0.8], [0, 0]])
    expected = stats.beta([[16.5], [0.5]], [[4.5], [20.5]]).ppf([0.025, 0.975])
    # The ends are quantiles of 2,000 draws, with a standard error of 0.007.
    found = estimate_accuracy(P, y, new_rows=True)[["low", "high"]]
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_many_labels_are_averaged():
    rng, skills = np.random.default_rng(0), np.array([[0.9, 0.8, 0.7, 0.9], [0.7, 0.9, 0.9, 0.8]])
    P = np.stack([vote(rng.integers(2, size=1500), own, 2, rng) for own in skills], axis=-1)
    found = estimate_accuracy(P, multilabel=True)
    np.testing.assert_allclose(found.accuracy, skills.mean(0), atol=0.02)


def test_a_clique_is_noticed_and_labels_repair_it():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    leader = vote(y, [0.65], 2, rng)[0]
    votes = np.vstack([vote(leader, [0.95] * 4, 2, rng), vote(y, [0.85] * 3, 2, rng)])
    P, truth = np.eye(2)[votes], (votes == y).mean(1)
    with pytest.warns(UserWarning, match="err together.*allow for that") as caught:
        misled = estimate_accuracy(P)
    assert misled.attrs["notes"] == [str(caught[0].message)]
    assert covered(misled, truth).all()
    repaired = estimate_accuracy(P, np.where(np.arange(4000) < 200, y, -1))
    assert covered(repaired, truth).all()
    assert (repaired.high - repaired.low).max() < 0.15


def test_labels_expose_a_mistake_that_all_agents_share():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    P = np.eye(2)[vote(vote(y, [0.75], 2, rng)[0], [0.95] * 5, 2, rng)]
    assert estimate_accuracy(P).accuracy.min() > 0.9
    frame = estimate_accuracy(P, np.where(np.arange(3000) < 60, y, -1))
    assert covered(frame, 0.75 * 0.95 + 0.25 * 0.05).all()


def test_copies_are_named():
    rng = np.random.default_rng(0)
    votes = vote(rng.integers(2, size=200), [0.7, 0.8], 2, rng)[[0, 1, 0]]
    with pytest.warns(UserWarning, match="cannot identify"):
        frame = estimate_accuracy(np.eye(2)[votes])
    assert "agents 0 and 2 cast the same vote" in frame.attrs["notes"][1]


def test_it_repeats_and_leaves_global_state_alone():
    P, before = np.random.default_rng(0).dirichlet([1, 1], (3, 5)), torch.get_rng_state()
    with warnings.catch_warnings(action="ignore"):
        assert estimate_accuracy(P).equals(estimate_accuracy(P))
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((2, 5, 2), {}, "at least three agents"),
        ((3, 5, 2), {"coverage": 95}, "coverage must be"),
        ((3, 5, 2), {"y": [0, 1]}, "y has 2 rows"),
        ((3, 5, 500), {}, "Merge rare classes"),
    ],
)
def test_bad_input(shape, settings, message):
    with pytest.raises(InputError, match=message):
        estimate_accuracy(np.full(shape, 1 / shape[-1]), **settings)

import tracemalloc
from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from genens import InputError
from genens.diversity import (
    consensus_information_loss,
    information,
    pairwise_information,
    plug_in_information,
)
from genens.diversity.decisions import rank_by_information

LN2 = np.log(2)
XOR = np.eye(2)[[[0, 0, 1, 1], [0, 1, 0, 1]]], [0, 1, 1, 0]


def noisy(agents, rows, classes=3, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    guesses = rng.integers(classes, size=(agents, rows))
    return np.where(rng.random((agents, rows)) < noise, guesses, y), y


def whole(decisions):
    return np.unique(decisions, axis=1, return_inverse=True)[1].ravel()


def total_correlation(decisions):
    return sum(entropy(np.bincount(o)) for o in decisions) - entropy(np.bincount(whole(decisions)))


def given(y, measure, decisions):
    return sum(np.mean(y == c) * measure(decisions[:, y == c]) for c in np.unique(y))


def test_xor_members_say_nothing_alone_and_everything_together():
    found = plug_in_information(*XOR)
    assert (found.relevance, found.redundancy, found.order) == pytest.approx((0, 0, 2))
    assert (found.joint, found.conditional_redundancy) == pytest.approx((LN2, LN2))
    assert pairwise_information(*XOR, n_permutations=0).interaction[0, 1] == pytest.approx(LN2)


def test_parity_needs_the_full_order():
    bits = np.array(list(product([0, 1], repeat=3))).T
    P, y = np.eye(2)[bits], bits.sum(0) % 2
    assert plug_in_information(P, y).joint == pytest.approx(LN2)
    assert plug_in_information(P, y, order=2).joint == pytest.approx(0)


@pytest.mark.parametrize("seed", range(12))
def test_exact_terms_match_their_definitions_and_bound_the_tree(seed):
    votes, y = noisy(2 + seed % 4, 30 + 20 * seed, seed=seed)
    exact, tree = (plug_in_information(np.eye(3)[votes], y, order=order) for order in ("exact", 2))
    assert exact.joint == pytest.approx(mutual_info_score(whole(votes), y))
    assert exact.agent_relevance == pytest.approx([mutual_info_score(o, y) for o in votes])
    assert exact.redundancy == pytest.approx(total_correlation(votes))
    assert exact.conditional_redundancy == pytest.approx(given(y, total_correlation, votes))
    for each in (exact, tree):
        total = each.relevance - each.redundancy + each.conditional_redundancy
        assert each.joint == pytest.approx(total)
    for term in ("joint", "redundancy", "conditional_redundancy"):
        assert getattr(tree, term) <= getattr(exact, term) + 1e-9


def test_fifty_copies_say_what_one_says():
    votes, y = noisy(1, 1000)
    found = plug_in_information(np.eye(3)[votes.repeat(50, 0)], y, n_permutations=2)
    assert found.order == 2
    assert found.joint == pytest.approx(mutual_info_score(votes[0], y))
    assert found.redundancy == pytest.approx(49 * entropy(np.bincount(votes[0])))


def test_the_tree_recovers_independent_agents_and_stays_below_the_entropy():
    votes, y = noisy(4, 20_000)
    exact, tree = (
        plug_in_information(np.eye(3)[votes], y, order=at, n_permutations=0) for at in (4, 2)
    )
    assert tree.joint == pytest.approx(exact.joint, abs=0.01)
    votes, y = noisy(50, 2000)
    many = plug_in_information(np.eye(3)[votes], y, n_permutations=0)
    assert 0.95 * many.target_entropy < many.joint <= many.target_entropy


def test_the_baseline_exposes_counting_on_noise():
    votes, y = noisy(8, 500, noise=1)
    exact, auto = (
        plug_in_information(np.eye(3)[votes], y, order=order) for order in ("exact", "auto")
    )
    assert exact.joint > 0.9
    assert auto.joint < 0.2
    for each in (exact, auto):
        assert each.baseline == pytest.approx(each.joint, abs=0.05)


def test_pairs_match_scikit_learn():
    votes, y = noisy(3, 200)
    votes[2] = 1
    found = pairwise_information(np.eye(3)[votes], y, n_permutations=0)
    for pair in product(range(3), repeat=2):
        two = votes[list(pair)]
        assert found.mutual[pair] == pytest.approx(mutual_info_score(*two))
        expected = given(y, lambda rows: mutual_info_score(*rows), two)
        assert found.conditional[pair] == pytest.approx(expected)
    assert pairwise_information(np.eye(3)[votes]).conditional is None


def test_ranking_follows_the_greedy_rule():
    votes, y = noisy(8, 150)
    chosen = []

    def gain(at):
        # Relevance - redundancy + conditional redundancy against one agent is I(O_i; Y | O_j).
        alone = mutual_info_score(votes[at], y)
        extra = [
            mutual_info_score(whole(votes[[at, other]]), y) - mutual_info_score(votes[other], y)
            for other in chosen
        ]
        return np.mean(extra or alone)

    for _ in range(8):
        chosen.append(max(set(range(8)) - set(chosen), key=gain))
    assert rank_by_information(votes[None], y[None], 20) == chosen


@pytest.mark.parametrize("bad", [{"order": 3}, {"order": "low"}, {"n_permutations": -1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        plug_in_information(*XOR, **bad)


def test_hundreds_of_labels_are_permuted_once_each():
    rng = np.random.default_rng(0)
    P, Y = rng.random((2, 10, 210)), rng.integers(2, size=(10, 210))
    default, once = (
        plug_in_information(P, Y, multilabel=True, n_permutations=n) for n in (None, 1)
    )
    assert default.baseline == once.baseline == pytest.approx(default.joint, abs=0.03)


def test_pairs_with_hundreds_of_classes_match_scikit_learn():
    decisions, _ = noisy(agents=6, rows=1500, classes=500)
    found = pairwise_information(np.eye(500, dtype=np.float32)[decisions], n_permutations=0).mutual
    assert found[1] == pytest.approx([mutual_info_score(decisions[1], row) for row in decisions])


def test_a_thousand_classes_fit_in_little_memory():
    y = np.arange(2000) % 1000
    P = np.broadcast_to(np.eye(1000, dtype=np.float32)[y], (3, 2000, 1000))
    tracemalloc.start()
    try:
        assert plug_in_information(P, y, n_permutations=0).joint == pytest.approx(np.log(1000))
        assert tracemalloc.get_traced_memory()[1] < 2**29
    finally:
        tracemalloc.stop()


def gaussian_agents(agents, rows, rng):
    """Return overconfident agents on two Gaussians whose columns hold 0.337 nats, and the truth."""
    y = rng.permutation(rows) % 2
    X = rng.normal(size=(rows, 20)) + (y[:, None] - 0.5) * 2 / 20**0.5
    positive = expit(rng.normal(1, 1, (agents, 20)) @ X.T)
    return np.stack([1 - positive, positive], axis=-1), y


def test_few_labels_give_no_more_than_the_columns_hold():
    rng = np.random.default_rng(0)
    draws = [gaussian_agents(25, 30, rng) for _ in range(12)]
    found = [information(P, y, n_permutations=0) for P, y in draws]
    assert np.mean([plug_in_information(*one, n_permutations=0).joint for one in draws]) > 0.5
    assert 0.15 < np.mean([each.joint for each in found]) < 0.337
    assert sum(each.low <= 0.337 <= each.high for each in found) >= 10


def test_many_labels_give_what_the_columns_hold_and_no_less_than_the_consensus():
    P, y = gaussian_agents(25, 4000, np.random.default_rng(0))
    found = information(P, y, consensus_proba=P[0], n_permutations=0)
    assert found.low < 0.337 < found.high < found.low + 0.05
    assert found.consensus < found.joint - 0.05
    assert consensus_information_loss(P, y, P[0]) == found.joint - found.consensus


def test_the_estimate_finds_what_only_a_pattern_holds():
    P, y = np.tile(XOR[0], (1, 100, 1)), XOR[1] * 100
    found = information(P, y)
    assert (found.relevance, found.redundancy, found.consensus) == pytest.approx(
        (0, 0, 0), abs=0.01
    )
    assert (found.joint, found.conditional_redundancy) == pytest.approx((LN2, LN2), abs=0.02)


@pytest.mark.parametrize("agents", [3, 25])
def test_independent_agents_show_no_redundancy(agents):
    votes, y = noisy(agents, 60, noise=1)
    counted, found = plug_in_information(np.eye(3)[votes], y), information(np.eye(3)[votes], y)
    assert counted.redundancy > 0.1
    assert (found.redundancy, found.conditional_redundancy) == (0, 0)
    assert found.relevance < counted.relevance / 2
    pairs = pairwise_information(np.eye(3)[votes], y).conditional
    assert pairs[np.triu_indices(agents, 1)].mean() < 0.04


def test_the_corrected_terms_match_those_of_the_population():
    # Each agent is right 2/3 of the time, and errs on its own. A copy repeats all of its entropy.
    votes, y = noisy(2, 3000)
    each, given_truth = np.log(3) - entropy([4, 1, 1]), entropy([4, 1, 1])
    found = information(np.eye(3)[votes[[0, 1, 1]]], y)
    assert found.agent_relevance == pytest.approx([each] * 3, abs=0.03)
    assert found.conditional_redundancy == pytest.approx(given_truth, abs=0.03)
    assert found.redundancy == pytest.approx(2 * np.log(3) - entropy([2, 1, 1]), abs=0.03)

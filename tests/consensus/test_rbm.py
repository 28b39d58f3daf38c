from itertools import product

import numpy as np
import pytest
import torch
from sklearn.naive_bayes import CategoricalNB

from experiments.benchmarks.consensus_votes import balanced_accuracies
from genens.consensus import RBM
from genens.data.votes import encode_votes

ACCURACIES = np.array([0.9, 0.8, 0.7, 0.6])


def simulate(shape, n_classes):
    rng = np.random.default_rng(0)
    truth = rng.integers(n_classes, size=shape)
    wrong = [(truth + rng.integers(1, n_classes, shape)) % n_classes for _ in ACCURACIES]
    right = [rng.random(shape) < accuracy for accuracy in ACCURACIES]
    return np.where(right, truth, wrong), truth


def test_likelihood_and_posterior_match_enumeration():
    P, y = simulate((50, 3), 2)
    y[np.random.default_rng(1).random(y.shape) < 0.7] = -1
    model = RBM().fit(P, y, multilabel=True)
    proba = model.predict_proba(P)
    marginal = observed = 0
    parameters = zip(model.hidden_bias_, model.visible_bias_, model.weights_, strict=True)
    for label, (a, b, w) in enumerate(parameters):
        mass = {
            v: np.exp([a * h + b @ v + h * (w @ v) for h in (0, 1)])
            for v in product((0, 1), repeat=len(P))
        }
        partition = np.sum(list(mass.values()))
        for row, h in enumerate(y[:, label]):
            joint = mass[tuple(P[:, row, label])] / partition
            marginal += np.log(joint.sum())
            observed += np.log(joint.sum() if h < 0 else joint[h])
            assert proba[row, label] == pytest.approx(joint[1] / joint.sum())
    assert model.log_likelihood(P) == pytest.approx(marginal, abs=1e-9)
    assert model.log_likelihood(P, y) == pytest.approx(observed, abs=1e-9)


def test_with_every_label_it_is_naive_bayes_on_the_votes():
    votes, y = simulate(200, 3)
    P = np.eye(3)[votes]
    model = RBM(pseudo_count=3).fit(P, y)
    peer = CategoricalNB(alpha=1, class_prior=(np.bincount(y) + 3) / 209).fit(votes.T, y)
    np.testing.assert_allclose(model.predict_proba(P), peer.predict_proba(votes.T))
    joint = peer.predict_joint_log_proba(votes.T)
    assert model.log_likelihood(P, y) == pytest.approx(joint[range(200), y].sum())


def test_probabilities_are_fractional_counts():
    model = RBM(pseudo_count=2).fit([[[0.9], [0.5], [0.2]]], [1, 1, 0], multilabel=True)
    assert model.visible_bias_.item() == pytest.approx(np.log(1.2 / 1.8))
    assert model.weights_.item() == pytest.approx(np.log(2.4 / 1.6) - np.log(1.2 / 1.8))


def test_em_never_lowers_the_likelihood():
    votes, y = simulate(300, 3)
    P, y[20:] = np.eye(3)[votes], -1
    fits = [RBM(pseudo_count=1e-9, max_iter=n).fit(P, y) for n in range(1, 12)]
    assert (np.diff([fit.log_likelihood(P, y) for fit in fits]) > 0).all()


def test_accuracies_are_recovered_without_labels():
    P, _ = simulate((20_000, 2), 2)
    model = RBM().fit(P, multilabel=True)
    log_odds = np.log(ACCURACIES / (1 - ACCURACIES))
    np.testing.assert_allclose(model.weights_, [2 * log_odds] * 2, rtol=0.12)
    np.testing.assert_allclose(model.trust_, log_odds / log_odds.sum(), atol=0.02)


def test_labels_fitted_together_match_labels_fitted_alone():
    P, _ = simulate((300, 8), 2)
    P[..., 0] = 0
    model = RBM(tol=1e-9, max_iter=5000)
    together = model.fit(P, multilabel=True).predict_proba(P)
    alone = [model.fit(one, multilabel=True).predict_proba(one) for one in np.split(P, 8, axis=2)]
    np.testing.assert_allclose(together, np.hstack(alone), atol=1e-4)


def test_a_warm_start_carries_on():
    votes = encode_votes(simulate((200, 2), 2)[0], True)
    targets = torch.zeros_like(votes[0])
    first = RBM(max_iter=2, tol=0).learn_combiner(votes, targets)
    resumed = RBM(max_iter=2, tol=0).learn_combiner(votes, targets, first)
    straight = RBM(max_iter=5, tol=0).learn_combiner(votes, targets)
    torch.testing.assert_close(resumed.weights, straight.weights)


def test_mode_is_the_likeliest_class():
    P = np.eye(3)[simulate(100, 3)[0]]
    expected = np.eye(3)[RBM().fit(P).predict(P)]
    np.testing.assert_array_equal(RBM(output="mode").fit(P).predict_proba(P), expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("dream-s1", 98.30), ("dream-s2", 97.19), ("dream-s3", 97.64), ("magic", 79.46)],
)
def test_real_votes_match_an_independent_implementation(real_data, name, expected):
    scores = balanced_accuracies(real_data / "votes" / f"{name}.csv.xz")
    assert scores["RBM"] == pytest.approx(expected, abs=0.3)
    assert scores["RBM"] > scores["vote"]

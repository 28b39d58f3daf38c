"""The classes' shares, where the labels may have been picked class by class."""

import numpy as np
import pytest
import torch
from scipy.special import expit
from scipy.stats import beta, dirichlet_multinomial, multivariate_normal

from genens import AgreementEnsemble, GaussianDiscriminant, NaiveBayes, Rounds
from genens.data.tasks import classification_task
from genens.evaluation import label_shift
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.label_shift import (
    ColumnEvidence,
    ShareEstimate,
    _log_dirichlet_multinomial,
    aligned,
)


def scored(counts, gap, rng):
    """Rows of two normal classes, with the probabilities that equal shares would give."""
    truth = np.repeat([0, 1], counts)
    of_second = expit(gap * (rng.normal(size=len(truth)) + gap * (truth - 0.5)))
    return np.column_stack([1 - of_second, of_second]), np.eye(2)[truth]


def estimate(labels, others, gap, rng):
    proba, truth = scored(labels, gap, rng)
    return ShareEstimate(proba, truth, scored(others, gap, rng)[0], np.ones(len(truth), bool))


def test_the_prior_of_the_counts_is_scipys():
    counts = np.array([15, 20, 4])
    ours = _log_dirichlet_multinomial(counts, 4) - _log_dirichlet_multinomial(counts, 1)
    scipys = [dirichlet_multinomial.logpmf(counts, np.full(3, one), 39) for one in (4, 1)]
    assert ours == pytest.approx(scipys[0] - scipys[1])


def test_a_folds_temperature_and_bias_are_taken_out():
    rng = np.random.default_rng(0)
    labeled, others, replica = (
        rng.normal(size=(6, 1)),
        rng.normal(size=(50, 1)),
        np.arange(6) % 2 + 1,
    )
    scale, bias = np.array([1, 0.1, 0.5]), np.array([0, 1, -0.3])
    out_of_fold = expit(scale[replica, None] * labeled + bias[replica, None])
    by_replica = expit(scale[:, None, None] * others + bias[:, None, None])
    np.testing.assert_allclose(aligned(out_of_fold, replica, by_replica), expit(labeled))


def test_picked_labels_give_intervals_that_hold_the_true_share():
    rng = np.random.default_rng(0)
    found = [estimate([20, 15], [1900, 100], 3, rng) for _ in range(100)]
    assert np.mean([one.picked for one in found]) > 0.9
    assert np.mean([one.shares[1] for one in found]) == pytest.approx(0.05, abs=0.05)
    assert np.mean([one.interval()[0][1] <= 0.05 <= one.interval()[1][1] for one in found]) >= 0.8


def test_uneven_random_labels_keep_their_shares():
    rng = np.random.default_rng(0)
    found = [estimate([85, 15], [1700, 300], 3, rng) for _ in range(50)]
    assert np.mean([one.picked for one in found]) < 0.1


def test_scores_that_tell_nothing_leave_the_beta_posterior_of_random_labels():
    found = estimate([190, 10], [500, 500], 0, np.random.default_rng(0))
    (_, low), (_, high) = found.interval()
    assert found.shares[1] == pytest.approx(0.05, abs=0.02)
    assert low == pytest.approx(beta(11, 191).ppf(0.05), abs=0.005)
    assert high == pytest.approx(beta(11, 191).ppf(0.95), abs=0.015)


def test_the_columns_likelihood_is_a_mixture_of_scipys_normals():
    points, truth = np.array([[1.0], [2.0], [3.0], [-1.0], [0.5]]), np.eye(2)[[0, 0, 0, 1, 1]]
    ours = ColumnEvidence(points, np.ones(1), 50).log_likelihood(truth, 1 - np.eye(2), None)
    noise = np.diag([(2 + 15) / (3 + 14) / 3, (1.125 + 15) / (2 + 14) / 2])
    for at in (60, 80, 92):
        lever = np.array([1, 0]) - label_shift._GRID[at]
        density = sum(
            chance * multivariate_normal.pdf([2, -0.25], cov=cov)
            for distance in label_shift._DISTANCES
            for shift, chance in zip(label_shift._SHIFTS, (0.6, 0.2, 0.2), strict=True)
            for cov in [noise + shift + 1 / 50 + distance * np.outer(lever, lever)]
        )
        assert ours[at, 0] == pytest.approx(np.log(2 * np.pi * density))


def test_the_columns_find_a_rare_class_where_the_scores_tell_nothing():
    rng, shares = np.random.default_rng(0), []
    for _ in range(20):
        proba, truth = scored([20, 15], 0, rng)
        points = rng.normal(size=(35, 8)) + 0.7 * (truth[:, 1:] - 0.05)
        columns, others = ColumnEvidence(points, np.full(8, 1 / 8), 2000), np.full((2000, 2), 0.5)
        shares.append(ShareEstimate(proba, truth, others, np.ones(35, bool), None, columns).shares)
    assert np.mean(shares, 0)[1] < 0.15


@pytest.fixture(scope="module")
def picked():
    """15 labels of a class that has 5% of the rows, and 20 of the other."""
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [1900, 100])
    X = rng.normal(size=(2000, 3)) + 1.6 * truth[:, None]
    y = np.where((np.arange(2000) < 20) | (np.arange(2000) >= 1985), truth, -1)
    agents = [GaussianDiscriminant(unlabeled_weight=0), NaiveBayes(unlabeled_weight=0)]
    model = AgreementEnsemble(agents, schedule=Rounds(n_rounds=0), random_state=0)
    return model.fit(X, y), X, y, truth


def test_the_estimated_shares_reach_every_answer(picked):
    model, X, y, truth = picked
    share = model.class_shares(X).loc[1]
    assert share.low <= 0.05 <= share.high
    assert share.share < 0.15
    assert model.predict_proba(X)[:, 1].mean() < 0.15
    accuracy = np.mean((model.predict(X) == truth)[y < 0])
    assert model.estimate_.low <= accuracy <= model.estimate_.high
    assert accuracy > 0.94
    assert model.estimate_.baseline > 0.85
    assert "shares_estimated" in [note.code.replace("-", "_") for note in model.notes_]
    assert model.checks_.empty


@pytest.mark.filterwarnings("ignore::genens.CheckWarning")
def test_a_class_prior_overrides_the_estimate(picked):
    model, X, y, truth = picked
    settings = model.get_params(deep=False) | {"class_prior": [20 / 35, 15 / 35]}
    by_counts = AgreementEnsemble(**settings).fit(X, y)
    assert by_counts.estimate_.baseline == pytest.approx(20 / 35)
    assert np.mean(by_counts.predict(X) != truth) > np.mean(model.predict(X) != truth)
    assert by_counts.predict_proba(X)[:, 1].mean() > 1.3 * model.predict_proba(X)[:, 1].mean()


def test_sets_cover_the_rare_class(picked):
    model, X, _, truth = picked
    sets = model.predict_set(X, 0.9)
    assert sets[truth == 1, 1].mean() >= 0.8
    assert sets[truth == 0, 0].mean() >= 0.8
    assert sets.sum(1).mean() < 1.6


def test_the_target_of_agreement_takes_the_true_shares():

    task, votes = classification_task([0, 1], -1), torch.tensor([[[[0.4, 0.6]]]])
    target = Rounds(sharpen=1).shaped_target(task, votes, torch.tensor([[3.0, 1.0]]))
    np.testing.assert_allclose(target.ravel(), [1.2 / 1.8, 0.6 / 1.8], rtol=1e-6)


def test_a_matched_target_has_the_true_shares():
    task, of_second = classification_task([0, 1], -1), torch.linspace(0.05, 0.95, 100)
    votes = torch.stack([1 - of_second, of_second], -1)[None, :, None]
    factors, shares = torch.tensor([[1.6, 0.4]]), torch.tensor([[[0.5, 0.5]]])
    target = Rounds(target="matched").shaped_target(task, votes, factors, shares)
    assert target[..., 1].mean().item() == pytest.approx(0.2, abs=0.011)


@pytest.mark.parametrize("gap", [0, 2])
def test_random_labels_of_even_classes_are_seldom_called_picked(gap):
    rng = np.random.default_rng(0)
    few, many = ([estimate([n, n + 4], [900, 900], gap, rng) for _ in range(40)] for n in (13, 48))
    assert np.mean([one.picked > 0.5 for one in few + many]) <= 0.1
    assert np.mean([ClassWeights.from_estimate(one).prior is None for one in many]) >= 0.85


@pytest.mark.parametrize("labels", [[50, 50], [55, 45]])
def test_many_picked_labels_are_still_found(labels):
    found = estimate(labels, [1800, 200], 2, np.random.default_rng(0))
    assert found.picked > 0.5
    assert found.shares[1] == pytest.approx(0.1, abs=0.12)

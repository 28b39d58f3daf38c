from dataclasses import astuple
from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy, gmean
from sklearn.metrics import cohen_kappa_score, log_loss

from genens import InputError, diversity
from genens.diversity import inputs

WITH_LABELS = [
    lambda P, y, **kind: astuple(diversity.log_loss_decomposition(P, y, **kind)),
    lambda P, y, **kind: astuple(diversity.brier_decomposition(P, y, **kind)),
    lambda P, y, **kind: astuple(diversity.bias_variance_diversity([P, P[::-1]], y, **kind)),
    lambda P, y, **kind: astuple(diversity.pairwise_information(P, y, n_permutations=0, **kind)),
    lambda P, y, **kind: astuple(diversity.pairwise_measures(P, y, **kind)),
    lambda P, y, **kind: diversity.plug_in_information(P, y, order=2, **kind).joint,
    lambda P, y, **kind: diversity.consensus_information_loss(P, y, P.mean(0), **kind),
]


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(inputs, "_CHUNK_ELEMENTS", 200)


def draw(agents=3, rows=80, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(classes), (agents, rows)), rng.integers(classes, size=rows)


def test_divergences_match_scipy():
    P, _ = draw()
    expected = entropy(P[:, None], P[None], axis=-1).mean(-1)
    np.testing.assert_allclose(diversity.pairwise_kl(P), expected, atol=1e-12)
    expected = jensenshannon(P[0], P[1], axis=1) ** 2
    np.testing.assert_allclose(diversity.jensen_shannon(P, [3, 3, 0]), expected)


def test_zeros_give_finite_results():
    P = [[[1, 0]], [[0, 1]]]
    assert diversity.pairwise_kl(P)[0, 1] == pytest.approx(np.log(1e12))
    assert diversity.jensen_shannon(P) == pytest.approx([np.log(2)])
    found = diversity.log_loss_decomposition(P, [0])
    assert (found.ensemble, found.members - found.diversity) == pytest.approx([np.log(2)] * 2)


@pytest.mark.parametrize("seed", range(8))
def test_losses_match_their_definitions_and_add_up(seed):
    P, y = draw(1 + seed, classes=2 + seed % 3, seed=seed)
    weights = np.random.default_rng(seed).random(len(P))
    log = diversity.log_loss_decomposition(P, y, weights)
    centre = gmean(P, weights=weights[:, None, None])
    assert log.ensemble == pytest.approx(log_loss(y, centre / centre.sum(1, keepdims=True)))
    assert log.members == pytest.approx(np.average([log_loss(y, p) for p in P], weights=weights))
    brier = diversity.brier_decomposition(P, y, weights)
    misses = np.average(P, axis=0, weights=weights) - np.eye(P.shape[2])[y]
    assert brier.ensemble == pytest.approx((misses**2).sum(1).mean())
    for each in (log, brier):
        assert each.ensemble == pytest.approx(each.members - each.diversity)


@pytest.mark.parametrize(("loss", "seed"), list(product(["log", "brier"], range(4))))
def test_bias_variance_and_diversity_add_up(loss, seed):
    P, y = draw(12, seed=seed)
    Ps = P.reshape(1 + seed, -1, 80, 3)
    found = diversity.bias_variance_diversity(Ps, y, loss)
    assert found.loss == pytest.approx(found.bias + found.variance - found.diversity)
    if loss == "brier":
        assert found.variance == pytest.approx(Ps.var(0).sum(-1).mean())
        assert found.diversity == pytest.approx(Ps.var(1).sum(-1).mean())


def test_classic_measures_by_hand():
    first, second, y = [0] * 6 + [1] * 4, [0] * 4 + [1, 1, 0, 1, 1, 1], [0] * 10
    P = np.eye(2)[[first, second, y]]
    found = diversity.pairwise_measures(P, y)
    assert (found.disagreement[0, 1], found.double_fault[0, 1]) == pytest.approx((0.3, 0.3))
    assert found.q[0, 1] == pytest.approx((4 * 3 - 2 * 1) / (4 * 3 + 2 * 1))
    assert found.correlation[0, 1] == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert found.kappa[0, 1] == pytest.approx(cohen_kappa_score(first, second))
    assert np.isnan([found.q[0, 2], found.correlation[0, 2], found.kappa[2, 2]]).all()
    assert diversity.pairwise_measures(P).q is None


@pytest.mark.parametrize("measure", WITH_LABELS)
def test_unknown_targets_are_skipped_and_classes_may_have_names(measure):
    P, y = draw()
    named = [*np.array(list("abc"))[y[:50]].tolist(), *[None] * 30]
    np.testing.assert_allclose(measure(P, named), measure(P[:, :50], y[:50]))
    with pytest.raises(InputError, match="no target in y is known"):
        measure(P, [-1] * 80)


@pytest.mark.parametrize("measure", WITH_LABELS)
def test_labels_count_alike_however_many_cells_are_known(measure):
    rng = np.random.default_rng(0)
    P, Y = rng.random((3, 80, 3)), rng.integers(2, size=(80, 3))
    Y[40:, 1] = Y[:, 2] = -1
    each = [measure(np.stack([1 - P[..., at], P[..., at]], -1), Y[:, at]) for at in (0, 1)]
    np.testing.assert_allclose(measure(P, Y, multilabel=True), np.mean(each, axis=0), atol=1e-12)


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1], "abc"])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights must be 3"):
        diversity.jensen_shannon(draw()[0], weights)


def test_a_bad_row_in_a_late_chunk_can_be_found():
    P, _ = draw()
    P[1, 70] = 0
    with pytest.raises(InputError, match=r"agent 1, row 10 .* from row 60"):
        diversity.pairwise_kl(P)

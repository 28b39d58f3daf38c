import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from genens.consensus import TrainableVote


@pytest.mark.parametrize(("concentration", "first"), [(1.0, 3 / 4), (1.3, 3.3 / 4.6), (3, 5 / 8)])
def test_agents_that_never_agree_share_by_their_wins(concentration, first):
    P = np.eye(3)[[[0] * 6, [1] * 6]]
    # Both rule out the fifth row's class, and the sixth is unlabelled.
    trust = TrainableVote(concentration).fit(P, [0, 0, 0, 1, 2, -1]).trust_
    np.testing.assert_allclose(trust, [first, 1 - first], atol=1e-6)


@pytest.mark.parametrize("concentration", [1.0, 1.01, 1.3])
@pytest.mark.parametrize("n_rows", [4, 200])
def test_no_worse_than_scipy(concentration, n_rows):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=n_rows)
    skill = np.linspace(-1, 2, 8)[:, None, None]
    P = softmax(3 * (skill * np.eye(4)[y] + rng.normal(size=(8, n_rows, 4))), axis=-1)
    P = np.concatenate([P, P[-1:]])

    def loss(w):
        return -np.log(w @ P[:, range(n_rows), y]).sum() - (concentration - 1) * np.log(w).sum()

    peer = minimize(lambda z: loss(softmax(z)), np.zeros(9), tol=1e-10)
    trust = TrainableVote(concentration).fit(P, y).trust_
    assert trust.sum() == pytest.approx(1)
    assert loss(trust) <= peer.fun + 1e-6


def test_labels_share_one_set_of_weights():
    P = np.stack([np.ones((2, 2)), np.zeros((2, 2))])
    model = TrainableVote(1.0).fit(P, [[1, 1], [0, -1]], multilabel=True)
    np.testing.assert_allclose(model.predict_proba(P), 2 / 3, atol=1e-6)

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from genens import NaiveBayes, SelectionEnsemble
from tests.tables import blobs, keep


def test_cv_picks_the_best_candidate_and_refits_it_on_all_labels():
    X, y = blobs(300, n_columns=6)
    candidates = [
        ("parrot", KNeighborsClassifier(1), [3, 4, 5]),
        ("good", NaiveBayes(), [0, 1, 2]),
        ("weak", NaiveBayes(), [0]),
    ]
    model = SelectionEnsemble(candidates, 1, criterion="cv", random_state=0).fit(X, keep(y, 90))
    assert model.agent_names_ == ["good"]
    assert model.leaderboard().trust.to_dict() == {"good": 1, "parrot": 0, "weak": 0}
    alone = NaiveBayes().fit(X[:, :3], keep(y, 90))
    np.testing.assert_allclose(model.predict_proba(X), alone.predict_proba(X[:, :3]))


def test_choosing_among_many_does_not_inflate_the_estimate():
    best, estimates = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        candidates = [(str(column), NaiveBayes(), [column]) for column in range(30)]
        model = SelectionEnsemble(candidates, 1, criterion="cv", random_state=0)
        model.fit(rng.normal(size=(80, 30)), np.arange(80) % 2)
        best.append(model.leaderboard().before.max())
        estimates.append(model.estimate_.value)
    assert np.mean(best) > 0.6
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.07)

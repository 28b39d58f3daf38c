import numpy as np
import pytest
from scipy.stats import entropy
from sklearn import metrics

from genens.studies.metrics import METRICS, Answers, score

RNG = np.random.default_rng(0)


def test_classes_match_scikit_learn_and_scipy():
    votes, y = RNG.dirichlet(np.ones(3), (2, 50)), RNG.integers(3, size=50)
    proba = votes.mean(0)
    decided = proba.argmax(1)
    expected = {
        "error": 1 - metrics.accuracy_score(y, decided),
        "balanced_error": 1 - metrics.balanced_accuracy_score(y, decided),
        "log_loss": metrics.log_loss(y, proba),
        "brier": metrics.brier_score_loss(y, proba),
        "average_precision": metrics.average_precision_score(np.eye(3)[y], proba),
        "kl": entropy(votes, votes[::-1], axis=2).mean(),
        "jensen_shannon": entropy(votes, proba[None], axis=2).mean(),
        "disagreement": (votes[0].argmax(1) != votes[1].argmax(1)).mean(),
        "plug_in_information": metrics.mutual_info_score(y, [3, 1] @ votes.argmax(2)),
        "ambiguity": np.square(votes - proba).sum(2).mean(),
    }
    found = score(Answers(y, decided, proba, lambda: votes), list(expected))
    assert found == pytest.approx(expected, rel=1e-5)


def test_unknown_cells_are_skipped_and_a_single_model_has_no_diversity():
    truth, proba = np.array([[1, 0], [0, -1]]), np.array([[0.8, 0.6], [0.1, 0.9]])
    found = score(Answers(truth, proba > 0.5, proba, None), list(METRICS))
    assert found["error"] == pytest.approx(1 / 3)
    assert found["log_loss"] == pytest.approx(-np.log(0.8 * 0.4 * 0.9) / 3)
    assert found["brier"] == pytest.approx(2 * (0.04 + 0.36 + 0.01) / 3)
    assert np.isnan(found["kl"])


def test_agents_that_guess_have_no_information():
    votes, y = RNG.dirichlet(np.ones(3), (10, 60)), RNG.integers(3, size=60)
    cell = Answers(y, votes[0].argmax(1), votes[0], lambda: votes)
    found = score(cell, ["plug_in_information", "joint_information", "redundancy"])
    assert found.pop("plug_in_information") > 0.5
    assert max(found.values()) < 0.1

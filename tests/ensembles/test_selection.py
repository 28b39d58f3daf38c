import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from genens import InputError, NaiveBayes, SelectionEnsemble, load_model, save_model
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


def with_a_copy():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    X = y[:, None] * [0, 1.6, 2.4] + rng.normal(size=(600, 3))
    columns = {"noise": [0], "other": [1], "best": [2], "copy": [2]}
    return [(name, NaiveBayes(), own) for name, own in columns.items()], X, y


def test_information_is_the_default_and_passes_over_a_copy(tmp_path):
    candidates, X, y = with_a_copy()
    by_score = SelectionEnsemble(candidates, 2, criterion="cv", random_state=0).fit(X, y)
    assert by_score.ranking_ == ["best", "copy"]
    model = SelectionEnsemble(candidates, 2, random_state=0).fit(X, y)
    assert model.ranking_ == ["best", "other"]
    alone = [NaiveBayes().fit(X[:, [at]], y).predict_proba(X[:, [at]]) for at in (1, 2)]
    np.testing.assert_allclose(model.predict_proba(X), np.mean(alone, axis=0), atol=1e-6)
    save_model(model, tmp_path / "model")
    assert load_model(tmp_path / "model").ranking_ == ["best", "other"]


def test_information_is_judged_on_held_out_rows():
    _, X, y = with_a_copy()
    candidates = [("parrot", KNeighborsClassifier(1), [0]), ("honest", NaiveBayes(), [1])]
    assert SelectionEnsemble(candidates, 1, random_state=0).fit(X, y).ranking_ == ["honest"]


def test_too_few_labels_keep_every_candidate():
    candidates, X, y = with_a_copy()
    model = SelectionEnsemble(candidates, 2, random_state=0).fit(X, keep(y, 4))
    assert model.ranking_ == ["noise", "other", "best", "copy"]


def test_an_unknown_criterion_is_refused():
    candidates, X, y = with_a_copy()
    with pytest.raises(InputError, match="'information', 'cv'"):
        SelectionEnsemble(candidates, criterion="best").fit(X, y)

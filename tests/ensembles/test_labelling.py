import warnings

import numpy as np
import pytest
from scipy import sparse, stats

import genens
from genens import AgreementEnsemble, Bagging, InputError, NaiveBayes, Rounds, SelectionEnsemble
from genens.ensembles.votes import proba_and_disagreement


def small(**settings):
    agents = [("a", NaiveBayes(max_iter=3)), ("b", NaiveBayes(variance="shared", max_iter=3))]
    schedule = Rounds(n_rounds=0, folds=5)
    return AgreementEnsemble(agents, schedule=schedule, random_state=0, **settings)


def overlapping(labels=(30, 20), rows=(320, 80)):
    """Two Gaussians 2 apart on the first column, and so many labels for each."""
    truth = np.repeat([0, 1], rows)
    X = np.random.default_rng(0).normal(size=(len(truth), 2)) + np.outer(truth, [2, 0])
    rank = np.concatenate([np.arange(count) for count in rows])
    return X, np.where(rank < np.take(labels, truth), truth, -1), truth


def held_out_hits(model):
    record = model.evaluation_.out_of_fold
    return record.proba.argmax(1) == record.truth.argmax(1)


@pytest.fixture(scope="module")
def plain():
    """A model that takes the labels' counts for the shares."""
    with warnings.catch_warnings(action="ignore", category=genens.CheckWarning):
        return small(class_prior=[0.6, 0.4]).fit(*overlapping()[:2])


def test_suggestions_are_uncertain_unlabelled_and_spread(plain):
    X, y, _ = overlapping()
    rows = plain.suggest(X, y, n=5)
    margin = np.where(y < 0, np.abs(np.diff(plain.predict_proba(X))[:, 0]), np.inf)
    assert len(set(rows)) == 5
    assert set(rows) < set(np.argsort(margin)[:50])
    assert set(rows) != set(np.argsort(margin)[:5])
    assert (np.diff(margin[rows]) >= 0).all()
    np.testing.assert_array_equal(rows, plain.suggest(X, y, n=5))
    assert sorted(plain.suggest(X, y, n=1000)) == np.flatnonzero(y < 0).tolist()
    assert not len(plain.suggest(X, np.zeros(len(X))))
    with pytest.raises(InputError, match="400 rows"):
        plain.suggest(X, y[:5])


def test_copies_are_not_suggested(plain):
    X = overlapping()[0]
    copies = np.tile(X[25:45], (30, 1))
    rows = plain.suggest(copies, np.full(600, -1), n=15)
    assert sorted(rows % 20) == list(range(5, 20))


def test_suggestions_for_sparse_rows_with_several_labels():
    counts = np.random.default_rng(0).poisson(0.7, size=(150, 12))
    Y = (counts[:, :3] > 0).astype(float)
    Y[40:], Y[30:40, 0] = np.nan, np.nan
    X = sparse.csr_array(counts.astype(float))
    model = AgreementEnsemble([NaiveBayes(max_iter=2)], schedule=Rounds(n_rounds=0), random_state=0)
    rows = model.fit(X, Y, selected=range(10)).suggest(X, Y, n=6)
    assert len(set(rows)) == 6
    assert rows.min() >= 40
    assert model.estimate_.n_rows == 30
    for settings in ({"class_prior": [0.5, 0.5]}, {"decision": "balanced"}):
        with pytest.raises(InputError, match="multi-label"):
            small(**settings).fit(X, Y)


def test_selected_labels_train_but_are_not_scored(plain):
    X, y, _ = overlapping()
    hits, rows = held_out_hits(plain), plain.evaluation_.out_of_fold.rows
    assert 0 < hits.mean() < 1
    model = small().fit(X, y, selected=[*rows[~hits], 100])
    np.testing.assert_array_equal(model.agent_proba(X), plain.agent_proba(X))
    assert (model.estimate_.value, model.estimate_.n_rows) == (1, hits.sum())
    np.testing.assert_array_equal(model.evaluation_.out_of_fold.scored, hits)
    votes = model.evaluation_.out_of_fold.votes[0].argmax(1) == y[rows]
    assert model.leaderboard().loc["a", "before"] > votes.mean()
    assert model.unlabeled_effect_.supervised > plain.unlabeled_effect_.supervised
    assert model.fit(X, y).estimate_.n_rows == 50


def test_too_few_random_labels_give_no_estimate():
    X, y, _ = overlapping()
    model = SelectionEnsemble([NaiveBayes(max_iter=2)]).fit(X, y, selected=np.arange(400) >= 9)
    assert model.estimate_ is None
    assert "selected labels (41)" in model.notes_[0]


def test_a_class_may_have_only_selected_labels():
    X, y, _ = overlapping()
    y[[100, 101]] = 2
    estimate = small(class_prior=[0.6, 0.2, 0.2]).fit(X, y, selected=[100, 101]).estimate_
    assert np.isnan(estimate.per_class["recall"][2])
    assert estimate.baseline == pytest.approx(0.75)


@pytest.mark.parametrize("selected", [[True], [400], [-1], [0.5], [[1]], np.arange(400) % 2])
def test_a_bad_selection_is_refused(selected):
    with pytest.raises(InputError, match="selected"):
        small().fit(*overlapping()[:2], selected=selected)


def test_the_prior_reweights_probabilities_and_the_estimate(plain):
    X, y, _ = overlapping()
    model = small(class_prior={1: 0.1, 0: 0.9}).fit(X, y)
    expected = plain.predict_proba(X) * [0.9 / 0.6, 0.1 / 0.4]
    np.testing.assert_allclose(model.predict_proba(X), expected / expected.sum(1, keepdims=True))
    hits, estimate = held_out_hits(model), model.estimate_
    assert estimate.value == pytest.approx(0.9 * hits[:30].mean() + 0.1 * hits[30:].mean())
    assert estimate.baseline == pytest.approx(0.9)
    # Wilson's bounds lie 1.645 of their own standard errors from the score.
    effective_rows = 1 / (0.9**2 / 30 + 0.1**2 / 20)
    for bound in (estimate.low, estimate.high):
        error = np.sqrt(bound * (1 - bound) * (1.65 / effective_rows + 1 / (len(y) - 50)))
        assert abs(bound - estimate.value) / error == pytest.approx(stats.norm.ppf(0.95))


@pytest.mark.parametrize(
    "prior", [[1], [0.5, 0.6], [1, 0], [np.nan, 1], {0: 1}, {0: 0.5, 7: 0.5}, "balanced", 0.5]
)
def test_a_bad_prior_is_refused(prior):
    with pytest.raises(InputError, match="class_prior"):
        small(class_prior=prior).fit(*overlapping()[:2])


def test_equal_counts_warn_only_where_the_shares_cannot_be_estimated():
    X, y, _ = overlapping(labels=(8, 8))
    with pytest.warns(genens.ClassPriorWarning):
        model = small().set_params(schedule=Rounds(n_rounds=0, calibrate=False)).fit(X, y)
    assert any("class_prior" in note for note in model.notes_)
    with warnings.catch_warnings(action="error", category=genens.ClassPriorWarning):
        small().fit(X, y)
        small(class_prior=[0.5, 0.5]).fit(X, y)
        small().fit(X[y >= 0], y[y >= 0])
        small().fit(*overlapping(labels=(2, 2))[:2])


def test_a_balanced_decision_is_fixed_at_fit_and_saved(tmp_path):
    X, y, _ = overlapping()
    genens.save_model(small(decision="balanced", class_prior=[0.9, 0.1]).fit(X, y), tmp_path / "m")
    model = genens.load_model(tmp_path / "m")
    proba = model.predict_proba(X)
    expected = (proba / proba.mean(0)).argmax(1)
    assert expected.sum() > proba.argmax(1).sum()
    np.testing.assert_array_equal(model.predict(X[320:]), expected[320:])
    np.testing.assert_array_equal(model.transduction_[y < 0], expected[y < 0])
    found = (model.evaluation_.out_of_fold.proba / proba.mean(0)).argmax(1)[30:].mean()
    assert model.estimate_.per_class["recall"][1] == pytest.approx(found)


@pytest.mark.parametrize(
    "model", [small(class_prior=[0.9, 0.1]), Bagging(NaiveBayes(max_iter=2), 3, random_state=0)]
)
def test_one_pass_gives_what_two_do(model):
    X, y, _ = overlapping()
    proba, disagreement = proba_and_disagreement(model.fit(X, y), model.encode(X))
    np.testing.assert_allclose(proba, model.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(disagreement, model.disagreement(X))

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import average_precision_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

from genens import AgreementEnsemble, InputError, NaiveBayes, Rounds, load_model, save_model
from genens.data.sparse_views import Latent, TfIdf
from tests.estimators import every_estimator, name_of, small_network
from tests.tables import keep, problem_of, tagged

X, Y = tagged()


@pytest.fixture(params=every_estimator(), ids=name_of)
def model(request):
    model = clone(request.param).set_params(random_state=0)
    is_in_rounds = getattr(model, "schedule", None) == "rounds"
    return model.set_params(schedule=Rounds(folds=2)) if is_in_rounds else model


@pytest.mark.parametrize("is_sparse", [True, False])
def test_it_learns_from_partly_known_labels_or_refuses_clearly(model, is_sparse, tmp_path):
    rows = X if is_sparse else X.toarray()
    given = np.column_stack([keep(Y, 100), np.zeros(200)])
    # No row is known in full, so a fit that skipped such rows would learn nothing.
    given[np.arange(200), np.arange(200) % 4] = np.nan
    tags = get_tags(model)
    if not tags.classifier_tags.multi_label or (is_sparse and not tags.input_tags.sparse):
        with pytest.raises(InputError, match=r"sparse|multi-label"):
            model.fit(rows, given)
        return
    proba = model.fit(rows, given).predict_proba(rows)
    assert proba.shape == (200, 4)
    assert np.isfinite(proba).all()
    assert average_precision_score(Y[100:], proba[100:, :3]) > 0.7
    assert (model.transduction_ == given)[given >= 0].all()
    save_model(model, tmp_path / "m")
    loaded = load_model(tmp_path / "m", functions=[small_network])
    np.testing.assert_allclose(loaded.predict_proba(rows), proba, rtol=1e-12)


def test_sparse_input_is_never_made_dense(monkeypatch):
    wide = sparse.hstack([X, sparse.csr_array((200, 2000))])
    monkeypatch.delattr(sparse._compressed._cs_matrix, "toarray")
    model = AgreementEnsemble(schedule=Rounds(folds=2), random_state=0).fit(wide, keep(Y[:, 0], 60))
    assert model.score(wide, Y[:, 0]) > 0.9


def test_scikit_learn_agents_get_what_they_can_take():
    agents = [MultinomialNB(), DecisionTreeClassifier(), LinearDiscriminantAnalysis()]
    model = AgreementEnsemble(agents, random_state=0).fit(
        X, pd.DataFrame(keep(Y, 120), columns=list("abc"))
    )
    assert model.leaderboard().before.min() > 0.6
    estimate, truth = (
        model.estimate_,
        average_precision_score(Y[120:], model.predict_proba(X)[120:]),
    )
    assert estimate.metric == "macro average precision"
    assert estimate.low < estimate.value == pytest.approx(truth, abs=0.05)
    assert estimate.per_class.labels.to_dict() == dict(zip("abc", Y[:120].sum(0), strict=True))


def test_each_label_is_its_own_multinomial_model():
    proba = NaiveBayes().fit(X, Y).predict_proba(X)
    for label, y in enumerate(Y.T):
        shares = (np.bincount(y) + 0.1) / 200.2
        expected = MultinomialNB(class_prior=shares).fit(X, y).predict_proba(X)[:, 1]
        np.testing.assert_allclose(proba[:, label], expected)


def test_tfidf_and_its_svd_match_scikit_learn():
    table = problem_of(X, Y).table
    expected = TfidfTransformer(sublinear_tf=True).fit_transform(X).toarray()
    np.testing.assert_allclose(table.view(TfIdf.fit(table)).dense(), expected)
    # At full rank the SVD only rotates the rows.
    view = Latent.fit(table, 30)
    rotated = (table.view(view) * view.scale + view.mean).numpy()
    np.testing.assert_allclose(rotated @ rotated.T, expected @ expected.T, atol=1e-5)


def test_labels_without_a_positive_are_reported():
    given = np.column_stack([Y, np.zeros(200)])
    assert "1 of the 4 labels" in " ".join(AgreementEnsemble([NaiveBayes()]).fit(X, given).notes_)


def test_bad_multilabel_or_sparse_input_is_named():
    with pytest.raises(InputError, match="row 0, column 1 holds 2"):
        NaiveBayes().fit(X[:2], [[0, 2], [1, 1]])
    with pytest.raises(InputError, match="negative"):
        NaiveBayes().fit(-X, Y)
    with pytest.raises(InputError, match="NUTS takes dense"):
        NaiveBayes(inference="nuts").fit(X, Y[:, 0])


def test_labels_without_a_positive_count_as_zero_in_the_estimate():
    late = np.arange(len(Y))[:, None] % 50 == [0, 1, 2]
    late[:120] = False
    model = AgreementEnsemble([NaiveBayes()], random_state=0)
    estimate = model.fit(X, keep(np.hstack([Y, late]), 120)).estimate_
    truth = average_precision_score(np.hstack([Y, late])[120:], model.predict_proba(X)[120:])
    assert estimate.value == pytest.approx(estimate.per_class.average_precision[:3].sum() / 6)
    assert estimate.value == pytest.approx(truth, abs=0.05)

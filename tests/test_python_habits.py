"""Extreme numbers, NumPy's casts, torch's modes and scikit-learn's tools, as users meet them."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.model_selection import PredefinedSplit, cross_val_score

from genens import (
    SVI,
    AgreementEnsemble,
    Bagging,
    InputError,
    NaiveBayes,
    PyroAgent,
    SelectionEnsemble,
    TorchAgent,
)
from models.student_t import student_t
from tests.estimators import small_network
from tests.tables import blobs, keep

X, TRUTH = blobs(60, gap=4)
Y = keep(TRUTH, 21)


@pytest.mark.parametrize("unit", [1e-200, 1e90])
def test_extreme_units_change_nothing(unit):
    expected = NaiveBayes().fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(NaiveBayes().fit(X * unit, Y).predict_proba(X * unit), expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_huge_value_is_named(form):
    bad = np.abs(X)
    bad[7, 2] = 1e200
    with pytest.raises(InputError, match=r"row 7 .*column '?x?2"):
        NaiveBayes().fit(form(bad), Y)


def test_an_agent_in_huge_units_still_votes():
    model = AgreementEnsemble([NaiveBayes(variance="identity"), NaiveBayes()], random_state=0)
    y = keep(TRUTH, 20)
    y[0] = 1
    assert model.fit(X * 1e30, y).score(X * 1e30, TRUTH) > 0.9


def test_a_row_that_overflows_is_named_not_guessed():
    tiny = X * 1e-200
    model = NaiveBayes().fit(tiny, Y)
    tiny[5] = 1
    with pytest.raises(InputError, match="Row 5 "):
        model.predict(tiny)


@pytest.mark.parametrize(("classes", "mangled"), [(np.uint8([0, 1, 2]), 255), (list("abc"), "-")])
def test_a_marker_that_numpy_mangled_is_no_class(classes, mangled):
    y = np.array(classes)[TRUTH]
    y[21:] = np.array(-1).astype(y.dtype)
    with pytest.raises(InputError, match=f"unlabeled_marker={mangled!r}"):
        NaiveBayes().fit(X, y)
    assert NaiveBayes(unlabeled_marker=mangled).fit(X, y).classes_.tolist() == list(classes)


def test_signs_are_classes():
    assert NaiveBayes().fit(X, np.array(list("+-0"))[TRUTH]).classes_.tolist() == list("+-0")


def test_rows_are_paired_by_position():
    model = NaiveBayes().fit(pd.DataFrame(X), pd.Series(Y, index=np.arange(60)[::-1]))
    np.testing.assert_array_equal(model.transduction_[:21], TRUTH[:21])


@pytest.mark.parametrize(
    "model",
    [
        PyroAgent(student_t, inference=SVI(max_steps=5), random_state=0),
        TorchAgent(small_network, max_iter=5, random_state=0),
    ],
)
def test_the_callers_gradient_mode_changes_nothing(model):
    expected = model.fit(X, Y).predict_proba(X)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            found = model.fit(X, Y).predict_proba(X)
            assert not torch.is_grad_enabled()
        np.testing.assert_array_equal(found, expected)


def test_a_module_trains_under_a_float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        accuracy = TorchAgent(small_network, max_iter=40, random_state=0).fit(X, Y).score(X, TRUTH)
    finally:
        torch.set_default_dtype(torch.float32)
    assert accuracy > 0.9


def test_no_positive_gives_no_estimate():
    model = AgreementEnsemble([NaiveBayes()]).fit(X, keep(np.zeros((60, 3)), 21))
    assert model.estimate_ is None
    assert "no estimate" in model.notes_[-1]
    assert not model.predict(X).any()


@pytest.mark.parametrize("inner", [AgreementEnsemble, SelectionEnsemble])
def test_an_inner_ensemble_refuses_columns_that_would_shift(inner):
    with pytest.raises(InputError, match="'left' cannot have its own columns"):
        Bagging(inner([("left", NaiveBayes(), [0, 1])])).fit(X, Y)


def test_a_predefined_split_trains_on_every_unlabelled_row():
    fold = np.where(Y == -1, -1, np.arange(60) // 7)
    found = cross_val_score(NaiveBayes(), X, Y, cv=PredefinedSplit(fold), scoring="neg_log_loss")
    first = NaiveBayes().fit(X[7:], Y[7:]).predict_proba(X[:7])[np.arange(7), Y[:7]]
    assert found[0] == pytest.approx(np.log(first).mean())

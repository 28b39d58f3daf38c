import re

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from genens import (
    SVI,
    AgreementEnsemble,
    AgreementRegressor,
    ForestRegressor,
    GaussianProcess,
    MixtureRegressor,
    MLPRegressor,
    NaiveBayes,
    RidgeRegressor,
    Rounds,
)
from tests.estimators import every_estimator

EXEMPT = {
    "check_classifiers_classes": "it uses -1 as a class, and -1 marks an unlabelled row; "
    "it passes with unlabeled_marker=None",
    "check_supervised_y_2d": "a y of one column is a single target, and needs no warning",
}


def exemptions(estimator):
    without_marker = estimator.unlabeled_marker is None
    return {k: v for k, v in EXEMPT.items() if not (without_marker and "classes" in k)}


checks = parametrize_with_checks(
    [
        *every_estimator(),
        NaiveBayes(variance="shared", inference=SVI(max_steps=2), unlabeled_marker=None),
        AgreementEnsemble(unlabeled_marker=None),
        AgreementRegressor(preset="fast", schedule=Rounds(folds=2)),
        MixtureRegressor(max_iter=10),
        MLPRegressor(max_iter=40),
        ForestRegressor(10),
        GaussianProcess(n_steps=5),
        RidgeRegressor(),
    ],
    expected_failed_checks=exemptions,
    xfail_strict=True,
)


def short_id(value):
    """A function's address in an id would differ between test workers."""
    return re.sub(r"at0x[0-9a-f]+", "", checks.kwargs["ids"](value))[:70]


@pytest.mark.parametrize(*checks.args, ids=short_id)
def test_scikit_learn_checks(estimator, check):
    check(estimator)

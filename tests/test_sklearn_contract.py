"""Every class passes all of scikit-learn's checks. Slower settings repeat those on the answers."""

import re
from contextlib import nullcontext
from functools import partial

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import estimator_checks_generator

from genens import (
    SVI,
    AgreementEnsemble,
    AgreementRegressor,
    ForestRegressor,
    GaussianProcess,
    InputError,
    MixtureRegressor,
    MLPRegressor,
    NaiveBayes,
    PyroAgent,
    RidgeRegressor,
    Rounds,
)
from models.student_t import student_t
from tests.estimators import every_estimator, name_of

# Checks whose outcome depends on what an estimator computes, and not only on how it reads input.
ON_THE_ANSWERS = re.compile(r"invariance|idempotent|fit2d_1|one_label|sparse_tag|pickle|_train$")
TWO_FOLDS = Rounds(folds=2)
SLOWER = [
    *(one for one in every_estimator() if isinstance(one, AgreementEnsemble | PyroAgent)),
    AgreementEnsemble(schedule=TWO_FOLDS),
    AgreementRegressor(preset="fast", schedule=TWO_FOLDS),
    NaiveBayes(variance="shared", inference=SVI(max_steps=2)),
]
QUICK = [
    *(one for one in every_estimator() if not isinstance(one, AgreementEnsemble | PyroAgent)),
    AgreementEnsemble([NaiveBayes(max_iter=3)], schedule=TWO_FOLDS, unlabeled_marker=None),
    AgreementRegressor([RidgeRegressor()], schedule=TWO_FOLDS),
    PyroAgent(student_t, tol=0.01),
    MixtureRegressor(max_iter=10),
    MLPRegressor(max_iter=40),
    ForestRegressor(10),
    GaussianProcess(n_steps=5),
    RidgeRegressor(),
]


def name_of_check(check):
    return name_of_check(check.func) if isinstance(check, partial) else check.__name__


def cases():
    for at, estimator in enumerate(QUICK + SLOWER):
        seen = set()
        for _, check in estimator_checks_generator(estimator):
            name = name_of_check(check)
            if at < len(QUICK) or (ON_THE_ANSWERS.search(name) and name not in seen):
                yield pytest.param(estimator, check, id=f"{at}-{name_of(estimator)}-{name}")
            seen.add(name)


@pytest.mark.parametrize(("estimator", "check"), list(cases()))
def test_scikit_learn_checks(estimator, check):
    name = name_of_check(check)
    # The first uses -1 as a class. To us, a y of one column is one target, and needs no warning.
    clashes = name == "check_classifiers_classes" and estimator.unlabeled_marker == -1
    must_fail = clashes or name == "check_supervised_y_2d"
    with pytest.raises((AssertionError, InputError)) if must_fail else nullcontext():
        check(clone(estimator))

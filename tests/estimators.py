"""One quick instance of each estimator, for the tests that hold for all of them."""

from genens import (
    AODE,
    MLP,
    SPODE,
    SVI,
    AgreementEnsemble,
    Bagging,
    GaussianDiscriminant,
    NaiveBayes,
    PyroAgent,
    RandomSubspace,
)
from models.student_t import student_t


def every_estimator():
    return [
        NaiveBayes(),
        GaussianDiscriminant(),
        GaussianDiscriminant(covariance="full"),
        SPODE(),
        AODE(),
        PyroAgent(student_t, inference=SVI(max_steps=24, learning_rate=0.3)),
        MLP(max_iter=60),
        Bagging(),
        RandomSubspace(n_estimators=3, max_features=0.9),
        AgreementEnsemble([NaiveBayes(), MLP(max_iter=30)]),
    ]


def name_of(estimator):
    return type(estimator).__name__

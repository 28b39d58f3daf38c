"""One quick instance of each estimator, for the tests that hold for all of them."""

from torch import nn

from genens import (
    AODE,
    MLP,
    SPODE,
    SVI,
    TAN,
    AgreementEnsemble,
    Bagging,
    ForestClassifier,
    GaussianDiscriminant,
    GraphClassifier,
    KernelClassifier,
    LogisticClassifier,
    NaiveBayes,
    PyroAgent,
    RandomSubspace,
    SelectionEnsemble,
    Steps,
    StructureEnsemble,
    TorchAgent,
)
from models.student_t import student_t


def small_network(n_features, n_outputs):
    return nn.Sequential(
        nn.Linear(n_features, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, n_outputs)
    )


def every_estimator():
    return [
        NaiveBayes(),
        GaussianDiscriminant(),
        GaussianDiscriminant(covariance="full"),
        SPODE(),
        AODE(),
        TAN(),
        PyroAgent(student_t, inference=SVI(max_steps=24, learning_rate=0.3)),
        MLP(max_iter=60),
        TorchAgent(small_network, max_iter=40, learning_rate=0.03),
        ForestClassifier(20),
        GraphClassifier(balance=0),
        KernelClassifier(),
        LogisticClassifier(),
        AgreementEnsemble([NaiveBayes(), MLP(max_iter=30)]),
        AgreementEnsemble([NaiveBayes(), MLP()], schedule=Steps(max_steps=40, refit_every=20)),
        AgreementEnsemble(preset="fast"),
        Bagging(),
        RandomSubspace(n_estimators=3, max_features=0.9),
        SelectionEnsemble([NaiveBayes(), GaussianDiscriminant()], n_select=1),
        StructureEnsemble(2, 2, 2, em_iterations=2, folds=2),
    ]


def name_of(estimator):
    return type(estimator).__name__

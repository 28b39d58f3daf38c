"""One quick instance of each estimator, for the tests that hold for all of them."""

from genens import MLP, AgreementEnsemble, GaussianDiscriminant, NaiveBayes


def every_estimator():
    return [
        NaiveBayes(),
        GaussianDiscriminant(),
        GaussianDiscriminant(covariance="full"),
        MLP(max_iter=60),
        AgreementEnsemble([NaiveBayes(), MLP(max_iter=30)]),
    ]


def name_of(estimator):
    return type(estimator).__name__

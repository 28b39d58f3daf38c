"""One quick instance of each estimator, for the tests that hold for all of them."""

from genens import MLP, AgreementEnsemble, Bagging, GaussianDiscriminant, NaiveBayes, RandomSubspace


def every_estimator():
    return [
        NaiveBayes(),
        GaussianDiscriminant(),
        GaussianDiscriminant(covariance="full"),
        MLP(max_iter=60),
        Bagging(),
        RandomSubspace(n_estimators=3, max_features=0.9),
        AgreementEnsemble([NaiveBayes(), MLP(max_iter=30)]),
    ]


def name_of(estimator):
    return type(estimator).__name__

"""The agents that an ensemble takes when the user names none."""

from sklearn.base import clone

from genens.agents.gaussian_discriminant import GaussianDiscriminant
from genens.agents.mlp import MLP
from genens.agents.naive_bayes import NaiveBayes
from genens.data.problem import Problem
from genens.ensembles.members import Member

_EM_ITERATIONS = 15
# Unlabelled rows help a model that fits the data and hurt one that does not, so trust decides.
_UNLABELED_WEIGHTS = {"supervised": 0.0, "light": 0.05, "semi": 1.0}


def default_members(problem: Problem, preset: str) -> list[Member]:
    families = {
        "naive-bayes": NaiveBayes(),
        "tied-gaussian": GaussianDiscriminant(covariance="tied"),
        "full-gaussian": GaussianDiscriminant(covariance="full", n_dimensions=25),
    }
    if problem.table.is_sparse and problem.table.numeric.data.min(initial=0) < 0:
        del families["naive-bayes"]
    members = [
        Member(
            f"{name}-{variant}",
            clone(agent).set_params(unlabeled_weight=weight, max_iter=_EM_ITERATIONS),
            # The consensus takes the place of the supervised variant's own view of these rows.
            agreement_weight=float(weight == 0),
        )
        for name, agent in families.items()
        for variant, weight in _UNLABELED_WEIGHTS.items()
    ]
    return [*members, Member("mlp", MLP())]

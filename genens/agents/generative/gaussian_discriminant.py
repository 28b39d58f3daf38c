"""Semi-supervised linear and quadratic discriminant analysis."""

from dataclasses import KW_ONLY
from typing import Any, Literal

from genens.agents.estimator import from_settings
from genens.agents.generative import parameters
from genens.agents.generative.base import FamilyAgent
from genens.agents.generative.families.gaussian import GaussianFamily
from genens.agents.generative.learners import Evidence
from genens.data.problem import Problem, Replicas
from genens.data.sparse_views import dense_view
from genens.errors import check_choice, check_integer, check_number
from genens.stored import stored


@stored("GaussianDiscriminant")
@from_settings
class GaussianDiscriminant(FamilyAgent):
    """A multivariate normal per class, on standardized, mean-filled, one-hot columns.

    Parameters
    ----------
    covariance : {"tied", "full"}
        One covariance matrix for all classes, or one each.
    n_components : int
        Normals in each class's mixture.
    n_dimensions : int or None
        Model this many principal components of the columns in their place. Sparse input is always
        reduced, to the SVD of its tf-idf: 100 dimensions by default.
    unlabeled_weight : float or "auto"
        The weight of an unlabelled row's marginal likelihood. 0 is the supervised model. "auto"
        chooses from 0, 0.01, 0.1 and 1 by out-of-fold predictions, and takes 0 in doubt.
    shrinkage : float
        Pseudo-rows that pull a covariance toward the identity, which is each column's variance.
    inference, max_iter, tol, random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    takes_sparse = True
    means_ = property(parameters.means)
    variances_ = property(parameters.variances)

    _: KW_ONLY
    covariance: Literal["tied", "full"] = "tied"
    n_components: int = 1
    n_dimensions: int | None = None
    shrinkage: float = 5.0

    def build_family(self, problem: Problem, replicas: Replicas) -> tuple[Any, Evidence]:
        check_choice("covariance", self.covariance, ("tied", "full"))
        check_integer("n_components", self.n_components, 1)
        check_number("shrinkage", self.shrinkage, positive=True)
        view = dense_view(problem.table, self.n_dimensions)
        evidence = Evidence(problem, replicas, view, float(self.unlabeled_weight))
        n_features, tied = evidence.x.shape[1], self.covariance == "tied"
        return GaussianFamily(n_features, tied, self.shrinkage, self.n_components), evidence

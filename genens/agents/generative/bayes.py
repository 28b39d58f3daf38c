"""The classic Bayes classifiers, semi-supervised: naive Bayes, and discriminant analysis."""

from dataclasses import KW_ONLY, replace
from typing import Any, Literal

import torch

from genens.agents.estimator import stored_estimator
from genens.agents.generative.base import FamilyAgent
from genens.agents.generative.families.gaussian import GaussianFamily
from genens.agents.generative.families.naive import MultinomialFamily, NaiveFamily
from genens.agents.generative.learners import Evidence
from genens.agents.generative.predictors import means, variances
from genens.data.problem import Problem, Replicas
from genens.data.sparse_views import Counts, dense_view
from genens.data.table import Table
from genens.data.views import Cells, Filled
from genens.errors import Count, InputError, Positive


@stored_estimator
class NaiveBayes(FamilyAgent):
    """Naive Bayes with normal numeric columns and categorical ones; missing cells are summed out.

    Sparse input is taken as counts, and gets the multinomial model.

    Parameters
    ----------
    variance : {"per-class", "shared", "identity"}
        A variance per class and column, one per column, or 1 in the columns' own units.
    unlabeled_weight : float or "auto"
        The weight of an unlabelled row's marginal likelihood. 0 is the supervised model. "auto"
        chooses from 0, 0.01, 0.1 and 1 by out-of-fold predictions, and takes 0 in doubt.
    discriminative_weight : float or "auto"
        From 0, which fits ``p(x, y)``, to 1, which fits ``p(y | x)`` and so has no use for
        unlabelled rows. "auto" chooses from 0, 0.9, 0.99, 0.999 and 1 by out-of-fold predictions.
    shrinkage : float
        Pseudo-rows that pull each variance toward its column's overall variance.
    smoothing : float
        The pseudo-count of each category, or word, in each class.
    inference : {"em", "svi", "nuts"}, SVI or NUTS
        The posterior mode in closed form, variational inference, or posterior draws.
    max_iter : int
        The most EM iterations; with a ``discriminative_weight``, ten times as many gradient steps.
    tol : float
        EM stops when the objective gains less than this per row.
    random_state : int, generator or None
        Seeds every random choice. No global generator is read or changed.
    device : str
        "cpu", "cuda" or "cuda:N". A fitted model is kept on the CPU.
    unlabeled_marker : object
        The value in ``y`` that means unknown, besides ``None`` and NaN.
    column_kinds : dict or None
        Says what some columns hold, by name or position: "numeric", "categorical", "text", "date",
        "identifier" or "ignore". This estimator reads text and dates only if they are named here,
        or if the table has nothing else.
    """

    takes_sparse = True
    means_ = property(means)
    variances_ = property(variances)

    _: KW_ONLY
    variance: Literal["per-class", "shared", "identity"] = "per-class"
    shrinkage: Positive = 1.0
    smoothing: Positive = 1.0

    def can_mask(self, table: Table) -> bool:
        return not table.is_sparse

    def build_family(self, problem: Problem, replicas: Replicas) -> tuple[Any, Evidence]:
        table = problem.table
        if not table.is_sparse:
            return naive_family(self, problem, replicas, self.variance)
        if table.numeric.data.min(initial=0) < 0:
            raise InputError(
                "NaiveBayes takes sparse input as counts, but X has negative values. "
                "Pass dense columns, or use GaussianDiscriminant."
            )
        family = MultinomialFamily(1 + table.numeric.nnz // len(table), self.smoothing)
        view = table.shared(Counts.fit)
        return family, Evidence.of(self, problem, replicas, view)


def naive_family(
    agent: Any, problem: Problem, replicas: Replicas, variance: str = "per-class"
) -> tuple[NaiveFamily, Evidence]:
    """Return naive Bayes on dense columns, with the ``agent``'s priors and unlabelled weight."""
    table, levels = problem.table, problem.table.layout.levels
    view = table.shared(Cells.fit, variance != "identity")
    # A constant column would favour the largest class, whose variance there is the smallest.
    used = torch.cat([view.varies, view.varies.new_ones(len(levels))])[None]
    if replicas.columns is not None:
        used = (used & replicas.columns).repeat_interleave(problem.n_labels, dim=0)
    numbers = table.view(view)[:, : table.layout.n_numeric]
    complete = numbers.numel() > 0 and not numbers.isnan().any()
    family = NaiveFamily(levels, variance, agent.shrinkage, agent.smoothing, used, complete)
    return family, Evidence.of(agent, problem, replicas, view)


def unfilled(table: Table, standardize: bool) -> Filled:
    """Return the view of numbers and one-hot categories in which a missing cell stays NaN."""
    view = table.shared(Filled.fit, standardize)
    return replace(view, mean=view.mean.index_fill(0, view.kept, torch.nan))


def normal_view(table: Table, n_dimensions: int | None) -> Any:
    """Return what a multivariate normal models: the columns with their gaps, or components."""
    view = dense_view(table, n_dimensions)
    return table.shared(unfilled, True) if isinstance(view, Filled) else view


@stored_estimator
class GaussianDiscriminant(FamilyAgent):
    """A multivariate normal per class, on standardized, one-hot columns.

    A missing cell is integrated out. Principal components are those expected from the other cells.

    Parameters
    ----------
    covariance : {"tied", "full"}
        One covariance matrix for all classes, or one each.
    n_components : int
        Normals in each class's mixture.
    n_dimensions : int or None
        Model this many principal components of the columns in their place. Sparse input is always
        reduced, to the SVD of its tf-idf: 100 dimensions by default.
    shrinkage : float
        Pseudo-rows that pull a covariance toward the identity, which is each column's variance.
    unlabeled_weight, discriminative_weight, inference, max_iter, tol
        As for ``NaiveBayes``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    takes_sparse = True
    means_ = property(means)
    variances_ = property(variances)

    _: KW_ONLY
    covariance: Literal["tied", "full"] = "tied"
    n_components: Count = 1
    n_dimensions: Count | None = None
    shrinkage: Positive = 5.0

    def build_family(self, problem: Problem, replicas: Replicas) -> tuple[Any, Evidence]:
        view = normal_view(problem.table, self.n_dimensions)
        evidence = Evidence.of(self, problem, replicas, view)
        n_features, tied = evidence.x.shape[1], self.covariance == "tied"
        family = GaussianFamily(n_features, tied, self.shrinkage, self.n_components)
        return family.for_rows(evidence.x), evidence

"""An ensemble of generative models that differ in which columns depend on which."""

from dataclasses import KW_ONLY
from typing import Any, Literal

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from genens.agents.estimator import from_settings
from genens.agents.generative.auto_weight import check_weight
from genens.agents.generative.networks import DrawnNetwork, structure_of
from genens.agents.protocol import Predictor
from genens.data.problem import Problem, derive_seed
from genens.ensembles.ensemble import Ensemble
from genens.ensembles.selection import select
from genens.errors import InputError, check_integer
from genens.limits import MEMBERS
from genens.stored import stored
from genens.training.members import Member

# The parent_shrinkage, shrinkage and "auto" unlabeled_weight that candidates take in turn.
_TREATMENTS = (
    (15.0, 10.0, 0.0),
    (5.0, 5.0, 0.01),
    (50.0, 30.0, 0.0),
    (10.0, 10.0, 1.0),
    (3.0, 2.0, 0.0),
    (30.0, 20.0, 0.1),
)


@stored("StructureEnsemble")
@from_settings
class StructureEnsemble(Ensemble, ClassifierMixin, BaseEstimator):
    """The mean of a few Bayesian networks, chosen out of fold from many that are drawn.

    A candidate puts the columns in a random order, and gives each as parents the earlier ones that
    tell most about it on all rows. Candidates also differ in how far their classes share slopes
    and variances. In ``estimate_``, each fold is scored by a selection that did not see it.

    Parameters
    ----------
    n_candidates : int
        How many networks to draw.
    max_parents : int
        The most parents of a column, besides the class. Candidates have this many, half as many,
        one or none.
    n_select : int
        How many to keep, at most.
    criterion : {"cv", "information"}
        As for ``SelectionEnsemble``. Information also values a candidate that swaps the classes.
    unlabeled_weight : float or "auto"
        As for ``NaiveBayes``. With "auto", candidates differ in it, so the selection chooses it.
    em_iterations : int
        The most EM iterations of a candidate.
    folds : int
        Folds of the labelled rows, for the choice and the estimate.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.

    Attributes
    ----------
    agent_names_ : list of str
        The selected candidates. ``leaderboard()`` lists them all. "net7-k2-w0.1" is the seventh,
        with up to two parents and an ``unlabeled_weight`` of 0.1.
    ranking_ : list of str
        The same names, in the order chosen.
    """

    agent_kind, has_folds = "generative", True

    n_candidates: int = 24
    max_parents: int = 6
    n_select: int = 3
    _: KW_ONLY
    criterion: Literal["information", "cv"] = "cv"
    unlabeled_weight: float | str = "auto"
    em_iterations: int = 15
    folds: int = 5

    @property
    def structures_(self) -> dict[str, dict[str, list[str]]]:
        """Each selected candidate's parents of each column, in the order of ``ranking_``."""
        check_is_fitted(self)
        ensemble: Any = self.predictor_
        voters = dict(zip(self.agent_names_, ensemble.voters, strict=True))
        return {
            name: structure_of(voters[name], self.schema_.layout) for name in vars(self)["ranking_"]
        }

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        check_integer("n_candidates", self.n_candidates, 1)
        check_integer("max_parents", self.max_parents, 0)
        check_integer("em_iterations", self.em_iterations, 1)
        MEMBERS.check(self.n_candidates, type(self).__name__, "Lower n_candidates.")
        check_weight(self.unlabeled_weight)
        if problem.table.is_sparse:
            raise InputError("StructureEnsemble does not take sparse input. Pass dense columns.")
        most = min(int(self.max_parents), len(problem.table.layout.sources) - 1)
        sizes, members = sorted({most, most // 2, min(1, most), 0}, reverse=True), []
        for at in range(self.n_candidates):
            lap, place = divmod(at, len(sizes))
            parent_shrinkage, shrinkage, weight = _TREATMENTS[(lap + place) % len(_TREATMENTS)]
            if self.unlabeled_weight != "auto":
                weight = float(self.unlabeled_weight)
            network = DrawnNetwork(
                sizes[place],
                derive_seed(seed, at),
                unlabeled_weight=weight,
                parent_shrinkage=parent_shrinkage,
                shrinkage=shrinkage,
                max_iter=self.em_iterations,
            )
            name = f"net{at + 1}-k{network.n_parents}-w{weight:g}"
            members.append(Member(name, network))
        return select(self, members, problem, seed)

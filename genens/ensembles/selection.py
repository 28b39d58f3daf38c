"""Ensembles of the few candidates that out-of-fold predictions speak for: listed, or drawn."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.agents.estimator import stored_estimator
from genens.agents.generative.networks import DrawnNetwork, structure_of
from genens.agents.protocol import Predictor
from genens.consensus.base import Combiner, Consensus, WeightedMean
from genens.consensus.calibration import Calibration
from genens.data.problem import Problem, derive_seed
from genens.data.tasks import Task
from genens.diversity.decisions import rank_by_information
from genens.diversity.inputs import decide, true_classes
from genens.ensembles.ensemble import Ensemble
from genens.errors import Count, InputError, NonNegative, Whole, check_integer
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.scorers import scorer_type
from genens.limits import MEMBERS
from genens.training.members import Member, as_members
from genens.training.schedules import Rounds, train
from genens.training.trust import CalibratedConsensus, EnsemblePredictor

_Folds = Annotated[int, partial(check_integer, low=2)]
# The parent_shrinkage, shrinkage and "auto" unlabeled_weight that candidates take in turn.
_TREATMENTS = (
    (15.0, 10.0, 0.0),
    (5.0, 5.0, 0.01),
    (50.0, 30.0, 0.0),
    (10.0, 10.0, 1.0),
    (3.0, 2.0, 0.0),
    (30.0, 20.0, 0.1),
)


@dataclass(frozen=True, eq=False)
class RankedMean(WeightedMean):
    """A mean that remembers the order in which its agents were chosen."""

    ranking: list[int]


class Selection(Consensus):
    """The consensus that chooses ``n_select`` agents by a criterion, and takes their mean."""

    def __init__(self, criterion: str, n_select: int, task: Task) -> None:
        self.criterion, self.n_select, self.task = criterion, n_select, task

    def learn_combiner(
        self, votes: Tensor, targets: Tensor, start: Combiner | None = None
    ) -> Combiner:
        order = self._by_score(votes, targets)
        if self.criterion == "information" and targets.any():
            # In this order, a tie in information goes to the better score.
            decisions, truth = decide(votes)[:, order], true_classes(targets)
            order = [order[at] for at in rank_by_information(decisions, truth, self.n_select)]
        chosen = order[: self.n_select]
        shares = torch.zeros(len(votes), dtype=torch.float64, device=votes.device)
        shares[chosen] = 1 / len(chosen)
        return RankedMean(shares, chosen)

    def _by_score(self, votes: Tensor, targets: Tensor) -> list[int]:
        """Rank by the score; few rows leave many ties, which the Brier loss breaks."""
        task = self.task
        scorer = scorer_type(task)(task.truth(targets, targets.any(-1)), task, ClassWeights())
        scores = np.nan_to_num([scorer.score(task.probabilities(vote)) for vote in votes])
        brier = (task.squared_error(votes, targets) * targets.sum(-1)).sum((1, 2)).cpu().numpy()
        return np.lexsort((brier, -scores)).tolist()


def select(model: Any, members: list[Member], problem: Problem, seed: int) -> Predictor:
    """Fit the members on folds, and keep ``model.n_select`` of them."""
    specs = model.resolve([replace(one, agrees=False) for one in members], problem.table.layout)
    selection = Selection(model.criterion, model.n_select, problem.task)
    schedule = Rounds(n_rounds=0, folds=model.folds, calibrate=False)
    state, trial = train(specs, selection, schedule, problem, seed, ClassWeights())
    full = state.predictor()
    chosen, combiner = full.shares.nonzero()[:, 0].tolist(), full.trust.combiner
    ranking = combiner.ranking if isinstance(combiner, RankedMean) else chosen
    model.ranking_ = trial.voters.index[ranking].tolist()
    model.keep_trial(replace(trial, supervised=None, kept=chosen))
    mean = CalibratedConsensus(
        Calibration.identity(len(chosen), full.shares), WeightedMean(full.shares[chosen])
    )
    return EnsemblePredictor([full.voters[at] for at in chosen], mean)


@stored_estimator
class SelectionEnsemble(Ensemble, ClassifierMixin, BaseEstimator):
    """The mean of the candidates that do best out of fold, each fitted on all labels.

    In ``estimate_``, each fold is scored by a selection that did not see it.

    Parameters
    ----------
    candidates : list
        Agents, in the forms that ``AgreementEnsemble`` takes.
    n_select : int
        How many to keep, at most.
    criterion : {"information", "cv"}
        "information" adds, one at a time, the candidate with the highest relevance - redundancy +
        conditional redundancy, the last two averaged over those chosen. "cv" takes the best
        cross-validated scores.
    folds : int
        Folds of the labelled rows, for the choice and the estimate.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.

    Attributes
    ----------
    agent_names_ : list of str
        The selected candidates. ``leaderboard()`` lists them all.
    ranking_ : list of str
        The same names, in the order chosen. With too few labels to hold any out, every candidate
        is kept, in the order given.
    """

    has_folds, member_settings = True, ("candidates",)

    candidates: Any
    n_select: Count = 5
    _: KW_ONLY
    criterion: Literal["information", "cv"] = "information"
    folds: _Folds = 5

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        return select(self, as_members(self.candidates, "candidates"), problem, seed)


@stored_estimator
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

    n_candidates: Count = 24
    max_parents: Whole = 6
    n_select: Count = 3
    _: KW_ONLY
    criterion: Literal["information", "cv"] = "cv"
    unlabeled_weight: NonNegative | Literal["auto"] = "auto"
    em_iterations: Count = 15
    folds: _Folds = 5

    @property
    def structures_(self) -> dict[str, dict[str, list[str]]]:
        """Each selected candidate's parents of each column, in the order of ``ranking_``."""
        check_is_fitted(self)
        voters = dict(zip(self.agent_names_, self.predictor_.voters, strict=True))
        layout, ranking = self.schema_.layout, vars(self)["ranking_"]
        return {name: structure_of(voters[name], layout) for name in ranking}

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        MEMBERS.check(self.n_candidates, type(self).__name__, "Lower n_candidates.")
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

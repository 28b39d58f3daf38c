"""What the generative agents share: the choice of inference, and what a fitted model can do."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from genens.agents.generative.auto_weight import auto_learner, check_weight, weight_and_learner
from genens.agents.generative.evidence import Evidence
from genens.agents.generative.joint import Joint, joint_of
from genens.agents.generative.learners import EMLearner, PyroLearner
from genens.agents.generative.mismatch import MismatchCheck, check_mismatch
from genens.agents.generative.parameters import generative_tables
from genens.agents.generative.predictors import GenerativePredictor
from genens.agents.inspectable import InspectableAgent, Tables
from genens.agents.protocol import Learner, Predictor
from genens.data.devices import CPU
from genens.data.problem import Problem, Replicas, resolve_seed
from genens.data.table import Layout, Table
from genens.data.views import Filled, InvertibleView, ModelledView, Principal
from genens.errors import InputError, check_choice, check_integer, check_number
from genens.inference.family import ExponentialFamily
from genens.inference.nuts import NUTS
from genens.inference.posterior import Posterior
from genens.inference.svi import SVI


def record_posterior(
    learner: Any, problem: Problem, settings: SVI | NUTS | None, classes: np.ndarray
) -> Posterior | None:
    """Return None unless the fit is one model with more than a point estimate."""
    learner = getattr(learner, "dependent", learner)
    if not isinstance(learner, PyroLearner) or learner.evidence.n_models > 1:
        return None
    if problem.table.is_sparse or (isinstance(settings, SVI) and settings.guide == "map"):
        return None
    predictor, evidence, layout = learner.predictor(), learner.evidence, problem.table.layout
    counted = (evidence.replicas.weight[0] > 0) & (
        problem.known[:, 0] | (evidence.unlabeled_weight > 0)
    )
    x = problem.table.view(predictor.view)[counted]
    family, dims = predictor.family, {}
    if isinstance(family, ExponentialFamily):
        family, dims = family.select([0]), family.dims()
    coords = {
        "numeric_feature": tuple(map(layout.name, range(layout.n_numeric))),
        "level": tuple(layout.level_names()),
    }
    dims = {site: axes for site, axes in dims.items() if site in predictor.params}
    return Posterior(
        family=family,
        draws=predictor.params,
        n_chains=settings.n_chains if isinstance(settings, NUTS) else 1,
        diverging=learner.diverging,
        x=x,
        targets=problem.targets[counted, 0],
        rows=torch.nonzero(counted)[:, 0],
        log_jacobian=predictor.view.log_jacobian(x).clone(),
        class_names=tuple(map(str, classes)),
        feature_names=tuple(cast(InvertibleView, predictor.view).names(layout)),
        dims=dims,
        coords={axis: coords[axis] for axes in dims.values() for axis in axes if axis in coords},
        caveat=_caveat(predictor.view, problem, evidence.replicas.weight),
    )


def _caveat(view: Any, problem: Problem, weight: torch.Tensor) -> str:
    """Say why a model's density is not that of the cells as the user gave them."""
    if isinstance(view, Principal):
        return "describes a projection of the columns"
    if isinstance(view, Filled) and problem.table.layout.levels:
        return "describes one-hot categories"
    fills = isinstance(view, Filled) and not view.mean.isnan().any()
    if fills and np.isnan(problem.table.numeric).any():
        return "fills missing cells with a mean"
    return "" if weight.all() else "leaves out the rows whose parent is missing"


class GenerativeAgent(InspectableAgent, ClassifierMixin, BaseEstimator):
    """A model of ``p(x, class)``, fitted to labelled rows and to the marginal of the others."""

    agent_kind = "generative"
    _has_em: ClassVar[bool] = False
    unlabeled_weight: Any
    inference: Any
    max_iter: int
    tol: float
    n_iter_: int
    """The iterations, steps or draws that the fit took."""
    unlabeled_weight_: float
    """The weight that unlabelled rows had in the fit: as given, or as "auto" chose it."""

    def as_member(self, predictor: Any) -> None:
        super().as_member(predictor)
        self.posterior_record_: Posterior | None = None

    def _family(self, problem: Problem, replicas: Replicas) -> tuple[Any, ModelledView]:
        """Return the family, and the view of the table that it models."""
        raise NotImplementedError

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        settings = self._settings(problem)
        if self.unlabeled_weight != "auto":
            return self._weighted_learner(problem, replicas, seed)
        # The trials take the quickest way to the mode.
        quick = "em" if self._has_em else "svi" if isinstance(settings, NUTS) else self.inference
        return auto_learner(self, problem, replicas, seed, quick)

    def _weighted_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        """Return the learner of an agent whose ``unlabeled_weight`` is a number."""
        settings = self._settings(problem)
        return self._learn(*self._family(problem, replicas), problem, replicas, settings, seed)

    def _learn(
        self,
        family: Any,
        view: ModelledView,
        problem: Problem,
        replicas: Replicas,
        settings: SVI | NUTS | None,
        seed: int,
    ) -> EMLearner | PyroLearner:
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol)
        evidence = Evidence(problem, replicas, view, self.unlabeled_weight)
        em = EMLearner(family, evidence, self.max_iter, self.tol, seed)
        if settings is None:
            return em
        if isinstance(settings, NUTS):
            # Chains start at the mode.
            em.fit(None)
        return PyroLearner(family, evidence, settings, em.params, seed)

    def _settings(self, problem: Problem) -> SVI | NUTS | None:
        """Check the settings of inference, and return them; None stands for EM."""
        check_weight(self.unlabeled_weight)
        settings = self.inference
        if not isinstance(settings, SVI | NUTS):
            check_choice("inference", settings, ("em", "svi", "nuts"))
            settings = {"em": None, "svi": SVI(), "nuts": NUTS()}[settings]
        if problem.table.is_sparse and not self.takes_sparse:
            raise InputError(
                f"{type(self).__name__} does not take sparse input. Use NaiveBayes, "
                "GaussianDiscriminant or MLP, or pass dense columns."
            )
        if isinstance(settings, NUTS):
            refusal = "NUTS takes dense rows with a single target, not sparse or multi-label."
            problem.task.require_one_class(refusal)
            if problem.table.is_sparse:
                raise InputError(refusal)
        return settings

    def keep_learned(self, learner: Learner, problem: Problem) -> None:
        self.unlabeled_weight_, learner = weight_and_learner(self.unlabeled_weight, learner)
        super().keep_learned(learner, problem)
        settings = self._settings(problem)
        self.posterior_record_ = record_posterior(learner, problem, settings, self.task_.classes)

    def _tables(self, predictor: Any, layout: Layout) -> Tables:
        return generative_tables(predictor, layout, self.task_)

    def _density(self) -> GenerativePredictor:
        check_is_fitted(self)
        self.task_.require_one_class(
            "A multi-label fit has a model of the rows per label, not a joint one."
        )
        predictor: Predictor = self.predictor_
        assert isinstance(predictor, GenerativePredictor)
        return predictor

    def joint(self) -> Joint | None:
        check_is_fitted(self)
        return joint_of(self.predictor_, self.schema_.layout, self.task_)

    def _simulator(self) -> GenerativePredictor:
        model = self._density()
        if self.schema_.is_sparse or not hasattr(model.view, "inverse"):
            raise InputError(
                "A model of sparse input, or of words, cannot draw rows, so nor can it be checked."
            )
        return model

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log density of each row.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            Named columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (rows,)
            ``log p(x)`` in the units of ``X``; with ``n_dimensions``, that of the projection.
        """
        self._density()
        return self.in_chunks(
            lambda model, part: model.log_density(part).cpu().numpy(), self.encode(X)
        )

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Draw rows from the fitted model.

        Parameters
        ----------
        n_samples : int
            The number of rows.
        random_state : int, generator or None
            Seeds the draws. None takes the estimator's own.

        Returns
        -------
        X : ndarray or DataFrame of shape (n_samples, columns)
            The columns that the model uses, in their own units.
        y : ndarray of shape (n_samples,)
            The class that each row was drawn from.
        """
        check_integer("n_samples", n_samples, 1)
        model = self._simulator()
        table, classes = _simulate(
            model, self.schema_.layout, n_samples, self._draw_seed(random_state)
        )
        return self.schema_.decode(table), self.classes_[classes]

    def check_mismatch(self, X: Any, *, random_state: Any = None) -> MismatchCheck:
        """Ask whether the rows of ``X`` look like rows that the fitted model would draw.

        Unlabelled rows tend to hurt a model that fails this check. It needs no labels.

        Parameters
        ----------
        X : array or DataFrame of shape (rows, columns)
            At least 20 rows.
        random_state : int, generator or None
            Seeds the draws. None takes the estimator's own.

        Returns
        -------
        MismatchCheck
            ``mismatch`` is the verdict and ``checks`` the figures; printing it gives plain words.
        """
        model, table = self._simulator(), replace(self.encode(X), device=CPU)
        # An ensemble's member keeps no record of its fit.
        weight = getattr(self, "unlabeled_weight_", self.unlabeled_weight)
        return check_mismatch(
            table,
            lambda n_rows, seed: _simulate(model, table.layout, n_rows, seed)[0],
            self._draw_seed(random_state),
            fitted_to_all_rows=weight != "auto" and weight >= 1,
        )

    def to_arviz(self, log_likelihood: str = "rows") -> Any:
        """Return the posterior of a fit by NUTS or by mean-field SVI, for ArviZ.

        Parameters
        ----------
        log_likelihood : {"rows", "classes"}
            Score whole rows, as "x", or each label given its row, as "y". Only "classes" compares
            models that project, fill or encode the columns. With "rows" those hold both, so that
            ArviZ refuses to choose.

        Returns
        -------
        InferenceData under ArviZ 0.x, or DataTree under 1.x
            The draws, with the pointwise log-likelihood and predictive rows.
        """
        check_is_fitted(self)
        if self.posterior_record_ is None:
            raise InputError(
                "This fit has no posterior draws of a single model. Use inference='nuts' or "
                "SVI(guide='mean-field'), with dense rows, one target and at most one super-parent."
            )
        check_choice("log_likelihood", log_likelihood, ("rows", "classes"))
        return self.posterior_record_.to_arviz(self.evaluation_.seed, log_likelihood)

    def _draw_seed(self, random_state: Any) -> int:
        return resolve_seed(self.random_state if random_state is None else random_state)


def _simulate(
    model: GenerativePredictor, layout: Layout, n_rows: int, seed: int
) -> tuple[Table, np.ndarray]:
    x, classes = model.sample(n_rows, seed)
    numeric, codes = cast(InvertibleView, model.view).inverse(x, layout)
    return Table(numeric.numpy(), codes.numpy(), layout, CPU), classes.numpy()

"""What the generative classifiers share: the choice of inference, draws, and a check by draws."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.agents.estimator import from_settings
from genens.agents.generative.learners import EMLearner, Evidence, PyroLearner, as_inference
from genens.agents.generative.predictors import GenerativePredictor, Joint, joint_of
from genens.agents.generative.weights import LikelihoodAgent
from genens.agents.protocol import Learner
from genens.data.devices import CPU
from genens.data.problem import Problem, Replicas, derive_seed, draw_rows, resolve_seed
from genens.data.table import Layout, Table
from genens.data.views import Filled, InvertibleView, Principal
from genens.errors import Count, InputError, NonNegative, check_choice, check_integer
from genens.inference.em import ExponentialFamily
from genens.inference.posterior import Labels, Posterior
from genens.inference.program import Params
from genens.inference.pyro_fits import NUTS, SVI

_REPLICATES = 199
# Four checks at this level wrongly flag a matching model at most 4% of the time.
_LEVEL = 0.01
_FEWEST_ROWS, _MOST_ROWS, _MOST_PAIRED_COLUMNS = 20, 2000, 100
_FINDINGS = {
    "centres": "The columns are not centred where the model puts them",
    "spreads": "The columns are more or less spread out than the model allows",
    "dependence": "The columns vary together in ways that the model leaves out",
    "shapes": "The columns are more skewed, lumpy or heavy-tailed than the model allows",
}


@dataclass(frozen=True, eq=False)
class MismatchCheck:
    """Whether the data differ from what a model would draw: a posterior predictive check.

    Attributes
    ----------
    mismatch : bool
        Whether any check is flagged.
    checks : DataFrame
        For centres, spreads, dependence and shapes: the ``p_value``, whether it is ``flagged``,
        the ``size`` of the gap in standard errors (about 1 for a match), and where it is ``worst``.
    """

    mismatch: bool
    checks: pd.DataFrame
    _fitted_to_all_rows: bool

    def __repr__(self) -> str:
        if not self.mismatch:
            return "No mismatch found: the rows look like rows that the model would draw."
        flagged = self.checks[self.checks.flagged].sort_values("size", ascending=False)
        lines = ["The model does not match these rows, so unlabelled rows may hurt it."]
        lines += [f"- {_FINDINGS[name]}; most of all {at}." for name, at in flagged.worst.items()]
        if not self._fitted_to_all_rows:
            lines.append("Few labels alone can cause this: check a fit with unlabeled_weight=1.")
        return "\n".join(lines)


class GenerativeAgent(LikelihoodAgent, ClassifierMixin, BaseEstimator):
    """A model of ``p(x, class)``, fitted to labelled rows and to the marginal of the others."""

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        settings = as_inference(self.inference)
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
        return super().start_learner(problem, replicas, seed)

    @property
    def draws_by_folds(self) -> bool:
        return self.inference in ("em", "svi") or getattr(self.inference, "guide", None) == "map"

    def as_member(self, predictor: Any) -> None:
        super().as_member(predictor)
        self.posterior_record_: Posterior | None = None

    def keep_fit(self, learner: Any, problem: Problem) -> None:
        super().keep_fit(learner, problem)
        self.posterior_record_ = _record_posterior(learner, problem)

    def _density(self) -> GenerativePredictor:
        check_is_fitted(self)
        self.task_.require_one_class(
            "A multi-label fit has a model of the rows per label, not a joint one."
        )
        assert isinstance(self.predictor_, GenerativePredictor)
        return self.predictor_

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
        """Return the log density of each row, as ``(rows,)``.

        It is ``log p(x)`` in the units of ``X``; with ``n_dimensions``, that of the projection.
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
        model, seed = self._simulator(), self._draw_seed(random_state)
        table, classes = _simulate(model, self.schema_.layout, n_samples, seed)
        return self.schema_.decode(table), self.classes_[classes]

    def check_mismatch(self, X: Any, *, random_state: Any = None) -> MismatchCheck:
        """Ask whether the rows of ``X`` look like rows that the fitted model would draw.

        Unlabelled rows tend to hurt a model that fails this check. It needs no labels. The result
        has the verdict, ``mismatch``, and the figures, ``checks``. It prints in plain words.

        Parameters
        ----------
        X : array or DataFrame of shape (rows, columns)
            At least 20 rows.
        random_state : int, generator or None
            Seeds the draws. None takes the estimator's own.
        """
        model, table = self._simulator(), replace(self.encode(X), device=CPU)
        # An ensemble's member does not know which weight "auto" chose.
        fitted_to_all_rows = getattr(self, "unlabeled_weight_", 0) >= 1
        return _mismatch(table, model, self._draw_seed(random_state), fitted_to_all_rows)

    def to_arviz(self, log_likelihood: str = "rows") -> Any:
        """Return the posterior of a fit by NUTS or with a mean-field guide, for ArviZ.

        The draws come with the pointwise log-likelihood and predictive rows, as InferenceData under
        ArviZ 0.x and as a DataTree under 1.x.

        Parameters
        ----------
        log_likelihood : {"rows", "classes"}
            Score whole rows, as "x", or each label given its row, as "y". Only "classes" compares
            models that project or encode the columns. With "rows" those hold both, so that
            ArviZ refuses to choose.
        """
        check_is_fitted(self)
        if self.posterior_record_ is None:
            raise InputError(
                "This fit has no posterior draws of a single model. Use inference='nuts' or "
                "SVI(guide='mean-field'), with dense rows, one target and at most one "
                "super-parent; for a VariationalAgent, autoguide='mean-field' and a global site."
            )
        check_choice("log_likelihood", log_likelihood, ("rows", "classes"))
        return self.posterior_record_.to_arviz(self.evaluation_.seed, log_likelihood)

    def _draw_seed(self, random_state: Any) -> int:
        return resolve_seed(self.random_state if random_state is None else random_state)


@from_settings
class FamilyAgent(GenerativeAgent):
    """The base of the agents with a built-in family, which EM can fit."""

    _: KW_ONLY
    inference: Any = "em"
    max_iter: Count = 100
    tol: NonNegative = 1e-4

    @abstractmethod
    def build_family(self, problem: Problem, replicas: Replicas) -> tuple[Any, Evidence]:
        """Check the family's settings, and return it with the rows that it is fitted to."""

    def start_weighted(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        mode = EMLearner(*self.build_family(problem, replicas), self, seed)
        settings = as_inference(self.inference)
        return mode if settings is None else PyroLearner(mode, settings, seed)


def _simulate(
    model: GenerativePredictor, layout: Layout, n_rows: int, seed: int
) -> tuple[Table, np.ndarray]:
    x, classes = model.sample(n_rows, seed)
    numeric, codes = cast(InvertibleView, model.view).inverse(x, layout)
    return Table(numeric.numpy(), codes.numpy(), layout, CPU), classes.numpy()


def _record_posterior(learner: Any, problem: Problem) -> Posterior | None:
    """Return None unless the fit is one model with more than a point estimate."""
    learner = getattr(learner, "dependent", learner)
    if not isinstance(learner, PyroLearner) or learner.evidence.n_models > 1:
        return None
    settings, evidence, layout = learner.settings, learner.evidence, problem.table.layout
    if problem.table.is_sparse or (isinstance(settings, SVI) and settings.guide == "map"):
        return None
    predictor = learner.predictor()
    family, dims = predictor.family, {}
    if isinstance(family, ExponentialFamily):
        family, dims = family.select([0]), family.dims()
    coords = {
        "numeric_feature": tuple(map(layout.name, range(layout.n_numeric))),
        "level": tuple(layout.level_names()),
    }
    found = posterior_of(evidence, family, predictor.params, dims, coords)
    n_chains = settings.n_chains if isinstance(settings, NUTS) else 1
    return replace(found, n_chains=n_chains, diverging=learner.diverging)


def posterior_of(
    evidence: Evidence, family: Any, draws: Params, dims: Labels, coords: Labels
) -> Posterior:
    """Return one chain of draws, with the rows that they were fitted to."""
    problem, weight = evidence.problem, evidence.replicas.weight[0]
    counted = (weight > 0) & (problem.known[:, 0] | (evidence.unlabeled_weight > 0))
    x, dims = evidence.x[counted], {site: axes for site, axes in dims.items() if site in draws}
    return Posterior(
        family=family,
        draws=draws,
        n_chains=1,
        diverging=None,
        x=x,
        targets=problem.targets[counted, 0],
        rows=torch.nonzero(counted)[:, 0],
        log_jacobian=evidence.view.log_jacobian(x).clone(),
        class_names=tuple(map(str, problem.task.classes)),
        feature_names=tuple(evidence.view.names(problem.table.layout)),
        dims=dims,
        coords={axis: coords[axis] for axes in dims.values() for axis in axes if axis in coords},
        caveat=_caveat(evidence.view, problem, weight),
    )


def _caveat(view: Any, problem: Problem, weight: torch.Tensor) -> str:
    """Say why a model's density is not that of the cells as the user gave them."""
    if isinstance(view, Principal):
        return "describes a projection of the columns"
    if isinstance(view, Filled) and problem.table.layout.levels:
        return "describes one-hot categories"
    return "" if weight.all() else "leaves out the rows whose parent is missing"


def _mismatch(
    table: Table, model: GenerativePredictor, seed: int, fitted_to_all_rows: bool
) -> MismatchCheck:
    """Compare summaries of ``table`` with those of tables that the ``model`` draws."""
    if len(table) < _FEWEST_ROWS:
        raise InputError(f"The check needs at least {_FEWEST_ROWS} rows, not {len(table)}.")
    table = table.take(draw_rows(np.arange(len(table)), _MOST_ROWS, np.random.default_rng(seed)))
    view = Filled.fit(table, True)
    summaries = [_summaries(view.transform(table))]
    for replicate in range(_REPLICATES):
        drawn = _simulate(model, table.layout, len(table), derive_seed(seed, replicate))[0]
        drawn.numeric[np.isnan(table.numeric)], drawn.codes[table.codes == 0] = np.nan, 0
        summaries.append(_summaries(view.transform(drawn)))
    names = [repr(name) for name in view.names(table.layout)]
    paired = names[:_MOST_PAIRED_COLUMNS]
    pairs = [f"{first} with {second}" for at, first in enumerate(paired) for second in paired[:at]]
    found = {
        check: _compare(torch.stack(values), pairs if check == "dependence" else names)
        for check, *values in zip(_FINDINGS, *summaries, strict=True)
        if len(values[0])
    }
    checks = pd.DataFrame.from_dict(found, orient="index")
    return MismatchCheck(bool(checks.flagged.any()), checks, fitted_to_all_rows)


def _summaries(x: Tensor) -> tuple[Tensor, ...]:
    """Return the statistics of each check, in the order of ``_FINDINGS``."""
    centres, spreads = x.mean(0), x.std(0)
    z = (x - centres) / spreads.clamp_min(1e-9)
    paired = z[:, :_MOST_PAIRED_COLUMNS]
    row, column = torch.tril_indices(paired.shape[1], paired.shape[1], -1)
    shapes = torch.cat([(z * z.abs()).mean(0), z.abs().mean(0)])
    return centres, spreads, (paired.T @ paired)[row, column] / len(x), shapes


def _compare(values: Tensor, places: list[str]) -> dict[str, object]:
    """Rank the distance of the first row, the data's, among those of the replicates."""
    # Scaling by all rows alike keeps the rank exact; the size is on the replicates' own scale.
    pooled = ((values - values.mean(0)) / values.std(0).clamp_min(1e-9)).square().sum(1)
    p_value = float((pooled >= pooled[0]).double().mean())
    gaps = (values[0] - values[1:].mean(0)) / values[1:].std(0).clamp_min(1e-9)
    return {
        "p_value": p_value,
        "flagged": p_value <= _LEVEL,
        "size": float(gaps.square().mean().sqrt()),
        "worst": places[int(gaps.abs().argmax()) % len(places)],
    }

"""The generative agent for a number: a mixture of linear regressions, gated by the columns."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import torch
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn import functional

from genens.agents.estimator import from_settings
from genens.agents.generative.auto_weight import auto_learner, check_weight, weight_and_learner
from genens.agents.generative.families.gaussian import GaussianFamily
from genens.agents.generative.families.lines import LinesFamily, lines_of
from genens.agents.generative.predictors import spread, take
from genens.agents.inspectable import Axis, InspectableAgent, Tables, feature_names, labelled
from genens.agents.protocol import ConsensusTarget, Learner
from genens.data.memory import require_memory
from genens.data.number_task import Number, as_vote
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.sparse_views import dense_view
from genens.data.table import Layout, Table, View, chunks
from genens.data.views import Filled, Principal
from genens.errors import check_choice, check_integer, check_number
from genens.inference.em import EM, Block
from genens.inference.family import Params
from genens.inference.program import Observations, Program
from genens.inference.svi import SVI, fit_svi, warn_unless_converged
from genens.stored import stored


@stored("lines-predictor")
@dataclass(frozen=True, eq=False)
class LinesPredictor:
    """The mean and variance of ``y`` given ``x``. Models are by replica, and then by draw."""

    view: View
    family: LinesFamily
    params: Params
    n_draws: int

    @cached_property
    def _gates(self) -> Tensor:
        return self.family.columns.coefficients(self.params)

    def predict_raw(self, table: Table) -> Tensor:
        x, width = table.view(self.view), max(self.family.width, self._gates[..., 0].numel())
        return torch.cat([self._vote(x[rows]) for rows in chunks(len(x), width)], dim=1)

    def _vote(self, x: Tensor) -> Tensor:
        columns, lines = self.family.columns, lines_of(self.params)
        shares = columns.scores(self._gates, columns.features(x)).softmax(1) / self.n_draws
        means = lines[..., 1:] @ x.T + lines[..., :1]
        noise = (1 / self.params["noise_precision"]).view(-1, self.n_draws).mean(1, keepdim=True)
        shares, means = (part.reshape(len(noise), -1, len(x)) for part in (shares, means))
        mean = (shares * means).sum(1)
        return as_vote(mean, noise + (shares * (means - mean[:, None]).square()).sum(1))

    def select(self, replicas: Sequence[int]) -> "LinesPredictor":
        return replace(self, params=take(self.params, spread(replicas, self.n_draws)))


class MixtureLearner:
    """Fits one replica after another, since each has a consensus of its own among its rows."""

    def __init__(
        self, agent: "MixtureRegressor", problem: Problem, replicas: Replicas, seed: int
    ) -> None:
        self._agent, self._problem, self._replicas = agent, problem, replicas
        self._view = dense_view(problem.table, agent.n_dimensions)
        self._x = problem.table.view(self._view)
        columns = GaussianFamily(self._x.shape[1], False, agent.shrinkage, agent.n_components)
        self.family = family = LinesFamily(columns, agent.ridge, agent.slope_shrinkage)
        self.program = Program(family, 1, self._x.shape[1] + 1)
        size = len(replicas) * family.n_coefficients(1, 0)
        subject = f"A mixture with {size:,} coefficients"
        require_memory(8 * family.peak_copies * size, subject, family.advice)
        self._seeds = [derive_seed(seed, stream) for stream in replicas.streams]
        self._draws = [
            self.em(self.observations(at, None)).from_given(torch.Generator().manual_seed(own))
            for at, own in enumerate(self._seeds)
        ]
        self.n_iter = 1
        self._losses: list[float] = []

    def observations(self, replica: int, target: ConsensusTarget | None) -> Observations:
        problem, weight = self._problem, float(self._agent.unlabeled_weight)
        rows = torch.repeat_interleave(self._replicas.weight[replica].long())
        visible = (self._replicas.visible[replica] & problem.known[:, 0])[rows]
        known, others = rows[visible], rows[~visible & (weight > 0 or target is not None)]
        labeled = torch.cat([self._x[known], problem.targets[known, :, 0]], dim=1)
        unlabeled = functional.pad(self._x[others], (0, 1), value=torch.nan)
        found = Observations(labeled, 0 * known, 1.0, unlabeled, weight)
        if target is None:
            return found
        numbers = target.proba[replica, others, :, 0].double()
        completed = torch.cat([self._x[others], numbers], dim=1)
        return replace(found, consensus=torch.full_like(numbers, target.weight), agreed=completed)

    def em(self, rows: Observations) -> EM:
        weighted = [(rows.labeled, 1.0), (rows.unlabeled, rows.unlabeled_weight)]
        if rows.consensus is not None and len(rows.consensus):
            weighted.append((rows.agreed, float(rows.consensus[0])))
        blocks = [
            partial(Block, x[part], x.new_full((1, 1, len(x[part])), weight), None)
            for x, weight in weighted
            if weight
            for part in chunks(len(x), self.family.width)
        ]
        return EM(self.family, blocks)

    def fit(self, target: ConsensusTarget | None) -> None:
        agent, settings = self._agent, self._agent._svi()
        for at, seed in enumerate(self._seeds):
            rows, start = self.observations(at, target), take(self._draws[at], [-1])
            em = self.em(rows)
            self._draws[at], self.n_iter = em.run(start, agent.max_iter, agent.tol)
            self._losses = em.losses
            if settings is not None:
                fitted = fit_svi(settings, self.program, rows, take(self._draws[at], 0), seed)
                (self._draws[at], self._losses), self.n_iter = fitted, settings.max_steps
        if settings is not None:
            warn_unless_converged(self._losses, settings)

    def loss_curve(self) -> list[float]:
        return self._losses

    def predictor(self) -> LinesPredictor:
        params = {name: torch.cat([one[name] for one in self._draws]) for name in self._draws[0]}
        return LinesPredictor(self._view, self.family, params, len(self._draws[0]["line"]))


@stored("MixtureRegressor")
@from_settings
class MixtureRegressor(InspectableAgent, RegressorMixin, BaseEstimator):
    """A mixture over the columns and the number, on standardized, mean-filled, one-hot columns.

    In each component the columns are normal, and the number lies on a line. Unlabelled rows enter
    through their marginal likelihood, and so shape the components. One component gives linear
    regression, on which they have no effect.

    Parameters
    ----------
    n_components : int
        The number of lines.
    n_dimensions, shrinkage
        As for ``GaussianDiscriminant``.
    unlabeled_weight : float or "auto"
        The weight of an unlabelled row's marginal likelihood. 0 is the supervised model. "auto"
        chooses it on held-out rows, and the choice is in ``unlabeled_weight_``.
    slope_shrinkage : float
        Pseudo-rows that pull each component's slopes toward those of a line that all share.
    ridge : float
        Pseudo-rows that pull the shared line toward a constant. Raise it for many columns.
    inference : {"em", "svi"} or SVI
        EM finds the mode of the Pyro model. SVI starts there, and can fit a mean-field posterior.
    max_iter, tol
        As for ``NaiveBayes``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``AgreementRegressor``.
    """

    agent_kind, takes_sparse = "generative", True

    n_components: int = 3
    _: KW_ONLY
    n_dimensions: int | None = None
    unlabeled_weight: float | str = 1.0
    shrinkage: float = 5.0
    slope_shrinkage: float = 3.0
    ridge: float = 1e-3
    unlabeled_marker: Any = None
    inference: Any = "em"
    max_iter: int = 100
    tol: float = 1e-4

    def _svi(self) -> SVI | None:
        if isinstance(self.inference, SVI):
            return self.inference
        check_choice("inference", self.inference, ("em", "svi"))
        return SVI() if self.inference == "svi" else None

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        for name in ("n_components", "max_iter"):
            check_integer(name, getattr(self, name), 1)
        for name in ("shrinkage", "slope_shrinkage", "ridge"):
            check_number(name, getattr(self, name), positive=True)
        check_number("tol", self.tol)
        check_weight(self.unlabeled_weight)
        self._svi()
        if self.unlabeled_weight == "auto":
            return auto_learner(self, problem, replicas, seed, "em")
        return self._weighted_learner(problem, replicas, seed)

    @cached_property
    def unlabeled_weight_(self) -> float:
        """The weight that the fit had. A file that does not hold it had the given one."""
        check_is_fitted(self)
        return float(self.unlabeled_weight)

    def _weighted_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        return MixtureLearner(self, problem, replicas, seed)

    def keep_learned(self, learner: Any, problem: Problem) -> None:
        self.unlabeled_weight_, learner = weight_and_learner(self.unlabeled_weight, learner)
        super().keep_learned(learner, problem)

    def _tables(self, predictor: Any, layout: Layout) -> Tables:
        task, view, params = cast(Number, self.task_), predictor.view, predictor.params
        lines, means = lines_of(params).mean(0), params["loc"].mean(0)
        intercepts, slopes = task.in_units(lines[:, 0]), task.scale * lines[:, 1:]
        if isinstance(view, Principal):
            slopes, means = slopes @ view.axes.T, means @ view.axes.T
            view = view.base
        if isinstance(view, Filled):
            slopes, means = slopes / view.scale, means * view.scale + view.shift
            intercepts = intercepts - slopes @ view.shift
        features = feature_names(view, layout, means.shape[1])
        axes: list[Axis] = [("component", range(len(lines))), ("feature", features)]
        shares = params["mixture"].mean(0)[0] if len(lines) > 1 else torch.ones(1)
        return {
            "share": labelled("share", shares, axes[:1]),
            "mean": labelled("mean", means, axes),
            "intercept": labelled("intercept", intercepts, axes[:1]),
            "slope": labelled("slope", slopes, axes),
            "noise": labelled("noise", task.scale * params["noise_precision"].rsqrt().mean()),
        }

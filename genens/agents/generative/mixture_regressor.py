"""The generative agent for a number: a mixture of linear regressions, gated by the columns.

In each component ``x`` is normal, and ``y`` lies on a line. A row is ``[x, y]``. Any NaN in it,
like an unlabelled row's ``y``, is integrated out. To Pyro and to EM, this family has one class.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from functools import cached_property, partial
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from torch import Tensor
from torch.nn import functional

from genens.agents.estimator import stored_estimator
from genens.agents.generative.bayes import normal_view
from genens.agents.generative.families import priors
from genens.agents.generative.families.gaussian import GaussianFamily
from genens.agents.generative.learners import Evidence, as_inference, find_mode
from genens.agents.generative.weights import LikelihoodAgent
from genens.agents.inspectable import Tables, feature_names, labelled
from genens.agents.protocol import ConsensusTarget, Learner, spread
from genens.data.number_task import Number, as_vote
from genens.data.problem import Problem, Replicas
from genens.data.table import Layout, Table, View, chunks
from genens.data.views import Filled, Principal
from genens.errors import Count, InputError, NonNegative, Positive
from genens.inference.em import EM, Block, ExponentialFamily
from genens.inference.missing import normal_gaps
from genens.inference.program import Observations, Params, Program, join_params, take
from genens.inference.pyro_fits import fit_svi
from genens.stored import stored_dataclass

# Pseudo-rows that pull the noise toward the labels' variance, and the intercepts together.
_NOISE_ROWS = _INTERCEPT_ROWS = 0.1
_NOISE_PRIOR = (1 + _NOISE_ROWS / 2, _NOISE_ROWS / 2)
# Integrating gaps out holds about this many copies of the features.
_GRAPH_COPIES = 16


@stored_dataclass("lines-family")
class LinesFamily(ExponentialFamily):
    """Features are those of ``columns``; the same where ``y`` is known; and ``y · [1, x, y]``.

    A component's line is ``(line + offset) / sqrt(noise_precision)``. ``ridge`` pseudo-rows pull
    the shared line toward 0, and ``offset_rows`` each component's slopes toward the shared ones.
    """

    columns: GaussianFamily
    ridge: float
    offset_rows: float

    advice = "Give MixtureRegressor a small n_dimensions, such as 25."

    @property
    def n_components(self) -> int:  # type: ignore[override]
        return self.columns.n_components

    def _offset_precision(self, like: Tensor) -> Tensor:
        return like.new_tensor([_INTERCEPT_ROWS] + [self.offset_rows] * self.columns.n_features)

    def __call__(self, n_classes: int, n_features: int) -> Any:
        columns = self.columns(1, n_features - 1)
        precision = pyro.sample("noise_precision", dist.Gamma(*_NOISE_PRIOR))
        prior = dist.Normal(0, self.ridge**-0.5).expand([n_features])
        line = pyro.sample("line", prior.to_event(1))
        prior = dist.Normal(0.0, self._offset_precision(line).rsqrt())
        offset = pyro.sample("offset", prior.expand([self.n_components, n_features]).to_event(2))
        lines, normal = (line + offset) * precision.rsqrt(), columns
        if self.n_components > 1:
            normal = columns.component_distribution
        # The number is one more column, whose row of the covariance's root follows from its line.
        slopes, root = lines[:, None, 1:], normal.scale_tril
        mean = lines[:, :1] + (slopes @ normal.loc[..., None])[..., 0]
        last = functional.pad(slopes @ root, (0, 1)) + precision.rsqrt() * torch.eye(n_features)[-1]
        root = torch.cat([functional.pad(root, (0, 1)), last], dim=-2)
        joint = dist.MultivariateNormal(torch.cat([normal.loc, mean], dim=-1), scale_tril=root)
        if self.n_components == 1:
            return joint
        return dist.MixtureSameFamily(columns.mixture_distribution, joint)

    @property
    def width(self) -> int:
        return 2 * self.columns.width + self.columns.n_features + 2

    def features(self, x: Tensor) -> Tensor:
        of_columns, known = self.columns.features(x[:, :-1]).T, ~x[:, -1].isnan()
        y = x[:, -1].nan_to_num()
        parts = [of_columns, of_columns * known, of_columns[: x.shape[1]] * y, y.square()[None]]
        return torch.cat(parts).T

    def coefficients(self, params: Params) -> Tensor:
        scaled = params["line"][:, None] + params["offset"]
        precision = params["noise_precision"][:, None, None].expand(*scaled.shape[:2], 1)
        # Minus half the square of a line, in the order of the columns' features.
        square = -scaled[..., :, None] * scaled[..., None, :]
        square.diagonal(dim1=2, dim2=3).mul_(0.5)
        square[..., 0, 0] += 0.5 * (precision[..., 0].log() - priors.LOG_2PI)
        squares = square[..., *self._places(square)]
        parts = [self.columns.coefficients(params), squares, scaled * precision.sqrt()]
        return torch.cat([*parts, -0.5 * precision], dim=2)

    def _places(self, like: Tensor) -> Tensor:
        """Return where each of the columns' features lies in the matrix of ``[1, x]`` by itself."""
        n = self.columns.n_features
        first = functional.pad(torch.arange(n + 1, device=like.device)[None], (0, 0, 0, 1))
        return torch.cat([first, 1 + torch.tril_indices(n, n, device=like.device)], dim=1)

    def maximize(self, statistics: Tensor, shared: Tensor | None) -> Params:
        width, size = self.columns.width, self.columns.n_features + 1
        of_columns, squares, products, total = statistics.split([width, width, size, 1], dim=2)
        gram = squares.new_zeros((*squares.shape[:2], size, size))
        row, column = self._places(gram)
        gram[..., row, column] = gram[..., column, row] = squares
        pull = self._offset_precision(gram)
        # Given the shared line, an offset is ``alone - following @ line``.
        known = torch.cat([gram, products[..., None]], dim=3)
        following, alone = torch.linalg.solve(gram + pull.diag(), known).split([size, 1], dim=3)
        system = pull[:, None] * following.sum(1) + self.ridge * torch.ones_like(pull).diag()
        line = torch.linalg.solve(system, pull[:, None] * alone.sum(1))[:, None]
        offset, line = (alone - following @ line)[..., 0], line[..., 0]
        # At the mode, this is the squared error and the priors' penalties together.
        error = (total.sum((1, 2)) - priors.per_model((line + offset) * products)).clamp_min(0)
        precision = (squares[..., 0].sum(1) + _NOISE_ROWS) / (error + _NOISE_ROWS)
        root = precision.sqrt()[:, None, None]
        own = {"noise_precision": precision, "line": (line * root)[:, 0], "offset": offset * root}
        return self.columns.maximize(of_columns, None) | own

    def log_prior(self, params: Params) -> Tensor:
        line = params["line"]
        return (
            self.columns.log_prior(params)
            + priors.gamma_log_density(params["noise_precision"][:, None], *_NOISE_PRIOR)
            + priors.normal_log_density(line, line.new_tensor(self.ridge))
            + priors.normal_log_density(params["offset"], self._offset_precision(line))
        )

    def separate(self, params: Params, generator: torch.Generator) -> Params:
        return self.columns.separate(params, generator)

    def for_rows(self, x: Tensor) -> "LinesFamily":
        has_gaps = x[:, : self.columns.n_features].isnan().any()
        kind = _LinesWithGaps if has_gaps else LinesFamily
        return kind(self.columns, self.ridge, self.offset_rows)


class _LinesWithGaps(LinesFamily):
    """The family for rows with missing cells.

    A score is that of the row with 0 in its gaps, plus what integrating them out adds.
    """

    is_linear = False

    def features(self, x: Tensor) -> Any:
        plain = super().features(torch.cat([x[:, :-1].nan_to_num(), x[:, -1:]], dim=1))
        has_gaps, known = x[:, :-1].isnan().any(1), ~x[:, -1].isnan()
        groups = [(has_gaps & (known == kind)).nonzero()[:, 0] for kind in (False, True)]
        return plain, [(rows, x[rows]) for rows in groups]

    def scores(self, coefficients: Tensor, features: Any) -> Tensor:
        (plain, groups), width, n = features, self.columns.width, self.columns.n_features
        scores = super().scores(coefficients, plain)
        of_columns, squares, products, _ = coefficients.split([width, width, n + 1, 1], dim=2)
        for (rows, x), own in zip(groups, (of_columns, of_columns + squares), strict=True):
            if len(rows):
                half = own.new_zeros((*own.shape[:2], n + 1, n + 1))
                half[..., *self._places(own)] = own
                y, pairs = x[:, -1, None, None, None].nan_to_num(), half[..., 1:, 1:]
                linear = own[..., 1 : n + 1] + y * products[..., 1:]
                added = normal_gaps(-(pairs + pairs.mT), linear, x[:, None, None, :-1])
                scores = scores.index_add(2, rows, added.permute(1, 2, 0))
        return scores

    def statistics(self, weights: Tensor, features: Any) -> Tensor:
        """For the start, which has no parameters to integrate by."""
        return super().statistics(weights, features[0])


@stored_dataclass("lines-predictor")
class LinesPredictor:
    """The mean and variance of ``y`` given ``x``. Models are by replica, and then by draw."""

    view: View
    family: LinesFamily
    params: Params
    n_draws: int

    @cached_property
    def _coefficients(self) -> Tensor:
        return self.family.coefficients(self.params)

    def predict_raw(self, table: Table) -> Tensor:
        x, n_states = table.view(self.view), self._coefficients[..., 0].numel()
        width = self.family.width * (n_states if x.isnan().any() else 1)
        parts = chunks(len(x), max(width, n_states))
        return torch.cat([self._vote(x[rows]) for rows in parts], dim=1)

    def _vote(self, x: Tensor) -> Tensor:
        # A component's log density is a parabola in the number, which three points give.
        family = self.family.for_rows(x)
        rows = (family.features(functional.pad(x, (0, 1), value=y)) for y in (-1.0, 0.0, 1.0))
        below, at, above = (family.scores(self._coefficients, own) for own in rows)
        noise, slope = 1 / (2 * at - below - above), (above - below) / 2
        shares = (at + (slope.square() * noise + noise.log()) / 2).softmax(1) / self.n_draws
        parts = (shares, slope * noise, noise)
        shares, means, noise = (one.reshape(len(at) // self.n_draws, -1, len(x)) for one in parts)
        mean = (shares * means).sum(1)
        return as_vote(mean, (shares * (noise + (means - mean[:, None]).square())).sum(1))

    def select(self, replicas: Sequence[int]) -> "LinesPredictor":
        return replace(self, params=take(self.params, spread(replicas, self.n_draws)))

    def tables(self, layout: Layout, task: Number) -> Tables:
        view, params = self.view, self.params
        noise, means = params["noise_precision"].rsqrt(), params["loc"].mean(0)
        lines = ((params["line"][:, None] + params["offset"]) * noise[:, None, None]).mean(0)
        intercepts, slopes = task.in_units(lines[:, 0]), task.scale * lines[:, 1:]
        if isinstance(view, Principal):
            slopes, means = slopes @ view.axes.T, means @ view.axes.T
            view = view.base
        if isinstance(view, Filled):
            slopes, means = slopes / view.scale, means * view.scale + view.shift
            intercepts = intercepts - slopes @ view.shift
        features = feature_names(view, layout, means.shape[1])
        tables = {
            "share": params["mixture"].mean(0)[0] if len(lines) > 1 else torch.ones(1),
            "mean": means,
            "intercept": intercepts,
            "slope": slopes,
            "noise": task.scale * noise.mean(),
        }
        axes = ("component", "feature")
        return {name: labelled(name, one, axes, feature=features) for name, one in tables.items()}


def _without_number(columns: Tensor) -> Tensor:
    return functional.pad(columns, (0, 1), value=torch.nan)


class _MixtureLearner:
    """Fits one replica after another, since each has a consensus of its own among its rows."""

    def __init__(self, agent: "MixtureRegressor", evidence: Evidence, seed: int) -> None:
        self._agent, self._evidence, self._seeds = agent, evidence, evidence.seeds(seed)
        columns = GaussianFamily(evidence.x.shape[1], False, agent.shrinkage, agent.n_components)
        self.family = family = LinesFamily(columns, agent.ridge, agent.slope_shrinkage)
        self._for_rows = family.for_rows(evidence.x)
        self.program = Program(family, 1, columns.n_features + 1)
        family.require_room(evidence.n_models, 1, columns.n_features)
        self._draws = [
            self.em(self.observations(at, None)).from_given(torch.Generator().manual_seed(own))
            for at, own in enumerate(self._seeds)
        ]
        self.n_iter = 1

    def observations(self, replica: int, target: ConsensusTarget | None) -> Observations:
        evidence, x = self._evidence, self._evidence.x
        known, others = evidence.rows(replica, target)
        labeled = torch.cat([x[known], evidence.problem.targets[known, :, 0]], dim=1)
        unlabeled = _without_number(x[others])
        found = Observations(labeled, 0 * known, 1.0, unlabeled, evidence.unlabeled_weight)
        if target is None:
            return found
        numbers = target.proba[replica, others, :, 0].double()
        completed = torch.cat([x[others], numbers], dim=1)
        return replace(found, consensus=torch.full_like(numbers, target.weight), agreed=completed)

    def em(self, rows: Observations, share: float = 0.0) -> EM:
        weighted = [(rows.labeled, 1.0), (rows.unlabeled, rows.unlabeled_weight)]
        if rows.consensus is not None and len(rows.consensus):
            weighted.append((rows.agreed, float(rows.consensus[0])))
        if share:
            # Taking off the density of the columns leaves that of the number, given them.
            known = (one for one in weighted if one[0] is not rows.unlabeled)
            weighted += [(_without_number(x[:, :-1]), -share * weight) for x, weight in known]
        family = self._for_rows
        blocks = [
            partial(Block, x[part], x.new_full((1, 1, len(x[part])), weight), None)
            for x, weight in weighted
            if weight
            for part in chunks(len(x), family.width * (1 if family.is_linear else _GRAPH_COPIES))
        ]
        return EM(family, blocks)

    def fit(self, target: ConsensusTarget | None) -> None:
        agent, settings = self._agent, as_inference(self._agent.inference)
        for at, seed in enumerate(self._seeds):
            rows, start = self.observations(at, target), take(self._draws[at], [-1])
            em = self.em(rows, self._evidence.discriminative_weight)
            draws, self.n_iter = find_mode(em, start, agent)
            self._draws[at], self.loss_curve = draws, em.losses
            if settings is not None:
                fitted = fit_svi(settings, self.program, rows, take(draws, 0), seed)
                (self._draws[at], self.loss_curve), self.n_iter = fitted, settings.max_steps

    def predictor(self) -> LinesPredictor:
        params, n_draws = join_params(self._draws, torch.cat), len(self._draws[0]["line"])
        return LinesPredictor(self._evidence.view, self.family, params, n_draws)


@stored_estimator
class MixtureRegressor(LikelihoodAgent, RegressorMixin, BaseEstimator):
    """A mixture over the columns and the number, on standardized, one-hot columns.

    In each component the columns are normal, and the number lies on a line. Unlabelled rows enter
    through their marginal likelihood, and so shape the components. One component gives linear
    regression, on which they have no effect. A missing cell is integrated out.

    Parameters
    ----------
    n_components : int
        The number of lines.
    n_dimensions, shrinkage
        As for ``GaussianDiscriminant``.
    unlabeled_weight : float or "auto"
        The weight of an unlabelled row's marginal likelihood. 0 is the supervised model. "auto"
        chooses it by out-of-fold predictions, and the choice is in ``unlabeled_weight_``.
    slope_shrinkage : float
        Pseudo-rows that pull each component's slopes toward those of a line that all share.
    ridge : float
        Pseudo-rows that pull the shared line toward a constant. Raise it for many columns.
    inference : {"em", "svi"} or SVI
        EM finds the mode of the Pyro model. SVI starts there, and can fit a mean-field posterior.
    discriminative_weight, max_iter, tol
        As for ``NaiveBayes``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``AgreementRegressor``.
    """

    takes_sparse = True

    n_components: Count = 3
    _: KW_ONLY
    n_dimensions: Count | None = None
    shrinkage: Positive = 5.0
    slope_shrinkage: Positive = 3.0
    ridge: Positive = 1e-3
    unlabeled_marker: Any = None
    inference: Any = "em"
    max_iter: Count = 100
    tol: NonNegative = 1e-4

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        if as_inference(self.inference, ("em", "svi")) and self.discriminative_weight:
            raise InputError("MixtureRegressor takes a discriminative_weight under EM only.")
        return super().start_learner(problem, replicas, seed)

    def start_weighted(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        view = normal_view(problem.table, self.n_dimensions)
        return _MixtureLearner(self, Evidence.of(self, problem, replicas, view), seed)

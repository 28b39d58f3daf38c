"""Multivariate normal classes, with one covariance for all or one each, and their mixtures."""

from dataclasses import astuple
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn import functional

from genens.agents.generative.families import priors
from genens.agents.generative.families.priors import LOG_2PI, MEAN_PSEUDO_ROWS
from genens.data.views import Filled
from genens.inference.em import ExponentialFamily, Named, dirichlet_log_density
from genens.inference.missing import normal_gaps
from genens.inference.program import Params
from genens.stored import stored_dataclass

_GAP_PARTS = 3


@stored_dataclass("gaussian-family")
class GaussianFamily(ExponentialFamily):
    """Features are ``[1, x]``, and all products of two columns unless the covariance is tied.

    A precision matrix is ``UᵀU`` with ``U`` lower triangular: ``precision`` is the square of its
    diagonal and ``coupling`` the rest. Their priors together are a Wishart's density in ``UᵀU``,
    which adds ``pseudo_rows`` rows with the identity covariance.
    """

    n_features: int
    tied: bool
    pseudo_rows: float
    n_components: int = 1

    advice = "Give GaussianDiscriminant a small n_dimensions, such as 50, or use NaiveBayes."

    def __call__(self, n_classes: int, n_features: int) -> Any:
        n_states = n_classes * self.n_components
        own = () if self.tied else (n_states,)
        prior = dist.Gamma(*priors.precision_prior(self.pseudo_rows)).expand((*own, n_features))
        sites = {"precision": pyro.sample("precision", prior.to_event(len(own) + 1))}
        if n_features > 1:
            prior = dist.Normal(0.0, self.pseudo_rows**-0.5).expand((*own, self._n_pairs))
            sites["coupling"] = pyro.sample("coupling", prior.to_event(len(own) + 1))
        root = _invert(self.whitener(sites)).expand(n_states, n_features, n_features)
        of_means = root / MEAN_PSEUDO_ROWS**0.5
        prior = dist.MultivariateNormal(torch.zeros(n_features), scale_tril=of_means)
        loc = pyro.sample("loc", prior.to_event(1))
        if self.n_components == 1:
            return dist.MultivariateNormal(loc, scale_tril=root)
        shape = (n_classes, self.n_components)
        mixture = pyro.sample("mixture", dist.Dirichlet(torch.full(shape, 2.0)).to_event(1))
        loc, root = loc.unflatten(0, shape), root.unflatten(0, shape)
        normal = dist.MultivariateNormal(loc, scale_tril=root)
        return dist.MixtureSameFamily(dist.Categorical(mixture), normal)

    @property
    def _n_pairs(self) -> int:
        return self.n_features * (self.n_features - 1) // 2

    @property
    def width(self) -> int:
        return 1 + self.n_features + (0 if self.tied else self.n_features + self._n_pairs)

    def n_coefficients(self, n_classes: int, n_features: int) -> int:
        n_states = n_classes * self.n_components
        return n_features * (n_states + n_features if self.tied else n_states * n_features)

    @property
    def tolerates_rounding(self) -> bool:
        return self.pseudo_rows >= 1 and self.is_linear

    def _flat_triangle(self, like: Tensor, offset: int) -> Tensor:
        """Return the positions of the lower triangle in a flattened matrix."""
        n = self.n_features
        row, column = torch.tril_indices(n, n, offset, device=like.device)
        return row * n + column

    def whitener(self, params: Params) -> Tensor:
        whitener = torch.diag_embed(params["precision"].sqrt())
        if self.n_features == 1:
            return whitener
        below = self._flat_triangle(whitener, -1)
        return whitener.flatten(-2).index_copy(-1, below, params["coupling"]).view_as(whitener)

    def _whitened_means(self, params: Params) -> tuple[Tensor, Tensor]:
        """Return ``U``, and ``U·μ`` as ``(batch, states, features)``."""
        whitener, loc = self.whitener(params), params["loc"]
        return whitener, loc @ whitener.mT if self.tied else (whitener @ loc[..., None])[..., 0]

    def _half_log_det(self, params: Params) -> Tensor:
        """The normal's log normalizer, as ``(batch, states or 1)``."""
        precision = params["precision"]
        return 0.5 * (precision.log() - LOG_2PI).sum(-1).view(len(precision), -1)

    def features(self, x: Tensor) -> Tensor:
        columns = x.T.contiguous()
        parts = [columns.new_ones(1, len(x)), columns]
        if not self.tied:
            parts += [columns[at] * columns[: at + 1] for at in range(self.n_features)]
        return torch.cat(parts).T

    def coefficients(self, params: Params) -> Tensor:
        whitener, whitened = self._whitened_means(params)
        constant = self._half_log_det(params) - 0.5 * whitened.square().sum(2)
        if self.n_components > 1:
            constant += params["mixture"].log().flatten(1)
        if self.tied:
            return torch.cat([constant[..., None], whitened @ whitener], dim=2)
        linear = (whitened[..., None, :] @ whitener)[..., 0, :]
        quadratic = -(whitener.mT @ whitener)
        quadratic.diagonal(dim1=2, dim2=3).mul_(0.5)
        pairs = quadratic.flatten(2)[..., self._flat_triangle(quadratic, 0)]
        return torch.cat([constant[..., None], linear, pairs], dim=2)

    def shared_statistics(self, weights: Tensor, x: Tensor) -> Tensor | None:
        if not self.tied:
            return None
        x = x.nan_to_num()
        # The labels of a replica usually weigh the rows alike, but for the consensus's rounding.
        is_new = functional.pad(weights.diff(dim=0).abs().amax(1) > 1e-12, (1, 0), value=True)
        return torch.stack([(x.T * weight) @ x for weight in weights[is_new]])[is_new.cumsum(0) - 1]

    def shared_score(self, params: Params, shared: Tensor) -> Tensor:
        whitener = self.whitener(params)
        return -0.5 * priors.per_model((whitener @ shared) * whitener)

    def shared_by_row(self, params: Params, x: Tensor) -> Tensor | float:
        if not self.tied:
            return 0.0
        return -0.5 * (self.whitener(params) @ x.nan_to_num().T).square().sum(1, keepdim=True)

    def maximize(self, statistics: Tensor, shared: Tensor | None) -> Params:
        n = self.n_features
        counts, sums, pairs = statistics.tensor_split([1, 1 + n], dim=2)
        loc = sums / (counts + MEAN_PSEUDO_ROWS)
        # Each mean's prior adds a row. ``precision_prior`` allows for one, hence the -1.
        rows = counts[..., 0] + 1
        if shared is not None:
            scatter, rows = shared - sums.mT @ loc, rows.sum(1)
        else:
            # Cholesky reads the lower triangle alone.
            scatter = (-sums[..., :, None] * loc[..., None, :]).flatten(2)
            scatter.index_add_(2, self._flat_triangle(pairs, 0), pairs)
            scatter = scatter.unflatten(2, (n, n))
        scatter.diagonal(dim1=-2, dim2=-1).add_(self.pseudo_rows)
        covariance = scatter.div_((rows - 1 + self.pseudo_rows)[..., None, None])
        whitener = _invert(torch.linalg.cholesky(covariance))
        params = {"loc": loc, "precision": whitener.diagonal(dim1=-2, dim2=-1).square()}
        if n > 1:
            params["coupling"] = whitener.flatten(-2)[..., self._flat_triangle(whitener, -1)]
        if self.n_components > 1:
            smoothed = counts[..., 0].unflatten(1, (-1, self.n_components)) + 1
            params["mixture"] = smoothed / smoothed.sum(2, keepdim=True)
        return params

    def log_prior(self, params: Params) -> Tensor:
        shape, rate = priors.precision_prior(self.pseudo_rows)
        total = priors.gamma_log_density(params["precision"], shape, rate)
        if self.n_features > 1:
            coupling = params["coupling"]
            total += priors.normal_log_density(coupling, coupling.new_tensor(self.pseudo_rows))
        whitened = self._whitened_means(params)[1]
        scale = whitened.new_tensor(MEAN_PSEUDO_ROWS)
        means = 0.5 * (scale.log() - scale * whitened.square()).sum(2) + self._half_log_det(params)
        if self.n_components > 1:
            total += dirichlet_log_density(params["mixture"].log(), 1.0)
        return total + means.sum(1)

    def separate(self, params: Params, generator: torch.Generator) -> Params:
        if self.n_components == 1:
            return params
        loc = params["loc"]
        shape = (loc.shape[1], self.n_features, 1)
        noise = torch.randn(shape, generator=generator, dtype=loc.dtype, device="cpu").to(loc)
        root = _invert(self.whitener(params))
        shift = (root[:, None] if self.tied else root) @ noise
        return {**params, "loc": loc + shift[..., 0] / self.n_features**0.5}

    def in_units(self, params: Params, view: Any) -> Named:
        whitener, mean = self.whitener(params), params["loc"]
        covariance = torch.linalg.inv(whitener.mT @ whitener)
        if isinstance(view, Filled):
            mean = view.shift + view.scale * mean
            covariance = covariance * view.scale * view.scale[:, None]
        named: Named = {}
        state: tuple[str, ...] = ("class",)
        if self.n_components > 1:
            state, shape = ("class", "component"), (-1, self.n_components)
            mean = mean.unflatten(1, shape)
            covariance = covariance if self.tied else covariance.unflatten(1, shape)
            named["mixture"] = (params["mixture"], state)
        return named | {
            "mean": (mean, (*state, "feature")),
            "covariance": (covariance, (*(() if self.tied else state), "feature", "feature")),
        }

    def dims(self) -> dict[str, tuple[str, ...]]:
        state = "class" if self.n_components == 1 else "class_component"
        own = () if self.tied else (state,)
        return {
            "loc": (state, "feature"),
            "precision": (*own, "feature"),
            "coupling": (*own, "feature_pair"),
            "mixture": ("class", "component"),
        }

    def for_rows(self, x: Tensor) -> "GaussianFamily":
        return _WithGaps(*astuple(self)) if x.isnan().any() else self


class _WithGaps(GaussianFamily):
    """For rows with missing cells. The coefficients end in the precision matrix.

    A score is that of the row with 0 in its gaps, plus what integrating them out adds. The gradient
    of that part holds the expected moments of the missing cells, which the M-step takes in.
    """

    is_linear = False

    def features(self, x: Tensor) -> Any:
        # Rows with about as many gaps go together, since each part costs as its worst row does.
        counts, rows = x.isnan().sum(1).sort()
        parts = rows[counts > 0].chunk(_GAP_PARTS)
        return super().features(x.nan_to_num()), [(part, x[part]) for part in parts if len(part)]

    def coefficients(self, params: Params) -> Tensor:
        plain, whitener = super().coefficients(params), self.whitener(params)
        precision = (whitener.mT @ whitener).view(len(plain), -1, self.n_features**2)
        return torch.cat([plain, precision.expand(*plain.shape[:2], -1)], 2)

    def scores(self, coefficients: Tensor, features: Any) -> Tensor:
        n, (plain, gaps) = self.n_features, features
        scores = super().scores(coefficients[..., : self.width], plain)
        precision = coefficients[:, : 1 if self.tied else None, self.width :].unflatten(2, (n, n))
        for rows, x in gaps:
            own = normal_gaps(precision, coefficients[..., 1 : 1 + n], x[:, None, None])
            scores = scores.index_add(2, rows, own.permute(1, 2, 0))
        return scores

    def statistics(self, weights: Tensor, features: Any) -> Tensor:
        """For the start, which has no parameters to integrate by: a missing cell is the mean."""
        return functional.pad(super().statistics(weights, features[0]), (0, self.n_features**2))

    def maximize(self, statistics: Tensor, shared: Tensor | None) -> Params:
        plain, half = statistics.tensor_split([self.width], 2)
        half = half.unflatten(2, (self.n_features, self.n_features))
        moments = -(half + half.mT)
        if shared is not None:
            return super().maximize(plain, shared + moments.sum(1))
        pairs = moments.flatten(2)[..., self._flat_triangle(moments, 0)]
        return super().maximize(plain + functional.pad(pairs, (1 + self.n_features, 0)), None)

    def for_new_rows(self) -> GaussianFamily:
        return GaussianFamily(*astuple(self))


def _invert(triangle: Tensor) -> Tensor:
    identity = torch.eye(triangle.shape[-1], dtype=triangle.dtype, device=triangle.device)
    return torch.linalg.solve_triangular(triangle, identity, upper=False)

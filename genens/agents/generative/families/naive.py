"""Naive Bayes: given the class, independent normal and categorical columns, or words."""

from dataclasses import field, replace
from functools import cached_property
from typing import Any, Self

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from genens.agents.generative.families import priors
from genens.agents.generative.families.priors import LOG_2PI, MEAN_PSEUDO_ROWS
from genens.data import views
from genens.data.sparse_views import SparseRows
from genens.inference.em import ExponentialFamily, Named, dirichlet_log_density
from genens.inference.program import Params, RowDistribution
from genens.stored import stored_dataclass


class IndependentCells(RowDistribution):
    """Normal cells, then categorical cells. A NaN is marginalized, and so is an unused column."""

    def __init__(
        self, loc: Tensor, scale: Tensor, log_levels: Tensor, levels: tuple[int, ...], used: Tensor
    ) -> None:
        self.normal = dist.Normal(loc, scale, validate_args=False)
        self.log_levels, self.levels, self.used = log_levels, levels, used
        super().__init__(loc.shape[:-1], used.shape)

    def log_prob(self, value: Tensor) -> Tensor:
        numbers, indicators = _split_cells(value.masked_fill(~self.used, torch.nan), self.levels)
        normal = self.normal.log_prob(numbers.nan_to_num()) * ~numbers.isnan()
        return normal.sum(-1) + (indicators * self.log_levels).sum(-1)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        tables = self.log_levels.split(list(self.levels), dim=-1) if self.levels else ()
        codes = [dist.Categorical(logits=table).sample(sample_shape)[..., None] for table in tables]
        cells = torch.cat([self.normal.sample(sample_shape), *codes], dim=-1)
        return cells.masked_fill(~self.used, torch.nan)


def _split_cells(cells: Tensor, levels: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Return the numbers, and the indicators of the categories."""
    numbers, codes = cells.tensor_split([cells.shape[-1] - len(levels)], dim=-1)
    rows = (codes + 1).nan_to_num().long().flatten(0, -2)
    return numbers, views.one_hot(rows, levels).unflatten(0, cells.shape[:-1])


@stored_dataclass("naive-family")
class NaiveFamily(ExponentialFamily):
    """Features are ``[x, x², observed, indicators]``."""

    levels: tuple[int, ...]
    variance: str
    variance_pseudo_rows: float
    level_pseudo_count: float
    used: Tensor  # (batch or 1, columns). The others' parameters stay at their prior's mode.
    # For training rows with no number missing, where one column of ones serves as ``observed``.
    complete: bool = field(default=False, metadata={"saved": False})

    def __call__(self, n_classes: int, n_features: int) -> IndependentCells:
        loc, scale = self.sample_normals(n_classes)
        log_levels = torch.zeros(n_classes, 0)
        if self.levels:
            pseudo_counts = self._pseudo_counts.expand(n_classes, -1)
            log_levels = priors.sample_levels(pseudo_counts, self.level_columns)
        return IndependentCells(loc, scale, log_levels, self.levels, self.used[0])

    def sample_normals(self, n_classes: int) -> tuple[Tensor, Tensor]:
        """Sample the means and deviations ``(classes, numeric columns)``."""
        shape = (n_classes, self.n_numeric)
        precision = torch.ones(shape)
        if not self.n_numeric:
            return precision, precision
        if self.variance != "identity":
            own = shape if self.variance == "per-class" else shape[1:]
            prior = dist.Gamma(*priors.precision_prior(self.variance_pseudo_rows))
            precision = pyro.sample("precision", prior.expand(own).to_event(len(own)))
        scale = precision.rsqrt().expand(shape)
        loc = pyro.sample("loc", dist.Normal(0.0, scale / MEAN_PSEUDO_ROWS**0.5).to_event(2))
        return loc, scale

    @property
    def n_numeric(self) -> int:
        return self.used.shape[1] - len(self.levels)

    @property
    def width(self) -> int:
        return sum(self.sizes)

    @property
    def tolerates_rounding(self) -> bool:
        return self.variance != "identity" and self.variance_pseudo_rows >= 1

    @property
    def sizes(self) -> list[int]:
        n = self.n_numeric
        return [n, n, 1 if self.complete else n, sum(self.levels)]

    @cached_property
    def level_columns(self) -> Tensor:
        return views.level_columns(self.levels, self.used.device)

    @cached_property
    def _pseudo_counts(self) -> Tensor:
        return torch.full_like(self.level_columns, self.level_pseudo_count, dtype=torch.float64)

    @cached_property
    def masks(self) -> tuple[Tensor, Tensor]:
        """Masks of the numbers and of the indicators, as ``(batch or 1, 1, columns)``."""
        numeric, categorical = self.used[:, None].double().tensor_split([self.n_numeric], dim=2)
        return numeric, categorical[..., self.level_columns]

    def features(self, x: Tensor) -> Tensor:
        numbers, indicators = _split_cells(x, self.levels)
        numbers = numbers.T.contiguous()
        if self.complete:
            observed = x.new_ones(1, len(x))
        else:
            observed, numbers = (~numbers.isnan()).to(x), numbers.nan_to_num()
        return torch.cat([numbers, numbers.square(), observed, indicators.T.to(x)]).T

    def precision(self, params: Params) -> Tensor:
        """Return the precisions in the shape of the means, whatever the form of the variance."""
        loc = params["loc"]
        if self.variance == "identity":
            return torch.ones_like(loc)
        return params["precision"].view(len(loc), -1, self.n_numeric).expand_as(loc)

    def normal_terms(self, params: Params) -> list[Tensor]:
        """Return the coefficients of ``x``, ``x²`` and ``observed``."""
        loc, precision, used = params["loc"], self.precision(params), self.masks[0]
        constant = 0.5 * used * (precision.log() - LOG_2PI - precision * loc.square())
        return [used * precision * loc, -0.5 * used * precision, self.per_observed(constant)]

    def per_observed(self, per_column: Tensor) -> Tensor:
        return per_column.sum(-1, keepdim=True) if self.complete else per_column

    def coefficients(self, params: Params) -> Tensor:
        parts = self.normal_terms(params) if self.n_numeric else []
        if self.levels:
            parts.append(self.masks[1] * priors.log_levels(params, self.level_columns))
        return torch.cat(parts, dim=2)

    def maximize(self, statistics: Tensor, shared: Tensor | None) -> Params:
        sums, squares, counts, level_counts = statistics.split(self.sizes, dim=2)
        params = {}
        if self.n_numeric:
            sums, squares, counts = (part * self.masks[0] for part in (sums, squares, counts))
            params["loc"] = sums / (counts + MEAN_PSEUDO_ROWS)
            # Each mean's prior adds a row. ``precision_prior`` allows for one, hence the -1.
            scatter, rows = squares - sums * params["loc"], counts + 1
            if self.variance == "shared":
                scatter, rows = scatter.sum(1), rows.sum(1)
            if self.variance != "identity":
                pseudo_rows = self.variance_pseudo_rows
                params["precision"] = (rows - 1 + pseudo_rows) / (scatter + pseudo_rows)
        if self.levels:
            counts = level_counts * self.masks[1]
            params |= priors.level_mode(counts, self._pseudo_counts, self.level_columns)
        return params

    def normals_log_prior(self, params: Params) -> Tensor:
        total = priors.normal_log_density(params["loc"], MEAN_PSEUDO_ROWS * self.precision(params))
        if self.variance != "identity":
            shape, rate = priors.precision_prior(self.variance_pseudo_rows)
            total += priors.gamma_log_density(params["precision"], shape, rate)
        return total

    def log_prior(self, params: Params) -> Tensor:
        total: Any = self.normals_log_prior(params) if self.n_numeric else 0.0
        if self.levels:
            total += priors.gamma_log_density(params["level_weight"], 1 + self._pseudo_counts, 1.0)
        return total

    def select(self, batch: list[int]) -> Self:
        return self if len(self.used) == 1 else replace(self, used=self.used[batch])

    def for_new_rows(self) -> Self:
        return replace(self, complete=False)

    def in_units(self, params: Params, view: Any) -> Named:
        """A column that the model leaves out has NaN."""
        named: Named = {}
        numeric, levels = (mask / mask for mask in self.masks)
        if self.n_numeric:
            dims = ("class", "numeric_feature")
            named["mean"] = (numeric * (view.mean + view.scale * params["loc"]), dims)
            named["variance"] = (numeric * view.scale**2 / self.precision(params), dims)
        if self.levels:
            shares = priors.log_levels(params, self.level_columns).exp()
            shares = shares * (levels if shares.ndim == 3 else levels[:, None])
            named["probability"] = (shares, ("class", "level"))
        return named

    def dims(self) -> dict[str, tuple[str, ...]]:
        per_class = ("class", "numeric_feature")
        precision = per_class if self.variance == "per-class" else per_class[1:]
        return {"loc": per_class, "precision": precision, "level_weight": ("class", "level")}


class _WordSequence(RowDistribution):
    """The probability of a row's words in a given order, under each class."""

    def __init__(self, shares: Tensor) -> None:
        self.shares = shares
        super().__init__(shares.shape[:1], shares.shape[1:])

    def log_prob(self, value: SparseRows) -> Tensor:
        return value.times(self.shares.log().T)


@stored_dataclass("multinomial-family")
class MultinomialFamily(ExponentialFamily):
    """The features are the sparse counts themselves."""

    words_per_row: int
    pseudo_count: float

    peak_copies, tolerates_rounding = 6, True
    advice = "Use GaussianDiscriminant, which models the SVD of the columns."

    def __call__(self, n_classes: int, n_features: int) -> _WordSequence:
        prior = dist.Dirichlet(torch.full((n_classes, n_features), 1 + self.pseudo_count))
        return _WordSequence(pyro.sample("word_share", prior.to_event(1)))

    @property
    def width(self) -> int:
        return self.words_per_row

    def n_coefficients(self, n_classes: int, n_features: int) -> int:
        return n_classes * n_features

    def coefficients(self, params: Params) -> Tensor:
        shares = params["word_share"]
        # Stored word by word, as the sparse product reads them.
        return shares.flatten(0, 1).T.log().contiguous().T.unflatten(0, shares.shape[:2])

    def maximize(self, statistics: Tensor, shared: Tensor | None) -> Params:
        smoothed = statistics + self.pseudo_count
        return {"word_share": smoothed.div_(smoothed.sum(2, keepdim=True))}

    def log_prior(self, params: Params) -> Tensor:
        return dirichlet_log_density(params["word_share"].log(), self.pseudo_count)

    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"word_share": ("class", "feature")}

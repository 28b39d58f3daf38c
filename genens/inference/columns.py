"""What a user's Pyro function may learn of its columns, and a distribution over mixed ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor

from genens.data.views import level_columns, one_hot
from genens.errors import InputError
from genens.inference.program import RowDistribution, cell_log_density
from genens.stored import stored


@stored("model-columns")
@dataclass(frozen=True, eq=False)
class ModelColumns:
    """The columns of ``x``, for a Pyro function that has an argument named ``columns``.

    ``x`` holds the numeric columns, then the counts, then the categorical columns as codes from 0.
    A missing cell is NaN.

    Attributes
    ----------
    numeric, counts, categorical : tuple of str
        The names of the columns of each kind.
    categories : tuple of tuple of str
        The values of each categorical column, in the order of their codes.
    shift, scale : Tensor of shape (numeric columns,)
        ``shift + scale * value`` is a numeric cell in the units of ``X``.
    count_means : Tensor of shape (count columns,)
        Their means over all training rows, for priors and starting values.
    """

    numeric: tuple[str, ...]
    counts: tuple[str, ...]
    categorical: tuple[str, ...]
    categories: tuple[tuple[str, ...], ...]
    shift: Tensor
    scale: Tensor
    count_means: Tensor

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column of ``x``."""
        return self.numeric + self.counts + self.categorical

    @property
    def levels(self) -> tuple[str, ...]:
        """Each value of each categorical column, as "column=value"."""
        pairs = zip(self.categorical, self.categories, strict=True)
        return tuple(f"{name}={value}" for name, values in pairs for value in values)

    @property
    def sizes(self) -> list[int]:
        """The number of numeric columns, of count columns, and of levels."""
        return [len(self.numeric), len(self.counts), sum(map(len, self.categories))]

    def encode(self, x: Tensor) -> Tensor:
        """Return a network's input ``(rows, sum(sizes))``, in which a missing cell is 0.

        It has the numbers, the counts' centred logarithms, and an indicator for each level.
        """
        numbers, counts, codes = _split(self, x)
        logs = counts.log1p() - self.count_means.log1p()
        indicators = one_hot((codes + 1).nan_to_num().long(), tuple(map(len, self.categories)))
        return torch.cat([numbers, logs, indicators], dim=1).nan_to_num()

    def joint(self, numeric: Any = None, counts: Any = None, logits: Tensor | None = None) -> Any:
        """Return a distribution of whole rows with independent cells; missing ones are left out.

        A part may be None if the table has no such column. Leading axes become the batch shape.

        Parameters
        ----------
        numeric : distribution with the batch shape (..., numeric columns)
            Such as ``Normal(loc, scale)``, without ``to_event``.
        counts : distribution with the batch shape (..., count columns)
            Such as ``Poisson(rate)``.
        logits : Tensor of shape (..., levels)
            They are normalized within each categorical column.
        """
        parts = {"numeric": numeric, "counts": counts, "logits": logits}
        shapes = []
        kinds = (self.numeric, self.counts, self.categorical)
        for (name, part), size, columns in zip(parts.items(), self.sizes, kinds, strict=True):
            shape = getattr(part, "shape" if name == "logits" else "batch_shape", ())
            if size and (shape[-1:] != (size,) or getattr(part, "event_shape", ())):
                raise InputError(
                    f"columns.joint needs {name}= with a last axis of {size} and no to_event, for "
                    f"columns such as {columns[0]!r}."
                    + (" With counts=[], the agent takes them as numeric." * (name == "counts"))
                )
            shapes += [shape[:-1]] if size else []
        return _MixedCells(self, numeric, counts, logits, torch.broadcast_shapes(*shapes))


def _split(columns: ModelColumns, x: Tensor) -> tuple[Tensor, ...]:
    return x.split([len(columns.numeric), len(columns.counts), len(columns.categorical)], dim=-1)


class _MixedCells(RowDistribution):
    """Independent numbers, counts and categories."""

    def __init__(
        self, columns: ModelColumns, numeric: Any, counts: Any, logits: Any, batch: torch.Size
    ) -> None:
        self.columns, self.numeric, self.counts = columns, numeric, counts
        tables = logits.split(list(map(len, columns.categories)), -1) if columns.categories else ()
        self.tables = [table.log_softmax(-1) for table in tables]
        super().__init__(batch, torch.Size([len(columns.names)]))

    def log_prob(self, value: Tensor) -> Tensor:
        numbers, counts, codes = _split(self.columns, value)
        total = value.new_zeros(self.batch_shape)
        for cells, values in ((self.numeric, numbers), (self.counts, counts)):
            if values.shape[-1]:
                total = total + cell_log_density(cells, values).sum(-1)
        if self.tables:
            sizes = tuple(table.shape[-1] for table in self.tables)
            own = torch.cat([torch.arange(size, device=value.device) for size in sizes])
            chosen = codes[..., level_columns(sizes, value.device)] == own
            total = total + torch.where(chosen, torch.cat(self.tables, -1), 0.0).sum(-1)
        return total

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        kinds = zip((self.numeric, self.counts), self.columns.sizes[:2], strict=True)
        parts = [(cells, size) for cells, size in kinds if size]
        parts += [(dist.Categorical(logits=table[..., None, :]), 1) for table in self.tables]
        shape = (*sample_shape, *self.batch_shape)
        drawn = [part.expand((*shape, size)).sample().double() for part, size in parts]
        return torch.cat(drawn, -1)


@stored("with-columns")
@dataclass(frozen=True, eq=False)
class WithColumns:
    """A user's function ``(n_classes, n_features, columns)``, with its columns filled in."""

    function: Callable[..., Any]
    columns: ModelColumns

    def __call__(self, n_classes: int, n_features: int) -> Any:
        return self.function(n_classes, len(self.columns.names), columns=self.columns)

    def grown(self) -> dict[str, tuple[tuple[str, ...], "WithColumns"]]:
        """Return each kind of axis with its labels, and the function with one more along it."""
        old = self.columns
        shift, scale, means = (
            torch.cat([part, part.new_ones(1)]) for part in (old.shift, old.scale, old.count_means)
        )
        numeric = replace(old, numeric=(*old.numeric, ""), shift=shift, scale=scale)
        count = replace(old, counts=(*old.counts, ""), count_means=means)
        level = replace(
            old, categorical=(*old.categorical, ""), categories=(*old.categories, ("",))
        )
        axes = {
            "numeric_feature": (old.numeric, numeric),
            "count_feature": (old.counts, count),
            "level": (old.levels, level),
            "categorical_feature": (old.categorical, level),
            "feature": (old.names, numeric),
        }
        return {axis: (names, replace(self, columns=new)) for axis, (names, new) in axes.items()}

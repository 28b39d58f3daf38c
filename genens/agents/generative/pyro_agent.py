"""A user's own Pyro family as an estimator, and what all agents from a user's model share."""

import inspect
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import torch
from sklearn.utils import Tags
from torch import Tensor

from genens.agents.estimator import from_settings
from genens.agents.generative.base import GenerativeAgent
from genens.agents.generative.learners import Evidence, PyroLearner, as_inference
from genens.agents.generative.naive_bayes import NaiveBayes
from genens.agents.protocol import Learner
from genens.data.problem import Problem, Replicas
from genens.data.table import Layout, Table
from genens.data.views import Cells, Filled
from genens.errors import InputError, check_choice
from genens.inference.columns import ModelColumns, WithColumns
from genens.inference.nuts import NUTS
from genens.inference.program import Program, check_family, check_support, has_discrete_cells
from genens.stored import stored


@stored("by-kind-view")
@dataclass(frozen=True, eq=False)
class ByKind:
    """The table's columns in ``order``: numbers that vary, counts as they are, and categories."""

    cells: Cells
    order: Tensor
    columns: ModelColumns

    @classmethod
    def fit(cls, table: Table, standardize: bool, counts: tuple[int, ...] | None) -> "ByKind":
        """``counts`` are columns of the table; None takes all that could be."""
        layout, cells = table.layout, table.shared(Cells.fit, True)
        is_count = ~_not_counts(table.tensor(table.numeric)).any(0)
        if counts is not None:
            is_count = torch.zeros_like(is_count)
            is_count[list(counts)] = True
        numeric, counted = ((cells.varies & mask).nonzero()[:, 0] for mask in (~is_count, is_count))
        categorical = torch.arange(layout.n_numeric, table.n_columns, device=table.device)
        unchanged = cells.varies & (is_count | (not standardize))
        shift, scale = cells.mean.masked_fill(unchanged, 0), cells.scale.masked_fill(unchanged, 1)
        order = (numeric, counted, categorical)
        names = [tuple(map(layout.name, part.tolist())) for part in order]
        moments = (shift[numeric], scale[numeric], cells.mean[counted])
        columns = ModelColumns(names[0], names[1], names[2], layout.categories, *moments)
        return cls(Cells(shift, scale, cells.varies), torch.cat(order), columns)

    def transform(self, table: Table) -> Tensor:
        x, names = self.cells.transform(table)[:, self.order], self.columns.counts
        counts = x.narrow(1, len(self.columns.numeric), len(names))
        for row, at in _not_counts(counts).nonzero()[:1].tolist():
            raise InputError(
                f"The model takes {names[at]!r} as counts, but X holds {float(counts[row, at]):g} "
                "there. Correct that cell, or fit with counts=[...] naming the true counts only."
            )
        return x

    def inverse(self, x: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        cells = x.new_zeros(len(x), len(layout.sources))
        return self.cells.inverse(cells.index_copy(1, self.order, x), layout)

    def log_jacobian(self, x: Tensor) -> Tensor:
        scale = self.columns.scale
        return -(~x[:, : len(scale)].isnan() * scale.log()).sum(1)

    def names(self, layout: Layout) -> list[str]:
        return list(self.columns.names)


def _not_counts(values: Tensor) -> Tensor:
    return (values < 0) | (values.frac() > 0)


@from_settings
class UserModelAgent(GenerativeAgent):
    """The base of ``PyroAgent`` and ``VariationalAgent``, whose model is a user's function."""

    _: KW_ONLY
    unlabeled_weight: float | str = 1.0
    standardize: bool = True
    counts: Any = "auto"

    def trial_inference(self) -> Any:
        return "svi" if isinstance(as_inference(self.inference), NUTS) else self.inference

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = False
        return tags


def bind_columns(
    agent: UserModelAgent, function: Callable[..., Any], problem: Problem, replicas: Replicas
) -> tuple[Callable[[int, int], Any], Evidence]:
    """Return a user's function as one of ``(n_classes, n_features)``, and the rows it models."""
    table, standardize = problem.table, bool(agent.standardize)
    if isinstance(agent.counts, str):
        check_choice("counts, unless a list of columns,", agent.counts, ("auto",))
    chosen = None if isinstance(agent.counts, str) else table.layout.locate(agent.counts)
    if not callable(function) or "columns" not in inspect.signature(function).parameters:
        if chosen:
            raise InputError("counts= is for a function that has an argument named columns.")
        view: Any = table.shared(Filled.fit, standardize)
    elif chosen and chosen[-1] >= table.layout.n_numeric:
        raise InputError(f"counts names {table.layout.name(chosen[-1])!r}, which is categorical.")
    else:
        view = table.shared(ByKind.fit, standardize, chosen)
        function = WithColumns(function, view.columns)
    return function, Evidence(problem, replicas, view, float(agent.unlabeled_weight))


@stored("PyroAgent")
@from_settings
class PyroAgent(UserModelAgent):
    """A generative agent from a Pyro function that says what a class looks like.

    Parameters
    ----------
    family : callable
        ``family(n_classes, n_features)`` samples its parameters with ``pyro.sample``, and returns
        ``p(x | class)`` with the batch shape ``(n_classes,)`` and event shape ``(n_features,)``.
        Its features are the columns that vary, mean-filled, with categories one-hot. With an
        argument named ``columns`` it gets a ``ModelColumns``, and models each column as its kind.
    standardize : bool
        Centre the features and scale the numeric ones, so that priors can assume unit scale.
    inference : {"svi", "nuts"}, SVI or NUTS
        Variational inference, or posterior draws.
    counts : "auto" or list of names or positions
        For a family that takes ``columns``: the counts, which are never standardized. "auto" takes
        each column of whole numbers from 0.
    unlabeled_weight, random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    family: Callable[..., Any]
    _: KW_ONLY
    inference: Any = "svi"

    def start_weighted(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        if (settings := as_inference(self.inference)) is None:
            raise InputError("EM needs a built-in family. Use inference='svi' or 'nuts'.")
        problem.task.require_one_class("PyroAgent takes a single target, not multi-label data.")
        family, evidence = bind_columns(self, self.family, problem, replicas)
        x, view = evidence.x, evidence.view
        if (x == x[0]).all():
            # No column varies, so only the class shares are left to learn.
            return NaiveBayes().start_learner(problem, replicas, seed)
        program = Program(family, problem.n_classes, x.shape[1])
        likelihood = check_family(program, x.device)
        if isinstance(view, Filled) and has_discrete_cells(likelihood):
            # A column's mean is not a whole number, so missing cells stay missing.
            view = replace(view, mean=view.mean.index_fill(0, view.kept, math.nan))
            evidence = replace(evidence, view=view)
        check_support(program, likelihood, evidence.x)
        return PyroLearner(family, evidence, settings, None, seed)

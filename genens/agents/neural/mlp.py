"""A multi-layer perceptron whose replicas train as one batch."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar, cast

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from genens.agents.estimator import from_settings
from genens.agents.inspectable import Tables
from genens.agents.neural.base import NetworkAgent
from genens.agents.neural.descent import Trainer
from genens.agents.neural.layers import (
    Perceptron,
    PerceptronTrainer,
    TrainingNumberPerceptron,
    TrainingPerceptron,
    initial_layers,
)
from genens.data.memory import require_memory
from genens.data.number_task import Number
from genens.data.problem import Problem, Replicas
from genens.data.sparse_rows import SparseRows
from genens.data.sparse_views import column_view, dense_view
from genens.data.table import Layout, Table
from genens.errors import check_integer
from genens.stored import stored

# Each weight comes with two moments, a gradient and a finished copy.
_BYTES_PER_WEIGHT = 20


@from_settings
class PerceptronAgent(NetworkAgent):
    """The base of the multi-layer perceptrons, whatever their task."""

    _network: ClassVar[type[Perceptron]] = TrainingPerceptron

    hidden: Sequence[int] = (64,)
    _: KW_ONLY
    learning_rate: float = 0.01
    weight_decay: float = 0.01
    max_iter: int = 150
    batch_size: int = 128
    noise: float = 0.3
    swap: float = 0.15
    standardize: bool = True
    n_dimensions: int | None = None

    def can_mask(self, table: Table) -> bool:
        return self.n_dimensions is None

    def _view(self, table: Table) -> Any:
        if self.n_dimensions is None:
            return column_view(table, self.standardize)
        return dense_view(table, self.n_dimensions)

    def _trainer(
        self, view: Any, problem: Problem, replicas: Replicas, seeds: list[int]
    ) -> Trainer:
        hidden: list[Any] = (
            [self.hidden] if isinstance(self.hidden, Integral) else list(self.hidden)
        )
        for units in hidden:
            check_integer("Each entry of hidden", units, 1)
        x = problem.table.view(view)
        sizes = [x.shape[1], *hidden, len(problem.task.outputs[1])]
        n_weights = len(seeds) * sum(inputs * outputs for inputs, outputs in pairwise(sizes))
        require_memory(
            _BYTES_PER_WEIGHT * n_weights,
            f"An MLP with {n_weights:,} weights",
            "Set n_dimensions=300, or use smaller hidden layers.",
        )
        layers = initial_layers(sizes, seeds, x.device)
        perceptron = self._network(view, *layers, problem.n_labels)
        sparse, used = isinstance(x, SparseRows), replicas.columns
        if used is not None:
            used = (used if sparse else used[:, view.columns(problem.table)])[..., None]
        return PerceptronTrainer(perceptron, sparse, used, self.learning_rate, self.weight_decay)


@stored("MLP")
@from_settings
class MLP(PerceptronAgent, ClassifierMixin, BaseEstimator):
    """A leaky-ReLU network, trained by AdamW on standardized, mean-filled, one-hot columns.

    Alone it learns from the labelled rows. In an ensemble it also learns from the consensus.

    Parameters
    ----------
    hidden : sequence of int
        Units in each hidden layer.
    learning_rate : float
        AdamW's step size.
    weight_decay : float
        AdamW's decay of the weights, per unit of step size.
    max_iter : int
        Steps per fit, and per round of agreement.
    batch_size : int
        Labelled rows, and unlabelled rows, per step.
    noise : float
        The standard deviation of the noise on each input in training.
    swap : float
        The share of cells that training replaces with those of another row. In sparse input
        they are dropped, and there is no noise.
    standardize : bool
        Standardize dense columns, and turn sparse ones into tf-idf.
    n_dimensions : int or None
        Train on this many principal components, or on the SVD of sparse input.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """


@stored("MLPRegressor")
@from_settings
class MLPRegressor(PerceptronAgent, RegressorMixin, BaseEstimator):
    """The network of ``MLP``, trained on the squared error of a number.

    Alone it learns from the labelled rows. In an ensemble it also learns from the consensus.

    Parameters
    ----------
    hidden, learning_rate, weight_decay, max_iter, batch_size, noise, swap
        As for ``MLP``.
    standardize, n_dimensions
        As for ``MLP``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``AgreementRegressor``.
    """

    _network = TrainingNumberPerceptron
    # A squared error has no bound to move away to.
    can_disagree = False

    _: KW_ONLY
    noise: float = 0.2
    swap: float = 0.02
    unlabeled_marker: Any = None

    def _tables(self, predictor: Any, layout: Layout) -> Tables:
        tables, task = super()._tables(predictor, layout), cast(Number, self.task_)
        last = len(predictor.weights)
        tables[f"weight_{last}"] *= task.scale
        tables[f"bias_{last}"] = task.in_units(tables[f"bias_{last}"])
        return tables

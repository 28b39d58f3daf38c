"""A multi-layer perceptron whose replicas train as one batch."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from numbers import Integral
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from genens.agents.estimator import from_settings
from genens.agents.inspectable import Axis, Tables, feature_names, labelled, scaling
from genens.agents.neural.base import NeuralAgent, Trainer
from genens.agents.neural.layers import (
    PerceptronTrainer,
    TrainingNumberPerceptron,
    TrainingPerceptron,
    initial_layers,
)
from genens.data.number_task import Number
from genens.data.problem import Problem, Replicas
from genens.data.sparse_views import SparseRows, column_view, dense_view
from genens.data.table import Layout, Table
from genens.data.views import Filled
from genens.errors import check_integer
from genens.limits import require_memory
from genens.stored import stored

# Each weight comes with two moments, a gradient and a finished copy.
_BYTES_PER_WEIGHT = 20


@from_settings
class PerceptronAgent(NeuralAgent):
    """The base of the multi-layer perceptrons, whatever their task."""

    hidden: Sequence[int] = (64,)
    _: KW_ONLY
    noise: float = 0.3
    swap: float = 0.15
    n_dimensions: int | None = None

    def can_mask(self, table: Table) -> bool:
        return self.n_dimensions is None

    def start_trainer(self, problem: Problem, replicas: Replicas, seeds: list[int]) -> Trainer:
        if self.n_dimensions is None:
            view: Any = column_view(problem.table, self.standardize)
        else:
            view = dense_view(problem.table, self.n_dimensions)
        hidden: Any = [self.hidden] if isinstance(self.hidden, Integral) else list(self.hidden)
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
        kind = TrainingNumberPerceptron if isinstance(problem.task, Number) else TrainingPerceptron
        perceptron = kind(view, *initial_layers(sizes, seeds, x.device), problem.n_labels)
        sparse, used = isinstance(x, SparseRows), replicas.columns
        if used is not None:
            used = (used if sparse else used[:, view.columns(problem.table)])[..., None]
        return PerceptronTrainer(perceptron, sparse, used, self.learning_rate, self.weight_decay)

    def parameter_tables(self, predictor: Any, layout: Layout) -> Tables:
        view, task = predictor.view, self.task_
        weights = [weight[0].double() for weight in predictor.weights]
        biases = [bias[0, 0].double() for bias in predictor.biases]
        tables = {} if isinstance(view, Filled) else scaling(view, layout)
        if isinstance(view, Filled):
            weights[0] = weights[0] / view.scale[:, None]
            biases[0] = biases[0] - view.shift @ weights[0]
        if isinstance(task, Number):
            weights[-1], biases[-1] = weights[-1] * task.scale, task.in_units(biases[-1])
        axes: list[Axis] = [("feature", feature_names(view, layout, len(weights[0])))]
        axes += [(f"unit_{at}", range(len(bias))) for at, bias in enumerate(biases[:-1], start=1)]
        axes.append(task.outputs)
        for at, (weight, bias) in enumerate(zip(weights, biases, strict=True), start=1):
            tables[f"weight_{at}"] = labelled("weight", weight, axes[at - 1 : at + 1])
            tables[f"bias_{at}"] = labelled("bias", bias, [axes[at]])
        return tables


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

    # A squared error has no upper bound, so moving away from the consensus would never end.
    can_disagree = False

    _: KW_ONLY
    noise: float = 0.2
    swap: float = 0.02
    unlabeled_marker: Any = None

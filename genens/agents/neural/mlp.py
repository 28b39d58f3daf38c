"""Multi-layer perceptrons whose replicas train as one batch, with the backward pass written out."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field, replace
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar

import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw

from genens.agents.estimator import from_settings, stored_estimator
from genens.agents.inspectable import Tables, feature_names, labelled, scaling
from genens.agents.neural.base import NeuralAgent, Trainer
from genens.data.number_task import Number
from genens.data.problem import Problem, Replicas
from genens.data.sparse_views import SparseRows, column_view, dense_view
from genens.data.table import Layout, Table, View, chunks
from genens.data.tasks import Task, task_type
from genens.data.views import Filled
from genens.errors import Count, check_integer
from genens.limits import require_memory
from genens.stored import stored, stored_dataclass

# A sparse first layer is updated in blocks of this size, whose gradient never leaves the cache.
_BLOCK_ELEMENTS = 2**19
# Each weight comes with two moments, a gradient and a finished copy.
_BYTES_PER_WEIGHT = 20
_FUSED_ADAMW = partial(
    adamw, fused=True, amsgrad=False, beta1=0.9, beta2=0.999, eps=1e-8, maximize=False
)


class AdamW:
    """Torch's fused AdamW, called on plain tensors with the gradients that it is given."""

    def __init__(self, parameters: list[Tensor], weight_decay: float) -> None:
        self._parameters, self._decay = parameters, weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps = [parameter.new_zeros((), dtype=torch.float32) for parameter in parameters]

    def step(self, gradients: list[Tensor], rate: float) -> None:
        moments: Any = (self._means, self._squares, [], self._steps)
        _FUSED_ADAMW(self._parameters, gradients, *moments, lr=rate, weight_decay=self._decay)


@stored_dataclass("perceptron")
class Perceptron:
    """Weights ``(replicas, inputs, outputs)`` and biases ``(replicas, 1, outputs)`` by layer.

    ``leak`` is the activation's slope below zero.
    """

    view: View
    weights: list[Tensor]
    biases: list[Tensor]
    n_labels: int
    leak: float = 0.01
    # Training is in float32, and ``select`` ends it.
    is_training: bool = field(default=False, metadata={"saved": False})

    # In float32, rounding would make a row's result depend on the other rows of its batch.
    dtype: ClassVar[torch.dtype] = torch.float64

    def activations(self, x: Any) -> list[Tensor]:
        """Return each layer's output; the last holds the logits."""
        dtype = torch.float32 if self.is_training else self.dtype
        if isinstance(x, SparseRows):
            first = torch.stack([x.times(weight) for weight in self.weights[0]]).to(dtype)
        else:
            copies = x.to(dtype).expand(len(self.weights[0]), -1, -1)
            first = torch.bmm(copies, self.weights[0].to(dtype))
        outputs = [first.add_(self.biases[0])]
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            inputs = functional.leaky_relu_(outputs[-1], self.leak)
            outputs.append(torch.bmm(inputs, weight.to(dtype)).add_(bias))
        return outputs

    def predict_raw(self, table: Table) -> Tensor:
        x = table.view(self.view)
        width = max(bias.numel() for bias in self.biases)
        logits = [self.activations(x[rows])[-1] for rows in chunks(len(x), width, 2**21)]
        return self._raw_of(torch.cat(logits, dim=1))

    def _raw_of(self, logits: Tensor) -> Tensor:
        return task_type(self.n_labels).raw_of(logits)

    def select(self, replicas: Sequence[int]) -> "Perceptron":
        index = list(replicas)
        weights, biases = ([one[index] for one in all_] for all_ in (self.weights, self.biases))
        return replace(self, weights=weights, biases=biases, is_training=False)

    def tables(self, layout: Layout, task: Task) -> Tables:
        view = self.view
        weights = [weight[0].double() for weight in self.weights]
        biases = [bias[0, 0].double() for bias in self.biases]
        tables = {} if isinstance(view, Filled) else scaling(view, layout)
        if isinstance(view, Filled):
            weights[0] = weights[0] / view.scale[:, None]
            biases[0] = biases[0] - view.shift @ weights[0]
        if isinstance(task, Number):
            weights[-1], biases[-1] = weights[-1] * task.scale, task.in_units(biases[-1])
        last, outputs = task.outputs
        labels = {"feature": feature_names(view, layout, len(weights[0])), last: outputs}
        axes = ["feature", *(f"unit_{at}" for at in range(1, len(biases))), last]
        for at, (weight, bias) in enumerate(zip(weights, biases, strict=True), start=1):
            tables[f"weight_{at}"] = labelled("weight", weight, axes[at - 1 : at + 1], **labels)
            tables[f"bias_{at}"] = labelled("bias", bias, [axes[at]], **labels)
        return tables


@stored("quick-perceptron")
class QuickPerceptron(Perceptron):
    """A perceptron that also predicts in float32: faster, but exact to about five digits."""

    dtype = torch.float32

    def _raw_of(self, logits: Tensor) -> Tensor:
        return super()._raw_of(logits.double())


@stored("number-perceptron")
class NumberPerceptron(Perceptron):
    """A perceptron whose one output is a number."""

    def _raw_of(self, logits: Tensor) -> Tensor:
        return Number.raw_of(logits)


def initial_layers(
    sizes: Sequence[int], seeds: Sequence[int], device: torch.device
) -> tuple[list[Tensor], list[Tensor]]:
    """Draw as ``torch.nn.Linear`` does, each replica from its own seed, alike on every device."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def draw(rows: int, columns: int, bound: float) -> Tensor:
        values = torch.empty(len(seeds), rows, columns, dtype=torch.float32, device="cpu")
        for replica, generator in zip(values, generators, strict=True):
            replica.uniform_(-bound, bound, generator=generator)
        return values.to(device)

    weights = [draw(inputs, outputs, inputs**-0.5) for inputs, outputs in pairwise(sizes)]
    return weights, [draw(1, outputs, inputs**-0.5) for inputs, outputs in pairwise(sizes)]


class PerceptronTrainer:
    """AdamW on a perceptron. At these sizes autograd's bookkeeping would outweigh the arithmetic.

    ``inputs_used`` is ``(replicas, inputs, 1)``: the weights of the other inputs stay at zero.
    """

    is_deterministic = True

    def __init__(
        self,
        perceptron: Perceptron,
        sparse: bool,
        inputs_used: Tensor | None,
        learning_rate: float,
        weight_decay: float,
    ) -> None:
        self._perceptron, self._inputs_used = replace(perceptron, is_training=True), inputs_used
        first, *others = perceptron.weights
        if inputs_used is not None:
            first.mul_(inputs_used)
        dense = [*([] if sparse else [first]), *others, *perceptron.biases]
        self._adam, self.learning_rate = AdamW(dense, weight_decay), learning_rate
        room = _BLOCK_ELEMENTS if first.is_cpu else first.numel()
        self._blocks = [
            (replica, inputs, AdamW([first[replica, inputs]], weight_decay))
            for replica in range(len(first) * sparse)
            for inputs in chunks(first.shape[1], first.shape[2], room)
        ]

    def forward(self, x: Any) -> Tensor:
        self._x = x.to(torch.float32)
        self._outputs = self._perceptron.activations(self._x)
        return self._outputs[-1]

    def descend(self, gradient: Tensor) -> None:
        """Take a step, given the loss's gradient in the logits of the last ``forward``."""
        weights, biases, leak = [], [gradient.sum(1, keepdim=True)], self._perceptron.leak
        layers = zip(self._perceptron.weights[1:], self._outputs[:-1], strict=True)
        for weight, inputs in reversed(list(layers)):
            weights.append(torch.bmm(inputs.mT, gradient))
            gradient = torch.bmm(gradient, weight.mT)
            gradient = torch.ops.aten.leaky_relu_backward(gradient, inputs, leak, True)
            biases.append(gradient.sum(1, keepdim=True))
        for replica, block, optimizer in self._blocks:
            of_block = self._x.T.times(gradient[replica], block)
            optimizer.step([self._masked(of_block, replica, block)], self.learning_rate)
        if not self._blocks:
            copies = self._x.T.expand(len(gradient), -1, -1)
            weights.append(self._masked(torch.bmm(copies, gradient)))
        self._adam.step([*reversed(weights), *reversed(biases)], self.learning_rate)

    def _masked(self, gradient: Tensor, *where: int | slice) -> Tensor:
        return gradient if self._inputs_used is None else gradient.mul_(self._inputs_used[where])

    def current(self) -> Perceptron:
        return self._perceptron

    def snapshot(self) -> Perceptron:
        every = range(len(self._perceptron.biases[0]))
        return replace(self._perceptron.select(every), is_training=True)


@from_settings
class PerceptronAgent(NeuralAgent):
    """The base of the multi-layer perceptrons, whatever their task."""

    hidden: Sequence[int] = (64,)
    _: KW_ONLY
    noise: float = 0.3
    swap: float = 0.15
    n_dimensions: Count | None = None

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
        kind = NumberPerceptron if isinstance(problem.task, Number) else Perceptron
        perceptron = kind(view, *initial_layers(sizes, seeds, x.device), problem.n_labels)
        sparse, used = isinstance(x, SparseRows), replicas.columns
        if used is not None:
            used = (used if sparse else used[:, view.columns(problem.table)])[..., None]
        return PerceptronTrainer(perceptron, sparse, used, self.learning_rate, self.weight_decay)


@stored_estimator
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


@stored_estimator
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

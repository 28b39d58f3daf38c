"""Perceptrons with a replica axis, with their backward pass and their optimizer written out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from genens.data.number_task import Number
from genens.data.sparse_views import SparseRows
from genens.data.table import Table, View, chunks
from genens.data.tasks import task_type
from genens.stored import stored

# A sparse first layer is updated in blocks of this size, whose gradient never leaves the cache.
_BLOCK_ELEMENTS = 2**19


class AdamW:
    """Torch's fused AdamW, called on plain tensors with the gradients that it is given."""

    def __init__(self, parameters: list[Tensor], learning_rate: float, weight_decay: float) -> None:
        self._parameters = parameters
        self.learning_rate, self._weight_decay = learning_rate, weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps = [parameter.new_zeros((), dtype=torch.float32) for parameter in parameters]

    def step(self, gradients: list[Tensor]) -> None:
        adam(
            self._parameters,
            gradients,
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )


@stored("perceptron")
@dataclass(frozen=True, eq=False)
class Perceptron:
    """Weights ``(replicas, inputs, outputs)`` and biases ``(replicas, 1, outputs)`` by layer.

    ``leak`` is the activation's slope below zero.
    """

    view: View
    weights: list[Tensor]
    biases: list[Tensor]
    n_labels: int
    leak: float = 0.01

    # In float32, rounding would make a row's result depend on the other rows of its batch.
    dtype: ClassVar[torch.dtype] = torch.float64

    def activations(self, x: Any) -> list[Tensor]:
        """Return each layer's output; the last holds the logits."""
        dtype = self.dtype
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
        finished = _FINISHED.get(type(self), type(self))
        return finished(self.view, weights, biases, self.n_labels, self.leak)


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


class TrainingPerceptron(Perceptron):
    dtype = torch.float32


class TrainingNumberPerceptron(NumberPerceptron):
    dtype = torch.float32


# Training is in float32, and ``select`` returns to float64.
_FINISHED = {TrainingPerceptron: Perceptron, TrainingNumberPerceptron: NumberPerceptron}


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
        self._perceptron, self._inputs_used = perceptron, inputs_used
        first, *others = perceptron.weights
        if inputs_used is not None:
            first.mul_(inputs_used)
        dense = [*([] if sparse else [first]), *others, *perceptron.biases]
        self._adam = AdamW(dense, learning_rate, weight_decay)
        room = _BLOCK_ELEMENTS if first.is_cpu else first.numel()
        self._blocks = [
            (replica, inputs, AdamW([first[replica, inputs]], learning_rate, weight_decay))
            for replica in range(len(first) * sparse)
            for inputs in chunks(first.shape[1], first.shape[2], room)
        ]

    def set_learning_rate(self, rate: float) -> None:
        for optimizer in (self._adam, *(block[2] for block in self._blocks)):
            optimizer.learning_rate = rate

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
            optimizer.step([self._masked(of_block, replica, block)])
        if not self._blocks:
            copies = self._x.T.expand(len(gradient), -1, -1)
            weights.append(self._masked(torch.bmm(copies, gradient)))
        self._adam.step([*reversed(weights), *reversed(biases)])

    def _masked(self, gradient: Tensor, *where: int | slice) -> Tensor:
        return gradient if self._inputs_used is None else gradient.mul_(self._inputs_used[where])

    def current(self) -> Perceptron:
        return self._perceptron

    def snapshot(self) -> Perceptron:
        copy = self._perceptron.select(range(len(self._perceptron.biases[0])))
        return replace(self._perceptron, weights=copy.weights, biases=copy.biases)

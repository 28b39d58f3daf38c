"""Perceptrons with a replica axis, and their backward pass written out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from genens.agents.networks.outputs import log_proba
from genens.data.table import Table, View, chunks
from genens.stored import stored

LEAK = 0.01


@stored("perceptron")
@dataclass(frozen=True, eq=False)
class Perceptron:
    """Weights ``(replicas, inputs, outputs)`` and biases ``(replicas, 1, outputs)`` by layer."""

    view: View
    weights: list[Tensor]
    biases: list[Tensor]
    n_labels: int

    def activations(self, x: Any, dtype: torch.dtype) -> list[Tensor]:
        """Return each layer's output; the last holds the logits."""
        outputs: list[Tensor] = []
        for weight, bias in zip(self.weights, self.biases, strict=True):
            inputs = (
                functional.leaky_relu_(outputs[-1], LEAK)
                if outputs
                else x.expand(len(bias), -1, -1)
            )
            outputs.append(torch.baddbmm(bias.to(dtype), inputs, weight.to(dtype)))
        return outputs

    def log_proba(self, table: Table) -> Tensor:
        # In float64, a row's result does not depend on the rows that are predicted with it.
        x = table.view(self.view)
        width = max(bias.numel() for bias in self.biases)
        logits = [self.activations(x[rows], torch.float64)[-1] for rows in chunks(len(x), width)]
        return log_proba(torch.cat(logits, dim=1), self.n_labels)

    def select(self, replicas: Sequence[int]) -> "Perceptron":
        index = list(replicas)
        weights, biases = ([part[index] for part in parts] for parts in (self.weights, self.biases))
        return replace(self, weights=weights, biases=biases)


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

    def __init__(
        self,
        perceptron: Perceptron,
        inputs_used: Tensor | None,
        learning_rate: float,
        weight_decay: float,
    ) -> None:
        self._perceptron, self._inputs_used = perceptron, inputs_used
        if inputs_used is not None:
            perceptron.weights[0].mul_(inputs_used)
        self._adam = _AdamW([*perceptron.weights, *perceptron.biases], learning_rate, weight_decay)

    def forward(self, x: Any) -> Tensor:
        self._x, self._outputs = x, self._perceptron.activations(x, torch.float32)
        return self._outputs[-1]

    def descend(self, gradient: Tensor) -> None:
        """Take a step, given the loss's gradient in the logits of the last ``forward``."""
        weights, biases = [], []
        layers = zip(self._perceptron.weights[1:], self._outputs[:-1], strict=True)
        for weight, inputs in reversed(list(layers)):
            weights.append(inputs.mT @ gradient)
            biases.append(gradient.sum(1, keepdim=True))
            gradient = torch.ops.aten.leaky_relu_backward(gradient @ weight.mT, inputs, LEAK, True)
        first = torch.bmm(self._x.T.expand(len(gradient), -1, -1), gradient)
        weights.append(first if self._inputs_used is None else first.mul_(self._inputs_used))
        biases.append(gradient.sum(1, keepdim=True))
        self._adam.step([*reversed(weights), *reversed(biases)])

    def predictor(self) -> Perceptron:
        return self._perceptron.select(range(len(self._perceptron.biases[0])))


class _AdamW:
    """The fused kernel without the optimizer class, whose first use imports torch's compiler."""

    def __init__(self, parameters: list[Tensor], learning_rate: float, weight_decay: float) -> None:
        self._parameters = parameters
        self._learning_rate, self._weight_decay = learning_rate, weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps = [parameter.new_zeros(()) for parameter in parameters]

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
            lr=self._learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )

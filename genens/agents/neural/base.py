"""What the neural agents share: their input, its corruption, and the settings of descent."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.inspectable import (
    Axis,
    InspectableAgent,
    Tables,
    feature_names,
    labelled,
    scaling,
)
from genens.agents.neural.descent import NetworkLearner, Trainer
from genens.agents.neural.layers import Perceptron
from genens.agents.protocol import BatchSource, Learner
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.sparse_rows import SparseRows
from genens.data.table import Layout, Table
from genens.data.views import Filled
from genens.errors import check_integer, check_number

# Drawing fresh random numbers would cost more than a step, so batches read a pool at an offset.
_POOL_SLACK = 2**16


class Corruption:
    """Adds normal noise, and swaps cells with those of another row.

    ``columns`` groups the inputs of one cell, so that a category's indicators move together.
    """

    def __init__(
        self, x: Tensor, columns: Tensor, noise: float, swap: float, rng: np.random.Generator
    ) -> None:
        self._x, self._noise, self._swap, self._rng = x, noise, swap, rng
        self._columns = columns.unique(return_inverse=True)[1]
        self._n_cells = int(self._columns.max()) + 1
        self._normal = self._swapped = x.new_empty(0)

    def __call__(self, batch: Tensor) -> Tensor:
        batch = batch.float()
        n_rows, width = batch.shape
        if len(self._normal) < batch.numel() + _POOL_SLACK:
            self._fill(batch.numel() + _POOL_SLACK)
        swap_at, noise_at = self._rng.integers(_POOL_SLACK, size=2).tolist()
        if self._swap > 0:
            swapped = self._swapped[swap_at : swap_at + n_rows * self._n_cells].view(n_rows, -1)
            if self._n_cells < width:
                swapped = swapped.index_select(1, self._columns)
            donors = torch.from_numpy(self._rng.integers(len(self._x), size=n_rows))
            batch = batch.lerp(self._x.index_select(0, donors.to(batch.device)), swapped)
        return batch + self._normal[noise_at : noise_at + batch.numel()].view_as(batch)

    def _fill(self, size: int) -> None:
        normal = self._noise * self._rng.standard_normal(size, dtype=np.float32)
        self._normal = torch.from_numpy(normal).to(self._x)
        self._swapped = torch.from_numpy(self._rng.random(size) < self._swap).to(self._x)


class SparseCorruption:
    """Drops cells: another row's cell would almost always be zero."""

    def __init__(self, swap: float, rng: np.random.Generator) -> None:
        self._swap, self._rng = swap, rng

    def __call__(self, batch: SparseRows) -> SparseRows:
        matrix = batch.matrix.copy()
        matrix.data *= self._rng.random(matrix.nnz) >= self._swap
        return SparseRows(matrix, batch.device)


def network_tables(predictor: Any, layout: Layout, outputs: Axis) -> Tables:
    view = predictor.view
    if not isinstance(predictor, Perceptron):
        state = predictor.states[0]
        return {name: labelled(name, part) for name, part in state.items()} | scaling(view, layout)
    weights = [weight[0].double() for weight in predictor.weights]
    biases = [bias[0, 0].double() for bias in predictor.biases]
    tables = {} if isinstance(view, Filled) else scaling(view, layout)
    if isinstance(view, Filled):
        weights[0] = weights[0] / view.scale[:, None]
        biases[0] = biases[0] - view.shift @ weights[0]
    axes: list[Axis] = [("feature", feature_names(view, layout, len(weights[0])))]
    axes += [(f"unit_{at}", range(len(bias))) for at, bias in enumerate(biases[:-1], start=1)]
    axes.append(outputs)
    for at, (weight, bias) in enumerate(zip(weights, biases, strict=True), start=1):
        tables[f"weight_{at}"] = labelled("weight", weight, axes[at - 1 : at + 1])
        tables[f"bias_{at}"] = labelled("bias", bias, [axes[at]])
    return tables


class NetworkAgent(InspectableAgent):
    """The base of the neural agents."""

    learning_rate: float
    weight_decay: float
    max_iter: int
    batch_size: int
    noise: float
    swap: float
    n_iter_: int
    """The steps that the fit took."""
    can_disagree = takes_sparse = True

    @abstractmethod
    def _view(self, table: Table) -> Any: ...

    @abstractmethod
    def _trainer(
        self, view: Any, problem: Problem, replicas: Replicas, seeds: list[int]
    ) -> Trainer: ...

    def start_learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        check_number("learning_rate", self.learning_rate, positive=True)
        check_number("weight_decay", self.weight_decay)
        check_number("noise", self.noise)
        check_number("swap", self.swap, high=1)
        check_integer("max_iter", self.max_iter, 1)
        check_integer("batch_size", self.batch_size, 1)
        view, rng = self._view(problem.table), np.random.default_rng(seed)
        x = problem.table.view(view).to(torch.float32)
        seeds = [derive_seed(seed, stream) for stream in replicas.streams]
        return NetworkLearner(
            self._trainer(view, problem, replicas, seeds),
            view,
            x,
            self._corruption(view, problem.table, x, rng),
            BatchSource(problem, replicas, self.batch_size, rng),
            problem.task,
            self.max_iter,
        )

    def _tables(self, predictor: Any, layout: Layout) -> Tables:
        return network_tables(predictor, layout, self.task_.outputs)

    def _corruption(self, view: Any, table: Table, x: Any, rng: np.random.Generator) -> Any:
        if isinstance(x, SparseRows):
            return SparseCorruption(self.swap, rng) if self.swap else None
        components = torch.arange(x.shape[1], device=x.device)
        cells = view.columns(table) if isinstance(view, Filled) else components
        return Corruption(x, cells, self.noise, self.swap, rng) if self.noise or self.swap else None

"""A multi-layer perceptron whose replicas train as one batch."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from genens.agents.agent import Agent
from genens.agents.networks.corruption import Corruption
from genens.agents.networks.descent import NetworkLearner
from genens.agents.networks.layers import Perceptron, PerceptronTrainer, initial_layers
from genens.agents.networks.outputs import n_outputs
from genens.agents.protocol import Learner
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.views import Filled
from genens.errors import InputError, check_integer, check_number
from genens.stored import stored


@stored("MLP")
class MLP(Agent):
    """A leaky-ReLU network, trained by AdamW on standardized, mean-filled, one-hot columns.

    Alone it learns from the labelled rows. In an ensemble it also learns from the consensus.

    Parameters
    ----------
    hidden : sequence of int
        Units in each hidden layer.
    learning_rate, weight_decay : float
    max_iter : int
        Steps per fit, and per round of agreement.
    batch_size : int
        Labelled rows, and unlabelled rows, per step.
    noise : float
        The standard deviation of the noise on each input in training.
    swap : float
        The share of cells that training replaces with those of another row.
    random_state, device, unlabeled_marker
        As for :class:`NaiveBayes`.
    """

    _masks_columns = True

    def __init__(
        self,
        hidden: Sequence[int] = (64,),
        *,
        learning_rate: float = 0.01,
        weight_decay: float = 0.01,
        max_iter: int = 150,
        batch_size: int = 128,
        noise: float = 0.3,
        swap: float = 0.15,
        random_state: Any = None,
        device: str = "cpu",
        unlabeled_marker: Any = -1,
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.noise = noise
        self.swap = swap
        self.random_state = random_state
        self.device = device
        self.unlabeled_marker = unlabeled_marker

    def _learner(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        hidden = self._checked_hidden()
        table = problem.table
        if table.is_sparse:
            raise InputError("MLP does not take sparse input.")
        view = table.shared(Filled.fit, True)
        x = table.view(view).float()
        sizes = [x.shape[1], *hidden, n_outputs(problem.n_labels, problem.n_classes)]
        seeds = [derive_seed(seed, stream) for stream in replicas.streams]
        perceptron = Perceptron(view, *initial_layers(sizes, seeds, table.device), problem.n_labels)
        used = None if replicas.columns is None else replicas.columns[:, view.columns, None]
        trainer = PerceptronTrainer(perceptron, used, self.learning_rate, self.weight_decay)
        rng = np.random.default_rng(seed)
        corrupt = None
        if self.noise or self.swap:
            corrupt = Corruption(x, view.columns, self.noise, self.swap, rng)
        return NetworkLearner(
            trainer, x, corrupt, problem, replicas, self.max_iter, self.batch_size, rng
        )

    def _checked_hidden(self) -> list[Any]:
        check_number("learning_rate", self.learning_rate, positive=True)
        check_number("weight_decay", self.weight_decay)
        check_number("noise", self.noise)
        check_number("swap", self.swap, high=1)
        check_integer("max_iter", self.max_iter, 1)
        check_integer("batch_size", self.batch_size, 1)
        hidden = [self.hidden] if isinstance(self.hidden, Integral) else list(self.hidden)
        for units in hidden:
            check_integer("Each entry of hidden", units, 1)
        return hidden

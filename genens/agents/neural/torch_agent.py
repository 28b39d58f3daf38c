"""Any torch module as an agent: one copy per replica, in training and as a fitted predictor."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor, nn

from genens.agents.estimator import stored_estimator
from genens.agents.inspectable import Tables, labelled, scaling
from genens.agents.neural.base import NeuralAgent, Trainer
from genens.agents.neural.mlp import AdamW
from genens.agents.protocol import PerReplica, Replicated
from genens.data.problem import Problem, Replicas, derive_seed, draw_rows
from genens.data.sparse_views import SparseRows, column_view
from genens.data.table import Layout, Table, View, chunks
from genens.data.tasks import Task, task_type
from genens.errors import InputError
from genens.inference.program import seeded
from genens.stored import stored_dataclass


@stored_dataclass("module-predictor")
class ModulePredictor(Replicated):
    """The function that makes the module, and a ``state_dict`` for each replica."""

    view: View
    make_module: Callable[[int, int], nn.Module]
    n_features: int
    n_outputs: int
    n_labels: int
    states: PerReplica[list[dict[str, Tensor]]]

    def build(self, seed: int, device: torch.device) -> nn.Module:
        with seeded(seed, device), torch.no_grad():
            module = self.make_module(self.n_features, self.n_outputs)
            if not isinstance(module, nn.Module):
                raise InputError(f"make_module must return a torch.nn.Module, not {module!r}.")
            # One pass sizes any lazy layer, and shows a wrong shape before training does.
            blank = torch.zeros(2, self.n_features, dtype=torch.float32, device=device)
            shape = module.to(blank).eval()(blank).shape
        if shape != (2, self.n_outputs):
            raise InputError(
                f"The module must give logits of shape (rows, n_outputs) = (2, {self.n_outputs}), "
                f"but gave {tuple(shape)}."
            )
        return module

    def predict_raw(self, table: Table) -> Tensor:
        x, logits = table.view(self.view), []
        module = self.build(0, table.device)
        for state in self.states:
            module.load_state_dict(state)
            with seeded(0, table.device), torch.no_grad():
                parts = [_precisely(module, x[rows]) for rows in chunks(len(x), self.n_features)]
            logits.append(torch.cat(parts))
        return task_type(self.n_labels).raw_of(torch.stack(logits))

    def tables(self, layout: Layout, task: Task) -> Tables:
        tables = {name: labelled(name, part) for name, part in self.states[0].items()}
        return tables | scaling(self.view, layout)


def _dense(x: Any) -> Tensor:
    return x.dense() if isinstance(x, SparseRows) else x


def _precisely(module: nn.Module, x: Any) -> Tensor:
    """In float64 no row's result depends on the rows beside it, but not every module allows it."""
    try:
        return module.double()(_dense(x).double()).double()
    except RuntimeError:
        return module.float()(_dense(x).float()).double()


class _ModuleTrainer:
    # Dropout and batch normalization make a training pass differ from a prediction.
    is_deterministic = False

    def __init__(
        self, agent: "TorchAgent", blueprint: ModulePredictor, seeds: list[int], problem: Problem
    ) -> None:
        device = problem.table.device
        self._blueprint, self._seeds, self._device, self._steps = blueprint, seeds, device, 0
        self._agent, self._problem = agent, problem
        self._modules = [blueprint.build(seed, device).train() for seed in seeds]
        self._parameters = [p for one in self._modules for p in one.parameters() if p.requires_grad]
        if not self._parameters:
            raise InputError("The module from make_module has no parameters to train.")
        self._adam = AdamW([parameter.data for parameter in self._parameters], agent.weight_decay)

    def forward(self, x: Any) -> Tensor:
        batch, self._logits = _dense(x).float(), []
        for module, seed in zip(self._modules, self._seeds, strict=True):
            with seeded(derive_seed(seed, self._steps), self._device), torch.enable_grad():
                self._logits.append(module(batch))
        self._steps += 1
        return torch.stack([logits.detach() for logits in self._logits])

    def descend(self, gradient: Tensor) -> None:
        losses = list(self._unlabeled_losses())
        outer = [*gradient.unbind(), *map(torch.ones_like, losses)]
        found = torch.autograd.grad(
            self._logits + losses, self._parameters, outer, materialize_grads=True
        )
        # The fused kernel reads a gradient in the memory order of its parameter.
        pairs = zip(self._parameters, found, strict=True)
        gradients = [torch.empty_like(parameter).copy_(one) for parameter, one in pairs]
        self._adam.step(gradients, self._agent.learning_rate)

    def _unlabeled_losses(self) -> Iterator[Tensor]:
        compute, rows = self._agent.unlabeled_loss, self._problem.unlabeled_rows
        if compute is None or not len(rows):
            return
        x = self._problem.table.view(self._blueprint.view)
        for module, seed in zip(self._modules, self._seeds, strict=True):
            own = derive_seed(seed, self._steps, 1)
            batch = x[draw_rows(rows, self._agent.batch_size, np.random.default_rng(own))]
            with seeded(own, self._device), torch.enable_grad():
                loss = compute(module, _dense(batch).float())
            if not (isinstance(loss, Tensor) and loss.ndim == 0 and loss.requires_grad):
                raise InputError(
                    "unlabeled_loss(module, x) must return one number, as a tensor that depends on "
                    f"the module's parameters, not {loss!r}."
                )
            yield loss

    def current(self) -> ModulePredictor:
        return replace(self._blueprint, states=[dict(one.state_dict()) for one in self._modules])

    def snapshot(self) -> ModulePredictor:
        states = [{k: v.clone() for k, v in state.items()} for state in self.current().states]
        return replace(self._blueprint, states=states)


@stored_estimator
class TorchAgent(NeuralAgent, ClassifierMixin, BaseEstimator):
    """A torch module, trained by AdamW toward the labels and, in an ensemble, the consensus.

    Parameters
    ----------
    make_module : callable
        ``make_module(n_features, n_outputs)`` returns an ``nn.Module`` from dense rows to logits:
        one per class, or one per label for multi-label targets.
    unlabeled_loss : callable or None
        ``unlabeled_loss(module, x)`` returns a loss on a batch of unlabelled rows, which each step
        adds to the mean loss on the labels. It keeps any state in the module.
    learning_rate, weight_decay, max_iter, batch_size, noise, swap, standardize
        As for ``MLP``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """

    make_module: Callable[[int, int], Any]
    _: KW_ONLY
    unlabeled_loss: Callable[..., Any] | None = None

    def start_trainer(self, problem: Problem, replicas: Replicas, seeds: list[int]) -> Trainer:
        if not callable(self.make_module) or isinstance(self.make_module, nn.Module):
            raise InputError(
                "make_module must be a function (n_features, n_outputs) that returns a new module."
            )
        if not (self.unlabeled_loss is None or callable(self.unlabeled_loss)):
            raise InputError("unlabeled_loss must be a function (module, x), or None.")
        view = column_view(problem.table, self.standardize)
        sizes = (problem.table.view(view).shape[1], len(problem.task.columns))
        blueprint = ModulePredictor(view, self.make_module, *sizes, problem.n_labels, [])
        return _ModuleTrainer(self, blueprint, seeds, problem)

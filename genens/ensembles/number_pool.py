"""The agents that a regressor takes when the user names none.

Gaussian processes carry most tables. They differ in what they take for granted: that few columns
matter or many, that columns count singly or in combination, and that effects add or multiply.
The network is weak alone, and learns from their consensus. A mixture added nothing.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from genens.agents.classical.gaussian_process import GaussianProcess
from genens.agents.classical.linear import WordRidge
from genens.agents.classical.trees import NumberTrees
from genens.agents.neural.mlp import MLPRegressor
from genens.data.problem import Problem
from genens.data.readings import Reading
from genens.training.specs import AgentSpec

_ONLY_IN_BEST = {"process", "component-process", "text-trees"}


def number_specs(problem: Problem, preset: str, encoder: str | None = None) -> list[AgentSpec]:
    table, effort = problem.table, 1.0 if preset == "best" else 1 / 3
    steps = round(effort * float(np.clip(len(problem.labeled_rows) * 0.6, 150, 1000)))
    n_trees = round(effort * 90)
    specs = []
    if table.is_sparse:
        specs = _for_sparse_rows(steps, n_trees)
    elif table.n_columns or "dates" in table.blocks:
        specs = _for_a_table(steps, n_trees)
    if "dates" in table.blocks:
        specs = [replace(spec, reading=Reading(columns=True)) for spec in specs]
    if "texts" in table.blocks:
        specs += _for_text(steps, n_trees, bool(specs), encoder)
    return [spec for spec in specs if preset == "best" or spec.name not in _ONLY_IN_BEST]


def _for_a_table(steps: int, n_trees: int) -> list[AgentSpec]:
    return [
        _apart("process", GaussianProcess(spread=1.2)),
        _apart("selective-process", GaussianProcess(spread=1.6, with_ranks=True)),
        _apart("log-process", GaussianProcess(warped=True, with_ranks=True)),
        _apart("component-process", GaussianProcess(n_dimensions=40, n_steps=14)),
        _apart("trees", NumberTrees(n_trees)),
        AgentSpec("mlp", MLPRegressor(max_iter=steps, weight_decay=0.1, noise=0.05, swap=0)),
    ]


def _for_sparse_rows(steps: int, n_trees: int) -> list[AgentSpec]:
    return [
        _apart("word-ridge", WordRidge()),
        _apart("ridge", WordRidge(standardize=False)),
        _apart("process", GaussianProcess()),
        _apart("log-process", GaussianProcess(spread=0.6, warped=True)),
        _apart("trees", NumberTrees(n_trees, max_features=0.4)),
        AgentSpec("mlp", MLPRegressor(max_iter=steps, swap=0.1)),
    ]


def _for_text(steps: int, n_trees: int, has_columns: bool, encoder: str | None) -> list[AgentSpec]:
    together = Reading(columns=has_columns, topics=True, encoder=encoder, size=60)
    return [
        _apart("words-ridge", WordRidge(), Reading(words=True)),
        _apart("text-process", GaussianProcess(spread=0.6, warped=True, with_ranks=True), together),
        _apart("text-trees", NumberTrees(n_trees, max_features=0.4), replace(together, size=30)),
    ]


def _apart(name: str, agent: Any, reading: Reading | None = None) -> AgentSpec:
    return AgentSpec(name, agent, agreement_weight=0.0, reading=reading)

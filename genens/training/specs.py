"""The agents that a user lists, with their names, columns and agreement weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genens.agents.estimator import Estimator, kinds_given
from genens.agents.protocol import Learner, Predictor
from genens.agents.scikit import unmarked
from genens.agents.start import OnColumns, OnView, check_agent, is_fixed, start
from genens.data.given import GivenColumns, reads_given
from genens.data.problem import Problem, Replicas
from genens.data.readings import Reading, fit_reading
from genens.data.schema import named_inputs
from genens.data.table import Layout, Table, View
from genens.errors import InputError, check_number, nearest


@dataclass(frozen=True)
class AgentSpec:
    """An agent as an ensemble lists it: its name, the columns that it reads, and its coupling."""

    name: str
    agent: Any
    columns: tuple[int, ...] | None = None
    agreement_weight: float = 1.0
    reading: Reading | None = None
    view: View | None = None
    # How often it refits toward a fresh consensus within one round.
    exchanges: int = 1
    # A costly agent learns from the labels alone, so the twin takes it over as it is.
    is_costly: bool = False

    @property
    def reads(self) -> str:
        return "columns" if self.reading is None else self.reading.name

    def weighted(self, factor: float) -> "AgentSpec":
        """Return the spec with its agreement weight times ``factor``."""
        if self.agreement_weight * factor < 0 and not getattr(self.agent, "_can_disagree", False):
            raise InputError(
                f"The agent {self.name!r} has a negative agreement_weight, but only a network (MLP "
                "or TorchAgent) can learn to disagree. Give the weights by name, such as "
                "agreement_weight={'mlp': -0.5}."
            )
        return replace(self, agreement_weight=self.agreement_weight * factor)

    def on(self, table: Table) -> "AgentSpec":
        """Return the spec with its ``reading`` fitted to the table, as its ``view``."""
        if self.reading is None:
            return self
        return replace(self, view=table.shared(fit_reading, self.reading))

    def start(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        return start(self.agent, replace(problem, table=self.own(problem.table)), replicas, seed)

    def own(self, table: Table) -> Table:
        if self.view is not None:
            return table.view(self.view)
        return table if self.columns is None else table.select(self.columns)

    def on_full_table(self, predictor: Predictor) -> Predictor:
        if self.view is not None:
            return OnView(predictor, self.view)
        return predictor if self.columns is None else OnColumns(predictor, self.columns)


def read_specs(
    agents: Any, layout: Layout, column_kinds: Any, estimator_type: str
) -> list[AgentSpec]:
    """Accept ``agent``, ``(name, agent)`` and ``(name, agent, columns)`` entries."""
    specs = []
    for name, (agent, selector) in _read_entries(agents).items():
        check_agent(agent, estimator_type)
        if reads_given(agent):
            view = GivenColumns(None if selector is None else layout.listed(selector))
            if view.positions == ():
                raise InputError(f"The agent {name!r} has no column among {selector!r}.")
            specs.append(AgentSpec(name, agent, None, float(not is_fixed(agent)), view=view))
            continue
        extra = named_inputs([column_kinds, *kinds_given(agent)], layout)
        inputs = extra.union(layout.sources)
        if selector is not None:
            inputs = layout.inputs(selector)
            # A column of many categories stays that, even in an agent's own list.
            extra = inputs & layout.block_inputs().difference(layout.sources)
        columns = None if selector is None else layout.locate(selector)
        if extra:
            reading = Reading.of(inputs, extra, layout, not isinstance(agent, Estimator))
            specs.append(AgentSpec(name, agent, reading=reading))
        elif columns == ():
            raise InputError(f"The agent {name!r} has no usable column among {selector!r}.")
        else:
            specs.append(AgentSpec(name, agent, columns))
    return specs


def entries_by_name(agents: Any) -> dict[str, tuple[Any, Any]]:
    """Return each agent with its columns. A faulty list gives none, and ``fit`` says why."""
    try:
        return _read_entries(agents)
    except InputError:
        return {}


def _read_entries(agents: Any) -> dict[str, tuple[Any, Any]]:
    if not isinstance(agents, list | tuple) or not agents:
        raise InputError(f"agents must be a list of at least one agent, not {agents!r}.")
    entries = [_read_entry(entry) for entry in agents]
    return dict(zip(_names(entries), (entry[1:] for entry in entries), strict=True))


def _read_entry(entry: Any) -> tuple[str | None, Any, Any]:
    name, agent, selector = None, entry, None
    if isinstance(entry, list | tuple):
        if len(entry) not in (2, 3) or not isinstance(entry[0], str):
            raise InputError(
                f"List an agent alone, as (name, agent) or as (name, agent, columns): {entry!r}."
            )
        name, agent, selector = (*entry, None)[:3]
    check_agent(agent, None)
    return name, agent, selector


def _names(entries: Sequence[tuple[str | None, Any, Any]]) -> list[str]:
    """Name the unnamed after their class, numbered where that would clash."""
    wanted = [name or type(unmarked(agent)).__name__ for name, agent, _ in entries]
    counts, seen, names = Counter(wanted), Counter[str](), []
    for name, (given, _, _) in zip(wanted, entries, strict=True):
        seen[name] += 1
        names.append(name if given or counts[name] == 1 else f"{name}-{seen[name]}")
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"Two agents are named {repeated[0]!r}; give each its own name.")
    return names


def agreement_weights(setting: Any, names: Sequence[str], low: float = 0) -> list[float]:
    """Accept one weight for all, one per agent, or a mapping in which the unnamed have 1."""
    if isinstance(setting, Mapping):
        for name in setting:
            if name not in names:
                raise InputError(
                    f"agreement_weight names no agent {name!r}." + nearest(name, names)
                )
        weights = [setting.get(name, 1.0) for name in names]
    else:
        weights = list(setting) if np.ndim(setting) else [setting] * len(names)
    if len(weights) != len(names):
        raise InputError(f"agreement_weight has {len(weights)} entries for {len(names)} agents.")
    for weight in weights:
        check_number("agreement_weight", weight, low)
    return [float(weight) for weight in weights]

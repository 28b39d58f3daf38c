"""The base of the ensembles whose agents train together, whatever the task."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, cast

import pandas as pd

from genens.agents.estimator import from_settings
from genens.consensus.base import Consensus
from genens.data.devices import CPU
from genens.data.problem import Problem
from genens.data.table import Table
from genens.ensembles.judged import JudgedEnsemble
from genens.ensembles.pool import agent_behind, public_agents
from genens.errors import InputError, check_choice
from genens.evaluation.evaluation import Trial
from genens.training.agents import agent_of
from genens.training.run import train
from genens.training.schedules import Rounds, Schedule, as_schedule
from genens.training.specs import AgentSpec, agreement_weights
from genens.training.trust import EnsemblePredictor


@from_settings
class AgreeingEnsemble(JudgedEnsemble):
    """Agents, listed or from a default pool, that a schedule trains toward their consensus."""

    _list_name = "agents"
    _saved_as = JudgedEnsemble._saved_as | {"_pool": "_pool"}
    # The default agents that have a public class. Without an annotation, it is no setting.
    _pool = cast(dict[str, Any] | None, None)
    # A model of version 0.1 has none.
    peer_trust_ = cast(pd.DataFrame | None, None)

    agents: Any = None
    _: KW_ONLY
    consensus: Any = "trainable-vote"
    agreement_weight: Any = 1.0
    schedule: Any = "rounds"
    preset: Literal["best", "fast"] = "best"
    text_encoder: str | None = None

    @abstractmethod
    def _default_specs(
        self, problem: Problem, preset: str, encoder: str | None
    ) -> list[AgentSpec]: ...

    @abstractmethod
    def _method(self) -> Consensus: ...

    def _schedule(self, problem: Problem) -> Schedule:
        schedule = as_schedule(self.schedule)
        if schedule == Rounds() and (problem.selected.any() or problem.units.of_row is not None):
            # A selected label or a group is worth several random rows, so a fold should lack few.
            return replace(schedule, folds=2 * schedule.folds)
        return schedule

    def _train(self, problem: Problem, seed: int) -> tuple[EnsemblePredictor, Trial]:
        consensus, schedule = self._method(), self._schedule(problem)
        specs = self._specs(problem)
        state, trial = train(specs, consensus, schedule, problem, seed)
        self.history_, self.peer_trust_ = pd.DataFrame(state.history), state.peer_trust()
        self._pool = public_agents(specs) if self.agents is None else None
        return state.predictor(), trial

    def _predicts_in_threads(self, table: Table) -> bool:
        is_ours = self.agents is None and isinstance(self.consensus, str)
        return is_ours and table.device == CPU and "texts" not in table.blocks

    def _listed_agents(self) -> list[Any]:
        pool = self._pool
        if pool is None and self.agents is not None:
            return super()._listed_agents()
        if pool is None:
            return [agent_behind(voter) for voter in cast(Any, self._predictor).voters]
        return [pool.get(agent_of(name, pool)) for name in self.agent_names_]

    def _text_encoder(self, problem: Problem) -> str | None:
        name: Any = self.text_encoder
        if name is None:
            return None
        if not isinstance(name, str | PathLike) or not str(name).strip():
            raise InputError(f"text_encoder must be a model's name or a folder, not {name!r}.")
        if "texts" not in problem.table.blocks:
            raise InputError(
                "text_encoder is given, but no column holds text. Name one in column_kinds "
                "(--column NAME=text), or leave the encoder out."
            )
        return str(Path(name).resolve()) if Path(name).is_dir() else str(name)

    def _specs(self, problem: Problem) -> list[AgentSpec]:
        check_choice("preset", self.preset, ("best", "fast"))
        if self.agents is None:
            specs = self._default_specs(problem, self.preset, self._text_encoder(problem))
        elif self.text_encoder is not None:
            raise InputError("text_encoder serves the default agents. Leave out agents, or it.")
        else:
            specs = self._listed_specs(problem.table.layout)
        weights = agreement_weights(self.agreement_weight, [spec.name for spec in specs], -math.inf)
        return [spec.weighted(weight) for spec, weight in zip(specs, weights, strict=True)]

"""The members of an ensemble: as a user lists them, and as they are resolved against a table."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from genens.agents.estimator import Estimator, kinds_given
from genens.agents.protocol import Learner, Predictor
from genens.agents.scikit import unmarked
from genens.agents.start import (
    ColumnwiseLearner,
    OnColumns,
    OnView,
    check_agent,
    is_fixed,
    kind_of,
    reads_votes,
    start,
)
from genens.agents.views import ColumnView
from genens.data.problem import Problem, Replicas
from genens.data.readings import GivenColumns, Reading, fit_reading, reads_given
from genens.data.schema import named_inputs
from genens.data.table import Layout, Table, View
from genens.errors import InputError, check_integer, check_number, nearest
from genens.stored import stored

_KINDS = ("generative", "discriminative")


@stored("Member")
@dataclass(frozen=True, repr=False)
class Member:
    """An agent's place in an ensemble: its name, what it reads, and whether it learns to agree.

    In a list of agents, ``(name, agent)`` and ``(name, agent, columns)`` are short for it.

    Parameters
    ----------
    name : str
        Its name on the leaderboard, and in ``without`` and ``agreement_weight``.
    agent : estimator
        A genens agent or ensemble, or a scikit-learn estimator.
    columns : list of names or positions, slice, mask or None
        The columns of ``X`` that it may read. None allows all.
    view : view or None
        How it reads them: ``ColumnView``, ``RankView``, ``ChosenView``, ``WordView``,
        ``TopicView``, ``VectorView`` or ``EmbeddingView``. With None it reads the numbers and
        categories, and the text and dates that ``columns`` or ``column_kinds`` name.
    agrees : bool
        Whether it trains toward the consensus, if its agent can. It votes either way.
    exchanges : int
        How often it refits toward a fresh consensus within one of the ``Rounds``.
    fitted_once : bool
        For a costly member that does not agree: the comparison without unlabelled rows takes its
        fit over, and does not fit it again.
    """

    name: str
    agent: Any
    columns: Any = None
    view: ColumnView | None = None
    agrees: bool = True
    _: KW_ONLY
    exchanges: int = 1
    fitted_once: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"A member's name comes first, and is a string, not {self.name!r}.")
        if not isinstance(self.view, ColumnView | None):
            raise InputError(f"view must be a view such as RankView(), or None, not {self.view!r}.")
        if not isinstance(self.agrees, bool | np.bool_):
            raise InputError(f"agrees is True or False, not {self.agrees!r}.")
        if self.fitted_once and self.agrees:
            raise InputError(f"The member {self.name!r} is fitted_once, so it needs agrees=False.")
        check_integer("exchanges", self.exchanges, 1)

    def __repr__(self) -> str:
        given = ((one, getattr(self, one.name)) for one in fields(self)[2:])
        shown = [f"{one.name}={own!r}" for one, own in given if repr(own) != repr(one.default)]
        agent = " ".join(repr(self.agent).split())
        return f"Member({', '.join([repr(self.name), agent, *shown])})"

    def __sklearn_clone__(self) -> "Member":
        return replace(self, agent=clone(self.agent, safe=False))


def as_members(entries: Any, setting: str = "agents") -> list[Member]:
    """Return a user's list as members. The unnamed take their class's name, numbered if need be."""
    if not isinstance(entries, list | tuple) or not entries:
        raise InputError(f"{setting} must be a list of at least one agent, not {entries!r}.")
    members = [_as_member(entry) for entry in entries]
    wanted = [one.name or type(unmarked(one.agent)).__name__ for one in members]
    counts, seen = Counter(wanted), Counter[str]()
    for at, name in enumerate(wanted):
        seen[name] += 1
        if not members[at].name:
            numbered = name if counts[name] == 1 else f"{name}-{seen[name]}"
            members[at] = replace(members[at], name=numbered)
    if repeated := [name for name, n in Counter(one.name for one in members).items() if n > 1]:
        raise InputError(f"Two agents are named {repeated[0]!r}; give each its own name.")
    return members


def _as_member(entry: Any) -> Member:
    if isinstance(entry, list | tuple):
        if len(entry) not in (2, 3) or not isinstance(entry[0], str):
            raise InputError(
                "List an agent alone, as (name, agent), as (name, agent, columns) or as a Member: "
                f"{entry!r}."
            )
        entry = Member(*entry)
    member = entry if isinstance(entry, Member) else Member("", entry)
    check_agent(member.agent, None)
    return member


def leave_out(
    members: list[Member], added: list[Member], without: Any, others: Collection[str]
) -> list[Member]:
    """Drop members by name or by kind, and put those ``added`` after the rest.

    ``others`` are the names of members that take part on other tables, and so are no mistake.
    """
    keys = [without] if isinstance(without, str) else () if without is None else without
    if not isinstance(keys, Collection) or not all(isinstance(key, str) for key in keys):
        raise InputError(f"without must be a list of names or kinds, not {without!r}.")
    names = [member.name for member in members]
    for key in keys:
        if key not in (*names, *others, *_KINDS):
            hint = nearest(key, [*names, *_KINDS]) or f" The members are {', '.join(names)}."
            raise InputError(f"without names {key!r}, which is no member and no kind.{hint}")
    kept = [one for one in members if one.name not in keys and kind_of(one.agent) not in keys]
    if not kept and not added:
        raise InputError(f"without={without!r} leaves no member. Keep at least one.")
    return kept + added


@dataclass(frozen=True)
class AgentSpec:
    """A member, resolved against a table's layout.

    It reads the table's ``columns``, or else what ``reading`` asks for. ``on`` fits that to the
    table as ``view``, and then the ``ranks`` of the result.
    """

    member: Member
    agreement_weight: float
    columns: tuple[int, ...] | None = None
    reading: Reading | None = None
    view: View | None = None
    ranks: View | None = None

    @classmethod
    def of(cls, member: Member, layout: Layout, column_kinds: Any = None) -> "AgentSpec":
        name, agent, selector = member.name, member.agent, member.columns
        weight = float(member.agrees and not is_fixed(agent) and getattr(agent, "can_agree", True))
        if reads_votes(agent):
            if member.view is not None or selector is not None:
                raise InputError(
                    f"The agent {name!r} reads the votes, so it takes no view or columns."
                )
            return cls(member, weight)
        if reads_given(agent):
            if member.view is not None:
                raise InputError(f"The agent {name!r} picks its own columns, so it takes no view.")
            view = GivenColumns(None if selector is None else layout.inputs(selector))
            if view.positions == ():
                raise InputError(f"The agent {name!r} has no column among {selector!r}.")
            return cls(member, weight, view=view)
        if (reading := _reading(member, layout, column_kinds)) is not None:
            return cls(member, weight, reading=reading)
        columns = None if selector is None else layout.locate(selector)
        if columns == () or not layout.sources:
            among = "those of X" if selector is None else repr(selector)
            raise InputError(f"The agent {name!r} has no usable column among {among}.")
        return cls(member, weight, columns)

    @property
    def name(self) -> str:
        return self.member.name

    @property
    def agent(self) -> Any:
        return self.member.agent

    @property
    def reads(self) -> str:
        plain = "votes" if reads_votes(self.agent) else "columns"
        return self._how.label(plain if self.reading is None else self.reading.name)

    @property
    def _how(self) -> ColumnView:
        return self.member.view or ColumnView()

    def weighted(self, factor: float) -> "AgentSpec":
        """Return the spec with its agreement weight times ``factor``."""
        if self.agreement_weight * factor < 0 and not getattr(self.agent, "can_disagree", False):
            raise InputError(
                f"The agent {self.name!r} has a negative agreement_weight, but only a network (MLP "
                "or TorchAgent) can learn to disagree. Give the weights by name, such as "
                "agreement_weight={'mlp': -0.5}."
            )
        return replace(self, agreement_weight=self.agreement_weight * factor)

    def on(self, table: Table) -> "AgentSpec":
        """Return the spec with its views fitted to the table."""
        view = self.view if self.reading is None else table.shared(fit_reading, self.reading)
        spec = replace(self, view=view)
        return replace(spec, ranks=self._how.fit_ranks(spec._unranked(table)))

    def start(self, problem: Problem, replicas: Replicas, seed: int) -> Learner:
        masks = self._how.column_masks(self._unranked(problem.table), problem, replicas)
        own = replace(problem, table=self.own(problem.table))
        if masks is None:
            return start(self.agent, own, replicas, seed)
        # Even an agent that can mask columns is faster on a table of the few that are chosen.
        return ColumnwiseLearner(self.agent, own, replace(replicas, columns=masks), seed)

    def own(self, table: Table) -> Table:
        """Return the table that the agent reads."""
        table = self._unranked(table)
        return table if self.ranks is None else table.view(self.ranks)

    def _unranked(self, table: Table) -> Table:
        if self.view is not None:
            return table.view(self.view)
        return table if self.columns is None else table.select(self.columns)

    def on_full_table(self, predictor: Predictor) -> Predictor:
        if self.ranks is not None:
            predictor = OnView(predictor, self.ranks)
        if self.view is not None:
            return OnView(predictor, self.view)
        return predictor if self.columns is None else OnColumns(predictor, self.columns)


def _reading(member: Member, layout: Layout, column_kinds: Any) -> Reading | None:
    """Return what a member reads of the text and the dates, or None if it reads neither."""
    is_free = member.columns is None
    inputs = frozenset(range(layout.n_inputs) if is_free else layout.inputs(member.columns))
    if member.view is not None:
        return member.view.reading(layout, inputs)
    if is_free:
        extra = named_inputs([column_kinds, *kinds_given(member.agent)], layout)
        inputs = extra.union(layout.sources)
    else:
        # A column of many categories stays that, even in an agent's own list.
        extra = inputs & layout.block_inputs().difference(layout.sources)
    as_words = not isinstance(member.agent, Estimator)
    return Reading.of(inputs, extra, layout, as_words) if extra else None


def agreement_weights(setting: Any, names: Sequence[str]) -> list[float]:
    """Accept one weight for all, one per agent, or a mapping in which the unnamed have 1."""
    if isinstance(setting, Mapping):
        if unknown := [name for name in setting if name not in names]:
            hint = nearest(unknown[0], names)
            raise InputError(f"agreement_weight names no agent {unknown[0]!r}.{hint}")
        weights = [setting.get(name, 1.0) for name in names]
    else:
        weights = list(setting) if np.ndim(setting) else [setting] * len(names)
    if len(weights) != len(names):
        raise InputError(f"agreement_weight has {len(weights)} entries for {len(names)} agents.")
    for weight in weights:
        check_number("agreement_weight", weight, low=-np.inf)
    return [float(weight) for weight in weights]


def with_agents(entries: Any, members: list[Member], agents: Mapping[str, Any]) -> list[Any]:
    """Return a user's list, read as ``members``, with some agents replaced by name."""
    changed = [replace(one, agent=agents.get(one.name, one.agent)) for one in members]
    # Every entry gets its name, since the names of the unnamed depend on each other.
    return [
        one
        if isinstance(entry, Member)
        else (one.name, one.agent, one.columns)[: 2 + (one.columns is not None)]
        for entry, one in zip(entries, changed, strict=True)
    ]

"""What an agent learns from: rows, targets, and the replicas and folds that see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from genens.data.groups import Units, fingerprints, read_groups
from genens.data.number_task import Number
from genens.data.table import Rows, Table
from genens.data.tasks import OneClass, Task
from genens.errors import InputError
from genens.limits import FEWEST_GROUPS, FEWEST_ROWS

_PLENTY_IN_ALL, _PLENTY_A_CLASS = 2000, 100
# Forward in time, this share of the labels trains every fold that is scored. Rows that are close in
# time err together, so an interval takes each of so many periods as one draw.
_EARLIEST_SHARE, _PERIODS = 0.4, 8


def read_selected(selected: Any, n_rows: int) -> np.ndarray:
    """Return the mask that a mask, a list of positions or None stands for."""
    given = np.asarray([] if selected is None else selected)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biu"):
        raise InputError(
            "selected must be a mask of True and False, or a list of row positions, not "
            f"{given.dtype} values of shape {given.shape}."
        )
    if given.dtype == bool:
        if len(given) != n_rows:
            raise InputError(f"X has {n_rows} rows, but the mask selected has {len(given)}.")
        return given
    if len(outside := given[(given < 0) | (given >= n_rows)]):
        raise InputError(f"selected holds {outside[0]}, but positions run from 0 to {n_rows - 1}.")
    if len(given) == n_rows > 2 and given.max() <= 1:
        raise InputError("selected looks like a mask of 0 and 1. Pass it as True and False.")
    return np.isin(np.arange(n_rows), given)


def read_positions(rows: Any, n_rows: int) -> np.ndarray:
    given = np.asarray(list(rows) if np.iterable(rows) else None)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError(f"rows must be a list of row positions, not {rows!r}.")
    if len(outside := given[(given < 0) | (given >= n_rows)]):
        raise InputError(f"There is no row {outside[0]}: positions are 0 to {n_rows - 1}.")
    return given.astype(int)


def resolve_seed(random_state: Any) -> int:
    """Return a seed without touching NumPy's global generator."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**63:
        return int(random_state)
    raise InputError(
        "random_state must be None, a generator or a whole number from 0 to 2**63 - 1, not "
        f"{random_state!r}."
    )


def derive_seed(seed: int, *path: int) -> int:
    """Return an independent seed for the part of the work that ``path`` names."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0] >> 1)


@dataclass(frozen=True, eq=False)
class Replicas:
    """Copies of an agent that train together: folds, bootstrap samples or subspaces."""

    # (replicas, rows): how many times each row counts.
    weight: Tensor
    # (replicas, rows): whether the row's labels may be used. Otherwise it is an unlabelled row.
    visible: Tensor
    # Tells replicas apart where they draw at random, as for a network's first weights.
    streams: tuple[int, ...]
    # (replicas, columns): the columns that each replica may use.
    columns: Tensor | None = None

    @classmethod
    def single(cls, table: Table) -> "Replicas":
        weight = torch.ones((1, len(table)), dtype=torch.float64, device=table.device)
        return cls(weight, weight > 0, (0,))

    def __len__(self) -> int:
        return len(self.weight)

    def select(self, replicas: Sequence[int]) -> "Replicas":
        index = list(replicas)
        columns = None if self.columns is None else self.columns[index]
        streams = tuple(self.streams[at] for at in index)
        return Replicas(self.weight[index], self.visible[index], streams, columns)


@dataclass(frozen=True, eq=False)
class Problem:
    """A table with its targets, and how its labelled rows were chosen."""

    table: Table
    task: Task
    # (rows, labels, classes)
    targets: Tensor
    # (rows, labels): which cells have a label. The others hold zeros.
    known: Tensor
    # (rows,): marks the rows picked for labelling, not drawn at random. No score uses them.
    selected: np.ndarray
    # The groups, or the copies, that a fold must hold out together.
    units: Units
    # (rows,): when each row arose, if folds go forward in time. It is NaN where unknown.
    time: np.ndarray | None = None
    # The positions of the rows whose label is wild, and counts as unknown.
    set_aside: np.ndarray | None = None
    # Whether the labels that are not `selected` are known to be a random draw.
    at_random: bool = False

    @classmethod
    def read(
        cls, table: Table, task: Task, y: Any, marker: Any, selected: Any = None, groups: Any = None
    ) -> "Problem":
        targets, known = (part.to(table.device) for part in task.encode(y, marker))
        if len(targets) != len(table):
            raise InputError(f"X has {len(table)} rows, but y has {len(targets)}.")
        labeled = known.any(1).cpu().numpy()
        picked = read_selected(selected, len(table)) & labeled
        # Only duplicates among the labelled rows make it worth hashing all the others.
        has_duplicates = not pd.Index(fingerprints(table.take(np.flatnonzero(labeled)))).is_unique
        prints = fingerprints(table) if has_duplicates else None
        units = Units.find(read_groups(groups, len(table)), prints, labeled & ~picked, ~labeled)
        return cls(table, task, targets, known, picked, units)

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def is_open(self) -> np.ndarray:
        """Marks the rows that were given no label at all."""
        is_open = ~self.known.any(1).cpu().numpy()
        is_open[[] if self.set_aside is None else self.set_aside] = False
        return is_open

    @property
    def n_labels(self) -> int:
        return self.targets.shape[1]

    @property
    def n_classes(self) -> int:
        return self.targets.shape[2]

    @cached_property
    def labeled_rows(self) -> np.ndarray:
        return np.flatnonzero(self.known.any(1).cpu().numpy())

    @cached_property
    def unlabeled_rows(self) -> np.ndarray:
        """The rows with at least one unknown cell."""
        return np.flatnonzero(~self.known.all(1).cpu().numpy())

    @property
    def has_votes(self) -> bool:
        return "votes" in self.table.blocks

    @property
    def lacks_classes(self) -> bool:
        """Whether the target is one class a row, and the labels hold fewer than two."""
        return isinstance(self.task, OneClass) and int(self.targets[:, 0].any(0).sum()) < 2

    @cached_property
    def has_plenty_of_labels(self) -> bool:
        """Whether a table of classes has so many independent labels that fewer refits will do."""
        is_table = not self.table.is_sparse and "texts" not in self.table.blocks
        if self.n_labels > 1 or isinstance(self.task, Number) or not is_table:
            return False
        rows, units = self.labeled_rows, self.units.of_row
        rows = rows[~self.selected[rows]]
        n_units = len(rows if units is None else np.unique(units[rows]))
        return n_units >= max(_PLENTY_IN_ALL, _PLENTY_A_CLASS * self.n_classes)

    def take(self, rows: Rows) -> "Problem":
        parts = (self.targets[rows], self.known[rows], self.selected[rows], self.units.take(rows))
        time = None if self.time is None else self.time[rows]
        return Problem(self.table.take(rows), self.task, *parts, time, None, self.at_random)

    def select(self, columns: tuple[int, ...]) -> "Problem":
        return replace(self, table=self.table.select(columns))

    def cell_weights(self, replicas: Replicas, rows: Rows = slice(None)) -> tuple[Tensor, Tensor]:
        """Return each cell's weight ``(replicas, rows, labels)`` as labelled and as unlabelled."""
        weight = replicas.weight[:, rows, None]
        labeled = weight * (replicas.visible[:, rows, None] & self.known[rows])
        return labeled, weight - labeled


def draw_rows(rows: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``size`` of ``rows`` without repeats, or all of them if there are no more."""
    return rows if len(rows) <= size else rng.choice(rows, size, replace=False)


@dataclass(frozen=True, eq=False)
class Folds:
    """A split of the labelled rows: replica 0 sees them all, and replica ``k`` lacks fold ``k``."""

    n_folds: int
    # (labelled rows,): the replica that holds each labelled row out; 0 when there are no folds.
    replica: Tensor
    # (labelled rows,): false for the only label of a class, or the labels of its only group. A
    # replica without them would take the class for others, so all replicas see them. They have no
    # part in trust, and count as misses in the estimate.
    fair: Tensor
    # Whether the problem's units were too few to hold out, so that their rows were dealt singly.
    splits_units: bool = False
    # (labelled rows,): if the folds go forward in time, each row's stretch of it, from 1. The
    # earliest rows have 0: the last replica holds them out, for trust alone.
    period: np.ndarray | None = None

    @classmethod
    def draw(cls, problem: Problem, n_folds: int, rng: np.random.Generator) -> "Folds":
        """Deal each class's rows or units in turn, or return no folds if labels are too few."""
        rows, task = problem.labeled_rows, problem.task
        truth, units = task.probabilities(problem.targets[rows]), problem.units.take(rows).of_row
        tensor, splits_units = problem.table.tensor, False
        strata, alone_fair = task.strata(truth)
        if n_folds and problem.time is not None and not problem.selected[rows].all():
            is_random = ~problem.selected[rows]
            replica, period = deal_forward(problem.time[rows], n_folds, is_random, units)
            if (alone_fair & is_random & (period > 0)).sum() >= FEWEST_ROWS:
                return cls(int(replica.max()), tensor(replica), tensor(alone_fair), period=period)
        if n_folds and units is not None:
            fold, fair = deal_units(task, truth, units, n_folds, rng)
            if fair.sum() >= FEWEST_ROWS and len(np.unique(units[fair])) >= FEWEST_GROUPS:
                return cls(int(fold.max()) + 1, tensor(1 + fold), tensor(fair))
            # Folds by row give no honest score, but better trust than none.
            splits_units = True
        fair = alone_fair
        replica = np.zeros(len(rows), dtype=np.int64)
        n_folds = min(n_folds, len(rows)) if fair.sum() >= FEWEST_ROWS else 0
        if n_folds:
            replica = 1 + deal(strata, n_folds, rng.random(len(rows)))
        return cls(n_folds, tensor(replica), tensor(fair), splits_units)

    def replicas(self, problem: Problem, *, supervised: bool = False) -> Replicas:
        """Return the replicas, in which a fold's rows are unlabelled, or absent if supervised."""
        device = problem.table.device
        visible = torch.ones((1 + self.n_folds, len(problem)), dtype=torch.bool, device=device)
        if self.n_folds:
            visible[self.replica, problem.labeled_rows] = ~self.fair
        if self.period is not None:
            forward = torch.arange(1, self.n_folds, device=device)[:, None]
            is_earlier = (self.replica < forward) | (self.replica == self.n_folds)
            visible[1:-1, problem.labeled_rows] = is_earlier | ~self.fair
        weight = visible if supervised else torch.ones_like(visible)
        return Replicas(weight.double(), visible, tuple(range(len(visible))))

    def out_of_fold(self, raw: Tensor, targets: Tensor, rows: slice) -> Tensor:
        """From ``(replicas, these labelled rows, ...)``, take each row where it is held out."""
        own = raw[self.replica[rows], torch.arange(len(targets), device=targets.device)]
        if not self.n_folds or self.fair[rows].all():
            return own
        seen = (targets > 0) & ~self.fair[rows, None, None]
        return torch.where(seen, own.amin(-1, keepdim=True) - 1e4, own).log_softmax(-1)


def deal_forward(
    time: np.ndarray, n_folds: int, is_random: np.ndarray, units: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's replica and period, by its place among the rows drawn at random.

    A moment stays whole, and so does a unit, at its last moment. Undated rows go first.
    """
    time = np.nan_to_num(time, nan=-np.inf)
    if units is not None:
        time = pd.Series(time).groupby(units).transform("max").to_numpy()
    ordered = np.sort(time[is_random])
    place = ordered.searchsorted(time.clip(max=ordered[-1])) / len(ordered)
    # The last moment is scored, even if it holds most of the labels.
    earliest = min(_EARLIEST_SHARE, place.max()) or 1.0
    later = (place - earliest) / (1 - earliest or 1)
    fold = np.where(later < 0, n_folds, (later * (n_folds - 1)).astype(int))
    period = np.where(later < 0, 0, 1 + (later * _PERIODS).astype(int))
    return 1 + np.unique(fold, return_inverse=True)[1], period


def deal_units(
    task: Task, truth: np.ndarray, units: np.ndarray, n_folds: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's fold from 0, with no unit split, and whether it can be held out."""
    units, strata = np.unique(units, return_inverse=True)[1], task.strata(truth)[0]
    # A unit is dealt by its rarest class, which is the one that a fold is likeliest to lose.
    pairs = pd.DataFrame({"unit": units, "stratum": strata}).drop_duplicates()
    pairs["spread"] = pairs.groupby("stratum").unit.transform("size")
    rarest = pairs.sort_values(["unit", "spread", "stratum"]).drop_duplicates("unit").stratum
    folds = deal(rarest.to_numpy(), n_folds, rng.random(len(rarest)))[units]
    # To the task, a stratum's rows in one fold are as one label.
    _, first, cell = np.unique(strata * n_folds + folds, return_index=True, return_inverse=True)
    return folds, task.strata(truth[first])[1][cell]


def deal(strata: np.ndarray, n_folds: int, shuffle: np.ndarray) -> np.ndarray:
    """Return each row's fold from 0: stratum by stratum, rows go round in order of ``shuffle``."""
    folds = np.empty(len(strata), dtype=np.int64)
    folds[np.lexsort((shuffle, strata))] = np.arange(len(strata)) % n_folds
    return folds

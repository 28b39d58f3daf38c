"""Unexplored rows: those that are unlike every labelled row, as a class without labels is.

The rows are clustered many ways, without their labels. A cluster is unexplored if it holds far
fewer labels than random ones would put into any cluster: a scan statistic, tested by permutation.
Its rows then claim those of their neighbours that lie nearer to them, on a graph, than to the
labels.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy
from scipy.stats import rankdata
from torch import Tensor

from genens.data.neighbours import Neighbours
from genens.data.problem import Problem, draw_rows
from genens.data.readings import Reading, fit_reading
from genens.data.sparse_views import dense_view
from genens.data.table import Table, View
from genens.data.views import Ranks
from genens.limits import FEWEST_ROWS
from genens.stored import stored_dataclass

_MOST_LABELLED, _MOST_OTHERS, _FEWEST_OTHERS = 1000, 2000, 50
_COMPONENTS, _TOPICS, _NEIGHBOURS = 30, 20, 10
# One geometry all but whitens so many components, so that a class of little variance shows.
_WHITENED, _WHITENING = 20, 0.75
_CLUSTER_COUNTS, _ITERATIONS = (2, 3, 4, 6, 8, 11, 15, 20), 12
# Random signals, smoothed by so many steps on the graph, give a geometry that follows it.
_SIGNALS, _SMOOTHING_STEPS = 32, 20
# A cluster may hold this share of the labels that are its due, and must hold this share of rows.
_STRAY_SHARE, _LEAST_SHARE = 0.2, 0.02
_PERMUTATIONS, _FALSE_ALARMS, _STRETCHES = 200, 0.1, 12
# A row joins a cluster whose pull is this multiple of that of the labels, each scaled to all rows.
_REACH, _SPREADING_STEPS, _PULL = 0.9, 30, 0.25
# In many dimensions all rows are near each other, so a cluster grows by this factor at most.
_MOST_GROWTH = 2


@stored_dataclass("unexplored-region")
class UnexploredRegion:
    """The rows whose ``neighbours``, in the table that ``reading`` gives, are mostly ``inside``."""

    reading: View | None
    neighbours: Neighbours
    inside: Tensor

    def holds(self, table: Table) -> np.ndarray:
        table = table if self.reading is None else table.view(self.reading)
        return (table.view(self.neighbours).times(self.inside)[:, 0] > 0.5).cpu().numpy()


def find_unexplored(problem: Problem, chances: np.ndarray, seed: int) -> UnexploredRegion | None:
    """Return where labels are lacking, if anywhere, given each row's ``chances`` to get one."""
    rng, table, labeled = np.random.default_rng(seed), problem.table, problem.labeled_rows
    others = np.setdiff1d(np.arange(len(table)), labeled, assume_unique=True)
    is_random = ~problem.selected[labeled := draw_rows(labeled, _MOST_LABELLED, rng)]
    has_text = "texts" in table.blocks
    has_inputs = table.n_columns or has_text
    if len(others) < _FEWEST_OTHERS or is_random.sum() < FEWEST_ROWS or not has_inputs:
        return None
    rows, reading = np.concatenate([labeled, draw_rows(others, _MOST_OTHERS, rng)]), None
    if has_text:
        # Later dates are no news, so they are left out.
        texts = table.layout.block_inputs("texts")
        reading = table.shared(fit_reading, Reading(None, texts, True, topics=True, size=_TOPICS))
        table = table.view(reading)
    base = dense_view(table, None if table.is_sparse else _COMPONENTS)
    x = table.view(base)[rows]
    geometries = [x[:, :_WHITENED] / x[:, :_WHITENED].std(0).clamp_min(1e-9) ** _WHITENING, x]
    if not table.is_sparse:
        ranked = table.view(table.shared(Ranks.fit))
        geometries[1] = ranked.view(dense_view(ranked, _COMPONENTS))[rows]
    graphs = [_random_walk(base, one, rng) for one in geometries]
    points = [one.float().cpu().numpy() for one in geometries]
    clusters = np.vstack(
        [_clusters(one, rng) for one in [*points, *(_smoothed(g, rng) for g in graphs)]]
    )

    has_label, units = np.arange(len(rows)) < len(labeled), problem.units.take(rows).of_row
    if problem.time is not None:
        # Rows drift with time, so chance would label whole stretches of it.
        when = np.nan_to_num(problem.time[rows], nan=-np.inf)
        units = (rankdata(when, "min") - 1) * _STRETCHES // len(rows)
    draws = _random_labels(chances[rows], units, np.flatnonzero(is_random), rng)
    core = _without_labels(clusters, has_label, draws) & ~has_label
    if not core.any():
        return None
    pull = start = np.column_stack([core, _PULL * has_label / has_label.mean()])
    for _ in range(_SPREADING_STEPS):
        pull = _REACH * (graphs[0] @ pull + graphs[1] @ pull) / 2 + (1 - _REACH) * start
    lead = np.where(has_label, 0, pull[:, 0] / pull[:, 1].clip(1e-30))
    least = max(1, np.quantile(lead, max(0, 1 - _MOST_GROWTH * core.mean())))
    inside = table.tensor(lead[:, None] > least).double()
    return UnexploredRegion(reading, Neighbours.among(base, x, _NEIGHBOURS, rng), inside)


def _random_walk(base: View, x: Tensor, rng: np.random.Generator) -> Any:
    edges = Neighbours.among(base, x, _NEIGHBOURS, rng).nearest(x).matrix.sign()
    edges = edges + edges.T - 2 * sparse.diags_array(edges.diagonal())
    return (sparse.diags_array(1 / edges.sum(1).clip(1)) @ edges).astype(np.float32)


def _smoothed(walk: Any, rng: np.random.Generator) -> np.ndarray:
    signals = rng.standard_normal((walk.shape[0], _SIGNALS), dtype=np.float32)
    for _ in range(_SMOOTHING_STEPS):
        signals = walk @ signals
    signals -= signals.mean(0)
    return signals / np.linalg.norm(signals, axis=1, keepdims=True).clip(1e-20)


def _clusters(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return ``(clusters, rows)`` from k-means, for all counts in one product."""
    counts = np.array(_CLUSTER_COUNTS)
    starts, centres = counts.cumsum() - counts, x[rng.integers(len(x), size=counts.sum())]
    for _ in range(_ITERATIONS):
        scores = np.square(centres).sum(1, keepdims=True) - 2 * centres @ x.T
        least = np.stack([part.min(0) for part in np.split(scores, starts[1:])])
        members = (scores == least.repeat(counts, axis=0)).astype(np.float32)
        centres = members @ x / members.sum(1, keepdims=True).clip(1)
    return members


def _random_labels(
    chances: np.ndarray, units: np.ndarray | None, labeled: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return ``(rows, permutations)``: about as many labels as there are, in as many units."""
    units = np.unique(np.arange(len(chances)) if units is None else units, return_inverse=True)[1]
    by_unit = np.bincount(units, chances) / np.bincount(units)
    arrivals = rng.exponential(size=(len(by_unit), _PERMUTATIONS)) / by_unit[:, None]
    last = len(np.unique(units[labeled])) - 1
    drawn = (arrivals <= np.partition(arrivals, last, axis=0)[last])[units]
    density = len(labeled) / np.isin(units, units[labeled]).sum()
    return (drawn & (rng.random(drawn.shape) < density)).astype(np.float32)


def _without_labels(clusters: np.ndarray, has_label: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Mark the rows of clusters whose lack of labels the ``draws`` seldom match anywhere."""
    clusters = clusters[clusters.mean(1) >= _LEAST_SHARE]
    counts = (clusters @ np.column_stack([has_label.astype(np.float32), draws])).astype(float)
    due = counts[:, 1:].mean(1, keepdims=True).clip(1e-9)
    surprise = np.where(counts <= _STRAY_SHARE * due, due - counts + xlogy(counts, counts / due), 0)
    threshold = np.quantile(surprise[:, 1:].max(0, initial=0), 1 - _FALSE_ALARMS)
    return clusters[surprise[:, 0] > max(threshold, -np.log(_FALSE_ALARMS))].any(0)

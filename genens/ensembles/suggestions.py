"""Which rows to label next: typical, far and uncertain ones that are unlike each other."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from genens.data.groups import each_in_a_group, fingerprints, read_groups
from genens.data.problem import draw_rows
from genens.ensembles.geometry import Geometry
from genens.errors import InputError, check_integer
from genens.evaluation.sources import most_settling

# Rows are chosen among so many, with at most so many labels in view.
CANDIDATES, MOST_SEEN = 3000, 1500
_EARLY, _EARLY_PER_CLASS, _SHELLS, _DOUBTFUL_PER_ROW = 20, 3, 4, 6


def suggest_rows(
    model: Any, X: Any, labeled: np.ndarray, n: int, groups: Any = None, by: str = "margin"
) -> np.ndarray:
    """Return up to ``n`` positions outside the mask ``labeled``: unexplored, then least certain."""
    check_integer("n", n, 1)
    table = model.encode(X)
    if len(labeled) != len(table):
        raise InputError(f"X has {len(table)} rows, but y has {len(labeled)}.")
    rows, groups = np.flatnonzero(~labeled), read_groups(groups, len(table))
    if not len(rows):
        return rows
    proba = model.evaluation_.weights.decision_scores(model.predict_encoded(table, rows))
    margins, by_row = model.task_.margins(proba), pd.Index(rows)
    if by == "epistemic":
        margins = -model.uncertainty(X)["epistemic"].to_numpy()[rows]
    if np.ptp(margins):
        rows = rows[np.argsort(margins, kind="stable")]
    else:
        # A lone network is as unsure of every number, and would take the table's first rows.
        rows = np.random.default_rng(0).permutation(rows)

    prints = fingerprints(table)
    answered = np.concatenate([prints[labeled], model.evaluation_.labeled_fingerprints])
    ranked = pd.Index(prints[rows])
    repeats = ranked.duplicated() | ranked.isin(answered) | model.schema_.is_blank(table)[rows]
    fresh = rows[~repeats]
    if groups is not None and len(fresh):
        fresh = _in_turns(fresh, each_in_a_group(groups)[fresh], n)
    if (votes := table.blocks.get("votes")) is not None and len(fresh) and by == "margin":
        # An unexplored row goes first, as if the model had no idea of it.
        proba = proba[by_row.get_indexer(fresh)] * ~model.evaluation_.unexplored(table)[fresh, None]
        return np.r_[most_settling(votes, proba, fresh, labeled, n), rows[repeats]][:n]
    is_new, rng = model.evaluation_.unexplored(table)[fresh], np.random.default_rng(0)
    unexplored, known = draw_rows(fresh[is_new], CANDIDATES, rng), fresh[~is_new]
    n_doubtful = _DOUBTFUL_PER_ROW * max(n, 5)
    known = np.r_[known[:n_doubtful], draw_rows(known[n_doubtful:], CANDIDATES, rng)]
    pool = np.r_[unexplored, known, draw_rows(np.flatnonzero(labeled), MOST_SEEN, rng)]
    new, free, taken = np.split(np.arange(len(pool)), np.cumsum([len(unexplored), len(known)]))
    first, others = [], []
    if len(fresh):
        geometry = Geometry(table.take(pool))
        if len(new):
            # A few labels open up an unexplored region, so it gets no more than half of the rows.
            first = [at for at, _ in islice(geometry.cover(new, taken), -(-n // 2))]
        is_early = _is_early(labeled.sum(), len(model.task_.classes))
        chosen = _by_margin(geometry, free, taken, np.linspace(0, 1, len(free)), is_early, n)
        others = sorted(at for at, _ in islice(chosen, n - len(first)))
    # A copy of another row teaches little, so copies only make up the number.
    return pd.unique(np.r_[pool[first + others], fresh, rows[repeats]])[:n]


def _in_turns(rows: np.ndarray, groups: np.ndarray, n: int) -> np.ndarray:
    """Return each group's first rows: as few from each as give ``n`` in all."""
    turn = pd.Series(groups).groupby(groups).cumcount().to_numpy()
    return rows[turn <= np.sort(turn)[:n][-1]]


def choose_rows(
    geometry: Geometry, free: np.ndarray, taken: np.ndarray, labeled: np.ndarray, truth: Any, n: int
) -> Iterator[tuple[int, str]]:
    """Yield the ``free`` rows to label, best first, as "typical", "far" or "uncertain".

    ``truth`` has the targets of the ``labeled`` rows in columns of 0 and 1, or is None for numbers.
    """
    margins, is_early = np.zeros(len(free)), True
    if truth is not None and len(truth) and np.ptp(truth, axis=0).any():
        proba = geometry.quick_proba(labeled, truth)[free]
        is_one_class = (truth.sum(1) == 1).all()
        ordered = np.sort(proba, axis=1)
        margins = ordered[:, -1] - ordered[:, -2] if is_one_class else abs(2 * proba - 1).mean(1)
        is_early = _is_early(len(truth), truth.shape[1] * is_one_class)
    return _by_margin(geometry, free, taken, margins, is_early, n)


def _is_early(n_labels: int, n_classes: int) -> bool:
    """Until each class has a few labels, a model cannot tell where it is in doubt."""
    return n_labels < max(_EARLY, _EARLY_PER_CLASS * n_classes)


def _by_margin(
    geometry: Geometry,
    free: np.ndarray,
    taken: np.ndarray,
    margins: np.ndarray,
    is_early: bool,
    n: int,
) -> Iterator[tuple[int, str]]:
    if is_early and len(free):
        for row, is_far in geometry.cover(free, taken, 1 - margins, _SHELLS):
            yield row, "far" if is_far else "typical"
    elif len(free):
        shortlist = free[np.argsort(margins, kind="stable")[: _DOUBTFUL_PER_ROW * max(n, 5)]]
        yield from ((row, "uncertain") for row, _ in geometry.cover(shortlist, taken))

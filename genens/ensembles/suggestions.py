"""Which rows to label next: uncertain ones that are unlike each other."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from genens.data.groups import each_in_a_group, fingerprints, read_groups
from genens.data.problem import draw_rows
from genens.data.readings import Reading, fit_reading
from genens.data.sparse_views import dense_view
from genens.data.table import Table
from genens.errors import InputError, check_integer

_SHORTLIST_PER_ROW, _MOST_UNEXPLORED = 10, 2000


def suggest_rows(model: Any, X: Any, labeled: np.ndarray, n: int, groups: Any = None) -> np.ndarray:
    """Return up to ``n`` positions outside the mask ``labeled``: unexplored, then least certain."""
    check_integer("n", n, 1)
    table = model.encode(X)
    if len(labeled) != len(table):
        raise InputError(f"X has {len(table)} rows, but y has {len(labeled)}.")
    rows, groups = np.flatnonzero(~labeled), read_groups(groups, len(table))
    if not len(rows):
        return rows
    margins = model.task_.margins(
        model.evaluation_.weights.decision_scores(model.predict_encoded(table, rows))
    )
    if np.ptp(margins):
        rows = rows[np.argsort(margins, kind="stable")]
    else:
        # A lone network is as unsure of every number, and would take the table's first rows.
        rows = np.random.default_rng(0).permutation(rows)

    prints = fingerprints(table)
    answered = np.concatenate([prints[labeled], model.evaluation_.labeled_fingerprints])
    ranked = pd.Index(prints[rows])
    repeats = ranked.duplicated() | ranked.isin(answered)
    fresh = rows[~repeats]
    if groups is not None and len(fresh):
        fresh = _in_turns(fresh, each_in_a_group(groups)[fresh], n)
    is_new = model.evaluation_.unexplored(table)[fresh]
    # A few labels open up an unexplored region, so it gets no more than half of the rows.
    unexplored = draw_rows(fresh[is_new], _MOST_UNEXPLORED, np.random.default_rng(0))
    first = _spread(table, unexplored, n_first := min(len(unexplored), -(-n // 2)))[:n_first]
    others = _spread(table, fresh[~is_new][: _SHORTLIST_PER_ROW * n], n - n_first)
    shortlist = np.concatenate([first, others, np.setdiff1d(unexplored, first)])
    # A copy of another row teaches little, so copies only make up the number.
    return np.concatenate([shortlist, rows[repeats][:n]])[:n]


def _spread(table: Table, rows: np.ndarray, n: int) -> np.ndarray:
    """Return ``rows`` with ``n`` of them in front that are unlike each other."""
    if not 0 < n < len(rows):
        return rows
    is_central = np.isin(np.arange(len(rows)), _central_rows(table.take(rows), n))
    return np.concatenate([rows[is_central], rows[~is_central]])


def _in_turns(rows: np.ndarray, groups: np.ndarray, n: int) -> np.ndarray:
    """Return each group's first rows: as few from each as give ``n`` in all."""
    turn = pd.Series(groups).groupby(groups).cumcount().to_numpy()
    return rows[turn <= np.sort(turn)[:n][-1]]


def _central_rows(table: Table, n: int) -> np.ndarray:
    """Return the row nearest to the centre of each of at most ``n`` clusters."""
    from sklearn.cluster import KMeans  # Slow to import, and predicting does without it.

    points = _points(table)
    if not points.shape[1]:
        return np.arange(n)
    with warnings.catch_warnings():
        # Rows that differ may still fall on one point, which leaves clusters empty.
        warnings.simplefilter("ignore", ConvergenceWarning)
        clusters = KMeans(n, n_init=1, random_state=0).fit(points)
    distances = clusters.transform(points).min(1)
    return pd.Series(distances).groupby(clusters.labels_).idxmin().to_numpy()


def _points(table: Table) -> Any:
    if table.blocks:
        table = table.view(
            fit_reading(table, Reading(columns=True, topics="texts" in table.blocks, size=20))
        )
    if not table.is_sparse:
        return table.view(dense_view(table, None)).cpu().numpy()
    rows = table.numeric
    # KMeans takes only 32-bit indices.
    parts = (np.nan_to_num(rows.data), rows.indices.astype(np.int32), rows.indptr.astype(np.int32))
    return normalize(sparse.csr_array(parts, shape=rows.shape))

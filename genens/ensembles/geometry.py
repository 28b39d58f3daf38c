"""How alike rows are: the basis for choosing rows to label, and for finding the nearest ones."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from genens.data.readings import Reading, fit_reading
from genens.data.sparse_views import dense_view
from genens.data.table import Table, View
from genens.data.views import Ranks

_COMPONENTS, _TEXT_COMPONENTS, _WIDE_COMPONENTS = 30, 50, 100
_NEIGHBOURS, _REACH, _STEPS = 10, 0.9, 10
# A constant coordinate of this relative size keeps a little of a row's distance from the middle.
_LIFT = 0.3
# The kernel falls to 1/e at this quantile of the squared distances.
_WIDTH = 0.2
_MOST_COVERED = 1000


class Geometry:
    """The rows of a ``table`` as points. ``views`` lead to their ranks, topics and vectors."""

    def __init__(self, table: Table, text_encoder: Any = None) -> None:
        self.table, self.views = table, list[Any]()
        self.components: View | None = None
        if "votes" in table.blocks and not (table.n_columns or table.layout.blocks):
            return
        seen, has_text = table, "texts" in table.blocks
        if (embedded := frozenset(table.layout.embeddings)) or table.layout.blocks:
            plain = frozenset(table.layout.sources) - embedded
            encoder = text_encoder if has_text else None
            reading = Reading(
                plain, columns=True, topics=has_text, encoder=encoder, embeddings=embedded
            )
            self.views.append(fit_reading(seen, reading))
            seen = seen.view(self.views[-1])
        if not seen.is_sparse:
            self.views.append(seen.shared(Ranks.fit))
            seen = seen.view(self.views[-1])
        size = _TEXT_COMPONENTS if has_text or embedded or seen.is_sparse else _COMPONENTS
        self.components = dense_view(seen, size)

    def _seen(self, table: Table) -> Table:
        for view in self.views:
            table = table.view(view)
        return table

    def project(self, table: Table) -> np.ndarray:
        """Return any rows' leading components; in a table of votes alone, a mark for each vote."""
        if self.components is None:
            answers = np.arange(1, 2 + self.table.blocks["votes"].max(initial=0))
            return np.hstack([table.blocks["votes"] == one for one in answers], dtype=np.float32)
        return self._seen(table).view(self.components).float().cpu().numpy()

    @cached_property
    def points(self) -> np.ndarray:
        return self.project(self.table)

    @cached_property
    def walk(self) -> Any:
        """A step from each row to one of its neighbours."""
        from sklearn.neighbors import kneighbors_graph  # Slow to import.

        k = min(_NEIGHBOURS, len(self.points))
        edges = kneighbors_graph(_directions(self.points), k, include_self=True)
        edges = sparse.csr_array(edges + edges.T, dtype=np.float32)
        return sparse.diags_array(1 / edges.sum(1)) @ edges

    def spread(self, start: np.ndarray, steps: int) -> np.ndarray:
        values = start
        for _ in range(steps):
            values = _REACH * (self.walk @ values) + (1 - _REACH) * start
        return values

    @cached_property
    def _places(self) -> np.ndarray:
        """Each row's direction beside that of its neighbourhood, in units of the kernel's width.

        In many dimensions the rows near the middle are near to all others, so by plain distance
        they would be the only typical ones.
        """
        both = [_directions(self.points), _directions(self.spread(self.points, _STEPS))]
        places = np.hstack(both)
        sample = places[:: len(places) // 200 + 1]
        width = np.quantile(squared_distances(sample, sample), _WIDTH)
        return places / np.float32(max(width, 0.01) ** 0.5)

    def similarity(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.exp(-squared_distances(self._places[rows], self._places[others]))

    def cover(
        self, candidates: np.ndarray, taken: np.ndarray, weights: Any = 1.0, n_shells: int = 1
    ) -> Iterator[tuple[int, bool]]:
        """Yield the candidates, each the one that best stands for those not yet covered.

        This is greedy facility location, with ``weights`` on the candidates. The rows come in equal
        numbers from ``n_shells`` shells around the middle, and those of the outermost are marked. A
        class may lie all around another, and only rows between the two show which agents see that.
        """
        covered = slice(None, None, len(candidates) // _MOST_COVERED + 1)
        weights = np.broadcast_to(weights, len(candidates))[covered]
        kernel = self.similarity(candidates[covered], candidates)
        best = self.similarity(candidates[covered], taken).max(1, initial=0)
        gains = (weights @ np.maximum(kernel, best[:, None])).astype(float)
        radius = np.linalg.norm(self.points[candidates], axis=1)
        edges = np.quantile(radius, np.arange(1, n_shells) / n_shells)
        shells, used = edges.searchsorted(radius), np.linalg.norm(self.points[taken], axis=1)
        counts = np.bincount(edges.searchsorted(used), minlength=n_shells)
        for _ in candidates:
            allowed = np.where(n_shells * counts[shells] <= counts.sum(), gains, -np.inf)
            at = (allowed if np.isfinite(allowed.max()) else gains).argmax()
            counts[shells[at]] += 1
            yield int(candidates[at]), shells[at] == n_shells - 1
            closer = np.flatnonzero(kernel[:, at] > best)
            before = np.maximum(kernel[closer], best[closer, None])
            best[closer] = kernel[closer, at]
            gains += weights[closer] @ (np.maximum(kernel[closer], best[closer, None]) - before)
            gains[at] = -np.inf

    def quick_proba(self, rows: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return every row's probabilities from a graph, a kernel and a forest, within moments.

        ``truth`` holds the targets of ``rows`` as columns of 0 and 1.
        """
        from sklearn.ensemble import ExtraTreesRegressor  # Slow to import.

        seen = self._seen(self.table)
        size = _WIDE_COMPONENTS if seen.layout.is_wide else None
        columns = seen.view(dense_view(seen, size)).float().cpu().numpy()
        columns = columns if columns.shape[1] else self.points
        forest = ExtraTreesRegressor(40, max_features=0.4, random_state=0)
        by_trees = forest.fit(columns[rows], truth).predict(columns)

        start = np.zeros((len(columns), 1 + truth.shape[1]), np.float32)
        start[rows] = np.column_stack([np.ones(len(rows)), truth])
        reached = self.spread(start, 3 * _STEPS)
        by_graph = (reached[:, 1:] + 1e-9 * truth.mean(0)) / (reached[:, :1] + 1e-9)

        squares = squared_distances(self.points, self.points[rows])
        kernel, mean = np.exp(-squares / (squares.mean() or 1)), truth.mean(0)
        ridge = kernel[rows] + 0.1 * np.eye(len(rows))
        by_kernel = kernel @ np.linalg.solve(ridge, truth - mean) + mean
        is_one_class = (truth.sum(1) == 1).all()
        by_kernel = softmax(4 * by_kernel, axis=1) if is_one_class else by_kernel.clip(0, 1)
        return (by_trees + by_graph + by_kernel) / 3


def squared_distances(x: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (np.square(x).sum(1)[:, None] + np.square(others).sum(1) - 2 * x @ others.T).clip(0)


def _directions(x: np.ndarray) -> np.ndarray:
    lift = _LIFT * np.sqrt(np.square(x).sum(1).mean()) or 1
    lifted = np.column_stack([x, np.full(len(x), lift, x.dtype)])
    return lifted / np.linalg.norm(lifted, axis=1, keepdims=True)

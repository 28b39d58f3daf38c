"""The exact search for each row's nearest neighbours, and views of rows through them."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from genens.data.problem import draw_rows
from genens.data.sparse_views import SparseRows
from genens.data.table import Table, View, chunks
from genens.stored import stored_dataclass

_FLOAT32 = torch.finfo(torch.float32)
# Equal distances would leave the choice of neighbours to rounding.
_JITTER = 1e-4
_SMOOTHING_NODES = 8000
_NEIGHBOURS_WEIGHT = 2.0
_DECAY = 2.0


def nearest_nodes(x: Tensor, nodes: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the squared distances ``(rows, k)`` to the nearest nodes, rising, and those nodes.

    On a CPU, float32 proposes the nodes and float64 measures them. A row is searched again in
    float64 unless the next node is farther than float32's rounding can explain.
    """
    if not x.is_cpu or k == len(nodes):
        partial, found = _least(x, nodes, k)
        return (partial + x.square().sum(1, keepdim=True)).clamp_min_(0), found
    rough, found = _least(x.float(), nodes.float(), k + 1)
    found, own, lengths = found[:, :k], x.square().sum(1), nodes.square().sum(1)
    products = [
        (functional.embedding(found[rows], nodes) @ x[rows, :, None])[..., 0]
        for rows in chunks(len(x), k * x.shape[1], 2**17)
    ]
    partial, order = (lengths[found] - 2 * torch.cat(products)).sort(1)
    found = found.gather(1, order)
    # No term of the distance to a nearer node is larger than this.
    size = (2 * own.sqrt() + (partial[:, -1] + own).abs().sqrt()).square()
    rounding = (x.shape[1] + 4) * (_FLOAT32.eps * size + _FLOAT32.tiny)
    sure = (rough[:, k] - rounding > partial[:, -1]) & rough[:, k].isfinite()
    if len(doubtful := (~sure | (size > _FLOAT32.max)).nonzero()[:, 0]):
        partial[doubtful], found[doubtful] = _least(x[doubtful], nodes, k)
    return (partial + own[:, None]).clamp_min_(0), found


def _least(x: Tensor, nodes: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return each row's ``k`` least of ``|node|² - 2 row · node``, and their nodes."""
    factors = torch.cat([-2 * nodes.T, nodes.square().sum(1)[None]])
    x = functional.pad(x, (0, 1), value=1)
    parts = chunks(len(x), len(nodes), 2**19)
    scores, found = x.new_empty(parts[0].stop, len(nodes)), []
    for rows in parts:
        found.append(_smallest(torch.mm(x[rows], factors, out=scores[: rows.stop - rows.start]), k))
    values, positions = zip(*found, strict=True)
    return torch.cat(values), torch.cat(positions)


def _smallest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if not scores.is_cpu:
        return scores.topk(k, largest=False)
    # NumPy's argmin is vectorized: dozens of its passes take as long as one selection.
    cells, starts = scores.numpy().ravel(), np.arange(len(scores)) * scores.shape[1]
    values, positions = np.empty((k, len(scores)), cells.dtype), np.empty((k, len(scores)), int)
    for value, position in zip(values, positions, strict=True):
        chosen = starts + scores.numpy().argmin(1, out=position)
        value[:], cells[chosen] = cells[chosen], np.inf
    return torch.from_numpy(values.T), torch.from_numpy(positions.T)


@stored_dataclass("neighbours-view")
class Neighbours:
    """Each row as weights, with a sum of 1, on its nearest ``nodes``.

    The log weight falls with the squared distance, by ``decay`` at the farthest neighbour.
    """

    base: View
    nodes: Tensor
    n_neighbours: int
    decay: float

    @classmethod
    def among(cls, base: View, x: Tensor, n_others: int, rng: np.random.Generator) -> "Neighbours":
        """Make the rows ``x`` of the view ``base`` the nodes; each is its own first neighbour."""
        jitter = _JITTER * float((x - x.mean(0)).square().mean().sqrt() or 1)
        nodes = x + torch.from_numpy(rng.normal(0, jitter, x.shape)).to(x)
        return cls(base, nodes, min(n_others + 1, len(nodes)), _DECAY)

    def nearest(self, x: Tensor) -> SparseRows:
        squared, nodes = nearest_nodes(x, self.nodes, self.n_neighbours)
        weights = (-self.decay * squared / squared[:, -1:].clamp_min(1e-300)).softmax(1)
        starts = np.arange(len(x) + 1) * self.n_neighbours
        parts = (weights.flatten().cpu().numpy(), nodes.flatten().cpu().numpy(), starts)
        return SparseRows(sparse.csr_array(parts, (len(x), len(self.nodes))), x.device)

    def transform(self, table: Table) -> SparseRows:
        return self.nearest(table.view(self.base))


@stored_dataclass("smoothed-view")
class Smoothed:
    """The direction of a row plus the mean of its neighbours, which lend it words that it lacks."""

    neighbours: Neighbours
    neighbours_weight: float

    @classmethod
    def fit(cls, table: Table, base: View, n_neighbours: int) -> "Smoothed":
        rng = np.random.default_rng(0)
        nodes = table.view(base)[draw_rows(np.arange(len(table)), _SMOOTHING_NODES, rng)]
        return cls(Neighbours.among(base, nodes, n_neighbours, rng), _NEIGHBOURS_WEIGHT)

    def transform(self, table: Table) -> Tensor:
        near = table.view(self.neighbours).times(self.neighbours.nodes)
        own = table.view(self.neighbours.base)
        return functional.normalize(own + self.neighbours_weight * near, dim=1)

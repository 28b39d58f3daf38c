"""The features as one more voter: kernel ridge regression of the consensus, cross-fitted.

A model that is asked about the rows that taught it only echoes their votes. So a row's own cells
put it in a fold, and the regression that answers for it has learned from the other folds alone.
That holds for new rows too, which are therefore predicted as well as the training rows.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genens.agents.protocol import PerReplica, Replicated
from genens.data.groups import fingerprints
from genens.data.problem import draw_rows
from genens.data.readings import Reading, fit_reading
from genens.data.sparse_views import SparseRows, column_view
from genens.data.table import Table, View, chunks
from genens.stored import stored_dataclass

_FOLDS, _TOPICS = 5, 100
# The most anchors, and the penalty beside a kernel whose diagonal is 1: for words, and for columns.
_ANCHORS, _RIDGE = {True: 2000, False: 1000}, {True: 1.0, False: 0.3}
_JITTER = 1e-3


@stored_dataclass("cross-fitted-kernel")
class CrossFitted(Replicated):
    """Scores for each class, by ``coefficients`` of ``(replicas, folds, anchors, classes)``.

    The kernel is linear on sparse words, and Gaussian with this ``rate`` on dense columns.
    """

    reading: View
    view: View
    anchors: Any
    rate: float
    coefficients: PerReplica[Tensor]

    def kernel(self, x: Any) -> Tensor:
        if isinstance(x, SparseRows):
            return torch.from_numpy((x.matrix @ self.anchors.T).toarray()).float().to(x.device)
        return torch.cdist(x.float(), self.anchors).square_().mul_(-self.rate).exp_()

    @cached_property
    def _by_anchor(self) -> Tensor:
        return self.coefficients.permute(2, 1, 0, 3).flatten(1).double()

    @cached_property
    def _by_word(self) -> Tensor:
        return SparseRows(self.anchors, self.coefficients.device).T.times(self._by_anchor)

    def scores(self, table: Table) -> Tensor:
        """Return ``(replicas, rows, classes)``."""
        x = table.view(self.reading).view(self.view)
        if isinstance(x, SparseRows):
            every = x.times(self._by_word)
        else:
            parts = chunks(len(x), len(self.anchors))
            every = torch.cat([self.kernel(x[rows]).double() @ self._by_anchor for rows in parts])
        every = every.unflatten(1, (_FOLDS, len(self.coefficients), -1))
        return every[np.arange(len(x)), table.shared(_folds)].transpose(0, 1)


def _folds(table: Table) -> np.ndarray:
    features = {name: block for name, block in table.blocks.items() if name != "votes"}
    return fingerprints(replace(table, blocks=features)) % _FOLDS


def feature_readings(table: Table, encoder: Any) -> list[Reading]:
    """Return the words, if there are any, and the dense view of all else."""
    has_text, embeddings = "texts" in table.blocks, frozenset(table.layout.embeddings)
    plain, encoder = frozenset(table.layout.sources) - embeddings, encoder if has_text else None
    columns = bool(plain) or "dates" in table.blocks
    dense = Reading(plain, None, columns, topics=has_text and not encoder, encoder=encoder)
    dense = replace(dense, size=_TOPICS, embeddings=embeddings)
    return [Reading(words=True)] * has_text + [dense] * bool(columns or encoder or embeddings)


class Regression:
    """The regressions on some ``rows`` in one reading, factored once for any targets.

    They work in the span of some anchors (Nyström), so their cost is linear in the rows.
    """

    def __init__(
        self, table: Table, reading: Reading, rows: np.ndarray, rng: np.random.Generator
    ) -> None:
        fitted = table.shared(fit_reading, reading)
        view = column_view(read := table.view(fitted), True)
        x, is_sparse = read.view(view)[rows], read.is_sparse
        chosen = draw_rows(np.arange(len(rows)), _ANCHORS[is_sparse], rng)
        anchors = x[chosen].matrix.astype(np.float32) if is_sparse else x[chosen].float()
        rate = 0.0 if is_sparse else 1 / float(anchors.var(0, correction=0).sum() + 1e-9)
        self._model = CrossFitted(fitted, view, anchors, rate, torch.empty(0))
        kernel = torch.cat([self._model.kernel(x[at]) for at in chunks(len(x), len(chosen), 2**23)])
        self._root = torch.linalg.cholesky(_padded(kernel[chosen].double(), _JITTER)).float()
        basis = torch.linalg.solve_triangular(self._root.T, kernel, upper=True, left=False)
        folds = table.shared(_folds)[rows]
        self._rows = [np.flatnonzero(folds == fold) for fold in range(_FOLDS)]
        self._bases = [basis[own] for own in self._rows]
        grams = [own.T @ own for own in self._bases]
        total = _padded(torch.stack(grams).sum(0), _RIDGE[is_sparse])
        self._factors = [torch.linalg.cholesky(total - gram) for gram in grams]

    def fit(self, targets: np.ndarray) -> np.ndarray:
        """Fit ``(replicas, rows, classes)``, and return each row's scores by the other folds."""
        flat = self._root.new_tensor(targets).transpose(0, 1).flatten(1)
        sums = torch.stack([x.T @ flat[at] for x, at in zip(self._bases, self._rows, strict=True)])
        self._weights = list(map(torch.cholesky_solve, sums.sum(0) - sums, self._factors))
        for x, at, weights in zip(self._bases, self._rows, self._weights, strict=True):
            flat[at] = x @ weights
        return flat.unflatten(1, (len(targets), -1)).transpose(0, 1).double().cpu().numpy()

    def predictor(self, slopes: np.ndarray) -> CrossFitted:
        """Return the last fit, with each replica's scores times its slope."""
        weights = torch.linalg.solve_triangular(
            self._root.T, torch.stack(self._weights), upper=True
        )
        weights = weights.unflatten(2, (len(slopes), -1)) * weights.new_tensor(slopes)[:, None]
        return replace(self._model, coefficients=weights.permute(2, 0, 1, 3).contiguous())


def _padded(square: Tensor, amount: float) -> Tensor:
    square.diagonal().add_(amount)
    return square

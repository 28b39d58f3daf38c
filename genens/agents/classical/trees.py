"""Extremely randomized trees: scikit-learn grows them, and plain arrays keep and walk them."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, partial, reduce
from operator import matmul
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.tree import ExtraTreeRegressor
from torch import Tensor

from genens.agents.classical.base import ClassicalAgent, Shares, visible_targets
from genens.agents.estimator import from_settings, stored_estimator
from genens.agents.protocol import PerReplica, Predictor, Replicated
from genens.data.number_task import Number, as_vote
from genens.data.problem import Problem, Replicas, draw_rows
from genens.data.sparse_views import dense_view
from genens.data.table import CHUNK_ELEMENTS, Table, View, chunks
from genens.errors import Count, InputError, check_number
from genens.stored import stored_dataclass

_MOST_ROWS = 5000
# Trees split on this many random mixtures of the labels at most, which costs far less than all.
_MOST_OUTPUTS = 16
# A split tries this many columns at most, so that a very wide table costs no more.
_MOST_CANDIDATES = 1000
_LEAF_WITH_GAPS = 5
_FLOOR = 0.02
# So many walks of a row down a tree go in step, and stay in the cache.
_WALKS = 20_000
_LEVELS_BETWEEN_CHECKS = 4
_Fraction = Annotated[float, partial(check_number, high=1, positive=True)]


@dataclass(frozen=True, eq=False)
class _Walk:
    """A forest's nodes in an ``order`` with the roots first, and each right child after the left.

    Few rows reach a leaf before the ``depth`` of a balanced tree.
    """

    order: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    left: np.ndarray
    depth: int

    def leaves(self, x: np.ndarray, trees: slice) -> np.ndarray:
        """Return ``(trees, rows)``. All rows go down all trees at once, a level at a time."""
        leaves = nodes = np.r_[trees].repeat(len(x))
        starts = np.tile(np.arange(len(x)) * x.shape[1], trees.stop - trees.start)
        walks, n_levels = np.arange(len(nodes)), self.depth
        while len(walks):
            for _ in range(n_levels):
                # "wrap" is the mode that checks an index fastest.
                cells = self.columns.take(nodes, mode="wrap")
                cells += starts
                goes_right = x.take(cells, mode="wrap") > self.thresholds.take(nodes, mode="wrap")
                nodes = self.left.take(nodes, mode="wrap")
                nodes += goes_right
            leaves[walks], n_levels = nodes, _LEVELS_BETWEEN_CHECKS
            going = np.flatnonzero(self.left.take(nodes, mode="wrap") != nodes)
            walks, nodes, starts = walks.take(going), nodes.take(going), starts.take(going)
        return leaves.reshape(-1, len(x))


@stored_dataclass("forest")
class Forest:
    """The nodes of all trees in one list. A leaf leads to itself.

    A row's outputs are ``members @ targets``, summed over the leaves that it reaches: each leaf
    keeps shares of its training rows, which stays small however many labels there are.
    """

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    members: sparse.csr_array
    targets: np.ndarray

    @classmethod
    def of(cls, trees: list[Any], x: np.ndarray, targets: np.ndarray) -> "Forest":
        """Keep the trees that were grown on the rows ``x``."""
        sizes = np.array([tree.node_count for tree in trees])
        roots, own = sizes.cumsum() - sizes, np.arange(sizes.sum())
        columns, thresholds, left, right = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("feature", "threshold", "children_left", "children_right")
        )
        children = np.where(left < 0, own, np.stack([left, right]) + np.repeat(roots, sizes)).T
        leaves = (roots + np.stack([tree.apply(x) for tree in trees], axis=1)).ravel()
        shares = 1 / np.bincount(leaves)[leaves]
        members = sparse.csr_array(
            (shares, (leaves, np.repeat(np.arange(len(x)), len(trees)))), (len(own), len(x))
        )
        indices = (part.astype(np.int32) for part in (roots, columns.clip(0), children.ravel()))
        roots, columns, children = indices
        return cls(roots, columns, thresholds, children, members, targets)

    def first(self, n_trees: int) -> "Forest":
        """Return the forest of so many of the trees."""
        end = np.append(self.roots, len(self.columns))[n_trees]
        nodes = (self.columns[:end], self.thresholds[:end], self.children[: 2 * end])
        return Forest(self.roots[:n_trees], *nodes, self.members[:end], self.targets)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """Return the mean over the trees, for rows in float32."""
        n_trees, (kinds, factors) = len(self.roots), self._distinct_leaves
        if self.columns.max() >= x.shape[1]:
            raise InputError("The model is damaged: a tree reads a column that it does not have.")
        outputs = np.empty((len(x), self.targets.shape[1]))
        for rows in chunks(len(x), max(n_trees, x.shape[1])):
            part, n_kinds = x[rows], factors[0].shape[0]
            leaves = [self.walk.leaves(part, some) for some in chunks(n_trees, len(part), _WALKS)]
            reached = kinds.take(np.concatenate(leaves)).T.ravel()
            starts = np.arange(0, len(reached) + 1, n_trees, dtype=np.int32)
            counts = sparse.csr_array(
                (np.ones(len(reached)), reached, starts), (len(part), n_kinds)
            )
            outputs[rows] = reduce(
                matmul, factors, counts.toarray() if n_kinds < n_trees else counts
            )
        return outputs / n_trees

    @cached_property
    def walk(self) -> "_Walk":
        """The trees, checked and laid out for walking."""
        own, children = np.arange(len(self.columns)), self.children.reshape(-1, 2)
        is_inner = children[:, 0] != own
        order = np.concatenate([self.roots, children[is_inner].ravel()])
        # The arrays may come from a file. A walk ends if there is one way to each node.
        is_whole = np.array_equal(np.sort(order), own) and self.members.shape[0] == len(own)
        if not (is_whole and order.dtype.kind == "i" and self.columns.min() >= 0):
            raise InputError("The model is damaged: a tree has a branch that leads to no leaf.")
        # Rounded down to float32, a threshold parts the rows as before. No row leaves a leaf.
        exact = np.where(is_inner, self.thresholds, np.inf)[order]
        near = exact.astype(np.float32)
        thresholds = np.where(near > exact, np.nextafter(near, -np.inf), near)
        left, columns = order.argsort()[children[order, 0]], self.columns[order].astype(np.intp)
        return _Walk(order, columns, thresholds, left, (len(own) // len(self.roots)).bit_length())

    @cached_property
    def _distinct_leaves(self) -> tuple[np.ndarray, list[Any]]:
        """The walk's nodes as rows of a product of matrices, which gives their outputs.

        Most leaves hold one class. A table with a row for each distinct leaf stays in the cache.
        """
        mixture = np.random.default_rng(0).random(self.targets.shape[1])
        signatures = self.members @ (self.targets @ mixture)
        kinds, distinct = pd.factorize(signatures, use_na_sentinel=False)
        examples = np.empty(len(distinct), dtype=np.int64)
        examples[kinds] = np.arange(len(kinds))
        factors = [self.members[examples], self.targets]
        if len(distinct) * self.targets.shape[1] <= 4 * CHUNK_ELEMENTS:
            factors = [factors[0] @ factors[1]]
        return kinds[self.walk.order].astype(np.int32), factors

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the fields, from which the rest follows."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@stored_dataclass("trees-predictor")
class TreesPredictor(Replicated):
    """Each replica's forest, blended with the share ``floor`` of its labels' ``mean``."""

    view: View
    forests: PerReplica[list[Forest]]
    mean: PerReplica[Tensor]
    floor: float
    shares: Shares

    is_costly = True

    def predict_raw(self, table: Table) -> Tensor:
        x = np.ascontiguousarray(table.view(self.view).float().cpu().numpy())
        outputs = [forest.outputs(x) for forest in self.forests]
        return self.shares.predict_raw(table.tensor(np.stack(outputs)).lerp(self.mean, self.floor))

    def thinned(self) -> "TreesPredictor":
        """Keep as many trees as a fold has, which is the size that trust was learned on."""
        return replace(
            self, forests=[one.first(_in_a_fold(len(one.roots))) for one in self.forests]
        )


def _in_a_fold(n_trees: int) -> int:
    return max(1, n_trees // 3)


@from_settings
class ForestAgent(ClassicalAgent):
    """The base of the forests, whatever their task."""

    n_trees: Count = 90
    _: KW_ONLY
    max_features: _Fraction | Literal["sqrt", "log2"] = 1.0
    leaf_size: Count = 1
    n_dimensions: Count | None = None

    def solve(self, problem: Problem, replicas: Replicas, rng: np.random.Generator) -> Predictor:
        rows = draw_rows(problem.labeled_rows, _MOST_ROWS, rng)
        view = dense_view(problem.table, self.n_dimensions)
        x = problem.table.view(view)[rows].float().cpu().numpy()
        weight, targets, mean = visible_targets(problem, replicas, rows)
        # An unknown cell holds the mean, which is all that a leaf of that row alone could say.
        leaf_size = max(self.leaf_size, 1 if problem.known[rows].all() else _LEAF_WITH_GAPS)
        forests, is_number = [], isinstance(problem.task, Number)
        for replica, own_rng in enumerate(rng.spawn(len(replicas))):
            # A bootstrap sample holds some rows several times.
            kept = np.repeat(np.arange(len(rows)), weight[replica].ceil().long().cpu().numpy())
            own = targets[replica, kept].cpu().numpy()
            split_on = np.ascontiguousarray(own[:, :1]) if is_number else own
            n_trees = self.n_trees if replicas.visible[replica].all() else _in_a_fold(self.n_trees)
            trees = self._grow(x[kept], split_on, n_trees, leaf_size, own_rng)
            forests.append(Forest.of(trees, x[kept], own))
        floor, shares = (0.0, NumberOutputs(1)) if is_number else (_FLOOR, Shares(problem.n_labels))
        return TreesPredictor(view, forests, mean, floor, shares)

    def _grow(
        self, x: np.ndarray, y: np.ndarray, n_trees: int, leaf_size: int, rng: np.random.Generator
    ) -> list[Any]:
        # The trees share one generator: seeding one for each would take as long as growing it.
        state = np.random.RandomState(rng.integers(2**31))
        trees, candidates = [], self.max_features
        if not isinstance(candidates, str):
            candidates = int(np.clip(candidates * x.shape[1], 1, _MOST_CANDIDATES))
        with config_context(skip_parameter_validation=True):
            for _ in range(n_trees):
                mixed = y
                if y.shape[1] > _MOST_OUTPUTS:
                    mixed = y @ rng.normal(size=(y.shape[1], _MOST_OUTPUTS))
                tree = ExtraTreeRegressor(
                    max_features=candidates, min_samples_leaf=leaf_size, random_state=state
                )
                trees.append(tree.fit(x, mixed, check_input=False).tree_)
        return trees


@stored_estimator
class ForestClassifier(ForestAgent, ClassifierMixin, BaseEstimator):
    """Extremely randomized trees (Geurts et al. 2006), on at most 5,000 labelled rows.

    Parameters
    ----------
    n_trees : int
        The number of trees. A fold, which serves only trust and the consensus, grows a third.
        An ``AgreementEnsemble`` keeps a third of a forest that has under 15% of the trust.
    max_features : float, "sqrt" or "log2"
        The share of the columns that a split tries, up to 1,000 of them, or this function of their
        number.
    leaf_size : int
        The fewest rows in a leaf; at least 5 if rows have only some of their labels.
    n_dimensions : int or None
        Split on this many principal components. Sparse rows are always split on their SVD.
    random_state, device, unlabeled_marker, column_kinds
        As for ``NaiveBayes``.
    """


@stored_dataclass("moments", eq=True)
class NumberOutputs(Shares):
    """Reads two outputs as the mean of a number, and of its square."""

    def predict_raw(self, outputs: Tensor) -> Tensor:
        mean, square = outputs.unbind(-1)
        return as_vote(mean, square - mean.square())


@stored_estimator
class ForestRegressor(ForestAgent, RegressorMixin, BaseEstimator):
    """The trees of ``ForestClassifier``, for a number.

    Its variance is that among the labels which a row reaches: the leaves keep the number and its
    square, and the splits heed only the number.

    Parameters
    ----------
    n_trees, max_features, leaf_size, n_dimensions
        As for ``ForestClassifier``.
    random_state, device, unlabeled_marker, column_kinds
        As for ``AgreementRegressor``.
    """

    _: KW_ONLY
    unlabeled_marker: Any = None

"""The checks that a loaded model is sound. A checksum reveals damage, but anyone can write one.

Compiled code follows an index wherever it points, so indices are checked one by one. NumPy and
torch do check shapes, so those are left to a trial on blank rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.base import BaseEstimator

from genens.data.devices import CPU, full_precision
from genens.limits import SPARSE_COLUMNS

# Python hashes nested tuples by recursion, and a shared one as often as it is used.
_DEEPEST, _MOST_USES = 200, 1000
# The arrays of one length, by stored class, where the trial would not bring them together.
_ALIKE = {
    "evaluation": ("labeled_rows", "labeled_fingerprints"),
    "out-of-fold": ("rows", "proba", "truth", "scored", "units", "fair", "aligned"),
    "posterior": ("x", "targets", "rows", "log_jacobian"),
    "ranks-view": ("quantiles", "scores"),
    "tally": ("marks", "counts"),
}


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def check_records(records: list[dict[str, Any]]) -> None:
    """Refuse records that would unfold without bounds, before any is built."""
    depths: list[int] = []
    sizes: list[int] = []
    for record in records:
        named = record.get("arguments", {}) | record.get("attributes", {})
        parts = [*record.get("parts", ()), *named.values()]
        own = [part["ref"] for part in parts if isinstance(part, dict)]
        depths.append(1 + max((depths[at] for at in own), default=0))
        sizes.append(1 + sum(sizes[at] for at in own))
        require(depths[-1] <= _DEEPEST and sizes[-1] <= _MOST_USES * len(records), "nesting")
        if record["kind"] in ("range", "range-index"):
            require(len(range(*parts[:3])) <= 10 * SPARSE_COLUMNS.most, "range")


def check_stored(name: str, part: Any) -> None:
    """Check one object of a stored class, whose own parts have been checked."""
    arrays = [getattr(part, field) for field in _ALIKE.get(name, ())]
    require(len({len(one) for one in arrays if one is not None}) <= 1, name)
    match name:
        case "forest":
            part.walk  # noqa: B018 (laying out the trees checks them)
        case "neighbours-view":
            require(part.n_neighbours <= len(part.nodes), name)
        case "out-of-fold":
            require(part.votes.shape[1:] == part.proba.shape, name)
        case "schema" | "older-schema":
            require(len(part.columns) in (0, part.n_columns), name)
            widths = sum(column.width for column in part.columns)
            require(max(widths, part.n_columns) <= SPARSE_COLUMNS.most, name)
        case "trees-predictor":
            require(all(one.targets.shape[1] == part.mean.shape[2] for one in part.forests), name)
        case "words-view":
            require(part.rarity.shape == (len(part.words) + len(part.grams),), name)


def try_out(model: Any, records: list[dict[str, Any]]) -> None:
    """Predict two blank rows, unless that would run a user's own parts or load an encoder."""
    if not hasattr(model, "schema_") or any(map(_is_foreign, records)):
        return
    schema, found = model.schema_, model.evaluation_
    if schema.is_sparse:
        last = [schema.layout.sources[-1]] * 2
        rows = sparse.csr_array((np.ones(2), last, range(3)), (2, schema.n_columns))
    else:
        rows = pd.DataFrame(np.full((2, schema.n_columns), np.nan), columns=schema.names or None)
    with torch.no_grad(), full_precision():
        table = schema.encode(rows, CPU)
        outputs = found.reported(found.task.from_raw(model.predictor_.predict_raw(table)[0]))
        require(outputs.shape == (2, len(found.task.columns)), "predictions")
        found.decide(outputs)
        found.unexplored(table)


def _is_foreign(record: dict[str, Any]) -> bool:
    names_encoder = isinstance(record.get("arguments", {}).get("encoder"), str)
    is_named = record.get("name") in ("frozen", "PretrainedEncoder")
    return names_encoder or is_named or record["kind"] in ("code", "skops")


def check_sparse(matrix: Any) -> None:
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format(full_check=True)
        # SciPy skips this for a matrix that declares no values.
        require((np.diff(matrix.indptr) >= 0).all(), "sparse matrix")


def check_scikit(estimator: Any) -> None:
    """Check the trees, neighbour indexes, support vectors and sparse matrices in an estimator."""
    for part, width in _parts(estimator, 0, set()):
        if sparse.issparse(part):
            check_sparse(part)
        kinds = {one.__name__ for one in type(part).__mro__ if "sklearn." in one.__module__}
        if "Tree" in kinds:
            left, right = part.children_left, part.children_right
            _check_branches(left == -1, left, right, part.feature, width)
        elif "TreePredictor" in kinds:
            nodes = part.nodes
            fields = (nodes[field] for field in ("left", "right", "feature_idx"))
            _check_branches(nodes["is_leaf"] != 0, *fields, width)  # type: ignore[call-arg]
            n_sets, n_words = part.raw_left_cat_bitsets.shape
            used = nodes["bitset_idx"][nodes["is_categorical"] != 0]
            require(n_words == 8 and (used < n_sets).all(), "tree")
        elif "BaseGradientBoosting" in kinds and hasattr(part, "estimators_"):
            # The first tree checks the rows for all, and each column of trees has one output.
            require(all(tree.n_features_in_ == width for tree in part.estimators_.flat), "trees")
            require(part.estimators_.shape[1] == part.n_trees_per_iteration_, "trees")
        elif kinds & {"KDTree", "BallTree"}:
            _check_index(*part.get_arrays())
        elif "BaseLibSVM" in kinds and hasattr(part, "support_"):
            _check_support(vars(part))


def _parts(part: Any, width: int, seen: set[Any]) -> Iterator[tuple[Any, int]]:
    """Yield all that ``part`` holds, each with the number of columns of its nearest estimator."""
    if isinstance(part, np.ndarray):
        inside = list(part.flat) if part.dtype == object else []
    elif isinstance(part, dict | list | tuple):
        inside = list(part.values() if isinstance(part, dict) else part)
    else:
        inside = list((state := getattr(part, "__dict__", {})).values())
        width = state.get("n_features_in_", 0) if isinstance(part, BaseEstimator) else width
        yield part, width
    if (id(part), width) not in seen and not isinstance(part, type):
        seen.add((id(part), width))
        for one in inside:
            yield from _parts(one, width, seen)


def _check_branches(is_leaf: Any, left: Any, right: Any, columns: Any, width: int) -> None:
    own, children = np.arange(len(is_leaf)), np.stack([left, right])
    leads_on = ((children > own) & (children < len(own))).all(0)
    require(len(own) and (is_leaf | (leads_on & (columns >= 0) & (columns < width))).all(), "tree")


def _check_index(rows: Any, order: Any, nodes: Any, bounds: Any) -> None:
    spans, inner = np.stack([nodes["idx_start"], nodes["idx_end"]]), nodes["is_leaf"] == 0
    holds = np.array_equal(np.sort(order), np.arange(len(rows))) and len(nodes) % 2 == 1
    holds &= bounds.shape[1:] == (len(nodes), rows.shape[1]) and not inner[len(nodes) // 2 :].any()
    require(holds and spans.min() >= 0 and spans.max() <= len(rows), "neighbour index")


def _check_support(state: dict[str, Any]) -> None:
    counts, n_vectors = state["_n_support"], len(state["support_"])
    n_pairs = len(counts) * (len(counts) - 1) // 2
    holds = state["_dual_coef_"].shape == (len(counts) - 1, n_vectors) and counts.min() >= 0
    holds &= state["support_vectors_"].shape in ((n_vectors, state["n_features_in_"]), (0, 0))
    holds &= len(state["_intercept_"]) == n_pairs
    holds &= {len(state["_probA"]), len(state["_probB"])} <= {0, n_pairs}
    require(holds, "support vectors")

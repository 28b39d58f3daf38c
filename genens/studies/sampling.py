"""Which rows a cell trains on, which of them have labels, and which it is scored on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genens.data.problem import deal
from genens.errors import InputError
from genens.studies.settings import Amount, Sampling, Split


@dataclass(frozen=True)
class Draw:
    """All that decides a cell's rows. No model is among it, so all models see the same ones."""

    split: Split
    sampling: Sampling
    labeled: Amount
    unlabeled: Amount
    seed: int
    repeat: int
    fold: int
    # A quick study has fewer rows than its counts may ask for, and takes what there is.
    quick: bool


@dataclass(frozen=True, eq=False)
class Rows:
    """Positions in a data set. ``pool`` holds every row that training could have taken."""

    pool: np.ndarray
    labeled: np.ndarray
    unlabeled: np.ndarray
    test: np.ndarray


def draw_rows(y: np.ndarray, n_train: int, draw: Draw, groups: np.ndarray | None = None) -> Rows:
    """Split the rows of ``y``, which is -1 where unknown; ``n_train`` come from a training file.

    With ``groups``, each group is labelled, and falls in a half, as a whole.
    """
    order = np.random.default_rng(draw.seed + draw.repeat).permutation(len(y))
    has_label = y.reshape(len(y), -1).max(axis=1) >= 0
    if groups is not None:
        # Large and small groups are as likely to come first.
        places = np.random.default_rng(draw.seed + draw.repeat).permutation(groups.max() + 1)
        groups = places[groups]
        order = order[np.argsort(groups[order], kind="stable")]
    if draw.split == "5x2":
        in_test = _parts(y, order, groups, 2) != draw.fold
    elif draw.split == "80/20":
        in_test = _parts(y, order, groups, 5) == 4
    else:
        in_test = (np.arange(len(y)) >= n_train) & (draw.split == "given")
    pool = order[~in_test[order]]
    candidates = pool[has_label[pool]]
    n_labeled = _n_labeled(y[candidates], draw)
    if groups is None:
        chosen = priority(y[candidates], draw.sampling)[:n_labeled]
    else:
        chosen = _whole_groups(y[candidates], groups[candidates], draw.sampling, n_labeled)
    labeled = candidates[np.sort(chosen)]
    rest = pool[~np.isin(pool, labeled)]
    # From the far end, so that a larger labelled set leaves the unlabelled one as it was.
    unlabeled = rest[len(rest) - _count("unlabeled", draw.unlabeled, len(rest), draw.quick) :]
    test = rest if draw.split == "transductive" else np.flatnonzero(in_test)
    if not has_label[test].any():
        raise InputError(f"labeled = {draw.labeled!r} leaves no row with a label to score.")
    return Rows(pool, labeled, unlabeled, test[has_label[test]])


def priority(y: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Order shuffled rows so that the first n are a sample of that kind, whatever n is."""
    if sampling == "random":
        return np.arange(len(y))
    _, classes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    rank = np.empty(len(y))
    rank[np.argsort(classes, kind="stable")] = np.arange(len(y))
    rank -= (sizes.cumsum() - sizes)[classes]
    if sampling == "stratified":
        # Each class gets one row; after that, rows come in proportion.
        rank = np.where(rank == 0, 0, (rank + 0.5) / sizes[classes])
    return np.argsort(rank, kind="stable")


def _whole_groups(y: np.ndarray, groups: np.ndarray, sampling: Sampling, n: int) -> np.ndarray:
    """Return the rows of the first groups, in a sample of that kind, that hold ``n`` rows."""
    classes, groups = _by_group(y, groups)
    ranked = priority(classes, sampling)
    n_groups = 1 + int(np.searchsorted(np.bincount(groups)[ranked].cumsum(), n))
    if sampling != "random":
        n_groups = max(n_groups, len(np.unique(classes)))
    return np.flatnonzero(np.isin(groups, ranked[:n_groups]))


def _by_group(y: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's commonest class, and each row's position among the groups."""
    groups = np.unique(groups, return_inverse=True)[1]
    counts = pd.DataFrame({"group": groups, "y": y if y.ndim == 1 else 0}).groupby(["group", "y"])
    ranked = counts.size().sort_values(ascending=False, kind="stable").reset_index()
    return ranked.drop_duplicates("group").sort_values("group")["y"].to_numpy(), groups


def _parts(y: np.ndarray, order: np.ndarray, groups: np.ndarray | None, n: int) -> np.ndarray:
    """Deal the shuffled rows, or groups, into ``n`` parts, class by class."""
    if groups is not None:
        classes, groups = _by_group(y, groups)
        if len(classes) < 2:
            raise InputError("all rows are in one group, which cannot be split in two.")
        if len(classes) < n:
            raise InputError(f"{len(classes)} groups are too few to hold out one in {n}.")
        return deal(classes, n, np.arange(len(classes)))[groups]
    return deal(y if y.ndim == 1 else np.zeros(len(y)), n, np.argsort(order))


def _n_labeled(y: np.ndarray, draw: Draw) -> int:
    amount = draw.labeled
    sizes = np.unique(y, return_counts=True)[1] if draw.sampling != "random" else np.array([0])
    if draw.sampling == "per-class" and isinstance(amount, int):
        if amount > sizes.min() and not draw.quick:
            raise InputError(
                f"labeled = {amount} per class, but a class has only {sizes.min()} training rows."
            )
        amount *= len(sizes)
    if isinstance(amount, int) and amount < len(sizes):
        raise InputError(f"labeled = {amount} cannot give each of {len(sizes)} classes a label.")
    if draw.quick and isinstance(amount, int):
        amount = min(amount, len(y) // 2)
    return max(_count("labeled", amount, len(y), draw.quick), len(sizes))


def _count(key: str, amount: Amount, available: int, clip: bool) -> int:
    if isinstance(amount, str):
        return available
    if isinstance(amount, float):
        # Rounded down, though not by the error in a product such as 0.29 * 100.
        return int(amount * available + 1e-9)
    if amount > available and not clip:
        raise InputError(
            f'{key} = {amount}, but only {available} training rows are left for it. Use "all".'
        )
    return min(amount, available)

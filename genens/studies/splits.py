"""The rows that a cell trains on and is scored on: random splits, listed ones, biased labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from genens.data.problem import deal
from genens.datasets import read
from genens.errors import InputError, check_choice, nearest
from genens.studies.settings import Amount, Sampling

# The rows of each role, and those of each split by its repeat and fold.
Roles = dict[str, np.ndarray]
Splits = dict[tuple[int, int], Roles]
# OpenML's names, and other spellings.
_SYNONYMS = {"rowid": "row", "type": "role", "labeled": "train", "labelled": "train"}
_SYNONYMS["unlabelled"] = "unlabeled"
_ROLES = ("train", "unlabeled", "test")


@dataclass(frozen=True)
class Draw:
    """The settings that decide a cell's rows. The model is not one, so all see the same rows."""

    # A protocol's split, except that "k-fold" has its number, as in "10-fold".
    split: str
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


def draw_rows(
    y: np.ndarray,
    n_train: int,
    draw: Draw,
    groups: np.ndarray | None = None,
    roles: Roles | None = None,
    odds: np.ndarray | None = None,
) -> Rows:
    """Split the rows of ``y``, which is -1 where unknown; ``n_train`` come from a training file.

    With ``groups``, each group is labelled, and falls in a half, as a whole. ``roles`` take the
    place of a random split, and ``odds`` bias the draw of the labels.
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
    elif draw.split.endswith("-fold"):
        in_test = _parts(y, order, groups, int(draw.split.removesuffix("-fold"))) == draw.fold
    elif draw.split == "80/20":
        in_test = _parts(y, order, groups, 5) == 4
    else:
        in_test = (np.arange(len(y)) >= n_train) & (draw.split == "given")
    in_train, in_pool, in_test = masks(roles, len(y)) if roles else (~in_test, ~in_test, in_test)
    pool = order[in_pool[order]]
    candidates = pool[(has_label & in_train)[pool]]
    if odds is not None:
        # Ordered by exponential waits, the first n are a weighted sample, whatever n is.
        units = np.arange(len(y)) if groups is None else groups
        rates = pd.Series(odds).groupby(units).transform("mean").to_numpy()
        waits = np.random.default_rng([draw.seed, draw.repeat]).exponential(size=units.max() + 1)
        turns = rankdata(waits[units] / rates.clip(1e-300), "dense")
        candidates = candidates[np.argsort(turns[candidates], kind="stable")]
        candidates, groups = candidates[rates[candidates] > 0], None if groups is None else turns
    if draw.labeled and not len(candidates):
        raise InputError("a split has no training row that can get a label.")
    n_labeled = _n_labeled(y[candidates], draw) if draw.labeled else 0
    if groups is None or not n_labeled:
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
    rank = pd.Series(classes).groupby(classes).cumcount().to_numpy()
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
    if groups is None:
        return deal(y if y.ndim == 1 else np.zeros(len(y)), n, np.argsort(order))
    classes, groups = _by_group(y, groups)
    if len(classes) < n:
        raise InputError(f"a split in {n} parts needs {n} groups, and there are {len(classes)}.")
    return deal(classes, n, np.arange(len(classes)))[groups]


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


def read_splits(path: Path, n_rows: int) -> Splits:
    """Read a table of ``row`` and ``role``, with ``repeat`` and ``fold`` if it has many splits."""
    file = read(path)
    table = pd.concat([file.X, file.y], axis=1).rename(columns=_spelt)
    if not {"row", "role"} <= set(table) <= {"row", "role", "repeat", "fold"}:
        raise InputError(
            f"{path} needs the columns row and role, and may have repeat and fold. It has "
            f"{', '.join(table)}."
        )
    table = table.assign(repeat=table.get("repeat", 0), fold=table.get("fold", 0))
    for name, end in (("row", n_rows), ("repeat", 10**6), ("fold", 10**6)):
        numbers = pd.to_numeric(table[name].astype(object), errors="coerce")
        if len(bad := table[name][~numbers.between(0, end - 1) | (numbers % 1 != 0)]):
            raise InputError(f"{path}: a {name} runs from 0 to {end - 1:,}, not {bad.iloc[0]}.")
        table[name] = numbers.astype(int)
    table["role"], splits = table["role"].astype(object).map(_spelt), dict[Any, Roles]()
    for (repeat, fold, role), rows in table.groupby(["repeat", "fold", "role"]).row:
        check_choice(f"{path}: a role", role, _ROLES)
        roles = splits.setdefault((int(repeat), int(fold)), {})
        for other in roles:
            if "train" in (role, other) and len(both := np.intersect1d(rows, roles[other])):
                raise InputError(f"{path}: one split lists row {both[0]} as {other} and {role}.")
        roles[str(role)] = np.unique(rows)
    return splits


def _spelt(word: object) -> str:
    return _SYNONYMS.get(plain := str(word).strip().lower(), plain)


def masks(roles: Roles, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mark the rows that may get a label, those that training may see, and those to score."""
    train, unlabeled, test = (np.isin(np.arange(n_rows), roles.get(role, [])) for role in _ROLES)
    if not train.any():
        train = ~unlabeled & ~test
    if not test.any():
        test = unlabeled = unlabeled if unlabeled.any() else ~train
    return train, train | unlabeled, test


def forward_splits(time: np.ndarray, folds: int) -> Splits:
    """Cut the rows into periods, and score each after the first. A moment stays whole."""
    if undated := np.isnan(time).sum():
        raise InputError(f"{undated:,} rows have no time. Fill it in, or remove them.")
    starts = np.sort(time)[len(time) // (folds + 1) * np.arange(-folds, 0)]
    period = np.searchsorted(starts, time, side="right")
    if len(np.unique(period)) <= folds:
        raise InputError(f"the times are too few for {folds + 1} periods. Lower folds.")
    return {
        (0, at): {"train": np.flatnonzero(period <= at), "test": np.flatnonzero(period == at + 1)}
        for at in range(folds)
    }


def odds_of(values: pd.Series, odds: float | dict[str, float]) -> np.ndarray:
    """Return each row's odds of a label: by a table of its values, or rising with their rank."""
    if isinstance(odds, dict):
        texts = values.map(lambda one: f"{one:.15g}" if isinstance(one, float) else str(one))
        for name in odds.keys() - (known := set(texts)):
            raise InputError(f"bias.odds: no row has the value {name!r}.{nearest(name, known)}")
        return texts.map(odds).to_numpy(float, na_value=1.0)
    if values.dtype.kind not in "biuf":
        raise InputError(f"bias.odds needs a table of values, as {values.name!r} holds no numbers.")
    ranks = values.rank().to_numpy(float, na_value=np.nan)
    ranks = ranks - np.nanmin(ranks)
    return odds ** np.nan_to_num(ranks / max(np.nanmax(ranks), 1), nan=0.5)

"""Whether a file's target is a number or a class. In doubt it is a class."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data import cells as rules
from genens.data.cells import DASHES, ERROR_VALUES, MISSING, multiplied, split_unit
from genens.files.arff.table import ArffTable
from genens.files.names import Target
from genens.files.parsed import ParsedFile
from genens.files.target import Key, class_key
from genens.limits import CLASSES, FEWEST_ROWS

# Up to this many distinct values are classes, unless they are counts or amounts.
_FEW_VALUES = 20
# Longer files are judged by a sample of their labelled rows.
_MOST_LABELS, _MOST_TRIED = 20_000, 2_000
# Codes from 0 or 1 fill at least this share of their range, even if few of them are labelled.
_FILLED_BY_CODES = 0.4
# A value in more than this share of the labels is set aside, to judge the others.
_FILLER_SHARE = 0.1
# A tree that finds fewer exact values than this, and whose misses are this close, shows a number.
_FEW_HITS, _CLOSE_MISSES = 0.1, 0.3
# Counts reach beyond the ten digits, in so many values, with this share of the labels at most in
# the upper third of their range. A tree finds more of them exactly than of other numbers.
_LEAST_TOP_COUNT, _FEWEST_COUNTS, _THIN_TOP, _SOME_HITS = 10, 7, 0.15, 0.6
# Amounts are multiples of this, and reach so far.
_ROUND, _LEAST_AMOUNT = 50, 1000


@dataclass(frozen=True)
class TaskChoice:
    """What a target's cells suggest. ``why_number`` is a clause, or empty for classes.

    ``unread`` is one of many lone labels that have digits but are no numbers, such as ``2:09:00``.
    """

    why_number: str = ""
    could_be_number: bool = False
    unread: str = ""


def choose_task(
    file: ParsedFile, target: Target | None, marker: object, kinds: Mapping[Any, str]
) -> TaskChoice:
    """Return what the cells say about the kind of the target."""
    table, file = file.table, replace(file, notes=[])
    positions, kept = file.split(target)
    declared = table.header.attributes if isinstance(table, ArffTable) else ()
    if len(positions) != 1 or (declared and declared[positions[0]].kind == "nominal"):
        return TaskChoice()

    def features() -> Any:
        """Read the other columns, which only a close case needs."""
        return file.features(kept, file.read(file.cells(kept), {}, file.declared(kept, kinds)))

    cells = pd.Series(table.as_text(positions).columns[0].tolist(), dtype=object)
    cells = _sample(cells[~cells.isin(MISSING)], _MOST_LABELS).map(str.strip)
    cells = cells[~cells.isin(MISSING)]
    marked = set() if marker in (None, "auto") else {class_key(str(marker))}
    unlabelled = ERROR_VALUES | DASHES | marked
    keys = {cell: key for cell in cells.unique() if (key := class_key(cell)) not in unlabelled}
    are_bare = not any(isinstance(key, str) for key in keys.values())
    if are_bare and (reals := [cell for cell, key in keys.items() if isinstance(key, float)]):
        return TaskChoice(f"it holds fractions, such as {reals[0]}", True)
    cells = cells[cells.isin(keys)]
    numbers = cells.map(_values(Counter(cells))).dropna()
    why = _why_number(numbers, are_bare, features)
    if why := why or _why_without_filler(cells, keys, features):
        return TaskChoice(why, True)
    lone = cells.drop_duplicates(keep=False)
    lone = lone[lone.str.match(r"\W*\d")]
    is_unread = numbers.empty and len(lone) > max(_FEW_VALUES, len(cells) / 2)
    return TaskChoice("", numbers.nunique() > 2, lone.iloc[0] if is_unread else "")


def _values(counts: Counter[str]) -> dict[str, float]:
    """Return each cell's number, or none at all if the column is one of words or of codes."""
    # A few values such as 5k and 10k are names.
    are_amounts = len(counts) >= FEWEST_ROWS and rules.has_multipliers(counts)
    bare = {cell: split_unit(multiplied(cell) if are_amounts else cell)[0] for cell in counts}
    mark = rules.shown_mark(bare.values()) or "."
    values = {
        cell: float(found.get(mark) or next(iter(found.values())))
        for cell, number in bare.items()
        if (found := rules.readings(number))
    }
    has_words = len(values) < len(counts) and not rules.words_are_strays(values, counts)
    return {} if has_words or rules.are_padded_codes(counts) else values


def _why_number(numbers: pd.Series, are_bare: bool, features: Callable[[], Any]) -> str:
    counts = numbers.value_counts()
    n_values, alone = len(counts), (counts == 1).sum() / max(len(numbers), 1)
    many = f"its {len(numbers):,} labels have {n_values:,} different values"
    if len(numbers) > _MOST_LABELS / 2:
        many = f"its labels have {n_values:,} different values or more"
    if n_values <= _FEW_VALUES:
        # Nobody names ten classes by amounts of money, and then labels each of them once.
        if not are_bare and n_values >= FEWEST_ROWS and alone >= 0.9:
            return many
        return _why_amounts(numbers) or _why_counts(numbers, features)
    are_codes = are_bare and n_values >= _FILLED_BY_CODES * (np.ptp(counts.index) + 1)
    if n_values > CLASSES.most or alone == 1 or (alone > 0.5 and not are_codes):
        return many
    if _alike_rows_are_close(_sample(numbers, _MOST_TRIED), features()):
        return f"{many}, and rows that are alike have close ones but seldom the same"
    return _why_counts(numbers, features)


def _why_amounts(numbers: pd.Series) -> str:
    """Codes such as 100, 200 and 300 are evenly spaced, and amounts seldom are."""
    values = np.unique(numbers)
    if len(values) < 3 or values[-1] < _LEAST_AMOUNT or (values % _ROUND).any():
        return ""
    are_even = len(set(np.diff(values))) == 1
    return "" if are_even else f"it holds round amounts, such as {values[-1]:,.0f}"


def _why_counts(numbers: pd.Series, features: Callable[[], Any]) -> str:
    """Counts start at 0, and thin out toward the top or follow the other columns in order."""
    if numbers.nunique() < _FEWEST_COUNTS or numbers.min() != 0 or numbers.max() < _LEAST_TOP_COUNT:
        return ""
    if (numbers % 1).any() or numbers.max() > 3 * numbers.nunique():
        return ""
    thins_out = (numbers > numbers.max() * 2 / 3).mean() < _THIN_TOP
    if thins_out or _alike_rows_are_close(_sample(numbers, _MOST_TRIED), features(), _SOME_HITS):
        return f"it holds counts from 0 to {numbers.max():,.0f}"
    return ""


def _why_without_filler(cells: pd.Series, keys: dict[str, Key], features: Callable[[], Any]) -> str:
    """Set aside a cell that hides the others: 0 among claims, a cap, or TBD among prices."""
    if len(keys) < FEWEST_ROWS or (is_filler := cells == cells.mode()[0]).mean() <= _FILLER_SHARE:
        return ""
    filler, cells = cells[is_filler].iloc[0], cells[~is_filler]
    others = cells.map(_values(Counter(cells))).dropna()
    if (value := _values(Counter([filler])).get(filler)) and others.min() < value < others.max():
        return ""
    why = _why_number(others, not any(isinstance(keys[cell], str) for cell in cells), features)
    return why and f"apart from {filler!r}, {why}"


def _alike_rows_are_close(numbers: pd.Series, X: Any, most_hits: float = _FEW_HITS) -> bool:
    """Let a tree give each row the value of a row like it. Codes hit, or else miss at random."""
    # Slow to import, and few files come this far.
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.tree import DecisionTreeRegressor

    if sparse.issparse(X):
        X = sparse.csr_matrix(X[numbers.index])
        X.data = np.nan_to_num(X.data)
    else:
        X = X.iloc[numbers.index].apply(lambda one: one.map(str) if rules.holds_lists(one) else one)
        X = X.apply(lambda cells: pd.factorize(cells, sort=True)[0])
    ranks = numbers.rank().to_numpy()
    folds = KFold(10, shuffle=True, random_state=0)
    found = cross_val_predict(DecisionTreeRegressor(random_state=0), X, ranks, cv=folds)
    missed = found != ranks
    if missed.mean() < 1 - most_hits or not np.ptp(found[missed]):
        return False
    # With few rows, chance alone gives a correlation.
    least = max(_CLOSE_MISSES, 4 / missed.sum() ** 0.5)
    return bool(np.corrcoef(found[missed], ranks[missed])[0, 1] > least)


def _sample(cells: pd.Series, most: int) -> pd.Series:
    return cells if len(cells) <= most else cells.sample(most, random_state=0)

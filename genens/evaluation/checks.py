"""The checks: do the labelled rows stand for the others, and are new rows like the old?"""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from genens.data.containers import as_rows
from genens.data.groups import repeats_among_labeled
from genens.data.problem import Problem
from genens.data.schema import Schema
from genens.data.wording import listed
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.profile import (
    LEAST_GAP,
    ColumnProfile,
    Contrast,
    Difference,
    MeasuredRows,
    Profile,
    Tally,
    percent,
    sample_of,
    sizes_of,
)
from genens.limits import FEWEST_GROUPS
from genens.notes import CheckWarning, FitNote, Note

# The check, the column and the message.
Finding = tuple[str, str, Note]

LEAK, GROUPS, TIME, UNLIKE = "leak", "groups", "time", "unrepresentative"
UNITS, UNSEEN, EMPTIED, DRIFT = "units", "unseen categories", "emptied", "drift"
VOTES = "votes"
_GRAVEST_FIRST = (LEAK, GROUPS, TIME, UNLIKE, UNITS, UNSEEN, EMPTIED, VOTES, DRIFT)
# Nearly all unlabelled rows must lie outside the labelled groups.
_OUTSIDE = 0.3
# So many unlabelled rows are enough to pass over nearly every column.
_GLANCE = 60
# At most this share of random samples of labels gets a warning, however many columns there are.
_FALSE_ALARMS_AT_FIT = 0.02
# What is this many times as common among the labelled rows is as good as only there.
_ONLY_THERE, _NEXT_TO_NONE, _NEARLY_ALL = 5, 0.01, 0.9
# A column gives a label away if it leaves this share of the mistakes of a guess.
_MISTAKES_LEFT, _FEWEST_MISTAKES = 0.25, 5
_MOST_BINS = 50
# Labelled rows are easier by so many standard errors, so many of the pairs, and so much confidence.
_EASE_ERRORS, _LEAST_EASE, _LEAST_GAIN = 2.5, 0.05, 0.01
# Beyond this confidence, the order of rows tells only which fold predicted them.
_CERTAIN = 0.999
# About this share of files like the training table gets a warning from each check, at most.
_FALSE_ALARMS = 0.01
_LEAST_UNSEEN = 0.01
# New rows should have this share of the votes that the training rows had.
_VOTES_LEFT = 0.8
# A change of unit multiplies by this much at least, and leaves less than half of an overlap.
_LEAST_FACTOR, _UNITS_GAP = 1.5, 0.5
# One number this many times beyond all of so many others needs no test.
_FAR, _MANY = 10, 50
# A smaller factor than this is a change of unit only if it is near one of the usual ones: miles,
# pounds, inches, feet, tens, months or hours. Such a share of the numbers must then be unheard of.
_VAST, _CONVERSIONS = 30, np.array([1.609, 2.205, 2.54, 3.281, 10, 12, 24])
_CONVERSION_SLACK, _OUTSIDE_SHARE = 0.1, 0.5


def quietly() -> "warnings.catch_warnings[None]":
    """Return a context for a fit whose checks are shown otherwise, or whose labels genens chose."""
    return warnings.catch_warnings(action="ignore", category=CheckWarning)


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(finding[0]))


def as_frame(findings: Iterable[Finding]) -> pd.DataFrame:
    ordered = gravest_first(findings)
    frame = pd.DataFrame(ordered, columns=["check", "column", "message"], dtype=str)
    return frame.assign(repaired=np.array([is_repaired(one) for one in ordered], dtype=bool))


def is_repaired(finding: Finding) -> bool:
    return finding[2].severity == "info"


def check_ease(labeled: np.ndarray, weights: np.ndarray, others: np.ndarray) -> list[Finding]:
    """Compare the model's confidence on labelled rows, out of fold, with that on the others."""
    labeled, ordered = labeled.clip(max=_CERTAIN), np.sort(others.clip(max=_CERTAIN))
    below = (ordered.searchsorted(labeled) + ordered.searchsorted(labeled, "right")) / 2
    share = float(np.average(below, weights=weights)) / len(others)
    # Mann and Whitney's statistic has this standard error, if the two kinds of row are alike.
    error = ((1 / weights.sum() + 1 / len(others)) / 12) ** 0.5
    is_easier = share - 0.5 > max(_EASE_ERRORS * error, _LEAST_EASE)
    is_easier &= np.average(labeled, weights=weights) - ordered.mean() > _LEAST_GAIN
    return [(UNLIKE, "", FitNote.EASY_LABELS(share=share))] if is_easier else []


def hidden_groups(
    X: pd.DataFrame, schema: Schema, labeled: np.ndarray, others: np.ndarray, skipped: set[str]
) -> list[Finding]:
    """Report the column that looks most like a group, if any does.

    Its values repeat, among labelled rows and among the others, but seldom between the two.
    """
    inside, found = X.iloc[labeled].to_numpy(object), []
    glance = X.iloc[others[:: len(others) // _GLANCE + 1]].to_numpy(object)
    for at, name in enumerate(schema.layout.input_names):
        if name in skipped or not _may_be_group(inside[:, at], glance[:, at]):
            continue
        own, rest = (X.iloc[rows, at].dropna() for rows in (labeled, others))
        if 2 * len(rest) > len(others) and repeats_among_labeled(own, rest, _OUTSIDE):
            # A measurement of the group, such as a height, is as good a sign but a worse name.
            is_measured = own.dtype.kind == "f" and bool((own % 1 != 0).any())
            is_number = schema.columns[at].kind == "numeric"
            found.append((is_measured, rest.isin(own).mean(), is_number, at, name, own.nunique()))
    if not found:
        return []
    _, shared, _, _, name, n_values = min(found)
    return [(GROUPS, name, FitNote.HIDDEN_GROUP(column=name, n=n_values, shared=shared))]


def _may_be_group(labeled: np.ndarray, others: np.ndarray) -> bool:
    """Whether most labelled rows repeat a value, and a few other rows do not rule a group out."""
    try:
        codes = pd.factorize(np.concatenate([labeled, others]))[0] + 1
    except TypeError:
        # A column that is left out may hold anything, such as lists.
        return False
    counts = np.bincount(codes[: len(labeled)], minlength=codes.max() + 1)
    counts[0] = 0
    repeated, shared = counts[counts > 1], np.mean(counts[codes[len(labeled) :]] > 0)
    enough = 2 * repeated.sum() >= len(labeled) and len(repeated) >= FEWEST_GROUPS
    return bool(enough and shared < 2 * _OUTSIDE)


def check_labelled_rows(
    X: Any, schema: Schema, problem: Problem, prior: np.ndarray | None
) -> list[Finding]:
    """Compare the rows labelled at random, weighted to the shares ``prior``, with the others."""
    has_label = problem.known.any(1).cpu().numpy()
    labeled = _independent_rows(has_label & ~problem.selected, problem.units.of_row, schema)
    others = _independent_rows(problem.is_open, problem.units.of_row, schema)
    if not len(labeled) or not len(others):
        return []
    found = _by_column(
        MeasuredRows(schema, X, labeled, problem.table),
        MeasuredRows(schema, X, others, problem.table),
        problem.task.as_classes(problem.targets[labeled].cpu().numpy()),
        prior,
    )
    if problem.lacks_classes:
        # Positives are meant to be unlike the rest.
        return [one for one in found if one[0] == LEAK]
    if schema.is_sparse or problem.units.are_given:
        return found
    # A group whose rows share a class leaks too. It has more values than the classes explain.
    most = 2 * len(problem.task.columns)
    leaking = {
        name
        for check, name, _ in found
        if check == LEAK
        and X.iloc[:, schema.layout.input_names.index(name)].iloc[others].nunique() <= most
    }
    return hidden_groups(X, schema, labeled, others, leaking) + found


def _independent_rows(mask: np.ndarray, units: np.ndarray | None, schema: Schema) -> np.ndarray:
    """Sample the marked rows. One stands for all rows of its group, and for its copies."""
    rows = np.flatnonzero(mask)
    if units is not None:
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[~pd.Index(units[rows]).duplicated()]
    return np.sort(rows[sample_of(len(rows), schema)])


def _by_column(
    labeled: MeasuredRows, others: MeasuredRows, targets: np.ndarray, prior: np.ndarray | None
) -> list[Finding]:
    schema, weights = labeled.schema, ClassWeights(prior).row_weights(targets[:, 0].argmax(1))
    measures = list(dict.fromkeys([*others.measures(), *labeled.measures()]))
    level = _FALSE_ALARMS_AT_FIT / max(1, len(measures), labeled.table.n_columns)
    found: dict[int, tuple[float, Finding]] = {}
    columns = zip(measures, labeled.values(measures), others.values(measures), strict=True)
    for measure, own, usual in columns:
        difference = _in_filling(own, usual, weights, level)
        difference = difference or Tally.of(usual, measure, schema).difference(own, level, weights)
        if difference and difference.contrast.gap > found.get(measure.source, (0,))[0]:
            fact = difference.describe(measure, schema, "the labelled rows", "the others")
            check, note = _diagnose(fact, difference, own, usual, targets)
            found[measure.source] = difference.contrast.gap, (check, measure.name(schema), note)
    return [finding for _, finding in sorted(found.values(), key=lambda pair: -pair[0])]


def _in_filling(
    own: np.ndarray, usual: np.ndarray, weights: np.ndarray, level: float
) -> Difference | None:
    """Compare how often a column is filled."""
    filled = Contrast(weights @ ~np.isnan(own), weights.sum(), (~np.isnan(usual)).sum(), len(usual))
    for relation, contrast in {"is filled": filled, "is empty": filled.opposite()}.items():
        matters = contrast.gap >= LEAST_GAP or (contrast is filled and _is_only_there(filled))
        if matters and contrast.is_higher(level / 2):
            return Difference(relation, np.nan, contrast)
    return None


def _is_only_there(contrast: Contrast) -> bool:
    return contrast.share > _ONLY_THERE * contrast.usual


def _diagnose(
    fact: str, difference: Difference, own: np.ndarray, usual: np.ndarray, targets: np.ndarray
) -> tuple[str, Note]:
    if _is_only_there(contrast := difference.contrast):
        # A true sign of a rare class is commoner among picked labels too, and a true measurement
        # has another range in the first rows of a sorted table.
        is_rare = contrast.usual <= _NEXT_TO_NONE or contrast.share >= _NEARLY_ALL
        is_flat = np.unique(usual, return_counts=True)[1].max() >= _NEARLY_ALL * len(usual)
        is_range = difference.relation not in ("is", "is filled", "is empty")
        values = {"fact": fact, "is_certain": bool(is_rare and (is_flat or not is_range))}
        if _gives_label_away(own, targets):
            return LEAK, FitNote.GIVES_LABEL_AWAY(**values)
        if difference.relation == "is filled":
            return LEAK, FitNote.FILLED_WITH_LABEL(**values)
    return UNLIKE, FitNote.UNREPRESENTATIVE(fact=fact)


def _gives_label_away(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the other rows with about its value tell nearly every row's class, or some label."""
    bins = np.unique(values, return_inverse=True)[1]
    if (n_bins := min(_MOST_BINS, len(values) // 4 + 1)) <= bins.max():
        bins = np.where(np.isnan(values), n_bins, bins * n_bins // (bins.max() + 1))
    counts = np.zeros((bins.max() + 1, *targets.shape[1:]))
    np.add.at(counts, bins, targets)
    # A row does not count for itself, so a class must lead its bin by two.
    ranked = np.sort(np.pad(counts, ((0, 0), (0, 0), (1, 0))))
    right = (ranked[..., -1] * (ranked[..., -1] > ranked[..., -2] + 1)).sum(0)
    known = counts.sum((0, 2))
    guessed_wrong = known - counts.sum(0).max(1)
    tells = (guessed_wrong >= _FEWEST_MISTAKES) & (known - right <= _MISTAKES_LEFT * guessed_wrong)
    return bool(tells.any())


def check_new_rows(X: object, schema: Schema, profile: Profile) -> list[Finding]:
    """Return at most one finding for each column: the first that explains its change."""
    rows = as_rows(X)
    new = MeasuredRows(schema, rows, sample_of(rows.shape[0], schema), None)
    all_values = new.values([column.measure for column in profile.columns])
    found: dict[int, Finding] = {}
    for column, values in zip(profile.columns, all_values, strict=True):
        if column.measure.source not in found:
            own = _Comparison(profile, column, new, values)
            if finding := own.emptied() or own.unseen() or own.units() or own.drift():
                found[column.measure.source] = finding
    if (before := profile.votes_per_row) and "votes" in new.table.blocks:
        n_votes = np.count_nonzero(new.table.blocks["votes"], axis=1)
        asked = () if schema.sources is None else schema.sources.columns
        is_unasked = not set(asked) <= schema.positions(rows).keys()
        # A row's votes are about a Poisson count.
        if n_votes.mean() + 3 * np.sqrt(before / len(n_votes)) < _VOTES_LEFT * before or is_unasked:
            found[-1] = VOTES, "", FitNote.FEWER_VOTES(now=n_votes.mean(), before=before)
    return list(found.values())


class _Comparison:
    """One measure's ``values`` in the ``new`` rows, beside its ``column`` of the profile."""

    def __init__(
        self, profile: Profile, column: ColumnProfile, new: MeasuredRows, values: np.ndarray
    ) -> None:
        self.profile, self.column, self.new, self.values = profile, column, new, values
        self._name = column.measure.name(new.schema)
        self._level = _FALSE_ALARMS / len(profile.columns)
        count = int(np.count_nonzero(~np.isnan(values)))
        self._filled = Contrast(count, len(values), column.values.total, profile.n_rows)

    def _is_commoner(self, contrast: Contrast) -> bool:
        # What no group of the training table had is news even in the rows of one group.
        draw = self.profile.rows_per_draw if contrast.usual_count else 1
        return contrast.gap >= LEAST_GAP and contrast.is_higher(self._level, draw)

    def _fact(self, difference: Difference) -> str:
        measure, schema = self.column.measure, self.new.schema
        return difference.describe(measure, schema, "these rows", "the training table")

    def emptied(self) -> Finding | None:
        if not self._is_commoner(empty := self._filled.opposite()):
            return None
        is_gone = 1 - empty.share < (1 - empty.usual) / 2
        note = FitNote.EMPTIED if is_gone else FitNote.EMPTIER
        return EMPTIED, self._name, note(fact=self._fact(Difference("is empty", 0, empty)))

    def unseen(self) -> Finding | None:
        measure, tally = self.column.measure, self.column.values
        if measure.kind != "category" or not (is_new := self.values == 0).any():
            return None
        # New values turn up about as often as those that were seen once (Good and Turing).
        # Where only the commonest were kept, so do those that one row less would have dropped.
        others, *kept = tally.counts
        lucky = min(kept) + 1 if others else 1
        expected = others + sum(count for count in kept if count <= lucky)
        contrast = Contrast(is_new.sum(), len(is_new), expected, self.profile.n_rows)
        least = LEAST_GAP if others else _LEAST_UNSEEN
        if contrast.gap < least or not contrast.is_higher(_FALSE_ALARMS / 2):
            return None
        new = [word for word, _ in Counter(self.new.spelt(measure.source)[is_new]).most_common()]
        categories = self.new.schema.columns[measure.source].categories
        known = [categories[at] for at in np.argsort(tally.counts[1:], kind="stable")[::-1]]
        message = FitNote.UNSEEN_CATEGORIES(
            column=self._name, new=listed(new), share=percent(contrast.share), known=listed(known)
        )
        return UNSEEN, self._name, message

    def units(self) -> Finding | None:
        usual, sizes = self.column.sizes, sizes_of(self.values)
        if usual is None or not usual.total or not len(sizes):
            return None
        now, before = float(np.median(sizes)), usual.median()
        factor, draw = now / before, self.profile.rows_per_draw
        if 1 / _LEAST_FACTOR < factor < _LEAST_FACTOR:
            return None
        # Among numbers of both signs, one near 0 is no surprise.
        one_sign = self.column.values.marks[0] >= 0 or self.column.values.marks[-1] <= 0
        is_far = now > _FAR * usual.marks[-1] or (one_sign and now < usual.marks[0] / _FAR)
        if not (is_far and usual.total >= _MANY):
            change = usual.difference(sizes, self._level, rows_per_draw=draw)
            if change is None or (1 / _FAR < factor < _FAR and not self._is_undone(change, factor)):
                return None
        if not self._is_factor(sizes, factor):
            return None
        spell, schema = self.column.measure.spell, self.new.schema
        message = FitNote.OTHER_UNIT(
            column=self._name,
            times=_times(factor),
            now=spell(now, schema),
            before=spell(before, schema),
        )
        return UNITS, self._name, message

    def _is_factor(self, sizes: np.ndarray, factor: float) -> bool:
        """Whether it is beyond a change of season: vast, or a usual one that clears the range."""
        if not 1 / _VAST < factor < _VAST:
            return True
        marks = cast(Tally, self.column.sizes).marks
        is_known = np.abs(np.abs(np.log(factor)) - np.log(_CONVERSIONS)).min() < _CONVERSION_SLACK
        return bool(is_known and np.mean((sizes < marks[0]) | (sizes > marks[-1])) > _OUTSIDE_SHARE)

    def _is_undone(self, change: Difference, factor: float) -> bool:
        """Tell another unit from a shift: the change is great, and one factor takes most away."""
        scaled, draw = self.values / factor, self.profile.rows_per_draw
        rest = self.column.values.difference(scaled, self._level, rows_per_draw=draw)
        gap = change.contrast.gap
        return gap >= _UNITS_GAP and (rest is None or rest.contrast.gap < _UNITS_GAP / 2)

    def drift(self) -> Finding | None:
        difference = None
        if self._is_commoner(self._filled):
            difference = Difference("is filled", 0, self._filled)
        # New rows are nearly always later than the old, so that is no news.
        elif self.column.measure.kind != "date":
            tally, values = self.column.values, self.values
            if self.column.measure.kind == "category" and (others := tally.counts[0]):
                # The share of values that were not kept always grows; `unseen` allows for that.
                tally = replace(tally, counts=(0, *tally.counts[1:]), total=tally.total - others)
                values = values[values != 0]
            difference = tally.difference(values, self._level, None, self.profile.rows_per_draw)
        if difference is None:
            return None
        return DRIFT, self._name, FitNote.DRIFT(fact=self._fact(difference))


def _times(factor: float) -> str:
    size = max(factor, 1 / factor)
    power = np.log10(size)
    # Medians of samples are rough, and a power of ten is much the likeliest large factor.
    size = 10.0 ** round(power) if power > 0.9 and abs(power - round(power)) < 0.15 else size
    return f"about {float(f'{size:.2g}'):,g} times {'larger' if factor > 1 else 'smaller'}"

"""Means over a study's runs, paired tests against its baseline, and ranks across data sets."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from genens.studies.metrics import describe

SETTING = ["data", "model", "params", "labeled", "unlabeled"]
LEVEL = 0.05
CORRECTED = f"Holm-corrected, at {LEVEL:.0%}"
RANK_TESTS_USED = f"Wilcoxon tests, {CORRECTED}"
_COMPARISON = [*SETTING, "baseline", "baseline_params", "metric"]
_TEST = ["pairs", "difference", "f", "p", "p_holm", "verdict", "note", "t", "p_t"]
# Scores that are equal on paper can differ by this much after subtraction.
ROUNDING = 1e-12
_MOST_OVERLAP = 2

# By repeat and fold: the score, that on half of the test rows, and the three counts of rows.
Scores = dict[tuple[int, int], np.ndarray]
_TESTS = ["labeled", "data_sets", "friedman", "friedman_p", "model", "other"]
_TESTS += ["wins", "ties", "losses", "w", "p", "p_holm", "verdict"]
# On this many data sets or fewer, with ties, `stats.wilcoxon` ranks every pattern of signs anew.
# A permutation test on ranks that are computed once gives the same p, a second sooner a pair.
_MOST_ENUMERATED = 13


def amount(rows: str) -> str:
    """Write a share of rows as a percentage, and leave a count or "all" as it is."""
    return f"{float(rows) * 100:g}%" if re.fullmatch(r"\d*\.\d+", rows) else rows


def sentences(*parts: str) -> str:
    """Join those that are not empty, each once."""
    return " ".join(dict.fromkeys(filter(None, parts)))


def summarise(frame: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return a row per setting that has the metric, in the order of the study file.

    Besides `SETTING` it holds ``mean``, ``std`` (of the sample), ``runs``, the mean row counts,
    the number of ``degenerate`` runs, and ``grid``: the variant's values by parameter name.
    """
    scored = frame[frame[metric].notna()].astype({metric: float})
    scored["degenerate"] = scored.get("degenerate", 0) == 1
    summary = scored.groupby(SETTING, sort=False, as_index=False).agg(
        n_labeled=("n_labeled", "mean"),
        n_unlabeled=("n_unlabeled", "mean"),
        mean=(metric, "mean"),
        std=(metric, "std"),
        runs=(metric, "count"),
        degenerate=("degenerate", "sum"),
    )
    summary.insert(list(summary).index("mean"), "metric", metric)
    grids = grids_of(scored)
    summary["grid"] = [grids[row.model, row.params] for row in summary.itertuples()]
    return summary


def combined_f_test(differences: np.ndarray) -> tuple[float, float]:
    """Return F and p of Alpaydin's test on paired differences of shape (5 repeats, 2 folds).

    Without variation between folds F is undefined, and so is p unless all differences are 0.
    """
    gaps = differences[:, 0] - differences[:, 1]
    if np.abs(gaps).max() <= ROUNDING:
        return np.nan, 1.0 if np.abs(differences).max() <= ROUNDING else np.nan
    # The denominator is twice the sum of the repeats' variances, each half its squared gap.
    f = float(np.square(differences).sum() / np.square(gaps).sum())
    return f, float(stats.f.sf(f, 10, 5))


def corrected_t_test(
    differences: np.ndarray, overlap: float, shared: float = 0
) -> tuple[float, float]:
    """Return t and p of Nadeau and Bengio's test on the paired differences of runs that share rows.

    Repeats cannot shrink ``overlap`` times their variance, nor the variance that is ``shared``.
    """
    error = np.sqrt(differences.var(ddof=1) * (1 / len(differences) + overlap) + shared)
    if error <= ROUNDING:
        return np.nan, 1.0 if np.abs(differences).max() <= ROUNDING else np.nan
    t = float(differences.mean() / error)
    return t, float(2 * stats.t.sf(abs(t), len(differences) - 1))


def holm(p: np.ndarray) -> np.ndarray:
    """Return Holm's adjusted p values. A NaN stays one, and still counts as a test."""
    p = np.asarray(p, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def compare(frame: pd.DataFrame, metric: str, baseline: str | None, split: str) -> pd.DataFrame:
    """Return a row per pair of another model's setting and a variant of the baseline."""
    scores: defaultdict[tuple[str, ...], Scores] = defaultdict(dict)
    scored = frame.dropna(subset=metric)
    columns = [metric, f"{metric}_half", "n_labeled", "n_unlabeled", "n_test"]
    places = scored[[*SETTING, "repeat", "fold"]].itertuples(index=False, name=None)
    for place, run in zip(places, scored.reindex(columns=columns).to_numpy(float), strict=True):
        scores[place[:-2]][place[-2:]] = run
    grids, about = grids_of(frame), describe(metric)
    # A baseline without one finished cell still gets rows, which say so.
    variants = {params: grid for (model, params), grid in grids.items() if model == baseline}
    rows = []
    for key, ours in scores.items():
        data, model, params, labeled, unlabeled = key
        if baseline is None or model == baseline:
            continue
        own = grids[model, params]
        # A variant meets those of the baseline that agree with it on common keys, or else all.
        alike = [one for one, grid in variants.items() if grid | own == own | grid]
        for partner in alike or variants or [""]:
            theirs = scores.get((data, baseline, partner, labeled, unlabeled), {})
            rows.append((*key, baseline, partner, metric, *_paired_test(ours, theirs, split)))
    table = pd.DataFrame(rows, columns=[*_COMPARISON, *_TEST])
    if rows:
        table["p_holm"] = p = table.groupby(["data", "labeled", "unlabeled"])["p"].transform(holm)
        gain = table["difference"] * (about.sign or 1)
        up, down = ("better", "worse") if about.sign else ("higher", "lower")
        # F grows with differences of either sign, so it can be large where they cancel.
        cases = [p.isna(), (p >= LEVEL) | (gain.abs() <= ROUNDING), gain > 0]
        table["verdict"] = np.select(cases, ["not tested", "not significant", up], down)
    return table


def grids_of(frame: pd.DataFrame) -> dict[tuple[str, str], dict[str, Any]]:
    """Name each variant's values by the last part of their keys, unless two end alike."""
    grids = {}
    for row in frame.drop_duplicates(["model", "params"]).to_dict("records"):
        keys = [key for key in row if key.startswith("param_") and pd.isna(row[key]) is not True]
        ends = [key.removeprefix("param_").rpartition(".")[2] for key in keys]
        grids[row["model"], row["params"]] = {
            end if ends.count(end) == 1 else key.removeprefix("param_"): _hashable(row[key])
            for end, key in zip(ends, keys, strict=True)
        }
    return grids


def _hashable(value: Any) -> Any:
    # pandas makes floats of whole numbers in a column with gaps.
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float) else str(value)


def _paired_test(ours: Scores, theirs: Scores, split: str) -> tuple[Any, ...]:
    """Return the columns of `_TEST`. Those that depend on the other tests are left empty."""
    runs = sorted(ours.keys() & theirs.keys())
    if not runs:
        return 0, *[np.nan] * 4, None, "the baseline has no score on the same rows", np.nan, np.nan
    own, other = (np.array([scores[run] for run in runs]) for scores in (ours, theirs))
    with np.errstate(invalid="ignore"):
        differences, on_half = (own - other)[:, :2].T
    n_labeled, n_unlabeled, n_test = np.maximum(own, other)[:, 2:].mean(0)
    n_train, folds = n_labeled + n_unlabeled, np.array([fold for _, fold in runs])
    f = t = p = p_t = np.nan
    mean, note = sum(differences.tolist()) / len(runs), ""
    if split == "forward":
        # The repeats of a period differ only in their labels.
        differences = pd.Series(differences).groupby(folds).mean().to_numpy()
    if not np.isfinite(differences).all():
        note = "a score is infinite"
    elif len(differences) < 2:
        note = "a test needs two runs"
    elif np.isfinite(on_half).all():
        shared = np.square(on_half - differences).mean()
        # The more of the training rows a run labels, the less the runs show of their variance.
        drawn = min(n_labeled / max(n_unlabeled, 1), _MOST_OVERLAP)
        t, p = t, p_t = corrected_t_test(differences, drawn, shared)
    elif split in ("given", "transductive"):
        note = "the runs share their test rows, and were stored without scores on half of them"
    else:
        overlap = {"5x2": 1, "80/20": 1 / 4, "k-fold": 1 / max(folds.max(), 1)}.get(split)
        t, p = t, p_t = corrected_t_test(differences, overlap or min(n_test / n_train, 1))
    if split == "5x2" and note != "a score is infinite":
        is_whole = len(runs) == 10 and len({repeat for repeat, _ in runs}) == 5
        f, p = combined_f_test(differences.reshape(5, 2)) if is_whole else (np.nan, np.nan)
        note = "" if is_whole else "the F test needs both scores in exactly 5 repeats of 2 folds"
    note = note or ("the difference does not vary between folds" if np.isnan(p) else "")
    return len(runs), mean, f, p, np.nan, None, note, t, p_t


class Ranking:
    """The models that met on the same data sets, with one amount of labels.

    ``losses`` has a row per data set and a column per model, and lower is better.
    ``left_out`` names the models and data sets that are not in it for lack of results.
    """

    def __init__(self, labeled: str, losses: pd.DataFrame, left_out: list[str]) -> None:
        self.labeled, self.losses, self.left_out = labeled, losses, left_out
        # The best on a set has rank 1, and ties share their mean rank.
        self._ranks = ranks = losses.apply(_settled, digits=12).rank(axis=1)
        self.mean_ranks = ranks.mean().sort_values(kind="stable")
        self.first = list(self.mean_ranks.index[self.mean_ranks == self.mean_ranks.min()])
        # Friedman's statistic and its p value need three models, and ranks that differ.
        self.friedman = (np.nan, np.nan) if ranks.shape[1] < 3 else (0.0, 1.0)
        if ranks.shape[1] >= 3 and (ranks.nunique(axis=1) > 1).any():
            self.friedman = stats.friedmanchisquare(*ranks.to_numpy().T)[:2]

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row per pair. ``model`` has the better mean rank, and the verdict is about it."""
        return self._tested(combinations(self.mean_ranks.index, 2), not self.friedman[1] >= LEVEL)

    def against(self, controls: Collection[str]) -> pd.DataFrame:
        """Return a row per other model and control. Holm's correction covers only these."""
        is_control = (models := self.losses.columns).isin(controls)
        return self._tested(product(models[~is_control], models[is_control]), True)

    def _tested(self, chosen: Iterable[tuple[str, str]], may_differ: bool) -> pd.DataFrame:
        rows, shared = [], (self.labeled, len(self.losses), *self.friedman)
        for model, other in chosen:
            tied = self._ranks[model] == self._ranks[other]
            gains = _settled((self.losses[other] - self.losses[model]).mask(tied, 0)).to_numpy()
            w, p, leads = signed_rank_test(gains)
            counts = (gains > 0).sum(), tied.sum(), (gains < 0).sum()
            rows.append((*shared, model, other, *counts, w, p, p, "better" if leads else "worse"))
        pairs = pd.DataFrame(rows, columns=_TESTS)
        pairs["p_holm"] = holm(pairs["p"].to_numpy())
        differ = (pairs["p_holm"] < LEVEL) & may_differ
        return pairs.assign(verdict=pairs["verdict"].where(differ, "not significant"))

    def groups(self) -> list[range]:
        """Return the longest runs of `mean_ranks` in which no two models differ significantly."""
        apart = self.pairs[self.pairs["verdict"] != "not significant"]
        place = self.mean_ranks.index.get_indexer
        firsts, seconds = place(apart["model"]), place(apart["other"])
        by_end: dict[int, range] = {}
        for start in range(len(self.mean_ranks)):
            end = int(seconds[firsts >= start].min(initial=len(self.mean_ranks)))
            by_end.setdefault(end, range(start, end))
        return [group for group in by_end.values() if len(group) > 1]

    def left_out_note(self) -> str:
        names, labeled = ", ".join(f"“{name}”" for name in self.left_out), amount(self.labeled)
        return names and f"The ranks with {labeled} labelled leave out {names}, for lack of runs."

    def friedman_note(self) -> str:
        if len(self.mean_ranks) < 3:
            return ""
        p = self.friedman[1]
        found = "finds differences" if p < LEVEL else "finds no difference"
        return f"The Friedman test {found} ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})."

    def too_few_sets_note(self) -> str:
        # On n sets, p is at least 2 / 2**n, and Holm multiplies it by the number of pairs.
        if len(self.losses) >= (needed := int(np.log2(2 * len(self.pairs) / LEVEL)) + 1):
            return ""
        return (
            f"On {len(self.losses)} data sets no two of {len(self.mean_ranks)} models can differ "
            f"significantly in rank: that takes at least {needed} sets."
        )


def rankings(means: pd.DataFrame, sign: int) -> list[Ranking]:
    """Rank the ``series`` of a summary, for each amount of labels at which two met on two sets.

    ``sign`` is that of the `Metric`. A mean of fewer runs than its rivals' counts as no result.
    """
    found = []
    for labeled, rows in means.groupby("labeled", sort=False) if sign else ():
        whole = rows["runs"] == rows.groupby("data")["runs"].transform("max")
        losses = rows.assign(loss=-sign * rows["mean"].where(whole))
        table = losses.pivot(index="data", columns="series", values="loss")
        table = table.loc[rows["data"].unique(), rows["series"].unique()]
        # Drop the data sets that some model lacks, or else models: whichever keeps more results.
        has = table.notna()
        parts = (table[sets].dropna(axis=1) for sets in [has.all(axis=1), *map(has.get, has)])
        if large := [part for part in parts if min(part.shape) > 1]:
            full = max(large, key=lambda part: part.size)
            left_out = [*table.columns.drop(full.columns), *table.index.drop(full.index)]
            found.append(Ranking(str(labeled), full, left_out))
    return found


def pair_table(tests: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Stack the tests of several rankings, or of none."""
    return pd.DataFrame([row for one in tests for row in one.to_numpy().tolist()], columns=_TESTS)


def signed_rank_test(gains: np.ndarray) -> tuple[float, float, bool]:
    """Return Wilcoxon's W, its two-sided p, and whether the gains outrank the losses."""
    moved = gains[gains != 0]
    signed = np.sign(moved) * stats.rankdata(np.abs(moved))
    up, down = signed[moved > 0].sum(), np.abs(signed[moved < 0]).sum()
    if len(moved) < 2:
        p = 1.0
    elif len(gains) > _MOST_ENUMERATED:
        p = stats.wilcoxon(gains).pvalue
    else:
        p = stats.permutation_test((signed,), np.sum, permutation_type="samples").pvalue
    return float(min(up, down)), float(p), bool(up > down)


def _settled(values: pd.Series, digits: int = 9) -> pd.Series:
    """Round to significant digits, so that what is equal on paper ties, in any unit."""
    return values.map(lambda value: float(f"{value:.{digits}g}"))

"""Means over a study's runs, paired tests against its baseline, and ranks across data sets."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from genens.studies.metrics import describe

SETTING = ["data", "model", "params", "labeled", "unlabeled"]
LEVEL = 0.05
RANK_TESTS_USED = f"Wilcoxon tests, Holm-corrected, at {LEVEL:.0%}"
_COMPARISON = [*SETTING, "baseline", "baseline_params", "metric"]
_TEST = ["pairs", "difference", "f", "p", "p_holm", "verdict", "note", "t", "p_t"]
# Scores that are equal on paper can differ by this much after subtraction.
ROUNDING = 1e-12
_MOST_OVERLAP = 2

# By repeat and fold: the score, that on half of the test rows, and the three counts of rows.
Scores = dict[tuple[int, int], np.ndarray]
_RANKS = ["labeled", "model", "mean_rank", "data_sets"]
_PAIR = ["model", "other", "wins", "ties", "losses", "w", "p"]
_TESTS = ["labeled", "data_sets", "friedman", "friedman_p", *_PAIR, "p_holm", "verdict"]
# On this many data sets or fewer, with ties, `stats.wilcoxon` ranks every pattern of signs anew.
# A permutation test on ranks that are computed once gives the same p, a second sooner a pair.
_MOST_ENUMERATED = 13


def paired_test_used(split: str) -> str:
    test = "combined 5x2cv F test" if split == "5x2" else "corrected resampled t test"
    return f"{test}, Holm-corrected, at {LEVEL:.0%}"


def amount(rows: str) -> str:
    """Write a share of rows as a percentage, and leave a count or "all" as it is."""
    return f"{float(rows) * 100:g}%" if re.fullmatch(r"\d*\.\d+", rows) else rows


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
    grids = grids_of(frame)
    # A baseline without one finished cell still gets rows, which say so.
    variants = {params: grid for (model, params), grid in grids.items() if model == baseline}
    rows = []
    for key, ours in scores.items():
        data, model, params, labeled, unlabeled = key
        if baseline is None or model == baseline:
            continue
        for partner in _partners(grids[model, params], variants or {"": {}}):
            theirs = scores.get((data, baseline, partner, labeled, unlabeled), {})
            rows.append((*key, baseline, partner, metric, *_paired_test(ours, theirs, split)))
    table = pd.DataFrame(rows, columns=[*_COMPARISON, *_TEST])
    if rows:
        table["p_holm"] = table.groupby(["data", "labeled", "unlabeled"])["p"].transform(holm)
        table["verdict"] = [_verdict(row, describe(metric).sign) for row in table.itertuples()]
    return table


def grids_of(frame: pd.DataFrame) -> dict[tuple[str, str], dict[str, Any]]:
    """Name each variant's values by the last part of their keys, unless two end alike."""
    grids = {}
    for row in frame.drop_duplicates(["model", "params"]).to_dict("records"):
        values = {
            name.removeprefix("param_"): _hashable(value)
            for name, value in row.items()
            if name.startswith("param_") and pd.isna(value) is not True
        }
        ends = [name.rpartition(".")[2] for name in values]
        grids[row["model"], row["params"]] = {
            end if ends.count(end) == 1 else name: value
            for end, (name, value) in zip(ends, values.items(), strict=True)
        }
    return grids


def _hashable(value: Any) -> Any:
    # pandas makes floats of whole numbers in a column with gaps.
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float) else str(value)


def _partners(grid: dict[str, Any], variants: dict[str, dict[str, Any]]) -> list[str]:
    """Return the baseline's variants that agree with ``grid`` on common keys, or else all."""
    alike = [
        params
        for params, other in variants.items()
        if all(grid.get(name, value) == value for name, value in other.items())
    ]
    return alike or list(variants)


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


def _verdict(row: Any, sign: int) -> str:
    if np.isnan(row.p_holm):
        return "not tested"
    # F grows with differences of either sign, so it can be large where they cancel.
    if row.p_holm >= LEVEL or abs(row.difference) <= ROUNDING:
        return "not significant"
    if sign == 0:
        return "higher" if row.difference > 0 else "lower"
    return "better" if row.difference * sign > 0 else "worse"


@dataclass(frozen=True, eq=False)
class Ranking:
    """The models that met on the same data sets, with one amount of labels.

    ``losses`` has a row per data set and a column per model, and lower is better.
    ``left_out`` names the models and data sets that are not in it for lack of results.
    """

    labeled: str
    losses: pd.DataFrame
    left_out: list[str]

    @cached_property
    def mean_ranks(self) -> pd.Series:
        """By model, best first. The best on a set has rank 1, and ties share their mean rank."""
        return self._ranks.mean().sort_values(kind="stable")

    @property
    def first(self) -> list[str]:
        return list(self.mean_ranks.index[self.mean_ranks == self.mean_ranks.min()])

    @cached_property
    def friedman(self) -> tuple[float, float]:
        """The statistic and its p value, which need three models."""
        if self._ranks.shape[1] < 3:
            return np.nan, np.nan
        if (self._ranks.nunique(axis=1) == 1).all():
            return 0.0, 1.0
        statistic, p = stats.friedmanchisquare(*self._ranks.to_numpy().T)
        return float(statistic), float(p)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row per pair. ``model`` has the better mean rank, and the verdict is about it."""
        return self.tested(combinations(self.mean_ranks.index, 2), not self.friedman[1] >= LEVEL)

    def against(self, controls: Collection[str]) -> pd.DataFrame:
        """Return a row per other model and control. Holm's correction covers only these."""
        is_control = (models := self.losses.columns).isin(controls)
        return self.tested(product(models[~is_control], models[is_control]), True)

    def tested(self, chosen: Iterable[tuple[str, str]], may_differ: bool) -> pd.DataFrame:
        rows, leads = [], []
        for model, other in chosen:
            tied = self._ranks[model] == self._ranks[other]
            gains = _settled((self.losses[other] - self.losses[model]).mask(tied, 0)).to_numpy()
            w, p, lead = signed_rank_test(gains)
            rows.append((model, other, (gains > 0).sum(), tied.sum(), (gains < 0).sum(), w, p))
            leads.append(lead)
        pairs = pd.DataFrame(rows, columns=_PAIR)
        pairs["p_holm"] = holm(pairs["p"].to_numpy())
        differ = (pairs["p_holm"] < LEVEL) & may_differ
        pairs["verdict"] = np.where(differ, np.where(leads, "better", "worse"), "not significant")
        return pairs

    @property
    def sets_needed(self) -> int:
        """The fewest data sets on which a model that always wins is significantly better."""
        # On n sets, p is at least 2 / 2**n, and Holm multiplies it by the number of pairs.
        return int(np.log2(2 * len(self.pairs) / LEVEL)) + 1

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
        if len(self.losses) >= self.sets_needed:
            return ""
        return (
            f"On {len(self.losses)} data sets no two of {len(self.mean_ranks)} models can differ "
            f"significantly in rank: that takes at least {self.sets_needed} sets."
        )

    def beaten_by(self, model: str) -> list[str]:
        pairs = self.pairs
        return list(pairs.loc[(pairs["model"] == model) & (pairs["verdict"] == "better"), "other"])

    @cached_property
    def _ranks(self) -> pd.DataFrame:
        return self.losses.apply(_settled, digits=12).rank(axis=1)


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
        full = _largest_full_part(table)
        if not full.empty:
            left_out = [*table.columns.drop(full.columns), *table.index.drop(full.index)]
            found.append(Ranking(str(labeled), full, left_out))
    return found


def rank_table(found: list[Ranking]) -> pd.DataFrame:
    rows = [
        (each.labeled, model, rank, len(each.losses))
        for each in found
        for model, rank in each.mean_ranks.items()
    ]
    return pd.DataFrame(rows, columns=_RANKS)


def pair_table(found: list[Ranking], controls: Collection[str] | None = None) -> pd.DataFrame:
    """Return the tests of all pairs, or else of each other model against ``controls``."""
    rows = [
        (each.labeled, len(each.losses), *each.friedman, *pair)
        for each in found
        for pair in (each.pairs if controls is None else each.against(controls)).itertuples(
            index=False
        )
    ]
    return pd.DataFrame(rows, columns=_TESTS)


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


def _largest_full_part(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the data sets that some model lacks, or else models: whichever keeps more results."""
    has = table.notna()
    choices = [has.all(axis=1), *(has[model] for model in has)]
    parts = (table[sets].dropna(axis=1) for sets in choices)
    large = (part for part in parts if min(part.shape) > 1)
    return max(large, key=lambda part: part.size, default=pd.DataFrame())

"""What a study found, in the sentences at the head of its report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from genens.studies.digest import SIZE, Digest, size_note
from genens.studies.statistics import RANK_TESTS_USED, ROUNDING, SETTING, amount

_MOST_NAMES = 3
_MOST_RIVALS = 6
_DIFFERS = ("better", "worse", "higher", "lower")


def findings(digests: list[Digest]) -> list[str]:
    """Describe the first metric that has a better direction, and name the others' leaders."""
    scored = [digest for digest in digests if len(digest.summary)]
    if not scored:
        return ["No run of this study has a score."]
    main, *others = sorted(scored, key=lambda digest: not digest.about.sign)
    found = [_overall(main)]
    for each in main.rankings:
        found += [each.left_out_note(), each.too_few_sets_note()]
    found += [*_changes(main), *_control_findings(main), *_tests(main), *_switches(main)]
    found += _against_published(main)
    for other in others:
        found += [_overall(other), *_against_published(other)]
    return list(dict.fromkeys(filter(None, [*found, size_note(main.headline)])))


def _overall(digest: Digest) -> str:
    if digest.rankings:
        return _rank_headline(digest)
    rows, about = digest.headline, digest.about
    best = rows[digest.leaders]
    if best.empty:
        low, high = (about.quantity(value) for value in (rows["mean"].min(), rows["mean"].max()))
        span = f"is {low}" if low == high else f"runs from {low} to {high}"
        return f"The {about.words} {span}."
    settings = len(best.drop_duplicates(["data", "labeled"]))
    wins = Counter(best["series"])
    most = max(wins.values())
    top = [name for name, count in wins.items() if count == most]
    superlative = f"{'highest' if about.sign > 0 else 'lowest'} {about.words}"
    if settings == 1:
        return f"The {superlative} is {about.quantity(best['mean'].iloc[0])}, by {_quoted(top)}."
    who = f"{_quoted(top)} has" if len(top) == 1 else f"{_quoted(top)} each have"
    shared = ", ties included" if len(best) > settings else ""
    return (
        f"{who} the {superlative} most often: in {most} of {settings} "
        f"combinations of data set and label count{shared}."
    )


def _tests(digest: Digest) -> Iterator[str]:
    pairs = digest.comparisons
    baseline, untested = digest.baseline, pairs["verdict"] == "not tested"
    # Ranks come with tests across data sets, which these must not be taken for.
    scope = " within data sets" if digest.rankings else ""
    if not untested.all():
        verdicts = Counter(pairs["verdict"])
        up, down = ("better", "worse") if digest.about.sign else ("higher", "lower")
        sizes = ", at all ensemble sizes" if len(digest.summary) > len(digest.headline) else ""
        yield (
            f"Against “{baseline}”{scope}, the {digest.about.words} is significantly {up} in "
            f"{verdicts[up]} and {down} in {verdicts[down]} of {(~untested).sum()} comparisons"
            f"{sizes} ({digest.test_used})."
        )
    for note, count in Counter(pairs.loc[untested, "note"]).items():
        yield f"No test against “{baseline}” in {count} of {len(pairs)} comparisons{scope}: {note}."


def _control_findings(digest: Digest) -> Iterator[str]:
    """Say which models differ from the baseline across the data sets."""
    tests = digest.control_tests
    if tests.empty:
        return
    differing = tests[tests["verdict"].isin(_DIFFERS)].groupby(["labeled", "verdict"], sort=False)
    parts = "; ".join(
        f"{_quoted([*own.unique()], 'models')} did {verdict} with {amount(str(labeled))} labelled"
        for (labeled, verdict), own in differing["model"]
    )
    outcome = parts or "no model differs significantly"
    yield f"Against “{digest.baseline}” across the data sets, {outcome} ({RANK_TESTS_USED})."


def _changes(digest: Digest) -> Iterator[str]:
    """Say how far each of a few models lies from the baseline, as an ablation asks."""
    rows, about, means = digest.headline, digest.about, digest.by_data_set()
    controls, n_sets = set(rows["series"][rows["model"] == digest.baseline]), rows["data"].nunique()
    has_one_scale = n_sets == 1 or not about.in_target_units
    if len(controls) != 1 or means.shape[1] > _MOST_RIVALS + 1 or not has_one_scale:
        return
    gaps = means.sub(means[control := controls.pop()], axis=0).groupby("labeled", sort=False).mean()
    tests = digest.control_tests
    if n_sets == 1:
        tests = rows.merge(digest.comparisons, on=SETTING).assign(model=lambda t: t["series"])
    found = set(tests[tests["verdict"].isin(_DIFFERS)].set_index(["model", "labeled"]).index)
    for series, own in gaps.drop(columns=control).dropna(axis=1, how="all").items():
        parts = (
            f"{'+' * (gap >= 0)}{about.gap(gap)} with {amount(str(labeled))} labelled"
            + " (significant)" * ((series, labeled) in found)
            for labeled, gap in own.dropna().items()
        )
        yield f"The mean {about.words} of “{series}” minus that of “{control}”: {', '.join(parts)}."


def _switches(digest: Digest) -> Iterator[str]:
    """Count how often the second value of a two-valued parameter beats the first."""
    # By grid key, then by its value, then by all other settings.
    means: dict[str, dict[Any, dict[Any, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in digest.headline.itertuples():
        for key in (key for key in row.grid if key != SIZE):
            rest = tuple(item for item in row.grid.items() if item[0] != key)
            setting = (row.data, row.model, row.labeled, row.unlabeled, rest)
            means[key][row.grid[key]][setting] = row.mean
    for key in (key for key in means if len(means[key]) == 2):
        (first, before), (second, after) = means[key].items()
        if changes := [after[one] - mean for one, mean in before.items() if one in after]:
            lower, higher = (sum(sign * one > ROUNDING for one in changes) for sign in (-1, 1))
            old, new = (digest.names.get(f"{key}={value}") or value for value in (first, second))
            named = old != first and new != second and key not in digest.names
            change = "Going" if named else f"Changing {digest.shown(key)}"
            yield (
                f"{change} from {old} to {new} lowers the {digest.about.words} in "
                f"{lower} and raises it in {higher} of {len(changes)} cases."
            )


def _against_published(digest: Digest) -> Iterator[str]:
    both = digest.headline.merge(digest.published, on=["data", "labeled", "series"])
    if len(both):
        gaps, about = both["mean"] - both["value"], digest.about
        gap = about.gap(gaps.abs().median())
        yield (
            f"The {about.words} is above the published figure in {(gaps > ROUNDING).sum()} and "
            f"below it in {(gaps < -ROUNDING).sum()} of {len(both)} cases. The median gap is {gap}."
        )


def _quoted(names: Sequence[str], kind: str = "tied models") -> str:
    *others, last = [f"“{name}”" for name in names] or [""]
    listed = f"{', '.join(others)} and {last}" if others else last
    return listed if len(names) <= _MOST_NAMES else f"{len(names)} {kind}"


def _rank_headline(digest: Digest) -> str:
    """Say who ranks first, and whether the tests bear that out."""
    found, words = digest.rankings, digest.about.words
    sets = " or ".join(map(str, sorted({len(each.losses) for each in found})))
    subject = f"the best mean rank by {words} across {sets} data sets"
    first = [name for name in found[0].first if all(name in each.first for each in found)]
    if not first:
        led: dict[str, list[str]] = {}
        for each in found:
            led.setdefault(_quoted(each.first), []).append(amount(each.labeled))
        leaders = (f"{who} with {' or '.join(counts)} labelled" for who, counts in led.items())
        return f"No one model has {subject}: it is {', and '.join(leaders)}."
    who = f"{_quoted(first)} {'has' if len(first) == 1 else 'share'}"
    if len(found) == 1:
        ranks = found[0].mean_ranks
        subject += f": {ranks.iloc[0]:.2f} among {len(ranks)} models"
    else:
        counts = ", ".join(amount(each.labeled) for each in found)
        tied = ", ties included" * any(len(each.first) > len(first) for each in found)
        subject += f", at each ranked label count ({counts}){tied}"
    pairs = digest.rank_tests
    beats = pairs.loc[pairs["model"] == first[0], "verdict"] == "better"
    if beats.sum() == sum(len(each.mean_ranks) - 1 for each in found):
        return f"{who} {subject}. It is significantly better than every other."
    lead = "significant over only some of the others" if beats.any() else "not significant"
    return f"{who} {subject}. The lead is {lead}."

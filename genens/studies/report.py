"""A study's report: its findings in plain sentences, its page, and the files beside it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from genens.report.page import render
from genens.storage.atomic import write_files
from genens.storage.spreadsheets import as_csv
from genens.studies import statistics, store
from genens.studies.digest import SIZE, Digest, renamed, size_note
from genens.studies.figures import charts_of
from genens.studies.results_file import Outline
from genens.studies.statistics import F_TEST_USED, RANK_TESTS_USED, ROUNDING, SETTING, amount
from genens.studies.tables import arrange, as_latex

_MOST_DATA_SETS = 3
_MOST_NAMES = 3


def write_study_report(
    frame: pd.DataFrame, outline: Outline, failures: pd.DataFrame, folder: Path
) -> None:
    """Write report.html, the CSV summaries, tables/ and figures/: all, or none."""
    digests = [Digest(frame, outline, metric) for metric in outline.metrics]
    files: dict[str, bytes] = {}
    sections = []
    for each in digests:
        tables, figures = arrange(each), []
        for stem, table in zip(store.stems(table.name for table in tables), tables, strict=True):
            files[f"tables/{stem}.tex"] = as_latex(table).encode()
        for stem, chart in charts_of(each).items():
            svg, pdf = chart.as_files()
            files |= {f"figures/{stem}.svg": svg.encode(), f"figures/{stem}.pdf": pdf}
            figures.append((svg, chart.caption))
        sections.append((each, tables, figures))
    stale = store.tables_and_figures(folder) - files.keys()
    files[store.MANIFEST] = "\n".join(files).encode()
    files |= _summaries(frame, outline)
    files[store.REPORT] = render(
        Path(__file__).with_name("page.html"),
        outline=outline,
        frame=frame,
        findings=findings(digests),
        sections=sections,
        failures=renamed(failures, outline.names),
    ).encode()
    write_files({folder / name: content for name, content in files.items()})
    for name in stale:
        (folder / name).unlink(missing_ok=True)


def _summaries(frame: pd.DataFrame, outline: Outline) -> dict[str, bytes]:
    """Return the CSV files, which keep the study's own names."""
    digests = [Digest(frame, outline.with_names({}), metric) for metric in outline.metrics]

    def stacked(table_of: Callable[[Digest], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat([table_of(each).assign(metric=each.metric) for each in digests])

    columns = [*SETTING, "n_labeled", "n_unlabeled", "metric", "mean", "std", "runs"]
    return {
        store.SUMMARY: as_csv(stacked(lambda each: each.summary)[columns]),
        store.COMPARISONS: as_csv(stacked(lambda each: each.comparisons)),
        store.RANKS: as_csv(stacked(lambda each: statistics.rank_table(each.rankings))),
        store.RANK_TESTS: as_csv(stacked(lambda each: statistics.pair_table(each.rankings))),
    }


def findings(digests: list[Digest]) -> list[str]:
    """Describe the first metric that has a better direction, and name the others' leaders."""
    scored = [digest for digest in digests if len(digest.summary)]
    if not scored:
        return ["No cell of this study has a score."]
    main, *others = sorted(scored, key=lambda digest: not digest.about.sign)
    found = [_overall(main)]
    for part in (_rank_findings, _by_data_set, _tests, _switches, _against_published):
        found += part(main)
    for other in others:
        found += [_overall(other), *_against_published(other)]
    return [*found, *filter(None, [size_note(main.headline)])]


def _superlative(digest: Digest) -> str:
    return f"{'highest' if digest.about.sign > 0 else 'lowest'} {digest.about.words}"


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
    if settings == 1:
        value = about.quantity(best["mean"].iloc[0])
        return f"The {_superlative(digest)} is {value}, by {_quoted(top)}."
    who = f"{_quoted(top)} has" if len(top) == 1 else f"{_quoted(top)} each have"
    shared = ", ties included" if len(best) > settings else ""
    return (
        f"{who} the {_superlative(digest)} most often: in {most} of {settings} "
        f"combinations of data set and label count{shared}."
    )


def _by_data_set(digest: Digest) -> Iterator[str]:
    best = digest.headline[digest.leaders]
    if best["data"].nunique() > _MOST_DATA_SETS or len(best.groupby(["data", "labeled"])) == 1:
        return
    for data, rows in best.groupby("data", sort=False):
        parts = []
        for labeled in rows.sort_values("n_labeled")["labeled"].iloc[[0, -1]].unique():
            top = rows[rows["labeled"] == labeled]
            value = digest.about.quantity(top["mean"].iloc[0])
            who = _quoted(list(top["series"]))
            parts.append(f"{value} with {amount(labeled)} labelled ({who})")
        yield f"On {data} the {_superlative(digest)} is {', and '.join(parts)}."


def _tests(digest: Digest) -> Iterator[str]:
    pairs = digest.comparisons
    if pairs.empty:
        return
    baseline, untested = pairs["baseline"].iloc[0], pairs["verdict"] == "not tested"
    if not untested.all():
        verdicts = Counter(pairs["verdict"])
        up, down = ("better", "worse") if digest.about.sign else ("higher", "lower")
        sizes = ", at all ensemble sizes" if len(digest.summary) > len(digest.headline) else ""
        yield (
            f"Against “{baseline}”, the {digest.about.words} is significantly {up} in "
            f"{verdicts[up]} and {down} in {verdicts[down]} of {(~untested).sum()} comparisons"
            f"{sizes} ({F_TEST_USED})."
        )
    for note, count in Counter(pairs.loc[untested, "note"]).items():
        yield f"No test against “{baseline}” in {count} of {len(pairs)} comparisons: {note}."


def _switches(digest: Digest) -> Iterator[str]:
    """Count how often the second value of a two-valued parameter beats the first."""
    # By grid key, then by its value, then by all other settings.
    means: dict[str, dict[Any, dict[Any, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in digest.headline.itertuples():
        for key in (key for key in row.grid if key != SIZE):
            rest = tuple(item for item in row.grid.items() if item[0] != key)
            setting = (row.data, row.model, row.labeled, row.unlabeled, rest)
            means[key][row.grid[key]][setting] = row.mean
    for key, by_value in means.items():
        if len(by_value) != 2:
            continue
        (first, before), (second, after) = by_value.items()
        changes = [after[setting] - mean for setting, mean in before.items() if setting in after]
        if changes:
            lower = sum(change < -ROUNDING for change in changes)
            higher = sum(change > ROUNDING for change in changes)
            old, new = (digest.names.get(f"{key}={value}") or value for value in (first, second))
            named = old != first and new != second and key not in digest.names
            change = "Going" if named else f"Changing {digest.shown(key)}"
            yield (
                f"{change} from {old} to {new} lowers the {digest.about.words} in "
                f"{lower} and raises it in {higher} of {len(changes)} cases."
            )


def _against_published(digest: Digest) -> Iterator[str]:
    if digest.published.empty:
        return
    both = pd.merge(digest.headline, digest.published, on=["data", "labeled", "series"])
    if len(both):
        gaps, about = both["mean"] - both["value"], digest.about
        unit = "points" if about.unit == "%" else about.unit
        gap = f"{about.number(gaps.abs().median())} {unit}".strip()
        yield (
            f"The {about.words} is above the published figure in {(gaps > ROUNDING).sum()} and "
            f"below it in {(gaps < -ROUNDING).sum()} of {len(both)} cases. The median gap is {gap}."
        )


def _quoted(names: Sequence[str], kind: str = "tied models") -> str:
    if len(names) > _MOST_NAMES:
        return f"{len(names)} {kind}"
    return " and ".join(f"“{name}”" for name in names)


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
        subject += f", at each ranked label count ({counts})"
    beaten = [len(each.beaten_by(first[0])) for each in found]
    if all(count == len(each.mean_ranks) - 1 for count, each in zip(beaten, found, strict=True)):
        return f"{who} {subject}. It is significantly better than every other."
    lead = "significant over only some of the others" if any(beaten) else "not significant"
    return f"{who} {subject}. The lead is {lead}."


def _rank_findings(digest: Digest) -> Iterator[str]:
    """Yield what the tests say at each label count."""
    for each in digest.rankings:
        leader, ranks = each.first[0], each.mean_ranks
        opening = (
            f"With {amount(each.labeled)} labelled, “{leader}” has a mean rank of "
            f"{ranks.iloc[0]:.2f} and “{ranks.index[1]}” of {ranks.iloc[1]:.2f}."
        )
        outcome = ""
        if (beaten := each.beaten_by(leader)) or len(each.losses) >= each.sets_needed:
            others = _quoted(beaten, "models") or "no other model"
            outcome = f"“{leader}” is significantly better than {others} ({RANK_TESTS_USED})."
        sentences = [opening, each.friedman_note(), outcome, each.left_out_note()]
        yield " ".join(filter(None, sentences))
    yield from dict.fromkeys(filter(None, (each.too_few_sets_note() for each in digest.rankings)))

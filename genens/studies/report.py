"""A study's report: its tables, also in LaTeX, its findings, its page and its files."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import pandas as pd

from genens.errors import InputError, check_choice
from genens.report.page import one_line, render
from genens.storage.atomic import write_files
from genens.storage.spreadsheets import as_csv
from genens.studies import statistics, store
from genens.studies.digest import DEGENERATE, SIZE, Digest, in_order, renamed, size_note
from genens.studies.figures import charts_of
from genens.studies.results_file import Outline
from genens.studies.statistics import (
    RANK_TESTS_USED,
    ROUNDING,
    SETTING,
    Ranking,
    amount,
)
from genens.studies.store import plain_name

_MARKS = {"better": "▲", "worse": "▽", "higher": "↑", "lower": "↓"}
_SIDES = {"data": "data", "labeled": "labeled", "model": "series"}
_CORNERS = {"data": "Data set", "labeled": "Labelled rows", "series": "Model"}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_MOST_NAMES = 3
_MOST_RIVALS = 6
# With more columns, a LaTeX table drops its spreads and slants its headings, to stay legible.
_MOST_WIDE_COLUMNS = 6


@dataclass
class TableCell:
    """One mean in a table, as text. ``mark`` shows a significant difference from the baseline."""

    mean: str = "–"
    spread: str = ""
    mark: str = ""
    best: bool = False
    degenerate: bool = False
    published: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ResultTable:
    """A table as text. Its ``footer`` has more rows, below a rule."""

    name: str
    caption: str
    corner: str
    columns: list[str]
    rows: dict[str, list[TableCell]]
    footer: dict[str, list[TableCell]]


def arrange(
    digest: Digest, rows: str | None = None, columns: str | None = None
) -> list[ResultTable]:
    """Return a table per data set, or per label count where the data sets are many.

    ``rows`` and ``columns`` choose two of `_SIDES`, and each value of the third gets a table.
    """
    part, down, across = _layout(digest, rows, columns)
    summary, published = digest.headline, digest.published
    cells = _cells(digest)
    keys = pd.DataFrame(list(cells), columns=["data", "labeled", "series"])
    keys["cell"] = list(cells.values())
    ranked = {each.labeled: each for each in digest.rankings} if down == "data" else {}
    tables = []
    for name, chosen in keys.groupby(part, sort=False):
        heads = [key for key in in_order(keys, across) if key in set(chosen[across])]
        at = chosen.set_index([down, across])["cell"].to_dict()
        body = {
            _heading(down, row): [at.get((row, key), TableCell()) for key in heads]
            for row in in_order(chosen, down)
        }
        where = {"data": f"on {name}", "labeled": f"with {amount(name)} labelled"}
        sources = published.loc[published[part] == name, "source"].unique()
        notes = _key(body, summary[summary[part] == name], digest, list(sources))
        notes += ["Label counts are per class."] * digest.per_class
        footer = {}
        if part == "labeled" and name in ranked:
            footer["Mean rank"] = [_rank_cell(digest, ranked[name], key) for key in heads]
            notes += filter(None, [_rank_key(digest), ranked[name].left_out_note()])
        caption = " ".join([f"{digest.about.heading} {where.get(part, f'of {name}')}.", *notes])
        corner = _CORNERS["labeled" if across == "labeled" else down]
        headings = [_heading(across, key) for key in heads]
        tables.append(ResultTable(digest.file_name(name), caption, corner, headings, body, footer))
    if digest.rankings and not any(table.footer for table in tables):
        tables.append(_rank_table(digest))
    return tables


def _layout(digest: Digest, rows: str | None, columns: str | None) -> tuple[str, str, str]:
    """Return the column that gets a table for each value, and those of the rows and columns."""
    for name, side in (("rows", rows), ("columns", columns)):
        if side is not None:
            check_choice(name, side, _SIDES)
    if rows is not None and rows == columns:
        raise InputError(f"rows and columns are both {rows!r}. Choose two different ones.")
    usual = ["data", "model"] if digest.lists_data_sets else ["model", "labeled"]
    rows = rows or next(side for side in usual if side != columns)
    columns = columns or next(side for side in reversed(usual) if side != rows)
    (part,) = _SIDES.keys() - {rows, columns}
    return _SIDES[part], _SIDES[rows], _SIDES[columns]


def _heading(side: str, key: str) -> str:
    return amount(key) if side == "labeled" else key


def _rank_cell(digest: Digest, ranking: Ranking, series: str) -> TableCell:
    if series not in ranking.mean_ranks:
        return TableCell()
    tests = digest.control_tests
    own = tests[(tests["labeled"] == ranking.labeled) & (tests["model"] == series)]
    mark = _mark(set(own["verdict"]))
    return TableCell(f"{ranking.mean_ranks[series]:.2f}", mark=mark, best=series in ranking.first)


def _mark(verdicts: set[str]) -> str:
    """Against several variants of the baseline, a mark must hold for all of them."""
    return _MARKS.get(next(iter(verdicts)), "") if len(verdicts) == 1 else ""


def _rank_key(digest: Digest) -> str:
    key = f"At a rank, ▲ is better and ▽ worse than {digest.baseline} ({RANK_TESTS_USED})."
    return key if digest.control_tests["verdict"].isin(_MARKS).any() else ""


def _rank_table(digest: Digest) -> ResultTable:
    found, models = digest.rankings, in_order(digest.headline, "series")
    notes = [_rank_key(digest), size_note(digest.headline), *map(Ranking.left_out_note, found)]
    caption = f"Mean rank by {digest.about.words} across data sets. The best is lowest, and bold."
    return ResultTable(
        name=f"{digest.metric}-ranks",
        caption=" ".join([caption, *dict.fromkeys(filter(None, notes))]),
        corner=_CORNERS["labeled"],
        columns=[amount(each.labeled) for each in found],
        rows={series: [_rank_cell(digest, each, series) for each in found] for series in models},
        footer={"Data sets": [TableCell(str(len(each.losses))) for each in found]},
    )


def _cells(digest: Digest) -> dict[tuple[str, ...], TableCell]:
    summary, about = digest.headline, digest.about
    verdicts = digest.comparisons.groupby(SETTING)["verdict"].agg(set).to_dict()
    most_runs = summary.groupby("data")["runs"].max()
    cells: defaultdict[tuple[str, ...], TableCell] = defaultdict(TableCell)
    for row in summary.itertuples():
        found = verdicts.get(tuple(getattr(row, name) for name in SETTING), set())
        spread = f"± {about.number(row.std, row.mean)}" if pd.notna(row.std) else ""
        cells[row.data, row.labeled, row.series] = TableCell(
            mean=about.number(row.mean),
            spread=f"{spread} (n={row.runs})".strip() if row.runs < most_runs[row.data] else spread,
            mark=_mark(found),
            degenerate=row.degenerate > 0,
            best=bool(digest.leaders[row.Index]),
        )
    for row in digest.published.itertuples():
        cells[row.data, row.labeled, row.series].published.append(about.number(row.value))
    return dict(cells)


def _key(
    rows: dict[str, list[TableCell]], summary: pd.DataFrame, digest: Digest, sources: list[str]
) -> list[str]:
    """Return the notes under a table, which explain only the marks that it has."""
    cells = [cell for row in rows.values() for cell in row]
    notes = []
    if len(summary):
        runs = " or ".join(map(str, summary.groupby("data", sort=False)["runs"].max().unique()))
        spread = "One run each." if runs == "1" else f"Mean ± standard deviation over {runs} runs."
        notes += [spread, size_note(summary)]
    if any(cell.best for cell in cells):
        notes.append("The best is bold.")
    used = {cell.mark for cell in cells}
    if marks := [f"{mark} {word}" for word, mark in _MARKS.items() if mark in used]:
        notes.append(f"{' or '.join(marks)} than {digest.baseline} ({digest.test_used}).")
    if any(cell.degenerate for cell in cells):
        notes.append(DEGENERATE)
    if sources:
        notes.append(f"In square brackets: as published by {'; '.join(sources).rstrip('.')}.")
    if any(cell.mean == TableCell.mean for cell in cells):
        notes.append("A dash marks no result.")
    return list(filter(None, notes))


def _greek_name(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return name.lower() if letter.islower() else name.title()


_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    # At the start of a row, LaTeX would take these for options of the line break before it.
    "[": "{[}", "]": "{]}", "*": "{*}",
    # Fonts join these with their neighbours, and babel makes a command of the double quote.
    "`": r"\textasciigrave{}", "'": r"\textquotesingle{}", '"': r"\texttt{\symbol{34}}",
    # pdfLaTeX knows Latin letters only.
    **{letter: rf"$\{_greek_name(letter)}$" for letter in _GREEK},
    "≤": r"$\leq$", "≥": r"$\geq$", "≠": r"$\neq$", "≈": r"$\approx$", "∞": r"$\infty$",
    "−": "$-$", "–": "--", "±": r"$\pm$", "†": r"$\dagger$",
    "▲": r"$\bullet$", "▽": r"$\circ$", "↑": r"$\uparrow$", "↓": r"$\downarrow$",
}  # fmt: skip


def as_latex(table: ResultTable) -> str:
    """Return a ``table`` environment, which needs the booktabs and graphicx packages."""
    heads, caption = list(map(_escaped, table.columns)), table.caption
    if is_wide := len(heads) > _MOST_WIDE_COLUMNS:
        heads = [rf"\rotatebox{{90}}{{{head}}}" for head in heads]
        caption = caption.replace("Mean ± standard deviation", "Mean")
    row = partial(_latex_row, with_spread=not is_wide)
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_escaped(caption)}}}\label{{tab:{plain_name(table.name)}}}\smallskip",
        # A table that is too wide shrinks, and any other keeps its size.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"\toprule",
        " & ".join([_escaped(table.corner), *heads]) + r" \\",
        r"\midrule",
        *starmap(row, table.rows.items()),
        *([r"\midrule", *starmap(row, table.footer.items())] if table.footer else []),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex_row(name: str, cells: list[TableCell], with_spread: bool) -> str:
    texts = [_escaped(name)]
    for cell in cells:
        mean = rf"\textbf{{{cell.mean}}}" if cell.best else _escaped(cell.mean)
        spread = cell.spread if with_spread else re.sub(r"± \S+ ?", "", cell.spread)
        rest = [spread, cell.mark + "†" * cell.degenerate, *map("[{}]".format, cell.published)]
        texts.append(" ".join([mean, *map(_escaped, filter(None, rest))]))
    return " & ".join(texts) + r" \\"


def _escaped(text: str) -> str:
    # Empty groups keep hyphens from merging into a dash.
    pieces = re.split("(?<=-)(?=-)", one_line(text))
    return "{}".join(piece.translate(str.maketrans(_LATEX)) for piece in pieces)


def write_study_report(
    frame: pd.DataFrame, outline: Outline, failures: pd.DataFrame, folder: Path
) -> None:
    """Write report.html, the CSV summaries, tables/ and figures/: all, or none."""
    digests = [Digest(frame, outline, metric) for metric in outline.metrics]
    files: dict[str, bytes] = {}
    sections = []
    for each in digests:
        tables, figures = arrange(each), []
        written = [*tables]
        if each.headline["data"].nunique() > 1 and not each.lists_data_sets:
            written += arrange(each, "data", "model")
        for stem, table in zip(store.stems(table.name for table in written), written, strict=True):
            files[f"tables/{stem}.tex"] = as_latex(table).encode()
        for stem, chart in charts_of(each).items():
            svg, pdf = chart.as_files()
            files |= {f"figures/{stem}.svg": svg.encode(), f"figures/{stem}.pdf": pdf}
            figures.append((svg, chart.caption))
        if figures:
            means = Digest(frame, outline.with_names({}), each.metric).by_data_set()
            files[f"tables/{each.metric}.csv"] = as_csv(means.reset_index(allow_duplicates=True))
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

    columns = [*SETTING, "n_labeled", "n_unlabeled", "metric", "mean", "std", "runs", "degenerate"]
    return {
        store.SUMMARY: as_csv(stacked(lambda each: each.summary)[columns]),
        store.COMPARISONS: as_csv(stacked(lambda each: each.comparisons)),
        store.RANKS: as_csv(stacked(lambda each: statistics.rank_table(each.rankings))),
        store.RANK_TESTS: as_csv(stacked(lambda each: statistics.pair_table(each.rankings))),
        store.CONTROL_TESTS: as_csv(stacked(lambda each: each.control_tests)),
    }


def findings(digests: list[Digest]) -> list[str]:
    """Describe the first metric that has a better direction, and name the others' leaders."""
    scored = [digest for digest in digests if len(digest.summary)]
    if not scored:
        return ["No cell of this study has a score."]
    main, *others = sorted(scored, key=lambda digest: not digest.about.sign)
    found = [_overall(main)]
    for part in (_changes, _rank_findings, _tests, _switches, _against_published):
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
            f"{sizes} ({digest.test_used})."
        )
    for note, count in Counter(pairs.loc[untested, "note"]).items():
        yield f"No test against “{baseline}” in {count} of {len(pairs)} comparisons: {note}."


def _changes(digest: Digest) -> Iterator[str]:
    """Say how far each of a few models lies from the baseline, as an ablation asks."""
    rows, about, means = digest.headline, digest.about, digest.by_data_set()
    controls, n_sets = set(rows["series"][rows["model"] == digest.baseline]), rows["data"].nunique()
    if len(controls) != 1 or means.shape[1] > _MOST_RIVALS + 1:
        return
    if about.in_target_units and n_sets > 1:
        return
    gaps = means.sub(means[control := controls.pop()], axis=0).groupby("labeled", sort=False).mean()
    tests = digest.control_tests
    if n_sets == 1:
        tests = rows.merge(digest.comparisons, on=SETTING).assign(model=lambda t: t["series"])
    found = set(tests[tests["verdict"].isin(_MARKS)].set_index(["model", "labeled"]).index)
    unit = {"%": " points", "": ""}.get(about.unit, f" {about.unit}")
    for series, own in gaps.drop(columns=control).dropna(axis=1, how="all").items():
        parts = (
            f"{'+' * (gap >= 0)}{about.number(gap)}{unit} with {amount(str(labeled))} labelled"
            + " (significant)" * ((series, labeled) in found)
            for labeled, gap in own.dropna().items()
        )
        yield f"The mean {about.words} of “{series}”, less that of “{control}”: {', '.join(parts)}."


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

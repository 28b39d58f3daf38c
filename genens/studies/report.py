"""A study's report: its tables, also in LaTeX, its page and its files."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from pathlib import Path

import pandas as pd

from genens.errors import InputError, check_choice
from genens.report.page import one_line, render
from genens.storage.atomic import write_files
from genens.storage.spreadsheets import as_csv
from genens.studies import store
from genens.studies.digest import DEGENERATE, Digest, in_order, renamed, size_note
from genens.studies.figures import charts_of
from genens.studies.findings import findings
from genens.studies.results_file import Outline
from genens.studies.statistics import RANK_TESTS_USED, SETTING, Ranking, amount, sentences

_MARKS = {"better": "▲", "worse": "▽", "higher": "↑", "lower": "↓"}
_SIDES = {"data": "data", "labeled": "labeled", "model": "series"}
_CORNERS = {"data": "Data set", "labeled": "Labelled rows", "series": "Model"}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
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
    keys = pd.DataFrame(_cells(digest), columns=["data", "labeled", "series", "cell"])
    ranked = {each.labeled: each for each in digest.rankings} if down == "data" else {}
    tables = []
    for name, chosen in keys.groupby(part, sort=False):
        heads = [key for key in in_order(keys, across) if key in set(chosen[across])]
        at = chosen.set_index([down, across])["cell"].to_dict()
        body = {}
        for row in in_order(chosen, down):
            heading = amount(row) if down == "labeled" else row
            body[heading] = [at.get((row, key), TableCell()) for key in heads]
        where = {"data": f"on {name}", "labeled": f"with {amount(name)} labelled"}
        sources = published.loc[published[part] == name, "source"].unique()
        notes = _key(body, summary[summary[part] == name], digest, list(sources))
        footer = {}
        if part == "labeled" and name in ranked:
            footer["Mean rank"] = [_rank_cell(digest, ranked[name], key) for key in heads]
            notes += [_rank_key(digest), ranked[name].left_out_note()]
        caption = sentences(f"{digest.about.heading} {where.get(part, f'of {name}')}.", *notes)
        corner = _CORNERS["labeled" if across == "labeled" else down]
        headings = list(map(amount, heads)) if across == "labeled" else heads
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
        caption=sentences(caption, *notes),
        corner=_CORNERS["labeled"],
        columns=[amount(each.labeled) for each in found],
        rows={series: [_rank_cell(digest, each, series) for each in found] for series in models},
        footer={"Data sets": [TableCell(str(len(each.losses))) for each in found]},
    )


def _cells(digest: Digest) -> list[tuple[object, ...]]:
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
    return [(*place, cell) for place, cell in cells.items()]


def _key(
    rows: dict[str, list[TableCell]], summary: pd.DataFrame, digest: Digest, sources: list[str]
) -> list[str]:
    """Return the notes under a table, which explain only the marks that it has."""
    cells = [cell for row in rows.values() for cell in row]
    runs = " or ".join(map(str, summary.groupby("data", sort=False)["runs"].max().unique()))
    used = {cell.mark for cell in cells}
    marks = " or ".join(f"{mark} {word}" for word, mark in _MARKS.items() if mark in used)
    notes = {
        "One run each.": runs == "1",
        f"Mean ± standard deviation over {runs} runs.": runs not in ("", "1"),
        size_note(summary): True,
        "The best is bold.": any(cell.best for cell in cells),
        f"{marks} than {digest.baseline} ({digest.test_used}).": marks,
        DEGENERATE: any(cell.degenerate for cell in cells),
        f"In square brackets: as published by {'; '.join(sources).rstrip('.')}.": sources,
        "A dash marks no result.": any(cell.mean == TableCell.mean for cell in cells),
        "Label counts are per class.": digest.per_class,
    }
    return [note for note, applies in notes.items() if applies]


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
        rf"\caption{{{_escaped(caption)}}}\label{{tab:{store.plain_name(table.name)}}}\smallskip",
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
    # The CSV files keep the study's own names.
    plain = [Digest(frame, outline.but(names={}), metric) for metric in outline.metrics]
    files, sections = dict[str, bytes](), []
    for each, unnamed in zip(digests, plain, strict=True):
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
            means = unnamed.by_data_set().reset_index(allow_duplicates=True)
            files[f"tables/{each.metric}.csv"] = as_csv(means)
        sections.append((each, tables, figures))
    stale = store.tables_and_figures(folder) - files.keys()
    files[store.MANIFEST] = "\n".join(files).encode()
    for name in store.SUMMARIES:
        table = pd.concat([getattr(one, name).assign(metric=one.metric) for one in plain])
        files[f"{name}.csv"] = as_csv(table.drop(columns="grid", errors="ignore"))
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

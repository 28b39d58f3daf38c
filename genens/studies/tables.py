"""A study's means as a paper's tables, and those in LaTeX."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

import pandas as pd

from genens.errors import InputError, check_choice
from genens.report.page import one_line
from genens.studies.digest import Digest, in_order, size_note
from genens.studies.statistics import F_TEST_USED, SETTING, Ranking, amount
from genens.studies.store import plain_name

_MARKS = {"better": "▲", "worse": "▽", "higher": "↑", "lower": "↓"}
_SIDES = {"data": "data", "labeled": "labeled", "model": "series"}
_CORNERS = {"data": "Data set", "labeled": "Labelled rows", "series": "Model"}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


@dataclass
class TableCell:
    """One mean in a table, as text. ``mark`` shows a significant difference from the baseline."""

    mean: str = "–"
    spread: str = ""
    mark: str = ""
    best: bool = False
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
        notes = _key(body, summary[summary[part] == name], digest.comparisons, list(sources))
        notes += ["Label counts are per class."] * digest.per_class
        footer = {}
        if part == "labeled" and name in ranked:
            footer["Mean rank"] = [_rank_cell(ranked[name], key) for key in heads]
            notes += filter(None, [ranked[name].left_out_note()])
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


def _rank_cell(ranking: Ranking, series: str) -> TableCell:
    if series not in ranking.mean_ranks:
        return TableCell()
    return TableCell(f"{ranking.mean_ranks[series]:.2f}", best=series in ranking.first)


def _rank_table(digest: Digest) -> ResultTable:
    found, models = digest.rankings, in_order(digest.headline, "series")
    notes = [size_note(digest.headline), *map(Ranking.left_out_note, found)]
    caption = f"Mean rank by {digest.about.words} across data sets. The best is lowest, and bold."
    return ResultTable(
        name=f"{digest.metric}-ranks",
        caption=" ".join([caption, *dict.fromkeys(filter(None, notes))]),
        corner=_CORNERS["labeled"],
        columns=[amount(each.labeled) for each in found],
        rows={series: [_rank_cell(each, series) for each in found] for series in models},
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
            # Against several variants of the baseline, a mark must hold for all of them.
            mark=_MARKS.get(next(iter(found)), "") if len(found) == 1 else "",
            best=bool(digest.leaders[row.Index]),
        )
    for row in digest.published.itertuples():
        cells[row.data, row.labeled, row.series].published.append(about.number(row.value))
    return dict(cells)


def _key(
    rows: dict[str, list[TableCell]], summary: pd.DataFrame, tests: pd.DataFrame, sources: list[str]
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
        notes.append(f"{' or '.join(marks)} than {tests['baseline'].iloc[0]} ({F_TEST_USED}).")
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
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, LaTeX would take these for options of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    # Fonts join these with their neighbours, and babel makes a command of the double quote.
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\symbol{34}}",
    # pdfLaTeX knows Latin letters only.
    **{letter: rf"$\{_greek_name(letter)}$" for letter in _GREEK},
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≠": r"$\neq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "−": "$-$",
    "–": "--",
    "±": r"$\pm$",
    "▲": r"$\bullet$",
    "▽": r"$\circ$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}


def as_latex(table: ResultTable) -> str:
    """Return a ``table`` environment, which needs the booktabs and graphicx packages."""
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_escaped(table.caption)}}}\label{{tab:{plain_name(table.name)}}}\smallskip",
        # A table that is too wide shrinks, and any other keeps its size.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"\toprule",
        " & ".join(map(_escaped, [table.corner, *table.columns])) + r" \\",
        r"\midrule",
        *_latex_rows(table.rows),
        *([r"\midrule", *_latex_rows(table.footer)] if table.footer else []),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex_rows(rows: dict[str, list[TableCell]]) -> list[str]:
    return [
        " & ".join([_escaped(name), *map(_latex_cell, cells)]) + r" \\"
        for name, cells in rows.items()
    ]


def _latex_cell(cell: TableCell) -> str:
    mean = rf"\textbf{{{cell.mean}}}" if cell.best else _escaped(cell.mean)
    rest = [cell.spread, cell.mark, *(f"[{figure}]" for figure in cell.published)]
    return " ".join([mean, *map(_escaped, filter(None, rest))])


def _escaped(text: str) -> str:
    # Empty groups keep hyphens from merging into a dash.
    pieces = re.split("(?<=-)(?=-)", one_line(text))
    return "{}".join(piece.translate(str.maketrans(_LATEX)) for piece in pieces)

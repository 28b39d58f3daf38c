"""The files in the folder that a study writes."""

import re
from collections.abc import Iterable
from pathlib import Path

CELLS = "cells.sqlite"
RESULTS_CSV, RESULTS_JSON = "results.csv", "results.json"
SUMMARY, COMPARISONS, REPORT = "summary.csv", "comparisons.csv", "report.html"
RANKS, RANK_TESTS = "ranks.csv", "rank_tests.csv"
# Lists the tables and figures written, so that the next run removes those and never a user's.
MANIFEST = ".report-files"
_TABLE_OR_FIGURE = re.compile(r"tables/[\w.-]+\.tex|figures/[\w.-]+\.(pdf|svg)")
_LONGEST_STEM = 60


def plain_name(name: str) -> str:
    """Return a name that LaTeX and any file system take."""
    return re.sub(r"[^a-z0-9_.]+", "-", name.lower())[:_LONGEST_STEM].strip("-.")


def stems(names: Iterable[str]) -> list[str]:
    """Return a `plain_name` for each, numbered where two would be the same."""
    taken: list[str] = []
    for plain in map(plain_name, names):
        stem, number = plain, 1
        while stem in taken:
            number += 1
            stem = f"{plain}-{number}"
        taken.append(stem)
    return taken


def tables_and_figures(folder: Path) -> set[str]:
    """Return those that the last report wrote."""
    try:
        names = (folder / MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return set()
    return set(filter(_TABLE_OR_FIGURE.fullmatch, names))


def outputs(folder: Path) -> list[Path]:
    """Return the files that a run and its report may replace."""
    summaries = (SUMMARY, COMPARISONS, RANKS, RANK_TESTS)
    names = (CELLS, RESULTS_CSV, RESULTS_JSON, *summaries, REPORT, MANIFEST)
    found = (path for inner in ("tables", "figures") for path in folder.glob(f"{inner}/*"))
    drawn = (p for p in found if _TABLE_OR_FIGURE.fullmatch(p.relative_to(folder).as_posix()))
    # A table or a figure can be one of the inputs only through a symbolic link.
    return [*(folder / name for name in names), *filter(Path.is_symlink, drawn)]

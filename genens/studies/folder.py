"""The files in the folder that a study writes."""

import re
from pathlib import Path

CELLS = "cells.sqlite"
RESULTS_CSV, RESULTS_JSON = "results.csv", "results.json"
SUMMARY, COMPARISONS, REPORT = "summary.csv", "comparisons.csv", "report.html"
# Lists the tables and figures written, so that the next run removes those and never a user's.
MANIFEST = ".report-files"
_TABLE_OR_FIGURE = re.compile(r"tables/[\w.-]+\.tex|figures/[\w.-]+\.(pdf|svg)")


def tables_and_figures(folder: Path) -> set[str]:
    """Return those that the last report wrote."""
    try:
        names = (folder / MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return set()
    return set(filter(_TABLE_OR_FIGURE.fullmatch, names))


def outputs(folder: Path) -> list[Path]:
    """Return the files that a run and its report may replace."""
    names = (CELLS, RESULTS_CSV, RESULTS_JSON, SUMMARY, COMPARISONS, REPORT, MANIFEST)
    found = (path for inner in ("tables", "figures") for path in folder.glob(f"{inner}/*"))
    drawn = (p for p in found if _TABLE_OR_FIGURE.fullmatch(p.relative_to(folder).as_posix()))
    # Only a link can lead from a table or a figure to an input.
    return [*(folder / name for name in names), *filter(Path.is_symlink, drawn)]

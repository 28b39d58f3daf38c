"""Write a study's page, tables, figures and summaries."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from genens.datasets.formats import as_path
from genens.report.page import render
from genens.report.study_figures import drawings
from genens.report.study_findings import findings
from genens.storage.atomic import write_files
from genens.storage.spreadsheets import spreadsheet_csv
from genens.studies.results import Results, digest
from genens.studies.statistics import SETTING
from genens.studies.tables import arrange, as_latex

# Lists the tables and figures written, so that the next run removes those and never a user's.
_MANIFEST = ".report-files"
_OWN_FILE = re.compile(r"tables/[\w.-]+\.tex|figures/[\w.-]+\.(pdf|svg)")
_LONGEST_STEM = 60


def write_study_report(results: Results, out: str | os.PathLike[str]) -> None:
    """Write report.html, summary.csv, comparisons.csv, tables/ and figures/: all, or none."""
    outline, folder = results.outline, as_path(out)
    digests = [digest(results, metric) for metric in outline.metrics]
    files: dict[str, bytes] = {}
    sections = []
    for each in digests:
        tables, figures = arrange(each), list(drawings(each, outline.baseline))
        for table in tables:
            files[f"{_free_stem('tables', table.name, files)}.tex"] = as_latex(table).encode()
        for figure in figures:
            stem = _free_stem("figures", figure.name, files)
            files |= {f"{stem}.svg": figure.svg.encode(), f"{stem}.pdf": figure.pdf}
        sections.append({"about": each.about, "tables": tables, "figures": figures})
    stale = _written_before(folder) - files.keys()
    files[_MANIFEST] = "\n".join(files).encode()
    summary = pd.concat([each.summary.assign(metric=each.metric) for each in digests])
    columns = [*SETTING, "n_labeled", "n_unlabeled", "metric", "mean", "std", "runs"]
    files["summary.csv"] = spreadsheet_csv(summary[columns])
    files["comparisons.csv"] = spreadsheet_csv(pd.concat([each.comparisons for each in digests]))
    files["report.html"] = render(
        "study.html",
        outline=outline,
        frame=results.frame,
        findings=findings(digests),
        sections=sections,
        failures=_grouped(outline.failures),
    ).encode()
    write_files({folder / name: content for name, content in files.items()})
    for name in stale:
        (folder / name).unlink(missing_ok=True)


def _free_stem(folder: str, name: str, files: dict[str, bytes]) -> str:
    """Return a name that LaTeX and any file system take, and that no other file has."""
    plain = re.sub(r"[^a-z0-9_.]+", "-", name.lower())[:_LONGEST_STEM].strip("-.")
    taken = {file.rpartition(".")[0] for file in files}
    stem, number = f"{folder}/{plain}", 1
    while stem in taken:
        number += 1
        stem = f"{folder}/{plain}-{number}"
    return stem


def _written_before(folder: Path) -> set[str]:
    try:
        names = (folder / _MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return set()
    return set(filter(_OWN_FILE.fullmatch, names))


def _grouped(failures: list[dict[str, Any]]) -> pd.DataFrame:
    cells = pd.DataFrame(failures, columns=["data", "model", "message"])
    counts = cells.groupby(list(cells), sort=False, as_index=False).size()
    return counts.set_axis(["Data set", "Model", "Message", "Cells"], axis=1)

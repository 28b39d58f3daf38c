import numpy as np
import pandas as pd
import pytest
from defusedxml import ElementTree

from genens.errors import InputError
from genens.studies.digest import Digest
from genens.studies.findings import findings
from tests.studies.made_up import AWKWARD, benchmark, cells, ensembles, failure, results_of


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_report_has_every_file(tmp_path):
    results = ensembles()
    results.report(tmp_path)
    files = contents(tmp_path)
    for stem in ("figures/error-ring", "figures/error-ring-n_estimators"):
        assert files[f"{stem}.pdf"].startswith(b"%PDF")
        assert "RSM" in ElementTree.fromstring(files[f"{stem}.svg"]).itertext()
    assert files["tables/error-ring.tex"].decode() == results.latex()
    expected = results.frame["error"].to_numpy().reshape(-1, 10)
    summary = pd.read_csv(tmp_path / "summary.csv")
    np.testing.assert_allclose(summary["mean"], expected.mean(1))
    np.testing.assert_allclose(summary["std"], expected.std(1, ddof=1))
    assert len(pd.read_csv(tmp_path / "comparisons.csv")) == 2 * 2 * 3 * 2
    assert b"quick run" not in files["report.html"]


def test_findings_state_what_was_planted():
    results = ensembles()
    found = findings([Digest(results.frame, results._outline, "error")])
    assert found[0].startswith(
        "“RSM, unlabeled_weight=1” has the lowest error most often: in 2 of 2"
    )
    assert "from 0 to 1 lowers the error in 6 and raises it in 0 of 6" in " ".join(found)
    results = benchmark(baseline="plain")
    found = " ".join(findings([Digest(results.frame, results._outline, "average_precision")]))
    assert "below it in 3 of 3 cases. The median gap is 9.0 points" in found
    assert "a test needs two runs" in found


@pytest.mark.usefixtures("blank_figures")
def test_only_its_own_stale_files_are_removed(tmp_path):
    benchmark().report(tmp_path)
    (tmp_path / "figures/mine.pdf").write_text("mine")
    results_of([]).report(tmp_path)
    assert [name for name in contents(tmp_path) if "/" in name] == ["figures/mine.pdf"]


@pytest.mark.usefixtures("blank_figures")
def test_a_failed_write_changes_nothing(tmp_path):
    results_of(cells("a", [0.1])).report(tmp_path)
    (tmp_path / "summary.csv").unlink()
    (tmp_path / "summary.csv").mkdir()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="it is a folder"):
        results_of(cells("b", [0.2], data="other")).report(tmp_path)
    assert contents(tmp_path) == before


def test_names_that_look_alike_get_their_own_files(tmp_path):
    rows = [
        row
        for data in ("a/b", "A b")
        for labeled in ("10", "20")
        for row in cells(AWKWARD[0], [0.1, np.inf], data, labeled, kl=np.nan)
    ]
    results_of(rows, metrics=("error", "kl")).report(tmp_path)
    assert set(contents(tmp_path / "tables")) == {
        "error-a-b.tex",
        "error-a-b-2.tex",
        "error-10.tex",
        "error-20.tex",
        "error.csv",
    }


def test_a_quick_run_and_failures_are_flagged_even_without_scores(tmp_path):
    failed = failure("ring", "a", "no <memory>")
    results_of([], quick=True, baseline="a", failures=[failed] * 2).report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for words in ("quick run", "2 of 2 runs failed", "no &lt;memory&gt;", "No run"):
        assert words in page

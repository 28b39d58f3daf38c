import json

import numpy as np
import pandas as pd
import pytest

import genens
from genens.cli import main

pytestmark = pytest.mark.usefixtures("without_figures")
LABELS = ["red", "big, heavy", "[new]"]
RECIPE = """
type = "AgreementEnsemble"
schedule = { type = "Rounds", folds = 3 }
agents = [{ type = "MLP", max_iter = 40 }, { type = "sklearn.linear_model.LogisticRegression" }]
"""
# Each label follows a column of its own, and all eight combinations occur.
TRUTH = np.arange(120)[:, None] >> np.arange(3) & 1
X = TRUTH * np.random.default_rng(0).uniform(4, 5, TRUTH.shape).round(3)
Y = np.where(np.arange(120)[:, None] < 48, TRUTH, np.nan)
Y[:8, 0] = np.nan


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quick.toml").write_text(RECIPE)
    table = pd.DataFrame(np.hstack([X, Y]), columns=["a", "b", "c", *LABELS])
    table.to_csv("data.csv", index=False)
    lines = [
        "@relation 'things: -C 3'",
        *(f"@attribute '{name}' {{0,1}}" for name in LABELS),
        *(f"@attribute x{at} numeric" for at in range(40)),
        "@data",
    ]
    for row in np.hstack([Y, X]):
        cells = (f"{at} {row[at]:g}".replace("nan", "?") for at in np.flatnonzero(row))
        lines.append("{" + ",".join(cells) + "}")
    (tmp_path / "data.arff").write_text("\n".join(lines))
    return tmp_path


def fit(folder, data, *targets, recipe="quick.toml"):
    options = [word for target in targets for word in ("--target", target)]
    assert main(["fit", data, *options, "--recipe", recipe, "--out", ".", "--device", "cpu"]) == 0
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize(("data", "targets"), [("data.csv", LABELS), ("data.arff", [])])
def test_fit_and_predict_on_several_labels(folder, capsys, data, targets):
    summary = fit(folder, data, *targets)
    assert (summary["target"], summary["labeled"], summary["unlabeled"]) == (LABELS, 48, 72)
    assert [label["labels"] for label in summary["classes"]] == [20, 24, 24]
    assert min(label["average_precision"] for label in summary["classes"]) > 0.95
    assert summary["estimate"]["baseline"] == pytest.approx(0.5)
    printed = capsys.readouterr().out
    assert "Estimated macro average precision" in printed
    assert ("40 as numbers, kept sparse" in printed) == (data == "data.arff")

    written = pd.read_csv("predictions.csv", keep_default_na=False)
    assert list(written)[-4:] == [*(f"p_{name}" for name in LABELS), "disagreement"]
    assert written["prediction"].tolist() == [";".join(np.compress(row, LABELS)) for row in TRUTH]
    proba = genens.load_model("model.genens").predict_proba(
        genens.datasets.read(data, targets or None).X
    )
    np.testing.assert_allclose(written.filter(like="p_"), proba, atol=1e-6)

    assert main(["predict", "model.genens", data, "--out", "again.csv", "--device", "cpu"]) == 0
    assert (folder / "again.csv").read_bytes() == (folder / "predictions.csv").read_bytes()


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (["red, [new]"], ["red", "[new]"]),
        (["big, heavy"], "big, heavy"),
        (["3,5", "big, heavy"], ["red", "[new]", "big, heavy"]),
    ],
)
def test_commas_part_targets_unless_a_column_has_that_name(folder, targets, expected):
    summary = fit(folder, "data.csv", *targets, recipe="naive-bayes")
    assert (summary["target"], summary["estimate"]) == (expected, None)


def test_sparse_columns_are_matched_by_name(folder, capsys):
    assert fit(folder, "data.arff", "red,[new]")["target"] == ["red", "[new]"]
    text = (folder / "data.arff").read_text()
    swapped = text.replace("x0 numeric", "x2 real").replace("x2 numeric", "x0 real")
    (folder / "swapped.arff").write_text(swapped)
    assert main(["predict", "model.genens", "swapped.arff", "--out", "swapped.csv"]) == 0
    assert (pd.read_csv("swapped.csv")["p_red"] > 0.5).tolist() == (TRUTH[:, 2] == 1).tolist()

    (folder / "other.arff").write_text(text.replace("x7 ", "word "))
    for data, cause in [("other.arff", "'x7'"), ("data.csv", "fitted on a sparse file")]:
        assert main(["predict", "model.genens", data]) == 2
        assert cause in capsys.readouterr().err


def test_a_selection_has_a_summary(folder, capsys):
    (folder / "cv.toml").write_text('extends = "cv-5"\ncandidates = "quick.toml"')
    summary = fit(folder, "data.csv", *LABELS, recipe="cv.toml")
    assert summary["estimate"]["value"] > 0.95
    assert "LogisticRegression" in capsys.readouterr().out

from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genens import NaiveBayes
from genens.cli.summary_text import describe
from genens.cli.terminal import showing_progress
from genens.progress import track
from genens.storage.spreadsheets import as_csv
from genens.workflow.predictions import predict_rows

SUMMARY = {
    "target": "kind",
    "multilabel": False,
    "n_columns": 2,
    "model": "AgreementEnsemble",
    "rows": 2000,
    "labeled": 100,
    "unlabeled": 1900,
    "selected": 0,
    "class_prior": None,
    "level": 0.9,
    "estimate": {
        "metric": "accuracy",
        "value": 0.8,
        "low": 0.73,
        "high": 0.86,
        "baseline": 0.6,
        "n_rows": 100,
    },
    "unlabeled_effect": {
        "verdict": "hurt",
        "supervised": 0.85,
        "difference": -0.05,
        "low": -0.09,
        "high": -0.01,
    },
    "classes": [{"name": "[/red]\x1b[2J", "labels": 60, "recall": 0.9}],
    "agents": [
        {"name": "mlp", "trust": 1.0, "before": None, "after": None},
        {"name": "tied-gaussian-supervised", "trust": 0.0, "before": 0.5, "after": 0.6},
        {"name": "tied-gaussian-semi", "trust": 0.0, "before": 0.7, "after": None},
    ],
    "columns": [
        {"name": "id", "kind": "identifier", "note": "left out"},
        {"name": "a", "kind": "numeric", "note": "used as numbers"},
    ],
    "model_notes": [],
    "reader_notes": ["Skipped a title."],
    "files": ["summary.json"],
}


def words(summary):
    return " ".join(" ".join(describe(summary, Path("out"))).split())


@pytest.mark.parametrize(
    "phrase",
    [
        "2,000 rows: 100 had a label and 1,900 had none",
        "accuracy: 80%, probably between 73% and 86%",
        "commonest class would score 60%",
        "No, they hurt. Without them the estimate is 85%",
        "-5 percentage points, probably between -9 and -1",
        "[/red] [2J 60 90%",
        "mlp 100% - tied-gaussian-supervised 0% 60% tied-gaussian-semi 0% 70%",
        "Columns used: 1 as numbers. - id: left out Notes: - Skipped a title.",
        "out/summary.json",
    ],
)
def test_the_summary_in_words(phrase):
    assert phrase in words(SUMMARY)


def test_a_model_no_better_than_guessing_gets_a_warning():
    weak = {**SUMMARY, "estimate": {**SUMMARY["estimate"], "baseline": 0.75}}
    assert "not clearly better" in words(weak)
    assert "not clearly better" not in words(SUMMARY)


def test_of_many_classes_the_weakest_are_shown():
    classes = [{"name": f"c{at}", "labels": 4, "recall": 1 - at / 100} for at in range(25)]
    text = words({**SUMMARY, "classes": classes})
    assert "found c24 4 76%" in text
    assert "c5 4 95% and 5 more" in text


def test_formulas_become_text_and_numbers_stay():
    table = pd.DataFrame({"=h": ["=1+1", "-1", "+2.5e3", "-1+1", " @a", "+", None], "n": -1})
    lines = ["'=h,n", "'=1+1,-1", "-1,-1", "+2.5e3,-1", "'-1+1,-1", "' @a,-1", "+,-1", ",-1"]
    assert as_csv(table).decode().splitlines() == lines


def test_figures_are_spelt_as_python_rounds_them():
    values = np.random.default_rng(0).random((300, 500)) ** 8
    values[0, :6] = [0, 1, 0.9999996, 2.5, 1e-6, np.nan]
    text = pd.DataFrame({"note": ['two\nlines, "quoted"', "a\rb", "é"] * 100})
    written = as_csv(text, pd.DataFrame(values))
    assert b'"",0.0,1.0,1.0,2.5,0.000001,,' in written
    back = pd.read_csv(BytesIO(written))
    assert back.pop("note").tolist() == text["note"].tolist()
    np.testing.assert_allclose(back, [[round(v, 6) for v in row] for row in values.tolist()])


def test_an_identifier_that_clashes_and_one_pass_over_the_rows(monkeypatch):
    X = pd.DataFrame({"p_a": [f"row-{at}" for at in range(60)], "x": [0.1, 9.2, 0.3, 9.4] * 15})
    model = NaiveBayes().fit(X, ["a", "b"] * 30)
    monkeypatch.setattr(model, "predict", None)
    predictions = predict_rows(model, X.iloc[[5]])
    assert predictions.as_csv().decode().splitlines() == [
        "input_p_a,row,prediction,confidence,label,source,p_a,p_b",
        "row-5,1,b,1.0,b,predicted,0.0,1.0",
    ]


def test_a_thousand_labels_on_sparse_columns_stay_readable():
    labels = [
        {"name": f"tag{at}", "labels": at // 3, "recall": 0.25, "average_precision": 0.5}
        for at in range(983)
    ]
    summary = SUMMARY | {
        "multilabel": True,
        "target": [label["name"] for label in labels],
        "estimate": SUMMARY["estimate"] | {"metric": "macro average precision"},
        "classes": labels,
        "columns": [],
        "n_columns": 52000,
    }
    assert len(describe(summary, Path("out"))) < 70
    for phrase in [
        "Predicted 983 yes-or-no labels",
        "A constant guess would score 60%",
        "label rows ranking found tag981 327 50% 25%",
        "and 963 more in summary.json No labelled row has 3 of the labels",
        "52,000 as numbers, kept sparse",
    ]:
        assert phrase in words(summary)
    assert "accuracy" not in words(summary)


def test_progress_off_a_terminal_is_a_line_a_stage(capsys):
    with showing_progress():
        for stage in ("One", "One", "Two"):
            list(track(stage, range(50)))
    assert capsys.readouterr() == ("", "One...\nTwo...\n")

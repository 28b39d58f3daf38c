import html
import re

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from genens import AgreementEnsemble, NaiveBayes, Rounds
from genens.data.tasks import ManyLabels, OneClass
from genens.datasets import Dataset
from genens.evaluation.estimate import OutOfFold
from genens.evaluation.evaluation import Evaluation
from genens.report.fit_report import fit_report
from genens.report.fit_summary import summarise
from genens.report.fit_wording import confidence
from genens.report.page import svg

ESTIMATE = {"metric": "accuracy", "value": 0.7, "low": 0.62, "high": 0.77, "baseline": 0.5}


def summary(names, **changes):
    return {
        "target": "kind",
        "multilabel": False,
        "model": "AgreementEnsemble",
        "level": 0.9,
        "rows": 1000,
        "labeled": 100,
        "unlabeled": 900,
        "selected": 0,
        "class_prior": None,
        "estimate": {**ESTIMATE, "n_rows": 100},
        "unlabeled_effect": None,
        "classes": [{"name": name, "labels": 50, "recall": 0.7} for name in names],
        "agents": [{"name": "mlp", "kind": "discriminative", "before": 0.7, "trust": 1.0}],
        "n_columns": 7,
        "columns": [],
        "model_notes": [],
        "reader_notes": [],
        **changes,
    }


def always_the_first_class(sure, names="ab"):
    """Right on 70 of the 100 scored rows, and on none of the 50 others."""
    truth = np.eye(2)[(np.arange(150) >= 70).astype(int)]
    proba = np.tile([sure, 1 - sure], (150, 1))
    return evaluation(
        OneClass(np.array(list(names)), ("kind",)), proba, truth, np.arange(150) < 100
    )


def evaluation(task, proba, truth, scored=None):
    rows = np.arange(len(truth))
    out_of_fold = OutOfFold(
        rows, proba[None], proba, truth, rows >= 0 if scored is None else scored
    )
    return Evaluation(task, 0, out_of_fold=out_of_fold)


def labels_task(n_labels):
    return ManyLabels(np.arange(2), tuple(map(str, range(n_labels))))


UNTESTED = Evaluation(OneClass(np.array(["a", "b"]), ("kind",)), 0)


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def test_confusion_and_calibration_match_scikit_learn():
    rng = np.random.default_rng(0)
    proba, actual = rng.dirichlet(np.ones(4), 500), rng.integers(4, size=500)
    outcomes = evaluation(
        OneClass(np.array(list("abcd")), ("y",)), proba, np.eye(4)[actual]
    ).outcomes()
    counts = confusion_matrix(actual, proba.argmax(1))
    np.testing.assert_array_equal(outcomes.confusion(), counts)
    mistakes = outcomes.mistakes()
    assert mistakes["rows"].tolist() == sorted(counts[~np.eye(4, dtype=bool)], reverse=True)
    true_class, predicted, rows, _ = mistakes.iloc[0]
    assert counts["abcd".index(true_class), "abcd".index(predicted)] == rows
    expected = calibration_curve(actual == proba.argmax(1), proba.max(1), n_bins=10)
    np.testing.assert_allclose(outcomes.calibration()[["happened", "stated"]].T, expected)


def test_unknown_cells_are_not_counted():
    truth = np.array([[1, 0, np.nan], [1, 1, 0]])
    proba = np.array([[0.9, 0.6, 1.0], [0.2, 0.3, 0.0]])
    assert evaluation(labels_task(3), proba, truth).outcomes().confusion().to_numpy().tolist() == [
        [1, 1],
        [2, 1],
    ]


@pytest.mark.parametrize(
    ("sure", "judgement"),
    [(0.95, "too sure of itself"), (0.72, "looks about right"), (0.55, "than it need be")],
)
def test_confidence_is_judged_on_the_scored_rows(sure, judgement):
    text = confidence(summary("ab"), always_the_first_class(sure).outcomes())[0]
    assert f"{judgement}: it was {sure:.0%} sure on average, and right 70% of the time" in text


def test_a_weak_model_and_its_weak_classes_are_named():
    weak = summary("ab", estimate={**ESTIMATE, "baseline": 0.65, "n_rows": 100})
    weak["classes"][1].update(labels=3, recall=0.3)
    text = words(fit_report(weak, UNTESTED))
    assert "These predictions are not clearly better than a guess." in text
    assert "misses more than half of the rows of the class ‘b’." in text
    assert "fewer than 5 labelled rows for the class ‘b’:" in text


def test_without_an_estimate_nothing_is_promised():
    classes = [{"name": name, "labels": 12, "recall": None} for name in "ab"]
    untested = summary("", classes=classes, estimate=None, agents=[], model_notes=["Too few."])
    page = fit_report(untested, UNTESTED)
    assert "<svg" not in page
    for expected in ("These predictions are untested.", "Too few.", "a 12 b 12", "7 as numbers"):
        assert expected in words(page)


def test_notes_go_by_their_codes():
    rng = np.random.default_rng(0)
    words_of = [" ".join(rng.choice(["red", "green", "blue", "grey"], 9)) for _ in range(41)]
    X = pd.DataFrame({"size": rng.normal(size=41), "message": words_of})
    y = pd.Series(np.arange(41) % 2, name="kind")
    model = AgreementEnsemble([NaiveBayes()], schedule=Rounds(folds=0), random_state=0).fit(X, y)
    found = summarise(model, Dataset(X, y), [])
    assert found["note_codes"] == ["no_folds", "supervised"]
    text = words(fit_report(found, model.evaluation_))
    assert "Columns used: 1 as numbers." in text
    assert text.index("message text left out") < text.index("size numeric used as numbers")


def test_a_thousand_labels_make_a_small_page():
    rng = np.random.default_rng(0)
    proba = rng.beta(0.1, 3, (300, 983))
    truth = (rng.random(proba.shape) < proba).astype(float)
    labels = [
        {"name": f"tag{at}", "labels": int(count), "recall": 0.1, "average_precision": 0.2}
        for at, count in enumerate(truth.sum(0))
    ]
    names = [label["name"] for label in labels]
    out_of_fold = evaluation(labels_task(983), proba, truth)
    page = fit_report(summary("", multilabel=True, target=names, classes=labels), out_of_fold)
    assert set(re.findall(r"tag\d+", page)) >= set(names)
    assert len(page) < 400_000


def test_names_stay_text_and_the_page_is_repeatable():
    names = ["$x^$ 日本語", '<script id="a">']
    page, again = (fit_report(summary(names), always_the_first_class(0.8, names)) for _ in range(2))
    assert page == again
    assert "Expect about 70 in 100" in words(page)
    assert "it was 80% sure on average" in words(page)
    assert "<script" not in page
    assert set(names) <= {html.unescape(text) for text in re.findall(r">([^<]*)</text>", page)}
    tags = "".join(re.findall(r"<[^>]+>", page))
    ids = re.findall(r' id="([^"]+)"', tags)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([^")]+)', tags)) < set(ids)


def test_drawing_neither_obeys_nor_changes_the_users_settings():
    with matplotlib.rc_context({"axes.facecolor": "#123456", "font.size": 30}):
        drawing = svg(lambda ax: ax.semilogy([1, 1000]), 4, 3)
        assert matplotlib.rcParams["font.size"] == 30
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert "#123456" not in drawing
    assert ">100</text>" in drawing

import re

import numpy as np
import pandas as pd
import pytest

import genens
from genens.analysis import analysis
from genens.cli import main
from genens.files import parsed

pytestmark = pytest.mark.usefixtures("without_figures")
TRUTH = np.arange(60) % 2
X = pd.DataFrame(np.random.default_rng(0).normal(TRUTH[:, None], 1, (60, 2)), columns=["a", "b"])
Y = pd.Series(np.where(np.arange(60) < 30, TRUTH, -1), name="kind")


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = genens.AgreementEnsemble(
        [genens.NaiveBayes(), genens.GaussianDiscriminant()], random_state=0
    )
    genens.save_model(model.fit(X, Y), "model.genens")


@pytest.fixture
def given(monkeypatch):
    """The arguments that reach the real analyze."""
    calls, analyze = [], genens.analyze
    monkeypatch.setattr(
        analysis, "analyze", lambda *call, **named: calls.append(call) or analyze(*call, **named)
    )
    return calls


def diversity(table, *options, out="out.html"):
    table.to_csv("data.csv", index=False)
    return main(["diversity", "model.genens", "data.csv", "--out", out, *options])


def test_the_table_is_parsed_once_and_gives_the_labels(given, tmp_path, monkeypatch):
    calls, open_table = [], parsed.open_table
    monkeypatch.setattr(parsed, "open_table", lambda *call: calls.append(1) or open_table(*call))
    assert diversity(X.assign(kind=Y), "--unlabeled-marker", "-1", "--level", "0.8") == 0
    [(_, features, labels)] = given
    assert (len(calls), list(features)) == (1, ["a", "b"])
    assert labels.fillna(-1).tolist() == Y.tolist()
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<svg" in page
    assert "(80% interval" in page


@pytest.mark.parametrize("table", [X, X.assign(kind=None)], ids=["absent", "empty"])
def test_a_table_without_labels_is_analysed_without_them(table, given, capsys):
    assert diversity(table) == 0
    assert given[0][2] is None
    assert "measures that need labels are left out" in capsys.readouterr().err


def test_the_input_is_not_overwritten(capsys):
    assert diversity(X, out="data.csv") == 2
    assert "would overwrite an input" in capsys.readouterr().err


def test_rows_are_numbered_as_suggest_numbers_them(tmp_path):
    assert diversity(X) == 0
    proba = genens.load_model("model.genens").agent_proba(X)
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    first = re.search(r'<th scope="row">(\d+)</th>', page)[1]
    assert int(first) == 1 + genens.diversity.jensen_shannon(proba).argmax()

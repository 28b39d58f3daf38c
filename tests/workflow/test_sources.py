"""Votes, rules, classes and labellers' files, as the commands take them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genens import LabelingLoop, Rule, fit_table, predict_table
from genens.cli import main
from genens.errors import InputError
from genens.files.parsed import ParsedFile
from genens.files.table import FileOptions
from genens.workflow.labels import add_labels
from genens.workflow.sources import read_class_list, read_rules
from tests.tables import VOTED_CLASSES, voted

pytestmark = pytest.mark.filterwarnings("ignore::genens.TableWarning")

SKILLS = {"vote_<b>": 0.9, "vote_2": 0.7, "vote_3": 0.6}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_text(text, "utf-8")
    return name


def test_votes_and_rules_label_a_table_without_a_target(tmp_path, capsys, short_distilling):
    X, truth = voted(300, SKILLS)
    X.to_csv("table.csv", index=False)
    write("rules.csv", "column,above,label,why\nx0,2.5,ASH,a remark\n")
    command = "fit table.csv --votes vote_* --rules rules.csv --classes ash,birch,cedar --out run"
    assert main(command.split()) == 0
    assert "untested" in capsys.readouterr().out
    assert (pd.read_csv("run/predictions.csv").label == truth).mean() > 0.88
    sources = pd.read_csv("run/sources.csv")
    assert sources.source.tolist() == [*SKILLS, "x0 above 2.5: ASH"]
    np.testing.assert_allclose(sources.coverage.iloc[-1], (X.x0 > 2.5).mean(), atol=1e-6)
    assert json.loads((tmp_path / "run/summary.json").read_text())["labeled"] == 0
    page = (tmp_path / "run/report.html").read_text()
    assert "vote_&lt;b&gt;" in page
    assert "vote_<b>" not in page

    bare = predict_table("run/model.genens", X.drop(columns=list(SKILLS)))
    assert (bare.prediction == truth).mean() > 0.75
    assert main(["suggest", "run/model.genens", "table.csv", "--out", "next.csv"]) == 0
    asked = pd.read_csv("next.csv")
    asked.assign(label=truth[asked.row - 1].to_numpy()).to_csv("next.csv", index=False)
    assert main([*command.split(), "--labels", "next.csv", "--preset", "fast", "--distill"]) == 0
    assert (pd.read_csv("run/predictions.csv").source == "given").sum() == 20


def test_minus_one_abstains_as_in_a_label_matrix():
    X, _ = voted(200, SKILLS)
    numbers = X[list(SKILLS)].apply(lambda own: pd.Index(VOTED_CLASSES).get_indexer(own))
    result = fit_table(numbers.assign(vote_4=None), votes="vote_*")
    assert result.model.classes_.tolist() == [0, 1, 2]
    assert "minus_one_abstains" in result.summary["note_codes"]
    result = fit_table(numbers, votes="vote_*", classes=[-1, 0, 1, 2])
    assert "minus_one_abstains" not in result.summary["note_codes"]
    (numbers.where(numbers >= 0) - 1).to_csv("table.csv", index=False, na_rep="NA")
    assert fit_table("table.csv", votes="vote_*").model.classes_.tolist() == [-1, 0, 1]


def test_a_misspelt_target_is_refused():
    X, truth = voted(50, SKILLS)
    with pytest.raises(InputError, match="Did you mean 'species'"):
        fit_table(X.assign(species=truth), "speceis", votes="vote_*")
    with pytest.raises(InputError, match="Did you mean 'labels'"):
        fit_table(X.assign(labels=truth), votes="vote_*")
    with pytest.raises(InputError, match="'vote_2' is the target"):
        fit_table(X, "vote_2", votes=list(SKILLS))


@pytest.mark.parametrize("classes", [["10%", "20%", "30%"], ["1", "2", "None"]])
def test_votes_are_read_as_they_are_written(classes):
    X, _ = voted(100, SKILLS)
    X = X.replace(dict(zip(VOTED_CLASSES, classes, strict=True)))
    X.assign(vote_4=None).to_csv("table.csv", index=False)
    X.assign(vote_4=X.vote_2).to_csv("later.csv", index=False)
    model = fit_table("table.csv", votes="vote_*").model
    assert model.classes_.tolist() == classes
    expected = model.predict_proba(X.assign(vote_4=X.vote_2)).max(1)
    np.testing.assert_allclose(predict_table(model, "later.csv").confidence, expected, atol=1e-5)


def test_a_file_of_rules_is_read_as_people_save_it():
    write(
        "r.csv", "\ufeffColumn;Contains;Above;Label\ntext;refund;;billing\namount;;1.200,5;fraud\n"
    )
    assert read_rules("r.csv") == [
        Rule("text", contains="refund", label="billing"),
        Rule("amount", above=1200.5, label="fraud"),
    ]
    write("r.csv", "column,equals,above,label\na,NA,0,b\na,NA,,c\n")
    assert read_rules("r.csv") == [Rule("a", above=0, label="b"), Rule("a", equals="NA", label="c")]
    for text, message in {
        "column,label,above,below\na,b,ten,20\n": "line 2.*above.*'ten'",
        "column,label,contains,contains\na,b,c,d\n": "several columns 'contains'",
        "column,label,contain\na,b,c\n": "Did you mean 'contains'",
        "column,contains\na,b\n": "needs the columns",
        "column,label,contains\na,b,c\na,,d\n": "line 3.*must be a class",
    }.items():
        with pytest.raises(InputError, match=message):
            read_rules(write("r.csv", text))


def test_classes_come_from_lines_or_from_a_table():
    expected = {"billing": "invoices, payments: all", "bug": None}
    assert read_class_list(write("c.txt", "billing: invoices, payments: all\n\nbug:\n")) == expected
    table = 'topic,description\nbilling,"invoices, payments: all"\nbug,\n'
    assert read_class_list(write("c.csv", table)) == expected
    assert list(read_class_list(write("c.csv", "a,b,c\n"))) == ["a", "b", "c"]


def joined(**files):
    frame = pd.DataFrame({"id": ["007", "008", "009", "010", "x", "x"], "kind": [None] * 6})
    data, y = ParsedFile.parse(frame, FileOptions()), frame.kind.copy()
    y[0] = "a"
    paths = [Path(write(f"{k}.csv", v)) for k, v in files.items()]
    y, selected, votes = add_labels(y, paths, data, "auto", None, "id")
    assert not selected.any()
    return y.fillna("").tolist(), votes, {note.code: note for note in data.notes}


def test_labels_are_joined_by_id_and_odd_ids_are_reported():
    y, votes, notes = joined(anna="id,answer\n9,A\n008,b\n77,a\n8,b\n", ben="ID,kind,x\n008,b,1\n")
    assert (y, votes) == (["a", "b", "a", "", "", ""], {})
    assert "(1; first at line 4)" in notes["unknown_ids"]
    assert "(1; first at line 5)" in notes["repeated_ids"]


def test_labellers_who_disagree_are_votes():
    files = {"anna": "id,kind\n8,a\n9,b\n", "ben": "id,kind\n8,b\n", "cy": "id,kind\n10,c\n"}
    y, votes, notes = joined(**files)
    assert y == ["a", "", "", "c", "", ""]
    assert notes["new_class"].startswith("cy.csv")
    assert "new_class" not in joined(anna="id,kind\n7,a private remark\n")[2]
    assert {name: own[1:3].tolist() for name, own in votes.items()} == {
        "anna": ["a", "b"],
        "ben": ["b", None],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,kind\nx,a\n", "repeated in The frame"),
        ("id,kind\n8,a\n008,b\n", "another label than in line 2"),
        ("id,kind\n1,a\n", "No id of anna.csv"),
        ("key,kind\n8,a\n", "one column called 'id'"),
    ],
)
def test_ids_that_cannot_be_joined_are_named(text, message):
    with pytest.raises(InputError, match=message):
        joined(anna=text)


def test_a_fit_weighs_the_labellers_files():
    X, truth = voted(300, {"anna": 0.9, "ben": 0.55, "cy": 0.7})
    X = X.assign(key=[f"K{row}" for row in X.index])
    for name in ("anna", "ben", "cy"):
        X[["key", name]].dropna().sample(frac=1, random_state=0).to_csv(f"{name}.csv", index=False)
    files = ["anna.csv", "ben.csv", "cy.csv"]
    result = fit_table(X[["key", "x0", "x1", "x2"]], "tree", id="key", labels=files)
    assert result.model.sources_.accuracy.sort_values().index.tolist() == ["ben", "cy", "anna"]
    assert (result.predictions.label == truth).mean() > 0.88
    assert result.summary["estimate"] is None


def test_positives_are_followed_by_random_labels(capsys):
    X, truth = voted(120, {})
    X.assign(tree=truth.where((truth == "ash") & (X.index < 60))).to_csv("t.csv", index=False)
    assert (
        main(
            [
                "fit",
                "t.csv",
                "--target",
                "tree",
                "--classes",
                "ash,other",
                "--preset",
                "fast",
                "--out",
                "run",
            ]
        )
        == 0
    )
    printed = capsys.readouterr().out
    assert "as given" not in printed
    assert "genens suggest" not in printed


def test_the_loop_starts_on_votes_alone():
    X, _ = voted(100, SKILLS)
    rows = LabelingLoop(X[list(SKILLS)], vote_columns=list(SKILLS)).next_rows(5)
    assert len(set(rows)) == 5


def test_a_refusal_that_only_ties_is_no_class():
    X = voted(100, SKILLS)[0].drop(columns="vote_3")
    X.loc[X.vote_2.dropna().index[:5], "vote_<b>"] = "I cannot tell"
    assert fit_table(X, votes="vote_*").model.classes_.tolist() == VOTED_CLASSES

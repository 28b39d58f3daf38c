"""What the commands do when a check puts their answers in doubt."""

import json

import numpy as np
import pandas as pd
import pytest

import genens
from genens.cli import main

pytestmark = [
    pytest.mark.filterwarnings("ignore::genens.TableWarning"),
    pytest.mark.usefixtures("without_figures"),
]
ROWS = np.arange(1500)


def small():
    agents = [genens.GaussianDiscriminant(unlabeled_weight=0)]
    return genens.AgreementEnsemble(agents, schedule=genens.Rounds(n_rounds=0))


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def table():
    """A rare class of 8%, labels on 300 rows, and a wrong one on the fourth."""
    rng = np.random.default_rng(0)
    is_ill = (rng.random(1500) < 0.08) & (ROWS != 3)
    table = pd.DataFrame(
        {
            "id": [f"P-{row:05}" for row in ROWS],
            "height": (170 + 8 * rng.normal(size=1500)).round(1),
            "marker": np.where(ROWS == 3, 16, 20 + rng.normal(size=1500) + 2.2 * is_ill).round(2),
            "outside": (5 + 2 * rng.normal(size=1500)).round(1),
        }
    )
    state = np.where(is_ill | (ROWS == 3), "ill", "well")
    return table.assign(state=pd.Series(state).where(ROWS < 300)), is_ill


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    genens.fit_table(table[0], "state", recipe=small(), accept=0.9).save(folder)
    return folder


def test_accept_holds_back_the_rare_class_and_says_what_is_lost(table, folder):
    found, is_ill = pd.read_csv(folder / "predictions.csv")[300:], table[1][300:]
    swept = found.accepted & (found.prediction == "well")
    assert found.accepted.mean() > 0.6
    assert swept[is_ill].mean() < 0.25
    assert (found.prediction == "well")[is_ill].mean() > 0.4
    lost = json.loads((folder / "summary.json").read_text())["accepted"]["lost"]
    assert lost["ill"] == pytest.approx(swept[is_ill].mean(), abs=0.15)
    assert not found.unexplored.all()


def test_the_suspects_have_their_identifier_and_spare_the_rare_class(table, folder):
    suspects = pd.read_csv(folder / "suspect_labels.csv")
    assert suspects.loc[0, ["row", "id", "given"]].tolist() == [4, "P-00003", "ill"]
    assert (suspects.given == "ill").sum() <= 0.25 * table[1][:300].sum()


@pytest.mark.parametrize(
    "change",
    [lambda X: X.assign(height=X.height / 100), lambda X: X.assign(height=np.nan)],
    ids=["unit", "emptied"],
)
def test_predict_stops_without_output_unless_forced(table, folder, tmp_path, capsys, change):
    change(table[0]).to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", folder / "model.genens", tmp_path / "new.csv", "--accept", 0.9]
    assert run(*command, "--out", tmp_path / "out.csv") != 0
    assert "'height'" in (error := capsys.readouterr().err)
    assert "--force" in error
    assert run(*command) != 0
    assert not capsys.readouterr().out
    assert not (tmp_path / "out.csv").exists()
    assert run(*command, "--out", tmp_path / "out.csv", "--force") == 0
    found = pd.read_csv(tmp_path / "out.csv")
    assert len(found) == 1500
    assert not found.accepted.any()


def test_another_season_is_drift_and_is_predicted(table, folder):
    spring = table[0].assign(outside=table[0].outside * 3.9)
    assert genens.load_model(folder / "model.genens").check(spring).check.tolist() == ["drift"]
    assert len(genens.predict_table(folder / "model.genens", spring)) == 1500


def test_a_failed_check_accepts_nothing_in_fit_or_predict(table, tmp_path):
    data = table[0].assign(height=table[0].height + 20 * (ROWS < 300))
    fit = genens.fit_table(data, "state", recipe=small(), accept=0.9)
    fit.save(tmp_path)
    assert not pd.read_csv(tmp_path / "predictions.csv").accepted.any()
    with pytest.warns(genens.TableWarning, match="failed check"):
        assert not genens.predict_table(tmp_path / "model.genens", data, accept=0.9).accepted.any()


def test_the_report_says_what_was_repaired_and_how_to_undo_it(table, tmp_path):
    data = table[0].assign(day=pd.date_range("2020-01-01", periods=1500), cure=table[0].state)
    data.to_csv(tmp_path / "data.csv", index=False)

    def summary(**options):
        result = genens.fit_table(tmp_path / "data.csv", "state", recipe=small(), **options)
        return result.summary if options else result.save(tmp_path)

    found = summary()
    assert [(one["check"], one["column"]) for one in found["repairs"]] == [
        ("leak", "cure"),
        ("time", "day"),
    ]
    page = (tmp_path / "report.html").read_text()
    assert "--time none" in page
    assert "--column NAME=KIND" in page
    assert found["estimate"] == summary(time="day")["estimate"]
    assert found["estimate"]["n_rows"] == sum(one["scored"] for one in found["classes"]) == 180
    assert summary(time="none")["estimate"]["n_rows"] == 300


def test_one_row_with_a_wild_cell_is_predicted_and_unexplored(table, folder):
    found = genens.predict_table(folder / "model.genens", table[0][-1:].assign(height=99999))
    assert found.unexplored.tolist() == [True]

import numpy as np
import pandas as pd
import pytest

from tests.tables import subjects
from tests.workflow.test_labels import fit, run, suggest, summary

pytestmark = pytest.mark.usefixtures("without_figures")
RECIPE = """
type = "AgreementEnsemble"
[[agents]]
type = "sklearn.neighbors.KNeighborsClassifier"
n_neighbors = 1
"""
X, TRUTH, GROUPS = subjects()
KINDS = np.where(np.arange(500) < 155, TRUTH.astype(str), "?")


@pytest.fixture
def folder(tmp_path):
    X.assign(subject=GROUPS, kind=KINDS).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "small.toml").write_text(RECIPE)
    return tmp_path


def test_the_group_is_no_feature_and_reaches_every_command(folder):
    assert fit(folder, folder, "--group", "Subject") == 0
    found = summary(folder)
    # Folds across the groups would give nearly 1.
    assert found["estimate"]["value"] < 0.7
    assert found["columns"][-1]["kind"] == "identifier"
    assert (
        run("predict", folder / "model.genens", folder / "data.csv", "--out", folder / "p.csv") == 0
    )
    for name in ("predictions.csv", "p.csv"):
        assert pd.read_csv(folder / name)["subject"].tolist() == GROUPS.tolist()
    assert suggest(folder, folder / "next.csv", "-n", 60) == 0
    assert pd.read_csv(folder / "next.csv")["subject"].nunique() == 60


def test_without_the_option_a_note_names_the_column(folder, capsys):
    assert fit(folder, folder) == 0
    assert "'subject' was taken as a group" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(("group", "message"), [("subjct", "'subject'"), ("kind", "besides the")])
def test_a_wrong_group_is_refused(folder, capsys, group, message):
    assert fit(folder, folder, "--group", group) != 0
    assert message in capsys.readouterr().err


def test_a_sparse_file_has_groups_too(folder):
    header = "".join(f"@attribute {name} numeric\n" for name in ["subject", *X])
    rows = np.column_stack([np.arange(500) // 5, X.abs(), KINDS])
    cells = (",".join(f"{at} {cell}" for at, cell in enumerate(row)) for row in rows)
    text = f"@relation r\n{header}@attribute kind {{0,1}}\n@data\n"
    (folder / "data.arff").write_text(text + "".join(f"{{{row}}}\n" for row in cells))
    assert fit(folder, folder, "--group", "subject", data="data.arff") == 0
    assert summary(folder)["n_columns"] == 4
    assert summary(folder)["estimate"]["high"] < 0.9
    out = folder / "next.csv"
    assert run("suggest", folder / "model.genens", folder / "data.arff", "--out", out) == 0
    assert pd.read_csv(out)["subject"].is_unique

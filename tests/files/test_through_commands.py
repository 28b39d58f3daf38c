"""Every command gives for every format what it gives for CSV."""

import numpy as np
import pandas as pd
import pytest

from genens.cli import main
from tests.files.writers import WRITERS, as_csv, saved, workbook, zipped

pytestmark = pytest.mark.usefixtures("without_figures")
NAMES = ["size", "town", "class"]
ROWS = [
    [size + at % 2, ["Oslo", "Lima", "Pune"][at % 3], ["no", "yes"][at % 2] if at < 24 else None]
    for at, size in enumerate((np.random.default_rng(0).integers(0, 99, 40) / 64).tolist())
]
FORMS = {
    **WRITERS,
    "zip": lambda names, rows: zipped({"t.csv": as_csv(names, rows)}),
    "sheet": lambda names, rows: saved(workbook(Other=[["a", "b"], [1, 2]], Mine=[names, *rows])),
}
STUDY = """
[data.mine]
path = "data"
target = "class"
{sheet}
[protocol]
labeled = [6]
[models.bayes]
type = "NaiveBayes"
"""


def results(folder, form):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0

    def save(name, write, names, rows):
        content = write(names, rows)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    sheet = ["--sheet", "Mine"] if form == "sheet" else []
    data, model = save("data", FORMS[form], NAMES, ROWS), folder / "model.genens"
    fit = ["fit", data, "--target", "class", "--recipe", "naive-bayes", "--out", folder, *sheet]
    run(*fit)
    run("suggest", model, data, "-n", 3, "--out", folder / "asked.csv", *sheet)
    asked = pd.read_csv(folder / "asked.csv").assign(**{"class": "yes"})
    write = WRITERS["xlsx"] if sheet else FORMS[form]
    run(*fit, "--labels", save("labels", write, list(asked), asked.to_numpy().tolist()))
    run("predict", model, data, "--out", folder / "predicted.csv", *sheet)
    (folder / "study.toml").write_text(STUDY.format(sheet='sheet = "Mine"' if sheet else ""))
    run("study", folder / "study.toml", "--out", folder / "study", "--jobs", 1)
    scores = pd.read_csv(folder / "study" / "results.csv")
    return asked, pd.read_csv(folder / "predicted.csv"), scores[["error"]]


@pytest.fixture(scope="module")
def from_csv(tmp_path_factory):
    return results(tmp_path_factory.mktemp("csv"), "csv")


@pytest.mark.parametrize("form", [form for form in FORMS if form != "csv"])
def test_fit_suggest_labels_predict_and_study(tmp_path, from_csv, form):
    for found, expected in zip(results(tmp_path, form), from_csv, strict=True):
        pd.testing.assert_frame_equal(found, expected)

"""A file that is predicted in parts gives the output, the notes and the errors of the whole."""

import gzip

import numpy as np
import pandas as pd
import pytest

from genens.cli import main
from genens.workflow import predicting

pytestmark = pytest.mark.usefixtures("without_figures")
N_ROWS, LATE = 60, 52
RECIPE = """
type = "AgreementEnsemble"
agents = [{ type = "NaiveBayes" }, { type = "GaussianDiscriminant" }]
column_kinds = { seen = "date", due = "date", remark = "text" }
"""


def table_of(n_rows, seed):
    rng, rows = np.random.default_rng(seed), np.arange(n_rows)
    kind = rows % 2
    cells = {
        "id": [f"{row:05}" for row in rows],
        "size": [f"{value:.2f}" for value in rng.normal(5 + kind, 1)],
        "count": rng.integers(0, 50, n_rows) + 9 * kind,
        "weight": [f"{value} kg" for value in rng.integers(10, 90, n_rows)],
        "share": [f"{value}%" for value in rng.integers(5, 90, n_rows)],
        "region": rng.choice(["NA", "EU", "AS"], n_rows),
        "code": rng.choice(["1", "2", "x", "y"], n_rows),
        "seen": [f"{rng.integers(1, 29):02}/{1 + 5 * one:02}/2021" for one in kind],
        "due": [f"2021-{1 + 6 * one:02}-{rng.integers(1, 29):02}" for one in kind],
        "remark": [" ".join(rng.choice([f"word{one}", "and", "so", "on"], 6)) for one in kind],
        "y": np.where(rows < n_rows // 2, np.array(["no", "yes"])[kind], ""),
    }
    return pd.DataFrame(cells).astype(str).astype(object)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    table_of(120, 0).to_csv(folder / "data.csv", index=False)
    (folder / "recipe.toml").write_text(RECIPE)
    options = f"--target y --recipe {folder}/recipe.toml --out {folder}"
    assert main(f"fit {folder}/data.csv {options}".split()) == 0
    return folder / "model.genens"


@pytest.fixture
def in_parts(monkeypatch):
    def start():
        monkeypatch.setattr(predicting, "PART_ROWS", 25)
        monkeypatch.setattr("genens.files.formats.WHOLE_BYTES", 100)
        monkeypatch.setattr("genens.files.text._CHUNK", 509)

    return start


@pytest.fixture
def both_ways(model, tmp_path, capsys, in_parts):
    """Check that the parts do what the whole does, and return the output and the messages."""

    def predict(data, *options):
        status = main(["predict", str(model), str(data), "--out", str(out), *options])
        said = capsys.readouterr().err.splitlines()
        content = out.read_text() if out.exists() else None
        out.unlink(missing_ok=True)
        return status, content, [line for line in said if not line.startswith("Predicting")]

    def compare(content, *options):
        (data := tmp_path / "new").write_bytes(content)
        whole = predict(data, *options)
        in_parts()
        assert predict(data, *options) == whole
        return whole[1], "\n".join(whole[2])

    out = tmp_path / "out.csv"
    return compare


def changed(column, rows, cells):
    table = table_of(N_ROWS, 1)
    table.loc[rows, column] = cells
    return table.to_csv(index=False).encode()


EARLY = slice(0, 29)
DAYS = [f"{1 + row % 12:02}/03/2022" for row in range(N_ROWS)]
CHANGES = {
    "a late word among numbers": ("size", LATE, "Unrated", "line 54, column 'size'"),
    "a part that has only words": ("size", slice(35, None), "Unrated", "like 24 more"),
    "a part that is empty": ("size", EARLY, "", "Wrote"),
    "only words": ("size", slice(None), [*"abcdefghij"] * 6, "nor is any other cell"),
    "a late decimal comma": ("count", [1, LATE], ["1,234", "2,5"], "comma was read as the decimal"),
    "a late plain percentage": ("share", LATE, "57", "line 54"),
    "a late infinity": ("size", LATE, "inf", "row 53 (line 54)"),
    "codes that look like numbers": ("code", EARLY, "1", "Wrote"),
    "a part of NA": ("region", EARLY, "NA", "Wrote"),
    "a part without dates": ("seen", slice(35, None), "soon", "25 in all"),
    "dates in another order": ("seen", slice(10, None), "03/25/2021", "one order"),
    "an order that shows late": ("due", slice(None), [*DAYS[1:], "25/03/2022"], "Wrote"),
    "an order that never shows": ("due", slice(None), DAYS, "Error"),
    "a late spelling of a class": ("y", LATE, "YES", "Wrote"),
    "other units": ("count", slice(None), [f"{row}000" for row in range(N_ROWS)], "'count'"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_cells_that_depend_on_other_parts(both_ways, change):
    *how, expected = CHANGES[change]
    assert expected in both_ways(changed(*how))[1]


PLAIN = changed("remark", [24, 25], 'two\n"lines", so')
LINES = table_of(N_ROWS, 1).to_csv(index=False).encode().splitlines(keepends=True)
TOTAL = b"Total,,%d,,,,,,,,\n" % table_of(N_ROWS, 1)["count"].astype(int).sum()
FORMS = {
    "quoted line breaks": PLAIN,
    "Windows": PLAIN.replace(b"\n", b"\r\n"),
    "UTF-16": PLAIN.decode().encode("utf-16"),
    "cp1252, seen late": changed("remark", LATE, "café señor").decode().encode("cp1252"),
    "gzip": gzip.compress(PLAIN),
    "semicolons": b"".join(LINES).replace(b",", b";").replace(b".", b","),
    "stray separators": b"".join(line[:-1] + b",\n" for line in LINES),
    "rows without their empty last cells": b"".join(LINES).replace(b",\n", b"\n"),
    "a title, gaps and totals": b"".join(
        [b"Report\n\n", *LINES[:26], b",,,,,,,,,,\n", *LINES[26:], TOTAL]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(both_ways, tmp_path, form):
    content, _ = both_ways(FORMS[form], "--keep-columns", "--accept", "0.6")
    (tmp_path / "out.csv").write_text(content)
    ids = pd.read_csv(tmp_path / "out.csv", dtype=str)["id"]
    assert ids.tolist() == [f"{row:05}" for row in range(N_ROWS)]


def test_parquet_in_and_out(both_ways, model, tmp_path):
    table = table_of(N_ROWS, 1).astype({"size": float, "count": "Int64", "region": "category"})
    table.loc[LATE, "count"] = None
    table["due"] = pd.to_datetime(table["due"])
    both_ways(table.to_parquet(row_group_size=40), "--keep-columns")
    for name in ("out.csv", "out.parquet"):
        assert main(f"predict {model} {tmp_path}/new --out {tmp_path / name}".split()) == 0
    expected = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected, atol=2e-6)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("stop", [KeyboardInterrupt, MemoryError])
def test_a_stop_in_the_last_part_keeps_the_old_output(
    model, tmp_path, monkeypatch, in_parts, name, stop
):
    def predict_rows(model, X, y, numbers, *others):
        sizes.append(len(X))
        if numbers[-1] == N_ROWS:
            raise stop
        return real(model, X, y, numbers, *others)

    real, sizes = predicting.predict_rows, []
    monkeypatch.setattr(predicting, "predict_rows", predict_rows)
    in_parts()
    (tmp_path / "new.csv").write_bytes(PLAIN)
    (tmp_path / name).write_text("old")
    assert main(f"predict {model} {tmp_path}/new.csv --out {tmp_path / name}".split()) != 0
    assert sizes == [25, 25, 10]
    assert (tmp_path / name).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"new.csv", name}

"""Without an extra, each feature that needs it names the command that installs it."""

import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from genens import NaiveBayes, save_model
from genens.cli import main

FIT = "fit t.csv --target y --out run --preset fast"
COMMANDS = [
    ("xlsx", "openpyxl", "fit t.xlsx --target y --out run"),
    ("parquet", "pyarrow", "fit in/t.parquet --target y --out run"),
    ("parquet", "pyarrow", "predict model.genens t.csv --out out.parquet"),
    ("parquet", "pyarrow", "predict model.genens in --out out"),
    ("page", "starlette", "label t.csv --target y --out run"),
    ("page", "uvicorn", "demo --label"),
    ("text", "sentence_transformers", f"{FIT} --column file=text --text-encoder in"),
    ("images", "transformers", f"{FIT} --image-encoder in"),
    ("dask", "distributed", "predict model.genens in --out out --scheduler tcp://127.0.0.1:1"),
    ("dask", "cryptography", f"{FIT} --scheduler local"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extras")
    table = pd.DataFrame({"x": [at % 7 / 2 for at in range(30)], "y": ["a", "b", None] * 10})
    table["file"] = [f"{at}.png" for at in range(30)]
    (folder / "in").mkdir()
    table.to_csv(folder / "t.csv", index=False)
    table.to_excel(folder / "t.xlsx", index=False)
    table.to_parquet(folder / "in" / "t.parquet")
    save_model(NaiveBayes().fit(table[["x"]], table["y"]), folder / "model.genens")
    return folder


@pytest.mark.parametrize(("extra", "module", "command"), COMMANDS)
def test_a_feature_names_its_extra(folder, monkeypatch, capsys, extra, module, command):
    monkeypatch.chdir(folder)
    monkeypatch.setitem(sys.modules, module, None)
    assert main(command.split()) != 0
    assert f'pip install "genens-ssl[{extra}]"' in " ".join(capsys.readouterr().err.split())


def test_every_extra_of_a_feature_is_tried():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].keys() - {"benchmarks", "dev", "docs"}
    assert extras == {extra for extra, *_ in COMMANDS}

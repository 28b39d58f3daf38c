"""A wrong file or column is reported before any heavy import, in the library's own words."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import genens
from genens.cli import commands, main

FIT = "fit t.csv --out out --target"
SLIPS = [
    "fit t.cvs --out out --target kind",
    f"{FIT} knid",
    f"{FIT} kind,sise",
    f"{FIT} 7",
    f"{FIT} kinds --classes a,b",
    *(f"{FIT} kind --{flag} sise" for flag in ("id", "group", "time", "votes")),
    f"{FIT} kind --column sise=text",
    *(f"{FIT} kind --{flag} absent.csv" for flag in ("labels", "rules", "classes")),
    f"{FIT} kind --recipe absent.toml",
    "fit t.csv.gz --out out --target knid",
    "fit t.arff --out out --target knid",
    "label t.csv --out out --target kinds",
    "study absent.toml --out out",
]
OF_MODELS = ["predict absent t.csv", "predict t.csv absent", "predict t.csv t.csv --code absent.py"]
OF_MODELS += [f"{name} t.csv absent --out out.csv" for name in ("suggest", "diversity")]
SCRIPT = """
import json, sys
from genens.cli import main
print([main(command.split()) for command in json.loads(sys.argv[1])])
print({"torch", "sklearn", "pandas", "scipy"} & set(sys.modules))
"""
TABLE = pd.DataFrame({"size": [1.5, 7.5, 2.5, 8.5] * 5, "kind": ["a", "b"] * 10})


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("t.csv", "t.csv.gz"):
        TABLE.to_csv(name, index=False)
    header = "@relation t\n@attribute size numeric\n@attribute kind {a,b}\n@data\n"
    (tmp_path / "t.arff").write_text(header + TABLE.to_csv(index=False, header=False))


def test_help_and_slips_import_no_heavy_library(monkeypatch, capsys):
    asked = ["--help", "fit --help", *SLIPS, *OF_MODELS]
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(genens.__path__[0]))  # noqa: PTH120
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(asked)], capture_output=True, text=True
    )
    assert "--no-header" in done.stdout
    assert done.stdout.endswith(f"{[0, 0] + [2] * (len(asked) - 2)}\nset()\n")
    early = done.stderr.splitlines()
    assert all("does not exist" in line for line in early[len(SLIPS) :])

    for name in ("check_fit", "check_files"):
        monkeypatch.setattr(commands, name, lambda *_, **__: None)
    assert {main(command.split()) for command in SLIPS} == {2}
    assert capsys.readouterr().err.splitlines() == early[: len(SLIPS)]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "json"])
def test_other_formats_are_checked_before_the_fit_starts(suffix, monkeypatch, capsys):
    writers = {
        "parquet": TABLE.to_parquet,
        "xlsx": TABLE.to_excel,
        "json": lambda name: TABLE.to_json(name, orient="records"),
    }
    writers[suffix](f"t.{suffix}")
    monkeypatch.delattr(commands, "_fitting")
    assert main(["fit", f"t.{suffix}", "--out", "out", "--target", "knid"]) == 2
    assert "Did you mean 'kind'" in capsys.readouterr().err


def test_a_pipe_is_left_for_the_fit_to_read():
    source, sink = os.pipe()
    with os.fdopen(sink, "w") as stream:
        TABLE.to_csv(stream, index=False)
    options = ["--out", "out", "--target", "kind", "--recipe", "naive-bayes"]
    with os.fdopen(source):
        assert main(["fit", f"/dev/fd/{source}", *options]) == 0

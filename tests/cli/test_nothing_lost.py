"""A full disk, Ctrl-C or an unlucky name leaves inputs and earlier output as they were."""

import io
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genens
from genens.cli import main
from genens.studies import Results
from genens.workflow import fitting

pytestmark = pytest.mark.usefixtures("without_figures")
FILES = {
    "recipe.toml": 'extends = "base.toml"',
    "base.toml": 'type = "RandomSubspace"\nn_estimators = 2',
    "own.py": "import torch\ndef linear(a, b): return torch.nn.Linear(a, b)",
    "own.toml": 'type = "TorchAgent"\nmake_module = "own.py:linear"',
    "labels.csv": "row,kind\n40,a\n",
    "study.toml": """
        data.mine = { path = "data.csv", target = "kind" }
        protocol = { split = "transductive", labeled = 6, repeats = 2 }
        models.mine = { extends = "recipe.toml" }
        models.own = { extends = "own.toml", max_iter = 1 }
    """,
}
FIT = "fit data.csv --target kind --recipe recipe.toml"
PREDICT = "predict fit/model.genens data.csv"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("prepared"), np.arange(200)
    table = pd.DataFrame(np.random.default_rng(0).normal(rows % 2, 1, (2, 200)).T, columns=[*"uv"])
    table["kind"] = np.where(rows < 30, np.array([*"ab"])[rows % 2], None)
    table.to_csv(folder / "data.csv", index=False)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(f"{FIT} --out fit".split()) == 0
        assert main(["study", "study.toml", "--out", "study"]) == 0
    return folder


@pytest.fixture
def folder(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@contextmanager
def files_limited_to(size):
    """The system refuses to write past ``size`` bytes, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def assert_refused(command, message, folder, capsys):
    before = contents(folder)
    assert main(command.split()) == 2
    assert re.fullmatch(rf"Error: .*{message}.*", capsys.readouterr().err.splitlines()[-1])
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        f"{FIT} --seed 1 --out fit",
        f"{FIT} --out new/folder",
        f"{PREDICT} --out fit/predictions.csv",
        "suggest fit/model.genens data.csv -n 100 --out next.csv",
        "diversity fit/model.genens data.csv --out fit/report.html",
        "demo --out fit",
    ],
)
def test_a_full_disk(folder, capsys, monkeypatch, command):
    quick = partial(fitting.fit_table, recipe="naive-bayes")
    monkeypatch.setattr(fitting, "fit_table", quick)  # The demo needs no default pool here.
    with files_limited_to(2000):
        assert_refused(command, "File too large", folder, capsys)


def test_a_full_disk_in_python(folder):
    model, results = genens.load_model("fit/model.genens"), Results.load("study")
    before = contents(folder)
    writers = (lambda out: genens.save_model(model, out + "/results.csv"), results.save)
    for write in (*writers, results.report):
        with files_limited_to(100), pytest.raises(genens.InputError, match="File too large"):
            write("study")
    assert contents(folder) == before


def test_a_store_that_fills_the_disk_keeps_its_cells(folder, capsys):
    earlier = Results.load("study").frame
    Path("study.toml").write_text(FILES["study.toml"].replace("repeats = 2", "repeats = 12"))
    command = ["study", "study.toml", "--out", "study"]
    names = set(contents(folder))
    with files_limited_to(Path("study/cells.sqlite").stat().st_size):
        assert main(command) == 2
    assert "see that the disk has room" in capsys.readouterr().err
    assert set(contents(folder)) == names
    pd.testing.assert_frame_equal(Results.load("study").frame, earlier)
    resumed = genens.studies.Study.from_file("study.toml").run("study", report=False).frame
    assert resumed.query("repeat < 2")["seconds"].tolist() == earlier["seconds"].tolist()


@pytest.mark.parametrize("buffering", [0, -1])
def test_standard_output_on_a_full_disk(folder, capsys, monkeypatch, buffering):
    with (
        Path("shown.csv").open("wb", buffering) as file,
        io.TextIOWrapper(file) as text,
        monkeypatch.context() as patch,
        files_limited_to(2000),
    ):
        patch.setattr(sys, "stdout", text)
        assert main(PREDICT.split()) == 2
    assert capsys.readouterr().err.endswith("Cannot write to standard output: File too large.\n")


@pytest.mark.parametrize(
    "command",
    [
        f"{PREDICT} --out absent/../data.csv",
        f"{PREDICT} --out ~/data.csv",
        "predict fit/model.genens ~/data.csv --out data.csv",
        f"{PREDICT} --code own.py --out own.py",
        "diversity fit/model.genens data.csv --out fit/../fit/model.genens",
    ],
)
def test_an_input_under_another_spelling(folder, capsys, command):
    assert_refused(command, "overwrite an input", folder, capsys)


@pytest.mark.parametrize("out", ["~/labels.csv", "absent/../labels.csv"])
def test_a_labels_file_under_another_spelling(folder, capsys, out):
    assert_refused(f"suggest fit/model.genens data.csv --out {out}", "exists", folder, capsys)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "output", "source"),
    [
        (FIT, "summary.json", "data.csv"),
        (FIT, "summary.json", "base.toml"),
        (f"{FIT} --labels labels.csv", "predictions.csv", "labels.csv"),
        (FIT.replace("recipe.toml", "own.toml"), "report.html", "own.py"),
        ("study study.toml", "summary.csv", "data.csv"),
        ("study study.toml", "comparisons.csv", "data.csv"),
        ("study study.toml", "results.json", "study.toml"),
        ("study study.toml", "report.html", "own.py"),
        ("study study.toml", "cells.sqlite", "base.toml"),
    ],
)
def test_an_input_behind_a_link(folder, capsys, link, command, output, source):
    Path("out").mkdir()
    link(folder / source, folder / "out" / output)
    assert_refused(f"{command} --out out", "overwrite an input", folder, capsys)


def test_csv_is_not_written_under_the_name_of_a_workbook(folder, capsys):
    for command in (PREDICT, "suggest fit/model.genens data.csv"):
        assert_refused(f"{command} --out rows.XLSX", "--out rows.csv", folder, capsys)


def test_ctrl_c_in_a_study_with_two_jobs(folder):
    stalling = (
        "from pathlib import Path\nfrom time import sleep\n"
        "def linear(a, b): Path('busy').touch(); sleep(99); Path('waited for').touch()"
    )
    Path("own.py").write_text(stalling)
    Path("temporary").mkdir()
    before = contents(folder / "study")
    with subprocess.Popen(
        [sys.executable, "-m", "genens.cli", "study", "study.toml", "--out", "study", "--jobs=2"],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(folder / "temporary")},
        start_new_session=True,
        # A test run in the background ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not Path("busy").exists() and process.poll() is None:
            time.sleep(0.05)
        # A terminal sends it to every process of the command.
        os.killpg(process.pid, signal.SIGINT)
        printed = process.stderr.read()
    assert process.returncode == 130
    assert not Path("waited for").exists()
    assert "Traceback" not in printed
    assert printed.endswith("Stopped. Finished cells are kept: the same command goes on.\n")
    assert contents(folder / "study") == before
    assert not list(Path("temporary").glob("genens*"))

"""Predicting many files: each gets the output that it would get alone, and only once."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genens.cli import main
from genens.workflow import predicting
from genens.workflow.predictions import predict_rows

OUTPUTS = {"a.csv": "a.csv", "b.csv.gz": "b.csv", "2024/c.parquet": "2024/c.parquet"}


def table_of(seed):
    rows = np.arange(60)
    table = pd.DataFrame(
        np.random.default_rng(seed).normal(rows % 2, 1, (2, 60)).T, columns=[*"uv"]
    )
    return table.assign(kind=np.where(rows < 20, np.array([*"ab"])[rows % 2], None))


def run(command):
    return main(command.split())


def written(folder):
    files = (path for path in Path(folder).rglob("*") if path.name != ".genens-predict")
    return {str(one.relative_to(folder)): one.read_bytes() for one in files if one.is_file()}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("many"))
        Path("in/2024").mkdir(parents=True)
        table_of(0).to_csv("in/a.csv", index=False)
        table_of(1).to_csv("in/b.csv.gz", index=False)
        table_of(2).to_parquet("in/2024/c.parquet")
        for name in ("README.txt", "_SUCCESS", "._a.csv", "notes.pdf"):
            Path("in", name).write_text("no table")
        assert run("fit in/a.csv --target kind --recipe naive-bayes --out .") == 0
        for name, output in OUTPUTS.items():
            assert run(f"predict model.genens in/{name} --out alone/{output}") == 0
    return folder


@pytest.fixture(autouse=True)
def folder(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "data", ["in", "in/a.csv in/b.csv.gz in/2024/c.parquet", "in/**/[abc].*", "in --jobs 2"]
)
def test_each_file_is_predicted_as_if_alone(data):
    assert run(f"predict model.genens {data} --out out") == 0
    assert written("out") == written("alone")


def test_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        processes=True,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        os.chdir("in")  # The workers stay in another folder.
        options = f"--out ../out --scheduler {cluster.scheduler_address}"
        assert run(f"predict ../model.genens . {options}") == 0
    assert written("../out") == written("../alone")


def test_a_rerun_does_only_what_is_missing(capsys):
    Path("in/d.csv").write_text("u,w\n1,2\n")
    assert run("predict model.genens in --out out") == 1
    assert "d.csv: Failed: " in capsys.readouterr().err
    assert written("out") == written("alone")

    kept = Path("out/2024/c.parquet").stat()
    shutil.copy("in/a.csv", "in/d.csv")
    Path("out/b.csv").unlink()
    table_of(1).to_csv("in/a.csv", index=False)
    assert run("predict model.genens in --out out") == 0
    alone = written("alone")
    assert written("out") == alone | {"d.csv": alone["a.csv"], "a.csv": alone["b.csv"]}
    assert Path("out/2024/c.parquet").stat().st_ino == kept.st_ino


def test_a_table_replaced_by_an_older_one_is_predicted_again():
    assert run("predict model.genens in --out out") == 0
    table_of(1).to_csv("in/a.csv", index=False)
    os.utime("in/a.csv", (0, 0))
    assert run("predict model.genens in --out out") == 0
    assert written("out")["a.csv"] == written("alone")["b.csv"]


def test_another_table_of_the_same_name_is_not_done():
    Path("next").mkdir()
    table_of(1).to_csv("next/a.csv", index=False)
    assert run("predict model.genens in --out out") == 0
    assert run("predict model.genens next --out out") == 0
    assert written("out")["a.csv"] == written("alone")["b.csv"]


def test_a_table_that_changes_while_it_is_predicted_is_not_done(monkeypatch):
    def changing(*arguments):
        table_of(1).to_csv("in/a.csv", index=False)
        return predict_rows(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(predicting, "predict_rows", changing)
        assert run("predict model.genens in/a.* --out out") == 0
    assert run("predict model.genens in --out out") == 0
    assert written("out")["a.csv"] == written("alone")["b.csv"]


def test_a_file_of_the_users_among_the_outputs_is_neither_done_nor_replaced(capsys):
    assert run("predict model.genens in/a.csv --out out/") == 0
    Path("out/b.csv").write_text("mine")
    assert run("predict model.genens in --out out") == 2
    assert "b.csv was not written by this model" in capsys.readouterr().err
    assert written("out") == {"a.csv": written("alone")["a.csv"], "b.csv": b"mine"}


def test_a_terminated_run_leaves_only_finished_files(monkeypatch):
    def terminating(*arguments):
        if written("out").keys() & OUTPUTS.values():
            signal.raise_signal(signal.SIGTERM)
        return predict_rows(*arguments)

    monkeypatch.setattr(predicting, "predict_rows", terminating)
    assert run("predict model.genens in --out out") == 143
    assert len(written("out")) == 1
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_inputs_inside_the_output_folder():
    assert run("predict model.genens in --out .") == 0
    assert written(".").items() >= written("alone").items()


def test_outputs_inside_the_input_folder_are_no_input():
    for _ in range(2):
        assert run("predict model.genens in --out in/out") == 0
    assert written("in/out") == written("alone")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("model.genens in", "Pass --out"),
        ("model.genens in --out all.csv", "names a folder"),
        ("model.genens in --out all.parquet", "names a folder"),
        ("model.genens in/*.xlsx --out new", "names no table"),
        ("model.genens in/a.csv in/absent.csv --out new", "does not exist"),
        ("model.genens in/a.csv in/2024/c.parquet --out in", "an input"),
        ("model.genens in --out alone", "not written by this model"),
        ("model.genens in --out out --keep-columns", "not written by this model"),
        ("model.genens in/a.csv in/a.tsv --out new", "would both be written"),
        ("summary.json in --out new", "not a genens model"),
    ],
)
def test_a_refusal_changes_nothing(capsys, options, message):
    assert run("predict model.genens in --out out") == 0
    if "a.tsv" in options:
        table_of(0).to_csv("in/a.tsv", sep="\t", index=False)
    before = sorted(Path().rglob("*")), written(".")
    assert run(f"predict {options}") == 2
    assert message in capsys.readouterr().err
    assert (sorted(Path().rglob("*")), written(".")) == before

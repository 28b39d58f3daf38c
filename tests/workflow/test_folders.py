"""Predicting many files: each gets the output that it would get alone, and only once."""

import os
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import genens
from genens.cli import main
from genens.storage import atomic
from genens.workflow import predicting
from genens.workflow.predictions import predict_rows

pytestmark = pytest.mark.usefixtures("without_figures")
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
        assert run("fit in/b.csv.gz --target kind --recipe naive-bayes --out other") == 0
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


def test_nothing_in_a_folder_is_skipped_in_silence(capsys):
    Path("far").mkdir()
    for name in ("in/license-plates.csv", "in/part-00000", "far/d.tst"):
        shutil.copy("in/a.csv", name)
    for name, target in {"linked": "../far", "loop": ".", "broken.csv": "absent"}.items():
        Path("in", name).symlink_to(target)
    assert run("predict model.genens in --out out") == 0
    more = ["license-plates.csv", "part-00000.csv", "linked/d.tst.csv"]
    assert written("out") == written("alone") | dict.fromkeys(more, written("alone")["a.csv"])
    skipped = [
        line.split()[1] for line in capsys.readouterr().err.splitlines() if "skipped" in line
    ]
    names = ["._a.csv", "README.txt", "_SUCCESS", "broken.csv", "loop", "notes.pdf"]
    assert sorted(skipped) == [f"in/{name}" for name in names]


@pytest.mark.parametrize("option", ["--code own.py", "--force", "--device cpu", "--keep-columns"])
def test_other_options_make_the_outputs_again(option, capsys):
    def n_written(options, data="in"):
        assert run(f"predict model.genens {data} --out out {options}") == 0
        return int(capsys.readouterr().err.split()[-1].rstrip("."))

    Path("own.py").write_text("A = 1")
    assert [n_written(""), n_written(option), n_written(option)] == [3, 3, 0]
    Path("own.py").write_text("A = 2")
    assert n_written(option) == (3 if "code" in option else 0)
    assert run("predict model.genens in/a.* --out out") == 0
    assert "stay as other options made them: '2024/c.parquet', 'b.csv'" in capsys.readouterr().err
    assert n_written("") == 2
    assert written("out") == written("alone")


def test_a_file_that_fails_loses_its_earlier_output(capsys):
    assert run("predict model.genens in --out out") == 0
    Path("in/a.csv").write_text("u,w\n1,2\n")
    Path("own.py").write_text("1 /")
    assert run("predict model.genens in --out out --code own.py") == 2
    assert written("out") == written("alone")
    assert run("predict model.genens in --out out") == 1
    assert written("out").keys() == {"b.csv", "2024/c.parquet"}


def test_an_empty_file_gives_an_output_without_rows(capsys):
    Path("in/nothing.csv").touch()
    Path("in/header.csv").write_text("u,v\n")
    table_of(0)[:0].to_parquet("in/none.parquet")
    assert run("predict model.genens in --out out") == 0
    assert capsys.readouterr().err.count("Its output has no rows") == 3
    header = written("alone")["a.csv"].splitlines(keepends=True)[0]
    assert written("out")["nothing.csv"] == written("out")["header.csv"] == header
    assert pq.read_schema("out/none.parquet") == pq.read_schema("out/2024/c.parquet")
    assert run("predict model.genens in --out out") == 0
    assert "are kept: 6 of" in capsys.readouterr().err


def test_a_rerun_looks_at_each_file_a_fixed_number_of_times(monkeypatch):
    def n_looks(n_files):
        paths = [Path(f"{n_files}-{at}") for at in range(2 * n_files)]
        for path in paths:
            path.touch()
        with monkeypatch.context() as patch:
            looks, stat = [], os.stat
            patch.setattr(os, "stat", lambda *a, **k: looks.append(a) or stat(*a, **k))
            atomic.check_writable(paths[:n_files], inputs=paths[n_files:])
        return len(looks)

    assert 0 < n_looks(100) <= 10 * n_looks(10)


@pytest.mark.parametrize(
    ("command", "status"),
    [("predict other/model.genens in", 2), ("fit in/a.csv --target kind --recipe naive-bayes", 0)],
)
def test_a_second_writer_waits_for_the_first(monkeypatch, command, status):
    def first_then_second(*arguments):
        if not second.ident:
            second.start()
            assert is_waiting.wait(60)
            assert not Path("out/model.genens").exists()
        return predict_rows(*arguments)

    statuses, is_waiting = [], threading.Event()
    second = threading.Thread(target=lambda: statuses.append(run(f"{command} --out out")))
    monkeypatch.setattr(atomic, "warn_of", lambda _: is_waiting.set())
    monkeypatch.setattr(predicting, "predict_rows", first_then_second)
    assert run("predict model.genens in --out out") == 0
    second.join()
    assert statuses == [status]
    assert written("out").items() >= written("alone").items()
    assert not Path("out/.genens-lock").exists()


@pytest.mark.parametrize("classes", [[3, 7], [False, True], ["a", "b"], [0.5, 7.25]])
def test_parquet_labels_have_the_targets_type_in_every_file(classes):
    table = table_of(0).assign(kind=classes * 30)
    recipe = genens.RidgeRegressor() if classes[0] == 0.5 else "naive-bayes"
    genens.save_model(genens.fit_table(table, "kind", recipe=recipe).model, "typed.genens")
    Path("new").mkdir()
    for name, kind in {"given": table["kind"], "none": None, "odd": "other"}.items():
        table.assign(kind=kind).to_parquet(f"new/{name}.parquet")
    table[:0].to_parquet("new/empty.parquet")
    assert run("predict typed.genens new --out out") == 0
    (schema,) = {pq.read_schema(path) for path in Path("out").glob("*.parquet")}
    expected = pa.array(classes).type
    assert schema.field("label").type == schema.field("prediction").type == expected
    assert pq.read_table("out/given.parquet")["label"].to_pylist() == classes * 30


def test_a_hive_folder_is_fitted_and_predicted_with_its_column():
    table = table_of(0).assign(year=2023 + np.arange(60) % 2).sort_values("year", kind="stable")
    table.reset_index(drop=True).to_parquet("hive", partition_cols=["year"], index=False)
    assert run("fit hive --target kind --recipe naive-bayes --out fit") == 0
    expected = genens.fit_table(table, "kind", recipe="naive-bayes").predictions["p_a"]
    assert run("predict fit/model.genens hive --out whole.csv") == 0
    assert run("predict fit/model.genens hive --out parts") == 0
    for found in (pd.read_csv("whole.csv"), pd.read_parquet("parts")):
        np.testing.assert_allclose(found["p_a"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("encoding", "option", "towns"),
    [("cp1250", "--encoding cp1250", ["Łódź", "Plzeň"]), ("cp1251", "", ["Москва", "я"])],
)
def test_the_encoding_of_the_fit_holds_unless_a_file_is_utf8(encoding, option, towns):
    table = pd.DataFrame({"town": towns * 10, "kind": ["a", "b"] * 10})
    table.to_csv("t.csv", index=False, encoding=encoding)
    assert run(f"fit t.csv --target kind --recipe naive-bayes --out fit {option}") == 0
    for later in (encoding, "utf-8"):
        table[1:2].to_csv("t.csv", index=False, encoding=later)
        found = genens.predict_table("fit/model.genens", "t.csv", keep_columns=True)
        assert (found["town"][0], found["prediction"][0]) == (towns[1], "b")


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
        ("other/model.genens in --out out", "not written by this model"),
        ("model.genens in/notes.* --out new", "names no table"),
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


def test_a_model_that_is_replaced_during_a_run_stops_it(monkeypatch, capsys):
    def refit_meanwhile(*arguments):
        shutil.copy("other/model.genens", "model.genens")
        return predict_rows(*arguments)

    monkeypatch.setattr(predicting, "predict_rows", refit_meanwhile)
    assert run("predict model.genens in --out out") == 2
    assert "model.genens changed during the run" in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_codes_keep_their_leading_zeros(suffix):
    table = table_of(0).assign(id=[f"{2 * at + 7:03}" for at in range(60)], kind=["01", "02"] * 30)
    save = {
        "csv": lambda rows: rows.to_csv("t.csv", index=False),
        "parquet": lambda rows: rows.to_parquet("t.parquet"),
        "jsonl": lambda rows: rows.to_json("t.jsonl", orient="records", lines=True),
    }[suffix]
    save(table)
    assert run(f"fit t.{suffix} --target kind --recipe naive-bayes --out fit") == 0
    found = pd.read_csv("fit/predictions.csv", dtype=str)
    assert found[["id", "label"]].to_numpy().tolist() == table[["id", "kind"]].to_numpy().tolist()
    save(table[:1].drop(columns="kind"))
    assert run(f"predict fit/model.genens t.{suffix} --out one.parquet") == 0
    assert pd.read_parquet("one.parquet").loc[0, ["id", "prediction"]].tolist() == ["007", "01"]

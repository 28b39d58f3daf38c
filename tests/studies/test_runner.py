"""However a study is run or disturbed, its results are the same."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import Future
from contextlib import closing

import pandas as pd
import pytest

from genens import InputError
from genens.parallel import Workers, start_workers
from genens.studies import Study
from genens.studies.store import Store

STUDY = """
metrics = ["error", "log_loss", "kl"]
[data.ringnorm]
rows = 60
[protocol]
labeled = 10
[models.subspaces]
type = "RandomSubspace"
n_estimators = 2
[models.network]
type = "TorchAgent"
make_module = "network.py:linear"
max_iter = 2
"""
# It counts its calls, and kills its own process at the call that a file "trap-N" names.
NETWORK = """
import os, signal
from pathlib import Path
from torch import nn

def linear(n_features, n_outputs):
    calls = Path(__file__).with_name("calls")
    with calls.open("a") as file:
        file.write(".")
    for armed in calls.parent.glob("trap-*"):
        if calls.stat().st_size >= int(armed.name[5:]):
            try:
                armed.unlink()
            except FileNotFoundError:
                continue
            os.kill(os.getpid(), signal.SIGKILL)
    return nn.Linear(n_features, n_outputs)
"""


def write_study(folder):
    (folder / "network.py").write_text(NETWORK)
    (folder / "study.toml").write_text(STUDY)
    return folder


def run(folder, **options):
    results = Study.from_file(folder / "study.toml").run(folder / "out", report=False, **options)
    assert results.failures.empty
    return results.frame.drop(columns="seconds")


def calls(folder):
    return (folder / "calls").stat().st_size


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    folder = write_study(tmp_path_factory.mktemp("calm"))
    assert len(run(folder)) == 20
    return folder


def assert_same(found, calm):
    pd.testing.assert_frame_equal(found, run(calm), check_exact=True)


def test_a_killed_study_resumes(tmp_path, calm):
    (write_study(tmp_path) / f"trap-{calls(calm) * 7 // 10}").touch()
    command = [sys.executable, "-m", "genens.cli", "study", "study.toml", "--out", "out"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == -signal.SIGKILL
    before = calls(tmp_path)
    assert_same(run(tmp_path), calm)
    assert 0 < calls(tmp_path) - before < calls(calm)


def test_a_users_network_scores_the_same_in_another_process(tmp_path, calm):
    # With one cell to run, only one process spends seconds on importing torch.
    shutil.copytree(calm / "out", write_study(tmp_path) / "out")
    with closing(sqlite3.connect(tmp_path / "out/cells.sqlite")) as database, database:
        database.execute("DELETE FROM cells WHERE rowid = 20")
    assert_same(run(tmp_path, jobs=2), calm)
    assert calls(tmp_path) == calls(calm) // 10


def failures(folder, doomed, jobs=1, scheduler=None):
    """Run 20 stand-ins for cells. The seventh kills its process once, and ``doomed`` always."""

    def work(trap, batch):
        if batch[0] == 7 and trap.exists():
            trap.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        if batch[0] == doomed:
            os.kill(os.getpid(), signal.SIGKILL)
        return [-batch[0]]

    (trap := folder / "trap").touch()
    with start_workers(work, {"a": trap}, jobs, scheduler) as workers:
        done = [one for batch in workers.run(range(20), lambda _: "a", 5) for one in batch]
    assert not trap.exists()
    assert sorted(part for part, _ in done) == list(range(20))
    return [part for part, result in done if result != -part]


def test_a_batch_that_meets_a_worker_as_it_dies_runs_again():
    refusals = [OSError()]

    def submit(name, batch):
        if refusals:
            raise refusals.pop()
        (future := Future()).set_result([10 * part for part in batch])
        return future

    batches = Workers(submit, lambda: 2, (OSError,)).run(range(20), lambda _: "a", 5)
    assert sorted(one for batch in batches for one in batch) == [(at, 10 * at) for at in range(20)]


def test_of_two_jobs_only_a_cell_that_always_kills_its_process_fails(tmp_path):
    assert failures(tmp_path, 15, jobs=2) == [15]


def test_workers_end_with_a_killed_parent():
    code = (
        "import os, signal\n"
        "from genens.parallel import start_workers\n"
        "with start_workers(max, {'x': 1}, 2, None) as workers:\n"
        "    print(workers.submit('x', 2).result(), flush=True)\n"
        "    os.kill(os.getpid(), signal.SIGKILL)\n"
    )
    # The output ends only when the last worker has let go of it.
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, b"2\n")


def local_cluster(n_workers, processes):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=n_workers,
        processes=processes,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


def test_a_dask_cluster_that_loses_a_worker(tmp_path):
    with local_cluster(1, processes=True) as cluster:
        assert not failures(tmp_path, None, scheduler=cluster.scheduler_address)


def test_a_dask_cluster_gives_the_same_results(tmp_path, calm):
    with local_cluster(1, processes=False) as cluster:
        assert_same(run(write_study(tmp_path), scheduler=cluster.scheduler_address), calm)


def test_a_scheduler_that_goes_away_leaves_the_finished_cells(tmp_path, calm, monkeypatch):
    add = Store.add
    with local_cluster(1, processes=False) as cluster, monkeypatch.context() as patch:
        patch.setattr(Store, "add", lambda *given: (add(*given), cluster.close()))
        with pytest.raises(InputError, match=r"scheduler .* went away\. Finished cells are kept"):
            run(write_study(tmp_path), scheduler=cluster.scheduler_address)
    assert Store(tmp_path / "out" / "cells.sqlite").records()
    assert_same(run(tmp_path), calm)


def test_an_edit_to_a_users_code_runs_its_cells_again(tmp_path, calm):
    run(write_study(tmp_path))
    (tmp_path / "network.py").write_text(NETWORK.replace("n_outputs)\n", "n_outputs, False)\n"))
    changed = run(tmp_path)["log_loss"] != run(calm)["log_loss"]
    assert changed.tolist() == [False] * 10 + [True] * 10

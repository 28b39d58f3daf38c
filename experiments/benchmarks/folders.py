"""Two runs of genens predict that race for one folder, and a rerun over many finished files.

The racers are forked, so that they start together. A rerun is the whole command. Exits with
status 1 if outputs mix, or if ten times the files take over twelve times as long.
"""

import io
import multiprocessing
import os
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr
from pathlib import Path

import pandas as pd

import genens
from genens.cli import main as genens_main

RACES, RACED_FILES, REPEATS = 20, 8, 3
MANY_FILES = (1_000, 10_000)
TABLE = pd.DataFrame({"x": [at / 7 for at in range(40)]})


def predict(arguments: str) -> int:
    with redirect_stderr(io.StringIO()):
        return genens_main(["predict", *arguments.split()])


def write_tables(folder: str, n_files: int, text: str) -> None:
    Path(folder).mkdir()
    for at in range(n_files):
        Path(folder, f"{at}.csv").write_text(text)


def is_mixed(out: str) -> bool:
    """Race both models. One must write every file, and the other be refused."""

    def run(model: str) -> None:
        start.wait()
        sys.exit(predict(f"{model}.genens raced --out {out}"))

    forking = multiprocessing.get_context("fork")
    start = forking.Barrier(2)
    runs = {model: forking.Process(target=run, args=[model]) for model in ("ant", "bee")}
    for process in runs.values():
        process.start()
    for process in runs.values():
        process.join()
    winners = [model for model, process in runs.items() if process.exitcode == 0]
    authors = [pd.read_csv(path)["prediction"][0][:3] for path in Path(out).glob("*.csv")]
    return len(winners) != 1 or authors != winners * RACED_FILES


def rerun_seconds(n_files: int) -> float:
    # A rerun opens no table, so these need no rows.
    write_tables(f"in{n_files}", n_files, "x\n")
    arguments, seconds = f"ant.genens in{n_files} --out out{n_files}", []
    assert predict(arguments) == 0
    for _ in range(REPEATS):
        start = sum(os.times()[2:4])
        command = [sys.executable, "-m", "genens.cli", "predict", *arguments.split()]
        subprocess.run(command, check=True, capture_output=True)
        seconds.append(sum(os.times()[2:4]) - start)
    return min(seconds)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in ("ant", "bee"):
            model = genens.NaiveBayes().fit(TABLE, [f"{name}{at // 20}" for at in range(40)])
            genens.save_model(model, f"{name}.genens")
        write_tables("raced", RACED_FILES, TABLE.to_csv(index=False))
        predict("ant.genens raced --out warm")
        n_mixed = sum(is_mixed(f"race{at}") for at in range(RACES))
        print(f"Races that left a mix: {n_mixed} of {RACES}", flush=True)
        few, many = map(rerun_seconds, MANY_FILES)
    print(f"A rerun takes {few:.2f} and {many:.2f} CPU seconds: {many / few:.1f} times as long")
    return int(n_mixed > 0 or many > 12 * few)


if __name__ == "__main__":
    sys.exit(main())

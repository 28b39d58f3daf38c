"""The peak memory of genens predict on 300,000 rows and on 10,000,000.

Name some of the cases, such as small.csv, to run only those.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import genens
from experiments.benchmarks.results_page import markdown, write_page

COLUMNS, CLASSES, BLOCK = 10, 3, 100_000
SHORT, LONG = 300_000, 10_000_000
CASES = ("model.csv", "small.csv", "small.parquet")
ROOT = Path(genens.__file__).parents[1]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


@dataclass
class Cost:
    seconds: float
    processor: float
    megabytes: float


def python(*arguments, expected=0):
    """Run Python on one thread, and return what that cost."""
    start, environment = time.perf_counter(), os.environ | ONE_THREAD | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == expected
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def command(text, expected=0):
    return python("-m", "genens.cli", *text.split(), expected=expected)


def table_of(n_rows, seed):
    centres = np.random.default_rng(0).normal(0, 0.8, (CLASSES, COLUMNS))
    rng = np.random.default_rng(seed)
    truth = rng.integers(CLASSES, size=n_rows)
    X = pd.DataFrame(centres[truth] + rng.normal(size=(n_rows, COLUMNS)))
    return X.round(3).add_prefix("x"), truth


def write_rows(name, n_rows):
    """Write one block of rows again and again, since making them takes as long as predicting."""
    block = table_of(min(BLOCK, n_rows), 2)[0]
    if name.endswith(".parquet"):
        table = pa.Table.from_pandas(block)
        pq.write_table(pa.concat_tables([table] * (n_rows // len(block))), name)
        return
    header, body = block.to_csv(index=False).split("\n", 1)
    with Path(name).open("w") as file:
        file.writelines([header + "\n", *[body] * (n_rows // len(block))])


@contextmanager
def fitted_models():
    """Work in a folder that has the default model.genens, and its distilled small.genens."""
    compileall.compile_dir(ROOT / "genens", quiet=1)  # As pip does.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        X, truth = table_of(2000, 1)
        X.assign(y=np.where(X.index < 100, truth, None)).to_csv("train.csv", index=False)
        command("fit train.csv --target y --out . --distill")
        yield


def main():
    rows = {}
    with fitted_models():
        imports = python("-c", "import torch, pandas, sklearn").megabytes
        for case in sys.argv[1:] or CASES:
            (model, kind), costs = case.split("."), []
            for n_rows in (SHORT, LONG):
                write_rows(f"in.{kind}", n_rows)
                costs.append(command(f"predict {model}.genens in.{kind} --out out.{kind}"))
            short, long = costs
            rows[f"{model}.genens, {kind} to {kind}"] = {
                f"MB at {SHORT:,} rows": round(short.megabytes),
                f"MB at {LONG:,}": round(long.megabytes),
                "ratio": round(long.megabytes / short.megabytes, 2),
                "processor µs a row": round(1e6 * long.processor / LONG, 1),
            }
            print(rows, flush=True)
    note = (
        f"Peak resident memory, on one thread, with {COLUMNS} numeric columns and {CLASSES} "
        f"classes. Importing torch, pandas and scikit-learn alone takes {imports:.0f} MB."
    )
    table = markdown(pd.DataFrame(rows, dtype=object).T)
    write_page("predict_memory", "Memory of predict", [note, table])


if __name__ == "__main__":
    main()

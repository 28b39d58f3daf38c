"""The commands' start-up beside their libraries' imports, and two workers beside one.

It measures time on the clock, and so needs an idle machine with two cores.
"""

import os
import shutil
from functools import partial
from pathlib import Path

import pandas as pd

from experiments.benchmarks.predict_memory import command, fitted_models, python, write_rows
from experiments.benchmarks.results_page import markdown, write_page

REPEATS, FILES, FILE_ROWS = 3, 4, 500_000


def start_up():
    write_rows("one.csv", 1)
    runs = {
        "`import torch, pandas, sklearn`": lambda: python("-c", "import torch, pandas, sklearn"),
        "one row, model.genens": lambda: command("predict model.genens one.csv --out out.csv"),
        "one row, small.genens": lambda: command("predict small.genens one.csv --out out.csv"),
    }
    return compared(runs)


def slips():
    pd.read_csv("train.csv").to_parquet("train.parquet")
    texts = {
        "a missing file": "fit absent.csv --target y --out out",
        "a missing model": "predict absent.genens train.csv",
        "a wrong column, CSV": "fit train.csv --target why --out out",
        "a wrong column, Parquet": "fit train.parquet --target why --out out",
    }
    runs = {name: partial(command, text, expected=2) for name, text in texts.items()}
    return compared({"`import torch`": partial(python, "-c", "import torch")} | runs)


def compared(runs):
    # Taking turns spreads any drift of the machine over all.
    rounds = [{name: run().seconds for name, run in runs.items()} for _ in range(REPEATS)]
    seconds = pd.DataFrame(rounds).median()
    return pd.DataFrame({"seconds": seconds, "ratio": seconds / seconds.iloc[0]})


def workers():
    Path("in").mkdir()
    write_rows("in/0.csv", FILE_ROWS)
    for at in range(1, FILES):
        shutil.copy("in/0.csv", f"in/{at}.csv")
    runs = {f"`--jobs {n}`": f"predict model.genens in --out out{n} --jobs {n}" for n in (1, 2)}
    seconds = pd.Series({name: command(text).seconds for name, text in runs.items()})
    assert Path("out1/1.csv").read_bytes() == Path("out2/1.csv").read_bytes()
    return pd.DataFrame({"seconds": seconds, "times as fast": seconds.iloc[0] / seconds})


def main():
    load = os.getloadavg()[0]
    with fitted_models():
        paragraphs = [
            f"Each process has one thread. The machine has {os.cpu_count()} cores, and its load "
            f"was {load:.1f} at the start. From start to exit, as the median of {REPEATS} runs:",
            markdown(start_up().round(2)),
            "Until a slip is reported:",
            markdown(slips().round(2)),
            f"The default model on {FILES} CSV files of {FILE_ROWS:,} rows, start-up included:",
            markdown(workers().round(2)),
        ]
    write_page("predict_speed", "Speed of predict", paragraphs)


if __name__ == "__main__":
    main()

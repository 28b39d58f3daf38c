"""The examples of the README and the manual, run page by page in an empty folder.

A ``python`` block is executed, a ``genens`` command in an ``sh`` block is run, and a ``toml`` block
is parsed, and saved if it has a ``title="file name"``. A block without a language is a synopsis.
"""

import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from genens.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(python|sh|toml)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


def customers(n_rows, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    return pd.DataFrame(
        {
            "id": [f"C{seed}{row:03}" for row in range(n_rows)],
            "age": rng.normal(35 + 10 * kind, 6).round(),
            "income": rng.normal(40_000 + 20_000 * kind, 9000).round(-2),
            "region": rng.choice(["north", "south", "west"], n_rows),
            "segment": np.array(["basic", "plus", "premium"])[kind],
        }
    )


def tickets(n_rows, seed):
    rng = np.random.default_rng(seed)
    phrases = {
        "billing": ["I was charged twice", "Where is my invoice", "Please refund the payment"],
        "login": ["The reset link never arrives", "My password is refused", "I am locked out"],
    }
    queues = rng.choice(list(phrases), n_rows)
    minutes = pd.to_timedelta(rng.integers(100_000, size=n_rows), unit="min")
    return pd.DataFrame(
        {
            "ticket": [f"T-{seed}{row:03}" for row in range(n_rows)],
            "opened": pd.Timestamp("2025-03-03") + minutes,
            "plan": rng.choice(["basic", "pro"], n_rows),
            "message": [f"{rng.choice(phrases[q])}, account {rng.integers(9999)}" for q in queues],
            "queue": queues,
        }
    )


def fill_in_suggestions():
    """Do what the pages ask of their reader between two commands."""
    for file in Path().glob("round*.csv"):
        answers = customers(200, 0)["segment"].to_numpy()
        asked = pd.read_csv(file)
        asked.assign(segment=answers[asked["row"] - 1]).to_csv(file, index=False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for make, target in [(customers, "segment"), (tickets, "queue")]:
        table = make(200, 0)
        table[target] = table[target].where(table.index < 40)
        table.to_csv(f"{make.__name__}.csv", index=False)
        make(20, 1).drop(columns=target).to_csv(f"new-{make.__name__}.csv", index=False)
    table, rng = tickets(200, 0), np.random.default_rng(0)
    queue = table.pop("queue")
    guesses = {f"llm_{one}": queue.mask(rng.random(200) < 0.2, "login") for one in "abc"}
    table[["message"]].assign(**guesses).to_csv("guesses.csv", index=False)
    yield
    plt.close("all")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, capsys):
    names = {"__name__": "example"}
    for language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).write_text(code, "utf-8")
        if language == "toml":
            assert tomllib.loads(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for command in re.findall(r"^genens (.*)", code, re.MULTILINE):
                status = main(shlex.split(command, comments=True))
                assert status == 0, f"genens {command}\n{capsys.readouterr().err}"
                fill_in_suggestions()

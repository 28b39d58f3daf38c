"""The examples of the README and the manual, run page by page in an empty folder.

A ``python`` block is executed, a ``genens`` command in an ``sh`` block is run, and a ``toml`` block
is parsed. A block with a ``title="file name"`` is saved. One without a language is only shown.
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
from tests.tables import photos, tiny_image_encoder

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(python|sh|toml|csv)(?: title="(.+?)")?\n(.*?)^```', re.S | re.M)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
N_ROWS, N_LABELS = 120, 40
# The pool is not the subject here, and its network takes much of its time.
QUICKLY = ["--preset", "fast", "--without", "mlp"]


def customers(n_rows, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    return pd.DataFrame(
        {
            "id": [f"C{seed}{row:03}" for row in range(n_rows)],
            "age": rng.normal(35 + 10 * kind, 6).round(),
            "income": rng.normal(40_000 + 20_000 * kind, 9000).round(2),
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
    minutes = pd.to_timedelta(np.sort(rng.integers(100_000, size=n_rows)), unit="min")
    return pd.DataFrame(
        {
            "ticket": [f"T-{seed}{row:03}" for row in range(n_rows)],
            "opened": pd.Timestamp("2025-03-03") + minutes,
            "message": [f"{rng.choice(phrases[q])}, account {rng.integers(9999)}" for q in queues],
            "queue": queues,
        }
    )


def input_tables():
    """The reader's own files, by the names that the pages give them."""
    people, asked, rng = customers(N_ROWS, 0), tickets(N_ROWS, 0), np.random.default_rng(0)
    first, new = people.index < N_LABELS, customers(20, 1).drop(columns="segment")
    features, segment = people.drop(columns="segment"), people.segment
    picked = people.groupby("segment").cumcount() < 10

    def guesses():
        return asked.queue.mask(rng.random(N_ROWS) < 0.2, "login")

    return {
        "all-labelled.csv": people,
        "customers.csv": people.assign(segment=segment.where(first)),
        "picked.csv": people.assign(segment=segment.where(picked)),
        "leads.csv": features.assign(buys=np.where(first & (segment != "basic"), "yes", "")),
        "incomes.csv": people.assign(income=people.income.where(first)),
        "new-customers.csv": new,
        "days/monday.csv": new,
        "tickets.csv": asked.assign(queue=asked.queue.where(first)),
        "guesses.csv": asked[["message"]].assign(**{f"llm_{one}": guesses() for one in "abc"}),
        "ann.csv": asked[["ticket"]].assign(label=guesses())[N_LABELS:100],
        "bo.csv": asked[["ticket"]].assign(label=guesses())[60:],
    }


@pytest.fixture
def folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("days").mkdir()
    for name, table in input_tables().items():
        table.to_csv(name, index=False)
    if page.name == "images.md":
        pytest.importorskip("transformers")
        # A folder of that name takes the place of the download.
        tiny_image_encoder(tmp_path / "facebook/dinov2-small")
        photos(Path("photos"))
        photos(Path("new-photos"), n_rows=6, n_labels=0)
    # The command reads its options and its table. The page's own tests serve it.
    monkeypatch.setattr("genens.page.server.serve", lambda *_: None)
    yield
    plt.close("all")


def run(command, capsys):
    arguments = shlex.split(command, comments=True)
    if arguments[0] in ("fit", "label") and "--recipe" not in arguments:
        arguments += QUICKLY
    assert main(arguments) == 0, f"genens {command}\n{capsys.readouterr().err}"
    if arguments[0] == "suggest":
        # Do what the page asks of its reader.
        file, answers = arguments[arguments.index("--out") + 1], customers(N_ROWS, 0).segment
        rows = pd.read_csv(file)
        rows.assign(segment=answers.to_numpy()[rows["row"] - 1]).to_csv(file, index=False)


@pytest.mark.usefixtures("folder", "without_figures")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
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
        elif language == "sh":
            for command in re.findall(r"^genens (.*)", code, re.MULTILINE):
                run(command, capsys)

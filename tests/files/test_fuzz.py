"""Damaged files and odd cells are read or refused, and nothing else is raised.

GENENS_FUZZ_ROUNDS sets the number of seeds, for a longer run.
"""

import json
import os
import random
import re
from contextlib import suppress

import pandas as pd
import pytest

from genens.data.devices import CPU
from genens.data.schema import Schema
from genens.datasets import read
from genens.errors import InputError
from tests.files.writers import WRITERS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDS = range(int(os.environ.get("GENENS_FUZZ_ROUNDS", "25")))
CELLS = [
    *("1,234.5", "$56.7M", "(12%)", "3 kg", "007", "1e3", "[1, 2.5]", "it's; so", "18:15"),
    *("3 mars 2024", "Sep-63", "13/02/24 6:15 PM", "2024-03-01T09:00-05:00", "P1DT2H", "2 days"),
    *("Tue Feb 24 11:35:52 +0000 2015", "0001-01-01 00:00+01:00", "9999-12-31 23:00-04:00"),
]
PIECES = [
    *"\n\r\t ,;|\"'\\{}[]()%?#@:+-./09eé²٣İ\0",
    *("", "9" * 400, "e999", "inf", "NA", "Total", "null", "\\ud800", "@data", "{0 1}", "sep="),
]
NAMES, ROWS = ["n", "cell", "y"], [[at / 4, one, "ab"[at % 2]] for at, one in enumerate(CELLS)]
FILES = {
    **{suffix: WRITERS[suffix](NAMES, ROWS) for suffix in ("csv", "arff", "dat")},
    "txt": "Title\nn;m;y\n(kg);(m);\n1,5;2;a\n2,5;3\n1;4;b\nTotal;9;\n",
    "sparse.arff": "@relation 'r: -C 1'\n@attribute y {0,1}\n@attribute x real\n"
    "@attribute d date yyyy-MM-dd\n@data\n{0 1,1 2.5,2 2024-01-02}\n{2 2024-03-04} {2}\n",
    "jsonl": "\n".join(json.dumps({"v": [n, 1], "u": {"c": one}, "y": y}) for n, one, y in ROWS),
}


def damaged(text, rng):
    """Return the text with a few of its tokens replaced, doubled or moved."""
    tokens = re.findall(r"(?s)\w+|.", text) or [""]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens))
        tokens[at] = rng.choice([*rng.sample(PIECES, 3), rng.choice(tokens), 2 * tokens[at]])
    return "".join(tokens[: rng.randrange(len(tokens) * 8)])


def encodes(X, later, kinds=None):
    with suppress(InputError):
        return len(Schema.fit(X, [kinds]).encode(later, CPU)) == len(later)
    return False


@pytest.mark.parametrize("suffix", FILES)
def test_damaged_files(write, suffix):
    n_read = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        text = damaged(FILES[suffix], rng).encode(rng.choice(["utf-8", "cp1251"]), "replace")
        with suppress(InputError):
            X = read(write(text, f"t.{suffix}"), "y").X
            n_read += not isinstance(X, pd.DataFrame) or encodes(X, X)
    assert 0 < n_read < len(SEEDS)


def test_odd_cells():
    n_read = 0
    for seed in range(4 * len(SEEDS)):
        rng = random.Random(seed)
        cell = rng.choice(CELLS)
        usual = [re.sub(r"\d(?!.*\d)", str(at), cell) for at in range(10)] * 2
        odd = [damaged(cell, rng) for _ in range(6)]
        X, later = (pd.DataFrame({"c": usual + more}) for more in (odd[:1], odd))
        kind = rng.choice([None, None, None, "date", "numeric", "vector"])
        n_read += encodes(X, later, kind and {"c": kind})
    assert len(SEEDS) < n_read < 4 * len(SEEDS)

"""A table with unique strings planted in it, and the search for them in what genens writes.

``python -m tests.storage.planted`` searches all outputs of the default models, for classes and for
a number. Exits with status 1 if one gives a string away.
"""

import io
import sys
import tempfile
import zipfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from genens.cli import main
from tests.tables import messages


def planted_table(n_rows=150, seed=0):
    """Return a table of text, and 50 strings that each stand in one to four of its rows."""
    rng, (X, y) = np.random.default_rng(seed), messages(n_rows, seed=seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(3e7, size=n_rows), "s")
    table = X.assign(
        customer_id=[f"C{at:06d}" for at in range(n_rows)],
        plan=rng.choice(["basic", "plus", "gold"], n_rows),
        amount=(50 + 10 * y + rng.normal(size=n_rows)).round(4).astype(str),
        weight=rng.normal(size=n_rows).round(4).astype(str),
        day=days.astype(str),
        team=np.where(np.arange(n_rows) < n_rows // 3, np.array(["ash", "elm", "oak"])[y], ""),
    ).astype(object)

    def card():
        return "4" + "".join(map(str, rng.integers(10, size=15)))

    def address():
        return "".join(rng.choice(list("bcdfghjklmnpqrstvwxz"), 10)) + "@example.com"

    secrets = []
    counts = {"message": 14, "plan": 14, "customer_id": 10, "amount": 6, "weight": 3, "day": 3}
    for column, count in counts.items():
        rows = iter(rng.permutation(n_rows))
        for at in range(count):
            secrets.append(secret := card() if at % 2 else address())
            for _ in range(1 + at % 4 if column in ("message", "plan") else 1):
                row = next(rows)
                is_inside = column == "message" and at % 3
                table.loc[row, column] = f"{table.message[row]} {secret}" if is_inside else secret
    return table, secrets


def unpacked(content):
    """Yield a file's bytes, then those of every tensor and archive member in it."""
    yield content
    if content[4:10] == b'\0\0\0\0{"':
        parts = [one.tobytes() for one in safetensors.numpy.load(content).values()]
    elif zipfile.is_zipfile(io.BytesIO(content)):
        archive = zipfile.ZipFile(io.BytesIO(content))
        parts = list(map(archive.read, archive.namelist()))
    else:
        parts = []
    for part in parts:
        yield from unpacked(part)


def spellings(secret):
    """Return the bytes that would give a string away. Of an address, its name is enough."""
    texts = {secret.partition("@")[0], secret.partition("@")[0].upper()}
    found = set()
    if secret.lstrip("-").replace(".", "", 1).isdigit():
        number = float(secret)
        texts |= {repr(number)} | ({f"{number:,.0f}"} if number > 1e6 else set())
        found = {np.float64(number).tobytes()}
        found |= {np.int64(secret).tobytes()} if secret.isdigit() else set()
    return found | {one.encode(how) for one in texts for how in ("utf-8", "utf-16le", "utf-32le")}


def found_in(content, secrets):
    whole = b"\n".join(unpacked(content))
    return [secret for secret in secrets if any(one in whole for one in spellings(secret))]


def leaks():
    """Yield each output that lists no rows on purpose, with the planted strings in it."""
    table, secrets = planted_table()
    price = (pd.to_numeric(table.weight, errors="coerce").abs() + 1).where(table.team != "")
    for out, rows in {"classes": table, "number": table.assign(team=price)}.items():
        rows.to_csv("table.csv", index=False)
        for command in (
            f"fit table.csv --target team --distill --out {out}",
            f"diversity {out}/model.genens table.csv --out {out}/diversity.html",
        ):
            with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
                assert main(command.split()) == 0, said.getvalue()
        for path in sorted(Path(out).iterdir()):
            if path.name not in ("predictions.csv", "suspect_labels.csv"):
                yield path, found_in(path.read_bytes(), secrets)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        found = dict(leaks())
    print(*(f"{path}: {len(own)} of 50" for path, own in found.items()), sep="\n")
    sys.exit(any(found.values()))

"""A table with unique strings planted in it, and the search for them in what genens writes."""

import io
import zipfile

import numpy as np
import pandas as pd
import safetensors.numpy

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

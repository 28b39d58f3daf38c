"""Input past a limit is refused, and input within one is read, under caps on memory and time.

The limits have their real sizes in the full run, which has GENENS_DATA, and else a tenth.
"""

import gzip
import io
import os
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from genens import limits
from tests.capped import run_capped
from tests.files.writers import SHEET, as_xlsx, parquet, with_part, zipped

SCALE = 1 if os.environ.get("GENENS_DATA") else 10
MOST = {one: one.most // SCALE for one in vars(limits).values() if isinstance(one, limits.Limit)}
COLUMNS, LINE, SIZE = map(MOST.get, (limits.COLUMNS, limits.LINE_LENGTH, limits.DECOMPRESSED_SIZE))
READ_EACH = """
from genens import limits
for limit in vars(limits).values():
    if isinstance(limit, limits.Limit):
        vars(limit)["most"] //= {scale}
from genens.datasets import read
from genens.errors import InputError
import os
for path, target in {jobs!r}:
    # Each file gets a process with its own caps, but the imports are paid only once.
    if not os.fork():
        try:
            print(read(path, target).X.shape, flush=True)
        except InputError as error:
            print(error, flush=True)
        os._exit(0)
    if os.wait()[1]:
        print("crashed", flush=True)
"""
BOOK = as_xlsx(["x", "z"], [[1, 2], [3, 4]])


def past(limit):
    return f"more than {MOST[limit]:,} {limit.what}"


def repeated(start, piece, count, end=""):
    """Return gzip members that unpack to ``start + piece * count + end``, but are small."""
    per_member = max(2**20 // len(piece), 1)
    members, rest = divmod(count, per_member)
    parts = [start, piece * per_member, piece * rest + end]
    first, middle, last = (gzip.compress(part.encode()) for part in parts)
    return first + middle * members + last


def arff(n_attributes, row):
    declared = "".join(f"@attribute a{at} real\n" for at in range(n_attributes))
    return f"@relation r\n{declared}@data\n{row}\n"


def claiming(archive, size):
    """Return a zip file whose last member claims another size."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
    rows = page.partition("## Limits")[2].partition("## ")[0].splitlines()
    stated = [row.split("|")[2].strip() for row in rows if row.startswith("| ")][1:]
    known = [limit.most for limit in MOST]
    assert sorted(stated) == sorted(f"{most:,}" for most in [*known, limits.PIXELS])


def too_many_columns_classes_labels_or_categories():
    ones = ",".join("1" * (COLUMNS + 1))
    values = ",".join(map(str, range(MOST[limits.CATEGORIES] + 1)))
    classes = [f"c{at}" for at in range(MOST[limits.CLASSES] + 1)]
    rows = "".join(f"0,{name}\n" for name in classes)
    nominal = "@relation r\n@attribute x real\n@attribute c {{{}}}\n@data\n{}"
    attributes = repeated("@relation r\n", "@attribute a real\n", MOST[limits.SPARSE_COLUMNS] + 1)
    return (
        (f"{ones}\n{ones}\n", None, "line 1 has " + past(limits.COLUMNS)),
        (repeated("", ",", (LINE - 1) // SCALE**2, "x"), None, past(limits.COLUMNS)),
        (arff(COLUMNS + 1, ones), None, past(limits.COLUMNS)),
        (attributes, None, past(limits.SPARSE_COLUMNS)),
        (nominal.format(values, "0,0"), None, "line 3 has " + past(limits.CATEGORIES)),
        ("x,class\n" + rows, "class", past(limits.CLASSES)),
        (nominal.format(",".join(classes), rows), None, past(limits.CLASSES)),
        (arff(MOST[limits.LABELS] + 2, "{}"), "a[1-9]*", past(limits.LABELS)),
    )


def too_long_a_line_or_too_large_a_file():
    too_large, table = past(limits.DECOMPRESSED_SIZE), zipped({"t.csv": "x\n1\n"})
    return (
        (repeated("x\n", "a", LINE + 1), None, "line 2 has " + past(limits.LINE_LENGTH)),
        (repeated(arff(2, "1,2"), "a", LINE + 1), None, "line 6 has " + past(limits.LINE_LENGTH)),
        (repeated("", "a", SIZE - 1), None, past(limits.LINE_LENGTH)),
        (repeated("", "1,2\n", SIZE // 4 + 1), None, too_large),
        (claiming(table, SIZE + 1), None, too_large),
        (claiming(table, 2), None, "damaged"),
    )


def workbooks_that_grow_when_read():
    def sheet(old, new):
        return with_part(BOOK, SHEET, lambda xml: xml.replace(old, new))

    laughs = "".join(f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(10))
    doctype = f'<!DOCTYPE worksheet [<!ENTITY e0 "1">{laughs}]><worksheet'.encode()
    entities = with_part(
        sheet(b"<v>4<", b"<v>&e10;<"), SHEET, lambda xml: xml.replace(b"<worksheet", doctype)
    )
    return (
        (claiming(BOOK, SIZE + 1), None, past(limits.DECOMPRESSED_SIZE)),
        (sheet(b"A1:B3", b"A1:XFD1048576"), None, "(2, 2)"),
        (sheet(b'<row r="3"', b'<row r="99999999999"'), None, "damaged"),
        (entities, None, "damaged"),
    )


def parquet_files_that_grow_when_read():
    long_text = pa.DictionaryArray.from_arrays(np.zeros(SIZE // 10**5 + 1, np.int32), ["a" * 10**5])
    # The footer of a small file, with its one row group listed again and again.
    zeros = parquet({"x": np.zeros(10**6, np.int8)})
    metadata, group = (pq.read_metadata(pa.BufferReader(zeros)) for _ in range(2))
    for _ in range(SIZE // (8 * 10**6)):
        metadata.append_row_groups(group)
    metadata.write_metadata_file(footer := io.BytesIO())
    return (
        (parquet({"s": long_text}, store_schema=False), None, past(limits.DECOMPRESSED_SIZE)),
        (zeros[:-4] + footer.getvalue()[4:], None, past(limits.DECOMPRESSED_SIZE)),
    )


def large_input_within_the_limits_is_read():
    rows = "\n".join(",".join([f"{row}.5"] * (COLUMNS // 2)) for row in range(5))
    classes = "".join(f"0,c{at}\n" for at in range(MOST[limits.CLASSES]))
    return (
        (",".join("x" * (COLUMNS // 2)) + "\n" + rows, None, f"(5, {COLUMNS // 2})"),
        (arff(COLUMNS + 1, "{5 1}\n{}"), None, f"(2, {COLUMNS})"),
        (repeated('x,text\n1,a\n2,"', "a", LINE - 4, '"\n'), None, "(2, 2)"),
        ("x,class\n0,\n" + classes, "class", f"({MOST[limits.CLASSES] + 1}, 1)"),
    )


def no_pattern_backtracks_on_a_long_line():
    pieces = ("1", "1,", "1 ", "'", "\\'", '" ', " ", "{", "0 1,", "%\n")
    runs = [piece * 100_000 for piece in pieces]
    return (
        *((arff(2, f"1,2\n{{{run}x"), None, ", line ") for run in runs),
        *((arff(2, f"{run}x"), None, ", line ") for run in runs),
        *((f'x;class\n1;a\n2;"{run.replace(chr(34), "")}x"\n', "class", "(2, 1)") for run in runs),
        ("x,class\n1," + "9" * 5000 + "\n1e" + "9" * 5000 + "%,1\n", "class", "(2, 1)"),
    )


GROUPS = [
    too_many_columns_classes_labels_or_categories,
    too_long_a_line_or_too_large_a_file,
    workbooks_that_grow_when_read,
    parquet_files_that_grow_when_read,
    large_input_within_the_limits_is_read,
    no_pattern_backtracks_on_a_long_line,
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each group, what each (content, target, expected) must print, and what it printed."""
    cases = [(group, *case) for group in GROUPS for case in group()]
    folder, jobs = tmp_path_factory.mktemp("limits"), []
    for at, (_, content, target, _) in enumerate(cases):
        (folder / f"t{at}").write_bytes(content.encode() if isinstance(content, str) else content)
        jobs.append((str(folder / f"t{at}"), target))
    printed = run_capped(READ_EACH.format(jobs=jobs, scale=SCALE), gigabytes=2, cpu_seconds=90)
    return list(zip(cases, printed.splitlines(), strict=True))


@pytest.mark.parametrize("group", GROUPS)
def test_each_file_is_read_or_refused(outcomes, group):
    for (own, *_, expected), line in outcomes:
        assert own is not group or expected in line

import csv
import os
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest

from genens.data.cells import TextColumn
from genens.datasets import read
from genens.errors import InputError
from genens.files.formats import read_table
from genens.files.table import FileOptions
from tests.files.writers import COMPRESSORS, WRITERS, as_csv, zipped

NAMES = ["size", "town", "class"]
ROWS = [[1.5, "Zürich", "yes"], [-2.25, "Oslo", "no"], [None, "Oslo", None]]
CSV = as_csv(NAMES, ROWS)
WORDS = ["Oslo", "São Paulo", "a,b", "a;b", "x|y", 'say "hi"', "it's", "5% {x}", "two\nlines", "=1"]


def cells(data):
    frame = pd.concat([data.X, data.y], axis=1).astype(object)
    return list(frame), frame.where(frame.notna(), None).to_numpy().tolist()


def test_every_format_gives_what_csv_does(write_table, write):
    data, expected = read(write_table(NAMES, ROWS), "class"), read(write(CSV), "class")
    assert cells(data) == (NAMES, ROWS)
    pd.testing.assert_frame_equal(data.X, expected.X)
    pd.testing.assert_series_equal(data.y, expected.y)
    assert data.notes == ()


def test_every_format_can_be_read_as_text(write_table):
    table = read_table(write_table(NAMES, ROWS), FileOptions(header=True), [])
    assert table.names == NAMES
    assert table.columns[0].tolist() == ["1.5", "-2.25", ""]
    assert table.columns[2].tolist()[:2] == ["yes", "no"]


def test_the_content_decides_the_format(write_table, tmp_path):
    path = write_table(NAMES, ROWS).rename(tmp_path / "misnamed.txt")
    assert cells(read(path, "class")) == (NAMES, ROWS)


def test_a_file_cut_off_in_a_row_is_refused(write_table):
    path = write_table(NAMES, [*ROWS, [7.5, "Lima", "no"]])
    path.write_bytes(path.read_bytes()[:-6])
    place = {".csv": "line 5: ", ".arff": "line 9: ", ".dat": "line 11: "}.get(path.suffix, "")
    with pytest.raises(InputError, match=f"{place}.*cut off"):
        read(path)


def random_table(rng):
    n_rows = int(rng.integers(3, 30))
    makers = [
        lambda: [
            float(f"{x:.7g}") + 0.0 for x in rng.normal(size=n_rows) * 10.0 ** rng.integers(-6, 6)
        ],
        lambda: rng.integers(-5000, 5000, n_rows).tolist(),
        lambda: rng.choice(WORDS, n_rows).tolist(),
    ]
    columns = [makers[kind]() for kind in rng.integers(0, 3, rng.integers(1, 6))]
    columns.append(rng.choice(["yes", "no", "größer"], n_rows).tolist())
    rows = [
        [None if rng.random() < 0.15 else cell for cell in row]
        for row in zip(*columns, strict=True)
    ]
    # A row is never empty, and the first number shows the decimal mark.
    rows = [[at + 0.5, *row] for at, row in enumerate(rows)]
    return [f"größe {at}" for at in range(len(columns))] + ["class"], rows


def random_csv(rng, names, rows):
    separator, mark = rng.choice(list(",;\t|")), rng.choice([".", ","])
    missing = rng.choice(["", "?"])
    spelt = [
        [
            missing if c is None else c if isinstance(c, str) else repr(c).replace(".", mark)
            for c in row
        ]
        for row in rows
    ]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    title = rng.choice(["", "\n\n", "A survey\n", "A survey\n\n"])
    return title + as_csv(names, spelt, str(separator), int(quoting))


def randomly_saved(rng, suffix, names, rows):
    content = random_csv(rng, names, rows) if suffix == "csv" else WRITERS[suffix](names, rows)
    if isinstance(content, str):
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
        content = content.replace("\n", rng.choice(["\n", "\r\n", "\r"])).encode(encoding)
    packing = rng.choice(["", "zip", *COMPRESSORS])
    if packing == "zip":
        return zipped({f"data/t.{suffix}": content}), "t.zip"
    if packing:
        return COMPRESSORS[packing](content), f"t.{suffix}.{packing}"
    return content, f"t.{suffix}"


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_random_table_reads_back_however_it_is_saved(write, suffix):
    for seed in range(100 if suffix == "csv" else 15):
        rng = np.random.default_rng(seed)
        names, rows = random_table(rng)
        data = read(write(*randomly_saved(rng, suffix, names, rows)), "class")
        assert cells(data) == (names, rows), seed


def test_long_columns_are_converted_as_python_does(write):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=3000) * 10.0 ** rng.integers(-300, 300, 3000)).tolist()
    rows = [[number, None if at % 7 < 2 else at, None, "a"] for at, number in enumerate(numbers)]
    for suffix in ("csv", "dat"):
        path = write(WRITERS[suffix](["x", "n", "none", "class"], rows), f"t.{suffix}")
        assert cells(read(path, "class"))[1] == rows


@pytest.mark.parametrize("blank", ["", "?"])
def test_both_converters_take_the_same_numbers(monkeypatch, blank):
    rng = np.random.default_rng(0)
    spellings = {"".join(rng.choice(list("019.e-+E?"), rng.integers(0, 5))) for _ in range(400)}
    columns = [TextColumn.of([cell, "1"]) for cell in sorted(spellings)]
    by_python = [each.floats(blank) for each in columns]
    monkeypatch.setattr("genens.data.cells._LONG_TEXT", 0)
    np.testing.assert_equal([each.floats(blank) for each in columns], by_python)
    assert 20 < sum(numbers is not None for numbers in by_python) < len(columns) - 20


def test_a_named_utf_16_needs_no_mark(write):
    assert cells(read(write(CSV.encode("utf-16-le")), "class", encoding="UTF-16")) == (NAMES, ROWS)


def test_a_zip_may_hold_clutter_beside_its_table(write):
    clutter = dict.fromkeys(["d/", "d/README.txt", "d/t.names", "__MACOSX/d/._t", ".DS_Store"], "")
    content = zipped({**clutter, "d/t.csv.gz": COMPRESSORS["gz"](CSV.encode())})
    assert cells(read(write(content, "t.zip"), "class")) == (NAMES, ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": CSV, "b.csv": CSV}), "holds 'a.csv', 'b.csv'. Unpack it"),
        (zipped({"a.arff": "", "a.xml": ""}), "Unpack it"),
        (zipped({"folder/": ""}), "holds no file"),
        (zipped({"a.xml": "<a/>"}), r"no \.xml files"),
        (zipped({"a.csv": CSV, "license-plates.csv": CSV}), "Unpack it"),
        (zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2), "uncommon kind"),
        (zipped({"a.csv": CSV}, zipfile.ZIP_STORED).replace(b"Oslo", b"Lima"), "damaged"),
        (zipped({"mimetype": "", "content.xml": ""}), "xlsx or CSV"),
        (zipped({"a": zipped({"b": zipped({"c": zipped({"d.csv": CSV})})})}), "again and again"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "old Excel workbook"),
    ],
)
def test_other_archives_are_explained(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content, "t.zip"))


def test_content_that_is_measured_first_is_kept_whole(write, monkeypatch):
    monkeypatch.setattr("genens.files.text._CHUNK", 7)
    monkeypatch.setattr("genens.files.text._KEPT_UNMEASURED", 10)
    for content in (CSV, COMPRESSORS["xz"](CSV.encode()), zipped({"t.csv": CSV})):
        assert cells(read(write(content), "class")) == (NAMES, ROWS)


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CSV.encode()], daemon=True).start()
    assert cells(read(pipe, "class")) == (NAMES, ROWS)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_damaged_bytes_raise_nothing_but_input_errors(write, suffix):
    whole, rng, refused = WRITERS[suffix](NAMES, ROWS), np.random.default_rng(0), 0
    for _ in range(150):
        content = bytearray(whole)
        content[rng.integers(len(content))] = rng.integers(256)
        try:
            read(write(bytes(content)))
        except InputError:
            refused += 1
    assert refused > 10


def test_an_option_that_does_not_apply_is_noted(write):
    assert read(write(CSV), sheet="a").notes == ("Ignored, as the file is a text file: --sheet.",)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("birds-train.arff.gz", (322, 260, 19)),
        ("flags.arff.gz", (194, 19, 7)),
        ("genbase.arff.gz", (662, 1186, 27)),
        ("hierarchical-train.arff.gz", (800, 82, 364)),
        ("Music.arff.gz", (592, 71, 6)),
        ("Music_missing_classes.arff.gz", (592, 71, 6)),
        ("Enron.arff.bz2", (1702, 1001, 53)),
        ("SLASHDOT-F.arff.gz", (3782, 1079, 22)),
        ("solar_flare.arff.gz", (323, 10, 3)),
        ("breast.w.arff.gz", (699, 9)),
        ("anneal.orig.arff.gz", (898, 38)),
        ("soybean.arff.gz", (683, 35)),
        ("splice.arff.gz", (3190, 61)),
        ("hypothyroid.arff.gz", (3772, 29)),
    ],
)
def test_published_arff_files_have_their_shapes(real_data, name, shape):
    data = read(real_data / "formats" / name)
    assert data.X.shape + data.y.shape[1:] == shape
    assert data.y.isna().to_numpy().mean() == ("missing_classes" in name)


@pytest.mark.parametrize(
    ("name", "target", "layout", "shape", "classes"),
    [
        ("phoneme.dat", -1, {"header": None}, (5404, 5), [0, 1]),
        ("sat.tst", -1, {"sep": "\t"}, (2000, 36), [1, 2, 3, 4, 5, 7]),
        ("forest-types.csv", 0, {}, (198, 27), ["d", "h", "o", "s"]),
    ],
)
def test_published_text_files_agree_with_pandas(real_data, name, target, layout, shape, classes):
    path = real_data / "formats" / f"{name}.gz"
    data, expected = read(path, target), pd.read_csv(path, **layout)
    y = expected.pop(expected.columns[target])
    assert (data.X.shape, sorted(set(data.y))) == (shape, classes)
    assert data.y.astype(str).tolist() == y.astype(str).str.strip().tolist()
    np.testing.assert_allclose(data.X, expected, rtol=1e-14)

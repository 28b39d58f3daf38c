import bz2
import gzip
import lzma
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from genens.datasets import read
from genens.errors import InputError
from tests.files.writers import features_of

CLEAN = "size,town,class\n1.5,Zürich,yes\n-2.25,Oslo,no\n,Oslo,\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , "),
    "aligned": "size   town  class\n 1.5  Zürich yes\n-2.25 Oslo no\n ?  Oslo ?\n",
    "quoted": 'size,town,class\n"1,5", "Zürich" ,"yes"\n"-2,25","Oslo","no"\n"","Oslo",""\n',
    "single quotes": "'size','town','class'\n1.5,'Zürich','yes'\n-2.25,'Oslo','no'\n,'Oslo',\n",
    "title": "Survey of towns\n\n" + CLEAN,
    "title with a comma": "Survey, May 2024\n" + EUROPEAN,
    "title with the separator": "Survey, May 2024\n" + CLEAN,
    "padded title": "Survey;;\n;;\n" + EUROPEAN,
    "padded title of two cells": "Saved;May;\n" + EUROPEAN,
    "excel hint": "sep=;\n" + EUROPEAN,
    "comments": "# a, b, c, d\n" + CLEAN + "# end\n",
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "repeated header": CLEAN.replace("yes\n", "yes\nsize,town,class\n"),
    "units": CLEAN.replace("class\n", "class\n(km),,\n"),
    "ruled line": CLEAN.replace("class\n", "class\n---,---,---\n"),
    "totals": CLEAN + ",Total,\n",
    "no last newline": CLEAN.rstrip(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "cp1252": EUROPEAN.encode("cp1252"),
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(write, form):
    data = read(write(SAME_TABLE[form]), "class")
    expected = pd.DataFrame({"size": [1.5, -2.25, np.nan], "town": ["Zürich", "Oslo", "Oslo"]})
    pd.testing.assert_frame_equal(data.X, expected)
    assert data.y.name == "class"
    assert data.y.fillna("unlabelled").tolist() == ["yes", "no", "unlabelled"]


def test_notes_report_only_decisions(write):
    assert read(write(CLEAN), "class").notes == ()
    assert "'Survey of towns'" in read(write(SAME_TABLE["title"])).notes[0]
    assert "cp1252" in read(write(SAME_TABLE["cp1252"])).notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n ,\n", "is empty"),
        ("a,b\n", "no rows"),
        (CLEAN + "\n3.5,Os", "line 6: the row has 2 cells"),
        (CLEAN + "3.5", "line 5: the row has 1 cell,"),
        (CLEAN + "3,5,Oslo,no\n", "line 5: the row has 4 cells"),
        (CLEAN + '3,"Oslo,no\n4,Oslo,no\n', "line 5: a quoted cell"),
        ('a,b\n"x\ny",1\nz\n', "line 4"),
        (bytes(range(256)) * 4, "binary"),
        (b"PK\x03\x04abc", "damaged or cut off"),
        (gzip.compress(CLEAN.encode())[:-9], "cut off"),
        (lzma.compress(CLEAN.encode())[:-9], "cut off"),
        ("name,2019,2020\nx,1,2\ny,3,4\n", "--header or --no-header"),
    ],
)
def test_bad_files_get_a_short_error(write, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(write(content))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["BMI", "ID3", "MZ", "OTTO"])
def test_a_first_heading_is_no_signature(write, name, encoding):
    path = write(f"{name},town\n1,Zürich\n".encode(encoding))
    assert read(path).X.to_dict("list") == {name: [1], "town": ["Zürich"]}


def test_other_encodings_are_noted(write):
    assert "--encoding" in read(write("a,b\n東京、大阪,1\n".encode("sjis"))).notes[0]


def test_damaged_utf8_is_noted_and_located_if_the_encoding_is_given(write):
    path = write("a,b\näöü,1\n".encode() + b"\xff,2\n")
    assert "not UTF-8" in read(path).notes[0]
    with pytest.raises(InputError, match="line 3: this is not utf-8"):
        read(path, encoding="utf-8")


@pytest.mark.parametrize("separator", ";\t")
def test_punctuation_in_cells_is_neither_separator_nor_quote(write, separator):
    rows = [["name", "dose"], ["Smith, John", "~5"], ["Lee, Ann", "~7"], ["O'Neil, Al", "~5"]]
    data = read(write("\n".join(map(separator.join, rows))))
    assert [list(data.X), *data.X.to_numpy().tolist()] == rows


def test_bad_paths(write, tmp_path):
    write(CLEAN)
    with pytest.raises(InputError, match=r"does not exist. Did you mean 'table.csv'"):
        read(tmp_path / "tabel.csv")
    with pytest.raises(InputError, match="is a folder"):
        read(tmp_path)
    with pytest.raises(InputError, match=r"no \.json files"):
        read(write(gzip.compress(b"[1,2]"), "table.json.gz"))


@pytest.mark.parametrize("option", ["separator", "decimal", "encoding", "header"])
def test_bad_options_are_named(write, option):
    with pytest.raises(InputError, match=option):
        read(write(CLEAN), **{option: "wrong"})


def test_options_override_detection(write):
    path = write("1:2\nКиев:3\n".encode("cp1251"))
    data = read(path, separator=":", encoding="cp1251", header=True)
    assert data.X.to_dict("list") == {"1": ["Киев"], "2": [3]}
    assert read(write("a,b\nc,d\n"), header=False).X["column_0"].tolist() == ["a", "c"]


@pytest.mark.parametrize("content", ["1,2\n3,4\n5,6\n", "1,a\n2,b\n3,a\n", "x,a\nx,b\ny,a\n"])
def test_a_first_row_of_data_is_kept(write, content):
    data = read(write(content))
    assert list(data.X) == ["column_0", "column_1"]
    assert len(data.X) == 3


def test_a_first_row_that_numbers_the_columns_is_a_header(write):
    data = read(write("1,2,3,4,5,6\n9,8,7,7,8,9\n7,7,7,7,7,7\n"))
    assert (list(data.X), len(data.X)) == (list("123456"), 2)
    assert "--no-header" in data.notes[0]
    assert len(read(write(",0,1,2\n0,7,8,9\n1,5,6,7\n")).X) == 2
    assert len(read(write("1,2,3\n4,5,6\n")).X) == 2
    assert len(read(write("1,2,3,4,5,6\n1,2,3,4,6,5\n")).X) == 2


def test_totals_are_skipped_unless_they_are_a_category(write):
    data = read(write("kind,x\na,1\nb,2\nTotal,3\n"))
    assert data.X["x"].tolist() == [1, 2]
    assert "Line 4" in data.notes[0]
    assert len(read(write("kind,x\nTotal,1\nb,2\nTotal,3\n")).X) == 3


def test_one_column(write):
    assert read(write("x\n1,5\n2,5\n")).X["x"].tolist() == [1.5, 2.5]
    assert read(write("town\nNew York\nSan José\n")).X["town"].tolist() == ["New York", "San José"]


def test_empty_and_repeated_names(write):
    data = read(write(",a,a,a.1\n1,2,3,4\n"))
    assert data.X.iloc[0].to_dict() == {"column_0": 1, "a": 2, "a.2": 3, "a.1": 4}


def test_features_leave_the_target_unread(write):
    data = features_of(write("x,Class\n1,-1\n2,0.5\n"), drop=["class", "absent"])
    assert data.X.to_dict("list") == {"x": [1, 2]}
    assert data.y is None


def test_reading_needs_no_torch():
    check = "import sys, genens.datasets; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("name", ["car", "credit-a", "hypothyroid", "splice", "wdbc"])
def test_real_tables_match_pandas(real_data, name):
    path = real_data / "tables" / f"{name}.csv.xz"
    expected = pd.read_csv(path)
    data = read(path, "class")
    assert data.y.tolist() == expected.pop("class").tolist()
    pd.testing.assert_frame_equal(data.X, expected)

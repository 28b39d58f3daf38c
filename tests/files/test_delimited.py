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
from tests.files.writers import WRITERS, features_of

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
    "a sign for a unit": CLEAN.replace("class\n", "class\n$,-,\n"),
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


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Киев", "Самара"]),
        ("cp1253", ["ναι", "όχι"]),
        ("cp932", ["はい", "いいえ"]),
        ("cp932", ["アイス", "ケーキ"]),
        ("gb18030", ["是", "否"]),
        ("cp949", ["서울", "부산", "대구"]),
        ("cp1252", ["£x", "20 °C", "½"]),
        ("cp1252", ["größer", "Tromsø", "«\xa0été\xa0»"]),
    ],
)
@pytest.mark.parametrize("n_rows", [3, 3000])
def test_windows_encodings_are_read_and_noted(write, encoding, words, n_rows):
    cells = (words * n_rows)[:n_rows]
    text = "x,word\n" + "".join(f"{at / 8},{cell}\n" for at, cell in enumerate(cells))
    data = read(write(text.encode(encoding)))
    assert data.X["word"].tolist() == cells
    assert f"read as {encoding}; --encoding" in data.notes[0]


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
    with pytest.raises(InputError, match="an object for each row"):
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


@pytest.mark.parametrize(
    ("last", "is_dropped"),
    [("Total;$1.300,50;4", True), ("Sum;1300,5;2", True), ("Total;$900,00;3", False)],
)
def test_a_last_row_called_total_goes_only_if_it_holds_the_sums(write, last, is_dropped):
    data = read(write(f"firm;sales;sites\nShell;$1.000,25;1\nBP;$300,25;3\n{last}\n"))
    assert data.X["firm"].tolist() == ["Shell", "BP", "Total"][: 3 - is_dropped]
    assert data.notes[0].code == ("totals_skipped" if is_dropped else "totals_kept")


@pytest.mark.parametrize("mark", [";", "; ", ", ", "|"])
@pytest.mark.parametrize("marked", [[1, 11], [0, 2, 3, 5, 6, 7, 9, 10, 11], range(1, 11)])
def test_one_column_of_text_is_not_split_at_its_punctuation(write, mark, marked):
    cells = [f"{'so ' * (at % 4)}slow{f'{mark}cold' * (at in marked)}" for at in range(12)]
    if mark.strip() == mark and len(marked) == 10:
        cells[4] += f"{mark}late"
    assert read(write("\n".join(["review", *cells])), header=True).X["review"].tolist() == cells


@pytest.mark.parametrize("separator", ",;\t")
def test_rows_may_leave_off_their_empty_last_cells(write, separator):
    data = read(write("a,b,c,y\n1,2\n3,4,5,no\n6\n7,8,9\n".replace(",", separator)), "y")
    np.testing.assert_equal(
        data.X.to_numpy(), [[1, 2, np.nan], [3, 4, 5], [6, np.nan, np.nan], [7, 8, 9]]
    )
    assert data.y.notna().tolist() == [False, True, False, False]
    assert "3 in all, the first on line 2" in data.notes[0]
    data = read(write("text,y\nup,a\nno way\nso\nif\nat\n".replace(",", separator)), "y")
    assert data.X["text"].tolist() == ["up", "no way", "so", "if", "at"]


@pytest.mark.parametrize(
    "content",
    [
        "a,b,c\n1,2\n3,4,5\n6,7",
        "a,b,c\n1,2,3\n4,5,6\nSource: us\nMay\n",
        "a b c\n1 2\n" + "3 4 5\n" * 9,
    ],
)
def test_a_short_row_that_may_be_something_else_is_refused(write, content):
    with pytest.raises(InputError, match="cut off or is no part of the table"):
        read(write(content))


ANSWERS = [[f"2024-03-{10 + at} 09:00", at % 5, ["Agree", "Disagree"][at % 2]] for at in range(12)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "more",
    [
        [],
        [["Start Date", "Your age", "I like it"]],
        [[None, None, "Do you like it?"]],
        [[None, "Open-Ended Response", "Response"]],
        [["Start Date", "Age", "Like"], [f'{{"ImportId":"QID{at}"}}' for at in range(3)]],
    ],
)
def test_the_further_headers_of_a_survey_are_left_out(write, suffix, more):
    data = read(write(WRITERS[suffix](["StartDate", "Q1", "Q2"], [*more, *ANSWERS])))
    assert data.X.to_numpy().tolist() == ANSWERS
    assert [note.code for note in data.notes] == ["units_skipped"] * len(more)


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


def test_one_column_of_equally_long_texts_is_not_split(tmp_path):
    texts = [
        f"refund my order {word}" for word in ["now", "today", "please", "again", "soon", "fast"]
    ]
    (tmp_path / "texts.csv").write_text("\n".join(["message", *texts]))
    assert read(tmp_path / "texts.csv").X.to_dict("list") == {"message": texts}

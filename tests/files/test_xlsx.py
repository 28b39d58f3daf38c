import re
from datetime import date, datetime, time

import pytest

from genens.datasets import read
from genens.errors import InputError
from tests.files.writers import SHEET, saved, with_part, workbook

TABLE = [["size", "town", "class"], [1.5, "Oslo", "yes"], [2, "Lima", "no"], [3, "Oslo", "no"]]
COLUMNS = {"size": [1.5, 2, 3], "town": ["Oslo", "Lima", "Oslo"], "class": ["yes", "no", "no"]}
OTHER = [["a", "b"], [1, 2]]
LAYOUTS = {
    "title": [["Survey of towns"], [], *TABLE],
    "title and date": [["Survey"], ["Saved", date(2024, 5, 3)], [], *TABLE],
    "indented": [["Survey"], [], *([None, None, *row] for row in TABLE)],
    "empty rows": [[], TABLE[0], [], TABLE[1], [" ", "_x000D_"], *TABLE[2:]],
    "empty column": [[row[0], None, *row[1:]] for row in TABLE],
    "units": [TABLE[0], ["(km)"], *TABLE[1:]],
    "totals": [*TABLE, [None, "Total", 3]],
    "numbers as text": [TABLE[0], ["1,5", " Oslo ", "yes"], *TABLE[2:]],
}


@pytest.fixture
def sheet(write):
    return lambda rows: write(saved(workbook(Table=rows)), "t.xlsx")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(sheet, layout):
    assert read(sheet(LAYOUTS[layout])).X.to_dict("list") == COLUMNS


def test_a_sheet_without_a_header(sheet):
    data = read(sheet([[1, 2.5], [3, None], [5, 6.5]]))
    assert data.X.fillna(0).to_dict("list") == {"column_0": [1, 3, 5], "column_1": [2.5, 0, 6.5]}


def test_typed_cells(sheet):
    first = [True, date(2024, 1, 2), time(9, 30), "007", "#N/A", 1e-20]
    second = [False, datetime(2024, 1, 2, 3, 4), time(10), "120", 4, 1e20]
    assert read(sheet([list("abcdef"), first, second])).X.fillna(0).to_dict("list") == {
        "a": ["True", "False"],
        "b": ["2024-01-02", "2024-01-02 03:04:00"],
        "c": ["09:30:00", "10:00:00"],
        "d": ["007", "120"],
        "e": [0, 4],
        "f": [1e-20, 1e20],
    }


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_are_never_taken_for_thousands(sheet, decimal):
    path = sheet([["stored", "text", "both"], [1.234, "0,5", 1.234], [5.678, "1,5", "2,5"]])
    expected = {"stored": [1.234, 5.678], "text": [0.5, 1.5], "both": [1.234, 2.5]}
    assert read(path, decimal=decimal).X.to_dict("list") == expected


def test_stored_numbers_settle_no_doubt_about_text(sheet):
    with pytest.raises(InputError, match=r"row 4, column 'x'.*--decimal"):
        read(sheet([["x", "z"], [0.5, 1], [], ["1,234", 2.5]]))


def test_formulas_need_their_values(sheet, write):
    path = sheet([["x", "z"], [1, "=A2*7"], [2, 5]])
    with pytest.raises(InputError, match="cell B2: the formula has never been calculated"):
        read(path)
    calculated = with_part(
        path.read_bytes(), SHEET, lambda xml: re.sub(b"<v ?/>|<v></v>", b"<v>7</v>", xml)
    )
    assert read(write(calculated)).X["z"].tolist() == [7, 5]
    empty_text = with_part(
        path.read_bytes(), SHEET, lambda xml: xml.replace(b'"B2"', b'"B2" t="str"')
    )
    assert read(write(empty_text)).X["z"].isna().tolist() == [True, False]


def test_styled_empty_cells_are_empty(write):
    book = workbook(Table=TABLE)
    book["Table"]["K9"].number_format = "0.00"
    assert read(write(saved(book))).X.to_dict("list") == COLUMNS


def test_the_claimed_size_is_ignored(sheet, write):
    content = with_part(sheet(TABLE).read_bytes(), SHEET, lambda xml: xml.replace(b"A1:C4", b"A1"))
    assert read(write(content)).X.to_dict("list") == COLUMNS


def test_the_only_visible_table_is_chosen(write):
    book = workbook(Empty=[], About=[["Read me"], ["It is a survey"]], Lists=OTHER, Data=TABLE)
    book["Lists"].sheet_state = "hidden"
    data = read(write(saved(book)))
    assert data.X.to_dict("list") == COLUMNS
    assert data.notes == ("The sheet 'Data' was read, not 'About', 'Lists'; --sheet names one.",)


def test_several_tables_need_a_name(write):
    path = write(saved(workbook(Other=OTHER, Towns=TABLE)))
    with pytest.raises(InputError, match=r"'Other', 'Towns'\. Name one with --sheet"):
        read(path)
    assert read(path, sheet="towns").X.to_dict("list") == COLUMNS
    with pytest.raises(InputError, match=r"no sheet 'Town'\. Did you mean 'Towns'"):
        read(path, sheet="Town")
    with pytest.raises(InputError, match="sheet must be a string"):
        read(path, sheet=1)


def test_empty_and_damaged_workbooks(sheet, write):
    with pytest.raises(InputError, match="is empty"):
        read(sheet([]))
    with pytest.raises(InputError, match="damaged"):
        read(write(with_part(sheet(TABLE).read_bytes(), SHEET, lambda xml: xml[:-200])))

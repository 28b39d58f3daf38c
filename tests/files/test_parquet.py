import uuid
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow.dataset import write_dataset

from genens.datasets import read
from genens.errors import InputError
from genens.files.formats import open_parts, read_table
from genens.files.parsed import frame_table
from genens.files.table import FileOptions
from tests.files.writers import parquet


def test_a_frame_gives_what_its_csv_file_does(tmp_path):
    frame = pd.DataFrame(
        {
            "whole": [1.0, 2.0, 3.0],
            "single": np.array([0.25, np.inf, np.nan], np.float32),
            "gaps": pd.array([1, None, 3], "Int8"),
            "huge": np.array([2**63, 1, 2], np.uint64),
            "flag": pd.array([True, None, False], "boolean"),
            "kind": pd.Categorical(["b", None, "a"]),
            "codes": pd.Categorical([3, 1, 3]),
            "digits": ["007", "", "12"],
            "day": [date(2024, 1, 2), None, date(2023, 5, 6)],
            "midnight": [datetime(2024, 1, 2), None, datetime(2023, 5, 6)],
            "moment": [datetime(2024, 1, 2, 3, 4), None, datetime(2023, 5, 6, 7)],
            "price": [Decimal("1.234"), None, Decimal("5.678")],
            "nothing": None,
            "class": [1.0, np.nan, 0.0],
        },
        index=pd.Index(["p", "q", "r"], name="id"),
    )
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=2)
    data, expected = (read(tmp_path / name, "class") for name in ("t.parquet", "t.csv"))
    pd.testing.assert_frame_equal(data.X, expected.X, check_exact=True)
    assert data.y.tolist() == expected.y.tolist() == [1, pd.NA, 0]


def test_values_keep_their_types_and_every_bit(write):
    single, day = np.array([0.1, 1 / 3], np.float32), date(2024, 1, 2)
    path = write(parquet({"x": single, "day": [day, None]}))
    assert read(path).X["x"].tolist() == single.tolist()
    assert read_table(path, FileOptions(), []).columns[1].values.tolist() == [day, None]


def test_durations_and_periods_keep_their_unit(tmp_path):
    waits, months = np.array([5, 90], "m8[s]"), pd.period_range("1970-02", periods=2, freq="M")
    pd.DataFrame({"wait": waits, "month": months}).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").X.to_dict("list") == {
        "wait": ["0 days 00:00:05", "0 days 00:01:30"],
        "month": ["1970-02-01", "1970-03-01"],
    }


def test_times_are_cut_to_microseconds(write):
    path = write(parquet({"at": pa.array([1500], pa.time64("ns"))}))
    assert read(path).X["at"].tolist() == ["00:00:00.000001"]


def test_an_index_without_a_name_is_no_column(tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}, index=[7, 2, 4]).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").X.to_dict("list") == {"x": [1, 2, 3]}


def test_nan_is_missing_beside_nulls(write):
    path = write(parquet({"x": [1, 2, 3], "class": pa.array([1.0, None, np.nan])}))
    assert read(path, "class").y.tolist() == [1, pd.NA, pd.NA]


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"use_dictionary": False},
        {"use_dictionary": False, "column_encoding": {"s": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_text_in_every_encoding(write, layout):
    path = write(parquet({"s": ["a\0b", "é", "x\ny"], "x": [1.234, 2.345, 3.456]}, **layout))
    expected = {"s": ["a\ufffdb", "é", "x\ny"], "x": [1.234, 2.345, 3.456]}
    assert read(path, decimal=",").X.to_dict("list") == expected


def test_identifiers(write):
    key = uuid.UUID(int=2**127 + 5)
    path = write(parquet({"key": pa.array([key.bytes], pa.uuid())}))
    assert read(path).X["key"].tolist() == [str(key)]


@pytest.mark.parametrize("cells", [[b"\xff", b"\xfe"], [[b"\xff"], []]])
def test_bytes_that_are_no_text_are_refused(write, cells):
    with pytest.raises(InputError, match="the column 'odd' holds"):
        read(write(parquet({"x": [1, 2], "odd": cells})))


def test_lists_are_kept_and_structs_become_columns(write):
    user = [{"age": 31, "home": {"town": "Ulm"}}, None]
    X = read(write(parquet({"v": [[1.0, 2], None], "tags": [["a", "b"], []], "user": user}))).X
    assert [X["v"][0].tolist(), X["v"][1], X["tags"][0].tolist()] == [[1, 2], None, ["a", "b"]]
    assert X.iloc[0, 2:].to_dict() == {"user.age": 31, "user.home.town": "Ulm"}


def test_a_named_range_is_a_column(write):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5]}, index=pd.RangeIndex(10, 16, 2, name="id"))
    path = write(frame.to_parquet())
    assert read(path).X.to_dict("split")["data"] == [[10, 0.5], [12, 1.5], [14, 2.5]]
    with open_parts(path, FileOptions(), [], 2) as parts:
        assert [part.columns[0].tolist() for part in parts([])] == [["10", "12"], ["14"]]
    assert frame_table(frame).names == ["id", "x"]


def test_a_page_with_a_wrong_checksum_is_refused(write):
    layout = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    whole = parquet({"town": ["Oslo", "Ulm", "Bonn"]}, **layout)
    assert read(write(whole)).X["town"][0] == "Oslo"
    with pytest.raises(InputError, match="damaged"):
        read(path := write(whole.replace(b"Oslo", b"Lima")))
    with (
        pytest.raises(InputError, match="damaged"),
        open_parts(path, FileOptions(), [], 2) as parts,
    ):
        list(parts([]))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_hive_folder_is_one_table(tmp_path, suffix):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "year": [2023, 2024, 2024]})
    frame["shop"] = ["a/b", None, "c"]
    layout = {"partitioning": ["year", "shop"], "partitioning_flavor": "hive"}
    write_dataset(pa.table(frame), tmp_path, format=suffix, **layout)
    (tmp_path / "_SUCCESS").touch()
    data = read(tmp_path)
    pd.testing.assert_frame_equal(data.X, frame, check_dtype=False)
    assert "_SUCCESS was skipped" in data.notes[0]
    (tmp_path / "part-9.csv").write_text("x,z\n1,2\n")
    with pytest.raises(
        InputError, match=r"Only one of .*part-9\.csv and .* has 'shop', 'year', 'z'"
    ):
        read(tmp_path)


def test_errors_give_the_row(write):
    with pytest.raises(InputError, match="row 2, column 'class'"):
        read(write(parquet({"x": [1, 2], "class": [0, 2], "other": [0, 1]})), ["class", "other"])
    with pytest.raises(InputError, match="is empty"):
        read(write(parquet({"x": pa.array([], pa.int8())})))


def test_a_csv_file_may_start_like_parquet(write):
    assert read(write("PAR1,PAR2\n1,2\n")).X.to_dict("list") == {"PAR1": [1], "PAR2": [2]}

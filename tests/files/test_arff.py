import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from genens import datasets
from genens.datasets import read
from genens.errors import InputError
from genens.files.arff import table as arff
from tests.files.liac import assert_same_cells, load_with_liac
from tests.files.writers import features_of

LABELLED = ["a {0,1}", "x numeric", "z numeric", "b {0,1}"]


def text(attributes, rows, relation="r"):
    declared = [f"@attribute {each}" for each in attributes]
    return "\n".join([f"@relation {relation}", *declared, "@data", *rows]) + "\n"


def xml(*names):
    labels = "".join(f'<label name="{name}"/>' for name in names)
    return f'<labels xmlns="http://mulan.sourceforge.net/labels">{labels}</labels>'


@pytest.fixture
def made(write):
    return lambda *parts, name="t.arff": write(text(*parts), name)


def test_a_left_out_nominal_value_is_the_first_declared(made):
    data = read(made(["x numeric", "c {no,yes}"], ["{0 2}", "{}"]))
    assert data.y.tolist() == ["no", "no"]
    assert data.X.format == "csr"
    assert data.X.toarray().tolist() == [[2], [0]]
    assert data.feature_names == ("x",)
    assert "last attribute, 'c'" in data.notes[0]


def test_quoted_commas_blanks_in_lists_and_ranges(made):
    data = read(made(["n integer [1,10]", "s string", "c { a, b }"], ["{0 1, 1 'x, y'}", "{2 b}"]))
    assert data.X.to_dict("list") == {"n": [1.0, 0.0], "s": ["x, y", ""]}
    assert data.y.tolist() == ["a", "b"]


def test_types_quotes_comments_and_weights(made):
    attributes = ["'it\\'s' REAL % why", "k {b,'?',a}", 'd date "yyyy-MM"', "c{NA,A,a}"]
    rows = ["1.5, a, '2020-01', NA % so", "% between", "", "?,'?',?,A,{3}", "2\t?\t2021-02\ta"]
    data = read(made(attributes, rows))
    np.testing.assert_array_equal(data.X["it's"], [1.5, np.nan, 2])
    assert data.X["k"].cat.categories.tolist() == ["b", "?", "a"]
    assert data.X["k"].cat.codes.tolist() == [2, 1, -1]
    assert data.X["d"].fillna("none").tolist() == ["2020-01", "none", "2021-02"]
    assert data.y.tolist() == ["NA", "A", "a"]
    assert "weights" in data.notes[0]


def test_a_marker_makes_a_declared_class_unlabelled(made):
    path = made(["x real", "c {-1,1,2}"], ["0,-1", "0,2", "0,?"])
    assert read(path).y.tolist() == [-1, 2, pd.NA]
    assert read(path, unlabeled_marker="-1").y.tolist() == [pd.NA, 2, pd.NA]


@pytest.mark.parametrize("comment", ["", " % read line by line"])
@pytest.mark.parametrize("n_sparse", [0, 700, 1200])
def test_every_way_of_writing_rows_gives_the_same_numbers(made, write, n_sparse, comment):
    generator = np.random.default_rng(0)
    cells = generator.integers(0, 2, (1200, 4)).astype(float)
    cells[:, 1:3] *= generator.normal(size=(1200, 2))
    cells[generator.random(cells.shape) < 0.05] = np.nan
    rows = [
        "{" + ",".join(f"{at} {row[at]}" for at in (3, 0, 1, 2) if row[at] != 0) + "}"
        if number < n_sparse
        else ",".join(map(str, row))
        for number, row in enumerate(cells)
    ]
    write(xml("a", "b"), "t.xml")
    data = read(made(LABELLED, [row.replace("nan", "?") + comment for row in rows]))
    assert sparse.issparse(data.X) == bool(n_sparse)
    np.testing.assert_array_equal(data.X.toarray() if n_sparse else data.X, cells[:, 1:3])
    np.testing.assert_array_equal(data.y, cells[:, [0, 3]])


def test_a_large_sparse_file_with_categories_is_refused(made, monkeypatch):
    monkeypatch.setattr(arff, "_MOST_DENSE_CELLS", 1)
    with pytest.raises(InputError, match="recode 'k'"):
        read(made(["k {1,0}", "c {a,b}"], ["{}", "{0 0}"]))


@pytest.mark.parametrize(("option", "labels"), [("2", ["a", "b"]), ("-2 -s 1", ["d", "e"])])
def test_meka_labels_come_first_or_last(made, option, labels):
    path = made([f"{name} {{0,1}}" for name in "abcde"], ["1,0,0,1,0"], f"'r: -C {option}' %5")
    assert read(path).y.to_dict("list") == {labels[0]: [1], labels[1]: [0]}
    assert list(features_of(path, drop=["c"]).X) == sorted(set("abde") - set(labels))


def test_the_xml_that_matches_by_name_wins(made, write):
    write('<labels><label name="b"><label name="a"/></label></labels>', "birds.xml")
    for other in ("ants", "bird", "birds-test"):
        write(xml("absent"), f"{other}.xml")
    path = made(LABELLED, ["1,5,6,0"], "'r: -C 1'", name="birds-train.arff")
    assert read(path).y.to_dict("list") == {"a": [1], "b": [0]}
    named = read(path, "b")
    assert (list(named.X), named.y.tolist()) == (["x", "z"], [0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (xml("a", "gone"), "no attributes of .*'gone'"),
        (xml(), "must list each label"),
        ("<labels>\n<label", "line 2"),
        ('<!DOCTYPE labels [<!ENTITY e "a">]>' + xml("&e;"), "entities"),
    ],
)
def test_a_faulty_xml_is_explained(made, write, content, message):
    write(content, "t.xml")
    with pytest.raises(InputError, match=message):
        read(made(LABELLED, ["1,5,6,0"]))


def test_features_follow_the_order_at_fit_and_need_no_labels(made, write):
    write(xml("a", "b"), "t.xml")
    path = made(["z real", "x real"], ["{0 6,1 5}"])
    assert features_of(path, drop=[]).feature_names == ("z", "x")
    assert features_of(path, drop=[], expected=["x", "z"]).X.toarray().tolist() == [[5, 6]]
    with pytest.raises(InputError, match=r"lacks.*'w'"):
        features_of(path, drop=[], expected=["x", "w"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,5", "2 values"),
        ("1,5,6,", "3 values"),
        ("1,5,6,0,1", "5 values"),
        ("1,,6,0", "nothing before a comma"),
        ("2,5,6,0", "'a' is declared"),
        ("1,-?,6,0", "'x' is declared"),
        ("1,'5,6,0", "not closed"),
        ("{0 1,1 5", "cut off"),
        ("{4 1}", "past the header"),
        ("{99999999999 1}", "past the header"),
        ("{-1 1}", "an index and a value"),
        ("{1 1,1 2}", "twice"),
        ("{0 0.5}", "'a' is declared"),
    ],
)
def test_a_faulty_row_is_named_by_its_line(made, row, message):
    sound = "{1 5}" if row[0] == "{" else "1,5,6,0"
    with pytest.raises(InputError, match=f"line 8: .*{message}"):
        read(made(LABELLED, [sound, row]))


@pytest.mark.parametrize("attribute", ["k", "k relational", "k {a,b", "k {}", "'k real"])
def test_a_faulty_declaration_is_named_by_its_line(made, attribute):
    with pytest.raises(InputError, match="line 3: "):
        read(made(["x real", attribute], ["1,1"]))


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_sets_load_by_name(tmp_path, write, monkeypatch, suffix, module):
    (tmp_path / "multilabel").mkdir()
    write(module.compress(text(LABELLED, ["1,5,6,0"]).encode()), f"multilabel/own.arff{suffix}")
    write(xml("a", "b"), "multilabel/own.xml")
    monkeypatch.setenv("GENENS_DATA", str(tmp_path))
    assert datasets.load("own").y.to_dict("list") == {"a": [1], "b": [0]}


def test_a_target_may_be_a_pattern(write):
    path = write("tag_a,x,tag_b,tag[s]\n1,5,0,0\n0,6,1,1\n")
    assert list(read(path, ["tag_*"]).y) == ["tag_a", "tag_b"]
    assert read(path, "tag[s]").y.name == "tag[s]"
    with pytest.raises(InputError, match="no column"):
        read(path, ["label_*"])


@pytest.mark.parametrize(
    "name",
    [
        "formats/flags",
        "formats/genbase",
        "formats/solar_flare",
        "formats/splice",
        "multilabel/medical",
    ],
)
def test_published_files_agree_with_liac_arff(real_data, name):
    path = real_data / f"{name}.arff.gz"
    assert_same_cells(read(path), load_with_liac(path))

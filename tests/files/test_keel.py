import contextlib
import re

import numpy as np
import pandas as pd
import pytest

from genens.datasets import read
from genens.errors import InputError
from genens.files.arff import table as arff_table
from tests.files.writers import features_of

KEEL = """@relation towns
@attribute Size real[0.0,9.5]
@attribute Rank integer [1, 10]
@attribute Town{Oslo, Lima}
@attribute Class {big, small}
@inputs Size, Rank, Town
@outputs Class
@data
1.5, 3, Oslo, small
<null>, 1, <null>, big
9.5, ?, Lima, unlabeled
"""
DENSE = """% A comment
@RELATION 'r: -C 2'
@attribute a {0,1}
@attribute b {0,1}
@attribute x numeric
@attribute 'k k' {u,'v, w','it\\'s'}
@attribute s string
@data
1,0,5e3,u,'s t'
?,1,-2.5,'it\\'s',t
0,1,?,u,"50"
"""
SPARSE = """@relation r
@attribute x real
@attribute z {0,1}
@attribute c {0,1}
@data
{0 1.5,2 1}
{}
{0 ?, 1 1}
"""
WEIGHTED = DENSE + "0,0,1,'v, w',t,{2} % so\n{2 7,3 u}\n"
PIECES = [*"{},'\"?%\\ \n\t019e.-@\0é", "", "<null>", "unlabeled", "@data", "@inputs", "9" * 5000]


@pytest.mark.parametrize(
    "content",
    [
        KEEL,
        KEEL.replace("small}", "unlabeled, small}"),
        KEEL.replace("@inputs", "@input").replace("@outputs Class", "@OUTPUT class"),
        re.sub("@outputs.*\n", "", KEEL),
        re.sub("@(in|out)puts.*\n", "", KEEL),
        KEEL.replace("small\n", "small % read line by line\n"),
    ],
    ids=["plain", "declared", "singular", "no outputs", "no roles", "comment"],
)
def test_keel_files(write, content):
    data = read(write(content, "t.dat"))
    expected = {"Size": [1.5, np.nan, 9.5], "Rank": [3, 1, np.nan]}
    expected["Town"] = pd.Categorical(["Oslo", None, "Lima"], ["Oslo", "Lima"])
    pd.testing.assert_frame_equal(data.X, pd.DataFrame(expected))
    assert data.y.fillna("none").tolist() == ["small", "big", "none"]


def test_only_inputs_are_features_and_the_output_may_come_first(write):
    content = KEEL.replace("Size, Rank, Town", "Size").replace("@outputs Class", "@outputs Rank")
    path = write(content.replace("unlabeled", "big"), "t.dat")
    data = read(path)
    assert (list(data.X), data.y.tolist()) == (["Size"], [3, 1, pd.NA])
    assert "left out: 'Town', 'Class'" in data.notes[0]
    assert list(features_of(path, drop=[]).X) == ["Size"]


def test_classes_written_with_a_point_are_whole_numbers(write):
    header = "@relation r\n@attribute x real\n@attribute c {-1.0, 1.0}\n@data\n"
    path = write(header + "0, -1.0\n0, 1\n", "t.dat")
    assert read(path).y.tolist() == [-1, 1]
    assert read(path, unlabeled_marker=-1).y.tolist() == [pd.NA, 1]


def test_keels_words_are_ordinary_in_arff(write):
    content = (
        "@relation r\n@attribute s string\n@attribute c {a,unlabeled}\n@data\n<null>,unlabeled"
    )
    data = read(write(content, "t.arff"))
    assert (data.X["s"].tolist(), data.y.tolist()) == (["<null>"], ["unlabeled"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Rank, Town", "Rnak", "line 6: no @attribute above declares 'Rnak'"),
        ("@outputs Class", "@outputs", "line 7: "),
        ("3, Oslo", "3, unlabeled", "line 9: 'Town' is declared"),
        ("1.5,", "1<null>,", "line 9: 'Size' is declared"),
    ],
)
def test_faults_are_named_by_their_line(write, old, new, message):
    with pytest.raises(InputError, match=message):
        read(write(KEEL.replace(old, new), "t.dat"))


def mutated(text, rng):
    for _ in range(rng.integers(1, 4)):
        at, kind = rng.integers(len(text) + 1), rng.integers(10)
        lines = text.split("\n")
        if kind == 0:
            text = text[:at]
        elif kind == 1:
            lines.insert(rng.integers(len(lines)), lines[rng.integers(len(lines))])
            text = "\n".join(lines)
        elif kind == 2:
            text = "\n".join(np.delete(np.array(lines, object), rng.integers(len(lines))))
        else:
            text = text[:at] + PIECES[rng.integers(len(PIECES))] + text[at + rng.integers(3) :]
    return text


def outcome(path):
    try:
        data = read(path)
    except InputError as error:
        return str(error)
    X = data.X if isinstance(data.X, pd.DataFrame) else pd.DataFrame(data.X.toarray())
    return X.to_csv(), data.y.to_csv(), data.notes


@contextlib.contextmanager
def line_by_line():
    with pytest.MonkeyPatch.context() as patch:
        for method in ("_plain_dense", "_plain_sparse"):
            patch.setattr(arff_table._BatchReader, method, lambda self, lines: None)
        yield


def fuzz(write, sound, seeds):
    """Return how many mutants were read. Each other must be refused in one line, with its place."""
    n_read = 0
    for seed in seeds:
        path = write(mutated(sound, np.random.default_rng(seed)), "t.arff")
        result = outcome(path)
        with line_by_line():
            assert outcome(path) == result, seed
        if isinstance(result, str):
            assert re.search(r"t\.arff(, line \d+| holds binary| has no column besides)", result), (
                seed
            )
            assert "\n" not in result
            assert len(result) < 1000, seed
        n_read += not isinstance(result, str)
    return n_read


@pytest.mark.parametrize("sound", [KEEL, DENSE, SPARSE, WEIGHTED], ids=range(4))
def test_a_mutated_file_is_read_or_refused_with_the_line(write, sound):
    assert not isinstance(outcome(write(sound, "t.arff")), str)
    assert 5 < fuzz(write, sound, range(200)) < 195

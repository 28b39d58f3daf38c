"""results.json and cells.sqlite: their layout, their versions, and damage to them."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from genens import InputError
from genens.storage.versions import checksum
from genens.studies import Results, Study, cells, store
from genens.studies.store import Store
from tests.released.make_files import HERE

STUDY = """
[data.mine]
path = "mine.csv"
target = "kind"
[protocol]
split = "transductive"
repeats = 2
labeled = 4
[models.bayes]
type = "NaiveBayes"
grid.unlabeled_weight = [0, 1]
[compare]
baseline = "bayes"
"""
OWN_CODE = '[models.own]\ntype = "TorchAgent"\nmake_module = "own.py:linear"\nmax_iter = 2\n'
RECORD = {"n_labeled": 4, "n_unlabeled": 8, "n_test": 8, "seed": 1, "metrics": {"error": 0.25}}
RECORD |= {"seconds": 0.5, "versions": {"numpy": "2.0"}}


def run(folder, text=STUDY):
    rows = "".join(f"{row % 2 * 5 + row / 8},{'ab'[row % 2]}\n" for row in range(12))
    (folder / "mine.csv").write_text("size,kind\n" + rows)
    (folder / "study.toml").write_text(text)
    return Study.from_file(folder / "study.toml").run(folder / "out", report=False)


def sql(path, *statements):
    with closing(sqlite3.connect(path)) as database, database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run(folder := tmp_path_factory.mktemp("study")).report(folder / "out")
    return folder / "out"


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def test_the_columns_of_the_csv_files(finished):
    setting = "data,model,params,labeled,unlabeled"
    expected = {
        "results.csv": "data,model,params,param_unlabeled_weight,labeled,unlabeled,n_labeled,"
        "n_unlabeled,n_test,repeat,fold,seed,error,seconds,degenerate,error_half",
        "summary.csv": f"{setting},n_labeled,n_unlabeled,metric,mean,std,runs,degenerate",
        "comparisons.csv": f"{setting},baseline,baseline_params,metric,pairs,difference,f,p,"
        "p_holm,verdict,note,t,p_t",
    }
    assert {name: (finished / name).read_text().split("\n")[0] for name in expected} == expected


def test_cells_keep_the_keys_that_they_were_released_with(finished):
    keys = sql(finished / "cells.sqlite", "SELECT substr(key, 1, 8) FROM cells ORDER BY key")
    assert [key for (key,) in keys] == ["4fa54086", "7ab35895", "a8bf54ce", "cff2d011"]


@pytest.mark.usefixtures("blank_figures")
def test_results_open_without_the_study_its_data_or_its_code(tmp_path):
    (folder := tmp_path / "study").mkdir()
    (folder / "own.py").write_text("import torch\ndef linear(a, b): return torch.nn.Linear(a, b)")
    results = run(folder, STUDY + OWN_CODE)
    shutil.copy(folder / "out/results.json", tmp_path)
    shutil.rmtree(folder)
    loaded = Results.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.frame, results.frame, check_exact=True)
    assert loaded.latex() == results.latex()
    assert loaded.compare()["pairs"].tolist() == [2, 2]
    loaded.report(tmp_path)
    assert "unlabeled_weight=1" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("blank_figures")
def test_cells_of_another_version_are_kept_and_pointed_out(tmp_path, monkeypatch):
    now = cells.library_versions()["genens-ssl"]
    with monkeypatch.context() as before_the_upgrade:
        before_the_upgrade.setitem(cells.library_versions(), "genens-ssl", "0.0.1")
        old = run(tmp_path)
    with pytest.warns(UserWarning, match=rf"genens-ssl 0.0.1 \(now {now}\).*another folder"):
        new = run(tmp_path, STUDY.replace("[0, 1]", "[0, 1, 2]"))
    assert new.frame["seconds"][:4].tolist() == old.frame["seconds"].tolist()
    assert Results.load(tmp_path / "out").versions["genens-ssl"] == ["0.0.1", now]
    new.report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"different versions:</b> genens-ssl 0.0.1 and {now}." in page


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("before", ["0123abcd", "unrecorded"])
def test_cells_of_other_code_with_the_same_version_are_pointed_out(before, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setitem(cells.library_versions(), cells.SOURCE, before)
        if before == "unrecorded":
            earlier.delitem(cells.library_versions(), cells.SOURCE)
        run(tmp_path)
    with pytest.warns(UserWarning, match=f"made with genens source {before}"):
        run(tmp_path, STUDY.replace("[0, 1]", "[0, 1, 2]")).report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"different versions:</b> genens source {before} and " in page


def test_the_digest_follows_the_code_and_not_its_line_endings(tmp_path):
    digests = []
    for code in (b"a = 1\n", b"a = 1\r\n", b"a = 2\n"):
        (tmp_path / "module.py").write_bytes(code)
        digests.append(cells.source_digest(tmp_path))
    assert digests[0] == digests[1] != digests[2]


def test_a_locked_store_says_that_another_run_holds_it(out, monkeypatch):
    monkeypatch.setattr(store, "_WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(out / "cells.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(InputError, match=r"Another run.* holds .*cells\.sqlite"):
            run(out.parent)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(format_version=3), "Upgrade genens"),
        (lambda document: document.update(format_version=0), "damaged"),
        (lambda document: document.pop("outline"), "damaged"),
        (lambda document: document["outline"].update(split="other"), "damaged"),
        (lambda document: document["outline"].update(metrics=[]), "damaged"),
        (lambda document: document["outline"].update(published=[{}]), "damaged"),
        (lambda document: document["columns"].pop("model"), "damaged"),
        (lambda document: document["columns"]["error"]["values"].pop(), "damaged"),
        (lambda document: document["columns"]["error"].update(type="text"), "damaged"),
        (lambda document: document["columns"]["data"].update(values=[1] * 4), "damaged"),
        (lambda document: document["columns"]["data"].update(type="U999999999"), "damaged"),
    ],
)
def test_newer_and_malformed_results_are_refused(out, change, message):
    document = json.loads((out / "results.json").read_text())
    del document["sha256"]
    change(document)
    (out / "results.json").write_text(json.dumps(document | {"sha256": checksum(document)}))
    with pytest.raises(InputError, match=message):
        Results.load(out)


def test_missing_and_foreign_results_are_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        Results.load(tmp_path)
    for text in ("", "[]", "3", '{"format_version": 1}', "a,b\n1,2", "[" * 10**5):
        (tmp_path / "results.json").write_text(text)
        with pytest.raises(InputError, match=r"not the results\.json of a study"):
            Results.load(tmp_path)


def test_older_results_say_which_kl_they_hold():
    assert "KL divergence after any calibration" in Results.load(HERE / "study-1-1").latex("kl")


def damaged_copies(path, count):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for at in rng.choice(np.flatnonzero(np.frombuffer(whole, np.uint8)), count):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :]
        for content in (whole[:at], flipped):
            yield path.write_bytes(content)


def test_damage_to_results_never_changes_a_figure(out):
    expected, refused = Results.load(out).frame, 0
    for _ in damaged_copies(out / "results.json", 150):
        try:
            pd.testing.assert_frame_equal(Results.load(out).frame, expected, check_exact=True)
        except InputError:
            refused += 1
    assert refused > 290


def test_damage_to_the_store_never_changes_a_cell(out):
    store = Store(out / "cells.sqlite")
    expected, refused = store.records(), 0
    for _ in damaged_copies(store.path, 150):
        try:
            assert all(record == expected[key] for key, record in store.records().items())
        except InputError:
            refused += 1
    assert refused > 200


def test_a_store_without_checksums_opens(tmp_path):
    table = "CREATE TABLE cells (key TEXT PRIMARY KEY, format INTEGER, record TEXT)"
    sql(tmp_path / "cells", table, f"INSERT INTO cells VALUES ('a', 1, '{json.dumps(RECORD)}')")
    store = Store(tmp_path / "cells")
    store.add({"b": RECORD})
    assert store.records() == {"a": RECORD, "b": RECORD}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "Upgrade genens"),
        ("ALTER TABLE cells RENAME TO customers", "does not hold a study's cells"),
        ("UPDATE cells SET record = '{}'", "damaged"),
        ("UPDATE cells SET record = NULL", "damaged"),
    ],
)
def test_a_newer_or_foreign_store_is_refused_and_left_alone(out, statement, message):
    sql(out / "cells.sqlite", statement)
    before = (out / "cells.sqlite").read_bytes()
    with pytest.raises(InputError, match=message):
        run(out.parent)
    assert (out / "cells.sqlite").read_bytes() == before

"""Files that releases wrote still open, whole, and give the answers that they gave then."""

import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import genens
from genens.cli import main
from genens.report import fit_summary
from genens.storage import container, label_log
from genens.stored import CLASS_BY_NAME
from genens.studies import Results, results_file, store
from tests.released import examples
from tests.released.make_files import (
    HERE,
    TABLES,
    fit_command,
    inputs_of,
    loop_in,
    state_of,
    study_command,
)
from tests.training.simulated_cluster import simulate


def each(pattern):
    found = sorted(HERE.glob(pattern))
    assert found
    return pytest.mark.parametrize("path", found, ids=lambda path: str(path.relative_to(HERE)))


def load(path):
    if "vectors" in path.name and not examples.has_encoder():
        pytest.skip("The text encoder is not installed.")
    if "images" in path.name and not examples.has_encoder(examples.IMAGE_ENCODER):
        pytest.skip("The image encoder is not installed.")
    return genens.load_model(path, functions=examples.FUNCTIONS)


def assert_same_table(found, expected):
    """Columns may have been added since."""
    expected = pd.read_csv(expected)
    pd.testing.assert_frame_equal(pd.read_csv(found)[expected.columns], expected, atol=1e-5)


def test_the_current_version_of_each_format_has_files():
    assert (HERE / f"models-{container.FORMAT_VERSION}").is_dir()
    assert (HERE / f"fit-{container.FORMAT_VERSION}-{fit_summary.FORMAT_VERSION}").is_dir()
    assert (HERE / f"study-{results_file.FORMAT_VERSION}-{store.FORMAT_VERSION}").is_dir()
    assert (HERE / f"labels-{label_log.FORMAT_VERSION}").is_dir()


@each("labels-*")
def test_a_folder_of_labels_resumes(path, tmp_path):
    loop = loop_in(shutil.copytree(path, tmp_path / "copy"))
    assert state_of(loop) == json.loads((path / "state.json").read_text())


@each("models-*/*.genens")
def test_a_model_gives_its_answers(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    X, _ = examples.read_input(TABLES, expected["table"])
    found = examples.answers(load(path), X)
    for name, answer in expected["answers"].items():
        if np.asarray(answer).dtype.kind == "f":
            np.testing.assert_allclose(found[name], answer, atol=1e-4, err_msg=name)
        else:
            assert found[name] == answer, name


@each("models-*/*.genens")
def test_a_model_has_all_that_a_new_fit_has(path, monkeypatch):
    """An attribute added to an estimator needs a migration, or a default on its class."""
    loaded = load(path)
    model, kind = examples.unfitted()[path.stem]
    simulate(monkeypatch)
    model = model.fit(*examples.read_input(TABLES, kind))
    assert set(dir(model)) - set(dir(loaded)) == set()


def test_the_files_hold_every_class_that_can_be_stored():
    for name in genens.__all__:
        getattr(genens, name)
    held = {
        record["name"]
        for path in HERE.glob("*/*.genens")
        for record in container.unpack(path).document["records"]
        if record["kind"] == "stored"
    }
    modules = {name: cls.__module__ for name, cls in CLASS_BY_NAME.items()}
    # The migration's own classes are made whenever an old file is opened.
    ours = {name for name, at in modules.items() if at.startswith("genens.") and "migr" not in at}
    assert ours - held == set()


@each("models-*/NaiveBayes-nuts.genens")
def test_posterior_draws_reach_arviz(path):
    assert load(path).to_arviz().posterior["class_prior"].shape == (1, 4, 3)


@each("fit-*")
def test_the_commands_take_a_model_from_fit(path, tmp_path):
    inputs = [str(path / "model.genens"), str(inputs_of(path)[0])]
    for command in ("predict", "suggest", "diversity"):
        assert main([command, *inputs, "--out", str(tmp_path / command)]) == 0
    assert_same_table(tmp_path / "predict", path / "predictions.csv")


@each("fit-*")
def test_a_summary_keeps_its_keys(path, tmp_path):
    def keys(value, prefix=""):
        if isinstance(value, list):
            return set().union(*(keys(item, prefix) for item in value))
        items = value.items() if isinstance(value, dict) else ()
        return {prefix}.union(*(keys(item, f"{prefix}.{key}") for key, item in items))

    assert fit_command(path, tmp_path) == 0
    then, now = (json.loads((folder / "summary.json").read_text()) for folder in (path, tmp_path))
    if (suspects := then.get("suspect_labels")) and not now["suspect_labels"]["count"]:
        suspects["first"] = []  # An empty list shows no keys.
    assert keys(then) - keys(now) == set()


@each("study-*")
def test_results_give_their_tables_and_report(path, tmp_path):
    results = Results.load(path)
    assert Counter(results.frame["model"]) == {"single": 10, "subspaces": 10}
    results.save(tmp_path)
    results.report(tmp_path)
    for name in ("results.csv", "summary.csv", "comparisons.csv"):
        assert_same_table(tmp_path / name, path / name)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("A released study", "Made up.", "An example"))


@each("study-*")
def test_a_study_goes_on_from_its_stored_cells(path, tmp_path):
    shutil.copy(path / "cells.sqlite", tmp_path)
    assert study_command(tmp_path) == 0
    # A cell that ran again would have taken another time.
    assert Results.load(tmp_path).frame["seconds"].equals(Results.load(path).frame["seconds"])

import json
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import genens
from genens.cli import main

pytestmark = pytest.mark.usefixtures("without_figures")
CLASSES = np.array(["=1+1", "[/red]<b>"])


def run(*arguments):
    return main([str(argument) for argument in arguments])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def double(values):
    return 2 * values


@pytest.fixture(scope="module")
def table():
    """Two classes, far apart, that alternate from row to row; the first 30 rows are labelled."""
    rows = np.arange(120)
    noise = np.random.default_rng(0).normal(size=(2, 120))
    return pd.DataFrame(
        {
            "id": [f"@row-{row}" for row in rows],
            "a": noise[0] + 12 * (rows % 2),
            "b": noise[1] - 12 * (rows % 2),
            "kind": np.where(rows < 30, CLASSES[rows % 2], None),
        }
    )


@pytest.fixture(scope="module")
def fitted(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    table.to_csv(folder / "data.csv", index=False)
    assert run("fit", folder / "data.csv", "--target", "kind", "--out", folder) == 0
    return folder


def test_fit_labels_every_row_without_formulas(fitted):
    predictions = pd.read_csv(fitted / "predictions.csv")
    assert list(predictions)[:6] == ["id", "row", "prediction", "confidence", "label", "source"]
    assert list(predictions)[-3:] == ["p_=1+1", "p_[/red]<b>", "disagreement"]
    assert predictions["id"].tolist() == [f"'@row-{row}" for row in range(120)]
    assert predictions["prediction"].tolist() == ["'=1+1", "[/red]<b>"] * 60
    np.testing.assert_allclose(predictions.filter(like="p_").sum(axis=1), 1, atol=1e-5)


def test_the_summary_holds_the_facts_of_the_table(fitted):
    summary = json.loads((fitted / "summary.json").read_text())
    assert (summary["rows"], summary["labeled"], summary["unlabeled"]) == (120, 30, 90)
    assert summary["estimate"]["value"] == 1
    assert summary["estimate"]["baseline"] == pytest.approx(0.5, abs=0.03)
    assert summary["classes"] == [
        {"name": name, "labels": 15, "scored": 15, "recall": 1} for name in CLASSES
    ]
    assert summary["columns"][0]["kind"] == "identifier"
    assert set(contents(fitted)) == {"data.csv", *summary["files"]}


def test_predict_repeats_fit(fitted, table, tmp_path, capsysbinary):
    expected = (fitted / "predictions.csv").read_bytes()
    assert run("predict", fitted / "model.genens", fitted / "data.csv") == 0
    assert capsysbinary.readouterr().out == expected

    other, out = tmp_path / "other.csv", tmp_path / "out.csv"
    table[["b", "id", "kind", "a"]].to_csv(other, index=False, sep=";", decimal=",")
    options = ["--separator", ";", "--decimal", ",", "--header", "--out", out]
    assert run("predict", fitted / "model.genens", other, *options) == 0
    assert out.read_bytes() == expected


def test_one_label_a_class_fits_without_an_estimate(table, tmp_path, capsys):
    data = tmp_path / "data.csv"
    table.assign(kind=[0, 1] + [-1] * 118).to_csv(data, index=False)
    assert run("fit", data, "--target", "kind", "--out", tmp_path, "--unlabeled-marker", -1) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["labeled"], summary["estimate"]) == (2, None)
    assert summary["model_notes"]
    assert ",p_0,p_1" in (tmp_path / "predictions.csv").read_text()
    assert "no estimate" in capsys.readouterr().out


def test_predict_takes_code_from_a_file(fitted, table, tmp_path, capsys):
    data, model, code = tmp_path / "data.csv", tmp_path / "model", tmp_path / "code.py"
    table.drop(columns="id").to_csv(data, index=False)
    code.write_text("FACTOR = 2\ndef double(values):\n    return FACTOR * values\n")
    pipeline = make_pipeline(FunctionTransformer(double), genens.NaiveBayes())
    genens.save_model(pipeline.fit(table[["a", "b"]], table["kind"]), model)
    assert run("predict", model, data) == 2
    assert "--code" in capsys.readouterr().err
    assert run("predict", model, data, "--code", code, "--out", tmp_path / "out.csv") == 0
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == ["'=1+1", "[/red]<b>"] * 60


def fit_recipe(fitted, out, text, *options):
    (out / "mine.toml").write_text(text)
    recipe = ["--recipe", out / "mine.toml"]
    return run("fit", fitted / "data.csv", "--target", "kind", "--out", out, *recipe, *options)


@pytest.mark.parametrize(
    ("name", "is_ensemble"), [("naive-bayes", False), ("aode", False), ("bagging-l", True)]
)
def test_a_model_without_an_estimate_says_so(fitted, tmp_path, capsys, name, is_ensemble):
    options = ["--target", "kind", "--out", tmp_path, "--recipe", name]
    assert run("fit", fitted / "data.csv", *options) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "no estimate" in printed
    assert "use the default recipe" in printed
    assert "recall" not in printed
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["estimate"], summary["agents"]) == (None, [])
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert predictions["prediction"].tolist() == ["'=1+1", "[/red]<b>"] * 60
    assert ("disagreement" in predictions) == is_ensemble


@pytest.mark.parametrize(
    ("line", "options", "seed"),
    [("", [], 0), ("random_state = 4", [], 4), ("random_state = 4", ["--seed", 0], 0)],
)
def test_the_seed_reaches_the_estimator(fitted, tmp_path, line, options, seed):
    assert fit_recipe(fitted, tmp_path, f'type = "NaiveBayes"\n{line}', *options) == 0
    assert genens.load_model(tmp_path / "model.genens").random_state == seed


def test_a_recipe_may_name_the_marker(table, tmp_path):
    table.fillna("todo").to_csv(tmp_path / "data.csv", index=False)
    assert fit_recipe(tmp_path, tmp_path, 'type = "NaiveBayes"\nunlabeled_marker = "todo"') == 0
    assert json.loads((tmp_path / "summary.json").read_text())["labeled"] == 30


def test_the_advice_for_a_scikit_learn_classifier_gives_an_estimate(fitted, tmp_path, capsys):
    bare = 'type = "sklearn.linear_model.LogisticRegression"'
    assert fit_recipe(fitted, tmp_path, bare) == 2
    assert "under [[agents]]" in capsys.readouterr().err
    assert fit_recipe(fitted, tmp_path, f'type = "AgreementEnsemble"\n[[agents]]\n{bare}') == 0
    assert json.loads((tmp_path / "summary.json").read_text())["estimate"]["value"] == 1


def test_a_recipe_with_code_from_two_files_predicts_again(fitted, tmp_path, capsysbinary):
    text, options = 'type = "AgreementEnsemble"\nschedule = {type = "Rounds", folds = 0}\n', []
    for name in ("student_t", "factor_analyser"):
        code = Path(__file__).parents[2] / "models" / f"{name}.py"
        text += f"[[agents]]\ntype = 'PyroAgent'\nfamily = '{code}:{name}'\n"
        text += 'inference = {type = "SVI", max_steps = 10}\n'
        options += ["--code", code]
    assert fit_recipe(fitted, tmp_path, text) == 0
    capsysbinary.readouterr()
    assert run("predict", tmp_path / "model.genens", fitted / "data.csv", *options) == 0
    assert capsysbinary.readouterr().out == (tmp_path / "predictions.csv").read_bytes()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv --target kind --out .", "absent.csv"),
        ("fit data.csv --target knid --out .", "knid"),
        ("fit {unlabeled} --target kind --out .", "label"),
        ("fit data.csv --target kind --out data.csv", "not a folder"),
        ("fit predictions.csv --target prediction --out .", "overwrite an input"),
        ("fit data.csv --target kind --out . --seed -1", "seed"),
        ("fit data.csv --target kind --out . --recipe naive", "bagging-l, bagging-lu"),
        ("fit data.csv --target kind --out . --recipe absent.toml", "does not exist"),
        ("fit data.csv --out .", "--target"),
        ("predict model.genens data.csv --out data.csv", "overwrite an input"),
        ("predict model.genens data.csv --out model.genens", "overwrite an input"),
        ("predict data.csv model.genens", "not a genens model"),
        ("predict model.genens {unlabeled} --out predictions.csv", "'b'"),
        ("predict model.genens data.csv --code absent.py", "Cannot run"),
        ("fit data.csv --target kind --out . --device cuda:99", "no CUDA device"),
        ("fit data.csv --target kind,knid --out .", "'knid'"),
        ("predict model.genens data.csv --device abacus", "device must be"),
        ("fitt", "fitt"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(
    fitted, tmp_path, monkeypatch, capsys, command, message
):
    unlabeled = tmp_path / "empty.csv"
    unlabeled.write_text("a,kind\n1,\n2,\n")
    monkeypatch.chdir(fitted)
    before = contents(fitted)
    assert run(*(word.format(unlabeled=unlabeled) for word in command.split())) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert re.fullmatch(rf"Error: (?!Unexpected).*{re.escape(message)}.*\n", err)
    assert contents(fitted) == before


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (KeyboardInterrupt, 130, "Stopped.\n"),
        (RuntimeError("a\nb"), 2, "Error: Unexpected RuntimeError: a b.*\n"),
    ],
)
def test_a_fit_that_stops_changes_nothing(fitted, monkeypatch, capsys, failure, status, message):
    def stop(*arguments, **options):
        warnings.warn("slow", stacklevel=1)
        raise failure

    monkeypatch.setattr(genens.AgreementEnsemble, "fit", stop)
    before = contents(fitted)
    assert run("fit", fitted / "data.csv", "--target", "kind", "--out", fitted) == status
    assert re.fullmatch(f"Warning: slow\n{message}", capsys.readouterr().err)
    assert contents(fitted) == before


def test_predict_imports_only_what_the_model_needs_and_a_closed_pipe_is_quiet(fitted, table):
    model = genens.ForestClassifier(2).fit(table[["a", "b"]], table["kind"])
    genens.save_model(model, small := fitted.parent / "trees.genens")
    unused = ["matplotlib", "skops", "jinja2", "distributed", "sklearn.cluster", "genens.recipes"]
    script = (
        "import sys; from genens.cli import main\n"
        f"first = main(['predict', {str(small)!r}, 'data.csv']), 'pyro' in sys.modules\n"
        "main(['predict', 'model.genens', 'data.csv'])\n"
        f"print(*first, set({unused}) & set(sys.modules), file=sys.stderr)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=fitted, **pipes) as process:
        process.stdout.close()
        printed = process.stderr.read()
    assert b"Error" not in printed
    assert printed.endswith(b"141 False set()\n")


def test_demo_tells_its_true_accuracy(tmp_path, capsys):
    assert run("demo", "--out", tmp_path) == 0
    hidden = pd.read_csv(tmp_path / "digits.csv")["digit"].isna()
    right = pd.read_csv(tmp_path / "predictions.csv")["prediction"] == load_digits().target
    assert hidden.sum() == 1697
    assert right[hidden].mean() > 0.85
    assert f"{right[hidden].mean():.1%}" in capsys.readouterr().out.split("True accuracy")[1]


def test_a_saved_object_that_is_no_classifier_is_named(fitted, tmp_path, capsys):
    votes = np.full((2, 4, 2), 0.5)
    genens.save_model(genens.consensus.Vote().fit(votes), tmp_path / "vote")
    assert run("predict", tmp_path / "vote", fitted / "data.csv") == 2
    assert "holds a Vote, but the commands need" in capsys.readouterr().err

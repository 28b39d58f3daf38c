"""Names that a spreadsheet, a browser, matplotlib or a terminal might take for commands."""

import csv
import io
import json
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import genens
from genens.cli import main
from genens.datasets import read

NAMES = ["=1+1", "<script>x</script>", "$x^$", "a_b%&#\\", "@x", "'=y", 'é;"[/b]', "_z\x1b[2J"]
TARGET = "=kind"


def run(*arguments):
    return main([str(argument) for argument in arguments])


def cells_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("names"), np.arange(96) % len(NAMES)
    table = pd.DataFrame(np.random.default_rng(0).normal(5 * truth, 1, (8, 96)).T, columns=NAMES)
    table["two\nlines"] = np.array([*NAMES[1:], "+two\nlines"])[truth]
    table[TARGET] = np.where(np.arange(96) < 48, np.array(NAMES)[truth], None)
    table.to_csv(folder / "data.csv", index=False)
    agents = "".join(f"[[agents]]\ntype = 'NaiveBayes'\nname = {json.dumps(n)}\n" for n in NAMES)
    schedule = "schedule = { type = 'Rounds', folds = 2, n_rounds = 1 }\n"
    (folder / "recipe.toml").write_text(f"type = 'AgreementEnsemble'\n{schedule}{agents}")
    assert fit(folder, folder) == 0
    inputs = (folder / "model.genens", folder / "data.csv")
    assert run("suggest", *inputs, "-n", 48, "--out", folder / "next.csv") == 0
    assert run("diversity", *inputs, "--out", folder / "diversity.html") == 0
    return folder


def fit(folder, out, *options):
    options = ("--target", TARGET, "--recipe", folder / "recipe.toml", "--out", out, *options)
    return run("fit", folder / "data.csv", *options)


@pytest.mark.parametrize("name", ["predictions.csv", "next.csv"])
def test_no_cell_is_a_formula(folder, name):
    cells = {cell for row in cells_of(folder / name) for cell in row}
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


@pytest.mark.parametrize("name", ["report.html", "diversity.html"])
def test_pages_show_the_names_in_text_and_in_figures(folder, name):
    texts, parser = set(), HTMLParser()
    parser.handle_data = lambda text: texts.add((parser.lasttag, text))
    parser.feed((folder / name).read_text(encoding="utf-8"))
    assert {("text", text) for text in NAMES[:-1]} <= texts
    assert {text for tag, text in texts if tag in ("td", "th")} >= set(NAMES[:-1])
    assert "script" not in {tag for tag, _ in texts}


def test_classes_copied_from_the_predictions_are_the_tables(folder, tmp_path, capsys):
    predicted = [row[1] for row in cells_of(folder / "predictions.csv")]
    heading, *rows = cells_of(folder / "next.csv")
    with (tmp_path / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([heading, *([r[0], predicted[int(r[0])], *r[2:]] for r in rows)])
    assert fit(folder, tmp_path, "--labels", tmp_path / "labels.csv") == 0
    classes = json.loads((tmp_path / "summary.json").read_bytes())["classes"]
    assert {each["name"]: each["labels"] for each in classes} == dict.fromkeys(NAMES, 12)
    shown = capsys.readouterr().out
    assert all(name in shown for name in NAMES[:-1])
    assert "\x1b" not in shown


def test_predictions_on_a_terminal_hold_no_control_character(folder, monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := io.StringIO())
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    assert run("predict", folder / "model.genens", folder / "data.csv") == 0
    assert "_z [2J" in terminal.getvalue()


def test_plots_on_the_users_own_axes(folder):
    model, data = genens.load_model(folder / "model.genens"), read(folder / "data.csv", TARGET)
    analysis = genens.analyze(model, data.X, data.y)
    for plot in ("kl", "model_kl", "map", "accuracy_diversity", "agreement"):
        getattr(analysis, f"plot_{plot}")(Figure().subplots()).figure.draw_without_rendering()
    analysis.history = pd.DataFrame(0.5, range(3), ["_z", "$x^$"])
    ax = analysis.plot_agreement(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().texts] == ["_z", "$x^$"]

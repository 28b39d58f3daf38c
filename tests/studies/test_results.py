import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from genens.errors import InputError
from genens.studies.results import Results
from tests.studies.made_up import awkward, benchmark, cells, ensembles, results_of

MIXED = cells("=1+1", [1 / 3, np.nan, np.inf], grid={"a": "[1, 2]", "b": 2}) + cells("NA", [0.1])


@pytest.mark.parametrize("results", [ensembles(), benchmark(), results_of(MIXED), results_of([])])
def test_saved_results_come_back_the_same(results, tmp_path):
    results.save(tmp_path)
    loaded = Results.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.frame, results.frame, check_exact=True)
    assert loaded._outline == results._outline


def test_the_csv_holds_no_formula(tmp_path):
    results_of(MIXED).save(tmp_path)
    assert pd.read_csv(tmp_path / "results.csv")["model"][0] == "'=1+1"


def test_the_table_by_hand():
    table = results_of(cells("z", [0.1, 0.2, 0.6, np.nan]) + cells("a", [0.5])).table()
    assert list(table.index.get_level_values("model")) == ["z", "a"]
    np.testing.assert_allclose(table, [[0.3, 0.07**0.5, 3], [0.5, np.nan, 1]])


def test_latex_marks_the_best_and_escapes_names():
    rows = cells("[a]_$&%#--\\", [0.1, 0.3]) + cells("b", [0.5])
    lines = results_of(rows).latex().splitlines()
    assert r"{[}a{]}\_\$\&\%\#-{}-\textbackslash{} & \textbf{20.00} $\pm$ 14.14 \\" in lines
    assert r"b & 50.00 (n=1) \\" in lines


def test_latex_spells_what_pdflatex_would_refuse_or_join():
    text = results_of(cells("λΩ≤!`", [0.1])).latex()
    assert r"$\lambda$$\Omega$$\leq$!\textasciigrave{} &" in text


def test_latex_keeps_the_largest_ensembles_and_marks_significance():
    rows = [line for line in ensembles().latex().splitlines() if "unlabeled" in line]
    assert len(rows) == 6
    assert [r"\bullet" in row for row in rows if row.startswith("single")] == [False, False]
    assert any(r"\bullet" in row for row in rows if row.startswith("RSM"))


def test_many_data_sets_are_rows_with_published_figures_and_gaps():
    lines = benchmark().latex("average_precision").splitlines()
    assert r"science & 13.0 & \textbf{16.0} {[}25.0{]} \\" in lines
    assert r"arts & -- & 14.0 {[}25.0{]} \\" in lines


def test_learning_curves_show_the_largest_ensembles():
    results, ax = ensembles(), Figure().subplots()
    assert results.plot(ax=ax) is ax
    rows = results.frame.query("model == 'RSM' and param_n_estimators == 3")
    rows = rows[rows["param_agent.unlabeled_weight"] == 1]
    assert len(ax.lines) == 6
    assert list(ax.lines[-1].get_xdata()) == [10, 100]
    np.testing.assert_allclose(
        ax.lines[-1].get_ydata(), rows.groupby("n_labeled").error.mean() * 100
    )
    assert len({line.get_color() for line in ax.lines}) == 3
    assert len({line.get_linestyle() for line in ax.lines}) == 2


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_grid_key_can_be_the_x_axis():
    ax = awkward().plot(x="n_estimators", labeled=10, ax=Figure().subplots())
    assert list(ax.lines[-1].get_xdata()) == [1, 2, 3]
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize("name", ["metric", "data", "x", "labeled"])
def test_unknown_names_are_refused(name):
    with pytest.raises(InputError, match=f"{name} must be one of"):
        ensembles().plot(**{name: "nothing"})

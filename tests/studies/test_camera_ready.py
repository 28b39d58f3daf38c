"""Names, parts and layouts of results, and their figures on the user's axes."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from genens import InputError
from genens.studies import Results, Study
from genens.studies.findings import findings
from tests.studies.made_up import AWKWARD, across_sets, benchmark, ensembles, failure

NAMES = {
    "RSM": "Subspaces",
    "single": "Alone",
    "ring": "Ringnorm",
    "error": "test error",
    "n_estimators": "Members",
    "unlabeled_weight=0": "supervised",
    "unlabeled_weight=1": "",
}


def body(latex):
    rows = (line for line in latex.splitlines() if line.endswith(r"\\"))
    return [line.removesuffix(r" \\").split(" & ") for line in rows]


def test_names_change_the_words_and_no_figure():
    results = ensembles()
    named = results.rename(NAMES)
    before, after = body(results.latex()), body(named.latex())
    assert [row[1:] for row in after] == [row[1:] for row in before]
    assert {"Subspaces", "Subspaces, supervised", "Alone"} < {row[0] for row in after}
    assert "Test error (\\%) on Ringnorm" in named.latex()
    assert "than Alone" in named.latex()
    assert named.table(data="ring").equals(results.table())
    ax = named.plot(x="n_estimators", data="ring", ax=Figure().subplots())
    assert (ax.get_xlabel(), ax.get_title()) == ("Members", "Ringnorm, 100 labelled")
    assert len({line.get_linestyle() for line in ax.lines}) == 2


def test_a_finding_names_the_key_unless_both_settings_have_names():
    named = ensembles().rename({"unlabeled_weight=0": "supervised"})
    text = " ".join(findings(named._digests()))
    assert "Changing unlabeled_weight from supervised to 1 lowers" in text


def test_published_figures_follow_a_name():
    latex = benchmark().rename({"agree": "Ours", "arts": "Arts"}).latex("average_precision")
    assert body(latex)[0] == ["Data set", "plain", "Ours"]
    assert ["Arts", "--", "14.0 {[}25.0{]}"] in body(latex)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"RMS": "x"}, "nothing called 'RMS'"),
        ({"RSM": "single"}, "both be shown as 'single'"),
        ({"unlabeled_weight=0": "", "unlabeled_weight=1": ""}, "both be shown as 'single'"),
        ({"RSM": " "}, "is empty"),
        (["RSM"], "must be a dict"),
    ],
)
def test_bad_names_are_refused(names, message):
    with pytest.raises(InputError, match=message):
        ensembles().rename(names)


def test_a_study_keeps_its_names_and_checks_them_first(tmp_path):
    models = {"nb": {"type": "NaiveBayes", "grid": {"unlabeled_weight": [0, 1]}}}
    keys = {"ringnorm": {"rows": 40}}, models, {"labeled": 8, "split": "transductive", "repeats": 1}
    with pytest.raises(InputError, match="names: The study has nothing called 'bn'"):
        Study(*keys, names={"bn": "Bayes"})
    Study(*keys, names={"nb": "Bayes", "unlabeled_weight": "w"}).run(tmp_path, report=False)
    assert [row[0] for row in body(Results.load(tmp_path).latex())[1:]] == [
        "Bayes, w=0",
        "Bayes, w=1",
    ]


def test_a_table_says_what_its_counts_and_runs_are(tmp_path):
    data = {"ringnorm": {"rows": 40, "repeats": 3}, "uniringnorm": {"rows": 40}}
    models = {"nb": {"type": "NaiveBayes"}}
    protocol = {"labeled": 2, "sampling": "per-class", "split": "80/20", "repeats": 2}
    results = Study(data, models, protocol).run(tmp_path, report=False)
    assert results.frame["repeat"].tolist() == [0, 1, 2, 0, 1]
    assert "over 3 or 2 runs." in results.latex()
    assert "Label counts are per class." in results.latex()
    with pytest.raises(InputError, match=r"data\.ringnorm: .5x2. has five repeats"):
        Study(data, models, {"labeled": 2})


def test_a_part_comes_in_the_order_asked_for():
    results = ensembles(failures=[failure("ring", "BaggingL", "lost")])
    params = {"unlabeled_weight": [1.0, 0], "n_estimators": 2}
    part = results.select(models=["RSM", "single"], labeled=[100, 10], params=params)
    table = body(part.latex())
    assert table[0] == ["Labelled rows", "100", "10"]
    assert [row[0] for row in table[1:]] == [
        f"{model}, unlabeled\\_weight={weight}" for model in ("RSM", "single") for weight in (1, 0)
    ]
    rows = results.frame.query("model == 'RSM' and param_n_estimators == 2 and labeled == '100'")
    assert f"{rows['error'][-10:].mean() * 100:.2f}" in table[1][1]
    assert part.failures.empty
    assert "than" not in results.select(models="RSM").latex()


def test_a_part_leaves_out_other_published_figures_and_metrics(tmp_path):
    part = benchmark().select(data=["media", "science"], models="plain", metrics="trapezoid_area")
    part.save(tmp_path)
    assert Results.load(tmp_path).metrics == ("trapezoid_area",)
    latex = benchmark().select(data="media", models="plain").latex()
    assert not any(word in latex for word in ("agree", "arts", "25.0"))


@pytest.mark.parametrize(
    "choice",
    [{"models": "x"}, {"labeled": [7]}, {"data": []}, {"params": {"x": 1}}, {"metrics": "kl"}],
)
def test_bad_choices_are_refused(choice):
    with pytest.raises(InputError, match=r"must be one of|at least one"):
        ensembles().select(**choice)


def test_rows_and_columns_can_be_chosen():
    results = benchmark().select(labeled=0.5, metrics="trapezoid_area")
    usual = np.array(body(results.latex()))[:4]
    turned = np.array(body(results.latex(rows="model", columns="data"))[:3])
    assert (turned == usual.T).flat[1:].all()
    by_model = benchmark().latex("trapezoid_area", rows="data", columns="labeled")
    assert r"Trapezoid area (\%) of agree" in by_model
    with pytest.raises(InputError, match="two different"):
        results.latex(rows="data", columns="data")


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("results", [ensembles(AWKWARD[:2]), benchmark(AWKWARD[:2], AWKWARD[:2])])
def test_every_figure_goes_on_the_users_axes(results):
    results = results.select(metrics=results.metrics[0])
    for name, (rows, columns, _) in results.figures().iterrows():
        figure = Figure()
        axes = figure.subplots(rows, columns)
        assert results.draw(name, axes) is axes
        assert all(ax.lines for ax in figure.axes)
        assert not figure.legends
        figure.draw_without_rendering()


def test_panels_share_a_scale_and_need_their_axes():
    results = ensembles()
    grid = results.draw("error-ring-n_estimators", Figure().subplots(2, 2))
    assert grid[0, 0].get_ylim() == grid[0, 1].get_ylim() != grid[1, 0].get_ylim()
    with pytest.raises(InputError, match=r"subplots\(2, 2\)"):
        results.draw("error-ring-n_estimators", Figure().subplots())


def test_a_model_has_one_colour_of_its_own_in_every_figure_and_part():
    scores = {f"m{at}": [0.1 + at / 50, 0.5 - at / 100] for at in range(12)}
    results = across_sets(scores)
    ax = results.draw("error", Figure().subplots(1, 2))[0]
    names = [label.get_text() for label in ax.get_yticklabels()]
    colours = dict(zip(names, (line.get_color() for line in ax.lines), strict=True))
    assert list(colours) == list(scores)
    assert len(set(colours.values())) == 12
    ax = results.draw("error-ranks-30", Figure().subplots())
    for text, line in zip(ax.texts, ax.lines, strict=False):
        assert line.get_color() == colours[text.get_text().split()[0]]
    ax = results.select(models="m11").plot(ax=Figure().subplots())
    assert ax.lines[0].get_color() == colours["m11"]


def test_the_table_of_sets_by_models():
    scores = {f"m{at}": [at / 50, 0.5] for at in range(12)}
    results = across_sets(scores)
    assert results.by_data_set().loc["30"].to_dict("list") == scores
    head, first, *_ = body(results.latex())
    assert (head[12], first[0], first[12]) == (r"\rotatebox{90}{m11}", "set0", "22.00")

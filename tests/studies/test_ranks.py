"""Ranks and tests across data sets, against SciPy and hand calculation."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from genens import InputError
from genens.studies.digest import Digest
from genens.studies.findings import findings
from genens.studies.statistics import signed_rank_test
from tests.studies.made_up import across_sets, cells, ensembles, results_of

# "spiky" wins most often, and "steady" ranks best.
FIVE_SETS = {
    "spiky": [0.1, 0.1, 0.1, 0.9, 0.9],
    "steady": [0.2, 0.2, 0.2, 0.2, 0.2],
    "third": [0.3, 0.3, 0.3, 0.3, 0.3],
    "fourth": [0.4, 0.4, 0.4, 0.4, 0.4],
}


def sentences(results, metric="error"):
    return findings([Digest(results.frame, results._outline, metric)])


def test_mean_ranks_and_friedman_by_hand():
    results = across_sets(FIVE_SETS)
    assert results.ranks("error").to_numpy().tolist() == [
        ["30", "steady", 1.6, 5],
        ["30", "spiky", 2.2, 5],
        ["30", "third", 2.6, 5],
        ["30", "fourth", 3.6, 5],
    ]
    # 12 N / (k (k + 1)) times the squared distances from 2.5.
    expected = 3 * (0.9**2 + 0.3**2 + 0.1**2 + 1.1**2)
    tests = results.rank_tests()
    assert tests["friedman"].tolist() == pytest.approx([expected] * 6)
    assert tests["friedman_p"][0] == pytest.approx(stats.chi2.sf(expected, 3))
    assert tests.loc[0, ["wins", "ties", "losses", "w"]].tolist() == [2, 0, 3, 6]


@pytest.mark.parametrize(("n_sets", "decimals"), [(9, 0), (12, 6), (20, 0), (20, 6)])
def test_the_tests_match_scipy(n_sets, decimals):
    rng = np.random.default_rng(n_sets)
    scores = pd.DataFrame(rng.normal([20, 21, 25, 30], 2, (n_sets, 4)), columns=list("abcd"))
    scores = scores.round(decimals)
    tests = across_sets(scores / 100).rank_tests()
    friedman = stats.friedmanchisquare(*scores.to_numpy().T)
    assert tests.loc[0, ["friedman", "friedman_p"]].tolist() == pytest.approx(list(friedman))
    pairs = zip(tests["model"], tests["other"], strict=True)
    expected = [stats.wilcoxon(scores[model], scores[other]) for model, other in pairs]
    np.testing.assert_allclose(tests[["w", "p"]], [tuple(each) for each in expected])
    ascending = tests.sort_values("p")
    holm = np.maximum.accumulate(ascending["p"] * [6, 5, 4, 3, 2, 1]).clip(upper=1)
    np.testing.assert_allclose(ascending["p_holm"], holm)
    assert set(tests["verdict"][tests["p_holm"] < 0.05]) == {"better"}


def test_the_signed_rank_test_by_hand():
    # Ranks 1.5, 1.5, 3 and 4: three of the 16 patterns of signs sum to 1.5 or less.
    assert signed_rank_test(np.array([-1.0, 1, 0, 2, 3])) == (1.5, 6 / 16, True)
    assert signed_rank_test(np.zeros(20)) == (0, 1, False)


@pytest.mark.parametrize("unit", [1e-15, 1, 1e9])
def test_higher_can_be_better_in_any_unit(unit):
    scores = {"a": [0.3, 0.1, 0.5], "b": [0.1 + 0.2, 0.2, np.inf]}
    results = across_sets(pd.DataFrame(scores) * unit, "average_precision")
    ranks = results.ranks().set_index("model")["mean_rank"].to_dict()
    assert ranks == pytest.approx({"b": 3.5 / 3, "a": 5.5 / 3})
    assert np.isnan(results.rank_tests()["friedman_p"].item())


def test_each_label_count_is_ranked_apart():
    few, many = across_sets(FIVE_SETS, labeled="10"), across_sets(FIVE_SETS, labeled="99")
    both = pd.concat([few.frame, many.frame.assign(error=1 - many.frame["error"])])
    results = results_of(both.to_dict("records"))
    first = results.ranks().groupby("labeled")["model"].first()
    assert first.to_dict() == {"10": "steady", "99": "fourth"}
    assert "“steady” with 10 labelled, and “fourth” with 99" in sentences(results)[0]


def test_the_headline_follows_the_ranks_and_not_the_wins():
    found = sentences(across_sets(FIVE_SETS))
    assert found[0] == (
        "“steady” has the best mean rank by error across 5 data sets: 1.60 among 4 models. "
        "The lead is not significant."
    )
    assert "at least 8 sets" in found[1]


@pytest.mark.parametrize(("n_sets", "verdict"), [(6, "not significant"), (7, "better than every")])
def test_a_model_that_always_wins_needs_seven_sets_against_two(n_sets, verdict):
    results = across_sets({"a": [0.1] * n_sets, "b": [0.2] * n_sets, "c": [0.3] * n_sets})
    assert verdict in sentences(results)[0]
    assert ("at least 7 sets" in " ".join(sentences(results))) == (n_sets == 6)


def test_equal_models_tie():
    results = across_sets(dict.fromkeys("abc", (0.1, 0.2)))
    assert results.rank_tests()[["friedman_p", "p_holm"]].to_numpy().tolist() == [[1, 1]] * 3
    assert sentences(results)[0].startswith("“a”, “b” and “c” share")


@pytest.mark.parametrize(
    ("lacking", "shape", "left_out"), [(1, [4] * 4, "set0"), (3, [5] * 3, "spiky")]
)
def test_gaps_cost_a_data_set_or_a_model(lacking, shape, left_out):
    results = across_sets(FIVE_SETS | {"spiky": [np.nan] * lacking + [0.1] * (5 - lacking)})
    assert results.ranks()["data_sets"].tolist() == shape
    assert f"leave out “{left_out}”" in sentences(results)[1]


def test_a_mean_of_fewer_runs_is_not_ranked():
    rows = [
        row
        for data in "xyz"
        for row in cells("a", [0.1] if data == "z" else [0.5, 0.5], data)
        + cells("b", [0.2, 0.4], data)
    ]
    assert results_of(rows).ranks()["mean_rank"].tolist() == [1, 2]


def test_what_cannot_be_ranked_is_refused():
    with pytest.raises(InputError, match="two or more data sets"):
        ensembles().ranks()
    with pytest.raises(InputError, match="neither better high nor low"):
        across_sets(FIVE_SETS, "kl").ranks()


def test_the_diagram_joins_the_models_that_do_not_differ():
    turns = np.resize([0.01, -0.01], 12)
    results = across_sets({"a": 0.1 + turns / 2, "b": 0.1 - turns, "c": [0.3] * 12, "d": [1] * 12})
    ax = results.draw("error-ranks-30", Figure().subplots())
    labels = [text.get_text() for text in ax.texts]
    assert labels == ["a (1.50)", "b (1.50)", "c (3.00)", "d (4.00)"]
    assert [line.get_xdata()[0] for line in ax.lines[:4]] == [1.5, 1.5, 3, 4]
    (bar,) = ax.lines[4:]
    assert list(bar.get_xdata()) == pytest.approx([1.5, 1.5], abs=0.05)


def test_the_report_keeps_the_ranks(tmp_path):
    results = across_sets(FIVE_SETS)
    results.rename({"steady": "<Ours>"}).report(tmp_path)
    for name, table in (("ranks", results.ranks()), ("rank_tests", results.rank_tests())):
        found = pd.read_csv(tmp_path / f"{name}.csv", dtype={"labeled": str})
        pd.testing.assert_frame_equal(found, table.assign(metric="error"), check_dtype=False)
    assert "“&lt;Ours&gt;” has the best mean rank" in (tmp_path / "report.html").read_text("utf-8")
    drawn = {file.stem for file in tmp_path.glob("figures/*.pdf")}
    assert drawn == set(results.figures().index) == {"error", "error-ranks-30"}
    assert r"Mean rank & 2.20 & \textbf{1.60} & 2.60 & 3.60 \\" in results.latex()
    assert r"steady & \textbf{1.60} \\" in results.latex(rows="model", columns="data")

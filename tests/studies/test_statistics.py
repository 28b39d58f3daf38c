import numpy as np
import pytest
from mlxtend.evaluate import combined_ftest_5x2cv
from scipy import stats
from sklearn.datasets import make_classification, make_moons
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from genens.errors import InputError
from genens.studies.findings import findings
from genens.studies.statistics import corrected_t_test, holm
from tests.studies.made_up import across_sets, cells, results_of

BASE = np.linspace(0.2, 0.3, 10)
NOISE = np.random.default_rng(0).normal(0, 0.002, 10)


def against_base(scores, metric="error", **outline):
    rows = cells("base", BASE, metric=metric) + cells("new", scores, metric=metric)
    return results_of(rows, baseline="base", metrics=(metric,), **outline).compare().iloc[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_f_test_matches_mlxtend_on_the_same_scores(seed):
    X, y = make_classification(200, random_state=seed)
    tree, bayes = DecisionTreeClassifier(random_state=0), GaussianNB()
    errors = {tree: [], bayes: []}

    def recorded(model, X, y):
        errors[model].append(1 - model.score(X, y))
        return errors[model][-1]

    expected = combined_ftest_5x2cv(tree, bayes, X, y, scoring=recorded, random_seed=seed)
    rows = cells("tree", errors[tree]) + cells("bayes", errors[bayes])
    shuffled = list(np.random.default_rng(0).permutation(rows))
    found = results_of(shuffled, baseline="bayes").compare().iloc[0]
    assert (found.f, found.p) == pytest.approx(expected, rel=1e-10)


def test_holm_by_hand():
    found = holm([0.04, 0.01, np.nan, 0.011, 0.9])
    np.testing.assert_allclose(found, [0.12, 0.05, np.nan, 0.05, 1])


def test_the_correction_covers_one_data_set_and_label_count():
    rows = cells("base", BASE) + cells("a", BASE - 0.1 + NOISE) + cells("b", BASE + NOISE)
    rows += cells("base", BASE, labeled="60") + cells("a", BASE - 0.1 + NOISE, labeled="60")
    found = results_of(rows, baseline="base").compare()
    np.testing.assert_allclose(found["p_holm"] / found["p"], [2, 1, 1])
    assert list(found["verdict"]) == ["better", "not significant", "better"]


@pytest.mark.parametrize(
    ("metric", "verdict"), [("error", "worse"), ("average_precision", "better"), ("kl", "higher")]
)
def test_the_verdict_follows_the_direction_of_the_metric(metric, verdict):
    found = against_base(BASE + 0.1 + NOISE, metric)
    assert found.verdict == verdict
    assert found.difference == pytest.approx(0.1 + NOISE.mean())


def test_equal_scores_are_not_significant():
    found = against_base(BASE + 0.1 - 0.1)
    assert (found.p, found.verdict) == (1, "not significant")


@pytest.mark.parametrize(
    ("scores", "split", "cause"),
    [
        (BASE + 0.001, "5x2", "does not vary"),
        (BASE[:9] + NOISE[:9], "5x2", "5 repeats of 2 folds"),
        ([np.nan, *BASE[1:]], "5x2", "5 repeats of 2 folds"),
        ([np.inf, *BASE[1:]], "5x2", "infinite"),
        (BASE + NOISE, "given", "share their test rows"),
    ],
)
def test_an_impossible_test_says_why(scores, split, cause):
    found = against_base(scores, split=split)
    assert found.verdict == "not tested"
    assert np.isnan(found.p)
    assert cause in found.note


def test_variants_meet_the_baseline_with_their_own_values():
    rows = [row for weight in (0, 1) for row in cells("base", BASE, grid={"weight": weight})]
    rows += cells("same", BASE, grid={"agent.weight": 1.0, "size": 3})
    rows += cells("other", BASE, grid={"weight": 0.5}) + cells("plain", BASE)
    found = results_of(rows, baseline="base").compare()
    both = ["weight=0", "weight=1"]
    partners = found.groupby("model")["baseline_params"].agg(list).to_dict()
    assert partners == {"same": ["weight=1"], "other": both, "plain": both}


def test_an_absent_baseline_is_explained():
    assert "no score" in results_of(cells("a", BASE), baseline="base").compare()["note"][0]
    with pytest.raises(InputError, match="no baseline"):
        results_of(cells("a", BASE)).compare()


def test_the_t_test_without_overlap_is_scipys():
    assert corrected_t_test(NOISE, 0) == pytest.approx(tuple(stats.ttest_rel(BASE + NOISE, BASE)))


def test_the_corrected_t_test_gives_the_values_that_scikit_learn_publishes():
    """Those of its example "Statistical comparison of models using grid search", one-sided."""
    X, y = make_moons(noise=0.352, random_state=1, n_samples=100)
    folds, rows = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0), []
    for kernel in ("rbf", "linear"):
        scores = cross_val_score(SVC(kernel=kernel), X, y, cv=folds, scoring="roc_auc")
        for at, score in enumerate(scores):
            rows += cells(kernel, [score], repeat=at // 10, fold=at % 10)
    found = results_of(rows, baseline="linear", split="k-fold").compare().iloc[0]
    assert (found.t, found.p / 2) == pytest.approx((0.750, 0.227), abs=5e-4)


@pytest.mark.parametrize(("split", "overlap"), [("80/20", 1 / 4), ("file", 1), ("5x2", 1)])
def test_each_split_has_its_correction(split, overlap):
    found = against_base(BASE + NOISE, split=split)
    t = stats.ttest_1samp(NOISE, 0).statistic / np.sqrt(1 + 10 * overlap)
    assert (found.t, found.p_t) == pytest.approx((t, 2 * stats.t.sf(abs(t), 9)))
    assert (found.p == found.p_t) == (split != "5x2")


def test_repeats_of_a_period_count_once():
    found = against_base(BASE + np.tile([0.01, 0.03], 5), split="forward")
    assert (found.t, found.p) == pytest.approx((2 / 3**0.5, 2 * stats.t.sf(2 / 3**0.5, 1)))


def test_a_steady_gap_on_the_same_test_rows_is_weighed_against_their_own_noise():
    rows = cells("base", [0.2] * 4, error_half=0.2) + cells("new", [0.21] * 4, error_half=0.23)
    found = results_of(rows, baseline="base", split="given").compare().iloc[0]
    assert (found.t, found.verdict) == (pytest.approx(0.5), "not significant")


def test_tests_against_the_control_match_scipy_and_need_fewer_sets():
    scores = np.random.default_rng(0).normal([0.3, 0.2, 0.3, 0.4], 0.01, (7, 4)).T
    rows = across_sets(dict(zip(["base", *"abc"], scores, strict=True))).frame.to_dict("records")
    results = results_of(rows, baseline="base")
    found = results.control_tests()
    p = np.array([stats.wilcoxon(own, scores[0]).pvalue for own in scores[1:]])
    np.testing.assert_allclose(found[["p", "p_holm"]].T, [p, [3 / 64, p[1], 3 / 64]])
    assert found["verdict"].tolist() == ["better", "not significant", "worse"]
    assert set(results.rank_tests()["verdict"]) == {"not significant"}
    assert r"\textbf{1.00} $\bullet$" in results.latex()
    said = "“a” did better with 30 labelled; “c” did worse with 30 labelled ("
    assert said in " ".join(findings(results._digests()))

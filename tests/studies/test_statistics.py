import numpy as np
import pytest
from mlxtend.evaluate import combined_ftest_5x2cv
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from genens.errors import InputError
from genens.studies.statistics import holm
from tests.studies.made_up import cells, results_of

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
        (BASE + NOISE, "given", 'not "given"'),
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

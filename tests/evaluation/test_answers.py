import numpy as np
import pytest
from scipy.stats import binomtest

from genens.data.tasks import ManyLabels, OneClass
from genens.errors import InputError
from genens.evaluation.acceptance import Acceptance
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.conformal import prediction_sets, set_thresholds
from genens.evaluation.estimate import OutOfFold
from genens.evaluation.evaluation import Evaluation
from genens.evaluation.shares import class_shares
from genens.evaluation.suspects import suspect_labels

TWO = OneClass(np.array(["a", "b"]), ("y",))
LABELS = ManyLabels(np.array([0, 1]), ("x", "y"))


def evaluation(proba, truth, task=TWO, weights=None, scored=None, units=None):
    scored = np.ones(len(truth), dtype=bool) if scored is None else scored
    out_of_fold = OutOfFold(2 * np.arange(len(truth)), proba[None], proba, truth, scored, units)
    return Evaluation(task, 0, weights or ClassWeights(), out_of_fold)


def both(second):
    second = np.asarray(second, dtype=float)
    return np.column_stack([1 - second, second])


def draw(n, rng):
    """Return probabilities that lean toward the first class, and the truth."""
    true = rng.beta(0.4, 0.4, n)
    return both(true**2), both(rng.random(n) < true)


def test_the_threshold_is_the_lowest_whose_exact_bound_reaches_the_target():
    proba, truth = draw(150, np.random.default_rng(0))
    sure, hits = proba.max(1), proba.argmax(1) == truth.argmax(1)
    tests = {
        one: binomtest(int(hits[sure >= one].sum()), int((sure >= one).sum()), 0.85, "greater")
        for one in sure
    }
    expected = min(one for one, test in tests.items() if test.pvalue <= 0.1)
    acceptance = Acceptance(evaluation(proba, truth))
    assert acceptance.threshold(0.85) == expected
    assert (acceptance.accepted(proba, 0.85) == (sure >= expected)).all()


def test_too_few_labels_for_a_target():
    def acceptance(n_rows, n_wrong=0, **options):
        truth = np.arange(n_rows) % 2
        stated = np.where(truth ^ (np.arange(n_rows) < n_wrong), 0.75, 0.25)
        return Acceptance(evaluation(both(stated), both(truth), **options))

    # 0.95 ** 45 is the first power below 0.1.
    assert acceptance(45).shortfall(0.95) is None
    assert "at least 45 " in acceptance(44).shortfall(0.95)
    assert "could test 30." in acceptance(60, scored=np.arange(60) < 30).shortfall(0.95)
    assert acceptance(60, units=np.arange(60) // 10).threshold(0.95) == np.inf
    assert "not clearly right that often" in acceptance(100, 20).shortfall(0.95)
    needed = int(acceptance(100, 3).shortfall(0.95).split("about ")[1].rstrip("."))
    assert 100 < needed < 300
    assert acceptance(300, 9).shortfall(0.95) is None


@pytest.mark.parametrize("target", [0, 1, 95, "high", np.nan])
def test_a_target_must_be_a_fraction(target):
    found = evaluation(*draw(20, np.random.default_rng(0)))
    with pytest.raises(InputError, match="accuracy must be"):
        Acceptance(found).threshold(target)
    with pytest.raises(InputError, match="coverage must be"):
        set_thresholds(found, target)


def test_acceptance_follows_the_prior_and_the_decision():
    # Every row is called "a", and a tenth of the labels are "b".
    proba, truth = both(np.full(200, 0.2)), both(np.arange(200) < 20)
    prior = ClassWeights(np.array([0.6, 0.4]), np.array([0.9, 0.1]))
    balanced = ClassWeights(means=np.array([0.9, 0.1]))
    for weights, accuracy in ((None, 0.9), (prior, 0.6), (balanced, 0.1)):
        curve = Acceptance(evaluation(proba, truth, weights=weights)).curve
        assert curve.accuracy.tolist() == pytest.approx([accuracy])


def test_sets_use_the_conformal_rank():
    proba, truth = draw(99, np.random.default_rng(1))
    found = evaluation(proba, truth)
    by_class = [np.sort(own[is_own == 1]) for own, is_own in zip(proba.T, truth.T, strict=True)]
    expected = [own[(len(own) + 1) // 10 - 1] for own in by_class]
    assert set_thresholds(found, 0.9).tolist() == expected
    assert not set_thresholds(found, 0.995).any()
    rows = both([expected[1] / 2, expected[1], 0.999])
    assert prediction_sets(found, rows, 0.9).tolist() == [[1, 0], [1, 1], [0, 1]]
    # At a low coverage no class reaches its threshold, and the prediction stays.
    assert set_thresholds(found, 0.1).min() > 0.55
    assert prediction_sets(found, both([0.45]), 0.1).tolist() == [[True, False]]


def test_shares_of_a_biased_model_beat_counting_and_their_intervals_cover():
    rng, errors, covered = np.random.default_rng(2), [], []
    for _ in range(200):
        (stated, labels), (proba, truth) = draw(100, rng), draw(1000, rng)
        share, low, high = class_shares(evaluation(stated, labels), proba).loc["b"]
        true = truth[:, 1].mean()
        errors.append(np.abs(np.array([share, labels[:, 1].mean(), proba[:, 1].mean()]) - true))
        covered.append(low <= true <= high)
    own, counted, uncorrected = np.mean(errors, axis=0)
    assert own < 0.85 * counted < uncorrected
    assert 0.85 <= np.mean(covered) <= 0.96


def test_the_interval_widens_for_rows_with_other_shares():
    rng = np.random.default_rng(3)
    found, (proba, truth) = evaluation(*draw(300, rng)), draw(4000, rng)
    chosen = (truth[:, 1] == 1) | (rng.random(4000) < 0.1)
    share, low, high = class_shares(found, proba[chosen]).loc["b"]
    assert low < share < truth[chosen, 1].mean() < high


def test_given_labels_count_as_they_are():
    proba, truth = draw(50, np.random.default_rng(4))
    shares = class_shares(evaluation(proba, truth), proba, truth)
    assert np.allclose(shares, truth.mean(0)[:, None])


def test_suspects_include_selected_rows_and_ignore_the_prior():
    proba, truth = both([0.1, 0.92, 0.8, 0.05, 0.9, 0.9]), both([0, 0, 0, 1, 1, 1])
    prior = ClassWeights(np.array([0.99, 0.01]), np.array([0.5, 0.5]))
    for found in (
        evaluation(proba, truth, scored=np.arange(6) != 3),
        evaluation(prior.reweight(proba), truth, weights=prior),
    ):
        assert suspect_labels(found).round(9).to_numpy().tolist() == [
            [6, "b", "a", 0.95],
            [2, "a", "b", 0.92],
        ]


def test_a_suspect_is_a_slip_with_a_probability_above_three_tenths():
    # By Bayes's rule with 5% of slips, that takes 0.05 p > 0.3 (0.05 p + 0.95 (1 - p)).
    least, truth = 0.285 / 0.32, np.arange(30) % 2
    for stated, rows in ((least - 0.01, []), (least + 0.01, [0])):
        proba = both(np.where(np.arange(30), truth, stated))
        assert suspect_labels(evaluation(proba, both(truth))).row.tolist() == rows


def test_a_rare_class_is_not_suspect_for_its_rarity():
    # The model gives the rare class its share on every row, and so says nothing against a label.
    assert suspect_labels(evaluation(both(np.full(100, 0.05)), both(np.arange(100) < 5))).empty


def test_the_only_label_of_a_class_is_no_suspect():
    assert suspect_labels(evaluation(both([0.1, 0.1, 0]), both([0, 0, 1]))).empty


def test_several_labels():
    proba = np.array([[0.9, 0.1], [0.8, 0.9375], [0.3, 0.9], [0.9, 0.9]])
    truth = np.array([[1, 0], [1, 0], [0, 1], [1, np.nan]])
    found = evaluation(proba, truth, LABELS)
    assert suspect_labels(found).to_numpy().tolist() == [[2, 0, 1, 0.9375, "y"]]
    assert Acceptance(found).curve.accuracy.tolist() == pytest.approx([1, 1 / 2, 2 / 3])
    shares = class_shares(found, np.array([[0.5, 0.5]]))
    assert shares.share.tolist() == pytest.approx([0.5 + 0.1 / 4, 0.5 - 0.9375 / 3])
    with pytest.raises(InputError, match="multi-label"):
        set_thresholds(found, 0.9)

"""The intervals of the scores hold the truth about as often as they say."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score

from genens.data.number_task import Number
from genens.data.tasks import classification_task
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.estimate import Estimate
from genens.evaluation.scorers import narrowed, scorer_type


def estimate(task, truth, predicted):
    return scorer_type(task)(truth, task, ClassWeights()).estimate(predicted, 2000)


def test_a_perfect_ranking_of_a_few_rows_leaves_room_for_mistakes():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(14 * 100, 3)).astype(float)
    proba = expit(2.5 * truth + rng.normal(size=truth.shape))
    task, true = classification_task(truth, -1), average_precision_score(truth, proba)
    found = [estimate(task, truth[at::100], proba[at::100]) for at in range(100)]
    perfect = [one for one in found if one.value > 1 - 1e-9]
    assert len(perfect) >= 3
    assert all(one.low < true for one in perfect)
    assert np.mean([one.low <= true <= one.high for one in found]) >= 0.9


@pytest.mark.parametrize("n_rows", [30, 500])
def test_the_rmse_of_heavy_tailed_errors_is_covered(n_rows):
    errors = np.random.default_rng(0).standard_t(3, (200, n_rows, 1))
    task, zeros = Number.read(errors[0, :, 0], None), np.zeros((n_rows, 2))
    found = [estimate(task, one, zeros) for one in errors]
    assert np.mean([one.low <= 3**0.5 <= one.high for one in found]) >= 0.88


def test_honest_confidence_narrows_the_interval_and_a_false_one_cannot_expel_the_estimate():
    plain = Estimate("accuracy", 0.8, 0.7, 0.87, 0.75, 100, pd.DataFrame(index=range(2)))
    honest, false = (narrowed(plain, np.full(2000, sure)) for sure in (0.8, 0.5))
    assert honest.low < 0.8 < honest.high < honest.low + 0.15
    assert false.low < false.value < false.high

import numpy as np
import pytest

from genens import AgreementEnsemble, NaiveBayes, Rounds
from genens.training import trust
from tests.tables import blobs


class CountsRows:
    seen = []  # noqa: RUF012 (shared on purpose: each fit works on a copy)

    def fit(self, P, y):
        self.seen.append(len(y))

    def predict_proba(self, P):
        return np.mean(P, axis=0)


@pytest.mark.parametrize(
    ("calibrate", "folds", "rows"), [(True, 0, 50), (True, 2, 50), (False, 2, 120)]
)
def test_calibrated_trust_is_learned_from_a_sample_of_many_labels(
    calibrate, folds, rows, monkeypatch
):
    monkeypatch.setattr(trust, "_CALIBRATED_CELLS", 50)
    monkeypatch.setattr(trust, "_FEWEST_CALIBRATED_ROWS", 10)
    monkeypatch.setattr(CountsRows, "seen", [])
    schedule = Rounds(n_rounds=0, folds=folds, calibrate=calibrate)
    model = AgreementEnsemble([NaiveBayes()], consensus=CountsRows(), schedule=schedule)
    model.fit(*blobs(120))
    whole, *by_fold = CountsRows.seen
    assert whole == rows
    # Each of two folds lacks the other's rows.
    assert sum(by_fold) == (rows if folds else 0)

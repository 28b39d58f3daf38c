"""What reports and analyses ask of a fitted ensemble's votes."""

from typing import Any

import numpy as np
import torch

from genens.data.table import Table
from genens.ensembles.ensemble import Ensemble
from genens.training.trust import EnsemblePredictor


def proba_and_disagreement(model: Any, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return what ``predict_proba`` and ``disagreement`` do, from one pass over the rows."""

    def both(predictor: Any, part: Table) -> np.ndarray:
        votes = predictor.votes(part)
        proba = model.evaluation_.reported(predictor.combine(votes))
        return np.column_stack([proba, model.task_.disagreement(votes).cpu().numpy()])

    joined = model.in_chunks(both, table)
    return joined[:, :-1], joined[:, -1]


def is_calibrated(model: Ensemble) -> bool:
    predictor = model.predictor_
    return isinstance(predictor, EnsemblePredictor) and bool(
        (predictor.trust.calibration.slope != 1).any()
    )


def uncalibrated_proba(model: Ensemble, X: Any) -> np.ndarray:
    """Return what ``agent_proba`` does, as the agents give it before any calibration."""

    def own(predictor: Any, part: Table) -> np.ndarray:
        raw_votes = torch.cat([voter.predict_raw(part) for voter in predictor.voters])
        return model.task_.probabilities(model.task_.from_raw(raw_votes)).swapaxes(0, 1)

    return model.in_chunks(own, model.encode(X)).swapaxes(0, 1)

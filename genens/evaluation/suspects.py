"""The given labels that a model which did not see them contradicts."""

import numpy as np
import pandas as pd

from genens.data.number_task import Number
from genens.errors import InputError
from genens.evaluation.estimate import OutOfFold
from genens.evaluation.evaluation import Evaluation
from genens.limits import FEWEST_ROWS

# A label is suspect if it is this likely a slip, where such a share of all labels are slips.
_SUSPECT, _SLIPS = 0.3, 0.05
# A number is suspect this many standard deviations from its prediction.
_FAR = 3.5


def suspect_labels(evaluation: Evaluation) -> pd.DataFrame:
    """Return each suspect's ``row``, ``given`` and ``suggested`` answer and ``score``.

    A multi-label target has an entry for each suspect cell, with its ``label``.
    """
    out_of_fold, task, weights = evaluation.out_of_fold, evaluation.task, evaluation.weights
    if out_of_fold is None:
        raise InputError(
            f"No label was held out, so none can be checked. It takes at least {FEWEST_ROWS} "
            "labelled rows, and a schedule with folds."
        )
    if isinstance(task, Number):
        return _suspect_numbers(out_of_fold, evaluation.wild_labels)
    proba, truth = out_of_fold.proba.astype(float), out_of_fold.truth
    # Among the labelled rows, a class is as common as its labels, whatever the prior says.
    stated, given = task.by_label(weights.unweighted(proba)), task.by_label(truth)
    # A rare class is unlikely on any row. That is no sign of a slip, so its rarity is taken out.
    evidence = stated / (np.nansum(given, 0) + 1)
    evidence /= evidence.sum(-1, keepdims=True)
    of_given = np.maximum(stated, evidence)
    of_given = (of_given * given).sum(-1)
    slip = _SLIPS * (1 - of_given) / (stated.shape[-1] - 1) ** 0.5
    is_slip = slip / (slip + (1 - _SLIPS) * of_given)
    # Selected rows count too: their labels are as fallible as any.
    fair = task.strata(truth)[1] if out_of_fold.fair is None else out_of_fold.fair
    rows, labels = np.nonzero(fair[:, None] & (is_slip > _SUSPECT) & (stated.max(-1) > of_given))
    order = np.argsort(of_given[rows, labels], kind="stable")
    rows, labels = rows[order], labels[order]
    found = pd.DataFrame(
        {
            "row": out_of_fold.rows[rows],
            "given": task.classes[given[rows, labels].argmax(-1)],
            "suggested": task.classes[stated[rows, labels].argmax(-1)],
            "score": 1 - of_given[rows, labels],
        }
    )
    if task.multilabel:
        found["label"] = task.columns[labels]
    return found


def _suspect_numbers(out_of_fold: OutOfFold, wild: pd.DataFrame | None) -> pd.DataFrame:
    found = pd.DataFrame(out_of_fold.proba, columns=["suggested", "deviation"])
    found.insert(0, "row", out_of_fold.rows)
    found.insert(1, "given", out_of_fold.truth[:, 0])
    found = pd.concat([found, wild])
    found["score"] = (found["given"] - found["suggested"]).abs() / found.pop("deviation")
    found = found.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    return found[found.score >= _FAR]

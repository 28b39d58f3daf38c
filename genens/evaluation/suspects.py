"""The given labels that a model which did not see them contradicts."""

import numpy as np
import pandas as pd

from genens.data.number_task import Number
from genens.errors import InputError
from genens.evaluation.estimate import OutOfFold
from genens.evaluation.evaluation import Evaluation
from genens.limits import FEWEST_ROWS

# A label is suspect when another answer is this many times as likely.
_ODDS = 2.0
# So many are quickly checked, and are listed if another answer is likelier at all.
_SHORT_LIST = 10
# A number is suspect this many standard deviations from its prediction; in the short list, fewer.
_FAR, _FAR_IF_SHORT = 3.0, 2.0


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
        return _suspect_numbers(out_of_fold)
    proba, truth = out_of_fold.proba.astype(float), out_of_fold.truth
    if weights.prior is not None:
        # Among the labelled rows, a class is as common as its labels, whatever the prior says.
        proba = proba * (weights.label_shares / weights.prior)
        proba /= proba.sum(1, keepdims=True)
    stated, given = task.by_label(proba), task.by_label(truth)
    of_given = (stated * given).sum(-1)
    # Selected rows count too: their labels are as fallible as any.
    fair = task.strata(truth)[1] if out_of_fold.fair is None else out_of_fold.fair
    rows, labels = np.nonzero(fair[:, None] & (stated.max(-1) > of_given))
    order = np.argsort(of_given[rows, labels], kind="stable")
    clear = (stated.max(-1) >= _ODDS * of_given)[rows, labels][order]
    kept = order[clear | (np.arange(len(order)) < _SHORT_LIST)]
    rows, labels = rows[kept], labels[kept]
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


def _suspect_numbers(out_of_fold: OutOfFold) -> pd.DataFrame:
    given, (suggested, deviation) = out_of_fold.truth[:, 0], out_of_fold.proba.T
    score = np.abs(given - suggested) / deviation
    found = pd.DataFrame(
        {"row": out_of_fold.rows, "given": given, "suggested": suggested, "score": score}
    ).sort_values("score", ascending=False, kind="stable", ignore_index=True)
    return found[found.score >= np.where(found.index < _SHORT_LIST, _FAR_IF_SHORT, _FAR)]

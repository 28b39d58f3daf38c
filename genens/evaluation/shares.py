"""How common each class is, and what a balanced decision would do for a rare one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from genens.errors import InputError
from genens.evaluation.acceptance import RARE, ScoredRows
from genens.evaluation.estimate import mean_variance, padded, quantile, share_interval
from genens.evaluation.evaluation import Evaluation
from genens.evaluation.label_shift import ShareEstimate

# Rows whose mean probability is this many standard errors from the labelled rows' are others.
_SHIFTED = 3.0
# Rows whose mean probabilities are this close to the training table's have the fit's own shares.
_SAME_MIX = 0.015
_MISSED = 0.2
# One label cannot be held out, so no decision would find it.
_FEWEST_LABELS = 2


def class_shares(
    evaluation: Evaluation, proba: np.ndarray, given: np.ndarray | None = None
) -> pd.DataFrame:
    """Return each class's or label's ``share`` of the rows, from ``low`` to ``high``.

    ``given`` has the shape of ``proba``, and is NaN where unknown. Its labels count as they are.
    """
    task, weights, record = evaluation.task, evaluation.weights, evaluation.out_of_fold
    index = pd.Index(task.columns, name="label" if task.multilabel else "class")
    if record is None and weights.ends is not None and weights.prior is not None:
        # From positives only, the shares are those of the fit.
        known = np.zeros_like(proba) if given is None else np.nan_to_num(given)
        ends = dict(zip(("share", "low", "high"), (weights.prior, *weights.ends), strict=True))
        return pd.DataFrame(ends, index).mul(1 - known.sum(1).mean()).add(known.mean(0), axis=0)
    sample = ScoredRows.of(evaluation)
    if not len(sample):
        raise InputError("This fit has too few random labels to estimate shares: see its notes_.")
    found = np.empty((proba.shape[1], 3))
    counted, open_share = np.zeros(len(found)), np.ones(len(found))
    for at, column in enumerate(proba.T):
        if given is not None:
            unknown = np.isnan(given[:, at])
            counted[at] = (given[:, at] == 1).mean()
            open_share[at], column = unknown.mean(), column[unknown] if unknown.any() else column
        found[at] = _share(sample, at, column.astype(float), evaluation.level)
    share, low, high = found.T
    if record is not None and record.aligned is not None and weights.picked is not None:
        rows = proba if given is None or not np.isnan(given).any() else proba[np.isnan(given[:, 0])]
        labeled, others = record.aligned[record.scored], weights.unweighted(rows)
        usual = weights.mean_proba
        if usual is None or np.abs(others.mean(0) - usual).max() > _SAME_MIX:
            either = ShareEstimate(labeled, sample.truth, others, sample.tested, sample.units)
            # Labels that are a random sample of these rows allow the sharper estimate above.
            if weights.prior is not None or either.doubt > 0.5:
                share, (low, high) = either.shares, either.interval(evaluation.level)
        elif weights.prior is not None and weights.ends is not None:
            share, (low, high) = weights.prior, weights.ends
    share = share if task.multilabel else share / np.sum(share)
    ends = {"share": share, "low": np.minimum(low, share), "high": np.maximum(high, share)}
    return pd.DataFrame({name: counted + open_share * own for name, own in ends.items()}, index)


def _share(sample: ScoredRows, at: int, proba: np.ndarray, level: float) -> tuple[float, ...]:
    """Return one column's share among rows with these probabilities, and its interval."""
    known = ~np.isnan(sample.truth[:, at])
    if not known.any():
        return np.nan, np.nan, np.nan
    truth, tested = sample.truth[known, at], sample.tested[known]
    units = None if sample.units is None else sample.units[known]
    weights = sample.weights[known] / sample.weights[known].sum()
    # A row that has no real probability is simply counted.
    stated = np.where(tested, sample.proba[known, at], proba.mean())
    share = float(np.clip(proba.mean() + weights @ (truth - stated), 0, 1))

    n_rows, z = 1 / (weights @ weights), quantile(level, units)
    # The rows in question stray from their own probabilities too.
    variance = padded(mean_variance(truth - stated, weights, units), n_rows)
    variance *= 1 + n_rows / len(proba)
    low, high = share_interval(share, variance, n_rows, z)

    shift, present = proba.mean() - weights @ stated, truth == 1
    noise = np.sqrt(mean_variance(stated, weights, units) + proba.var() / len(proba))
    if abs(shift) > _SHIFTED * noise and 0 < present.sum() < len(truth):
        # Probabilities follow a change in the shares only as far as they tell the classes apart.
        follows = max(stated[present].mean() - stated[~present].mean(), 1e-6)
        centre, margin = weights @ truth + shift / follows, z * np.sqrt(variance) / follows
        low, high = max(0.0, min(low, centre - margin)), min(1.0, max(high, centre + margin))
    return share, low, high


def balanced_option(evaluation: Evaluation) -> dict[str, Any] | None:
    """Return the rare classes that are hardly ever found, with out-of-fold scores both ways."""
    weights, found, now = evaluation.weights, evaluation.out_of_fold, evaluation.outcomes()
    if now is None or found is None or evaluation.task.multilabel or weights.means is not None:
        return None
    rows, n_classes = weights.row_weights(now.actual), len(now.names)
    labels = np.bincount(now.actual, minlength=n_classes)
    shares = np.bincount(now.actual, rows, n_classes) / rows.sum()
    hits = np.bincount(now.actual, now.actual == now.predicted, n_classes)
    missed = (labels >= _FEWEST_LABELS) & (hits <= _MISSED * labels) & (shares < RARE / n_classes)
    if not missed.any():
        return None
    means = np.average(found.proba[found.scored], 0, rows).clip(np.finfo(np.float32).tiny)
    then = replace(evaluation, weights=replace(weights, means=means)).outcomes()
    assert then is not None
    option: dict[str, Any] = {"classes": [now.names[at] for at in np.flatnonzero(missed)]}
    for prefix, outcomes in {"": now, "balanced_": then}.items():
        hits = outcomes.actual == outcomes.predicted
        option[f"{prefix}recall"] = hits[missed[now.actual]].mean()
        option[f"{prefix}accuracy"] = np.average(hits, weights=rows)
    return option

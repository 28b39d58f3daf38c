"""What the true shares of the classes, and a balanced decision, do to probabilities."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from genens.data.problem import Problem
from genens.errors import InputError, check_number, nearest
from genens.evaluation.estimate import LEVEL
from genens.evaluation.label_shift import ShareEstimate
from genens.evaluation.profile import as_draws
from genens.notes import FitNote, Note
from genens.stored import stored_dataclass

# One or two labels a class are often equal by chance.
_FEWEST_EQUAL = 3
# Below this probability that the labels were picked, they count as random.
_DOUBT = 0.35
# Lets thirds be written as 0.33.
_SUM_TOLERANCE = 0.011


@stored_dataclass("class-weights")
class ClassWeights:
    """The reweighting of a fit's probabilities. Each field is ``(classes,)``, or None if unused."""

    # The true shares, as given or as estimated.
    prior: np.ndarray | None = None
    # The shares among the labels, which the prior replaces.
    label_shares: np.ndarray | None = None
    # The mean probabilities on the training table, by which a balanced decision divides.
    means: np.ndarray | None = None
    # For estimated shares: the probability that the labels were picked, and each share's variance.
    picked: float | None = None
    variances: np.ndarray | None = None
    # For estimated shares: their intervals `(2, classes)`, and the mean probabilities, before any
    # reweighting, of the rows that they are of.
    ends: np.ndarray | None = None
    mean_proba: np.ndarray | None = None

    @classmethod
    def from_prior(cls, class_prior: Any, problem: Problem) -> Self:
        if class_prior is None:
            return cls()
        problem.task.require_one_class(
            "class_prior gives the shares of classes that exclude each other, so it does not "
            "apply to a multi-label target. Leave it out."
        )
        counts = _counts(problem, problem.labeled_rows)
        prior = _read_prior(class_prior, problem.task.classes.tolist())
        return cls(prior, counts / max(1, counts.sum()))

    @classmethod
    def from_estimate(cls, found: ShareEstimate, level: float = LEVEL) -> Self:
        weights = cls(picked=found.picked, mean_proba=found.mean_proba)
        if found.doubt < _DOUBT:
            return weights
        return replace(
            weights,
            prior=found.shares,
            label_shares=found.shares / found.factors,
            variances=found.variances,
            ends=np.stack(found.interval(level)),
        )

    @property
    def is_given(self) -> bool:
        is_exact = self.ends is None or np.array_equal(*self.ends)
        return self.prior is not None and self.picked is None and is_exact

    @property
    def factors(self) -> np.ndarray | float:
        return 1.0 if self.prior is None else self.prior / self.label_shares

    def balanced_on(self, proba: np.ndarray) -> Self:
        return replace(self, means=self.reweight(proba).mean(0).clip(np.finfo(np.float32).tiny))

    def reweight(self, proba: np.ndarray) -> np.ndarray:
        """Return ``(..., classes)`` as it would be had the labels come in the true shares."""
        return proba if self.prior is None else _normalized(proba * self.factors)

    def unweighted(self, proba: np.ndarray) -> np.ndarray:
        """Undo ``reweight``."""
        return proba if self.prior is None else _normalized(proba / self.factors)

    def decision_scores(self, reweighted: np.ndarray) -> np.ndarray:
        return reweighted if self.means is None else _normalized(reweighted / self.means)

    def decided(self, reweighted: np.ndarray) -> np.ndarray:
        """Return the position of each row's predicted class."""
        return self.decision_scores(reweighted).argmax(1)

    def row_weights(self, truth: np.ndarray) -> np.ndarray:
        """Return weights that give rows of the classes ``truth`` the true shares.

        They add up to Kish's effective number of rows.
        """
        if self.prior is None:
            return np.ones(len(truth))
        return as_draws(self.prior[truth] / np.bincount(truth)[truth])

    def notes(self) -> list[Note]:
        notes = [FitNote.REWEIGHTED()] if self.is_given else []
        if self.prior is not None and self.picked is not None:
            note = FitNote.SHARES_ESTIMATED if self.picked > 0.5 else FitNote.SHARES_HEDGED
            notes.append(note(picked=self.picked))
        return notes if self.means is None else [*notes, FitNote.BALANCED()]


def has_equal_counts(problem: Problem) -> bool:
    """Return whether the labelled rows look picked class by class from a larger table."""
    if problem.n_labels > 1 or not len(problem.unlabeled_rows):
        return False
    counts = _counts(problem, np.flatnonzero(~problem.selected))
    counts = counts[counts > 0]
    return len(counts) > 1 and bool(counts.min() == counts.max() >= _FEWEST_EQUAL)


def _counts(problem: Problem, rows: np.ndarray) -> np.ndarray:
    return problem.targets[rows, 0].cpu().numpy().sum(0, dtype=np.float64)


def _normalized(scores: np.ndarray) -> np.ndarray:
    return scores / scores.sum(-1, keepdims=True)


def _read_prior(class_prior: Any, classes: list[Any]) -> np.ndarray:
    if isinstance(class_prior, Mapping | pd.Series):
        shares = _in_class_order(class_prior, classes)
    elif isinstance(class_prior, list | tuple) or np.ndim(class_prior) == 1:
        shares = list(class_prior)
    else:
        raise InputError(
            f"class_prior must be a dict or a list of the classes' shares, not {class_prior!r}."
        )
    if len(shares) != len(classes):
        raise InputError(
            f"class_prior has {len(shares)} shares, but the labels hold {len(classes)} classes."
        )
    for name, share in zip(classes, shares, strict=True):
        check_number(f"The share of {name!r} in class_prior", share, high=1, positive=True)
    prior = np.array(shares, dtype=float)
    if abs(prior.sum() - 1) > _SUM_TOLERANCE:
        raise InputError(f"The shares in class_prior must add up to 1, not {prior.sum():g}.")
    return _normalized(prior)


def _in_class_order(by_class: Any, classes: list[Any]) -> list[Any]:
    # Recipes and the command line can name a class only as text.
    known = {str(name): name for name in classes} | {name: name for name in classes}
    shares = {}
    for name, share in by_class.items():
        if name not in known:
            hint = nearest(name, classes) or " Label a row of it, or leave it out."
            raise InputError(f"class_prior names {name!r}, but no label has that class.{hint}")
        shares[known[name]] = share
    if absent := [name for name in classes if name not in shares]:
        raise InputError(f"class_prior needs a share for every class, and lacks {absent[0]!r}.")
    return [shares[name] for name in classes]

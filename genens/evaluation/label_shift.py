"""The classes' true shares, when the labels may have been picked class by class.

Two accounts are weighed by their evidence: the labels are a multinomial draw from the shares, or
their counts say nothing about the shares. Under both, a mean over the unlabelled rows is a mixture
of the means over each class's labelled rows. That holds for the columns, and for a class's score,
out of fold (Forman, 2005). Unlike the likelihood of Saerens et al. (2002), it asks no calibration,
which a few dozen labels cannot give. Each class is set against the rest on a grid, so any number of
classes will do.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, gammaln, logit

from genens.data.problem import Problem
from genens.data.sparse_views import dense_view
from genens.data.views import Ranks
from genens.evaluation.estimate import LEVEL, design_effect, tails

_GRID = expit(np.linspace(-8, 8, 161))[:, None]
# People who pick take about as many of each class: Dirichlet-multinomial, with this concentration.
_EVENNESS = 4.0
# This share of tables is about as even, so that random labels are too.
_EVEN_TABLES = 0.2
# Those who pick more than so many of each class count them. Unequal counts lose odds by this power.
_BY_EYE, _COUNTED = 25, 3
# Scores are log odds, cut at this probability, and scaled to this standard deviation.
_SURE, _SPREAD, _FLAT = 0.01, 0.4, 1e-6
# A class's variance gets this many rows of the pooled one, and of this much more for its own score.
_PADDING_ROWS, _PADDING = 2, 0.05
# The folds and the full fit differ by about this much in their mean scores.
_BETWEEN_FITS = 0.02
# A standing is at most this many standard deviations.
_FARTHEST = 16
# Folds share rows, so the variances are rough: a mean's error is Student's, with these degrees.
_FREEDOM = 4
_SWEEPS = 3
# The shares move half way when the unlabelled rows favour the counts by so many nats. The labels
# are called picked when the rows go against the counts by as many.
_HALF_WAY, _STEEPNESS = 0.35, 5
# With fewer labels a class, a fold's fit is too unlike the full one, and the shares hardly move.
_ENOUGH_FOR_A_CLASS = 10
# A label model takes its shares from all rows' votes, so reweighting it needs this many nats more.
_WITH_VOTES = 2.0
# Beside the columns the scores count for this much, since both rest on the same labelled rows.
_SCORES_WEIGHT = 0.4
# Principal components are pooled in bands that start here. A band's variance gets padding rows.
_COMPONENTS, _BANDS, _BAND_PADDING_ROWS = 30, np.array([0, 1, 2, 4, 8, 16]), 15
# Equally likely squared distances, in standard deviations: between a class and the rest, and by
# which all labelled rows are shifted, as easy or early ones are.
_DISTANCES, _SHIFTS = np.geomspace(0.7, 10, 5), np.array([0, 0.05, 0.5])
_SHIFT_PRIOR = np.log([0.6, 0.2, 0.2])
# The columns' evidence is smooth, so it is computed at every so many points of the grid.
_STRIDE = 4


@dataclass(frozen=True, eq=False)
class ColumnEvidence:
    """Where the labelled rows lie among the unlabelled: a common class lies near their centre.

    A weak model's scores tell little of the shares, and the columns' means tell more.
    """

    # (labelled rows, components): principal components of the ranks, standardized over the
    # `n_others` unlabelled rows.
    points: np.ndarray
    # (components,): each one's share of the variance. Classes are expected to differ in proportion.
    variances: np.ndarray
    n_others: int

    @classmethod
    def of(cls, problem: Problem, labeled: np.ndarray, others: np.ndarray) -> Self | None:
        """Set the rows ``labeled`` against the ``others``, if dense columns are all there is."""
        table = problem.table
        if table.is_sparse or "texts" in table.blocks or not table.n_columns:
            return None
        ranked = table.view(table.shared(Ranks.fit))
        x = ranked.view(dense_view(ranked, _COMPONENTS)).cpu().numpy()
        centre, variances = x[others].mean(0), x[others].var(0) + _FLAT
        points = (x[labeled] - centre) / np.sqrt(variances)
        return cls(points, variances / variances.sum(), len(others))

    def log_likelihood(
        self, truth: np.ndarray, rest: np.ndarray, units: np.ndarray | None
    ) -> np.ndarray:
        """Return ``(grid, classes)``. Each column of ``rest`` mixes the other classes.

        If a class has the share p and lies d from the rest, its mean is (1 - p) d and theirs is
        -p d. With a normal prior on d, the two means are jointly normal in each component.
        """
        starts = _BANDS[len(self.variances) > _BANDS]

        def by_band(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, starts, axis=-1)

        sizes, counts = by_band(np.ones(len(self.variances))), truth.sum(0)[:, None].clip(1e-9)
        own = truth.T @ self.points / counts
        squares = by_band(truth.T @ self.points**2 - counts * own**2) / sizes
        spread = (squares + _BAND_PADDING_ROWS) / (counts + _BAND_PADDING_ROWS - 1)
        by_unit = truth if units is None else np.stack([np.bincount(units, c) for c in truth.T], 1)
        noise = spread * np.square(by_unit).sum(0)[:, None].clip(1e-9) / counts**2
        other, share, expected = rest.T @ own, _GRID[::_STRIDE, :, None], by_band(self.variances)
        distance = _DISTANCES[:, None, None, None, None] * expected / sizes
        common = _SHIFTS[:, None, None, None] * expected / sizes + 1 / self.n_others
        of_own = noise + common + (1 - share) ** 2 * distance
        of_other = (rest**2).T @ noise + common + share**2 * distance
        joint = common - share * (1 - share) * distance
        determinant = of_own * of_other - joint**2
        misfit = of_other * by_band(own**2) + of_own * by_band(other**2)
        misfit -= 2 * joint * by_band(own * other)
        fit = -(misfit / determinant + sizes * np.log(determinant)).sum(-1) / 2
        fit = np.logaddexp.reduce(np.concatenate(fit + _SHIFT_PRIOR[:, None, None]))
        places = np.arange(len(_GRID))
        return np.column_stack([np.interp(places, places[::_STRIDE], one) for one in fit.T])


class ShareEstimate:
    """The classes' shares among the rows with the probabilities ``others``, by both accounts.

    ``labeled`` holds the ``aligned`` probabilities of the rows whose one-hot classes are ``truth``.
    Only those marked ``tested`` are real. Rows with equal ``units`` are not independent.

    Attributes
    ----------
    doubt : float
        The probability that the labels' counts say nothing about the shares.
    picked : float
        The part of it that the unlabelled rows bear out, by favouring other shares.
    shares, variances : (classes,)
        The posterior mean, and the variance that picking adds to that of a random sample.
    factors : (classes,)
        What turns the model's probabilities into those under ``shares``.
    posterior : (grid, classes)
    mean_proba : (classes,)
        The mean probabilities of the rows that the shares are of.
    """

    def __init__(
        self,
        labeled: np.ndarray,
        truth: np.ndarray,
        others: np.ndarray,
        tested: np.ndarray,
        units: np.ndarray | None = None,
        columns: ColumnEvidence | None = None,
        has_votes: bool = False,
    ) -> None:
        weights = np.ones(len(truth))
        rows_per_draw = float(np.mean([design_effect(own, weights, units) for own in truth.T]))
        counts, n_classes = truth.sum(0) / rows_per_draw, truth.shape[1]
        of_labels = (counts + 1e-9) / (counts + 1e-9).sum()
        # Calibration leans toward equal shares, so the probabilities imply their own.
        implied = np.where(tested[:, None], labeled, truth).mean(0).clip(1e-9)
        scale = _SPREAD / _log_odds(np.vstack([others, labeled[tested]])).std(0).clip(_FLAT)
        scores, shares = scale * _log_odds(others), of_labels
        means, variances = _class_moments(labeled[tested], truth[tested], scale, rows_per_draw)
        noise = rows_per_draw * scores.var(0) / len(scores)
        noise = noise + 4 * _BETWEEN_FITS**2 * _GRID * (1 - _GRID)
        prior_odds = _odds_of_picking(counts) - _WITH_VOTES * has_votes
        for _ in range(_SWEEPS):
            rest = (shares[:, None] + 1e-12) * (1 - np.eye(n_classes))
            rest /= rest.sum(0)
            mean = _GRID * means.diagonal() + (1 - _GRID) * (rest * means).sum(0)
            of_rest = (rest**2 * variances).sum(0)
            variance = _GRID**2 * variances.diagonal() + (1 - _GRID) ** 2 * of_rest + noise
            misfit = np.log1p((scores.mean(0) - mean) ** 2 / variance / _FREEDOM)
            fit = -((_FREEDOM + 1) * misfit + np.log(variance)) / 2
            if columns is not None:
                fit = _SCORES_WEIGHT * fit + columns.log_likelihood(truth, rest, units)
            if_random, for_random = _posterior(fit, counts)
            if_picked, for_picked = _posterior(fit, 0 * counts)
            doubt = float(expit((favour := for_picked - for_random) + prior_odds))
            free = (if_picked * _GRID).sum(0)
            free /= free.sum()
            # Equal counts alone would move balanced classes by noise, so the rows have a veto.
            moved = doubt * float(expit(_STEEPNESS * (favour + _HALF_WAY)))
            moved *= min(1, truth.sum() / n_classes / _ENOUGH_FOR_A_CLASS) ** 3
            shares = (1 - moved) * of_labels + moved * free
        self.doubt, self.shares, self.mean_proba = doubt, shares, others.mean(0)
        self.picked = doubt * float(expit(_STEEPNESS * (favour - _HALF_WAY)))
        self.variances = doubt * (if_picked * (_GRID - shares) ** 2).sum(0)
        self.factors = 1 - moved + moved * free / implied
        self.posterior = (1 - doubt) * if_random + doubt * if_picked

    def interval(self, level: float = LEVEL) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of each share's interval."""
        below = self.posterior.cumsum(0)[:-1]
        low, high = (_GRID[(below < end).sum(0), 0] for end in tails(level))
        return np.minimum(low, self.shares), np.maximum(high, self.shares)


def aligned(out_of_fold: np.ndarray, replica: np.ndarray, unlabeled: np.ndarray) -> np.ndarray:
    """Return out-of-fold probabilities as the full fit would have stated them.

    With few labels, each fold has a temperature and a bias of its own. So a row keeps only its
    standing among the ``unlabeled`` rows, ``(replicas, rows, classes)``, under its ``replica``.
    """
    others = _log_odds(unlabeled)
    centre, spread = others.mean(1), others.std(1).clip(_FLAT)
    standing = (_log_odds(out_of_fold) - centre[replica]) / spread[replica]
    return expit(centre[0] + spread[0] * standing.clip(-_FARTHEST, _FARTHEST))


def _log_odds(proba: np.ndarray) -> np.ndarray:
    return logit(proba.astype(float).clip(_SURE, 1 - _SURE))


def _class_moments(
    proba: np.ndarray, truth: np.ndarray, scale: np.ndarray, rows_per_draw: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``(true class, score)``: the mean of each score, and the variance of that mean."""
    scores, counts = scale * _log_odds(proba), truth.sum(0)[:, None]
    # A class without a tested row gets the rows that the model takes for it.
    weights = truth + 1e-3 * proba + 1e-12
    weights /= weights.sum(0)
    means = weights.T @ scores
    spreads = (weights.T @ scores**2 - means**2).clip(0)
    padding = (counts * spreads).sum(0) / counts.sum() + _PADDING * np.eye(len(counts))
    spreads = (counts * spreads + _PADDING_ROWS * padding) / (counts + _PADDING_ROWS - 1)
    return means, spreads / (counts / rows_per_draw).clip(1)


def _posterior(fit: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each share's posterior under a flat prior and these counts, and the log evidence."""
    n_classes = len(counts)
    rest = counts.sum() - counts + n_classes - 1
    prior = (counts + 1) * np.log(_GRID) + rest * np.log1p(-_GRID)
    # SciPy's logsumexp would take most of the estimate's time.
    joint = prior - np.logaddexp.reduce(prior) + fit
    evidence = np.logaddexp.reduce(joint)
    # The shares add up to 1, so the last class tells nothing new.
    return np.exp(joint - evidence), float(evidence.sum()) * (n_classes - 1) / n_classes


def _odds_of_picking(counts: np.ndarray) -> float:
    """Return the log odds that labels with these counts were picked."""
    even, uneven = (_log_dirichlet_multinomial(counts, one) for one in (_EVENNESS, 1))
    odds = even - np.logaddexp(uneven, even + np.log(_EVEN_TABLES)) + np.log1p(_EVEN_TABLES)
    return float(odds - _COUNTED * np.log(max(1, counts.mean() / _BY_EYE)) * (np.ptp(counts) > 1))


def _log_dirichlet_multinomial(counts: np.ndarray, concentration: float) -> float:
    total = concentration * len(counts)
    each = gammaln(counts + concentration) - gammaln(concentration)
    return float(gammaln(total) - gammaln(counts.sum() + total) + each.sum())

"""The small network that ``distill`` trains, on a view that is quick, to imitate an ensemble."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from torch import Tensor

from genens.agents.estimator import Estimator
from genens.agents.neural.mlp import (
    NumberPerceptron,
    Perceptron,
    PerceptronTrainer,
    QuickPerceptron,
    initial_layers,
)
from genens.agents.protocol import Predictor
from genens.data.devices import CPU, full_precision, move
from genens.data.number_task import Number
from genens.data.problem import Problem
from genens.data.readings import Joined, Reading, fit_reading
from genens.data.sparse_views import SparseRows, TfIdf
from genens.data.table import Table, View
from genens.data.tasks import Task
from genens.data.text import Words
from genens.data.views import Filled, Ranks
from genens.errors import InputError
from genens.progress import track
from genens.stored import stored, stored_dataclass

_BATCH, _LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP = 256, 0.01, 0.01, 20
# A step on sparse rows updates the weights of every word, and so costs more.
_DENSE_STEPS, _SPARSE_STEPS = 1500, 600
# The first layer has about this many weights, within the bounds on its units.
_FIRST_WEIGHTS, _FIRST_UNITS, _SECOND_UNITS = 2**20, (32, 128), 64
# A short table is filled up with mixed rows, until it has this many rows or this many numbers.
_ENOUGH_ROWS, _ENOUGH_NUMBERS = 16_000, 2**24
_MOST_SWAPPED = 0.4
_FEWEST_ROWS = 20
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 5000
# More rows than these, or than hold so many numbers, teach a small network nothing new.
_MOST_ROWS, _MOST_NUMBERS = 100_000, 2**26
# Two numbers agree within this many standard deviations of the labels.
TOLERANCE = 0.1


@stored_dataclass("two-scales-view")
class TwoScales:
    """Categories one-hot, and numbers and dates both ranked and standardized, as agents read them.

    ``standard`` gives only the numbers.
    """

    columns: Joined | None
    ranks: Ranks
    ranked: Filled
    standard: Filled

    @classmethod
    def fit(cls, table: Table) -> "TwoScales":
        columns = fit_reading(table, Reading(columns=True)) if "dates" in table.blocks else None
        assert isinstance(columns, Joined | None)
        plain = table if columns is None else table.view(columns)
        ranks = Ranks.fit(plain)
        ranked, standard = (Filled.fit(one, True) for one in (plain.view(ranks), _numbers(plain)))
        return cls(columns, ranks, ranked, standard)

    def transform(self, table: Table) -> Tensor:
        plain = table if self.columns is None else self.columns.transform(table)
        ranked = self.ranked.transform(self.ranks.transform(plain))
        return torch.cat([ranked, self.standard.transform(_numbers(plain))], dim=1)


def _numbers(table: Table) -> Table:
    layout = table.layout
    return table.select(tuple(range(layout.n_numeric))) if layout.levels else table


@stored_dataclass("words-beside-view")
class WordsBeside:
    """The sparse words of the text, after any other ``columns``."""

    words: Words
    columns: TwoScales | None

    def transform(self, table: Table) -> SparseRows:
        blocks = [self.words.transform(table).numeric]
        if self.columns is not None:
            blocks.insert(0, sparse.csr_array(self.columns.transform(table).cpu().numpy()))
        return SparseRows(sparse.hstack(blocks, format="csr"), table.device)


def imitate(votes_on: Callable[[Table], Tensor], table: Table, task: Task, seed: int) -> Perceptron:
    """Return a network whose votes on rows like those of ``table`` are near ``votes_on`` them."""
    rng, view = np.random.default_rng(seed), _student_view(table)
    x, votes = view.transform(table).to(torch.float32), votes_on(table)
    is_sparse = isinstance(x, SparseRows)
    n_more = min(_ENOUGH_ROWS, _ENOUGH_NUMBERS // x.shape[1]) - len(table)
    # An agent that reads the user's own columns would not see the mixed ones.
    if n_more > 0 and not is_sparse and table.given is None:
        mixed = _mixed_rows(table, n_more, rng)
        x = torch.cat([x, view.transform(mixed).float()])
        votes = torch.cat([votes, votes_on(mixed)])
    targets = (task.as_target(votes) if isinstance(task, Number) else votes).float()
    network = _network(view, x, targets, task, seed)
    trainer = PerceptronTrainer(network, is_sparse, None, _LEARNING_RATE, _WEIGHT_DECAY)
    n_steps = _SPARSE_STEPS if is_sparse else _DENSE_STEPS
    for step in track("Distilling", range(n_steps)):
        trainer.learning_rate = _LEARNING_RATE * min((step + 1) / _WARM_UP, 1 - step / n_steps)
        rows = table.tensor(rng.integers(len(x), size=_BATCH))
        logits = trainer.forward(x[rows])
        trainer.descend(task.loss_gradient(logits, targets[rows][None] / _BATCH))
    return trainer.current().select([0])


def _student_view(table: Table) -> View:
    if table.is_sparse:
        return TfIdf.fit(table)
    if "texts" not in table.blocks:
        return TwoScales.fit(table)
    has_columns = table.n_columns or "dates" in table.blocks
    words = fit_reading(table, Reading(words=True))
    assert isinstance(words, Words)
    return WordsBeside(words, TwoScales.fit(table) if has_columns else None)


def _network(view: Any, x: Any, targets: Tensor, task: Task, seed: int) -> Perceptron:
    first = int(np.clip(_FIRST_WEIGHTS // x.shape[1], *_FIRST_UNITS))
    sizes = [x.shape[1], first, _SECOND_UNITS, len(task.outputs[1])]
    weights, biases = initial_layers(sizes, [seed], x.device)
    if isinstance(task, Number):
        return NumberPerceptron(view, weights, biases, 1)
    # A rare label would spend most steps on reaching its share.
    shares = task.to_columns(targets.mean(0)).clamp(1e-6, 1 - 1e-6)
    biases[-1][:] = shares.logit() if task.multilabel else shares.log()
    return QuickPerceptron(view, weights, biases, targets.shape[1])


def _mixed_rows(table: Table, n_rows: int, rng: np.random.Generator) -> Table:
    """Return rows of which some cells come from another row: they show what lies between."""
    own, other = rng.integers(len(table), size=(2, n_rows))
    shares = rng.uniform(0, _MOST_SWAPPED, (n_rows, 1))

    def mixed(block: np.ndarray) -> np.ndarray:
        return np.where(rng.random((n_rows, block.shape[1])) < shares, block[other], block[own])

    blocks = {name: mixed(block) for name, block in table.blocks.items()}
    return Table(mixed(table.numeric), mixed(table.codes), table.layout, table.device, blocks)


class Distilled(Estimator):
    """A small network that imitates an ensemble, whatever the task."""

    agreement_: float
    distance_: float
    n_held_out_: int

    def fit_problem(self, problem: Problem, seed: int) -> Predictor:
        raise InputError("A distilled model learns from an ensemble. Fit one, and call distill.")

    def numbers_per_row(self) -> int:
        # In short runs of rows, the layers stay in the processor's cache.
        return max(1024, super().numbers_per_row())


@stored("DistilledClassifier")
class DistilledClassifier(Distilled, ClassifierMixin, BaseEstimator):
    """The network that ``distill`` makes of an ensemble of classes or labels.

    Attributes
    ----------
    agreement_ : float
        The share of held-out rows with the ensemble's prediction, in every label. It says nothing
        on whether that prediction is right.
    distance_ : float
        The probability that lies on other classes than the ensemble's, on average over those rows.
    n_held_out_ : int
        The rows of ``X`` that it did not train on, and was measured on.
    """


@stored("DistilledRegressor")
class DistilledRegressor(Distilled, RegressorMixin, BaseEstimator):
    """The network that ``distill`` makes of an ensemble that predicts a number.

    Attributes
    ----------
    agreement_ : float
        The share of held-out rows on which it is within a tenth of the labels' standard deviation
        of the ensemble.
    distance_ : float
        The mean absolute difference from the ensemble on those rows, in the target's units.
    n_held_out_ : int
        The rows of ``X`` that it did not train on, and was measured on.
    """


@full_precision()
def distill(ensemble: Estimator, X: Any) -> Any:
    table, task = ensemble.encode(X), ensemble.task_
    if not (table.n_columns or table.layout.blocks):
        raise InputError("A distilled model reads the features, and this table has only votes.")
    train, held_out = map(table.take, _split(table, ensemble.evaluation_.seed))

    def votes_on(rows: Table) -> Tensor:
        def votes(predictor: Predictor, part: Table) -> np.ndarray:
            return task.from_raw(predictor.predict_raw(part)[0]).cpu().numpy()

        return rows.tensor(ensemble.in_chunks(votes, rows))

    kind = DistilledRegressor if isinstance(task, Number) else DistilledClassifier
    small = kind(device=ensemble.device, unlabeled_marker=ensemble.unlabeled_marker)
    found = ensemble.evaluation_
    # It keeps nothing of single rows: no fingerprints, and not the least and the greatest label.
    kept: Any = {"weights": found.weights, "findings": found.findings}
    own_task = replace(task, usual=None, labels=None) if isinstance(task, Number) else task
    small.evaluation_ = replace(found.for_part(same_rows=False), task=own_task, **kept)
    small.schema_ = replace(ensemble.schema_, keeps_given=False, sources=None)
    small.origin_ = ensemble.origin_
    small.predictor_ = move(imitate(votes_on, train, task, ensemble.evaluation_.seed), CPU)

    own, theirs = small.predict_encoded(held_out), ensemble.predict_encoded(held_out)
    distances = task.distance(own, theirs)
    if isinstance(task, Number):
        agrees = distances <= TOLERANCE * task.scale
    else:
        agrees = (found.decide(own) == found.decide(theirs)).reshape(len(own), -1).all(axis=1)
    small.agreement_, small.distance_ = float(agrees.mean()), float(distances.mean())
    small.n_held_out_ = len(held_out)
    return small


def _split(table: Table, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to train on, and those to hold out."""
    if len(table) < _FEWEST_ROWS:
        raise InputError(
            f"Distilling takes at least {_FEWEST_ROWS} rows, and X has {len(table)}. Pass all rows "
            "that you have: they need no labels."
        )
    order = np.random.default_rng(seed).permutation(len(table))
    n_held_out = min(round(_HELD_OUT_SHARE * len(table)), _MOST_HELD_OUT)
    width = 0 if table.is_sparse else 2 * table.layout.n_numeric + sum(table.layout.levels)
    most = min(_MOST_ROWS, _MOST_NUMBERS // max(1, width))
    return order[n_held_out:][:most], order[:n_held_out]

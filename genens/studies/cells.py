"""Run a study's cells: hand them to workers, fit a model of any kind, and score it."""

import hashlib
import pickle
import platform
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelPropagation, LabelSpreading
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from genens.agents.estimator import Estimator
from genens.agents.scikit import (
    inputs_of,
    is_semi_supervised,
    probabilities_of,
    seeded_copy,
    unmarked,
    view_for,
)
from genens.agents.start import fixed_proba, is_fixed, start
from genens.data.cells import spelt
from genens.data.number_task import Number
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.readings import holds, reads_given
from genens.data.schema import Schema, named_inputs
from genens.data.sources import Sources
from genens.data.table import Table
from genens.ensembles.agreement import AgreementRegressor
from genens.ensembles.ensemble import Ensemble
from genens.ensembles.votes import is_calibrated, uncalibrated_proba
from genens.evaluation.checks import quietly
from genens.notes import ClassPriorWarning
from genens.parallel import Workers
from genens.progress import listening
from genens.studies.metrics import CellNumbers, CellPredictions, is_degenerate, score, score_part
from genens.studies.plan import Cell, shortened
from genens.studies.sets import StudySet

# A batch ends after this long, so that no result waits to be stored for long.
_BATCH_SECONDS = 0.5
_LIBRARIES = (
    "genens-ssl", "numpy", "pandas", "pyro-ppl", "scikit-learn", "scipy", "sslearn", "torch",
)  # fmt: skip
# Installs from git share a version number, so a digest of the source is kept beside it.
SOURCE = "genens source"
# Pyro's handler stack is global, and a Dask worker may have several threads.
_ONE_AT_A_TIME = threading.Lock()
_LARGEST_BATCH = 200


@dataclass(frozen=True)
class Outcome:
    """A cell's record for the store with its first warning, or else why it failed."""

    key: str
    record: dict[str, Any] | None = None
    failure: str = ""
    warning: str | None = None


@cache
def library_versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found | {SOURCE: source_digest(Path(__file__).parents[1])}


def source_digest(package: Path) -> str:
    """Return a short hash of a package's code and recipes, whatever their line endings."""
    files = (file for kind in ("py", "toml") for file in package.rglob(f"*.{kind}"))
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files), key=Path.as_posix):
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:8]


def run_batch(data: StudySet, cells: Sequence[Cell], metrics: Sequence[str]) -> list[Outcome]:
    """Run the first of ``cells``, and as many more as begin within `_BATCH_SECONDS`."""
    outcomes = []
    with _ONE_AT_A_TIME, _one_thread(), listening(None):
        deadline = time.perf_counter() + _BATCH_SECONDS
        for cell in cells:
            outcomes.append(_attempt(data, cell, metrics))
            if time.perf_counter() > deadline:
                break
    return outcomes


def _attempt(data: StudySet, cell: Cell, metrics: Sequence[str]) -> Outcome:
    with warnings.catch_warnings(record=True) as caught:
        try:
            record = _run(data, cell, metrics)
        except Exception as error:
            return Outcome(cell.key, failure=f"{type(error).__name__}: {error}")
    warning = str(caught[0].message).partition("\n")[0] if caught else None
    return Outcome(cell.key, record, warning=warning)


def _run(data: StudySet, cell: Cell, metrics: Sequence[str]) -> dict[str, Any]:
    rows = data.rows(cell.draw)
    seed = derive_seed(cell.draw.seed, cell.draw.repeat, cell.draw.fold)
    model = pickle.loads(cell.variant.pickled)
    if cell.draw.quick:
        model = shortened(model)
    if has_sources := data.give_sources(model):
        # Votes and rules speak of the cells as they are written.
        data = replace(data, standardize=False)
    start = time.perf_counter()
    train = np.concatenate([rows.labeled, rows.unlabeled[: 0 if cell.labeled_only else None]])
    # Listed splits keep the table's order, as a fit by hand would.
    train = np.sort(train) if data.listed else train
    targets, unknown = (data.y, -1) if data.numbers is None else (data.numbers, np.nan)
    y, groups = targets[train], None if data.groups is None else data.groups[train]
    y[~np.isin(train, rows.labeled)] = unknown
    X, X_test = data.features(train, rows.pool), data.features(rows.test, rows.pool)
    predict = _classes if data.numbers is None else _numbers
    inputs = _Inputs(X, y, groups, X_test, data, seed, has_sources)
    predictions = predict(model, inputs, targets[rows.test])
    seconds = time.perf_counter() - start
    scores = score(predictions, metrics) | {"degenerate": float(is_degenerate(predictions))}
    if data.shares_test_rows(cell.draw):
        # A random half shows how far a score depends on the test rows, which repeats cannot.
        units = rows.test if data.groups is None else pd.factorize(data.groups[rows.test])[0]
        half = np.random.default_rng(seed).permutation(units.max() + 1)[units]
        scores |= score_part(predictions, half <= np.median(np.unique(half)), metrics)
    return {
        "n_labeled": len(rows.labeled),
        "n_unlabeled": len(train) - len(rows.labeled),
        "n_test": len(rows.test),
        "seed": seed,
        "metrics": scores,
        "seconds": seconds,
        "versions": library_versions(),
    }


@contextmanager
def _one_thread() -> Iterator[None]:
    """Compute on one thread, so that rounding does not depend on the number of jobs."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True, eq=False)
class _Inputs:
    """All that a cell's model may see."""

    X: Any
    y: np.ndarray
    groups: np.ndarray | None
    X_test: Any
    data: StudySet
    seed: int
    has_sources: bool

    def fit(self, model: Estimator, y: np.ndarray, marker: int | None) -> None:
        data = self.data
        model.set_params(unlabeled_marker=marker)
        if data.column_kinds:
            model.set_params(column_kinds={**data.column_kinds, **(model.column_kinds or {})})
        if getattr(model, "text_encoder", "") is None:
            model.set_params(text_encoder=data.text_encoder)
        if model.random_state is None:
            model.set_params(random_state=self.seed)
        # The study chose the labels, so their faults are no news to the user.
        with quietly(), warnings.catch_warnings(action="ignore", category=ClassPriorWarning):
            model.fit(self.X, y, groups=self.groups)

    def tables(self, peer: Any) -> tuple[Table, Table]:
        """Return the training and test rows as a scikit-learn model gets them in an ensemble."""
        cpu, kinds = torch.device("cpu"), [self.data.column_kinds]
        schema = Schema.fit(self.X, kinds)
        schema = schema.using(named_inputs(kinds, schema.layout))
        schema, table = schema.flattened(schema.encode(self.X, cpu), as_words=True)
        if reads_given(peer):
            schema, table = schema.with_given(table, self.X)
        return table, schema.encode(self.X_test, cpu)


def _numbers(model: Any, cell: _Inputs, truth: np.ndarray) -> CellNumbers:
    if not isinstance(model, Estimator):
        (table, test), task = cell.tables(model), Number.read(cell.y, None)
        problem = Problem.read(table, task, cell.y, None)
        learner = start(model, problem, Replicas.single(table), cell.seed)
        learner.fit(None)
        vote = learner.predictor().predict_raw(test)[0]
        return CellNumbers(truth, task.decide(task.probabilities(vote)))
    cell.fit(model, cell.y, None)
    predicted = model.predict(cell.X_test)
    if not isinstance(model, AgreementRegressor):
        return CellNumbers(truth, predicted)
    methods = (model.agent_predictions, model.predict_interval)
    return CellNumbers(truth, predicted, *(cache(partial(one, cell.X_test)) for one in methods))


def _classes(model: Any, cell: _Inputs, truth: np.ndarray) -> CellPredictions:
    data, X_test, y = cell.data, cell.X_test, cell.y
    if not isinstance(model, Estimator):
        proba = _peer_proba(model, cell)
        decided = proba > 0.5 if data.multilabel else proba.argmax(axis=1)
        return CellPredictions(truth, decided, proba, None)

    classes = np.arange(data.y.max() + 1)
    if (cell.has_sources or holds(model, FrozenEstimator)) and not data.multilabel:
        # Sources and fixed agents know the classes by their names.
        classes = data.task.classes
        marker = None if "-1" in map(spelt, classes.tolist()) else -1
        cell.fit(model, np.where(y >= 0, classes.astype(object)[y], np.array(None)), marker)
    else:
        cell.fit(model, y, -1)
    places = np.arange(0) if data.multilabel else _places(model.classes_, classes)

    def with_every_class(proba: np.ndarray) -> np.ndarray:
        if data.multilabel:
            return proba
        # A random sample may leave a class without a label.
        full = np.zeros((*proba.shape[:-1], max(len(classes), places.max() + 1)), proba.dtype)
        full[..., places] = proba
        return full

    @cache
    def votes() -> np.ndarray:
        of = uncalibrated_proba if is_calibrated(model) else type(model).agent_proba
        return with_every_class(of(model, X_test))

    proba = with_every_class(own := model.predict_proba(X_test))
    decided = model.evaluation_.decide(own)
    decided = decided if data.multilabel else places[pd.Index(model.classes_).get_indexer(decided)]
    return CellPredictions(truth, decided, proba, votes if isinstance(model, Ensemble) else None)


def _places(own: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return where a model's classes lie among the set's. Those that only votes name come after."""
    places = Sources(tuple(map(spelt, classes.tolist()))).codes(map(spelt, own.tolist())) - 1
    return np.where(places < 0, len(classes) - 1 + np.cumsum(places < 0), places)


def _peer_proba(classifier: Any, cell: _Inputs) -> np.ndarray:
    """Fit a scikit-learn classifier on the columns that it would get as an ensemble's agent."""
    data, y, seed = cell.data, cell.y, cell.seed
    if is_fixed(classifier):
        return fixed_proba(classifier.estimator, cell.X_test, data.task)
    (table, test), n_classes = cell.tables(classifier), int(data.y.max()) + 1
    view = view_for(classifier, table)
    x, x_test = inputs_of(table, view), inputs_of(test, view)

    if isinstance(inner := unmarked(classifier), LabelPropagation | LabelSpreading):
        # The default width underflows on most standardized tables.
        is_default = inner.kernel == "rbf" and inner.gamma == LabelSpreading().gamma
        inner.gamma = local_gamma(x) if is_default else inner.gamma

    def of_label(target: np.ndarray) -> np.ndarray:
        proba = np.zeros((x_test.shape[0], max(n_classes, 2)))
        present = np.unique(target[target >= 0])
        if len(present) < 2:
            proba[:, present[0] if len(present) else 0] = 1
            return proba
        rows = np.flatnonzero((target >= 0) | is_semi_supervised(classifier))
        fitted = seeded_copy(unmarked(classifier), seed)
        views = _two_views(fitted, x.shape[1], seed)
        chosen = x.iloc[rows] if isinstance(x, pd.DataFrame) else x[rows]
        fitted.fit(chosen, target[rows].astype(int), **views)
        proba[:, np.asarray(fitted.classes_, dtype=int)] = probabilities_of(fitted, x_test)
        return proba

    if y.ndim == 1:
        return of_label(y)
    return np.column_stack([of_label(target)[:, 1].copy() for target in y.T])


def local_gamma(x: Any) -> float:
    """Return the ``gamma`` of an RBF kernel that joins a row to about its ten nearest."""
    distances = NearestNeighbors(n_neighbors=min(10, x.shape[0] - 1)).fit(x).kneighbors()[0][:, -1]
    return 10 / float(np.median(distances[distances > 0]) if distances.any() else 1) ** 2


def _two_views(classifier: Any, n_columns: int, seed: int) -> dict[str, Any]:
    """Give co-training the two views that it needs: random halves of the columns."""
    if not has_fit_parameter(classifier, "features"):
        return {}
    halves = np.array_split(np.random.default_rng(seed).permutation(n_columns), 2)
    return {"features": [sorted(half.tolist()) for half in halves]}


def run_cells(cells: Sequence[Cell], workers: Workers) -> Iterator[list[Outcome]]:
    """Yield one outcome for each cell, in any order, even for a cell that kills its worker."""
    waiting = deque(cells)
    running: dict[Future[list[Outcome]], list[Cell]] = {}
    suspects: list[Cell] = []
    while waiting or running:
        capacity = workers.capacity()
        while waiting and len(running) < capacity:
            most = min(_LARGEST_BATCH, len(waiting) // (2 * capacity))
            batch = [waiting.popleft()]
            while waiting and len(batch) < most and waiting[0].data == batch[0].data:
                batch.append(waiting.popleft())
            running[workers.submit(batch[0].data, batch)] = batch
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            batch = running.pop(future)
            try:
                outcomes = future.result()
            except workers.crashes:
                suspects.append(batch[0])
                waiting.extendleft(reversed(batch[1:]))
                continue
            # A batch of slow cells stops early.
            waiting.extendleft(reversed(batch[len(outcomes) :]))
            yield outcomes
    # A crash also ends the other running batches, so each suspect runs again alone.
    for cell in suspects:
        try:
            yield workers.submit(cell.data, [cell]).result()
        except workers.crashes:
            yield [Outcome(cell.key, failure="Its process died, perhaps for lack of memory.")]

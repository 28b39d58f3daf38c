"""Run a study's cells: fit a model of any kind, and score it."""

import hashlib
import pickle
import platform
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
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

from genens.agents import scikit
from genens.agents.estimator import Estimator
from genens.agents.start import is_fixed, start
from genens.data.cells import spelt
from genens.data.devices import CPU
from genens.data.number_task import Number
from genens.data.problem import Problem, Replicas, derive_seed
from genens.data.readings import holds, reads_given
from genens.data.schema import named_inputs
from genens.data.sources import Sources
from genens.data.table import Table
from genens.ensembles.agreement import AgreementRegressor
from genens.ensembles.ensemble import Ensemble
from genens.ensembles.votes import is_calibrated, uncalibrated_proba
from genens.evaluation.checks import quietly
from genens.notes import ClassPriorWarning
from genens.progress import listening
from genens.studies.metrics import Answers, is_degenerate, score, score_half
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
# A cell's record for the store and its first warning, or None and why it failed.
Outcome = tuple[dict[str, Any] | None, str]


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
    outcomes: list[Outcome] = []
    # One thread computes, so that rounding does not depend on the number of jobs.
    with _ONE_AT_A_TIME, ExitStack() as restoring, listening(None):
        restoring.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        restoring.enter_context(threadpool_limits(1))
        deadline = time.perf_counter() + _BATCH_SECONDS
        for cell in cells:
            try:
                with warnings.catch_warnings(record=True) as caught:
                    record = _Fit(data, cell).record(metrics)
                warning = str(caught[0].message).partition("\n")[0] if caught else ""
                outcomes.append((record, warning))
            except Exception as error:
                outcomes.append((None, f"{type(error).__name__}: {error}"))
            if time.perf_counter() > deadline:
                break
    return outcomes


class _Fit:
    """A cell's model, and all that it may see: ``X``, ``y``, ``groups`` and ``X_test``."""

    def __init__(self, data: StudySet, cell: Cell) -> None:
        self.draw, self.rows = draw, rows = cell.draw, data.rows(cell.draw)
        self.seed = derive_seed(draw.seed, draw.repeat, draw.fold)
        variant, model = cell.variant, pickle.loads(cell.variant.pickled)
        self.model = shortened(model) if draw.quick else model
        self.has_sources = data.give_sources(self.model)
        # Votes and rules speak of the cells as they are written.
        self.data = data = replace(data, standardize=False) if self.has_sources else data
        self.start = time.perf_counter()
        train = rows.labeled if variant.role.labeled_only else np.r_[rows.labeled, rows.unlabeled]
        # Listed splits keep the table's order, as a fit by hand would.
        train = np.sort(train) if data.listed else train
        targets, unknown = (data.y, -1) if data.numbers is None else (data.numbers, np.nan)
        self.y, self.truth = targets[train], targets[rows.test]
        self.y[~np.isin(train, rows.labeled)] = unknown
        self.groups = None if data.groups is None else data.groups[train]
        self.X, self.X_test = data.features(train, rows.pool), data.features(rows.test, rows.pool)

    def record(self, metrics: Sequence[str]) -> dict[str, Any]:
        data, rows = self.data, self.rows
        answers = self._classes() if data.numbers is None else self._numbers()
        seconds = time.perf_counter() - self.start
        scores = score(answers, metrics) | {"degenerate": float(is_degenerate(answers))}
        if data.shares_test_rows(self.draw):
            # A random half shows how far a score depends on the test rows, which repeats cannot.
            units = rows.test if data.groups is None else pd.factorize(data.groups[rows.test])[0]
            half = np.random.default_rng(self.seed).permutation(units.max() + 1)[units]
            scores |= score_half(answers, half <= np.median(np.unique(half)), metrics)
        return {
            "n_labeled": len(rows.labeled),
            "n_unlabeled": len(self.y) - len(rows.labeled),
            "n_test": len(rows.test),
            "seed": self.seed,
            "metrics": scores,
            "seconds": seconds,
            "versions": library_versions(),
        }

    def _fit(self, y: np.ndarray, marker: int | None) -> None:
        data, model = self.data, self.model.set_params(unlabeled_marker=marker)
        if data.column_kinds:
            model.set_params(column_kinds={**data.column_kinds, **(model.column_kinds or {})})
        if getattr(model, "text_encoder", "") is None:
            model.set_params(text_encoder=data.text_encoder)
        if data.image_encoder and getattr(model, "image_encoder", None) is None:
            # Any estimator then reads the images' vectors, even if it has no such parameter.
            model.image_encoder = data.image_encoder
        if model.random_state is None:
            model.set_params(random_state=self.seed)
        # The study chose the labels, so their faults are no news to the user.
        with quietly(), warnings.catch_warnings(action="ignore", category=ClassPriorWarning):
            model.fit(self.X, y, groups=self.groups)

    def _tables(self) -> tuple[Table, Table]:
        """Return the training and test rows as a scikit-learn model gets them in an ensemble."""
        schema = self.data.schema(self.X)
        schema = schema.using(named_inputs([self.data.column_kinds], schema.layout))
        schema, table = schema.flattened(schema.encode(self.X, CPU), as_words=True)
        if reads_given(self.model):
            schema, table = schema.with_given(table, self.X)
        return table, schema.encode(self.X_test, CPU)

    def _numbers(self) -> Answers:
        model, X_test = self.model, self.X_test
        if not isinstance(model, Estimator):
            (table, test), task = self._tables(), Number.read(self.y, None)
            problem = Problem.read(table, task, self.y, None)
            (learner := start(model, problem, Replicas.single(table), self.seed)).fit(None)
            vote = learner.predictor().predict_raw(test)[0]
            return Answers(self.truth, task.decide(task.probabilities(vote)))
        self._fit(self.y, None)
        names = ("agent_predictions", "predict_interval") * isinstance(model, AgreementRegressor)
        lazy = (cache(partial(getattr(model, name), X_test)) for name in names)
        return Answers(self.truth, model.predict(X_test), None, *lazy)

    def _classes(self) -> Answers:
        data, model, X_test, y = self.data, self.model, self.X_test, self.y
        if not isinstance(model, Estimator):
            proba = self._peer_proba()
            return Answers(self.truth, proba > 0.5 if data.multilabel else proba.argmax(1), proba)
        classes = np.arange(data.y.max() + 1)
        if (self.has_sources or holds(model, FrozenEstimator)) and not data.multilabel:
            # Sources and fixed agents know the classes by their names.
            classes = data.task.classes
            marker = None if "-1" in map(spelt, classes.tolist()) else -1
            self._fit(np.where(y >= 0, classes.astype(object)[y], np.array(None)), marker)
        else:
            self._fit(y, -1)
        decided = model.evaluation_.decide(own := model.predict_proba(X_test))
        width, places = own.shape[1], np.arange(own.shape[1])
        if not data.multilabel:
            # A random sample may leave a class without a label. Those of votes alone come last.
            known = Sources(tuple(map(spelt, classes.tolist())))
            places = known.codes(map(spelt, model.classes_.tolist())) - 1
            places = np.where(places < 0, len(classes) - 1 + np.cumsum(places < 0), places)
            decided = places[pd.Index(model.classes_).get_indexer(decided)]
            width = max(len(classes), places.max() + 1)

        def widened(proba: np.ndarray) -> np.ndarray:
            full = np.zeros((*proba.shape[:-1], width), proba.dtype)
            full[..., places] = proba
            return full

        if not isinstance(model, Ensemble):
            return Answers(self.truth, decided, widened(own))
        of = uncalibrated_proba if is_calibrated(model) else type(model).agent_proba
        return Answers(self.truth, decided, widened(own), cache(lambda: widened(of(model, X_test))))

    def _peer_proba(self) -> np.ndarray:
        """Fit a scikit-learn classifier on the columns that it would get as an ensemble's agent."""
        classifier, y = self.model, self.y
        if is_fixed(classifier):
            return scikit.fixed_proba(classifier.estimator, self.X_test, self.data.task)
        (table, test), inner, options = self._tables(), scikit.unmarked(classifier), {}
        view = scikit.view_for(classifier, table)
        x, x_test = scikit.inputs_of(table, view), scikit.inputs_of(test, view)
        is_graph = isinstance(inner, LabelPropagation | LabelSpreading) and inner.kernel == "rbf"
        if is_graph and inner.gamma == LabelSpreading().gamma:
            # The default width underflows on most tables. This one reaches about ten neighbours.
            tenth = NearestNeighbors(n_neighbors=min(10, len(y) - 1)).fit(x).kneighbors()[0][:, -1]
            inner.gamma = 10 / float(np.median(tenth[tenth > 0]) if tenth.any() else 1) ** 2
        if has_fit_parameter(inner, "features"):
            # Co-training needs two views: random halves of the columns.
            halves = np.array_split(np.random.default_rng(self.seed).permutation(x.shape[1]), 2)
            options["features"] = [sorted(half.tolist()) for half in halves]

        def of_label(target: np.ndarray) -> np.ndarray:
            proba = np.zeros((x_test.shape[0], max(self.data.y.max() + 1, 2)))
            if len(present := np.unique(target[target >= 0])) < 2:
                proba[:, present[0] if len(present) else 0] = 1
                return proba
            rows = np.flatnonzero((target >= 0) | scikit.is_semi_supervised(classifier))
            fitted = scikit.seeded_copy(inner, self.seed)
            fitted.fit(getattr(x, "iloc", x)[rows], target[rows].astype(int), **options)
            proba[:, np.asarray(fitted.classes_, int)] = scikit.probabilities_of(fitted, x_test)
            return proba

        if y.ndim == 1:
            return of_label(y)
        return np.column_stack([of_label(target)[:, 1].copy() for target in y.T])

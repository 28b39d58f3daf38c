"""The page's fits, which follow the labels in another process."""

import pickle
import threading
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from genens.errors import InputError
from genens.evaluation.acceptance import Acceptance
from genens.parallel import Workers
from genens.report.fit_summary import Summary
from genens.storage.atomic import write_files
from genens.storage.spreadsheets import as_csv, for_excel
from genens.workflow.fitting import FitJob, FitResult, fit_job
from genens.workflow.loop import LabelingLoop

TABLE = "labelled.csv"
_SECONDS, _FEWEST, _FIT_EVERY, _COMPARED = 1.0, 5, 5, 20
_ACCURACIES = (0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True, eq=False)
class Fit:
    """What the page needs of a fit."""

    model: Any
    summary: Summary
    # Each row's prediction, and its confidence; for a number, minus its standard deviation. A
    # labelled row's are out of fold.
    guesses: np.ndarray
    scores: np.ndarray
    suspects: list[int]
    # For each of some accuracies, how many unlabelled rows could be accepted, or why none.
    accepted: list[dict[str, Any]]


class Fitter:
    """Fits whenever the labels have changed. A failure leaves the last ``fit`` standing."""

    def __init__(self, job: FitJob, loop: LabelingLoop, folder: Path, workers: Workers) -> None:
        at_random = loop.at_random or job.sampling.get("at_random", False)
        self._job = replace(job, sampling=job.sampling | {"at_random": at_random})
        self._loop, self._folder, self._workers = loop, folder, workers
        self.fit: Fit | None = None
        # The last events that a fit was tried on, and that the written files rest on.
        self.tried, self.finished, self.n_fits = -1, -1, 0
        self.is_busy, self.is_finishing, self.error = False, False, ""
        # The number of labels since an earlier fit, and the share of the guesses that they changed.
        self.moved: tuple[int, float] | None = None
        self._earlier: dict[int, np.ndarray] = {}

    def run(self, stop: threading.Event) -> None:
        content, store, seen, n_fitted = cloudpickle.dumps(self._job), self._loop.store, -1, 0
        while not stop.wait(_SECONDS):
            with store.log.lock:
                event, labels = store.changed, list(store.labels.values())
            is_due = event == seen or abs(len(labels) - n_fitted) >= _FIT_EVERY
            can_learn = len(labels) >= _FEWEST and len(set(labels)) > 1
            if self.is_finishing or (event != self.tried and is_due and (can_learn or self.fit)):
                self._try(content, self.is_finishing)
                n_fitted = len(labels)
            seen = event

    def _try(self, content: bytes, finishes: bool) -> None:
        loop, self.is_busy = self._loop, True
        try:
            with loop.store.log.lock:
                event = self.tried = loop.store.changed
                part = content, loop.y, loop.selected, loop.settings(), finishes and self._folder
            self.fit = fit = self._workers.submit("job", part).result()
            self.error, self.finished = "", event if finishes else self.finished
            n = fit.summary["labeled"]
            loop.store.add(loop.name, "fit", labels=n, estimate=fit.summary["estimate"])
            self._compare(n, fit.guesses)
            self.n_fits += 1
        except self._workers.crashes:
            self.error = "The fit's process was stopped, perhaps for lack of memory."
        except Exception as error:
            is_ours = isinstance(error, InputError)
            self.error = str(error) if is_ours else f"{type(error).__name__}: {error}"
        self.is_busy, self.is_finishing = False, self.is_finishing and not finishes

    def _compare(self, n: int, guesses: np.ndarray) -> None:
        since = max((one for one in self._earlier if one <= n - _COMPARED), default=0)
        self._earlier = {one: own for one, own in self._earlier.items() if since <= one < n}
        self._earlier[n], self.moved = guesses, None
        if since and self._loop.task != "regression":
            differs = (self._earlier[since] != guesses).reshape(len(guesses), -1)
            self.moved = n - since, float(differs.any(1).mean())


def fit_labels(_: Any, part: Any) -> Fit:
    """Fit in the other process, and write the results if a folder is given."""
    content, y, selected, settings, folder = part
    job = pickle.loads(content)
    job.model.set_params(**settings)
    options = replace(job.options, distill=job.options.distill and bool(folder))
    job = replace(job, dataset=replace(job.dataset, y=y), selected=selected, options=options)
    with warnings.catch_warnings(action="ignore"):
        result = fit_job(job)
    if folder:
        result.save(folder)
        write_files({folder / TABLE: _labelled_table(job, result)})
    evaluation, proba = result.model.evaluation_, result.table.proba.copy()
    is_open = pd.DataFrame(y).isna().all(axis=1).to_numpy() & ~result.table.marks["unexplored"]
    if (held := evaluation.out_of_fold) is not None:
        proba[held.rows] = held.proba
    guesses, scores, accepted = evaluation.decide(proba), -proba[:, 1], []
    if result.summary["task"] == "classification":
        scores, acceptance = evaluation.task.confidence(proba, guesses), Acceptance(evaluation)
        guesses = guesses if evaluation.task.multilabel else guesses.astype(str)
        for one in sorted({*_ACCURACIES, job.options.accept or _ACCURACIES[0]}):
            n = int(acceptance.accepted(proba, one)[is_open].sum())
            accepted.append({"accuracy": one, "rows": n, "why": acceptance.shortfall(one)})
    suspects = job.file.table.row_numbers.searchsorted(result.suspects["row"].unique()).tolist()
    return Fit(result.model, result.summary, guesses, scores, suspects, accepted)


def _labelled_table(job: FitJob, result: FitResult) -> bytes:
    """Return the input as CSV with its target filled in, and where each label comes from."""
    table, y = job.file.written(range(len(job.file.table.names))), pd.DataFrame(job.dataset.y)
    own = result.table.front.drop(columns=list(result.table.identifiers))
    own = own.rename(columns=lambda name: name.split("_")[-1])
    if y.shape[1] > 1:
        decided = result.model.evaluation_.decide(result.table.proba)
        table[y.columns] = y.mask(y.isna(), decided).astype(int)
    else:
        table[y.columns[0]] = own["label"]
    more = own.filter(["source", "confidence", "low", "high", "accepted"])
    return for_excel(as_csv(table.join(more.add_prefix("label_"), rsuffix="_new")))

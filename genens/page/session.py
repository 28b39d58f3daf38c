"""What the page can ask and do. Each method in ``ACTIONS`` takes and returns plain values.

The server checks an action's arguments against its annotations.
"""

import threading
from collections import Counter
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from pydantic import NonNegativeInt, validate_call
from scipy import sparse

from genens.data.problem import read_positions
from genens.errors import InputError
from genens.page.fits import Fitter
from genens.page.rows import Rows
from genens.parallel import Workers
from genens.report.fit_wording import verdict
from genens.workflow.fitting import FitJob
from genens.workflow.loop import LabelingLoop

ACTIONS = {"status", "next", "label", "undo", "add_class", "rename_class", "add_rule", "find"}
ACTIONS |= {"why", "progress", "choose", "finish"}
_BATCH, _FIRST_WAIT, _PAGE, _EXAMPLES = 5, 4.0, 48, 500
Json = dict[str, Any]
Test = Literal["contains", "equals", "above", "below"]


class Session:
    """One labeller's work on a table, in any number of tabs. Classes travel as text."""

    def __init__(self, job: FitJob, folder: Path, name: str, workers: Workers) -> None:
        self.rows, self.folder, self._title = Rows(job), folder, job.file.table.path.name
        ids = [name for name, kind in self.rows.kinds.items() if kind == "identifier"]
        self.loop = loop = LabelingLoop(
            job.dataset.X,
            job.dataset.y,
            folder=folder,
            task="regression" if job.file.task == "regression" else None,
            name=name,
            id_column=job.origin.id or next((one for one in ids if one != job.origin.group), None),
            selected=job.selected,
            **job.model.get_params(deep=False) | {"unlabeled_marker": None},
        )
        self.store, self.fitter = loop.store, Fitter(job, loop, folder, workers)
        # Each waiting row, with the number of answers that it had when it was chosen.
        self._queue: dict[int, int] = {}
        self._on_screen: dict[str, tuple[int, int]] = {}
        self._wanted, self._has_chosen = threading.Event(), threading.Event()
        self._only_random, self._error = False, ""

    def keep_choosing(self, stop: threading.Event) -> None:
        """Choose rows ahead of need, so that no request waits for it."""
        while not stop.is_set():
            try:
                while len(self._queue) <= _BATCH and self._enqueue(_BATCH, self._only_random):
                    self._has_chosen.set()
                self._error = ""
            except Exception as error:
                self._error = f"Rows are drawn at random, since choosing them failed: {error}"
            self._has_chosen.set()
            self.rows.folded()  # So that the first search need not wait.
            self._wanted.wait()
            self._wanted.clear()

    def _pending(self) -> list[int]:
        with self.store.log.lock:
            return [*self._queue, *(row for row, _ in self._on_screen.values())]

    def _enqueue(self, n: int, only_random: bool) -> int:
        rows = self.loop.next_rows(n, only_random=only_random, skip=self._pending()).tolist()
        with self.store.log.lock:
            for row in (one for one in rows if one not in self._pending()):
                if self.loop.name not in (answers := self.store.answers.get(row, {})):
                    self._queue[row] = len(answers)
        return len(rows)

    def next(self, tab: str, back: int | None = None) -> Json:
        """Return a tab's row, which stays until it has an answer, or go ``back`` to one."""
        self._has_chosen.wait(_FIRST_WAIT)
        self._has_chosen.set()
        with self.store.log.lock:
            self.store.sync()
            waiting = [self._on_screen.pop(tab)] if tab in self._on_screen else []
            if back is not None:
                waiting.insert(0, (self._row(back), self._n_answers(back)))
            waiting += self._queue.items()
            self._queue = {row: n for row, n in waiting if n == self._n_answers(row)}
            if not self._queue and not self._enqueue(1, only_random=True):
                # The last rows may be on tabs that have been closed.
                self._on_screen.clear()
                self._enqueue(1, only_random=True)
            self._wanted.set()
            if (row := next(iter(self._queue), None)) is None:
                return {"card": None}
            self._on_screen[tab] = row, self._queue.pop(row)
            return {"card": self._card(row, is_brief=False)}

    def _row(self, row: int) -> int:
        return read_positions([row], len(self.rows.numbers)).item()

    def _n_answers(self, row: int) -> int:
        return len(self.store.answers.get(row, ()))

    def _is_blind(self, row: int) -> bool:
        """Whether a row is to test the model, whose guess would sway the answer."""
        is_waiting = self.store.reasons.get(row) == "random" and row in self._pending()
        return is_waiting and self.loop.name not in self.store.answers.get(row, ())

    def _spelt(self, label: Any) -> Any:
        if label is None or self.loop.task == "regression":
            return None if label is None else float(label)
        if self.loop.task == "multilabel":
            return [name for name, has in zip(self.loop.targets, label, strict=True) if has]
        return str(label)

    def _card(self, row: int, is_brief: bool = True) -> Json:
        store, fit = self.store, self.fitter.fit
        card: Json = {"row": row, "number": int(self.rows.numbers[row])}
        card |= {"cells": self.rows.shown(row, is_brief), "reason": store.reasons.get(row)}
        card["stamp"] = store.stamp(row, self.loop.name)
        if self._is_blind(row):
            return card
        said = [*store.answers.get(row, {}).items(), *filter(None, [store.reviews.get(row)])]
        card["label"] = self._spelt(store.labels.get(row))
        card["answers"] = [(by, self._spelt(one.label), one.how) for by, one in dict.fromkeys(said)]
        if fit is not None:
            card |= {"guess": self._spelt(fit.guesses[row]), "score": float(fit.scores[row])}
        return card

    def label(
        self,
        rows: list[int],
        labels: list[str | float | list[str] | None],
        stamps: list[int],
        how: Literal["single", "bulk", "review"],
        tab: str | None = None,
        search: Json | None = None,
    ) -> Json:
        """Save answers, unless a row's have changed since the page showed its ``stamps``."""

        def check() -> None:
            if stamps != [self.store.stamp(row, self.loop.name) for row in rows]:
                raise InputError("Another tab or labeller has just changed this. Look again.")
            if self.loop.task == "classification":
                for label in {*map(str, filter(None, labels))} - {*map(str, self.store.classes)}:
                    raise InputError(f"The class {label!r} has been renamed or merged.")

        passed = self._passed(rows, labels, search) if search is not None else []
        event = self.loop.label(rows, labels, how=how, check=check, passed=passed)
        return {"event": event} | ({} if tab is None else self.next(tab))

    def _passed(self, rows: list[int], labels: list[Any], search: Json) -> list[int]:
        """Return the random rows that a label in bulk would have taken, had they been open."""
        with self.store.log.lock:
            found = self._found(**cast(Json, search | {"among": "all"}))
            reached = found[: np.flatnonzero(np.isin(found, rows)).max(initial=0)]
            tests = (row for row in self.store.reasons if self.store.is_random(row))
            same = [row for row in tests if self._spelt(self.store.labels.get(row)) in labels]
        return np.intersect1d(reached, same).astype(int).tolist()

    def undo(self, event: int) -> Json:
        self.loop.undo(event)
        return {}

    def add_class(self, label: str) -> Json:
        return {"event": self.loop.add_class(label.strip())}

    def rename_class(self, old: str, new: str) -> Json:
        return {"event": self.loop.rename_class(old, new.strip())}

    def add_rule(self, text: str, column: str, test: Test, label: str) -> Json:
        rule = self.rows.rule(text, column, test, label)
        if not self.rows.matching(text, column, test).any():
            raise InputError(f"No row's {column} {test} {text!r}, so the rule would never vote.")
        return {"event": self.loop.add_rule(rule)}

    def find(self, search: Json, start: NonNegativeInt = 0) -> Json:
        """Return a page of the rows that a search finds."""
        found = self._found(**search)
        with self.store.log.lock:
            cards = list(map(self._card, found[start : start + _PAGE].tolist()))
        return {"cards": cards, "total": len(found), "size": _PAGE}

    @validate_call
    def _found(
        self,
        among: Literal["all", "open", "labelled", "unsure", "suspects", "conflicts"],
        text: str = "",
        column: str = "",
        test: Test = "contains",
        label: str = "",
    ) -> np.ndarray:
        """Open rows come surest first, and ``label`` is their guess. Labels come newest first."""
        store, fit, keep = self.store, self.fitter.fit, self.rows.matching(text, column, test)
        with store.log.lock:
            store.sync()
            if among in ("all", "open"):
                keep[list(store.labels) if among == "open" else []] = False
                if label and fit is not None and fit.guesses.ndim == 2:
                    keep &= fit.guesses[:, np.isin(self.loop.targets, label)].any(1)
                elif label:
                    keep &= fit is not None and fit.guesses == label
                keep[[row for row in self._pending() if label and self._is_blind(row)]] = False
                found = np.flatnonzero(keep)
                return found[np.argsort(-fit.scores[found], kind="stable")] if fit else found
            rows = self._listed()[among]
            if label:
                rows = [r for r in rows if label in np.ravel(self._spelt(store.labels.get(r)))]
        return np.array([row for row in rows if keep[row]], int)

    def _listed(self) -> dict[str, list[int]]:
        store, fit = self.store, self.fitter.fit
        conflicts, suspects = store.conflicts(), fit.suspects if fit else []
        return {
            "labelled": list(reversed(store.labels)),
            "unsure": sorted(store.answers.keys() - store.labels.keys() - set(conflicts)),
            "suspects": [at for at in suspects if at in store.labels and at not in store.reviews],
            "conflicts": conflicts,
        }

    def why(self, row: int) -> Json:
        fit, X = self.fitter.fit, self.loop.X
        if fit is None or self._is_blind(self._row(row)):
            raise InputError("There is no guess to explain for this row.")
        # The model came without its rows, and finds the labelled ones among these.
        labelled = fit.model.evaluation_.labeled_rows
        some = labelled[:: len(labelled) // (4 * _EXAMPLES) + 1]
        rows = np.r_[row, some, : X.shape[0] : X.shape[0] // _EXAMPLES + 1]
        found = fit.model.explain(X[rows] if sparse.issparse(X) else X.iloc[rows], [0]).iloc[0]
        with self.store.log.lock:
            nearest = [self._card(one) for one in found["nearest"] if one != row]
        reasons = {key: list(found[f"by_{key}"].items()) for key in ("column", "word")}
        return reasons | {"guess": self._spelt(found["prediction"]), "nearest": nearest}

    def status(self) -> Json:
        """Return what every screen shows."""
        store, fitter, loop, fit = self.store, self.fitter, self.loop, self.fitter.fit
        with store.log.lock:
            store.sync()
            counts, has_classes = Counter(store.labels.values()), loop.task == "classification"
            classes = [(str(one), counts[one]) for one in store.classes]
            if loop.task == "multilabel":
                classes = [
                    (name, sum(n for own, n in counts.items() if own[at]))
                    for at, name in enumerate(loop.targets)
                ]
            return {
                "title": self._title,
                "target": ", ".join(loop.targets),
                "task": loop.task,
                "name": loop.name,
                "rows": len(self.rows.numbers),
                "classes": classes,
                "counts": {name: len(rows) for name, rows in self._listed().items()},
                "rules": [(n, one.name) for n, one in store.rules.items() if has_classes],
                "estimate": fit and fit.summary["estimate"],
                "doubted": bool(fit and fit.summary["checks"]),
                "fitted": fit and fitter.n_fits,
                "busy": fitter.is_busy,
                "finishing": fitter.is_finishing,
                "finished": fitter.finished >= 0
                and ("now" if fitter.finished == store.changed else "earlier"),
                "error": f"The fit failed. {fitter.error}" if fitter.error else self._error,
                "only_random": self._only_random,
            }

    def progress(self) -> Json:
        """Return what only some screens show."""
        fit, store = self.fitter.fit, self.store
        with store.log.lock:
            n_labels = len(store.labels)
            found: Json = {
                "history": [store.history[n] for n in sorted(store.history) if n <= n_labels],
                "random": sum(map(store.is_random, store.labels)),
                "agreement": self.loop.agreement().astype(object).fillna("").to_dict("records"),
                "columns": self.rows.kinds,
                "folder": str(self.folder),
            }
        if fit is not None:
            found |= {"verdict": verdict(fit.summary), "classes": fit.summary["classes"]}
            found |= {"checks": fit.summary["checks"], "accepted": fit.accepted}
        return found | {"moved": self.fitter.moved}

    def choose(self, only_random: bool) -> Json:
        with self.store.log.lock:
            self._only_random, self._queue = only_random, {}
        self._wanted.set()
        return {}

    def finish(self) -> Json:
        self.fitter.is_finishing = True
        return {}

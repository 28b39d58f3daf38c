"""The state of a labelling session, replayed from its log: who said what of which row."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.cells import spelt
from genens.data.devices import CPU
from genens.data.groups import fingerprints
from genens.data.sources import Rule
from genens.data.table import Layout, Table
from genens.data.wording import listed
from genens.errors import InputError
from genens.storage.label_log import Event, LabelLog

GIVEN = "(given)"


class Answer(NamedTuple):
    """A ``label``, or None for unsure. It was given "single", in "bulk", in "review" or "given"."""

    label: Any
    how: str
    event: int
    time: str = ""


class LabelStore:
    """Everybody's answers. ``given`` are the table's own labels by row, which are never logged."""

    def __init__(
        self, X: Any, given: dict[int, Any], classes: list[Any], folder: Path | None, **about: Any
    ) -> None:
        self.log, self._given, self._first_classes = LabelLog(folder), given, classes
        self._is_number = about["task"] == "regression"
        names = [] if sparse.issparse(X) else [str(name) for name in X]
        with self.log.writing():
            events = self.log.after(0)
            starts = [one for one in events if one.kind == "start"]
            start = starts[-1].body if starts else {}
            if any(start.get(key) != about[key] for key in ("task", "targets")):
                if any(one.kind == "label" for one in events):
                    raise InputError(
                        f"{self.log.path} holds labels for {listed(start['targets'])} "
                        f"({start['task']}), not for {listed(about['targets'])} ({about['task']}). "
                        "Choose another folder."
                    )
                starts = self.log.after(self.log.add("", "start", about | {"columns": names}) - 1)
        self._find_rows(X, names, starts[-1].body, events)
        self._events = starts[-1:]
        self._replay()
        self.sync()

    def _find_rows(self, X: Any, names: list[str], start: dict, events: list[Event]) -> None:
        """Give each row its key, and decide whether logged rows are found by content or by id."""
        own_id = start["id"] if start["id"] in names else None
        ids = [] if own_id is None else list(map(spelt, X.iloc[:, names.index(own_id)]))
        gone = [name for name in start["columns"] if name not in names]
        kept = [name for name in start["columns"] if name not in (*gone, start["id"])]
        prints = pd.Series(_prints(X.iloc[:, list(map(names.index, kept))] if names else X))
        copies = prints.groupby(prints).cumcount()
        self._keys = [f"{one:x}:{copy}" for one, copy in zip(prints, copies, strict=True)]
        self._ids = ids if len(set(ids)) == len(ids) else []
        by_key, by_id = ({one: at for at, one in enumerate(own)} for own in (self._keys, self._ids))
        logged = {tuple(one) for e in events if e.kind == "label" for one in e.body["rows"]}
        # An id may be a mere row number. It is trusted unless a known row turns up under another.
        singles = set(np.array(self._keys)[~prints.duplicated(keep=False)].tolist())
        by_content = not self._ids or any(
            name is None or (key in singles and self._ids[by_key[key]] != name)
            for key, name in logged
        )
        if ids in ([str(first + at) for at in range(len(ids))] for first in (0, 1)):
            # Another table counts its rows alike, so most cells must bear such ids out.
            by_content |= 2 * sum(key in by_key for key, _ in logged) < len(logged)
        self._row: Callable[[Any], int | None] = lambda one: (
            by_key.get(one[0]) if by_content else by_id.get(one[1])
        )
        # The answered rows that the table no longer has.
        self.lost = sum(self._row(one) is None for one in logged)
        if 2 * self.lost > len(logged):
            why = f"The columns {listed(gone)} are gone" if gone else "Their cells have changed"
            raise InputError(
                f"{self.lost:,} of the {len(logged):,} rows labelled in {self.log.path} are not in "
                f"this table. {why}, and no id finds them. Use the table that was labelled, or "
                "another folder. The labels are untouched."
            )

    def _replay(self) -> None:
        # By row: each labeller's last answer; the label that follows from those, if any does; the
        # review that overrules them; and why the row was last offered.
        self.answers: dict[int, dict[str, Answer]] = defaultdict(dict)
        self.answers |= {row: {GIVEN: Answer(one, "given", 0)} for row, one in self._given.items()}
        self.labels, self.classes = dict(self._given), list(self._first_classes)
        self.reviews: dict[int, tuple[str, Answer]] = {}
        self.reasons: dict[int, str] = {}
        self.rules: dict[int, Rule] = {}
        self.renamed: list[tuple[Any, Any]] = []
        self.history: dict[int, dict[str, Any]] = {}
        self.changed = 0  # The last event that a fit would notice.
        self._undone = {one.body["event"] for one in self._events if one.kind == "undo"}
        for event in self._events:
            self._apply(event)

    def sync(self) -> None:
        """Take in the events that are new, whoever wrote them."""
        with self.log.lock:
            new = self.log.after(self._events[-1].id)
            if any(one.kind == "start" for one in new):
                raise InputError(f"Another run has taken {self.log.path} for another target.")
            self._events += new
            if any(one.kind == "undo" for one in new):
                self._replay()
            else:
                for event in new:
                    self._apply(event)

    def add(self, name: str, kind: str, check: Callable[[], Any] = bool, **body: Any) -> int:
        """Save an event, unless ``check`` refuses the latest state. Return the event's number.

        Labels in bulk may have ``passed`` random rows like their own. Those no longer stand for the
        rows that are left, and so leave the estimate.
        """
        for key in body.keys() & {"rows", "passed"}:
            body[key] = [(self._keys[at], self._ids[at] if self._ids else None) for at in body[key]]
        with self.log.lock:
            with self.log.writing():
                self.sync()
                check()
                number = self.log.add(name, kind, body)
            self.sync()
        return number

    def undoable(self, name: str) -> list[int]:
        own = (one for one in self._events if one.name == name and one.id not in self._undone)
        return [one.id for one in own if one.kind in ("label", "class", "rename", "rule")]

    def _apply(self, event: Event) -> None:
        body = event.body
        if event.id in self._undone:
            return
        if event.kind in ("label", "rename", "rule", "undo"):
            self.changed = event.id
        if event.kind == "offer":
            self.reasons |= dict(self._found(body, "reasons"))
        elif event.kind == "label":
            passed = map(self._row, body.get("passed", ()))
            self.reasons |= {row: "passed" for row in passed if row is not None}
            for row, label in self._found(body, "labels"):
                label = tuple(label) if isinstance(label, list) else label
                self._answer(row, event.name, Answer(label, body["how"], event.id, event.time))
        elif event.kind == "class":
            self._know(body["label"])
        elif event.kind == "rename":
            self._rename(body["old"], body["new"])
        elif event.kind == "rule":
            self.rules[event.id] = Rule(**body)
            self._know(body["label"])
        elif event.kind == "fit":
            self.history[body["labels"]] = body

    def _found(self, body: dict[str, Any], values: str) -> Iterator[tuple[int, Any]]:
        pairs = zip(map(self._row, body["rows"]), body[values], strict=True)
        return ((row, value) for row, value in pairs if row is not None)

    def _know(self, label: Any) -> None:
        if not (self._is_number or isinstance(label, tuple | None) or label in self.classes):
            self.classes.append(label)

    def _answer(self, row: int, name: str, answer: Answer) -> None:
        self._know(answer.label)
        if answer.how == "review":
            self.reviews[row] = name, answer
        if answer.how != "review" or not self.answers[row]:
            self.answers[row][name] = answer
        if answer.how != "review" and self.reviews.get(row, [None])[0] == name:
            del self.reviews[row]
        self._settle(row)

    def _settle(self, row: int) -> None:
        """A review decides; or else the majority, which a tie leaves without a label."""
        said = [self.reviews[row][1].label] if row in self.reviews else self.opinions(row)
        votes = Counter(one for one in said if one is not None).most_common(2)
        self.labels.pop(row, None)
        if votes and self._is_number:
            self.labels[row] = median_low(said)
        elif votes and (len(votes) == 1 or votes[0][1] > votes[1][1]):
            self.labels[row] = votes[0][0]

    def _rename(self, old: Any, new: Any) -> None:
        def moved(one: Answer) -> Answer:
            return one._replace(label=new) if one.label == old else one

        self.renamed.append((old, new))
        others = [one for one in self.classes if one != old or new not in self.classes]
        self.classes = [new if one == old else one for one in others]
        self.rules |= {n: replace(r, label=new) for n, r in self.rules.items() if r.label == old}
        self.reviews = {row: (name, moved(one)) for row, (name, one) in self.reviews.items()}
        for row, answers in self.answers.items():
            answers |= {name: moved(one) for name, one in answers.items()}
            self._settle(row)

    def opinions(self, row: int) -> list[Any]:
        return [one.label for one in self.answers[row].values() if one.label is not None]

    def is_random(self, row: int) -> bool:
        """Whether a row was drawn at random, or came with its label. Bulk labels never are."""
        hows = {one.how for one in self.answers.get(row, {}).values()}
        return "given" in hows or ("single" in hows and self.reasons.get(row) == "random")

    def stamp(self, row: int, name: str) -> int:
        """Return the last event that set what ``name`` sees of a row's label."""
        own = [self.answers.get(row, {}).get(name), self.reviews.get(row, (None, None))[1]]
        return max((one.event for one in own if one is not None), default=0)

    def conflicts(self) -> list[int]:
        """Return the rows on which labellers differ, and that no review has settled."""
        shared = (row for row, own in self.answers.items() if len(own) > 1)
        return [row for row in shared if row not in self.reviews and len({*self.opinions(row)}) > 1]


def _prints(X: Any) -> np.ndarray:
    """Hash each row's own cells. Logs keep these hashes, so they may never change."""
    numbers, texts = X, np.empty((X.shape[0], 0), object)
    if not sparse.issparse(X):
        is_number = np.array([pd.api.types.is_numeric_dtype(one) for one in X.dtypes], bool)
        numbers = X.loc[:, is_number].to_numpy(float, na_value=np.nan)
        texts = X.loc[:, ~is_number].astype(object).map(spelt, na_action="ignore").fillna("")
    no_codes, blocks = np.empty((X.shape[0], 0), int), {"texts": np.asarray(texts, object)}
    table = Table(numbers, no_codes, Layout((), (), (), 0), CPU, blocks)
    return fingerprints(table).view(np.uint64)

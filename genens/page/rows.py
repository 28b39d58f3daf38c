"""A table's rows as a person reads and searches them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genens.agents.estimator import kinds_given
from genens.data.cells import spelt
from genens.data.images import image_paths, names_images
from genens.data.notation import RawCells
from genens.data.schema import Schema, read_kinds
from genens.data.sources import Rule
from genens.data.table import Layout
from genens.errors import InputError
from genens.limits import TEXT_LENGTH
from genens.workflow.fitting import FitJob

_SAMPLE, _MOST_CELLS, _BRIEF_CELLS, _BRIEF_LENGTH = 3000, 1000, 6, 240
_PLACES = {"image": 0, "text": 1}
_USUAL = [0.05, 0.95]


class Rows:
    """The features as the file writes them, and what the model takes each column for."""

    def __init__(self, job: FitJob) -> None:
        X, names = job.dataset.X, job.dataset.feature_names
        self.numbers = job.file.table.row_numbers
        self._columns, self._raw, self.usual, self.images = {}, {}, {}, {}
        self._folded: dict[str, list[str]] = {}
        if sparse.issparse(X):
            held = np.split(np.array(names, object)[X.indices], X.indptr[1:-1])
            self._cells, self.kinds = {"not zero": list(map(", ".join, held))}, {"not zero": "text"}
            return
        self._raw = {name: RawCells(name, X[name]) for name in names}
        declared = read_kinds(kinds_given(job.model), Layout((), (), names, len(names)))
        for at, (name, cells) in enumerate(self._raw.items()):
            if declared.get(at) == "image" or (at not in declared and names_images(cells)):
                self.images[name], declared[at] = image_paths(cells), "ignore"
        sample = X.iloc[:: len(X) // _SAMPLE + 1]
        kinds = {names[at]: kind for at, kind in declared.items()}
        # An image alone is enough to learn from, but only once it has been encoded.
        schema = Schema.fit(sample, [kinds], has_votes=job.model.image_encoder is not None)
        self._columns = {one.name: one for one in schema.columns}
        self._cells = job.file.written(job.file.named(names)).to_dict("list")
        self.kinds = {name: self._columns[name].kind for name in self._cells}
        self.kinds |= dict.fromkeys(self.images, "image")
        self._values = {
            name: self._columns[name].numbers(self._raw[name]).ravel()
            for name, kind in self.kinds.items()
            if kind == "numeric"
        }
        self.usual = {name: np.nanquantile(own, _USUAL) for name, own in self._values.items()}

    def shown(self, row: int, is_brief: bool) -> list[dict[str, Any]]:
        """Return a row's cells. A number has its column's usual range, and its place in that."""
        found, most = [], _BRIEF_LENGTH if is_brief else TEXT_LENGTH
        order = sorted(self.kinds, key=lambda name: _PLACES.get(self.kinds[name], len(_PLACES)))
        for name in order[: _BRIEF_CELLS if is_brief else _MOST_CELLS]:
            text, kind = self._cells[name][row], self.kinds[name]
            cell = {"name": name, "kind": kind, "text": text[:most] + "…" * (len(text) > most)}
            if kind == "image":
                cell["source"] = f"image/{list(self.images).index(name)}/{row}"
            elif kind == "numeric" and np.isfinite(value := self._values[name][row]):
                cell |= {"value": value, "usual": self.usual[name].tolist()}
            found.append(cell)
        return found

    def folded(self, column: str = "") -> list[str]:
        """Return each row's cell, or else all of its cells, as a search reads them."""
        if column not in self._folded:
            own = [self._cells[column]] if column in self._cells else self._cells.values()
            rows = map(" \n ".join, zip(*own, strict=True))
            self._folded[column] = [f" {spelt(one).casefold()} " for one in rows]
        return self._folded[column]

    def matching(self, text: str, column: str, test: str) -> np.ndarray:
        """Mark the rows that a search finds. In one column, that is what its rule would."""
        if not text.strip():
            return np.ones(len(self.numbers), bool)
        if column and self._raw and test != "contains":
            rule = self.rule(text, column, test, "any")
            return rule.fires(self._raw[column], self._columns[column])
        word = spelt(f"|{text}|")[1:-1].casefold()
        return np.array([word in line for line in self.folded(column)])

    def rule(self, text: str, column: str, test: str, label: str) -> Rule:
        if column not in self._raw:
            raise InputError("A rule reads one column of a dense table. Choose it by the search.")
        value: Any = pd.to_numeric(text, "coerce").item() if test in ("above", "below") else text
        if value != value:
            raise InputError(f"{text!r} is no number. Write one such as 1200.5.")
        return Rule(column, label=label, **{test: value})

"""What the checks see of a table, what a model remembers of it, and the test that compares two."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.stats import hypergeom

from genens.data.cells import MISSING, spellings_of
from genens.data.dates import DateEncoder
from genens.data.devices import CPU
from genens.data.hashes import is_hash, pooled_quantiles
from genens.data.problem import Problem
from genens.data.schema import Schema
from genens.data.table import Table
from genens.limits import FEWEST_SHOWN
from genens.stored import stored_dataclass

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 5000, 500, 2_000_000
_SPARSE_COLUMNS, _WORDS = 150, 20
_WORD, _TEXT_READ = re.compile(r"\w+"), 200
_QUANTILES = np.array([0, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98, 1])
# However sure, a smaller difference between two shares is not worth a warning.
LEAST_GAP = 0.1


@stored_dataclass("measure", eq=True)
class Measure:
    """A number for each row, from the input column at ``source``. It is NaN for an empty cell.

    A category is its code, or 0 if the model does not know it. A text has its length, and 1 or 0
    for each of its commonest words.
    """

    source: int
    kind: Literal["number", "category", "date", "length", "word"]
    word: str = ""

    def name(self, schema: Schema) -> str:
        names = schema.layout.input_names
        return names[self.source] if names else f"x{self.source}"

    def spell(self, value: float, schema: Schema) -> str:
        """Return a value as the user knows it."""
        if self.kind == "category":
            category = schema.columns[self.source].categories[int(value) - 1]
            return repr(category) if value and not is_hash(category) else "a rare value"
        if self.kind == "date":
            encoder = schema.columns[self.source].encoder
            assert isinstance(encoder, DateEncoder)
            if encoder.origin is None:
                return f"{int(value):02d}:{int(value % 1 * 60):02d}"
            return str(np.datetime64(round(encoder.origin + value * 86400), "s")).replace("T", " ")
        number = f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
        return f"{number} characters long" if self.kind == "length" else number


def sample_of(n_rows: int, schema: Schema) -> np.ndarray:
    """Return the positions of as many rows as a check needs, the same on every call."""
    size = np.clip(_MOST_CELLS // max(1, len(schema.columns)), _FEWEST_ROWS, _MOST_ROWS)
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


class MeasuredRows:
    """Some ``rows`` of ``X``, encoded column by column. The ``table`` of all may be at hand."""

    def __init__(self, schema: Schema, X: Any, rows: np.ndarray, table: Table | None) -> None:
        plain = replace(schema, view=None, tames=False) if schema.view or schema.tames else schema
        if table is None:
            # All rows are encoded, so that a message about a cell names the right row.
            table = plain.encode(X, CPU).take(rows)
        elif schema.view is None:
            # Without its cache, the table does not slice the agents' views too.
            table = replace(table).take(rows)
        else:
            table = plain.encode(X.iloc[rows], CPU)
        self.schema, self.table, self.X, self.rows = plain, table, X, rows

    @cached_property
    def _positions(self) -> dict[int, int]:
        return self.schema.positions(self.X)

    def measures(self) -> list[Measure]:
        """Return what is worth measuring: of sparse columns and of words, only the commonest."""
        layout = self.table.layout
        if self.table.is_sparse:
            used, counts = np.unique(self.table.numeric.indices, return_counts=True)
            commonest = used[np.argsort(-counts, kind="stable")[:_SPARSE_COLUMNS]]
            return [Measure(layout.sources[at], "number") for at in commonest]
        found = [
            Measure(source, "number" if at < layout.n_numeric else "category")
            for at, source in enumerate(layout.sources)
            if self.schema.columns[source].kind not in ("vector", "image")
        ]
        found += [Measure(source, "date") for source in sorted(layout.block_inputs("dates"))]
        for source in sorted(layout.block_inputs("texts").difference(layout.sources)):
            uses = Counter(word for words in self.table.shared(_words, source) for word in words)
            found.append(Measure(source, "length"))
            common = [word for word, n in uses.most_common(_WORDS) if n >= FEWEST_SHOWN]
            found += [Measure(source, "word", word) for word in common]
        return found

    def values(self, measures: list[Measure]) -> list[np.ndarray]:
        layout, numeric = self.table.layout, self.table.numeric
        place = {source: at for at, source in enumerate(layout.sources)}
        if self.table.is_sparse:
            return list(numeric[:, [place[one.source] for one in measures]].T.toarray())
        return [self._values(one, place.get(one.source, -1)) for one in measures]

    def _values(self, measure: Measure, at: int) -> np.ndarray:
        table = self.table
        if measure.kind == "number":
            return table.numeric[:, at]
        if measure.kind == "category":
            codes = table.codes[:, at - table.layout.n_numeric].astype(float)
            if not codes.all():
                codes[self.spelt(measure.source) == ""] = np.nan
            return codes
        if measure.kind == "date":
            return _in_block(table, "dates", measure.source)
        lengths = table.shared(_lengths, measure.source)
        if measure.kind == "length":
            return lengths
        has_word = [measure.word in words for words in table.shared(_words, measure.source)]
        return np.where(np.isnan(lengths), np.nan, has_word)

    def spelt(self, source: int) -> np.ndarray:
        """Return a column's cells as text, which is empty where they are."""
        position, spellings = spellings_of(self.X.iloc[self.rows, self._positions[source]])
        missing = MISSING.difference(self.schema.columns[source].notation.kept)
        spelt = ["" if one in missing else one for one in [*spellings, ""]]
        return np.array(spelt, object)[position]


def _in_block(table: Table, block: str, source: int) -> np.ndarray:
    """Return an input's first column in a block. For dates, that is the time elapsed."""
    return table.blocks[block][:, [own for own, _ in table.layout.blocks[block]].index(source)]


def _lengths(table: Table, source: int) -> np.ndarray:
    return np.array([len(text) or np.nan for text in _in_block(table, "texts", source)], float)


def _words(table: Table, source: int) -> list[dict[str, None]]:
    # Unlike a set, a dict has the same order in every process.
    texts = _in_block(table, "texts", source)
    return [dict.fromkeys(_WORD.findall(text[:_TEXT_READ].casefold())) for text in texts]


class Contrast:
    """How many of the tested rows have some property, and how many of the rows they are held to."""

    def __init__(self, count: float, total: float, usual_count: float, usual_total: float) -> None:
        self.count, self.total = count, total
        self.usual_count, self.usual_total = usual_count, usual_total
        self.usual = usual_count / (usual_total or 1)
        self.share = count / total if total else self.usual
        self.gap = self.share - self.usual

    def opposite(self) -> "Contrast":
        rest = self.usual_total - self.usual_count
        return Contrast(self.total - self.count, self.total, rest, self.usual_total)

    def is_higher(self, level: float, rows_per_draw: float = 1) -> bool:
        """Whether Fisher's exact test finds the tested share the higher, at this level.

        Rows that come in groups count as fewer independent draws.
        """
        counts = (self.count, self.total, self.usual_count, self.usual_total)
        count, total, usual, usual_total = (round(one / rows_per_draw) for one in counts)
        return self.gap > 0 and bool(
            hypergeom.sf(count - 1, total + usual_total, count + usual, total) < level
        )


@dataclass(frozen=True)
class Difference:
    """A property that is commoner among the tested rows, such as being ``"above"`` a ``value``."""

    relation: str
    value: float
    contrast: Contrast

    def describe(self, measure: Measure, schema: Schema, tested: str, usual: str) -> str:
        if self.relation in ("is empty", "is filled"):
            what = self.relation
        elif measure.kind == "word":
            has = (self.relation == "is") == bool(self.value)
            what = f"{'has' if has else 'lacks'} the word {measure.word!r}"
        else:
            relation = _OF_DATES[self.relation] if measure.kind == "date" else self.relation
            what = f"{relation} {measure.spell(self.value, schema)}"
        return (
            f"{measure.name(schema)!r} {what} in {percent(self.contrast.share)} of {tested}, and "
            f"in {percent(self.contrast.usual)} of {usual}"
        )


_OPPOSITES = {"is": "is not", "is below": "is at least", "is at most": "is above"}
_OF_DATES = {
    "is below": "is before",
    "is at least": "is no earlier than",
    "is at most": "is no later than",
    "is above": "is after",
}


@stored_dataclass("tally", eq=True)
class Tally:
    """How many of ``total`` numbers are below the first of the ``marks``, and at most each other.

    If they are ``nominal``, it is how many equal each mark.
    """

    marks: tuple[float, ...]
    counts: tuple[int, ...]
    total: int
    nominal: bool

    @classmethod
    def of(cls, values: np.ndarray, measure: Measure, schema: Schema) -> "Tally":
        known = np.sort(values[~np.isnan(values)])
        nominal = measure.kind in ("category", "word")
        if measure.kind == "category":
            marks = np.arange(len(schema.columns[measure.source].categories) + 1.0)
        elif nominal or not len(known):
            marks = np.ones(int(nominal))
        else:
            quantiles = pooled_quantiles(known, _QUANTILES).tolist()
            marks = np.array([quantiles[0], *dict.fromkeys(quantiles)])
        counts = _count(known, np.arange(len(known) + 1), marks, nominal)
        return cls(tuple(marks.tolist()), tuple(counts.tolist()), len(known), nominal)

    def median(self) -> float:
        return self.marks[1 + int(np.searchsorted(self.counts[1:-1], self.total / 2))]

    def difference(
        self,
        values: np.ndarray,
        level: float,
        weights: np.ndarray | None = None,
        rows_per_draw: float = 1,
    ) -> Difference | None:
        """Return the largest way in which ``values`` differ by more than chance explains."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        if not len(order) or not self.total:
            return None
        own = np.ones(len(order)) if weights is None else as_draws(weights[order])
        running = np.concatenate([[0], np.cumsum(own)])
        counts = _count(values[order], running, np.array(self.marks), self.nominal)
        gaps = counts / running[-1] - np.array(self.counts) / self.total
        # Of two equal gaps, "is 'a'" says more than "is not 'b'".
        sizes = np.abs(gaps) + 1e-9 * (gaps > 0)
        for at in np.argsort(-sizes)[: np.count_nonzero(sizes >= LEAST_GAP)]:
            relation = "is" if self.nominal else "is at most" if at else "is below"
            contrast = Contrast(counts[at], running[-1], self.counts[at], self.total)
            if gaps[at] < 0:
                relation, contrast = _OPPOSITES[relation], contrast.opposite()
            if contrast.is_higher(level / (2 * len(gaps)), rows_per_draw):
                # A category that few rows have is not named, like one that the model lacks.
                n_rows = np.count_nonzero(values == self.marks[at]) + self.counts[at]
                is_rare = self.nominal and n_rows < FEWEST_SHOWN
                return Difference(relation, 0.0 if is_rare else self.marks[at], contrast)
        return None


def _count(known: np.ndarray, running: np.ndarray, marks: np.ndarray, nominal: bool) -> np.ndarray:
    """Count sorted numbers at each mark. ``running`` is the sum of the weights before each."""
    below, up_to = running[known.searchsorted(marks)], running[known.searchsorted(marks, "right")]
    return up_to - below if nominal else np.concatenate([below[:1], up_to[1:]])


def as_draws(weights: np.ndarray) -> np.ndarray:
    """Scale weights to add up to Kish's effective number of rows."""
    return weights * weights.sum() / np.square(weights).sum()


def percent(share: float) -> str:
    """Round to a whole percentage, but never to all or none."""
    if 1e-9 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{abs(share):.0%}"


@stored_dataclass("column-profile", eq=True)
class ColumnProfile:
    """One measure of the training rows."""

    measure: Measure
    # The cells that are filled.
    values: Tally
    # For numbers: the absolute values of those that are not 0.
    sizes: Tally | None


@stored_dataclass("profile", eq=True)
class Profile:
    """A few quantiles or counts for each column, from a sample of ``n_rows`` rows.

    ``rows_per_draw`` is the mean size of a group, where whole groups are held out.
    """

    columns: tuple[ColumnProfile, ...]
    n_rows: int
    rows_per_draw: float
    votes_per_row: float = 0.0

    @classmethod
    def of(cls, X: Any, schema: Schema, problem: Problem) -> "Profile":
        rows = sample_of(len(problem), schema)
        seen = MeasuredRows(schema, X, rows, problem.table)
        measures, columns = seen.measures(), []
        for measure, values in zip(measures, seen.values(measures), strict=True):
            is_number = measure.kind == "number"
            sizes = Tally.of(sizes_of(values), measure, schema) if is_number else None
            columns.append(ColumnProfile(measure, Tally.of(values, measure, schema), sizes))
        units = problem.units.of_row
        rows_per_draw = 1.0 if units is None else len(units) / len(np.unique(units))
        votes = np.count_nonzero(seen.table.blocks.get("votes", 0)) / len(rows)
        return cls(tuple(columns), len(rows), rows_per_draw, votes)


def sizes_of(values: np.ndarray) -> np.ndarray:
    return np.abs(values[np.abs(values) > 0])

"""Why a model answers as it does on a row: what it loses without each word or column."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from genens.data.devices import CPU
from genens.data.groups import fingerprints
from genens.data.number_task import Number
from genens.data.problem import Problem, draw_rows, read_positions
from genens.data.table import Table, chunks
from genens.data.text import TOKEN
from genens.ensembles.geometry import Geometry, squared_distances
from genens.ensembles.importance import association, origins_of, swapped
from genens.progress import track

_REASONS, _NEAREST, _DONORS, _MOST_TRIED, _ROWS_AT_ONCE = 5, 3, 6, 60, 50
_MOST_LABELLED, _MOST_OTHERS = 2000, 500
# A reason weighs at least this share of the row's weightiest.
_LEAST = 0.05
# The rows that were changed, and what of each; their table with it, unless that is the rows' own;
# and their table without it.
Trial = tuple[np.ndarray, list[tuple[str, str]], Table | None, Table]


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to compare with. The first are the labelled ones, at these ``positions`` of the fit."""

    table: Table
    positions: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> "Examples":
        rng = np.random.default_rng(0)
        labeled = draw_rows(problem.labeled_rows, _MOST_LABELLED, rng)
        rows = np.r_[labeled, draw_rows(problem.unlabeled_rows, _MOST_OTHERS, rng)]
        return cls(replace(problem.table.take(rows), device=CPU), labeled)

    @classmethod
    def among(cls, table: Table, model: Any) -> "Examples":
        evaluation, prints = model.evaluation_, pd.Series(fingerprints(table))
        known = pd.Series(evaluation.labeled_rows, evaluation.labeled_fingerprints, dtype=int)
        found = prints.drop_duplicates().map(known[~known.index.duplicated()]).dropna()
        others = draw_rows(np.arange(len(table)), _MOST_OTHERS, np.random.default_rng(0))
        return cls(table.take(np.r_[found.index, others]), found.to_numpy(int))

    def __reduce__(self) -> Any:
        # A user's rows stay out of pickles, as they do out of saved models.
        return tuple, ()


def explain(model: Any, examples: Any, X: Any, rows: Any) -> pd.DataFrame:
    whole = replace(model.encode(X), device=CPU)
    rows = np.arange(len(whole)) if rows is None else read_positions(rows, len(whole))
    examples = examples or Examples.among(whole, model)
    geometry, n_labeled = Geometry(examples.table), len(examples.positions)
    inputs = _inputs_to_try(model, examples.table)
    found = []
    for part in track("Explaining", chunks(len(rows), 1, _ROWS_AT_ONCE)):
        proba = model.predict_encoded(table := whole.take(rows[part]))
        reasons = _reasons(model, table, proba, _trials(model, table, examples.table, inputs))
        distances = squared_distances(geometry.project(table), geometry.points[:n_labeled])
        nearest = examples.positions[distances.argsort(1, kind="stable")[:, :_NEAREST]]
        answers = model.evaluation_.decide(proba)
        for answer, own, near in zip(answers, reasons, nearest, strict=True):
            labels = model.transduction_[near].tolist()
            found.append((answer, own["column"], own["word"], near.tolist(), labels))
    columns = ["prediction", "by_column", "by_word", "nearest", "nearest_labels"]
    return pd.DataFrame(found, pd.Index(rows, name="row"), columns)


def _inputs_to_try(model: Any, table: Table) -> list[int]:
    """Return the inputs to swap: of a wide table, those that go most with the probabilities."""
    layout = table.layout
    inputs = [] if table.is_sparse else list(layout.sources)
    if len(set(inputs)) > _MOST_TRIED:
        strength = association(table, model.predict_encoded(table))
        inputs = np.array(inputs)[np.argsort(-strength, kind="stable")].tolist()
    return [*dict.fromkeys([*sorted(layout.block_inputs("dates")), *inputs])][:_MOST_TRIED]


def _trials(model: Any, table: Table, examples: Table, inputs: list[int]) -> Iterator[Trial]:
    layout, n = table.layout, len(table)
    if inputs:
        rows, at = np.divmod(np.arange(n * len(inputs)), len(inputs))
        sources = np.array(inputs)[at]
        names = [("column", layout.input_names[source]) for source in sources]
        # A cell is replaced by its column's quantiles, one after the other.
        cells = dict(zip(layout.sources, [*examples.numeric.T, *examples.codes.T], strict=True))
        order = np.argsort([cells.get(one, np.zeros(len(examples))) for one in inputs], axis=1)
        origins = origins_of(table, [-1])  # The votes are tried below.
        for share in (np.arange(_DONORS) + 0.5) / _DONORS:
            donors = examples.take(order[at, int(share * len(examples))])
            yield rows, names, None, swapped(table.take(rows), donors, origins, sources)
    if table.is_sparse:
        held = table.numeric.tocoo()
        kept = pd.Series(-abs(held.data)).groupby(held.row).rank(method="first") <= _MOST_TRIED
        rows, columns, values = held.row[kept], held.col[kept], held.data[kept]
        own = table.take(rows)
        gone = sparse.csr_array((values, (range(len(rows)), columns)), own.numeric.shape)
        names = [("column", layout.name(one)) for one in columns]
        yield rows, names, None, replace(own, numeric=own.numeric - gone)
    if "texts" in table.blocks:
        yield from _word_trials(table)
    if "votes" in table.blocks:
        rows, sources = np.nonzero(table.blocks["votes"])
        own, voters = table.take(rows), model.schema_.sources.names(model.schema_.columns)
        own.blocks["votes"][np.arange(len(rows)), sources] = 0
        yield rows, [("column", voters[source]) for source in sources], None, own


def _word_trials(table: Table) -> Iterator[Trial]:
    """Where several words say the same, none is missed. So each is also tried on its own."""
    texts = table.blocks["texts"]
    words = [(row, word) for row, own in enumerate(texts) for word in _words(" ".join(own))]
    rows = np.array([row for row, _ in words], int)
    own, names = table.take(rows), [("word", word) for _, word in words]

    def changed(change: Callable[[str, str], str]) -> Table:
        cells = [[change(word, text) for text in texts[row]] for row, word in words]
        return replace(own, blocks=own.blocks | {"texts": np.array(cells, object)})

    yield rows, names, None, changed(_without)
    alone, empty = changed(lambda word, text: word * (word in text.lower())), changed(lambda *_: "")
    yield rows, names, alone, empty


def _words(text: str) -> list[str]:
    words = dict.fromkeys(word.lower() for word in re.findall(TOKEN, text))
    return [word for word in words if any(map(str.isalnum, word))][: 2 * _MOST_TRIED]


def _without(word: str, text: str) -> str:
    return re.sub(TOKEN, lambda found: "" if found[0].lower() == word else found[0], text)


def _reasons(model: Any, table: Table, proba: np.ndarray, trials: Iterator[Trial]) -> list[Any]:
    task, losses = model.task_, []
    for rows, names, having, lacking in (one for one in trials if len(one[0])):
        before = proba[rows] if having is None else model.predict_encoded(having)
        after = model.predict_encoded(lacking)
        if isinstance(task, Number):
            loss = before[:, 0] - after[:, 0]
        else:
            scores = model.evaluation_.weights.decision_scores(proba[rows])
            answer = task.by_label(scores).argmax(-1)[..., None]
            both = (task.by_label(one.astype(float)) for one in (before, after))
            odds = [logit(one.clip(1e-7, 1 - 1e-7)) for one in both]
            loss = np.take_along_axis(odds[0] - odds[1], answer, -1).sum((1, 2))
        losses += [(row, *name, one) for row, name, one in zip(rows, names, loss, strict=True)]
    found: list[Any] = [{"column": {}, "word": {}} for _ in range(len(table))]
    keys = ["row", "kind", "name"]
    frame = pd.DataFrame(losses, columns=[*keys, "loss"]).astype({"loss": float})
    means = frame.groupby(keys).loss.mean()
    sizes = means.abs() if isinstance(task, Number) else means
    sizes = sizes[(sizes > 0) & (sizes >= _LEAST * sizes.groupby("row").transform("max"))]
    for row, kind, name in sizes.sort_values(ascending=False).groupby("row").head(_REASONS).index:
        found[row][kind][name] = float(f"{means[row, kind, name]:.3g}")
    return found

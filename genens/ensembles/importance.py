"""How far a model's probabilities move when one input column gets another row's value."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.containers import as_rows
from genens.data.problem import draw_rows
from genens.data.table import Table, chunks
from genens.errors import InputError

PREDICTIONS = 20_000
_FEWEST_SWAPS = 30
_MOST_SWAPS = 500
_MOST_ROWS = 2000
_BINS = 4


def column_importance(
    model: Any, X: Any, predictions: int = PREDICTIONS, text_swaps: int = PREDICTIONS
) -> pd.Series:
    """Return the task's mean distance, by position in the input, of the columns that are read.

    About so many ``predictions`` are made, and ``text_swaps`` of them on changed text. If they do
    not suffice, the columns that go least with the probabilities are left as NaN.
    """
    X, rng = as_rows(X), np.random.default_rng(0)
    if X.shape[0] < 2:
        raise InputError("Column importance swaps cells between rows, so X needs at least two.")
    size = min(_MOST_ROWS, predictions // 4)
    rows = rng.permutation(draw_rows(np.arange(X.shape[0]), size, rng))
    table = model.encode(X.tocsr()[rows] if sparse.issparse(X) else X.iloc[rows])
    layout, proba = table.layout, model.predict_encoded(table)
    donors, budget = table.take(np.roll(np.arange(len(table)), 1)), predictions - size

    vectors = (at for at, column in enumerate(model.schema_.columns) if column.width > 1)
    voters = [] if model.schema_.sources is None else model.schema_.sources.inputs
    unranked, origins = layout.block_inputs().union(vectors, voters), origins_of(table, voters)
    if table.given is not None and not table.is_sparse:
        # An agent that gets the columns as they are may read any of them.
        unranked |= frozenset(range(layout.n_inputs)).difference(layout.sources)
    # A column may be read twice: as categories, and as text.
    is_ranked = ~np.isin(layout.sources, list(unranked))
    inputs = [*sorted(unranked), *compress(layout.sources, is_ranked)]
    importance = pd.Series(np.nan, inputs)
    if len(inputs) > (most := budget // _FEWEST_SWAPS):
        ranked = association(table, proba)[is_ranked] if is_ranked.any() else np.empty(0)
        strength = np.append(np.full(len(unranked), np.inf), ranked)
        inputs = np.array(inputs)[np.argsort(-strength, kind="stable")[:most]].tolist()
    swaps, texts = min(_MOST_SWAPS, budget // len(inputs)), layout.block_inputs("texts")
    swaps_of_text = min(swaps, max(_FEWEST_SWAPS, text_swaps // max(1, len(texts))))
    # A swap of equal cells changes nothing, and needs no prediction.
    differing = [np.flatnonzero(_differs(table, donors, origins, source)) for source in inputs]
    tried = [
        own[: swaps_of_text if source in texts else swaps]
        for source, own in zip(inputs, differing, strict=True)
    ]
    counts = np.array([len(own) for own in tried])
    rows, owners = np.concatenate(tried), np.repeat(np.arange(len(inputs)), counts)
    moved = np.zeros(len(rows))
    for part in chunks(len(rows), 1 if table.is_sparse else table.n_columns, 2**23):
        own, sources = rows[part], np.array(inputs)[owners[part]]
        after = model.predict_encoded(swapped(table.take(own), donors.take(own), origins, sources))
        moved[part] = model.task_.distance(after, proba[own])
    means = np.bincount(owners, moved, len(inputs)) / counts.clip(1)
    importance.loc[inputs] = means * [len(own) / len(table) for own in differing]
    return importance


def _arrays(table: Table) -> list[Any]:
    return [table.numeric, table.codes, *table.blocks.values()]


def origins_of(table: Table, voters: list[int]) -> list[np.ndarray]:
    """Return, for each of the table's arrays, the input that each of its columns comes from."""
    layout = table.layout
    inputs = {name: [source for source, _ in own] for name, own in layout.blocks.items()}
    blocks = (np.array(inputs.get(name, voters)) for name in table.blocks)
    return [*np.split(np.array(layout.sources), [layout.n_numeric]), *blocks]


def _differs(table: Table, donors: Table, origins: list[np.ndarray], source: int) -> np.ndarray:
    differs = np.zeros(len(table), dtype=bool)
    for own, other, sources in zip(_arrays(table), _arrays(donors), origins, strict=True):
        own, other = (part[:, np.flatnonzero(sources == source)] for part in (own, other))
        if sparse.issparse(own):
            own, other = own.toarray(), other.toarray()
        differs |= ((own != other) & ~(pd.isna(own) & pd.isna(other))).any(1)
    if isinstance(table.given, pd.DataFrame):
        own, other = (one.given.iloc[:, source].astype(str).to_numpy() for one in (table, donors))
        differs |= own != other
    return differs


def swapped(table: Table, donors: Table, origins: list[np.ndarray], inputs: np.ndarray) -> Table:
    """Return the table in which each row has its donor's cell of the input in ``inputs``."""
    if table.given is not None:
        table = replace(table, given=_swapped_given(table.given, donors.given, inputs))
    if table.is_sparse:
        cells = (np.arange(len(table)), np.searchsorted(table.layout.sources, inputs))
        mask = sparse.csr_array((np.ones(len(table)), cells), shape=table.numeric.shape)
        return replace(table, numeric=table.numeric - table.numeric * mask + donors.numeric * mask)
    numeric, codes, *blocks = (
        np.where(inputs[:, None] == sources, other, own)
        for own, other, sources in zip(_arrays(table), _arrays(donors), origins, strict=True)
    )
    named = dict(zip(table.blocks, blocks, strict=True))
    return replace(table, numeric=numeric, codes=codes, blocks=named)


def _swapped_given(own: Any, donors: Any, swapped: np.ndarray) -> Any:
    if sparse.issparse(own):
        mask = sparse.csr_matrix((np.ones(len(swapped)), (range(len(swapped)), swapped)), own.shape)
        return own - own.multiply(mask) + donors.multiply(mask)
    own, donors = own.reset_index(drop=True), donors.reset_index(drop=True)
    return own.mask(swapped[:, None] == np.arange(own.shape[1]), donors)


def association(table: Table, proba: np.ndarray) -> np.ndarray:
    """Return how much of the probabilities' spread each column explains, beyond chance."""
    centred = proba - proba.mean(0)
    chance = np.square(centred).sum(1).mean()
    if table.is_sparse:
        marks, owners = (table.numeric != 0).T.astype(float), np.arange(table.n_columns)
    else:
        ranks = pd.DataFrame(table.numeric).rank(pct=True).fillna(0).to_numpy()
        codes = np.hstack([np.ceil(_BINS * ranks).astype(int), table.codes])
        sizes = codes.max(0) + 1
        owners = np.repeat(np.arange(table.n_columns), sizes)
        cells = ((codes + sizes.cumsum() - sizes).ravel(), np.indices(codes.shape)[0].ravel())
        marks = sparse.csr_array((np.ones(codes.size), cells))
    counts = marks.sum(1)
    seen = np.flatnonzero(counts)
    explained = np.square(marks.tocsr()[seen] @ centred).sum(1) / counts[seen] - chance
    return np.bincount(owners[seen], explained, table.n_columns)


def importance_by_name(model: Any, X: Any) -> pd.DataFrame:
    """Return the importance of every input column, most first."""
    schema = model.schema_
    importance = column_importance(model, X).reindex(range(schema.n_columns), fill_value=0.0)
    names = pd.Index(schema.names or [f"x{at}" for at in importance.index], name="column")
    found = pd.DataFrame({"importance": importance.to_numpy()}, names)
    return found.sort_values("importance", ascending=False, kind="stable")

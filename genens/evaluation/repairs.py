"""What a fit does about the faults that the checks find before it trains.

A column that certainly leaks is left out. A column that looks like a group, or dates that put many
unlabelled rows after all labelled ones, decide the folds.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from genens.data.containers import as_pandas
from genens.data.dates import DateEncoder
from genens.data.devices import CPU
from genens.data.notation import RawCells
from genens.data.problem import Problem
from genens.data.schema import Schema
from genens.errors import InputError
from genens.evaluation.checks import (
    GROUPS,
    LEAK,
    TIME,
    UNLIKE,
    Finding,
    check_labelled_rows,
    is_repaired,
)
from genens.evaluation.evaluation import Evaluation
from genens.notes import FitNote, Note

# Unlabelled rows come later if this share of them does, and random labels would seldom leave it.
_LATER_SHARE, _BY_CHANCE = 0.1, 1e-3


class Repairs:
    """The ``schema``, ``groups`` and ``time`` to fit with, and the ``findings`` behind them.

    Those that were repaired have a note of the severity "info".
    """

    def __init__(
        self,
        X: Any,
        schema: Schema,
        problem: Problem,
        found: list[Finding],
        kept: Collection[int],
        groups: Any,
        time: Any,
    ) -> None:
        """Repair what was ``found``. ``groups`` and ``time`` are the user's, and False means none.

        The inputs in ``kept`` stay, even if they leak.
        """
        names, findings, left_out = schema.layout.input_names, [], dict[int, Note]()
        in_use = schema.layout.block_inputs().union(schema.layout.sources)
        for check, name, note in found:
            if check == LEAK and not schema.is_sparse and (at := names.index(name)) not in kept:
                if note.values["is_certain"] and len(left_out) + 1 < len(in_use):
                    left_out[at] = FitNote.LEAKING_COLUMN()
                    note = FitNote.LEAK_LEFT_OUT(column=name, **note.values)
            elif check == GROUPS and groups is None:
                at, note = names.index(name), FitNote.GROUP_USED(**note.values)
                groups = X.iloc[:, at]
                # A measurement of the group, such as a height, is still worth reading.
                is_measured = groups.dtype.kind == "f" and (groups.dropna() % 1).any()
                if not (is_measured or at in kept) and len(left_out) + 1 < len(in_use):
                    left_out[at] = FitNote.GROUP_COLUMN()
            findings.append((check, name, note))
        self.schema = schema.without(left_out) if left_out else schema
        if time is None and (later := _later_rows(X, self.schema, problem)):
            time, finding = later
            findings.append(finding)
        elif time is not None:
            time = None if time is False else read_time(time, len(problem))
        self.groups = None if groups is False else groups
        self.time, self.findings = time, tuple(findings)


def rechecked(found: Evaluation, X: Any, schema: Schema, problem: Problem) -> Evaluation:
    """Compare the columns again, after any repair, with the labels in the classes' shares.

    Forward in time, the folds have met such differences already. Positives should differ.
    """
    repaired = [one for one in found.findings if is_repaired(one)]
    if found.weights.prior is None and not repaired and problem.time is None:
        return found
    reasons = (FitNote.FORWARD_IN_TIME, FitNote.POSITIVES_ONLY)
    checks = (LEAK,) if any(one.is_in(found.notes) for one in reasons) else (LEAK, UNLIKE)
    again = check_labelled_rows(X, schema, problem, found.weights.prior)
    kept = repaired + [one for one in found.failed_checks if one[0] == GROUPS or not one[1]]
    return replace(found, findings=(*kept, *(one for one in again if one[0] in checks)))


def _later_rows(X: Any, schema: Schema, problem: Problem) -> tuple[np.ndarray, Finding] | None:
    """Return the dates by which the most unlabelled rows follow all random labels, if many do."""
    has_label, found = problem.known.any(1).cpu().numpy(), []
    for at, column in enumerate(schema.columns):
        if isinstance(column.encoder, DateEncoder) and column.encoder.origin is not None:
            time = column.block(RawCells(column.name, X.iloc[:, at]))[:, 0]
            own, others = time[has_label & ~problem.selected], time[problem.is_open]
            if np.isnan(own).all() or not len(others):
                continue
            share = float((others > np.nanmax(own)).mean())
            if share >= _LATER_SHARE and (1 - share) ** np.isfinite(own).sum() < _BY_CHANCE:
                found.append((share, column.name, time))
    if not found:
        return None
    share, name, time = max(found, key=lambda one: one[0])
    return time, (TIME, name, FitNote.TIME_USED(column=name, share=share))


def read_time(time: Any, n_rows: int) -> np.ndarray:
    """Return numbers in the order of the dates or numbers that the user gave."""
    if isinstance(time, str):
        raise InputError(f"time takes a value for each row, such as X[{time!r}], not a name.")
    cells = pd.DataFrame(as_pandas(time) if np.ndim(time) else [time])
    if cells.shape != (n_rows, 1):
        raise InputError(
            f"time needs one value for each of the {n_rows} rows of X, not shape {np.shape(time)}."
        )
    # A second column keeps the schema from refusing a first that it cannot use.
    cells = cells.set_axis([0], axis=1).reindex(columns=[0, 1], fill_value=0.0)
    schema = Schema.fit(cells)
    table = schema.encode(cells, CPU)
    if "dates" not in table.blocks and schema.columns[0].kind != "numeric":
        raise InputError("time must hold dates, or numbers such as years, in a known spelling.")
    return table.blocks.get("dates", table.numeric)[:, 0]

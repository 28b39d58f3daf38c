"""An ensemble's other knowledge of the classes: their list, vote columns, rules, descriptions."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from genens.agents.estimator import kinds_given
from genens.agents.sources.label_model import VotePredictor
from genens.data.cells import spelt
from genens.data.containers import as_rows, names_of
from genens.data.notation import RawCells
from genens.data.pretrained import encoder_name
from genens.data.problem import Problem
from genens.data.schema import Schema
from genens.data.sources import Descriptions, Rule, Sources, answer_key, voted_classes
from genens.data.targets import find_classes, read_cells
from genens.data.targets import names_of as target_names
from genens.data.tasks import OneClass, Task
from genens.errors import InputError, nearest
from genens.files.names import vote_inputs
from genens.limits import FEWEST_ROWS, SOURCES
from genens.notes import FitNote, Note
from genens.training.trust import EnsemblePredictor

_MOST_NAMED = 3
# A code such as 007 is no number.
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.0*)?")


def has_sources(model: Any) -> bool:
    """Whether the ensemble is told anything of the classes besides ``y``."""
    declared = (
        kind for one in kinds_given(model) if isinstance(one, Mapping) for kind in one.values()
    )
    settings = (getattr(model, name, None) for name in ("vote_columns", "rules", "classes"))
    return any(one is not None and np.size(one) for one in settings) or "vote" in declared


def read_sources(model: Any, X: Any, y: Any) -> tuple[Schema, Task, list[Note]]:
    """Return the schema that encodes the votes too, and the task with every class that is named."""
    X, marker, described = as_rows(X), model.unlabeled_marker, _descriptions(model.classes)
    rules = [model.rules] if isinstance(model.rules, Rule) else model.rules or []
    if not isinstance(rules, list | tuple) or not all(isinstance(one, Rule) for one in rules):
        raise InputError(f"rules must be a list of genens.Rule, not {model.rules!r}.")
    SOURCES.check(len(rules), "rules", "Join the rules of one class: contains takes a list.")
    if sparse.issparse(X) and (rules or model.vote_columns is not None):
        raise InputError("vote_columns and rules need dense columns, such as a DataFrame's.")
    names = names_of(X) or [f"x{at}" for at in range(X.shape[1])]
    kinds = dict.fromkeys(vote_inputs(model.vote_columns, names), "vote")
    schema = model.fit_schema(X, kinds, has_votes=bool(rules))
    columns = tuple(at for at, one in enumerate(schema.columns) if one.kind == "vote")
    placed = tuple((schema.layout.input_position(one.column), one) for one in dict.fromkeys(rules))
    texts = sorted(schema.layout.block_inputs("texts"))
    cells = {at: RawCells(names[at], X.iloc[:, at]) for at in (*columns, *texts)}

    labels, unknown = read_cells(y, marker)
    if labels.shape[1] > 1:
        raise InputError(
            "vote_columns, rules and classes name one class a row, so they do not apply to a "
            "multi-label target. Fit each label on its own."
        )
    if len(labels) != X.shape[0]:
        raise InputError(f"X has {X.shape[0]} rows, but y has {len(labels)}.")
    given, silence = labels[~unknown], "" if marker is None else marker
    named = [*described, *(one.label for one in rules)]
    if described:
        listed = {answer_key(one): spelt(one) for one in [*pd.unique(given), *described]}
        for rule in (one for one in rules if answer_key(one.label) not in listed):
            hint = nearest(spelt(rule.label), listed.values())
            raise InputError(f"{rule!r} votes for a class that classes lacks.{hint}")
    elif columns:
        voters = [cells[at] for at in columns]
        found = voted_classes(voters, [*pd.unique(given), *named], ~unknown[:, 0], silence)
        is_bool = {infer_dtype(X.iloc[:, at].dropna()) for at in columns} - {"empty"} == {"boolean"}
        named += [one == "True" for one in found] if is_bool else found
    classes = _all_classes(given, named)
    is_empty, is_class = read_cells(y, None)[1], answer_key(silence) in map(answer_key, classes)
    # Beside positives alone, the other class may well mark the unlabelled rows.
    if is_class and (unknown & ~is_empty).any() and (columns or rules or is_empty.any()):
        raise InputError(
            f"{marker!r} is a class, but in y it marks unlabelled rows. Leave those empty, and "
            "pass unlabeled_marker=None (--unlabeled-marker none)."
        )
    if len(classes) < 2:
        only = f"only the class {classes.tolist()[0]!r}" if len(classes) else "no class"
        raise InputError(
            f"The labels, votes and rules name {only}; two are needed. List them in classes "
            "(--classes)."
        )
    sources = Sources(tuple(map(spelt, classes.tolist())), columns, placed)
    if described and model.text_encoder is not None and texts:
        by_key = {answer_key(name): text for name, text in described.items()}
        meanings = [by_key.get(answer_key(one)) or one.replace("_", " ") for one in sources.classes]
        encoder = encoder_name(model.text_encoder, "text_encoder")
        fitted = Descriptions.fit(encoder, meanings, {at: cells[at] for at in texts})
        sources = replace(sources, descriptions=fitted)
    notes = list(_notes(sources, cells, silence, any(described.values())))
    if not len(sources) and len(set(given.tolist())) < min(2, len(classes) - 1):
        raise InputError(
            "Labels of one class can only be set against one other: list two classes, or label "
            "rows of the others."
            if len(given)
            else "No row has a label, and nothing votes. To start from the classes' names, the "
            "table needs text, and an encoder: text_encoder='sentence-transformers/"
            "all-MiniLM-L6-v2' (--text-encoder)."
        )
    schema = replace(schema, sources=sources) if len(sources) else schema
    return schema, OneClass(classes, target_names(y, 1)), notes


def _descriptions(classes: Any) -> dict[Any, str | None]:
    if not isinstance(classes, Mapping):
        if classes is not None and np.ndim(classes) != 1:
            raise InputError(f"classes must be a list, or a dict of descriptions, not {classes!r}.")
        return dict.fromkeys([] if classes is None else pd.Series(classes).tolist())
    if wrong := [text for text in classes.values() if not isinstance(text, str | None)]:
        raise InputError(f"A class's description must be text or None, not {wrong[0]!r}.")
    return dict(classes)


def _all_classes(given: np.ndarray, named: list[Any]) -> np.ndarray:
    """Return the labels' classes, and those ``named`` besides, in the labels' type."""
    own = find_classes(given) if len(given) else given
    keys = set(map(answer_key, own.tolist()))
    added = {answer_key(one): one for one in reversed(named) if answer_key(one) not in keys}
    values = list(added.values())
    if not values:
        return own
    numbers = pd.to_numeric(pd.Series(list(added)), errors="coerce")
    if len(own) and own.dtype.kind in "biuf":
        if (wrong := numbers % 1 != 0).any():
            raise InputError(
                f"The class {values[wrong.argmax()]!r} is no whole number, as those of y are. "
                "Spell the classes alike, or list them in classes (--classes)."
            )
        return np.union1d(own, numbers.to_numpy().astype(own.dtype))
    if not len(own) and not any(isinstance(one, str) for one in values):
        return np.unique(values)
    if not len(own) and all(_WHOLE.fullmatch(spelt(one)) for one in values):
        return np.unique(numbers.to_numpy(int))
    return np.array(sorted([*own.tolist(), *map(spelt, values)]), dtype=object)


def _notes(
    sources: Sources, cells: dict[int, RawCells], marker: Any, is_described: bool
) -> Iterator[Note]:
    if strays := sources.strays(cells, marker):
        named = ", ".join(f"{n:,} in {name!r}" for name, n in strays.most_common(_MOST_NAMED))
        yield FitNote.STRAY_ANSWERS(n=strays.total(), where=named)
    if is_described and sources.descriptions is None:
        yield FitNote.DESCRIPTIONS_UNREAD()


def votes_set_shares(problem: Problem) -> bool:
    """Whether the labels cannot say which shares a ``class_prior`` has to replace."""
    has_every_class = bool(problem.targets[:, 0].any(0).all())
    if not problem.has_votes and not has_every_class:
        raise InputError("class_prior needs a label of every class. Add some, or leave it out.")
    is_few = len(problem.labeled_rows) - problem.selected.sum() < FEWEST_ROWS
    return problem.has_votes and (is_few or not has_every_class)


def trusted_evidence(predictor: EnsemblePredictor, problem: Problem) -> np.ndarray:
    """Return ``(sources, answers, classes)``: what each vote says, by the trust in its readers."""
    shape = (problem.table.blocks["votes"].shape[1], problem.n_classes, problem.n_classes)
    pairs = zip(predictor.voters, predictor.shares.tolist(), strict=True)
    read = (share * one.evidence[0] for one, share in pairs if isinstance(one, VotePredictor))
    return sum(read, np.zeros(shape))

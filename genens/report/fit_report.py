"""report.html: can these labels be trusted?"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from genens.report import fit_figures, fit_wording
from genens.report.fit_checks import SURE, Outcomes, interval, only_label_of_its_class
from genens.report.fit_summary import Summary
from genens.report.page import render
from genens.report.style import shorten

_WEAK_RECALL = 0.5
_FEW_LABELS = 5
_MOST_NAMED = 3
# A gap between confidence and accuracy that is too small to change anyone's decision.
_HARMLESS_GAP = 0.02


Scores = Callable[[np.ndarray], np.ndarray]


def fit_report(summary: Summary, held_out: Any, decision_scores: Scores = np.asarray) -> str:
    """Return the page for a fit's summary and its model's held-out predictions, if it has any."""
    classes = _classes(summary)
    outcomes = None
    if held_out is not None and np.any(held_out.scored):
        outcomes = _outcomes(summary, held_out, decision_scores)
    # Labels in other shares than the prior's cannot test probabilities that follow the prior.
    confidence = []
    if outcomes is not None and summary["class_prior"] is None:
        confidence = _confidence(outcomes, summary["multilabel"])
    return render(
        "fit.html",
        summary=summary,
        wording=fit_wording,
        figures=fit_figures,
        verdict=_verdict(summary),
        cautions=_cautions(summary, classes),
        confidence=confidence,
        classes=classes,
        outcomes=outcomes,
        agents=_agents(summary["agents"]),
        columns=_columns(summary["columns"]),
    )


def _outcomes(summary: Summary, held_out: Any, decision_scores: Scores) -> Outcomes:
    scored = np.asarray(held_out.scored)
    proba, truth = (np.asarray(each)[scored] for each in (held_out.proba, held_out.truth))
    if summary["multilabel"]:
        return Outcomes.of_labels(proba, truth)
    names = [entry["name"] for entry in summary["classes"]]
    tested = ~only_label_of_its_class(np.asarray(held_out.truth))[scored]
    return Outcomes.of_classes(proba, truth, names, decision_scores(proba), tested)


def _verdict(summary: Summary) -> str:
    found = summary["estimate"]
    if found is None:
        return "These labels are untested."
    if not fit_wording.beats_guessing(summary):
        return "These labels are not clearly better than a guess."
    if summary["multilabel"]:
        return "The model ranks the rows clearly better than a guess."
    return f"Expect about {100 * found['value']:.0f} in 100 of these labels to be right."


def _cautions(summary: Summary, classes: pd.DataFrame) -> list[str]:
    noun, nouns = ("label", "labels") if summary["multilabel"] else ("class", "classes")
    counts = classes["labelled rows"]

    def those(chosen: pd.Series) -> str:
        names = [f"‘{shorten(name)}’" for name in classes.index[chosen]]
        if len(names) > _MOST_NAMED:
            return f"{len(names):,} of the {len(classes):,} {nouns}"
        return f"the {noun if len(names) == 1 else nouns} {', '.join(names)}"

    cautions = []
    if "recall" in classes and (weak := classes["recall"] < _WEAK_RECALL).any():
        cautions.append(f"The model misses more than half of the rows of {those(weak)}.")
    if (rare := counts.between(1, _FEW_LABELS - 1)).any():
        cautions.append(
            f"There are fewer than {_FEW_LABELS} labelled rows for {those(rare)}: "
            "too few to learn much from, or to judge by."
        )
    return cautions + fit_wording.unseen_labels(summary["classes"])


def _confidence(outcomes: Outcomes, multilabel: bool) -> list[str]:
    """Return a sentence on whether the probabilities are honest, then one on the surest."""
    stated, happened = outcomes.stated, outcomes.happened
    if multilabel:
        cases = "cells"
        overall = (
            f"The probabilities lead one to expect {stated.sum():,.0f} labels on the held-out "
            f"rows, and they have {happened.sum():,}."
        )
    else:
        cases = "rows"
        low, high = interval(happened.sum(), len(happened))
        if stated.mean() > high + _HARMLESS_GAP:
            judgement = "The model is too sure of itself"
        elif stated.mean() < low - _HARMLESS_GAP:
            judgement = "The model is more cautious than it need be"
        else:
            judgement = "The model is not clearly too sure, or too cautious"
        overall = (
            f"{judgement}: it was {stated.mean():.0%} sure on average, and right "
            f"{happened.mean():.0%} of the time."
        )
    sure = stated >= SURE
    if not sure.any():
        return [overall, f"It gave no held-out {cases} a probability of {SURE:.0%} or more."]
    return [
        overall,
        f"It gave a probability of {SURE:.0%} or more to {sure.sum():,} of the {len(sure):,} "
        f"held-out {cases}, and {happened[sure].sum():,} of those were right.",
    ]


def _classes(summary: Summary) -> pd.DataFrame:
    """Labels come commonest first, and many classes weakest first."""
    headings = {"labels": "labelled rows", "average_precision": "average precision"}
    frame = pd.DataFrame(summary["classes"]).set_index("name").rename(columns=headings)
    frame = frame.dropna(axis="columns", how="all")
    if summary["multilabel"]:
        frame = frame.sort_values("labelled rows", ascending=False, kind="stable")
    elif "recall" in frame and len(frame) > fit_figures.MOST_BARS:
        frame = frame.sort_values("recall", kind="stable")
    return frame.rename_axis("label" if summary["multilabel"] else "class")


def _agents(agents: list[Summary]) -> pd.DataFrame:
    frame = pd.DataFrame(agents, columns=["name", "kind", "trust", "before", "after"])
    headings = {"name": "agent", "before": "before agreement", "after": "after agreement"}
    return frame.rename(columns=headings).dropna(axis="columns", how="all")


def _columns(columns: list[Summary]) -> pd.DataFrame:
    """Those that were left out or altered come first."""
    ordered = sorted(columns, key=fit_wording.is_remarkable, reverse=True)
    frame = pd.DataFrame(ordered, columns=["name", "kind", "note"])
    return frame.rename(columns={"name": "column", "note": "what was done"})

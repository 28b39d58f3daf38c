"""The summary in words, for a reader who is no specialist."""

from collections import Counter
from pathlib import Path
from typing import Any

from genens.cli.terminal import paragraph, printable, table

Summary = dict[str, Any]

# The terminal shows this many; summary.json has them all.
_MOST_CLASSES = 20
_MOST_AGENTS = 5
_MOST_COLUMNS = 10

_VERDICTS = {"helped": "Yes.", "hurt": "No, they hurt.", "cannot tell": "Too close to tell."}
_RANKING_AND_GUESS = (
    "This scores the ranking, averaged over the labels: it is 100% when, for every label, the rows "
    "that have it get higher probabilities than the rows that do not. Guessing the same "
    "probability for every row"
)


def describe(summary: Summary, out: Path) -> list[str]:
    """Return the lines to print for a summary whose files are in ``out``."""
    multilabel = summary["multilabel"]
    sections = [
        _size(summary),
        _estimate(summary["estimate"], multilabel),
        _effect(summary["unlabeled_effect"]),
        (_labels if multilabel else _classes)(summary["classes"]),
        _agents(summary["agents"], "ranking" if multilabel else "accuracy"),
        _columns(summary["columns"], summary["n_columns"]),
        _bullets("Notes:", [*summary["model_notes"], *summary["reader_notes"]]),
        ["Files written:", *(f"  {printable(out / name)}" for name in summary["files"])],
    ]
    return [line for section in sections if section for line in ("", *section)][1:]


def _size(summary: Summary) -> list[str]:
    target = summary["target"]
    predicted = f"{len(target):,} yes-or-no labels" if summary["multilabel"] else repr(target)
    return paragraph(
        f"Predicted {predicted} for {summary['rows']:,} rows: {summary['labeled']:,} "
        f"had a label and {summary['unlabeled']:,} had none. Model: {summary['model']}."
    )


def _estimate(estimate: Summary | None, multilabel: bool) -> list[str]:
    if estimate is None:
        return paragraph("There is no estimate of how well that went; the notes below say why.")
    guess = _RANKING_AND_GUESS if multilabel else "Always guessing the commonest class"
    text = (
        f"{guess} would score {estimate['baseline']:.0%}. The estimate "
        f"comes from {estimate['n_rows']:,} labelled rows, each predicted with its label held back."
    )
    if estimate["low"] <= estimate["baseline"]:
        text += " The model is not clearly better than that guess, so use its labels with care."
    return [
        *paragraph(
            f"Estimated {estimate['metric']}: {estimate['value']:.0%}, probably between "
            f"{estimate['low']:.0%} and {estimate['high']:.0%} (90% interval)."
        ),
        *paragraph(text),
    ]


def _effect(effect: Summary | None) -> list[str]:
    if effect is None:
        return []
    change, low, high = (round(100 * effect[name]) for name in ("difference", "low", "high"))
    return [
        f"Did the unlabelled rows help? {_VERDICTS[effect['verdict']]}",
        *paragraph(
            f"Without them the estimate is {effect['supervised']:.0%}. Using them changes it by "
            f"{change:+d} percentage points, probably between {low:+d} and {high:+d}."
        ),
    ]


def _classes(classes: list[Summary]) -> list[str]:
    if all(entry["recall"] is None for entry in classes):
        counts = [(entry["name"], entry["labels"]) for entry in classes]
        return ["Classes:", *_shortened(("class", "labels"), counts, _MOST_CLASSES)]
    title = "Classes, and the share of each that the model finds (recall):"
    if len(classes) > _MOST_CLASSES:
        title = "The classes that the model finds least often (recall):"
        classes = sorted(classes, key=lambda entry: entry["recall"] or 0)
    rows = [(entry["name"], entry["labels"], _percent(entry["recall"])) for entry in classes]
    return [title, *_shortened(("class", "labels", "found"), rows, _MOST_CLASSES)]


def _labels(labels: list[Summary]) -> list[str]:
    """The commonest come first: a rare label's scores rest on a row or two."""
    labels = sorted(labels, key=lambda entry: -entry["labels"])
    heading: tuple[str, ...] = ("label", "rows")
    rows: list[tuple[Any, ...]] = [(entry["name"], f"{entry['labels']:,}") for entry in labels]
    title = "Labels, commonest first, and the labelled rows that have each"
    if any(entry["average_precision"] is not None for entry in labels):
        title += (
            "; how well the model ranks those rows (average precision), and the share of them "
            "that it finds (recall)"
        )
        heading += ("ranking", "found")
        rows = [
            (*row, _percent(entry["average_precision"]), _percent(entry["recall"]))
            for row, entry in zip(rows, labels, strict=True)
        ]
    lines = [*paragraph(f"{title}:"), *_shortened(heading, rows, _MOST_CLASSES)]
    if unseen := sum(entry["labels"] == 0 for entry in labels):
        lines += paragraph(
            f"No labelled row has {unseen:,} of the labels, so those cannot be learned or scored."
        )
    return lines


def _agents(agents: list[Summary], score_name: str) -> list[str]:
    if not agents:
        return []
    rows = [(agent["name"], _percent(agent["trust"]), _percent(_score(agent))) for agent in agents]
    return [
        "The most trusted agents (the models that vote on each row):",
        *_shortened(("agent", "trust", score_name), rows, _MOST_AGENTS),
    ]


def _score(agent: Summary) -> float | None:
    """An agent that takes no part in agreement has only a score from before it."""
    return agent["before"] if agent["after"] is None else agent["after"]


def _columns(columns: list[Summary], n_columns: int) -> list[str]:
    if not columns:
        return [f"Columns used: {n_columns:,} as numbers, kept sparse."]
    kinds = Counter(column["kind"] for column in columns)
    odd = [
        f"{column['name']}: {column['note']}"
        for column in columns
        if not column["note"].startswith("used as")
    ]
    title = (
        f"Columns used: {kinds['numeric']:,} as numbers and {kinds['categorical']:,} as categories."
    )
    return (_bullets(title, odd[:_MOST_COLUMNS]) or [title]) + _rest(odd, _MOST_COLUMNS)


def _bullets(title: str, items: list[str]) -> list[str]:
    return [title, *(line for item in items for line in paragraph(item, "  - "))] if items else []


def _shortened(heading: tuple[str, ...], rows: list[Any], most: int) -> list[str]:
    return table([heading, *rows[:most]]) + _rest(rows, most)


def _rest(items: list[Any], most: int) -> list[str]:
    return [f"  and {len(items) - most:,} more in summary.json"] if len(items) > most else []


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"

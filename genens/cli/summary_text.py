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


def describe(summary: Summary, out: Path) -> list[str]:
    """Return the lines to print for a summary whose files are in ``out``."""
    sections = [
        _size(summary),
        _estimate(summary["estimate"]),
        _effect(summary["unlabeled_effect"]),
        _classes(summary["classes"]),
        _agents(summary["agents"]),
        _columns(summary["columns"]),
        _bullets("Notes:", [*summary["model_notes"], *summary["reader_notes"]]),
        ["Files written:", *(f"  {printable(out / name)}" for name in summary["files"])],
    ]
    return [line for section in sections if section for line in ("", *section)][1:]


def _size(summary: Summary) -> list[str]:
    return paragraph(
        f"Predicted {summary['target']!r} for {summary['rows']:,} rows: {summary['labeled']:,} "
        f"had a label and {summary['unlabeled']:,} had none. Model: {summary['model']}."
    )


def _estimate(estimate: Summary | None) -> list[str]:
    if estimate is None:
        return paragraph("There is no estimate of how well that went; the notes below say why.")
    text = (
        f"Always guessing the commonest class would score {estimate['baseline']:.0%}. The estimate "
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


def _agents(agents: list[Summary]) -> list[str]:
    if not agents:
        return []
    rows = [(agent["name"], _percent(agent["trust"]), _percent(_score(agent))) for agent in agents]
    return [
        "The most trusted agents (the models that vote on each row):",
        *_shortened(("agent", "trust", "accuracy"), rows, _MOST_AGENTS),
    ]


def _score(agent: Summary) -> float | None:
    """An agent that takes no part in agreement has only a score from before it."""
    return agent["before"] if agent["after"] is None else agent["after"]


def _columns(columns: list[Summary]) -> list[str]:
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

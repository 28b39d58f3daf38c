"""The summary of a fit, laid out for the terminal."""

from pathlib import Path
from typing import Any

from genens.cli.terminal import paragraph, printable, table
from genens.report import fit_wording
from genens.report.fit_summary import Summary
from genens.report.fit_targets import ClassWords, LabelWords, NumberWords, TargetWords, words_for

# The terminal shows this many; summary.json has them all.
_MOST_CLASSES = 20
_MOST_AGENTS = 5
_MOST_COLUMNS = 10


def describe(summary: Summary, out: Path) -> list[str]:
    """Return the lines to print for a summary whose files are in ``out``."""
    words = words_for(summary)
    sections = [
        _bullets(fit_wording.headline(summary), fit_wording.details(summary, most=1)),
        paragraph(fit_wording.size(summary)),
        *map(_paragraphs, fit_wording.statements(summary)),
        _TARGET_TABLES[type(words)](summary["classes"], fit_wording.shares(summary)),
        _paragraphs(fit_wording.accepted(summary) + fit_wording.suspects(summary)),
        _sources(summary),
        _agents(summary["agents"], words),
        _columns(summary),
        _bullets("Notes:", fit_wording.notes(summary)),
        _paragraphs(fit_wording.next_step(summary, str(out / "model.genens"))),
        ["Files written:", *(f"  {printable(out / name)}" for name in summary["files"])],
    ]
    return [line for section in sections if section for line in ("", *section)][1:]


def _paragraphs(texts: list[str]) -> list[str]:
    return [line for text in texts for line in paragraph(text)]


def _classes(classes: list[Summary], shares: dict[object, str]) -> list[str]:
    if all(entry["recall"] is None for entry in classes):
        counts = [(entry["name"], entry["labels"]) for entry in classes]
        return ["Classes:", *_with_shares(("class", "labels"), counts, shares)]
    title = "Classes, and the share of each that the model finds (recall):"
    if len(classes) > _MOST_CLASSES:
        title = "The classes that the model finds least often (recall):"
        classes = sorted(classes, key=lambda entry: entry["recall"] or 0)
    counted = ["labels", "scored"] if fit_wording.has_unscored_labels(classes) else ["labels"]
    rows = [(one["name"], *map(one.get, counted), _percent(one["recall"])) for one in classes]
    return [
        title,
        *_with_shares(("class", *("labels", "tested")[: len(counted)], "found"), rows, shares),
    ]


def _labels(labels: list[Summary], shares: dict[object, str]) -> list[str]:
    """Tabulate the labels, commonest first: a rare label's scores rest on a row or two."""
    labels = sorted(labels, key=lambda entry: -entry["labels"])
    heading: tuple[str, ...] = ("label", "rows")
    rows: list[tuple[Any, ...]] = [(entry["name"], f"{entry['labels']:,}") for entry in labels]
    title = "Labels, commonest first, and the labelled rows that have each"
    if fit_wording.has_unscored_labels(labels):
        heading += ("tested",)
        rows = [(*row, f"{entry['scored']:,}") for row, entry in zip(rows, labels, strict=True)]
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
    return [
        *paragraph(f"{title}:"),
        *_with_shares(heading, rows, shares),
        *_paragraphs(fit_wording.unseen_labels(labels)),
    ]


def _with_shares(heading: tuple[str, ...], rows: list[Any], shares: dict[object, str]) -> list[str]:
    if shares:
        heading += ("share of all rows",)
        rows = [(*row, shares.get(row[0], "-")) for row in rows]
    return _shortened(heading, rows, _MOST_CLASSES)


_TARGET_TABLES = {ClassWords: _classes, LabelWords: _labels, NumberWords: lambda *_: []}


def _sources(summary: Summary) -> list[str]:
    if not summary.get("sources"):
        return []
    rows = [
        (name, _percent(coverage), f"{value:.0%} ({low:.0%} to {high:.0%})" if coverage else "-")
        for name, coverage, value, low, high, *_ in fit_wording.source_table(summary).to_numpy()
    ]
    heading = ("source", "votes on", f"accuracy ({fit_wording.level(summary)} interval)")
    return [
        *paragraph(fit_wording.about_sources(summary)),
        *_shortened(heading, rows, _MOST_COLUMNS),
    ]


def _agents(agents: list[Summary], words: TargetWords) -> list[str]:
    if not agents:
        return []
    heading = ("model", "weight", words.agent_score, "view")[
        : 3 + fit_wording.several_views(agents)
    ]
    rows = [
        (one["name"], _percent(one["trust"]), _score(one, words), one.get("view"))[: len(heading)]
        for one in agents
    ]
    return [
        "The models with the most weight in the vote:",
        *_shortened(heading, rows, _MOST_AGENTS),
    ]


def _score(agent: Summary, words: TargetWords) -> str:
    """Return an agent's score after agreement, or before it if the agent took no part."""
    score = agent["before"] if agent["after"] is None else agent["after"]
    return "-" if score is None else words.score(score)


def _columns(summary: Summary) -> list[str]:
    remarkable = filter(fit_wording.is_remarkable, summary["columns"])
    odd = [f"{column['name']}: {column['note']}" for column in remarkable]
    title = fit_wording.columns_used(summary)
    return (_bullets(title, odd[:_MOST_COLUMNS]) or [title]) + _rest(odd, _MOST_COLUMNS)


def _bullets(title: str, items: list[str]) -> list[str]:
    return (
        [*paragraph(title), *(line for item in items for line in paragraph(item, "  - "))]
        if items
        else []
    )


def _shortened(heading: tuple[str, ...], rows: list[Any], most: int) -> list[str]:
    return table([heading, *rows[:most]]) + _rest(rows, most)


def _rest(items: list[Any], most: int) -> list[str]:
    return [f"  and {len(items) - most:,} more in summary.json"] if len(items) > most else []


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"

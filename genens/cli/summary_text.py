"""The summary of a fit, laid out for the terminal."""

from pathlib import Path
from typing import Any

from genens.cli.terminal import paragraph, printable, table
from genens.report import fit_wording
from genens.report.fit_summary import Summary
from genens.report.fit_targets import TargetWords, words_for

# The terminal shows this many; summary.json has them all.
_MOST_CLASSES = 20
_MOST_AGENTS = 5
_MOST_COLUMNS = 10
_LABELS = "Labels, commonest first, and the labelled rows that have each"
_LABEL_SCORES = (
    "; how well the model ranks those rows (average precision), and the share of them that it "
    "finds (recall)"
)


def describe(summary: Summary, out: Path) -> list[str]:
    """Return the lines to print for a summary whose files are in ``out``."""
    sections = [
        _bullets(fit_wording.headline(summary), fit_wording.details(summary, most=1)),
        paragraph(fit_wording.size(summary)),
        *map(_paragraphs, fit_wording.statements(summary)),
        _classes(summary) if summary["classes"] else [],
        _paragraphs(fit_wording.accepted(summary) + fit_wording.suspects(summary)),
        _sources(summary) if summary.get("sources") else [],
        _agents(summary["agents"], words_for(summary)) if summary["agents"] else [],
        _columns(summary),
        _bullets("Notes:", fit_wording.notes(summary)),
        _paragraphs(fit_wording.next_step(summary, str(out / "model.genens"))),
        ["Files written:", *(f"  {printable(out / name)}" for name in summary["files"])],
    ]
    return [line for section in sections if section for line in ("", *section)][1:]


def _paragraphs(texts: list[str], bullet: str = "") -> list[str]:
    return [line for text in texts for line in paragraph(text, bullet)]


def _classes(summary: Summary) -> list[str]:
    """Tabulate the classes, or the labels commonest first: a rare one's scores say little."""
    classes, is_multilabel = summary["classes"], summary["multilabel"]
    score = "average_precision" if is_multilabel else "recall"
    is_scored = any(one[score] is not None for one in classes)
    if is_multilabel:
        title = _LABELS + _LABEL_SCORES if is_scored else _LABELS
        classes = sorted(classes, key=lambda one: -one["labels"])
    elif is_scored and len(classes) > _MOST_CLASSES:
        title = "The classes that the model finds least often (recall)"
        classes = sorted(classes, key=lambda one: one["recall"] or 0)
    else:
        title = "Classes, and the share of each that the model finds (recall)"
        title = title if is_scored else "Classes"
    noun, counted = ("label", "rows") if is_multilabel else ("class", "labels")
    columns = {noun: [one["name"] for one in classes]}
    columns[counted] = [f"{one['labels']:,}" for one in classes]
    if fit_wording.has_unscored_labels(classes):
        columns["tested"] = [f"{one['scored']:,}" for one in classes]
    if is_scored and is_multilabel:
        columns["ranking"] = [_percent(one[score]) for one in classes]
    if is_scored:
        columns["found"] = [_percent(one["recall"]) for one in classes]
    if shares := fit_wording.shares(summary):
        columns["share of all rows"] = [shares.get(one["name"], "-") for one in classes]
    unseen = fit_wording.unseen_labels(classes) if is_multilabel else []
    return _table(f"{title}:", columns, _MOST_CLASSES) + _paragraphs(unseen)


def _sources(summary: Summary) -> list[str]:
    sources = fit_wording.source_table(summary)
    accuracies = [
        f"{value:.0%} ({low:.0%} to {high:.0%})" if coverage else "-"
        for coverage, value, low, high in sources[["coverage", "accuracy", "from", "to"]].to_numpy()
    ]
    columns = {"source": sources["source"], "votes on": map(_percent, sources["coverage"])}
    columns[f"accuracy ({fit_wording.level(summary)} interval)"] = accuracies
    return _table(fit_wording.about_sources(summary), columns, _MOST_COLUMNS)


def _agents(agents: list[Summary], words: TargetWords) -> list[str]:
    columns = {"model": [one["name"] for one in agents]}
    columns["weight"] = [_percent(one["trust"]) for one in agents]
    columns[words.agent_score] = [_score(one, words) for one in agents]
    if fit_wording.several_views(agents):
        columns["view"] = [one["view"] for one in agents]
    return _table("The models with the most weight in the vote:", columns, _MOST_AGENTS)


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
    return paragraph(title) + _paragraphs(items, "  - ") if items else []


def _table(title: str, columns: dict[str, Any], most: int) -> list[str]:
    rows = list(zip(*columns.values(), strict=True))
    return [*paragraph(title), *table([list(columns), *rows[:most]]), *_rest(rows, most)]


def _rest(items: list[Any], most: int) -> list[str]:
    return [f"  and {len(items) - most:,} more in summary.json"] if len(items) > most else []


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"

"""The sections of report.html. To add one, write a function and list it in ``SECTIONS``."""

from collections.abc import Iterator

import pandas as pd

from genens.report import answer_sections, fit_figures, fit_wording, number_sections
from genens.report.fit_page import Fit
from genens.report.fit_targets import MOST_BARS, class_words
from genens.report.page import parts, tag
from genens.report.style import ABOUT_VIEWS

_SHARES = ["recall", "average precision", "trust", "share of the true class"]
_PERCENTAGES = dict.fromkeys(_SHARES, ".0%")


def _opening(fit: Fit) -> Iterator[str]:
    summary = fit.summary
    yield tag("h1", "Can I trust these labels?")
    yield tag("p", fit_wording.size(summary), "subtitle")
    found = [" ".join(sentences) for sentences in fit_wording.statements(summary)]
    found += fit_wording.cautions(summary) + fit_wording.confidence(summary, fit.outcomes)[:1]
    failed = fit_wording.details(summary, most=3)
    in_doubt = bool(failed) or not fit_wording.beats_guessing(summary)
    yield parts.findings(fit_wording.verdict(summary), failed + found, in_doubt)
    if summary["estimate"] and not failed:
        yield parts.figure(
            fit_figures.estimate(summary, fit.words),
            "The black line is the 90% interval. The estimate holds for the unlabelled rows if the "
            "labelled ones are a random sample, and it cannot see " + fit.words.unseen + ".",
        )


def _notes(fit: Fit) -> Iterator[str]:
    if notes := fit_wording.notes(fit.summary):
        yield tag("h2", "Notes")
        yield parts.bullets(notes)


def _classes(fit: Fit) -> Iterator[str]:
    words, classes = class_words(fit.summary), fit_wording.class_table(fit.summary)
    scored, many = words.class_score in classes, len(classes) > MOST_BARS
    yield tag("h2", words.nouns.capitalize())
    if scored:
        yield tag("p", words.about_scores)
        key = "In brackets, the number of labelled rows"
        yield parts.figure(
            fit_figures.scores_by_class(classes[words.class_score], classes["labelled rows"]),
            f"{f'A point for each {words.noun}' if many else key}. "
            "A score that rests on few rows is rough.",
        )
    if words.always_tabulated or many or not scored:
        yield parts.long_table(classes, 12, _PERCENTAGES, index=True)


def _mistakes(fit: Fit) -> Iterator[str]:
    if fit.outcomes is None:
        return
    yield tag("h2", "What is mistaken for what")
    counts, words = fit.outcomes.confusion(), class_words(fit.summary)
    yield parts.figure(fit_figures.confusion(counts, words.answer), words.about_confusion)
    if words.lists_mistakes:
        if (mistakes := fit.outcomes.mistakes()).empty:
            yield tag("p", "No held-out row was given the wrong class.")
        elif len(counts) > 2:
            yield tag("h3", "The commonest mistakes")
            yield parts.table(mistakes, 5, _PERCENTAGES, index=False)


def _calibration(fit: Fit) -> Iterator[str]:
    if fit.outcomes and (sentences := fit_wording.confidence(fit.summary, fit.outcomes)):
        yield tag("h2", "Do the probabilities mean what they say?")
        yield tag("p", " ".join(sentences))
        yield parts.figure(
            fit_figures.calibration(fit.outcomes.calibration(), class_words(fit.summary)),
            "Held-out predictions, in bands of probability, with 90% intervals. Honest "
            "probabilities lie on the dashed line; below it they are too high, and above it "
            "too low.",
        )


def _agents(fit: Fit) -> Iterator[str]:
    if not fit.summary["agents"]:
        return
    about = "Agents are the models that vote on each row, and trust is each one's share of the vote"
    if estimate := fit.summary["estimate"]:
        about += (
            f". Beside it is the agent's own held-out {fit.words.metric(estimate['metric'])}, "
            "before or after the agents learned from each other"
        )
    frame = pd.DataFrame(
        fit.summary["agents"], columns=["name", "kind", "view", "trust", "before", "after"]
    )
    frame.columns = ["agent", "kind", "view", "trust", "before agreement", "after agreement"]
    if fit_wording.several_views(fit.summary["agents"]):
        about += f". {ABOUT_VIEWS}"
    else:
        frame = frame.drop(columns="view")
    yield tag("h2", "Agents")
    yield tag("p", f"{about}.")
    scores = dict.fromkeys(["before agreement", "after agreement"], fit.words.score_form)
    yield parts.long_table(frame.dropna(axis="columns", how="all"), 25, _PERCENTAGES | scores)


def _next_step(fit: Fit) -> Iterator[str]:
    if sentences := fit_wording.next_step(fit.summary):
        yield tag("h2", "What to label next")
        yield from (tag("p", sentence) for sentence in sentences)


def _columns(fit: Fit) -> Iterator[str]:
    yield tag("h2", "Columns")
    yield tag("p", fit_wording.columns_used(fit.summary))
    if columns := sorted(fit.summary["columns"], key=fit_wording.is_remarkable, reverse=True):
        frame = pd.DataFrame(columns, columns=["name", "kind", "note"])
        yield parts.long_table(frame.set_axis(["column", "kind", "what was done"], axis=1), 12)


_OF_CLASSES = (_classes, answer_sections.shares, _mistakes, _calibration, answer_sections.accepting)
_OF_NUMBERS = (
    number_sections.predicted_against_true,
    number_sections.errors,
    number_sections.coverage,
)
_LAST = (answer_sections.suspects, _agents, _next_step, answer_sections.importance, _columns)
SECTIONS = (_opening, _notes, *_OF_CLASSES, *_LAST)
NUMBER_SECTIONS = (_opening, _notes, *_OF_NUMBERS, *_LAST)

"""The sections of report.html on accepted rows, class shares, suspect labels and columns."""

from collections.abc import Iterator

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from genens.evaluation.acceptance import Acceptance
from genens.report import fit_wording
from genens.report.fit_page import Fit
from genens.report.fit_targets import class_words, is_number
from genens.report.page import parts, svg, tag
from genens.report.style import BLUE, GREY, ORANGE

_TARGETS = (0.8, 0.9, 0.95, 0.99)


def accepting(fit: Fit) -> Iterator[str]:
    acceptance, asked = Acceptance.of(fit.evaluation), fit.summary.get("accepted")
    sentences = fit_wording.accepted(fit.summary)
    if acceptance.curve.empty and not sentences:
        return
    yield tag("h2", "Which rows need no review?")
    sentences = sentences or ["With --accept 0.95, the predictions mark the rows that reach 95%."]
    if fit.summary["multilabel"]:
        sentences.append("A row is right when all of its labels are.")
    yield tag("p", " ".join(sentences))
    if acceptance.curve.empty:
        return
    yield parts.figure(
        _curve(acceptance.curve, asked and asked["accuracy"]),
        "Held-out rows, surest first. Rows are accepted as far as the lower bound (one-sided, "
        "90%) reaches the target. It is low at the left, where few rows are behind it.",
    )
    targets = sorted({*_TARGETS, asked["accuracy"]} if asked else _TARGETS)
    points = acceptance.curve.set_index("threshold").reindex(map(acceptance.threshold, targets))
    columns = {
        "target accuracy": [f"{100 * target:g}%" for target in targets],
        "least confidence": points.index.where(points.share.notna()),
        "share accepted": points.share.fillna(0).to_numpy(),
        "held-out accuracy": points.accuracy.to_numpy(),
    }
    formats = dict.fromkeys(columns, ".0%") | {"least confidence": ".1%"}
    yield parts.table(pd.DataFrame(columns), len(targets), formats, index=False)


def _curve(curve: pd.DataFrame, target: float | None) -> Markup:
    def draw(ax: Axes) -> None:
        marker = "o" if len(curve) < 10 else ""
        for name, style, colour in (("accuracy", "-", BLUE), ("low", "--", GREY)):
            label = "Lower bound" if name == "low" else "Held-out accuracy"
            ax.plot(curve.share, curve[name], marker + style, color=colour, label=label)
        if target:
            ax.axhline(target, color=ORANGE, linestyle=":", label="Target")
        floor = max(0.0, min(curve.low.iloc[-1], curve.accuracy.min(), target or 1) - 0.1)
        ax.set(xlim=(0, 1), ylim=(floor, 1 + (1 - floor) / 50))
        ax.set(xlabel="Share of the rows accepted", ylabel="Accuracy of those rows")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
        ax.grid()

    return svg(draw, 7.0, 3.2)


def shares(fit: Fit) -> Iterator[str]:
    if not (found := fit.summary.get("class_shares")):
        return
    frame = pd.DataFrame(found).astype(dict.fromkeys(["share", "low", "high"], float))
    frame = frame.sort_values("share", ascending=False, kind="stable").astype({"name": str})
    noun = class_words(fit.summary).noun
    frame.columns = [noun, "share of all rows", "probably from", "to"]
    yield tag("h2", f"How common is each {noun}?")
    yield tag(
        "p",
        "These shares come from the probabilities, corrected by the held-out rows, with 90% "
        "intervals. Counting the predictions instead can be far off.",
    )
    yield parts.long_table(frame, 12, dict.fromkeys(frame.columns[1:], ".1%"))


def suspects(fit: Fit) -> Iterator[str]:
    if not (found := fit.summary.get("suspect_labels")):
        return
    yield tag("h2", "Which of the given labels may be wrong?")
    if not found["count"]:
        yield tag("p", "The model contradicts none of the labels that it could test.")
        return
    about = f"{fit.words.about_suspects} Some will just be unusual rows."
    yield tag("p", " ".join([*fit_wording.suspects(fit.summary), about]))
    frame, answers = pd.DataFrame(found["first"]), ("given", "suggested")
    if not is_number(fit.summary):
        frame = frame.astype(dict.fromkeys(answers, str))
    formats = {"row": "d", "score": fit.words.suspect_form}
    formats |= dict.fromkeys(answers, fit.words.score_form)
    yield parts.table(frame, len(frame), formats, index=False)


def importance(fit: Fit) -> Iterator[str]:
    if not (found := fit.summary.get("column_importance")):
        return
    about = (
        f"Importance is {fit.words.about_importance}, on average, when a row gets another row's "
        "value in the column. It is rough, from a sample of rows, and shows what the model uses, "
        "not what causes what. Columns that say the same share it."
    )
    if found["unmeasured"]:
        about += (
            f" The {found['unmeasured']:,} columns that go least with the predictions were not "
            "measured."
        )
    yield tag("h2", "Which columns does the model rely on?")
    yield tag("p", about)
    frame = pd.DataFrame(found["columns"]).rename(columns={"name": "column"})
    yield parts.long_table(frame, 12, {"importance": fit.words.importance_form})

"""The sections of report.html on a number: predicted against true, the errors, and the coverage."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from genens.evaluation.conformal import COVERAGE, Residuals
from genens.report.amounts import Amounts, tick
from genens.report.fit_page import Fit
from genens.report.fit_targets import amounts_of
from genens.report.page import parts, svg, tag
from genens.report.style import BLUE, GREY, INK, SKY, VERMILION, shorten

_WIDTH = 7.0
_MANY_POINTS = 500
# A third's coverage may lie this far below the stated one, beyond chance, and still go unnamed.
_HARMLESS_GAP = 0.02


def predicted_against_true(fit: Fit) -> Iterator[str]:
    if (found := Residuals.of(fit.evaluation)) is None:
        return
    amounts, name = amounts_of(fit.summary), shorten(fit.summary["target"], 30)
    yield tag("h2", "Predicted against true")
    yield tag(
        "p",
        f"The labels run from {amounts(found.true.min())} to {amounts(found.true.max())}, and "
        f"their held-out predictions from {amounts(found.predicted.min())} to "
        f"{amounts(found.predicted.max())}.",
    )

    def draw(ax: Axes) -> None:
        _points(ax, found, found.true)
        ends = np.array([f(np.r_[found.true, found.predicted]) for f in (np.min, np.max)])
        ax.plot(ends, ends, "--", color=GREY, linewidth=1, zorder=0.9)
        ax.set(xlabel=amounts.heading(f"Predicted {name}"), ylabel=amounts.heading(f"True {name}"))

    yield parts.figure(
        svg(draw, 5.6, 4.8),
        "Each point is a labelled row, predicted with its label held back. A perfect prediction "
        "lies on the dashed line; above it the prediction was too low.",
    )


def errors(fit: Fit) -> Iterator[str]:
    if (found := Residuals.of(fit.evaluation)) is None:
        return
    amounts, name = amounts_of(fit.summary), shorten(fit.summary["target"], 30)
    sizes = np.abs(found.errors)
    half, most = np.quantile(sizes, [0.5, 0.9], method="inverted_cdf")
    yield tag("h2", "How large are the errors?")
    yield tag(
        "p",
        f"Half of the held-out predictions are within {amounts(half)} of the label, and nine in "
        f"ten within {amounts(most)}. The worst is off by {amounts(sizes.max())}. On average "
        f"they are {amounts(abs(found.errors.mean()))} too "
        f"{'high' if found.errors.mean() > 0 else 'low'}.",
    )

    def draw(ax: Axes) -> None:
        _points(ax, found, -found.errors)
        ax.axhline(0, linestyle="--", color=GREY, linewidth=1, zorder=0.9)
        ax.set_xlabel(amounts.heading(f"Predicted {name}"))
        ax.set_ylabel(amounts.heading("True less predicted"))

    yield parts.figure(
        svg(draw, _WIDTH, 3.4),
        "The residuals should form an even band around 0. A curve is something that the model "
        "has missed, and a funnel means that errors grow with the number.",
    )


def coverage(fit: Fit) -> Iterator[str]:
    found = Residuals.of(fit.evaluation)
    if found is None or not found.is_bounded:
        return
    groups = found.coverage()
    about = (
        f"The intervals of predictions.csv held {found.covered.sum():,} of the "
        f"{len(found.true):,} held-out labels. That is no test, since those rows set their width."
    )
    if len(thirds := groups[1:]):
        short = thirds[thirds["high"] < COVERAGE - _HARMLESS_GAP]
        named = (f"{name.lower()} ({share:.0%})" for name, share in short["covered"].items())
        about += " The test is whether they hold for each kind of row. " + (
            f"They fall short here: {'; '.join(named)}."
            if len(short)
            else "No kind clearly falls short."
        )
    yield tag("h2", f"Do the {COVERAGE:.0%} intervals hold?")
    yield tag("p", about)
    yield parts.figure(
        _coverage_figure(groups, amounts_of(fit.summary)),
        "Held-out rows, split by their prediction and by the width of their interval. The lines "
        "are 90% intervals of each share, and at the right is the median width.",
    )


def _coverage_figure(groups: pd.DataFrame, amounts: Amounts) -> Markup:
    def draw(ax: Axes) -> None:
        rows = range(len(groups))
        ax.axvline(COVERAGE, linestyle="--", color=GREY, linewidth=1)
        ax.hlines(rows, groups["low"], groups["high"], color=SKY, linewidth=2)
        ax.plot(groups["covered"], rows, "o", color=BLUE, clip_on=False)
        ax.set_yticks(rows, [f"{name} ({count:,})" for name, count in groups["rows"].items()])
        ax.set(xlim=(min(0.5, groups["low"].min()), 1), ylim=(len(groups) - 0.5, -0.5))
        ax.set_xlabel("Share of the labels inside their interval")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        widths = ax.secondary_yaxis("right")
        widths.set_yticks(rows, [amounts(width) for width in groups["width"]], color=INK)
        for side, owner in (("left", ax), ("right", widths)):
            owner.spines[side].set_visible(False)
            owner.tick_params(axis="y", length=0, pad=9)
        ax.grid(axis="x")

    return svg(draw, _WIDTH, 0.8 + 0.3 * len(groups))


def _points(ax: Axes, found: Residuals, heights: np.ndarray) -> None:
    """Draw ``heights`` over the predictions, and mark the labels that their interval missed."""
    look = {"s": 9, "alpha": 0.4} if len(heights) > _MANY_POINTS else {"s": 22, "alpha": 0.7}
    held = found.covered | (not found.is_bounded)
    x, name = found.predicted, f"its {COVERAGE:.0%} interval"
    ax.scatter(x[held], heights[held], color=BLUE, lw=0, label=f"Inside {name}", **look)  # type: ignore[arg-type]
    if not held.all():
        ax.scatter(x[~held], heights[~held], color=VERMILION, marker="x", label="Outside", **look)  # type: ignore[arg-type]
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(tick)
    ax.grid()

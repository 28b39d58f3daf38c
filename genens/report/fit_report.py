"""report.html: its figures, tables and pictures. The sections are in templates/fit.html."""

import sys
from base64 import b64encode
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from genens.data.images import image_paths, thumbnail
from genens.data.notation import RawCells
from genens.data.number_task import Number
from genens.datasets import Dataset
from genens.evaluation.acceptance import Acceptance
from genens.evaluation.conformal import Residuals
from genens.evaluation.evaluation import Evaluation
from genens.report import fit_wording, page
from genens.report.fit_summary import Summary
from genens.report.fit_targets import MOST_BARS, Amounts, ClassWords, TargetWords, is_number, tick
from genens.report.page import render, shorten, svg

_MOST_NAMED_CELLS = 40
_MOST_COUNTED_CELLS = 20
_WIDTH = 7.0
_MANY_POINTS = 500
_FEWEST_COUNTS_ON_A_LOG_SCALE = 50
_TARGETS = (0.8, 0.9, 0.95, 0.99)
_SIDE, _AT_EACH_END, _MOST_CLASSES, _MOST_SUSPECTS = 160, 6, 30, 12

# The address that holds a picture, its file's name, and its caption.
Picture = tuple[str, str, str]


class Pictures(NamedTuple):
    """The ``classes``, each with its number of rows and its two ends, and the ``suspects``."""

    classes: Sequence[tuple[str, int, list[Picture], list[Picture]]] = ()
    suspects: Sequence[Picture] = ()


def fit_report(summary: Summary, evaluation: Evaluation, pictures: Pictures | None = None) -> str:
    """Return the page for a fit's summary and its evaluation."""
    return render(
        Path(__file__).with_name("templates") / "fit.html",
        summary=summary,
        evaluation=evaluation,
        residuals=Residuals.of(evaluation) if is_number(summary) else None,
        pictures=pictures or Pictures(),
        say=fit_wording,
        draw=sys.modules[__name__],
    )


def estimate(summary: Summary, words: TargetWords) -> Markup:
    found, effect = summary["estimate"], summary["unlabeled_effect"]
    bars = [("This model", found["value"], page.SKY), (words.guess, found["baseline"], page.GREY)]
    if effect is not None:
        bars.insert(1, ("Without unlabelled rows", effect["supervised"], page.GREY))
    names, scores, colours = zip(*bars, strict=True)

    def draw(ax: Axes) -> None:
        top = 1.05 * max(*scores, found["high"]) if is_number(summary) else None
        _bars(ax, list(names), np.array(scores), colours, list(map(words.score, scores)), top)
        ax.plot([found["low"], found["high"]], [0, 0], "|-", color=page.INK, ms=9, clip_on=False)
        ax.set_xlabel(
            words.metric[0].upper() + words.metric[1:] + "; shorter is better" * bool(top)
        )

    return svg(draw, _WIDTH, 0.6 + 0.35 * len(bars))


def scores_by_class(scores: pd.Series, counts: pd.Series) -> Markup:
    """Bars for a few classes; for many, each one's score against its number of labels."""

    def draw_bars(ax: Axes) -> None:
        texts = [
            f"{'–' if np.isnan(score) else f'{score:.0%}'} ({count:,})"
            for score, count in zip(scores, counts, strict=True)
        ]
        _bars(ax, list(scores.index), scores.fillna(0).to_numpy(), page.BLUE, texts)
        ax.set_xlabel(str(scores.name).capitalize())

    def draw_points(ax: Axes) -> None:
        ax.scatter(counts, scores, s=20, color=page.BLUE, alpha=0.45, linewidths=0, clip_on=False)
        if counts.max() >= _FEWEST_COUNTS_ON_A_LOG_SCALE * counts[counts > 0].min():
            ax.set_xscale("log")
        else:
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set(xlabel="Labelled rows", ylabel=str(scores.name).capitalize(), ylim=(0, 1))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.grid()

    if len(scores) > MOST_BARS:
        return svg(draw_points, _WIDTH, 3.2)
    return svg(draw_bars, _WIDTH, 0.7 + 0.23 * len(scores))


def confusion(counts: pd.DataFrame, noun: str) -> Markup:
    n = len(counts)
    cells = counts.to_numpy()
    shares = cells / cells.sum(1, keepdims=True).clip(1)
    names = [shorten(name, 18) for name in counts.index]
    longest = max(map(len, names)) if n <= _MOST_NAMED_CELLS else 0

    def draw(ax: Axes) -> None:
        image = ax.imshow(shares, cmap=page.HEAT, vmin=0, vmax=1, interpolation="nearest")
        key = ax.inset_axes((1.04, 0, 0.04, 1))
        ax.figure.colorbar(image, key, format=PercentFormatter(1), label="Share of the row")
        ax.set(xlabel=f"Predicted {noun}", ylabel=f"True {noun}", xticks=[], yticks=[])
        ax.spines[:].set(visible=True, color=page.FAINT)
        ax.tick_params(length=0, labelsize=9 if n <= _MOST_COUNTED_CELLS else 7)
        if n <= _MOST_NAMED_CELLS:
            ax.set_xticks(range(n), names, rotation=90 if longest * n > 30 else 0)
            ax.set_yticks(range(n), names)
        if n <= _MOST_COUNTED_CELLS:
            for row, column in np.argwhere(cells):
                colour = "white" if shares[row, column] > 0.6 else page.INK
                text = f"{cells[row, column]:,}"
                size = min(9, 400 / (n * len(text)))
                ax.text(column, row, text, color=colour, size=size, ha="center", va="center")

    side = float(np.clip(2 + 0.2 * n, 2.6, 5.5)) + 0.07 * longest
    return svg(draw, side + 1.1, side)


def calibration(bands: pd.DataFrame, words: ClassWords) -> Markup:
    def draw(ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], "--", color=page.GREY, linewidth=1)
        ax.vlines(bands["stated"], bands["low"], bands["high"], color=page.SKY, linewidth=2)
        ax.plot(bands["stated"], bands["happened"], "o", color=page.BLUE, clip_on=False)
        ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=words.stated, ylabel=words.happened)
        _in_percent(ax)
        top = ax.secondary_xaxis("top")
        top.set_xticks(bands["stated"], [f"{count:,}" for count in bands["count"]], size=7)
        top.set_xlabel(f"{words.case.capitalize()}s in the band")
        top.tick_params(length=0, pad=6)
        top.spines["top"].set_color(page.FAINT)

    return svg(draw, 5.2, 3.8)


def predicted_against_true(found: Residuals, name: str, amounts: Amounts) -> Markup:
    def draw(ax: Axes) -> None:
        _points(ax, found, found.true, amounts.heading(f"Predicted {shorten(name, 30)}"))
        ends = np.array([f(np.r_[found.true, found.predicted]) for f in (np.min, np.max)])
        ax.plot(ends, ends, "--", color=page.GREY, linewidth=1, zorder=0.9)
        ax.set_ylabel(amounts.heading(f"True {shorten(name, 30)}"))

    return svg(draw, 5.6, 4.8)


def errors(found: Residuals, name: str, amounts: Amounts) -> Markup:
    def draw(ax: Axes) -> None:
        _points(ax, found, -found.errors, amounts.heading(f"Predicted {shorten(name, 30)}"))
        ax.axhline(0, linestyle="--", color=page.GREY, linewidth=1, zorder=0.9)
        ax.set_ylabel(amounts.heading("True minus predicted"))

    return svg(draw, _WIDTH, 3.4)


def coverage(groups: pd.DataFrame, level: float, amounts: Amounts) -> Markup:
    def draw(ax: Axes) -> None:
        names = [f"{name} ({count:,})" for name, count in groups["rows"].items()]
        _ranges(ax, names, groups[["covered", "low", "high"]], list(map(amounts, groups["width"])))
        ax.axvline(level, linestyle="--", color=page.GREY, linewidth=1)
        ax.set_xlim(min(0.5, level, groups["low"].min()), 1)
        ax.set_xlabel("Share of the labels inside their interval")

    return svg(draw, _WIDTH, 0.8 + 0.3 * len(groups))


def source_accuracies(sources: pd.DataFrame) -> Markup:
    shown = sources.dropna(subset="accuracy").head(MOST_BARS)

    def draw(ax: Axes) -> None:
        names = [shorten(name, 32) for name in shown["source"]]
        texts = [f"{share:.0%}" for share in shown["coverage"]]
        _ranges(ax, names, shown[["accuracy", "from", "to"]], texts)
        ax.set(xlim=(0, 1), xlabel="Share of its votes that are right")

    return svg(draw, _WIDTH, 0.8 + 0.26 * len(shown))


def accepting(summary: Summary, evaluation: Evaluation) -> tuple[Markup, pd.DataFrame] | tuple[()]:
    """Return the curve of accuracy against the share accepted, and a few targets on it, if any."""
    acceptance, asked = Acceptance(evaluation), summary.get("accepted")
    if acceptance.curve.empty or evaluation.failed_checks:
        return ()
    targets = sorted({*_TARGETS, asked["accuracy"]} if asked else _TARGETS)
    points = acceptance.curve.set_index("threshold").reindex(map(acceptance.threshold, targets))
    columns = {
        "target accuracy": [f"{100 * target:g}%" for target in targets],
        "least confidence": points.index.where(points.share.notna()),
        "share accepted": points.share.fillna(0).to_numpy(),
        "accuracy in the test": points.accuracy.to_numpy(),
    }
    return _curve(acceptance.curve, asked and asked["accuracy"]), pd.DataFrame(columns)


def _curve(curve: pd.DataFrame, target: float | None) -> Markup:
    def draw(ax: Axes) -> None:
        marker = "o" if len(curve) < 10 else ""
        for name, style, colour in (("accuracy", "-", page.BLUE), ("low", "--", page.GREY)):
            label = "Lower bound" if name == "low" else "Accuracy in the test"
            ax.plot(curve.share, curve[name], marker + style, color=colour, label=label)
        if target:
            ax.axhline(target, color=page.ORANGE, linestyle=":", label="Target")
        floor = max(0.0, min(curve.low.iloc[-1], curve.accuracy.min(), target or 1) - 0.1)
        ax.set(xlim=(0, 1), ylim=(floor, 1 + (1 - floor) / 50))
        ax.set(xlabel="Share of the rows accepted", ylabel="Accuracy of those rows")
        _in_percent(ax)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)

    return svg(draw, _WIDTH, 3.2)


def pictures_of(
    model: Any, dataset: Dataset, proba: np.ndarray, suspects: pd.DataFrame
) -> Pictures:
    """Return those of the first column of images, if any. ``suspects`` is indexed by position."""
    if not (names := [column.name for column in model.schema_.columns if column.images]):
        return Pictures()
    paths, task = image_paths(RawCells(names[0], dataset.X[names[0]])), model.task_

    def shown(rows: Iterable[int], captions: Iterable[str]) -> list[Picture]:
        return [
            (f"data:image/jpeg;base64,{b64encode(small).decode()}", shorten(path.name), caption)
            for row, caption in zip(rows, captions, strict=True)
            if (path := paths[row]) and (small := thumbnail(path, _SIDE))
        ]

    form, first = "{:.4g}" if isinstance(task, Number) else "{}", suspects.head(_MOST_SUSPECTS)
    said = map(f"given {form}, suggested {form}".format, first["given"], first["suggested"])
    if isinstance(task, Number):
        return Pictures(suspects=shown(first.index, said))
    members = proba > 0.5 if task.multilabel else proba == proba.max(1, keepdims=True)
    members[pd.DataFrame(dataset.y).notna().any(axis=1).to_numpy()] = False
    classes = []
    for at in np.argsort(-members.sum(0), kind="stable")[:_MOST_CLASSES]:
        rows = np.flatnonzero(members[:, at])
        rows = rows[np.argsort(-proba[rows, at], kind="stable")]
        n_sure = min(_AT_EACH_END, (len(rows) + 1) // 2)
        ends = rows[:n_sure], rows[n_sure:][::-1][:_AT_EACH_END]
        surest, least = (shown(own, map("{:.0%}".format, proba[own, at])) for own in ends)
        if surest:
            classes.append((str(task.columns[at]), len(rows), surest, least))
    return Pictures(classes, shown(first.index, said))


def _in_percent(ax: Axes) -> None:
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid()


def _ranges(ax: Axes, names: list[str], shares: pd.DataFrame, texts: list[str]) -> None:
    """Draw a row for each name. ``shares`` has a share and the two ends of its interval."""
    rows, (share, low, high) = range(len(names)), shares.to_numpy().T
    ax.hlines(rows, low, high, color=page.SKY, linewidth=2)
    ax.plot(share, rows, "o", color=page.BLUE, clip_on=False)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x")
    _name_rows(ax, names, texts)


def _points(ax: Axes, found: Residuals, heights: np.ndarray, xlabel: str) -> None:
    """Draw ``heights`` over the predictions, and mark the labels that their interval missed."""
    look: Any = {"s": 9, "alpha": 0.4} if len(heights) > _MANY_POINTS else {"s": 22, "alpha": 0.7}
    held = found.covered | (not found.is_bounded)
    x, name = found.predicted, f"its {100 * found.level:g}% interval"
    ax.scatter(x[held], heights[held], color=page.BLUE, lw=0, label=f"Inside {name}", **look)
    if not held.all():
        ax.scatter(x[~held], heights[~held], c=page.VERMILION, marker="x", label="Outside", **look)
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(tick)
    ax.set_xlabel(xlabel)
    ax.grid()


def _bars(
    ax: Axes,
    names: list[str],
    shares: np.ndarray,
    colours: str | tuple[str, ...],
    texts: list[str],
    top: float | None = None,
) -> None:
    """Draw shares of 100%, or else amounts up to ``top``."""
    positions = range(len(names))
    ax.barh(positions, top or 1, height=0.68, color=page.FAINT, alpha=0.55)
    ax.barh(positions, shares, height=0.68, color=colours)
    ax.set_xlim(0, top or 1)
    ax.xaxis.set_major_formatter(tick if top else PercentFormatter(1))
    if top:  # Long numbers would run into each other.
        ax.xaxis.set_major_locator(MaxNLocator(3 if top >= 1e6 else 5, steps=[1, 2, 5, 10]))
    _name_rows(ax, [shorten(name, 36) for name in names], texts)


def _name_rows(ax: Axes, names: list[str], texts: list[str]) -> None:
    """Write a name before each row and a text after it, without axis lines."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    right = ax.secondary_yaxis("right")
    right.set_yticks(range(len(texts)), texts)
    for side, owner in (("left", ax), ("right", right)):
        owner.spines[side].set_visible(False)
        owner.tick_params(axis="y", length=0, pad=8)

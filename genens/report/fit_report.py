"""report.html: can these labels be trusted? Its sections are in templates/fit.html."""

from pathlib import Path

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from genens.evaluation.acceptance import Acceptance
from genens.evaluation.conformal import Residuals
from genens.evaluation.evaluation import Evaluation
from genens.report import fit_page, fit_wording
from genens.report.fit_page import Fit
from genens.report.fit_summary import Summary
from genens.report.fit_targets import class_words, is_number, words_for
from genens.report.page import BLUE, GREY, ORANGE, render, svg
from genens.report.pictures import Pictures

_TARGETS = (0.8, 0.9, 0.95, 0.99)


def accepting(fit: Fit) -> tuple[Markup, pd.DataFrame] | tuple[()]:
    """Return the curve of accuracy against the share accepted, and a few targets on it, if any."""
    acceptance, asked = Acceptance.of(fit.evaluation), fit.summary.get("accepted")
    if acceptance.curve.empty or fit.evaluation.failed_checks:
        return ()
    targets = sorted({*_TARGETS, asked["accuracy"]} if asked else _TARGETS)
    points = acceptance.curve.set_index("threshold").reindex(map(acceptance.threshold, targets))
    columns = {
        "target accuracy": [f"{100 * target:g}%" for target in targets],
        "least confidence": points.index.where(points.share.notna()),
        "share accepted": points.share.fillna(0).to_numpy(),
        "out-of-fold accuracy": points.accuracy.to_numpy(),
    }
    return _curve(acceptance.curve, asked and asked["accuracy"]), pd.DataFrame(columns)


def _curve(curve: pd.DataFrame, target: float | None) -> Markup:
    def draw(ax: Axes) -> None:
        marker = "o" if len(curve) < 10 else ""
        for name, style, colour in (("accuracy", "-", BLUE), ("low", "--", GREY)):
            label = "Lower bound" if name == "low" else "Out-of-fold accuracy"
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


def shares(fit: Fit) -> pd.DataFrame:
    frame = pd.DataFrame(fit.summary["class_shares"], columns=["name", "share", "low", "high"])
    frame = frame.astype({"name": str, "share": float, "low": float, "high": float})
    headings = [class_words(fit.summary).noun, "share of all rows", "probably from", "to"]
    return frame.sort_values("share", ascending=False, kind="stable").set_axis(headings, axis=1)


def suspects(fit: Fit) -> pd.DataFrame:
    frame = pd.DataFrame((fit.summary["suspect_labels"] or {}).get("first"))
    classes = [] if is_number(fit.summary) else frame.columns.intersection(["given", "suggested"])
    return frame.astype(dict.fromkeys(classes, str))


def importance(fit: Fit) -> pd.DataFrame:
    frame = pd.DataFrame(fit.summary["column_importance"]["columns"])
    return frame.rename(columns={"name": "column"})


def fit_report(summary: Summary, evaluation: Evaluation, pictures: Pictures | None = None) -> str:
    """Return the page for a fit's summary and its evaluation."""
    return render(
        Path(__file__).with_name("templates") / "fit.html",
        fit=Fit(summary, words_for(summary), evaluation, evaluation.outcomes()),
        of_number=is_number(summary),
        residuals=Residuals.of(evaluation) if is_number(summary) else None,
        pictures=pictures or Pictures(),
        say=fit_wording,
        draw=fit_page,
        answers={part.__name__: part for part in (accepting, shares, suspects, importance)},
    )

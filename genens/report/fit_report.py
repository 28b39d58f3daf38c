"""report.html: can these labels be trusted? Its sections are in templates/fit.html."""

from pathlib import Path

from genens.evaluation.conformal import Residuals
from genens.evaluation.evaluation import Evaluation
from genens.report import answer_sections, fit_page, fit_wording
from genens.report.fit_summary import Summary
from genens.report.fit_targets import is_number, words_for
from genens.report.page import render


def fit_report(summary: Summary, evaluation: Evaluation) -> str:
    """Return the page for a fit's summary and its evaluation."""
    return render(
        Path(__file__).with_name("templates") / "fit.html",
        fit=fit_page.Fit(summary, words_for(summary), evaluation, evaluation.outcomes()),
        of_number=is_number(summary),
        residuals=Residuals.of(evaluation) if is_number(summary) else None,
        say=fit_wording,
        draw=fit_page,
        answers=answer_sections,
    )

"""What the terminal and report.html say of failed checks, and of a rare class that is missed."""

from genens.evaluation.checks import GROUPS, LEAK, UNLIKE
from genens.report.fit_summary import Summary
from genens.report.fit_targets import is_number
from genens.report.style import shorten

_MOST_NAMED = 3
_CAUSES = {
    LEAK: "{} may give the label away",
    GROUPS: "{} looks like a group",
    UNLIKE: "the labelled rows are unlike the rest",
}
_REMEDIES = {
    LEAK: "Leave out what is known only once a row has its label: --column NAME=ignore.",
    UNLIKE: (
        "Label rows drawn at random. If these were picked class by class, give --class-prior; if "
        "they come in groups, --group."
    ),
}
_REMEDIES_OF_NUMBERS = {UNLIKE: "Label rows drawn at random. If they come in groups, give --group."}


def _failed(summary: Summary) -> dict[str, list[Summary]]:
    by_check: dict[str, list[Summary]] = {}
    for finding in summary.get("checks", ()):
        by_check.setdefault(finding["check"], []).append(finding)
    return by_check


def headline(summary: Summary) -> str:
    """Return the verdict on a fit that failed a check, and otherwise nothing."""
    causes = [
        _CAUSES[check].format(_named([one["column"] for one in found]))
        for check, found in _failed(summary).items()
    ]
    return f"Do not rely on these labels yet: {'; '.join(causes)}." if causes else ""


def details(summary: Summary, most: int) -> list[str]:
    """Return up to ``most`` messages of each failed check, the last with what to do."""
    lines, remedies = [], _REMEDIES | (_REMEDIES_OF_NUMBERS if is_number(summary) else {})
    for check, found in _failed(summary).items():
        *first, last = (one["message"] for one in found[:most])
        if rest := len(found[most:]):
            last += f" summary.json names {rest:,} more such column{'s' * (rest > 1)}."
        lines += [*first, f"{last} {remedies.get(check, '')}".strip()]
    return lines


def balanced(summary: Summary) -> list[str]:
    option = summary.get("balanced_decision")
    if option is None:
        return []
    kind = "classes" if option["classes"][1:] else "class"
    found = (
        f"The model finds {option['recall']:.0%} of the rare {kind} {_named(option['classes'])}."
    )
    return [
        f"{found} With --decision balanced it would find {option['balanced_recall']:.0%}, and its "
        f"accuracy on the held-out rows would go from {option['accuracy']:.0%} to "
        f"{option['balanced_accuracy']:.0%}."
    ]


def _named(names: list[object]) -> str:
    named = ", ".join(repr(shorten(str(name))) for name in names[:_MOST_NAMED])
    return named + (f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else "")

"""How summaries and pages speak of each kind of target, and write a number in its units."""

import math
from dataclasses import dataclass
from typing import Any

from genens.data.cells import CURRENCIES
from genens.evaluation.estimate import Outcomes, quantile, wilson
from genens.report.fit_summary import Summary

_MOST_DECIMALS, _LARGEST_PLAIN = 8, 1e15
# With more classes than this, the page plots a point for each, and lists the weakest first.
MOST_BARS = 30
# A gap between confidence and accuracy that is too small to change anyone's decision.
_HARMLESS_GAP = 0.02


@dataclass(frozen=True)
class Amounts:
    """Writes numbers to the third digit of ``size``, such as a typical error, with a ``unit``."""

    size: float
    unit: str = ""

    @property
    def form(self) -> str:
        """The format of a bare number."""
        if not 0 < self.size < math.inf:
            return ",.4g"
        decimals = max(0, 2 - math.floor(math.log10(self.size)))
        is_plain = decimals <= _MOST_DECIMALS and self.size < _LARGEST_PLAIN
        return f"z,.{decimals}f" if is_plain else ".3e"

    def __call__(self, value: float, signed: bool = False) -> str:
        text = format(value, self.form)
        sign = "-" if text.startswith("-") else "+" * signed
        if self.unit and self.unit[-1] in CURRENCIES:
            return f"{sign}{self.unit}{text.removeprefix('-')}"
        return f"{sign}{text.removeprefix('-')} {self.unit}".rstrip()

    def heading(self, words: str) -> str:
        return f"{words} ({self.unit})" if self.unit else words


def tick(value: float, _: object = None) -> str:
    """Write an axis's number in full, where matplotlib would set a power of ten apart."""
    return f"{value:z,.12g}"


class ClassWords:
    """The wording for a target that gives each row one of several classes."""

    noun, nouns, case, answer = "class", "classes", "row", "class"
    metric, agent_score, worse = "accuracy", "accuracy", "lower"
    meaning, guess = "", "Always guessing the commonest class"
    stated, happened = "Probability given to the predicted class", "Share that was right"

    def score(self, value: float) -> str:
        # Only a perfect score reads as 100%.
        return f"{min(value, 0.999):.1%}" if 0.995 <= value < 1 - 1e-9 else f"{value:.0%}"

    def change(self, value: float, low: float, high: float) -> str:
        value, low, high = (round(100 * share) for share in (value, low, high))
        return f"{value:+d} percentage points, probably between {low:+d} and {high:+d}"

    def predicted(self, target: Any) -> str:
        return repr(target)

    def promise(self, value: float) -> str:
        return f"Expect about {100 * value:.0f} in 100 of these predictions to be right."

    def calibration(self, outcomes: Outcomes, level: float) -> str:
        stated, happened = outcomes.stated.mean(), outcomes.happened
        low, high = wilson(happened.mean(), len(happened), quantile(level))
        if stated > high + _HARMLESS_GAP:
            judgement = "The model is too sure of itself"
        elif stated < low - _HARMLESS_GAP:
            judgement = "The model is more cautious than it need be"
        else:
            judgement = "The model's confidence looks about right"
        return (
            f"{judgement}: it was {stated:.0%} sure on average, and right "
            f"{happened.mean():.0%} of the time."
        )


class LabelWords(ClassWords):
    """The wording for a target of several yes-or-no labels."""

    noun, nouns, case, answer = "label", "labels", "answer", "answer"
    metric, agent_score = "macro average precision", "ranking"
    meaning = (
        "This score is 100% if, for every label, the rows that have it get higher probabilities "
        "than those that do not. "
    )
    guess = "A constant guess"
    stated, happened = "Probability given to the label", "Share that had the label"

    def predicted(self, target: Any) -> str:
        return f"{len(target):,} yes-or-no labels"

    def promise(self, value: float) -> str:
        return "The model ranks the rows clearly better than a guess."

    def calibration(self, outcomes: Outcomes, level: float) -> str:
        return (
            f"By the probabilities, the tested rows should have {outcomes.stated.sum():,.0f} "
            f"labels in all, and they have {outcomes.happened.sum():,}."
        )


class NumberWords:
    """The wording for a number, in its own units."""

    metric, agent_score, worse = "error (RMSE)", "error", "higher"
    meaning = "This is the root mean squared error, in which large misses count most. "
    guess = "Always guessing the mean"

    def __init__(self, summary: Summary) -> None:
        # Numbers are written to the digits that the model gets right, and two more.
        error = summary["estimate"] and summary["estimate"]["value"]
        self.score = Amounts(error or summary["numbers"]["deviation"], summary.get("unit") or "")

    def predicted(self, target: Any) -> str:
        return f"the number {target!r}"

    def change(self, value: float, low: float, high: float) -> str:
        by, least, most = (self.score(one, signed=True) for one in (value, low, high))
        return f"{by}, probably between {least} and {most}"

    def promise(self, value: float) -> str:
        return f"Expect these predictions to be off by about {self.score(float(f'{value:.3g}'))}."


TargetWords = ClassWords | NumberWords


def is_number(summary: Summary) -> bool:
    return summary.get("task") == "regression"


def words_for(summary: Summary) -> TargetWords:
    return NumberWords(summary) if is_number(summary) else class_words(summary)


def class_words(summary: Summary) -> ClassWords:
    return LabelWords() if summary["multilabel"] else ClassWords()

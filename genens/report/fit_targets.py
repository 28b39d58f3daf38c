"""How the summary and the page of a fit speak of each kind of target."""

from typing import Any

import pandas as pd

from genens.data.wording import listed
from genens.evaluation.estimate import wilson
from genens.evaluation.outcomes import Outcomes
from genens.report.amounts import Amounts
from genens.report.fit_summary import Summary

MOST_BARS = 30
# A gap between confidence and accuracy that is too small to change anyone's decision.
_HARMLESS_GAP = 0.02


class _ShareWords:
    """The wording that all targets share whose scores are fractions, and better high."""

    success: str
    # How the page's tables write a score, a suspect's score and a column's importance.
    score_form, suspect_form, importance_form = ".0%", ".0%", ".1%"
    about_suspects = (
        "With the label held back, the model found another answer likelier; the score is how "
        "sure it was that the label is wrong."
    )
    about_importance = "the probability that moves"
    worse, unseen = "lower", "a class that has no label"

    def metric(self, name: str) -> str:
        return name

    def score(self, value: float) -> str:
        return f"{value:.0%}"

    def change(self, value: float, low: float, high: float) -> str:
        value, low, high = (round(100 * share) for share in (value, low, high))
        return f"{value:+d} percentage points, probably between {low:+d} and {high:+d}"

    def beats_guessing(self, estimate: Summary) -> bool:
        return bool(estimate["low"] > estimate["baseline"])

    def promise(self, value: float) -> str:
        return self.success.format(percent=100 * value)


class ClassWords(_ShareWords):
    """The wording for a target that gives each row one of several classes."""

    noun, nouns, case, answer = "class", "classes", "row", "class"
    class_score, agent_score = "recall", "accuracy"
    title = "Can I trust these labels? {target}"
    success = "Expect about {percent:.0f} in 100 of these labels to be right."
    guess, guess_bar = "Always guessing the commonest class", "Always the commonest class"
    about_scores = "Recall is the share of a class's rows that the model finds."
    about_confusion = "Held-out rows. The diagonal holds the right answers; all else is a mistake."
    stated, happened = "Probability given to the predicted class", "Share that was right"
    always_tabulated, lists_mistakes = False, True

    def predicted(self, target: Any) -> str:
        return repr(target)

    def in_order(self, classes: pd.DataFrame) -> pd.DataFrame:
        if "recall" in classes and len(classes) > MOST_BARS:
            return classes.sort_values("recall", kind="stable")
        return classes

    def calibration(self, outcomes: Outcomes) -> str:
        stated, happened = outcomes.stated.mean(), outcomes.happened
        low, high = wilson(happened.mean(), len(happened))
        if stated > high + _HARMLESS_GAP:
            judgement = "The model is too sure of itself"
        elif stated < low - _HARMLESS_GAP:
            judgement = "The model is more cautious than it need be"
        else:
            judgement = "The model is not clearly too sure, or too cautious"
        return (
            f"{judgement}: it was {stated:.0%} sure on average, and right "
            f"{happened.mean():.0%} of the time."
        )

    def untested(self, classes: list[Summary]) -> list[str]:
        names = [str(one["name"]) for one in classes if one["labels"] == 1 and one["recall"] == 0]
        why = "A class with one label cannot be tested, so its row counts as a miss"
        return [f"{why}: {listed(names)}."] if names else []


class LabelWords(_ShareWords):
    """The wording for a target of several yes-or-no labels."""

    noun, nouns, case, answer = "label", "labels", "cell", "answer"
    class_score, agent_score = "average precision", "ranking"
    title = "Can I trust these labels?"
    success = "The model ranks the rows clearly better than a guess."
    guess = (
        "This scores the ranking, averaged over the labels: it is 100% when, for every label, the "
        "rows that have it get higher probabilities than the rows that do not. Guessing the same "
        "probability for every row"
    )
    guess_bar = "A constant guess"
    about_scores = (
        "Recall is the share of the rows with a label that the model finds. "
        "Average precision says how well it ranks those rows above the others."
    )
    about_confusion = (
        "Every known label of every held-out row, counted together. "
        "A label is predicted when its probability is above 50%."
    )
    stated, happened = "Probability given to the label", "Share that had the label"
    always_tabulated, lists_mistakes = True, False

    def predicted(self, target: Any) -> str:
        return f"{len(target):,} yes-or-no labels"

    def in_order(self, classes: pd.DataFrame) -> pd.DataFrame:
        return classes.sort_values("labelled rows", ascending=False, kind="stable")

    def calibration(self, outcomes: Outcomes) -> str:
        return (
            f"The probabilities lead one to expect {outcomes.stated.sum():,.0f} labels on the "
            f"held-out rows, and they have {outcomes.happened.sum():,}."
        )

    def untested(self, classes: list[Summary]) -> list[str]:
        return []


class NumberWords:
    """The wording for a number, in its own units."""

    agent_score, title, worse = "error", "Can I trust these labels? {target}", "higher"
    guess = (
        "This is the root mean squared error, in which large misses count most. Always guessing "
        "the labels' mean"
    )
    guess_bar, unseen = "Always the mean", "extreme numbers that no label shows"
    about_suspects = (
        "With the label held back, the model suggested a number far from it; the score is how "
        "far, in standard deviations of that prediction."
    )
    about_importance = "how far the prediction moves"
    suspect_form = ".1f"

    def __init__(self, amounts: Amounts) -> None:
        self.score = amounts
        self.score_form = self.importance_form = amounts.form

    def predicted(self, target: Any) -> str:
        return f"the number {target!r}"

    def metric(self, name: str) -> str:
        return "error (RMSE)"

    def change(self, value: float, low: float, high: float) -> str:
        by, least, most = (self.score(one, signed=True) for one in (value, low, high))
        return f"{by}, probably between {least} and {most}"

    def beats_guessing(self, estimate: Summary) -> bool:
        return bool(estimate["high"] < estimate["baseline"])

    def promise(self, value: float) -> str:
        return f"Expect these labels to be off by about {self.score(value)}."

    def untested(self, classes: list[Summary]) -> list[str]:
        return []


TargetWords = ClassWords | LabelWords | NumberWords


def is_number(summary: Summary) -> bool:
    return summary.get("task") == "regression"


def words_for(summary: Summary) -> TargetWords:
    return NumberWords(amounts_of(summary)) if is_number(summary) else class_words(summary)


def class_words(summary: Summary) -> ClassWords | LabelWords:
    return LabelWords() if summary["multilabel"] else ClassWords()


def amounts_of(summary: Summary) -> Amounts:
    """Return how to write a number: to the digits that the model gets right, and two more."""
    error = summary["estimate"] and summary["estimate"]["value"]
    return Amounts(error or summary["numbers"]["deviation"], summary.get("unit") or "")

"""Notes: what a user should know about a fit. Code goes by a note's code, never by its words."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, Literal, Self

# "info" says what was done, "caution" that a result is missing or may be off, and "warning" is
# also raised as a Python warning.
Severity = Literal["info", "caution", "warning"]


class Note(str):
    """A sentence for the user, which also says to a program what it is about.

    Attributes
    ----------
    code : str
        What happened, such as "equal_counts". It stays the same when the sentence is reworded.
    severity : {"info", "caution", "warning"}
    values : dict
        The names and figures in the sentence.
    """

    code: str
    severity: Severity
    values: Mapping[str, Any]

    def __new__(cls, text: str, code: str, severity: Severity, values: Mapping[str, Any]) -> Self:
        note = super().__new__(cls, text)
        note.code, note.severity, note.values = code, severity, values
        return note

    def __getnewargs__(self) -> tuple[Any, ...]:
        return str(self), self.code, self.severity, self.values


class Wording(Enum):
    """The base of a table of notes. Calling an entry with its values makes the note."""

    def __init__(self, severity: Severity, template: str) -> None:
        self.code, self.severity, self.template = self.name.lower(), severity, template

    def __call__(self, **values: Any) -> Note:
        return Note(self.template.format(**values), self.code, self.severity, values)


class CheckWarning(UserWarning):
    """The labelled rows failed a check, so the estimate may not hold. ``checks_`` has them all."""


class ClassPriorWarning(UserWarning):
    """The labels look picked class by class, and no ``class_prior`` gives the true shares."""


class CollapseWarning(UserWarning):
    """A fit gave all rows one class, or trained toward a target without some label or class."""


_UNJUDGED = (
    "There is no estimate, and no vote is judged by the labels: that needs {n} labelled rows"
)
_FEW_RANDOM = (
    "There is no estimate: selected labels ({selected:,}) cannot be scored, and it needs {n} others"
)
_FEW_GROUPS = (
    "There is no estimate: rows of one group, or copies of one row, cannot test each other. It "
    "needs {n} random labels from at least {groups} groups"
)
_TWICE = "in classes that have at least two labels each"


# fmt: off
class FitNote(Wording):
    """The wording of every note on a fit."""

    # Why there is no estimate.
    TOO_FEW_NUMBERS = "caution", _UNJUDGED + "."
    TOO_FEW_LABELS = "caution", f"{_UNJUDGED} {_TWICE}."
    TOO_FEW_RANDOM_NUMBERS = "caution", _FEW_RANDOM + ". Label some rows at random."
    TOO_FEW_RANDOM_LABELS = "caution", f"{_FEW_RANDOM}, {_TWICE}. Label some rows at random."
    TOO_FEW_GROUPS = "caution", _FEW_GROUPS + ". Label rows of other groups."
    TOO_FEW_GROUPS_A_CLASS = "caution", _FEW_GROUPS + (
        ", in classes that occur in two groups or more. Label rows of other groups.")
    NO_FOLDS = "caution", "There is no estimate, because the schedule holds no labelled rows out."
    NO_POSITIVES = "caution", (
        "There is no estimate, because no row that could be scored has any of the labels.")

    VOTES_UNCHECKED = "caution", (
        "There is no estimate: a vote is no label, and sources that err together agree as well as "
        "sources that are right. The sources' accuracies rest on that agreement alone, and the "
        f"probabilities may be too sure. Label 50 rows at random: it needs {{n}}, {_TWICE}.")
    POSITIVES_ONLY = "caution", (
        "Every label is {label!r}, so the fit learns from positives only, and takes them for a "
        "random sample of their class. That has about {share:.0%} of the unlabelled rows "
        "({low:.0%} to {high:.0%}). Unless class_prior (--class-prior) gives the share, the "
        "decision is balanced. There is no estimate of accuracy: label 50 rows at random for one.")

    # The votes.
    VOTE_COLUMN = "info", "votes"
    STRAY_ANSWERS = "caution", (
        "Answers that are no class ({n:,}) count as no opinion; most are: {where}. To add a class, "
        "list all in classes (--classes).")
    UNEVEN_VOTES = "info", (
        "Some sources ({n:,}) have voted on far more of the labelled rows than of the others. The "
        "folds see only as many of those votes as another row has, so that the estimate holds.")
    DESCRIPTIONS_UNREAD = "caution", (
        "The classes' descriptions were not read: that takes a column of text, and text_encoder "
        "(--text-encoder).")
    FEWER_VOTES = "caution", (
        "These rows have {now:.1f} votes each, and those of the fit had {before:.1f}. They are "
        "predicted from what they have, but the estimate does not speak for them.")

    # The labels.
    SUPERVISED = "info", "Every row has a label, so this is a supervised fit."
    SELECTED_UNSCORED = "info", (
        "Selected labels ({selected:,}) train the model but are not scored: rows picked for being "
        "hard would make it look worse than it is.")
    UNSEEN_LABELS = "caution", (
        "No labelled row has {unseen} of the {n} labels. The model cannot learn those, so the "
        "estimate counts them as 0.")
    OUTLYING_LABEL = "caution", (
        "The label {label:.15g} lies far from the others, which run from {low:g} to {high:g}, so "
        "the fit and its estimate set it aside ({n:,} in all). Correct it if it is a mistake. If "
        "such labels are real, fit their logarithm.")
    EQUAL_COUNTS = "warning", (
        "Every class has the same number of labels, and this fit cannot estimate the true shares: "
        "that takes folds and the default consensus. If the classes are not equally common, give "
        "their shares as class_prior (--class-prior on the command line).")
    REWEIGHTED = "info", "The probabilities and the scores are reweighted to the class prior."
    SHARES_ESTIMATED = "info", (
        "The labels look picked class by class (probability {picked:.0%}), so their counts are not "
        "taken for the classes' shares. The probabilities and the scores are reweighted to shares "
        "that the unlabelled rows suggest. If you know the true shares, give them as class_prior "
        "(--class-prior).")
    SHARES_HEDGED = "info", (
        "The labels look like a random sample, but may have been picked class by class "
        "(probability {picked:.0%}). The probabilities and the scores are reweighted a little, "
        "toward the shares that the unlabelled rows suggest.")
    UNEXPLORED = "caution", (
        "{share:.0%} of the unlabelled rows are unlike every labelled row, and may be of a kind "
        "that has no label yet. The estimate speaks only for the others. Label some of them: "
        "suggest offers them first.")
    BALANCED = "info", (
        "The decision is balanced: it finds more rows of rare classes, at a cost in accuracy, so a "
        "row's prediction need not be its likeliest class.")

    # Groups and duplicate rows in the folds.
    FOLDS_BY_ROW = "caution", (
        "Rows are held out one by one, not by group: unlabelled rows have about as many labelled "
        "rows in their group as labelled ones do. The estimate is for the rows of this table, and "
        "may be too high for new groups.")
    FOLDS_BY_GROUP = "info", (
        "Whole groups are held out ({n:,} have scored labels), so the estimate is for groups "
        "without a label.")
    UNGROUPED_ROWS = "info", "Rows without a group ({n:,}) each count as a group of their own."
    DUPLICATE_ROWS = "info", (
        "Labelled rows that repeat another ({n:,}) are held out together with it, so that no row "
        "is tested on its own copy.")
    FORWARD_IN_TIME = "info", (
        "Each fold was tested on later rows than it learned from, so the estimate is for rows that "
        "come after the labelled ones.")
    UNTESTABLE_ROWS = "caution", (
        "Labelled rows whose class occurs in no other group or fold ({n:,}) cannot be tested, and "
        "count as mistakes. Label those classes in more groups.")

    # The agents and their training.
    FROZEN_AGENT = "caution", (
        "The agent {agent!r} is frozen, so no label can be held out from it. It shows no sign of "
        "having been fitted on these labelled rows. If it was, the estimate is somewhat too high.")
    COLLAPSE = "warning", (
        "For all or part of the training, the agreement target had no positive row for {lost} of "
        "{n} {noun} ({names}). Agents that train toward it unlearn them. Use target='matched' or "
        "'probability', and under Steps burn_in='auto'.")
    NEVER_AGREED = "caution", (
        "Agreement never began: after {steps} steps, fewer than half of the agents fitted their "
        "training labels. Raise max_steps or the learning rate, or give burn_in a number.")
    ENDED_TOO_SOON = "caution", (
        "Training ended before {agents} could learn from the others. Raise max_steps above "
        "{steps}, or lower burn_in or refit_every.")
    TRAINED_ALONE = "caution", (
        "The agent {agent!r} took all of its steps before there was another to learn from. Raise "
        "max_steps, or use Steps.")
    RESTARTED = "info", "The agent {agent!r} lost its worker, and started again from the beginning."
    DROPPED = "caution", "The agent {agent!r} was left out of the ensemble, because {reason}."

    FROZEN_HAS_SEEN = "info", (
        "The frozen agent {agent!r} seems to have been fitted on these labelled rows, so they "
        "cannot test it. It is trusted, and scored, as the median of the other agents is.")

    # The checks of the labelled rows.
    FAILED_CHECK = "warning", "The estimate and the predictions may mislead; see checks_. {first}"
    HIDDEN_GROUP = "caution", (
        "The column {column!r} looks like a group: the labelled rows share {n:,} of its values, "
        "which {shared:.0%} of the unlabelled rows have. If rows with one value belong together, "
        "as a customer's do, name the column with --group, or pass it as groups= and leave it out "
        "of X.")
    GIVES_LABEL_AWAY = "caution", (
        "A column gives the label away, but only where there is one: {fact}.")
    FILLED_WITH_LABEL = "caution", "A column may have been filled in with the label: {fact}."
    UNREPRESENTATIVE = "caution", "The labelled rows are unlike the rest: {fact}."

    EASY_LABELS = "caution", (
        "The labelled rows are easier than the rest: the model is surer of a labelled row, with "
        "its label held back, than of an unlabelled one in {share:.0%} of the pairs.")

    NOT_FORWARD = "caution", (
        "The estimate was not tested on later rows: fewer than {n} random labels come after the "
        "earliest ones. Label some later rows, or pass time=False (--time none) if time does not "
        "matter.")

    # What the checks found and repaired.
    LEAK_LEFT_OUT = "info", (
        "The column {column!r} was left out, since it may give the label away: {fact}. To keep it, "
        "name its kind in column_kinds (--column NAME=KIND).")
    LEAKING_COLUMN = "caution", "left out: it may give the label away"
    GROUP_COLUMN = "info", "left out: it names the groups"
    GROUP_USED = "info", (
        "The column {column!r} was taken as a group: the labelled rows share {n:,} of its values, "
        "which {shared:.0%} of the unlabelled rows have. To hold rows out one by one, pass "
        "groups=False (--group none).")
    TIME_USED = "info", (
        "The column {column!r} was taken as the time: {share:.0%} of the unlabelled rows come "
        "after the last labelled one. To draw the folds at random, pass time=False (--time none).")

    # The checks of new rows.
    EMPTIED = "caution", "The column {fact}: most of its cells are gone."
    EMPTIER = "caution", "The column {fact}."
    UNSEEN_CATEGORIES = "caution", (
        "The column {column!r} holds {new} in {share} of these rows, but the model knows {known}. "
        "It takes the new values for empty cells.")
    OTHER_UNIT = "caution", (
        "The column {column!r} may be in another unit: its numbers are {times} than in the "
        "training table, typically {now} against {before}.")
    DRIFT = "caution", "The rows have changed: {fact}."
# fmt: on


WARNING_BY_CODE: dict[str, type[Warning]] = {
    FitNote.EQUAL_COUNTS.code: ClassPriorWarning,
    FitNote.COLLAPSE.code: CollapseWarning,
    FitNote.FAILED_CHECK.code: CheckWarning,
}

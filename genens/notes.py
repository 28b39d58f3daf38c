"""Notes: what a user should know about a fit. Code goes by a note's code, never by its words."""

from collections.abc import Iterable, Mapping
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

    def is_in(self, notes: Iterable[Note]) -> bool:
        return any(note.code == self.code for note in notes)


class CheckWarning(UserWarning):
    """The labelled rows failed a check, so the estimate may not hold. ``checks_`` has them all."""


class ClassPriorWarning(UserWarning):
    """The labels look picked class by class, and no ``class_prior`` gives the true shares."""


class CollapseWarning(UserWarning):
    """A fit gave all rows one class, or trained toward a target without some label or class."""


_FEW = "There is no estimate, and all models get an equal vote. Label at least {n} rows"
_FEW_RANDOM = (
    "There is no estimate: selected labels ({selected:,}) cannot test the model. Label at least "
    "{n} rows drawn at random"
)
_FEW_GROUPS = (
    "There is no estimate: rows of one group, or copies of one row, cannot test each other. Label "
    "at least {n} random rows from {groups} groups or more"
)
_TWICE = ", with two or more in each class."


# fmt: off
class FitNote(Wording):
    """The wording of every note on a fit."""

    # Why there is no estimate.
    TOO_FEW_NUMBERS = "caution", _FEW + "."
    TOO_FEW_LABELS = "caution", _FEW + _TWICE
    TOO_FEW_RANDOM_NUMBERS = "caution", _FEW_RANDOM + "."
    TOO_FEW_RANDOM_LABELS = "caution", _FEW_RANDOM + _TWICE
    TOO_FEW_GROUPS = "caution", _FEW_GROUPS + "."
    TOO_FEW_GROUPS_A_CLASS = "caution", _FEW_GROUPS + ", with each class in two of them."
    NO_FOLDS = "caution", "There is no estimate, because the schedule has no folds to test on."
    NO_POSITIVES = "caution", (
        "There is no estimate, because no row drawn at random has any of the labels.")
    NOT_VALIDATED = "caution", (
        "{model} does not cross-validate itself, so there is no estimate. For one, use the default "
        'recipe, or list this model under [[agents]] in a recipe with type = "{ensemble}".')
    VOTES_UNCHECKED = "caution", (
        "There is no estimate: sources can agree and still be wrong, so their accuracies and the "
        "probabilities may be too high. To test them, label 50 rows at random, or at least {n}"
        + _TWICE)
    POSITIVES_ONLY = "caution", (
        "The fit learned from positives only, and took them for a random sample of the class "
        "{label!r}. Unless class_prior (--class-prior) gives its share, that is estimated, and the "
        "decision is balanced. For an estimate of accuracy, label 50 rows at random, and pass the "
        "positives as selected (in a --labels file).")

    # The votes.
    VOTE_COLUMN = "info", "votes"
    STRAY_ANSWERS = "caution", (
        "Answers that name no class ({n:,}) were ignored: {where}. To add a class, list all of "
        "them in classes (--classes).")
    UNEVEN_VOTES = "info", (
        "Some sources ({n:,}) have voted on far more of the labelled rows than of the others. "
        "Their extra votes were hidden, or the estimate would be too high.")
    DESCRIPTIONS_UNREAD = "caution", (
        "The classes' descriptions were not read: that takes a column of text, and text_encoder "
        "(--text-encoder).")
    FEWER_VOTES = "caution", (
        "These rows have {now:.1f} votes each, and those of the fit had {before:.1f}, so the "
        "predictions may be worse than estimated.")

    # The labels.
    SUPERVISED = "info", "Every row has a label, so this is a supervised fit."
    SELECTED_UNSCORED = "info", (
        "Selected labels ({selected:,}) train the model but do not test it: rows picked for being "
        "hard would make it look worse than it is.")
    UNSEEN_LABELS = "caution", (
        "No labelled row has {unseen} of the {n} labels. The model cannot learn those, so the "
        "estimate counts them as 0. Label rows that have them.")
    OUTLYING_LABEL = "caution", (
        "The label {label:.15g} lies far from the others, which run from {low:g} to {high:g}, so "
        "the fit and its estimate set it aside ({n:,} in all). Correct it if it is a mistake. If "
        "such labels are real, fit their logarithm.")
    EQUAL_COUNTS = "warning", (
        "Every class has the same number of labels, so the fit takes the classes to be equally "
        "common. If they are not, give their shares as class_prior (--class-prior).")
    REWEIGHTED = "info", "The probabilities and the scores are reweighted to the class prior."
    SHARES_ESTIMATED = "info", (
        "The labels look picked class by class, so the classes' shares were estimated from the "
        "unlabelled rows. If you know them, give class_prior (--class-prior).")
    SHARES_HEDGED = "info", (
        "The labels may have been picked class by class, so the unlabelled rows helped to set the "
        "classes' shares, and the intervals are wider. If you drew the labelled rows at random, "
        "pass at_random=True (--at-random).")
    UNEXPLORED = "caution", (
        "{share:.0%} of the unlabelled rows are unlike every labelled row, and are left out of the "
        "estimate. They may be of a new kind. Label some of them: suggest offers them first.")
    BALANCED = "info", (
        "The decision is balanced: it finds more rows of rare classes, at a cost in accuracy, so a "
        "row's prediction need not be its likeliest class.")

    # Groups and duplicate rows in the folds.
    FOLDS_BY_ROW = "caution", (
        "The labels are scattered over the groups, so rows were tested one by one. The estimate is "
        "for the rows of this table, and may be too high for new groups.")
    FOLDS_BY_GROUP = "info", (
        "Whole groups are held out ({n:,} were tested), so the estimate is for groups without a "
        "label.")
    UNGROUPED_ROWS = "info", "Rows without a group ({n:,}) each count as a group of their own."
    DUPLICATE_ROWS = "info", (
        "Labelled rows that repeat another ({n:,}) are held out together with it, so that no row "
        "is tested on its own copy.")
    FORWARD_IN_TIME = "info", (
        "The model was tested on later rows than it learned from, so the estimate is for rows that "
        "come after the labelled ones.")
    UNTESTABLE_ROWS = "caution", (
        "Labelled rows whose class occurs in no other group or fold ({n:,}) cannot be tested, and "
        "count as mistakes. Label those classes in more groups.")

    # The agents and their training.
    FROZEN_AGENT = "caution", (
        "The agent {agent!r} is frozen, and seems not to have been fitted on these labelled rows. "
        "If it was, the estimate is somewhat too high.")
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
        "cannot test it. It gets the median weight and score of the other agents.")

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
        "The labelled rows are easier than the rest: even with their labels hidden, the model is "
        "surer of them than of unlabelled rows, in {share:.0%} of comparisons.")

    NOT_FORWARD = "caution", (
        "The model was not tested on later rows: fewer than {n} random labels come after the "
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
        "which {shared:.0%} of the unlabelled rows have. If it is no group, pass "
        "groups=False (--group none).")
    TIME_USED = "info", (
        "The column {column!r} was taken as the time: {share:.0%} of the unlabelled rows come "
        "after the last labelled one. If time does not matter, pass time=False (--time none).")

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

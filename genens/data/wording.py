"""The wording of every note on a table: on its file, its columns and its labels."""

import warnings
from collections.abc import Iterable, Sequence

from genens.notes import Note, Wording

_MOST_LISTED = 6


def listed(values: Sequence[str]) -> str:
    """Quote the first few of ``values`` for a message."""
    shown = ", ".join(repr(value[:60]) for value in values[:_MOST_LISTED])
    hidden = len(values) - _MOST_LISTED
    return f"{shown} and {hidden} more" if hidden > 0 else shown


class TableWarning(UserWarning):
    """What a command would say about a table. ``args[0]`` is the note, with its ``code``."""


def warn_of(notes: Iterable[Note], depth: int = 1) -> None:
    """Raise each note as a warning, at the place that called the public function."""
    for note in dict.fromkeys(notes):
        warnings.warn(TableWarning(note), stacklevel=2 + depth)


# fmt: off
class TableNote(Wording):
    """The notes of the readers, of the columns, and of ``fit_table`` and ``predict_table``."""

    # The file and its layout.
    UNUSED_OPTIONS = "info", "Ignored, as the file is {kind}: {options}."
    NOT_UTF8 = "caution", (
        "The file is not UTF-8 and was read as {encoding}; --encoding names another encoding.")
    SHEET_CHOSEN = "info", "The sheet {sheet!r} was read, not {others}; --sheet names one."
    TITLE_SKIPPED = "info", "Text above the table was skipped: {titles}."
    UNITS_SKIPPED = "info", "{place} was skipped as units or a second header."
    TOTALS_SKIPPED = "info", "{place} was skipped as a row of totals."
    TOTALS_KEPT = "caution", (
        "{place} starts like a row of totals, but was kept: its numbers are not the sums.")
    SHORT_ROWS = "caution", (
        "Rows with too few cells were read with their last cells empty: {n:,} in all, the first on "
        "{place}.")
    COMMENTS_SKIPPED = "info", (
        "Comments or repeats of the header were skipped: {n} in all, the first on {place}.")
    EMPTY_ROWS_SKIPPED = "info", (
        "Empty rows were skipped: {n:,} in all, the first on {place}. They count in the column "
        "'row' of the output, by which it joins to this table.")
    NUMBERED_HEADER = "info", (
        "The first row numbers the columns, so it was read as their names; --no-header reads it as "
        "data.")
    NO_HEADER = "info", (
        "The first row looks like data, so the columns are named column_0, column_1 and so on; "
        "--header reads it as names.")
    RENAMED = "info", "Columns with an empty or repeated name were named {names}."

    # Folders.
    NO_IMAGES = "info", "Files that are no images ({n:,}) were skipped: {names}."
    FILE_SKIPPED = "caution", "{path} was skipped. {why}"
    NO_ROWS = "caution", "{why} Its output has no rows."
    OTHER_OPTIONS = "caution", "Outputs of other tables stay as other options made them: {names}."
    FOLDER_BUSY = "caution", "Another run is writing to {folder}. This one waits for it."

    # ARFF and KEEL.
    ROW_WEIGHTS = "info", "The weights of the rows were ignored."
    SPARSE_MISSING = "info", "Missing values ({n:,}) are NaN in the sparse features."
    MADE_DENSE = "info", "The sparse rows were made dense, to hold the values of {names}."
    DECLARED_LABELS = "info", "By {source}, {n} of the attributes are labels."
    OTHER_LABELS = "info", "Labels that are not the target were left out: {names}."
    NOT_INPUTS = "info", "Attributes that are not among the @inputs were left out: {names}."
    LAST_IS_TARGET = "info", "The last attribute, {name!r}, was taken as the target."
    MULTICLASS_TARGETS = "info", (
        "Some targets have more than two values; fit one target at a time.")

    # How cells were read.
    DECIMAL_COMMA = "info", "The comma was read as the decimal mark in: {names}."
    THOUSANDS = "info", (
        "Digits were read as grouped in thousands in: {names}. If they are fractions, name the "
        "mark with --decimal.")
    UNIT_REMOVED = "info", "Numbers were read without their unit, {what}, in: {names}."
    PERCENTAGES = "info", "Percentages were read as fractions in: {names}."
    DASHES = "info", "A dash or a lone point was read as missing in: {names}."
    NA_IS_CODE = "info", "{what!r} was read as a code like the others in: {names}."
    NA_IS_MISSING = "info", "'NA' was read as missing in: {names}."
    WORD = "caution", "{fault}, and was read as missing."
    WORDS = "caution", "{fault}, and was read as missing, like {more:,} more of its cells."
    UNREADABLE_TIMES = "warning", "{fault}. Such cells count as missing: {n:,} in all."
    MIDNIGHTS = "warning", (
        "The dates in column {name!r} have no time of day, as they had in the fit. They count as "
        "midnight.")

    # What is done with a column: the notes of columns_.
    EMPTY = "caution", "left out: it has no values"
    IGNORED = "caution", "left out, as asked"
    IDENTIFIER = "caution", "left out: it identifies rows"
    NOT_NAMED = "caution", "left out: {what}, unless column_kinds names it"
    UNUSABLE_DATES = "caution", "left out: {reason}"
    NUMBERS = "info", "used as numbers"
    NUMBERS_LIKE_DATES = "caution", (
        "its numbers are used; if they are a spreadsheet's dates, save them as dates")
    NUMBERS_BUT_ONE = "caution", "its numbers are used, and {first} is missing"
    NUMBERS_BUT_SOME = "caution", "its numbers are used, and {n:,} cells are missing, first {first}"
    VECTOR = "info", "used as a vector of {n:,} numbers"
    IMAGES = "info", "used as images"
    IMAGES_UNREAD = "caution", "left out: it names images, and only --image-encoder reads those"
    IMAGES_BUT_SOME = "caution", (
        "its images are used; those that cannot be read ({n:,}) are missing, first {first}")
    IMAGES_UNREADABLE = "caution", (
        "Images that cannot be read ({n:,}) were taken as missing, first {first}.")
    DURATIONS = "info", "used as durations, in seconds"
    CATEGORIES = "info", "used as {n} categories"
    CASES_MERGED = "caution", (
        "its values are {n} categories whatever their case, width or final period; naming it "
        "categorical keeps them apart")
    COMMONEST = "caution", "its {most} commonest of {n} categories are used"
    COMMONEST_AND_TEXT = "caution", (
        "its {most} commonest of {n} categories are used, and the spelling of all as text")
    TEXT = "info", "used as text"
    TEXT_CUT = "caution", (
        "its text is used, with {n:,} cells cut to their first {length:,} characters")
    DATES = "info", "used as {what}"
    DATES_BUT_SOME = "caution", (
        "taken for {what}; unreadable cells ({n:,}) are missing, first {first}")
    DATES_AS_CATEGORIES = "caution", "taken for categories: {reason}"

    # The target.
    UNLABELLED_WORD = "info", "In {name!r}, {words} was read as unlabelled."
    CLASS_WORD = "info", "In {name!r}, {words} was read as a class, because {reason}."
    ONE_CLASS = "info", "In {name!r}, {spellings} were read as one class, {label!r}."
    ONE_CLASS_IN_ANY_CASE = "info", (
        "In {name!r}, {spellings} were read as one class, {label!r}. To keep them apart, pass "
        "--keep-case, or keep_case=True.")
    ABSENT_MARKER = "caution", "No cell of {name!r} holds the marker {marker!r}."
    MINUS_ONE_IS_CLASS = "info", (
        "In {name!r}, -1 was read as a class; in Python, fit with unlabeled_marker=None.")
    MINUS_ONE_IS_NO = "info", (
        "In the targets, -1 was read as 0; --unlabeled-marker -1 makes it unknown.")
    UNKNOWN_LABELS = "info", "In the targets, words such as NA were read as unknown labels."
    CODE_IS_NUMBER = "caution", (
        "In {name!r}, {code:g} was read as a number; --unlabeled-marker {code:g} makes it unknown.")
    TARGET_IS_NUMBER = "info", "The target was read as a number, since {why}."

    # Whether fit takes it as classes or as a number.
    NUMBER_BY_RECIPE = "info", "The target was taken as a number, which the recipe predicts."
    TASK_AS_ASKED = "info", "The target was taken as {what}, as --task says."
    NUMBER_BY_CELLS = "info", (
        "The target was taken as a number, since {why}. For classes, pass --task classification.")
    CLASSES = "info", "The target was taken as classes."
    CLASSES_OR_NUMBER = "info", (
        "The target was taken as classes. To predict it as a number, {advice}")
    CLASSES_LIKE_A_NUMBER = "caution", (
        "The target was taken as classes, but it looks like a number: {why}. If so, {advice}")
    LONE_CLASSES = "caution", (
        "The target was taken as classes, though most have a single label, such as {label!r}. If "
        "these are amounts, times or dates, write them as plain numbers.")

    # Files of added labels.
    NO_LABELS_YET = "caution", "{path} holds no labels yet."
    LABELS_UNCHECKED = "caution", (
        "{path} holds only row numbers and labels, so its rows were not checked.")
    UNKNOWN_IDS = "caution", (
        "{path} has ids that the table lacks ({n:,}; first at {at}). Their labels are left out.")
    REPEATED_IDS = "info", "{path} repeats ids with the same label ({n:,}; first at {at})."
    LABELLERS_VOTE = "info", (
        "The labels disagree on {n:,} rows, so those of {names} count as votes, not as the truth.")
    TARGET_ADDED = "info", "The table has no column {name!r}, so it starts without labels."
    MINUS_ONE_ABSTAINS = "caution", (
        "A vote of -1 is taken for no opinion. If it is a class, pass --unlabeled-marker none.")
    NEW_CLASS = "caution", "{place}: {cell!r} is a new class.{hint}"
    FAR_LABEL = "caution", (
        "{place}: {label:g} lies far from the table's labels, which run from {low:g} to {high:g}. "
        "Check that it is in the same unit.")

    # The distilled model.
    SMALL_AGREES = "info", "{file} {does} on {share:.1%} of {n:,} rows that it did not train on."
    SMALL_IS_STALE = "caution", (
        "{file} imitates an earlier fit, not this one. --distill makes it anew.")

    # A saved model and a later table.
    LABELS_UNREADABLE = "caution", (
        "No row counts as given, since the labels cannot be read. {error}")
    NO_GROUP = "caution", "{path} lacks the group {name!r}, so rows count singly."
    NO_TARGET = "caution", (
        "{path} lacks the target. Add it as an empty column before you fit on it.")
    WITHOUT_LABELS = "caution", "{reason}, so the measures that need labels are left out."
    FEW_ROWS_LEFT = "info", "Only {n:,} rows are left to label."
    ROWS_UNCHECKED = "caution", (
        "These rows were not checked: the model is from an older version. Refit it.")
    CHANGED_COLUMN = "warning", "{message}"
    MORE_CHANGED = "warning", "More columns have changed ({n:,}), such as {names}."
    ESTIMATE_IN_DOUBT = "warning", "The fit's estimate may not hold for these predictions."
    NONE_ACCEPTED = "warning", "The fit's estimate may not hold here, so no row is accepted."
    NOT_ANSWERED = "warning", "{why}"
# fmt: on

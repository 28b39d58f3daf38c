"""What the terminal and report.html say of a fit, for a reader who is no specialist.

To add a statement to both, write a function and list it in `statements`.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from genens.data.wording import TableNote, listed
from genens.evaluation.checks import GROUPS, LEAK, TIME, UNLIKE
from genens.evaluation.conformal import Residuals
from genens.evaluation.estimate import SURE, Outcomes
from genens.report.fit_summary import Summary
from genens.report.fit_targets import MOST_BARS, class_words, is_number, words_for
from genens.report.page import shorten

_MOST_NAMED = 3
_CAUSES = {
    LEAK: "{} may give the label away",
    GROUPS: "{} looks like a group",
    TIME: "the model was not tested on later rows",
    UNLIKE: "the labelled rows are unlike the rest",
}
_REMEDIES = {
    LEAK: "If it is filled in only after labelling, leave it out with --column NAME=ignore.",
    UNLIKE: "Label rows drawn at random. If rows come in groups, name their column with --group.",
}
_WEAK_RECALL = 0.5
_FEW_LABELS = 5
_MOST_SHARES = 10
_NOTABLE_SHARE = 0.01
# A coverage this far below the stated one, beyond chance, is not worth a mention.
_HARMLESS_GAP = 0.02
_USES = {
    "numeric": "numbers",
    "categorical": "categories",
    "text": "text",
    "date": "dates",
    "vector": "vectors",
    "image": "images",
    "vote": "votes",
}
# The notes of columns that are left out although they are of a usable kind.
_UNREAD = (TableNote.NOT_NAMED.code, TableNote.UNUSABLE_DATES.code)
# The notes that the statements say already.
_STATED = {"leak_left_out", "group_used", "time_used", "unexplored"}
_STATED |= {"shares_estimated", "shares_hedged"}
_VERDICTS = {"helped": "Yes.", "hurt": "No, they hurt.", "cannot tell": "Too close to tell."}


def accepted(summary: Summary) -> list[str]:
    if not (found := summary.get("accepted")):
        return []
    if found["note"]:
        return [found["note"]]
    unlabeled = summary["unlabeled"]
    count = f" {found['rows']:,} of the {unlabeled:,} unlabelled" if unlabeled else ""
    said = [
        f"Accepted{count} rows, each with a confidence of {found['threshold']:.1%} or more. "
        f"Expect at least {100 * found['accuracy']:g}% to be right, in each predicted class."
    ]
    if lost := {name: share for name, share in (found["lost"] or {}).items() if share}:
        said.append(
            f"In the test, these were accepted under a wrong class: {_largest(lost, 'of')}."
        )
    return said


def _largest(shares: dict[str, float], word: str) -> str:
    first = sorted(shares, key=lambda name: -shares[name])[:_MOST_SHARES]
    named = ", ".join(f"{_share(shares[name])} {word} {shorten(name)!r}" for name in first)
    return named + f" and {len(shares) - len(first):,} more" * (len(shares) > len(first))


def _share(value: float) -> str:
    return f"{value:.0%}" if 0.01 <= value <= 0.99 else f"{100 * value:.3g}%"


def level(summary: Summary) -> str:
    return f"{100 * summary['level']:g}%"


def suspects(summary: Summary) -> list[str]:
    found = summary.get("suspect_labels")
    if not found or not found["count"]:
        return []
    return [f"{found['count']:,} of the given labels may be wrong: check suspect_labels.csv."]


def shares(summary: Summary) -> dict[object, str]:
    """Return each class's share and interval, by its name."""
    return {
        one["name"]: f"{one['share']:.0%} ({one['low']:.0%} to {one['high']:.0%})"
        for one in summary.get("class_shares") or ()
        if one["share"] is not None
    }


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
    return f"Do not rely on these predictions yet: {'; '.join(causes)}." if causes else ""


def details(summary: Summary, most: int) -> list[str]:
    """Return up to ``most`` messages of each failed check, the last with what to do."""
    lines = []
    for check, found in _failed(summary).items():
        *first, last = (one["message"] for one in found[:most])
        if rest := len(found[most:]):
            last += f" summary.json names {rest:,} more such column{'s' * (rest > 1)}."
        lines += [*first, f"{last} {_REMEDIES.get(check, '')}".strip()]
    return lines


def _balanced(summary: Summary) -> list[str]:
    option = summary.get("balanced_decision")
    if option is None:
        return []
    kind = "classes" if option["classes"][1:] else "class"
    return [
        f"The model finds {option['recall']:.0%} of the rare {kind} {_named(option['classes'])}. "
        f"With --decision balanced it would find {option['balanced_recall']:.0%}, and its accuracy "
        f"would go from {option['accuracy']:.0%} to {option['balanced_accuracy']:.0%}."
    ]


def _named(names: list[object]) -> str:
    named = ", ".join(repr(shorten(str(name))) for name in names[:_MOST_NAMED])
    return named + (f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else "")


def statements(summary: Summary) -> list[list[str]]:
    """Return the main findings, each as a list of paragraphs."""
    repairs = [one["message"] for one in summary.get("repairs", ())]
    found = [_estimate(summary), _unexplored(summary), repairs, _intervals(summary)]
    return list(filter(None, [*found, _prior(summary), _effect(summary), _balanced(summary)]))


def size(summary: Summary) -> str:
    predicted = words_for(summary).predicted(summary["target"])
    selected = f" ({summary['selected']:,} from labels files)" if summary["selected"] else ""
    return (
        f"Predicted {predicted} for {summary['rows']:,} rows: {summary['labeled']:,} "
        f"had a label{selected} and {summary['unlabeled']:,} had none. Model: {summary['model']}. "
        f"{summary.get('task_note') or ''}"
    ).rstrip()


def verdict(summary: Summary) -> str:
    if doubt := headline(summary):
        return doubt
    if summary["estimate"] is None:
        return "These predictions are untested."
    if not beats_guessing(summary):
        return "These predictions are not clearly better than a guess."
    promise = words_for(summary).promise(summary["estimate"]["value"])
    n_rows = summary.get("unexplored")
    if n_rows and n_rows >= _NOTABLE_SHARE * summary["unlabeled"]:
        return f"{promise} That leaves out {n_rows:,} rows that are unlike any labelled row."
    return promise


def _unexplored(summary: Summary) -> list[str]:
    if not (n_rows := summary.get("unexplored")):
        return []
    return [
        f"{n_rows:,} of the {summary['unlabeled']:,} unlabelled rows "
        f"{'is' if n_rows == 1 else 'are'} unlike every labelled row, and left out of the "
        "estimate. See the column unexplored in predictions.csv. Label such rows next: genens "
        "suggest offers them first."
    ]


def _estimate(summary: Summary) -> list[str]:
    """Return the score, and then a paragraph on what it is worth."""
    found = summary["estimate"]
    if found is None:
        return ["There is no estimate of how well that went; the notes below say why."]
    words = words_for(summary)
    value, low, high, guess = (words.score(found[k]) for k in ("value", "low", "high", "baseline"))
    worth = (
        f"{words.meaning}{words.guess} would score {guess}. The estimate is cross-validated: each "
        f"of {found['n_rows']:,} labelled rows was predicted with its label hidden."
    )
    if summary.get("checks"):
        stated = f"The {words.metric} on the labelled rows is {value} ({low} to {high})"
        return [f"{stated}, but on the others it may be far {words.worse}.", worth]
    if not beats_guessing(summary):
        worth += " The model is not clearly better than that: label more random rows to find out."
    stated = f"Estimated {words.metric}: {value}, probably between {low} and {high}"
    return [f"{stated} ({level(summary)} interval).", worth]


def beats_guessing(summary: Summary) -> bool:
    if (found := summary["estimate"]) is None:
        return False
    guess = found["baseline"]
    return found["high"] < guess if is_number(summary) else found["low"] > guess


def _intervals(summary: Summary) -> list[str]:
    numbers = summary.get("numbers")
    if not numbers or not numbers["intervals"] or summary.get("checks"):
        return []
    width = words_for(summary).score(numbers["intervals"][0]["width"])
    return [
        f"Expect {level(summary)} of the true numbers to lie between the columns low and high of "
        f"predictions.csv, typically {width} apart."
    ]


def _effect(summary: Summary) -> list[str]:
    """Return whether unlabelled rows helped, and then by how much; nothing if that is unknown."""
    found = summary["unlabeled_effect"]
    if found is None:
        return []
    words = words_for(summary)
    return [
        f"Did the unlabelled rows help? {_VERDICTS[found['verdict']]}",
        f"Without them the estimate is {words.score(found['supervised'])}. Using them changes it "
        f"by {words.change(found['difference'], found['low'], found['high'])}.",
    ]


def _prior(summary: Summary) -> list[str]:
    """Say which shares of the classes the model takes, and why."""
    if summary["class_prior"]:
        return [f"Class prior, as given: {_largest(summary['class_prior'], 'for')}."]
    if not (sampling := summary.get("label_sampling")):
        return []
    if not sampling["shares"]:
        return ["The labelled rows were taken for a random sample."]
    return [
        f"The labels {'look' if sampling['picked'] > 0.5 else 'may have been'} picked class by "
        "class, so the classes' shares were estimated from the unlabelled rows: "
        f"{_largest(sampling['shares'], 'for')}. If you know them, give --class-prior. If you drew "
        "the labelled rows at random, give --at-random."
    ]


def class_table(summary: Summary) -> pd.DataFrame:
    """Return a row for each class or label, in the order in which the page shows them."""
    headings = {
        "labels": "labelled rows",
        "scored": "tested rows",
        "average_precision": "average precision",
    }
    frame = pd.DataFrame(summary["classes"]).set_index("name").rename(columns=headings)
    if not has_unscored_labels(summary["classes"]):
        frame = frame.drop(columns="tested rows", errors="ignore")
    frame = frame.dropna(axis="columns", how="all").rename_axis(class_words(summary).noun)
    if summary["multilabel"]:
        return frame.sort_values("labelled rows", ascending=False, kind="stable")
    weakest_first = "recall" in frame and len(frame) > MOST_BARS
    return frame.sort_values("recall", kind="stable") if weakest_first else frame


def has_unscored_labels(classes: list[Summary]) -> bool:
    """Whether the scores rest on fewer labels than there are."""
    scored = [one.get("scored", 0) for one in classes]
    return any(scored) and scored != [one["labels"] for one in classes]


def cautions(summary: Summary) -> list[str]:
    """Name the classes that the model misses, or that have too few labels."""
    if is_number(summary) or (summary.get("sources") and summary["estimate"] is None):
        return []
    words, classes = class_words(summary), class_table(summary)

    def those(chosen: pd.Series) -> str:
        names = [f"‘{shorten(name)}’" for name in classes.index[chosen]]
        if len(names) > _MOST_NAMED:
            return f"{len(names):,} of the {len(classes):,} {words.nouns}"
        return f"the {words.noun if len(names) == 1 else words.nouns} {', '.join(names)}"

    found = []
    if "recall" in classes and (weak := classes["recall"] < _WEAK_RECALL).any():
        found.append(f"The model misses more than half of the rows of {those(weak)}.")
    if (rare := classes["labelled rows"].between(1, _FEW_LABELS - 1)).any():
        few = f"There are fewer than {_FEW_LABELS} labelled rows for {those(rare)}"
        found.append(f"{few}: label some more.")
    # Votes, or the unlabelled rows beside positives, teach a class that has no label.
    return found + unseen_labels(summary["classes"]) * summary["multilabel"]


def confidence(summary: Summary, outcomes: Outcomes | None) -> list[str]:
    """Return a sentence on whether the probabilities are honest, then one on the surest."""
    # Labels that are not in the classes' true shares cannot test the probabilities.
    is_picked = (summary.get("label_sampling") or {}).get("picked", 0) > 0.5
    if outcomes is None or summary["class_prior"] or is_picked:
        return []
    words, sure = class_words(summary), outcomes.stated >= SURE
    surest = f"It was never {SURE:.0%} sure."
    if sure.any():
        surest = (
            f"It was at least {SURE:.0%} sure of {sure.sum():,} of the {len(sure):,} tested "
            f"{words.case}s, and {outcomes.happened[sure].sum():,} of those were right."
        )
    return [words.calibration(outcomes, summary["level"]), surest]


def error_sizes(found: Residuals, write: Callable[[float], str]) -> str:
    half, most, worst = np.quantile(np.abs(found.errors), [0.5, 0.9, 1], method="inverted_cdf")
    bias = found.errors.mean()
    return (
        f"Half of the tested predictions are within {write(half)} of the label, and nine in "
        f"ten within {write(most)}. The worst is off by {write(worst)}. On average they are "
        f"{write(abs(bias))} too {'high' if bias > 0 else 'low'}."
    )


def shortfalls(thirds: pd.DataFrame, level: float) -> str:
    """Name the kinds of row whose intervals clearly hold too few labels."""
    short = thirds.loc[thirds["high"] < level - _HARMLESS_GAP, "covered"]
    named = "; ".join(f"{name.lower()} ({share:.0%})" for name, share in short.items())
    return f"Allow for larger errors here: {named}." if named else "None clearly falls short."


def next_step(summary: Summary, model_file: str = "model.genens") -> list[str]:
    # After a failed check, more labels are not the remedy; the check gives its own advice.
    if not summary["unlabeled"] or summary.get("checks"):
        return []
    is_weak = summary.get("sources") or "positives_only" in summary.get("note_codes", ())
    if is_weak and summary["estimate"] is None:
        return ["To learn how good the predictions are, label 50 rows at random, and fit again."]
    earlier = ", and the earlier --labels to both commands" if summary["selected"] else ""
    return [
        "To do better, label the rows that the model is least sure of. Get them with:",
        f"genens suggest {model_file} DATA --out next.csv",
        f"Fill that file in, then add --labels next.csv to genens fit{earlier}.",
    ]


def unseen_labels(labels: list[Summary]) -> list[str]:
    unseen = sum(entry["labels"] == 0 for entry in labels)
    text = f"No labelled row has {unseen:,} of the labels, so those cannot be learned or scored."
    return [text] if unseen else []


def columns_used(summary: Summary) -> str:
    if not summary["columns"]:
        return f"Columns used: {summary['n_columns']:,} as numbers, kept sparse."
    used = (one for one in summary["columns"] if getattr(one["note"], "code", "") not in _UNREAD)
    kinds = Counter(one["kind"] for one in used)
    uses = [f"{kinds[kind]:,} as {use}" for kind, use in _USES.items() if kinds[kind]]
    return f"Columns used: {', '.join(uses) or 'none'}."


def source_table(summary: Summary) -> pd.DataFrame:
    """Return the sources, those with the most weight in all first."""
    headings = {"low": "from", "high": "to", "labelled_votes": "labelled votes"}
    frame = pd.DataFrame(summary["sources"]).rename(columns=headings)
    frame = frame.astype(dict.fromkeys(["accuracy", "from", "to", "confused"], float))
    frame = frame.iloc[np.argsort(-frame.trust * frame.coverage, kind="stable")]
    return frame if frame["copies"].any() else frame.drop(columns="copies")


def about_sources(summary: Summary) -> str:
    copying = [one["source"] for one in summary["sources"] if one["copies"]]
    copies = f" {_named(copying)} copy others, and copies share one vote." if copying else ""
    if summary["estimate"] is None:
        return f"These accuracies are untested: they rest on how far the sources agree.{copies}"
    return f"These accuracies rest on the labels, and on how far the sources agree.{copies}"


def several_views(agents: list[Summary]) -> bool:
    return len({agent.get("view") for agent in agents}) > 1


def is_remarkable(column: Summary) -> bool:
    return column["kind"] not in _USES or getattr(column["note"], "severity", "") == "caution"


def column_table(summary: Summary) -> pd.DataFrame:
    columns = sorted(summary["columns"], key=is_remarkable, reverse=True)
    headings = {"name": "column", "kind": "kind", "note": "what was done"}
    return pd.DataFrame(columns, columns=list(headings)).rename(columns=headings)


def notes(summary: Summary) -> list[str]:
    classes = [] if summary["multilabel"] else summary["classes"]
    names = [str(one["name"]) for one in classes if one["labels"] == 1 and one["recall"] == 0]
    why = "A class with one label cannot be tested, and counts as a mistake. Label more of"
    untested = [f"{why} {listed(names)}."] if names else []
    own = [one for one in summary["model_notes"] if getattr(one, "code", "") not in _STATED]
    return [*own, *untested, *summary["reader_notes"]]

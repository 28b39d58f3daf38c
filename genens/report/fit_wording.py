"""What the terminal and report.html say of a fit, for a reader who is no specialist.

To add a statement to both, write a function and list it in `statements`.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from genens.data.wording import TableNote, listed
from genens.evaluation.checks import GROUPS, LEAK, TIME, UNLIKE
from genens.evaluation.conformal import COVERAGE, Residuals
from genens.evaluation.estimate import SURE, Outcomes
from genens.notes import FitNote
from genens.report.fit_summary import Summary
from genens.report.fit_targets import MOST_BARS, amounts_of, class_words, is_number, words_for
from genens.report.page import shorten

_MOST_NAMED = 3
_CAUSES = {
    LEAK: "{} may give the label away",
    GROUPS: "{} looks like a group",
    TIME: "the estimate was not tested on later rows",
    UNLIKE: "the labelled rows are unlike the rest",
}
_REMEDIES = {
    LEAK: "Leave out what is known only once a row has its label: --column NAME=ignore.",
    UNLIKE: "Label rows drawn at random. If they come in groups, give --group.",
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
_STATED = {
    one.code
    for one in (
        FitNote.LEAK_LEFT_OUT,
        FitNote.GROUP_USED,
        FitNote.TIME_USED,
        FitNote.UNEXPLORED,
        FitNote.SHARES_ESTIMATED,
        FitNote.SHARES_HEDGED,
    )
}
_VERDICTS = {"helped": "Yes.", "hurt": "No, they hurt.", "cannot tell": "Too close to tell."}


def accepted(summary: Summary) -> list[str]:
    if not (found := summary.get("accepted")):
        return []
    if found["note"]:
        return [found["note"]]
    count = f" {found['rows']:,} of the {summary['unlabeled']:,} unlabelled rows,"
    said = [
        f"Accepted{count if summary['unlabeled'] else ''} among those with a confidence of "
        f"{found['threshold']:.1%} or more. Expect at least {100 * found['accuracy']:g}% of them "
        "to be right, in each predicted class."
    ]
    if lost := {name: share for name, share in (found.get("lost") or {}).items() if share}:
        ranked = sorted(lost, key=lambda name: -lost[name])[:_MOST_SHARES]
        named = ", ".join(f"{lost[name]:.0%} of {shorten(name)!r}" for name in ranked)
        said.append(f"By the labelled rows, it accepts as another class {named}.")
    return said


def suspects(summary: Summary) -> list[str]:
    found = summary.get("suspect_labels")
    if not found or not found["count"]:
        return []
    verb = "is" if found["count"] == 1 else "are"
    return [f"{found['count']:,} of the given labels {verb} worth a look: see suspect_labels.csv."]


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
    return f"Do not rely on these labels yet: {'; '.join(causes)}." if causes else ""


def details(summary: Summary, most: int) -> list[str]:
    """Return up to ``most`` messages of each failed check, the last with what to do."""
    lines = []
    for check, found in _failed(summary).items():
        *first, last = (one["message"] for one in found[:most])
        if rest := len(found[most:]):
            last += f" summary.json names {rest:,} more such column{'s' * (rest > 1)}."
        lines += [*first, f"{last} {_REMEDIES.get(check, '')}".strip()]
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
        f"out-of-fold accuracy would go from {option['accuracy']:.0%} to "
        f"{option['balanced_accuracy']:.0%}."
    ]


def _named(names: list[object]) -> str:
    named = ", ".join(repr(shorten(str(name))) for name in names[:_MOST_NAMED])
    return named + (f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else "")


def statements(summary: Summary) -> list[list[str]]:
    """Return the main findings, each as a list of paragraphs."""
    found = (
        state(summary)
        for state in (_estimate, _unexplored, _repairs, _intervals, _prior, _effect, balanced)
    )
    return list(filter(None, found))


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
        return "These labels are untested."
    if not beats_guessing(summary):
        return "These labels are not clearly better than a guess."
    promise = words_for(summary).promise(summary["estimate"]["value"])
    is_partial = (summary.get("unexplored") or 0) >= _NOTABLE_SHARE * max(1, summary["unlabeled"])
    return (
        f"{promise} That leaves out {summary['unexplored']:,} unexplored rows."
        if is_partial
        else promise
    )


def _unexplored(summary: Summary) -> list[str]:
    if not (n_rows := summary.get("unexplored")):
        return []
    return [
        f"Unexplored: {n_rows:,} of the {summary['unlabeled']:,} unlabelled rows "
        f"{'is' if n_rows == 1 else 'are'} unlike every labelled row. The estimate speaks only for "
        "the others. predictions.csv marks them, and genens suggest offers them first."
    ]


def _repairs(summary: Summary) -> list[str]:
    return [one["message"] for one in summary.get("repairs", ())]


def _estimate(summary: Summary) -> list[str]:
    """Return the score, and then a paragraph on what it is worth."""
    found = summary["estimate"]
    if found is None:
        return ["There is no estimate of how well that went; the notes below say why."]
    words = words_for(summary)
    value, low, high, guess = (words.score(found[k]) for k in ("value", "low", "high", "baseline"))
    metric = words.metric(found["metric"])
    worth = (
        f"{words.guess} would score {guess}. The estimate "
        f"comes from {found['n_rows']:,} labelled rows, each predicted with its label held back."
    )
    if not beats_guessing(summary):
        worth += " The model is not clearly better than that guess, so use its labels with care."
    if summary.get("checks"):
        stated = (
            f"The {metric} on the labelled rows is {value} ({low} to {high}), but on the others "
            f"it may be far {words.worse}."
        )
        return [stated, worth]
    stated = f"Estimated {metric}: {value}, probably between {low} and {high} (90% interval)."
    return [stated, worth]


def beats_guessing(summary: Summary) -> bool:
    if (found := summary["estimate"]) is None:
        return False
    guess = found["baseline"]
    return found["high"] < guess if is_number(summary) else found["low"] > guess


def _intervals(summary: Summary) -> list[str]:
    numbers = summary.get("numbers")
    if not numbers or not numbers["intervals"] or summary.get("checks"):
        return []
    return [
        f"Expect {numbers['coverage']:.0%} of the true numbers to lie between their row's low and "
        f"high, which are typically {amounts_of(summary)(numbers['intervals'][0]['width'])} apart."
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
    sampling = summary.get("label_sampling")
    used = summary["class_prior"] or (sampling or {}).get("shares") or {}
    ranked = sorted(used.items(), key=lambda pair: -pair[1])[:_MOST_SHARES]
    shares = ", ".join(
        f"{share:.0%} for {shorten(name)!r}" if sampling else f"{name} {100 * share:.3g}%"
        for name, share in ranked
    )
    shares += f" and {len(used) - len(ranked):,} more" if used.keys() - dict(ranked) else ""
    if sampling is None:
        return [f"Class prior, as given: {shares}."] if used else []
    if (picked := sampling["picked"]) <= 0.5:
        hedge = (
            f" In case they were picked, the classes' shares are taken as {shares}." if used else ""
        )
        return [
            f"The labels' counts look like a random sample (probability {1 - picked:.0%}).{hedge}"
        ]
    return [
        f"The labels look picked class by class (probability {picked:.0%}), so the classes' shares "
        f"were estimated from the unlabelled rows: {shares}. If you know them, give --class-prior."
    ]


def class_table(summary: Summary) -> pd.DataFrame:
    """Return a row for each class or label, in the order in which the page shows them."""
    headings = {
        "labels": "labelled rows",
        "scored": "scored rows",
        "average_precision": "average precision",
    }
    frame = pd.DataFrame(summary["classes"]).set_index("name").rename(columns=headings)
    if not has_unscored_labels(summary["classes"]):
        frame = frame.drop(columns="scored rows", errors="ignore")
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
        found.append(
            f"There are fewer than {_FEW_LABELS} labelled rows for {those(rare)}: "
            "too few to learn much from, or to judge by."
        )
    # Votes, or the unlabelled rows beside positives, teach a class that has no label.
    return found + unseen_labels(summary["classes"]) * summary["multilabel"]


def confidence(summary: Summary, outcomes: Outcomes | None) -> list[str]:
    """Return a sentence on whether the probabilities are honest, then one on the surest."""
    # Labels that are not in the classes' true shares cannot test the probabilities.
    is_picked = (summary.get("label_sampling") or {}).get("picked", 0) > 0.5
    if outcomes is None or summary["class_prior"] or is_picked:
        return []
    words, sure = class_words(summary), outcomes.stated >= SURE
    surest = f"It gave no out-of-fold {words.case}s a probability of {SURE:.0%} or more."
    if sure.any():
        surest = (
            f"It gave a probability of {SURE:.0%} or more to {sure.sum():,} of the {len(sure):,} "
            f"out-of-fold {words.case}s, and {outcomes.happened[sure].sum():,} of those were right."
        )
    return [words.calibration(outcomes), surest]


def error_sizes(found: Residuals, write: Callable[[float], str]) -> str:
    half, most, worst = np.quantile(np.abs(found.errors), [0.5, 0.9, 1], method="inverted_cdf")
    bias = found.errors.mean()
    return (
        f"Half of the out-of-fold predictions are within {write(half)} of the label, and nine in "
        f"ten within {write(most)}. The worst is off by {write(worst)}. On average they are "
        f"{write(abs(bias))} too {'high' if bias > 0 else 'low'}."
    )


def shortfalls(thirds: pd.DataFrame) -> str:
    """Name the kinds of row whose intervals clearly hold too few labels."""
    short = thirds.loc[thirds["high"] < COVERAGE - _HARMLESS_GAP, "covered"]
    named = "; ".join(f"{name.lower()} ({share:.0%})" for name, share in short.items())
    return f"They fall short here: {named}." if named else "No kind clearly falls short."


def next_step(summary: Summary, model_file: str = "model.genens") -> list[str]:
    # After a failed check, more labels are not the remedy; the check gives its own advice.
    if not summary["unlabeled"] or summary.get("checks"):
        return []
    is_weak = summary.get("sources") or "positives_only" in summary.get("note_codes", ())
    if is_weak and summary["estimate"] is None:
        return ["To learn how good these labels are, label 50 rows at random, and fit again."]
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
    *first, last = (
        f"{kinds[kind]:,} as {use}"
        for kind, use in _USES.items()
        if kinds[kind] or kind in ("numeric", "categorical")
    )
    return f"Columns used: {', '.join(first)} and {last}."


def source_table(summary: Summary) -> pd.DataFrame:
    """Return the sources, those with the most weight in all first."""
    frame = pd.DataFrame(summary["sources"]).rename(
        columns={"low": "from", "high": "to", "labelled_votes": "labelled votes"}
    )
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
    why = "A class with one label cannot be tested, so its row counts as a miss"
    untested = [f"{why}: {listed(names)}."] if names else []
    # The statements have said these already.
    own = [one for one in summary["model_notes"] if getattr(one, "code", "") not in _STATED]
    return [*own, *untested, *summary["reader_notes"]]

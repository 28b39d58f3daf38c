"""Whether a fit's answers can be acted on, with labels that are a plain random sample.

It writes results/answers.md, and unless --only-default is given, results/answers_peers.md.
"""

import argparse
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from experiments.benchmarks import traps
from experiments.benchmarks.protocol import LABELS, ROWS, data_file, encode
from experiments.benchmarks.results_page import markdown, write_page
from genens import AgreementEnsemble
from genens.datasets import Dataset
from genens.report import fit_report
from genens.report.fit_summary import numbered_suspects, summarise_answers
from genens.report.page import svg

FOLDERS = {"clean": "tables", "business": "business"}
TARGET = 0.9
FLIPPED = 10
NEW_ROWS = 1000
ADDED_PROBABILITY = 0.001
Figures = dict[tuple[str, str], Any]


class Quick(AgreementEnsemble):
    """The default ensemble, without its comparison with a supervised fit."""

    def keep_trial(self, trial: Any) -> None:
        super().keep_trial(replace(trial, supervised=None))


class Timed(AgreementEnsemble):
    """The default ensemble, which also times the checks in its fit."""

    def fit(self, X: Any, y: Any) -> "Timed":
        super().fit(X, y)
        start, unfitted = time.process_time(), clone(self)
        problem = unfitted.read_problem(X, y)
        unfitted.evaluation_.remembering(X, unfitted.schema_, problem)
        self.seconds_of_checks_ = time.process_time() - start
        return self


def peers(seed: int) -> dict[str, Any]:
    from lightgbm import LGBMClassifier

    return {
        "logistic": LogisticRegression(C=0.1, max_iter=1000),
        "forest": RandomForestClassifier(200, min_samples_leaf=2, random_state=seed),
        "lightgbm": LGBMClassifier(num_leaves=8, n_jobs=1, verbose=-1, random_state=seed),
    }


def probabilities(proba: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Score probabilities. A class without a label gets only the added probability."""
    every = np.union1d(classes, truth)
    proba = pd.DataFrame(proba, columns=classes).reindex(columns=every, fill_value=0).to_numpy()
    proba = (proba + ADDED_PROBABILITY) / (1 + ADDED_PROBABILITY * len(every))
    present = truth[:, None] == every
    return {
        "log loss": -np.log(proba[present]).mean(),
        "AUC": 100 * roc_auc_score(present[:, present.any(0)], proba[:, present.any(0)]),
        "error": 100 * (every[proba.argmax(1)] != truth).mean(),
    }


def answers(model: Any, X: pd.DataFrame, truth: np.ndarray, labels: np.ndarray) -> Figures:
    """Judge the answers for the unlabelled rows ``X``."""
    predicted, stated = model.predict(X), model.estimate_
    hits, accepted = predicted == truth, model.accept(X, TARGET)
    sets, shares = model.predict_set(X, TARGET), model.class_shares(X)
    true_shares = pd.Series(truth).value_counts(normalize=True)
    known = true_shares.reindex(shares.index, fill_value=0)

    def distance(found: pd.Series) -> float:
        return found.sub(true_shares, fill_value=0).abs().sum() / 2

    accuracy = hits[accepted].mean() if accepted.any() else np.nan
    return {
        ("estimate", "covered"): stated.low <= hits.mean() <= stated.high,
        ("estimate", "bias"): stated.value - hits.mean(),
        ("estimate", "mean absolute error"): abs(stated.value - hits.mean()),
        ("estimate", "width"): stated.high - stated.low,
        ("accept", "rows accepted"): accepted.mean(),
        ("accept", "runs that accept any"): accepted.any(),
        ("accept", "of those, target met"): accuracy >= TARGET if accepted.any() else np.nan,
        ("accept", "their accuracy"): accuracy,
        ("sets", "coverage"): (sets & (truth[:, None] == model.classes_)).any(1).mean(),
        ("sets", "classes in 100 rows"): sets.sum(1).mean(),
        ("shares", "class_shares"): distance(shares["share"]),
        ("shares", "counting labels"): distance(pd.Series(labels).value_counts(normalize=True)),
        ("shares", "counting predictions"): distance(
            pd.Series(predicted).value_counts(normalize=True)
        ),
        ("shares", "intervals that cover"): known.between(shares["low"], shares["high"]).mean(),
    }


def seconds_of_answers(model: Timed, X: pd.DataFrame, y: pd.Series) -> float:
    """Time all that the fit command does for the answers, with their sections of the report."""
    proba, evaluation = model.predict_proba(X), model.evaluation_
    # A report's first figure loads the fonts, with or without these sections.
    svg(lambda ax: ax.plot([0, 1]), 1, 1)
    start = time.process_time()
    suspects = numbered_suspects(evaluation, None)
    marks = {"unexplored": model.unexplored(X), "accepted": model.accept(X, TARGET)}
    summary = summarise_answers(model, Dataset(X, y), proba, marks, suspects, TARGET)
    fit_report.accepting(summary, evaluation)
    return time.process_time() - start


def suspects(X: pd.DataFrame, encoded: np.ndarray, labels: np.ndarray, seed: int) -> Figures:
    """Give some labels another class at random, and see who finds them."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    rng = np.random.default_rng([seed, 1])
    classes, codes = np.unique(labels, return_inverse=True)
    flipped = rng.choice(LABELS, FLIPPED, replace=False)
    codes[flipped] = (codes[flipped] + rng.integers(1, len(classes), FLIPPED)) % len(classes)
    codes = np.unique(codes, return_inverse=True)[1]
    model = Quick(random_state=seed).fit(X, pd.Series(codes).reindex(X.index))
    own = model.suspect_labels()["row"].to_numpy()
    lists = {"genens": own}
    rivals = {
        "logistic": LogisticRegression(max_iter=1000),
        "forest": RandomForestClassifier(random_state=seed),
    }
    for name, peer in rivals.items():
        folds = StratifiedKFold(5, shuffle=True, random_state=seed)
        proba = cross_val_predict(peer, encoded[:LABELS], codes, cv=folds, method="predict_proba")
        lists[f"cleanlab, {name}"] = np.flatnonzero(find_label_issues(codes, proba, n_jobs=1))
        ranking = np.argsort(get_label_quality_scores(codes, proba), kind="stable")
        lists[f"cleanlab, {name}, as many as genens"] = ranking[: len(own)]
    found = {("listed", name): len(rows) for name, rows in lists.items()}
    return found | {("found", name): np.isin(rows, flipped).sum() for name, rows in lists.items()}


def run(kind: str, name: str, seed: int, only_default: bool) -> Figures:
    warnings.simplefilter("ignore")
    target = "class" if kind == "clean" else "target"
    path = data_file(f"{FOLDERS[kind]}/{name}.csv.xz")
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype={target: str})
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))].reset_index(drop=True)
    truth = table.pop(target)[:ROWS].to_numpy(object)
    X, fresh = table[:ROWS], table[ROWS : ROWS + NEW_ROWS]
    labels, hidden, encoded = truth[:LABELS], truth[LABELS:], encode(X)
    y = pd.Series(labels).reindex(X.index)

    start = time.process_time()
    model = (Quick if only_default else Timed)(random_state=seed, unlabeled_marker=None).fit(X, y)
    seconds = time.process_time() - start
    found = answers(model, X[LABELS:], hidden, labels)
    on_fresh = not model.check(fresh).empty if len(fresh) else np.nan
    found["warnings", "checks_"] = not model.checks_.empty
    found["warnings", "check(fresh rows)"] = on_fresh
    found["warnings", "either"] = found["warnings", "checks_"] or on_fresh is True

    stated = {"genens": model.predict_proba(X[LABELS:])}
    rivals = {"constant": DummyClassifier()}
    if not only_default:
        rivals |= peers(seed) if kind == "business" else {}
        found |= suspects(X, encoded, labels, seed)
        found["seconds", "fit"] = seconds - model.seconds_of_checks_
        found["seconds", "checks"] = model.seconds_of_checks_
        found["seconds", "answers"] = seconds_of_answers(model, X, y)
    for peer_name, peer in rivals.items():
        stated[peer_name] = peer.fit(encoded[:LABELS], labels).predict_proba(encoded[LABELS:])
    for who, proba in stated.items():
        scores = probabilities(proba, model.classes_, hidden)
        found |= {(metric, who): score for metric, score in scores.items()}
    return found


def by_kind(runs: pd.DataFrame) -> pd.DataFrame:
    means = runs.groupby(level="kind", sort=False).mean()
    means.loc["all"] = runs.mean()
    return means


def percentages(runs: pd.DataFrame) -> str:
    return markdown((100 * by_kind(runs)).round(1))


def suspect_part(runs: pd.DataFrame) -> list[str]:
    page = [
        "## Suspect labels",
        f"{FLIPPED} labels get another class at random, and the model is fitted again. cleanlab "
        "gets a peer's probabilities from five folds, and gives its own list, or its ranking's "
        "first rows. Precision and recall are in percent, of all runs' lists together.",
    ]
    listed, found = by_kind(runs["listed"]), by_kind(runs["found"])
    for kind in listed.index:
        columns = {
            "listed": listed.loc[kind],
            "precision": 100 * found.loc[kind] / listed.loc[kind],
            "recall": 100 * found.loc[kind] / FLIPPED,
        }
        page += [f"{kind.capitalize()} tables:", markdown(pd.DataFrame(columns).round(1))]
    return page


def own_page(runs: pd.DataFrame) -> list[str]:
    losses = runs["log loss"].groupby(level="table", sort=False).mean()[["genens", "constant"]]
    losses["ratio"] = losses["genens"] / losses["constant"]
    shares = by_kind(runs["shares"])
    shares["of counting labels"] = shares["class_shares"] / shares["counting labels"]
    return [
        "## Log loss, beside that of the labels' shares",
        f"Each probability gets {ADDED_PROBABILITY} added, and they are renormalised.",
        markdown(losses.round(3)),
        "## The estimate, and its 90% interval",
        percentages(runs["estimate"]),
        f"## Accepted rows, at a target of {TARGET:.0%}",
        percentages(runs["accept"]),
        f"## Sets, at a target of {TARGET:.0%}",
        percentages(runs["sets"]),
        "## Class shares",
        "The total variation from the true shares, and how many of the 90% intervals cover.",
        markdown((100 * shares).round(1)),
        "## Warnings on these clean runs",
        f"Fresh rows are up to {NEW_ROWS:,} that the fit never saw, where a table has any left.",
        percentages(runs["warnings"]),
    ]


def peers_page(runs: pd.DataFrame, seeds: list[int]) -> list[str]:
    seconds, means = by_kind(runs["seconds"]), runs.loc["business"].mean()
    seconds["added, in percent"] = 100 * (seconds["checks"] + seconds["answers"]) / seconds["fit"]
    business = pd.DataFrame({name: means[name] for name in ("error", "AUC", "log loss")})
    return [
        "## Probabilities",
        "Means over the business tables:",
        markdown(business.round({"error": 1, "AUC": 1, "log loss": 3})),
        *suspect_part(runs),
        "## Processor seconds",
        "The fit without its checks; the checks; and all that the fit command does for accepted "
        "rows, shares, suspects and column importance, with the curve of accepted rows.",
        markdown(seconds.round(2)),
        "## Traps",
        "The number of runs, and the share that the checks get right, by `traps.rates`.",
        markdown(traps.rates(seeds).round(3)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--tables", nargs="+", help="Only these, and write no page.")
    parser.add_argument("--only-default", action="store_true", help="One fit a run, and no peers.")
    parser.add_argument("--runs", help="A folder that keeps each run, to go on from.")
    options = parser.parse_args()
    tables = [
        (kind, path.name.split(".")[0])
        for kind, folder in FOLDERS.items()
        for path in sorted(data_file(folder).glob("*.csv.xz"))
    ]
    chosen = [table for table in tables if not options.tables or table[1] in options.tables]
    cases = [(*table, seed) for table in chosen for seed in options.seeds]
    kept = delayed(Memory(options.runs, verbose=0).cache(run))
    figures = Parallel(options.jobs)(kept(*case, options.only_default) for case in cases)
    runs = pd.DataFrame(figures, pd.MultiIndex.from_tuples(cases, names=["kind", "table", "seed"]))
    runs = runs.set_axis(pd.MultiIndex.from_tuples(runs.columns), axis=1).astype(float)
    about = (
        f"{len(runs)} runs of the default ensemble, with the seeds {str(options.seeds)[1:-1]}: "
        f"{LABELS} random labels among at most {ROWS:,} rows, scored on the other rows. Figures "
        "are means over runs, in percent except for log loss, ratios and seconds."
    )
    if options.tables:
        print("\n\n".join([about, *own_page(runs)]))
        return
    beside = "Peers, suspect labels, times and traps have [their own page](answers_peers.md)."
    write_page("answers", "Answers that can be acted on", [about, beside, *own_page(runs)])
    if not options.only_default:
        write_page(
            "answers_peers",
            "Answers beside peers",
            [about, *peers_page(runs, options.seeds)],
            "answers",
        )


if __name__ == "__main__":
    main()

"""The default ensemble beside eight peers, on 24 tables at 20, 100 and 500 labels.

Writes every run to experiments/results/tables.csv, and the summary to tables.md beside it. The
runs of label counts that ``--labels`` leaves out are kept.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.semi_supervised import SelfTrainingClassifier

from experiments.benchmarks import protocol
from experiments.benchmarks.protocol import (
    SEEDS,
    TARGET,
    error,
    load_table,
    peer_predictions,
    split,
)
from experiments.benchmarks.results_page import RESULTS, markdown, ratios, write_page
from genens import AgreementEnsemble

OURS = ["best", "fast", "twin"]
FEWEST_NEW_ROWS = 500


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def run(name, n_labels, seed, kept=None):
    table = load_table(name)
    visible, truth = split(table, seed, n_labels)
    X, y = visible.drop(columns=TARGET), visible[TARGET]
    if kept is None:
        predictions, extra = peer_predictions(visible, seed), {}
    else:
        predictions, extra = {}, kept.loc[name, n_labels, seed][list(protocol.PEERS)].to_dict()
    for preset in ("fast", "best"):
        model = AgreementEnsemble(preset=preset, random_state=seed)
        _, extra[f"{preset}_seconds"] = timed(lambda model=model: model.fit(X, y))
        predictions[preset] = model.transduction_
    predictions["twin"] = (
        AgreementEnsemble(random_state=seed).fit(X[:n_labels], y[:n_labels]).predict(X)
    )
    if model.estimate_ is not None:
        extra |= {key: 100 * getattr(model.estimate_, key) for key in ("value", "low", "high")}
    new = table.iloc[np.random.default_rng(seed).permutation(len(table))[protocol.ROWS :]]
    if len(new) >= FEWEST_NEW_ROWS:
        extra["new_rows"] = 100 * (model.predict(new) != new[TARGET]).mean()
    if n_labels == protocol.LABELS:
        forest = SelfTrainingClassifier(RandomForestClassifier(random_state=seed))
        encoded, codes = protocol.encode(X), pd.factorize(y)[0]
        _, extra["forest_seconds"] = timed(lambda: forest.fit(encoded, codes))
    errors = {method: error(predicted, visible, truth) for method, predicted in predictions.items()}
    return {"table": name, "labels": n_labels, "seed": seed, **errors, **extra}


def error_section(runs, n_labels):
    errors = runs.groupby("table")[[*protocol.PEERS, *OURS]].mean()
    peers = errors[list(protocol.PEERS)]
    yardstick, second = np.log(peers.clip(lower=protocol.LEAST_ERROR)).mean().nsmallest(2).index
    ratio, to_second = (ratios(errors, errors[peer]) for peer in (yardstick, second))
    easiest = (errors.best / errors[yardstick]).idxmin()
    others = errors.drop(index=easiest)
    behind, behind_twin = errors.best - peers.min(axis=1), errors.best - errors.twin
    return [
        f"## {n_labels} labels",
        f"Error in percent. The ratios are to {yardstick}, the best single peer.",
        markdown(pd.concat([errors.round(1), ratio.round(2)])),
        f"Against the next peer, {second}, the geometric mean is {to_second.best.iloc[0]:.3f} and "
        f"the median {to_second.best.iloc[1]:.3f}.",
        f"Without {easiest}, the greatest gain, the geometric mean is "
        f"{ratios(others, others[yardstick]).best.iloc[0]:.3f}.",
        f"Against each table's own best peer, the ratio is "
        f"{ratios(errors[['best']], peers.min(axis=1)).best.iloc[0]:.2f}.",
        f"Points behind the table's best peer: {listed(behind)}.",
        f"Points behind the supervised twin: {listed(behind_twin)}.",
    ]


def listed(gaps):
    losses = gaps[gaps >= 0.05].sort_values(ascending=False)
    return ", ".join(f"{name} {gap:.1f}" for name, gap in losses.items()) or "none"


def estimate_section(runs):
    runs = runs.dropna(subset="value").assign(truth=100 - runs.best)
    covered = (runs.low <= runs.truth) & (runs.truth <= runs.high)
    runs = runs.assign(
        coverage=100 * covered, bias=runs.value - runs.truth, gap=runs.new_rows - runs.best
    )
    groups = pd.concat([runs, runs.assign(labels="all")]).groupby("labels", sort=False)
    table = groups.agg(
        runs=("value", "size"),
        coverage=("coverage", "mean"),
        bias=("bias", "mean"),
        new_rows=("gap", "mean"),
    )
    return [
        "## The estimate, and new rows",
        "Coverage of the 90% interval in percent; its bias, and the error on new rows less that on "
        "the unlabelled training rows, in points.",
        markdown(table.round(1)),
    ]


def speed_section(runs):
    seconds = runs.dropna(subset="forest_seconds").groupby("table")
    seconds = seconds[["best_seconds", "fast_seconds", "forest_seconds"]].mean()
    return [
        "## Processor seconds to fit, at 100 labels",
        "The peer is `SelfTrainingClassifier(RandomForestClassifier())`.",
        markdown(pd.concat([seconds, seconds.mean().to_frame("mean").T]).round(2)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, nargs="*", default=[100, 20, 500])
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--keep-peers", action="store_true", help="Take their errors from the CSV.")
    arguments, runs = parser.parse_args(), pd.read_csv(RESULTS / "tables.csv")
    warnings.simplefilter("ignore")
    kept = runs.set_index(["table", "labels", "seed"]) if arguments.keep_peers else None
    for n_labels in arguments.labels:
        names = protocol.table_names()
        rows = [run(name, n_labels, seed, kept) for name in names for seed in arguments.seeds]
        runs = pd.concat([runs[runs.labels != n_labels], pd.DataFrame(rows).round(3)])
        runs.to_csv(RESULTS / "tables.csv", index=False)
    runs = runs.reset_index(drop=True)
    page = [text for n, own in runs.groupby("labels") for text in error_section(own, n)]
    page += estimate_section(runs) + (speed_section(runs) if "forest_seconds" in runs else [])
    write_page("tables", "Tables with few labels", page)


if __name__ == "__main__":
    main()

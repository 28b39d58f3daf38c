"""The default regressor beside scikit-learn's, and the honesty of its intervals.

    GENENS_DATA=<folder> python -m experiments.benchmarks.regression [--only-default]

The intervals are in results/regression_intervals.md, and --only-default writes no other page.
Otherwise it exits with status 1 if the ratio at 100 labels is over 0.86, or a table is 5% behind
its best peer.
"""

import argparse
import sys
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory

from experiments.benchmarks.number_protocol import PEERS, peer_predictions, rmse, split, table_names
from experiments.benchmarks.protocol import LABELS, ROWS, SEEDS
from experiments.benchmarks.results_page import markdown, write_page
from genens import AgreementEnsemble, AgreementRegressor, CheckWarning, Rounds

SEEDS_BY_LABELS = {LABELS: SEEDS, 30: SEEDS[:1], 500: SEEDS[:1]}
ABLATIONS = ["no unlabelled rows", "no agreement"]
MOST_RATIO, MOST_BEHIND = 0.86, 1.05


def measure(name: str, labels: int, seed: int) -> dict[str, float]:
    X, y, truth = split(name, seed, labels)
    before: list[Any] = []
    # After round 0 the agents have not yet agreed.
    schedule = Rounds(callback=lambda state, _: before.append((state.predictor(), state.problem)))
    start = time.process_time()
    model = AgreementRegressor(schedule=schedule, random_state=seed).fit(X, y)
    found = {"seconds": time.process_time() - start}
    predictions = peer_predictions(X, y, seed) | {"genens": model.transduction_}
    if (labels, seed) == (LABELS, SEEDS[0]):
        alone, (apart, problem) = AgreementRegressor(random_state=seed), before[0]
        predictions |= {
            "no unlabelled rows": alone.fit(X[:labels], y[:labels]).predict(X),
            "no agreement": problem.task.probabilities(apart.predict_raw(problem.table)[0])[:, 0],
            **{vote: model.agents_[vote].predict(X) for vote in ("mlp", "mlp+agreement")},
        }
        if name in table_names()[::3]:
            start = time.process_time()
            thirds = pd.qcut(y.rank(method="first"), 3, labels=False)
            AgreementEnsemble(random_state=seed).fit(X, thirds)
            found["classifier's seconds"] = time.process_time() - start
    found |= {method: rmse(predicted, y, truth) for method, predicted in predictions.items()}
    verdict = model.unlabeled_effect_.verdict
    found |= {"said helped": verdict == "helped", "said hurt": verdict == "hurt"}
    print(name, labels, seed, found, file=sys.stderr, flush=True)
    return found


class Quick(AgreementRegressor):
    """The default regressor, without its comparison with a supervised fit."""

    def keep_trial(self, trial: Any) -> None:
        super().keep_trial(replace(trial, supervised=None))


def intervals(name: str, labels: int, seed: int) -> dict[str, float]:
    X, y, truth = split(name, seed, labels)
    model = Quick(random_state=seed).fit(X, y)
    stated, true = model.estimate_, rmse(model.transduction_, y, truth)
    return {
        "rows covered": truth[labels:].between(*model.predict_interval(X[labels:]).T).mean(),
        "estimates that cover": stated.low <= true <= stated.high,
        "too high": true < stated.low,
        "too low": true > stated.high,
        "width over the estimate": (stated.high - stated.low) / stated.value,
    }


def report_intervals(seeds: list[int], memory: Memory) -> None:
    cases = [(one, n, seed) for seed in seeds for n in SEEDS_BY_LABELS for one in table_names()]
    runs = pd.DataFrame({case: memory.cache(intervals)(*case) for case in cases}).T.astype(float)
    about = (
        f"{len(table_names())} tables with the seeds {str(seeds)[1:-1]}, by the number of labels. "
        "In percent: hidden targets in their 90% interval; and fits whose 90% interval holds the "
        "true RMSE, lies above it, or below it."
    )
    means = markdown((100 * runs.groupby(level=1).mean()).round(1))
    write_page("regression_intervals", "The intervals of a number", [about, means], "regression")


def geometric_mean(ratios: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(ratios).mean())


def report(runs: pd.DataFrame) -> bool:
    """Write the page for runs by labels, seed and table, and return whether the goals are met."""
    errors = runs[[*PEERS, "genens"]].groupby(level=[0, 2]).mean()
    overall = errors.groupby(level=0).apply(geometric_mean)
    overall = overall.div(overall[list(PEERS)].min(axis=1), axis=0)
    behind = (errors["genens"] / errors[list(PEERS)].min(axis=1)).unstack(0)
    verdicts = runs[["said helped", "said hurt"]]
    first = runs.loc[LABELS, SEEDS[0]]
    parts = first[[*ABLATIONS, "mlp", "mlp+agreement"]].div(first["genens"], axis=0)
    times = first["seconds"] / first["classifier's seconds"]
    paragraphs = [
        f"RMSE on the hidden targets of at most {ROWS:,} rows, with {len(SEEDS)} seeds at "
        f"{LABELS} labels and one otherwise. By labels, its geometric mean over the best peer's:",
        markdown(overall.round(3)),
        "genens over each table's own best peer, by the number of labels:",
        markdown(behind.round(3)),
        f"RMSE at {LABELS} labels:",
        markdown(errors.loc[LABELS].map("{:.4g}".format)),
        "Verdicts on the unlabelled rows, in percent:",
        markdown((100 * verdicts.groupby(level=0).mean()).round(1)),
        f"RMSE over that of the default fit, at {LABELS} labels and the first seed:",
        markdown(parts.agg([geometric_mean, "min", "max"]).round(3)),
        f"Those fits took a median of {first['seconds'].median():.1f} s of CPU time on one thread. "
        f"On every third table that is {times.median():.2f} times the classifier's on the target "
        f"cut into thirds, and {times.max():.2f} times at most.",
    ]
    write_page("regression", "A number as the target", paragraphs)
    return overall.loc[LABELS, "genens"] <= MOST_RATIO and behind[LABELS].max() <= MOST_BEHIND


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-default", action="store_true", help="No peers, and no ablations.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], help="For the intervals.")
    parser.add_argument("--runs", help="A folder that keeps each run, to go on from.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", CheckWarning)
    report_intervals(options.seeds, memory := Memory(options.runs, verbose=0))
    if options.only_default:
        return 0
    # The first fit pays for imports.
    X, y, _ = split(table_names()[0], 0, 30)
    AgreementRegressor(preset="fast").fit(X[:50], y[:50])
    runs = {
        (labels, seed, name): memory.cache(measure)(name, labels, seed)
        for labels, seeds in SEEDS_BY_LABELS.items()
        for seed in seeds
        for name in table_names()
    }
    return int(not report(pd.DataFrame(runs).T.astype(float).sort_index()))


if __name__ == "__main__":
    sys.exit(main())

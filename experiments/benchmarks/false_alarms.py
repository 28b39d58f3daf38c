"""How often a study's tests tell two equal models apart, and how often two unequal ones.

Each model is the nearest class mean on one column. Two of the columns are exchangeable, so their
models are equal on the population, while on any one sample one is ahead: what repeats on that
sample cannot reveal. The rows and the tests are a study's; the fits are done here, for speed.
"""

from itertools import product

import numpy as np
import pandas as pd

from experiments.benchmarks.results_page import markdown, write_page
from genens.studies.splits import Draw, draw_rows, forward_splits
from genens.studies.statistics import LEVEL, compare, signed_rank_test

STUDIES, ROWS = 200, 400
MODELS = ["control", "equal", "better"]
# The split, the labelled rows, the repeats, the folds, and the rows of a group.
PROTOCOLS = {
    "5x2": ("5x2", "all", 5, 2, 1),
    "5x2, 20 labels": ("5x2", 20, 5, 2, 1),
    "80/20": ("80/20", "all", 10, 1, 1),
    "k-fold": ("k-fold", "all", 3, 5, 1),
    "k-fold, groups": ("k-fold", "all", 1, 5, 4),
    "forward": ("forward", "all", 1, 5, 1),
    "transductive, 20 labels": ("transductive", 20, 10, 1, 1),
    "transductive, 200 labels": ("transductive", 200, 10, 1, 1),
    "given, 20 labels": ("given", 20, 10, 1, 1),
    "given, 150 labels": ("given", 150, 10, 1, 1),
}


def cells(rng, split, labeled, repeats, folds, group_size):
    """Yield the results of one study, on a new sample. A group's rows are much alike."""
    groups = np.arange(ROWS) // group_size
    y = rng.permutation(np.arange(ROWS // group_size) % 2)[groups]
    noise = 0.8 * rng.normal(size=(ROWS, 3))[groups] + 0.6 * rng.normal(size=(ROWS, 3))
    X = noise + np.outer(y, [1, 1, 2])
    periods = forward_splits(np.arange(ROWS), folds) if split == "forward" else {}
    for repeat, fold in product(range(repeats), range(folds)):
        kind = split.replace("k-", f"{folds}-")
        draw = Draw(kind, "stratified", labeled, "all", 0, repeat, fold, quick=False)
        units = groups if group_size > 1 else None
        rows = draw_rows(y, ROWS // 2, draw, units, periods.get((0, fold)))
        means = np.array([X[rows.labeled][y[rows.labeled] == one].mean(0) for one in (0, 1)])
        wrong = np.abs(X[rows.test, None] - means).argmin(1) != y[rows.test, None]
        half = rng.permutation(ROWS)[rows.test] < ROWS // 2
        for model, own in zip(MODELS, wrong.T, strict=True):
            yield {
                **{"model": model, "params": "", "labeled": str(labeled), "unlabeled": "all"},
                **{"n_labeled": len(rows.labeled), "n_unlabeled": len(rows.unlabeled)},
                **{"n_test": len(rows.test), "repeat": repeat, "fold": fold, "error": own.mean()},
                "error_half": own[half].mean() if split in ("given", "transductive") else np.nan,
            }


def run(name, seed):
    """Test the simulated studies as the data sets of one, since each set is tested on its own."""
    rng, protocol = np.random.default_rng(seed), PROTOCOLS[name]
    rows = [cell | {"data": at} for at in range(STUDIES) for cell in cells(rng, *protocol)]
    return compare(pd.DataFrame(rows), "error", "control", protocol[0]).assign(protocol=name)


def main():
    tests = pd.concat([run(name, seed) for seed, name in enumerate(PROTOCOLS)])
    tests = tests.assign(verdict=tests.p < LEVEL, t=tests.p_t < LEVEL)
    table = tests.pivot_table(["verdict", "t"], "protocol", "model", sort=False) * 100
    table.columns = [model + ", by the t test" * (test == "t") for test, model in table.columns]
    gaps = tests[tests.model == "equal"].groupby("data").difference
    across = gaps.agg(lambda own: signed_rank_test(own.to_numpy())[1] < LEVEL).mean()
    parts = [
        f"Percent of {STUDIES} studies of {ROWS} rows with p below {LEVEL}, before Holm's "
        "correction. The control and the equal model err on 31% of the rows, the better on 16%.",
        markdown(table.round(1)),
        f"Across {len(PROTOCOLS)} sets, one of each protocol, Wilcoxon's test tells the equal "
        f"model from the control in {across:.1%}.",
    ]
    write_page("false_alarms", "False alarms", parts)


if __name__ == "__main__":
    main()

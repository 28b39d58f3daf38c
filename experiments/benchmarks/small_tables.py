"""The default ensemble on 22 small, fully labelled tables, beside published scores.

The tables, the protocol and the other methods' scores are those of firefly1248/SmallDataBenchmarks
at commit 05542b4, which took the tables from UCI and OpenML. Writes small_tables.md.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

from experiments.benchmarks.protocol import data_file
from experiments.benchmarks.results_page import markdown, write_page
from genens import AgreementEnsemble

FOLDS = 4


def score(name: str, seed: int) -> float:
    """Return the average precision of class 1, or with more classes its weighted mean."""
    X = pd.read_csv(data_file(f"small/{name}.csv.xz"))
    classes, y = np.unique(X.pop("target"), return_inverse=True)
    scores = []
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(X, y):
        model = AgreementEnsemble(random_state=seed).fit(X.iloc[train], y[train])
        scored = slice(1 if len(classes) == 2 else 0, None)
        truth, proba = np.eye(len(classes))[y[test]], model.predict_proba(X.iloc[test])
        truth, proba = truth[:, scored], proba[:, scored]
        scores.append(average_precision_score(truth, proba, average="weighted"))
    return float(np.mean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the ensemble")
    seeds, start = parser.parse_args().seeds, time.process_time()
    warnings.simplefilter("ignore")
    scores = pd.read_csv(data_file("small/published.csv"), index_col="table")
    ours = pd.DataFrame(
        [[score(name, seed) for seed in seeds] for name in scores.index], scores.index
    )
    seconds = (time.process_time() - start) / (FOLDS * ours.size)
    scores.insert(0, "genens", ours.mean(axis=1))
    ratios, by_seed = (
        np.exp(np.log((1.01 - own).div(1.01 - scores.random_forest, axis=0)).mean())
        for own in (scores, ours)
    )
    wins = scores.lt(scores.genens, axis=0).sum().drop("genens").astype(str)
    summary = pd.DataFrame({"loss ratio": ratios.round(3), "tables that genens wins": wins})
    page = [
        "Mean average precision over four folds. All columns but the first are the published "
        "scores of firefly1248/SmallDataBenchmarks (commit 05542b4), and were not rerun. The loss "
        "ratio is the geometric mean of 1.01 less the score, over that of the tuned random forest.",
        markdown(summary.fillna("").loc[scores.columns]),
        f"Ours is the mean over seeds of the ensemble, on the same folds. Their own ratios are "
        f"{', '.join(f'{ratio:.3f}' for ratio in by_seed)}.",
        markdown(scores.round(3)),
        f"A fit and its predictions take {seconds:.1f} processor seconds on average.",
    ]
    write_page("small_tables", "Small tables", page)


if __name__ == "__main__":
    main()

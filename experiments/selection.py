"""Five SPODEs chosen by information, by accuracy and at random, beside all of them.

Run with ``python -m experiments.selection [TABLE ...]``.
"""

import sys

import numpy as np
import pandas as pd

from experiments.protocol import SEEDS, TARGET, error, load_table, split
from genens import SPODE, SelectionEnsemble

# Tables with at most 20 columns: a pool costs the square of that number.
TABLES = (
    "car",
    "cmc",
    "credit-a",
    "credit-g",
    "diabetes",
    "magic",
    "page-blocks",
    "pendigits",
    "segment",
    "vehicle",
)
N_SELECT = 5
RANDOM_DRAWS = 50


def errors(table: pd.DataFrame, seed: int) -> dict[str, float]:
    visible, truth = split(table, seed)
    X, y = visible.drop(columns=TARGET), visible[TARGET]
    pool = [(name, SPODE(name, random_state=seed)) for name in X if X[name].nunique() > 1]
    found = {}
    for method, criterion in {"information": "information", "most accurate": "cv"}.items():
        model = SelectionEnsemble(pool, N_SELECT, criterion=criterion, random_state=seed).fit(X, y)
        found[method] = error(model.predict(X), visible, truth)
    P = np.array([spode.fit(X, y).predict_proba(X) for _, spode in pool])

    def error_of_mean(members: np.ndarray) -> float:
        return error(model.classes_[members.mean(0).argmax(1)], visible, truth)

    rng = np.random.default_rng(seed)
    draws = [error_of_mean(rng.choice(P, N_SELECT, replace=False)) for _ in range(RANDOM_DRAWS)]
    return found | {"random": float(np.mean(draws)), "all": error_of_mean(P)}


def main() -> None:
    means = {}
    for name in sys.argv[1:] or TABLES:
        table = load_table(name)
        means[name] = pd.DataFrame([errors(table, seed) for seed in SEEDS]).mean()
        print(name, means[name].round(2).to_dict(), file=sys.stderr)
    results = pd.DataFrame(means).T
    summary = pd.DataFrame({"mean": results.mean(), "mean rank": results.rank(axis=1).mean()}).T
    print(pd.concat([results, summary]).round(2).to_string())
    print(f"Lowest mean error: {results.mean().idxmin()}")


if __name__ == "__main__":
    main()

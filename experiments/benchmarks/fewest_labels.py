"""The default ensemble beside four simple agents, on 24 tables with one to five labels a class."""

import warnings

import pandas as pd

from experiments.benchmarks import protocol
from experiments.benchmarks.protocol import SEEDS, TARGET
from experiments.benchmarks.results_page import markdown, ratios, write_page
from genens import (
    AgreementEnsemble,
    ForestClassifier,
    GraphClassifier,
    LogisticClassifier,
    NaiveBayes,
)

SIMPLE = [NaiveBayes, LogisticClassifier, ForestClassifier, GraphClassifier]


def run(name: str, per_class: int, seed: int) -> dict[str, float]:
    rows, truth = protocol.split(protocol.load_table(name), seed)
    visible = rows.assign(**{TARGET: truth.where(truth.groupby(truth).cumcount() < per_class)})
    X, y = visible.drop(columns=TARGET), visible[TARGET]
    fits = {
        kind.__name__: kind(random_state=seed).fit(X, y) for kind in [AgreementEnsemble, *SIMPLE]
    }
    return {name: protocol.error(fit.transduction_, visible, truth) for name, fit in fits.items()}


def main() -> None:
    warnings.simplefilter("ignore")
    page = ["Error in percent. Each table's best simple agent is chosen in hindsight."]
    for per_class in (1, 5):
        runs = {
            (name, seed): run(name, per_class, seed)
            for name in protocol.table_names()
            for seed in SEEDS
        }
        errors = pd.DataFrame(runs).T.groupby(level=0).mean()
        best = errors.iloc[:, 1:].min(axis=1)
        gaps = errors.sub(best, axis=0)
        summary = pd.DataFrame({"mean gap to the best": gaps.mean(), "worst gap": gaps.max()}).T
        shown = pd.concat([errors.round(1), summary.round(1), ratios(errors, best).round(2)])
        page += [f"## {per_class} of each class", markdown(shown)]
    write_page("fewest_labels", "One to five labels a class", page)


if __name__ == "__main__":
    main()

"""How often the 90% intervals of ``estimate_accuracy`` hold each source's accuracy.

It reads votes/ and sources/ under ``GENENS_DATA``. The prior on shared mistakes was set with those
in view, so it also scores classifiers that are fitted here, and simulated independent voters.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from experiments.benchmarks.consensus_votes import TRUTH_COLUMN_BY_FILE
from experiments.benchmarks.results_page import markdown, write_page
from genens import datasets
from genens.consensus import estimate_accuracy

N_LABELS = 100
TABLES = ["wdbc", "diabetes", "spambase", "phoneme", "vehicle", "segment", "landsat", "pendigits"]
# Agents, classes and rows.
SIMULATED = [(5, 2, 200), (8, 2, 3000), (5, 4, 500), (6, 10, 300)]


def real_votes():
    """Yield a kind, a name, the classes voted ``(sources, rows)`` or -1, and the true ones."""
    folder = Path(os.environ["GENENS_DATA"])
    for name, column in TRUTH_COLUMN_BY_FILE.items():
        table = pd.read_csv(folder / "votes" / name)
        y = table.pop(column).to_numpy().astype(int)
        yield "votes", name.partition(".")[0], (table.to_numpy().T > 0.5).astype(np.int8), y
    for file in sorted((folder / "sources").glob("*.csv.xz")):
        table = pd.read_csv(file, dtype=str).filter(regex="^(target$|vote_)")
        codes = pd.factorize(table.to_numpy().ravel())[0].reshape(table.shape)
        is_truth, name = table.columns == "target", file.name.partition(".")[0]
        yield "sources", name, codes[:, ~is_truth].T, codes[:, is_truth][:, 0]


def fitted_votes(rng):
    models = [LogisticRegression(), LinearDiscriminantAnalysis(), GaussianNB()]
    models += [KNeighborsClassifier(), DecisionTreeClassifier(random_state=0)]
    models += [ExtraTreesClassifier(30, random_state=0)]
    for name in TABLES:
        data = datasets.load(name)
        X, y = scale(data.X), pd.factorize(data.y)[0]
        train, test = np.split(rng.permutation(len(y))[:2000], [200])
        votes = np.array([model.fit(X[train], y[train]).predict(X[test]) for model in models])
        yield "six fitted classifiers", name, votes, y[test]
        yield "three fitted classifiers", name, votes[[0, 3, 5]], y[test]


def independent_votes(rng):
    for n_agents, n_classes, n_rows in SIMULATED * 3:
        y = rng.choice(n_classes, n_rows, p=rng.dirichlet(np.full(n_classes, 5.0)))
        wrong = (y + rng.integers(1, n_classes, (n_agents, n_rows))) % n_classes
        is_right = rng.random((n_agents, n_rows)) < rng.uniform(0.65, 0.9, (n_agents, 1))
        yield "independent", f"{n_classes} classes", np.where(is_right, y, wrong), y


def scores(votes, y, n_labels, rng):
    votes = votes[(votes >= 0).any(1)]
    truth = (votes == y).sum(1) / (votes >= 0).sum(1)
    P = votes[..., None] == np.arange(max(votes.max(), y.max()) + 1)
    known = rng.permutation(len(y)) < min(n_labels, len(y) // 2)
    found = estimate_accuracy(P, np.where(known, y, -1), coverage=0.9)
    covered = (found.low <= truth + 1e-9) & (truth - 1e-9 <= found.high)
    error, width = (found.accuracy - truth).abs(), found.high - found.low
    columns = {"covered": covered, "width": width, "error": error, "bounds": ~found.identified}
    return 100 * pd.DataFrame(columns).astype(float)


def summary(runs, by):
    return runs.groupby(by, sort=False).agg(
        sources=("covered", "size"),
        covered=("covered", "mean"),
        **{"median width": ("width", "median"), "mean error": ("error", "mean")},
        bounds=("bounds", "mean"),
    )


def main():
    rng = np.random.default_rng(0)
    runs = pd.concat(
        scores(votes, y, n_labels, rng).assign(kind=kind, set=name, labels=n_labels)
        for kind, name, votes, y in [*real_votes(), *fitted_votes(rng), *independent_votes(rng)]
        for n_labels in (0, N_LABELS)
    )
    real = runs[runs.kind.isin(["votes", "sources"])]
    runs = pd.concat([real.assign(kind="votes and sources"), runs])
    parts = ["Percent, and points. `bounds` is the share of sources that are not identified."]
    for n_labels in (0, N_LABELS):
        for rows, by in ((runs, "kind"), (real, "set")):
            table = summary(rows[rows.labels == n_labels], by).round(1)
            parts += [f"With {n_labels} labels, by {by}:", markdown(table)]
    write_page("accuracy_from_votes", "Accuracy from votes", parts)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()

"""Learning from rules, LLMs, labellers, positives and the classes' names, beside the usual tools.

The peers are Snorkel, crowd-kit and pulearn, from the extra ``benchmarks``.
"""

import argparse
import logging
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize

from experiments.benchmarks.not_random import load
from experiments.benchmarks.protocol import data_file, encode
from experiments.benchmarks.results_page import markdown, ratios, write_page
from genens import AgreementEnsemble
from genens.data import embeddings

Figures = dict[str, float]

LABELS, POSITIVES, ADDED = 50, 50, 5
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
NAMED = {
    "text/ag-news": ["title", "description"],
    "text/banking20": ["text"],
    "text/clinc-domains": ["text"],
}
REFERENCE = "majority, filled by a model"


def vote_codes(X: pd.DataFrame, classes: np.ndarray) -> np.ndarray:
    """Return ``(rows, sources)``, with -1 for no opinion."""
    return np.column_stack([pd.Index(classes).get_indexer(X[name]) for name in voters(X)])


def voters(X: pd.DataFrame) -> list[str]:
    return [name for name in X if name.startswith("vote_")]


def load_votes(name: str, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    header = pd.read_csv(data_file(f"{name}.csv.xz"), nrows=0)
    X, truth = load(name, seed, dict.fromkeys(voters(header), str))
    return X.drop(columns="file", errors="ignore"), truth


def features_of(X: pd.DataFrame) -> sparse.csr_matrix | np.ndarray | None:
    own = X.drop(columns=voters(X))
    if not own.shape[1]:
        return None
    if own.select_dtypes("number").shape == own.shape:
        return encode(own)
    texts = own.fillna("").astype(str).agg(" ".join, axis=1)
    return TfidfVectorizer(sublinear_tf=True).fit_transform(texts)


def peers(name: str, seed: int) -> Figures:
    """Each label model alone; with a model for the rows without a vote; and that model for all."""
    from crowdkit.aggregation import DawidSkene
    from snorkel.labeling.model import LabelModel

    (X, truth), rng = load_votes(name, seed), np.random.default_rng(seed)
    classes = np.unique([*truth, *X[voters(X)].stack().dropna()])
    votes, features = vote_codes(X, classes), features_of(X)
    rows, sources = (votes >= 0).nonzero()
    counts = (votes[..., None] == np.arange(len(classes))).sum(1)
    majority = (counts + rng.random(counts.shape) / 2).argmax(1)
    answers = pd.DataFrame({"task": rows, "worker": sources, "label": votes[rows, sources]})
    dawid_skene, found = majority.copy(), DawidSkene(n_iter=100).fit_predict(answers)
    dawid_skene[found.index] = found
    snorkel = LabelModel(len(classes), verbose=False)
    snorkel.fit(votes, n_epochs=500, seed=seed, progress_bar=False)
    decided = {
        "majority": majority,
        "Dawid-Skene": dawid_skene,
        "Snorkel": snorkel.predict(votes, tie_break_policy="random"),
    }
    voted = counts.any(1)
    for peer, own in list(decided.items()) if features is not None else ():
        modelled = own
        if len(set(own[voted])) > 1:
            model = LogisticRegression(C=10 if sparse.issparse(features) else 1, max_iter=1000)
            modelled = model.fit(features[voted], own[voted]).predict(features)
        decided[f"{peer}, filled by a model"] = np.where(voted, own, modelled)
        decided[f"{peer}, replaced by a model"] = modelled
    return {peer: 100 * (classes[own] != truth)[LABELS:].mean() for peer, own in decided.items()}


def fit_votes(
    X: pd.DataFrame, truth: pd.Series, n: int, seed: int
) -> tuple[AgreementEnsemble, float]:
    model = AgreementEnsemble(vote_columns=["vote_*"], unlabeled_marker=None, random_state=seed)
    model.fit(X, truth.where(truth.index < n) if n else None)
    return model, 100 * (model.transduction_.astype(str) != truth)[LABELS:].mean()


def votes(name: str, seed: int) -> Figures:
    (X, truth), found = load_votes(name, seed), {}
    accuracy = X[voters(X)].eq(truth, axis=0).sum() / X[voters(X)].count()
    for n in (0, LABELS):
        model, found[f"genens, {n} labels"] = fit_votes(X, truth, n, seed)
        own = model.sources_.dropna(subset="accuracy")
        covers = accuracy[own.index].between(own.low - 1e-9, own.high + 1e-9)
        found[f"sources covered, {n} labels"] = covers.mean()
        found[f"sources' median width, {n} labels"] = (own.high - own.low).median()
    if (stated := model.estimate_) is not None:
        hits = (model.transduction_ == truth)[LABELS:][~model.unexplored(X)[LABELS:]]
        found["estimate covers"] = stated.low <= hits.mean() <= stated.high
    return found


def bad_sources(name: str, seed: int) -> Figures:
    (X, truth), rng = load_votes(name, seed), np.random.default_rng(seed)
    given = X[voters(X)]
    accuracy = given.eq(truth, axis=0).sum() / given.count()
    # A source with a handful of votes could do no harm.
    worst = accuracy[given.count() >= given.count().median()].idxmin()
    added = {
        "random": {f"vote_+{at}": rng.choice(truth.unique(), len(X)) for at in range(ADDED)},
        "copies": {f"vote_+{at}": X[worst] for at in range(ADDED)},
    }
    return {
        f"with {kind}, {n} labels": fit_votes(X.assign(**own), truth, n, seed)[1]
        for kind, own in added.items()
        for n in (0, LABELS)
    }


def positives(name: str, seed: int) -> Figures:
    from pulearn import ElkanotoPuClassifier

    X, truth = load(name, seed)
    rare = truth.value_counts().index[-1]
    if truth.nunique() != 2 or (truth == rare).sum() < 1.5 * POSITIVES:
        return {}
    given = truth.index.isin(np.flatnonzero(truth == rare)[:POSITIVES])
    model = AgreementEnsemble(classes=truth.unique(), random_state=seed)
    model.set_params(unlabeled_marker=None).fit(X, truth.where(given))
    is_rare, at = (truth == rare)[~given], list(model.classes_).index(rare)
    decided = {"genens": model.predict(X[~given]) == rare}
    points = encode(X.fillna(dict.fromkeys(X.select_dtypes(exclude="number"), "")))
    bases = {
        "logistic": LogisticRegression(max_iter=1000),
        "forest": RandomForestClassifier(random_state=seed),
    }
    for kind, base in bases.items():
        peer = ElkanotoPuClassifier(base, hold_out_ratio=0.2, random_state=seed)
        decided[f"Elkan-Noto, {kind}"] = (
            peer.fit(points, np.where(given, 1, -1)).predict(points[~given]) > 0
        )
    share, low, high = model.class_shares(X[~given]).iloc[at]
    return {
        **{key: 100 * (1 - balanced_accuracy_score(is_rare, own)) for key, own in decided.items()},
        "share off by": 100 * abs(share - is_rare.mean()),
        "share covered": low <= is_rare.mean() <= high,
    }


def names(name: str, seed: int) -> Figures:
    X, truth = load(name, seed)
    X, classes = X[NAMED[name]], np.unique(truth)
    model = AgreementEnsemble(classes=classes, text_encoder=ENCODER, random_state=seed).fit(X)
    texts = (X.fillna("").agg(". ".join, axis=1), pd.Series(classes).str.replace("_", " "))
    encoder = embeddings.text_encoder(ENCODER)
    rows, own = (normalize(embeddings.encode(encoder, "cpu", one.tolist())) for one in texts)
    return {
        "genens": 100 * (model.transduction_ != truth).mean(),
        "nearest name": 100 * (classes[(rows @ own.T).argmax(1)] != truth).mean(),
    }


def memory(name: str, seed: int) -> Figures:
    """Five classes, ten columns, and 200 sources that each vote on 2% of 200,000 rows."""
    rng, n = np.random.default_rng(seed), 200_000
    truth, spelling = rng.integers(5, size=n), np.array([*"abcde", None], dtype=object)
    X = pd.DataFrame(rng.normal(size=(n, 10)) + np.eye(10)[truth]).add_prefix("x")
    columns = {}
    for at, skill in enumerate(rng.uniform(0.3, 0.9, 200)):
        answers = np.where(rng.random(n) < skill, truth, rng.integers(5, size=n))
        columns[f"vote_{at}"] = spelling[np.where(rng.random(n) < 0.02, answers, 5)]
    X, start = X.join(pd.DataFrame(columns)), time.process_time()
    error = fit_votes(X, pd.Series(spelling[truth]), LABELS, seed)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"error": error, "seconds": time.process_time() - start, "peak GiB": peak}


def tables_in(*folders: str) -> list[str]:
    paths = (path for folder in folders for path in sorted(data_file(folder).glob("*.csv.xz")))
    return [f"{path.parent.name}/{path.name.split('.')[0]}" for path in paths]


def page(runs: pd.Series) -> list[str]:
    def means(part: str) -> pd.DataFrame:
        seeds = runs[part].index.get_level_values("seed").unique().tolist()
        seeds_of.append(f"{part} {seeds}")
        return runs[part].groupby(["table", "figure"], sort=False).mean().unstack(sort=False)

    def with_mean(frame: pd.DataFrame) -> str:
        return markdown(pd.concat([frame, frame.mean().to_frame("mean").T]).round(2))

    seeds_of: list[str] = []
    own = means("votes")
    errors = own.filter(like="genens").join(means("peers"))
    featured = errors.dropna()
    plain = errors.drop([*featured.index, "sources/crowd-cifar10n"]).dropna(axis=1)
    costs = means("bad_sources")
    for column in costs:
        seeds = runs["bad_sources"].index.get_level_values("seed").unique()
        before = runs["votes"].xs(f"genens, {column.split(', ')[1]}", level="figure").unstack()
        costs[column] -= before[seeds].mean(axis=1)
    parts = {
        "Errors on the sets with features": markdown(
            pd.concat([featured, ratios(featured, featured[REFERENCE])]).round(2)
        ),
        "Errors on the sets without features": with_mean(plain),
        "90% intervals": with_mean(own.drop(columns=errors.columns, errors="ignore")),
        f"Points lost to {ADDED} random sources, or copies of the worst": with_mean(costs),
        f"Balanced errors from {POSITIVES} positives": with_mean(means("positives")),
        "Errors from the classes' names alone": with_mean(means("names")),
        memory.__doc__.rstrip("."): markdown(means("memory").round(2)),
    }
    about = f"Errors are in percent, on the rows after the first {LABELS}."
    about += f" Seeds: {'; '.join(seeds_of)}."
    return [about, *(text for title, table in parts.items() for text in (f"## {title}", table))]


def main() -> None:
    # Memory comes first, since a process has one peak.
    parts = {one.__name__: one for one in (memory, peers, votes, bad_sources, positives, names)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", default=list(parts), choices=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--runs", type=Path, required=True, help="A CSV file that keeps each run.")
    options, index = parser.parse_args(), ["part", "table", "seed", "figure"]
    tables = dict.fromkeys(parts, tables_in("sources"))
    tables |= {"positives": tables_in("business", "tables"), "names": list(NAMED)}
    tables["memory"] = ["synthetic"]
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    done = pd.read_csv(options.runs).to_numpy().tolist() if options.runs.exists() else []
    for part in options.parts:
        for seed in options.seeds[: 1 if part == "memory" else None]:
            for name in tables[part]:
                if not any(row[:3] == [part, name, seed] for row in done):
                    found = parts[part](name, seed).items()
                    done += [[part, name, seed, key, float(value)] for key, value in found]
                    pd.DataFrame(done, columns=[*index, "value"]).to_csv(options.runs, index=False)
    if {row[0] for row in done} == set(parts):
        runs = pd.read_csv(options.runs, index_col=index)["value"]
        write_page("sources", "Rules, LLMs, labellers, positives and names", page(runs))


if __name__ == "__main__":
    main()

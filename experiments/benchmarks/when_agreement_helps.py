"""When does agreement help? Views by consensus by trust by rounds, on eight sets at 100 labels.

Four agents, a Gaussian and naive Bayes on each of two views, are scored after every round. Writes
every score to experiments/results/when_agreement_helps.csv, and the summary beside it.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.preprocessing import normalize

from experiments.benchmarks import protocol
from experiments.benchmarks.protocol import LABELS, TARGET
from experiments.benchmarks.results_page import RESULTS, markdown, write_page
from genens import AgreementEnsemble, GaussianDiscriminant, NaiveBayes, Rounds
from genens.data.embeddings import encode, text_encoder

TABLES = ["digit1", "landsat", "segment", "spambase"]
TEXTS = {
    "ag-news": "title",
    "clinc-domains": "text",
    "trec": "text",
    "youtube-spam": "CONTENT",
}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CONSENSUS = ["vote", "trainable-vote", "rbm"]
TRUST = {"shared": None, "personal": "all"}
ROWS, ROUNDS, COMPONENTS = 800, 3, 30
RUN = ["views", "set", "seed", "consensus", "trust"]


def table_views(name, seed):
    """Return the columns, their classes, and for each kind of views the columns of its two."""
    rows, truth = protocol.split(protocol.load_table(name), seed)
    X, truth = rows.drop(columns=TARGET)[:ROWS], truth[:ROWS]
    columns = np.random.default_rng(seed).permutation(X.columns).tolist()
    views = {"one: columns": (columns, columns), "split columns": (columns[::2], columns[1::2])}
    return X, truth, views


def text_views(name, seed):
    table = pd.read_csv(protocol.data_file(f"text/{name}.csv.xz"), dtype=str, na_filter=False)
    rows, truth = protocol.split(table.rename(columns={"target": TARGET}), seed)
    texts = rows[TEXTS[name]][:ROWS].tolist()
    words = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, min_df=2),
    ).fit_transform(texts)
    parts = [
        TruncatedSVD(COMPONENTS, random_state=seed).fit_transform(words),
        PCA(COMPONENTS, random_state=seed).fit_transform(
            encode(text_encoder(ENCODER), "cpu", texts)
        ),
    ]
    X = pd.DataFrame(np.hstack([normalize(part) for part in parts])).add_prefix("x")
    words, vectors = list(X)[:COMPONENTS], list(X)[COMPONENTS:]
    return X, truth[:ROWS], {"one: words": (words, words), "words and vectors": (words, vectors)}


def errors_by_round(X, truth, views, consensus, peers, seed):
    """Return the error of the ensemble, and the mean of its newest agents, after each round."""
    classes, scores = pd.factorize(truth, sort=True)[0], []

    def score(state, number):
        ensemble, table = state.predictor(), state.problem.table
        votes = ensemble.votes(table)[:, LABELS:]
        newest = np.cumsum([len(agent.snapshots) for agent in state.agents]) - 1
        answers = {"ensemble": ensemble.combine(votes), "agents": votes[newest]}
        wrong = {
            key: p.argmax(-1)[..., 0].numpy() != classes[LABELS:] for key, p in answers.items()
        }
        scores.append({"rounds": number} | {key: 100 * each.mean() for key, each in wrong.items()})

    gaussian = GaussianDiscriminant(unlabeled_weight=0, n_dimensions=COMPONENTS, shrinkage=20)
    agents = [
        (f"{kind}-{at}", agent, columns)
        for at, columns in enumerate(views)
        for kind, agent in {"gaussian": gaussian, "bayes": NaiveBayes(unlabeled_weight=0)}.items()
    ]
    schedule = Rounds(n_rounds=ROUNDS, folds=2, peers=peers, callback=score)
    model = AgreementEnsemble(agents, consensus=consensus, schedule=schedule, random_state=seed)
    model.fit(X, truth.where(truth.index < LABELS))
    return scores


def run(name, seed):
    X, truth, kinds = (text_views if name in TEXTS else table_views)(name, seed)
    for kind, consensus, trust in itertools.product(kinds, CONSENSUS, TRUST):
        for scores in errors_by_round(X, truth, kinds[kind], consensus, TRUST[trust], seed):
            yield dict(zip(RUN, (kind, name, seed, consensus, trust), strict=True)) | scores
    print(name, seed, flush=True)


def summarise(runs):
    def by_round(column):
        errors = runs.pivot_table(column, [key for key in RUN if key != "seed"], "rounds")
        return errors, np.log(errors.div(errors[0], axis=0)).drop(columns=0)

    def flat(frame):
        return markdown(frame.set_axis([", ".join(key) for key in frame.index]))

    (errors, logs), settings = by_round("ensemble"), ["views", "consensus", "trust"]
    last = logs[ROUNDS].groupby(settings)
    table = np.exp(logs.groupby(settings).mean()).add_prefix("ratio after ").round(3)
    table["standard error"] = last.sem().round(3)
    table["sets that gain"] = last.agg(lambda each: f"{(each < 0).sum()} of {len(each)}")
    table["agents' ratio"] = np.exp(by_round("agents")[1][ROUNDS].groupby(settings).mean()).round(3)
    means = errors.groupby(settings).mean().round(1)
    table["error before"], table["error after"] = means[0], means[ROUNDS]
    usual = errors.xs(("trainable-vote", "shared"), level=("consensus", "trust"))
    return [
        f"Error in percent on the hidden labels, over the seeds {runs.seed.unique().tolist()}. A "
        "ratio is the geometric mean over sets of the error after so many rounds, divided by that "
        f"before the first. The columns after the ratios are for {ROUNDS} rounds.",
        flat(table),
        "Each set's error by round, with the shared trainable vote:",
        flat(usual.round(1).rename(columns=str)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore")
    runs = pd.DataFrame([row for s in seeds for name in [*TABLES, *TEXTS] for row in run(name, s)])
    runs.round(2).to_csv(RESULTS / "when_agreement_helps.csv", index=False)
    write_page("when_agreement_helps", "When does agreement help?", summarise(runs))


if __name__ == "__main__":
    main()

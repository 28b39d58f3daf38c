"""The default ensemble beside five peers on 18 tables with text, at 100 labels.

Writes every run to experiments/results/text.csv, and the summary to text.md beside it.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from skrub import TableVectorizer

from experiments.benchmarks import protocol
from experiments.benchmarks.protocol import LABELS, SEEDS, TARGET
from experiments.benchmarks.results_page import RESULTS, markdown, ratios, write_page
from genens import AgreementEnsemble
from genens.data.embeddings import encode, text_encoder

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PEERS = ["tf-idf logistic", "naive Bayes", "skrub trees", "skrub logistic"]


def peers(X, y, kinds, seed):
    """Peers are told which columns hold text. Their encoders see all rows, as genens's do."""
    texts = [name for name, note in kinds["note"].items() if "text" in note]
    plain = kinds.index[kinds["kind"].isin(["numeric", "categorical"])]
    documents = [". ".join(filter(None, row)) for row in X[texts].fillna("").to_numpy(str)]
    # A script without spaces needs shorter runs of characters.
    spaced = "".join(documents).count(" ") > 0.05 * sum(map(len, documents))
    lengths = (3, 5) if spaced else (1, 3)
    words = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
        TfidfVectorizer(analyzer="char_wb", ngram_range=lengths, sublinear_tf=True, min_df=2),
    ).fit_transform(documents)
    beside = words
    if len(plain):
        numeric = kinds.index[kinds["kind"] == "numeric"]
        columns = X[plain].assign(**{name: pd.to_numeric(X[name], "coerce") for name in numeric})
        beside = sparse.hstack([words, 0.3 * protocol.encode(columns)], format="csr")
    np.random.seed(seed)  # noqa: NPY002 (skrub's SVD draws from the global generator)
    table = make_pipeline(TableVectorizer(), SimpleImputer()).fit_transform(X)
    fits = {
        "tf-idf logistic": (LogisticRegression(C=30, max_iter=1000), beside),
        "naive Bayes": (ComplementNB(alpha=0.3), words),
        "skrub trees": (ExtraTreesClassifier(200, random_state=seed), table),
        "skrub logistic": (
            LogisticRegression(max_iter=1000),
            StandardScaler().fit_transform(table),
        ),
        "vectors logistic": (
            LogisticRegression(C=30, max_iter=1000),
            encode(text_encoder(ENCODER), "cpu", documents),
        ),
    }
    return {name: peer.fit(x[:LABELS], y[:LABELS]).predict(x) for name, (peer, x) in fits.items()}


def run(path, seed, kept=None):
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype={"target": str})
    visible, truth = protocol.split(table.rename(columns={"target": TARGET}), seed)
    X, y = visible.drop(columns=TARGET), visible[TARGET]
    models = {
        "no agreement": AgreementEnsemble(agreement_weight=0),
        "words": AgreementEnsemble(),
        "words and vectors": AgreementEnsemble(text_encoder=ENCODER),
    }
    ours = {name: model.set_params(random_state=seed).fit(X, y) for name, model in models.items()}
    predictions = peers(X, y, ours["words"].columns_, seed) if kept is None else {}
    predictions |= {name: model.transduction_ for name, model in ours.items()}
    errors = {name: protocol.error(each, visible, truth) for name, each in predictions.items()}
    print(path.name, seed, {name: round(error, 1) for name, error in errors.items()}, flush=True)
    key = {"set": path.name.split(".")[0], "seed": seed}
    return key | ({} if kept is None else kept.loc[*key.values()].to_dict()) | errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--sets", nargs="+", help="Run these again, and keep the others' runs.")
    parser.add_argument("--keep-peers", action="store_true", help="Take their errors from the CSV.")
    options = parser.parse_args()
    seeds, paths = options.seeds, sorted(protocol.data_file("text").iterdir())
    paths = [path for path in paths if not options.sets or path.name.split(".")[0] in options.sets]
    warnings.simplefilter("ignore")
    earlier = pd.read_csv(RESULTS / "text.csv")
    kept = earlier.set_index(["set", "seed"]) if options.keep_peers else None
    runs = pd.DataFrame([run(path, seed, kept) for path in paths for seed in seeds]).round(1)
    if options.sets:
        runs = pd.concat([earlier[~earlier["set"].isin(options.sets)], runs])
    runs.sort_values(["set", "seed"]).to_csv(RESULTS / "text.csv", index=False)
    errors = runs.drop(columns="seed").groupby("set").mean()
    yardstick = np.log(errors[PEERS]).mean().idxmin()
    behind = {
        "words": errors["words"] - errors[PEERS].min(axis=1),
        "words and vectors": errors["words and vectors"]
        - errors[[*PEERS, "vectors logistic"]].min(axis=1),
    }
    gain = ratios(errors[["words"]], errors["no agreement"]).iloc[0, 0]
    page = [
        f"Error in percent, as the mean of seeds {seeds}. The ratios are to {yardstick}, the best "
        "single peer without sentence vectors.",
        markdown(pd.concat([errors.round(1), ratios(errors, errors[yardstick]).round(3)])),
        f"Agreement leaves {gain:.3f} times the error of the same agents without it.",
        *(
            f"With {name}, the largest gap to a set's best peer with the same input is "
            f"{gaps.max():+.1f} points, on {gaps.idxmax()}."
            for name, gaps in behind.items()
        ),
    ]
    write_page("text", "Tables with text", page)


if __name__ == "__main__":
    main()
